"""An answer as the columns and rows that were asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from reticent.charts.figures import Figure, Measure
from reticent.core.errors import InvalidInputError, quoted, unknown_column
from reticent.core.exact import Floats, rational
from reticent.io.frames import public_frame
from reticent.postprocess import estimates
from reticent.postprocess.answers import Answer, AnyEstimate, Sizes
from reticent.postprocess.derived import Mixing
from reticent.postprocess.estimates import Values, typical
from reticent.postprocess.joint.estimates import JointMean, JointQuotient, JointTotal
from reticent.postprocess.notes import floor_notes
from reticent.postprocess.quotients import CorrelationEstimate, RatioEstimate
from reticent.postprocess.results import Results, unfloor
from reticent.postprocess.results import grouping_column as grouping_column
from reticent.postprocess.rollups import RolledEstimate


@dataclass(frozen=True)
class Presentation:
    """How a release's keys and statistics become the columns and rows that were asked for."""

    arrange: Callable[[Sequence[Results]], Results]
    """From each of the query's answers, of which most have one, to what is shown."""
    labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    """For some released keys, the words that a chart shows for their values."""
    has_others: bool = False
    """Whether, in a workload, a null key stands for all the values that are not listed."""


DEPTH = "depth"
"""In a roll-up, the column that says how many of the keys a row has."""

# The chance that noise alone is taken for a mistake.
_SURE = 1e-9
_ONLY_PUBLISHED = (
    "Groups were chosen privately, and whatever is computed across them leaves out the small ones "
    "that were not published. List the keys to include them all."
)
_Total = estimates.TotalEstimate | RolledEstimate | JointTotal


@dataclass(frozen=True, eq=False)
class Rate:
    name: str
    of: str
    denominators: Floats

    def apply(self, counts: Values, clipped: bool = True) -> pl.Series:
        with np.errstate(divide="ignore", invalid="ignore"):
            rates = np.where(self.denominators > 0, counts / self.denominators, np.nan)
        return pl.Series(rates.clip(0, 1) if clipped else rates, nan_to_null=True)


@dataclass(frozen=True, eq=False)
class Shown:
    answer: Answer
    presentation: Presentation | None = None
    rates: tuple[Rate, ...] = ()
    rolled: bool = False
    limits: tuple[str, ...] = ()
    """The plan's limits and clamps, in words."""
    others: tuple[Answer, ...] = ()
    """Where the query has several aggregates, the answers after the first."""

    def values(self) -> pl.DataFrame:
        frame = self.results.frame
        rates = {rate.name: rate.apply(frame[rate.of].to_numpy()) for rate in self.rates}
        return pl.DataFrame({**frame.to_dict(), **rates}) if rates else frame.clone()

    def with_margins(self, alpha: float) -> pl.DataFrame:
        """Each statistic is followed by its margins. A name that is taken gains a `_`."""
        values, margins = self.values(), self.margins(alpha)
        columns = {}

        def add(name: str, series: pl.Series) -> None:
            while name in columns or name in values.columns:
                name += "_"
            columns[name] = series

        for name, series in values.to_dict().items():
            columns[name] = series
            for suffix, margin in margins.get(name, {}).items():
                add(f"{name}_{suffix}", margin)
        if self._sizes is not None:
            add(
                "biased_upward",
                pl.Series(self._sizes.biased_upward(alpha)[self.rows]),
            )
        for key in self.keys:
            # A null key would otherwise stand both for a total and for the other values.
            is_total, flags = self._totalled(key), grouping_column(self._sources.get(key, ""))
            is_unclear = is_total.any() and values[key].null_count() > is_total.sum()
            if is_unclear and flags not in self._sources.values():
                add(grouping_column(key), pl.Series(is_total))
        return pl.DataFrame(columns)

    def with_rate(self, column: str, denominator: object, name: str) -> "Shown":
        frame = self.values()
        if not isinstance(typical(self.estimate(column)), _Total):
            raise InvalidInputError(f'"{column}" is not a count or a sum.\nA rate needs one.')
        if not isinstance(name, str) or name in frame.columns:
            raise InvalidInputError(f"There is already a column {name!r}.\nPass another name=.")
        if isinstance(denominator, int | float):
            if (size := float(rational(denominator, "A denominator"))) <= 0:
                raise InvalidInputError(f"A denominator must be above 0, not {denominator}.")
            sizes = np.full(frame.height, size)
        else:
            depths = frame[DEPTH].to_list() if self.rolled else None
            sizes = denominators_for(
                pl.DataFrame({key: frame[key] for key in self.keys}),
                frame.height,
                depths,
                denominator,
            )
        rate = Rate(name, column, sizes)
        least = rate.apply(self.margins(_SURE)[column]["low"].to_numpy(), clipped=False)
        if (least > 1 + _SURE).any() or (sizes < 0).any():
            raise InvalidInputError(
                f'"{column}" is surely above its denominator, so this is no rate from 0 to 100%.\n'
                "Pass the number that it is a part of, which must be above 0."
            )
        return replace(self, rates=(*self.rates, rate))

    def figure(self, title: str, alpha: float) -> Figure:
        values = self.values()
        by_column = self.margins(alpha, clipped=False)
        margins = {
            f"{n}_{suffix}": s for n, each in by_column.items() for suffix, s in each.items()
        }
        # Here a margin keeps its name, and a column that has it gives way.
        names = {n: n + "_" * (n in margins or n == "biased_upward") for n in values.columns}
        frame = {names[n]: series for n, series in values.to_dict().items()} | margins
        if self._sizes is not None:
            frame["biased_upward"] = pl.Series(self._sizes.biased_upward(alpha)[self.rows])
        keys = [
            n
            for n in values.columns
            if n in self.keys or (n not in by_column and not values[n].dtype.is_numeric())
        ]
        others = [n for n in values.columns if n not in keys and not (self.rolled and n == DEPTH)]
        measures = tuple(replace(self.measure(n), name=names[n]) for n in others)
        keys = [n for n in keys if self._sources.get(n) not in self._totals]
        measures = tuple(m for m in measures if self._sources.get(m.name) not in self._totals)
        found = self.answer.estimates.values()
        joint = any(isinstance(x, JointTotal | JointMean | JointQuotient) for x in found)
        joint &= not any(isinstance(x, JointTotal) and x.whole for x in found)
        missing = "Other or missing" if joint and self._has_others else "(missing)"
        depth, flags = DEPTH if self.rolled else None, [self._totalled(n) for n in keys]
        if self._totals and all((a <= b).all() for a, b in pairwise(flags)) and flags:
            frame[depth := f"{DEPTH} of the total"] = pl.Series(len(flags) - np.sum(flags, 0))
        for name, totalled in zip(keys, flags, strict=True):
            frame[names[name]] = self._labelled(name, values[name], totalled)
        return Figure(
            title,
            pl.DataFrame(frame),
            tuple(map(names.__getitem__, keys)),
            measures,
            1 - alpha,
            depth=depth,
            remarks=self.notes,
            agrees=joint and (depth is not None or not self._totals),
            missing=missing,
        )

    @property
    def has_totals(self) -> bool:
        return self.rolled or bool(self._totals)

    @property
    def _has_others(self) -> bool:
        return self.presentation is not None and self.presentation.has_others

    @cached_property
    def _totals(self) -> set[str]:
        """The released columns that say which rows are totals."""
        columns = self.answer.keys.columns
        return set(map(grouping_column, columns)).intersection(columns)

    def _totalled(self, key: str) -> np.ndarray:
        flags = grouping_column(self._sources.get(key, ""))
        if flags not in self._totals:
            return np.zeros(self.results.height, np.int64)
        return self.answer.keys[flags].gather(self.rows).to_numpy()

    def label(self, key: str, value: object) -> str | None:
        """A key's value in the declaration's words, if it has any."""
        labels = self.presentation.labels if self.presentation else {}
        words = labels.get(self._sources.get(key, ""), {})
        return None if value is None else words.get(value, str(value))

    def groups(self, keys: Sequence[str]) -> list[tuple[object, ...]]:
        """For each row, what tells its group from the others, even a total from a null key."""
        frame = self.results.frame
        parts = [x for key in keys for x in (frame[key].to_list(), self._totalled(key).tolist())]
        return list(zip(*parts, strict=True)) if keys else [()] * frame.height

    def _labelled(self, key: str, values: pl.Series, totalled: np.ndarray) -> pl.Series:
        labels = self.presentation.labels if self.presentation else {}
        if self._sources.get(key) not in labels and not totalled.any():
            return values
        pairs = zip(values.to_list(), totalled, strict=True)
        return pl.Series(
            ["All" if total else self.label(key, x) for x, total in pairs], dtype=pl.String
        )

    @property
    def rows(self) -> np.ndarray:
        """The released row behind each row that is shown. After a regrouping there is none."""
        return np.zeros(0, np.int64) if self.results.rows is None else self.results.rows

    @property
    def _sizes(self) -> Sizes | None:
        return None if self.results.rows is None else self.answer.sizes

    @cached_property
    def notes(self) -> tuple[str, ...]:
        kept = {n: x for n, x in self.answer.estimates.items() if n in self._sources.values()}
        noises = (each.noise for each in self.results.columns.values() if each.noise)
        mixes = self.results.rows is None or any(x.mixing is Mixing.ROWS for x in noises)
        partial = mixes and any(each.sizes for each in (self.answer, *self.others))
        floors = floor_notes(replace(self.answer, estimates=kept), self.rows)
        return (*floors, *[_ONLY_PUBLISHED] * partial, *self.limits)

    @property
    def is_complete(self) -> bool:
        """Whether its groups were listed beforehand, and all are shown."""
        return self.answer.sizes is None and len(self.rows) == max(self.answer.keys.height, 1)

    @cached_property
    def keys(self) -> list[str]:
        columns = self.results.columns
        if self.results.rows is None:
            return [name for name, each in columns.items() if not each.is_noisy]
        released = set(self.answer.keys.columns) - ({DEPTH} if self.rolled else self._totals)
        return [name for name in columns if self._sources.get(name) in released]

    @cached_property
    def results(self) -> Results:
        released = Results.of(self.answer)
        if self.presentation is None:
            return released
        with np.errstate(all="ignore"):
            others = (Results.of(each).detached() for each in self.others)
            shown = self.presentation.arrange([released, *others])
        if not self.rolled:
            return shown
        if shown.rows is None:
            raise InvalidInputError(
                "A roll-up cannot be regrouped, since its totals would count twice.\n"
                "Leave out the roll-up."
            )
        depths = released.columns[DEPTH].take(shown.rows)
        if shown.columns.get(DEPTH, depths).source != DEPTH:
            raise InvalidInputError(f'A roll-up has its own column "{DEPTH}".\nRename yours.')
        return shown.having({**shown.columns, DEPTH: depths})

    @cached_property
    def _sources(self) -> Mapping[str, str]:
        return {n: x.source for n, x in self.results.columns.items() if x.source is not None}

    def is_derived(self, column: str) -> bool:
        """Whether it is computed from statistics, so that its rows may have noise in common."""
        found = self.results.columns.get(column)
        return found is not None and found.is_noisy and found.source is None

    def estimate(self, column: str) -> AnyEstimate | None:
        if column not in (names := [*self.results.columns, *(x.name for x in self.rates)]):
            raise unknown_column(str(column), names)
        return self.answer.estimates.get(self._sources[column]) if column in self._sources else None

    def margins(self, alpha: float, clipped: bool = True) -> dict[str, dict[str, pl.Series]]:
        """A chart takes counts and rates before clipping, which makes noise look smaller."""

        def of(estimate: AnyEstimate) -> dict[str, Values]:
            if not clipped and isinstance(typical(estimate), _Total):
                estimate = unfloor(estimate)
            return estimate.margins(alpha)

        margins = {
            name: {suffix: pl.Series(x[self.rows]) for suffix, x in of(estimate).items()}
            for name, source in self._sources.items()
            if (estimate := self.answer.estimates.get(source))
        }
        for name in filter(self.is_derived, self.results.columns):
            if found := self.results.columns[name].margins(alpha):
                margins[name] = found
        for rate in self.rates:
            margins[rate.name] = {
                end: rate.apply(x.to_numpy(), clipped) for end, x in margins[rate.of].items()
            }
        return margins

    def measure(self, column: str) -> Measure:
        match typical(self.estimate(column)):
            case (
                estimates.TotalEstimate(aggregate)
                | RolledEstimate(aggregate)
                | JointTotal(aggregate)
            ):
                return (
                    Measure(column, "sum")
                    if aggregate == "sum"
                    else Measure(column, "count", (0, np.inf))
                )
            case estimates.MeanEstimate(low=low, high=high) | JointMean(low=low, high=high):
                return Measure(column, "mean", (low, high))
            case estimates.VarianceEstimate(mean, _, ddof, root):
                largest = (mean.high - mean.low) ** 2 / (2 if ddof else 4)
                return Measure(column, "spread", (0, largest**0.5 if root else largest))
            case estimates.CovarianceEstimate(area=area, largest=most):
                return Measure(column, "mean", (-most * area, most * area))
            case JointQuotient(low=low, high=high):
                return Measure(column, "mean" if high < np.inf else "ratio", (low, high))
            case CorrelationEstimate():
                return Measure(column, "mean", (-1, 1))
            case RatioEstimate(signed=signed):
                return Measure(column, "ratio", (-np.inf if signed else 0, np.inf))
            case estimates.QuantileEstimate():
                return Measure(column, "quantile")
        rated = any(rate.name == column for rate in self.rates)
        return Measure(column, "rate", (0, 1)) if rated else Measure(column, "other")


def denominators_for(
    keys: pl.DataFrame, rows: int, depths: Sequence[int] | None, table: object
) -> Floats:
    """Add up a public table's one other column over each released group."""
    public, schema = public_frame(table)
    others = [name for name in schema if name not in keys.columns]
    if len(others) != 1 or not schema[others[0]].is_numeric or len(schema) != keys.width + 1:
        raise InvalidInputError(
            "A denominator is a number, or a public table of the keys and one column of numbers.\n"
            f"Give it the columns {quoted(keys.columns)} and one more."
        )
    sizes: dict[tuple[object, ...], float] = {}
    for size, *key in zip(
        *(public[name].to_list() for name in (*others, *keys.columns)), strict=True
    ):
        for depth in range(keys.width + 1) if depths else [keys.width]:
            sizes[tuple(key[:depth])] = sizes.get(tuple(key[:depth]), 0) + (size or 0)
    groups = zip(
        keys.rows() if keys.width else [()] * rows, depths or [keys.width] * rows, strict=True
    )
    return np.array([sizes.get(key[:depth], np.nan) for key, depth in groups], dtype=np.float64)
