"""The form of step 3: the total for life, and how much of it this report spends."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction

from reticent import PrivacyLoss, loss_of
from reticent.frontends.declared import Declaration
from reticent_wizard.forms import Form
from reticent_wizard.settling import Settled
from reticent_wizard.shelf import as_budget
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

    def declare(self, table: Settled) -> Declaration:
        terms = {"budget": as_budget(self.total), "population": self.people}
        return table.declared.model_copy(update=terms)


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
    allowed = loss_of(**{total.measure: amount})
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
