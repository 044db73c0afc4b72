"""Building windows over each person's rows, and the aggregates that are made of simpler ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal as OneOf
from typing import TypeAlias

from reticent.core.errors import InvalidInputError
from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import Call, Column, Expr, Literal, Option, columns_of
from reticent.core.plan.types import BOOL, FLOAT, INT, NULL, DataType, Kind
from reticent.core.plan.typing import resolve
from reticent.core.stability.rules import describe
from reticent.frontends.frame import Frame, Sorting

Sorted: TypeAlias = tuple[Expr, bool, bool]
"""A value, whether it descends, and whether its nulls come last."""
Total: TypeAlias = Callable[[str, Expr], Expr]
"""Gives the count, sum, mean, min or max of some values, as a plan's `Summary` does."""

TRUE, NOTHING = Literal(True, BOOL), Literal(None, NULL)


def op(name: str, *args: Expr | int | float) -> Expr:
    numbers = {int: INT, float: FLOAT}
    return Call(
        name, tuple(Literal(x, numbers[type(x)]) if isinstance(x, int | float) else x for x in args)
    )


def only_if(condition: Expr, values: Expr) -> Expr:
    return op("case", condition, values, NOTHING)


def is_present(values: Expr) -> Expr:
    return op("not", op("is_null", values))


def cast(values: Expr, dtype: DataType) -> Expr:
    return Call("cast", (values,), (dtype,))


@dataclass(frozen=True)
class Over:
    """The rows that a window function reads, as in a plan's `Window` and `Windowed`."""

    by: tuple[Expr, ...]
    order: tuple[Sorted, ...] | OneOf["rows"] = ()
    start: int | None = None
    end: int | None = None
    peers: bool = False

    @property
    def is_whole(self) -> bool:
        return self.start is None and self.end is None


class Windows:
    """Adds columns to `frame`. Whoever asks for them leaves them out in the end."""

    def __init__(self, frame: Frame) -> None:
        self.frame = self.first = frame
        self._made: dict[object, Column] = {}
        self._place: Column | None = None

    def type_of(self, values: Expr) -> DataType:
        return resolve(values, self.frame.schema)[1]

    def column(self, function: str, values: Expr, over: Over) -> Column:
        if any(abs(end or 0) > plan.MOST_OFFSET for end in (over.start, over.end)):
            raise InvalidInputError(
                f"A window can reach at most {plan.MOST_OFFSET:,} rows from each row.\n"
                "Use a smaller number, or let it run to the person's first or last row."
            )
        frame = self.frame
        (field,), by = frame.fields([("", values)]), _numbered(frame, over.by)
        dtype = plan.window_type(function, field.dtype)
        asked = plan.Windowed("", function, field, dtype, over.start, over.end, over.peers)
        order = over.order if isinstance(over.order, str) else orders_of(frame, over.order)
        if asked.is_whole and not asked.needs_places:
            asked, order = replace(asked, peers=False), ()
        if (key := (asked, by, order)) not in self._made:
            made = replace(asked, name=self.unused())
            self.frame = self._with(plan.Window(frame.table, by, order, (made,)))
            self._made[key] = Column(made.name)
        return self._made[key]

    def require_person(self, by: Iterable[Expr]) -> None:
        """Refuse, as the core would refuse a window, groups that hold several people."""
        self.frame.then(plan.Window(self.frame.table, _numbered(self.frame, by), (), ()))

    def number(self, over: Over) -> Column:
        return self.column("row_number", TRUE, Over(over.by, over.order))

    def unused(self) -> str:
        """It sorts after the usual names, and so is the last to break a later window's ties."""
        return next(name for n in count() if (name := f"~{n}") not in self.frame.schema)

    def sorted_place(self) -> Column | None:
        """Each row's place among its person's rows, if a sort has given it one."""
        if self._place is None and (sorting := self.frame.sorting):
            name = _unused_since(self.frame, sorting)
            numbered = _numbered_at(sorting, name, self.frame)
            if table := _carrying(self.frame.table, sorting.table, numbered, name):
                order = (plan.Order(plan.Field("0", Column(name), INT)),)
                self.frame = replace(self.frame, sorting=Sorting(numbered, order, True)).then(table)
                self._place = Column(name)
        return self._place

    def place(self) -> Column:
        """The same, or else its place in the order that the rows came in."""
        person = Column(self.frame.require_identifier("A window"))
        return self.sorted_place() or self.number(Over((person,), "rows"))

    def aggregate(
        self, function: str, x: Expr, over: Over, *options: Option, total: Total | None = None
    ) -> Expr:
        """An aggregate of each row's window or, with its own `total`, of each group of `over`."""
        of: Total = total or (lambda kind, values: self.column(kind, values, over))
        dtype, whole = self.type_of(x), Over(over.by)
        if function in _OF_TIMES.get(dtype.kind, ()):
            units = self.aggregate(function, cast(x, INT), over, *options, total=total)
            return cast(cast(units, INT), dtype)
        if total and function in ("median", "n_unique"):
            return total(function, x)
        match function:
            case "len":
                return of("count", TRUE)
            case "null_count":
                return op("subtract", of("count", TRUE), of("count", x))
            case "mean":
                return op("divide", of("mean", x), of("count", x))
            case "any" | "all":
                if dtype.kind is not Kind.BOOL:
                    raise InvalidInputError(
                        f".{function}() needs booleans.\nCompare the values with something."
                    )
                extreme = of("max" if function == "any" else "min", x)
                return op("coalesce", extreme, Literal(function == "all", BOOL))
            case "std":
                return op("power", self._variance(function, x, whole, of, *options), 0.5)
            case "var":
                return self._variance(function, x, whole, of, *options)
            case "n_unique" if over.start is None:
                is_new = op("eq", self.number(replace(over, by=(*over.by, x))), 1)
                return of("count", only_if(is_new, x))
            case "median" | "quantile" if over.is_whole:
                return self._quantile(x, whole, of, *options)
            case "n_unique" | "median" | "quantile":
                raise InvalidInputError(
                    f"A {function.replace('n_unique', 'count of distinct values')} cannot be "
                    "taken over a moving window.\nTake it over all of each person's rows."
                )
        if total and function in plan.PICKS:
            return total("max", self.column(function, x, over))
        return of(function, x)

    def _variance(self, function: str, x: Expr, whole: Over, of: Total, ddof: Option) -> Expr:
        """Of the distances from the group's mean, whose squares cancel little."""
        assert isinstance(ddof, int)
        if (dtype := self.type_of(x)).kind not in (Kind.BOOL, Kind.INT, Kind.FLOAT):
            raise InvalidInputError(f".{function}() needs numbers, not {dtype}.\nCast them first.")
        away = op("subtract", cast(x, FLOAT), self.aggregate("mean", x, whole))
        n, total = of("count", away), of("sum", away)
        excess = op("divide", op("multiply", total, total), n)
        squares = op("greatest", op("subtract", of("sum", op("multiply", away, away)), excess), 0.0)
        return only_if(op("gt", n, ddof), op("divide", squares, op("subtract", n, ddof)))

    def _quantile(
        self, x: Expr, whole: Over, of: Total, rank: Option = 0.5, method: Option = "linear"
    ) -> Expr:
        assert isinstance(rank, float)
        plan.summary_type("median", self.type_of(x))
        x = cast(x, FLOAT)
        # NaN sorts after every number, and is not counted.
        n, place = self.column("count", x, whole), self.number(Over(whole.by, ((x, False, True),)))

        def position(size: Expr) -> Expr:
            if method == "discrete":
                return op("greatest", op("ceil", op("multiply", size, rank)), 1.0)
            exact = op("add", op("multiply", op("subtract", size, 1), rank), 1.0)
            return op("floor", op("add", exact, 0.5)) if method == "nearest" else exact

        low, high = (
            of("max", only_if(op("eq", place, op(side, position(n))), x))
            for side in ("floor", "ceil")
        )
        if method not in ("linear", "midpoint"):
            return high if method == "higher" else low
        part = op("modulo", position(of("count", x)), 1.0) if method == "linear" else 0.5
        between = op("add", low, op("multiply", op("subtract", high, low), part))
        return op("case", op("eq", low, high), low, between)

    def _with(self, window: plan.Window) -> Frame:
        """It shares the sort of the window before it, if that was made here and can be shared."""
        last = self.frame.table
        if isinstance(last, plan.Window) and (last.by, last.order) == (window.by, window.order):
            made = {each.name for each in last.columns}
            is_ours = Column(last.columns[0].name) in self._made.values()
            if is_ours and not made & columns_of(window.columns[0].input.expr):
                both = replace(last, columns=last.columns + window.columns)
                return replace(self.frame, steps=self.frame.steps - 1).then(both)
        return self.frame.then(window)


_OF_TIMES = {
    Kind.DURATION: ("sum", "mean", "median", "quantile", "std"),
    Kind.DATETIME: ("mean", "median", "quantile"),
}


def orders_of(frame: Frame, order: Iterable[Sorted]) -> tuple[plan.Order, ...]:
    keys = list(order)
    fields = _numbered(frame, (values for values, _, _ in keys))
    frame.facts.keys(replace(each, name=getattr(each.expr, "name", "a value")) for each in fields)
    return tuple(plan.Order(f, *flags) for f, (_, *flags) in zip(fields, keys, strict=True))


def _numbered(frame: Frame, values: Iterable[Expr]) -> tuple[plan.Field, ...]:
    return frame.fields((str(i), each) for i, each in enumerate(values))


# A sort is no step of a plan. When a later step needs the order, the rows are numbered at the
# place of the sort, and the numbers are carried through the steps in between.


def _unused_since(frame: Frame, sorting: Sorting) -> str:
    names = {*describe(sorting.table, frame.catalog).columns, *frame.schema}
    for step in plan.steps_of(frame.table):
        names |= {field.name for field in plan.fields_of(step)}
        if isinstance(step, plan.Join):
            names |= describe(step.right, frame.catalog).columns.keys()
        if isinstance(step, plan.Window):
            names |= {each.name for each in step.columns}
    return next(name for n in count() if (name := f"#{n}") not in names)


def _numbered_at(sorting: Sorting, name: str, frame: Frame) -> plan.Table:
    rows = Frame(sorting.table, frame.catalog)
    if sorting.is_numbered:
        return rows.with_columns([(name, sorting.order[0].field.expr)]).table
    by = _numbered(rows, [Column(rows.require_identifier("A window"))])
    number = plan.Windowed(name, "row_number", plan.Field("", TRUE, BOOL), INT)
    return plan.Window(sorting.table, by, sorting.order, (number,))


def _carrying(table: plan.Table, old: plan.Table, new: plan.Table, name: str) -> plan.Table | None:
    """The table with `new` in the place of `old`, unless a step between them ends the order."""
    if table is old:
        return new
    match table:
        case plan.Join(left, caps=None):
            inner = _carrying(left, old, new, name)
            return inner and replace(table, left=inner)
        case plan.Project(rows, fields):
            inner = _carrying(rows, old, new, name)
            return inner and plan.Project(inner, (*fields, plan.Field(name, Column(name), INT)))
        case plan.Filter() | plan.TruncateRows() | plan.TruncateGroups() | plan.Window():
            inner = _carrying(table.table, old, new, name)
            return inner and replace(table, table=inner)
    return None
