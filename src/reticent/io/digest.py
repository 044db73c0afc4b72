"""A digest of a table's rows, for noticing that they changed.

It is defined here in 64-bit arithmetic, so it depends on no library's version, nor on the
order of rows or columns or the file's format. It catches accidents, and is not built to
resist someone who crafts a collision.
"""

import json
from collections.abc import Iterable, Sequence
from hashlib import blake2b, sha256
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.io.source import Source, reading

Words: TypeAlias = NDArray[np.uint64]

_NULL = np.uint64(0x9E3779B97F4A7C15)
_ROWS_AT_ONCE = 2**16


def digest(source: Source) -> tuple[str, str | None]:
    """One digest that covers the columns' names, and one that does not unless there is no row."""
    source.check_text()  # Polars 1.36 ends its batches early on a bad cell, without raising.
    names = sorted(source.schema)
    frame = source.frame({name: str(i) for i, name in enumerate(names)})
    with reading("The table", "Check that its file is whole."):
        batches = frame.collect_batches(chunk_size=_ROWS_AT_ONCE, engine="streaming")
        return digest_batches(names, batches)


def digest_batches(names: Sequence[str], batches: Iterable[pl.DataFrame]) -> tuple[str, str | None]:
    """The same, of cleaned rows whose columns follow the sorted `names`."""
    salts = [np.uint64(_word(name)) for name in names]
    rows, named, bare, columns = 0, 0, 0, [0] * len(names)
    for batch in batches:
        with_names, without = (np.zeros(batch.height, dtype=np.uint64) for _ in range(2))
        for i, column in enumerate(batch.iter_columns()):
            cells = _cells(column)
            columns[i] += int(cells.sum())
            without += cells
            with_names += _mix(cells ^ salts[i])
        rows += batch.height
        named += int(_mix(with_names).sum())
        bare += int(_mix(without).sum())

    def seal(*sums: int) -> str:
        return sha256(repr([rows, *(total % 2**64 for total in sums)]).encode()).hexdigest()

    nameless = seal(bare, *sorted(total % 2**64 for total in columns))
    return seal(named, *columns), nameless if rows else None


def _cells(column: pl.Series) -> Words:
    """A well-mixed word for each value."""
    if column.dtype == pl.Float64:
        floats = column.fill_null(0).to_numpy()
        words = np.where(np.isnan(floats), np.uint64(0x7FF8 << 48), floats.view(np.uint64))
        words[words == np.uint64(1 << 63)] = 0  # -0.0 is 0.0
    elif column.dtype in (pl.String, pl.Enum):
        texts = column.cast(pl.String).fill_null("")
        distinct = texts.unique()
        hashes = pl.Series([_word(text) for text in distinct], dtype=pl.UInt64)
        words = texts.replace_strict(distinct, hashes, return_dtype=pl.UInt64).to_numpy()
    elif isinstance(column.dtype, pl.List):
        is_text = column.dtype.inner == pl.Enum
        lists = (column.cast(pl.List(pl.String)) if is_text else column.to_physical()).to_list()
        words = np.array([_word(json.dumps(items)) for items in lists], dtype=np.uint64)
    else:
        words = column.to_physical().cast(pl.Int64).fill_null(0).to_numpy().view(np.uint64)
    mixed = _mix(words + _NULL)
    return np.where(column.is_null().to_numpy(), _NULL, mixed) if column.has_nulls() else mixed


def _word(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


def _mix(words: Words) -> Words:
    """The finaliser of SplitMix64: each input bit flips about half of the output's."""
    mixed: Words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed
