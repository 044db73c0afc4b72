"""The timed workloads in Tumult Analytics, on a Spark that is already running."""

import tmlt.analytics as dp
from common import start_spark
from session_queries import workloads

SPARK, ROWS = start_spark(), dp.QueryBuilder("rows")


def start(folder, change, budget):
    return dp.Session.from_dataframe(budget, "rows", SPARK.read.parquet(folder), change)


def median(folder):
    query = ROWS.groupby(dp.KeySet.from_dict({"group": list(range(100))})).median("value", 0, 100)
    budget = dp.PureDPBudget(1)
    return start(folder, dp.AddOneRow(), budget).evaluate(query, budget).toArrow()


def person_unknown_keys(folder):
    """It chooses the keys in one query, and counts in another."""
    session = start(folder, dp.AddRowsWithID("person"), dp.ApproxDPBudget(1, 1e-7))
    limited = ROWS.enforce(dp.MaxGroupsPerID("group", 5))
    limited = limited.enforce(dp.MaxRowsPerGroupPerID("group", 2))
    keys = session.evaluate(limited.get_groups(["group"]), dp.ApproxDPBudget(0.5, 1e-7))
    query = limited.groupby(dp.KeySet.from_dataframe(keys)).count()
    return session.evaluate(query, dp.ApproxDPBudget(0.5, 0)).toArrow()


count_sum_mean, person_count_sum, many_keys = workloads(dp, SPARK).values()
WORKLOADS = count_sum_mean, median, person_count_sum, person_unknown_keys, many_keys
