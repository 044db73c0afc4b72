"""Building joins, and steps that run Python."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, get_args

from reticent.core.errors import InvalidInputError, quoted, unknown_column
from reticent.core.exact import positive_int
from reticent.core.plan.expressions import Call, Column
from reticent.core.plan.tables import Apply, Join, JoinKind, KeyCap, Public
from reticent.core.plan.types import DataType, Kind, Schema, to_polars
from reticent.core.plan.typing import common_type
from reticent.engines.polars.public import evaluate
from reticent.frontends.frame import Frame
from reticent.io.conversion import conform


@dataclass(frozen=True)
class DropExcess:
    """A truncation for a private join, which keeps `max_rows` random rows of each key."""

    max_rows: int

    def __post_init__(self) -> None:
        positive_int(self.max_rows, "max_rows")


@dataclass(frozen=True)
class DropNonUnique:
    """A truncation for a private join, which drops every row whose key is not unique."""


def join(
    left: Frame,
    right: Frame,
    on: Sequence[tuple[str, str]],
    how: JoinKind = "inner",
    *,
    nulls_equal: bool,
    suffixes: tuple[str, str] = ("_left", "_right"),
    truncation: tuple[object, object] = (None, None),
) -> Frame:
    """Join on pairs of columns. Other columns that both sides have take the suffixes."""
    if how not in get_args(JoinKind):
        raise InvalidInputError(f'how must be "inner", "left", "semi" or "anti", not {how!r}.')
    ours, theirs = left.existing(a for a, _ in on), right.existing(b for _, b in on)
    if not on or len(set(ours)) < len(on) or len(set(theirs)) < len(on):
        raise InvalidInputError("A join needs columns to join on.\nName each of them once.")
    if left.facts.stability is None and right.facts.stability is not None:
        raise InvalidInputError(
            "Which public rows match a private one depends on everybody.\n"
            "Put the private table first, and group by the public table's columns."
        )
    types = [_key_type(a, left.schema[a], right.schema[b]) for a, b in on]
    left, right = _cast(left, ours, types), _cast(right, theirs, types)

    if how in ("inner", "left"):
        shared = [name for name in right.schema if name in left.schema and name not in theirs]
        left = left.rename({name: name + suffixes[0] for name in shared if name not in ours})
        right = right.rename({name: name + suffixes[1] for name in shared})
        for name in right.schema.keys() & left.schema.keys() - set(theirs):
            raise InvalidInputError(f'The join would have two columns "{name}".\nRename one first.')

    table, caps = right.table, _caps(truncation)
    if right.facts.stability is None and left.facts.stability is not None:
        table = Public(tuple(right.schema.items()), evaluate(table))
    joined = Join(left.table, table, tuple(on), how, bool(nulls_equal), caps)
    return replace(left, steps=left.steps + right.steps).then(joined)


def _key_type(name: str, left: DataType, right: DataType) -> DataType:
    same = to_polars(left) == to_polars(right)
    met = left if same else common_type(left, right)
    if met is None or not met.is_scalar or met.kind is Kind.NULL:
        raise InvalidInputError(
            f'Cannot join on "{name}", which is {left} on the left and {right} on the right.\n'
            "Cast both to one type: a number, text, boolean, date or time."
        )
    return met


def _cast(frame: Frame, names: Sequence[str], types: Sequence[DataType]) -> Frame:
    casts = [
        (name, Call("cast", (Column(name),), (dtype,)))
        for name, dtype in zip(names, types, strict=True)
        if to_polars(frame.schema[name]) != to_polars(dtype)
    ]
    return frame.with_columns(casts) if casts else frame


def _caps(truncation: tuple[object, object]) -> tuple[KeyCap, KeyCap] | None:
    if truncation == (None, None):
        return None
    first, second = map(_cap, truncation)
    return first, second


def _cap(strategy: object) -> KeyCap:
    if isinstance(strategy, DropExcess):
        return KeyCap(int(strategy.max_rows), sample=True)
    if isinstance(strategy, DropNonUnique):
        return KeyCap(1, sample=False)
    raise InvalidInputError(
        f"Each side of this join needs a truncation, and one has {strategy!r}.\n"
        "Pass DropExcess(k) or DropNonUnique() for both."
    )


# Steps that run a user's Python function.
# The function is trusted, but a row must not be able to make a query fail. So an exception
# gives nulls or no rows, and a value of the wrong type gives null. To catch plain mistakes
# before any charge, the function is first tried on a made-up row.

Row: TypeAlias = dict[str, Any]
_Rows: TypeAlias = Callable[[list[Row]], Any]

_MADE_UP: dict[Kind, object] = {
    Kind.BOOL: True,
    Kind.INT: 1,
    Kind.FLOAT: 1.0,
    Kind.STRING: "1",
    Kind.DATE: datetime.date(2000, 1, 1),
    Kind.DATETIME: datetime.datetime(2000, 1, 1),
    Kind.TIME: datetime.time(12),
    Kind.DURATION: datetime.timedelta(1),
}


def map_rows(frame: Frame, f: Callable[[Row], Row], columns: Schema, augment: bool) -> Frame:
    """Make one row of each row."""
    rows = _tried(lambda block: [f(block[0])], f, frame, columns)
    kept = _kept(frame, columns, augment)
    return frame.then(Apply(frame.table, rows, tuple(columns.items()), kept, 1, or_nulls=True))


def flat_map(
    frame: Frame,
    f: Callable[[Row], list[Row]],
    columns: Schema,
    augment: bool,
    max_rows: int | None,
    grouping: bool,
) -> Frame:
    """Make up to `max_rows` rows of each row; with `grouping`, no two of them alike."""
    rows = _tried(lambda block: f(block[0]), f, frame, columns)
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
    rows = _tried(f, f, frame, columns)
    step = Apply(frame.table, rows, tuple(columns.items()), (identifier,), None, identifier)
    return frame.then(step)


def _kept(frame: Frame, columns: Schema, augment: bool) -> tuple[str, ...]:
    if not augment:
        return ()
    if clashes := [name for name in columns if name in frame.schema]:
        raise InvalidInputError(f"The table already has {quoted(clashes)}.\nChoose a new name.")
    return tuple(frame.schema)


def _tried(call: _Rows, f: object, frame: Frame, columns: Schema) -> _Rows:
    if not callable(f) or not columns:
        raise InvalidInputError("A map needs a function, and the types of its new columns.")
    _try_out(call, frame.schema, columns)
    return call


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
            if name not in row or (row[name] is not None and conform(row[name], dtype) is None):
                gives = f"{row[name]!r} for" if name in row else "no"
                raise InvalidInputError(
                    f'On a made-up row the function gives {gives} "{name}".\n'
                    f"Return a value of type {dtype}, or None, under that name."
                )
