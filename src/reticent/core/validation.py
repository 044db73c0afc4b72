"""Checking a plan against the declaration, whoever built it.

The stability rules and the engines take a plan's types, limits and names at their word. So
nothing is charged or read until each of those has been worked out again here.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.mechanisms.registry import check_statistics
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import check_form
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.types import Kind, Schema, to_polars
from reticent.core.plan.typing import resolve
from reticent.core.plan.typing.operands import checked_type
from reticent.core.stability.rules import Facts, after, describe


def validate(root: plan.Step, catalog: Catalog, partition: plan.Table | None = None) -> Facts:
    """Refuse a plan that is not sound. Gives the facts of the table, or of an aggregate's rows.

    Under the budget of a `partition`, private rows may be read only through that very step.
    """
    check_form(root)
    if not isinstance(root, plan.Step):
        raise _refusal("it is neither a table nor an aggregate")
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
            held = [to_polars(dtype) for _, dtype in columns]
            _require(rows.dtypes == held, "a public table's rows are not of its types")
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
