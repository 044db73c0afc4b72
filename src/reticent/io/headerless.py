"""Files with no header, whose first person must not become the public names of the columns."""

import re
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from reticent.core.errors import DataError, InvalidInputError
from reticent.io.dates import LOOKS_LIKE_A_DATE
from reticent.io.grid import CELL, HEAD_ROWS, Grid, is_value
from reticent.io.layout import ColumnSpec, counted
from reticent.io.spelling import is_missing

_KINDS = {
    "number": r"^[-+−(]?\p{Sc}? ?[.,]?[0-9][-0-9.,/:'’\s]*(?:[eE][-+]?[0-9]+)?[%\p{Sc})]?$",
    "bool": r"(?i)^(?:true|false)$",
    "email": r"^\S+@\S+\.\S+$",
    "hash": r"(?i)^[0-9a-f-]{16,}$",
    "street": r"^[0-9]+ \p{L}",
}
_KIND = pl.coalesce(
    pl.when(LOOKS_LIKE_A_DATE).then(pl.lit("date")),
    *(pl.when(CELL.str.contains(form)).then(pl.lit(kind)) for kind, form in _KINDS.items()),
    pl.lit("text"),
)
# Codes are alike in all but their numbers, as P7 and P120, or letter for letter, as AB12 and CD34.
_SHAPES = (
    CELL.str.replace_all("[0-9]+", "9"),
    CELL.str.replace_all("[0-9]", "9").str.replace_all(r"\p{Lu}", "A"),
)


def looks_like_data(grid: Grid) -> bool:
    """Whether more of the header's cells belong in their columns than stand out from them."""
    if 2 * sum(map(is_value, grid.names)) >= sum(map(bool, grid.names)):
        return True
    named = {slot: name for slot, name in zip(grid.cells.columns, grid.names, strict=False) if name}
    recurring = [slot for slot, name in named.items() if (grid.cells[slot] == name).any()]

    def like_the_rest(trait: pl.Expr) -> pl.Expr:
        return (trait.slice(1) == trait.first()).mean() > 0.5

    kind, present = pl.col("kind"), ~is_missing(CELL, ColumnSpec())
    is_text = kind.first() == "text"
    is_code = CELL.first().str.contains("[0-9]") & (
        like_the_rest(pl.col("stem")) | like_the_rest(pl.col("shape"))
    )
    votes = (
        pl.concat([pl.DataFrame([named]), grid.cells.head(HEAD_ROWS).select(list(named))])
        .unpivot(variable_name="slot", value_name="cell")
        .filter(present & present.first().over("slot") & ~pl.col("slot").is_in(recurring))
        .with_columns(kind=_KIND, stem=_SHAPES[0], shape=_SHAPES[1])
        .group_by("slot")
        .agg(
            belongs=(~is_text & like_the_rest(kind).fill_null(True)) | is_code,
            stands_out=is_text & ~is_code & ((kind.slice(1) != "text").mean() > 0.5),
        )
    )
    return len(recurring) + votes["belongs"].sum() > votes["stands_out"].sum()


def doubt_about(line: int | None) -> tuple[str, str]:
    """The cause and the fix. Neither quotes the row."""
    title = ", and delete any title above its rows" * (line != 1)
    return (
        f"Line {line} was taken for the header, but looks like a row of data, and the names of "
        "columns are public.",
        f"If the file has no header, set header_row=0{title}. If that line does name the "
        f"columns, set header_row={line}.",
    )


def with_names(place: object, grid: Grid, declared: Collection[str], only: bool) -> Grid:
    """Each declared name takes the next column, except that `column_3` is always the third."""
    names, position = list(grid.names), 0
    for name in declared:
        numbered = re.fullmatch("column_([1-9][0-9]{0,8})", name)
        position = int(numbered[1]) if numbered else position + 1
        if position > len(names):
            raise DataError(
                f'"{name}" would be column {position}, but the first rows of {place} have '
                f"{counted(len(names), 'cell')}.\nCheck the declared names, and separator."
            )
        names[position - 1] = name
    if lost := [name for name in declared if name not in names]:
        raise InvalidInputError(
            f'"{lost[0]}" falls on the same column as another name.\n'
            "With header_row=0, declare the columns in the order of the file."
        )
    if not only:
        return replace(grid, names=names)
    # How much of a row is looked at must not depend on how long the other rows are.
    width = max(map(names.index, declared), default=0) + 1
    return replace(grid, names=names[:width], cells=grid.cells[:, : width + 1])
