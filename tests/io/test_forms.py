"""One table gives the same answers wherever it is kept."""

import gzip
import shutil
import sys

import polars as pl
import pytest
from io_forms import SAS_FILE, STAFF, ask, declare

import reticent as dp

QUERY = (
    "SELECT zip, sex, COUNT(*), SUM(pay), COUNT(CASE WHEN hired < DATE '1960-01-01' THEN 1 END)"
    " FROM staff GROUP BY zip, sex"
)
ANSWER = [
    (code, sex, len(rows), rows["pay"].sum(), (rows["hired"].dt.year() < 1960).sum())
    for code in ("01234", "1234", 'Łódź, "a"')
    for sex in (1, 2)
    for rows in [STAFF.filter(zip=code, sex=sex)]
]


def in_parts(write, suffix):
    def save(path):
        path.mkdir()
        for number, part in enumerate(STAFF.iter_slices(25)):
            write(part, path / f"{number}.{suffix}")

    return save


def coded(kind):
    return lambda path: getattr(__import__("pyreadstat"), f"write_{kind}")(STAFF, str(path))


def delta(path):
    from deltalake import write_deltalake

    write_deltalake(path, STAFF, partition_by=["zip", "hired"])


FORMS = {
    "t.csv": STAFF.write_csv,
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(STAFF.write_csv().encode())),
    "t.tsv": lambda path: STAFF.write_csv(path, separator="\t"),
    "t.jsonl": STAFF.write_ndjson,
    "t.xlsx": STAFF.write_excel,
    "t.parquet": STAFF.write_parquet,
    "hive": lambda path: STAFF.write_parquet(path, partition_by="zip"),
    "csvs": in_parts(pl.DataFrame.write_csv, "csv"),
    "lines/*.jsonl": lambda path: in_parts(pl.DataFrame.write_ndjson, "jsonl")(path.parent),
    "t.sav": coded("sav"),
    "t.dta": coded("dta"),
    "t.xpt": coded("xport"),
    "t.sas7bdat": lambda path: shutil.copy(SAS_FILE, path),
    "delta": delta,
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.thorough
def test_every_file_gives_the_same_answer(tmp_path, name):
    FORMS[name](tmp_path / name)
    assert ask(declare(tmp_path, name), QUERY) == ANSWER


@pytest.mark.parametrize("name", ["t.sav", "delta"])
def test_so_does_another_engine(tmp_path, name):
    FORMS[name](tmp_path / name)
    assert ask(declare(tmp_path, name, 'engine = "duckdb"'), QUERY) == ANSWER


@pytest.mark.slow
@pytest.mark.parametrize("top", ["", 'copy_in = "rows"', 'engine = "duckdb"'])
def test_so_does_a_database(tmp_path, staff_url, top):
    assert ask(declare(tmp_path, staff_url, f'table = "staff"\n{top}'), QUERY) == ANSWER


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("t.sav", "pyreadstat", "stats"), ("delta", "deltalake", "delta")]
)
def test_a_missing_extra_names_its_command(tmp_path, monkeypatch, name, module, extra):
    FORMS[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(dp.ReticentError, match=rf'pip install "\.\[{extra}\]"'):
        dp.scan(tmp_path / name)


def test_so_does_a_missing_driver(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(dp.ReticentError, match=r'pip install "\.\[postgres\]"'):
        dp.scan("postgresql://127.0.0.1:1/none", table="staff")
