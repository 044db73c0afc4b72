from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import reticent as dp
from reticent.core.errors import DataError, InvalidInputError
from reticent.io.frames import as_source, public_frame
from reticent.io.reading import scan

OPENERS = [scan, lambda path: as_source(pl.scan_parquet(path))]


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        pl.DataFrame(columns).write_parquet(file)


def rows(source):
    return public_frame(source)[0].rows()


@pytest.mark.parametrize("path", ["t", Path("t"), "t/*.parquet", "**/*.parquet", "t/*"])
def test_several_parquet_files(path):
    write("t/1.parquet", a=[1], b=["x"])
    write("t/2.parquet", b=["y"], a=[2])
    Path("t/_SUCCESS").touch()
    assert rows(scan(path)) == [(1, "x"), (2, "y")]


def test_partitions_are_columns_only_below_the_given_folder():
    write("run=7/t/year=2020/0.parquet", a=[1])
    write("run=7/t/year=2021/0.parquet", a=[2])
    write("run=7/t/_temporary/0.parquet", a=[3])
    assert rows(scan("run=7/t")) == [(1, 2020), (2, 2021)]
    assert rows(scan("run=7/t/year=*/*.parquet")) == [(1, 2020), (2, 2021)]
    assert rows(scan("run=7/t/year=2020/0.parquet")) == [(1,)]


def test_uneven_partitions_are_refused():
    write("t/year=2020/0.parquet", a=[1])
    write("t/z.parquet", a=[2])
    with pytest.raises(DataError, match="partition"):
        scan("t")


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("ordered", [False, True])
def test_a_parquet_dictionary_is_text_unless_polars_cannot_read_it(opener, ordered):
    pd.DataFrame({"*": pd.Categorical(["y"], ["x", "y"], ordered)}).to_parquet("t.parquet")
    try:
        pl.read_parquet("t.parquet")
    except pl.exceptions.ComputeError:
        with pytest.raises(DataError, match="Upgrade Polars"):
            opener("t.parquet")
    else:
        assert str(opener("t.parquet").schema["*"]) == "string"
        assert rows(opener("t.parquet")) == [("y",)]


def test_an_existing_path_is_literal():
    write("t[1].parquet", a=[1])
    write("t1.parquet", a=[2])
    Path("t[1].csv").write_text("a\n3\n")
    assert rows(scan("t[1].parquet")) == [(1,)]
    assert rows(scan("t[1].csv")) == [(3,)]


def test_a_relative_path_survives_chdir(monkeypatch):
    write("t/data", a=[1])
    sources = [scan("t/data"), scan("t/d*"), scan("t")]
    monkeypatch.chdir("t")
    assert [rows(source) for source in sources] == [[(1,)]] * 3


def test_parquet_takes_a_schema():
    write("t.parquet", a=["1", "x"], b=[1, 2])
    assert rows(scan("t.parquet", schema={"a": int, "b": str})) == [(1, "1"), (None, "2")]


@pytest.mark.parametrize("opener", OPENERS)
def test_parquet_stays_lazy_with_pushdown(opener):
    write("t.parquet", a=[1, 2], b=[1.0, 2.0], c=["x", "y"])
    source = opener("t.parquet")
    query = source.frame({"a": "x", "c": "y"}).filter(pl.col.x > 1)
    plan = query.explain()
    assert "PROJECT 2/3" in plan
    assert "SELECTION" in plan
    assert "FILTER" not in plan
    assert query.collect().rows() == [(2, "y")]
    assert "PROJECT 1/3" in source.frame({}).explain()


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("middle", [{"a": ["x"]}, {"b": [1]}])
def test_files_that_disagree_are_refused_at_once(opener, middle):
    write("t/1.parquet", a=[1])
    write("t/2.parquet", **middle)
    write("t/3.parquet", a=[3])
    with pytest.raises(DataError):
        opener("t/*.parquet")


def test_parquet_under_the_name_of_a_csv_file():
    write("misnamed.csv", PAR1=[1, 2])
    Path("text.csv").write_text("PAR1\n1\n2\n")
    for name in ("misnamed.csv", "text.csv"):
        assert scan(name).frame({"PAR1": "x"}).collect()["x"].to_list() == [1, 2]


def test_paths_that_cannot_be_read():
    Path("cut.parquet").write_bytes(b"PAR1 and no more")
    Path("folder").mkdir()
    Path("folder", "notes.txt").write_text("a\n1\n")
    pl.DataFrame({"a": [1]}).write_parquet("notes.parquet")
    Path("notes.csv").write_text("a\n1\n")
    for path, message in [
        ("absent.csv", "no file at"),
        ("*.absent", "no file at"),
        ("cut.parquet", "complete Parquet"),
        ("folder", "no Parquet, CSV or JSON Lines file"),
        ("notes.*", "files of one format"),
    ]:
        with pytest.raises(DataError, match=message):
            scan(path)


@pytest.mark.parametrize("path", ["scheme://t.csv", "", None, pl.DataFrame({"a": [1]})])
def test_what_is_not_a_local_path(path):
    with pytest.raises(InvalidInputError):
        scan(path)


@pytest.mark.parametrize("tracking", [{}, {"label": "v1"}, {"snapshot": "first"}], ids=str)
def test_a_parquet_cell_that_is_not_utf8_is_refused_at_opening(tmp_path, tracking):
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"s": pa.array([b"a", b"caf\xe9"]).view(pa.string())}), path)
    place = {"ledger": tmp_path / "ledger.db", "dataset": "d"} if tracking else {}
    terms = dp.unit_of(contributions=1), dp.loss_of(epsilon=1)
    with pytest.raises(dp.ReticentError, match=r"(?i)utf-?8"):
        dp.Context.compositor(dp.scan(path), *terms, **place, **tracking)
