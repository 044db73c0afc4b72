"""On benign rows, values and names equal those of plain Polars."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from engines.polars.expressions.cases import LIKE_POLARS
from engines.polars.expressions.harness import SCHEMA, comparable, frame, parse, run

from reticent.core.plan.expressions import Column
from reticent.core.plan.types import INT
from reticent.frontends.polars_adapter import translate

MOMENTS = [
    datetime(2020, 2, 29, 13, 5, 9),
    datetime(1969, 12, 31, 23, 59, 59, 123456),
    datetime(2021, 1, 3, 2),
    None,
    datetime(2020, 7, 1),
    datetime(2020, 3, 1, 1),
]

ROWS = frame(
    i=[2, -3, 7, None, 0, -11],
    j=[2, 5, 3, 1, None, 4],
    x=[2.5, -1.25, 0.0, 7.75, None, 130.5],
    y=[2.5, 0.5, None, 3.0, 8.0, 1.5],
    p=[True, False, None, True, False, None],
    q=[True, True, False, None, False, None],
    s=["ab", " a,b. ", "12", None, "", "Éßa."],
    u=["b", "2020-02-29", "2021-06-01 10:20:30", "2021-06-01 10:20:30+0200", None, "3 Mar 1999"],
    e=["low", "high", "mid", None, "low", "mid"],
    d=[date(2020, 2, 29), date(1969, 12, 31), None, date(2021, 1, 3), date(1900, 5, 6), None],
    t=MOMENTS,
    z=[moment and moment.replace(tzinfo=UTC) for moment in MOMENTS],
    w=[None if hours is None else timedelta(hours=hours) for hours in (36, -1, None, 48, -49, 0.5)],
    tags=[["ab"], [], None, ["a", None], ["", "b", None], ["c"]],
    nums=[[2], [], None, [None], [0, 1], [5]],
)


@pytest.mark.parametrize("source", LIKE_POLARS)
def test_values_and_name(source):
    expr = parse(source)
    (name,) = ROWS.select(expr).columns
    expected = comparable(ROWS.with_columns(expr)[name])
    result = run(expr, ROWS)
    if result.dtype == pl.Float64:
        expected = [pytest.approx(x, rel=1e-14) if isinstance(x, float) else x for x in expected]
    assert comparable(result) == expected
    assert translate(expr, SCHEMA)[0][0] == name


@pytest.mark.parametrize(
    "source",
    [
        "pl.all()",
        'pl.col("x", "i") + 1',
        'pl.col("x", "i") * pl.col("j", "y")',
        'pl.exclude("i", "tags")',
        "pl.exclude(pl.String)",
        "pl.col(pl.Int64, pl.Date, LEVELS)",
        'pl.col("^t.*$")',
        "pl.nth(2, -1)",
        "cs.numeric().name.suffix('_n')",
        "cs.string() | cs.by_name('i')",
        "cs.numeric() & cs.starts_with('x')",
        "cs.numeric() ^ cs.integer()",
        "cs.temporal()",
        "(1 + i).name.keep()",
        "pl.when(p).then(1).otherwise(j).name.keep()",
        "i.alias('k').name.prefix('a_').name.to_uppercase()",
        "pl.when(p).then(pl.col('i', 'j'))",
        "pl.sum_horizontal(cs.float())",
    ],
)
def test_output_names(source):
    expr = parse(source)
    assert [name for name, _ in translate(expr, SCHEMA)] == ROWS.select(expr).columns


@pytest.mark.parametrize("name", ["", "*", "^a$", "a b", '"'])
def test_text_is_a_name_and_never_a_pattern(name):
    assert translate(name, {name: INT, "a": INT}) == [(name, Column(name))]
