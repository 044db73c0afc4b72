"""Walk a sqlglot tree, through an allow-list of nodes and of their arguments."""

from collections.abc import Mapping
from functools import partial

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan import expressions
from reticent.core.plan.expressions import Column, Expr
from reticent.core.plan.types import Schema
from reticent.core.plan.typing import resolve
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql_adapter import (
    conditions,
    date_parts,
    lists,
    numbers,
    patterns,
    text,
    times,
)
from reticent.frontends.sql_adapter.conversions import constant, read_number
from reticent.frontends.sql_adapter.parsing import parse_expression
from reticent.frontends.sql_adapter.site import (
    Conventions,
    Rule,
    Scope,
    Site,
    construct,
    pointing_at,
    set_args,
    too_complex,
    unsupported,
)

_MAX_DEPTH = 100

_SPARK = Conventions(
    like_escape="\\",
    cast_truncates=True,
    floor_gives_integer=True,
    clamps_positions=True,
    sunday=1,
    dates_differ_by_interval=True,
    isnan_of_null=False,
    array_miss_with_null=None,
    first_item=0,
    usual_group=1,
    replaces_like_java=True,
)

_MOST_ARGS = {
    name: most
    for most, names in (
        (1, "BOOLEAN TINYINT SMALLINT INT BIGINT FLOAT DOUBLE STRING DATE TIMESTAMP"),
        (1, "TIMESTAMP_NTZ TIMESTAMP_LTZ LOG2 LOG10 DAYOFWEEK DAY_OF_WEEK"),
        (2, "LEFT RIGHT LTRIM RTRIM MOD DIV TO_DATE TO_TIMESTAMP DATE_TRUNC TRUNC DATE_SUB"),
        (3, "LIKE ILIKE SUBSTR SUBSTRING"),
    )
    for name in names.split()
}


def translate_sql(text: str, schema: Schema) -> Expr:
    """Translate one scalar expression. Double quotes hold text, and backticks hold names."""
    node = parse_expression(text, "spark", _MOST_ARGS, functions_of({}))
    return translate_node(node, Scope(schema, _SPARK))


def translate_node(node: exp.Expression, scope: Scope) -> Expr:
    """Translate a parsed scalar expression, and check its types against the scope."""
    try:
        translated = _translate(node, scope, 1).expr
        return resolve(translated, scope.schema)[0]
    except RecursionError:
        raise too_complex() from None
    except InvalidInputError as error:
        if error.args == expressions.too_complex().args:
            raise too_complex() from None
        raise


def _translate(node: exp.Expression, scope: Scope, depth: int) -> Typed:
    if depth > _MAX_DEPTH:
        raise too_complex()
    with pointing_at(node):
        return (scope.bind and scope.bind(node)) or _by_rule(node, scope, depth)


def _by_rule(node: exp.Expression, scope: Scope, depth: int) -> Typed:
    is_anonymous = isinstance(node, exp.Anonymous)
    key = node.name.lower() if is_anonymous else type(node).__name__
    rule = scope.rules.get(key) or _RULES.get(key)
    if rule is None:
        raise unsupported(node)
    names = rule.args.split()
    args = set_args(node, ["this", "expressions"] if is_anonymous else names)
    if is_anonymous and names[-1:] == ["expressions"]:
        args = dict(zip(names[:-1], node.expressions, strict=False))
        args |= {"expressions": rest} if (rest := node.expressions[len(names) - 1 :]) else {}
    elif is_anonymous:
        if len(node.expressions) > len(names):
            raise InvalidInputError(
                f"{construct(node)} has too many arguments.\nGive it at most {len(names)}."
            )
        args = dict(zip(names, node.expressions, strict=False))
    return rule.build(Site(node, args, scope, partial(_translate, scope=scope, depth=depth + 1)))


def _column(site: Site) -> Typed:
    for part in site.args.values():
        if not isinstance(part, exp.Identifier):
            raise unsupported(part)
    name = site.scope.column(site.node.text("table") or None, site.node.name)
    return Typed(Column(name), site.scope.schema[name])


def _literal(site: Site) -> Typed:
    return constant(site.node.name) if site.node.is_string else read_number(site.node.name)


# A key names a class of sqlglot or, in lower case, a function that it is made to leave anonymous.
_RULES: dict[str, Rule] = {
    "Column": Rule("this table", _column),
    "Literal": Rule("this is_string", _literal),
    "RawString": Rule("this", lambda site: constant(site.node.name)),
    "Boolean": Rule("this", lambda site: constant("this" in site.args)),
    "Null": Rule("", lambda site: constant(None)),
    "Paren": Rule("this", Site.arg),
    **conditions.RULES,
    **numbers.RULES,
    **text.RULES,
    **patterns.RULES,
    **lists.RULES,
    **times.RULES,
    **date_parts.RULES,
}


def functions_of(rules: Mapping[str, Rule]) -> set[str]:
    """The functions whose arguments a dialect's rules, or the shared ones, read as written."""
    return {name for name in (*rules, *_RULES) if name.islower()}
