"""What a curator declares: who is protected, and how the data is partitioned."""

import datetime
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TypeAlias

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import listed, positive_int
from reticent.core.plan.expressions import Column, Expr
from reticent.core.plan.periods import EVERY, Every, Periods, read_period
from reticent.core.plan.types import DataType, Kind, Schema

Groupings: TypeAlias = tuple[tuple[str, ...], ...]
_EPOCH = datetime.date(1970, 1, 1)


@dataclass(frozen=True)
class GroupLimit:
    """A declared fact: one person's most rows in a group of `by`, and most such groups.

    With an identifier, `rows` counts the person's identifiers, as `contributions` does.
    """

    by: tuple[str, ...]
    rows: int | None = None
    groups: int | None = None
    computed: tuple[Expr, ...] = ()
    """Where some key is an expression: every key. Then `by` is the columns that they read."""

    @property
    def keys(self) -> tuple[Expr, ...]:
        return self.computed or tuple(map(Column, self.by))

    @property
    def grouping(self) -> str:
        """Its keys, in words."""
        return f"{'values computed from ' * bool(self.computed)}{quoted(self.by)}"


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
    public_lengths: Groupings = ()
    """Groupings whose sizes are public. A replaced row stays in its group of each."""
    public_keys: Groupings = ()
    """Groupings whose keys, as they occur in the table, are public."""
    per: str | None = None
    """With a kind of period, only a person's rows in one of those are protected."""

    @staticmethod
    def within(limits: Sequence[GroupLimit]) -> "PrivacyUnit":
        """A person's rows are at most those in a group, times the groups of as fine a grouping."""
        totals = [limit.rows for limit in limits if limit.rows and not limit.by] + [
            each.rows * spread.groups
            for each in limits
            for spread in limits
            if each.rows and spread.groups and set(each.keys) <= set(spread.keys)
        ]
        if not totals:
            raise InvalidInputError(
                "These bounds do not limit one person's rows in all.\nAdd Bound(per_group=...) "
                "with no by, or give both per_group and num_groups for the same columns."
            )
        return PrivacyUnit(min(totals), limits=tuple(limit for limit in limits if limit.by))

    def with_public(self, lengths: Groupings, keys: Groupings) -> "PrivacyUnit":
        """Where lengths are public no row can be added or removed, so a person's are replaced."""
        if lengths and self.identifier is not None:
            raise InvalidInputError(
                "Public lengths would show how many rows an identifier has.\n"
                'Use invariant="keys", or protect rows with contributions= alone.'
            )
        unit = replace(self, public_lengths=lengths, public_keys=keys)
        return replace(unit, replaced=True, limits=()) if lengths else unit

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
        who, when = (f"person's {self.per}", f" in one {self.per}") if self.per else ("person", "")
        words = f"One {who} is {rows}{when}, {'replaced' if self.replaced else 'added or removed'}"
        if self.fixed_columns:
            words += f" without changing {quoted(self.fixed_columns)}"
        for limit in self.limits:
            if limit.groups is not None:
                words += f", in at most {limit.groups} groups of {limit.grouping}"
            if limit.rows is not None:
                of_what = " of those values" * (self.identifier is not None)
                words += f", at most {limit.rows}{of_what} in any group of {limit.grouping}"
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
class Partitions:
    """A split of a table by one column, so that queries on different parts share a budget.

    `values` lists the public values of `column`, and `most_per_person` is the most of them that one
    person ever has. That must hold for the data's whole life, later snapshots included.

    With `every` as "day", "week" or "month", the partitions are instead the periods of a date
    column, from `start` on and without end. Pass the result to `Context.compositor`.
    """

    column: str
    values: Iterable[str | int | datetime.date] = ()
    most_per_person: int | None = None
    _: KW_ONLY
    every: Every | None = None
    start: datetime.date | str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", tuple(listed(self.values)))
        if self.every is None or self.most_per_person is not None:
            most = positive_int(self.most_per_person, "most_per_person")
            object.__setattr__(self, "most_per_person", most)
        if self.every is not None or self.start is not None:
            if self.every not in EVERY or self.values or not isinstance(self.column, str):
                raise InvalidInputError(
                    f"Periods need a column, every as one of {quoted(EVERY)}, and no values.\n"
                    'Write, for example, dp.Partitions("day", every="day").'
                )
            read_period(self.start or _EPOCH, self.every)
        elif not isinstance(self.column, str) or len({_kind(x) for x in self.values}) != 1:
            raise InvalidInputError(
                "Partitions need a column's name, and a list of values of one type.\n"
                'Write, for example, dp.Partitions("region", ["north", "south"], 1).'
            )

    def __str__(self) -> str:
        kind = f"{self.every}s" if self.every else "partitions"
        if self.most_per_person is None:
            return f'What is spent on each of the {kind} by "{self.column}" adds up.'
        return f'Nobody is in more than {self.most_per_person} of the {kind} by "{self.column}".'


def declared_names(partitions: Partitions) -> tuple[str, ...]:
    return tuple(sorted(map(str, partitions.values)))


def check_type(partitions: Partitions, dtype: DataType) -> None:
    if partitions.every and dtype.kind is not Kind.DATE:
        raise InvalidInputError(
            f'Periods are of a column of dates, but "{partitions.column}" is {dtype}.\n'
            'Declare it with the type "date", or add a column with the date of each row.'
        )
    kind = _kind(next(iter(partitions.values), _EPOCH))
    if kind is not (Kind.STRING if dtype.is_text else dtype.kind):
        raise InvalidInputError(
            f'The partitions are of type {kind}, but "{partitions.column}" is {dtype}.\n'
            "List values of the column's own type: text, integers or dates."
        )


def names_of(partitions: Partitions, constants: Iterable[object]) -> tuple[str, ...] | None:
    """The partitions that a plan's constants stand for, or None if some stands for none."""
    kind, names = _kind(next(iter(partitions.values))), []
    for constant in constants:
        if type(constant) is not (str if kind is Kind.STRING else int):
            return None
        if kind is Kind.DATE and isinstance(constant, int):
            constant = _EPOCH + datetime.timedelta(constant)
        names.append(str(constant))
    return tuple(sorted(names))


def _kind(value: object) -> Kind:
    if isinstance(value, str):
        return Kind.STRING
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return Kind.INT
    if type(value) is datetime.date:
        return Kind.DATE
    raise InvalidInputError(
        f"A partition's value must be text, an integer or a date, not {value!r}."
    )


@dataclass(frozen=True)
class Declaration:
    """The public facts about a private table."""

    schema: Schema
    unit: PrivacyUnit
    periods: Periods | None = None


Catalog: TypeAlias = Mapping[str, Declaration]
