"""Checking a plan against the declaration, whoever built it.

The stability rules and the engines take a plan's types, limits and names at their word. So
nothing is charged or read until each of those has been worked out again here.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.mechanisms.registry import check_statistics
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import check_form
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import RANGES
from reticent.core.plan.types import INT, OTHER, DataType, Kind, Schema, from_polars, to_polars
from reticent.core.plan.typing import resolve
from reticent.core.plan.typing.operands import checked_type, checked_values
from reticent.core.stability.rules import Facts, after, describe


def validate(
    root: plan.Step, catalog: Catalog, partition: plan.Table | None = None, kind: Any = plan.Step
) -> Facts:
    """Refuse a plan that is not sound. Gives the facts of the table, or of an aggregate's rows.

    Under the budget of a `partition`, private rows may be read only through that very step.
    """
    check_form(root)
    _require(isinstance(root, kind), f"its job cannot start from {type(root).__name__}")
    return _checked(root, catalog, partition)


def _checked(step: plan.Step, catalog: Catalog, partition: plan.Table | None) -> Facts:
    if step is partition:
        return describe(partition, catalog)
    scan = step.table if isinstance(step, plan.Filter) else step
    if isinstance(scan, plan.Scan):
        _require(scan.source in catalog, f'there is no table "{scan.source}"')
        _require(partition is None, "it reads rows outside the partition that its budget is for")
        if step == plan.people_of(scan.source, catalog[scan.source]):
            return describe(step, catalog)
        _require(step is not scan, "it reads rows that have no identifier")
    if isinstance(step, plan.DeclaredKeys):
        raise _refusal("it calls keys public, which only the declaration may do")
    inputs = [_checked(table, catalog, partition) for table in plan.inputs_of(step)]
    schemas = [facts.schema for facts in inputs]
    for field in plan.fields_of(step):
        resolved = resolve(field.expr, schemas[0])
        _require(resolved == (field.expr, field.dtype), f'"{field.name}" has the wrong types')
    _check_step(step, schemas)
    return inputs[0] if isinstance(step, plan.Aggregate) else after(step, inputs, catalog)


def _check_step(step: plan.Step, schemas: Sequence[Schema]) -> None:
    match step:
        case plan.Public(columns, rows):
            _distinct(name for name, _ in columns)
            _require(rows.width == len(columns), "a public table's rows are not of its types")
            for (_, dtype), column in zip(columns, rows, strict=True):
                _check_public(dtype, column)
        case plan.Project(_, fields):
            _distinct(field.name for field in fields)
        case plan.Product():
            _distinct([*schemas[0], *schemas[1]])
        case plan.Union():
            ours, theirs = ({n: to_polars(t) for n, t in each.items()} for each in schemas)
            _require(ours == theirs, "the sides of a union have other columns")
        case plan.TruncateRows(by=by, limit=limit) | plan.TruncateGroups(by=by, limit=limit):
            _distinct(field.name for field in by)
            _require(limit > 0, "a limit is below 1")
            if isinstance(step, plan.TruncateGroups):
                _require(by and isinstance(step.keep, str), "groups are kept by no key")
            elif not isinstance(step.keep, str):
                _distinct(order.field.name for order in step.keep)
        case plan.Join():
            _check_join(step, *schemas)
        case plan.PerPerson(_, by, summaries):
            _distinct([*(field.name for field in by), *(each.name for each in summaries)])
            for each in summaries:
                dtype = plan.summary_type(each.function, each.input.dtype)
                _require(each.dtype == dtype, f'"{each.name}" has the wrong type')
        case plan.Window():
            _check_window(step, schemas[0])
        case plan.Repeat(_, name, labels):
            _distinct([*schemas[0], name])
            _require(labels and len({*labels}) == len(labels), "copies lack labels of their own")
            _require(step.dtype == checked_type(step.dtype), "the labels of copies are not usable")
        case plan.Explode(_, items, limit):
            _distinct([*schemas[0], items.name])
            _require(limit is None or limit > 0, "a limit is below 1")
        case plan.Apply(_, _, columns, kept, most_rows, identifier):
            _distinct([*kept, *(name for name, _ in columns)])
            _require(set(kept) <= schemas[0].keys(), "it keeps a column that is not there")
            _require(
                identifier is None or kept == (identifier,),
                "a person's rows differ in what is kept",
            )
            _require(most_rows is None or most_rows > 0, "a limit is below 1")
            _require(all(t == checked_type(t) for _, t in columns), "a new column claims levels")
        case plan.Aggregate():
            check_statistics(step)


def _check_window(window: plan.Window, schema: Schema) -> None:
    _distinct(field.name for field in window.by)
    _distinct(order.field.name for order in window.orders)
    _distinct([*schema, *(each.name for each in window.columns)])
    for each in window.columns:
        dtype = plan.window_type(each.function, each.input.dtype)
        _require(each.dtype == dtype, f'"{each.name}" has the wrong type')
        ends = [end for end in (each.start, each.end) if end is not None]
        within = all(abs(end) <= plan.MOST_OFFSET for end in ends)
        _require(within and ends == sorted(ends), "a frame is backwards or too long")
        has_peers = not any(ends) and each.function not in plan.PICKS and window.order != "rows"
        _require(has_peers or not each.peers, "a frame takes in ties where it cannot")


def _check_public(dtype: DataType, column: pl.Series) -> None:
    """A time out of range fails once a row joins it. A false sorted flag hides repeated keys."""
    if dtype.kind is Kind.INT:
        checked_values("levels", dtype.levels or (), INT)
        dtype = replace(dtype, levels=None)
    typed = dtype in (from_polars(column.dtype), OTHER) and dtype == checked_type(dtype)
    _require(typed and column.dtype == to_polars(dtype), "a public column is not of its type")
    if (kind := (dtype.item or dtype).kind) in (Kind.DATE, Kind.DATETIME):
        times = (column.explode() if dtype.item else column).alias("c").to_physical()
        _require(times.is_between(*RANGES[kind]).all(), "a public time is out of range")
    for descending, flag in ((False, "SORTED_ASC"), (True, "SORTED_DESC")):
        if column.flags[flag] and dtype.is_scalar and column.count():
            holds = _is_sorted(column, descending)
            _require(holds, "a public column is marked as sorted, and is not")


def _is_sorted(column: pl.Series, descending: bool) -> bool:
    """By its values, whatever its flags say."""
    if column.dtype == pl.Int64 and not column.has_nulls():
        values = column.to_numpy()[:: -1 if descending else 1]
        return bool((values[:-1] <= values[1:]).all())
    unflagged = column.alias("c").to_physical().gather(np.arange(len(column)))
    return unflagged.is_sorted(descending=descending, nulls_last=unflagged[-1] is None)


def _check_join(join: plan.Join, left: Schema, right: Schema) -> None:
    ours, theirs = [name for name, _ in join.on], [name for _, name in join.on]
    _require(join.on and {*ours} <= left.keys() and {*theirs} <= right.keys(), "a join lacks keys")
    for a, b in join.on:
        alike = to_polars(left[a]) == to_polars(right[b])
        usable = all(t.is_scalar and t.kind is not Kind.NULL for t in (left[a], right[b]))
        _require(alike and usable, f'the sides of a join differ in the type of "{a}"')
    added = [] if join.how in ("semi", "anti") else [name for name in right if name not in theirs]
    for names in (ours, theirs, [*left, *added]):
        _distinct(names)
    for cap in join.caps or ():
        _require(cap.rows == 1 or (cap.sample and cap.rows > 1), "a join's cap is not usable")


def _distinct(names: Iterable[str]) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise _refusal(f"more than one column is named {quoted(repeated)}")


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise _refusal(cause)


def _refusal(cause: str) -> InvalidInputError:
    return InvalidInputError(
        f"This plan is refused: {cause}.\nBuild it with a Context or a Session."
    )
