from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy import stats

import reticent as dp
from reticent.core.noise.entropy import uniform_below_each
from reticent.engines.polars import sorting, truncation
from reticent.engines.polars.sorting import Code, encode
from reticent.engines.polars.truncation import keep_groups, keep_rows

rng = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {
        "small": rng.integers(-5, 5, 3000),
        "wide": rng.choice([-(2**63), 0, 2**63 - 1, 2**40], 3000),
        "text": pl.Series(rng.choice(["a", "b", ""], 3000)).replace("", None),
        "edge": rng.choice([0, 2**32 - 1], 3000),
        "rank": rng.permutation(3000),
    }
)


@pytest.fixture
def short_pieces(monkeypatch):
    monkeypatch.setattr(sorting, "ROWS_AT_ONCE", 700)
    monkeypatch.setattr(truncation, "_ROWS_A_STEP", 1)


@pytest.mark.usefixtures("short_pieces")
@pytest.mark.parametrize("by", [["small"], ["wide", "text"], ["edge", "small", "edge", "edge"]])
@pytest.mark.parametrize("how", ["first", "last", "whole", "sorted"])
def test_rows_match_a_window(by, how):
    block, window = [encode(ROWS[name]) for name in by], set(by)
    position = pl.int_range(pl.len()).over(window)
    expected = {
        "first": position < 150,
        "last": position + 150 >= pl.len().over(window),
        "whole": pl.len().over(window) <= 150,
        "sorted": pl.col("rank").rank(descending=True).over(window) <= 150,
    }[how]
    order = [encode(ROWS["rank"], descending=True)] if how == "sorted" else []
    kept = keep_rows(block, order, 150, "sample" if order else how, uniform_below_each)
    assert kept.tolist() == ROWS.select(expected).to_series().to_list()


def test_groups_match_a_window():
    kept = keep_groups([encode(ROWS["text"])], [encode(ROWS["wide"])], 2, "first", None)
    expected = ROWS.select(pl.col.wide.rank("dense").over("text") <= 2)
    assert kept.tolist() == expected.to_series().to_list()


@pytest.mark.usefixtures("short_pieces")
@pytest.mark.parametrize("person", [["small"], ["edge", "small", "edge"]])
@pytest.mark.parametrize("group", [["text"], ["edge", "wide"], ["edge", "edge"]])
def test_one_sort_keeps_what_two_would(person, group):
    block, cell = ([encode(ROWS[name]) for name in names] for names in (person, group))
    groups = ROWS.select(pl.struct(*{*group}).rank("dense")).to_series()
    both = keep_groups(block, cell, 1, "first", None, within=(3, "last"))
    kept = keep_groups(block, cell, 1, "first", None)
    assert both.tolist() == (kept & keep_rows([*block, *cell], [], 3, "last", None)).tolist()
    held = ROWS.with_columns(g=groups).filter(both).group_by({*person})
    assert set(held.agg(groups=pl.col.g.n_unique(), rows=pl.len())["groups", "rows"].rows()) == {
        (1, 3)
    }


@pytest.mark.parametrize("rows_first", [False, True])
@pytest.mark.parametrize(("by", "expected"), [("a", [1, 2]), ("b", [0, 1, 2])])
def test_adjacent_limits_each_follow_their_own_groups(rows_first, by, expected):
    data = pl.DataFrame({"id": 7, "a": [0, 0, 0, 1], "b": [0, 1, 1, 2], "x": range(4)})
    unit, loss = dp.unit_of(contributions=1, identifier="id"), dp.testing.unlimited()
    query = dp.Context.compositor(data, unit, loss).query(loss)
    steps = [
        lambda query: query.truncate_num_groups(1, by=["a"], keep="first"),
        lambda query: query.truncate_per_group(2, by=[by], keep="last"),
    ]
    for step in steps[::-1] if rows_first else steps:
        query = step(query)
    query = query.truncate_per_group(9).group_by("x").agg(dp.len()).with_keys({"x": range(4)})
    assert query.release().collect().filter(pl.col.len == 1)["x"].to_list() == expected


def test_samples_of_groups_and_of_their_rows_are_independent():
    people = 20_000
    block = [Code(np.arange(people, dtype=np.uint64).repeat(6), 15)]
    group = [Code(np.tile(np.array([0, 1, 2, 1, 2, 2], dtype=np.uint64), people), 2)]
    with dp.testing.seeded(0):
        kept = keep_groups(block, group, 2, "sample", uniform_below_each, within=(1, "sample"))
    samples = Counter(map(tuple, kept.reshape(people, 6).tolist()))
    chances = [np.prod(1 / np.array([1, 2, 3, 2, 3, 3])[list(sample)]) / 3 for sample in samples]
    assert len(samples) == 11
    assert stats.chisquare(list(samples.values()), np.multiply(chances, people)).pvalue > 0.001


@pytest.mark.parametrize("kind", ["rows", "groups", "ties"])
def test_every_sample_is_equally_likely(kind):
    people = 20_000
    block = [Code(np.arange(people, dtype=np.uint64).repeat(5), 15)]
    place = np.tile(np.arange(5, dtype=np.uint64), people)
    with dp.testing.seeded(0):
        if kind == "groups":
            kept = keep_groups(block, [Code(place, 3)], 2, "sample", uniform_below_each)
        else:
            order = [Code(place.clip(max=1), 1)] if kind == "ties" else []
            kept = keep_rows(block, order, 2, "sample", uniform_below_each)
    samples = Counter(map(tuple, kept.reshape(people, 5).tolist()))
    assert {sum(sample) for sample in samples} == {2}
    assert len(samples) == (4 if kind == "ties" else 10)
    assert stats.chisquare(list(samples.values())).pvalue > 0.001


@pytest.mark.parametrize("collides", [False, True])
@pytest.mark.parametrize("kind", ["text", "wide", "float"])
def test_codes_tell_many_values_apart_even_where_their_hashes_meet(kind, collides, monkeypatch):
    numbers = pl.Series(np.random.default_rng(0).integers(-300, 300, 2000)).extend_constant(None, 9)
    zeros = pl.Series([0.0, -0.0, float("nan"), -float("nan")])
    column = {
        "text": "a long identifier " + numbers.cast(str),
        "wide": numbers * 2**50,
        "float": pl.concat([numbers / 7, zeros]),
    }[kind]
    monkeypatch.setattr(sorting, "_SAMPLE", 64)
    monkeypatch.setattr(sorting, "ROWS_AT_ONCE", 500)
    if collides:
        whole = pl.Expr.hash
        monkeypatch.setattr(pl.Expr, "hash", lambda x: whole(x) % 2**7)
    ranks = column.rank("dense").fill_null(column.n_unique()).to_numpy() - 1
    assert sorting.encode(column).values.tolist() == ranks.tolist()
    labels = sorting.label(column)
    assert len({*labels.values}) == len({*zip(labels.values, ranks, strict=True)}) == len({*ranks})
    assert labels.values.max() < 2**labels.bits


@pytest.mark.parametrize("kind", ["text", "wide", "small"])
def test_codes_tell_apart_values_that_the_first_rows_lack(kind, monkeypatch):
    monkeypatch.setattr(sorting, "_SAMPLE", 16)
    numbers = pl.Series([3] * 8 + [5] * 8 + [4, None, 3, 9, -1, 4, 5])
    column = {"text": (numbers + 1).cast(str).str.zfill(2), "wide": numbers * 2**50}.get(
        kind, numbers
    )
    ranks = column.rank("dense").fill_null(column.n_unique()).to_numpy() - 1
    assert encode(column).values.tolist() == ranks.tolist()


def test_a_truncation_of_which_no_column_is_read():
    unit = dp.unit_of(contributions=1, identifier="small")
    query = dp.Context.compositor(ROWS, unit, dp.testing.unlimited()).query()
    assert query.truncate_per_group(3).select(dp.len()).release().collect().item() == 30
