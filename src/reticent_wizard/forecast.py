"""The error to expect of a statistic, and its grade. It rests on public guesses, and on no row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from reticent.facade import ALPHA, Unit, in_digits
from reticent_wizard.spending import ROUGH, Spending, Verdict, grade_of
from reticent_wizard.statistics import Statistic

_SENSIBLE = 0.05
"""The error that is chosen for the user, as a part of `Scale.span`."""
_POINTS_OF_A_SHARE = 30
"""A battery hides a row whose margin is over half of this."""
_USUAL_RATE, _LEAST_RATE = 20, 10
"""In per cent. A report shows a range of ten points, however low the rate is."""
_NOTABLE_LOSS = 0.1
_LIMIT_ON_ROWS, _LIMIT_ON_TOTALS = 2.5, 1.25
"""People are scaled down to a limit that is chosen privately, from counts in bins that double.
It seldom exceeds the most that anyone can have by more than these factors."""


@dataclass(frozen=True)
class Scale:
    """How to read a statistic's predicted accuracy, given the user's guesses."""

    size: int
    """The rows or people behind one result."""
    noun: str
    mass: float
    """Their total weight, which without weights is their number."""
    factor: float = 1
    """From the accuracy to the error that is shown."""
    span: float | None = None
    """What that error is held against. None where it cannot be predicted."""
    unit: str = ""
    unknown: str = ""
    """Why the error cannot be set beforehand, and what would make it so."""
    dropped: float = 0
    """The part of the rows that a limit on each person's rows may leave out."""

    @property
    def sensible(self) -> float:
        return float(f"{_SENSIBLE * (self.span or 0):.1g}")


def scale_of(statistic: Statistic, unit: Unit, spending: Spending) -> Scale:
    is_open = bool(unit.identifier) and not (
        unit.max_rows and (unit.max_groups or not statistic.chooses_keys)
    )
    scale = _sized(statistic, unit, spending, is_open)
    if statistic.is_rank:
        # The report allows for the worst case, which is several times the usual error.
        return replace(scale, factor=100 / scale.mass, span=20, unit=" percentile points")
    if statistic.bounds is None and not statistic.is_count:
        return replace(scale, unknown="To know its error, give the range of its values.")
    scale = _spanned(statistic, scale)
    if not is_open or statistic.kind == "people":
        return scale
    if not spending.rows_most:
        words = "To know its error, say how many rows the busiest person has."
        return replace(scale, span=None, unknown=words)
    limit = spending.rows_most * _LIMIT_ON_ROWS
    if statistic.kind == "sum" or (statistic.weighting and statistic.is_count):
        largest = max(map(abs, statistic.bounds or [1]))
        weight = statistic.weighting.most if statistic.weighting else 1
        limit = spending.rows_most * _LIMIT_ON_TOTALS * largest * weight
    words = "To set its error, limit each person's rows in step 1."
    return replace(scale, factor=scale.factor * limit, unknown=words)


def _sized(statistic: Statistic, unit: Unit, spending: Spending, is_open: bool) -> Scale:
    # Without a limit, a quantile takes one row of each person.
    of_people = statistic.kind == "people" or (statistic.is_rank and is_open)
    most = unit.max_rows if unit.identifier else unit.contributions or unit.changes or 1
    rows_each, dropped = 1 if of_people else min(spending.rows_each, most or math.inf), 0.0
    if unit.identifier and most and not of_people and spending.rows_most > most:
        # At worst, everyone has either one row or as many as the busiest.
        busy = (spending.rows_each - 1) / (spending.rows_most - 1)
        rows_each = 1 + busy * (most - 1)
        dropped = 1 - rows_each / spending.rows_each
    guesses, bands = statistic.guesses, len(statistic.cuts) + 1
    part = guesses.smallest / bands if guesses.smallest else 1 / statistic.cells
    size = max(1, round(spending.people * rows_each * guesses.passing * guesses.answered * part))
    mass = size * (statistic.weighting.typical if statistic.weighting else 1)
    return Scale(size, "people" if of_people or most == 1 else "rows", mass, dropped=dropped)


def _spanned(statistic: Statistic, scale: Scale) -> Scale:
    if statistic.answers:
        points = " percentage points"
        return replace(scale, factor=100 / scale.mass, span=_POINTS_OF_A_SHARE, unit=points)
    if statistic.bounds is None:
        return replace(scale, span=scale.mass)
    if statistic.kind == "rate":
        span = min(max(_typical(statistic), _LEAST_RATE), 50)
        return replace(scale, factor=1 / scale.mass, span=span, unit=" percentage points")
    (low, high), typical = statistic.bounds, abs(_typical(statistic))
    usual = max(typical, min(-low, high)) or (high - low) / 100
    if statistic.kind == "sum":
        return replace(scale, span=scale.mass * usual)
    return replace(scale, factor=1 / scale.mass, span=min(usual, (high - low) / 2))


def _typical(statistic: Statistic) -> float:
    """Unless the user guesses otherwise, amounts in the thousands lie low in their range."""
    low, high = statistic.bounds or (0, 0)
    if statistic.guesses.typical is not None:
        return statistic.guesses.typical
    if statistic.condition:
        return _USUAL_RATE
    is_amount = high > 1000 and abs(low) < high / 10
    return max(low, 0) + high / 10 if is_amount else (low + high) / 2


def judge(statistic: Statistic, rows: Sequence[Mapping[str, Any]], scale: Scale) -> Verdict:
    """`rows` are the library's summary of its query, as the plan will measure it."""
    threshold = max(row.get("threshold") or 0 for row in rows)
    hidden = f" Groups of fewer than about {in_digits(threshold, 2)} are left out." * bool(
        threshold
    )
    if scale.span is None:
        detail = f"The error depends on a limit that is chosen when you publish.{hidden}"
        return Verdict("unknown", "Not known yet", detail, scale.unknown)
    # Keys that are chosen apart from the statistic have a row of their own, after its rows.
    own = rows[: len(statistic.percents) or 1]
    error = worst = scale.factor * max(row["accuracy"] for row in own)
    grade = grade_of(error, scale.span, threshold, scale.size, statistic.cells)
    excess, detail = error / (ROUGH * scale.span), _basis(statistic, scale)
    if statistic.is_rank:
        error, excess = min(scale.factor * usual_rank_error(own), 100), worst / (ROUGH * 100)
        grade = grade_of(worst, 100, threshold, scale.size, statistic.cells)
        detail += f" The report allows for the worst case, ±{in_digits(min(worst, 100), 2)} points."
    advice = "" if grade == "good" else _advice(statistic, excess)
    if "chosen" in own[0]["aggregate"]:
        detail += " It allows for the busiest person, and is often less."
    if scale.dropped > _NOTABLE_LOSS:
        detail += (
            f" The limit on each person's rows may leave out up to {scale.dropped:.0%} of the "
            "rows, if each person's are in one group. This error does not cover that."
        )
        if statistic.kind in ("count", "histogram", "sum") and grade == "good":
            grade, advice = "rough", "It may be too low. What would help: a higher limit in step 1."
    return Verdict(grade, f"±{in_digits(error, 2)}{scale.unit}", detail + hidden, advice)


def usual_rank_error(rows: Sequence[Mapping[str, Any]]) -> float:
    """Where values are spread evenly, the error in ranks is a Laplace of the selection's scale."""
    return float(max(row["scale"] for row in rows)) * -math.log(ALPHA)


def _basis(statistic: Statistic, scale: Scale) -> str:
    part = "band" if statistic.cuts else "group"
    words = f"Judged on about {in_digits(scale.size, 2)} {scale.noun}"
    words += " with an answer" * (statistic.kind not in ("count", "people"))
    if statistic.guesses.smallest:
        words += " in each band of" if statistic.cuts else " in"
        words += " the smallest group"
    elif statistic.cells > 1:
        words += f" in each {part}"
    if statistic.kind in ("mean", "sum"):
        words += f", and on a usual value of {in_digits(_typical(statistic), 2)}"
    if statistic.condition:
        words += f", and on a rate of {in_digits(_typical(statistic), 2)}%"
    is_even = statistic.cells > 1 and not statistic.guesses.smallest
    return f"{words}." + f" Smaller {part}s fare worse." * is_even


def _advice(statistic: Statistic, excess: float) -> str:
    ways = [f"give it about {in_digits(max(excess, 1.5), 2)} times the budget"]
    if statistic.cells > 1:
        ways.append("use fewer bands" if statistic.cuts else "use fewer groups")
    if statistic.chooses_keys:
        ways.append("list the groups yourself")
    if statistic.kind in ("mean", "sum"):
        ways.append("narrow the range of values")
    if statistic.weighting:
        ways.append("lower the largest weight")
    if len(statistic.percents) > 1:
        ways.append("ask for fewer percentiles")
    if statistic.questions:
        ways.append("ask about fewer questions")
    return f"What would help: {', or '.join(ways)}."
