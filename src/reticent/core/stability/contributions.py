"""Contribution bounds: how far one person can move a table, and so an aggregate's groups.

Bounds on a person are stated about lineages and never about names. So renaming a column
keeps its bounds, and overwriting one gives a new lineage of which nothing is known.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from fractions import Fraction
from hashlib import sha256
from itertools import combinations, count
from typing import TypeAlias

from reticent.core.plan.expressions import Call, Column, Expr, columns_of
from reticent.core.plan.types import DataType, Kind


@dataclass(frozen=True)
class Lineage:
    """Columns with equal lineages hold equal values in every row."""

    token: tuple[str, ...]
    dtype: DataType = field(compare=False)
    parents: frozenset["Lineage"] | None = field(default=None, compare=False, repr=False)
    """Columns that fix this one: rows that share their group share its value."""

    @property
    def is_rank(self) -> bool:
        """Whether every value is an integer of at least 1."""
        return self.token[0] == "rank"

    @property
    def is_label(self) -> bool:
        """Whether every value is one of its type's levels, and none is null."""
        return self.token[0] == "label"


Grouping: TypeAlias = frozenset[Lineage]

_serials = count()


def derive(expr: Expr, dtype: DataType, columns: Mapping[str, Lineage]) -> Lineage:
    if isinstance(expr, Column):
        return columns[expr.name]
    parents = frozenset(columns[name] for name in columns_of(expr))
    # 0.0 and -0.0 share a group. No operator should tell them apart, but no bound rests on that.
    fixed = all((parent.dtype.item or parent.dtype).kind is not Kind.FLOAT for parent in parents)
    digest = sha256(repr(_spell(expr, columns)).encode()).hexdigest()
    return Lineage(("derived", digest), dtype, parents if fixed else None)


def fresh(dtype: DataType, parents: Grouping | None = None, kind: str = "fresh") -> Lineage:
    """A column that is not known to equal any other."""
    return Lineage((kind, str(next(_serials))), dtype, parents)


def determines(known: Grouping, wanted: Iterable[Lineage]) -> bool:
    """Whether rows in one group of `known` are always in one group of `wanted`."""
    seen = set(known)
    pending = list(wanted)
    while pending:
        column = pending.pop()
        if column not in seen:
            if column.parents is None:
                return False
            seen.add(column)
            pending += column.parents
    return True


def _spell(expr: Expr, columns: Mapping[str, Lineage]) -> object:
    if isinstance(expr, Call):
        return expr.op, expr.options, [_spell(arg, columns) for arg in expr.args]
    return columns[expr.name].token if isinstance(expr, Column) else expr


class Change(Enum):
    """What happens to the rows that differ between neighbouring tables."""

    ADD_OR_REMOVE = auto()
    REPLACE = auto()  # a row may change, move to another group, appear or vanish
    REPLACE_IN_GROUP = auto()  # a row may change, appear or vanish, but keeps its group
    REPLACE_IN_PLACE = auto()  # a row may only change: the size of every group is public


@dataclass(frozen=True)
class ContributionBounds:
    """At most `rows` rows differ, `per_group` in any one group, over at most `groups` groups.

    A statistic adds up one vector per row. `norm` bounds the length of such a vector, and
    `diameter` the distance between two, or between one and zero where a row can vanish.
    """

    rows: int
    per_group: int
    groups: int
    change: Change = Change.ADD_OR_REMOVE

    def l1(self, norm: Fraction, diameter: Fraction) -> Fraction:
        """Bound the L1 distance between the sums of neighbouring tables, over all groups.

        Each differing row adds its own distance. One that changes group leaves one sum and
        enters another, which is at most twice the norm, and so is the diameter.
        """
        if self.change is Change.ADD_OR_REMOVE:
            return self.rows * norm
        return self.rows * (2 * norm if self.change is Change.REPLACE else diameter)

    def l2_squared(self, norm_squared: Fraction, diameter_squared: Fraction) -> Fraction:
        """Bound the squared L2 distance likewise.

        A group with r differing rows moves by at most r steps, and the sum of r² is largest
        when groups are filled in turn. A row that changes group takes two orthogonal steps;
        the triangle inequality then adds the rows up.
        """
        if self.change is Change.REPLACE:
            return self.rows**2 * max(diameter_squared, 2 * norm_squared)
        full, rest = divmod(self.rows, self.per_group)
        step = norm_squared if self.change is Change.ADD_OR_REMOVE else diameter_squared
        return (full * self.per_group**2 + rest**2) * step

    def of_counts(self) -> tuple[Fraction, Fraction]:
        """Both distances, for a count to which each row adds 0 or 1."""
        one = Fraction(1)
        return self.l1(one, one), self.l2_squared(one, one)

    def of_sizes(self) -> "ContributionBounds":
        """How far the groups' sizes move, as additions and removals.

        Moving a row is one of each, and k moves change any one size by at most k.
        """
        if self.change is Change.REPLACE:
            return ContributionBounds(2 * self.rows, self.rows, 2 * self.rows)
        return ContributionBounds(self.rows, self.per_group, self.groups)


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
    together: Limits = ()
    """The most of those blocks that have rows in any one group of a grouping."""


@dataclass(frozen=True)
class Stability:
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

    def contribution(self, by: Grouping, keys: int | None) -> ContributionBounds | None:
        """Bound the change to an aggregate's groups, of which only `keys` many are kept.

        A group's differing rows are at most a block's, times the blocks that have rows in it.
        """
        rows = self.most_rows()
        if self.replaced:
            return ContributionBounds(int(rows), int(rows), int(rows), self._change(by))
        per_group, groups = self.most_rows(by), self.most_groups(by, keys)
        rows = min(rows, _times(per_group, groups))
        if rows == math.inf:
            return None
        return ContributionBounds(
            int(rows) * self.blocks,
            int(min(per_group, rows)) * self._blocks_in_a_group(by),
            int(min(groups, rows)) * self.blocks,
        )

    def contribution_of_people(self, by: Grouping, keys: int | None) -> ContributionBounds | None:
        """The same, where a block counts once in each of its groups."""
        groups = self.most_groups(by, keys)
        if groups == math.inf:
            return None
        return ContributionBounds(int(groups) * self.blocks, self.blocks, int(groups) * self.blocks)

    def _blocks_in_a_group(self, by: Grouping) -> int:
        """A row with a source's lineages has the values of one of its own block's source rows.

        So where `by` determines a declared grouping, the blocks in one group of `by` all had rows
        in one group of that.
        """
        declared = self.person.together if self.person else ()
        return min([self.blocks, *(most for keys, most in declared if determines(by, keys))])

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
