"""Differences between released values, with their intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Protocol

import numpy as np
import polars as pl

from reticent.charts.figures import Difference
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import Floats, listed
from reticent.postprocess.joint import estimates as joint
from reticent.postprocess.sampling import Origin, Sampling, normal_radius
from reticent.postprocess.shown import DEPTH, Shown

_Joint = joint.JointTotal | joint.JointMean
# With sampling, each group's size and variance may be underrated with this part of alpha.
_EACH_UNKNOWN = 0.1
# Past this many pairs, looking up the covariance of each takes too long for a screening.
_MOST_LOOKED_UP = 200


class Released(Protocol):
    _shown: Shown
    _origin: Origin | None


@dataclass(frozen=True)
class Level:
    """All of so many `comparisons` hold together, but for a chance of `alpha` (Bonferroni)."""

    alpha: float
    sampling: bool = False
    comparisons: int | str = 1

    def __post_init__(self) -> None:
        if not isinstance(self.sampling, bool):
            raise InvalidInputError(
                f"sampling must be True or False, not {self.sampling!r}.\n"
                "Pass sampling=True if the rows are a sample of the people that you speak of."
            )
        count = self.comparisons
        is_whole = isinstance(count, int | np.integer) and not isinstance(count, bool)
        if not (
            1 <= int(count) <= 10**9 if is_whole else isinstance(count, str) and count == "all"
        ):
            raise InvalidInputError(
                f'comparisons must be "all" or a whole number from 1 to a billion, not {count!r}.\n'
                "Pass how many differences you look at in all."
            )

    def for_each(self, possible: int) -> float:
        return self.alpha / (
            max(possible, 1) if self.comparisons == "all" else int(self.comparisons)
        )


class MissingGroupError(InvalidInputError):
    """No released group has the given keys."""


class _Side:
    """One column of a release."""

    def __init__(self, release: Released, column: str) -> None:
        shown, self._origin = release._shown, release._origin
        self.shown, self.column, self.values = shown, column, shown.values()
        self.estimate = shown.estimate(column)
        self.margins = cache(lambda alpha: shown.margins(alpha).get(column, {}))
        if "low" not in self.margins(0.05):
            raise InvalidInputError(
                f'"{column}" has no interval.\nCompare a count, sum, mean or rate.'
            )

    @property
    def shares_noise(self) -> bool:
        """Whether its rows may have noise in common."""
        estimates = self.shown.answer.estimates.values()
        return (
            self.shown.rolled
            or self.shown.is_derived(self.column)
            or any(isinstance(x, _Joint | joint.JointQuotient) for x in estimates)
        )

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling(self.shown, self._origin, self.column)

    @property
    def limits(self) -> tuple[float, float]:
        return self.shown.measure(self.column).limits or (-math.inf, math.inf)

    def ends(self, rows: Sequence[int], alpha: float) -> Floats:
        columns = self.margins(alpha)["low"], self.values[self.column], self.margins(alpha)["high"]
        return np.array([each.cast(pl.Float64).to_numpy()[list(rows)] for each in columns])

    def is_cut_short(self, rows: Sequence[int], alpha: float) -> np.ndarray:
        limits = self.shown.measure(self.column).limits or ()
        return np.asarray(np.isin(self.ends(rows, alpha), limits).any(axis=0))

    def label(self, row: int) -> str:
        words = (self.shown.label(key, self.values[key][row]) for key in self.shown.keys)
        return ", ".join(each for each in words if each is not None) or "All"

    def group(self, group: object) -> dict[str, object]:
        """A group is its one key, its keys in order, or a dict of them. A total has fewer."""
        keys, rolled = self.shown.keys, self.shown.rolled
        if not keys and not (group is None or group in ((), [])):
            raise InvalidInputError("This result has no groups to compare.\nGroup it first.")
        given = group if isinstance(group, Mapping) else listed(group) or [group] * bool(keys)
        wanted = dict(given) if isinstance(given, Mapping) else dict(zip(keys, given, strict=False))
        if len(wanted) != len(given) or {*wanted} != set(keys[: len(given)] if rolled else keys):
            raise InvalidInputError(
                f"{group!r} does not name one group.\nGive a value for each of {quoted(keys)}."
            )
        return wanted

    def row(self, group: Mapping[str, object]) -> int:
        sought = {**group, DEPTH: len(group)} if self.shown.rolled else group
        columns = [self.values[name].to_list() for name in sought]
        for row in range(self.values.height):
            if [column[row] for column in columns] == list(sought.values()):
                return row
        raise MissingGroupError(f"No released group is {group}.\nCheck its keys and their types.")


def difference(
    ours: Released, column: str, first: object, theirs: Released, second: object, level: Level
) -> Difference:
    """Here "all" the comparisons are of every two groups, or of each here with each there."""
    one, other = _sides(ours, column, theirs)
    a, b = one.group(first), other.group(second)
    if one is other and a == b:
        fix = "Name two different ones." if one.shown.keys else "Group it first."
        raise InvalidInputError(f"Both groups are the same.\n{fix}")
    here, there = one.values.height, other.values.height
    alpha = level.for_each(math.comb(here, 2) if one is other else here * there)
    return _stated(one, [one.row(a)], other, [other.row(b)], alpha, level.sampling)[0]


def differences(
    first: Released, column: str, second: Released, level: Level
) -> tuple[dict[str, pl.Series], list[Difference]]:
    """The groups that both have, and the difference in each."""
    one, other = _sides(first, column, second)
    ours, theirs = one.shown, other.shown
    if set(ours.keys) != set(theirs.keys) or ours.rolled != theirs.rolled:
        raise InvalidInputError(
            f"One release is by {quoted(ours.keys)}, and the other by {quoted(theirs.keys)}.\n"
            "Compare two of their groups instead, with .compare(column, first, second, other=...)."
        )
    keys = [*ours.keys, *[DEPTH] * ours.rolled]
    here, there = (side.shown.groups(keys) for side in (one, other))
    places = {group: row for row, group in enumerate(there)}
    rows = [row for row, group in enumerate(here) if group in places]
    matched = [places[here[row]] for row in rows]
    found = _stated(one, rows, other, matched, level.for_each(len(rows)), level.sampling)
    return {key: one.values[key].gather(rows) for key in keys}, found


def apart(
    release: Released, column: str, pairs: Sequence[tuple[int, int]], alpha: float
) -> set[tuple[int, int]]:
    """The pairs of rows that differ by more than noise and sampling explain, the higher first."""
    side, (a, b) = _Side(release, column), ([pair[i] for pair in pairs] for i in (0, 1))
    low, _, high = _between(side, a, side, b, alpha, True, len(pairs) <= _MOST_LOOKED_UP)
    higher = {(a[i], b[i]) for i in np.flatnonzero(low > 0)}
    return higher | {(b[i], a[i]) for i in np.flatnonzero(high < 0)}


def _sides(first: Released, column: str, second: Released) -> tuple[_Side, _Side]:
    """The other release's column has the same name, or else is its only one of that kind."""
    ours, theirs = first._shown, second._shown
    one, kind = _Side(first, column), ours.measure(column).kind
    if theirs is ours:
        return one, one
    alike = [name for name in theirs.margins(0.05) if theirs.measure(name).kind == kind]
    if column not in alike and len(alike) != 1:
        raise InvalidInputError(
            f'The other release has no {kind} named "{column}".\nGive both columns the same name.'
        )
    return one, _Side(second, column if column in alike else alike[0])


def _stated(
    one: _Side, a: Sequence[int], other: _Side, b: Sequence[int], alpha: float, sampling: bool
) -> list[Difference]:
    found = zip(a, b, _between(one, a, other, b, alpha, sampling).T.tolist(), strict=True)
    return [
        Difference(
            one.column, one.label(i), other.label(j), x, low, high, (i, j) if one is other else None
        )
        for i, j, (low, x, high) in found
    ]


def _between(
    one: _Side,
    a: Sequence[int],
    other: _Side,
    b: Sequence[int],
    alpha: float,
    sampling: bool,
    exact: bool = True,
) -> Floats:
    """The low ends, the differences and the high ends. Sampling is independent of the noise."""
    if not sampling:
        return _from_noise(one, a, other, b, alpha, exact)
    ours, theirs = (
        np.sqrt(side.sampling.variances(alpha * _EACH_UNKNOWN)[list(rows)])
        for side, rows in ((one, a), (other, b))
    )
    opposed = one is not other and one.sampling.may_oppose(other.sampling)
    alpha *= 1 - 4 * _EACH_UNKNOWN
    reach = normal_radius(alpha) * (ours + theirs if opposed else np.hypot(ours, theirs))
    low, value, high = _from_noise(one, a, other, b, alpha, exact)
    (x_least, x_most), (y_least, y_most) = one.limits, other.limits
    low = np.maximum(value - np.hypot(value - low, reach), x_least - y_most)
    high = np.minimum(value + np.hypot(high - value, reach), x_most - y_least)
    return np.array([np.minimum(low, value), value, np.maximum(high, value)])


def _from_noise(
    one: _Side, a: Sequence[int], other: _Side, b: Sequence[int], alpha: float, exact: bool
) -> Floats:
    """Within a workload the covariance is known, and is used if `exact`.

    Elsewhere, independent half-widths combine like the sides of a right angle. That fails for
    intervals cut short by a limit, and for noise that is shared in another way. There each
    interval takes half of alpha, and they are subtracted end to end.
    """
    (x_low, x, x_high), (y_low, y, y_high) = one.ends(a, alpha), other.ends(b, alpha)
    shared = one.shares_noise or other.shares_noise or one.column != other.column
    loose = one.is_cut_short(a, alpha) | other.is_cut_short(b, alpha) | shared
    value = x - y
    low, high = value - np.hypot(x - x_low, y_high - y), value + np.hypot(x_high - x, y - y_low)
    if loose.any():
        (x_low, _, x_high), (y_low, _, y_high) = one.ends(a, alpha / 2), other.ends(b, alpha / 2)
        low, high = np.where(loose, x_low - y_high, low), np.where(loose, x_high - y_low, high)
    if exact and isinstance(one.estimate, _Joint) and isinstance(other.estimate, _Joint):
        rows = zip(one.shown.rows[list(a)], other.shown.rows[list(b)], strict=True)
        for i, (ours, theirs) in enumerate(rows):
            ends = joint.difference(one.estimate, int(ours), other.estimate, int(theirs), alpha)
            low[i], high[i] = ends or (low[i], high[i])
    return np.array([np.minimum(low, value), value, np.maximum(high, value)])
