"""What a parsed expression cannot say for itself: its columns and its dialect's conventions."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from reticent.base.errors import InvalidInputError, quoted, unknown_column
from reticent.base.types import Schema


@dataclass(frozen=True)
class Conventions:
    """Where dialects give one syntax two meanings. The defaults are DuckDB's."""

    like_escape: str | None = None
    """The escape character of a LIKE that names none."""
    cast_truncates: bool = False
    """Whether a cast to an integer drops the fraction, instead of rounding half to even."""
    floor_gives_integer: bool = False
    """Whether FLOOR and CEIL of a float are integers."""
    clamps_positions: bool = False
    """Whether position 0 of a text means 1, and a negative length means 0."""
    sunday: int = 0
    """The DAYOFWEEK of a Sunday."""
    dates_differ_by_interval: bool = False
    """Whether a date minus a date is an interval, instead of a number of days."""
    isnan_of_null: bool | None = None
    array_miss_with_null: bool | None = False
    """What ARRAY_CONTAINS gives when it finds no match and the array holds a null."""


@dataclass(frozen=True)
class Scope:
    """The columns that an expression can read."""

    schema: Schema
    conventions: Conventions = Conventions()
    tables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each qualifier, the name in `schema` of each of its columns."""

    def column(self, qualifier: str | None, name: str) -> str:
        """The name in `schema` of the column that a reference means."""
        if qualifier is None:
            return _column_among(name, self.schema)
        table = _match(qualifier, self.tables)
        if table is None:
            raise InvalidInputError(
                f'There is no table "{qualifier}".\n'
                f'Write "{name}" alone, or quote the whole name if it holds a dot.'
            )
        return self.tables[table][_column_among(name, self.tables[table])]


def _column_among(name: str, known: Collection[str]) -> str:
    found = _match(name, known)
    if found is None:
        raise unknown_column(name, known)
    return found


def _match(name: str, known: Collection[str]) -> str | None:
    """The exact match, or else the only one that differs in case."""
    if name in known:
        return name
    alike = [each for each in known if each.casefold() == name.casefold()]
    if len(alike) > 1:
        raise InvalidInputError(
            f'"{name}" could mean any of {quoted(alike)}.\nWrite it in its exact case.'
        )
    return alike[0] if alike else None
