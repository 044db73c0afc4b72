"""Read a call of an aggregate, and make a private statistic of it."""

from dataclasses import dataclass, replace

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.mechanisms.registry import REGISTRY
from reticent.core.plan.expressions import Call, Column, Expr, Literal, Value
from reticent.core.plan.statistics import Bounds, Stat, Statistic, is_auto, read_rank, with_bounds
from reticent.core.plan.types import FLOAT, STRING, Kind
from reticent.core.plan.typing import resolve
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.frame import Wanted, constants_of
from reticent.frontends.ranges import range_of
from reticent.frontends.ratios import Total, weighted, weights_of
from reticent.frontends.sql.parsing import AGGREGATES, aggregate_name, bare, parts
from reticent.frontends.sql.relations import Relation, known_of
from reticent.frontends.sql_adapter.conversions import apply, constant

_WEIGHTED = "WEIGHTED_"
"""Such a function takes a weight after its value."""
_BY_ANOTHER = ("ARG_MIN", "ARG_MAX", "MIN_BY", "MAX_BY")
# What can be released in place of an aggregate that one person may decide.
_INSTEAD = {
    "MIN": "Use QUANTILE(x, 0.05) instead.",
    "MAX": "Use QUANTILE(x, 0.95) instead.",
    **dict.fromkeys(
        ("BOOL_OR", "BOOL_AND", "EVERY"), "Use AVG(condition), the share of rows where it holds."
    ),
    **dict.fromkeys(_BY_ANOTHER, "GROUP BY its first value, and ORDER BY a statistic with LIMIT."),
}


@dataclass(frozen=True)
class AggregateCall:
    function: str
    arguments: tuple[Typed, ...]
    """One for each input of its statistic. A constant for COUNT(*)."""
    column: str | None
    """The first argument's name, if it is a column."""
    distinct: bool
    settings: tuple[Value, ...]
    condition: Typed | None

    @property
    def values(self) -> tuple[Expr, ...]:
        """The arguments, or null in the rows that FILTER leaves out."""
        if self.condition is None:
            return tuple(each.expr for each in self.arguments)
        return tuple(apply("case", self.condition, each, None).expr for each in self.arguments)

    @property
    def label(self) -> str:
        words = (self.function.lower(), "distinct" * self.distinct, self.column)
        return "_".join(word for word in words if word)


def read_call(node: exp.Expression, rows: Relation) -> AggregateCall:
    function, condition = str(aggregate_name(node)), None
    if isinstance(node, exp.Filter):
        where = parts(node, "this expression")["expression"]
        node, condition = node.this, rows.value(parts(where, "this")["this"])
    arguments = parts(node, "this expressions").get("expressions", [])
    kind = AGGREGATES[function]
    counts, inputs = kind is Stat.COUNT, REGISTRY[kind].inputs if kind else 1
    inputs += function.startswith(_WEIGHTED) or function in _BY_ANOTHER
    distinct = bool(arguments) and isinstance(arguments[0], exp.Distinct)
    if distinct:
        arguments = [*parts(arguments[0], "expressions").get("expressions", []), *arguments[1:]]
        if not counts:
            raise InvalidInputError(f"{function} does not take DISTINCT.\nOnly COUNT does.")
    if len(arguments) < inputs or (counts and len(arguments) > 1):
        values, example = ("one value", "x") if inputs == 1 else ("two values", "x, y")
        raise InvalidInputError(f"{function} takes {values}.\nWrite it like {function}({example}).")
    first, *rest = map(bare, arguments)
    if isinstance(first, exp.Star) and counts and not distinct:
        parts(first, "")
        argument = constant(True)
    else:
        argument = rows.value(first)
    column = first.name if isinstance(first, exp.Column) else None
    given = argument, *map(rows.value, rest)
    settings = tuple(each.constant for each in given[inputs:])
    read = given[:inputs] if counts or not kind else (_scored(x, rows) for x in given[:inputs])
    return AggregateCall(function, tuple(read), column, distinct, settings, condition)


def private(call: AggregateCall, rows: Relation) -> Wanted:
    """A statistic that is still to be named, and its values."""
    kind = AGGREGATES[call.function]
    if kind is None:
        fix = _INSTEAD.get(call.function, "Add the column to GROUP BY, or use MEDIAN or AVG.")
        raise InvalidInputError(
            f"{call.function} is one person's value, so it cannot be released.\n{fix}"
        )
    if kind is Stat.COUNT:
        (values,), signed = call.values, call.function == "COUNT_SIGNED"
        if isinstance(values, Literal) and values.value is not None and not call.distinct:
            return Statistic("", Stat.LEN, signed=signed), ()
        return Statistic("", Stat.N_UNIQUE if call.distinct else kind, signed=signed), (values,)
    for argument in call.arguments:
        if not argument.dtype.is_numeric and argument.kind is not Kind.BOOL:
            raise InvalidInputError(
                f"{call.function} needs numbers, not {argument}.\n"
                "Use CAST(... AS DOUBLE). Values that do not convert are skipped."
            )
    statistic = Statistic("", kind, ddof=0 if call.function.endswith("_POP") else 1)
    settings, opening = call.settings, f"{call.function}({call.column or '...'}"
    opening += ", ..." * (len(call.arguments) - 1)
    if call.function.endswith("MEDIAN"):
        statistic = replace(statistic, rank=read_rank(0.5))
    elif kind is Stat.QUANTILE:
        if not settings or not _is_number(settings[0]):
            raise InvalidInputError(
                f"{call.function} needs a constant from 0 to 1.\nWrite it like {opening}, 0.9)."
            )
        statistic = replace(statistic, rank=read_rank(settings[0]))
        settings, opening = settings[1:], f"{opening}, {settings[0]}"
    statistic = _bounded(statistic, settings, call, rows, opening)
    if not call.function.startswith(_WEIGHTED):
        return statistic, call.values
    schema, bounds = rows.frame.schema, (statistic.bounds, *statistic.other_bounds)[-1]
    tests = () if call.condition is None else (call.condition.expr,)
    *measured, weight = (each.expr for each in call.arguments)
    weights = Total(tests).times(weights_of(weight, bounds, schema))
    return weighted(replace(statistic, other_bounds=()), measured, weights, schema)


def _scored(argument: Typed, rows: Relation) -> Typed:
    """A column with scores stands for them. A value that is not among its keys has none."""
    known = known_of(argument.expr, rows.known)
    if known.scores is None:
        return argument
    dtype = STRING if argument.dtype.is_text else argument.dtype
    keys = constants_of(known.keys or (), dtype)
    options = keys, dtype, known.scores, FLOAT
    lookup = Call("lookup", (argument.expr, Literal(None, FLOAT)), options)
    return Typed(*resolve(lookup, rows.frame.schema))


def _bounded(
    statistic: Statistic,
    settings: tuple[Value, ...],
    call: AggregateCall,
    rows: Relation,
    opening: str,
) -> Statistic:
    """Each input has two numbers after all the inputs, or else its declared bounds."""
    count = len(call.arguments)
    example = opening + ", 0, 100" * count + ")"
    if count == len(settings) == 1 and is_auto(settings[0]):
        return replace(statistic, auto_bounds=True)
    pairs: list[object] = [settings[i : i + 2] for i in range(0, len(settings), 2)] or [
        (0, 1) if each.kind is Kind.BOOL else _known_bounds(each.expr, rows)
        for each in call.arguments
    ]
    if len(settings) not in (0, 2 * count) or not all(map(_is_number, settings)):
        or_auto = ", or 'auto'" if count == 1 else " for each value"
        raise InvalidInputError(
            f"The bounds of {call.function} must be two constant numbers{or_auto}.\n"
            f"Write it like {example}."
        )
    if pairs == [None] and not call.function.startswith(_WEIGHTED) and _is_computed(call, rows):
        return replace(statistic, auto_bounds=True)
    if None in pairs:
        raise InvalidInputError(
            f"{opening}) needs bounds, which limit what one row can add.\n"
            f"Write the least and greatest plausible values, as in {example}, or give "
            "its columns bounds in the declaration."
            + f" Or write {opening}, 'auto') to choose them with part of the budget."
            * (count == 1)
        )
    return with_bounds(statistic, pairs)


def _is_computed(call: AggregateCall, rows: Relation) -> bool:
    """A declaration can give bounds to a table's own column, and to nothing else."""
    (field,) = rows.frame.fields([("", call.arguments[0].expr)])
    return rows.frame.facts.derive([field])[""].token[0] != "source"


def _known_bounds(expr: Expr, rows: Relation) -> Bounds | None:
    if isinstance(expr, Call) and expr.op == "lookup":
        scores = [x for x in known_of(expr.args[0], rows.known).scores or () if x is not None]
        return (min(scores), max(scores)) if scores else None
    found = bounds_known(expr, rows)
    # A value that is constant, or else null, still needs room between its bounds.
    return found and (found if found[0] < found[1] else (min(found[0], 0), max(found[1], 0) or 1))


def bounds_known(expr: Expr, rows: Relation) -> Bounds | None:
    """From the declaration, through whatever is computed of its columns."""

    def of_column(name: str) -> Bounds | None:
        is_flag = rows.frame.schema[name].kind is Kind.BOOL
        return (0, 1) if is_flag else known_of(Column(name), rows.known).bounds

    found = known_of(expr, rows.known).bounds or range_of(expr, of_column, rows.frame.table)
    return found and (float(found[0]), float(found[1]))


def _is_number(value: Value) -> bool:
    return type(value) in (int, float)
