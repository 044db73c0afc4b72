from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy import stats

import reticent as dp
from reticent.engines.polars.truncation import Code, encode, keep_groups, keep_rows
from reticent.noise.entropy import uniform_below_each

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
