"""Resolved expressions as SQL that never fails, and is about as large as their trees.

An engine may evaluate any part of a tree on any row, even a branch that is not taken. So a
rule makes its input safe first, and masks the result after.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

from sqlglot import exp

from reticent.core.plan.expressions import Column, Expr, Literal
from reticent.engines.lowering import CallSite
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.trees import Sql, column

_LARGEST_TREE = 80
"""A tree of more nodes is printed at once, since printing recurses and must fit Python's stack."""


@dataclass(frozen=True)
class Site(CallSite[Sql]):
    dialect: Dialect

    def let(self, value: Sql, body: Callable[[Sql], Sql]) -> Sql:
        """`body(value)`, for a body that mentions it often. Arguments are bound already."""
        return self.dialect.let([value], body)


Rule: TypeAlias = Callable[[Site], Sql]


def shared(rules: Mapping[str, Rule], operators: str) -> dict[str, Rule]:
    """Some of this package's rules, for a dialect's table. None applies until it is listed."""
    return {op: rules[op] for op in operators.split()}


def lower(expr: Expr, names: Mapping[str, str], dialect: Dialect) -> Sql:
    """Lower a resolved tree. `names` maps the plan's column names to those of the table."""
    tree = _lower(expr, names, dialect)
    if _nesting(tree, dialect) > dialect.deepest:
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
    if (rule := dialect.rules.get(expr.op)) is None:
        raise dialect.refusal(
            f'The operation "{expr.op}"',
            "Write the expression without it, or pass the table as a Polars frame.",
        )
    args = [_lower(arg, names, dialect) for arg in expr.args]
    tree = dialect.let(args, lambda *bound: rule(Site(expr, bound, dialect)))
    is_large = any(True for _ in islice(tree.dfs(), _LARGEST_TREE, None))
    return exp.Var(this=dialect.render(tree)) if is_large else tree


def _nesting(tree: Sql, dialect: Dialect) -> int:
    """The depth of brackets, of which CASE and END are a pair."""
    depths, deepest = [0], 0
    for token in re.findall(r"'[^']*'|\b\w+\(|[()]|\bCASE\b|\bEND\b", dialect.render(tree)):
        if token in (")", "END"):
            depths.pop()
        elif not token.startswith("'"):
            depths.append(depths[-1] + dialect.bracket_depths.get(token, 1))
            deepest = max(deepest, depths[-1])
    return deepest
