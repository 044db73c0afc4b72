"""A privacy loss in plain words."""

import math
import re
import textwrap
from fractions import Fraction

from reticent.core.accounting.conversions import epsilon_for
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, positive_int, rational

_LARGE_EPSILON = 3
# The delta at which a loss in rho is restated.
_RHO_DELTA = Fraction(1, 10**9)

_NOT_PROMISED = (
    "What is not promised: the results still teach facts about groups, which may say something "
    "of a person whether or not they took part. Other releases about the same people add to this "
    "loss. Someone with more rows than declared, or a whole household, is protected less."
)


def explain(
    measure: str, amount: Fraction, delta: Fraction, prior: Number, population: int | None
) -> list[str]:
    """Paragraphs on the promise, an attacker's belief, what is left out, and any warning."""
    belief = float(rational(prior, "prior"))
    if not 0 < belief < 1:
        raise InvalidInputError(f"prior must be between 0 and 1, such as 0.5, not {prior}.")
    people = None if population is None else positive_int(population, "population")
    paragraphs, declared = [], delta
    if measure == "rho" and amount:
        amount, delta = epsilon_for(amount, _RHO_DELTA), delta + _RHO_DELTA
        paragraphs.append(f"It implies epsilon={float(amount):.3g} with delta={float(delta):.3g}.")
    odds = math.exp(min(amount, Fraction(700)))
    low, high = (belief * x / (belief * x + 1 - belief) for x in (1 / odds, odds))
    paragraphs += [
        f"Whatever is published would have been about as likely without any one person's data: "
        f"that person makes no result more than {odds:,.3g} times as likely, or as unlikely.",
        f"Take an attacker who knows everyone else's data, and is {_percent(belief)} sure of "
        f"something about one person. After seeing the results they can be at most "
        f"{_percent(high)} sure, and at least {_percent(low)}.",
    ]
    if delta:
        paragraphs.append(
            f"Delta is the allowance for that to fail: for each person, a chance of about 1 in "
            f"{_count(1 / max(delta, Fraction(1, 10**300)))} of no protection at all."
        )
    paragraphs.append(_NOT_PROMISED)
    if amount > _LARGE_EPSILON:
        paragraphs.append(
            f"Warning: an epsilon above {_LARGE_EPSILON} is large, and promises little by itself."
        )
    if people is not None and declared * people > Fraction(1, 100):
        paragraphs.append(
            f"Warning: delta is not far below 1 in {people:,}, the number of people. It would "
            f"allow exposing {float(declared * people):.3g} of them on average. "
            f"Use a delta of {0.01 / people:.1g} or less."
        )
    return paragraphs


def caveats(protects: str) -> list[str]:
    """What must come before `explain`, where a unit is less than a person."""
    return [
        f"What follows holds only for what one person did in one {per}. It does not hide that "
        f"they took part, or anything that shows in several of their {per}s."
        for per in re.findall(r"One person's (\w+) is", protects)
    ]


def as_text(paragraphs: list[str]) -> str:
    return "\n\n".join(textwrap.fill(paragraph, 88) for paragraph in paragraphs)


def _count(value: Fraction) -> str:
    return f"{round(value):,}" if value < 10**15 else f"{float(value):.1g}"


def _percent(chance: float) -> str:
    """Never rounded to a certainty."""
    if not 1e-5 <= chance <= 1 - 1e-5:
        return "next to 0%" if chance < 0.5 else "next to 100%"
    decimals = max(1, -math.floor(math.log10(100 * min(chance, 1 - chance))) + 1)
    return f"{round(100 * chance, decimals):g}%"
