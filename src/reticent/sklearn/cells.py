"""Reading private arrays, frames and lists.

Shapes and column types are public, and are checked before a charge. After that nothing raises or
warns, and a cell is read the same way whatever the other cells hold.
"""

import math
import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from reticent.base.errors import InvalidInputError
from reticent.base.exact import Floats, Ints, listed

_MISSING = -1


def width_of(table: Any) -> int | None:
    """The number of features. A list has none of its own, since it may be empty or ragged."""
    if isinstance(table, list | tuple):
        return None
    shape: tuple[int, ...] = getattr(table, "shape", ())
    if len(shape) != 2 or not shape[1]:
        raise InvalidInputError(
            "X must have a row for each record, and a column or more.\n"
            "Pass a 2-D array, or a pandas or Polars DataFrame. Collect a lazy frame first."
        )
    for name, dtype in _types(table):
        _require_plain(f"The column {name!r} of X", dtype, text=False)
    return int(shape[1])


def check_target(target: Any, table: Any, labels: bool) -> None:
    """The message gives no length, and no neighbour of matching inputs brings it about."""
    shape = (len(target),) if isinstance(target, list | tuple) else getattr(target, "shape", ())
    rows = len(table) if isinstance(table, list | tuple) else table.shape[0]
    if shape not in ((rows,), (rows, 1)):
        raise InvalidInputError(
            "y must have one value for each row of X.\nPass one column, of the same length as X."
        )
    for _, dtype in _types(target):
        _require_plain("y", dtype, text=labels)


def _types(data: Any) -> list[tuple[object, Any]]:
    if hasattr(data, "columns") and hasattr(data, "dtypes"):
        return list(zip(data.columns, data.dtypes, strict=True))
    return [(0, getattr(data, "dtype", None))]


def _require_plain(what: str, dtype: Any, text: bool) -> None:
    """NumPy and pandas make a whole column text for one stray cell, so there text is parsed."""
    if isinstance(dtype, pl.DataType):
        plain = dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)
        plain = plain or (text and dtype in (pl.String, pl.Categorical, pl.Enum))
    else:
        plain = getattr(dtype, "kind", "O") not in "cmMV"
    if not plain:
        raise InvalidInputError(
            f"{what} is of type {dtype}, which a model cannot use.\n"
            "Turn it into numbers first, by a rule that does not depend on the data."
        )


def read_table(table: Any, width: int) -> Floats:
    """NaN stands for whatever is not a number, and for a listed row of another width."""
    if isinstance(table, list | tuple):
        given = (_cells(row) or [row] for row in table)
        rows = (row if len(row) == width else [None] * width for row in given)
        return np.array([list(map(_number, row)) for row in rows]).reshape(-1, width)
    if isinstance(table, pl.DataFrame):
        columns = table.get_columns()
    elif hasattr(table, "iloc"):
        columns = [table.iloc[:, place] for place in range(width)]
    else:
        columns = list(_array(table).T)
    return np.array([read_numbers(column) for column in columns]).T


def read_numbers(column: Any) -> Floats:
    column = _flat(column)
    if isinstance(column, pl.Series):
        return column.cast(pl.Float64, strict=False).to_numpy()
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            return np.asarray(np.ma.filled(column.astype(np.float64), np.nan))
    return np.array([_number(cell) for cell in _cells(column)], np.float64)


def read_labels(column: Any, classes: Sequence[Any]) -> Ints:
    """Each label's place among the classes, or a negative number."""
    places = {label: place for place, label in enumerate(classes)}

    def place_of(cell: Any) -> int:
        try:
            return places.get(cell, _MISSING)
        except (TypeError, ValueError, ArithmeticError):
            return _MISSING

    return np.array([place_of(cell) for cell in _cells(_flat(column))], np.int64)


def _flat(column: Any) -> Any:
    if isinstance(column, list | tuple):
        return [inner[0] if len(inner := _cells(cell)) == 1 else cell for cell in column]
    if isinstance(column, pl.DataFrame):
        return column.to_series()
    if len(column.shape) == 1:
        return column
    return column.iloc[:, 0] if hasattr(column, "iloc") else _array(column)[:, 0]


def _array(table: Any) -> Any:
    dense = table.toarray() if hasattr(table, "toarray") else table
    return dense if np.ma.isMaskedArray(dense) else np.asarray(dense)


def _cells(values: Any) -> list[Any]:
    """Never through one array, whose type would depend on all the cells."""
    if isinstance(values, pl.Series):
        return values.to_list()
    return listed(values.tolist() if hasattr(values, "tolist") else values)


def _number(cell: object) -> float:
    if not isinstance(cell, numbers.Real | Decimal | np.bool_ | str):
        return math.nan
    try:
        return float(cell)
    except OverflowError:
        return math.inf if cell > 0 else -math.inf  # type: ignore[operator]
    except (TypeError, ValueError):
        return math.nan
