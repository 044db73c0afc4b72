"""Large CSV files, here with tiny blocks, give what they would if they were read whole."""

import gzip
import json
import random

import polars as pl
import pytest

import reticent as dp
from reticent.core.errors import DataError
from reticent.io import blocks, reading, scanning
from reticent.io.frames import public_frame
from reticent.io.reading import ColumnSpec, Layout, read_file

SPECS = {
    "town": ColumnSpec("string", keys=("Leeds", "Łódź"), missing=("refused",)),
    "n": ColumnSpec("int", missing=(999,)),
    "x": ColumnSpec("float"),
    "day": ColumnSpec("date"),
}
CELLS = [
    ["Leeds", " leeds ", "Łódź", "refused", "", "Total", '"a, b"', '"say ""hi"""', '""'],
    ["1", " 2", "999", "3.0", "x", "", '"4"'],
    ["1.5", "NaN", "1e3", "", "-0"],
    ["2024-01-31", "soon", ""],
]
DECLARATION = """
name = "t"
source = "{}"
ledger = "ledger.db"
[unit]
contributions = 1
[budget]
epsilon = 1e9
[columns]
n = {{ type = "int" }}
"""


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(reading, "_HELD", 0)
    monkeypatch.setattr(blocks, "FIRST_BLOCK", 120)
    monkeypatch.setattr(blocks, "BLOCK", 150)


def table(source, names):
    return source.frame({name: name for name in names}).collect()


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n > 1)) for n in range(12)]
)
def test_blocks_give_the_rows_of_the_whole_file(tmp_path, seed):
    draw, header_row = random.Random(seed), seed % 3
    odd = [['"two\nlines"'], ["5'10\"", ' "c, d"']][seed % 2]
    lines = ['The "title', "town,n,x,day"][2 - header_row :]
    for _ in range(50):
        cells = [draw.choice(each) for each in (CELLS[0] + odd, *CELLS[1:], ["extra"])]
        lines.append(",".join(cells[: draw.choice([0, 1, 5, *[4] * 12])]))
    encoding = draw.choice(["utf-8", "utf-8-sig", "utf-16"])
    content = draw.choice(["\n", "\r\n"]).join(lines).encode(encoding)
    (path := tmp_path / "data.csv").write_bytes(gzip.compress(content) if seed > 8 else content)
    layout = Layout(",", ".", "", encoding, header_row, 1, "iso", draw.choice(["", "Total"]), False)
    whole, scanned = (
        read_file(path, layout, SPECS, only_declared=True, may_scan=scan) for scan in (False, True)
    )
    assert scanned.source.is_scanned
    for names in list(SPECS), [draw.choice(list(SPECS))]:
        assert table(scanned.source, names).equals(table(whole.source, names))
    assert sorted(scanned.unreadable()) == sorted(whole.unreadable())


@pytest.mark.parametrize(
    ("first", "late", "dtype"),
    [
        ("1", "2.5", "float"),
        ("1", "007", "string"),
        ("1", "many", "string"),
        ("", "3", "int"),
        ("2024-01-31", "2024-01-31 10:00", "datetime"),
        ("true", "1", "string"),
    ],
)
def test_a_late_cell_still_decides_an_inferred_type(tmp_path, first, late, dtype):
    rows = [f"p,{first}\n"] * 40
    (path := tmp_path / "data.csv").write_text(
        "".join(["a,b\n", *rows, f"q,{late}\n", *rows, "Total,\n"])
    )
    whole, scanned = (read_file(path, may_scan=scan) for scan in (False, True))
    assert (scanned.columns, scanned.layout) == (whole.columns, whole.layout)
    assert (scanned.columns["b"].type, scanned.layout.footer) == (dtype, "Total")
    assert table(scanned.source, "ab").equals(table(whole.source, "ab"))


@pytest.mark.parametrize("label", ["", 'label = "v1"\n'])
@pytest.mark.parametrize("ending", ['"open\n1\n', '"a\nb"\n' + "1\n" * 200 + '5"\n'])
def test_a_late_stray_quote_is_refused_at_opening(tmp_path, ending, label):
    (tmp_path / "data.csv").write_text("n\n" + "1\n" * 200 + ending)
    (tmp_path / "t.toml").write_text(label + DECLARATION.format("data.csv"))
    with pytest.raises(DataError, match="cannot be read as it is declared"):
        dp.Context.from_file(tmp_path / "t.toml")


def test_only_a_new_answer_parses_the_file(tmp_path, monkeypatch):
    (path := tmp_path / "data.csv").write_text("n,other\n" + "1,a\n" * 200)
    (tmp_path / "t.toml").write_text(DECLARATION.format("data.csv"))

    def query():
        return dp.Context.from_file(tmp_path / "t.toml").sql("SELECT COUNT(n) FROM t", epsilon=1e6)

    first, parsed, batches = query().release(), [], scanning._batches
    monkeypatch.setattr(scanning, "_batches", lambda *x: parsed.append(x[2]) or batches(*x))
    assert (query().cost().epsilon, query().release().entry, parsed) == (0, first.entry, [])
    assert (query().release(fresh=True).collect().item(), parsed) == (200, [["n"]])
    opened = query()
    path.write_text("n,other\n" + "2,a\n" * 200)
    with pytest.raises(dp.LedgerError, match="has changed"):
        opened.release(fresh=True)
    with pytest.raises(dp.LedgerError, match="the rows have changed"):
        query()


@pytest.mark.parametrize("may_scan", [False, True])
@pytest.mark.parametrize("pattern", ["waves", "waves/*"])
def test_a_folder_or_glob_of_text_files(tmp_path, pattern, may_scan):
    (folder := tmp_path / "waves").mkdir()
    (folder / "1.csv").write_text("town,n\n" + "Leeds,1\n" * 50 + "Total,50\n")
    (folder / "2.csv").write_bytes(
        ("town,n\n" + "Malmö,2.5\n" * 50 + "Total,125\n").encode("cp1252")
    )
    expected = [("Leeds", 1.0)] * 50 + [("Malmö", 2.5)] * 50
    assert (
        table(read_file(tmp_path / pattern, may_scan=may_scan).source, ["town", "n"]).rows()
        == expected
    )
    (folder / "3.csv").write_text("n,town\n4,York\n")
    assert public_frame(read_file(tmp_path / pattern, may_scan=may_scan).source)[0].row(-1) == (
        "York",
        4,
    )
    (folder / "4.csv").write_text("town,m\nHull,1\n")
    with pytest.raises(DataError, match=r"4\.csv and .* differ"):
        read_file(tmp_path / pattern, may_scan=may_scan)


def test_files_of_json_lines_may_have_different_keys(tmp_path):
    for number, row in enumerate([{"a": 1.5}, {"b": "x", "a": 2}]):
        (tmp_path / f"{number}.jsonl").write_text(json.dumps(row))
    assert public_frame(dp.scan(tmp_path))[0].equals(
        pl.DataFrame({"a": [1.5, 2], "b": [None, "x"]})
    )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.thorough
def test_blocks_of_json_lines_give_the_rows_of_the_whole_file(tmp_path, seed):
    rng = random.Random(seed)
    values = [1, 2.5, "3,5", "999", " leeds", "Łódź", "Total", "", None, True, [1], "2024-01-31"]
    keys = [*SPECS, "other"]
    rows = [dict.fromkeys(keys, 1)] + [
        {key: rng.choice(values) for key in rng.sample(keys, rng.randint(0, 5))} for _ in range(60)
    ]
    lines = (json.dumps(row, ensure_ascii=seed % 2) + rng.choice(["\n", "\r\n\n"]) for row in rows)
    (tmp_path / "t.jsonl").write_bytes("".join(lines).encode("utf-8-sig" if seed % 3 else "utf-8"))
    layout = Layout(decimal=",", thousands="", encoding="utf-8", date_format="iso", footer="Total")
    whole, parts = (
        read_file(tmp_path / "t.jsonl", layout, SPECS, only_declared=True, may_scan=may_scan)
        for may_scan in (False, True)
    )
    assert (whole.source.is_scanned, parts.source.is_scanned) == (False, True)
    assert list(parts.source.schema.items()) == list(whole.source.schema.items())
    assert table(parts.source, SPECS).equals(table(whole.source, SPECS))
    assert sorted(parts.unreadable()) == sorted(whole.unreadable())


@pytest.mark.parametrize("label", ["", 'label = "May"'])
@pytest.mark.parametrize("ending", ['{"n": 1', '{"n": 1, " n": 2}'])
def test_a_late_bad_line_of_json_is_refused_at_opening(tmp_path, ending, label):
    (tmp_path / "t.jsonl").write_text('{"n": 1}\n' * 100 + ending)
    (tmp_path / "t.toml").write_text(label + DECLARATION.format("t.jsonl"))
    with pytest.raises(DataError, match="cannot be read as it is declared"):
        dp.Context.from_file(tmp_path / "t.toml")
