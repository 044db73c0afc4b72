"""Reading private arrays, frames and lists, within the bounds and classes that a user declares.

Shapes and column types are public, and are checked before a charge. After that nothing raises or
warns, and a cell is read the same way whatever the other cells hold.
"""

import math
import numbers
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats, Ints, listed, rational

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


# A covariance holds products of widths, and a slope their ratios.
_LARGEST, _NARROWEST = 10**60, 1e-60
_MOST_FEATURES = 1000


@dataclass(frozen=True)
class Box:
    """A lower and an upper bound for each column."""

    lower: Floats
    upper: Floats

    @property
    def middle(self) -> Floats:
        return (self.lower + self.upper) / 2

    @property
    def half(self) -> Floats:
        return (self.upper - self.lower) / 2

    def rescale(self, values: Floats) -> Floats:
        """Clamp each value, and map its bounds to ±1. NaN stays NaN."""
        with np.errstate(all="ignore"):
            scaled: Floats = np.clip((values - self.middle) / self.half, -1, 1)
        return scaled

    def restore(self, weights: Floats) -> Floats:
        """Columns of an intercept and slopes on rescaled values, in the values' own units."""
        slopes = weights[1:] / self.half[:, None]
        return np.vstack([weights[0] - self.middle @ slopes, slopes])


def read_box(bounds: object, name: str, width: int | None) -> Box:
    """One pair for each column, or one for all `width` of them."""
    if bounds is None:
        raise InvalidInputError(
            f"{name} must be declared, since reading it from the data would not be private.\n"
            f"Pass {name}=(lower, upper), from what you knew before seeing the data."
        )
    pairs = _items(bounds, name)
    if pairs and not _items(pairs[0], name):
        if width is None:
            raise InvalidInputError(
                "A list of rows does not declare how many features it has.\n"
                f"Pass an array or a frame, or list one pair in {name} for each feature."
            )
        pairs = [pairs] * width
    if len(pairs) > _MOST_FEATURES:
        raise InvalidInputError(
            f"A model takes at most {_MOST_FEATURES} features, not {len(pairs)}.\n"
            "Use fewer: each one adds to the noise on all the others."
        )
    ends = np.array([_read_pair(pair, name) for pair in pairs or [bounds]])
    if width not in (None, len(ends)):
        raise InvalidInputError(
            f"The number of pairs in {name} is {len(ends)}, and that of columns is {width}.\n"
            "Pass one (lower, upper) for each column, or a single pair for all."
        )
    return Box(ends[:, 0], ends[:, 1])


def _read_pair(pair: object, name: str) -> list[float]:
    exact = [rational(end, f"Each end in {name}") for end in _items(pair, name)]
    ends = [float(end) for end in exact if abs(end) <= _LARGEST]
    if len(exact) != 2 or len(ends) != 2 or ends[1] - ends[0] < _NARROWEST:
        raise InvalidInputError(
            f"{pair!r} in {name} is not a pair of bounds.\n"
            "Pass (lower, upper), within ±1e60, and with upper at least 1e-60 above lower."
        )
    return ends


def read_classes(classes: object) -> list[Any]:
    """Sorted, as scikit-learn's scores expect."""
    labels = [x.item() if isinstance(x, np.generic) else x for x in _items(classes, "classes")]
    alike = all(isinstance(x, str) for x in labels) or all(
        isinstance(x, numbers.Real) and x == x for x in labels
    )
    if not alike or len(labels) < 2 or len(set(labels)) < len(labels):
        raise InvalidInputError(
            "classes must be declared, as two or more different labels: all text or all numbers.\n"
            "Pass, for example, classes=[0, 1]. Reading them from the data would not be private."
        )
    return sorted(labels)


def _items(values: object, name: str) -> list[Any]:
    """An estimator keeps its arguments as they were given, and reads them at every fit."""
    if isinstance(values, Iterator):
        raise InvalidInputError(
            f"{name} is or holds an iterator, which a second fit would find empty.\n"
            "Wrap it in list(...)."
        )
    return listed(values)
