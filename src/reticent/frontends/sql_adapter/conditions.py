"""Comparisons, three-valued logic, and choices among values."""

import math
from collections.abc import Sequence
from functools import partial

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Value
from reticent.core.plan.types import DataType, Kind
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql_adapter.conversions import (
    apply,
    comparable,
    constant,
    in_one_zone,
    null_if,
    ordered,
)
from reticent.frontends.sql_adapter.lists import has, over, quantifier, written_items
from reticent.frontends.sql_adapter.site import Rule, Site, set_args

_PREDICATES = (exp.Is, exp.In, exp.Between, exp.Like, exp.ILike, exp.Escape, exp.RegexpLike)


def _compare(op: str, x: Typed, y: Typed) -> Typed:
    return apply(op, *(comparable if op in ("eq", "ne", "eq_missing") else ordered)([x, y]))


def _comparison(op: str, site: Site) -> Typed:
    # Engines read a = b IS NULL as (a = b) IS NULL, and older sqlglot as a = (b IS NULL).
    right = site.raw("expression")
    if isinstance(right.this if isinstance(right, exp.Not) else right, _PREDICATES):
        raise InvalidInputError(
            "A comparison followed by IS, IN, BETWEEN or LIKE is ambiguous.\n"
            "Add brackets, as in (a = b) IS NULL."
        )
    if found := quantifier(right):
        return _quantified(op, site, *found)
    if op in ("eq", "ne") and isinstance(right, exp.Tuple):
        same = _same_row(site, right)
        return same if op == "eq" else apply("not", same)
    return _compare(op, site.arg(), site.arg("expression"))


def _quantified(op: str, site: Site, connective: str, items: exp.Expression) -> Typed:
    listed = written_items(items)
    if (op, connective) in (("eq", "or"), ("ne", "and")):
        among = _in(site.with_args(**{"expressions": listed} if listed else {"field": items}))
        return among if op == "eq" else apply("not", among)
    if listed is None:
        raise InvalidInputError(
            "This comparison needs a list that is written out.\n"
            "With a column of lists, use x = ANY(list) or x <> ALL(list)."
        )
    return over(connective, [_compare(op, site.arg(), site.translate(each)) for each in listed])


def _same_row(site: Site, row: exp.Expression) -> Typed:
    ours, theirs = written_items(site.raw("this")) or [], written_items(row) or []
    if len(ours) != len(theirs):
        raise InvalidInputError(
            "These rows differ in length.\nWrite it like (a, b) IN ((1, 'x'), (2, 'y'))."
        )
    pairs = zip(map(site.translate, ours), map(site.translate, theirs), strict=True)
    return over("and", [_compare("eq", x, y) for x, y in pairs])


def _connective(op: str, site: Site) -> Typed:
    """A chain becomes one call, so that its length does not count as depth."""
    operands, pending = [], [site.node]
    while pending:
        node = pending.pop()
        if type(node) is type(site.node):
            set_args(node, ("this", "expression"))
            pending += [node.expression, node.this]
        else:
            operands.append(site.translate(node))
    return apply(op, *operands)


def _is(site: Site) -> Typed:
    tested = site.raw("expression")
    if isinstance(tested, exp.Null):
        result = apply("is_null", site.arg())
    elif isinstance(tested, exp.Boolean):
        x = site.arg()
        result = apply("and", x if tested.this else apply("not", x), _is_present(x))
    else:
        raise site.refusal("takes NULL, TRUE or FALSE", "Compare other values with = or <=>.")
    return apply("not", result) if "negate" in site.args else result


def _is_present(x: Typed) -> Typed:
    return apply("not", apply("is_null", x))


def _isnull(site: Site) -> Typed:
    """With two arguments it is SQL Server's, which is COALESCE."""
    if "expression" in site.args:
        return apply("coalesce", *in_one_zone([site.arg(), site.arg("expression")]))
    return apply("is_null", site.arg())


def _between(site: Site) -> Typed:
    x = site.arg()
    return apply("and", _compare("ge", x, site.arg("low")), _compare("le", x, site.arg("high")))


def _in(site: Site) -> Typed:
    """The OR of equalities, so a null in the list turns every miss into null."""
    if isinstance(site.raw("this"), exp.Tuple):
        return over("or", [_same_row(site, row) for row in site.raw("expressions")])
    x = site.arg()
    if "field" in site.args:
        return has(site.arg("field"), x, None)
    tests: list[Typed] = []
    # Constants that convert alike share one lookup.
    groups: dict[tuple[DataType, DataType], tuple[Typed, list[Value]]] = {}
    for item in site.items():
        subject, value = comparable([x, item])
        if value.constant is None:
            tests.append(apply("eq", subject, value))
        else:
            groups.setdefault((subject.dtype, value.dtype), (subject, []))[1].append(value.constant)
    for (_, dtype), (subject, values) in groups.items():
        tests.append(apply("is_in", subject, options=(tuple(values), dtype)))
    return over("or", tests)


def _choose(conditions: Sequence[Typed], values: Sequence[Typed], default: Typed) -> Typed:
    *values, default = in_one_zone([*values, default])
    pairs = (each for pair in zip(conditions, values, strict=True) for each in pair)
    return apply("case", *pairs, default)


def _or_null(site: Site, name: str) -> Typed:
    return site.arg(name) if name in site.args else constant(None)


def _case(site: Site) -> Typed:
    branches = [set_args(branch, ("this", "true")) for branch in site.raw("ifs")]
    conditions = [site.translate(branch["this"]) for branch in branches]
    if "this" in site.args:
        subject = site.arg()
        conditions = [_compare("eq", subject, each) for each in conditions]
    values = [site.translate(branch["true"]) for branch in branches]
    return _choose(conditions, values, _or_null(site, "default"))


def _decode(site: Site) -> Typed:
    """Pairs of a value and its result, then a default. Null matches null."""
    x, rest = site.arg(), site.items()
    if len(rest) < 2:
        raise site.refusal("needs a value and its result", "Write DECODE(x, 1, 'one', 'other').")
    default = rest.pop() if len(rest) % 2 else constant(None)
    return _choose([_compare("eq_missing", x, each) for each in rest[::2]], rest[1::2], default)


def _place_among(x: Typed, values: Sequence[Typed]) -> Typed:
    places = [constant(place) for place in range(1, len(values) + 1)]
    return _choose([_compare("eq", x, each) for each in values], places, constant(0))


def _find_in_set(site: Site) -> Typed:
    x, names = site.arg(), site.text("expression", "list").split(",")
    return null_if(apply("is_null", x), _place_among(x, list(map(constant, names))))


def _if(site: Site) -> Typed:
    return _choose([site.arg()], [site.arg("true")], _or_null(site, "false"))


def _nvl2(site: Site) -> Typed:
    return _choose([_is_present(site.arg())], [site.arg("true")], site.arg("false"))


def _operands(site: Site) -> list[Typed]:
    return [site.arg(), *(site.items() if "expressions" in site.args else [])]


def _nullif(site: Site) -> Typed:
    x = site.arg()
    return null_if(_compare("eq", x, site.arg("expression")), x)


def _extreme(op: str, site: Site) -> Typed:
    """Spark and DuckDB skip nulls, though only some versions of sqlglot say so."""
    operands = ordered(_operands(site))
    result = apply(op, *operands)
    if op == "greatest" and result.kind is Kind.FLOAT:
        # Our operator skips NaN, which SQL puts above every number.
        has_nan = apply("or", *(apply("is_nan", x) for x in operands))
        return apply("case", has_nan, math.nan, result)
    return result


_COMPARISONS = {"EQ": "eq", "NEQ": "ne", "LT": "lt", "LTE": "le", "GT": "gt", "GTE": "ge"}

RULES: dict[str, Rule] = {
    **{key: Rule("this expression", partial(_comparison, op)) for key, op in _COMPARISONS.items()},
    "NullSafeEQ": Rule("this expression", partial(_comparison, "eq_missing")),
    "NullSafeNEQ": Rule(
        "this expression", lambda site: apply("not", _comparison("eq_missing", site))
    ),
    "And": Rule("this expression", partial(_connective, "and")),
    "Or": Rule("this expression", partial(_connective, "or")),
    "Not": Rule("this", lambda site: apply("not", site.arg())),
    "Is": Rule("this expression negate", _is),
    "isnull": Rule("this expression", _isnull),
    "isnotnull": Rule("this", lambda site: _is_present(site.arg())),
    "Between": Rule("this low high", _between),
    "In": Rule("this expressions field", _in),
    "Case": Rule("this ifs default", _case),
    **dict.fromkeys(("If", "iff"), Rule("this true false", _if)),
    "decode": Rule("this expressions", _decode),
    "field": Rule("this expressions", lambda site: _place_among(site.arg(), site.items())),
    "find_in_set": Rule("this expression", _find_in_set),
    "Nvl2": Rule("this true false", _nvl2),
    "Coalesce": Rule(
        "this expressions", lambda site: apply("coalesce", *in_one_zone(_operands(site)))
    ),
    "Nullif": Rule("this expression", _nullif),
    "Least": Rule("this expressions ignore_nulls", partial(_extreme, "least")),
    "Greatest": Rule("this expressions ignore_nulls", partial(_extreme, "greatest")),
}
