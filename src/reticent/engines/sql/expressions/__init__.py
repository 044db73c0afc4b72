"""Resolved expressions as SQL that never fails, and is about as large as their trees."""

import re
from collections.abc import Mapping
from itertools import islice

from sqlglot import exp

from reticent.core.plan.expressions import Column, Expr, Literal
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.expressions import casts, choices, numbers, text, times
from reticent.engines.sql.expressions.binding import let
from reticent.engines.sql.expressions.site import Rule, Site
from reticent.engines.sql.trees import Sql, column

RULES: dict[str, Rule] = {
    **numbers.RULES,
    **choices.RULES,
    **casts.RULES,
    **text.RULES,
    **times.RULES,
}

_LARGEST_TREE = 80
"""A tree of more nodes is printed at once, since printing recurses and must fit Python's stack."""

_DEEPEST = {"spark": 85, "duckdb": 520}
"""How many brackets each engine can nest, with room left for the query around them.

Spark needs about one pass of its analyser for each, and stops after 100.
"""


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
    """The depth of brackets. CASE and END are a pair, and a binding on Spark counts twice."""
    depths, deepest = [0], 0
    for token in re.findall(r"'[^']*'|\bTRANSFORM\(|[()]|\bCASE\b|\bEND\b", sql):
        if token in (")", "END"):
            depths.pop()
        elif not token.startswith("'"):
            depths.append(depths[-1] + (2 if token == "TRANSFORM(" else 1))
            deepest = max(deepest, depths[-1])
    return deepest
