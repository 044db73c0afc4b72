"""Without noise, a table of a workload has the values that its query has alone."""

import duckdb
import polars as pl
import pytest
from engine_support import spark_session
from frontends.workloads.survey import batch_of, opened, random_queries, table

import reticent as dp

pytestmark = pytest.mark.thorough

DATA = table()


def assert_as_alone(context, texts):
    batch, alone = batch_of(context, texts), opened(DATA)
    assert all(how.startswith("jointly") for how in batch.summarize()["measured"])
    for name, release in batch.release().items():
        expected, found = alone.sql(texts[name]).release().collect(), release.collect()
        keys = [column for column in expected.columns if column.startswith("k")]
        if found.height > expected.height:
            found = found.join(expected.select(keys), keys, "semi", nulls_equal=True)
        assert found.select(keys).equals(expected.select(keys)), texts[name]
        for column in set(expected.columns) - set(keys):
            wanted = pytest.approx(expected[column].to_list(), abs=1e-4)
            assert found[column].to_list() == wanted, texts[name]


@pytest.mark.parametrize("seed", range(8))
def test_random_workloads(seed):
    assert_as_alone(opened(DATA), random_queries(seed))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8, 100))
def test_more_random_workloads(seed):
    assert_as_alone(opened(DATA), random_queries(seed))


@pytest.mark.parametrize("seed", range(3))
def test_on_duckdb(seed):
    assert_as_alone(opened(duckdb.connect().from_arrow(DATA.to_arrow())), random_queries(seed))


@pytest.mark.spark
@pytest.mark.parametrize("seed", range(3))
def test_on_spark(seed):
    rows = spark_session().createDataFrame(DATA.to_arrow())
    assert_as_alone(opened(rows), random_queries(seed))


def test_declared_keys_gain_a_row_for_other_values_unless_there_can_be_none():
    texts = {
        "open": "SELECT region, COUNT(*) AS n FROM data GROUP BY region",
        "closed": "SELECT sex, COUNT(*) AS n FROM data GROUP BY sex",
        "filtered": "SELECT region, COUNT(*) AS n FROM data WHERE region = 'N' GROUP BY region",
        "listed": "SELECT region, COUNT(*) AS n FROM data GROUP BY region USING KEYS ['N', 'zz']",
    }
    found = {
        name: dict(x.collect().rows())
        for name, x in batch_of(opened(DATA), texts).release().items()
    }
    sizes = dict(DATA["region"].value_counts().rows())
    others = sizes[None] + sizes[""] + sizes["zz"]
    assert found["open"] == {"E": sizes["E"], "N": sizes["N"], "S": sizes["S"], None: others}
    assert found["closed"].keys() == {1, 2}
    assert found["filtered"] == {"E": 0, "N": sizes["N"], "S": 0}
    assert found["listed"] == {"N": sizes["N"], "zz": sizes["zz"]}


def test_python_queries_are_followed_through_their_steps():
    context = opened(DATA.with_columns(pl.col.q.cast(pl.Enum(["low", "mid", "high", "pass"]))))
    rows = context.query()
    older = rows.with_columns(years=pl.col.age + 1).rename({"sex": "s"}).filter(pl.col.years > 3)
    queries = {
        "renamed": older.group_by("s").agg(dp.len()).with_keys({"s": [1, 2]}),
        "enum": rows.filter(pl.col.q > "low").group_by("q").agg(pl.col.pay.dp.null_count()),
        "bands": rows.group_by(pl.col.pay > 10).agg(pl.col.age.dp.sum((0, 9))),
        "twice": rows.select(pl.col.pay.dp.null_count(), pl.col.pay.dp.mean((0, 9))),
    }
    batch = context.batch(queries)
    assert all(how.startswith("jointly") for how in batch.summarize()["measured"])
    for name, release in batch.release().items():
        expected = queries[name].release().collect()
        assert release.collect().columns == expected.columns
        for ours, theirs in zip(release.collect().rows(), expected.rows(), strict=True):
            assert ours == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize(
    "grouping",
    [
        "ROLLUP (sex, region)",
        "CUBE (sex, region)",
        "sex, ROLLUP (region)",
        "ROLLUP ((sex, region))",
        "GROUPING SETS ((sex, region), (region), (), (region))",
        "GROUPING SETS (sex, CUBE (region, sex))",
    ],
)
def test_grouping_sets_give_what_duckdb_gives_for_the_rows_within_the_keys(grouping):
    items = "sex, region, GROUPING(sex, region) AS g, COUNT(*) AS n, AVG(id, 0, 40) AS mean"
    found = opened(DATA).sql(f"SELECT {items} FROM data GROUP BY {grouping}").release().collect()
    rows = duckdb.connect().from_arrow(DATA.filter(pl.col.region.is_in(["N", "S", "E"])).to_arrow())
    plain = items.replace(", 0, 40", "")
    expected = rows.query(
        "t", f"SELECT {plain} FROM t GROUP BY {grouping} ORDER BY 1 NULLS FIRST, 2 NULLS FIRST"
    )
    assert found.rows() == [pytest.approx(row, abs=1e-6) for row in expected.fetchall()]


def test_a_roll_up_of_listed_pairs_has_only_those_and_their_totals():
    text = "SELECT region, age, COUNT(*) FROM data GROUP BY ROLLUP (region, age) USING KEYS "
    found = opened(DATA).sql(text + "[('N', 1), ('N', 2), ('S', 3)]").release().collect().rows()
    a, b, c = (DATA.filter(region=r, age=x).height for r, x in [("N", 1), ("N", 2), ("S", 3)])
    assert found == [
        (None, None, a + b + c),
        *[("N", None, a + b), ("N", 1, a), ("N", 2, b)],
        *[("S", None, c), ("S", 3, c)],
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("SELECT id, COUNT(*) FROM data GROUP BY ROLLUP (id)", "chosen privately"),
        ("SELECT sex, MEDIAN(pay) FROM data GROUP BY CUBE (sex)", "not a count"),
        ("SELECT sex, GROUPING(sex), COUNT(*) FROM data GROUP BY sex", "GROUPING takes"),
        ("SELECT GROUPING(age), COUNT(*) FROM data GROUP BY ROLLUP (sex)", "for each row"),
        (f"SELECT COUNT(*) FROM data GROUP BY CUBE ({'sex, ' * 8} age)", "512 grouping sets"),
        ("SELECT COUNT(*) FROM (SELECT id FROM data GROUP BY ROLLUP (id))", "subquery"),
    ],
)
def test_grouping_sets_that_cannot_be_answered_are_refused(text, words):
    with pytest.raises(dp.ReticentError, match=words):
        opened(DATA).sql(text)


def test_grouping_sets_with_no_finest_set_are_each_of_all_the_rows():
    text = "SELECT sex, region, COUNT(*) FROM data GROUP BY GROUPING SETS (sex, region, ())"
    found = opened(DATA).sql(text).release().collect().rows()
    assert {(None, None, 400), (1, None, DATA.filter(sex=1).height)} <= set(found)
