"""PipelineDP's answers: through its local backend, and through the combiners that it runs."""

from functools import cache, reduce
from operator import attrgetter, itemgetter

import numpy as np
import pipeline_dp as dp
import recipes
import tuning
from datasets import GROUPS, copied
from pipeline_dp import partition_selection
from pipeline_dp.aggregate_params import NormKind
from pipeline_dp.combiners import create_compound_combiner
from tasks import COUNTS, DECILES, DELTA, EPSILON, MEDIAN_EPSILON, VECTOR, repeated

METRICS = dp.Metrics
EXTRACTORS = dp.DataExtractors(
    privacy_id_extractor=itemgetter(0),
    partition_extractor=itemgetter(1),
    value_extractor=itemgetter(-1),
)


def run(step, epsilon=EPSILON, delta=0):
    accountant = dp.NaiveBudgetAccountant(epsilon, delta)
    lazy = step(dp.DPEngine(accountant, dp.LocalBackend()))
    accountant.compute_budgets()
    return list(lazy)


def combined(values, metrics, epsilon=EPSILON, delta=0, groups=1, **settings):
    """A function that draws one group's noisy metrics. Each value is one person's."""
    accountant = dp.NaiveBudgetAccountant(epsilon, delta)
    parameters = dp.AggregateParams(
        metrics, max_partitions_contributed=groups, max_contributions_per_partition=1, **settings
    )
    combiner = create_compound_combiner(parameters, accountant)
    accountant.compute_budgets()
    totals = reduce(combiner.merge_accumulators, (combiner.create_accumulator([v]) for v in values))
    return lambda: combiner.compute_metrics(totals)


def bounded(column, metrics, epsilon=EPSILON):
    values = column.values.astype(float).tolist()
    return combined(values, metrics, epsilon, min_value=column.low, max_value=column.high)


def answers(column, repeats, *names):
    draw = bounded(column, [getattr(METRICS, name.upper()) for name in names])
    return [attrgetter(*names)(draw()) for _ in range(repeats)]


def count(column):
    yield "Laplace", answers(column, recipes.TIGHT, "count")


def total(column):
    yield "Laplace", answers(column, recipes.TIGHT, "sum")


def mean(column):
    yield "mean", answers(column, recipes.LOOSE, "mean")


def together(column):
    yield "one aggregation", answers(column, recipes.LOOSE, "count", "sum", "mean")


def variance(column):
    yield "variance", answers(column, recipes.LOOSE, "variance")


def quantiles(column, ranks, epsilon):
    draw = bounded(column, [METRICS.PERCENTILE(round(100 * rank)) for rank in ranks], epsilon)
    yield "quantile tree", repeated(lambda: tuple(draw()), seconds=2)


def median(column):
    return quantiles(column, [0.5], MEDIAN_EPSILON)


def deciles(column):
    return quantiles(column, DECILES, EPSILON)


def as_rows(table):
    return list(zip(*(column.tolist() for column in table.values()), strict=True))


def person_sums(table, copies=6):
    rows, groups = as_rows(copied(table, copies)), list(range(GROUPS * copies))

    def sums(**limits):
        parameters = dp.AggregateParams([METRICS.SUM], **limits)
        found = dict(
            run(lambda engine: engine.aggregate(rows, parameters, EXTRACTORS, set(groups)))
        )
        return [found[group].sum for group in groups]

    most, cap = tuning.row_limits(table)
    yield f"{most} rows of {cap:g}", sums(max_contributions=most, min_value=0, max_value=cap)
    most, cap = tuning.cell_limits(table)
    limits = {"max_partitions_contributed": most, "max_contributions_per_partition": 1}
    yield (
        f"{most} sums of {cap:g}",
        sums(**limits, min_sum_per_partition=0, max_sum_per_partition=cap),
    )
    yield vector_sums(table)


def vector_sums(table):
    """With each person's groups recast as one vector, it can scale heavy people down."""
    vectors = np.zeros((table["person"].max() + 1, GROUPS))
    np.add.at(vectors, (table["person"], table["group"]), table["value"])
    norm = tuning.vector_norm(vectors)
    shape = {"vector_size": GROUPS, "vector_norm_kind": NormKind.L1, "vector_max_norm": norm}
    draw = combined(vectors, [METRICS.VECTOR_SUM], **shape)
    return f"{VECTOR}norm {norm:g}", [draw().vector_sum for _ in range(200)]


def many_counts(table):
    people = [0] * int(table["person"].max() + 1)
    gaussian = dp.NoiseKind.GAUSSIAN
    draw = combined(people, [METRICS.COUNT], delta=DELTA, groups=COUNTS, noise_kind=gaussian)
    yield "analytic Gaussian", [draw().count for _ in range(recipes.TIGHT)]


def keys(table):
    rows = as_rows(table)
    # It calibrates the same selector again for every key, which takes most of its time.
    for name in ("create_partition_selection_strategy", "create_weighted_gaussian_thresholding"):
        setattr(partition_selection, name, cache(getattr(partition_selection, name)))

    def kept(strategy, cap):
        parameters = dp.SelectPartitionsParams(cap, partition_selection_strategy=strategy)
        return len(
            run(lambda engine: engine.select_partitions(rows, parameters, EXTRACTORS), delta=DELTA)
        )

    settings = [
        (strategy, cap) for strategy in dp.PartitionSelectionStrategy for cap in tuning.CAPS
    ]
    (strategy, cap), found = tuning.most_keys(kept, settings)
    yield f"{strategy.value}, cap {cap}", found
