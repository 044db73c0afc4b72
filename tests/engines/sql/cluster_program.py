"""Release through Spark Connect, on two executor processes whose tasks fail at first."""

import atexit
import json
import socket
import sys
import warnings

import polars as pl
from engine_support import LOOPBACK
from pyspark import TaskContext
from pyspark.sql import SparkSession

import reticent as dp

warnings.simplefilter("ignore")
with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    port = probe.getsockname()[1]
quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
settings = LOOPBACK | {
    "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.connect.grpc.binding.port": str(port),
    "spark.driver.extraJavaOptions": quick,
    "spark.executor.extraJavaOptions": quick,
    "spark.executor.memory": "512m",
    "spark.master.rest.enabled": "false",
}
server = SparkSession.builder.master("local-cluster[2,1,512]").config(map=settings).getOrCreate()

from pyspark.sql.connect.session import SparkSession as Client  # noqa: E402

spark = Client.builder.remote(f"sc://127.0.0.1:{port}").create()
# A client that outlives its server hangs as Python exits.
atexit.register(server.stop)
atexit.register(spark.stop)


def fails_at_first(batches):
    yield from batches
    if TaskContext.get().attemptNumber() == 0:
        open(f"{marker}.{TaskContext.get().taskAttemptId()}", "w").close()
        raise RuntimeError("a lost task")


marker = sys.argv[1]
rows = spark.range(0, 6000, 1, 2).selectExpr("id % 300 AS person", "id % 7 AS g")
rows = rows.mapInArrow(fails_at_first, rows.schema)
unit = dp.unit_of(contributions=1, identifier="person")
query = dp.Context.compositor(rows, unit, dp.testing.unlimited()).query()
counted = query.truncate_per_group(3).group_by("g").agg(dp.len()).with_keys({"g": range(7)})
clipped = query.clip_per_person(10).select(pl.col.g.dp.sum())

session = dp.Session.from_dataframe(
    dp.PureDPBudget(float("inf")), "rows", rows, dp.AddRowsWithID("person")
)
mapped = dp.QueryBuilder("rows").flat_map_by_id(lambda rows: [{"n": len(rows)}], {"n": "INTEGER"})
total = session.evaluate(
    mapped.enforce(dp.MaxRowsPerID(1)).sum("n", 0, 20), session.remaining_privacy_budget
)

found = {
    "kept": int(counted.release().collect()["len"].sum()),
    "clipped": clipped.release().collect().item(),
    "mapped": total.collect()[0][0],
    "frame": type(total).__module__,
    "executors": server.sparkContext._jsc.sc().getExecutorMemoryStatus().size() - 1,
    "tables": [table.name for table in spark.catalog.listTables()],
}
print(json.dumps(found))
