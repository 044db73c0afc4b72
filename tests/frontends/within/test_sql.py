"""SQL that stays within one person, or that multiplies rows, gives what DuckDB gives."""

from functools import cache

import polars as pl
import pytest
from engine_support import duckdb_connection
from frontends.within.people import PERSON, assert_same_answer, opened, visits
from support import context

import reticent as dp

VISITS = visits()
KINDS = pl.DataFrame({"g": ["a", "b", "z"], "kind": ["one", "two", "two"]})
W = "PARTITION BY id ORDER BY t"
TIED = "PARTITION BY id ORDER BY n DESC"


@cache
def database():
    connection = duckdb_connection()
    for name, table in {"data": VISITS, "kinds": KINDS}.items():
        connection.from_arrow(table.to_arrow()).create(name)
    return connection


def private(sql, **hints):
    limits = {"max_rows": 1000, "max_groups": 1000, "bounds": {"x": (-4, 12), "n": (0, 7)}}
    return opened(VISITS, **limits | hints).sql(sql, tables={"kinds": KINDS})


def agree(sql, empty_groups=False):
    ours = private(sql).release().collect()
    ours = ours if empty_groups else ours.filter(pl.col.c > 0)
    assert_same_answer(ours, database().sql(sql).pl())


def agree_on_rows(select):
    names = ", ".join(database().sql(select).columns)
    agree(f"SELECT {names}, COUNT(*) AS c FROM ({select}) GROUP BY {names}")


WINDOWS = [
    [
        f"ROW_NUMBER() OVER ({W})",
        f"RANK() OVER ({TIED})",
        f"DENSE_RANK() OVER ({TIED} NULLS FIRST)",
    ],
    [f"LAG(x) OVER ({W})", f"LEAD(g, 2, 'none') OVER ({W})", f"LAG(n IGNORE NULLS) OVER ({W})"],
    [f"{f}(x) OVER ({TIED})" for f in ("SUM", "COUNT", "AVG", "MIN", "MAX", "STDDEV")],
    [f"{f} OVER (PARTITION BY id, g)" for f in ("SUM(n)", "MEDIAN(x)", "COUNT(DISTINCT n)")],
    [
        f"{f} OVER ({W})"
        for f in ("FIRST_VALUE(g)", "LAST_VALUE(g IGNORE NULLS)", "NTH_VALUE(g, 2)")
    ],
    [f"NTILE(4) OVER ({W})", f"PERCENT_RANK() OVER ({TIED})", f"CUME_DIST() OVER ({TIED})"],
    [f"COUNT(DISTINCT g) OVER ({W})", f"SUM(x) FILTER (WHERE n > 1) OVER ({W})"],
    [
        f"COUNT(*) OVER ({W} RANGE BETWEEN INTERVAL 7 DAY PRECEDING AND INTERVAL 1 HOUR PRECEDING)",
        f"SUM(x) OVER ({W} DESC RANGE INTERVAL 7 DAY PRECEDING)",
        f"FIRST_VALUE(g) OVER ({W} RANGE INTERVAL 7 DAY PRECEDING)",
        f"AVG(x) OVER ({TIED} RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING)",
    ],
    ["ARG_MAX(g, t) OVER (PARTITION BY id)", f"BOOL_OR(n > 2) OVER ({W})"],
    *(
        [
            f"COUNT(*) OVER ({order} RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)",
            f"SUM(x) OVER ({order} RANGE BETWEEN 1 PRECEDING AND UNBOUNDED FOLLOWING)",
        ]
        for order in (TIED, f"{TIED} NULLS FIRST", "PARTITION BY id ORDER BY n")
    ),
    [
        f"LAST_VALUE(n) OVER ({TIED})",
        f"SUM(n) OVER ({TIED} RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)",
    ],
    *(
        [f"{f} OVER ({W} ROWS {frame})" for f in ("SUM(x)", "MAX(g)", "LAST_VALUE(n)", "COUNT(*)")]
        for frame in (
            "2 PRECEDING",
            "BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING",
            "BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING",
            "BETWEEN 3 PRECEDING AND 2 PRECEDING",
            "BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
        )
    ),
]
AGGREGATES = [
    ["STDDEV(x)", "VAR_POP(n)", "QUANTILE_CONT(x, 0.3)", "QUANTILE_DISC(x, 0.5)"],
    ["ARG_MAX(g, t)", "MIN_BY(x, t) FILTER (WHERE n > 1)", "BOOL_AND(n > 1)", "BOOL_OR(g = 'a')"],
    ["FIRST(g ORDER BY t)", "LAST(g ORDER BY t) FILTER (WHERE n > 1)", "ANY_VALUE(g ORDER BY t)"],
]
OWN = "FROM data b WHERE b.id = a.id"
SELECTS = [
    f"SELECT g FROM data QUALIFY ROW_NUMBER() OVER ({W} DESC) = 1",
    f"SELECT g, RANK() OVER w AS r FROM data WINDOW w AS ({TIED}) QUALIFY r <= 2",
    "SELECT DISTINCT ON (id, g) g, x FROM data ORDER BY id, g, t DESC",
    f"SELECT k FROM (SELECT DISTINCT id, FIRST_VALUE(g) OVER ({W}) AS k FROM data)",
    f"SELECT LAG(x) OVER ({W}) AS before, x - before AS change FROM data ORDER BY t",
    "SELECT g, COUNT(*) AS k, LAG(SUM(x)) OVER (PARTITION BY id ORDER BY g) AS s "
    "FROM data GROUP BY id, g QUALIFY RANK() OVER (PARTITION BY id ORDER BY k DESC) = 1",
    "SELECT t FROM data WHERE id NOT IN (SELECT id FROM data WHERE g = 'a')",
    "SELECT t FROM data WHERE id IN (SELECT id FROM data GROUP BY id HAVING COUNT(*) > 2) OR n = 1",
    "SELECT t FROM data WHERE (id, t) IN (SELECT id, MAX(t) FROM data GROUP BY id)",
    "SELECT t, id IN (SELECT id FROM data WHERE n = 7) AS k FROM data",
    "SELECT t, g NOT IN (SELECT g FROM kinds) AS k FROM data",
    "SELECT t FROM data a WHERE EXISTS (SELECT 1 FROM kinds k WHERE k.g = a.g AND kind = 'two')",
    f"SELECT t FROM data a WHERE NOT EXISTS (SELECT * {OWN} AND g = 'a')",
    f"SELECT t, EXISTS (SELECT 1 {OWN} AND b.t > a.t AND b.g = a.g) AS k FROM data a",
    f"SELECT t, n IN (SELECT n {OWN} AND b.t < a.t) AS k FROM data a",
    f"SELECT t FROM data a WHERE day = (SELECT MIN(day) {OWN})",
    f"SELECT t, (SELECT COUNT(*) + 1 {OWN} AND b.x > a.x) AS k FROM data a",
    f"SELECT t, (SELECT g {OWN} AND b.t < a.t ORDER BY b.t DESC LIMIT 1) AS k FROM data a",
    *(
        f"SELECT g FROM (SELECT id, g FROM data WHERE n = 2 {word} "
        "SELECT id, g FROM data WHERE x > 1)"
        for word in ("UNION", "UNION ALL", "INTERSECT", "EXCEPT")
    ),
    "SELECT 'n' AS q, n AS v FROM data UNION ALL SELECT 'x', x FROM data",
    "SELECT q, v FROM data UNPIVOT (v FOR q IN (x, n AS other))",
    "SELECT q, v FROM data UNPIVOT INCLUDE NULLS (v FOR q IN (x, n))",
    "SELECT name, value FROM (UNPIVOT data ON x, n)",
    "SELECT g, UNNEST(tags[1:2]) AS tag FROM data",
    "SELECT tag FROM data CROSS JOIN UNNEST(STRING_SPLIT(g || ',z', ',')) AS u(tag)",
    "SELECT tag FROM data LEFT JOIN UNNEST(tags) AS u(tag) ON TRUE",
    "SELECT a.g, b.n FROM data a, data b WHERE a.id = b.id AND a.t < b.t",
    "SELECT a.t, b.n FROM data a LEFT JOIN data b ON a.id = b.id AND b.t > a.t AND a.g = 'a'",
    "SELECT a.t FROM data a ANTI JOIN data b ON a.id = b.id AND b.x > a.x",
    "SELECT t, kind FROM kinds k RIGHT JOIN data d ON k.g = d.g AND n > 1",
    "SELECT t, kind FROM data d LEFT JOIN kinds k ON k.g >= d.g",
    "SELECT t, kind FROM data d JOIN kinds k ON k.g >= d.g",
    "SELECT MAX(n) AS n, MIN(x) AS x FROM (SELECT id, n FROM data WHERE n = 7) "
    "FULL JOIN (SELECT id, x FROM data WHERE x = 10) USING (id) GROUP BY id",
    "SELECT q, v FROM data, LATERAL (VALUES ('n', n), ('x', x + 1)) AS l(q, v)",
    f"SELECT t FROM data a WHERE EXISTS (SELECT 1 {OWN} AND n = 7 LIMIT 1)",
    "SELECT least FROM data CROSS JOIN (VALUES (1), (2.5)) v(least) WHERE n >= least",
    "SELECT t FROM data WHERE (g, 'two') IN (SELECT g, kind FROM kinds) OR n = 1",
    "SELECT t FROM data WHERE (id, g, n) IN (SELECT id, g, n FROM data WHERE x > 3)",
    f"SELECT t, (SELECT t {OWN} ORDER BY 1 DESC LIMIT 1) AS k FROM data a",
    f"SELECT t, (SELECT -x AS n {OWN} ORDER BY n LIMIT 1) AS k FROM data a",
]


def columns(items):
    return ", ".join(f"{item} AS c{i}" for i, item in enumerate(items))


@pytest.mark.parametrize(
    "items", [pytest.param(x, marks=[pytest.mark.slow] * (i > 1)) for i, x in enumerate(WINDOWS)]
)
def test_windows(items):
    agree_on_rows(f"SELECT t, {columns(items)} FROM data")


@pytest.mark.slow
@pytest.mark.parametrize("items", AGGREGATES)
def test_aggregates(items):
    agree_on_rows(f"SELECT id + 0 AS who, {columns(items)} FROM data GROUP BY id")


@pytest.mark.slow
@pytest.mark.parametrize("select", SELECTS)
def test_subqueries(select):
    agree_on_rows(select)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k.g, kind, COUNT(id) AS c FROM kinds k LEFT JOIN data USING (g) GROUP BY 1, 2",
        "SELECT k.g, SUM(CASE WHEN n > 1 THEN 1 ELSE 0 END) AS c FROM kinds k LEFT JOIN data d "
        "ON d.g = k.g AND d.x > 0 WHERE kind = 'two' GROUP BY 1",
        "SELECT k, COUNT(id) AS c FROM generate_series(0, 8, 2) s(k) "
        "LEFT JOIN data ON n = k GROUP BY k",
        "SELECT CASE WHEN id IN (SELECT id FROM data WHERE n = 7) THEN 'y' ELSE 'n' END AS k, "
        "COUNT(*) AS c FROM data GROUP BY 1",
        "SELECT COUNT(*) FILTER (WHERE id IN (SELECT id FROM data WHERE n = 7)) AS c FROM data",
        "SELECT AVG(a) AS a, SUM(b) AS b, AVG(k) AS c FROM "
        "(SELECT MAX(n) AS a, SUM(n) AS b, COUNT(*) AS k FROM data GROUP BY id)",
    ],
)
def test_whole_queries(sql):
    agree(sql, empty_groups=True)


def test_the_first_row_of_each_person_is_charged_as_one():
    first = f"(SELECT *, ROW_NUMBER() OVER ({W}) AS k FROM data) WHERE k"
    for test, rows in (("= 1", 1), ("< 4", 3)):
        query = context(VISITS, PERSON).sql(f"SELECT COUNT(*) FROM {first} {test}", epsilon=1)
        assert query.summarize()["scale"].item() == rows


def test_a_subquery_keeps_the_bound_on_the_rows_that_it_tests():
    sql = f"""SELECT COUNT(*) FROM (SELECT id, MIN(t) AS t FROM data GROUP BY id) a
        WHERE EXISTS (SELECT 1 {OWN} AND b.t > a.t)"""
    assert context(VISITS, PERSON).sql(sql, epsilon=1).summarize()["scale"].item() == 1


def test_a_union_of_rows_is_charged_for_both_sides():
    sql = "SELECT COUNT(*) FROM (SELECT n FROM data UNION ALL SELECT n FROM data)"
    assert context(VISITS).sql(sql, epsilon=1).summarize()["scale"].item() == 2


def test_a_total_of_one_person_takes_its_bounds_from_the_limit_or_privately():
    sql = "SELECT AVG(s) FROM (SELECT SUM(n) AS s FROM data GROUP BY id)"
    assert private(sql, max_rows=3)._aggregate.statistics[0].bounds == (0, 21)
    assert private(sql, max_rows=None)._aggregate.statistics[0].auto_bounds


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("(SELECT RANK() OVER (PARTITION BY g ORDER BY x) FROM data)", 'identifier "id"'),
        ("(SELECT SUM(x) OVER (ORDER BY n RANGE 1 PRECEDING) FROM data)", 'identifier "id"'),
        ("(SELECT SUM(x) OVER () FROM data)", 'identifier "id"'),
        (f"(SELECT SUM(x) OVER ({W} GROUPS 1 PRECEDING) FROM data)", "ROWS BETWEEN"),
        (f"(SELECT SUM(x) OVER ({W} ROWS BETWEEN 1 FOLLOWING AND CURRENT ROW) FROM data)", "Swap"),
        (f"(SELECT MEDIAN(x) OVER ({W}) FROM data)", "moving window"),
        (f"(SELECT LAG(x, n) OVER ({W}) FROM data)", "whole number"),
        ("(SELECT LAG(x) OVER w FROM data)", 'no window "w"'),
        ("(SELECT FIRST(x) FROM data GROUP BY id)", "ORDER BY"),
        ("(SELECT DISTINCT ON (g) x FROM data)", "Add the identifier"),
        ("(SELECT g FROM data EXCEPT SELECT g FROM data)", "Select the identifier"),
        ("(SELECT g FROM data UNION ALL SELECT g FROM kinds)", "public"),
        ("data WHERE g IN (SELECT g FROM data WHERE n = 1)", "Tie it to the identifier"),
        ("data WHERE n IN (SELECT id FROM data)", "Tie it to the identifier"),
        ("data WHERE EXISTS (SELECT 1 FROM data WHERE id = 7)", "Tie it to the identifier"),
        ("data a WHERE EXISTS (SELECT 1 FROM data b WHERE b.id = a.id + 1)", "Tie it to the"),
        ("data a WHERE EXISTS (SELECT 1 FROM data b WHERE b.id = a.id OR b.n = 1)", "Tie it to"),
        ("data, UNNEST(tags[2:3]) u(tag)", r"tags\[1:5\]"),
        ("kinds LEFT JOIN data USING (g)", "COUNT would count the public rows"),
        ("kinds k LEFT JOIN data d ON k.g = d.g WHERE id IS NULL", "Move this condition"),
        ("generate_series(1, 1000000000) s(n) JOIN data USING (n)", "at most 100,000"),
        ("data WHERE (g, g) NOT IN (SELECT g, kind FROM kinds)", "NOT EXISTS"),
        ("data WHERE (id, g, n) NOT IN (SELECT id, g, n FROM data)", "NOT EXISTS"),
        (f"data a WHERE n = (SELECT n {OWN} ORDER BY 2 LIMIT 1)", "no item 2"),
        ("kinds SEMI JOIN data USING (g)", "Put the private table first"),
        ("kinds ANTI JOIN data USING (g)", "Put the private table first"),
        ("(SELECT 1 FROM kinds EXCEPT SELECT id FROM data)", "Put the private table first"),
    ],
)
def test_a_refusal_says_what_to_write(rows, words):
    with pytest.raises(dp.ReticentError, match=words):
        private(f"SELECT COUNT(*) FROM {rows}")


def test_a_pair_may_be_listed_where_either_side_lacks_its_value():
    rows = pl.DataFrame({"id": [1, 1, 2, 2, 2, 3], "n": [None, 5, 4, 5, None, None]})
    rows = rows.with_columns(listed=pl.Series([True, False, True, False, False, False]))
    test = "(n, id) IN (SELECT n, id FROM data WHERE listed)"
    counts = [f"COUNT(*) FILTER (WHERE {x})" for x in (test, f"NOT {test}", f"({test}) IS NULL")]
    query = opened(rows, max_rows=9).sql(f"SELECT {columns(counts)} FROM data")
    assert query.release().collect().rows() == [(1, 2, 3)]
