"""Running a user's Python function over rows."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import polars as pl

from reticent.core.plan.tables import Apply
from reticent.core.plan.types import to_polars
from reticent.io.conversion import conform


def apply(step: Apply, rows: pl.DataFrame, names: Mapping[str, str]) -> list[pl.Series]:
    """The kept columns and then the new ones."""
    origins: list[int] = []
    made: list[tuple[Any, ...]] = []
    with warnings.catch_warnings(action="ignore"):
        calls = [(origin, _outputs(step, block)) for origin, block in _blocks(step, rows, names)]
    for origin, outputs in calls:
        if step.distinct:
            outputs = list({_spelling(output): output for output in outputs}.values())
        outputs = outputs[: step.most_rows]
        origins += [origin] * len(outputs)
        made += outputs
    index = pl.Series(origins, dtype=pl.Int64)
    return [
        *(rows[names[name]].gather(index) for name in step.kept),
        *(
            pl.Series([output[i] for output in made], dtype=to_polars(dtype))
            for i, (_, dtype) in enumerate(step.columns)
        ),
    ]


def _outputs(step: Apply, block: list[dict[str, Any]]) -> list[tuple[Any, ...]]:
    """The function is trusted, but no row may make the query fail through it."""
    with suppress(Exception):
        return [
            tuple(conform(row.get(name), dtype) for name, dtype in step.columns)
            for row in step.function(block)
        ]
    return [(None,) * len(step.columns)] * step.or_nulls


def _blocks(
    step: Apply, rows: pl.DataFrame, names: Mapping[str, str]
) -> Iterable[tuple[int, list[dict[str, Any]]]]:
    """Each call's rows, and the position of one. A person's are in an order of their own."""
    values = rows.select(names.values()).iter_rows() if names else [()] * rows.height
    records = (dict(zip(names, row, strict=True)) for row in values)
    if step.identifier is None:
        return ((position, [record]) for position, record in enumerate(records))
    blocks: dict[object, list[dict[str, Any]]] = defaultdict(list)
    origins = {}
    # Python takes two instants in a repeated local hour for equal; their integers differ.
    people = rows[names[step.identifier]].to_physical()
    for position, (person, record) in enumerate(zip(people, records, strict=True)):
        blocks[person].append(record)
        origins[person] = position
    return ((origins[person], sorted(block, key=repr)) for person, block in blocks.items())


def _spelling(values: tuple[Any, ...]) -> str:
    """Text that is equal where the values share a group."""
    return repr([value + 0.0 if isinstance(value, float) else value for value in values])
