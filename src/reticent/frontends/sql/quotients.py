"""Recognising one count or sum over another, which is measured better as one ratio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from reticent.core.plan.expressions import Call, Expr, Literal
from reticent.core.plan.statistics import Bounds, Stat
from reticent.core.plan.types import FLOAT
from reticent.core.plan.typing import resolve
from reticent.frontends.frame import Wanted
from reticent.frontends.ratios import Factor, Total, flag_of, present, ratio, uncast
from reticent.frontends.sql.calls import AggregateCall, bounds_known, private, read_call
from reticent.frontends.sql.parsing import aggregate_name, bare
from reticent.frontends.sql.relations import Relation

_FRACTIONAL = ("DOUBLE", "FLOAT", "DECIMAL")
_LARGEST_SCALE = 1e12


@dataclass(frozen=True)
class Quotient:
    node: exp.Expression
    aggregates: tuple[exp.Expression, exp.Expression]
    wanted: Wanted


def quotients_in(nodes: Sequence[exp.Expression], rows: Relation) -> Iterator[Quotient]:
    """Those among the outermost expressions. Their aggregates are known to be valid."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, exp.Div) and (found := _quotient(node, rows)):
            yield found
        elif not (aggregate_name(node) or isinstance(node, exp.Query | exp.Window)):
            pending += node.iter_expressions()


def _quotient(node: exp.Div, rows: Relation) -> Quotient | None:
    (above, up), (below, down) = _scaled(node.this), _scaled(node.expression, divides=True)
    if not (aggregate_name(above) and aggregate_name(below) and up > 0 < down):
        return None
    top, bottom = (_total(read_call(each, rows), rows) for each in (above, below))
    if top is None or bottom is None or bottom.bounds[0] < 0:
        return None
    top, bottom = top.times(Total(scale=up)), bottom.times(Total(scale=down))
    if not all(
        1 / _LARGEST_SCALE < max(map(abs, x.bounds)) < _LARGEST_SCALE for x in (top, bottom)
    ):
        return None
    return Quotient(node, (above, below), ratio("", top, bottom, rows.frame.schema))


def _scaled(node: exp.Expression, divides: bool = False) -> tuple[exp.Expression, float]:
    """What is left without constant factors, casts to fractions and a guard against 0."""
    node = bare(node)
    if isinstance(node, exp.Cast) and node.to.is_type(*_FRACTIONAL):
        return _scaled(node.this, divides)
    if divides and isinstance(node, exp.Nullif) and _number(node.expression) == 0:
        return _scaled(node.this, divides)
    if isinstance(node, exp.Mul):
        for first, second in (node.this, node.expression), (node.expression, node.this):
            if (factor := _number(first)) is not None:
                inner, scale = _scaled(second, divides)
                return inner, scale * factor
    return node, 1.0


def _number(node: exp.Expression) -> float | None:
    node = bare(node)
    is_plain = isinstance(node, exp.Literal) and node.name.replace(".", "", 1).isdecimal()
    return float(node.name) if is_plain and not node.is_string else None


def _total(call: AggregateCall, rows: Relation) -> Total | None:
    statistic, values = private(call, rows)
    if statistic.kind is Stat.LEN:
        return Total()
    if statistic.kind is Stat.COUNT:
        return _counted(values[0], rows)
    if statistic.kind is not Stat.SUM or statistic.bounds is None:
        return None
    # Bounds that are written out clamp the whole value. Declared ones clamp each of its factors.
    numbers = _resolved(Call("cast", values, (FLOAT,)), rows)
    return _summed(numbers, statistic.bounds, None if call.settings else rows)


def _counted(values: Expr, rows: Relation) -> Total:
    match _resolved(values, rows):
        case Call("case", (test, inner, Literal(None))):
            return Total((test,)).times(_counted(inner, rows))
        case Literal(value) if value is not None and value == value:
            return Total()
    return Total((present(values, rows.frame.schema),))


def _summed(values: Expr, bounds: Bounds, rows: Relation | None) -> Total:
    low, high = bounds
    if (flag := flag_of(values)) and low <= 0 < 1 <= high:
        return Total((flag,))
    match uncast(values):
        case Call("case", (test, inner, Literal(otherwise))) if otherwise is None or (
            otherwise == 0 and low <= 0 <= high
        ):
            return Total((test,)).times(_summed(inner, bounds, rows))
        case Literal(int(value) | float(value)) if low <= value <= high and value > 0:
            return Total(scale=float(value))
        case Call("multiply", (x, y)) if rows:
            first, second = (bounds_known(each, rows) for each in (x, y))
            if first and second:
                return _summed(x, first, rows).times(_summed(y, second, rows))
    own = bounds_known(uncast(values), rows) if rows else None
    return Total((), (Factor(uncast(values), own or bounds),))


def _resolved(values: Expr, rows: Relation) -> Expr:
    return resolve(values, rows.frame.schema)[0]
