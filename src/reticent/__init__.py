"""Publish statistics about people with differential privacy."""
