"""The timed workloads in OpenDP's Polars context."""

import opendp.prelude as dp
import polars as pl

dp.enable_features("contrib")
VALUE, BOUNDS = pl.col.value, (0.0, 100.0)


def start(folder, delta=None, **unit):
    return dp.Context.compositor(
        pl.scan_parquet(f"{folder}/*.parquet"),
        dp.unit_of(contributions=1, **unit),
        dp.loss_of(epsilon=1.0, delta=delta),
        split_evenly_over=1,
        margins=[dp.polars.Margin(by=["group"], max_length=1_000_000, max_groups=100)],
    ).query()


def keyed(query, *statistics, key="group", keys=100):
    listed = pl.LazyFrame({key: pl.int_range(keys, eager=True)})
    return query.group_by(key).agg(*statistics).with_keys(listed).release().collect()


def limited(folder, delta=None):
    """It cannot sample groups, and keeping the first rows is faster than sampling them."""
    query = start(folder, delta, identifier="person")
    query = query.truncate_per_group(2, by=["group"], keep="first")
    return query.truncate_num_groups(5, by=["group"], keep="first")


def count_sum_mean(folder):
    statistics = VALUE.dp.sum(BOUNDS).alias("sum"), VALUE.dp.mean(BOUNDS)
    return keyed(start(folder), dp.len(signed=False), *statistics)


def median(folder):
    return keyed(start(folder), VALUE.dp.median([float(i) for i in range(101)]))


def person_count_sum(folder):
    return keyed(limited(folder), dp.len(signed=False), VALUE.dp.sum(BOUNDS))


def person_unknown_keys(folder):
    return limited(folder, 1e-7).group_by("group").agg(dp.len(signed=False)).release().collect()


def many_keys(folder):
    return keyed(start(folder), dp.len(signed=False), key="place", keys=100_000)


WORKLOADS = count_sum_mean, median, person_count_sum, person_unknown_keys, many_keys
