"""Reading private arrays, frames and lists.

Shapes and column types are public, and are checked before a charge. After that nothing raises or
warns, and a cell is read the same way whatever the other cells hold.
"""

import math
import numbers
import sys
from collections.abc import Sequence
from decimal import Decimal
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats, Ints, listed

_MISSING = -1
_TRUTHS = {"true": True, "false": False}
_UNUSABLE = ("PeriodDtype", "IntervalDtype")


def width_of(table: Any) -> int | None:
    """The number of features. A list has none of its own, since it may be empty or ragged."""
    if isinstance(table, list | tuple):
        return None
    shape = _shape(table)
    if len(shape) != 2 or not shape[1]:
        raise InvalidInputError(
            "X must have a row for each record, and a column or more.\n"
            "Pass a 2-D NumPy array, or a pandas or Polars DataFrame. Collect a lazy frame first."
        )
    for name, dtype in _types(table):
        _require_plain(f"The column {name!r} of X", dtype, text=False)
    return int(shape[1])


def check_target(target: Any, table: Any, classes: Sequence[Any] = ()) -> None:
    """The message gives no length, and no neighbour of matching inputs brings it about."""
    shape = (len(target),) if isinstance(target, list | tuple) else _shape(target)
    rows = len(table) if isinstance(table, list | tuple) else table.shape[0]
    if shape not in ((rows,), (rows, 1)):
        raise InvalidInputError(
            "y must have one value for each row of X.\n"
            "Pass one column of NumPy, pandas or Polars, of the same length as X."
        )
    for _, dtype in _types(target):
        _require_plain("y", dtype, text=bool(classes))
        if classes and isinstance(classes[0], str) and _holds_numbers(dtype):
            raise InvalidInputError(
                f"y is of type {dtype}, so no label could match classes that are text.\n"
                "Declare the classes as numbers. cross_val_predict numbers them from 0 to give "
                "chances, so there use labels that count from 0."
            )


def _is_pandas(data: object, *kinds: str) -> bool:
    """Never by an attribute, which pandas would look for among the labels of the rows."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, tuple(attrgetter(k)(pandas) for k in kinds))


def _is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(data))


def _shape(data: Any) -> tuple[int, ...]:
    """Other containers have none: as one array, a cell's value could depend on the other rows."""
    known = isinstance(data, np.ndarray | pl.DataFrame | pl.Series)
    known = known or _is_pandas(
        data, "DataFrame", "Series", "Index", "api.extensions.ExtensionArray"
    )
    return tuple(data.shape) if known or (_is_sparse(data) and data.ndim == 2) else ()


def _holds_numbers(dtype: Any) -> bool:
    if isinstance(dtype, pl.DataType):
        return dtype.is_numeric() or dtype == pl.Boolean
    return getattr(dtype, "kind", "O") in "biuf"


def _types(data: Any) -> list[tuple[object, Any]]:
    if isinstance(data, pl.DataFrame) or _is_pandas(data, "DataFrame"):
        return list(zip(data.columns, data.dtypes, strict=True))
    return [(0, getattr(data, "dtype", None))]


def _require_plain(what: str, dtype: Any, text: bool) -> None:
    """NumPy and pandas make a whole column text for one stray cell, so there text is parsed."""
    if isinstance(dtype, pl.DataType):
        plain = _holds_numbers(dtype) or dtype == pl.Null
        plain = plain or (text and dtype in (pl.String, pl.Categorical, pl.Enum))
    else:
        plain = getattr(dtype, "kind", "O") not in "cmMSV" and type(dtype).__name__ not in _UNUSABLE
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
    elif _is_pandas(table, "DataFrame"):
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
            values = column if isinstance(column, np.ndarray) else column.to_numpy()
            return np.asarray(np.ma.filled(values.astype(np.float64), np.nan))
    return np.array([_number(cell) for cell in _cells(column)], np.float64)


def read_labels(column: Any, classes: Sequence[Any]) -> Ints:
    """Each label's place among the classes, or a negative number.

    Where the classes are numbers, text is parsed, as it is in a feature.
    """
    places = {label: place for place, label in enumerate(classes)}
    parses = not isinstance(classes[0], str)

    def place_of(cell: Any) -> int:
        try:
            return places.get(_parsed(cell) if parses and isinstance(cell, str) else cell, _MISSING)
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
    return column.iloc[:, 0] if _is_pandas(column, "DataFrame") else _array(column)[:, 0]


def _array(table: Any) -> Any:
    dense = table.toarray() if _is_sparse(table) else table
    return dense if np.ma.isMaskedArray(dense) else np.asarray(dense)


def _cells(values: Any) -> list[Any]:
    """Never through one array, whose type would depend on all the cells."""
    if isinstance(values, pl.Series):
        return values.to_list()
    return listed(values.tolist() if hasattr(values, "tolist") else values)


def _parsed(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        return _number(text)


def _number(cell: object) -> float:
    if not isinstance(cell, numbers.Real | Decimal | np.bool_ | str):
        return math.nan
    try:
        return float(_TRUTHS.get(cell.strip().lower(), cell) if isinstance(cell, str) else cell)
    except OverflowError:
        return math.inf if cell > 0 else -math.inf  # type: ignore[operator]
    except (TypeError, ValueError):
        return math.nan
