"""Windows, copies and unions: every engine makes the same rows, of one person's rows alone."""

import polars as pl
import pytest
from engine_support import Engine
from frontends.within.people import ODD_COLUMNS, hostile, opened, rows_of
from polars.testing import assert_frame_equal

import reticent as dp

pytestmark = pytest.mark.slow

BY = "PARTITION BY id ORDER BY b DESC"
FRAMES = [
    "",
    "ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING",
    "ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
]
FUNCTIONS = [
    "SUM(x)",
    "SUM(n)",
    "AVG(n)",
    "MIN(x)",
    "MAX(g)",
    "COUNT(x)",
    "LAST_VALUE(t IGNORE NULLS)",
]
X, N = pl.col.x, pl.col.n


def in_sql(*items):
    columns = ", ".join(f"{item} AS c{i}" for i, item in enumerate(items))

    def rows(context):
        # Rows are seen through the Python API, since SQL refuses to group by the identifier.
        query = context.sql(f"SELECT COUNT(DISTINCT id) FROM (SELECT *, {columns} FROM data)")
        return context.query()._on(query._frame)

    return rows


def in_python(steps):
    return lambda context: steps(context.query())


STEPS = {
    **{
        f"frame {i}": in_sql(*(f"{f} OVER ({BY} {frame})" for f in FUNCTIONS))
        for i, frame in enumerate(FRAMES)
    },
    "ranks": in_sql(
        *(
            f"{f} OVER (PARTITION BY id ORDER BY x, g DESC)"
            for f in ("ROW_NUMBER()", "RANK()", "DENSE_RANK()")
        ),
        f"LAG(x) OVER ({BY})",
        f"LEAD(day, 2) OVER ({BY})",
        "MAX(b) OVER (PARTITION BY id, x)",
    ),
    "aggregates": in_python(
        lambda q: q.sort("b").group_by("id").agg(X.var(), N.last(), q=X.quantile(0.4, "linear"))
    ),
    "copies": in_python(
        lambda q: (
            q.unpivot(["x", "n"], index="g")
            .with_columns(pl.col.g.str.split(""))
            .explode("g", limit=2, empty_as_null=True)
        )
    ),
    "as of": in_python(
        lambda q: q.join_asof(q.filter("b").select("id", "t", "x"), on="t", by="id")
    ),
}


@pytest.fixture
def held(name):
    """SQL engines have the settings that would change plain SQL."""
    return (lambda rows: rows) if name == "polars" else Engine(name, "odd").load


@pytest.mark.parametrize("step", STEPS)
def test_the_rows_are_the_same_on_every_engine_whoever_else_is_there(held, step):
    ours, others = hostile(1, range(0, 16, 2)), hostile(2, range(1, 16, 2))
    alone = rows_of(STEPS[step](opened(ours)))
    mixed = pl.concat([others, ours]).sample(fraction=1, shuffle=True, seed=3)
    assert_frame_equal(rows_of(STEPS[step](opened(held(mixed)))).filter(pl.col.id % 2 == 0), alone)


def test_a_column_of_any_type_breaks_ties_and_no_row_makes_that_fail(held, name):
    rows = hostile(4, range(6)).with_columns(**ODD_COLUMNS).drop("g", "n", "x", "day", "t")
    rows = rows.drop("clock", "nothing", "list of nothing") if name == "spark" else rows
    lists = [n for n in rows.columns if n.startswith("list")]

    def numbered(data):
        query = (
            opened(held(data))
            .query()
            .with_columns(k=pl.int_range(pl.len()).over("id", order_by="b"))
        )
        return rows_of(query.select("id", "k", pl.col("list of n", "list of g").list.first()))

    for some in (rows, rows.select("id", "b", *lists)):
        assert_frame_equal(numbered(some), numbered(some.reverse()))
    assert numbered(rows.clear()).is_empty()


@pytest.mark.parametrize("step", STEPS)
def test_an_empty_table_gives_no_rows(held, step):
    assert rows_of(STEPS[step](opened(held(hostile(1, [0]).clear())))).is_empty()


def test_an_engine_without_an_order_refuses_before_the_charge(held, name):
    unit = dp.unit_of(contributions=1, identifier="id")
    context = dp.Context.compositor(held(hostile(1, [0])), unit, dp.loss_of(epsilon=1))
    query = context.query(epsilon=1).unique("id", keep="first").select(dp.len())
    if name != "polars":
        with pytest.raises(dp.ReticentError, match=r"Call \.sort"):
            query.release()
        query = context.query(epsilon=1).sort("t").unique("id", keep="first").select(dp.len())
    query.release()
