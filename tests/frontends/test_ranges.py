"""Bounds of computed values are the expected ones, and hold every value that Polars computes."""

import itertools
import math

import polars as pl
import pytest

from reticent.core.plan.tables import Filter
from reticent.core.plan.types import BOOL, DATETIME, FLOAT, INT, STRING
from reticent.core.plan.typing import resolve
from reticent.engines.polars.expressions import lower
from reticent.frontends.frame import public_table
from reticent.frontends.polars_adapter import translate
from reticent.frontends.ranges import range_of
from reticent.frontends.sql_adapter import translate_sql

SCHEMA = {"n": INT, "x": FLOAT, "w": FLOAT, "free": FLOAT, "b": BOOL, "s": STRING, "t": DATETIME}
KNOWN = {"n": (0, 80), "x": (-10.0, 100.0), "w": (0.5, 3.0)}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("x * w", (-30, 300)),
        ("x * x", (0, 10_000)),
        ("n - x + 1", (-99, 91)),
        ("x / w", (-20, 200)),
        ("x / NULLIF(n, 0)", (-10, 100)),
        ("w / x", None),
        ("x / 0", None),
        ("free * 0", (0, 0)),
        ("free + 1", None),
        ("b * w", (0, 3)),
        ("free > 1", (0, 1)),
        ("CAST(b AS INT)", (0, 1)),
        ("CAST(w AS INT)", (0, 3)),
        ("CAST(free AS INT)", None),
        ("CAST(CAST(n AS STRING) || '0' AS INT)", None),
        ("CASE WHEN s = 'a' THEN w ELSE 0 END", (0, 3)),
        ("CASE WHEN b THEN 1 END", (1, 1)),
        ("CASE WHEN free < 0 THEN 0 WHEN free > 9 THEN 9 ELSE free END", (0, 9)),
        ("CASE WHEN free BETWEEN 1 AND 5 THEN free END", (1, 5)),
        ("CASE WHEN free > 1 AND b THEN 0 ELSE free END", None),
        ("COALESCE(w, -1)", (-1, 3)),
        ("LEAST(GREATEST(free, 0), 7)", (0, 7)),
        ("GREATEST(w, x)", (-10, 100)),
        ("LEAST(LENGTH(s), 20)", (0, 20)),
        ("ABS(x - 200)", (100, 210)),
        ("ROUND(w)", (0, 3)),
        ("LN(n)", (0, math.log(80))),
        ("LN(x)", None),
        ("SQRT(x)", (0, 10)),
        ("EXP(n * 100)", None),
        ("POW(10, n * 100)", None),
        ("HOUR(t) + MONTH(t)", (1, 35)),
        ("YEAR(t)", None),
        ("NULL", None),
    ],
)
def test_bounds_follow_from_the_columns_and_constants(sql, expected):
    assert range_of(translate_sql(sql, SCHEMA), KNOWN.get) == expected


@pytest.mark.parametrize(
    ("sql", "where", "expected"),
    [
        ("x / (n * 50)", "n > 0", (-0.2, 2)),
        ("LN(free)", "free BETWEEN 1 AND 100", (0, math.log(100))),
        ("LN(free)", "free > 0 AND free < 100", None),
        ("free", "free < 0 OR free > 1", None),
        ("YEAR(t)", "t >= '2020-01-01' AND t < '2024-01-01'", (2020, 2023)),
        ("DATEDIFF('2024-03-01', t)", "t >= '2024-01-01' AND t < '2024-02-01'", (30, 60)),
        ("DATEDIFF(t + INTERVAL 1 MONTH, '2024-01-01')", "t = t AND t >= '2024-01-01'", None),
        ("DATEDIFF(TRUNC(t, 'MM'), t)", "t >= '2024-01-01' AND t < '2024-01-11'", (-40, 9)),
        ("WIDTH_BUCKET(free, 0, 1, 10)", "b", (0, 11)),
    ],
)
def test_filters_narrow_the_columns(sql, where, expected):
    rows = Filter(public_table({"any": [1]}).table, translate_sql(where, SCHEMA))
    assert range_of(translate_sql(sql, SCHEMA), KNOWN.get, rows) == expected


n, x, w = pl.col("n"), pl.col("x"), pl.col("w")
ROWS = pl.DataFrame(
    list(itertools.product([0, 1, 7, 80, None], [-10.0, -0.5, 0.0, 100.0, None], [0.5, 3.0, None])),
    schema=["n", "x", "w"],
    orient="row",
)


@pytest.mark.parametrize(
    "expr",
    [
        x.clip(0, 5),
        x.clip(w, 50),
        x.clip(upper_bound=w),
        n.replace_strict({0: -4, 1: 9}, default=None),
        n.replace({0: -4}),
        pl.min_horizontal(n, x, w),
        pl.mean_horizontal(x, w),
        x // w,
        n % 7 + x % -3,
        x**3 + x**2 + w**-2,
        w**x,
        (x / 7).round(1) + x.sign() + w.floor() + w.ceil() + w.log1p() + w.log(0.5),
    ],
    ids=str,
)
def test_bounds_hold_every_value(expr):
    ((_, tree),) = translate(expr, SCHEMA)
    resolved = resolve(tree, SCHEMA)[0]
    low, high = range_of(resolved, KNOWN.get)
    # As the engine runs it. Polars 1.36's own clip drops both bounds in a row where one is null.
    values = ROWS.select(lower(resolved, {name: name for name in ROWS.columns})).to_series()
    assert low - 1e-9 <= values.min() <= values.max() <= high * (1 + 1e-9)
