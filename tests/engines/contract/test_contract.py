"""The seven clauses of `reticent.core.engine`, on every engine."""

import math
import traceback
from bisect import bisect_right
from collections import Counter

import numpy as np
import polars as pl
import pytest
from engines.polars.expressions.harness import frame, parse
from engines.polars.expressions.test_hostile_values import EXPECTED
from engines.sampling import PEOPLE, PERSON, assert_near, counts, everyone_has
from support import integers_before_noise, noiseless, rows

import reticent as dp
from reticent.core.errors import DataError
from reticent.core.plan.tables import Public
from reticent.core.plan.types import INT
from reticent.core.stability.queries import analyse
from reticent.core.totals import (
    Clipped,
    Distinct,
    Grid,
    GridSquares,
    GridSum,
    Histogram,
    Marginal,
    Norms,
    PersonVector,
    Present,
    Rows,
    ValueSum,
)

GRID, EDGES = Grid(2.0, -2, 10), (0.0, 2.25)
TOTALS = [Rows(), Present(0), Distinct(0), GridSum(0, GRID), GridSquares(0, GRID)]
NEEDS = [*TOTALS, Histogram(0, GRID), Histogram(0, EDGES)]
VALUES = [None, math.nan, -math.inf, math.inf, -0.0, 0.0, 0.25, 0.7, 2.25, 3.9, 1e300]
rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "g": rng.integers(0, 3, 300),
        "h": rng.integers(0, 2, 300),
        "x": rng.choice(VALUES, 300).tolist(),
    }
)
SUM = pl.col.x.dp.sum((0, 1))


def read(query):
    shape = analyse(query._aggregate, query._curator.catalog)
    return query._curator.engine.read(shape.query, shape.keys.schema, shape.person)


def plain(cells):
    """The keys, and the integers of each need, in Python's own types."""
    exact = cells.exact
    found = {need: ints.tolist() for need, ints in {**exact.totals, **exact.marginals}.items()}
    for need, each in exact.histograms.items():
        assert each.group.tolist() == sorted(each.group)
        found[need] = dict(zip(zip(each.group, each.bin, strict=True), each.count, strict=True))
    return cells.keys.rows(), found


def in_any_layout(load, table):
    return load(table), load(table.sample(fraction=1, shuffle=True, seed=1), row_group_size=7)


class TestTotalsAreExact:
    def test_totals_of_rows(self, load):
        def snap(x):
            return math.floor(min(max(x * GRID.scale - GRID.origin, 0), GRID.steps) + 0.5)

        groups = [TABLE.filter(g=g)["x"].to_list() for g in range(3)]
        present = [[x for x in xs if x is not None and x == x] for xs in groups]
        expected = [
            [len(xs) for xs in groups],
            [len(xs) for xs in present],
            [len(set(xs)) for xs in present],
            [sum(map(snap, xs)) for xs in present],
            [sum((snap(x) ** 2 + 5) // 10 for x in xs) for xs in present],
            Counter((g, snap(x)) for g, xs in enumerate(present) for x in xs),
            Counter((g, bisect_right(EDGES, x)) for g, xs in enumerate(present) for x in xs),
        ]
        for data in in_any_layout(load, TABLE):
            _, found = plain(read(noiseless(data).group_by("g").agg(SUM)).cells(NEEDS))
            assert [found[need] for need in NEEDS] == expected

    def test_marginals(self, load):
        need, pairs = Marginal((0, 1), (3, 2)), Counter(TABLE["g", "h"].rows())
        query = noiseless(load(TABLE)).select(pl.col.g.dp.sum((0, 2)), pl.col.h.dp.sum((0, 1)))
        _, found = plain(read(query).cells([need]))
        assert found[need] == [[pairs[g, h] for h in range(2)] for g in range(3)]

    def test_totals_of_people(self, load):
        """The first person's values add up to 1 in some orders of a float sum, and to 2 exactly."""
        table = pl.DataFrame({"id": [1] * 4 + [2, 3], "x": [1e16, 1, -1e16, 1, -9, math.nan]})
        vector = PersonVector((ValueSum(0, None),), 1.0, euclidean=False)
        clipped, norms = Clipped(vector, 10.0, 50, 0), Norms(vector, (0.0, 2.0))
        for data in in_any_layout(load, table):
            query = noiseless(data, PERSON).clip_per_person().select(pl.col.x.dp.sum())
            _, found = plain(read(query).cells([clipped, norms]))
            assert found == {clipped: [20 - 50], norms: {(0, 0): 1, (0, 1): 1, (0, 2): 1}}

    def test_sums_past_64_bits(self, load):
        table = pl.DataFrame({"n": [2**51] * 5000 + [1]})
        query = noiseless(load(table)).select(pl.col.n.dp.sum((0, 2**51)))
        assert integers_before_noise(query)[0][1]["all"].tolist() == [5000 * 2**51 + 1]


class TestExpressionsAreTotal:
    def test_values_at_the_edges(self, load):
        """Each expression also meets the rows of all the others. A warning is an error here."""
        names = set("ijxypqsu")
        cases = [case for case in EXPECTED if set(case[1]) <= names]
        parts = [frame(**columns).with_columns(case=i) for i, (_, columns, _) in enumerate(cases)]
        table = pl.concat(parts).select("case", *sorted(names)).with_row_index("place")
        query = noiseless(load(table.cast({"place": pl.Int64})))
        assert len(cases) > 30
        for start in range(0, len(cases), 20):
            some = dict(list(enumerate(cases))[start : start + 20])
            keys = {f"e{i}": parse(source) for i, (source, _, _) in some.items()}
            grouped = query.with_columns(**keys).group_by("place", "case", *keys).agg(dp.len())
            found = read(grouped).cells([]).keys
            for column, (i, (source, _, expected)) in zip(found[:, 2:], some.items(), strict=True):
                values = column.filter(found["k1"] == i).to_list()
                assert ["NaN" if x != x else x for x in values] == expected, source

    @pytest.mark.parametrize("size", [1, 2])
    def test_a_row_group_is_never_skipped_by_statistics_that_leave_nan_out(self, load, size):
        query = noiseless(load(pl.DataFrame({"x": [1.0, 1.0, math.nan]})))
        for test in (pl.col.x > 5, pl.col.x != 1):
            batch = [(read(query.filter(test).select(dp.len())), [Rows()]) for _ in range(size)]
            found = query._curator.engine.cells(batch)
            assert [plain(cells)[1] for cells in found] == [{Rows(): [1]}] * size


class TestChoicesRestOnOnePersonsRows:
    def test_every_row_has_the_same_chance_even_beside_its_copies(self, load):
        query = noiseless(load(everyone_has(1, 1, 1, 2, 3)), PERSON)
        for keep in ("sample", dp.polars.SortBy(pl.col.g * 0)):
            found = counts(query.truncate_per_group(1, keep=keep))
            assert sum(found) == PEOPLE
            assert_near(found, [0.6, 0.2, 0.2])
        assert sum(counts(query.truncate_per_group(3))) == 3 * PEOPLE

    def test_every_group_has_the_same_chance(self, load):
        query = noiseless(load(everyone_has(1, 1, 1, 2, 3)), PERSON)
        found = counts(query.truncate_num_groups(2, by=["g"]).truncate_per_group(1, by=["g"]))
        assert sum(found) == 2 * PEOPLE
        assert_near(found, [2 / 3] * 3)

    def test_one_row_each_is_drawn_from_within_the_keys(self, load):
        query = noiseless(load(everyone_has(1, 1, 1, 2, 3)), PERSON).truncate_per_group(5)
        with dp.testing.seeded(0):
            reading = read(query.group_by("g").agg(dp.len()))
            within = reading.within(reading.cells([]).keys.head(2))
            found = plain(within.one_row_each().cells([Rows()]))[1][Rows()]
        assert sum(found) == PEOPLE
        assert_near(found, [0.75, 0.25])

    def test_each_release_draws_its_own_sample(self, load):
        query = noiseless(load(everyone_has(*range(20))), PERSON)
        counted = query.truncate_per_group(1).group_by("g").agg(dp.len())
        assert rows(counted) != rows(counted)

    def test_reading_twice_keeps_the_same_rows(self, load):
        """As a retried task does, and a later stage of the same release."""
        query = noiseless(load(everyone_has(*range(20))), PERSON)
        reading = read(query.truncate_per_group(2).group_by("g").agg(dp.len()))
        first, second = (plain(reading.cells([Rows()]))[1][Rows()] for _ in range(2))
        assert first == second
        assert sum(first) == 2 * PEOPLE


class TestKeys:
    ROWS = pl.DataFrame({"g": [None, "b", "é", "B", "b", "b"], "h": [1, None, 1, 1, 2, 2]})

    def test_those_that_occur_are_sorted_with_nulls_last(self, load):
        reading = read(noiseless(load(self.ROWS)).group_by("g", "h").agg(dp.len()))
        keys = [("B", 1), ("b", 2), ("b", None), ("é", 1), (None, 1)]
        assert plain(reading.cells([Rows()])) == (keys, {Rows(): [1, 2, 1, 1, 1]})

    @pytest.mark.parametrize(("height", "expected"), [(6, [0, 3, 1]), (0, [0, 0, 0])])
    def test_each_listed_key_has_a_cell(self, load, height, expected):
        grouped = noiseless(load(self.ROWS.head(height))).group_by("g").agg(dp.len())
        cells = read(grouped.with_keys({"g": [None, "b", "a"]})).cells([Rows()])
        assert plain(cells) == ([("a",), ("b",), (None,)], {Rows(): expected})


@pytest.mark.parametrize("size", [1, 2])
def test_no_error_or_log_quotes_a_row(spoilable, size, capfd, caplog):
    table, spoil = spoilable
    query = noiseless(table).select(pl.col.n.dp.sum((0, 1)))
    spoil()
    with pytest.raises(DataError) as caught:
        query._curator.engine.cells([(read(query), [GridSum(0, GRID)]) for _ in range(size)])
    shown = [*traceback.format_exception(caught.value), *capfd.readouterr(), caplog.text]
    assert not [text for text in shown if "secret" in text]
    assert caught.value.__context__ is None


def test_only_reading_touches_private_rows(spoilable):
    table, spoil = spoilable
    query = noiseless(table).filter(pl.col.n * 7919 > 0).group_by("n").agg(dp.len())
    engine, catalog = query._curator.engine, query._curator.catalog
    shape, public = analyse(query._aggregate, catalog), pl.DataFrame({"0": [1, 2]})
    spoil()
    engine.try_out(shape.query, catalog)
    engine.check(shape.query, shape.keys.schema, shape.person)
    assert engine.count_rows(Public((("k", INT),), public)) == 2
    engine.export(public)
    with pytest.raises(DataError):
        read(query).cells([Rows()])


def test_cells_are_the_same_in_a_batch_as_alone(load):
    query = noiseless(load(TABLE, row_group_size=50))
    by_g = query.group_by("g").agg(SUM)
    batch = [
        (read(by_g), NEEDS),
        (read(by_g.with_keys({"g": range(5)})), [Rows()]),
        (read(by_g.with_keys({"g": [2, 7]})), []),
        (read(query.filter(pl.col.x > 1).group_by("h").agg(SUM)), [Histogram(0, EDGES)]),
        (read(query.with_columns(x=pl.col.x * 2).select(SUM)), TOTALS),
        (read(query.filter(h=5).select(SUM)), TOTALS),
        (read(query.select(pl.col.g.dp.sum((0, 2)))), [Marginal((0,), (3,))]),
        (read(query.select(dp.len())), [Rows()]),
    ]
    engine = query._curator.engine
    alone = [plain(reading.cells(needs)) for reading, needs in batch]
    assert [plain(cells) for cells in engine.cells([*batch, batch[0]])] == [*alone, alone[0]]
    assert engine.cells([]) == []
