"""Functions that Polars and SQL share, composed of the core's operators.

The trees are not yet typed. They are total and the same on every engine because their parts are.
"""
