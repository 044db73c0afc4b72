"""A sample that came from a seed never serves a release that is called private."""

import polars as pl
import pytest
from engine_support import Engine

import reticent as dp
from reticent import AddRowsWithID, KeySet, MaxRowsPerID, PureDPBudget, QueryBuilder, Session

PEOPLE = 64
ROWS = pl.DataFrame({"id": [*range(PEOPLE)] * 2, "x": range(2 * PEOPLE), "part": "a"})
KEYS = KeySet.from_dict({"x": list(range(2 * PEOPLE))})
AMPLE = 10**6


def sampled(engine, way):
    """A session whose table "v" keeps one of each person's two rows."""
    rows = ROWS if engine == "polars" else Engine(engine, "usual").load(ROWS)
    session = Session.from_dataframe(PureDPBudget(9 * AMPLE), "t", rows, AddRowsWithID("id"))
    view = QueryBuilder("t").enforce(MaxRowsPerID(1))
    session.create_view(view, "inner", cache=way != "partition")
    if way == "view":
        session.create_view(QueryBuilder("inner"), "v")
        return session
    return session.partition_and_create("inner", PureDPBudget(9 * AMPLE), "part", {"v": "a"})["v"]


def sample_of(session):
    """The budget is so large that the counts are exact."""
    counts = session.evaluate(QueryBuilder("v").groupby(KEYS).count(), PureDPBudget(AMPLE))
    rows = counts.rows() if isinstance(counts, pl.DataFrame) else counts.collect()
    kept = [x for x, count in rows if count == 1]
    assert len(kept) == PEOPLE
    return kept


@pytest.mark.parametrize("way", ["view", "partition", "partition of a cached view"])
@pytest.mark.parametrize(
    "engine", ["polars", "duckdb", pytest.param("spark", marks=pytest.mark.spark)]
)
def test_a_seeded_sample_is_drawn_again_once(engine, way):
    """Two fresh samples agree with chance 2^-64, or 2^-62 where they come from one salt."""
    session = sampled(engine, way)

    def seeded_sample(seed):
        with dp.testing.seeded(seed), pytest.warns(UserWarning, match="NOT PRIVATE"):
            return sample_of(session)

    known = seeded_sample(0)
    assert seeded_sample(1) == known
    secret = sample_of(session)
    assert secret != known
    seeded_sample(0)
    assert sample_of(session) == secret
