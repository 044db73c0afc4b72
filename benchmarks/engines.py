"""Spark and DuckDB: beside Tumult Analytics, beside their plain SQL, and at 100M rows."""

import json
import sys
from functools import partial

import numpy as np
import polars as pl
import session_queries
from common import CACHE, in_process, peak_megabytes, seconds, start_spark, tumult

import reticent as dp

REPEATS = 3
VALUE, KEYS = pl.col.value, {"group": range(100)}


def generated(rows):
    """A folder of Parquet files. People have ten rows each on average, spread over all files."""
    folder, rng = CACHE / f"rows-{rows}", np.random.default_rng(0)
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        files = max(2, rows // 5_000_000)
        for part in range(files):
            sizes = {"person": rows // 10, "group": 100, "place": 100_000}
            table = {name: rng.integers(0, size, rows // files) for name, size in sizes.items()}
            table["value"] = rng.uniform(0, 100, rows // files)
            pl.DataFrame(table).write_parquet(folder / f"{part}.parquet")
        (folder / "_SUCCESS").touch()
    return folder


def start(table, **unit):
    loss = dp.loss_of(epsilon=1)
    return dp.Context.compositor(table, dp.unit_of(contributions=1, **unit), loss).query(loss)


def count_sum_mean(table):
    statistics = dp.len(), VALUE.dp.sum((0, 100)), VALUE.dp.mean((0, 100))
    return start(table).group_by("group").agg(statistics).with_keys(KEYS)


def per_person(table):
    query = start(table, identifier="person")
    query = query.truncate_num_groups(5, by=["group"]).truncate_per_group(2, by=["group"])
    return query.group_by("group").agg(dp.len(), VALUE.dp.sum((0, 100))).with_keys(KEYS)


def clipped(table):
    query = start(table, identifier="person").clip_per_person()
    return query.group_by("group").agg(dp.len(), VALUE.dp.sum((0, 100))).with_keys(KEYS)


def many_keys(table):
    return start(table).group_by("place").agg(dp.len()).with_keys({"place": range(100_000)})


def many_cells(table):
    keys = dp.KeySet.from_dict({"group": range(100), "place": range(100_000)})
    return (
        start(table)
        .group_by("group", "place")
        .agg(dp.len(), VALUE.dp.sum((0, 100)))
        .with_keys(keys)
    )


# The plain per-person query adds up each person's rows in each group, and then the groups.
BY_PERSON = """
    SELECT `group`, SUM(LEAST(n, 2)), SUM(LEAST(total, 200)) FROM
    (SELECT `group`, COUNT(*) AS n, SUM(value) AS total FROM {rows} GROUP BY person, `group`)
    GROUP BY `group`
"""
PLAIN = {
    "count + sum + mean, 100 keys": (
        count_sum_mean,
        "SELECT `group`, COUNT(*), SUM(value), AVG(value) FROM {rows} GROUP BY `group`",
    ),
    "per-person count + sum, 100 keys": (per_person, BY_PERSON),
    "count, 100,000 keys": (many_keys, "SELECT place, COUNT(*) FROM {rows} GROUP BY place"),
}
CLIPPED = {"clipped count + sum, 100 keys": (clipped, BY_PERSON)}
PEOPLE = {name: each for name, each in (PLAIN | CLIPPED).items() if each[1] == BY_PERSON}


def in_turns(queries, read, run):
    """The best time of each private query on `read()`, and of its plain text under `run`."""
    found = []
    for name, (private, text) in queries.items():
        contenders = [
            lambda private=private: private(read()).release().collect(),
            lambda text=text: run(text),
        ]
        times = [[seconds(action) for action in contenders] for _ in range(REPEATS)]
        found.append((name, *np.min(times, axis=0)))
    return found


def beside_plain(path):
    spark = start_spark()
    read = partial(spark.read.parquet, path)
    return in_turns(PLAIN | CLIPPED, read, lambda text: spark.sql(text, rows=read()).toArrow())


def beside_plain_duckdb(path):
    import duckdb

    read = partial(duckdb.connect().read_parquet, f"{path}/*.parquet")

    def run(text):
        return read().query("people", text.replace("`", '"').format(rows="people")).fetchall()

    return in_turns(PEOPLE, read, run)


def in_both_styles(path):
    """As a Session, which asks for one statistic at a time, and then as one query each."""
    spark = start_spark()
    found = session_queries.best_times("reticent", spark, path)
    for name, (private, _) in PLAIN.items():

        def run(private=private):
            return private(spark.read.parquet(path)).release().collect()

        found[name] = min(seconds(run) for _ in range(session_queries.REPEATS)), found[name]
    return found


def alone(engine, query, small, path):
    """Time and peak memory of one release, after one on a small table has warmed the engine."""
    if engine == "spark":
        read = start_spark().read.parquet
    else:
        import duckdb

        connection = duckdb.connect(config={"memory_limit": "2GB", "temp_directory": "spilled"})

        def read(folder):
            return connection.read_parquet(f"{folder}/*.parquet")

    per_person(read(small)).release()
    took = seconds(lambda: globals()[query](read(path)).release().collect())
    return took, peak_megabytes()


def beside_others():
    folder = generated(1_000_000)
    ours = in_process(sys.executable, __file__, "in_both_styles", folder)
    theirs = in_process(tumult(), "session_queries.py", "tmlt.analytics", folder)
    plain = in_process(sys.executable, __file__, "beside_plain", generated(10_000_000))
    return [(name, *took, theirs[name]) for name, took in ours.items()], plain


def on_duckdb():
    return in_process(sys.executable, __file__, "beside_plain_duckdb", generated(10_000_000))


def at_scale():
    def run(engine, query, rows):
        folders = generated(1_000_000), generated(rows)
        return in_process(sys.executable, __file__, "alone", engine, query, *folders)

    engines = {"Spark, 4 GB heap": "spark", "DuckDB, 2 GB limit": "duckdb"}
    people = [
        (name, run(engine, "per_person", 10**7), run(engine, "per_person", 10**8))
        for name, engine in engines.items()
    ]
    return people, [(name, run(engine, "many_cells", 10**7)) for name, engine in engines.items()]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
