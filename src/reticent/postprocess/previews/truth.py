"""What a query would answer if nobody needed protecting, and errors added up against that."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats
from reticent.core.mechanisms.registry import REGISTRY
from reticent.core.plan.declaration import Catalog, Declaration, PrivacyUnit
from reticent.core.plan.expressions import Column, Literal
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.tables import Aggregate, Field, Project, Public, Scan
from reticent.core.plan.types import BOOL, INT, to_polars
from reticent.core.stability.queries import Shape, analyse
from reticent.engines.polars.engine import PolarsEngine
from reticent.engines.polars.public import collect
from reticent.io.source import Source
from reticent.postprocess.answers import add_noise, calibrate
from reticent.postprocess.previews.plans import without_limits

_UNLIMITED = PrivacyLoss("epsilon", Fraction(0), unlimited=True)


class Truth:
    """Exact answers from all the rows, for each of `keys`. NaN where there is none."""

    def __init__(
        self,
        shape: Shape,
        catalog: Catalog,
        tables: Mapping[str, pl.DataFrame],
        found: Sequence[pl.DataFrame],
    ) -> None:
        """`found` are the keys that releases choose among. Truncation can lose or make some."""
        self._query = query = shape.query
        by = [replace(each, name=f"k{i}") for i, each in enumerate(query.by)]
        inputs = [replace(each, name=f"v{i}") for i, each in enumerate(query.inputs)]
        sources = {n: Public(tuple(catalog[n].schema.items()), rows) for n, rows in tables.items()}
        filler = Field("row", Literal(True, BOOL), BOOL)
        table = Project(without_limits(query.table, sources), (*by, *inputs, filler))
        rows = pl.DataFrame(collect(table))
        types = zip(by, shape.keys.schema.values(), strict=True)
        keys = rows.select(pl.col(each.name).cast(to_polars(dtype)) for each, dtype in types)
        self.keys = found[0]
        if by and shape.keys.table is None:
            self.keys = pl.concat([keys, *found]).unique().sort(pl.all(), nulls_last=True)
        self.count = self.keys.height if by else 1
        groups = pl.Series(self.places(keys) if by else np.zeros(rows.height, np.int64))
        values = {each.name: rows[each.name] for each in inputs}
        values = {n: x.fill_nan(None) if x.dtype.is_float() else x for n, x in values.items()}
        self._rows = pl.DataFrame({"group": groups, **values}).filter(pl.col("group") >= 0)
        self._clamped: dict[tuple[Statistic, ...], dict[str, Floats]] = {}
        self.occupied = self._exact(Statistic("", Stat.LEN)) > 0
        self.values = {each.name: self._exact(each) for each in query.statistics}

    def places(self, keys: pl.DataFrame) -> NDArray[np.int64]:
        """Where each row of keys is among ours, or -1."""
        if not self.keys.width or keys.equals(self.keys):
            return np.arange(self.count)
        numbered = self.keys.with_row_index("place")
        found = keys.join(numbered, keys.columns, "left", nulls_equal=True, maintain_order="left")
        return found["place"].cast(pl.Int64).fill_null(-1).to_numpy()

    def clamped(self, statistics: Sequence[Statistic]) -> dict[str, Floats]:
        """The answers once values are held to their bounds, and quantiles to their candidates."""
        bounded = tuple(each for each in statistics if each.bounds or each.candidates)
        if bounded not in self._clamped:
            self._clamped[bounded] = self._without_noise(bounded) if bounded else {}
        return self.values | self._clamped[bounded]

    def _without_noise(self, statistics: tuple[Statistic, ...]) -> dict[str, Floats]:
        """The mechanisms themselves answer, so that their rounding is counted here."""
        source = Source(self._rows.lazy())
        group, *inputs = (Field(name, Column(name), t) for name, t in source.schema.items())
        keys = Public((("group", INT),), pl.DataFrame({"group": np.arange(self.count)}))
        query = Aggregate(Scan(""), (group,), tuple(inputs), statistics, keys)
        shape = analyse(query, {"": Declaration(source.schema, PrivacyUnit(1))})
        engine = PolarsEngine({"": source}, np.zeros_like)
        reading = engine.read(shape.query, shape.keys.schema, shape.person)
        answer = add_noise(calibrate(shape, _UNLIMITED), reading)
        return {name: each.values().astype(np.float64) for name, each in answer.estimates.items()}

    def _exact(self, statistic: Statistic) -> Floats:
        found = self._rows.group_by("group").agg(value=_ordinary(statistic).cast(pl.Float64))
        values = np.full(self.count, 0.0 if is_total(statistic) else np.nan)
        values[found["group"].to_numpy()] = found["value"].to_numpy()
        return values


def is_total(statistic: Statistic) -> bool:
    """Whether a group with no rows has the answer 0, where other statistics have none."""
    return statistic.kind is Stat.SUM or not REGISTRY[statistic.kind].numeric


def _ordinary(statistic: Statistic) -> pl.Expr:
    values = pl.col(f"v{next(iter(statistic.inputs), None)}")
    numbers = values.cast(pl.Float64)
    match statistic.kind:
        case Stat.LEN:
            return pl.len()
        case Stat.COUNT:
            return values.count()
        case Stat.NULL_COUNT:
            return values.null_count()
        case Stat.N_UNIQUE:
            return values.drop_nulls().n_unique()
        case Stat.SUM:
            return numbers.sum()
        case Stat.MEAN:
            return numbers.mean()
        case Stat.VAR:
            return numbers.var(statistic.ddof)
        case Stat.STD:
            return numbers.std(statistic.ddof)
        case _ if len(statistic.inputs) == 2:
            return _of_two(statistic)
        case Stat.QUANTILE if statistic.rank is not None:
            # The value nearest the rank or, where two are as near, their middle.
            top, bottom = statistic.rank.numerator, statistic.rank.denominator
            twice = 2 * top * (values.count().cast(pl.Int64) - 1) + bottom
            ends = [(twice - tie) // (2 * bottom) for tie in (0, 1)]
            places = pl.int_range(pl.len())
            ordered = numbers.sort(nulls_last=True)
            return ordered.filter(places.is_between(ends[1], ends[0])).mean()
    raise InvalidInputError(
        f'The {statistic.kind} "{statistic.name}" has no true value to be compared with.\n'
        "Preview the statistic that the bounds are for."
    )


def _of_two(statistic: Statistic) -> pl.Expr:
    x, y = (pl.col(f"v{i}").cast(pl.Float64) for i in statistic.inputs)
    x, y = (each.filter(x.is_not_null() & y.is_not_null()) for each in (x, y))
    products = ((x - x.mean()) * (y - y.mean())).sum()
    match statistic.kind:
        case Stat.COV:
            top, bottom = products, x.count().cast(pl.Int64) - statistic.ddof
        case Stat.CORR:
            top, bottom = products, x.count() * x.std(0) * y.std(0)
        case Stat.RATIO:
            top, bottom = x.sum(), y.sum()
        case Stat.WEIGHTED_MEAN:
            top, bottom = (x * y).sum(), y.sum()
        case _:
            through = y.sort_by(x).cum_sum()
            is_past = (through > 0) & (through >= float(statistic.rank or 0) * y.sum())
            return x.sort().filter(is_past).first()
    return pl.when(bottom > 0).then(top / bottom)


_PARTS = ("error", "noise", "clamping", "truncation", "dropped_keys")

# Values that are this close, for their size, differ only by the grid that sums are taken on.
_ROUNDING = 1e-8


class Tally:
    """For each statistic and group, the sums of squares of the error and of its parts."""

    def __init__(self, statistics: Sequence[Statistic], truth: Truth) -> None:
        self.runs = 0
        self._statistics, self._truth = statistics, truth
        self._published = np.zeros(truth.count)
        self._squares = {s.name: np.zeros((len(_PARTS), truth.count)) for s in statistics}
        self._sums = {s.name: np.zeros(truth.count) for s in statistics}

    def add(
        self,
        kept: np.ndarray,
        clamped: Mapping[str, Floats],
        limited: Mapping[str, Floats],
        released: Mapping[str, Floats],
    ) -> None:
        """Count one run, which published the groups at `kept`. A dropped total reads as 0."""
        shown = np.zeros(self._truth.count, dtype=np.bool_)
        shown[kept] = True
        self.runs += 1
        self._published += shown
        for statistic in self._statistics:
            name = statistic.name
            stages = np.array([x[name] for x in (self._truth.values, clamped, limited, released)])
            with np.errstate(invalid="ignore", over="ignore"):
                steps = np.diff(stages, axis=0)
                steps[:2][np.abs(steps[:2]) < _ROUNDING * np.abs(stages[:2])] = 0
                clamping, truncation, noise = np.where(shown, steps, 0)
                dropped = np.where(shown | (not is_total(statistic)), 0, -stages[0])
                error = noise + clamping + truncation + dropped
                self._squares[name] += np.square([error, noise, clamping, truncation, dropped])
            self._sums[name] += np.where(shown, released[name], 0)

    def errors(self, keys: Sequence[str]) -> pl.DataFrame:
        """A query of keys alone has one row, under their names."""
        shares = self._share_dropped[self._truth.occupied]
        share = float(shares.mean()) if len(shares) else 0.0
        rows = []
        for statistic in self._statistics:
            true, runs = self._truth.values[statistic.name], self._runs(statistic)
            known = ~np.isnan(true)
            size = _root_mean(np.square(true[known]).sum(), known.sum())
            parts = _root_mean(self._squares_of(statistic)[:, known].sum(axis=1), runs[known].sum())
            rows.append((statistic.name, float(size), *parts.tolist(), share))
        nothing = (", ".join(keys), *[None] * (1 + len(_PARTS)), share)
        numbers = dict.fromkeys(["size", *_PARTS, "share_dropped"], pl.Float64())
        schema = {"column": pl.String(), **numbers}
        return pl.DataFrame(rows or [nothing], schema, orient="row").fill_nan(None)

    def by_group(self, keys: Sequence[str]) -> pl.DataFrame:
        """A key whose name is taken gains a `_`."""
        frames = []
        for statistic in self._statistics:
            true = self._truth.values[statistic.name]
            parts = _root_mean(self._squares_of(statistic), self._runs(statistic))
            numbers = {
                "true": true,
                "average": self._sums[statistic.name] / _or_nan(self._published),
                **dict(zip(_PARTS, np.where(np.isnan(true), np.nan, parts), strict=True)),
                "share_dropped": self._share_dropped,
            }
            names = pl.Series("column", [statistic.name] * len(true), pl.String)
            frames.append(pl.DataFrame(numbers).fill_nan(None).insert_column(0, names))
        frames = frames or [pl.DataFrame({"share_dropped": self._share_dropped})]
        columns, rows = pl.concat(frames).to_dict(), np.arange(self._truth.count)
        labels: dict[str, pl.Series] = {}
        for name, key in zip(keys, self._truth.keys, strict=True):
            while name in columns or name in labels:
                name += "_"
            labels[name] = key.gather(np.tile(rows, len(frames)))
        return pl.DataFrame(labels | columns)

    @property
    def _share_dropped(self) -> Floats:
        return (self.runs - self._published) / self.runs

    def _runs(self, statistic: Statistic) -> Floats:
        """In how many runs each group had an answer."""
        return np.full(self._truth.count, self.runs) if is_total(statistic) else self._published

    def _squares_of(self, statistic: Statistic) -> Floats:
        squares = self._squares[statistic.name].copy()
        if not is_total(statistic):
            squares[_PARTS.index("dropped_keys"), self._published < self.runs] = np.nan
        return squares


def _root_mean(squares: Floats, count: Floats) -> Floats:
    return np.sqrt(squares / _or_nan(count))


def _or_nan(count: Floats) -> Floats:
    return np.where(count > 0, count, np.nan)
