import polars as pl
import pytest
from engine_support import spark_session

import reticent as dp
from reticent.core.errors import InvalidInputError

MARKERS = {
    "Delta Lake": "_delta_log/00000000000000000000.json",
    "Iceberg": "metadata/00001-a.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
}
WAYS = ["lake/t", "lake/t/data", "lake", "lake/t/data/*.parquet", "lake/**/old*.parquet"]
SQL_ENGINES = ["duckdb", pytest.param("spark", marks=pytest.mark.spark)]


def lake(folder, marker):
    table = folder / "lake" / "t"
    for file in (table / marker, table / "data" / "old.parquet", table / "data" / "new.parquet"):
        file.parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"id": [1, 2]}).write_parquet(file)
    (table / marker).write_text("{}")
    return table


def count(folder, source, engine):
    if engine == "spark":
        spark_session()
    (folder / "t.toml").write_text(
        f'name = "t"\nsource = "{source}"\nledger = "t.db"\nengine = "{engine}"\n[unit]\n'
        'contributions = 1\n[budget]\nepsilon = 1e9\n[columns]\nid = { type = "int" }\n'
    )
    query = dp.Context.from_file(folder / "t.toml").sql("SELECT COUNT(*) FROM t", epsilon=1e6)
    return query.release().collect().item()


@pytest.mark.parametrize("name", MARKERS)
@pytest.mark.parametrize("way", [*WAYS, "lake/t/*", "lake/t/**", "link"])
def test_a_table_format_is_refused_by_name(tmp_path, name, way):
    (tmp_path / "link").symlink_to(lake(tmp_path, MARKERS[name]) / "data")
    with pytest.raises(InvalidInputError, match=f"t is an? {name} table"):
        dp.scan(tmp_path / way)


@pytest.mark.parametrize("name", MARKERS)
@pytest.mark.parametrize("engine", ["polars", *SQL_ENGINES])
def test_on_every_engine(tmp_path, name, engine):
    lake(tmp_path, MARKERS[name])
    with pytest.raises(InvalidInputError, match=name):
        count(tmp_path, "lake/t", engine)
    assert not (tmp_path / "t.db").exists()


@pytest.mark.parametrize("name", MARKERS)
@pytest.mark.parametrize("engine", SQL_ENGINES)
def test_behind_a_url(tmp_path, name, engine):
    lake(tmp_path, MARKERS[name])
    for way in WAYS[:4]:
        with pytest.raises(InvalidInputError, match=f"t is an? {name} table"):
            count(tmp_path, f"file://{tmp_path}/{way}", engine)


@pytest.mark.parametrize("engine", SQL_ENGINES)
def test_a_url_beside_a_table_is_read(tmp_path, engine):
    lake(tmp_path, MARKERS["Delta Lake"])
    for name in ("p1", "p2"):
        (tmp_path / "lake" / name).mkdir()
        pl.DataFrame({"id": [1, 2]}).write_parquet(tmp_path / "lake" / name / "a.parquet")
    assert count(tmp_path, f"file://{tmp_path}/lake/p*/*.parquet", engine) == 4


def test_plain_folders_and_single_files_are_read(tmp_path):
    assert count(tmp_path, lake(tmp_path, "metadata/notes.json"), "polars") == 4
    table = lake(tmp_path, MARKERS["Delta Lake"])
    assert list(dp.scan(table / "data" / "new.parquet").schema) == ["id"]
