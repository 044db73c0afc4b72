"""Synthetic rows, from the forms of their columns to the files that are kept."""
