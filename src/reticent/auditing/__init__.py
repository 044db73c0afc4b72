"""Internal: testing a privacy claim by running the mechanism."""
