"""Step 3: the total for life, how much of it a report spends, and the grades of errors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction

from reticent import PrivacyLoss, loss_of
from reticent.facade import Budget, Declaration, as_kept
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.forms import Form
from reticent_wizard.statistics import Statistic
from reticent_wizard.workspace import share_of

LEVELS = {
    "0.5": ("Very strongly", "For the most sensitive data (epsilon 0.5)"),
    "1": ("Strongly", "A good choice for most data (epsilon 1)"),
    "3": ("Moderately", "Sharper results, weaker promise (epsilon 3)"),
    "other": ("By my own number", "If you have been given an epsilon"),
}
REPORTS = {
    "1": ("Just this one", "A fifth is kept for a correction"),
    "4": ("A few", "Such as one a year, for four years"),
    "12": ("About a dozen", "Such as one a month, for a year"),
    "50": ("Dozens", "Such as one a week, for a year"),
}
PERCENTS = {"1": "80", "4": "25", "12": "8.33", "50": "2"}
"""What each of that many reports spends."""
_GAUSSIAN = "12", "50"
"""Over this many reports, Gaussian composition gives less noise for the same promise."""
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
    """This and `allowed` are in the terms of `whole`."""
    allowed: PrivacyLoss
    """What the slider gives this report."""
    weights: dict[str, float]
    targets: dict[str, float | None] | None
    """The errors to reach, if the user goes by those. None for one asks for a sensible error."""
    rows_most: float = 0
    """With an identifier, the guess at the rows of the busiest person, if there is one."""

    @property
    def whole(self) -> PrivacyLoss:
        """The total, as the ledger adds charges up to it."""
        return as_kept(self.total)

    def with_delta(self, needed: bool) -> "Spending":
        """If it is needed and none is left, the release is shown to cost more than there is."""
        part = Fraction(1, 10)
        if self.whole.measure != self.total.measure:
            part = min(part, self.allowed.amount / self.whole.amount)
        usual = Fraction(str(rounded(self.whole.delta * part, 6, up=False)))
        delta = min(usual, self.left.delta) or usual * needed
        return replace(self, allowed=replace(self.allowed, delta=delta))

    def declare(self, table: DeclaredTable) -> Declaration:
        return table.declared.replacing(budget=Budget.of(self.total), population=self.people)


def defaults(
    typed: Mapping[str, str], total: PrivacyLoss | None, left: PrivacyLoss | None
) -> dict[str, str]:
    """A report takes its part of those that are expected, or else all that is left."""
    percent = PERCENTS.get(typed.get("reports", ""), PERCENTS["4"])
    if total and left and 0 < (spare := 100 * share_of(left, total)) < Fraction(percent):
        percent = f"{max(rounded(spare, 3, up=False), 0.001):g}"
    usual = {"level": "1", "reports": "4", "way": "share", "rows_each": "1", "algorithm": "aim"}
    return usual | {"percent": percent}


def read_share(
    form: Form, total: PrivacyLoss | None, left: PrivacyLoss | None, whole: bool = False
) -> Spending:
    """`total` is None where it is the user's to choose, and `left` where nothing is spent."""
    people = form.count("people", "Say roughly how many people there are, such as 5000.")
    rows_each = form.number("rows_each", "Give a number from 1, such as 4.", 1, 10**6)
    total = total or _total(form, people)
    kept = as_kept(total)
    words = "Give a share from 0.001 to 100."
    percent = 100 if whole else form.number("percent", words, 0.001, 100)
    amount = rounded(kept.amount * Fraction(str(percent)) / 100, 6, up=False)
    allowed = loss_of(**{kept.measure: amount}, composition="basic")
    return Spending(people, rows_each, total, as_kept(left or total), allowed, {}, None)


def read_spending(
    form: Form,
    statistics: Mapping[str, Statistic],
    total: PrivacyLoss | None,
    left: PrivacyLoss | None,
) -> Spending:
    by_error = form.text("way") == "error"
    spending = read_share(form, total, left, whole=by_error)
    chooses_keys = any(each.chooses_keys for each in statistics.values())
    if chooses_keys or sum(len(each.members) for each in statistics.values()) >= _MANY:
        spending = spending.with_delta(needed=chooses_keys)
    weights = {name: form.text(f"weight-{name}") for name in statistics}
    return replace(
        spending,
        rows_most=_rows_most(form, spending.rows_each) if "rows_most" in form.values else 0,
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
    delta = Fraction(1, 10 ** max(6, math.ceil(math.log10(people)) + 2))
    is_gaussian = form.text("reports") in _GAUSSIAN
    return loss_of(epsilon, delta, composition="gaussian" if is_gaussian else "basic")


def _rows_most(form: Form, rows_each: float) -> float:
    words = "Say about how many rows the busiest person has. It cannot be below the average."
    return form.number("rows_most", words, rows_each, 10**9)


def _target(form: Form, name: str) -> float | None:
    words = "Give an error above 0, or leave this empty."
    return form.number(name, words, 1e-12, 1e30) if form.text(name) else None


@dataclass(frozen=True)
class Verdict:
    grade: str
    """One of good, rough, useless and unknown."""
    error: str
    detail: str
    advice: str = ""


# Errors as parts of what they are held against. From the last, a report prints "Too noisy to use".
ROUGH, _USELESS = 0.1, 0.5


def grade_of(error: float, span: float, threshold: float, size: float, cells: int) -> str:
    """Of `cells` results of one `size`, which are left out if they are below the `threshold`."""
    if error > _USELESS * span or threshold > size * cells / 2:
        return "useless"
    return "good" if error <= ROUGH * span and threshold <= size else "rough"
