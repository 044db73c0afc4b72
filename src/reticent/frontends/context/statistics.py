"""The private statistics: `dp.len()`, those of two columns, and the `.dp` methods."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, ClassVar, Literal, ParamSpec

import polars as pl

from reticent.core.errors import Explaining, InvalidInputError
from reticent.core.exact import Number, listed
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
from reticent.frontends.context.formulas import PrivateExpr

Pair = tuple[Number, Number] | Literal["auto"]
Numbers = str | pl.Expr
WeightBounds = tuple[Number, Number] | None


_Arguments = ParamSpec("_Arguments")


def _without_scale(statistic: "Callable[_Arguments, Measured]") -> "Callable[_Arguments, Measured]":
    """OpenDP's statistics take a `scale`. Here it is refused with what to write."""

    @wraps(statistic)
    def checked(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> Measured:
        if named.pop("scale", None) is not None:
            raise InvalidInputError(
                "A statistic takes no scale, because its noise follows from the budget.\n"
                "Leave it out, and start with context.query(epsilon=...) or (accuracy=...)."
            )
        return statistic(*arguments, **named)

    return checked


@dataclass(frozen=True, eq=False)
class Measured(PrivateExpr):
    _statistic: Statistic
    _values: tuple[pl.Expr, ...]
    _weights: tuple[pl.Expr, Bounds] | None = None
    _is_clipped: bool = False
    """Whether its bounds are those that the query has clipped its values to."""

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


@_without_scale
def length(
    *,
    signed: bool | None = False,
    weights: Numbers | None = None,
    weight_bounds: WeightBounds = None,
) -> Measured:
    """The private number of rows, for use in `select` or `agg`.

    A noisy count below 0 is raised to 0, unless `signed` is true. `weights` names a column of
    survey weights, and `weight_bounds` gives their public limits. With them, the result is the sum
    of the weights.
    """
    counted = Measured(Statistic("", Stat.LEN, signed=bool(signed)), ())
    return counted._weighted(weights, weight_bounds)


def cov(x: Numbers, y: Numbers, bounds: Sequence[tuple[Number, Number]], ddof: int = 1) -> Measured:
    """The private covariance of two columns, over the rows that have both.

    `x` and `y` are column names or expressions. `bounds` has a public pair for each, as in `((0,
    1), (0, 9))`, and values are clamped to it. `ddof` is 1 for a sample, or 0 for a population. Use
    the result in `select` or `agg`.
    """
    return _of_two("covariance", Statistic("", Stat.COV, ddof=_read_ddof(ddof)), x, y, bounds)


def corr(x: Numbers, y: Numbers, bounds: Sequence[tuple[Number, Number]]) -> Measured:
    """The private Pearson correlation of two columns, over the rows that have both.

    `x` and `y` are column names or expressions. `bounds` has a public pair for each, as in `((0,
    1), (0, 9))`, and values are clamped to it. Use the result in `select` or `agg`.
    """
    return _of_two("correlation", Statistic("", Stat.CORR), x, y, bounds)


def ratio(
    numerator: Numbers,
    denominator: Numbers,
    bounds: Sequence[tuple[Number, Number]] | None = None,
    *,
    weights: Numbers | None = None,
    weight_bounds: WeightBounds = None,
) -> Measured:
    """One private total divided by another, for use in `select` or `agg`.

    `numerator` and `denominator` are column names or expressions. A condition is counted, and a
    number is summed after it is clamped to its own pair of `bounds`. Two conditions need no bounds.
    `weights` names a column of survey weights, and `weight_bounds` gives their public limits.
    """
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
    """The private statistics of a Polars expression, as in `pl.col.age.dp.mean((0, 100))`.

    Each method gives a statistic to put in a query's `select` or `agg`. Null and NaN count as
    missing, and are skipped. To measure only some values, write `expr.filter(test).dp...`.
    """

    _INSTEAD: ClassVar[Mapping[str, str]] = {
        "min max first last": "That is one person's value. Use .dp.quantile(0.95, bounds=...).",
        "value_counts mode unique hist": "Group by the column, and take dp.len().",
        "cov corr ratio": "It takes two columns, so write it like dp.corr(x, y, bounds).",
        "avg average": "Write .dp.mean(bounds).",
        "laplace gaussian": "Write .dp.noise(). The budget decides which kind of noise is added.",
    }

    def __init__(self, values: pl.Expr) -> None:
        self._all, self._kept = _unfiltered(values)
        self._values = (self._all if self._kept is None else pl.when(self._kept).then(self._all),)

    @_without_scale
    def len(
        self,
        *,
        signed: bool | None = False,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The number of rows, including those whose value is missing.

        A noisy count below 0 is raised to 0, unless `signed` is true. `weights` names a column of
        survey weights, and `weight_bounds` gives their public limits.
        """
        return self._of_rows(Stat.LEN, pl.lit(True), signed)._weighted(weights, weight_bounds)

    @_without_scale
    def count(
        self,
        *,
        signed: bool | None = False,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The number of values that are not missing.

        A noisy count below 0 is raised to 0, unless `signed` is true. `weights` names a column of
        survey weights, and `weight_bounds` gives their public limits.
        """
        return self._count(Stat.COUNT, signed)._weighted(weights, weight_bounds)

    @_without_scale
    def null_count(self, *, signed: bool | None = False) -> Measured:
        """The number of values that are null or NaN.

        A noisy count below 0 is raised to 0, unless `signed` is true.
        """
        return self._of_rows(Stat.NULL_COUNT, self._all.is_null(), signed)

    @_without_scale
    def n_unique(self, *, signed: bool | None = False) -> Measured:
        """The number of distinct values that are not missing.

        Of the identifier, this is the number of people. A noisy count below 0 is raised to 0,
        unless `signed` is true.
        """
        return self._count(Stat.N_UNIQUE, signed)

    @_without_scale
    def sum(
        self,
        bounds: Pair | None = None,
        *,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The sum of the values.

        Each value is first clamped to `bounds`, a public (lower, upper) pair. Pass "auto" to have
        the bounds chosen privately, with a tenth of the statistic's budget. Booleans need no
        bounds. `weights` names a column of survey weights, and `weight_bounds` gives their public
        limits.
        """
        return self._bounded(Statistic("", Stat.SUM), bounds)._weighted(weights, weight_bounds)

    @_without_scale
    def mean(
        self,
        bounds: Pair | None = None,
        *,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The mean of the values, or of booleans the share that are true.

        Each value is first clamped to `bounds`, a public (lower, upper) pair. Pass "auto" to have
        the bounds chosen privately, with a tenth of the statistic's budget. Booleans need no
        bounds. `weights` names a column of survey weights, and `weight_bounds` gives their public
        limits.
        """
        return self._bounded(Statistic("", Stat.MEAN), bounds)._weighted(weights, weight_bounds)

    def var(self, bounds: Pair | None = None, ddof: int = 1) -> Measured:
        """The variance of the values.

        Each value is first clamped to `bounds`, a public (lower, upper) pair. Pass "auto" to have
        the bounds chosen privately, with a tenth of the statistic's budget. `ddof` is 1 for a
        sample, or 0 for a population.
        """
        return self._bounded(Statistic("", Stat.VAR, ddof=_read_ddof(ddof)), bounds)

    def std(self, bounds: Pair | None = None, ddof: int = 1) -> Measured:
        """The standard deviation of the values.

        Each value is first clamped to `bounds`, a public (lower, upper) pair. Pass "auto" to have
        the bounds chosen privately, with a tenth of the statistic's budget. `ddof` is 1 for a
        sample, or 0 for a population.
        """
        return self._bounded(Statistic("", Stat.STD, ddof=_read_ddof(ddof)), bounds)

    @_without_scale
    def median(
        self,
        candidates: Iterable[Number] | None = None,
        *,
        bounds: Pair | None = None,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The median of the values.

        The answer is one of the public `candidates`, or else a round number within `bounds`, which
        is a (lower, upper) pair or "auto". `weights` names a column of survey weights, and
        `weight_bounds` gives their public limits.
        """
        return self.quantile(0.5, candidates, bounds=bounds)._weighted(weights, weight_bounds)

    @_without_scale
    def quantile(
        self,
        alpha: Number,
        candidates: Iterable[Number] | None = None,
        *,
        bounds: Pair | None = None,
        weights: Numbers | None = None,
        weight_bounds: WeightBounds = None,
    ) -> Measured:
        """The value that has a share `alpha` of the others below it.

        `alpha` is from 0 to 1. The answer is one of the public `candidates`, or else a round number
        within `bounds`, which is a (lower, upper) pair or "auto". `weights` names a column of
        survey weights, and `weight_bounds` gives their public limits.
        """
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
        """The share of the values at or below each of the public `edges`.

        The result has a row for each edge, and never falls from one to the next. It must be the
        only statistic of its query. `weights` names a column of survey weights, and `weight_bounds`
        gives their public limits.
        """
        points = pl.Series(read_candidates(edges))
        if ((points == points.round()) & (points.abs() < 2**53)).all():
            points = points.cast(pl.Int64)
        counts = length(signed=True, weights=weights, weight_bounds=weight_bounds)
        return Distribution(self._values[0], points, counts)

    @_without_scale
    def noise(self) -> Measured:
        """Make an ordinary Polars aggregate private, as in `pl.len().dp.noise()`.

        It may follow `len`, `count`, `null_count`, `n_unique`, `sum` or `mean`, and gives the
        `.dp` statistic of the same name. A sum or a mean takes its bounds from an earlier `clip`.
        A count that is cast to `pl.Int64` first may come out negative.
        """
        if self._kept is None and (found := _made_private(self._all)):
            return found
        raise InvalidInputError(
            ".dp.noise() must follow len, count, null_count, n_unique, sum or mean.\n"
            "Write it like pl.len().dp.noise(), or use a statistic such as .dp.median(bounds=...)."
        )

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


def _made_private(exact: pl.Expr, signed: bool = False) -> Measured | None:
    """The private statistic for an ordinary aggregate, which may have been cast or named."""
    if exact.meta.eq(pl.len()):
        return length(signed=signed)
    if len(inputs := exact.meta.pop()) != 1:
        return None
    inner, name = inputs[0], exact.meta.output_name(raise_if_undetermined=False)
    if name is not None and exact.meta.eq(inner.alias(name)):
        return (found := _made_private(inner, signed)) and found.alias(name)
    if any(exact.meta.eq(inner.cast(pl.Int64, strict=strict)) for strict in (True, False)):
        found = _made_private(inner, signed=True)
        return None if found is None or found._is_clipped else found
    for method in ("len", "count", "null_count", "n_unique", "sum", "mean"):
        if exact.meta.eq(getattr(inner, method)()):
            private: Callable[..., Measured] = getattr(PrivateNamespace(inner), method)
            if method in ("sum", "mean"):
                return replace(private(), _is_clipped=True)
            return private(signed=signed)
    return None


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


def _read_ddof(ddof: int) -> int:
    if not isinstance(ddof, int) or ddof not in (0, 1):
        raise InvalidInputError(f"ddof must be 1 for a sample or 0 for a population, not {ddof!r}.")
    return int(ddof)
