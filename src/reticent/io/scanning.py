"""Large text files as a lazy table. A query parses only its own columns, a block at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import polars as pl
from polars.io.plugins import register_io_source

from reticent.core.plan.types import Kind, to_polars
from reticent.io.blocks import Blocks, JsonBlocks
from reticent.io.conversion import is_one_of
from reticent.io.csv_text import cells_of
from reticent.io.grid import CELL, Grid, Notes, TextColumn, joined, trimmed
from reticent.io.schema import ColumnSpec
from reticent.io.source import Source
from reticent.io.text_table import TOTAL, TypedColumn, drop_non_records

_EXAMPLES, _AT_ONCE = 20, 3


@dataclass(frozen=True)
class Typed:
    """How the cells of one file become columns."""

    columns: Mapping[int, TypedColumn]
    """By position, as they were settled on a sample."""
    specs: Mapping[int, ColumnSpec]
    width: int
    """How many cells of a row decide whether it is a record."""
    footer: str | None
    """None for JSON Lines, where every line is a record."""

    def records(self, grid: Grid) -> Grid:
        if self.footer is None:
            return grid
        narrow = Grid(grid.names[: self.width], grid.cells[:, : self.width + 1], grid.lines)
        return drop_non_records(narrow, self.specs, self.footer, Notes())[0]

    def column(self, position: int, grid: Grid) -> TypedColumn:
        column = self.columns[position]
        text = grid.column(position, column.text.name)
        return replace(
            column,
            text=text.with_decimal(column.layout.decimal) if column.dtype.is_numeric else text,
        )


def scanned(files: Sequence[tuple[Blocks, Typed]]) -> Source:
    schema = {x.text.name: to_polars(x.dtype) for x in files[0][1].columns.values()}

    def batches(
        names: list[str] | None, test: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for blocks, typed in files:
            for batch in _batches(blocks, typed, names or list(schema)):
                batch = batch if most is None else batch.head(most)
                most = None if most is None else most - batch.height
                yield batch if test is None else batch.filter(test)
                if most == 0:
                    return

    def check() -> None:
        for blocks, _ in files:
            blocks.check()

    paths = [blocks.path for blocks, _ in files]
    return Source(register_io_source(batches, schema=schema), files=paths, check=check)


def _batches(blocks: Blocks, typed: Typed, names: Sequence[str]) -> Iterator[pl.DataFrame]:
    positions = {column.text.name: position for position, column in typed.columns.items()}
    wanted = [positions[name] for name in names]

    def of_grid(grid: Grid) -> pl.DataFrame:
        records = typed.records(grid)
        return pl.DataFrame({x: typed.column(positions[x], records).values() for x in names})

    def of_block(line: int, records: bytes) -> pl.DataFrame:
        cells = cells_of(records, blocks.separator, len(blocks.first.names), sorted({0, *wanted}))
        values = [_values(typed.columns[i], cells[str(i)]) for i in wanted]
        if _are_records(cells["0"], values, typed.footer):
            return pl.DataFrame(dict(zip(names, values, strict=True)))
        return of_grid(blocks.grid(line, records))

    yield of_grid(blocks.first)
    if isinstance(blocks, JsonBlocks):
        yield from (of_grid(blocks.grid(*block)) for block in blocks.rest())
        return
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        waiting: deque[Future[pl.DataFrame]] = deque()
        for block in blocks.rest():
            waiting.append(pool.submit(of_block, *block))
            if len(waiting) > _AT_ONCE:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


def _values(column: TypedColumn, padded: pl.Series) -> pl.Series:
    """The same as `TypedColumn.values` gives of the trimmed cells, with less work for each."""
    if (plain := column.plain(padded)) is not None:
        return plain
    distinct = padded.unique()
    cells = trimmed(distinct.to_frame()).to_series()
    values = replace(column, text=TextColumn(column.text.name, cells, cells)).values()
    if values.dtype == pl.String and values.equals(distinct):
        return padded
    return padded.replace_strict(distinct, values, return_dtype=values.dtype)


def _are_records(first: pl.Series, values: Sequence[pl.Series], footer: str | None) -> bool:
    """Whether these columns show that no row is blank, or a total."""
    if not footer:
        first = first.filter(min(values, key=pl.Series.null_count).is_null())
    if first.is_empty():
        return True
    labels = trimmed(first.unique().to_frame("cell"))
    doubtful = CELL.is_null() | is_one_of(CELL, (footer or "").split("|"))
    return not labels.select(doubtful.any()).item()


def unreadable(files: Sequence[tuple[Blocks, Typed]]) -> list[tuple[str, int, str]]:
    found: dict[str, tuple[str, int, str]] = {}
    for blocks, typed in files:
        for grid in map(typed.records, _grids(blocks)):
            for position in typed.columns:
                if odd := typed.column(position, grid).unreadable():
                    name, count, first = found.get(odd[0], (odd[0], 0, odd[2]))
                    found[name] = name, count + odd[1], first
    return list(found.values())


def _grids(blocks: Blocks) -> Iterator[Grid]:
    yield blocks.first
    yield from (blocks.grid(*block) for block in blocks.rest())


def sample_of(files: Sequence[Blocks], settle: Callable[[Grid], Mapping[int, TypedColumn]]) -> Grid:
    """The first block, the last rows, and examples of each cell that changes an inferred type.

    `settle` infers those types.
    """
    sample, last = files[0].first, None
    columns = settle(sample)
    grids = (grid for blocks in files for grid in _grids(blocks))
    next(grids)
    for grid in grids:
        kinds, taken = None, pl.repeat(False, grid.cells.height, eager=True)
        last, grown = grid, sample
        leading = grid.cells.select(pl.coalesce(pl.all())).to_series()
        odd = [leading.str.contains(TOTAL), grid.cells[:, -1].is_not_null()]
        while kinds != (kinds := [(x.dtype, x.layout) for x in columns.values()]):
            odd += [_misfits(column, grid.column(at, "")) for at, column in columns.items()]
            for rows in (x.fill_null(False) for x in odd):
                taken |= rows & (rows.cum_sum() <= _EXAMPLES)
            if taken.any():
                grown = joined([sample, grid.without(~taken)])
                columns = settle(grown)
        sample, last = grown, grid.without(taken)
    if last is None:
        return sample
    ending = last.without(
        pl.int_range(last.cells.height, eager=True) < last.cells.height - _EXAMPLES
    )
    whole = joined([sample, ending])
    # Examples from the last block go back among its last rows.
    start = whole.cells.height - ending.cells.height - int(taken.sum())
    order = pl.concat(
        [pl.int_range(start, eager=True), whole.lines[start:].arg_sort().cast(pl.Int64) + start]
    )
    return Grid(whole.names, whole.cells[order], whole.lines[order])


def _misfits(settled: TypedColumn, text: TextColumn) -> pl.Series:
    kind = settled.dtype.kind
    if kind is Kind.STRING:
        # A column is text for want of values, until it has some.
        return text.cells.is_not_null() & (not settled.text.cells.count())
    odd = replace(settled, text=text).odd()
    if kind is Kind.DATE:
        odd |= CELL.str.contains(":")
    elif kind is Kind.BOOL:
        odd |= ~CELL.str.to_lowercase().is_in(["true", "false"])
    elif settled.dtype.is_numeric:
        is_code = CELL.str.contains("^[+-]?(?:0[0-9]|[0-9]{19,}$)")
        odd = is_code if settled.plain(text.cells) is not None else odd | is_code
    return text.cells.is_in(pl.Series(text.passing(odd), dtype=pl.String).implode())
