"""How far one person can move a table, and so the groups of an aggregate."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

from reticent.analysis.lineage import Grouping, Lineage, determines
from reticent.base.unit import Change, Reach

Limits: TypeAlias = tuple[tuple[Grouping, int], ...]

EVERYTHING: Grouping = frozenset()
"""The grouping by no column, whose one group holds every row."""

# Bounds on groups are multiplied this many at a time. More would only be tighter.
_MOST_FACTORS = 4


@dataclass(frozen=True)
class Person:
    """The table is made of one block of rows for each identifier.

    A block depends on that identifier's source rows and on fresh randomness alone, and
    neighbours differ in at most `count` blocks, which one of them lacks.
    """

    identifier: Lineage
    count: int
    space: str


@dataclass(frozen=True)
class Influence:
    """What is known of the rows that differ between two neighbouring tables.

    With a `person`, the limits are those of each block.
    """

    rows: Limits
    """The most such rows in any one group of a grouping."""
    groups: Limits = ()
    """The most groups of a grouping that hold such a row."""
    person: Person | None = None
    replaced: bool = False
    """Whether each is a row replaced by at most one other, rather than added or removed."""
    fixed: Grouping = EVERYTHING
    """Columns that a replacement leaves alone."""
    public_lengths: tuple[Grouping, ...] = ()
    """Groupings whose sizes are declared public, while no step has dropped a row."""
    ordered: bool = True
    """Whether one person's rows keep their order, whatever the other rows are."""

    @property
    def blocks(self) -> int:
        return self.person.count if self.person else 1

    def most_rows(self, within: Grouping = EVERYTHING) -> float:
        """The most differing rows in one group: rows per group of any grouping, times groups."""
        bounds = (_times(most, self._combinations(by, within)) for by, most in self.rows)
        return min(bounds, default=math.inf)

    def most_groups(self, by: Grouping, keys: int | None = None) -> float:
        """The most groups of `by` that hold a differing row, of which only `keys` are kept."""
        kept = math.inf if keys is None else max(keys, 1)
        return min(self._combinations(by, EVERYTHING), self.most_rows(), kept)

    def distance(self) -> float:
        """The most rows added plus rows removed."""
        return _times(self.most_rows(), self.blocks * (2 if self.replaced else 1))

    def reach(self, by: Grouping, keys: int | None) -> Reach | None:
        """Bound the change to an aggregate's groups, of which only `keys` many are kept."""
        rows = self.most_rows()
        if self.replaced:
            return Reach(int(rows), int(rows), int(rows), self._change(by))
        per_group, groups = self.most_rows(by), self.most_groups(by, keys)
        rows = min(rows, _times(per_group, groups))
        if rows == math.inf:
            return None
        most = [int(min(each, rows)) * self.blocks for each in (rows, per_group, groups)]
        return Reach(most[0], most[1], most[2])

    def reach_of_people(self, by: Grouping, keys: int | None) -> Reach | None:
        """The same, where a block counts once in each of its groups."""
        groups = self.most_groups(by, keys)
        if groups == math.inf:
            return None
        return Reach(int(groups) * self.blocks, self.blocks, int(groups) * self.blocks)

    def _combinations(self, by: Grouping, within: Grouping) -> float:
        """The most groups of `by` that differing rows fall in, inside one group of `within`.

        If groupings with at most g1, g2, ... such groups determine `by` together with
        `within`, there are at most g1·g2·... combinations. A block has one identifier.
        """
        known = within | {self.person.identifier} if self.person else within
        return min(
            (
                math.prod(most for _, most in factors)
                for size in range(_MOST_FACTORS + 1)
                for factors in combinations(self.groups, size)
                if determines(known.union(*(grouping for grouping, _ in factors)), by)
            ),
            default=math.inf,
        )

    def _change(self, by: Grouping) -> Change:
        if any(by <= grouping for grouping in self.public_lengths):
            return Change.REPLACE_IN_PLACE
        return Change.REPLACE_IN_GROUP if determines(self.fixed, by) else Change.REPLACE


def scaled(limits: Limits, factor: int) -> Limits:
    return tuple((by, most * factor) for by, most in limits)


def _times(first: float, second: float) -> float:
    """Multiply without turning a huge integer into a float."""
    return math.inf if math.inf in (first, second) else first * second
