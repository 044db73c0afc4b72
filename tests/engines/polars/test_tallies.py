import datetime
import math
from collections import Counter

import numpy as np
import polars as pl
import pytest

import reticent as dp
from reticent.core.errors import DataError
from reticent.core.totals import Grid, GridProduct, GridSquares, GridSum, Histogram, Present, Rows
from reticent.engines.polars import engine, tallies
from reticent.engines.polars.keys import consecutive, place_among
from reticent.io.frames import public_frame

LEAST, MOST = -(2**63), 2**63 - 1
KEYS = [LEAST, LEAST + 1, -1, 0, 1, 2, 4, MOST - 1, MOST, None]
rng = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {
        "k0": [KEYS[i] for i in rng.integers(0, len(KEYS), 2000)],
        "v0": pl.Series(rng.choice([-np.inf, 0, 0.5, 1, 2.4, np.inf, np.nan], 2000)).fill_nan(None),
    }
)


def reading(rows, keys):
    listed = None if keys is None else pl.DataFrame({"k0": keys}, schema={"k0": pl.Int64})
    return engine.PolarsReading(rows, [] if keys is None else ["k0"], listed, "v0", None)


def term(total, x):
    if x is None or isinstance(total, Rows | Present):
        return int(x is not None or isinstance(total, Rows))
    if isinstance(total, GridProduct):
        return math.prod(term(GridSum(i, grid), x) for i, grid in total.factors if grid)
    grid = total.grid
    t = int(min(max(x * grid.scale - grid.origin, 0), grid.steps) + 0.5)
    return t if isinstance(total, GridSum) else (t * t + grid.steps // 2) // grid.steps


FINE = Grid(2.0**29, 5, 2**30)
TOTALS = [Rows(), Present(0), GridSum(0, FINE), GridSquares(0, FINE)]
TOTALS += [GridProduct(((0, FINE), (0, FINE))), GridProduct(((0, None),))]
LISTS = [None, [], [-1, 0, 1], [0, 1, 4], [0, 1, None], [LEAST, LEAST + 1], [MOST - 1, MOST]]


@pytest.mark.parametrize("often", [False, True])
@pytest.mark.parametrize("keys", [*LISTS, [LEAST, 0, MOST]])
def test_totals_and_histograms_are_those_of_python(keys, often, monkeypatch):
    if often:
        for name, value in {"MOST_CELLS": 0, "_IN_CACHE": 150, "_ROWS_A_CARRY": 400}.items():
            monkeypatch.setattr(tallies, name, value)
        monkeypatch.setattr(tallies, "_ROWS_A_SORT", 400)
        monkeypatch.setattr("reticent.engines.polars.running._WORTH_A_THREAD", 1)
    grid, weights = Grid(1.0, 0, 3), GridSum(0, Grid(4.0, 0, 7))
    histograms = [Histogram(0, grid), Histogram(0, grid, weights), Histogram(0, (0.5, 2.0))]
    histograms.append(Histogram(0, grid, pooled=True))
    exact = reading(ROWS.lazy(), keys).cells([*TOTALS, *histograms]).exact
    groups = [[x for k, x in ROWS.rows() if keys is None or k == key] for key in keys or [0]]
    groups = [] if keys == [] else groups
    for total in TOTALS:
        assert exact.totals[total].tolist() == [sum(term(total, x) for x in xs) for xs in groups]
    for need in histograms:
        counts, found = Counter(), exact.histograms[need]
        for group, x in ((i, x) for i, xs in enumerate(groups) for x in xs if x is not None):
            at = term(GridSum(0, grid), x) if need.bins == grid else (x >= 0.5) + (x >= 2)
            counts[0 if need.pooled else group, at] += term(need.weights or Rows(), x)
        cells = list(zip(found.group, found.bin, strict=True))
        assert list(zip(cells, found.count, strict=True)) == sorted((+counts).items())


VALUES = {
    "int": [-3, 0, 2, 3, LEAST, MOST, None],
    "text": ["", "a", "A", "b ", "é", "a long piece of text", None],
    "flag": [False, True, None],
    "day": [datetime.date(1969, 12, 31), datetime.date(2024, 2, 29), datetime.date.max, None],
}


def test_a_row_has_the_place_of_its_key():
    random, coded = np.random.default_rng(1), 0
    rows = pl.DataFrame(
        {
            k: pl.Series(x).sample(300, with_replacement=True, seed=len(k) + len(x))
            for k, x in VALUES.items()
        }
    )
    for seed in range(150):
        names = random.permutation(list(VALUES))[: random.integers(1, 4)].tolist()
        keys = (
            rows.select(names).sample(random.integers(1, 9), seed=seed).unique(maintain_order=True)
        )
        keys = keys.sort(names, nulls_last=True) if seed % 2 else keys
        if (place := place_among(keys)) is not None:
            places = {key: i for i, key in enumerate(keys.rows())}
            found = rows.lazy().select(place).collect(engine="streaming").to_series().to_list()
            assert found == [places.get(row, keys.height) for row in rows.select(names).rows()]
            coded += 1
    assert coded > 50


@pytest.mark.parametrize("keys", [[0, 2, 1, 3], [0, 0, 2], [MOST, LEAST], [0.0, 1.0], [1, 0]])
def test_keys_that_only_resemble_a_range(keys):
    assert consecutive(pl.DataFrame({"k0": keys})) is None


def test_a_failed_read_quotes_no_row():
    rows = pl.LazyFrame({"k0": ["secret"]}).cast(pl.Int64)
    with pytest.raises(DataError) as caught:
        reading(rows, [0, 1]).cells([Rows()])
    assert "secret" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize("keys", [range(3), range(9, -9, -4), range(0), range(MOST - 1, MOST + 1)])
def test_a_range_of_keys_is_read_as_its_list(keys):
    (frame, schema), (listed, same) = public_frame({"k": keys}), public_frame({"k": list(keys)})
    assert (frame.rows(), dict(schema)) == (listed.rows(), dict(same))


@pytest.mark.parametrize(
    "edges",
    [
        [],
        [0.0],
        range(100),
        np.linspace(1000, 1000.001, 500),
        [*-np.exp2(np.arange(90.0, -30, -1)), 0, 5e-324, *np.exp2(np.arange(-30.0, 90))],
        [-1e100, *np.linspace(1, 1.001, 6), 1e100],
        [-1e100, *np.linspace(1, 1.001, 60), 1e100],
    ],
)
def test_each_value_is_in_the_bin_that_a_search_gives(edges):
    edges = np.array(edges, float)
    near = [np.nextafter(edges, end) for end in (-np.inf, np.inf)]
    values = np.concatenate([edges, *near, [-np.inf, -0.0, np.inf], rng.normal(0, 50, 500)])
    found = tallies.edges_at_most(tuple(edges))(values)
    assert found.tolist() == edges.searchsorted(values, side="right").tolist()


def test_sums_past_63_bits_of_terms_are_exact():
    grids = Grid(1.0, 0, 2**32), Grid(1.0, 0, 2**53 - 1)
    needs = [GridSum(0, grid) for grid in grids]
    rows = pl.LazyFrame({"v0": [np.inf] * 5000})
    totals = reading(rows, None).cells(needs).exact.totals
    assert totals[needs[0]].tolist() == [5000 * 2**32]
    assert totals[needs[1]].tolist()[0] >= 5000 * (2**53 - 1) > 2**64


def test_a_hash_table_takes_no_sums_once_a_step_may_have_multiplied_the_rows(monkeypatch):
    asked, sum_up = [], engine.totals.sum_up_terms
    monkeypatch.setattr(engine.totals, "sum_up_terms", lambda x: asked.append(x) or sum_up(x))
    context = dp.Context.compositor(ROWS, dp.unit_of(contributions=1), dp.loss_of(2, 2e-6))
    rows = context.query(epsilon=1, delta=1e-6)
    for query in rows, rows.join(pl.DataFrame({"k0": [1, 1], "x": [1, 2]}), "k0"):
        query.group_by("k0").agg(pl.col.v0.dp.sum((0, 1))).release()
    assert [any(isinstance(x, GridSum) for x in each) for each in asked] == [True, False]


def test_no_row_fails_where_numpy_is_told_to_raise():
    needs = [GridSum(0, Grid(2.0**-40, 0, 9)), GridSum(0, Grid(2.0**40, 0, 9))]
    rows = pl.LazyFrame({"v0": [1e308, 5e-324, None, -np.inf]})
    with np.errstate(all="raise"):
        add = reading(rows, None).cells([*needs, Histogram(0, (0.0, 1e10, 2e10))]).exact
    assert [add.totals[need].tolist() for need in needs] == [[9], [9]]


def test_a_null_enum_stays_among_the_products_of_public_keys():
    rows = pl.DataFrame({"b": [True, False], "e": pl.Series([None, "a"], dtype=pl.Enum([*"zma"]))})
    query = dp.Context.compositor(rows, dp.unit_of(contributions=1), dp.testing.unlimited()).query()
    counts = query.group_by("b", "e").agg(dp.len()).release().collect()
    assert (counts.height, counts["len"].sum()) == (12, 2)


def test_a_batch_that_fails_in_its_thread_fails_the_pass(monkeypatch):
    monkeypatch.setattr("reticent.engines.polars.running._WORTH_A_THREAD", 1)
    monkeypatch.setattr(tallies._Sums, "add", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        reading(ROWS.lazy(), None).cells([Rows()])
