"""A digest of a table's rows, for noticing that they changed.

It is defined here in 64-bit arithmetic, so it depends on no library's version, nor on the
order of rows or columns or the file's format. It catches accidents, and is not built to
resist someone who crafts a collision.
"""

import json
import operator
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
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
    return digest_batches(sorted(source.schema), _batches(source))


def _batches(source: Source) -> Iterator[pl.DataFrame]:
    source.check_text()  # Polars 1.36 ends its batches early on a bad cell, without raising.
    frame = source.frame({name: str(i) for i, name in enumerate(sorted(source.schema))})
    with reading("The table", "Check that its file is whole."):
        yield from frame.collect_batches(chunk_size=_ROWS_AT_ONCE, engine="streaming")


def digest_batches(names: Sequence[str], batches: Iterable[pl.DataFrame]) -> tuple[str, str | None]:
    """The same, of cleaned rows whose columns follow the sorted `names`."""
    return sum((Sums.of(names, each) for each in batches), Sums((0,) * (3 + len(names)))).digests


def sums_by(
    source: Source,
    column: str,
    key: Callable[[pl.Expr], pl.Expr],
    only: Container[str] | None = None,
) -> dict[str, "Sums"]:
    """For each text that `key` makes of a column, those of its rows."""
    names = sorted(source.schema)
    found: dict[str, Sums] = {}
    for batch in _batches(source):
        keyed = batch.with_columns(key=key(pl.col(str(names.index(column)))))
        for (name,), rows in keyed.partition_by("key", include_key=False, as_dict=True).items():
            if only is None or name in only:
                sums = Sums.of(names, rows)
                found[str(name)] = found[name] + sums if name in found else sums
    return found


@dataclass(frozen=True, repr=False)
class Sums:
    """Of the rows, their words with and without the columns' names, and each column's words."""

    totals: tuple[int, ...]

    @staticmethod
    def of(names: Sequence[str], batch: pl.DataFrame) -> "Sums":
        with_names, without = (np.zeros(batch.height, dtype=np.uint64) for _ in range(2))
        columns = []
        for name, column in zip(names, batch.iter_columns(), strict=True):
            cells = _cells(column)
            columns.append(int(cells.sum()))
            without += cells
            with_names += _mix(cells ^ np.uint64(_word(name)))
        return Sums((batch.height, int(_mix(with_names).sum()), int(_mix(without).sum()), *columns))

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(tuple(map(operator.add, self.totals, other.totals)))

    @property
    def digests(self) -> tuple[str, str | None]:
        rows, named, bare, *columns = (total % 2**64 for total in self.totals)

        def seal(*sums: int) -> str:
            return sha256(repr([rows, *sums]).encode()).hexdigest()

        return seal(named, *columns), seal(bare, *sorted(columns)) if rows else None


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
