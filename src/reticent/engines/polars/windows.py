"""Windows over each person's rows, from one sort and the two ends of each row's frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.plan.tables import Order, Windowed
from reticent.core.plan.types import Kind, from_polars, to_polars
from reticent.engines.polars.keys import as_key
from reticent.engines.polars.running import run
from reticent.engines.polars.sorting import Code, Indices, encode, label
from reticent.engines.polars.summaries import exact_sum, limbs
from reticent.engines.polars.totals import as_value


@dataclass(frozen=True)
class Arranged:
    """Rows in order of block, and of place in the block. The other arrays follow that order."""

    rows: Indices
    opens_block: NDArray[np.bool_]
    opens_tie: NDArray[np.bool_]

    @cached_property
    def block(self) -> tuple[Indices, Indices]:
        return _ends(self.opens_block)

    @cached_property
    def tie(self) -> tuple[Indices, Indices]:
        return _ends(self.opens_tie)

    def column(self, windowed: Windowed, values: pl.Series) -> pl.Series:
        """A value for each row, in the order that the rows came in."""
        back = np.empty_like(self.rows)
        back[self.rows] = np.arange(len(back))
        found = self._sorted_column(windowed, values.alias("x").gather(self.rows))
        return found.cast(to_polars(windowed.dtype), strict=False).gather(back)

    def _sorted_column(self, windowed: Windowed, values: pl.Series) -> pl.Series:
        function, first = windowed.function, self.block[0]
        if function == "row_number":
            return pl.Series(values=np.arange(len(first)) - first + 1)
        if function == "rank":
            return pl.Series(self.tie[0] - first + 1)
        if function == "dense_rank":
            ties: np.ndarray = np.cumsum(self.opens_tie)
            return pl.Series(values=ties - ties[first] + 1)
        low, high = self._frames(windowed)
        if function in ("first", "last"):
            return _at(values, low if function == "first" else high - 1, low < high)
        if function in ("first_present", "last_present"):
            present = values.drop_nulls()
            low, high = (_counts_before(values)[end] for end in (low, high))
            return _at(present, low if function == "first_present" else high - 1, low < high)
        values = _computed(values, as_value(pl.col("x"), windowed.input.dtype)).to_series()
        if function in ("sum", "mean"):
            return _sums(values, low, high)
        counts = _counts_before(values)
        if function == "count":
            return pl.Series(counts[high] - counts[low])
        return _extremes(values, low, high, greatest=function == "max")

    def _frames(self, windowed: Windowed) -> tuple[Indices, Indices]:
        """The place of each frame's first row, and the place after its last."""
        first, stop = self.block
        places = np.arange(len(first))
        own = self.tie if windowed.peers else (places, places + 1)
        low = first if windowed.start is None else np.clip(own[0] + windowed.start, first, stop)
        high = stop if windowed.end is None else np.clip(own[1] + windowed.end, first, stop)
        return low, high


def arranged(
    by: Sequence[pl.Series], order: Sequence[tuple[pl.Series, Order]], ties: Sequence[pl.Series]
) -> Arranged:
    """Sort by the keys, then by the values of `ties`. What still ties keeps its order."""
    blocks = [label(column) for column in by]
    keys = [*blocks, *(encode(x, each.descending, each.nulls_last) for x, each in order)]
    rows = _sorted([code.values for code in keys])
    opens_block, opens_tie = _openings(blocks, rows), _openings(keys, rows)
    low, high = _ends(opens_tie)
    if ties and len(tied := np.flatnonzero(high - low > 1)):
        codes = [_tie_code(column.gather(rows[tied])).values for column in ties]
        rows[tied] = rows[tied][_sorted([low[tied], *codes])]
    return Arranged(rows, opens_block, opens_tie)


def _sorted(keys: Sequence[NDArray[np.integer]]) -> Indices:
    table = pl.DataFrame({str(i): key for i, key in enumerate(keys)})
    order = table.select(pl.arg_sort_by(table.columns, maintain_order=True))
    return order.to_series().to_numpy().astype(np.int64)


def _tie_code(column: pl.Series) -> Code:
    """A list goes by its text, in which any two that differ are told apart."""
    dtype = from_polars(column.dtype)
    if dtype.item is None:
        return encode(_computed(column, as_key(pl.col("x"), dtype)).to_series())
    item = pl.element() if dtype.item.is_text else as_key(pl.element(), dtype.item).to_physical()
    text = item.cast(pl.String)
    spelled = pl.format("{}:{}", text.str.len_bytes(), text).fill_null("-")
    return encode(_computed(column, pl.col("x").list.eval(spelled).list.join("")).to_series())


def _openings(codes: Sequence[Code], rows: Indices) -> NDArray[np.bool_]:
    opens = np.zeros(len(rows), dtype=np.bool_)
    opens[:1] = True
    for code in codes:
        values = code.values[rows]
        opens[1:] |= values[1:] != values[:-1]
    return opens


def _ends(opens: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """For each place, where its run starts and where the next does."""
    starts = np.flatnonzero(opens)
    sizes = np.diff(starts, append=len(opens))
    return np.repeat(starts, sizes), np.repeat(starts + sizes, sizes)


def _computed(values: pl.Series, *exprs: pl.Expr) -> pl.DataFrame:
    return run(values.to_frame("x").lazy().select(exprs))


def _at(values: pl.Series, places: Indices, found: NDArray[np.bool_]) -> pl.Series:
    padded = pl.concat([values, values.clear(1)], rechunk=True)
    return padded.gather(np.where(found, places, len(values)))


def _counts_before(values: pl.Series) -> Indices:
    return np.concatenate([[0], np.cumsum(values.is_not_null().to_numpy())]).astype(np.int64)


def _sums(values: pl.Series, low: Indices, high: Indices) -> pl.Series:
    """Differences of running totals. Those are exact, so the rows before the frame cancel."""
    is_float = from_polars(values.dtype).kind is Kind.FLOAT
    x = pl.col("x")
    terms = _computed(values, *(limbs(x, "x") if is_float else [x.cast(pl.Int128)]))
    totals = pl.concat([terms.clear(1), terms]).select(pl.all().fill_null(0).cum_sum())
    sums = pl.DataFrame([column.gather(high) - column.gather(low) for column in totals])
    return sums.select(exact_sum("x") if is_float else x).to_series()


def _extremes(values: pl.Series, low: Indices, high: Indices, greatest: bool) -> pl.Series:
    """Any frame is covered by two runs whose length is one power of two."""
    values = _computed(values, as_key(pl.col("x"), from_polars(values.dtype))).to_series()
    ranks = encode(values, descending=greatest).values.astype(np.uint64)
    # Polars holds fewer than 2^32 rows, so a rank and a place fit one word.
    best = ranks << np.uint64(32) | np.arange(len(ranks), dtype=np.uint64)
    found, sizes, length = np.zeros_like(best), high - low, 1
    while length <= sizes.max(initial=0):
        now = np.flatnonzero((sizes >= length) & (sizes < 2 * length))
        found[now] = np.minimum(best[low[now]], best[high[now] - length])
        best, length = np.minimum(best[:-length], best[length:]), 2 * length
    return _at(values, (found & np.uint64(2**32 - 1)).astype(np.int64), sizes > 0)
