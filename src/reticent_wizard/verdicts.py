"""A predicted error in the user's terms, and whether the result will be of any use."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reticent import Query
from reticent.frontends.declared import Unit
from reticent.publishing.shares import ALPHA
from reticent_wizard.spending import Spending
from reticent_wizard.statistics import Statistic
from reticent_wizard.wording import number

# Errors as parts of `Scale.span`. From the last, the report prints "Too noisy to use".
_SENSIBLE, _ROUGH, _USELESS = 0.05, 0.1, 0.5


@dataclass(frozen=True)
class Scale:
    """How to read a statistic's predicted accuracy, given the user's guess at the table's size."""

    size: int
    """Of one result, if its groups are even."""
    noun: str
    factor: float
    """From the accuracy to the error that is shown."""
    span: float | None
    """What that error is held against: a typical total, or half of the possible values."""
    unknown: str
    """Why the error is not known beforehand, and what would make it so."""

    @property
    def sensible(self) -> float:
        return float(f"{_SENSIBLE * (self.span or 0):.1g}")


@dataclass(frozen=True)
class Verdict:
    grade: str
    """One of good, rough, useless and unknown."""
    error: str
    detail: str
    advice: str = ""


def scale_of(statistic: Statistic, unit: Unit, spending: Spending) -> Scale:
    is_open = bool(unit.identifier) and not (
        unit.max_rows and (unit.max_groups or not statistic.chooses_keys)
    )
    # Without a limit, a quantile takes one row of each person.
    of_people = statistic.kind == "people" or (statistic.is_rank and is_open)
    rows_each = 1 if of_people else min(spending.rows_each, _most_rows(unit))
    size = max(1, round(spending.people * rows_each * statistic.passing / statistic.cells))
    noun = "people" if of_people or _most_rows(unit) == 1 else "rows"
    if statistic.is_rank:
        return Scale(size, noun, 100 / size, 50, "")
    if statistic.bounds is None and not statistic.is_count:
        return Scale(size, noun, 1, None, "To set its error, give the range of its values.")
    low, high = statistic.bounds or (0, 1)
    largest = max(abs(low), abs(high))
    factor, span = {
        "mean": (1 / size, (high - low) / 2),
        "sum": (1, size * largest / 2),
    }.get(statistic.kind, (1, size))
    if is_open and statistic.kind != "people":
        factor *= rows_each * (largest if statistic.kind == "sum" else 1)
        return Scale(size, noun, factor, span, "To set its error, limit each person's rows.")
    return Scale(size, noun, factor, span, "")


def judge(statistic: Statistic, query: Query, scale: Scale) -> Verdict:
    rows = query.summarize(ALPHA).to_dicts()
    threshold = max(row.get("threshold") or 0 for row in rows)
    hidden = f" Groups of fewer than about {number(threshold, 2)} are left out." * bool(threshold)
    if scale.span is None:
        return Verdict(
            "unknown",
            "Not known yet",
            f"The error depends on the range, which is chosen when you publish.{hidden}",
            "Give the range yourself to see the error now, and to make it smaller.",
        )
    # Keys that are chosen apart from the statistic have a row of their own, after its rows.
    own = rows[: len(statistic.percents) or 1]
    is_open = "chosen" in own[0]["aggregate"]
    error = scale.factor * max(row["accuracy"] for row in own)
    if statistic.is_rank:
        worst, error = error, scale.factor * usual_rank_error(own)
    grade = grade_of(error, scale.span, threshold, scale.size, statistic.cells)
    detail = f"Judged on about {number(scale.size, 2)} {scale.noun}"
    part = "band" if statistic.cuts else "group"
    detail += f" in each {part}. Smaller ones fare worse." if statistic.cells > 1 else "."
    if statistic.is_rank:
        detail += f" The report allows for the worst case, ±{number(min(worst, 100), 2)} points."
    if is_open:
        detail += " It is larger if some people have many more rows than most."
    return Verdict(
        grade,
        f"±{number(error, 2)}" + " percentile points" * statistic.is_rank,
        detail + hidden,
        "" if grade == "good" else _advice(statistic, error / (_ROUGH * scale.span)),
    )


def grade_of(error: float, span: float, threshold: float, size: float, cells: int) -> str:
    """Of `cells` results of one `size`, which are left out if they are below the `threshold`."""
    if error > _USELESS * span or threshold > size * cells / 2:
        return "useless"
    return "good" if error <= _ROUGH * span and threshold <= size else "rough"


def usual_rank_error(rows: Sequence[Mapping[str, Any]]) -> float:
    """Where values are spread evenly, the error in ranks is a Laplace of the selection's scale."""
    return float(max(row["scale"] for row in rows)) * -math.log(ALPHA)


def _advice(statistic: Statistic, excess: float) -> str:
    ways = [f"give it about {number(max(excess, 1.5), 2)} times the budget"]
    if statistic.cells > 1:
        ways.append("use fewer bands" if statistic.cuts else "use fewer groups")
    if statistic.chooses_keys:
        ways.append("list the groups yourself")
    if statistic.kind in ("mean", "sum"):
        ways.append("narrow the range of values")
    if len(statistic.percents) > 1:
        ways.append("ask for fewer percentiles")
    return f"What would help: {', or '.join(ways)}."


def _most_rows(unit: Unit) -> float:
    if unit.identifier:
        return unit.max_rows or float("inf")
    return unit.contributions or unit.changes or 1
