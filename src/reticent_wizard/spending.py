"""Step 3: the total for life, how much of it a report spends, and whether that buys any use."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from typing import Any

from reticent import PrivacyLoss, Query, loss_of
from reticent.facade import ALPHA, Budget, Declaration, Unit, in_digits
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.forms import Form
from reticent_wizard.statistics import Statistic

LEVELS = {
    "0.5": ("Very strongly", "For the most sensitive data (epsilon 0.5)"),
    "1": ("Strongly", "A good choice for most data (epsilon 1)"),
    "3": ("Moderately", "Sharper results, weaker promise (epsilon 3)"),
    "other": ("By my own number", "If you have been given an epsilon"),
}
WEIGHTS = {"0.5": "Less important", "1": "Normal", "2": "More important", "4": "Most important"}
# From about this many measurements, a delta buys a plan less noise.
_MANY = 10


@dataclass(frozen=True)
class Spending:
    people: int
    rows_each: float
    """With `people`, the user's public guess."""
    total: PrivacyLoss
    left: PrivacyLoss
    allowed: PrivacyLoss
    """What the slider gives this report."""
    weights: dict[str, float]
    targets: dict[str, float | None] | None
    """The errors to reach, if the user goes by those. None for one asks for a sensible error."""

    def with_delta(self, needed: bool) -> "Spending":
        """If it is needed and none is left, the release is shown to cost more than there is."""
        tenth = self.total.delta / 10
        delta = min(tenth, self.left.delta) or tenth * needed
        return replace(self, allowed=replace(self.allowed, delta=delta))

    def declare(self, table: DeclaredTable) -> Declaration:
        return table.declared.replacing(budget=Budget.of(self.total), population=self.people)


def defaults(total: PrivacyLoss | None, left: PrivacyLoss | None) -> dict[str, str]:
    """A quarter of the total leaves room for later reports."""
    spare = 100 * left.amount / total.amount if total and left and total.amount else Fraction(100)
    percent = f"{rounded(spare, 3, up=False):g}" if 0 < spare < 25 else "25"
    return {"level": "1", "way": "share", "percent": percent, "rows_each": "1", "algorithm": "aim"}


def read_share(
    form: Form, total: PrivacyLoss | None, left: PrivacyLoss | None, whole: bool = False
) -> Spending:
    """`total` is None where it is the user's to choose, and `left` where nothing is spent."""
    people = form.count("people", "Say roughly how many people there are, such as 5000.")
    rows_each = form.number("rows_each", "Give a number from 1, such as 4.", 1, 10**6)
    total = total or _total(form, people)
    words = "Give a share from 0.001 to 100."
    percent = 100 if whole else form.number("percent", words, 0.001, 100)
    amount = rounded(total.amount * Fraction(str(percent)) / 100, 6, up=False)
    allowed = loss_of(**{total.measure: amount}, composition="basic")
    return Spending(people, rows_each, total, left or total, allowed, {}, None)


def read_spending(
    form: Form,
    statistics: Mapping[str, Statistic],
    total: PrivacyLoss | None,
    left: PrivacyLoss | None,
) -> Spending:
    by_error = form.text("way") == "error"
    spending = read_share(form, total, left, whole=by_error)
    chooses_keys = any(each.chooses_keys for each in statistics.values())
    if chooses_keys or len(statistics) >= _MANY:
        spending = spending.with_delta(needed=chooses_keys)
    weights = {name: form.text(f"weight-{name}") for name in statistics}
    return replace(
        spending,
        weights={name: float(text) if text in WEIGHTS else 1.0 for name, text in weights.items()},
        targets={name: _target(form, f"error-{name}") for name in statistics} if by_error else None,
    )


def rounded(value: Fraction, digits: int, up: bool) -> float:
    context = Context(digits, ROUND_CEILING if up else ROUND_FLOOR)
    return float(context.divide(value.numerator, value.denominator))


def _total(form: Form, people: int) -> PrivacyLoss:
    """It always has a delta, far below one over the people: a later report may need one."""
    name = "epsilon" if form.text("level") == "other" else "level"
    epsilon = form.number(name, "Give an epsilon from 0.01 to 20.", 0.01, 20)
    return loss_of(epsilon, Fraction(1, 10 ** max(6, math.ceil(math.log10(people)) + 2)))


def _target(form: Form, name: str) -> float | None:
    words = "Give an error above 0, or leave this empty."
    return form.number(name, words, 1e-12, 1e30) if form.text(name) else None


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
    hidden = f" Groups of fewer than about {in_digits(threshold, 2)} are left out." * bool(
        threshold
    )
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
    detail = f"Judged on about {in_digits(scale.size, 2)} {scale.noun}"
    part = "band" if statistic.cuts else "group"
    detail += f" in each {part}. Smaller ones fare worse." if statistic.cells > 1 else "."
    if statistic.is_rank:
        detail += f" The report allows for the worst case, ±{in_digits(min(worst, 100), 2)} points."
    if is_open:
        detail += " It is larger if some people have many more rows than most."
    return Verdict(
        grade,
        f"±{in_digits(error, 2)}" + " percentile points" * statistic.is_rank,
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
    ways = [f"give it about {in_digits(max(excess, 1.5), 2)} times the budget"]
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
