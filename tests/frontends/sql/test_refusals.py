"""What is refused, where the message points, and that it is refused quickly and for free."""

import time

import pytest
from frontends.sql.clinic import WARDS, context

import reticent as dp
from reticent.core.errors import InvalidInputError

COUNT = "SELECT COUNT(*) FROM visits "

# "^" marks the place.
REFUSED = {
    "SELECT ^* FROM visits": "returns rows",
    "SELECT ^ward FROM visits LIMIT 1": "returns rows",
    "SELECT id, COUNT(*) FROM visits GROUP BY ^id": "returns rows",
    "SELECT ^ward, COUNT(*) FROM visits": "Add it to GROUP BY",
    "SELECT cost, COUNT(*) FROM visits GROUP BY cost USING KEYS ^wards": "with AS in SELECT",
    "SELECT COUNT(*) FROM ^'visits.csv'": "cannot read a file",
    "SELECT COUNT(*) FROM ^visits.csv": "cannot read a file",
    "SELECT COUNT(*) FROM ^read_parquet('visits')": "table function",
    "SELECT COUNT(*) FROM ^nowhere": 'no table "nowhere"',
    "SELECT COUNT(*) FROM ^data": '"visits", "people"',
    "SELECT COUNT(*)\nFROM visits\nWHERE 1 < ^minuts": 'Did you mean "minutes"',
    COUNT + "^; DROP TABLE visits": "several statements",
    "^COPY visits TO 'out.csv'": "Only a SELECT",
    "SELECT COUNT(*) INTO ^other FROM visits": "INTO",
    "SELECT ^COUNT(*) OVER () FROM visits": "returns rows",
    COUNT + "UNION SELECT ^id FROM visits": "returns rows",
    "WITH ^RECURSIVE t AS (SELECT 1) " + COUNT: "recursive",
    COUNT + "WHERE ^minutes IN (SELECT age FROM people)": "Tie it to the identifier",
    COUNT + "WHERE ^COUNT(*) > 1": "HAVING",
    COUNT + "WHERE ward = ^'A": "Close every quote",
    COUNT + "WHERE ^getenv('HOME') = ''": "GETENV is not supported",
    COUNT + "GROUP BY ^3": "no item 3",
    COUNT + "^LIMIT -1": "whole number",
    COUNT + "HAVING ^COUNT(*)": "needs a condition",
    "SELECT ^MAX(minutes) FROM visits": "QUANTILE",
    "SELECT ^AVG(minutes) FROM visits": r"AVG\(minutes, 0, 100\).*declaration",
    "SELECT ^AVG(minutes, 9, 0) FROM visits": "reversed",
    "SELECT ^AVG(minutes, 0, floor) FROM visits": "constant numbers",
    "SELECT ^AVG(ward, 0, 1) FROM visits": "needs numbers",
    "SELECT ^SUM(DISTINCT minutes) FROM visits": "DISTINCT",
    "SELECT ^QUANTILE(minutes, 2, 0, 9) FROM visits": "between 0 and 1",
    "SELECT ^MEDIAN(minutes, 0, 99), COUNT(*) FROM visits": "separate queries.*max_rows",
    "SELECT COUNT(*) n, ^SUM(1) n FROM visits": 'named "n"',
    COUNT + "^USING KEYS ['A']": "right after",
    COUNT + "GROUP BY ward USING KEYS ['A', ^1]": "does not fit",
    COUNT + 'GROUP BY ward USING KEYS [^"A"]': "single quotes",
    COUNT + "GROUP BY ward, floor USING KEYS [^'A']": "one value for each",
    COUNT + "GROUP BY ward USING KEYS ^visits": "private table",
    COUNT + "GROUP BY floor USING KEYS ^wards": 'no column "floor"',
    COUNT + "CROSS JOIN ^people": "no condition",
    COUNT + "FULL JOIN ^wards USING (ward)": "LEFT JOIN",
    COUNT + "JOIN ^people ON age = minutes": "on the identifier",
    COUNT + "JOIN people ON visits.id = people.id WHERE ^id > 1": "More than one table",
    "SELECT ^COUNT(*) FROM wards LEFT JOIN visits USING (ward)": "a column of the private table",
    "SELECT COUNT(*) FROM (SELECT ^ward FROM visits GROUP BY ward)": 'identifier "id"',
    "SELECT COUNT(*) FROM (SELECT id FROM visits LIMIT ^5)": "LIMIT",
    "SELECT COUNT(*) FROM (SELECT ^SUM(cost, 0, 1) FROM visits GROUP BY id)": "takes no bounds",
}

DOUBLING = "".join(
    f", t{n + 1} AS (SELECT id FROM t{n} a JOIN t{n} b USING (id))" for n in range(25)
)
TOO_MUCH = {
    "length": COUNT + " " * 50_000,
    "brackets": COUNT + "WHERE " + "(" * 5_000,
    "prefixes": COUNT + "WHERE " + "NOT " * 2_000 + "urgent",
    "operators": COUNT + "WHERE 0 < id" + " + id" * 2_000,
    "tables": f"WITH t0 AS (SELECT id FROM visits){DOUBLING} SELECT COUNT(*) FROM t25",
    "joins": COUNT + "JOIN visits " * 29,
    "limits": COUNT + "LIMIT (SELECT 1 " * 22 + ")" * 22,
    "keys": COUNT + "GROUP BY id" + ", id" * 40,
    "aliases": "SELECT COUNT(*) a0"
    + "".join(f", a{n} + a{n} a{n + 1}" for n in range(60))
    + " FROM visits",
}


def refusal(text):
    opened = context(by_person=True, loss=dp.loss_of(epsilon=1))
    with pytest.raises(InvalidInputError) as caught:
        opened.sql(text, epsilon=1, tables={"wards": WARDS}).release()
    assert opened.remaining_privacy_loss() == dp.loss_of(epsilon=1)
    return caught


@pytest.mark.parametrize(("marked", "words"), REFUSED.items())
def test_a_refusal_points_at_its_place(marked, words):
    before, after = marked.split("^")
    caught = refusal(before + after)
    caught.match(words)
    *_, place, shown, caret = str(caught.value).splitlines()
    lines = before.split("\n")
    assert place == f"At line {len(lines)}, column {len(lines[-1]) + 1}:"
    assert shown[caret.index("^")] == after[0]


@pytest.mark.parametrize("name", TOO_MUCH)
def test_too_much_is_refused_quickly(name):
    start = time.process_time()
    refusal(TOO_MUCH[name])
    assert time.process_time() - start < 3


@pytest.mark.parametrize("text", ["", "-- nothing", ";", None, "SELECT", "SELECT 1"])
def test_no_query(text):
    refusal(text)


def test_the_quoted_line_cannot_steer_a_terminal():
    assert "\x1b" not in str(refusal("SELECT * FROM visits -- \x1b[2J").value)
