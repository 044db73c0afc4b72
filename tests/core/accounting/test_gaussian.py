"""The exact curve for discrete Gaussian noise, against sums over the laws themselves."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from dp_accounting import get_sigma_gaussian

from reticent.core.accounting.conversions import epsilon_for, rho_for
from reticent.core.accounting.gaussian import ExactShare, allowance, price
from reticent.core.meter import noise_for

ONE, DELTA = Fraction(1), Fraction(1, 10**6)


def true_delta(variance, shift, cells, epsilon):
    """Of `cells` discrete Gaussians that each move by `shift`. The loss depends on their sum."""
    reach = math.ceil(12 * math.sqrt(variance)) + shift
    law = np.exp(-(np.arange(-reach, reach + 1) ** 2) / (2 * float(variance)))
    summed = np.ones(1)
    for _ in range(cells):
        summed = np.convolve(summed, law / law.sum())
    total = np.arange(len(summed)) - reach * cells
    loss = (cells * shift**2 + 2 * shift * total) / (2 * float(variance))
    return float(summed[loss > epsilon] @ -np.expm1(epsilon - loss[loss > epsilon]))


@pytest.mark.parametrize("epsilon", [Fraction(1, 2), ONE, Fraction(2), Fraction(6)])
@pytest.mark.parametrize(("shift", "cells"), [(1, 1), (3, 1), (1, 2), (2, 5), (1, 12)])
def test_the_noise_for_an_allowance_stays_within_it(epsilon, shift, cells):
    distance = Fraction(cells * shift**2)
    noise = noise_for(distance, distance, allowance(epsilon, DELTA, True))
    assert true_delta(noise.parameter, shift, cells, float(epsilon)) <= DELTA


def test_the_continuous_curve_would_not_hold_without_smoothing():
    sigma = get_sigma_gaussian(2, 1e-6)
    assert true_delta(sigma**2, 1, 1, 2) > 1.05e-6


def test_a_hundred_counts_need_no_more_noise_than_the_continuous_curve():
    noise = noise_for(Fraction(100), Fraction(100), allowance(ONE, DELTA, True))
    assert noise.draw.scale == pytest.approx(10 * get_sigma_gaussian(1, 1e-6), rel=5e-4)
    assert true_delta(noise.parameter * Fraction(99, 100), 10, 1, 1) > DELTA


@pytest.mark.parametrize("epsilon", [Fraction(1, 10**20), Fraction(1, 100), ONE, Fraction(10**9)])
@pytest.mark.parametrize("delta", [Fraction(1, 10**40), DELTA, Fraction(1, 2)])
def test_conversions_undo_each_other(epsilon, delta):
    rho = rho_for(epsilon, delta)
    assert epsilon_for(rho, delta) <= epsilon + Fraction(1, 10**12)
    assert epsilon_for(rho * Fraction(101, 100), delta) > epsilon
    assert allowance(epsilon, delta, True).amount >= rho


def test_a_selection_is_never_given_the_exact_curve():
    assert not isinstance(allowance(ONE, DELTA, False), ExactShare)


def test_part_of_an_allowance_costs_part_of_its_epsilon():
    whole = allowance(ONE, DELTA, True)
    assert price(whole, DELTA) == pytest.approx(1, rel=1e-5)
    cheaper = price(replace(whole, amount=whole.amount / 4), DELTA)
    assert allowance(cheaper, DELTA, True).amount == pytest.approx(whole.amount / 4, rel=1e-5)
