"""Asking a dataset's periods one at a time, in plans that do not change as more arrive."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta

import polars as pl

from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.plan import tables as plan
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Call, Column, Expr, columns_of
from reticent.core.plan.periods import number_of
from reticent.core.plan.types import BOOL, DATE, to_polars
from reticent.core.stability.partitions import row_wise_source
from reticent.core.stability.periods import dated_fields, keys_on, periods_of
from reticent.core.stability.queries import keys_of
from reticent.core.stability.rules import describe
from reticent.core.views import within
from reticent.engines.polars.public import evaluate
from reticent.frontends.frame import public_table
from reticent.frontends.workloads.members import Asked

_RANGES = ("eq", "lt", "le", "gt", "ge", "is_in")
# Whatever repeats from one period to another, such as the name of a month, does so within these.
_SAMPLE = [date(2023, 1, 1) + timedelta(each) for each in range(800)]


def undated(asked: Asked, catalog: Catalog) -> Asked:
    """Without the tests of the date that every day of the view passes."""
    if (periods := periods_of(catalog)) is None:
        return asked
    query = replace(asked.query, table=_undated(asked.query.table, catalog))
    if len(periods.names) == 1 and (listed := _dated_keys(query, catalog)):
        # As `by_period` lists them, so that it stays free as the first part of a series.
        query = replace(query, keys=public_table(listed[0]).table)
    rows = asked.wording.rows and _undated(asked.wording.rows, catalog)
    return replace(asked, query=query, wording=replace(asked.wording, rows=rows))


def _undated(table: plan.Table, catalog: Catalog) -> plan.Table:
    match table:
        case plan.Filter(inner, test) if row_wise_source(inner):
            kept = tuple(x for x in _conjuncts(test) if not _always(x, inner, catalog))
            inner = _undated(inner, catalog)
            if len(kept) == len(list(_conjuncts(test))):
                return plan.Filter(inner, test)
            whole = Call("and", kept, (BOOL, BOOL)) if len(kept) > 1 else next(iter(kept), None)
            return inner if whole is None else plan.Filter(inner, whole)
        case plan.Join(left):
            return replace(table, left=_undated(left, catalog))
        case plan.Filter() | plan.Project() | plan.TruncateRows() | plan.TruncateGroups():
            return replace(table, table=_undated(table.table, catalog))
    return table


def _conjuncts(test: Expr) -> Iterator[Expr]:
    if isinstance(test, Call) and test.op == "and":
        yield from (x for each in test.args for x in _conjuncts(each))
    else:
        yield test


def _always(test: Expr, table: plan.Table, catalog: Catalog) -> bool:
    periods, field = periods_of(catalog), plan.Field("passes", test, BOOL)
    is_range = isinstance(test, Call) and test.op in _RANGES
    if not (periods and is_range and any(isinstance(x, Column) for x in getattr(test, "args", ()))):
        return False
    dated = dated_fields(table, [field], catalog)
    return bool(dated) and evaluate(keys_on(dated, periods.days))["passes"].fill_null(False).all()


def by_period(curator: Curator, asked: Asked) -> list[tuple[Curator, Asked]]:
    """Where each period is protected apart and no group spans two, the query of each. Else none."""
    periods, query = periods_of(curator.catalog), asked.query
    if periods is None or len(periods.names) < 2 or asked.rolled or asked.wording.sets is not None:
        return []
    (table,) = curator.catalog.values()
    if not (table.unit.per and _is_period_wise(query.table, curator.catalog)):
        return []
    if not _fix_the_period(query.table, query.by, curator.catalog):
        return []
    views = [within(curator, [name]) for name in periods.names]
    if not (keys := _dated_keys(query, curator.catalog)):
        return [(view, asked) for view in views]
    (listed, dated), found = keys, []
    for view in views:
        own = evaluate(keys_on(dated, (periods_of(view.catalog) or periods).days))
        rows = listed.join(own, on=own.columns, how="semi").sort(pl.all())
        found.append(
            (view, replace(asked, query=replace(query, keys=public_table(rows).table)), rows.height)
        )
    if sum(count for *_, count in found) < listed.height:
        raise InvalidInputError(
            f"The keys list a {periods.every} that the query does not read. It reads {periods}.\n"
            "Leave the dates out of the keys, since they are known."
        )
    return [(view, each) for view, each, count in found if count]


def _dated_keys(
    query: plan.Aggregate, catalog: Catalog
) -> tuple[pl.DataFrame, tuple[plan.Field, ...]] | None:
    """Where keys are listed for fields of the date: all the keys in order, and those fields."""
    if query.keys is None:
        return None
    names = describe(query.keys, catalog).schema
    dated = tuple(x for x in dated_fields(query.table, query.by, catalog) if x.name in names)
    if not dated:
        return None
    keys_of(query, describe(query.table, catalog).keys(query.by), catalog)  # Checks their types.
    listed = evaluate(query.keys).cast({x.name: to_polars(x.dtype) for x in dated})
    return listed.unique().sort(pl.all()), dated


def reads_across_periods(table: plan.Table, catalog: Catalog) -> bool:
    """Whether a step compares rows of several periods, other than to keep a sample of them."""

    def does(step: plan.Step) -> bool:
        match step:
            case plan.TruncateGroups():
                return step.keep != "sample"
            case plan.TruncateRows(keep="sample"):
                return False
            case plan.TruncateRows() | plan.PerPerson() | plan.Window():
                return not _fix_the_period(step.table, step.by, catalog)
            case plan.Join(left, right, on) if describe(right, catalog).stability:
                return not any(is_day(left, a) and is_day(right, b) for a, b in on)
        return isinstance(step, plan.Apply) and step.identifier is not None

    def is_day(side: plan.Table, name: str) -> bool:
        key = plan.Field(name, Column(name), describe(side, catalog).schema[name])
        return _fix_the_period(side, [key], catalog)

    return any(map(does, plan.steps_of(table)))


def _fix_the_period(table: plan.Table, by: Sequence[plan.Field], catalog: Catalog) -> bool:
    """Whether each of their groups lies within one period."""
    periods, dated = periods_of(catalog), dated_fields(table, by, catalog)
    if periods is None or not dated or any(isinstance(each.expr, Column) for each in dated):
        return bool(dated)
    day = plan.Field("day", Column(min(columns_of(dated[0].expr))), DATE)
    fields = (replace(each, name=str(at)) for at, each in enumerate(dated))
    *keys, days = evaluate(keys_on((*fields, day), [*_SAMPLE, *periods.days])).get_columns()
    numbers, groups = [number_of(x, periods.every) for x in days], list(zip(*keys, strict=True))
    return len({*groups}) == len({*zip(groups, numbers, strict=True)})


def _is_period_wise(table: plan.Table, catalog: Catalog) -> bool:
    """Whether no row's fate depends on another period, but for a limit that samples at random."""
    match table:
        case plan.Filter() | plan.Project() | plan.Explode():
            return _is_period_wise(table.table, catalog)
        case plan.TruncateRows() | plan.TruncateGroups():
            return table.keep == "sample" and _is_period_wise(table.table, catalog)
        case plan.Join(left, right):
            return describe(right, catalog).stability is None and _is_period_wise(left, catalog)
    return isinstance(table, plan.Scan)
