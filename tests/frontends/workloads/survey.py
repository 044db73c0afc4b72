"""A made-up table with awkward values, and random queries on it."""

import math
from datetime import date

import numpy as np
import polars as pl

import reticent as dp
from reticent.frontends.frame import Hints

VALUES = {
    "sex": [1, 2],
    "region": ["N", "S", "E", "", "zz", None],
    "age": [-(2**63), 0, 1, 2, 3, 4, 7, 99, None],
    "score": [0.0, -0.0, 1.0, 2.5, 3.0, math.inf, -math.inf, math.nan, None],
    "day": [date(2024, 1, 1), date(2024, 1, 2), date(2024, 3, 1), None],
    "q": ["low", "mid", "high", "pass", None],
    "flag": [True, False, None],
    "pay": [-50.0, 0.0, 3.25, 17.0, 400.0, math.nan, None],
    "id": list(range(40)),
}
KEYS = {
    "sex": (1, 2),
    "region": ("S", "N", "E"),
    "age": (1, 2, 3, 4),
    "score": (0.0, 1.0, 3.0),
    "day": (date(2024, 1, 1), date(2024, 1, 2)),
    "q": ("low", "mid", "high", "pass"),
}
HINTS = {
    "keys": KEYS,
    "bounds": {"pay": (0.0, 100.0), "age": (1.0, 4.0)},
    "scores": {"q": (1.0, 2.0, 5.0, None)},
    "exhaustive": {"sex": (1, 2)},
}
GROUPS = [*KEYS, "flag", "CASE WHEN age < 3 THEN 'young' ELSE 'old' END"]
FILTERS = [
    *("sex = 1", "sex <> 2", "sex % 2 = 0", "sex = 9", "flag", "flag IS NULL"),
    *("region = 'N'", "region IN ('N', 'zz')", "region <> 'S'", "region < 'O'", "region >= ''"),
    *("age >= 3", "age BETWEEN 2 AND 50", "age < 1", "age > 2.5", "age IS NULL", "3 > age"),
    *("age NOT IN (1, 7)", "age = 1 OR age > 5", "age % 2 = 1", "age > 9223372036854775806"),
    *("score > 1", "score <= 0", "score = 2.5", "score < 'inf'::DOUBLE", "isnan(score)"),
    *("day > DATE '2024-01-01'", "day = DATE '2024-03-01'", "q = 'high'", "q IS NOT NULL"),
    *("pay < 10", "pay BETWEEN 0 AND 17", "sex = 1 OR age = 2", "region LIKE 'z%'", "TRUE"),
]
STATISTICS = [
    *["COUNT(*)"] * 5,
    *("COUNT(pay)", "COUNT(age)", "COUNT(score)", "COUNT(*) FILTER (WHERE age > 2)"),
    *("SUM(pay)", "SUM(pay, -20, 20)", "SUM(pay, 2, 20)", "SUM(pay, -9, -1)", "SUM(age)", "SUM(q)"),
    *("AVG(pay)", "AVG(age)", "AVG(q)", "AVG(score, 0, 3)", "AVG(flag)", "AVG(sex, 1, 2)"),
    "AVG(pay) FILTER (WHERE sex = 1)",
]
PAIRS = "region, age USING KEYS [('N', 1), ('N', 2), ('S', 2), ('W', 7), (NULL, NULL)]"


def table(rows=400, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            name: [values[i] for i in random.integers(len(values), size=rows)]
            for name, values in VALUES.items()
        }
    )


def opened(data, loss=None, unit=None, margins=None, **hints):
    unit, loss = unit or dp.unit_of(contributions=1), loss or dp.testing.unlimited()
    context = dp.Context.compositor(data, unit, loss, margins=margins)
    context._hints = Hints(**(HINTS | hints))
    return context


def random_queries(seed, count=6):
    random = np.random.default_rng(seed)

    def some(choices, most):
        return list(dict.fromkeys(random.choice(choices, random.integers(most + 1)).tolist()))

    common, queries = some(FILTERS, 1), {}
    for i in range(count):
        paired = random.random() < 0.1
        keys, tests = ["region", "age"] if paired else some(GROUPS, 2), common + some(FILTERS, 2)
        values = some(STATISTICS, 2) or ["COUNT(*)"]
        items = [
            *(f"{key} AS k{j}" for j, key in enumerate(keys)),
            *(f"{value} AS v{j}" for j, value in enumerate(values)),
        ]
        text = f"SELECT {', '.join(items)} FROM data"
        text += f" WHERE {' AND '.join(f'({test})' for test in tests)}" * bool(tests)
        queries[f"q{i}"] = text + f" GROUP BY {PAIRS if paired else ', '.join(keys)}" * bool(keys)
    return queries


def batch_of(context, texts, **options):
    return context.batch({name: context.sql(text) for name, text in texts.items()}, **options)
