"""Steps that run a user's Python function.

The function is trusted, but a row must not be able to make a query fail. So an exception
gives nulls or no rows, and a value of the wrong type gives null. To catch plain mistakes
before any charge, the function is first tried on a made-up row.
"""

import datetime
import numbers
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from reticent.base.errors import InvalidInputError, quoted, unknown_column
from reticent.base.exact import positive_int
from reticent.base.types import DataType, Kind, Schema
from reticent.frontends.frame import Frame
from reticent.plan.tables import Apply

Row: TypeAlias = dict[str, Any]
_Rows: TypeAlias = Callable[[list[Row]], Any]

_MADE_UP: dict[Kind, object] = {
    Kind.BOOL: True,
    Kind.INT: 1,
    Kind.FLOAT: 1.0,
    Kind.STRING: "1",
    Kind.DATE: datetime.date(2000, 1, 1),
    Kind.DATETIME: datetime.datetime(2000, 1, 1),
    Kind.DURATION: datetime.timedelta(1),
}


def map_rows(frame: Frame, f: Callable[[Row], Row], columns: Schema, augment: bool) -> Frame:
    """Make one row of each row."""
    rows = _total(lambda block: [f(block[0])], f, frame, columns, [dict.fromkeys(columns)])
    kept = _kept(frame, columns, augment)
    return frame.then(Apply(frame.table, rows, tuple(columns.items()), kept, 1))


def flat_map(
    frame: Frame,
    f: Callable[[Row], list[Row]],
    columns: Schema,
    augment: bool,
    max_rows: int | None,
    grouping: bool,
) -> Frame:
    """Make up to `max_rows` rows of each row; with `grouping`, no two of them alike."""
    rows = _total(lambda block: f(block[0]), f, frame, columns, [])
    most = None if max_rows is None else positive_int(max_rows, "max_rows")
    kept = _kept(frame, columns, augment)
    step = Apply(frame.table, rows, tuple(columns.items()), kept, most, distinct=bool(grouping))
    return frame.then(step)


def flat_map_by_id(frame: Frame, f: Callable[[list[Row]], list[Row]], columns: Schema) -> Frame:
    """Make any number of rows of all the rows of each identifier."""
    identifier = frame.require_identifier("flat_map_by_id")
    if identifier in columns:
        raise InvalidInputError(
            f'"{identifier}" is kept as it is.\nLeave it out of the new columns.'
        )
    rows = _total(f, f, frame, columns, [])
    step = Apply(frame.table, rows, tuple(columns.items()), (identifier,), None, identifier)
    return frame.then(step)


def _kept(frame: Frame, columns: Schema, augment: bool) -> tuple[str, ...]:
    if not augment:
        return ()
    if clashes := [name for name in columns if name in frame.schema]:
        raise InvalidInputError(f"The table already has {quoted(clashes)}.\nChoose a new name.")
    return tuple(frame.schema)


def _total(
    call: _Rows, f: object, frame: Frame, columns: Schema, failed: list[Row]
) -> Callable[[list[Row]], list[Row]]:
    if not callable(f) or not columns:
        raise InvalidInputError("A map needs a function, and the types of its new columns.")
    _try_out(call, frame.schema, columns)

    def rows(block: list[Row]) -> list[Row]:
        with suppress(Exception):
            return [
                {name: _conform(row.get(name), dtype) for name, dtype in columns.items()}
                for row in call(block)
            ]
        return failed

    return rows


def _try_out(call: _Rows, schema: Schema, columns: Schema) -> None:
    class Watched(dict[str, Any]):
        def __missing__(self, name: str) -> None:
            raise unknown_column(str(name), schema)

    made_up = Watched(
        (name, dtype.levels[0] if dtype.levels else _MADE_UP.get(dtype.kind))
        for name, dtype in schema.items()
    )
    try:
        result = call([made_up])
        outputs = [] if isinstance(result, Mapping) else list(result)
    except InvalidInputError:
        raise
    except (NameError, ImportError) as error:
        raise InvalidInputError(f"The function cannot run: {error}.\nCorrect it.") from error
    except Exception:
        return  # It may well refuse made-up values and accept the real ones.
    if isinstance(result, Mapping) or not all(isinstance(row, Mapping) for row in outputs):
        raise InvalidInputError(
            "The function gives the wrong kind of value.\n"
            "A map returns a dict, and a flat map returns a list of dicts."
        )
    for row in outputs:
        for name, dtype in columns.items():
            if name not in row or (row[name] is not None and _conform(row[name], dtype) is None):
                gives = f"{row[name]!r} for" if name in row else "no"
                raise InvalidInputError(
                    f'On a made-up row the function gives {gives} "{name}".\n'
                    f"Return a value of type {dtype}, or None, under that name."
                )


def _conform(value: Any, dtype: DataType) -> object:
    """The value as a plain object that a column of this type can hold, or else None."""
    if isinstance(value, np.generic):
        value = value.item()
    with suppress(OverflowError, ValueError):
        match dtype.kind:
            case Kind.BOOL if isinstance(value, bool):
                return value
            case Kind.INT if isinstance(value, numbers.Real) and value == int(float(value)):
                return int(float(value)) if abs(float(value)) < 2**63 else None
            case Kind.INT if isinstance(value, int) and -(2**63) <= value < 2**63:
                return value
            case Kind.FLOAT if isinstance(value, numbers.Real):
                return float(value)
            case Kind.STRING if isinstance(value, str):
                return str.encode(value).decode()
            case Kind.DATETIME if isinstance(value, datetime.datetime):
                moment = value.astimezone(datetime.UTC) if value.tzinfo else value
                return datetime.datetime.combine(moment.date(), moment.time().replace(fold=0))
            case Kind.DATE if isinstance(value, datetime.date):
                return datetime.date(value.year, value.month, value.day)
    return None
