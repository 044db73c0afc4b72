"""Declarations about the groups of a table."""

from reticent.frontends.context.arguments import SortBy
from reticent.frontends.context.declarations import Bound, Margin

__all__ = ["Bound", "Margin", "SortBy"]
