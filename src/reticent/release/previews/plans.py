"""The other plans that a preview compares a query with."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from reticent.engines.pruning import Wanted, also, read_by
from reticent.plan import tables as plan
from reticent.plan.expressions import columns_of


def steps(table: plan.Table) -> Iterator[plan.Table]:
    yield table
    for inner in _inputs(table).values():
        yield from steps(inner)


def rewritten(table: plan.Table, change: Callable[[plan.Table], plan.Table]) -> plan.Table:
    """The plan with `change` made to every step, from the sources up."""
    inputs: dict[str, Any] = {n: rewritten(inner, change) for n, inner in _inputs(table).items()}
    return change(replace(table, **inputs))


def without_limits(table: plan.Table, sources: Mapping[str, plan.Public]) -> plan.Table:
    """The same steps as a public table, with none that drops rows to limit a person."""

    def lifted(step: plan.Table) -> plan.Table:
        match step:
            case plan.Scan(name):
                return sources[name]
            case plan.TruncateRows(inner) | plan.TruncateGroups(inner) | plan.Pinned(inner):
                return inner
            case plan.Join():
                return replace(step, caps=None)
            case plan.Apply():
                return replace(step, most_rows=None)
        return step

    return rewritten(table, lifted)


def samples(table: plan.Table) -> bool:
    """Whether it may keep other rows each time that it runs."""
    return any(
        isinstance(step, plan.TruncateRows | plan.TruncateGroups)
        or (isinstance(step, plan.Join) and step.caps is not None)
        for step in steps(table)
    )


def columns_read(table: plan.Table, wanted: Wanted) -> Iterator[tuple[str, Wanted]]:
    """Each use of a private table, with names among which are all the columns that it needs."""
    match table:
        case plan.Scan(name):
            yield name, wanted
        case plan.DeclaredKeys(name, fields):
            yield name, read_by(fields)
        case plan.Filter(inner, predicate):
            yield from columns_read(inner, also(wanted, columns_of(predicate)))
        case plan.Project(inner, fields):
            used = (each for each in fields if wanted is None or each.name in wanted)
            yield from columns_read(inner, read_by(used))
        case plan.TruncateRows() | plan.TruncateGroups():
            orders = table.keep if isinstance(table.keep, tuple) else ()
            read = read_by([*table.by, *(order.field for order in orders)])
            yield from columns_read(table.table, also(wanted, {table.identifier, *read}))
        case plan.Join(left, right, on, how):
            added = () if how in ("semi", "anti") else wanted
            yield from columns_read(left, also(wanted, (name for name, _ in on)))
            yield from columns_read(right, also(added, (name for _, name in on)))
        case plan.PerPerson(inner, by, summaries):
            used = (each.input for each in summaries if wanted is None or each.name in wanted)
            yield from columns_read(inner, read_by([*by, *used]))
        case plan.Pinned(inner):
            yield from columns_read(inner, wanted)
        case _:
            for inner in _inputs(table).values():
                yield from columns_read(inner, None)


def _inputs(table: plan.Table) -> dict[str, plan.Table]:
    return {n: getattr(table, n) for n in ("table", "left", "right") if hasattr(table, n)}
