"""Synthetic tables: the algorithms of `Query.contingency_table`, and what it releases."""

from reticent.synthesis.algorithms import AIM, MST, Count, Fixed
from reticent.synthesis.table import ContingencyTable

__all__ = ["AIM", "MST", "ContingencyTable", "Count", "Fixed"]
