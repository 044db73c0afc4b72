"""The time of one query of matrix.py in OpenDP, or null where it has no such query."""

import json
import sys

import opendp.prelude as dp
import polars as pl
from common import seconds

dp.enable_features("contrib")
X, BOUNDS = pl.col.value, (0.0, 100.0)
COUNT, SUM = dp.len(signed=False), X.dp.sum(BOUNDS).alias("sum")
STATISTICS = {
    "count": [COUNT],
    "count + sum": [COUNT, SUM],
    "count + sum + mean": [COUNT, SUM, X.dp.mean(BOUNDS)],
    "distinct count": [pl.col.code.dp.n_unique()],
    "median of candidates": [X.dp.median([float(i) for i in range(100)])],
}


def query_of(path, statistic, limit, keys, groups, text, _skewed, by, person):
    """It cannot sample groups, and keeping the first rows is faster than sampling them."""
    unit = {"changes": 1} if limit == "replaced rows" else {"contributions": 1}
    query = dp.Context.compositor(
        pl.scan_parquet(path),
        dp.unit_of(**unit, **({} if "rows" in limit else {"identifier": person})),
        dp.loss_of(epsilon=1.0, delta=1e-7 if keys == "unknown" else None),
        split_evenly_over=1,
        margins=[dp.polars.Margin(by=by, max_length=10_000_000, max_groups=groups)],
    ).query()
    if limit == "truncated":
        query = query.truncate_per_group(2, by=by, keep="first")
    if by and "rows" not in limit:
        query = query.truncate_num_groups(5, by=by, keep="first")
    if limit == "one total each":
        read = "code" if statistic == "distinct count" else "value"
        query = query.group_by(person, *by).agg(pl.col(read).sum())
    wanted = STATISTICS[statistic]
    if keys == "unknown" and not statistic.startswith("count"):
        wanted = [COUNT, *wanted]  # It chooses keys by a count that the query asks for.
    query = query.group_by(by).agg(wanted) if by else query.select(wanted)
    numbers = pl.int_range(groups, eager=True)
    listed = "key-" + numbers.cast(pl.String) if text else numbers
    return query.with_keys(pl.LazyFrame({by[0]: listed})) if keys == "listed" else query


def main(shape, path):
    try:
        query = query_of(path, *shape)
        return seconds(lambda: query.release().collect())
    except dp.OpenDPException:
        return None


if __name__ == "__main__":
    print(json.dumps(main(json.loads(sys.argv[1]), sys.argv[2])))
