"""SQL's expressions and ordinary aggregates of released values, with their intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl
from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Column, Expr, Literal, columns_of
from reticent.core.plan.statistics import read_rank
from reticent.core.plan.types import BOOL, FLOAT, INT, DataType, Kind, Schema, to_polars
from reticent.core.plan.typing.operands import Typed
from reticent.engines.polars.public import evaluate
from reticent.frontends.frame import public_table
from reticent.frontends.sql.parsing import aggregate_name, bare, parts, unused
from reticent.frontends.sql_adapter.conversions import apply, constant
from reticent.postprocess.derived import Derived, applied, chosen
from reticent.postprocess.forms import Spans
from reticent.postprocess.results import Results, Values, computed


def evaluated(exprs: Sequence[Expr], rows: Results, schema: Schema) -> list[Values]:
    wanted = [each for each in exprs if not isinstance(each, Column)]
    places = {id(each): place for place, each in enumerate(wanted)}
    found = cache(partial(_series, wanted, rows, schema))

    def values(expr: Expr) -> Values:
        if isinstance(expr, Column):
            return rows.columns[expr.name]
        inputs = [rows.columns[name] for name in columns_of(expr)]
        noise = _noise(expr, rows, schema) if any(each.is_noisy for each in inputs) else None
        return computed(inputs, noise, lambda signed: found(signed)[places[id(expr)]])

    return list(map(values, exprs))


def _series(exprs: Sequence[Expr], rows: Results, schema: Schema, signed: bool) -> list[pl.Series]:
    row, inputs = unused("row", schema), {}
    for name in frozenset().union(*map(columns_of, exprs)):
        values = (rows.columns[name].signed if signed else rows.columns[name].shown).alias("")
        # In a workload a count is not whole, and an expression of it takes the nearest that is.
        if values.dtype.is_float() and schema[name].kind is Kind.INT:
            values = values.round()
        inputs[name] = values.cast(to_polars(schema[name]), strict=False)
    table = public_table(pl.DataFrame({**inputs, row: pl.int_range(rows.height, eager=True)}))
    named = [(str(place), each) for place, each in enumerate([Column(row), *exprs])]
    return evaluate(table.select(named).table).sort("0").get_columns()[1:]


def _noise(expr: Expr, rows: Results, schema: Schema) -> Derived | None:
    def noise(each: Expr) -> Derived | None:
        return _noise(each, rows, schema)

    def first_of(choices: Sequence[Expr], tests: Sequence[Expr]) -> Derived | None:
        found = (x.cast(pl.Boolean).fill_null(False) for x in _series(tests, rows, schema, False))
        which = np.argmax([*(x.to_numpy() for x in found), np.ones(rows.height, np.bool_)], axis=0)
        return chosen(list(map(noise, choices)), which)

    if not any(rows.columns[name].is_noisy for name in columns_of(expr)):
        if isinstance(expr, Literal) and isinstance(expr.value, int | float | None):
            return Derived.exact(np.full(rows.height, expr.value, np.float64))
        return evaluated([expr], rows, schema)[0].derived
    match expr:
        case Column(name):
            return rows.columns[name].noise
        case Call("cast", (inner,), (wanted, *_)) if wanted == FLOAT:
            return noise(inner)
        case Call("within", (inner,)):
            return noise(inner)
        case Call("cast", (inner,), (wanted, *_)) if wanted == INT:
            return applied("round", noise(inner))
        case Call("round" | "floor" | "ceil", (inner,)):
            return applied("round", noise(inner))
        case Call("log", (inner,), (int(base) | float(base), *_)):
            return applied("log", noise(inner), noise(Literal(base, FLOAT)))
        case Call("power", (inner, Literal(0.5))):
            return applied("sqrt", noise(inner))
        case Call("case", args):
            return first_of([*args[1::2], args[-1]], args[:-1:2])
        case Call("coalesce", args):
            return first_of(args, [Call("not", (Call("is_null", (x,)),)) for x in args[:-1]])
        case Call(function, args):
            return applied(function, *map(noise, args))
    return None


def _or_null(function: Callable[[pl.Series], Any]) -> Callable[[pl.Series], Any]:
    return lambda values: function(values) if len(values) else None


def _best(function: Callable[[pl.Series], int | None]) -> Callable[..., Any]:
    return lambda values, by: None if (at := function(by)) is None else values[at]


_Summaries = dict[str, Callable[..., Any]]
_FRACTIONS: _Summaries = {
    **dict.fromkeys(("AVG", "MEAN"), pl.Series.mean),
    **dict.fromkeys(("VARIANCE", "VAR_SAMP"), pl.Series.var),
    **dict.fromkeys(("STDDEV", "STDDEV_SAMP"), pl.Series.std),
    "VAR_POP": partial(pl.Series.var, ddof=0),
    "STDDEV_POP": partial(pl.Series.std, ddof=0),
    "MEDIAN": pl.Series.median,
    "QUANTILE_CONT": partial(pl.Series.quantile, interpolation="linear"),
    **dict.fromkeys(
        ("QUANTILE", "QUANTILE_DISC"), partial(pl.Series.quantile, interpolation="equiprobable")
    ),
}
_WITH_NULLS = ("FIRST", "LAST")
"""These skip no null, so a second argument is null in the rows that a FILTER leaves out."""
_SUMMARIES: _Summaries = {
    **_FRACTIONS,
    "COUNT": len,
    "COUNT DISTINCT": pl.Series.n_unique,
    "SUM": _or_null(pl.Series.sum),
    **dict.fromkeys(("MIN", "BOOL_AND", "EVERY"), pl.Series.min),
    **dict.fromkeys(("MAX", "BOOL_OR"), pl.Series.max),
    "ANY_VALUE": _or_null(lambda values: values[0]),
    "FIRST": lambda values, _: values[0] if len(values) else None,
    "LAST": lambda values, _: values[-1] if len(values) else None,
    **dict.fromkeys(("ARG_MAX", "MAX_BY"), _best(pl.Series.arg_max)),
    **dict.fromkeys(("ARG_MIN", "MIN_BY"), _best(pl.Series.arg_min)),
}


@dataclass(frozen=True)
class Summary:
    """An ordinary aggregate, of a group of released rows or of a window's frame."""

    function: str
    arguments: tuple[Typed, ...]
    rank: tuple[float, ...] = ()

    @staticmethod
    def read(node: exp.Expression, value: Callable[[exp.Expression], Typed]) -> "Summary":
        function, call = (
            str(aggregate_name(node)),
            node.this if isinstance(node, exp.Filter) else node,
        )
        nodes = list(map(bare, call.expressions))
        if nodes and isinstance(nodes[0], exp.Distinct):
            function, nodes = f"{function} DISTINCT", [*nodes[0].expressions, *nodes[1:]]
        takes_rank = function.startswith("QUANTILE")
        takes_two = takes_rank or function.startswith("ARG_") or function.endswith("_BY")
        if function not in _SUMMARIES or len(nodes) != 1 + takes_two:
            raise InvalidInputError(
                f"This {function} cannot be taken of released values, which need no bounds.\n"
                "Use COUNT(x), SUM(x), AVG(x), MIN(x), MAX(x), STDDEV(x) or MEDIAN(x)."
            )
        is_star = function == "COUNT" and isinstance(nodes[0], exp.Star)
        first, *others = [constant(True)] if is_star else map(value, nodes)
        if function in (*_FRACTIONS, "SUM"):
            first = apply("cast", first, options=(INT,)) if first.dtype == BOOL else first
            if not first.dtype.is_numeric:
                raise InvalidInputError(f"{function} needs numbers, not {first}.\nCast it.")
        others += [constant(True)] * (function in _WITH_NULLS)
        if isinstance(node, exp.Filter):
            test = value(parts(node.expression, "this")["this"])
            if function in _WITH_NULLS:
                others = [apply("case", test, others[0], None)]
            else:
                first = apply("case", test, first, None)
        if takes_rank:
            return Summary(function, (first,), (float(read_rank(others[0].constant)),))
        return Summary(function, (first, *others))

    @property
    def dtype(self) -> DataType:
        if self.function.startswith("COUNT"):
            return INT
        return FLOAT if self.function in _FRACTIONS else self.arguments[0].dtype

    def over(self, rows: Results, schema: Schema, spans: Spans) -> Values:
        inputs = evaluated([each.expr for each in self.arguments], rows, schema)
        noise, is_sum, own = inputs[0].noise, self.function == "SUM", inputs[0].shown.dtype
        is_own = self.dtype == self.arguments[0].dtype and not self.function.startswith("COUNT")

        def summaries(signed: bool) -> pl.Series:
            columns = [(x.signed if signed else x.shown).alias("") for x in inputs]
            columns = [x.cast(pl.Int128) if is_sum and own.is_integer() else x for x in columns]
            counted = columns[1 if self.function in _WITH_NULLS else 0]
            present = counted.gather(spans.order).is_not_null().to_numpy()
            columns = [each.gather(spans.order[present]) for each in columns]
            before = np.concatenate([[0], np.cumsum(present)])

            @cache
            def summary(start: int, stop: int) -> Any:
                return _SUMMARIES[self.function](*(x[start:stop] for x in columns), *self.rank)

            found = list(map(summary, before[spans.start].tolist(), before[spans.stop].tolist()))
            return pl.Series(found, dtype=own if is_own else to_polars(self.dtype), strict=False)

        is_linear = is_sum or self.function in ("AVG", "MEAN")
        summed = noise.sums(spans, average=not is_sum) if noise and is_linear else None
        return computed(inputs, summed, summaries)
