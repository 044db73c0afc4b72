"""`dp.len()` and the `.dp` methods of a Polars expression."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, listed
from reticent.core.plan.expressions import Expr
from reticent.core.plan.statistics import (
    Stat,
    Statistic,
    is_auto,
    read_bounds,
    read_candidates,
    read_rank,
    with_bounds,
)
from reticent.core.plan.types import Schema
from reticent.frontends.frame import Wanted
from reticent.frontends.polars_adapter import translate

Pair = tuple[Number, Number] | Literal["auto"]


@dataclass(frozen=True, eq=False)
class PrivateExpr:
    """A statistic to be released with noise. It goes in `select` or `agg`."""

    _statistic: Statistic
    _values: tuple[pl.Expr, ...]
    _alias: str | None = None

    def alias(self, name: str) -> "PrivateExpr":
        """Name the statistic's column in the result."""
        if not isinstance(name, str):
            raise InvalidInputError(f"An alias must be text, not {name!r}.")
        return replace(self, _alias=name)

    def __repr__(self) -> str:
        kind = self._statistic.kind
        return f"{self._values[0]}.dp.{kind}(...)" if self._values else f"dp.{kind}()"


def length(*, signed: bool | None = False) -> PrivateExpr:
    """The number of rows. It is floored at 0 unless `signed`."""
    return PrivateExpr(Statistic("", Stat.LEN, signed=bool(signed)), ())


def cov(
    x: str | pl.Expr, y: str | pl.Expr, bounds: Sequence[tuple[Number, Number]], ddof: int = 1
) -> PrivateExpr:
    """The covariance of two columns, each clamped to its bounds, over the rows that have both."""
    are_pairs = [len(listed(pair)) for pair in listed(bounds)] == [2, 2]
    if not are_pairs or not all(isinstance(each, str | pl.Expr) for each in (x, y)):
        raise InvalidInputError(
            "A covariance takes two columns, and a pair of bounds for each.\n"
            'Write it like dp.cov("x", "y", bounds=((0, 1), (0, 9))).'
        )
    columns = tuple(pl.col(each) if isinstance(each, str) else each for each in (x, y))
    return PrivateExpr(with_bounds(Statistic("", Stat.COV, ddof=_read_ddof(ddof)), bounds), columns)


@pl.api.register_expr_namespace("dp")
class PrivateNamespace:
    """Private statistics of an expression. Null and NaN are missing, and are skipped."""

    def __init__(self, values: pl.Expr) -> None:
        self._values = (values,)

    def len(self, *, signed: bool | None = False) -> PrivateExpr:
        """The number of rows, missing values included."""
        return self._count(Stat.LEN, signed)

    def count(self, *, signed: bool | None = False) -> PrivateExpr:
        """The number of values that are not missing."""
        return self._count(Stat.COUNT, signed)

    def null_count(self, *, signed: bool | None = False) -> PrivateExpr:
        """The number of missing values."""
        return self._count(Stat.NULL_COUNT, signed)

    def n_unique(self, *, signed: bool | None = False) -> PrivateExpr:
        """The number of distinct values that are not missing."""
        return self._count(Stat.N_UNIQUE, signed)

    def sum(self, bounds: Pair | None = None) -> PrivateExpr:
        """The sum of the values, each clamped to `bounds`."""
        return self._bounded(Statistic("", Stat.SUM), bounds)

    def mean(self, bounds: Pair | None = None) -> PrivateExpr:
        """The mean of the values, each clamped to `bounds`."""
        return self._bounded(Statistic("", Stat.MEAN), bounds)

    def var(self, bounds: Pair | None = None, ddof: int = 1) -> PrivateExpr:
        """The variance of the clamped values: of a sample, or with `ddof=0` of a population."""
        return self._bounded(Statistic("", Stat.VAR, ddof=_read_ddof(ddof)), bounds)

    def std(self, bounds: Pair | None = None, ddof: int = 1) -> PrivateExpr:
        """The standard deviation of the clamped values."""
        return self._bounded(Statistic("", Stat.STD, ddof=_read_ddof(ddof)), bounds)

    def median(
        self, candidates: Iterable[Number] | None = None, *, bounds: Pair | None = None
    ) -> PrivateExpr:
        """The median, as one of `candidates` or as a round number within `bounds`."""
        return self.quantile(0.5, candidates, bounds=bounds)

    def quantile(
        self,
        alpha: Number,
        candidates: Iterable[Number] | None = None,
        *,
        bounds: Pair | None = None,
    ) -> PrivateExpr:
        """The value with a share `alpha` of the others below it, chosen like the median."""
        statistic = Statistic("", Stat.QUANTILE, rank=read_rank(alpha))
        if candidates is None:
            return self._bounded(statistic, bounds)
        if bounds is not None:
            raise InvalidInputError("Pass a quantile either candidates or bounds, not both.")
        if isinstance(candidates, tuple) and len(candidates) == 2:
            raise InvalidInputError(
                f"The candidates {candidates} look like bounds.\n"
                f"Pass bounds={candidates}, or a list if these are the only possible answers."
            )
        return PrivateExpr(replace(statistic, candidates=read_candidates(candidates)), self._values)

    def _count(self, kind: Stat, signed: bool | None) -> PrivateExpr:
        return PrivateExpr(Statistic("", kind, signed=bool(signed)), self._values)

    def _bounded(self, statistic: Statistic, bounds: Pair | None) -> PrivateExpr:
        if is_auto(bounds):
            return PrivateExpr(replace(statistic, auto_bounds=True), self._values)
        checked = None if bounds is None else read_bounds(bounds)
        return PrivateExpr(replace(statistic, bounds=checked), self._values)


def to_statistics(
    wanted: Sequence[PrivateExpr], schema: Schema, keys: Iterable[str]
) -> list[Wanted]:
    """Name each statistic for its column. Where unaliased names clash, add what each is."""
    expanded: list[tuple[PrivateExpr, str, tuple[Expr, ...]]] = []
    for item in wanted:
        for columns in product(*(translate(values, schema) for values in item._values)):
            name = (
                next((name for name, _ in columns), "len") if item._alias is None else item._alias
            )
            expanded.append((item, name, tuple(expr for _, expr in columns)))
    uses = Counter([*keys, *(name for _, name, _ in expanded)])
    named = []
    for item, name, values in expanded:
        statistic = item._statistic
        if uses[name] > 1 and item._alias is None:
            name = f"{name}_{_label(statistic)}"
        named.append((replace(statistic, name=name), values))
    return named


def _label(statistic: Statistic) -> str:
    if statistic.rank is None:
        return statistic.kind
    return "median" if statistic.rank == 0.5 else f"quantile_{float(statistic.rank):g}"


def _read_ddof(ddof: int) -> int:
    if not isinstance(ddof, int) or ddof not in (0, 1):
        raise InvalidInputError(f"ddof must be 1 for a sample or 0 for a population, not {ddof!r}.")
    return int(ddof)
