"""From the items of `select` or `agg` to the statistics to release, and their names."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Expr
from reticent.core.plan.statistics import Bounds, Stat, Statistic, read_bounds
from reticent.core.plan.tables import Filter, Project, Table, TruncateGroups, TruncateRows
from reticent.core.plan.types import Kind, Schema
from reticent.core.plan.typing import resolve
from reticent.frontends import ratios
from reticent.frontends.context.arguments import constant
from reticent.frontends.context.formulas import name_of, statistics_in, written
from reticent.frontends.context.statistics import Measured
from reticent.frontends.frame import Frame, Wanted
from reticent.frontends.polars_adapter import translate
from reticent.frontends.ranges import range_of


def to_statistics(
    items: Sequence[object], frame: Frame, keys: Sequence[str]
) -> tuple[list[Wanted], dict[str, pl.Expr] | None]:
    """The statistics and, if any item is a formula or a constant, each column in terms of them.

    Each is named for its column. Where unaliased names clash, they add what each is.
    """
    outputs = [(item, *each) for item in items for each in _expanded(item, frame.schema)]
    uses = Counter([*keys, *(name for _, name, _ in outputs)])
    named: list[Wanted] = []
    shown = {}
    for item, name, leaves in outputs:
        if leaves and uses[name] > 1 and name_of(item, "") == "":
            name = f"{name}_{_label(next(iter(leaves))._statistic)}"
        if isinstance(item, Measured):
            named.append(_wanted(item, replace(item._statistic, name=name), leaves[item][1], frame))
        elif name in shown or name in keys:
            raise InvalidInputError(f'More than one column is "{name}".\nGive each its own name.')
        shown[name] = item, leaves
    if all(isinstance(item, Measured) for item in items):
        return named, None
    places = {(replace(each, name=""), values): each.name for each, values in named}

    def column(leaf: Any, leaves: Mapping[Measured, _Read]) -> pl.Expr:
        usual, values = leaves[leaf]
        statistic, values = wanted = _wanted(leaf, leaf._statistic, values, frame)
        if wanted not in places:
            name = usual if usual == "len" else f"{usual}_{_label(statistic)}"
            while name in (*keys, *shown, *places.values()):
                name += "_"
            places[wanted] = name
            named.append((replace(statistic, name=name), values))
        return pl.col(places[wanted])

    return named, {
        name: pl.col(name)
        if isinstance(item, Measured)
        else _expression(written(item, partial(column, leaves=leaves)))
        for name, (item, leaves) in shown.items()
    }


_Read = tuple[str, tuple[Expr, ...]]
"""A statistic's usual name, and its values."""


def _expanded(item: object, schema: Schema) -> Iterator[tuple[str, dict[Measured, _Read]]]:
    """An item has a column for each that its statistics select."""
    found: dict[Measured, list[_Read]] = {}
    for leaf in statistics_in(item):
        if not isinstance(leaf, Measured):
            raise InvalidInputError(
                "A distribution function takes no arithmetic here.\n"
                "Compute it in .with_columns(...), after select or agg."
            )
        is_ratio = leaf._statistic.kind is Stat.RATIO
        found[leaf] = [
            ("ratio" if is_ratio else next((n for n, _ in x), "len"), tuple(e for _, e in x))
            for x in product(*(translate(values, schema) for values in leaf._values))
        ]
    if not found:
        yield _expression(item).meta.output_name(), {}
        return
    if len(counts := {len(each) for each in found.values()} - {1}) > 1:
        raise InvalidInputError(
            "The statistics of a formula select different numbers of columns.\nName each column."
        )
    for place in range(min(counts, default=1)):
        leaves = {leaf: each[place % len(each)] for leaf, each in found.items()}
        yield name_of(item, next(iter(leaves.values()))[0]), leaves


def _expression(item: object) -> pl.Expr:
    return item if isinstance(item, pl.Expr) else constant(item)


def _wanted(item: Measured, statistic: Statistic, values: tuple[Expr, ...], frame: Frame) -> Wanted:
    schema, weights = frame.schema, ratios.Total()
    if item._is_clipped:
        statistic = replace(statistic, bounds=_clipped_to(values[0], frame))
    if item._weights:
        columns = translate(item._weights[0], schema)
        if len(columns) != 1:
            raise InvalidInputError("weights must be one column.\nPass its name.")
        weights = ratios.weights_of(columns[0][1], item._weights[1], schema)
    if statistic.kind is Stat.RATIO:
        bounds = statistic.bounds, next(iter(statistic.other_bounds), None)
        top, bottom = (
            ratios.total_of(each, pair, schema, f"A ratio's {side}").times(weights)
            for each, pair, side in zip(values, bounds, ("numerator", "denominator"), strict=True)
        )
        return ratios.ratio(statistic.name, top, bottom, schema)
    if item._weights:
        return ratios.weighted(statistic, values, weights, schema)
    return statistic, values


def _clipped_to(values: Expr, frame: Frame) -> Bounds | None:
    """The bounds that a `clip` gave the values, here or in an earlier step. Booleans need none."""
    resolved, dtype = resolve(values, frame.schema)
    if dtype.kind is Kind.BOOL:
        return None
    if (bounds := range_of(resolved, partial(_bounds_of, frame.table))) is None:
        raise InvalidInputError(
            "A sum or a mean needs bounds before .dp.noise(), and these values have none.\n"
            "Call .clip(lower, upper) on them first, or write .dp.sum((lower, upper))."
        )
    return read_bounds(bounds)


def _bounds_of(table: Table, name: str) -> Bounds | None:
    if isinstance(table, Filter | TruncateRows | TruncateGroups):
        return _bounds_of(table.table, name)
    if not isinstance(table, Project):
        return None
    field = next(each for each in table.fields if each.name == name)
    return range_of(field.expr, cache(partial(_bounds_of, table.table)))


def _label(statistic: Statistic) -> str:
    if statistic.rank is None:
        return statistic.kind
    return "median" if statistic.rank == 0.5 else f"quantile_{float(statistic.rank):g}"
