"""The timed workloads in Tumult Analytics, on a Spark that is already running."""

import tmlt.analytics as dp
from common import start_spark
from session_queries import workloads

SPARK, ROWS = start_spark(), dp.QueryBuilder("rows")


def answer(folder, change, query, budget):
    session = dp.Session.from_dataframe(budget, "rows", SPARK.read.parquet(folder), change)
    return session.evaluate(query, budget).toArrow()


def median(folder):
    query = ROWS.groupby(dp.KeySet.from_dict({"group": list(range(100))})).median("value", 0, 100)
    return answer(folder, dp.AddOneRow(), query, dp.PureDPBudget(1))


def person_unknown_keys(folder):
    limited = ROWS.enforce(dp.MaxGroupsPerID("group", 5))
    query = limited.enforce(dp.MaxRowsPerGroupPerID("group", 2)).groupby(["group"]).count()
    return answer(folder, dp.AddRowsWithID("person"), query, dp.ApproxDPBudget(1, 1e-7))


def cancel():
    SPARK.sparkContext.cancelAllJobs()


count_sum_mean, person_count_sum, many_keys = workloads(dp, SPARK).values()
WORKLOADS = count_sum_mean, median, person_count_sum, person_unknown_keys, many_keys
