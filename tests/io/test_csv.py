import csv
import gzip
import io
import random
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from reticent.core.errors import DataError, InvalidInputError
from reticent.io.frames import public_frame
from reticent.io.reading import scan


@pytest.fixture
def read(tmp_path):
    def read(content, schema=None):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return public_frame(scan(path, schema=schema))[0]

    return read


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (b"a,b\n1,x\n2,y", [(1, "x"), (2, "y")]),
        (b'\xef\xbb\xbf"a",b\r\n1,"x"\r\n2,y\r\n', [(1, "x"), (2, "y")]),
        (b"\n\na,b\n\n1,x\r\n\r\n  \n\n2,y\n\n", [(1, "x"), (2, "y")]),
        (b"a,b\n1,x\n2\n", [(1, "x"), (2, None)]),
        (b"a,b\n1,x\n,\n", [(1, "x")]),
        (b'a,b\n1,"x\n\n""y"","\n\n2,""\n', [(1, 'x\n\n"y",'), (2, None)]),
        (b"a,b,,\n1,x,,\n", [(1, "x")]),
        (b"a,b", []),
        (gzip.compress(b"a,b\n1,x\n", mtime=0), [(1, "x")]),
    ],
)
def test_untidy_files(read, content, rows):
    table = read(content)
    assert table.columns == ["a", "b"]
    assert table.rows() == rows


def test_a_blank_line_is_a_null_when_there_is_one_column(read):
    assert read("a\n1\n\n2\n")["a"].to_list() == [1, None, 2]


def test_any_column_name(read):
    table = read(',*,^a$,a b,a,A,"q""","x;y;\nz"\n0,1,2,3,4,5,6,7\n')
    assert table.columns == ["", "*", "^a$", "a b", "a", "A", 'q"', "x;y;\nz"]
    assert table.rows() == [tuple(range(8))]


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["0", " -2 ", "NA", "", "n/a", "NaN"], pl.Int64, [0, -2, None, None, None, None]),
        (["1", "1e+05", "0.5", "null"], pl.Float64, [1, 100000, 0.5, None]),
        (["True", "FALSE", "NA"], pl.Boolean, [True, False, None]),
        (["2020-02-29", ""], pl.Date, [date(2020, 2, 29), None]),
        (
            ["2020-01-02", "2020-01-02 03:04", "2020-01-02T03:04:05.25"],
            pl.Datetime("us"),
            [
                datetime(2020, 1, 2),
                datetime(2020, 1, 2, 3, 4),
                datetime(2020, 1, 2, 3, 4, 5, 250000),
            ],
        ),
        (
            ["2020-01-02T03:00:00Z", "2020-01-02T08:30+05:30", "2020-01-01 23:30:00-0330"],
            pl.Datetime("us", "UTC"),
            [datetime(2020, 1, 2, 3, tzinfo=UTC)] * 3,
        ),
        (["", ""], pl.String, [None, None]),
        (["12", "007"], pl.String, None),
        (["1", "9" * 20], pl.String, None),
        (["FR", "NA"], pl.String, None),
        (["1", "true"], pl.String, None),
    ],
)
def test_inference(read, cells, dtype, values):
    column = read("a,b\n" + "".join(f"{cell},x\n" for cell in cells))["a"]
    assert column.dtype == dtype
    assert column.to_list() == (values or cells)


def test_inference_sees_the_last_row(read):
    table = read("a,b,c,d\n" + "1,1,,2020-01-01\n" * 8 + "X,1.5,3,2020-01-01T01:00\n")
    assert table.dtypes == [pl.String, pl.Float64, pl.Int64, pl.Datetime("us")]


PARIS = ZoneInfo("Europe/Paris")


@pytest.mark.parametrize(
    ("declared", "cells"),
    [
        ("int", {"007": 7, "3.0": 3, "1e+05": 100000, "3.5": None, "x": None, "9" * 19: None}),
        (pl.Int8, {"300": 300, str(2**63 - 1): 2**63 - 1, "9007199254740993.0": None}),
        (float, {" 1.5": 1.5, "-inf": float("-inf"), "nan": None, "x": None}),
        ("bool", {"1": True, "No": False, "2": None}),
        (str, {" 1": "1", "NA": "NA"}),
        (pl.Enum(["u", "v"]), {"v": "v", "w": None}),
        (date, {"9999-12-31": date.max, "0000-01-01": None, "2020-13-01": None, "20-1-1": None}),
        (
            "datetime",
            {"2020-01-01T01:00+01": datetime(2020, 1, 1), "2020-01-01 25:00": None, "é" * 20: None},
        ),
        (pl.Datetime, {"9999-12-31T23:00-05:00": None, "0001-01-01": datetime.min}),
        (
            pl.Datetime("ns", "Europe/Paris"),
            {
                "2020-01-01T00:00Z": datetime(2020, 1, 1, 1, tzinfo=PARIS),
                "2020-01-01 00:00": datetime(2020, 1, 1, tzinfo=PARIS),
                "2020-03-29 02:30": None,
            },
        ),
    ],
)
def test_a_declared_type_reads_each_cell_alone(read, declared, cells):
    assert read("\n".join(["a", *cells]), {"a": declared})["a"].to_list() == list(cells.values())
    for cell, value in cells.items():
        assert read(f"a\n{cell}", {"a": declared})["a"].to_list() == [value]


def test_quoted_cells_survive(read):
    rng = random.Random(0)
    rows = [
        tuple("<{}>".format("".join(rng.choices('x,"\n\r é', k=rng.randint(1, 6)))) for _ in "ab")
        for _ in range(60)
    ]
    text = io.StringIO()
    csv.writer(text).writerows([("a", "b"), *rows])
    assert read(text.getvalue(), {"a": str, "b": str}).rows() == rows


@pytest.mark.parametrize(
    "rest", ['"open,1\n2,3\n', '"open,1\n"x",3\n', '5" nail,1\n6" nail,2\n', '"x"y,1\n', '1,"x" \n']
)
def test_broken_quoting_is_refused_by_line(read, rest):
    with pytest.raises(DataError, match=r"Line 8 .* quote"):
        read('a,b\n"two\nlines",1\n' + "fine,1\n" * 4 + rest, {"a": str, "b": int})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf\r\n\n", "empty"),
        (b"a,b,a\n1,2,3\n", 'repeats "a"'),
        (b"a,b\n1,x,2\n1,y,4\n", "header_row"),
        ("a,b\n1,2\n".encode("utf-16-le"), "Set encoding"),
        (b'[{"a": 1}]', "JSON array"),
        (b'{"a": 1}\n{"a":\n', "Line 2 .* JSON"),
        (b"PK\x03\x04\x14\x00", "complete CSV, xlsx"),
        (b"\xd0\xcf\x11\xe0", "xls workbook"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-9], "damaged"),
    ],
)
def test_unreadable_files(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"agee": int}, 'Did you mean "age"'),
        ({"age": "number"}, '"int", "float"'),
        ({"age": pl.List}, "incomplete"),
        ({"age": pl.List(pl.Int64)}, "cannot be read as list of int"),
        (["age"], "must map"),
    ],
)
def test_bad_declarations(read, schema, message):
    with pytest.raises(InvalidInputError, match=message):
        read("age\n1\n", schema)


def test_labour_force_survey(shared_data):
    source = scan(shared_data / "lfs_france_50k.csv.gz")
    hours = source.frame({"HWUSUAL": "h"}).collect()["h"]
    assert (len(hours), hours.null_count()) == (50_000, 275)
    assert round(hours.filter(hours != 99).clip(0, 80).mean(), 3) == 37.638
    assert str(source.schema["NACE2J1D"]) == "string"


def test_census_sample(shared_data):
    income = public_frame(scan(shared_data / "pums_1000.csv"))[0]["income"]
    assert income.count() == 1000
    assert 100_000 in income.to_list()
