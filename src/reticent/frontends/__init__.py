"""Internal: ways to build a plan. None holds privacy logic."""
