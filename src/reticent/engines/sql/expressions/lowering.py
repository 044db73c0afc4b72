"""Walk a resolved tree, keeping the SQL about as large as the tree."""

import re
from collections.abc import Mapping
from itertools import accumulate, islice

from sqlglot import exp

from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.expressions import casts, choices, numbers, text, times
from reticent.engines.sql.expressions.binding import let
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

_LARGEST_TREE = 80
"""A tree of more nodes is printed at once, since printing recurses and must fit Python's stack."""

_DEEPEST = {"spark": 128, "duckdb": 450}
"""How many brackets each engine can nest, with room left for the query around them."""


def lower(expr: Expr, names: Mapping[str, str], dialect: Dialect) -> Sql:
    """Lower a resolved tree. `names` maps the plan's column names to those of the table."""
    tree = _lower(expr, names, dialect)
    if _nesting(dialect.render(tree)) > _DEEPEST[dialect.name]:
        raise dialect.refusal(
            "An expression that is nested this deeply",
            "Compute it in steps with .with_columns(...), or use .is_in(...), "
            ".replace_strict(...) or pl.sum_horizontal(...) in place of a long chain.",
        )
    return tree


def _lower(expr: Expr, names: Mapping[str, str], dialect: Dialect) -> Sql:
    if isinstance(expr, Column):
        return column(names[expr.name])
    if isinstance(expr, Literal):
        return dialect.literal(expr.value, expr.dtype)
    args = [_lower(arg, names, dialect) for arg in expr.args]
    tree = let(dialect, args, lambda *bound: RULES[expr.op](Site(expr, bound, dialect)))
    is_large = any(True for _ in islice(tree.dfs(), _LARGEST_TREE, None))
    return exp.Var(this=dialect.render(tree)) if is_large else tree


def _nesting(sql: str) -> int:
    """The depth of brackets, of which CASE and END are a pair."""
    steps = {"(": 1, "CASE": 1, ")": -1, "END": -1}
    tokens = re.findall(r"'[^']*'|[()]|\bCASE\b|\bEND\b", sql)
    return max(accumulate(steps.get(token, 0) for token in tokens), default=0)
