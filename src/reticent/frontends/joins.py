"""Building joins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from reticent.analysis.expression_types import common_type
from reticent.base.errors import InvalidInputError
from reticent.base.exact import positive_int
from reticent.base.types import DataType, Kind, to_polars
from reticent.frontends.frame import Frame
from reticent.plan.expressions import Call, Column
from reticent.plan.tables import Join, JoinKind, KeyCap, Public
from reticent.release.public_tables import evaluate


@dataclass(frozen=True)
class DropExcess:
    """Before a private join, keep a random `max_rows` of the rows with each key."""

    max_rows: int

    def __post_init__(self) -> None:
        positive_int(self.max_rows, "max_rows")


@dataclass(frozen=True)
class DropNonUnique:
    """Before a private join, drop every row whose key another row has too."""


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
    types = [_key_type(a, left.schema[a], right.schema[b]) for a, b in on]
    left, right = _cast(left, ours, types), _cast(right, theirs, types)

    if how in ("inner", "left"):
        shared = [name for name in right.schema if name in left.schema and name not in theirs]
        left = left.rename({name: name + suffixes[0] for name in shared if name not in ours})
        right = right.rename({name: name + suffixes[1] for name in shared})
        for name in right.schema.keys() & left.schema.keys() - set(theirs):
            raise InvalidInputError(f'The join would have two columns "{name}".\nRename one first.')

    table, caps = right.table, _caps(truncation)
    if right.facts.influence is None:
        if caps:
            raise InvalidInputError("A join with a public table needs no truncation.\nRemove it.")
        if left.facts.influence is not None:
            table = Public(tuple(right.schema.items()), evaluate(table))
    joined = Join(left.table, table, tuple(on), how, bool(nulls_equal), caps)
    return Frame(left.table, left.catalog, left.steps + right.steps).then(joined)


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
