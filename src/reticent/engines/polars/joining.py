"""Joining on keys that may be NaN."""

from collections.abc import Sequence

import polars as pl

from reticent.plan.tables import JoinKind


def join(
    left: pl.LazyFrame,
    right: pl.LazyFrame,
    on: Sequence[str],
    how: JoinKind,
    *,
    nulls_equal: bool = True,
    in_order: bool = False,
) -> pl.LazyFrame:
    """NaN meets NaN, whatever the other rows are.

    Older Polars misses it when it knows both sides to be sorted, so a float key is split
    into whether it is NaN and a number that never is.
    """
    schema = left.collect_schema()
    floats = [name for name in on if schema[name].is_float()]
    parts = {f"{name} is NaN": pl.col(name).is_nan() for name in floats}
    parts |= {f"{name} as a number": pl.col(name).fill_nan(0.0) for name in floats}
    joined = left.with_columns(**parts).join(
        right.with_columns(**parts).drop(floats),
        on=[*(name for name in on if name not in floats), *parts],
        how=how,
        nulls_equal=nulls_equal,
        maintain_order="left" if in_order else "none",
    )
    return joined.drop(list(parts))
