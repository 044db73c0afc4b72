"""Rewrite a parsed statement's other spellings: of aggregates, of tables' names, and PIVOT."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import reduce
from itertools import product

from sqlglot import exp

from reticent.frontends.sql_adapter.site import refusal

Node = exp.Expr

CALL_MARK = "()"
"""Ends the name of an aggregate in a parsed tree."""

_SYNONYMS = {
    **dict.fromkeys(("STD", "STDEVP"), "STDDEV_POP"),
    **dict.fromkeys(("APPROX_QUANTILE", "APPROX_PERCENTILE", "PERCENTILE_APPROX"), "QUANTILE"),
    **dict.fromkeys(("PERCENTILE", "PERCENTILE_CONT"), "QUANTILE_CONT"),
    "PERCENTILE_DISC": "QUANTILE_DISC",
    "STDEV": "STDDEV_SAMP",
    "VAR": "VAR_SAMP",
    "VARP": "VAR_POP",
    "WAVG": "WEIGHTED_AVG",
    "ARGMAX": "ARG_MAX",
    "ARGMIN": "ARG_MIN",
    "LOGICAL_OR": "BOOL_OR",
    "LOGICAL_AND": "BOOL_AND",
}
_FILE_ENDINGS = ("csv", "tsv", "txt", "parquet", "json", "jsonl", "xlsx", "gz", "arrow", "db")
_MOST_CELLS = 500
_MOST_NODES = 20_000


def rewrite(statement: Node) -> None:
    for node in statement.find_all(exp.Table, exp.Column):
        if isinstance(node.this, exp.Identifier | exp.Star) and not _is_file(node):
            node.set("db", None)
            node.set("catalog", None)
    for node in list(statement.find_all(exp.WithinGroup)):
        _within_group(node)
    for node in statement.find_all(exp.Anonymous):
        if (name := _name(node)) in _SYNONYMS:
            node.set("this", _SYNONYMS[name] + CALL_MARK)
    # Outermost first, so that a formula is refused before it copies another.
    for node in list(statement.find_all(exp.Anonymous)):
        if _is_formula(node):
            _expand(node)
    for node in reversed(list(statement.find_all(exp.Pivot))):
        if not node.args.get("unpivot"):
            _pivot(node)


def _is_file(node: Node) -> bool:
    return isinstance(node, exp.Table) and node.name.lower() in _FILE_ENDINGS


def _name(node: Node) -> str:
    is_marked = isinstance(node, exp.Anonymous) and node.name.endswith(CALL_MARK)
    return node.name.removesuffix(CALL_MARK) if is_marked else ""


def _within_group(node: Node) -> None:
    """The ordered value becomes the first argument."""
    call, order = node.this, node.expression
    is_quantile = _SYNONYMS.get(_name(call), "").startswith("QUANTILE") and call.expressions
    if not (is_quantile or _name(call) == "MODE") or len(order.expressions if order else ()) != 1:
        raise refusal(
            node,
            "WITHIN GROUP goes after a percentile, and orders by one value.\n"
            "Write it like PERCENTILE_CONT(0.9) WITHIN GROUP (ORDER BY x).",
        )
    (ordered,), settings = order.expressions, list(call.expressions)
    if is_quantile and ordered.args.get("desc"):
        if not isinstance(settings[0], exp.Literal) or not _number(settings[0]) <= 1:
            raise refusal(call, "A percentile needs a constant from 0 to 1.\nWrite it like 0.9.")
        settings[0] = exp.Literal.number(1 - Decimal(settings[0].name))
    call.set("expressions", [ordered.this, *settings])
    node.replace(call)


def _number(node: Node) -> float:
    try:
        return math.nan if node.is_string else float(node.name)
    except ValueError:
        return math.nan


class _Call:
    """A call that is to be written with other aggregates, each under its FILTER."""

    def __init__(self, node: Node) -> None:
        self.node, self.name, self.args = node, _name(node), list(node.expressions)
        parent = node.parent
        is_filtered = isinstance(parent, exp.Filter) and parent.this is node
        self.whole = parent if parent and is_filtered else node
        self.conditions = [self.whole.expression.this] if is_filtered else []

    def require(self, example: str, *counts: int) -> None:
        if len(self.args) not in counts:
            raise refusal(
                self.node,
                f"{self.name} has the wrong number of arguments.\n"
                f"Write it like {self.name}({example}).",
            )

    def aggregate(self, name: str, args: Sequence[Node], *conditions: Node) -> Node:
        call = exp.Anonymous(this=name + CALL_MARK, expressions=[each.copy() for each in args])
        call.meta.update(self.node.meta)
        tests: list[Node] = [exp.Paren(this=x.copy()) for x in (*conditions, *self.conditions)]
        if not tests:
            return call
        both = reduce(lambda x, y: exp.And(this=x, expression=y), tests)
        return exp.Filter(this=call, expression=exp.Where(this=both.unnest()))


def _count_if(call: _Call) -> Node:
    call.require("x > 0", 1)
    return call.aggregate("COUNT", [exp.Star()], *call.args)


def _count_distinct(call: _Call) -> Node:
    call.require("x", 1)
    return call.aggregate("COUNT", [exp.Distinct(expressions=[call.args[0].copy()])])


def _combination(node: Node) -> list[Node]:
    """The values of COUNT(DISTINCT a, b) or COUNT(DISTINCT (a, b))."""
    distinct = node.expressions[0] if len(node.expressions) == 1 else None
    values = distinct.expressions if isinstance(distinct, exp.Distinct) else []
    if len(values) == 1 and isinstance(values[0], exp.Tuple):
        return list(values[0].expressions)
    return list(values) if len(values) > 1 else []


def _count(call: _Call) -> Node:
    """Each value is written after its length, so that different combinations differ as text."""
    if not call.args:
        return call.aggregate("COUNT", [exp.Star()])
    keeps_nulls = len(call.args[0].expressions) == 1
    pieces: list[Node] = []
    for value in _combination(call.node):
        text = exp.Cast(this=value.copy(), to=exp.DataType.build("TEXT"))
        pieces += [exp.Length(this=text), exp.Literal.string(":"), text.copy()]
    joined = exp.Concat(expressions=pieces, coalesce=keeps_nulls)
    return call.aggregate("COUNT", [exp.Distinct(expressions=[joined])])


def _geometric_mean(call: _Call) -> Node:
    call.require("x, 1, 1000", 1, 2, 3)
    x, *settings = call.args
    if len(settings) == 2:
        if not all(0 < _number(each) < math.inf for each in settings):
            raise refusal(
                call.node,
                f"The bounds of {call.name} must be positive constants.\n"
                f"Write it like {call.name}(x, 1, 1000).",
            )
        settings = [exp.Literal.number(math.log(_number(each))) for each in settings]
    return exp.Exp(this=call.aggregate("AVG", [exp.Ln(this=x.copy()), *settings]))


def _regression(call: _Call) -> Node:
    """Of y on x, over the rows that have both. Bounds follow as they do for a covariance."""
    call.require("y, x, 0, 100, 0, 100", 2, 6)
    y, x, *bounds = call.args

    def present(value: Node) -> Node:
        return exp.Not(this=exp.Is(this=exp.Paren(this=value.copy()), expression=exp.Null()))

    def of_x(name: str) -> Node:
        return call.aggregate(name, [x, *bounds[2:]], present(y))

    def of_y(name: str) -> Node:
        return call.aggregate(name, [y, *bounds[:2]], present(x))

    def times(a: Node, b: Node) -> Node:
        return exp.Mul(this=a, expression=b)

    covariance = call.aggregate("COVAR_POP", call.args)
    slope = exp.Div(this=covariance.copy(), expression=of_x("VAR_POP"))
    count = call.aggregate("COUNT", [exp.Star()], present(y), present(x))
    return {
        "SLOPE": slope.copy(),
        "INTERCEPT": exp.Sub(this=of_y("AVG"), expression=times(slope, of_x("AVG"))),
        "R2": exp.Pow(this=call.aggregate("CORR", call.args), expression=exp.Literal.number(2)),
        "COUNT": count,
        "AVGX": of_x("AVG"),
        "AVGY": of_y("AVG"),
        "SXX": times(count.copy(), of_x("VAR_POP")),
        "SYY": times(count.copy(), of_y("VAR_POP")),
        "SXY": times(count.copy(), covariance),
    }[call.name.removeprefix("REGR_")]


_REGRESSIONS = ("SLOPE", "INTERCEPT", "R2", "COUNT", "AVGX", "AVGY", "SXX", "SYY", "SXY")
_FORMULAS: dict[str, Callable[[_Call], Node]] = {
    **dict.fromkeys(("COUNT_IF", "COUNTIF"), _count_if),
    **dict.fromkeys(("APPROX_COUNT_DISTINCT", "APPROX_DISTINCT"), _count_distinct),
    **dict.fromkeys(("GEOMEAN", "GEOMETRIC_MEAN"), _geometric_mean),
    **{f"REGR_{name}": _regression for name in _REGRESSIONS},
    "COUNT": _count,
}

OTHER_AGGREGATES = frozenset([*_SYNONYMS, *_FORMULAS])


def _is_formula(node: Node) -> bool:
    if _name(node) == "COUNT":
        return not node.expressions or bool(_combination(node))
    return _name(node) in _FORMULAS


def _expand(node: Node) -> None:
    call = _Call(node)
    if any(_is_formula(each) for each in call.whole.walk() if each is not node):
        raise refusal(
            node, f"{call.name} holds another aggregate.\nCompute the inner one in a subquery."
        )
    formula = _FORMULAS[call.name](call)
    is_window = isinstance(call.whole.parent, exp.Window) and call.whole.arg_key == "this"
    if is_window and not isinstance(formula, exp.Anonymous | exp.Filter):
        raise refusal(node, f"{call.name} cannot take OVER.\nUse GROUP BY.")
    call.whole.replace(formula)


def _pivot(node: Node) -> None:
    """A SELECT with one filtered aggregate for each listed value."""
    holder = node.parent
    if holder is None or not (
        node.arg_key == "pivots" or isinstance(holder, exp.Subquery | exp.CTE)
    ):
        raise refusal(node, "PIVOT cannot go here.\nWrite SELECT * FROM (PIVOT ...).")
    if node.arg_key == "pivots":
        tests, calls = node.args["fields"], node.expressions
        if len(holder.args["pivots"]) > 1:
            raise refusal(node, "A table has several PIVOTs.\nPut the first in a subquery.")
        node.pop()
        source, alias = holder, node.args.get("alias")
        holder = holder.replace(exp.Subquery())
    else:
        tests, calls = node.expressions, node.args.get("using") or []
        source, alias = node.this, holder.args.get("alias")
    calls = calls or [exp.Anonymous(this="COUNT" + CALL_MARK, expressions=[exp.Star()])]
    group = node.args.get("group") or _other_columns(source, [*tests, *calls])
    keys = [each.copy() for each in group.expressions]
    select = exp.Select(
        expressions=[*keys, *_cells(node, tests, calls)], with_=node.args.get("with_")
    )
    select.set("from_", exp.From(this=source))
    select.set("group", group if keys else None)
    _put(select, holder, alias)


def _other_columns(source: Node, used: Sequence[Node]) -> Node:
    """With no GROUP BY, a PIVOT groups by every column that it does not mention."""
    inner = source.this if isinstance(source, exp.Subquery) else None
    if not isinstance(inner, exp.Select) or inner.is_star or not all(inner.named_selects):
        raise refusal(
            source,
            "This PIVOT would group by every other column.\n"
            "Add GROUP BY to it, or pivot a subquery that names the columns that you need.",
        )
    taken = {column.name.casefold() for each in used for column in each.find_all(exp.Column)}
    others = (name for name in inner.named_selects if name.casefold() not in taken)
    return exp.Group(expressions=[exp.column(name, quoted=True) for name in others])


def _cells(node: Node, tests: Sequence[Node], calls: Sequence[Node]) -> list[Node]:
    is_listed = tests and all(isinstance(each, exp.In) and each.expressions for each in tests)
    count = math.prod(len(test.expressions) for test in tests)
    copied = [*(test.this for test in tests if isinstance(test, exp.In)), *calls]
    size = sum(1 for each in copied for _ in each.walk())
    if not is_listed or count * len(calls) > _MOST_CELLS or count * size > _MOST_NODES:
        raise refusal(
            node,
            f"PIVOT needs its values listed, for at most {_MOST_CELLS} columns.\n"
            "Write it like PIVOT data ON sex IN ('F', 'M') USING COUNT(*) GROUP BY region.",
        )
    cells: list[Node] = []
    for *values, call in product(*(test.expressions for test in tests), calls):
        cell = exp.Alias(this=call.unalias().copy())
        matches = [
            exp.NullSafeEQ(this=test.this.copy(), expression=value.unalias().copy())
            for test, value in zip(tests, values, strict=True)
        ]
        for inner in [each for each in cell.walk() if _name(each)]:
            found = _Call(inner)
            found.whole.replace(found.aggregate(found.name, found.args, *matches))
        words = [value.alias or value.name or value.sql() for value in values]
        words += [call.alias or _name(call).lower()] * bool(call.alias or len(calls) > 1)
        cell.set("alias", exp.to_identifier("_".join(words), quoted=True))
        cells.append(cell)
    return cells


def _put(select: Node, holder: Node, alias: Node | None) -> None:
    """SELECT * of a PIVOT is that PIVOT, which keeps its intervals and its name for each column."""
    outer = holder.parent.parent if isinstance(holder.parent, exp.From) else None
    clauses = {name for name, value in outer.args.items() if value} if outer else set()
    if isinstance(holder, exp.CTE):
        holder.set("this", select)
    elif (
        outer is not None
        and outer.expressions == [exp.Star()]
        and clauses <= {"expressions", "from_", "order", "limit", "offset", "with_"}
        and not select.args.get("with_")
    ):
        for name in ("expressions", "from_", "group"):
            outer.set(name, select.args.get(name))
    else:
        holder.replace(exp.Subquery(this=select, alias=alias))
