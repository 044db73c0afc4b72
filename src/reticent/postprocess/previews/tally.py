"""Errors added up over runs, and the tables that report them."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from reticent.core.exact import Floats
from reticent.core.plan.statistics import Statistic
from reticent.postprocess.previews.truth import Truth, is_total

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
