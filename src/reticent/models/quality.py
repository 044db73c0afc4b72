"""How far each column of synthetic rows can be trusted. It reads noisy counts alone."""

import math
from dataclasses import dataclass

import numpy as np

from reticent.core.exact import Floats
from reticent.models.axes import Axis
from reticent.models.survey import LEFT_OUT, Survey, Target, non_negative, one_way

_GOOD, _USELESS = 0.05, 0.2
"""Parts of a column's values that noise may misplace."""
_SOME_LOST, _MUCH_LOST, _MOST_LOST, _ALL_BLANK = 0.05, 1 / 3, 0.9, 0.98
_COARSE = 0.003
"""With noise of this part of the rows, choosing keys hides categories of a few percent."""
_CROWDED, _FULL = 0.5, 0.1
"""Parts of a column's values that are in one bin."""
_WIDE = 0.05
"""Of the range."""
_AT_THE_MEDIAN = 0.7
"""The error at one cut, beside the largest at any."""
_TRIALS, _SURE = 200, 0.9


@dataclass(frozen=True)
class Quality:
    grade: str
    """One of good, rough and useless."""
    error: float
    blanks: float
    """The part of the synthetic rows in which the column is null."""
    reason: str


def quality_of(axis: Axis, survey: Survey, column: int) -> Quality:
    noisy, total = _noisy_counts(survey, column), max(survey.total, 1.0)
    stds = 1 / np.sqrt(noisy.precision)
    has_nulls = survey.groups[column][-1] != LEFT_OUT
    counts = non_negative(noisy.counts[: axis.size - (not has_nulls)], total)
    values, blanks = counts[: axis.size - 1], float(counts[-1] / total) * has_nulls
    error = error_of(values, stds[:-1], axis.cuts is not None)
    if axis.cuts is None:
        # Whether or not there are nulls, the noise may hide some.
        error = max(error, error_of(np.append(values, blanks * total), stds, False))
    if not has_nulls and noisy.counts[-1] > 2 * stds[-1]:
        # Earlier versions left out even a large null category, and gave its rows to the others.
        error = min(error + float(noisy.counts[-1] / total), 1.0)
    # Only where keys were chosen is a blank likely to stand for a real value.
    lost = blanks * survey.is_chosen(column)
    is_gutted = lost > (_MUCH_LOST if stds[-1] > _COARSE * total else _MOST_LOST)
    crowding, is_vague = _median_doubts(axis, values, error)
    noise = f"Noise may have misplaced {math.ceil(100 * error)}% of its values."
    findings = [
        ("useless", blanks > _ALL_BLANK, "Nearly all of it is blank."),
        ("useless", is_gutted, "Much of it is blank, as its categories were too rare to publish."),
        ("useless", error > _USELESS, noise),
        ("useless", crowding > _CROWDED and is_vague, "Most of it falls in one wide bin."),
        ("useless", error > _GOOD and is_vague, "Its median may be half or twice the real one."),
        ("rough", lost > _SOME_LOST, "Its blanks may stand for rare categories."),
        ("rough", error > _GOOD, noise),
        ("rough", _is_blurred(axis, values), "Its bins are wide, and values in them are made up."),
    ]
    grade, reason = next(((g, words) for g, holds, words in findings if holds), ("good", ""))
    return Quality(grade, error, blanks, reason)


def grade_of(counts: Floats, std: float, is_binned: bool) -> str:
    """By the noise alone, which is all that is known before a release."""
    error = error_of(counts, std, is_binned)
    return "useless" if error > _USELESS else "rough" if error > _GOOD else "good"


def error_of(counts: Floats, stds: Floats | float, is_binned: bool) -> float:
    """The part of the values that noise may misplace, in nine releases of ten.

    It adds made-up noise to the estimated counts. For categories it is the part that would be in
    another one, and for bins the largest error in the part that is below a cut.
    """
    total = float(counts.sum())
    if total < 1:
        return 1.0
    noise = np.random.default_rng(0).laplace(size=(_TRIALS, len(counts))) * stds / math.sqrt(2)
    gaps = np.array([non_negative(counts + each, total) for each in noise]) - counts
    errors = np.abs(gaps.cumsum(1)).max(1) if is_binned else np.abs(gaps).sum(1) / 2
    return min(float(np.quantile(errors, _SURE)) / total, 1.0)


def _noisy_counts(survey: Survey, column: int) -> Target:
    """Under `Fixed` a column may be only in marginals, which omit a null that is left out."""
    if any(each.columns == (column,) and np.isfinite(each.values[-1]) for each in survey.singles):
        return one_way(survey.singles, column)
    found = one_way(survey.marginals, column)
    if survey.groups[column][-1] != LEFT_OUT:
        return found
    return Target(np.append(found.counts, 0), np.append(found.precision, 1))


def _is_blurred(axis: Axis, counts: Floats) -> bool:
    """Whether many values are spread over a wide bin, within which nothing was counted."""
    if axis.span is None:
        return False
    (lows, highs), (least, most) = axis.ends(), axis.span
    is_wide = highs.astype(np.float64) - lows > _WIDE * (most - least)
    return bool((counts[is_wide] > _FULL * counts.sum()).any())


def _median_doubts(axis: Axis, counts: Floats, error: float) -> tuple[float, bool]:
    """The part of the values that is spread over the median's bin, and whether the median of
    amounts may be wrong by a factor of two."""
    if axis.cuts is None or axis.span is None or counts.sum() < 1:
        return 0.0, False
    lows, highs = (ends.astype(np.float64) for ends in axis.ends())
    below = counts.cumsum() / counts.sum()
    middle = int(np.searchsorted(below, 0.5))
    spread = float(counts[middle] / counts.sum()) * (lows[middle] < highs[middle])
    doubt = _AT_THE_MEDIAN * error + spread / (2 if spread > _CROWDED else 8)
    knots = np.column_stack([np.append(0, below[:-1]), below]).ravel()
    ranks = [max(0.5 - doubt, 1e-9), 0.5, min(0.5 + doubt, 1 - 1e-9)]
    low, median, high = np.interp(ranks, knots, np.column_stack([lows, highs]).ravel())
    # A few whole numbers are codes or small counts, among which a step is no large error.
    is_amount = not axis.is_calendar and median >= 0 and (spread > 0 or high - low > 2)
    return spread, bool(is_amount and (high > 2 * median or 0 <= low < median / 2))
