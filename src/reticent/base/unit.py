"""Who is protected, and how far one such person can move a grouped table."""

from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction

from reticent.base.errors import quoted


@dataclass(frozen=True)
class GroupLimit:
    """A declared fact: one person's most rows in a group of `by`, and most such groups."""

    by: tuple[str, ...]
    rows: int | None = None
    groups: int | None = None


@dataclass(frozen=True)
class PrivacyUnit:
    """What one person is in one table: the neighbour relation of a whole budget."""

    contributions: int
    replaced: bool = False
    identifier: str | None = None
    """With one, `contributions` counts its values, and a person has any number of rows."""
    id_space: str = ""
    """Tables in one space use the same identifiers for the same people."""
    limits: tuple[GroupLimit, ...] = ()
    public_lengths: tuple[tuple[str, ...], ...] = ()
    """Groupings whose sizes are public. A replaced row stays in its group of each."""
    public_keys: tuple[tuple[str, ...], ...] = ()
    """Groupings whose keys, as they occur in the table, are public."""

    @property
    def fixed_columns(self) -> tuple[str, ...]:
        """The columns that replacing a row leaves alone."""
        return tuple(sorted({name for by in self.public_lengths for name in by}))

    @property
    def columns(self) -> set[str]:
        """Every column that the declaration names."""
        groupings = [*self.public_lengths, *self.public_keys, *(x.by for x in self.limits)]
        named = {name for by in groupings for name in by}
        return named if self.identifier is None else named | {self.identifier}

    def __str__(self) -> str:
        rows = "1 row" if self.contributions == 1 else f"up to {self.contributions} rows"
        if self.identifier is not None:
            values = (
                "one value" if self.contributions == 1 else f"up to {self.contributions} values"
            )
            rows = f'all the rows with {values} of "{self.identifier}"'
        words = f"One person is {rows}, {'replaced' if self.replaced else 'added or removed'}"
        if self.fixed_columns:
            words += f" without changing {quoted(self.fixed_columns)}"
        for limit in self.limits:
            if limit.groups is not None:
                words += f", in at most {limit.groups} groups of {quoted(limit.by)}"
            if limit.rows is not None:
                words += f", at most {limit.rows} in any group of {quoted(limit.by)}"
        facts = [
            f"The number of rows{f' by {quoted(by)}' if by else ''} is treated as public."
            for by in self.public_lengths
        ] + [
            f"Which values of {quoted(by)} occur is treated as public."
            for by in self.public_keys
            if by and by not in self.public_lengths
        ]
        return " ".join([words + ".", *facts])


@dataclass(frozen=True)
class DistanceUnit:
    """One person moves a plain value by at most this distance."""

    metric: str
    distance: Fraction

    def __str__(self) -> str:
        """Vectors are neighbours only at one length, and noise on each place shows it."""
        words = f"One person moves the value by at most {self.distance} in {self.metric} distance."
        if self.metric == "absolute":
            return words
        if self.metric == "local":
            words = "The value is one person's, and may be replaced by any other."
        return f"{words} The length of a vector is treated as public."


class Change(Enum):
    """What happens to the rows that differ between neighbouring tables."""

    ADD_OR_REMOVE = auto()
    REPLACE = auto()  # a row may change, move to another group, appear or vanish
    REPLACE_IN_GROUP = auto()  # a row may change, appear or vanish, but keeps its group
    REPLACE_IN_PLACE = auto()  # a row may only change: the size of every group is public


@dataclass(frozen=True)
class Reach:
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

    def of_sizes(self) -> "Reach":
        """How far the groups' sizes move, as additions and removals.

        Moving a row is one of each, and k moves change any one size by at most k.
        """
        if self.change is Change.REPLACE:
            return Reach(2 * self.rows, self.rows, 2 * self.rows)
        return Reach(self.rows, self.per_group, self.groups)
