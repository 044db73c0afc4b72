"""Synthetic tables: the algorithms of `Query.contingency_table`, and what it releases."""

from reticent.models.design import AIM, MST, Count, Fixed
from reticent.models.table import ContingencyTable

__all__ = ["AIM", "MST", "ContingencyTable", "Count", "Fixed"]
