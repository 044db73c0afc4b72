import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from reticent.core.errors import DataError, InvalidInputError
from reticent.io.frames import as_source, public_frame


def read(data):
    table, schema = public_frame(data)
    return {name: (str(schema[name]), table.get_column(name).to_list()) for name in schema}


def objects(*values):
    return pd.Series(list(values), dtype=object)


NOON = datetime(2020, 1, 1, 12)


@pytest.mark.parametrize(
    ("column", "dtype", "values"),
    [
        (pd.Series([1, 2**63], dtype="uint64"), "int", [1, None]),
        (pd.Series([2**60 + 1, None], dtype="Int64"), "int", [2**60 + 1, None]),
        (pd.Series([1, None], dtype="int32[pyarrow]"), "int", [1, None]),
        (pd.Series([0.5, np.nan], dtype="float16"), "float", [0.5, None]),
        (pd.Series([0.5, np.nan], dtype="Sparse[float]"), "float", [0.5, None]),
        (pd.Series([True, None], dtype="boolean"), "bool", [True, None]),
        (pd.Series(["a", np.nan]), "string", ["a", None]),
        (pd.Series(["a", None], dtype="string[python]"), "string", ["a", None]),
        (pd.Categorical(["b", None], ["b", "a"], ordered=True), "string", ["b", None]),
        (pd.Categorical([None], objects()), "string", [None]),
        (pd.Categorical([7, None]), "int", [7, None]),
        (pd.cut([1], [0, 5]), "string", ["(0, 5]"]),
        (pd.Series([NOON, None], dtype="datetime64[s]"), "datetime", [NOON, None]),
        (np.array([2**62], dtype="datetime64[s]"), "datetime", [None]),
        (
            pd.Series([NOON, None]).dt.tz_localize("Europe/Paris"),
            "datetime in Europe/Paris",
            [datetime(2020, 1, 1, 11, tzinfo=UTC), None],
        ),
        (
            pd.to_datetime(["2020-01-01T12:00+01:00"]),
            "datetime in UTC",
            [datetime(2020, 1, 1, 11, tzinfo=UTC)],
        ),
        (pd.Series([timedelta(1), None]), "duration", [timedelta(1), None]),
        (objects("a", 1, 2.5, np.nan, pd.NA), "string", ["a", "1", "2.5", None, None]),
        (objects("\ud800"), "string", ["?"]),
        (objects(1, 10**30, None), "int", [1, None, None]),
        (objects(1, 0.5, Decimal("1.1")), "float", [1, 0.5, 1.1]),
        (objects(1, True), "string", ["1", "True"]),
        (objects(True, np.nan), "bool", [True, None]),
        (objects(NOON.date(), pd.NaT), "date", [NOON.date(), None]),
        (objects(NOON, None), "datetime", [NOON, None]),
        (objects(timedelta(1), timedelta.max), "duration", [timedelta(1), None]),
        (objects(["a", np.nan], [], None), "list of string", [["a", None], [], None]),
        (objects({"a": 1}), "other", [None]),
    ],
)
def test_pandas_columns(column, dtype, values):
    assert read(pd.DataFrame({"a": column})) == {"a": (dtype, values)}


def test_pandas_labels():
    frame = pd.DataFrame({0: [1], "": [2]}, index=["ignored"])
    assert read(frame) == {"0": ("int", [1]), "": ("int", [2])}
    with pytest.raises(DataError, match='repeats the column "0"'):
        as_source(pd.DataFrame({0: [1], "0": [2]}))


def test_a_declared_object_column_reads_each_cell_alone():
    for other, value in [(0.5, "0.5"), ("x", "x"), ([2], "[2]")]:
        frame = pd.DataFrame({"a": objects(1, other)})
        assert read(as_source(frame, {"a": str})) == {"a": ("string", ["1", value])}
    assert read(as_source(pd.DataFrame({"a": objects([2])}), {"a": int})) == {"a": ("int", [None])}


def test_pandas_and_pyarrow_are_optional():
    script = """
import sys
import polars as pl
from reticent.io.frames import public_frame
public_frame(pl.DataFrame({"a": [1]}))
assert not {"pandas", "pyarrow"} & set(sys.modules)
sys.modules["pyarrow"] = None
import pandas as pd
frame = pd.DataFrame({"a": ["x", None], "b": pd.Categorical(["u", "v"]), "c": [1, 2]})
assert public_frame(frame)[0].rows() == [("x", "u", 1), (None, "v", 2)]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "form", [lambda table: table, lambda table: table.to_batches()[0], pa.Table.to_reader]
)
def test_arrow(form):
    words = pa.DictionaryArray.from_arrays([1, None], ["unused", "x"], ordered=True)
    table = pa.table({"*": words, "n": pa.array([1, None], pa.int8()), "d": [date.min, None]})
    assert read(form(table)) == {
        "*": ("string", ["x", None]),
        "n": ("int", [1, None]),
        "d": ("date", [date.min, None]),
    }


def test_arrow_types_that_polars_lacks():
    wide = pa.array([Decimal("1.1")], pa.decimal256(50, 2))
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])
    assert read(pa.table({"": wide, "u": union})) == {"": ("float", [1.1]), "u": ("other", [None])}


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"a": [1, 2]}),
        pd.DataFrame({"a": [1, 2]}),
        pd.DataFrame({"a": [1, 2]}, dtype="Int64"),
        pd.DataFrame({"a": [1, 2]}, dtype="int64[pyarrow]"),
    ],
)
def test_later_changes_do_not_reach_the_source(frame):
    source = as_source(frame)
    if isinstance(frame, pl.DataFrame):
        frame[0, "a"] = 9
        frame.extend(frame.clone())
    else:
        frame.iloc[0, 0] = 9
    assert read(source) == {"a": ("int", [1, 2])}


def test_a_lazy_frame_that_would_fail_is_refused_at_once(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("a\n" + "1\n" * 500 + "x\n")
    strict_cast = pl.LazyFrame({"a": ["1", "x"]}).cast(pl.Int64)
    for frame in (pl.scan_csv(path), strict_cast, pl.scan_parquet(tmp_path / "absent")):
        with pytest.raises(DataError, match=r"dp\.scan"):
            as_source(frame)
    assert read(pl.scan_csv(path, ignore_errors=True)) == {"a": ("int", [1] * 500 + [None])}


def test_a_lazy_frame_runs_once():
    calls = []
    frame = pl.LazyFrame({"a": [1]}).map_batches(lambda rows: calls.append(1) or rows)
    source = as_source(frame)
    assert read(source) == read(source) == {"a": ("int", [1])}
    assert len(calls) == 1


def test_labour_force_survey_as_a_lazy_frame(shared_data):
    source = as_source(pl.scan_csv(shared_data / "lfs_france_50k.csv.gz", ignore_errors=True))
    hours = source.frame({"HWUSUAL": "h"}).collect()["h"]
    assert round(hours.filter(hours != 99).clip(0, 80).mean(), 3) == 37.638


@pytest.mark.parametrize("data", ["visits.csv", None, [1], {"a": [1]}, pd.Series([1])])
def test_what_is_not_a_table(data):
    with pytest.raises(InvalidInputError, match=r"dp\.scan"):
        as_source(data)


def test_a_source_can_be_declared_anew():
    source = as_source(pl.DataFrame({"*": ["1"], "b": [2]}))
    assert as_source(source) is source
    assert read(as_source(source, {"*": int})) == {"*": ("int", [1]), "b": ("int", [2])}


def test_public_tables_from_lists():
    assert read({"a": range(2), "b": [1, 0.5], "c": np.array(["x", "y"]), "d": np.arange(2)}) == {
        "a": ("int", [0, 1]),
        "b": ("float", [1, 0.5]),
        "c": ("string", ["x", "y"]),
        "d": ("int", [0, 1]),
    }
    for bad in ({"a": "xy"}, {"a": 1}, {"a": [1, "x"]}, {"a": [1], "b": [1, 2]}):
        with pytest.raises(InvalidInputError):
            public_frame(bad)


def test_a_clean_public_frame_reads_like_any_other_and_is_kept_apart_from_its_owner():
    data = pl.DataFrame({"^a$": [2, None], "*": ["x", None], "c": [True, None], "": [-0.0, 1.5]})
    assert read(data) == read(data.lazy())
    table, _ = public_frame(data)
    data.replace_column(0, pl.Series("^a$", [7, 7]))
    assert table.to_series().to_list() == [2, None]
