"""Exact values, where Spark's meaning is not DuckDB's or where DuckDB would fail."""

from datetime import date, datetime, timedelta
from math import e, inf, nan

import polars as pl
import pytest
from frontends.sql_adapter.sql_harness import new_york, run, run_on

LEAST = -(2**63)
DAY = date(2024, 1, 31)
MORNING = datetime(2024, 1, 31, 9, 30)

CASES = [
    ('v = "v"', ["v", "w", None], [True, False, None]),
    ("`V` + 1L -- a comment", [1], [2]),
    ("v <=> NULL", [1, None], [False, True]),
    ("v = -9223372036854775808", [LEAST, 0], [True, False]),
    ("v = '9007199254740993'", [2**53, 2**53 + 1], [False, True]),
    ("v > 9", ["10", " 8 ", "x"], [True, False, None]),
    ("v + v", ["1", "x"], [2.0, None]),
    ("1 / v", [0, 2], [None, 0.5]),
    ("5 % v", [0, LEAST, -3], [None, 5, 2]),
    ("v % 10", [LEAST], [-8]),
    ("v * 2", [2**62], [None]),
    ("v DIV 2", [7, -7, None], [3, -3, None]),
    ("PMOD(v, 3)", [-7, 7], [2, 1]),
    ("LOG(v)", [e, 0.0], [1.0, None]),
    ("SQRT(v)", [4, -1], [2.0, None]),
    ("FLOOR(v)", [-0.5, inf], [-1, None]),
    ("ISNAN(v)", [nan, 1.0, None], [True, False, False]),
    ("ISNAN(GREATEST(v, 1))", [nan, None], [True, False]),
    ("ISNULL(v) OR NOT ISNOTNULL(v)", [1, None], [False, True]),
    ("NVL2(v, NVL(v, 0), -1)", [1, None], [1, -1]),
    ("CAST(v AS INT)", [2.7, -2.7, 3e9, nan], [2, -2, None, None]),
    ("CAST(v AS BOOLEAN)", [" Yes", "0", "maybe"], [True, False, None]),
    ("CAST(v AS DECIMAL(3, 1))", [1.25, 99.99], [1.3, None]),
    (r"v LIKE 'a\_b'", ["a_b", "axb"], [True, False]),
    (r"v RLIKE '^\\d+$'", ["12", "a1", None], [True, False, None]),
    (r"v NOT RLIKE r'\d'", ["a1", "a"], [False, True]),
    ("TRIM(v)", [" \ta "], ["\ta"]),
    ("BTRIM(v, 'xy')", ["xyayx"], ["a"]),
    ("SUBSTRING('spark', v, 2)", [0, 1, -1, -6, 9, None], ["sp", "sp", "k", "s", "", None]),
    ("SUBSTRING('spark', 2, v)", [-1, 0, None], ["", "", None]),
    ("LEFT('spark', v) || RIGHT('spark', v)", [-1, 1, None], ["", "sk", None]),
    ("CONCAT('a', v)", [1, None], ["a1", None]),
    ("REPLACE(v, '.')", ["a.b"], ["ab"]),
    ("STARTSWITH(v, 'a') AND ENDSWITH(v, 'c')", ["abc", "ab"], [True, False]),
    (r"SPLIT(v, '\\.')", ["a.b.", None], [["a", "b", ""], None]),
    ("SPLIT(v, '[,:] *')", ["a, b:c"], [["a", "b", "c"]]),
    ("SIZE(SPLIT(v, ','))", ["a,b", "", None], [2, 1, None]),
    ("ARRAY_CONTAINS(v, 1)", [[1, None], [2, None], [2], None], [True, None, False, None]),
    ("ARRAY_CONTAINS(v, NULL)", [[1, None]], [None]),
    ("TO_DATE(v)", ["2024-1-31", "2024-01-31T09:30", "2024-02-30"], [DAY, DAY, None]),
    ("TO_DATE(v, 'dd/MM/yyyy')", ["31/01/2024", "x"], [DAY, None]),
    ("TO_DATE(v, 'yyyyMMdd')", [20240131], [DAY]),
    ("TO_TIMESTAMP(v, \"yyyy-MM-dd'T'HH:mm\")", ["2024-01-31T09:30"], [MORNING]),
    ("TO_TIMESTAMP(v)", ["2024-01-31 09:30", "2024-01-31T10:30:00+01:00"], [MORNING, MORNING]),
    ("YEAR(v)", ["2024-01-31", "x"], [2024, None]),
    ("DAYOFWEEK(v)", [date(2024, 1, 28), date(2024, 1, 27)], [1, 7]),
    ("DATEDIFF(v, '2024-1-1')", [MORNING, None], [30, None]),
    ("DATE_ADD(DATE '2024-01-30', v)", [1, 10**9, None], [DAY, None, None]),
    ("DATE_SUB(v, 30)", [MORNING], [date(2024, 1, 1)]),
    ("ADD_MONTHS(v, 1)", [DAY], [date(2024, 2, 29)]),
    ("v - INTERVAL 1 YEAR 1 DAY", [DAY], [date(2023, 1, 30)]),
    ("v + INTERVAL -1 WEEK", [DAY], [date(2024, 1, 24)]),
    ("v - DATE '2024-01-30'", [DAY], [timedelta(days=1)]),
    ("DATE_TRUNC('MM', v)", [DAY], [datetime(2024, 1, 1)]),
    ("TRUNC(v, 'year')", [MORNING], [date(2024, 1, 1)]),
    ("v < '2024-01-31 09:30'", [DAY], [True]),
    ("CAST(v AS DATE)", new_york(2024, 2, 1, 2), [DAY]),
    ("v = '2024-01-31 21:00'", new_york(2024, 2, 1, 2), [True]),
    ("v = TIMESTAMP '2024-02-01 02:00:00Z'", new_york(2024, 2, 1, 2), [True]),
    ("v < DATE '2024-02-01'", new_york(2024, 2, 1, 2), [True]),
]


@pytest.mark.parametrize(("text", "values", "expected"), CASES, ids=[case[0] for case in CASES])
def test_values_and_types(text, values, expected):
    assert repr(run_on(text, values)) == repr(expected)


def test_an_exact_name_wins():
    assert run("age - AGE", pl.DataFrame({"age": [3], "AGE": [1]})) == [2]


def test_long_flat_conditions():
    assert run_on(" OR ".join(f"v = {n}" for n in range(200)), [199, 200]) == [True, False]
    assert run_on(f"v IN {tuple(range(2000))}", [1999, 2000]) == [True, False]
