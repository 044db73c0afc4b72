"""The interval of a Polars expression of released columns. Polars itself computes its values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.frontends.polars_adapter.tree import Node, read_tree, variant
from reticent.postprocess.derived import Derived, applied, chosen
from reticent.postprocess.results import Ordering, Results, SortKey, Values

_FUNCTIONS = {
    "Plus": "add",
    "Minus": "subtract",
    "Multiply": "multiply",
    "TrueDivide": "divide",
    **dict.fromkeys(("Round", "RoundSF", "Floor", "Ceil"), "round"),
    "Exp": "exp",
    "Log": "log",
    "Log1p": "log1p",
}


def inputs_of(expr: pl.Expr) -> list[pl.Expr]:
    return expr.meta.pop()[::-1]


def selected(expr: pl.Expr, frame: pl.DataFrame) -> list[str]:
    """The names of the columns that it gives."""
    return frame.lazy().select(expr).collect_schema().names()


def columns_read(expr: pl.Expr, frame: pl.DataFrame) -> list[str]:
    if expr.meta.is_column_selection():
        return selected(expr, frame)
    return [name for each in inputs_of(expr) for name in columns_read(each, frame)]


@dataclass(frozen=True)
class Tracker:
    """Where an expression gives several columns, it follows the one at `place`."""

    rows: Results
    place: int = 0
    by: Sequence[pl.Expr] = ()
    order: Sequence[SortKey] = ()

    def noise(self, expr: pl.Expr) -> Derived | None:
        """None where it has no interval, or a form that is not known here."""
        frame, columns = self.rows.frame, self.rows.columns
        if expr.meta.is_column_selection():
            names = selected(expr, frame)
            return columns[names[self.place % len(names)]].derived
        if not any(columns[name].is_noisy for name in columns_read(expr, frame)):
            return None if self.order and inputs_of(expr) else Values(self._values(expr)).derived
        try:
            tag, body = variant(read_tree(expr))
            if tag in ("Function", "BinaryExpr", "Agg"):
                tag, body = variant(body.get("function") or body.get("op") or body)
        except InvalidInputError:
            return None
        return self._applied(tag, body, *inputs_of(expr))

    def _applied(self, tag: str, body: Node, x: pl.Expr, *rest: pl.Expr) -> Derived | None:
        match tag, body, rest:
            case "Over", {"mapping": "GroupsToRows", "order_by": order}, _ if not self.by:
                by, keys = rest[: len(body["partition_by"])], rest[len(body["partition_by"]) :]
                flags = (order[1]["descending"], order[1]["nulls_last"]) if order else ()
                sorting = [SortKey(self._values(each), *flags) for each in keys]
                return replace(self, by=by, order=sorting).noise(x)
            case "Ternary", _, (otherwise, test):
                return self._either(test, x, self.noise(otherwise))
            case "FillNull" | "Coalesce", _, (otherwise,):
                return self._either(x.is_not_null(), x, self.noise(otherwise))
            case "SumHorizontal", {"ignore_nulls": True}, _:
                names = (x, *rest)
                if any(each.meta.has_multiple_outputs() for each in names):
                    return None
                return applied("add", *(self.noise(each.fill_null(0)) for each in names))
            case "Cast", {"dtype": {"Literal": str(dtype)}}, _ if "Int" in dtype:
                is_whole = self._values(x).dtype.is_integer()
                return self.noise(x) if is_whole else applied("round", self.noise(x))
            case ("Alias" | "RenameAlias" | "KeepName", _, _) | (
                "Cast",
                {"dtype": {"Literal": "Float64" | "Float32"}},
                _,
            ):
                return self.noise(x)
            case "Negate", _, _:
                return self.noise(0 - x)
            case "Pow", "Sqrt", _:
                return applied("sqrt", self.noise(x))
            case "Clip", {"has_min": has_min}, _:
                ends = [*[pl.lit(None)] * (not has_min), *rest, pl.lit(None)][:2]
                return applied("clip", *map(self.noise, (x, *ends)))
            case "Diff", "Ignore", (steps,):
                return self.noise(x - x.shift(steps))
            case "PctChange", _, (steps,):
                return self.noise(x / x.shift(steps) - 1)
        if tag in _FUNCTIONS:
            return applied(_FUNCTIONS[tag], *map(self.noise, (x, *rest)))
        return self._across(tag, body, x, rest)

    def _across(self, tag: str, body: Node, x: pl.Expr, rest: Sequence[pl.Expr]) -> Derived | None:
        """Of a function that reads other rows."""
        noise, rows = self.noise(x), self._ordering
        # Within groups too, an aggregate is one value and not one for each row.
        if noise is None or self.rows.frame.select(x).height != self.rows.height:
            return None
        start, stop, place = rows.partition.start, rows.partition.stop, rows.place
        match tag, body, rest:
            case "Sum" | "Mean", _, ():
                return noise.sums(rows.partition, average=tag == "Mean")
            case "CumSum", {"reverse": reverse}, ():
                return noise.sums(rows.between(*((place, stop) if reverse else (start, place + 1))))
            case "RollingExpr", {"function": "Sum" | "Mean", "options": {"weights": None}}, ():
                size = body["options"]["window_size"]
                last = place + 1 + (size - 1) // 2 * body["options"]["center"]
                return noise.sums(rows.between(last - size, last), body["function"] == "Mean")
            case "Shift", _, (steps,) if steps.meta.is_literal():
                return noise.take(rows.at(place - pl.select(steps).item()))
            case "First" | "Last", _, ():
                return noise.take(rows.at(start if tag == "First" else stop - 1))
        return None

    def _either(self, test: pl.Expr, first: pl.Expr, second: Derived | None) -> Derived | None:
        if self.order:
            return None
        passes = self._values(test).fill_null(False).to_numpy()
        return chosen([self.noise(first), second], np.where(passes, 0, 1))

    @cached_property
    def _ordering(self) -> Ordering:
        by = [x for each in self.by for x in self._columns(each)]
        return Ordering(self.rows.height, by, self.order)

    def _values(self, expr: pl.Expr) -> pl.Series:
        is_plain = expr.meta.is_literal() or not self.by
        found = self._columns(expr if is_plain else expr.over(self.by))
        return found[self.place % len(found)]

    def _columns(self, expr: pl.Expr) -> list[pl.Series]:
        found, height = self.rows.frame.select(expr), self.rows.height
        is_short = found.height != height
        return [x.new_from_index(0, height) if is_short else x for x in found]
