"""The array arithmetic of clipping gives what Python's integers and fractions do."""

import math
from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from reticent.core.totals import (
    CELL_BITS,
    ROUND_UP,
    Clipped,
    Distinct,
    Grid,
    GridSum,
    Norms,
    PersonVector,
    Present,
    Rows,
    ValueSum,
)
from reticent.engines.polars.engine import PolarsReading

random = np.random.default_rng(0)
SIZE, GRID = 1500, Grid(2.0**25, 0, 2**32 - 1)
SCALES = [1e-25, 1e-9, 1.0, 1.0, 30.0, 1e9, 2.0**62, 1e27, 1e40, math.inf]
PEOPLE = (random.random(SIZE) ** 3 * 200).astype(int)
ROWS = pl.DataFrame(
    {
        "k0": random.integers(0, 40, SIZE),
        "v0": [f"person {each}" for each in PEOPLE],
        "v1": random.normal(size=SIZE)
        * np.take(SCALES, PEOPLE + random.integers(0, 2, SIZE), mode="wrap"),
        "v2": random.integers(0, 3, SIZE),
    }
).with_columns(pl.when(pl.int_range(SIZE) % 9 > 0).then(pl.col("v1", "v2")))
COORDINATES = {
    "a sum": (ValueSum(1, None),),
    "a clamped sum": (ValueSum(1, (-0.5, 40.0)),),
    "a count": (((1, Rows()),),),
    "people": (((1, Distinct(0)),),),
    "values": (((1, Distinct(2)),),),
    "a design": (
        ((2**28, GridSum(1, GRID)), (-(2**59), Present(1))),
        ((3, Rows()), (-1, GridSum(1, GRID))),
    ),
}


def float_sum(values):
    exact = [Fraction(min(max(x, -(2.0**93)), 2.0**93)) for x in values]
    return (
        float(sum(map(int, exact))) + float(sum(int((x - int(x)) * 2**62) for x in exact)) / 2**62
    )


def total(need, rows):
    if isinstance(need, Rows):
        return len(rows)
    values = [x for row in rows if (x := row[f"v{need.input}"]) is not None]
    if isinstance(need, ValueSum):
        low, high = need.bounds or (-math.inf, math.inf)
        return float_sum(min(max(x, low), high) for x in values)
    if isinstance(need, GridSum):
        return sum(int(min(max(x * GRID.scale, 0), GRID.steps) + 0.5) for x in values)
    return len(set(values) if isinstance(need, Distinct) else values)


def vectors(vector, keys):
    cells, people = defaultdict(list), defaultdict(dict)
    for row in ROWS.filter(pl.col.k0.is_in(keys)).iter_rows(named=True):
        cells[row["v0"], row["k0"]].append(row)
    for (person, key), rows in cells.items():
        for i, each in enumerate(vector.coordinates):
            parts = [(1, each)] if isinstance(each, ValueSum) else each
            people[person][i, key] = float(sum(w * total(x, rows) for w, x in parts)) * vector.unit
    return people.values()


def clipped(cells, clip):
    cells = {place: x * clip.scale for place, x in cells.items()}
    factor = 2.0 ** min(CELL_BITS - math.frexp(max(map(abs, cells.values())))[1], 0)
    cells = {place: round(x * factor) for place, x in cells.items()}
    norm = sum(map(abs, cells.values()))
    if clip.vector.euclidean:
        norm = math.ceil(math.sqrt(sum(x * x for x in cells.values())) * ROUND_UP)
    return {at: int(Fraction(x * clip.limit, max(norm, clip.limit))) for at, x in cells.items()}


@pytest.mark.parametrize("euclidean", [False, True])
@pytest.mark.parametrize("name", COORDINATES)
def test_norms_and_clipped_sums_are_exact(name, euclidean, monkeypatch):
    monkeypatch.setattr("reticent.engines.polars.sorting.ROWS_AT_ONCE", 50)
    monkeypatch.setattr("reticent.engines.polars.clipping._MOST_IN_WORDS", 30)
    vector = PersonVector(COORDINATES[name], 1 / (2.0**59 if name == "a design" else 1), euclidean)
    clips = [Clipped(vector, 2.0**38, 3 * 2**38 + 1, i) for i in range(len(vector.coordinates))]
    norms = Norms(vector, tuple(np.exp2(np.arange(-31.0, 93))))
    whole = PolarsReading(ROWS.lazy(), ["k0"], None, "v0", None)
    assert whole.cells([norms]).keys["k0"].to_list() == list(range(40))
    fresh = PolarsReading(ROWS.lazy(), ["k0"], None, "v0", None)
    for parent, keys in (whole, range(40)), (whole, [3, 8]), (fresh, [1, 2, 77]), (fresh, [5, 9]):
        exact = parent.within(pl.DataFrame({"k0": keys})).cells([*clips, norms]).exact
        sums, bins = Counter(), Counter()
        for cells in vectors(vector, list(keys)):
            sums.update(clipped(cells, clips[0]))
            size = float_sum(x * x if euclidean else abs(x) for x in cells.values())
            bins[sum(edge < (math.sqrt(size) if euclidean else size) for edge in norms.edges)] += 1
        for clip in clips:
            assert exact.totals[clip].tolist() == [sums[clip.coordinate, key] for key in keys]
        found = exact.histograms[norms]
        assert dict(zip(found.bin.tolist(), found.count.tolist(), strict=True)) == bins


def test_no_row_fails_where_numpy_is_told_to_raise():
    rows = pl.LazyFrame({"v0": [1, 2], "v1": [1e30, 1e-300]})
    clip = Clipped(PersonVector((ValueSum(1, None),), 1.0, euclidean=False), 2.0**38, 2**40, 0)
    with np.errstate(all="raise"):
        totals = PolarsReading(rows, [], None, "v0", None).cells([clip]).exact.totals
    assert totals[clip].tolist() == [2**40]
