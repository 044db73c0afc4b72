"""Exact results where Polars would raise, wrap or answer differently."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from engines.polars.expressions.harness import collect, comparable, frame, resolved, run

from reticent.engines.polars.expressions import lower

MIN, MAX = -(2**63), 2**63 - 1
INF, NAN = float("inf"), float("nan")
DAY = timedelta(days=1)

# Each entry is an expression, its input columns, and the expected column.
EXPECTED = [
    ("i + j", {"i": [MAX, MIN, MAX], "j": [1, -1, MIN]}, [None, None, -1]),
    ("i - j", {"i": [0, -1, MIN], "j": [MIN, MIN, 1]}, [None, MAX, None]),
    ("i * j", {"i": [2**32, 2**32, MIN], "j": [2**31, -(2**31), -1]}, [None, MIN, None]),
    ("i + 1", {"i": [MAX, MAX - 1, MIN]}, [None, MAX, MIN + 1]),
    ("i - 1", {"i": [MIN, MIN + 1, MAX]}, [None, MIN, MAX - 1]),
    ("1 - i", {"i": [MIN + 1, MIN + 2, MAX]}, [None, MAX, MIN + 2]),
    ("i * 3", {"i": [MAX // 3, MAX // 3 + 1]}, [MAX - 1, None]),
    ("i * 3", {"i": [MIN // 3, MIN // 3 + 1]}, [None, MIN + 2]),
    ("-i", {"i": [MIN, MAX]}, [None, -MAX]),
    ("i.abs()", {"i": [MIN, -MAX]}, [None, MAX]),
    ("i // j", {"i": [MIN, 1, -7], "j": [-1, 0, 2]}, [None, None, -4]),
    ("i % j", {"i": [MIN, 1, -7], "j": [-1, 0, 2]}, [0, None, 1]),
    ("pl.lit(100) // 0", {"i": [1]}, [None]),
    ("pl.lit(100) % 0", {"i": [1]}, [None]),
    ("x / y", {"x": [1, 0, NAN, INF], "y": [0, -0.0, 0, INF]}, [None, None, None, "NaN"]),
    ("x // y", {"x": [1.0], "y": [0.0]}, [None]),
    ("x % y", {"x": [1.0], "y": [0.0]}, [None]),
    ("x / 49", {"x": [49.0, 98.0]}, [1.0, 2.0]),
    ("x // 49", {"x": [49.0, 98.0]}, [1.0, 2.0]),
    ("i ** j", {"i": [2, -2, 2, 3], "j": [63, 63, -1, 40]}, [None, MIN, None, None]),
    ("i ** j", {"i": [-1, -1, 0, 2, 3], "j": [MAX, 2**32, 0, 2**32, 39]}, [-1, 1, 1, None, 3**39]),
    ("x ** y", {"x": [-8, 0, -2, 10], "y": [1.5, -1, 3, 400]}, [None, None, -8, INF]),
    ("x.sqrt()", {"x": [-1, -INF, -0.0, INF, NAN]}, [None, None, 0, INF, "NaN"]),
    ("x.log()", {"x": [0, -0.0, -1, INF, NAN]}, [None, None, None, INF, "NaN"]),
    ("x.log1p()", {"x": [-1, -2, 0]}, [None, None, 0]),
    ("x.clip(0, 1)", {"x": [NAN, INF, -INF]}, ["NaN", 1, 0]),
    ("x.clip(y, 5)", {"x": [NAN, 1, 1, 9], "y": [0, NAN, 7, None]}, ["NaN", 1, 7, 5]),
    ("pl.max_horizontal(x, y)", {"x": [NAN, NAN, None], "y": [1, None, None]}, [1, "NaN", None]),
    ("pl.sum_horizontal(i, j)", {"i": [MAX, None], "j": [1, None]}, [None, 0]),
    ("x.cast(pl.Int64)", {"x": [NAN, INF, 2.0**63, -1.9]}, [None, None, None, -1]),
    ("x.cast(pl.String)", {"x": [-0.0]}, ["0.0"]),
    ("i.cast(pl.Int8)", {"i": [127, 128, -128, -129]}, [127, None, -128, None]),
    ("i.cast(pl.UInt64)", {"i": [-1, MAX]}, [None, MAX]),
    ("s.cast(pl.Int64)", {"s": ["1e+05", "3.0", "3.5", "", "inf"]}, [10**5, 3, None, None, None]),
    ("s.cast(pl.Int64)", {"s": [str(MAX), str(MAX + 1), str(MIN - 1)]}, [MAX, None, None]),
    ("s.cast(pl.Boolean)", {"s": ["TRUE", "false", "yes"]}, [True, False, None]),
    ("s.cast(LEVELS)", {"s": ["low", "LOW"]}, ["low", None]),
    ("e == 'other'", {"e": ["low", None]}, [False, None]),
    ("e != 'other'", {"e": ["low", None]}, [True, None]),
    ("e < s", {"e": ["mid", "mid"], "s": ["high", "other"]}, [True, None]),
    ("e.is_in(['low', 'other'])", {"e": ["low", "mid"]}, [True, False]),
    ("e.fill_null('other')", {"e": ["low", None]}, ["low", "other"]),
    ("i.replace_strict({1: 'a'})", {"i": [1, 2]}, ["a", None]),
    ("i.replace(2, 2.5)", {"i": [1, 2]}, [1.0, 2.5]),
    ("x.cut([0])", {"x": [NAN, -INF, -0.0, INF]}, [None, "(-inf, 0]", "(-inf, 0]", "(0, inf]"]),
    ("s.str.slice(i, j)", {"s": ["é"] * 3, "i": [MAX, 0, 0], "j": [MAX, -1, MAX]}, ["", None, "é"]),
    ("s.str.tail(i)", {"s": ["é"] * 2, "i": [MIN, MAX]}, ["", "é"]),
    ("s.str.to_date('%F')", {"s": ["2021-02-29", "0000-01-01", "é"]}, [None] * 3),
    ("s.str.to_date('%Y-%m')", {"s": ["2020-07"]}, [date(2020, 7, 1)]),
    ("s.str.to_datetime('%F %H')", {"s": ["2020-07-02 09"]}, [datetime(2020, 7, 2, 9)]),
    ("s.str.to_datetime('%F %T%.3f')", {"s": ["2020-07-02 00:00:00.000"]}, [datetime(2020, 7, 2)]),
    (
        "s.str.to_date('%d %B %Y')",
        {"s": ["01 September", "01 October ", "01 October 2", "01 May 2020"]},
        [None, None, date(2, 10, 1), date(2020, 5, 1)],
    ),
    ("s.cast(pl.Date)", {"s": ["2020-07-02", "2/7/2020"]}, [date(2020, 7, 2), None]),
    ("i.cast(pl.Date)", {"i": [MAX, 2**32, 2_932_897, 2_932_896]}, [None, None, None, date.max]),
    ("pl.date(i, 2, j)", {"i": [2021, 0, MAX, 1], "j": [29, 1, 1, 0]}, [None] * 4),
    ("pl.date(i, 2, j)", {"i": [2020], "j": [29]}, [date(2020, 2, 29)]),
    ("d + w", {"d": [date.max, date.min], "w": [DAY, -DAY]}, [None] * 2),
    ("d + w", {"d": [date.max, date.min], "w": [MAX, MIN]}, [None] * 2),
    ("d + pl.duration(days=i)", {"d": [date.min] * 2, "i": [MAX, 1]}, [None, date(1, 1, 2)]),
    ("d.dt.truncate('10y')", {"d": [date.min, date.max]}, [None, date(9990, 1, 1)]),
    ("d.dt.offset_by('1mo')", {"d": [date.max, date(2021, 1, 31)]}, [None, date(2021, 2, 28)]),
    ("d < '2020-01-02'", {"d": [date(2020, 1, 1), date(2020, 1, 2)]}, [True, False]),
    ("w.dt.total_days()", {"w": [MIN, -1, MAX]}, [-106_751_991, 0, 106_751_991]),
    ("z.dt.year()", {"z": [datetime.min.replace(tzinfo=UTC)]}, [None]),
    (
        "t.dt.replace_time_zone('Europe/Paris')",
        {"t": [datetime(2021, 10, 31, 2, 30), datetime(2021, 3, 28, 2, 30), datetime.min]},
        [None] * 3,
    ),
]


@pytest.mark.parametrize(("source", "columns", "expected"), EXPECTED, ids=[e[0] for e in EXPECTED])
def test_exact_values(source, columns, expected):
    result = run(source, frame(**columns)).to_list()
    assert ["NaN" if value != value else value for value in result] == expected


def test_keys_follow_a_column_that_a_replacement_widens():
    result = run(
        "d.replace(date(2020, 1, 1), datetime(2021, 1, 1, 5))", frame(d=[date(2020, 1, 1)])
    )
    assert result.to_list() == [datetime(2021, 1, 1, 5)]


@pytest.mark.parametrize("height", [0, 1, 3])
@pytest.mark.parametrize("names", [{}, {"tags": "tags"}])
def test_a_constant_has_one_value_for_each_row(height, names):
    rows = frame(i=[0] * height)
    constant = lower(resolved("pl.lit(2) * 3")[0], names)
    assert comparable(collect(rows, [constant]).to_series()) == [6] * height
    assert rows.select(constant.sum()).item() == 6 * height


def test_columns_are_read_under_the_frames_names():
    lowered = lower(resolved("i - j")[0], {"i": "j", "j": "c0"})
    assert pl.DataFrame({"j": [5], "c0": [3]}).select(lowered).item() == 2
