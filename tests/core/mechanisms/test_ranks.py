from fractions import Fraction

import numpy as np
import pytest

from reticent.core.mechanisms import ranks
from reticent.core.mechanisms.quantiles import signed_distances
from reticent.core.mechanisms.ranks import Line, Prior, Search
from reticent.core.totals import BinCounts

PRIOR = Prior(np.array([0, 1, 4, 6, 7, 9]), 9)
RANKS = [*map(Fraction, ("0", "1/2", "2/7", "9/10", "1")), Fraction(10**19 + 1, 3 * 10**19)]


@pytest.fixture(autouse=True)
def few_slices(monkeypatch):
    """So that every ticket can be listed."""
    monkeypatch.setattr(ranks, "SLICES", 4)


def line_of(table):
    group, at = np.nonzero(table[:, ::-1])
    return Line(BinCounts(group, 4 - at, table[group, 4 - at]), 0, *table.shape)


def searches(seed, size=1):
    """A table, and a way to make one random search of any table like it."""
    rng = np.random.default_rng(seed)
    table = rng.integers(0, 6, (3, 5)) * (rng.random((3, 5)) < rng.random()) * size
    cuts = [cut if rng.random() < 0.7 else None for cut in np.sort(rng.integers(0, 20, (2, 3)), 0)]
    rank, width = RANKS[seed % len(RANKS)], int(rng.choice([1, 4]))
    return table, lambda table: Search(line_of(table), PRIOR, rank, width, *cuts)


def spread(moves):
    return int(moves.max()) - int(moves.min())


def listed(search, row):
    tickets = np.arange(*search.span[row])
    return tickets, search.penalties(np.full(len(tickets), row), tickets)


@pytest.mark.parametrize("size", [1, 2**56])
def test_the_tickets_below_a_limit_are_exactly_those_with_smaller_penalties(size):
    for seed in range(120):
        table, search = searches(seed, size)
        search = search(table)
        limits = [1, 2, 3, search.unit, 3 * search.unit * size + 1, 10**60]
        starts, stops = search.below(limits)
        for row in range(3):
            tickets, penalties = listed(search, row)
            assert 0 == penalties.min() <= penalties.max() <= search.ceiling
            for limit, start, stop in zip(limits, starts[row], stops[row], strict=True):
                assert tickets[penalties < limit].tolist() == list(range(start, stop))


def test_a_row_moves_penalties_by_its_mass_between_the_cuts_and_the_corners_show_it():
    tight = 0
    for seed in range(300):
        table, search = searches(seed)
        added = table.copy()
        added[1, seed % 5] += 1
        first, second = search(table), search(added)
        low, high = first._cuts[1]
        mass = sum(low <= place < high for place in range(seed % 5 * 4, seed % 5 * 4 + 4))
        bound = 2 * max(first.rank, 1 - first.rank) * Fraction(int(mass), 4) * first.unit
        (tickets, before), (_, after) = listed(first, 1), listed(second, 1)
        moves = after - before
        assert spread(moves) <= bound
        tight += 0 < spread(moves) == bound
        corners = np.union1d(first.corners(1), second.corners(1))
        assert spread(moves[corners - tickets[0]]) == spread(moves)
        assert (listed(first, 2)[1] == listed(second, 2)[1]).all()
    assert tight > 5


@pytest.mark.parametrize("rank", RANKS[:-1], ids=str)
def test_without_cuts_the_penalties_are_those_of_a_dense_histogram(rank):
    table = np.array([[0, 3, 0, 1, 9], [1, 0, 0, 0, 0]])
    search = Search(line_of(table), PRIOR, rank, 4)
    for row, distances in enumerate(signed_distances(table, rank)):
        gaps = (distances - distances.min()).repeat(np.diff(PRIOR.before))
        assert (listed(search, row)[1] == 2 * gaps).all()
