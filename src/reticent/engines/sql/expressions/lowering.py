"""Walk a resolved tree, keeping the SQL about as large as the tree."""

from collections.abc import Mapping

from sqlglot import exp

from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.expressions import casts, choices, numbers, text, times
from reticent.engines.sql.expressions.binding import depth, let
from reticent.engines.sql.expressions.site import Rule, Site
from reticent.engines.sql.trees import Sql, column
from reticent.plan.expressions import Column, Expr, Literal

RULES: dict[str, Rule] = {
    **numbers.RULES,
    **choices.RULES,
    **casts.RULES,
    **text.RULES,
    **times.RULES,
}

_DEEPEST_TREE = 60
"""A deeper tree is printed at once, since printing recurses and must fit Python's stack."""


def lower(expr: Expr, names: Mapping[str, str], dialect: Dialect) -> Sql:
    """Lower a resolved tree. `names` maps the plan's column names to those of the table."""
    if isinstance(expr, Column):
        return column(names[expr.name])
    if isinstance(expr, Literal):
        return dialect.literal(expr.value, expr.dtype)
    args = [lower(arg, names, dialect) for arg in expr.args]
    tree = let(dialect, args, lambda *bound: RULES[expr.op](Site(expr, bound, dialect)))
    return exp.Var(this=dialect.render(tree)) if depth(tree) > _DEEPEST_TREE else tree
