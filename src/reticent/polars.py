"""What a query on a table may declare about its groups and the order of its rows."""

from reticent.frontends.context.arguments import SortBy
from reticent.frontends.context.declarations import Bound, Margin
from reticent.frontends.context.query import Query

LazyFrameQuery = Query
"""OpenDP's name for `dp.Query`, the class of a query on a table."""

__all__ = ["Bound", "LazyFrameQuery", "Margin", "SortBy"]
