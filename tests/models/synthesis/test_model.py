"""The post-processing, against brute force."""

from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import brentq

from reticent.models.network import components, model_cells, network_of
from reticent.models.survey import merge, non_negative
from reticent.models.table import draw, draw_groups


def random_model(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 4, size=6).tolist()
    cliques = {tuple(sorted(random.choice(6, n, replace=False).tolist())) for n in (1, 2, 2, 2, 3)}
    potentials = {c: random.normal(0, 2, [sizes[i] for i in c]) for c in cliques}
    joint = np.zeros(sizes)
    for cell in np.ndindex(*sizes):
        joint[cell] = np.exp(sum(x[tuple(cell[i] for i in c)] for c, x in potentials.items()))
    return network_of(sizes, potentials), joint / joint.sum()


@pytest.mark.parametrize("seed", range(8))
def test_every_marginal_and_the_rows_follow_the_joint_law(seed):
    model, joint = random_model(seed)
    for kept in (c for size in range(7) for c in combinations(range(6), size)):
        exact = joint.sum(tuple({*range(6)} - {*kept}))
        np.testing.assert_allclose(model.marginal(kept), exact, atol=1e-12)
    for even in (True, False):
        seen = np.zeros(joint.shape)
        np.add.at(seen, tuple(draw_groups(model, 20_000, even, np.random.default_rng(1))), 1)
        expected = joint * 20_000
        assert (np.abs(seen - expected) < 5 * np.sqrt(expected) + 3).all()


def test_huge_potentials_do_not_overflow():
    model = network_of([2, 2], {(0, 1): np.array([[1e4, -1e4], [-1e4, 1e4]])})
    np.testing.assert_allclose(model.marginal((0, 1)), [[0.5, 0], [0, 0.5]])


def test_a_loop_needs_larger_tables_than_a_chain():
    chain = [(0, 1), (1, 2), (2, 3)]
    assert model_cells([10] * 5, chain) == 3 * 100 + 10
    assert model_cells([10] * 5, [*chain, (0, 3)]) == 2 * 1000 + 10
    assert components(5, [(2, 3), (0, 1), (1, 3)]) == [0, 0, 0, 0, 4]


def test_even_draws_are_off_by_under_one_and_never_take_an_impossible_option():
    owners, chances = np.array([1, 0, 1, 0, -1, 1]), np.array([0.0, 0.26, 0.55, 0.74, 0.0, 0.45])
    given = np.repeat([0, 1], [101, 37])
    for seed in range(50):
        drawn = draw(given, owners, chances, True, np.random.default_rng(seed))
        assert (owners[drawn] == given).all()
        expected = chances * [37, 101, 37, 101, 0, 37]
        assert (np.abs(np.bincount(drawn, minlength=6) - expected) < 1).all()


@pytest.mark.parametrize("total", [0.5, 40, 1000])
def test_counts_are_lowered_alike(total):
    noisy = np.random.default_rng(0).normal(5, 10, 30)
    level = brentq(lambda x: np.maximum(noisy - x, 0).sum() - total, -1e4, 1e4)
    np.testing.assert_allclose(non_negative(noisy, total), np.maximum(noisy - level, 0), atol=1e-8)


def test_numbers_merge_with_their_neighbours_and_text_with_what_is_as_rare():
    counts = np.array([900.0, 30, 30, 0, 900, 900, 5])
    assert merge(counts, True, 20, 99).tolist() == [0, 1, 1, 1, 2, 3, 3]
    assert merge(counts, False, 20, 99).tolist() == [1, 0, 0, 0, 2, 3, 0]
    assert merge(counts + 1, True, 0, 99).tolist() == list(range(7))
    assert merge(counts + 1, True, 0, 3).max() == 2
