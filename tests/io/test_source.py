from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import product

import polars as pl
import pytest

from reticent.core.errors import InvalidInputError
from reticent.core.plan.types import to_polars
from reticent.io.frames import as_source

EPOCH = datetime(1970, 1, 1)
CASES = [
    (pl.Series([-128, None], dtype=pl.Int8), [-128, None]),
    (pl.Series([2**63 - 1, 2**63], dtype=pl.UInt64), [2**63 - 1, None]),
    (pl.Series([1, -(2**100)], dtype=pl.Int128), [1, None]),
    (pl.Series([0.5, float("inf")], dtype=pl.Float32), [0.5, float("inf")]),
    (pl.Series([Decimal("1.10"), None]), [1.1, None]),
    (pl.Series([True, None]), [True, None]),
    (pl.Series(["b", "a"], dtype=pl.Categorical), ["b", "a"]),
    (pl.Series(["b", None], dtype=pl.Enum(["b", "a"])), ["b", None]),
    (pl.Series([2932896, 2932897]).cast(pl.Date), [date.max, None]),
    (pl.Series([-719162, -719163]).cast(pl.Date), [date.min, None]),
    (pl.Series([0, 2**62]).cast(pl.Datetime("ms")), [EPOCH, None]),
    (pl.Series([0, -(2**63)]).cast(pl.Datetime("us", "UTC")), [EPOCH.replace(tzinfo=UTC), None]),
    (pl.Series([datetime.max]).cast(pl.Datetime("us", "Asia/Tokyo")), [None]),
    (pl.Series([1500]).cast(pl.Datetime("ns")), [EPOCH.replace(microsecond=1)]),
    (pl.Series([1, 2**62]).cast(pl.Duration("ms")), [timedelta(milliseconds=1), None]),
    (pl.Series([[1, 2**63], None, []], dtype=pl.List(pl.UInt64)), [[1, None], None, []]),
    (pl.Series([[0, 2**30]]).cast(pl.List(pl.Date)), [[EPOCH.date(), None]]),
    (pl.Series([["a"], None], dtype=pl.List(pl.Categorical)), [["a"], None]),
    (pl.Series([[], [None]]), [[], [None]]),
    (pl.Series([None, None]), [None, None]),
    (pl.Series([{"a": 1}, {"a": 2}]), [None, None]),
    (pl.Series([[[1]], [[2]]]), [None, None]),
    (pl.Series([object(), object()]), [None, None]),
]


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize(("column", "values"), CASES)
def test_cleaning(column, values, engine):
    source = as_source(column.to_frame("a"))
    cleaned = source.frame({"a": "x"}).collect(engine=engine)
    assert cleaned.schema == {"x": to_polars(source.schema["a"])}
    assert cleaned["x"].to_list() == values
    for names in ({}, {"a": "x"}):
        assert source.frame(names).select(pl.len()).collect(engine=engine).item() == len(values)


def test_a_declared_type_is_refused_at_once_or_never_fails():
    types = [bool, int, float, str, date, datetime, pl.Datetime("us", "Asia/Tokyo"), pl.Enum(["1"])]
    for (column, _), declared in product(CASES, types):
        try:
            source = as_source(column.to_frame("a"), {"a": declared})
        except InvalidInputError:
            continue
        result = source.frame({"a": "x"}).collect()["x"]
        assert result.dtype == to_polars(source.schema["a"])
        assert len(result.to_list()) == len(column)


@pytest.mark.parametrize(
    ("values", "declared", "converted"),
    [
        ([1.0, 1.5, float("nan"), 1e30], int, [1, None, None, None]),
        ([0, 1, 2], bool, [False, True, None]),
        ([1, 2], pl.Enum(["2"]), [None, "2"]),
        ([datetime(2020, 1, 2, 3)], date, [date(2020, 1, 2)]),
        ([date(2020, 1, 2)], datetime, [datetime(2020, 1, 2)]),
    ],
)
def test_conversion(values, declared, converted):
    source = as_source(pl.DataFrame({"a": values}), {"a": declared})
    assert source.frame({"a": "x"}).collect()["x"].to_list() == converted


def test_any_column_name():
    names = ["", "*", "^a$", "a b", "a", "A", "'\"", "column 0"]
    source = as_source(pl.DataFrame({name: [index] for index, name in enumerate(names)}))
    for index, name in enumerate(names):
        assert source.frame({name: "column 1"}).collect().to_dicts() == [{"column 1": index}]


def test_only_the_schema_shows():
    source = as_source(pl.DataFrame({"name": ["Ann"], "age": [41]}))
    assert repr(source) == "Source({'name': 'string', 'age': 'int'})"
    with pytest.raises(TypeError):
        source.schema["age"] = source.schema["name"]
