"""Synthetic tables: noisy marginals, and the model that is fitted to them."""
