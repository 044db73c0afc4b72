"""Combinators that draw secret randomness of their own."""

import copy
import math
from dataclasses import replace
from fractions import Fraction
from itertools import compress
from typing import Any

import numpy as np

from reticent.accounting.rigorous import Ball, ball, upper
from reticent.base.errors import InvalidInputError
from reticent.base.exact import Number, rational
from reticent.framework.combinators.conversions import measure_of
from reticent.framework.core import Measurement, misfit
from reticent.framework.distances import PURE, SYMMETRIC, Amount, approximate
from reticent.framework.domains import VectorDomain
from reticent.noise.bernoulli import bernoulli

# Beyond these a sample gains nothing worth computing, and the loss without it is used.
_MOST_ROWS = 200
_LARGEST_EPSILON = 10_000


def make_poisson_amplification(measurement: Measurement, rate: Number) -> Measurement:
    """Run a measurement on a secret sample, which keeps each row with chance `rate`.

    The sample is drawn here, since one that anyone has seen amplifies nothing.
    """
    paired = measure_of(measurement, PURE, approximate(PURE)).approximate
    domain, metric = measurement.input_space
    if not isinstance(domain, VectorDomain) or domain.size is not None or metric != SYMMETRIC:
        needs = f"a vector of unknown size under {SYMMETRIC}"
        raise misfit("Amplification", domain, metric, needs, "Leave the size out of the domain.")
    chance = rational(rate, "rate")
    if not 0 < chance <= 1:
        raise InvalidInputError(f"rate must be above 0 and at most 1, not {rate}.")

    def release(rows: Any) -> Any:
        kept = bernoulli(chance, len(rows))
        sample = rows[kept] if isinstance(rows, np.ndarray) else list(compress(rows, kept))
        return measurement._function(sample)

    def loss(rows: int) -> tuple[Amount, Amount]:
        inner = measurement._map(Fraction(rows))
        return inner if paired else (inner, Fraction(0))

    def bound(distance: Fraction) -> Any:
        amplified = plain = loss(int(distance))
        if 0 < distance <= _MOST_ROWS and chance < 1 and max(plain) <= _LARGEST_EPSILON:
            nothing = Fraction(0), Fraction(0)
            amplified = _amplified([nothing, *map(loss, range(1, int(distance) + 1))], chance)
        best = min(amplified, plain)
        return best if paired else best[0]

    return replace(measurement, _function=release, _map=bound)


def _amplified(losses: list[tuple[Any, Any]], rate: Fraction) -> tuple[Amount, Amount]:
    """From the losses at 0..k rows, the loss when each of a person's k rows is sampled.

    Let one input have a rows of its own and the other b = k - a, and let C be the chance of an
    outcome on their shared rows alone. If i and j of those rows are sampled, the first input
    gives it a chance of at most E[exp(e_i)]·C + E[d_i], and the second at least
    E[exp(-e_j)]·C - E[exp(-e_j)·d_j]. Eliminating C gives the bound for each a.
    """
    up = [ball(epsilon).exp() for epsilon, _ in losses]
    deltas = [ball(delta) for _, delta in losses]
    terms = up, deltas, [1 / x for x in up], [d / x for d, x in zip(deltas, up, strict=True)]
    means: list[list[Ball]] = []
    for rows in range(len(losses)):
        chances = [
            ball(math.comb(rows, i)) * ball(rate) ** i * ball(1 - rate) ** (rows - i)
            for i in range(rows + 1)
        ]
        means.append([sum(p * x for p, x in zip(chances, xs, strict=False)) for xs in terms])
    epsilon = delta = Fraction(0)
    for first, second in zip(means, reversed(means), strict=True):
        ratio = first[0] / second[2]
        epsilon = max(epsilon, upper(ratio.log()))
        delta = max(delta, upper(first[1] + ratio * second[3]))
    return epsilon, min(delta, Fraction(1))


def make_select_private_candidate(
    measurement: Measurement, stop_probability: Number, threshold: Number
) -> Measurement:
    """Repeat a measurement of (score, candidate) until a score reaches `threshold`.

    After each miss it gives up, with None, with chance `stop_probability`. However many tries
    that takes, it costs twice the epsilon (Liu and Talwar 2019).
    """
    measure_of(measurement, PURE)
    stop, least = rational(stop_probability, "stop_probability"), rational(threshold, "threshold")
    if not 0 <= stop <= 1:
        raise InvalidInputError(f"stop_probability must be from 0 to 1, not {stop_probability}.")

    def release(value: Any) -> Any:
        while True:
            scored = measurement._function(copy.deepcopy(value))
            if scored[0] >= least:
                return scored
            if stop and bernoulli(stop, 1)[0]:
                return None

    return replace(measurement, _function=release, _map=lambda d: 2 * measurement._map(d))
