"""Ordinary files that are easily misread, and small ones that would exhaust memory."""

import csv
import datetime
import gzip
import json
import os
import random
import zipfile
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter
from engine_support import spark_session

import reticent as dp
from reticent.core.errors import DataError
from reticent.frontends.datasets import Dataset
from reticent.io import limits
from reticent.io.frames import as_source, public_frame
from reticent.io.reading import ColumnSpec, Layout, read_file
from reticent.publishing.diagnostics import diagnose

KNEES = "knee,age\nPartial,60\nTotal,71\nPartial,68\nTotal,70\n"
WARDS = "ward,n\nA,1\nSubtotal,1\nB,2\nTotal,3\n"
DECLARATION = """
name = "t"
source = "{source}"
ledger = "ledger.db"
engine = "{engine}"
[unit]
contributions = 1
[budget]
epsilon = 1e9
[columns]
{columns}
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


def read(path, text, **options):
    path.write_text(text)
    return read_file(path, Layout(**options))


def rows(reading):
    return public_frame(reading.source)[0].rows()


def declared(folder, columns, source="data", engine="polars"):
    text = DECLARATION.format(source=source, columns=columns, engine=engine)
    (folder / "t.toml").write_text(text)
    return folder / "t.toml"


def count(declaration, where="TRUE"):
    query = dp.Context.from_file(declaration).sql(
        f"SELECT COUNT(*) FROM t WHERE {where}", epsilon=1e6
    )
    return query.release().collect().item()


def test_a_footer_is_detected_once_and_then_each_row_stands_alone(path):
    knees = read(path, KNEES)
    assert (len(rows(knees)), knees.layout.footer) == (4, "")
    wards = read(path, WARDS)
    assert (rows(wards), wards.layout.footer) == ([("A", 1), ("B", 2)], "Subtotal|Total")
    assert len(rows(read(path, WARDS, footer=""))) == 4
    assert len(rows(read(path, "a,n\nAll wards,3\nA,1\nB,2\n", footer="all wards"))) == 2


def test_a_declaration_has_only_the_footer_that_it_names(path, tmp_path):
    path.write_text(WARDS)
    declaration = declared(tmp_path, 'ward = { type = "string" }')
    assert 'footer = "Subtotal|Total"' in diagnose(Dataset(declaration), None).failures[0]
    assert len(rows(Dataset(declaration).reading)) == 4
    plain = declaration.read_text()
    declaration.write_text('label = "v1"\n' + plain)
    with pytest.raises(DataError, match="Add footer"):
        diagnose(Dataset(declaration), None)
    declaration.write_text(plain + '[read]\nfooter = "Subtotal|Total"\n')
    assert count(declaration) == 2
    # As a release that declared no footers left it.
    declaration.write_text("created = true\n" + plain)
    assert count(declaration) == 2
    assert not diagnose(Dataset(declaration), None).failures


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('id,height\n1,5\'10"\n2,6\'1"\n3,"a, b"\n', [(1, "5'10\""), (2, "6'1\""), (3, "a, b")]),
        ('id, place\n1, "Leeds, North"\n2, "York"\n', [(1, "Leeds, North"), (2, "York")]),
        ('"age"\t"pay"\n"p"\t35\t1\n"q"\t40\t\n', [("p", 35, 1), ("q", 40, None)]),
        ("age,pay\n35,1,\n40,2,\n", [(35, 1), (40, 2)]),
    ],
)
def test_quotes_and_row_names(path, text, expected):
    assert rows(reading := read(path, text)) == rows(read(path, text, header_row=1)) == expected
    assert rows(read_file(path, reading.layout, reading.columns)) == expected


def test_an_inch_mark_never_closes_a_stray_quote(path):
    with pytest.raises(DataError, match="stray or unclosed"):
        read(path, 'id,size\n1,4"\n2,"big\n3,5\n4,6"\n')


def test_codes_that_would_merge_are_doubted(path):
    assert '"250.10" on line 2' in read(path, "icd,n\n250.10,1\n250.1,2\n").doubts[0]
    assert not read(path, "cost,n\n2.50,1\n2.50,2\n2,3\n2.0,4\n").doubts


def workbook(path, fill, old=b"", new=b""):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate([("id", "v"), (1, 2.5), (2, 3.5)]):
            sheet.write_row(line, 0, row)
        fill(book, sheet)
    with zipfile.ZipFile(path) as packed:
        parts = {name: packed.read(name) for name in packed.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, part in parts.items():
            packed.writestr(name, part.replace(old, new))
    return read_file(path)


@pytest.mark.parametrize("error", [b"#N/A", b"#SPILL!", b"#CALC!", b"#BLOCKED!"])
def test_any_error_cell_is_null_with_a_note(path, error):
    reading = workbook(
        path, lambda _, x: x.write_formula("B3", "=A1", None, "#N/A"), b"#N/A", error
    )
    assert rows(reading) == [(1, 2.5), (2, None)]
    assert "1 error cell, from B3" in reading.notes[0]


def test_formulas_with_no_value_and_durations_are_doubted(path):
    reading = workbook(path, lambda _, x: x.write_formula("B3", "=A1", None, 77), b"<v>77</v>")
    assert "1 formula, from B3" in reading.doubts[0]

    def timed(book, sheet):
        hours = book.add_format({"num_format": "[h]:mm"})
        sheet.write_column("B2", [datetime.timedelta(hours=h) for h in (30, 2)], hours)

    assert "a duration" in workbook(path, timed).doubts[0]


def test_sparse_and_tightly_packed_files_are_refused(path, monkeypatch):
    with pytest.raises(DataError, match="7 cells, but reaches as far as XFD1048576"):
        workbook(path, lambda _, sheet: sheet.write("XFD1048576", "x"))
    assert (
        len(rows(workbook(path, lambda b, x: x.write_blank("XFD1048576", "", b.add_format())))) == 2
    )
    wide = ",".join(f"c{i}" for i in range(4000)) + "\n" + "1\n" * 4000
    for text in wide, "".join(f'{{"c{i}": 1}}\n' for i in range(4000)):
        with pytest.raises(DataError, match="4,000 rows of 4,000 columns"):
            read(path, text, header_row=1, separator=",")
    assert limits.most_unpacked(1000) == 128 * 2**20
    for module in "formats", "workbooks":
        monkeypatch.setattr(f"reticent.io.{module}.most_unpacked", lambda packed: 1000)
    path.write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 500))
    with pytest.raises(DataError, match="Unpack it first"):
        read_file(path)
    with pytest.raises(DataError, match="unpacks to more than"):
        workbook(path, lambda *_: None)


def folders(path, values):
    for value in values:
        (folder := path / f"zip={value}" / "year=2024").mkdir(parents=True)
        pl.DataFrame({"x": [1, 2]}).write_parquet(folder / "part.parquet")


@pytest.mark.parametrize(
    "values", [["01234", "1234"], ["1.1", "1.10"], ["1000", "1e3"], ["+1", "1"], ["True", "true"]]
)
def test_a_folder_name_never_changes_or_merges_values(path, values):
    folders(path, values)
    table = public_frame(dp.scan(path))[0]
    assert (table["zip"].unique().sort().to_list(), table["year"][0]) == (values, 2024)


@pytest.mark.parametrize(
    "engine", ["polars", "duckdb", pytest.param("spark", marks=pytest.mark.spark)]
)
def test_a_declared_folder_is_read_as_written_on_every_engine(path, tmp_path, engine):
    if engine == "spark":
        spark_session()
    folders(path, ["01234", "1234", "99"])
    columns = 'zip = { type = "string" }\nyear = { type = "int" }'
    assert count(declared(tmp_path, columns, engine=engine), "zip = '01234' AND year = 2024") == 2


def test_decimals_are_rounded_correctly():
    numbers = [Decimal(random.Random(n).randrange(10**30)).scaleb(-20) for n in range(200)]
    table = pl.DataFrame({"x": pl.Series(numbers, dtype=pl.Decimal(38, 20))})
    assert public_frame(as_source(table))[0]["x"].to_list() == list(map(float, numbers))


def test_a_rewrite_that_keeps_the_size_and_time_is_noticed(tmp_path):
    file = tmp_path / "data.parquet"
    pl.DataFrame({"x": [1]}).write_parquet(file)
    terms, before = (dp.unit_of(contributions=1), dp.loss_of(1)), file.stat()
    context = dp.Context.compositor(dp.scan(file), *terms, ledger=tmp_path / "l.db", dataset="t")
    pl.DataFrame({"x": [2]}).write_parquet(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
    with pytest.raises(dp.LedgerError, match="has changed"):
        context.query(epsilon=1).select(dp.len()).release()


def write_csv(path, table):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([table.columns, *table.rows()])


def write_sheet(path, table):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate([table.columns, *table.rows()]):
            sheet.write_row(line, 0, row)


WRITERS = {
    "csv": write_csv,
    "polars": lambda path, table: table.write_csv(path),
    "json": lambda path, table: path.write_text("\n".join(map(json.dumps, table.to_dicts()))),
    "xlsx": write_sheet,
    "parquet": lambda path, table: table.write_parquet(path),
}
PIECES = [
    *"\"',;\t|\\#=é中",
    "a b",
    "x\ny",
    "Total",
    "NA",
    "007",
    "1.10",
    "5'10\"",
    "👩‍🎨",
    "sep=;",
]


@pytest.mark.parametrize("writer", WRITERS)
def test_hostile_tables_come_back_as_they_were_written(path, writer):
    specs = {"a": ColumnSpec("string"), "b": ColumnSpec("string"), "n": ColumnSpec("float")}
    layout = Layout(",", ".", "", "utf-8", 1, 1, "iso", "", False)
    for seed in range(5):
        draw = random.Random(seed)
        texts = {
            name: [
                "".join(draw.choices(PIECES, k=draw.randint(1, 3))).strip() or None
                for _ in range(40)
            ]
            for name in "ab"
        }
        table = pl.DataFrame({**texts, "n": [round(draw.uniform(-1e6, 1e6), 6) for _ in range(40)]})
        WRITERS[writer](path, table)
        assert rows(read_file(path, layout, specs, only_declared=True)) == table.rows()


@pytest.mark.parametrize("first", ["```jsonl", "// exported", "# exported"])
def test_a_comment_above_json_lines_is_named_as_the_cause(tmp_path, first):
    (tmp_path / "t.jsonl").write_text(first + '\n{"a":1,"b":"x"}' * 3)
    with pytest.raises(dp.ReticentError, match="a first line that is not JSON"):
        dp.scan(tmp_path / "t.jsonl")
