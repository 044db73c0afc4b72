"""Summing only the groups that a truncation keeps gives what summing them all first does."""

import numpy as np
import polars as pl
import pytest

import reticent as dp
from reticent.engines.polars import sorting, tables

random = np.random.default_rng(0)
SIZE = 900
ROWS = pl.DataFrame(
    {
        "id": [f"person {each}" for each in random.integers(0, 40, SIZE)],
        "g": random.choice([0.0, -0.0, 1.5, np.nan], SIZE),
        "x": random.normal(size=SIZE)
        * random.choice([1e-12, 1, 1e9, np.inf, np.nan], SIZE, p=[0.3, 0.3, 0.3, 0.02, 0.08]),
        "n": random.choice([-3, 7, 2**62, -(2**63)], SIZE, p=[0.45, 0.45, 0.07, 0.03]),
        "b": random.random(SIZE) < 0.5,
    }
).with_columns(pl.when(pl.int_range(SIZE) % 7 > 0).then(pl.col("g", "x", "n", "b")))
SUMS = [pl.len(), pl.col("x", "n", "b").sum().name.suffix(" sum")]
SUMS += [pl.col("x", "n", "b").mean().name.suffix(" mean"), pl.col.x.count().alias("count")]


def kept(rows, limit, monkeypatch):
    """The table under a release, and whether it came from the sort."""
    seen, sorts = [], []
    compute, by_sort = tables.Lowering.compute, tables.with_kept_groups

    def noting(self, table, fields):
        if type(table).__name__ == "TruncateGroups":
            frame = self.table(table, None)
            found = frame.lazy.select(frame.column(n).alias(n) for n in sorted(frame.names))
            seen.append((found.collect().sort("id", "g"), bool(sorts)))
        return compute(self, table, fields)

    with monkeypatch.context() as patch:
        patch.setattr(tables.Lowering, "compute", noting)
        patch.setattr(tables, "with_kept_groups", lambda *x: sorts.append(x) or by_sort(*x))
        unit = dp.unit_of(contributions=1, identifier="id")
        context = dp.Context.compositor(rows, unit, dp.loss_of(epsilon=1))
        query = context.query(epsilon=1).group_by("id", "g").agg(SUMS)
        query.truncate_num_groups(limit, by=["g"]).select(dp.len()).release()
    return seen[-1]


@pytest.mark.parametrize("size", [0, 1, SIZE])
def test_the_sort_and_the_hash_table_give_the_same_bits(size, monkeypatch):
    monkeypatch.setattr(sorting, "ROWS_AT_ONCE", 100)
    monkeypatch.setattr("reticent.engines.polars.truncation._ROWS_A_STEP", 1)
    (whole, by_sort), (some, _) = (kept(ROWS.head(size), limit, monkeypatch) for limit in (9, 2))
    monkeypatch.setattr(tables, "MOST_SORTED", size - 1)
    hashed, still_by_sort = kept(ROWS.head(size), 9, monkeypatch)
    assert (by_sort, still_by_sort) == (True, False)
    assert (whole.schema, str(whole.rows())) == (hashed.schema, str(hashed.rows()))
    assert {*map(str, some.rows())} <= {*map(str, whole.rows())}
    sizes = [dict(each.group_by("id").len().rows()) for each in (whole, some)]
    assert sizes[1] == {person: min(count, 2) for person, count in sizes[0].items()}


def test_a_sample_is_not_drawn_again_when_it_is_too_long_to_sort(monkeypatch):
    samples, keep_rows = [], tables.keep_rows
    monkeypatch.setattr(tables, "keep_rows", lambda *x: samples.append(x) or keep_rows(*x))
    monkeypatch.setattr(tables, "MOST_SORTED", 10)
    unit = dp.unit_of(contributions=1, identifier="id")
    query = dp.Context.compositor(ROWS, unit, dp.testing.unlimited()).query().truncate_per_group(5)
    totals = query.group_by("id", "g").agg(pl.len().alias("n")).truncate_num_groups(9, by=["g"])
    assert totals.select(pl.col.n.dp.sum((0, 5))).release().collect().item() == 40 * 5
    assert len(samples) == 1
