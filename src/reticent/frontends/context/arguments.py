"""`dp.len()`, the `.dp` methods of an expression, and reading arguments as Polars does."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, ClassVar, Literal

import polars as pl

from reticent.core.errors import Explaining, InvalidInputError
from reticent.core.exact import Number, listed
from reticent.core.plan.expressions import Column, Expr
from reticent.core.plan.statistics import (
    Bounds,
    Stat,
    Statistic,
    is_auto,
    read_bounds,
    read_candidates,
    read_rank,
    with_bounds,
)
from reticent.core.plan.tables import Keep, Order
from reticent.core.plan.types import Schema
from reticent.frontends import ratios
from reticent.frontends.context.formulas import PrivateExpr as PrivateExpr
from reticent.frontends.context.formulas import name_of, statistics_in, written
from reticent.frontends.frame import Frame, Named, Wanted
from reticent.frontends.polars_adapter import translate

Pair = tuple[Number, Number] | Literal["auto"]
Numbers = str | pl.Expr
WeightBounds = tuple[Number, Number] | None


@dataclass(frozen=True, eq=False)
class Measured(PrivateExpr):
    _statistic: Statistic
    _values: tuple[pl.Expr, ...]
    _weights: tuple[pl.Expr, Bounds] | None = None

    def _weighted(self, weights: Numbers | None, bounds: WeightBounds) -> "Measured":
        if weights is None and bounds is None:
            return self
        if not isinstance(weights, str | pl.Expr) or bounds is None or is_auto(bounds):
            raise InvalidInputError(
                "Weights are a column, and need bounds that are public.\n"
                'Pass both, as in weights="w", weight_bounds=(0, 3).'
            )
        return replace(self, _weights=(_column(weights), read_bounds(bounds)))

    def __repr__(self) -> str:
        kind = self._statistic.kind
        return f"{self._values[0]}.dp.{kind}(...)" if self._values else f"dp.{kind}()"


@dataclass(frozen=True, eq=False)
class Distribution(PrivateExpr):
    _values: pl.Expr
    _edges: pl.Series
    _counts: Measured


def length(
    *,
    signed: bool | None = False,
    weights: Numbers | None = None,
    weight_bounds: WeightBounds = None,
) -> Measured:
    """The number of rows, which is floored at 0 unless `signed`. With weights, it is their sum."""
    counted = Measured(Statistic("", Stat.LEN, signed=bool(signed)), ())
    return counted._weighted(weights, weight_bounds)


def cov(x: Numbers, y: Numbers, bounds: Sequence[tuple[Number, Number]], ddof: int = 1) -> Measured:
    """The covariance of two columns, each clamped to its bounds, over the rows that have both."""
    return _of_two("covariance", Statistic("", Stat.COV, ddof=_read_ddof(ddof)), x, y, bounds)


def corr(x: Numbers, y: Numbers, bounds: Sequence[tuple[Number, Number]]) -> Measured:
    """Pearson's correlation of two columns, each clamped to its bounds, over rows with both."""
    return _of_two("correlation", Statistic("", Stat.CORR), x, y, bounds)


def ratio(
    numerator: Numbers,
    denominator: Numbers,
    bounds: Sequence[tuple[Number, Number]] | None = None,
    *,
    weights: Numbers | None = None,
    weight_bounds: WeightBounds = None,
) -> Measured:
    """One total over another. Each is a sum within its bounds, or a count of a condition."""
    unbounded = Statistic("", Stat.RATIO)
    found = _of_two(
        "ratio", unbounded, numerator, denominator, [(0, 1)] * 2 if bounds is None else bounds
    )
    found = replace(found, _statistic=unbounded) if bounds is None else found
    return found._weighted(weights, weight_bounds)


def _of_two(what: str, statistic: Statistic, x: Numbers, y: Numbers, bounds: Any) -> Measured:
    are_pairs = [len(listed(pair)) for pair in listed(bounds)] == [2, 2]
    if not are_pairs or not all(isinstance(each, str | pl.Expr) for each in (x, y)):
        raise InvalidInputError(
            f"A {what} takes two columns, and a pair of bounds for each.\n"
            f'Write it like dp.{statistic.kind}("x", "y", bounds=((0, 1), (0, 9))).'
        )
    return Measured(with_bounds(statistic, bounds), (_column(x), _column(y)))


def _column(values: Numbers) -> pl.Expr:
    return pl.col(values) if isinstance(values, str) else values


@pl.api.register_expr_namespace("dp")
class PrivateNamespace(Explaining):
    """Private statistics of an expression. Null and NaN are missing, and are skipped."""

    _INSTEAD: ClassVar[Mapping[str, str]] = {
        "min max first last": "That is one person's value. Use .dp.quantile(0.95, bounds=...).",
        "value_counts mode unique hist": "Group by the column, and take dp.len().",
        "cov corr ratio": "It takes two columns, so write it like dp.corr(x, y, bounds).",
        "avg average": "Write .dp.mean(bounds).",
    }

    def __init__(self, values: pl.Expr) -> None:
        self._all, self._kept = _unfiltered(values)
        self._values = (self._all if self._kept is None else pl.when(self._kept).then(self._all),)

    def len(
        self,
        *,
        signed: bool | None = False,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The number of rows, missing values included."""
        return self._of_rows(Stat.LEN, pl.lit(True), signed)._weighted(weights, weight_bounds)

    def count(
        self,
        *,
        signed: bool | None = False,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The number of values that are not missing."""
        return self._count(Stat.COUNT, signed)._weighted(weights, weight_bounds)

    def null_count(self, *, signed: bool | None = False) -> Measured:
        """The number of missing values."""
        return self._of_rows(Stat.NULL_COUNT, self._all.is_null(), signed)

    def n_unique(self, *, signed: bool | None = False) -> Measured:
        """The number of distinct values that are not missing."""
        return self._count(Stat.N_UNIQUE, signed)

    def sum(
        self,
        bounds: Pair | None = None,
        *,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The sum of the values, each clamped to `bounds`."""
        return self._bounded(Statistic("", Stat.SUM), bounds)._weighted(weights, weight_bounds)

    def mean(
        self,
        bounds: Pair | None = None,
        *,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The mean of the values, each clamped to `bounds`."""
        return self._bounded(Statistic("", Stat.MEAN), bounds)._weighted(weights, weight_bounds)

    def var(self, bounds: Pair | None = None, ddof: int = 1) -> Measured:
        """The variance of the clamped values: of a sample, or with `ddof=0` of a population."""
        return self._bounded(Statistic("", Stat.VAR, ddof=_read_ddof(ddof)), bounds)

    def std(self, bounds: Pair | None = None, ddof: int = 1) -> Measured:
        """The standard deviation of the clamped values."""
        return self._bounded(Statistic("", Stat.STD, ddof=_read_ddof(ddof)), bounds)

    def median(
        self,
        candidates: Iterable[Number] | None = None,
        *,
        bounds: Pair | None = None,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The median, as one of `candidates` or as a round number within `bounds`."""
        return self.quantile(0.5, candidates, bounds=bounds)._weighted(weights, weight_bounds)

    def quantile(
        self,
        alpha: Number,
        candidates: Iterable[Number] | None = None,
        *,
        bounds: Pair | None = None,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The value with a share `alpha` of the others below it, chosen like the median."""
        statistic = Statistic("", Stat.QUANTILE, rank=read_rank(alpha))
        if candidates is None:
            return self._bounded(statistic, bounds)._weighted(weights, weight_bounds)
        if bounds is not None:
            raise InvalidInputError("Pass a quantile either candidates or bounds, not both.")
        if isinstance(candidates, tuple) and len(candidates) == 2:
            raise InvalidInputError(
                f"The candidates {candidates} look like bounds.\n"
                f"Pass bounds={candidates}, or a list if these are the only possible answers."
            )
        among = replace(statistic, candidates=read_candidates(candidates))
        return Measured(among, self._values)._weighted(weights, weight_bounds)

    def cdf(
        self,
        edges: Iterable[Number],
        *,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Distribution:
        """The share of the values at or below each edge, with a row for each. It never falls."""
        points = pl.Series(read_candidates(edges))
        if ((points == points.round()) & (points.abs() < 2**53)).all():
            points = points.cast(pl.Int64)
        counts = length(signed=True, weights=weights, weight_bounds=weight_bounds)
        return Distribution(self._values[0], points, counts)

    def _of_rows(self, kind: Stat, counted: pl.Expr, signed: bool | None) -> Measured:
        """Rows that a filter leaves out are not missing ones."""
        if self._kept is None:
            return self._count(kind, signed)
        named = pl.when(self._kept & counted).then(self._all.is_null())
        return Measured(Statistic("", Stat.COUNT, signed=bool(signed)), (named,))

    def _count(self, kind: Stat, signed: bool | None) -> Measured:
        return Measured(Statistic("", kind, signed=bool(signed)), self._values)

    def _bounded(self, statistic: Statistic, bounds: Pair | None) -> Measured:
        if is_auto(bounds):
            return Measured(replace(statistic, auto_bounds=True), self._values)
        checked = None if bounds is None else read_bounds(bounds)
        return Measured(replace(statistic, bounds=checked), self._values)


def _unfiltered(values: pl.Expr) -> tuple[pl.Expr, pl.Expr | None]:
    """An expression without the `filter` or `drop_nulls` that it ends in, and their condition."""
    match values.meta.pop():
        case [test, inner] if values.meta.eq(inner.filter(test)):
            pass
        case [inner] if values.meta.eq(inner.drop_nulls()):
            test = _unfiltered(inner)[0].is_not_null()
        case [inner] if values.meta.eq(inner.drop_nans()):
            test = _unfiltered(inner)[0].is_not_nan().fill_null(True)
        case _:
            return values, None
    whole, earlier = _unfiltered(inner)
    return whole, test if earlier is None else earlier & test


def to_statistics(
    items: Sequence[object], schema: Schema, keys: Sequence[str]
) -> tuple[list[Wanted], dict[str, pl.Expr] | None]:
    """The statistics and, if any item is a formula or a constant, each column in terms of them.

    Each is named for its column. Where unaliased names clash, they add what each is.
    """
    outputs = [(item, *each) for item in items for each in _expanded(item, schema)]
    uses = Counter([*keys, *(name for _, name, _ in outputs)])
    named: list[Wanted] = []
    shown = {}
    for item, name, leaves in outputs:
        if leaves and uses[name] > 1 and name_of(item, "") == "":
            name = f"{name}_{_label(next(iter(leaves))._statistic)}"
        if isinstance(item, Measured):
            named.append(
                _wanted(item, replace(item._statistic, name=name), leaves[item][1], schema)
            )
        elif name in shown or name in keys:
            raise InvalidInputError(f'More than one column is "{name}".\nGive each its own name.')
        shown[name] = item, leaves
    if all(isinstance(item, Measured) for item in items):
        return named, None
    places = {(replace(each, name=""), values): each.name for each, values in named}

    def column(leaf: Any, leaves: Mapping[Measured, _Read]) -> pl.Expr:
        usual, values = leaves[leaf]
        statistic, values = wanted = _wanted(leaf, leaf._statistic, values, schema)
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
    return item if isinstance(item, pl.Expr) else _constant(item)


def _wanted(
    item: Measured, statistic: Statistic, values: tuple[Expr, ...], schema: Schema
) -> Wanted:
    weights = ratios.Total()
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


def _label(statistic: Statistic) -> str:
    if statistic.rank is None:
        return statistic.kind
    return "median" if statistic.rank == 0.5 else f"quantile_{float(statistic.rank):g}"


def _read_ddof(ddof: int) -> int:
    if not isinstance(ddof, int) or ddof not in (0, 1):
        raise InvalidInputError(f"ddof must be 1 for a sample or 0 for a population, not {ddof!r}.")
    return int(ddof)


@dataclass(frozen=True, eq=False)
class SortBy:
    """Keep the rows that come first in this order. Ties are settled at random."""

    by: Any
    descending: bool | Sequence[bool] = False
    nulls_last: bool | Sequence[bool] = False


def to_keep(keep: object, frame: Frame | None) -> Keep:
    """Read which rows to keep or, with no frame to sort, which groups."""
    if isinstance(keep, SortBy) and frame is not None:
        columns = to_columns(flatten([keep.by], {}), frame.schema)
        fields = frame.fields((str(i), expr) for i, (_, expr) in enumerate(columns))
        flags = [listed(x) or [x] * len(fields) for x in (keep.descending, keep.nulls_last)]
        if not fields or any(len(each) != len(fields) for each in flags):
            raise InvalidInputError("SortBy needs columns, and one flag for all or for each.")
        return tuple(Order(f, bool(a), bool(b)) for f, a, b in zip(fields, *flags, strict=True))
    for word in ("sample", "first", "last"):
        if isinstance(keep, str) and keep == word:
            return word
    also = "" if frame is None else ", or dp.polars.SortBy(...)"
    raise InvalidInputError(f'keep must be "sample", "first" or "last"{also}, not {keep!r}.')


def flatten(positional: Iterable[Any], named: Mapping[str, Any]) -> list[Any]:
    """Unpack lists and generators, and turn each keyword into an alias."""
    items = []
    for item in positional:
        nested = isinstance(item, Iterable) and not isinstance(item, str | bytes | pl.Series)
        items += list(item) if nested else [item]
    for name, item in named.items():
        expr = pl.col(item) if isinstance(item, str) else item
        items.append((expr if hasattr(expr, "alias") else _constant(expr)).alias(name))
    return items


def to_columns(items: Iterable[Any], schema: Schema, aggregates: bool = False) -> list[Named]:
    columns = []
    for item in items:
        if isinstance(item, PrivateExpr):
            raise InvalidInputError(
                f"{item} is a statistic, where a value for each row is needed.\n"
                "Put statistics in a select(...) of their own, or in group_by(...).agg(...)."
            )
        expr = item if isinstance(item, str | pl.Expr) else _constant(item)
        columns += translate(expr, schema, aggregates)
    return columns


def to_names(items: Iterable[Any], schema: Schema) -> list[str]:
    columns = to_columns(items, schema)
    if any(expr != Column(name) for name, expr in columns):
        raise InvalidInputError("Only columns can be listed here.\nPass their names.")
    return [name for name, _ in columns]


def _constant(value: object) -> pl.Expr:
    try:
        return pl.lit(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidInputError(
            f"A value of type {type(value).__name__} is not an expression.\n"
            "Pass a column name, or a Polars expression such as pl.col.age > 17."
        ) from None
