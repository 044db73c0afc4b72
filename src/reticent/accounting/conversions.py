"""From zero-concentrated privacy to (epsilon, delta)."""

import math
from fractions import Fraction

from reticent.accounting.rigorous import ball, upper


def epsilon_for(rho: Fraction, delta: Fraction) -> Fraction:
    """An epsilon such that rho-zCDP implies (epsilon, delta)-DP, rounded up.

    Canonne, Kamath and Steinke (2020): for every order a = 1 + h > 1,
    epsilon = a·rho + log(1/(a·delta))/h + log(h/a) is enough. So floats may pick the order,
    and only the last evaluation has to be rigorous.
    """
    if rho == 0:
        return Fraction(0)
    log_delta = math.log(delta.numerator) - math.log(delta.denominator)
    # The derivative in h has the sign of rho·h² + log(1 + h) + log(delta), which rises.
    low, high = -200.0, 200.0
    for _ in range(60):
        middle = (low + high) / 2
        h = math.exp(middle)
        low, high = (middle, high) if rho * h * h + math.log1p(h) < -log_delta else (low, middle)
    excess = Fraction(math.exp(high))
    order = 1 + excess
    epsilon = (
        ball(order * rho) - ball(order * delta).log() / ball(excess) - ball(1 / excess).log1p()
    )
    return max(Fraction(0), Fraction(math.ceil(upper(epsilon) * 10**12), 10**12))
