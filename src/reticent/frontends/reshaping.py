"""Building the steps that sort a person's rows, drop their repeats, or make more rows of one."""

from collections.abc import Sequence
from dataclasses import replace

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import positive_int
from reticent.core.plan.expressions import Call, Column, Expr, Literal
from reticent.core.plan.tables import Explode, Keep, Repeat, Union
from reticent.core.plan.types import BOOL, DataType, to_polars
from reticent.core.plan.typing import common_type
from reticent.core.stability.rules import Facts
from reticent.frontends.frame import Frame, Named, Sorting
from reticent.frontends.windows import (
    NOTHING,
    TRUE,
    Over,
    Sorted,
    Windows,
    cast,
    is_present,
    only_if,
    op,
    orders_of,
)

MOST_COPIES = 250


def only(frame: Frame, names: Sequence[str]) -> Frame:
    """With these columns, and no step if those are all that it has."""
    return frame if list(frame.schema) == list(names) else frame.select(_columns(names))


def has_identifier(frame: Frame, values: Sequence[Expr]) -> bool:
    fields = frame.fields((str(i), each) for i, each in enumerate(values))
    return bool(Facts(frame.facts.derive(fields), frame.facts.stability).identifiers)


def sort(frame: Frame, order: Sequence[Sorted], stable: bool = False) -> Frame:
    """Only steps on one person's rows can tell their order, so without an identifier none can."""
    orders_of(frame, order)
    if frame.identifier is None:
        return frame
    windows = Windows(frame)
    if stable and frame.facts.stability:
        earlier = windows.place() if frame.facts.stability.ordered else windows.sorted_place()
        order = [*order, *([(earlier, False, False)] if earlier else [])]
    sorting = Sorting(windows.frame.table, orders_of(windows.frame, order))
    return only(replace(windows.frame, sorting=sorting), list(frame.schema))


def truncate_rows(frame: Frame, limit: int, by: Sequence[Named], keep: Keep) -> Frame:
    """First and last follow a sort, if there was one."""
    windows = Windows(frame)
    if keep in ("first", "last") and (place := windows.sorted_place()):
        keep = orders_of(windows.frame, [(place, keep == "last", False)])
    return only(windows.frame.truncate_rows(limit, by, keep), list(frame.schema))


def first_rows(frame: Frame, by: Sequence[Expr], keep: str, most: int = 1) -> Frame:
    """Keep the "first", the "last" or "any" rows of each group, or "none" of one that has more."""
    windows = Windows(frame)
    if keep == "none":
        number = windows.column("count", TRUE, Over(tuple(by)))
    else:
        place = windows.sorted_place() if keep == "any" else windows.place()
        number = windows.number(Over(tuple(by), ((place, keep == "last", False),) if place else ()))
    return only(windows.frame.filter(op("le", number, most)), list(frame.schema))


def repeat(frame: Frame, name: str, labels: Sequence[str]) -> Frame:
    if not 0 < len(labels) <= MOST_COPIES:
        raise InvalidInputError(
            f"This would make {len(labels):,} rows of each row.\nAsk for 1 to {MOST_COPIES}."
        )
    return frame.then(Repeat(frame.table, name, tuple(labels)))


def by_label(name: str, dtype: DataType, values: Sequence[Expr]) -> Expr:
    """For each copy that `repeat` has made, its own value."""
    tests = (op("eq", Column(name), Literal(label, dtype)) for label in dtype.levels or ())
    return op("case", *(x for pair in zip(tests, values, strict=True) for x in pair), NOTHING)


def unpivot(frame: Frame, on: Sequence[Named], kept: Sequence[str], names: Sequence[str]) -> Frame:
    """A row for each of `on`. `names` are for the column of their names, and that of values."""
    # The names become an enum, which then sorts as text would.
    fields, label = sorted(frame.fields(on), key=lambda f: f.name), Windows(frame).unused()
    copies = repeat(frame, label, [field.name for field in fields])
    dtype = common([f.dtype for f in fields], f"The columns {quoted(f.name for f in fields)}")
    values = [f.expr if f.dtype == dtype else cast(f.expr, dtype) for f in fields]
    made = Column(label), by_label(label, copies.schema[label], values)
    return copies.select([*_columns(kept), *zip(names, made, strict=True)])


def explode(frame: Frame, name: str, items: Expr, limit: int | None, or_null: bool) -> Frame:
    """A row for each item, in a column of a new `name`."""
    most = None if limit is None else positive_int(limit, "The limit")
    return frame.then(Explode(frame.table, frame.fields([(name, items)])[0], most, or_null))


def union(left: Frame, right: Frame) -> Frame:
    """The rows of both, which have the same names for their columns."""
    if (left.facts.stability is None) != (right.facts.stability is None):
        raise InvalidInputError(
            "The rows of a public table cannot be added to private ones.\nJoin the tables instead."
        )
    types = {
        name: common([dtype, right.schema[name]], f'The two columns "{name}"')
        for name, dtype in left.schema.items()
    }
    left, right = (
        side.select(
            (n, Column(n) if to_polars(side.schema[n]) == to_polars(t) else cast(Column(n), t))
            for n, t in types.items()
        )
        for side in (left, right)
    )
    both = Frame(left.table, left.catalog, left.steps + right.steps)
    return both.then(Union(left.table, right.table))


def join_asof(
    left: Frame, right: Frame, on: str, by: Sequence[str], backward: bool, exact: bool, time: str
) -> Frame:
    """Add the columns of the nearest row on the right, and its value of `on` as `time`.

    The sides share only `on` and `by`. Their rows are put in one order, in which each row of the
    right opens a run, and the rows of the left take the values of their run's first row.
    """
    added = [*(name for name in right.schema if name not in (on, *by)), time]
    right = right.filter(op("and", *(is_present(Column(name)) for name in (on, *by))))
    right = right.with_columns([(time, Column(on))])
    types = {**right.schema, **left.schema}
    side = "#" * (1 + max(map(len, types)))
    sides = [
        each.with_columns(
            [
                *((name, Literal(None, t)) for name, t in types.items() if name not in each.schema),
                (side, Literal(each is right, BOOL)),
            ]
        )
        for each in (left, right)
    ]
    windows, keys = Windows(union(*sides)), tuple(map(Column, by))
    order = (Column(on), not backward, False), (Column(side), exact, False)
    run = windows.column("count", only_if(Column(side), TRUE), Over(keys, order, end=0))
    opening = Over((*keys, run), ((Column(side), True, False),))
    found = [(name, windows.column("first", Column(name), opening)) for name in added]
    rows = windows.frame.filter(Call("not", (Column(side),)))
    return rows.select([*_columns(list(left.schema)), *found])


def _columns(names: Sequence[str]) -> list[Named]:
    return [(name, Column(name)) for name in names]


def common(types: Sequence[DataType], what: str) -> DataType:
    met: DataType | None = types[0]
    for each in types[1:]:
        met = met and common_type(met, each)
    if met is None:
        raise InvalidInputError(
            f"{what} would share a column, but are {', '.join(map(str, types))}.\n"
            "Cast them to one type first."
        )
    return met
