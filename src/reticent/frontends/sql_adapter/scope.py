"""What a parsed expression cannot say for itself: its columns and its dialect's conventions."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sqlglot import exp

from reticent.analysis.expression_operands import Typed
from reticent.base.errors import InvalidInputError, quoted, unknown_column
from reticent.base.types import Schema

if TYPE_CHECKING:
    from reticent.frontends.sql_adapter.site import Rule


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
    rules: Mapping[str, "Rule"] = field(default_factory=dict)
    """The dialect's own rules, which come before the shared ones."""
    bind: Callable[[exp.Expression], Typed | None] | None = None
    """The value of a node to which the surrounding query gives a meaning."""

    def column(self, qualifier: str | None, name: str) -> str:
        """The name in `schema` of the column that a reference means."""
        if qualifier is None:
            return column_among(name, self.schema)
        table = match_name(qualifier, self.tables)
        if table is None:
            raise InvalidInputError(
                f'There is no table "{qualifier}".\n'
                f'Write "{name}" alone, or quote the whole name if it holds a dot.'
            )
        return self.tables[table][column_among(name, self.tables[table])]


def column_among(name: str, known: Collection[str]) -> str:
    found = match_name(name, known)
    if found is None:
        raise unknown_column(name, known)
    return found


def match_name(name: str, known: Collection[str]) -> str | None:
    """The exact match, or else the only one that differs in case."""
    if name in known:
        return name
    alike = [each for each in known if each.casefold() == name.casefold()]
    if len(alike) > 1:
        raise InvalidInputError(
            f'"{name}" could mean any of {quoted(alike)}.\nWrite it in its exact case.'
        )
    return alike[0] if alike else None
