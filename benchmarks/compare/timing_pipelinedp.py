"""The timed workloads on PipelineDP's local backend."""

import pipeline_dp as dp
import pyarrow.parquet as pq
from accuracy_pipelinedp import EXTRACTORS, METRICS, run

BOUNDS = {"min_value": 0, "max_value": 100}
ONE_ROW = {
    "max_partitions_contributed": 1,
    "max_contributions_per_partition": 1,
    "contribution_bounds_already_enforced": True,
}
LIMITED = {"max_partitions_contributed": 5, "max_contributions_per_partition": 2}


def answer(folder, metrics, keys, key="group", delta=0, **settings):
    table = pq.read_table(folder, columns=["person", key, "value"])
    rows = list(zip(*(column.to_numpy().tolist() for column in table.columns), strict=True))
    parameters, listed = dp.AggregateParams(metrics, **settings), keys and set(range(keys))
    return run(lambda engine: engine.aggregate(rows, parameters, EXTRACTORS, listed), delta=delta)


def count_sum_mean(folder):
    return answer(folder, [METRICS.COUNT, METRICS.SUM, METRICS.MEAN], 100, **ONE_ROW, **BOUNDS)


def median(folder):
    return answer(folder, [METRICS.PERCENTILE(50)], 100, **ONE_ROW, **BOUNDS)


def person_count_sum(folder):
    return answer(folder, [METRICS.COUNT, METRICS.SUM], 100, **LIMITED, **BOUNDS)


def person_unknown_keys(folder):
    return answer(folder, [METRICS.COUNT], None, delta=1e-7, **LIMITED)


def many_keys(folder):
    return answer(folder, [METRICS.COUNT], 100_000, key="place", **ONE_ROW)


WORKLOADS = count_sum_mean, median, person_count_sum, person_unknown_keys, many_keys
