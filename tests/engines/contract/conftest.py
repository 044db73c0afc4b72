"""The engines that are held to the contract. A new one needs one more line in `ENGINES`."""

from itertools import count

import polars as pl
import pyarrow.parquet as parquet
import pytest
from engine_support import duckdb_connection, spark_session

from reticent.io.source import Source

CAST = "CAST(n AS BIGINT) AS n"

# How each engine scans a Parquet file, and casts a column n so that a bad value is an error.
ENGINES = {
    "polars": (pl.scan_parquet, lambda table: Source(table.cast(pl.Int64))),
    "duckdb": (lambda path: duckdb_connection().read_parquet(path), lambda t: t.project(CAST)),
    "spark": (lambda path: spark_session().read.parquet(path), lambda t: t.selectExpr(CAST)),
}


@pytest.fixture(
    params=[pytest.param(n, marks=pytest.mark.spark if n == "spark" else ()) for n in ENGINES]
)
def name(request):
    return request.param


@pytest.fixture
def load(name, tmp_path):
    """Write rows to a file of their own, which the engine then scans."""
    paths = (str(tmp_path / f"{i}.parquet") for i in count())

    def scanned(rows, **options):
        table = rows.to_arrow(compat_level=pl.CompatLevel.oldest())
        parquet.write_table(table, path := next(paths), **options)
        return ENGINES[name][0](path)

    return scanned


@pytest.fixture
def spoilable(name, load, tmp_path):
    """A table, and a function after which reading it fails with an error that quotes "secret"."""
    rows = pl.DataFrame({"n": ["1", "918273"]})
    table = ENGINES[name][1](load(rows, compression="none", write_statistics=False))
    (path,) = tmp_path.glob("*.parquet")
    return table, lambda: path.write_bytes(path.read_bytes().replace(b"918273", b"secret"))
