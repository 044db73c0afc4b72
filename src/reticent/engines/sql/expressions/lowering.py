"""Walk a resolved tree."""

from collections.abc import Mapping

from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.expressions import casts, choices, numbers, text, times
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


def lower(expr: Expr, names: Mapping[str, str], dialect: Dialect) -> Sql:
    """Lower a resolved tree. `names` maps the plan's column names to those of the table."""
    if isinstance(expr, Column):
        return column(names[expr.name])
    if isinstance(expr, Literal):
        return dialect.literal(expr.value, expr.dtype)
    return RULES[expr.op](Site(expr, [lower(arg, names, dialect) for arg in expr.args], dialect))
