"""One program for Reticent and Tumult Analytics, which differ only in the import.

Usage: python session_queries.py LIBRARY FOLDER
"""

import json
import sys
from functools import partial
from importlib import import_module

from common import seconds, start_spark

REPEATS = 2


def workloads(dp, spark):
    budget, share = dp.PureDPBudget(3), dp.PureDPBudget(1)

    def rows():
        return dp.QueryBuilder("rows")

    def answer(path, change, key, keys, queries):
        session = dp.Session.from_dataframe(budget, "rows", spark.read.parquet(path), change)
        listed = dp.KeySet.from_dict({key: list(range(keys))})
        return [session.evaluate(query, share).toArrow() for query in queries(listed)]

    def count_sum_mean(keys):
        grouped = rows().groupby(keys)
        return grouped.count(), grouped.sum("value", 0, 100), grouped.average("value", 0, 100)

    def per_person(keys):
        limits = dp.MaxGroupsPerID("group", 5), dp.MaxRowsPerGroupPerID("group", 2)
        grouped = rows().enforce(limits[0]).enforce(limits[1]).groupby(keys)
        return grouped.count(), grouped.sum("value", 0, 100)

    return {
        "count + sum + mean, 100 keys": lambda path: answer(
            path, dp.AddOneRow(), "group", 100, count_sum_mean
        ),
        "per-person count + sum, 100 keys": lambda path: answer(
            path, dp.AddRowsWithID("person"), "group", 100, per_person
        ),
        "count, 100,000 keys": lambda path: answer(
            path, dp.AddOneRow(), "place", 100_000, lambda keys: [rows().groupby(keys).count()]
        ),
    }


def best_times(library, spark, path):
    runs = workloads(import_module(library), spark).items()
    return {n: min(seconds(partial(run, path)) for _ in range(REPEATS)) for n, run in runs}


if __name__ == "__main__":
    print(json.dumps(best_times(sys.argv[1], start_spark(), sys.argv[2])))
