"""Expressions that read several of one person's rows, as Polars means them, made into steps.

Until then they are marked in a tree by three operators that no plan has.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Column, Expr, columns_of
from reticent.core.plan.tables import PICKS, Field, PerPerson, Summary, summary_type
from reticent.core.plan.types import Kind
from reticent.core.plan.typing import resolve
from reticent.frontends.frame import Frame, Named
from reticent.frontends.steps import join
from reticent.frontends.windows import (
    NOTHING,
    TRUE,
    Over,
    Sorted,
    Total,
    Windows,
    is_present,
    only_if,
    op,
)

AGGREGATE = "aggregate"
"""One value for a group: Call(AGGREGATE, (values,), (function, *options))."""
ALONG = "along"
"""A value for some rows of a group: Call(ALONG, (values, *others), (function, *options))."""
OVER = "over"
"""Names the groups: Call(OVER, (values, *by, *order), (len(by), descending, nulls_last))."""

_POOLED = {
    *("len", "count", "null_count", "n_unique", "sum", "mean", "median"),
    *("min", "max", "any", "all", "filter"),
}


def per_person(
    frame: Frame, by: Iterable[Named], columns: Iterable[Named], pooled: bool = False
) -> Frame:
    """Group by the identifier and more or, if `pooled`, by keys that several people may share.

    Each column is an expression over aggregates.
    """
    keys, windows = frame.fields(by), Windows(frame)
    group = _Group(windows, tuple(key.expr for key in keys))
    summaries: dict[tuple[str, Field], Summary] = {}
    prefix = "#" * (1 + max((len(key.name) for key in keys), default=0))

    def summary(function: str, values: Expr) -> Expr:
        field = Field("", *resolve(values, windows.frame.schema))
        made = Summary(
            f"{prefix}{len(summaries)}", function, field, summary_type(function, field.dtype)
        )
        return Column(summaries.setdefault((function, field), made).name)

    def lift(name: str, expr: Expr) -> Expr:
        if isinstance(expr, Column) and expr.name not in (key.name for key in keys):
            frame.existing([expr.name])
            raise _not_one_value(name)
        if not isinstance(expr, Call):
            return expr
        if expr.op in (ALONG, OVER):
            raise _not_one_value(name)
        if expr.op == AGGREGATE:
            return group.reduced(group.series(expr.args[0]), *expr.options, total=summary)
        if id(expr) not in lifted:
            lifted[id(expr)] = replace(expr, args=tuple(lift(name, arg) for arg in expr.args))
        return lifted[id(expr)]

    lifted: dict[int, Expr] = {}
    outputs = [(name, lift(name, expr)) for name, expr in columns]
    step = PerPerson(windows.frame.table, keys, tuple(summaries.values()), pooled)
    grouped = windows.frame.then(step)
    return grouped.select([*((key.name, Column(key.name)) for key in keys), *outputs])


def can_pool(columns: Iterable[Named]) -> bool:
    """Whether they hold aggregates, and all of those can summarize a group of several people."""
    calls, used = [expr for _, expr in columns if isinstance(expr, Call)], set()
    for call in calls:
        calls += (arg for arg in call.args if isinstance(arg, Call))
        if call.op in (AGGREGATE, ALONG, OVER):
            used.add(call.options[0])
    return bool(used) and used <= _POOLED


def _not_one_value(name: str) -> InvalidInputError:
    return InvalidInputError(
        f'"{name}" has a value for each row, not one for each group.\n'
        "Group by it, or aggregate it, as in .sum() or .max()."
    )


def with_windows(frame: Frame, columns: Sequence[Named]) -> tuple[Frame, list[Named]]:
    """The frame with a column for each window, and the expressions as they read those."""
    windows = Windows(frame)
    group = _Group(windows, ())
    lifted = [(name, group.series(expr).values) for name, expr in columns]
    return windows.frame, lifted


@dataclass(frozen=True)
class Span:
    """The rows whose `time` passes some tests: each is an operator, and a value of this row."""

    time: Expr
    tests: tuple[tuple[str, Expr], ...]
    nulls_beyond: bool | None = None
    """Where one end is open, whether rows with no time sort at that end or at the other."""

    def by_nulls(self, limit: Expr) -> Expr:
        """Whether a row passes a test because its time, or the limit, is missing."""
        no_time, no_limit = op("is_null", self.time), op("is_null", limit)
        if self.nulls_beyond is None:
            return op("and", no_time, no_limit)
        return no_time if self.nulls_beyond else no_limit


def over_span(windows: Windows, by: Sequence[Expr], span: Span, aggregate: Call) -> Expr:
    """An aggregate of the rows of a group that are within each row's span, by a join of the two."""
    shared = [*by, *(end for _, end in span.tests)]
    read = {name for each in (*shared, span.time, aggregate) for name in columns_of(each)}
    # Starting from before any other window keeps the plan from tripling with each.
    rows = windows.first if read <= windows.first.schema.keys() else windows.frame
    windows.require_person(by)
    stem = "#" * (1 + max(map(len, windows.frame.schema)))
    keys = [(f"{stem}{i}", each) for i, each in enumerate(shared)]
    on, name = [(key, key) for key, _ in keys], windows.unused()
    others = rows.with_columns(keys[: len(by)])
    pairs = join(per_person(rows, keys, []), others, on[: len(by)], nulls_equal=True)
    for (test, _), (key, _) in zip(span.tests, keys[len(by) :], strict=True):
        pairs = pairs.filter(op("or", op(test, span.time, Column(key)), span.by_nulls(Column(key))))
    found = per_person(pairs, [(key, Column(key)) for key, _ in keys], [(name, aggregate)])
    joined = join(windows.frame.with_columns(keys), found, on, "left", nulls_equal=True)
    windows.frame = joined.drop(key for key, _ in keys).as_bounded_as(windows.frame)
    is_total = aggregate.options[0] in ("count", "n_unique", "sum")
    zero = is_total and windows.type_of(Column(name)).is_numeric
    return op("coalesce", Column(name), 0) if zero else Column(name)


@dataclass(frozen=True)
class _Series:
    """The values of a group's rows for which `kept` is true, in `order` and then in their own."""

    values: Expr
    kept: Expr | None = None
    order: tuple[Sorted, ...] = ()
    is_one: bool = False
    """Whether it is one value for the whole group."""

    @property
    def masked(self) -> Expr:
        return self.values if self.kept is None else only_if(self.kept, self.values)

    def where(self, test: Expr) -> "_Series":
        holds = op("eq_missing", test, TRUE)
        return replace(self, kept=holds if self.kept is None else op("and", self.kept, holds))


class _Group:
    def __init__(
        self, windows: Windows, by: tuple[Expr, ...], order: tuple[Sorted, ...] = ()
    ) -> None:
        self._windows, self._by, self._order = windows, by, order
        self._seen: dict[int, _Series] = {}

    def series(self, expr: Expr) -> _Series:
        """A tree may hold one subtree many times over, so each is visited once."""
        if not isinstance(expr, Call):
            return _Series(expr, is_one=not columns_of(expr))
        if id(expr) not in self._seen:
            self._seen[id(expr)] = self._over(expr) if expr.op == OVER else self._call(expr)
        return self._seen[id(expr)]

    def reduced(self, x: _Series, *how: Any, total: Total | None = None) -> Expr:
        (function, *options), windows = how, self._windows
        if function not in PICKS:
            if x.kept is not None and function in ("len", "null_count"):
                test = TRUE if function == "len" else op("is_null", x.values)
                x, function = replace(x.where(test), values=TRUE), "count"
            return windows.aggregate(function, x.masked, Over(self._by), *options, total=total)
        if total and not (x.kept or x.order or windows.sorted_place()):
            return total(function.removesuffix("_present"), x.values)
        kept_first = () if x.kept is None else ((x.kept, function.startswith("first"), False),)
        over = Over(self._by, (*kept_first, *self._keys(x)))
        return windows.aggregate(function, x.masked, over, total=total)

    def _call(self, call: Call) -> _Series:
        args = [self.series(arg) for arg in call.args]
        if call.op == AGGREGATE:
            return _Series(self.reduced(args[0], *call.options), is_one=True)
        shapes = {(each.kept, each.order) for each in args if not each.is_one}
        if len(shapes) > 1:
            raise InvalidInputError(
                "The parts of this expression are filtered or sorted in different ways.\n"
                "Combine the values first, and then filter or sort the result."
            )
        values = tuple(each.values for each in args)
        kept, order = next(iter(shapes), (None, ()))
        if call.op == ALONG:
            return self._along(_Series(values[0], kept, order), values[1:], *call.options)
        return _Series(replace(call, args=values), kept, order, is_one=not shapes)

    def _over(self, call: Call) -> _Series:
        options: tuple[Any, ...] = call.options
        (size, descending, nulls_last), (inner, *others) = options, call.args
        keys = [self.series(each).values for each in others]
        order = tuple((each, descending, nulls_last) for each in keys[size:])
        found = _Group(self._windows, (*self._by, *keys[:size]), order).series(inner)
        if found.kept or found.order:
            raise InvalidInputError(
                ".over() needs a value for each row, or one for each group, and these values are "
                "filtered or sorted.\nEnd with an aggregate such as .first(), or pass order_by=."
            )
        return _Series(found.values)

    def _keys(self, x: _Series) -> tuple[Sorted, ...]:
        given = (*x.order, *self._order)
        place = self._windows.sorted_place() if given else self._windows.place()
        return given if place is None else (*given, (place, False, False))

    def _rows(self, x: _Series, *by: Expr, in_order: bool = False) -> Over:
        """The rows are numbered first, so that functions of functions break ties alike."""
        keys = self._keys(x) if in_order else ()
        if keys and (x.order or self._order):
            keys = ((self._windows.number(Over(self._by, keys)), False, False),)
        return Over((*self._by, *filter(None, [x.kept]), *by), keys)

    def _along(self, x: _Series, others: Sequence[Expr], *how: Any) -> _Series:
        (function, *options), windows = how, self._windows
        place: Expr
        match function:
            case "filter":
                if windows.type_of(others[0]).kind is not Kind.BOOL:
                    raise InvalidInputError(
                        ".filter() needs booleans.\nCompare the values with something."
                    )
                return x.where(others[0])
            case "sort":
                keys = zip(others or [x.values], *options, strict=True)
                return replace(x, order=(*keys, *x.order))
            case "reverse":
                place = windows.number(self._rows(x, in_order=True))
                return replace(x, order=((place, True, True),))
            case "slice":
                (offset, length), rows = options, self._rows(x, in_order=True)
                place = op("subtract", windows.number(rows), offset)
                if offset < 0:
                    place = op("subtract", place, windows.column("count", TRUE, Over(rows.by)))
                return x.where(op("and", op("gt", place, 0), op("le", place, length)))
            case "unique":
                is_ordered = x.order or self._order or windows.sorted_place()
                rows = self._rows(x, x.values, in_order=bool(is_ordered))
                return x.where(op("eq", windows.number(rows), 1))
            case "mode":
                times = windows.column("count", TRUE, self._rows(x, x.values))
                most = x.where(op("eq", times, windows.column("max", times, self._rows(x))))
                return self._along(replace(most, order=((x.values, False, True),)), (), "unique")
        return replace(x, values=self._for_each_row(x, others, function, options))

    def _for_each_row(
        self, x: _Series, others: Sequence[Expr], function: str, options: Sequence[Any]
    ) -> Expr:
        windows, values = self._windows, x.values
        if function == "rank":
            return only_if(is_present(values), self._rank(x, *options))
        if function == "span":
            (closed, least, *how), (time, start) = options, others
            lower = "ge" if closed in ("Left", "Both") else "gt"
            upper = "le" if closed in ("Right", "Both") else "lt"
            by, span = self._rows(x).by, Span(time, ((lower, start), (upper, time)))
            found = over_span(windows, by, span, Call(AGGREGATE, (values,), tuple(how)))
            if least <= (how[0] != "sum"):
                return found
            size = over_span(windows, by, span, Call(AGGREGATE, (values,), ("count",)))
            return only_if(op("ge", size, least), found)
        if function in ("is_unique", "is_duplicated"):
            times = windows.column("count", TRUE, self._rows(x, values, *others))
            return op("eq" if function == "is_unique" else "gt", times, 1)
        if function in ("is_first_distinct", "is_last_distinct"):
            rows = self._rows(x, values, *others, in_order=True)
            rows = replace(rows, end=0) if "first" in function else replace(rows, start=0)
            return op("eq", windows.column("count", TRUE, rows), 1)
        rows = self._rows(x, in_order=True)
        if function == "number":
            number = windows.number(rows)
            return number if options[0] == 1 else op("add", number, options[0] - 1)
        start, end, *rest = options
        frame = replace(rows, start=start, end=end)
        match function:
            case "running":
                return only_if(is_present(values), windows.aggregate(rest[0], values, frame))
            case "frame":
                least, kind, *settings = rest
                found = windows.aggregate(kind, values, frame, *settings)
                if not least:
                    return found
                return only_if(op("ge", windows.column("count", values, frame), least), found)
        earlier = windows.column("first", values, frame)
        if function in ("diff", "pct_change"):
            change = op("subtract", values, earlier)
            return change if function == "diff" else op("divide", change, earlier)
        if function == "shift" and not others:
            return earlier
        is_outside = op("is_null", windows.column("first", TRUE, frame))
        if function == "shift":
            return op("case", is_outside, others[0], earlier)
        is_same = op("or", is_outside, op("eq_missing", values, earlier))
        return windows.column("count", op("case", is_same, NOTHING, TRUE), replace(rows, end=0))

    def _rank(self, x: _Series, method: str, descending: bool) -> Expr:
        windows = self._windows
        rows = replace(self._rows(x), order=((x.values, descending, True),))
        if method == "ordinal":
            is_ordered = x.order or self._order or windows.sorted_place()
            ties = self._keys(x) if is_ordered else ()
            return windows.number(replace(rows, order=((x.values, descending, True), *ties)))
        if method in ("dense", "min"):
            return windows.column("dense_rank" if method == "dense" else "rank", TRUE, rows)
        highest = windows.column("count", TRUE, replace(rows, end=0, peers=True))
        if method == "max":
            return highest
        return op("divide", op("add", windows.column("rank", TRUE, rows), highest), 2)
