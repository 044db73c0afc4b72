"""An answer as the columns and rows that were asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from reticent.charts.figures import Difference, Figure, Measure
from reticent.core.errors import InvalidInputError, quoted, unknown_column
from reticent.core.exact import Floats, listed, rational
from reticent.io.frames import public_frame
from reticent.postprocess import estimates
from reticent.postprocess.answers import Answer
from reticent.postprocess.estimates import Estimate, Values
from reticent.postprocess.notes import floor_notes
from reticent.postprocess.rollups import RolledEstimate


@dataclass(frozen=True)
class Presentation:
    """How a release's keys and statistics become the columns and rows that were asked for."""

    arrange: Callable[[pl.DataFrame], tuple[pl.DataFrame, pl.Series]]
    """From the released frame to the one shown, and the released row behind each of its rows."""
    sources: Mapping[str, str]
    """For each shown column that is a key or a statistic unchanged, which one."""


# An answer as the columns and rows that were asked for. All of this is post-processing.

DEPTH = "depth"
"""In a roll-up, the column that says how many of the keys a row has."""

# The chance that noise alone is taken for a mistake.
_SURE = 1e-9


class MissingGroupError(InvalidInputError):
    """No released group has the given keys."""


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

    def values(self) -> pl.DataFrame:
        frame = self._arranged[0]
        rates = {rate.name: rate.apply(frame[rate.of].to_numpy()) for rate in self.rates}
        return pl.DataFrame({**frame.to_dict(), **rates})

    def with_margins(self, alpha: float) -> pl.DataFrame:
        """Each statistic is followed by its margins. A name that is taken gains a `_`."""
        values, margins = self.values(), self._margins(alpha)
        columns = {}

        def add(name: str, series: pl.Series) -> None:
            while name in columns or name in values.columns:
                name += "_"
            columns[name] = series

        for name, series in values.to_dict().items():
            columns[name] = series
            for suffix, margin in margins.get(name, {}).items():
                add(f"{name}_{suffix}", margin)
        if self.answer.sizes is not None:
            add(
                "biased_upward",
                pl.Series(self.answer.sizes.biased_upward(alpha)[self._arranged[1]]),
            )
        return pl.DataFrame(columns)

    def with_rate(self, column: str, denominator: object, name: str) -> "Shown":
        frame = self.values()
        if not isinstance(self._estimate(column), estimates.TotalEstimate | RolledEstimate):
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
        least = rate.apply(self._margins(_SURE)[column]["low"].to_numpy(), clipped=False)
        if (least > 1 + _SURE).any() or (sizes < 0).any():
            raise InvalidInputError(
                f'"{column}" is surely above its denominator, so this is no rate from 0 to 100%.\n'
                "Pass the number that it is a part of, which must be above 0."
            )
        return replace(self, rates=(*self.rates, rate))

    def difference(self, column: str, first: object, second: object, alpha: float) -> Difference:
        """Groups have independent noise, so half-widths combine like the sides of a right angle.

        That fails for intervals cut short by a limit, and within a roll-up, whose rows share
        noise. There each interval takes half of alpha, and they are subtracted end to end.
        """
        values = self.values()
        if "low" not in self._margins(alpha).get(column, {}):
            self._estimate(column)
            raise InvalidInputError(
                f'"{column}" has no interval.\nCompare a count, sum, mean or rate.'
            )
        groups = [self._group(group) for group in (first, second)]
        if groups[0] == groups[1]:
            raise InvalidInputError("Both groups are the same.\nName two different ones.")
        rows = [self._row(values, group) for group in groups]

        def ends(level: float) -> Floats:
            margins = self._margins(level)[column]
            return np.array(
                [
                    s.to_numpy()[rows].astype(np.float64)
                    for s in (margins["low"], values[column], margins["high"])
                ]
            )

        (a_low, b_low), (a, b), (a_high, b_high) = found = ends(alpha)
        if self.rolled or np.isin(found, self._measure(column).limits or ()).any():
            (a_low, b_low), _, (a_high, b_high) = ends(alpha / 2)
            low, high = a_low - b_high, a_high - b_low
        else:
            low, high = (
                a - b - np.hypot(a - a_low, b_high - b),
                a - b + np.hypot(a_high - a, b - b_low),
            )
        labels = [
            ", ".join(str(values[key][row]) for key in self.keys if values[key][row] is not None)
            for row in rows
        ]
        return Difference(
            column, labels[0] or "All", labels[1] or "All", float(a - b), float(low), float(high)
        )

    def figure(self, title: str, alpha: float) -> Figure:
        values = self.values()
        margins = {
            f"{n}_{suffix}": s
            for n, each in self._margins(alpha, clipped=False).items()
            for suffix, s in each.items()
        }
        # Here a margin keeps its name, and a column that has it gives way.
        names = {n: n + "_" * (n in margins or n == "biased_upward") for n in values.columns}
        frame = {names[n]: series for n, series in values.to_dict().items()} | margins
        if self.answer.sizes is not None:
            frame["biased_upward"] = pl.Series(
                self.answer.sizes.biased_upward(alpha)[self._arranged[1]]
            )
        keys = [
            n
            for n in values.columns
            if n in self.keys
            or (n not in self._margins(alpha) and not values[n].dtype.is_numeric())
        ]
        others = [n for n in values.columns if n not in keys and not (self.rolled and n == DEPTH)]
        measures = tuple(replace(self._measure(n), name=names[n]) for n in others)
        return Figure(
            title,
            pl.DataFrame(frame),
            tuple(map(names.__getitem__, keys)),
            measures,
            1 - alpha,
            depth=DEPTH if self.rolled else None,
            remarks=self.notes,
        )

    @cached_property
    def notes(self) -> tuple[str, ...]:
        return (*floor_notes(self.answer, self._arranged[1]), *self.limits)

    @property
    def is_complete(self) -> bool:
        """Whether its groups were listed beforehand, and all are shown."""
        return self.answer.sizes is None and len(self._arranged[1]) == max(
            self.answer.keys.height, 1
        )

    @cached_property
    def keys(self) -> list[str]:
        released = set(self.answer.keys.columns) - ({DEPTH} if self.rolled else set())
        return [n for n in self._arranged[0].columns if self._sources.get(n) in released]

    @cached_property
    def _arranged(self) -> tuple[pl.DataFrame, np.ndarray]:
        values = {name: each.values().copy() for name, each in self.answer.estimates.items()}
        frame = pl.DataFrame({**self.answer.keys.to_dict(), **values})
        if self.presentation is None:
            return frame, np.arange(frame.height)
        shown, rows = self.presentation.arrange(frame)
        if self.rolled:
            if DEPTH in shown.columns:
                raise InvalidInputError(f'A roll-up has its own column "{DEPTH}".\nRename yours.')
            shown = shown.with_columns(frame[DEPTH].gather(rows))
        return shown, rows.to_numpy()

    @cached_property
    def _sources(self) -> Mapping[str, str]:
        if self.presentation is not None:
            return self.presentation.sources
        return {name: name for name in self._arranged[0].columns}

    def _estimate(self, column: str) -> Estimate | RolledEstimate | None:
        if column not in self.values().columns:
            raise unknown_column(str(column), self.values().columns)
        return self.answer.estimates.get(self._sources[column]) if column in self._sources else None

    def _margins(self, alpha: float, clipped: bool = True) -> dict[str, dict[str, pl.Series]]:
        """A chart takes counts and rates before clipping, which makes noise look smaller."""

        def of(estimate: Estimate | RolledEstimate) -> dict[str, Values]:
            if not clipped and isinstance(estimate, estimates.TotalEstimate | RolledEstimate):
                estimate = replace(estimate, signed=True)
            return estimate.margins(alpha)

        margins = {
            name: {suffix: pl.Series(x[self._arranged[1]]) for suffix, x in of(estimate).items()}
            for name, source in self._sources.items()
            if (estimate := self.answer.estimates.get(source))
        }
        for rate in self.rates:
            margins[rate.name] = {
                end: rate.apply(x.to_numpy(), clipped) for end, x in margins[rate.of].items()
            }
        return margins

    def _measure(self, column: str) -> Measure:
        match self._estimate(column):
            case estimates.TotalEstimate(aggregate) | RolledEstimate(aggregate):
                return (
                    Measure(column, "sum")
                    if aggregate == "sum"
                    else Measure(column, "count", (0, np.inf))
                )
            case estimates.MeanEstimate(low=low, high=high):
                return Measure(column, "mean", (low, high))
            case estimates.VarianceEstimate(mean, _, ddof, root):
                largest = (mean.high - mean.low) ** 2 / (2 if ddof else 4)
                return Measure(column, "spread", (0, largest**0.5 if root else largest))
            case estimates.CovarianceEstimate(area=area, largest=most):
                return Measure(column, "mean", (-most * area, most * area))
            case estimates.QuantileEstimate():
                return Measure(column, "quantile")
        rated = any(rate.name == column for rate in self.rates)
        return Measure(column, "rate", (0, 1)) if rated else Measure(column, "other")

    def _group(self, group: object) -> dict[str, object]:
        """A group is its one key, its keys in order, or a dict of them. A total has fewer."""
        if not self.keys:
            raise InvalidInputError("This result has no groups to compare.\nGroup it first.")
        given = group if isinstance(group, Mapping) else listed(group) or [group]
        wanted = (
            dict(given) if isinstance(given, Mapping) else dict(zip(self.keys, given, strict=False))
        )
        needed = self.keys[: len(given)] if self.rolled else self.keys
        if len(wanted) != len(given) or wanted.keys() != set(needed):
            raise InvalidInputError(
                f"{group!r} does not name one group.\nGive a value for each of {quoted(self.keys)}."
            )
        return wanted

    def _row(self, values: pl.DataFrame, group: Mapping[str, object]) -> int:
        wanted = {**group, DEPTH: len(group)} if self.rolled else group
        columns = [values[name].to_list() for name in wanted]
        for row in range(values.height):
            if [column[row] for column in columns] == list(wanted.values()):
                return row
        raise MissingGroupError(
            f"No released group is {dict(group)}.\nCheck its keys and their types."
        )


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
