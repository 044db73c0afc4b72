"""Groups of several people, and declared bounds: no neighbour moves further than is claimed."""

import random
from dataclasses import replace

import polars as pl
import pytest
from support import context, worst_stretch

import reticent as dp
from reticent.core.stability.rules import describe
from reticent.polars import Bound

BUCKET, X = pl.col.id % 3, pl.col.x


def row(rng, **fixed):
    return {"id": rng.randrange(9), "g": rng.randrange(3), "x": rng.choice([-1, -1, 1])} | fixed


def stretches(unit, people, query_of, times=12):
    """`people` gives the rows that only the first table has, and those that only the second has."""
    rng = random.Random(0)
    for turn in range(times):
        shared = [row(rng, id=each, x=1) for each in range(3)] if turn % 3 else [row(rng)]
        tables = (pl.DataFrame(shared + own) for own in people(rng))
        queries = (context(x, unit, dp.loss_of(rho=1)).query(rho=1) for x in tables)
        yield worst_stretch(*map(query_of, queries))


def pooled(query):
    """The counts of a summary, in which a changed group leaves one count and enters another."""
    summed = query.group_by(BUCKET).agg(n=pl.len() * 10 + X.sum())
    by_both = summed.group_by("id", "n").agg(dp.len())
    return by_both.with_keys(dp.KeySet.from_dict({"id": [0, 1, 2], "n": list(range(60))}))


def pooled_sign(query):
    return (
        query.group_by(BUCKET)
        .agg(X.min())
        .group_by("id")
        .agg(X.dp.sum((-1, 1)))
        .with_keys({"id": [0, 1, 2]})
    )


def one_bucket(rng):
    bucket = rng.randrange(3)
    return [], [row(rng, id=bucket + 3 * rng.randrange(3)) for _ in range(2)]


@pytest.mark.parametrize(
    ("unit", "people"),
    [
        (dp.unit_of(contributions=2), lambda rng: ([], [row(rng), row(rng)])),
        (dp.unit_of(changes=1), lambda rng: ([row(rng)], [row(rng)])),
        (dp.unit_of(identifier="id"), lambda rng: ([], [row(rng, id=10), row(rng, id=10)])),
        (dp.unit_of(contributions=[Bound(per_group=2), Bound([BUCKET], None, 1)]), one_bucket),
    ],
    ids=["rows", "changes", "identifier", "bound"],
)
@pytest.mark.parametrize("query_of", [pooled, pooled_sign])
def test_groups_of_several_people(unit, people, query_of):
    # Some pair reaches its bound, so a claim that was any lower would fail.
    assert max(stretches(unit, people, query_of)) == 1


def test_the_core_refuses_a_summary_that_depends_on_the_order_of_people():
    frame = context({"id": [1], "x": [1]}).query().group_by(BUCKET).agg(X.min())._frame
    step = frame.table.table
    first = replace(step, summaries=(replace(step.summaries[0], function="first"),))
    with pytest.raises(dp.ReticentError, match="their order"):
        describe(first, frame.catalog)
    with pytest.raises(dp.ReticentError, match="needs an identifier"):
        describe(replace(step, pooled=False), frame.catalog)


def test_identifiers_that_never_share_a_group():
    def apart(rng):
        groups = rng.sample(range(3), 2)
        return [], [row(rng, id=10 + i, g=g) for i, g in enumerate(groups) for _ in range(2)]

    def counted(by):
        def query_of(query):
            limited = query.truncate_per_group(2).group_by(k=by)
            return limited.agg(dp.len()).with_keys({"k": [0, 1, 2]})

        return query_of

    unit = dp.unit_of(contributions=[Bound(per_group=2), Bound(["g"], 1)], identifier="id")
    for by in pl.col.g, pl.col.g // 2:
        assert max(stretches(unit, apart, counted(by), 8)) == 1
