"""Other dialects' spellings of clauses and aggregates give DuckDB's answers."""

import time

import pytest
from frontends.sql.clinic import answer, oracle

from reticent.core.errors import InvalidInputError
from reticent.frontends.sql.parsing import parse_statement

BOUNDS = {"minutes": (0, 100), "cost": (0, 20), "floor": (1, 2)}
BY_WARD = "SELECT ward, COUNT(*) FROM visits GROUP BY ward ORDER BY ward"
BY_FLOOR = "ON floor IN (1, 2) USING"

# Each has one plain spelling, with the same tree.
ALIKE = {
    "SELECT main.public.t.x, public.t.* FROM main.public.t": "SELECT t.x, t.* FROM t",
    "SELECT `a b`, '`' FROM `t` -- `": """SELECT "a b", '`' FROM "t" """,
    "SELECT 1 LIMIT 2, 3": "SELECT 1 LIMIT 3 OFFSET 2",
    "SELECT 1 OFFSET 2 ROWS FETCH NEXT 3 ROWS ONLY": "SELECT 1 LIMIT 3 OFFSET 2",
    "SELECT 1 FETCH FIRST ROW ONLY": "SELECT 1 LIMIT 1",
    "SELECT 1 LIMIT ALL": "SELECT 1",
    "FROM t SELECT x": "SELECT x FROM t",
    "SELECT 1 GROUP BY a, f(b, c) WITH ROLLUP": "SELECT 1 GROUP BY ROLLUP (a, f(b, c))",
    "SELECT PERCENTILE_CONT(0.9) WITHIN GROUP (ORDER BY x)": "SELECT QUANTILE_CONT(x, 0.9)",
    "SELECT PERCENTILE_DISC(0.9, 0, 5) WITHIN GROUP (ORDER BY x DESC) FILTER (WHERE p)": (
        "SELECT QUANTILE_DISC(x, 0.1, 0, 5) FILTER (WHERE p)"
    ),
    "SELECT APPROX_QUANTILE(x, 0.5), std(x), STDEV(x)": (
        "SELECT QUANTILE(x, 0.5), STDDEV_POP(x), STDDEV_SAMP(x)"
    ),
    "SELECT APPROX_COUNT_DISTINCT(x), COUNT()": "SELECT COUNT(DISTINCT x), COUNT(*)",
    "SELECT COUNTIF(p) OVER (ORDER BY t)": "SELECT COUNT(*) FILTER (WHERE p) OVER (ORDER BY t)",
    "SELECT x /* sqlglot.meta start=no */": "SELECT x",
}

# Where => follows, DuckDB is given what comes after it.
ANSWERED = [
    f"{BY_WARD} LIMIT 1, 2 => {BY_WARD} LIMIT 2 OFFSET 1",
    "SELECT COUNT_IF(minutes > 50 OR urgent) FILTER (WHERE floor = 1 OR cost > 2) FROM main.visits",
    "SELECT COUNT(DISTINCT (code, minutes)) FROM visits",
    "SELECT COUNT(DISTINCT floor, minutes) FROM visits"
    " => SELECT COUNT(DISTINCT floor * 1000 + minutes) FROM visits",
    "SELECT GEOMEAN(floor), GEOMEAN(cost, 0.1, 30) FROM visits"
    " => SELECT GEOMEAN(floor), GEOMEAN(cost) FROM visits",
    *(
        f"SELECT REGR_{name}(cost, minutes) FILTER (WHERE floor = 1) FROM visits"
        for name in ("SLOPE", "INTERCEPT", "R2", "COUNT", "AVGX", "AVGY", "SXX", "SYY", "SXY")
    ),
    "SELECT ward, COUNT(*) FROM visits GROUP BY ward WITH ROLLUP ORDER BY 1"
    " => SELECT ward, COUNT(*) FROM visits GROUP BY ROLLUP (ward) ORDER BY 1",
    f"PIVOT visits {BY_FLOOR} AVG(cost) AS c, COUNT(*) AS n GROUP BY ward ORDER BY ward DESC",
    f"WITH v AS (SELECT ward, floor, cost FROM visits) PIVOT v {BY_FLOOR} SUM(cost) GROUP BY ward"
    " ORDER BY 1",
    "SELECT * FROM (SELECT ward, floor, cost FROM visits)"
    " PIVOT (SUM(cost) FOR ward IN ('A' AS a, 'B')) ORDER BY floor",
    "SELECT floor, a - b FROM visits PIVOT (SUM(cost) FOR ward IN ('A', 'B') GROUP BY floor)"
    " ORDER BY 1",
    "SELECT (day + INTERVAL (floor) HOUR)::TIME AS t, COUNT(*) FROM visits GROUP BY t"
    " USING KEYS [TIME '01:00', '02:00']  ORDER BY t",
]

REFUSED = {
    "SELECT `x FROM visits": "closing backtick",
    "SELECT SUM(0.5) WITHIN GROUP (ORDER BY cost) FROM visits": "after a percentile",
    "SELECT PERCENTILE_CONT(floor) WITHIN GROUP (ORDER BY cost DESC) FROM visits": "from 0 to 1",
    "SELECT COUNT_IF() FROM visits": r"COUNT_IF\(x > 0\)",
    "SELECT GEOMEAN(cost, 0, 5) FROM visits": "positive constants",
    "SELECT REGR_SLOPE(cost, floor) OVER () FROM visits": "cannot take OVER",
    "PIVOT visits ON ward USING COUNT(*) GROUP BY floor": "values listed",
    f"PIVOT visits {BY_FLOOR} COUNT(*)": "Add GROUP BY",
    "SELECT " + "REGR_SLOPE(1, " * 20 + "1" + ")" * 20: "holds another aggregate",
    "PIVOT visits ON " + ", ".join(["floor IN (1, 2)"] * 40) + " GROUP BY ward": "at most 500",
}


@pytest.mark.parametrize(("other", "plain"), ALIKE.items())
def test_a_spelling_has_the_plain_tree(other, plain):
    assert parse_statement(other).sql() == parse_statement(plain).sql()


@pytest.mark.thorough
@pytest.mark.parametrize("case", ANSWERED)
def test_the_answer_is_duckdbs(case):
    ours, _, theirs = case.partition(" => ")
    assert answer(ours, bounds=BOUNDS, keys={"ward": tuple("ABC")}).rows() == [
        tuple(pytest.approx(x, rel=1e-5) if isinstance(x, float) else x for x in row)
        for row in oracle(theirs or ours)
    ]


def test_a_pivot_names_its_columns_for_values_and_aggregates():
    pivot = f"PIVOT visits {BY_FLOOR} AVG(cost) AS c, COUNT(*) GROUP BY ward"
    assert answer(pivot, bounds=BOUNDS).columns == ["ward", "1_c", "1_count", "2_c", "2_count"]


def test_each_group_by_has_its_own_keys():
    select = "SELECT a FROM t GROUP BY a USING KEYS ['{}']"
    text = f"SELECT * FROM ({select} HAVING p UNION ALL {select}) GROUP BY 1 USING KEYS k LIMIT 1"
    outer = parse_statement(text.format("x", "y"))
    union = outer.args["from_"].this.this
    keys = [each.args["group"].meta["keys"].sql("duckdb") for each in (outer, *union.flatten())]
    assert keys == ["k", "['x']", "['y']"]


@pytest.mark.parametrize(("text", "words"), REFUSED.items(), ids=list(REFUSED.values()))
def test_refused_quickly(text, words):
    start = time.process_time()
    with pytest.raises(InvalidInputError, match=words):
        answer(text, bounds=BOUNDS)
    assert time.process_time() - start < 3
