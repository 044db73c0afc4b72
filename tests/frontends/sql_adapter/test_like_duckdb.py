"""DuckDB is the oracle wherever it means what the dialect means."""

import pytest
import sqlglot
from frontends.sql_adapter.sql_harness import TABLE, evaluate, oracle, run, schema_of

from reticent.core.errors import InvalidInputError
from reticent.frontends.sql_adapter import Scope, translate_node

SHARED = """
1; -1.5e0; 'a'; TRUE; FALSE; NULL; DATE '2024-02-29'; TIMESTAMP '2024-02-29 01:02:03.5'
i + j * 2 - 1; -i; i / j; x / 4; i % j; i % 4; i % -4; x % 2; MOD(i, j); i + NULL
i = j; i <> 7; i != 7; i < x; i <= j; i > '3'; '7' = i; x >= '2.5'; p = 'true'; s < 'b'
e = 'low'; e < 'low'; e > 'k'; e IN ('low', 'none'); GREATEST(e, 'j'); e || '!'
i IS DISTINCT FROM j; p IS NOT DISTINCT FROM q; i IS NOT DISTINCT FROM NULL
p AND q; p OR q; NOT p; NOT p AND q OR i > 0; p AND NULL; (i > 1) IS TRUE
i IS NULL; i IS NOT NULL; p IS TRUE; p IS NOT TRUE; p IS FALSE; p IS NOT FALSE
i BETWEEN 0 AND 7; i NOT BETWEEN j AND 7; i BETWEEN NULL AND 3; i BETWEEN '0' AND '7'
i IN (7, -7); i IN (7, NULL); i NOT IN (7, NULL); i NOT IN (7, 0); i IN (j, 25, 0.5)
i IN ('7', 0); s IN ('blue', ''); d IN ('2024-01-31', DATE '2020-02-29'); NULL IN (1)
s LIKE 'b%'; s LIKE '%_z'; s NOT LIKE '____'; s ILIKE '%RED%'; s LIKE 'b.ue'; s LIKE ''
s LIKE '%!_%!%_' ESCAPE '!'; s NOT ILIKE 'A!_%' ESCAPE '!'; s LIKE NULL; s LIKE 'é'
CASE WHEN p THEN i WHEN q THEN j END; CASE i WHEN 7 THEN 'a' WHEN NULL THEN 'b' ELSE s END
IF(p, i, x); COALESCE(i, j, 0); IFNULL(s, 'none'); NULLIF(i, 7); NULLIF(j, i)
LEAST(i, j, 2); GREATEST(i, x); LEAST(s, n); GREATEST(d, DATE '2024-01-01')
CAST(i AS DOUBLE); CAST(i AS STRING); CAST(p AS INT); CAST(i AS BOOLEAN); CAST(d AS STRING)
TRY_CAST(n AS INT); TRY_CAST(n AS DOUBLE); TRY_CAST(i * 10 AS TINYINT); CAST(t AS STRING)
CAST(t AS DATE); CAST(d AS TIMESTAMP); TRY_CAST('x' AS DATE); TRY_CAST('x' AS INT)
CAST(CAST(t AS STRING) AS TIMESTAMP); CAST(CAST(t AS STRING) AS DATE); CAST(NULL AS DATE)
ABS(i); SIGN(x); ROUND(x); ROUND(x, 2); ROUND(x, -2); ROUND(i, -1); FLOOR(x); CEIL(x)
LN(ABS(x)); LOG10(ABS(x)); LOG(2, ABS(x)); EXP(j); SQRT(ABS(i)); POW(2, j); POWER(x, 2)
LENGTH(s); LOWER(s); UPPER(s); TRIM(s); LTRIM(s); RTRIM(s); TRIM(LEADING 'b' FROM s)
SUBSTRING(s, 2); SUBSTRING(s, 2, 2); SUBSTRING(s, -2, 1); SUBSTRING(s, j, 2)
SUBSTRING(s FROM 1 FOR 3); SUBSTRING(s, 1, ABS(j)); LEFT(s, 2); RIGHT(s, ABS(j))
s || n; s || i; CONCAT_WS('-', s, i); REPLACE(s, 'e', '$1'); REPLACE(s, '', 'x')
CONTAINS(s, '%'); STARTS_WITH(s, 'b'); ENDS_WITH(s, 'e')
YEAR(d); QUARTER(d); MONTH(t); DAY(t); DAYOFYEAR(d); WEEKOFYEAR(d); HOUR(t); MINUTE(t); HOUR(d)
SECOND(t); EXTRACT(YEAR FROM d); EXTRACT(HOUR FROM t); DATE_PART('month', d)
DATE_TRUNC('year', t); DATE_TRUNC('quarter', t); DATE_TRUNC('week', t); DATE_TRUNC('hour', t)
d >= '2024-01-31'; t < '2024-01-31 09:30:00'; t > d; d + 1; 1 + d; d - CAST(j AS INT)
t + INTERVAL 1 MONTH; t - INTERVAL '2' YEAR; INTERVAL 90 MINUTES + t; d + INTERVAL 1 HOUR
t + INTERVAL '1 month 2 days'; t - TIMESTAMP '2024-01-01' > INTERVAL 30 DAYS
"""

DUCKDB_ONLY = """
CAST(x AS INT); DAYOFWEEK(d); ISNAN(x); d - DATE '2024-01-01'; LEFT(s, -1); RIGHT(s, -1)
SUBSTRING(s, 0, 2); CONCAT(s, n); LOG(ABS(x)); STRING_SPLIT(s, '_'); "S" LIKE 'a\\_%'; i // 2
"""


def cases(listing):
    return [case.strip() for line in listing.strip().splitlines() for case in line.split(";")]


def assert_same(actual, expected):
    close = [pytest.approx(each) if isinstance(each, float) else each for each in expected]
    assert actual == close


@pytest.mark.parametrize("text", cases(SHARED))
def test_spark_text(text):
    assert_same(run(text), oracle(text))


@pytest.mark.parametrize("text", cases(DUCKDB_ONLY))
def test_the_walker_follows_another_dialect(text):
    node = sqlglot.parse_one(text, read="duckdb")
    assert_same(evaluate(translate_node(node, Scope(schema_of(TABLE)))), oracle(text))


def test_qualified_columns():
    scope = Scope(schema_of(TABLE), tables={"a": {"id": "i"}, "b": {"id": "j"}})
    assert evaluate(translate_node(sqlglot.parse_one("A.ID - b.id"), scope)) == oracle("i - j")
    with pytest.raises(InvalidInputError, match='no column "x"'):
        translate_node(sqlglot.parse_one("a.x"), scope)
