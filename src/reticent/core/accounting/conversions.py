"""From zero-concentrated privacy to (epsilon, delta).

Canonne, Kamath and Steinke (2020): for every order a = 1 + h > 1, rho-zCDP implies
(epsilon, delta)-DP where epsilon = a·rho + log(1/(a·delta))/h + log(h/a). So floats may pick
the order, and only the last evaluation has to be rigorous.
"""

import math
from collections.abc import Callable
from fractions import Fraction

from reticent.core.exact import ball, precisely, upper


def epsilon_for(rho: Fraction, delta: Fraction) -> Fraction:
    """An epsilon that rho implies at this delta, rounded up."""
    if rho == 0:
        return Fraction(0)
    log_delta = math.log(delta.numerator) - math.log(delta.denominator)
    h = _root(lambda h: rho * Fraction(h * h) + Fraction(math.log1p(h) + log_delta))
    epsilon = ball((1 + h) * rho) - ball((1 + h) * delta).log() / ball(h) - ball(1 / h).log1p()
    return max(Fraction(0), Fraction(math.ceil(upper(epsilon) * 10**12), 10**12))


def delta_for(rho: Fraction, epsilon: Fraction) -> Fraction:
    """A delta that rho implies at this epsilon, rounded up."""
    if rho == 0:
        return Fraction(0)
    h = _root(lambda h: rho * Fraction(2 * h + 1) - epsilon - Fraction(math.log1p(1 / h)))
    exponent = ball(h) * (ball((1 + h) * rho - epsilon) - ball(1 / h).log1p()) - ball(h).log1p()
    return Fraction(1, 10**300) if exponent < -700 else min(Fraction(1), upper(exponent.exp()))


def rho_for(epsilon: Fraction, delta: Fraction) -> Fraction:
    """A rho that stays within (epsilon, delta), rounded down."""
    log_delta, amount = math.log(delta.numerator) - math.log(delta.denominator), float(epsilon)

    def allowed(log_h: float) -> float:
        h = math.exp(log_h)
        return (amount + (math.log1p(h) + log_delta) / h + math.log1p(1 / h)) / (1 + h)

    best, step = max(range(-120, 120), key=allowed) + 0.0, 1.0
    for _ in range(20):
        step /= 2
        best = max((best - step, best, best + step), key=allowed)
    h = Fraction(math.exp(best))
    with precisely():
        spare = ball(epsilon) + ball((1 + h) * delta).log() / ball(h) + ball(1 / h).log1p()
        rho = -upper(-spare / ball(1 + h))
    return Fraction(f"{float(rho) * (1 - 1e-8):.9e}") if rho > Fraction(1, 10**200) else Fraction(0)


def _root(slope: Callable[[float], Fraction]) -> Fraction:
    """Where a bound's derivative in h, which rises, passes 0."""
    low, high = -200.0, 200.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if slope(math.exp(middle)) < 0 else (low, middle)
    return Fraction(math.exp(high))
