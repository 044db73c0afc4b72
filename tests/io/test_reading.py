import sys
from datetime import UTC, date, datetime

import polars as pl
import pytest
import xlsxwriter

import reticent as dp
from reticent.core.errors import DataError, InvalidInputError
from reticent.io.frames import public_frame
from reticent.io.reading import ColumnSpec, Layout, read_file

CLEAN = "id,town,cost\n007,Zürich,1234.5\n012,Malmö,-2.25\n"
ROWS = [("007", "Zürich", 1234.5), ("012", "Malmö", -2.25)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def read(path):
    def read(content, columns=None, **layout):
        if isinstance(content, dict):
            write_workbook(path, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        first = read_file(path, Layout(**layout), columns)
        again = read_file(path, first.layout, first.columns, only_declared=True)
        assert (again.layout, again.columns) == (first.layout, first.columns)
        assert (again.source.schema, rows(again)) == (first.source.schema, rows(first))
        return first

    return read


def write_workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(cells):
                sheet.write_row(line, 0, row)


def rows(reading):
    return public_frame(reading.source)[0].rows()


def values(reading):
    return [row[0] for row in rows(reading)]


def column(*cells, separator="\t"):
    return "".join(f"{cell}{separator}x\n" for cell in ("a", *cells))


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", mark) for mark in ("\t", "|", " , ")),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("ü", "u\u0308").replace("-", "−"),
        "sep=;\r\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\u00a0234"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        'The "costs",,\nExported,2024-01-31\n\n' + CLEAN + ",,\nTotal,,1232.25\n",
        '{"id": "007", "town": "Zürich", "cost": 1234.5}\n\n'
        '{"cost": "-2.25", "id": "012", "town": "Malmö"}',
        {"Notes": [["Read me"]], "Data": [["Costs"], [], ["id ", "town", "cost"], *ROWS]},
    ],
    ids=range(16),
)
def test_files_as_people_save_them(read, content):
    reading = read(content)
    assert list(reading.columns) == ["id", "town", "cost"]
    assert rows(reading) == ROWS
    assert reading.unreadable() == []


@pytest.mark.parametrize("word", ["é", "Руба", "毙凉", "👩‍🎨 ✅", "64 ℃, 5 µm №", "€€", "¿¡§"])
def test_utf_8_is_never_taken_for_another_encoding(read, word):
    assert values(read(column(word))) == [word]


@pytest.mark.parametrize(
    "cell", ["31/01/2024", "1/31/2024", "31.01.2024", "2024/01/31", "31 Jan 2024", "Jan 31, 2024"]
)
def test_date_spellings(read, cell):
    assert values(read(column(cell, "n/a"))) == [date(2024, 1, 31), None]


def test_times(read):
    assert values(read(column("1/31/2024 2:05 PM", "1/2/2024 09:30:15"))) == [
        datetime(2024, 1, 31, 14, 5),
        datetime(2024, 1, 2, 9, 30, 15),
    ]
    assert values(read(column("2024-01-31T10:00+01:00"))) == [datetime(2024, 1, 31, 9, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("cell", "option", "setting", "value"),
    [
        ("01/02/2024", "date_format", "%d/%m/%Y", date(2024, 2, 1)),
        ("1.234", "decimal", ",", 1234),
        ("1,234", "decimal", ",", 1.234),
    ],
)
def test_an_ambiguity_names_its_line_value_and_option(read, cell, option, setting, value):
    content = column("", cell, separator=";")
    with pytest.raises(DataError, match=f'"{cell}" on line 3 .*\nSet {option}'):
        read(content)
    assert values(read(content, **{option: setting})) == [None, value]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ('a,b\n1,"x\ny"\n\n2,y\nabout 3,z\n', '"about 3" on line 6 is not a number'),
        ("a,b\n$5,x\n", '"$5" on line 2 is not a number'),
        ("a,b\n2021-02-29,x\n", "is not a date"),
        ("a,b\n2021-02-28 25:00,x\n", "is not a date"),
        ("a,b\n31/01/24,x\n", "no century"),
        ("day,b\n45322,x\n", 'date_format to "serial"'),
        ("a,b\nx,1\ny,2\nTotal,3\n", '"Total" on line 4'),
        ("a,b\nx,1\ny,2\nz,4\n,7\n", 'Line 5 holds 7, the total of "b"'),
        ("a,b\nx,1\ny,1,200\nz,3\n", '"200" on line 3'),
        ("1,2\n3,4\n", "taken for the header"),
    ],
)
def test_doubts_are_notes_and_warnings(read, path, content, note):
    assert note in " ".join(read(content).notes)
    with pytest.warns(UserWarning, match="data: ") as caught:
        dp.scan(path)
    assert note in str(caught[0].message)


def test_declared_cells_are_read_alone(read):
    layout = {"separator": ";", "decimal": ",", "thousands": ".", "header_row": 1}
    for spec, cells in [
        (
            ColumnSpec("float", missing=(999, "refused")),
            {"1.234": 1234, "1,5": 1.5, "1.5": None, "999,0": None, "Refused": None},
        ),
        (
            ColumnSpec("date", "%d/%m/%Y"),
            {"1/2/2024": date(2024, 2, 1), "1/31/2024": None, "1/2/24": None, "é" * 9: None},
        ),
        (ColumnSpec("date", "serial"), {"45322": date(2024, 1, 31), "1e99": None}),
    ]:
        together = read(column(*cells, separator=";"), {"a": spec}, **layout)
        assert values(together) == list(cells.values())
        for cell, value in cells.items():
            assert values(read(column(cell, separator=";"), {"a": spec}, **layout)) == [value]


def test_a_declared_key_is_not_a_total(read):
    spec = ColumnSpec("string", keys=("Partial", "Total"))
    assert values(read("knee,n\nPartial,1\ntotal,2\n", {"knee": spec})) == ["Partial", "Total"]


@pytest.mark.parametrize("form", ["CSV", "Parquet", "JSON Lines", "xlsx"])
def test_declared_columns_in_every_format(path, form):
    table = pl.DataFrame(
        {
            "other": [1, 2, 3],
            " WARD": [" north", "Refused", "west"],
            "Age": [30, 999, 41],
            "n": ["1", "NA", "x"],
        }
    )
    writers = {"CSV": "csv", "Parquet": "parquet", "JSON Lines": "ndjson", "xlsx": "excel"}
    with path.open("wb") as file:
        getattr(table, f"write_{writers[form]}")(file)
    columns = {
        "age": ColumnSpec("int", missing=(999,)),
        "ward": ColumnSpec("string", missing=("refused",), keys=("North", "South")),
        "n": ColumnSpec("int"),
    }
    reading = read_file(path, columns=columns, only_declared=True)
    assert (reading.format, reading.columns) == (form, columns)
    assert rows(reading) == [(30, "North", 1), (None, None, None), (41, "west", None)]
    place = {"Parquet": "in row 3", "JSON Lines": "on line 3"}.get(form, "on line 4")
    assert reading.unreadable() == [("n", 1, f'"x" {place}')]
    with pytest.raises(InvalidInputError, match='no column "sex"'):
        read_file(path, columns={"sex": ColumnSpec("int")}, only_declared=True)


def test_a_wrong_encoding_shows_as_unreadable_cells(read):
    reading = read(CLEAN.encode("cp1252"), encoding="utf-8")
    assert reading.unreadable() == [("town", 2, '"Z\ufffdrich" on line 2')]


def test_stored_numbers_ignore_the_decimal_mark_and_keep_every_digit(read):
    cells = [["a", "b"], [1.234, date(2024, 1, 2)], ["2,5"], [1 / 3], [1e-12]]
    reading = read({"Data": cells})
    assert values(reading) == [1.234, 2.5, 1 / 3, 1e-12]
    assert rows(reading)[0][1] == date(2024, 1, 2)


def test_several_sheets(read):
    sheets = {"One": [["a", "b"], [1, 2]], "Two": [["a", "b"], [3, 4]]}
    with pytest.raises(DataError, match=r'"One", "Two".\nSet sheet'):
        read(sheets)
    assert rows(read(sheets, sheet="Two")) == rows(read(sheets, sheet=2)) == [(3, 4)]
    with pytest.raises(DataError, match="no sheet"):
        read(sheets, sheet=3)


def test_a_missing_extra_names_its_install_command(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(DataError, match=r'pip install "\.\[excel\]"'):
        read({"Data": [["a"]]})


@pytest.mark.parametrize(
    "option",
    [
        {"separator": ";;"},
        {"decimal": "x"},
        {"thousands": ",", "decimal": ","},
        {"encoding": "klingon"},
        {"header_row": -1},
        {"header_row": 9},
        {"sheet": 0},
        {"date_format": "DD/MM/YYYY"},
    ],
)
def test_a_bad_option_is_named(path, option):
    path.write_text("a,b\n1,2\n")
    with pytest.raises(dp.ReticentError, match=next(iter(option))):
        dp.scan(path, **option)
