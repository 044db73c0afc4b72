from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest

from reticent.core.errors import InvalidInputError
from reticent.core.noise.selection import exponential_mechanism, permute_and_flip

GAPS = np.array([2, 0, 5, 0, 1])

both = pytest.mark.parametrize("select", [permute_and_flip, exponential_mechanism])


def law(select, gaps, scale):
    """Weights of the columns, straight from each mechanism's definition."""
    coins = np.exp(-gaps / scale)
    if select is exponential_mechanism:
        return coins
    weights = np.zeros(len(gaps))
    for order in permutations(range(len(gaps))):
        reached = 1.0
        for column in order:
            weights[column] += reached * coins[column]
            reached *= 1 - coins[column]
    return weights


@both
@pytest.mark.parametrize(
    ("unit", "shift"),
    [(1, -7), (3 * 10**18, -(2**63)), (10**40, 10**60)],
    ids=["small", "wider than int64", "big"],
)
def test_choices_fit(select, unit, shift, fits):
    row = np.array([int(gap) * unit + shift for gap in GAPS])
    choices = select(np.tile(row, (20_000, 1)), Fraction(5 * unit, 3))
    assert choices.dtype == np.int64
    for factor in (1, 0.8, 1.2):
        assert fits(choices, law(select, GAPS, factor * 5 / 3)) == (factor == 1)


@both
def test_each_row_has_its_own_minimum_and_law(select, fits):
    other = np.array([0, 9, 9, 3, 1])
    choices = select(np.tile([GAPS, other + 1000], (10_000, 1)), Fraction(2))
    assert fits(choices[::2], law(select, GAPS, 2))
    assert fits(choices[1::2], law(select, other, 2))


@both
@pytest.mark.usefixtures("slow_paths")
def test_the_slow_paths_fit(select, fits):
    choices = select(np.tile([0, 3], (8000, 1)), Fraction(2))
    for factor in (1, 0.8, 1.2):
        assert fits(choices, law(select, np.array([0, 3]), 2 * factor)) == (factor == 1)


@both
def test_a_tiny_scale_finds_the_best_of_many_columns(select):
    best = np.arange(0, 4096, 100)
    penalties = np.abs(np.arange(4096) - best[:, None])
    assert select(penalties, Fraction(1, 10**12)).tolist() == best.tolist()


@both
def test_a_huge_scale_is_uniform(select, fits):
    assert fits(select(np.tile(GAPS, (10_000, 1)), Fraction(10**40)), np.ones(5))


@both
def test_edges(select):
    assert select(np.zeros((0, 3), dtype=np.int64), Fraction(1)).shape == (0,)
    assert select(np.array([[4], [9]]), Fraction(1)).tolist() == [0, 0]
    for penalties in (GAPS, np.zeros((2, 0), dtype=np.int64), np.zeros((2, 2))):
        with pytest.raises(InvalidInputError, match="penalties"):
            select(penalties, Fraction(1))
    with pytest.raises(InvalidInputError, match="scale"):
        select(GAPS[None], Fraction(0))
