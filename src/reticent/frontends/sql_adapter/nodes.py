"""Walk a sqlglot tree, through an allow-list of nodes and of their arguments."""

from functools import partial

from sqlglot import exp

from reticent.analysis.expression_operands import Typed
from reticent.analysis.expression_types import resolve
from reticent.base.errors import InvalidInputError
from reticent.frontends.sql_adapter import casts, conditions, leaves, numbers, text, times
from reticent.frontends.sql_adapter.places import pointing_at
from reticent.frontends.sql_adapter.refusals import construct, too_complex, unsupported
from reticent.frontends.sql_adapter.scope import Scope
from reticent.frontends.sql_adapter.site import Rule, Site, set_args
from reticent.plan import expressions
from reticent.plan.expressions import Expr

# A key names a class of sqlglot or, in lower case, a function that it leaves anonymous.
_RULES: dict[str, Rule] = {
    **leaves.RULES,
    **conditions.RULES,
    **numbers.RULES,
    **casts.RULES,
    **text.RULES,
    **times.RULES,
}

_MAX_DEPTH = 100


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
    if is_anonymous:
        if len(node.expressions) > len(names):
            raise InvalidInputError(
                f"{construct(node)} has too many arguments.\nGive it at most {len(names)}."
            )
        args = dict(zip(names, node.expressions, strict=False))
    return rule.build(Site(node, args, scope, partial(_translate, scope=scope, depth=depth + 1)))
