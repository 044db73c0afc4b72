"""Aggregates on Polars' streaming engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from reticent.base.errors import DataError
from reticent.base.totals import (
    BinCounts,
    Exact,
    GridSquares,
    GridSum,
    Histogram,
    Need,
    Rows,
    Total,
)
from reticent.base.types import Schema, to_polars
from reticent.engines.engine import Cells
from reticent.engines.polars.running import run
from reticent.engines.polars.tables import Lowering
from reticent.engines.polars.totals import as_key, as_value, bin_of, reduce_rows, term, to_ints
from reticent.plan.tables import Aggregate, Table
from reticent.sources.source import Source


class PolarsEngine:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources

    def aggregate(self, query: Aggregate, key_types: Schema, needs: Sequence[Need]) -> Cells:
        try:
            return _aggregate(Lowering(self._sources), query, key_types, needs)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = type(error).__name__
        # Raised outside the handler, so that no traceback leads to a message quoting a row.
        raise DataError(
            f"The table could not be read ({cause}).\n"
            "Check that its file is still there and unchanged, then load it again."
        )


def _aggregate(
    lowering: Lowering, query: Aggregate, key_types: Schema, needs: Sequence[Need]
) -> Cells:
    by = [f"k{i}" for i in range(len(query.by))]
    rows = _rows(lowering, query, key_types)
    histograms = [need for need in dict.fromkeys(needs) if isinstance(need, Histogram)]
    totals = [need for need in dict.fromkeys(needs) if not isinstance(need, Histogram)]

    if query.keys is None:
        cells = _sum_up(rows, by, totals or [Rows()])
    else:
        cells = _distinct_keys(lowering, query.keys, key_types)
        if totals:
            cells = cells.join(_sum_up(rows, by, totals), on=by, how="left", nulls_equal=True)
    found = run(cells.sort(by, nulls_last=True) if by else cells)

    keys = found.select(by)
    exact = Exact(
        found.height,
        {total: to_ints(found[f"t{i}"]) for i, total in enumerate(totals)},
        {histogram: _count_bins(rows, keys, histogram) for histogram in histograms},
    )
    return Cells(keys, exact)


def _rows(lowering: Lowering, query: Aggregate, key_types: Schema) -> pl.LazyFrame:
    """The query's rows, with keys in k0, k1, ... and inputs in v0, v1, ..."""
    by = [replace(field, name=f"k{i}") for i, field in enumerate(query.by)]
    inputs = [replace(field, name=f"v{i}") for i, field in enumerate(query.inputs)]
    frame = lowering.compute(query.table, [*by, *inputs])
    return frame.lazy.with_columns(
        *(
            as_key(frame.column(field.name).cast(to_polars(dtype)), dtype).alias(field.name)
            for field, dtype in zip(by, key_types.values(), strict=True)
        ),
        *(as_value(frame.column(field.name), field.dtype).alias(field.name) for field in inputs),
    )


def _distinct_keys(lowering: Lowering, keys: Table, key_types: Schema) -> pl.LazyFrame:
    frame = lowering.table(keys, key_types)
    return frame.lazy.select(
        as_key(frame.column(name).cast(to_polars(dtype)), dtype).alias(f"k{i}")
        for i, (name, dtype) in enumerate(key_types.items())
    ).unique()


def _sum_up(rows: pl.LazyFrame, by: list[str], totals: Sequence[Total]) -> pl.LazyFrame:
    terms, results = [], []
    for i, total in enumerate(totals):
        column = pl.len() if isinstance(total, Rows) else pl.col(f"v{total.input}")
        if isinstance(total, GridSum | GridSquares):
            terms.append(term(total, column).alias(f"t{i}"))
            column = pl.col(f"t{i}")
        results.append(reduce_rows(total, column).alias(f"t{i}"))
    rows = rows.with_columns(terms)
    return rows.group_by(by).agg(results) if by else rows.select(results)


def _count_bins(rows: pl.LazyFrame, keys: pl.DataFrame, histogram: Histogram) -> BinCounts:
    values = pl.col(f"v{histogram.input}")
    binned = rows.filter(values.is_not_null()).with_columns(bin=bin_of(histogram, values))
    counts = binned.group_by(*keys.columns, "bin").agg(count=pl.len())
    if keys.columns:
        numbered = keys.lazy().with_row_index("group")
        counts = counts.join(numbered, on=keys.columns, nulls_equal=True).sort("group")
    else:
        counts = counts.with_columns(group=pl.lit(0))
    found = run(counts)
    return BinCounts(*(to_ints(found[name]) for name in ("group", "bin", "count")))
