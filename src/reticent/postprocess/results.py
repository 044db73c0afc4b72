"""A table of released values on its way to being shown, with the noise that is in each column.

Nothing here reads a private row, so any step is free.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from reticent.core.exact import Floats
from reticent.core.mechanisms.registry import REGISTRY
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.tables import Aggregate
from reticent.core.plan.types import FLOAT, INT, DataType, Kind, Schema, to_polars
from reticent.core.stability.queries import analyse
from reticent.postprocess.answers import Answer, AnyEstimate
from reticent.postprocess.derived import Derived, Mixing, chosen
from reticent.postprocess.estimates import BoundEstimate, QuantileEstimate, TotalEstimate, typical
from reticent.postprocess.forms import Rows, Source, Spans
from reticent.postprocess.joint.estimates import JointTotal


@dataclass(frozen=True, eq=False)
class Values:
    """One column."""

    shown: pl.Series
    is_noisy: bool = False
    noise: Derived | None = None
    """Where it is noisy and has an interval."""
    unfloored: pl.Series | None = None
    """What it would be if no count had been raised to 0."""
    source: str | None = None
    """The released key or statistic that it is, unchanged."""

    @property
    def signed(self) -> pl.Series:
        return self.shown if self.unfloored is None else self.unfloored

    @property
    def derived(self) -> Derived | None:
        """As an operand."""
        dtype = self.shown.dtype
        if self.is_noisy or not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            return self.noise
        return Derived.exact(floats(self.shown))

    def take(self, rows: Rows) -> "Values":
        places = pl.Series(rows).replace(-1, None) if (rows < 0).any() else rows
        # Polars would read a name such as ^a$ as a pattern.
        shown = self.shown.alias("").gather(places)
        signed = None if self.unfloored is None else self.unfloored.alias("").gather(places)
        noise = self.noise and self.noise.take(rows)
        return Values(shown, self.is_noisy, noise, signed, self.source)

    def margins(self, alpha: float) -> dict[str, pl.Series]:
        if self.noise is None or not self.shown.dtype.is_numeric():
            return {}
        with np.errstate(all="ignore"):
            (low, high), point = self.noise.ends(alpha), floats(self.shown)
        ends = {"low": np.minimum(low, point), "high": np.maximum(high, point)}
        return {name: pl.Series(each, nan_to_null=True) for name, each in ends.items()}


def unfloor(total: Any) -> AnyEstimate:
    """A count or a sum with no floor."""
    lifted: AnyEstimate = replace(total, signed=True)
    return lifted


def floats(values: pl.Series) -> Floats:
    return values.cast(pl.Float64).to_numpy()


def computed(
    inputs: Iterable[Values], noise: Derived | None, evaluate: Callable[[bool], pl.Series]
) -> Values:
    """A new column. `evaluate` is told whether to read the signed values of its inputs."""
    noisy = [each for each in inputs if each.is_noisy]
    noise = noise if noise and noise.constant is None else None
    if noise is None or not any(each.unfloored is not None for each in noisy):
        return Values(evaluate(False), bool(noisy), noise)
    if noise.mixing is Mixing.NOTHING:
        return Values(evaluate(False), True, noise, evaluate(True) if noise.form else None)
    return Values(evaluate(True), True, noise)


@dataclass(frozen=True, eq=False)
class Results:
    columns: Mapping[str, Values]
    height: int
    rows: Rows | None = None
    """The row of the first answer behind each of its own, while there is just one."""

    @staticmethod
    def of(answer: Answer) -> "Results":
        columns = {name: Values(x, source=name) for name, x in answer.keys.to_dict().items()}
        for name, estimate in answer.estimates.items():
            values, unfloored, noise = estimate.values(), None, None
            if isinstance(typical(estimate), TotalEstimate | JointTotal) and not values.all():
                unfloored = pl.Series(unfloor(estimate).values().copy())
            if not isinstance(typical(estimate), QuantileEstimate | BoundEstimate):
                noise = Derived.of(Source(answer, estimate))
            columns[name] = Values(pl.Series(values.copy()), True, noise, unfloored, name)
        height = len(next(iter(columns.values())).shown)
        return Results(columns, height, np.arange(height))

    @staticmethod
    def blank(query: Aggregate, catalog: Catalog, has_sets: bool) -> "Results":
        """Its answer's columns, with no rows."""
        noisy = {each.name for each in query.statistics}
        columns = {
            name: Values(pl.Series(dtype=to_polars(dtype)), name in noisy, source=name)
            for name, dtype in released_schema(query, catalog, has_sets).items()
        }
        return Results(columns, 0, np.arange(0))

    @staticmethod
    def public(frame: pl.DataFrame) -> "Results":
        return Results({name: Values(x) for name, x in frame.to_dict().items()}, frame.height)

    @cached_property
    def frame(self) -> pl.DataFrame:
        return pl.DataFrame({name: each.shown for name, each in self.columns.items()})

    def take(self, rows: Rows) -> "Results":
        columns = {name: each.take(rows) for name, each in self.columns.items()}
        if self.rows is None or (rows < 0).any():
            return Results(columns, len(rows)).detached()
        return Results(columns, len(rows), self.rows[rows])

    def having(self, columns: Mapping[str, Values]) -> "Results":
        return Results(columns, self.height, self.rows)

    def detached(self) -> "Results":
        """Its rows no longer stand for those of an answer."""
        return Results({n: replace(x, source=None) for n, x in self.columns.items()}, self.height)

    def beside(self, other: "Results") -> "Results":
        if self.rows is None and other.rows is not None:
            return other.having({**self.columns, **other.columns})
        return self.having({**self.columns, **other.detached().columns})


def grouping_column(key: str) -> str:
    """With grouping sets, the column that is 1 where a row is a total over that key."""
    return f"grouping({key})"


def released_schema(query: Aggregate, catalog: Catalog, has_sets: bool) -> Schema:
    return {
        **analyse(query, catalog).keys.schema,
        **{grouping_column(each.name): INT for each in query.by if has_sets},
        **{s.name: FLOAT if has_sets else _released_type(s, query) for s in query.statistics},
    }


def _released_type(statistic: Statistic, query: Aggregate) -> DataType:
    if statistic.kind is Stat.SUM:
        has_whole_bounds = not any(end % 1 for end in statistic.bounds or ())
        is_whole = has_whole_bounds and query.inputs[statistic.inputs[0]].dtype.kind is Kind.INT
        return INT if is_whole else FLOAT
    return FLOAT if REGISTRY[statistic.kind].numeric else INT


def stacked(parts: Sequence[Values], dtype: pl.DataType) -> Values:
    """One column after another."""
    which = np.repeat(np.arange(len(parts)), [len(each.shown) for each in parts])
    within = np.concatenate([np.arange(len(each.shown)) for each in parts])
    operands = [each.derived for each in parts]
    noises = [x and x.take(np.where(which == at, within, -1)) for at, x in enumerate(operands)]

    def evaluate(signed: bool) -> pl.Series:
        each = (x.signed if signed else x.shown for x in parts)
        return pl.concat([x.alias("").cast(dtype, strict=False) for x in each])

    is_noisy = any(each.is_noisy for each in parts)
    noise = chosen(noises, which) if is_noisy else None
    return Values(evaluate(False), is_noisy, noise, evaluate(True))


@dataclass(frozen=True)
class SortKey:
    values: pl.Series
    descending: bool = False
    nulls_last: bool = True


class Ordering:
    """Rows in partitions, each in its order. Ties keep the order that they came in."""

    def __init__(self, height: int, by: Sequence[pl.Series], keys: Sequence[SortKey] = ()) -> None:
        keys = [*map(SortKey, by), *keys, SortKey(pl.Series(np.arange(height)))]
        rows = pl.DataFrame({str(at): key.values for at, key in enumerate(keys)})
        flags = [key.descending for key in keys], [key.nulls_last for key in keys]
        rows = rows.sort(rows.columns, descending=flags[0], nulls_last=flags[1])
        self.order: Rows = rows[:, -1].to_numpy()
        self.place: Rows = np.argsort(self.order)
        """Where each row comes."""
        self.partition, self.peers = (self._runs(rows[:, :width]) for width in (len(by), -1))

    def _runs(self, rows: pl.DataFrame) -> Spans:
        """For each row, those that equal it."""
        changes = np.zeros(len(self.order), np.bool_)
        for column in rows:
            changes[1:] |= column[1:].ne_missing(column[:-1]).to_numpy()
        runs = np.cumsum(changes)
        start, stop = (np.searchsorted(runs, runs[self.place], side) for side in ("left", "right"))
        return Spans(self.order, start, stop)

    @property
    def groups(self) -> Spans:
        """One span for each partition."""
        start, first = np.unique(self.partition.start, return_index=True)
        return Spans(self.order, start, self.partition.stop[first])

    def between(self, start: Rows, stop: Rows) -> Spans:
        """Cut to each row's partition."""
        start = start.clip(self.partition.start, self.partition.stop)
        return Spans(self.order, start, stop.clip(start, self.partition.stop))

    def at(self, places: Rows, within: Spans | None = None) -> Rows:
        """The rows at these places, if they are in the span or else in the partition."""
        span = within or self.partition
        is_in = (places >= span.start) & (places < span.stop)
        return np.append(self.order, -1)[np.where(is_in, places, -1)]
