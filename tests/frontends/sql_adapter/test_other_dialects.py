"""The functions of whole queries, against DuckDB. PostgreSQL's and MySQL's have a translation."""

import pytest
from frontends.sql_adapter.sql_harness import TABLE, evaluate, oracle, run, schema_of
from frontends.sql_adapter.test_like_duckdb import assert_same, cases

from reticent.core.errors import InvalidInputError
from reticent.frontends.sql.parsing import parse_statement
from reticent.frontends.sql_adapter import Scope, duckdb, translate_node

# Where => follows, DuckDB is given what comes after it.
SAME = r"""
STRFTIME(t, '%Y-%m-%d %H:%M:%S'); STRFTIME(d, '%a %A %b %B %y %j'); STRFTIME('%-d/%-m', d)
STRFTIME(t, '%I:%M %p %f %g %%'); STRFTIME(d, '%G-W%V-%u %w %U %W'); DAYNAME(t); MONTHNAME(d)
TO_CHAR(t, 'YYYY-MM-DD HH24:MI:SS') => STRFTIME(t, '%Y-%m-%d %H:%M:%S')
TO_CHAR(d, 'Mon yyyy') => STRFTIME(d, '%b %Y'); TO_CHAR(d, 'DY') => UPPER(STRFTIME(d, '%a'))
TO_CHAR(d, 'Day') => RPAD(DAYNAME(d), 9, ' '); TO_CHAR(d, 'FMMonth FMDD') => STRFTIME(d, '%B %-d')
TO_CHAR(d, 'YYYY-"Q"Q') => YEAR(d) || '-Q' || QUARTER(d)
TO_CHAR(d, 'D') => (DAYOFWEEK(d) + 1)::TEXT
TO_CHAR(t, 'IYYY-IW HH12 am%') => LOWER(STRFTIME(t, '%G-%V %I %p%%'))
DATE_FORMAT(t, '%W %M %e, %H:%i:%s') => STRFTIME(t, '%A %B %-d, %H:%M:%S')
DATE_FORMAT(t, '%x-%v %r') => STRFTIME(t, '%G-%V %I:%M:%S %p')
TO_DATE(STRFTIME(d, '%d %b %Y'), 'DD Mon YYYY') => d
STR_TO_DATE('9/3/2024', '%e/%c/%Y') => DATE '2024-03-09'
TO_TIMESTAMP('2024-03-09 17:05', 'YYYY-MM-DD HH24:MI') => TIMESTAMP '2024-03-09 17:05'
EXTRACT(EPOCH FROM t); EPOCH(d); EPOCH(t - TIMESTAMP '2020-01-01'); EPOCH_MS(t); EPOCH_US(t)
EPOCH_MS(i * 100000); FROM_UNIXTIME(i) => EPOCH_MS(i * 1000); UNIX_TIMESTAMP(d) => EPOCH(d)
TO_TIMESTAMP(x) AT TIME ZONE 'UTC' => MAKE_TIMESTAMP((x * 1e6)::BIGINT); EXTRACT(ISODOW FROM d)
EXTRACT(ISOYEAR FROM d); DECADE(d); YEARWEEK(d); DATEPART('years', d); EXTRACT(MILLISECONDS FROM t)
DATE_PART('microsecond', t); DATEPART(month, d) => MONTH(d)
EXTRACT(DAY FROM t - TIMESTAMP '2022-01-01 05:00'); HOUR(t - TIMESTAMP '2022-01-01 05:10')
DATE_PART('year', AGE(DATE '2024-02-28', d))
EXTRACT(MONTH FROM AGE(t, TIMESTAMP '2022-03-31 09:00'))
TIMESTAMPDIFF(YEAR, d, '2024-02-28') => YEAR(AGE(DATE '2024-02-28', d))
TIMESTAMPDIFF(HOUR, d, t) => DATE_SUB('hour', d::TIMESTAMP, t)
DATE_SUB('month', d, DATE '2024-02-29'); DATE_SUB('quarter', t, TIMESTAMP '2021-04-30 12:00')
DATE_SUB('week', d, DATE '2022-01-01'); DATE_DIFF('hour', t, TIMESTAMP '2024-01-01 05:10')
DATE_DIFF('week', d, DATE '2024-01-03')
DATEDIFF(minute, d, t) => DATE_DIFF('minute', d::TIMESTAMP, t)
DATE_DIFF('seconds', d::TIMESTAMP, t); DATEDIFF('2024-04-30', t) => DATE '2024-04-30' - t::DATE
DATE_SUB(t, INTERVAL 2 MONTH) => t - INTERVAL 2 MONTH
DATE_ADD(t, INTERVAL j DAY) => t + INTERVAL (j) DAY; t - INTERVAL (i) HOUR; SUBDATE(d, 3) => d - 3
DATEADD(month, -1, t) => t - INTERVAL 1 MONTH; TIMESTAMPADD(MINUTE, i, t) => t + INTERVAL (i) MINUTE
t + j * INTERVAL '1 day'; t - '2 hours'::INTERVAL; t + INTERVAL '1 hr 30 mins'
DATE_TRUNC('hours', t); DATE(t); TIMESTAMP(d) => d::TIMESTAMP; LAST_DAY(t)
MAKE_DATE(2020 + i, 2, 28); MAKE_TIME(9, ABS(j), 1.5); MAKE_TIMESTAMP(2020, ABS(j), 1, 2, 3, 4.25)
TIME_BUCKET(INTERVAL 15 MINUTE, t); TIME_BUCKET(INTERVAL 2 WEEK, d)
TIME_BUCKET(INTERVAL 7 MONTH, d)
DATE_BIN('5 hours', t, '2001-01-01') => TIME_BUCKET(INTERVAL 5 HOUR, t, TIMESTAMP '2001-01-01')
t AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo' => t + INTERVAL 9 HOUR
CONVERT_TZ(t, '+00:00', '-05:30') => t - INTERVAL 330 MINUTE
CONVERT_TZ(t, 'Asia/Tokyo', 'UTC') => t - INTERVAL 9 HOUR; t::TIME; TIME(t) => t::TIME
t::TIME >= '9:30'; t::TIME BETWEEN TIME '02:30' AND '17:00'; HOUR(t::TIME); t::TIME::TEXT
t::TIME::TEXT::TIME; t::TIME + INTERVAL 5 HOUR; d + t::TIME; t::TIME IN ('09:30', '00:00')
EPOCH(t::TIME); TO_CHAR(t::TIME, 'HH24:MI') => STRFTIME(t, '%H:%M')
DATE_DIFF('hour', TIME '01:00', t::TIME)
WIDTH_BUCKET(i, 0, 25, 5) => CASE WHEN i < 0 THEN 0 ELSE i // 5 + 1 END
WIDTH_BUCKET(x, 2.5, -2.5, 2) => 3 - (x > -2.5)::INT - (x > 0)::INT - (x > 2.5)::INT; TRUNC(x)
TRUNCATE(x, 2) => TRUNC(x * 100) / 100; TRUNCATE(i, -1) => i // 10 * 10; ROUND_EVEN(x, 0)
CBRT(i * i * i); CBRT(x); PI(); RADIANS(x); DEGREES(x); ISFINITE(x); ISINF(x)
SAFE_DIVIDE(i, j) => i / j; i DIV 2 => i // 2; CAST(ABS(i) AS UNSIGNED) => ABS(i); i::HUGEINT
IFF(p, 1, 2) => IF(p, 1, 2); ISNULL(i, 0) => COALESCE(i, 0); NVL(s, '?') => COALESCE(s, '?')
(i, j) IN ((7, 3), (0, -2)); (i, s) = (7, 'blue') => i = 7 AND s = 'blue'
REGEXP_EXTRACT(s, '[a-z]+'); REGEXP_EXTRACT(s, '(R)(e)', 2, 'i')
REGEXP_SUBSTR(s, 'e.') => NULLIF(REGEXP_EXTRACT(s, 'e.'), '')
REGEXP_REPLACE(s, '([a-e])', '<\1$1>'); REGEXP_REPLACE(s, '[b-r]', '', 'gi')
REGEXP_MATCHES(s, 'red', 'i'); REGEXP_LIKE(s, '^b') => s LIKE 'b%'; s ~* 'RED' => s ILIKE '%red%'
s NOT REGEXP '^b' => s NOT LIKE 'b%'; REGEXP_FULL_MATCH(s, 'b|blue'); s SIMILAR TO 'b.*'
s SIMILAR TO '%(ue|c)' => REGEXP_MATCHES(s, '(ue|c)$')
REGEXP_COUNT(s, '[a-e]') => LEN(REGEXP_EXTRACT_ALL(s, '[a-e]'))
SUBSTRING(s FROM '_(.)') => NULLIF(REGEXP_EXTRACT(s, '_(.)', 1), '')
s ILIKE ANY (ARRAY['b%', '%red%']) => s ILIKE 'b%' OR s ILIKE '%red%'
s NOT LIKE ALL (ARRAY['b%', 'a%']) => s NOT LIKE 'b%' AND s NOT LIKE 'a%'; SPLIT_PART(s, '_', 2)
SPLIT_PART(s, 'e', -1); SPLIT_PART(s, 'e', -2); SUBSTRING_INDEX(s, '_', 1) => SPLIT_PART(s, '_', 1)
SUBSTRING_INDEX('a.b.' || s, '.', -2) => 'b.' || s; SUBSTRING_INDEX(s || '..z', '.', 2) => s || '.'
POSITION('e' IN s); STRPOS(s, ''); INSTR(s, '%'); LOCATE('z', s) => INSTR(s, 'z')
MID(s, 2, 2) => SUBSTR(s, 2, 2); LPAD(i::TEXT, 3, '0'); LPAD(s, 2, '*'); RPAD(s, 8, 'ab')
PREFIX(s, 'b'); SUFFIX(s, 'e'); LEN(STRING_SPLIT(s, 'e')); ARRAY_LENGTH(STRING_TO_ARRAY(s, 'e'), 1)
STRING_SPLIT(s, 'e')[2]; (STRING_SPLIT(s, 'e'))[-1]; LIST_EXTRACT(STRING_SPLIT(s, '_'), -2)
LIST_FIRST(STRING_SPLIT(s, 'e')); i = ANY(ARRAY[7, 0]); i <> ALL(ARRAY[7, NULL]); i > ALL([0, j])
i IN [7, 25]; LIST_CONTAINS([7, 0], i)
'a' = ANY(STRING_SPLIT(s, '_')) => LIST_CONTAINS(STRING_SPLIT(s, '_'), 'a')
'a' IN STRING_SPLIT(s, '_'); STRING_SPLIT(s, '_') && ['a', 'blue']
STRING_SPLIT(s, '_') @> ARRAY['a', 'b%c']; CONTAINS(STRING_SPLIT(s, '_'), 'a')
ARRAY_TO_STRING(STRING_SPLIT(s, '_'), '+'); s LIKE '%' || 'e' || '%'; i & 13
DATE_TRUNC('decade', t)
DECODE(i, 7, 'a', NULL, 'b', s) => CASE WHEN i = 7 THEN 'a' WHEN i IS NULL THEN 'b' ELSE s END
FIELD(i, 0, 7) => CASE i WHEN 0 THEN 1 WHEN 7 THEN 2 ELSE 0 END
TRY_STRPTIME(n || ' 2020', '%m %Y') IS NULL OR n = ' 12 '
FIND_IN_SET(e, 'high,low') => CASE e WHEN 'high' THEN 1 WHEN 'low' THEN 2 WHEN 'mid' THEN 0 END
s NOT LIKE ANY (ARRAY['b%', '%e%']) => s NOT LIKE 'b%' OR s NOT LIKE '%e%'
NOT s LIKE ANY (ARRAY['b%', 'a%']) => NOT (s LIKE 'b%' OR s LIKE 'a%'); i = ANY(ARRAY[-7])
"""

IN_SPARK = r"""
DATE_FORMAT(t, 'yyyy-MM EEE') => STRFTIME(t, '%Y-%m %a'); SPLIT(s, 'e')[0] => SPLIT_PART(s, 'e', 1)
REGEXP_EXTRACT(s, '(.)e') => REGEXP_EXTRACT(s, '(.)e', 1)
ELEMENT_AT(SPLIT(s, 'e'), -1) => SPLIT_PART(s, 'e', -1)
REGEXP_REPLACE(s, '([a-e])', '$1\\$') => REGEXP_REPLACE(s, '([a-e])', '\1$', 'g'); LAST_DAY(d)
TIMESTAMPDIFF(DAY, d, t) => DATE_SUB('day', d::TIMESTAMP, t); LPAD(s, 6, '.'); INSTR(s, 'e')
DATEADD(d, 3) => d + 3
"""

REFUSED = {
    "TO_CHAR(x, '999')": "ROUND",
    "TO_CHAR(d, 'YYYY-WW')": 'cannot use "WW"',
    "DATE_FORMAT(d, '%Y-%u')": "cannot use %u",
    "DATE_FORMAT(d, 'yyyy')": "'%Y-%m-%d",
    "STRFTIME(d, '%Z')": "cannot print %Z",
    "AGE(d)": "EXTRACT(YEAR FROM AGE",
    "EXTRACT(DAY FROM AGE(t, d))": "DATE_DIFF",
    "EXTRACT(DAY FROM d - d)": "number of days",
    "TIMESTAMPDIFF(EON, d, t)": "YEAR, QUARTER",
    "d + INTERVAL (i) MONTH": "must be a constant",
    "TIME_BUCKET(INTERVAL 0 DAY, t)": "needs a width",
    "t AT TIME ZONE 'Mars'": "no time zone",
    "t::TIME > '25:00'": "not a time of day",
    "t::TIME > t": "CAST",
    "WIDTH_BUCKET(x, 1, 1, 5)": "different bounds",
    "WIDTH_BUCKET(x, 0, i, 5)": "constant number",
    "LPAD(s, 1000000, 'x')": "0 to 1,000",
    "SUBSTRING_INDEX(s, '.', 0)": "1 to 100",
    "REGEXP_REPLACE(s, 'a', 'b', 'x')": "flags",
    "s[1]": "SUBSTRING",
    "STRING_SPLIT(s, ',')[0]": "counts from 1",
    "STRING_SPLIT(s, ',')[1:2]": "one position",
    "s > ANY(STRING_SPLIT(s, ','))": "written out",
    "i = ANY([])": "empty",
    "(i, j) IN ((1, 2, 3))": "differ in length",
    "t - t > '1 hour'": "INTERVAL '6 hours'",
    "x & 1": "flags & 4",
    "DECODE(i, 1)": "DECODE(x, 1",
    "FIELD(i)": "missing an argument",
    "INITCAP(s)": "UPPER(LEFT",
}


def in_a_query(text):
    (node,) = parse_statement(f"SELECT {text}").expressions
    return evaluate(translate_node(node, Scope(schema_of(TABLE), rules=duckdb.RULES)))


@pytest.mark.thorough
@pytest.mark.parametrize("case", cases(SAME.replace("\n    =>", " =>")))
def test_the_value_is_duckdbs(case):
    ours, _, theirs = case.partition(" => ")
    assert_same(in_a_query(ours), oracle(theirs or ours))


@pytest.mark.parametrize("case", cases(IN_SPARK))
def test_sparks_conventions(case):
    ours, _, theirs = case.partition(" => ")
    assert_same(run(ours), oracle(theirs or ours))


@pytest.mark.parametrize(("text", "words"), REFUSED.items())
def test_a_refusal_names_a_fix(text, words):
    with pytest.raises(InvalidInputError) as caught:
        in_a_query(text)
    assert words in str(caught.value)
    assert "\n" in str(caught.value)
    assert "pl." not in str(caught.value)
