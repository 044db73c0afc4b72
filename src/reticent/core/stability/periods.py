"""Which periods a plan can read, and which keys follow from them."""

import math
from collections.abc import Iterable, Set
from datetime import date
from functools import partial

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan import tables as plan
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Call, Expr, Literal, columns_of
from reticent.core.plan.periods import Periods, number_of, read_period
from reticent.core.plan.types import DATE, Kind
from reticent.core.stability.partitions import Values, comparison, is_column, partitions_read
from reticent.core.stability.rules import describe, source_column

_EPOCH = date(1970, 1, 1).toordinal()


def periods_of(catalog: Catalog) -> Periods | None:
    """A dataset with periods has one table."""
    return next((each.periods for each in catalog.values()), None)


def periods_read(table: plan.Table, catalog: Catalog) -> tuple[str, ...]:
    """Rows of any other period cannot affect the table. One that names a later one is refused."""
    periods = periods_of(catalog)
    assert periods is not None
    first, last = (read_period(periods.names[end], periods.every) for end in (0, -1))
    admitted = partial(_admitted, periods=periods, ends=(first, last))
    found = partitions_read(table, periods.column, catalog, admitted)
    if found is None:
        return periods.names
    read = tuple(name for name in periods.names if read_period(name, periods.every) in found)
    if not read or (last + 1 in found and last + 2 not in found):
        raise InvalidInputError(
            f"This query asks for a {periods.every} that is not closed, or for none. It can read "
            f"{periods}.\nFilter within those, or append the new rows once they are complete."
        )
    return read


def _admitted(test: Expr, names: Set[str], periods: Periods, ends: tuple[int, int]) -> Values:
    """By number. One past the last stands for any later period, and two past it for no end."""
    first, last = ends

    def place(day: float) -> int:
        if day == math.inf:
            return last + 2
        ordinal = int(min(max(day + _EPOCH, 1), date.max.toordinal()))
        return min(max(number_of(date.fromordinal(ordinal), periods.every), first - 1), last + 1)

    def between(low: float, high: float) -> Values:
        return frozenset(range(place(low), place(high) + 1))

    if isinstance(test, Call) and test.op in ("and", "or"):
        parts = [_admitted(each, names, periods, ends) for each in test.args]
        known = [each for each in parts if each is not None]
        if test.op == "and":
            return known[0].intersection(*known) if known else None
        return frozenset().union(*known) if len(known) == len(parts) else None
    if isinstance(test, Call) and test.op == "is_in" and is_column(test.args[0], names):
        days = test.options[0]
        assert isinstance(days, tuple)
        return frozenset(place(day) for day in days if isinstance(day, int))
    match comparison(test, names):
        case op, Literal(int(day), dtype) if dtype.kind is Kind.DATE:
            low = -math.inf if op in ("lt", "le") else day + (op == "gt")
            return between(low, math.inf if op in ("gt", "ge") else day - (op == "lt"))
    return None


def dated_fields(
    table: plan.Table, fields: Iterable[plan.Field], catalog: Catalog
) -> tuple[plan.Field, ...]:
    """The fields that are computed from the unchanged period column alone."""
    if (periods := periods_of(catalog)) is None:
        return ()
    original = source_column(next(iter(catalog)), periods.column, catalog)
    names = {n for n, each in describe(table, catalog).columns.items() if each == original}
    return tuple(each for each in fields if names >= columns_of(each.expr) != frozenset())


def keys_on(fields: tuple[plan.Field, ...], days: list[date]) -> plan.Table:
    """Their values on each of these days."""
    names = sorted(frozenset().union(*(columns_of(each.expr) for each in fields)))
    rows = pl.DataFrame(dict.fromkeys(names, pl.Series(days, dtype=pl.Date)))
    return plan.Project(plan.Public(tuple((name, DATE) for name in names), rows), fields)
