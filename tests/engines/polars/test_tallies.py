from collections import Counter

import numpy as np
import polars as pl
import pytest

import reticent as dp
from reticent.core.errors import DataError
from reticent.core.totals import Grid, GridSum, Histogram, Rows
from reticent.engines.polars import engine
from reticent.engines.polars.totals import bin_of, consecutive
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


@pytest.mark.parametrize("bins", [Grid(1.0, 0, 3), (0.5, 2.0)])
@pytest.mark.parametrize(
    "keys", [None, [], [-1, 0, 1], [0, 1, 4], [0, 1, None], [LEAST, LEAST + 1], [MOST - 1, MOST]]
)
def test_an_array_counts_as_a_hash_table_does(keys, bins, monkeypatch):
    need, source = Histogram(0, bins), reading(ROWS.lazy(), keys)

    def found():
        counts = source.cells([need]).exact.histograms[need]
        return sorted(zip(counts.group, counts.bin, counts.count, strict=True))

    tallied = found()
    monkeypatch.setattr("reticent.engines.polars.totals.MOST_CELLS", 0)
    assert tallied == found()
    sizes = [ROWS.height] if keys is None else [Counter(ROWS["k0"])[key] for key in keys]
    assert source.cells([Rows()]).exact.totals[Rows()].tolist() == sizes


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
    bins = bin_of(Histogram(0, tuple(edges)), pl.col.x)
    found = pl.DataFrame({"x": [*values, None]}).select(bins).to_series().to_list()
    assert found == [*edges.searchsorted(values, side="right"), None]


def test_sums_past_63_bits_of_terms_are_exact():
    grids = Grid(1.0, 0, 2**32), Grid(1.0, 0, 2**53 - 1)
    needs = [GridSum(0, grid) for grid in grids]
    rows = pl.LazyFrame({"v0": [np.inf] * 5000})
    totals = reading(rows, None).cells(needs).exact.totals
    assert totals[needs[0]].tolist() == [5000 * 2**32]
    assert totals[needs[1]].tolist()[0] >= 5000 * (2**53 - 1) > 2**64


def test_sums_have_128_bits_once_a_step_may_have_multiplied_the_rows(monkeypatch):
    widths, sum_up = [], engine.totals.sum_up_terms

    def noting(*args):
        terms, sums = sum_up(*args)
        widths.extend(pl.LazyFrame({"v0": [1.0]}).select(terms).collect_schema().dtypes())
        return terms, sums

    monkeypatch.setattr(engine.totals, "sum_up_terms", noting)
    context = dp.Context.compositor(ROWS, dp.unit_of(contributions=1), dp.loss_of(epsilon=2))
    rows = context.query(epsilon=1)
    for query in rows, rows.join(pl.DataFrame({"k0": [1, 1], "x": [1, 2]}), "k0"):
        query.select(pl.col.v0.dp.sum((0, 1))).release()
    assert widths == [pl.UInt64, pl.Int128]
