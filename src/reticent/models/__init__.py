"""Synthetic tables and estimators. They steer a release by its noisy values alone."""
