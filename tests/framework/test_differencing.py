"""The differencing tutorial's chain, on census data."""

import csv

import numpy as np
import pytest

import reticent as dp
from reticent.core.noise.entropy import seeded

INCOMES = (
    dp.t.make_split_dataframe(",", ["age", "sex", "educ", "race", "income", "married"])
    >> dp.t.make_select_column("income", TOA=str)
    >> dp.t.then_cast(TOA=int)
    >> dp.t.then_impute_constant(0)
)


@pytest.fixture
def lines(shared_data):
    return (shared_data / "pums_1000.csv").read_text().splitlines(keepends=True)[1:]


def mean_of(size):
    return INCOMES >> dp.t.then_clamp((0, 100_000)) >> dp.t.then_resize(size, 0) >> dp.t.then_mean()


def test_incomes_are_read_in_scientific_notation_too(lines):
    written, incomes = [record[4] for record in csv.reader(lines)], INCOMES("".join(lines))
    assert incomes == [float(text) for text in written]
    assert incomes[written.index("1e+05")] == 100_000


def test_exact_means_give_an_income_away_and_noisy_ones_do_not(lines):
    everyone, others = "".join(lines[:100]), "".join(lines[:1] + lines[2:100])
    assert round(100 * mean_of(100)(everyone) - 99 * mean_of(99)(others)) == 17_000

    first, second = (
        dp.binary_search_chain(lambda scale, n=n: mean_of(n) >> dp.m.then_laplace(scale), 1, 1.0)
        for n in (100, 99)
    )
    with seeded(1):
        errors = [100 * first(everyone) - 99 * second(others) - 17_000 for _ in range(200)]
    assert 165_000 < np.std(errors) < 235_000


def test_scale_1_is_epsilon_1000():
    def noisy(scale):
        return mean_of(100) >> dp.m.then_laplace(scale)

    assert noisy(1.0).map(1) == pytest.approx(1000)
    assert dp.binary_search_param(noisy, d_in=1, d_out=1.0) == pytest.approx(1000)
