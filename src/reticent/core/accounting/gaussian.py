"""How much Gaussian noise an (epsilon, delta) pays for.

Continuous Gaussian steps that hide L2 distances d with variances v are together one Gaussian
step with mu² = the sum of d²/v = 2·rho, even if each is chosen after the last (Dong, Roth and
Su 2022; Smith and Thakurta 2022). Its exact curve (Balle and Wang 2018) allows less noise than
any conversion from zCDP. It holds for discrete noise with a little more variance, which
`smoothing` adds and `_delta` allows for: see Theorem 1 of docs/concepts/proofs.md.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

from reticent.core.accounting.conversions import epsilon_for, rho_for
from reticent.core.accounting.loss import PrivacyLoss, covers, is_usable
from reticent.core.exact import Ball, ball, precisely, upper

SLACK = Fraction(1, 10**4)
# Past this the noise is so small that the added variance outweighs the gain.
_MOST_EPSILON = 20


@dataclass(frozen=True, repr=False)
class ExactShare(PrivacyLoss):
    """A rho that is spent on additive Gaussian noise alone, under the exact curve.

    Noise that is drawn for it has more variance than rho asks, so it is rho-zCDP as well.
    """


def smoothing(l2_squared: Fraction, rho: Fraction) -> Fraction:
    """The variance s to add. A whole unit is added to the logarithm, for its rounding."""
    ratio = max(Fraction(11) * l2_squared / (SLACK * rho), Fraction(1000))
    log = math.log(ratio.numerator) - math.log(ratio.denominator) + 1
    return Fraction(math.ceil(16 * log / 19.7), 16)


def for_gaussian_noise(budget: PrivacyLoss, additive: bool, thresholds: bool) -> PrivacyLoss | None:
    """The rho that an (epsilon, delta) buys, or None where it buys none. All planning asks here.

    `thresholds` take half of the delta, which comes back as the delta of the result.
    """
    if budget.measure == "rho" or not budget.delta or budget.unlimited or not is_usable(budget):
        return None
    for_keys = budget.delta / 2 * thresholds
    bought = allowance(budget.amount, budget.delta - for_keys, additive)
    return replace(bought, delta=for_keys) if is_usable(bought) else None


def pays_for(cost: PrivacyLoss, spends: PrivacyLoss, keys: tuple[Fraction, int] | None) -> bool:
    """Whether a charge covers steps whose losses, fixed beforehand, add up to `spends`.

    With `keys`, a threshold shares the delta: they are the rho and groups of `delta_for_keys`.
    """
    if cost.measure == "rho" or cost.unlimited or spends.measure == "epsilon" or not spends.amount:
        return covers(cost, spends)
    exact, left = isinstance(spends, ExactShare), cost.delta - (0 if keys else spends.delta)
    if left <= 0 or spends.unlimited or not is_usable(cost):
        return False
    if keys:
        whole = ExactShare("rho", spends.amount)
        if not exact or spends.delta > delta_for_keys(whole, *keys, cost.amount, cost.delta):
            return False
    allowed = allowance(cost.amount, left, exact).amount
    return spends.amount <= allowed or price(spends, left) <= cost.amount


@lru_cache
def allowance(epsilon: Fraction, delta: Fraction, additive: bool) -> PrivacyLoss:
    """The largest rho that stays within (epsilon, delta), for `additive` noise or for any step."""
    plain = PrivacyLoss("rho", rho_for(epsilon, delta))
    if not additive or epsilon > _MOST_EPSILON or not plain.amount:
        return plain
    rho = _edge(lambda rho: _delta(rho, epsilon) <= delta, plain.amount / 2, plain.amount * 2**40)
    # A count needs the most smoothing for its size.
    gains = rho and 1 / (2 * rho) + smoothing(Fraction(1), rho) < 1 / (2 * plain.amount)
    return ExactShare("rho", rho) if gains else plain


def price(spent: PrivacyLoss, delta: Fraction) -> Fraction:
    """An epsilon that a rho, or a sum of exact shares, stays within at this delta."""
    most = epsilon_for(spent.amount, delta)
    if not isinstance(spent, ExactShare) or not most:
        return most
    return _edge(lambda e: _delta(spent.amount, e) <= delta, most, most / 2**40) or most


@lru_cache
def delta_for_keys(
    whole: ExactShare, part: Fraction, groups: int, epsilon: Fraction, delta: Fraction
) -> Fraction:
    """How much delta a threshold may spend, though the noise was calibrated to all of it.

    After Wilkins, Kifer, Zhang and Karrer (2024). A person moves k sizes by 1, under noise that
    takes `part` of the whole rho, and a key of theirs alone passes with chance f. Then a·f + the
    curve at rho - part·a/k must be within delta for each a up to k: see Theorem 2 of
    docs/concepts/proofs.md. This gives the largest such k·f, taking a in runs.
    """
    most, first = delta, 1
    while first <= groups:
        last = min(groups, first + first // 16)
        left = delta - _delta(whole.amount - part * first / groups, epsilon, whole.amount)
        most, first = min(most, left * groups / last), last + 1
    return max(most, Fraction(0))


def _delta(rho: Fraction, epsilon: Fraction, smoothed: Fraction | None = None) -> Fraction:
    """At least the delta at this epsilon, where steps of `smoothed` rho in all were smoothed."""
    if rho <= 0:
        return Fraction(0)
    with precisely():
        slack = ball(SLACK * (smoothed or rho))
        reached, mu = ball(epsilon) - slack, ball(2 * rho).sqrt()

        def above(x: Ball) -> Ball:
            return (x / ball(2).sqrt()).erfc() / 2

        curve = above(reached / mu - mu / 2) - reached.exp() * above(reached / mu + mu / 2)
        bound = curve * slack.exp()
        return Fraction(1, 2**4000) if bound < ball(Fraction(1, 2**4000)) else upper(bound)


def _edge(holds: Callable[[Fraction], bool], inside: Fraction, outside: Fraction) -> Fraction:
    """The furthest number from `inside`, to eleven digits, that is shown to hold; else 0."""
    found, near, far = Fraction(0), math.log(inside), math.log(outside)
    while abs(far - near) > 1e-11:
        middle = (near + far) / 2
        trial = Fraction(f"{math.exp(middle):.11e}")
        found, near, far = (trial, middle, far) if holds(trial) else (found, near, middle)
    return found
