"""How far one person can move a table, and so the groups of an aggregate."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

from reticent.analysis.lineage import Grouping, determines
from reticent.base.unit import Change, Reach

Limits: TypeAlias = tuple[tuple[Grouping, int], ...]

EVERYTHING: Grouping = frozenset()
"""The grouping by no column, whose one group holds every row."""

# Bounds on groups are multiplied this many at a time. More would only be tighter.
_MOST_FACTORS = 4


@dataclass(frozen=True)
class Influence:
    """What is known of the rows that differ between two neighbouring tables."""

    rows: Limits
    """The most such rows in any one group of a grouping."""
    groups: Limits = ()
    """The most groups of a grouping that hold such a row."""
    replaced: bool = False
    """Whether each is a row replaced by at most one other, rather than added or removed."""
    fixed: Grouping = EVERYTHING
    """Columns that a replacement leaves alone."""
    public_lengths: tuple[Grouping, ...] = ()
    """Groupings whose sizes are declared public, while no step has dropped a row."""

    def most_groups(self, by: Grouping, within: Grouping = EVERYTHING) -> float:
        """The most groups of `by` that differing rows fall in, inside one group of `within`.

        If groupings with at most g1, g2, ... such groups determine `by` together with
        `within`, there are at most g1·g2·... combinations.
        """
        return min(
            (
                math.prod(most for _, most in factors)
                for size in range(_MOST_FACTORS + 1)
                for factors in combinations(self.groups, size)
                if determines(within.union(*(grouping for grouping, _ in factors)), by)
            ),
            default=math.inf,
        )

    def most_rows(self, within: Grouping = EVERYTHING) -> float:
        """The most differing rows in one group: rows per group of any grouping, times groups."""
        return min(
            (_times(most, self.most_groups(by, within)) for by, most in self.rows), default=math.inf
        )

    def reach(self, by: Grouping, keys: int | None) -> Reach | None:
        """Bound the change to an aggregate's groups, of which only `keys` many are kept."""
        per_group = self.most_rows(by)
        groups = min(self.most_groups(by), math.inf if keys is None else max(keys, 1))
        rows = (
            self.most_rows() if self.replaced else min(self.most_rows(), _times(per_group, groups))
        )
        if rows == math.inf:
            return None
        if self.replaced:
            return Reach(int(rows), int(rows), int(rows), self._change(by))
        return Reach(int(rows), int(min(per_group, rows)), int(min(groups, rows)))

    def _change(self, by: Grouping) -> Change:
        if any(by <= grouping for grouping in self.public_lengths):
            return Change.REPLACE_IN_PLACE
        return Change.REPLACE_IN_GROUP if determines(self.fixed, by) else Change.REPLACE


def _times(first: float, second: float) -> float:
    """Multiply without turning a huge integer into a float."""
    return math.inf if math.inf in (first, second) else first * second
