"""How much of its given time each costly query really takes, on rows that are hard for it.

Run it with POLARS_MAX_THREADS=1, as the service's workers are. It prints JSON.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from reticent.core.warden import Warden
from reticent.facade import Desk, InvalidInputError, QueryRequest, Roster

ROWS, LONGEST = 500_000, 40
DECLARATION = f"""
name = "t"
source = "t.parquet"
ledger = "t.db"
budget = {{ epsilon = 1e6, delta = 0.01 }}
public = {{ fan = "fan.csv" }}
service = {{ most_rows = {ROWS}, most_seconds = 600 }}

[columns]
id = {{ type = "int" }}
n = {{ type = "int", bounds = [0, 100] }}
x = {{ type = "float", bounds = [0, 1] }}
at = {{ type = "datetime" }}
text = {{ type = "string", longest = {LONGEST} }}
ab = {{ type = "string", longest = {LONGEST} }}
stamp = {{ type = "string", longest = {LONGEST} }}
"""


UNITS = {
    "contributions = 1": ROWS,
    'contributions = 1, identifier = "id"': ROWS,
    'contributions = 1, identifier = "id", max_rows = 2, max_groups = 2': ROWS // 3,
    'contributions = 1, identifier = "id", max_rows = 3': 1,
}
"""With how many people the rows are of."""


def nested(pattern, start, times):
    for _ in range(times):
        start = pattern.format(start)
    return start


def tested(condition):
    return f"SELECT COUNT(*) FILTER (WHERE {condition}) FROM t"


def within(value):
    return f"SELECT COUNT(v) FROM (SELECT id, {value} AS v FROM t)"


KEYS = list(range(20_000))
QUERIES = {
    "a count": "SELECT COUNT(*) FROM t",
    "a count and a mean": "SELECT text, COUNT(*), AVG(x) FROM t GROUP BY 1 USING KEYS ['a']",
    "moments, by listed keys": (
        "SELECT n, COUNT(*), AVG(x), VARIANCE(x) FROM t GROUP BY n USING KEYS [1]"
    ),
    "20,000 listed keys": (
        "SELECT k, AVG(x) FROM generate_series(1, 20000) g(k) LEFT JOIN t ON n = k GROUP BY k"
    ),
    "medians of 500 groups": (
        f"SELECT n % 500 AS k, MEDIAN(x) FROM t GROUP BY k USING KEYS {KEYS[:500]}"
    ),
    "chosen keys of text": "SELECT text, COUNT(*) FROM t GROUP BY text",
    "many chosen keys": "SELECT n % 5000 AS k, AVG(x), MEDIAN(x) FROM t GROUP BY k",
    "chosen bounds": "SELECT AVG(x, 'auto'), SUM(n, 'auto') FROM t",
    "distinct texts": "SELECT COUNT(DISTINCT text) FROM t",
    "a cube": "SELECT n > 5 a, x > 0.5 b, n % 2 = 0 c, AVG(x) FROM t GROUP BY CUBE (a, b, c)",
    "a join of 16": "SELECT SUM(w, 0, 20) FROM t JOIN fan ON n % 2 = k",
    "nested products": tested(nested("({} * n % 1003)", "n", 6) + " > 0"),
    "nested sums": tested(nested("({} + n)", "n", 20) + " > 0"),
    "powers": tested(nested("POWER({}, x)", "x * 1e-310", 6) + " > 0"),
    "roundings": tested(nested("ROUND(LN({} + 2), 3)", "x", 6) + " > 0"),
    "casts": tested(nested("CAST(CAST({} AS TEXT) AS DOUBLE)", "x", 3) + " > 0"),
    "texts as integers": tested("CAST(stamp AS BIGINT) > CAST(ab AS BIGINT)"),
    "a long list": tested(f"n IN {tuple(KEYS[:5000])}"),
    "a long CASE": tested(
        "CASE " + " ".join(f"WHEN x < {i / 60} THEN n" for i in range(60)) + " END > 0"
    ),
    "calendars": tested("YEAR(at + INTERVAL 13 MONTH) > WEEK(DATE_TRUNC('month', at))"),
    "time zones": tested("HOUR(at AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Paris') > 3"),
    "parsing dates": tested("STRPTIME(stamp, '%d %B %Y %H:%M') > at"),
    "formatting dates": tested("STRFTIME(at, '%d %B %Y %H:%M') > text"),
    "cases of letters": tested("LOWER(text) = UPPER(text)"),
    "replacements": tested("LENGTH(REPLACE(REPLACE(ab, 'a', 'bb'), 'b', 'cc')) > 0"),
    "slices": tested("LENGTH(SUBSTRING(RIGHT(text || text, 70), 9, 50)) > 3"),
    "trimming": tested("TRIM(text, 'abcdefghijklmnop漢Σé') = ''"),
    "splitting": tested("LIST_CONTAINS(STRING_SPLIT(ab, 'a'), 'bbb')"),
    "LIKE": tested("ab ILIKE '%a_______________c%'"),
    "a hard pattern": tested("REGEXP_MATCHES(ab, '[ab]*a[ab]{18}c')"),
    "word boundaries": tested(r"REGEXP_MATCHES(text, '\b\w*\B\w*\B\w*\b\d')"),
    "captures": tested(r"REGEXP_EXTRACT(text, '(\w*)(\w*)(\w*)(\w)$', 2) = ''"),
    "every match": tested(r"REGEXP_REPLACE(ab, '.*c|.', 'x', 'g') = ''"),
    "totals of a person": (
        "SELECT AVG(m, 0, 1) FROM "
        "(SELECT id, MEDIAN(x) + COUNT(DISTINCT text) + SUM(x) m FROM t GROUP BY id)"
    ),
    "a window of ties": within("ROW_NUMBER() OVER (PARTITION BY id ORDER BY n > 0)"),
    "a running sum": within("SUM(x) OVER (PARTITION BY id ORDER BY text ROWS UNBOUNDED PRECEDING)"),
    "a running maximum": within(
        "MAX(text) OVER (PARTITION BY id ORDER BY x ROWS UNBOUNDED PRECEDING)"
    ),
    "unnesting": "SELECT COUNT(w) FROM t, UNNEST(STRING_SPLIT(ab, 'a')[1:8]) AS u(w)",
}


def hard_rows(people):
    """Each cell is as long as it may be, and all but its end is like the others."""
    random = np.random.default_rng(0)

    def texts(letters, length):
        chosen = np.array(list(letters))[random.integers(0, len(letters), (ROWS, length))]
        return pl.Series(chosen.view(f"U{length}").ravel())

    at = pl.Series(random.integers(0, 4 * 10**15, ROWS)).cast(pl.Datetime("us"))
    return pl.DataFrame(
        {
            "id": random.permutation(ROWS) % people,
            "n": random.permutation(ROWS),
            "x": random.random(ROWS),
            "at": at,
            "text": "漢Σé" * 9 + texts("漢Σé", LONGEST - 27),
            "ab": texts("ab", LONGEST),
            "stamp": at.dt.strftime("%d %B %Y %H:%M"),
        }
    )


def used(unit, people, queries):
    """For each query, its processor time on the clock and the time that it is given."""
    found, marks = {}, []
    Warden._wait = lambda warden, _: marks.append((time.process_time(), warden.seconds))
    with tempfile.TemporaryDirectory() as folder:
        hard_rows(people).write_parquet(Path(folder, "t.parquet"))
        Path(folder, "fan.csv").write_text("k,w\n" + "".join(f"{i % 2},{i}\n" for i in range(32)))
        (path := Path(folder, "t.toml")).write_text(f"unit = {{ {unit} }}{DECLARATION}")
        roster = Roster(path)
        roster.add("analyst", roster.allowance(1, None, None, None), None)
        desk = Desk(path, lambda seconds: seconds and marks.append(time.process_time()))
        for name, sql in queries.items():
            try:
                desk.answer("analyst", QueryRequest(sql=sql, epsilon=3, delta=1e-6))
            except InvalidInputError:  # Not every unit allows every query.
                continue
            start, (end, given) = marks[-2:]
            found[name] = end - start, given
    return found


if __name__ == "__main__":
    chosen = {name: QUERIES[name] for name in sys.argv[1:] or QUERIES}
    runs = [used(unit, people, chosen) for unit, people in UNITS.items()]
    times = {name: [run[name] for run in runs if name in run] for name in chosen}
    print(
        json.dumps({name: max(x, key=lambda pair: pair[0] / pair[1]) for name, x in times.items()})
    )
