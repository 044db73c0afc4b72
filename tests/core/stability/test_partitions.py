import datetime

import polars as pl
import pytest
from support import context

import reticent as dp

DAY = datetime.date(2024, 1, 1)
DATA = {
    "id": [1],
    "w": [1],
    "x": [1],
    "day": [DAY],
    "g": pl.Series(["a"], dtype=pl.Enum(["a", "b"])),
}
W, X = pl.col.w, pl.col.x


def charged_to(build, partitions=None):
    partitions = partitions or dp.Partitions("w", [1, 2, 3], 1)
    opened = context(DATA, dp.unit_of(identifier="id"), partitions=partitions)
    build(opened.query(epsilon=1)).truncate_per_group(1).select(dp.len()).release()
    return opened.ledger.history().row(-1, named=True)["partitions"]


@pytest.mark.parametrize(
    ("build", "partitions"),
    [
        (lambda q: q.filter(W == 1), ["1"]),
        (lambda q: q.filter(pl.lit(2) == W, X > 0), ["2"]),
        (lambda q: q.filter((W == 1) | (W == 3)), ["1", "3"]),
        (lambda q: q.filter(W.is_in([1, 2])).filter(W.is_in([2, 3]) & (X > 0)), ["2"]),
        (lambda q: q.filter((W > 1) & (pl.lit(4) > W)), ["2", "3"]),
        (lambda q: q.rename({"w": "x", "x": "w"}).filter(X == 1), ["1"]),
        (lambda q: q.filter(W == 1).join(q.filter(W == 2), "id"), ["1", "2"]),
        (lambda q: q.filter(W == 1).join({"x": [1]}, "x"), ["1"]),
        (lambda q: q.filter((W == 1) | (X == 1)), None),
        (lambda q: q.filter(W != 1), None),
        (lambda q: q.filter(W > 1), None),
        (lambda q: q.filter(~W.is_in([1])), None),
        (lambda q: q.filter(W.is_in([1, None], nulls_equal=True)), None),
        (lambda q: q.filter(W.eq_missing(None)), None),
        (lambda q: q.filter(W == 4), None),
        (lambda q: q.filter(W // 2 == 1), None),
        (lambda q: q.with_columns(w=X).filter(W == 1), None),
        (lambda q: q.rename({"w": "x", "x": "w"}).filter(W == 1), None),
        (lambda q: q.truncate_per_group(1).filter(W == 1), None),
        (lambda q: q.group_by("id", "w").agg(X.sum()).filter(W == 1), None),
        (lambda q: q.join(q, "id").filter(W == 1), None),
        (lambda q: q.filter(W == 1).join(q, "id", "anti"), None),
    ],
)
def test_only_a_filter_that_provably_stays_in_partitions_narrows_a_charge(build, partitions):
    assert charged_to(build) == partitions


def test_dates_and_enums():
    by_day, by_level = dp.Partitions("day", [DAY], 1), dp.Partitions("g", ["a", "b"], 1)
    assert charged_to(lambda q: q.filter(day=DAY), by_day) == ["2024-01-01"]
    assert charged_to(lambda q: q.filter(g="b"), by_level) == ["b"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("nope", [1], 1), 'no column "nope"'),
        (("w", ["1"], 1), "own type"),
        (("w", [1, "2"], 1), "of one type"),
        (("w", [1.5], 1), "text, an integer or a date"),
        (("w", [1], 0), "at least 1"),
    ],
)
def test_bad_partitions_are_refused(arguments, words):
    with pytest.raises(dp.ReticentError, match=words):
        context(DATA, partitions=dp.Partitions(*arguments))
