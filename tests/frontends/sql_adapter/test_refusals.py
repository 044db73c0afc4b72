"""What is refused, and what the refusal says."""

import logging

import pytest
import sqlglot
from frontends.sql_adapter.sql_harness import TABLE, schema_of

from reticent.core.errors import InvalidInputError
from reticent.core.plan.types import INT
from reticent.frontends.sql_adapter import Scope, translate_node, translate_sql

SCHEMA = {**schema_of(TABLE), "age": INT, "AGE": INT}

REFUSED = [
    ("i IN (SELECT 1)", "subquery"),
    ("SUM(i) > 1", "SUM is an aggregate"),
    ("COUNT(*)", "COUNT is an aggregate"),
    ("LAG(i) OVER (ORDER BY j)", "window"),
    ("rand() < 0.5", "RAND is random"),
    ("d < current_date", "CURRENT_DATE changes"),
    ("t < now()", "changes from run to run"),
    ("my_udf(i)", "MY_UDF is not supported"),
    ("get_json_object(s, '$[')", "is not supported"),
    ("i > 1; i < 2", "several statements"),
    ("SHOW TABLES", "syntax error"),
    ("", "empty"),
    ("-- nothing", "empty"),
    (None, "must be text, not NoneType"),
    (b"i > 1", "must be text, not bytes"),
    ("i > 1 j", "line 1, column 7"),
    ("i > 1 AND\n  j = ) 2", "line 2, column 7"),
    ("s = 'open", "column 5"),
    ("s IN ('a' 'b')", "Put a comma"),
    ("i IN (1,, 2)", "column 9"),
    ("i IN ()", "missing an argument"),
    ("Age", "could mean any of"),
    ("agee", "Did you mean"),
    ("people.i", 'no table "people"'),
    ("a.b.i", 'argument "db"'),
    ("i = ?", "parameter"),
    ("i > 'many'", "not a number"),
    ("d > '31/01/2024'", "not a date"),
    ("DATE '2024-02-30'", "not a date"),
    ("i AND p", "Compare it with something, as in age > 17"),
    ("d = 1", "CAST"),
    ("YEAR(i)", "date or a timestamp"),
    ("t + 1", "INTERVAL"),
    ("CAST(d AS INT)", "DATEDIFF"),
    ("CAST(s AS BINARY)", "BINARY is not supported"),
    ("LEFT(s, 1, 2)", "too many arguments"),
    ("MOD(i, 2, 3)", "too many arguments"),
    ("PMOD(i, 2, 3)", "too many arguments"),
    ("PMOD(i)", "missing an argument"),
    ("FLOOR(x, 1)", 'argument "decimals"'),
    ("SPLIT(s, ',', 2)", 'argument "limit"'),
    ("SPLIT(s, '|')", "matches empty text"),
    ("DATEDIFF(MONTH, d, d)", 'argument "unit"'),
    ("ROUND(x, i)", "constant integer"),
    ("s LIKE n", "constant text"),
    ("s LIKE 'a!' ESCAPE '!'", "escape character"),
    ("s RLIKE '(?=a)'", "Look-around"),
    ("TO_DATE(s, n)", "constant text"),
    ("TO_TIMESTAMP(s, n)", "constant text"),
    ("TO_DATE(s, 'yyyy-QQ')", 'cannot read "Q"'),
    ("EXTRACT(CENTURY FROM d)", "CENTURY"),
    ("d + INTERVAL 1.5 MONTHS", "whole number"),
    ("t - t > INTERVAL 1 MONTH", "no fixed length"),
]

TOO_LARGE = {
    "length": "i + " * 20_000 + "i",
    "brackets": "(" * 5_000 + "i" + ")" * 5_000,
    "negations": "NOT " * 5_000 + "p",
    "signs": "- " * 5_000 + "i",
    "sum": "i + " * 2_000 + "i",
    "type names": "DATE(" * 20 + "d" + ")" * 20,
    "repeated operands": "i" + " % j" * 60,
}


@pytest.mark.parametrize(("text", "message"), REFUSED)
def test_refusal_names_cause_and_fix_and_logs_nothing(text, message, caplog):
    with caplog.at_level(logging.DEBUG), pytest.raises(InvalidInputError, match=message) as caught:
        translate_sql(text, SCHEMA)
    assert "\n" in str(caught.value)
    assert "pl." not in str(caught.value)
    assert caplog.records == []


@pytest.mark.parametrize("text", TOO_LARGE.values(), ids=TOO_LARGE)
def test_too_large(text):
    with pytest.raises(InvalidInputError, match=r"limit is|deep"):
        translate_sql(text, SCHEMA)


@pytest.mark.parametrize("text", ["ABS(i)", "p AND q AND p", "CASE WHEN p THEN 1 END"])
def test_an_unknown_argument_of_any_node_is_refused(text):
    for index, node in enumerate(sqlglot.parse_one(text).walk()):
        if not isinstance(node, sqlglot.exp.Identifier):
            tree = sqlglot.parse_one(text)
            list(tree.walk())[index].set("novel", True)
            with pytest.raises(InvalidInputError, match="novel"):
                translate_node(tree, Scope(SCHEMA))


def test_other_users_of_sqlglot_keep_its_log(caplog):
    sqlglot.parse_one("SHOW TABLES", read="spark")
    assert caplog.records


def test_a_predicate_that_was_bound_too_tightly_is_refused():
    node = sqlglot.exp.EQ(this=sqlglot.parse_one("p"), expression=sqlglot.parse_one("q IS NULL"))
    with pytest.raises(InvalidInputError, match="Add brackets"):
        translate_node(node, Scope(SCHEMA))
