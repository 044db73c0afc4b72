"""Differences between released values, with their intervals."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import polars as pl

from reticent.charts.figures import Difference
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import Floats, listed
from reticent.postprocess.joint import estimates as joint
from reticent.postprocess.shown import DEPTH, Shown

_Joint = joint.JointTotal | joint.JointMean


class MissingGroupError(InvalidInputError):
    """No released group has the given keys."""


class _Side:
    """One column of a release."""

    def __init__(self, shown: Shown, column: str) -> None:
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
        return self.shown.rolled or any(
            isinstance(x, _Joint | joint.JointQuotient) for x in estimates
        )

    def ends(self, row: int, alpha: float) -> Floats:
        columns = self.margins(alpha)["low"], self.values[self.column], self.margins(alpha)["high"]
        return np.array([each[row] for each in columns], dtype=np.float64)

    def is_cut_short(self, row: int, alpha: float) -> bool:
        limits = self.shown.measure(self.column).limits or ()
        return bool(np.isin(self.ends(row, alpha), limits).any())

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
    ours: Shown, column: str, first: object, theirs: Shown, second: object, alpha: float
) -> Difference:
    one, other = _sides(ours, column, theirs)
    a, b = one.group(first), other.group(second)
    if ours is theirs and a == b:
        fix = "Name two different ones." if ours.keys else "Group it first."
        raise InvalidInputError(f"Both groups are the same.\n{fix}")
    return _between(one, one.row(a), other, other.row(b), alpha)


def differences(
    ours: Shown, column: str, theirs: Shown, alpha: float
) -> tuple[dict[str, pl.Series], list[Difference]]:
    """The groups that both have, and the difference in each."""
    one, other = _sides(ours, column, theirs)
    if set(ours.keys) != set(theirs.keys) or ours.rolled != theirs.rolled:
        raise InvalidInputError(
            f"One release is by {quoted(ours.keys)}, and the other by {quoted(theirs.keys)}.\n"
            "Compare two of their groups instead, with .compare(column, first, second, other=...)."
        )
    keys = [*ours.keys, *[DEPTH] * ours.rolled]
    here, there = (side.shown.groups(keys) for side in (one, other))
    places = {group: row for row, group in enumerate(there)}
    rows = [row for row, group in enumerate(here) if group in places]
    found = [_between(one, row, other, places[here[row]], alpha) for row in rows]
    return {key: one.values[key].gather(rows) for key in keys}, found


def _sides(ours: Shown, column: str, theirs: Shown) -> tuple[_Side, _Side]:
    """The other release's column has the same name, or else is its only one of that kind."""
    one, kind = _Side(ours, column), ours.measure(column).kind
    if theirs is ours:
        return one, one
    alike = [name for name in theirs.margins(0.05) if theirs.measure(name).kind == kind]
    if column not in alike and len(alike) != 1:
        raise InvalidInputError(
            f'The other release has no {kind} named "{column}".\nGive both columns the same name.'
        )
    return one, _Side(theirs, column if column in alike else alike[0])


def _between(one: _Side, a: int, other: _Side, b: int, alpha: float) -> Difference:
    """Within a workload the covariance is known.

    Elsewhere, independent half-widths combine like the sides of a right angle. That fails for
    intervals cut short by a limit, and for noise that is shared in another way. There each
    interval takes half of alpha, and they are subtracted end to end.
    """
    (x_low, x, x_high), (y_low, y, y_high) = one.ends(a, alpha), other.ends(b, alpha)
    ends = None
    if isinstance(one.estimate, _Joint) and isinstance(other.estimate, _Joint):
        ours, theirs = int(one.shown.rows[a]), int(other.shown.rows[b])
        ends = joint.difference(one.estimate, ours, other.estimate, theirs, alpha)
    shared = one.shares_noise or other.shares_noise or one.column != other.column
    if ends is None and (shared or one.is_cut_short(a, alpha) or other.is_cut_short(b, alpha)):
        (x_low, _, x_high), (y_low, _, y_high) = one.ends(a, alpha / 2), other.ends(b, alpha / 2)
        ends = x_low - y_high, x_high - y_low
    low, high = ends or (
        x - y - np.hypot(x - x_low, y_high - y),
        x - y + np.hypot(x_high - x, y - y_low),
    )
    value = float(x - y)
    return Difference(
        one.column,
        one.label(a),
        other.label(b),
        value,
        min(float(low), value),
        max(float(high), value),
    )
