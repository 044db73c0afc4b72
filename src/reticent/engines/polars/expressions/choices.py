"""Comparing values, choosing among them and mapping them to others."""

import operator
from collections.abc import Callable, Sequence

import polars as pl

from reticent.core.plan.expressions import Literal
from reticent.core.plan.types import INT, Kind, to_polars
from reticent.engines.lowering import balanced
from reticent.engines.polars.expressions.site import Rule, Site, literal, series


def _compare(apply: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> Rule:
    def rule(site: Site) -> pl.Expr:
        x, y = site.args
        if site.subject.kind is Kind.ENUM:
            return apply(x.to_physical(), y.to_physical())
        return apply(x, y)

    return rule


def _case(site: Site) -> pl.Expr:
    *pairs, chosen = site.args
    for condition, value in zip(pairs[-2::-2], pairs[::-2], strict=True):
        chosen = pl.when(condition).then(value).otherwise(chosen)
    return chosen


def _extreme(apply: Callable[[Sequence[pl.Expr]], pl.Expr]) -> Rule:
    def rule(site: Site) -> pl.Expr:
        if site.result.kind is not Kind.FLOAT:
            return apply(site.args)
        # Whether NaN wins differs between Polars' versions.
        numbers = [pl.when(arg.is_not_nan()).then(arg) for arg in site.args]
        return pl.coalesce(apply(numbers), *site.args)

    return rule


def _clip(site: Site) -> pl.Expr:
    x, low, high = site.args
    if all(isinstance(bound, Literal) for bound in site.call.args[1:]):
        given = [
            None if (value := site.constant(index)) is None or value != value else site.args[index]
            for index in (1, 2)
        ]
        return x if all(bound is None for bound in given) else x.clip(*given)
    below, above = x < low, x > high
    if site.result.kind is Kind.FLOAT:
        below, above = below & low.is_not_nan(), above & x.is_not_nan()
    return pl.when(below).then(low).when(above).then(high).otherwise(x)


def _is_in(site: Site) -> pl.Expr:
    return site.x.is_in(pl.lit(series(*site.options)).implode())


def _mapping(site: Site) -> pl.Expr:
    keys, key_type, values, value_type = site.options
    old, new = series(keys, key_type), series(values, value_type)
    x, default = site.x, site.args[-1]
    if site.call.op == "replace" or isinstance(site.call.args[-1], Literal):
        return x.replace_strict(old, new, default=default, return_dtype=new.dtype)
    # Polars raises if x is a scalar and the default has more than one row.
    found = x.replace_strict(old, new, default=literal(None, value_type), return_dtype=new.dtype)
    return pl.when(x.is_in(pl.lit(old).implode(), nulls_equal=True)).then(found).otherwise(default)


def _bin(site: Site) -> pl.Expr:
    breaks, dtype, right_closed, labels = site.options
    x, is_above = site.x, operator.gt if right_closed else operator.ge
    passed = [is_above(x, literal(edge, dtype)).cast(pl.UInt32) for edge in breaks]
    index = balanced(operator.add, passed or [pl.lit(0, pl.UInt32)])
    index = pl.when(x.is_not_nan() if dtype.kind is Kind.FLOAT else x.is_not_null()).then(index)
    if labels is None:
        return index.cast(to_polars(INT))
    old = pl.Series(range(len(labels)), dtype=pl.UInt32)
    new = series(labels, site.result)
    return index.replace_strict(
        old, new, default=literal(None, site.result), return_dtype=new.dtype
    )


RULES: dict[str, Rule] = {
    "eq": _compare(operator.eq),
    "ne": _compare(operator.ne),
    "lt": _compare(operator.lt),
    "le": _compare(operator.le),
    "gt": _compare(operator.gt),
    "ge": _compare(operator.ge),
    "eq_missing": _compare(pl.Expr.eq_missing),
    "is_null": lambda site: site.x.is_null(),
    "is_in": _is_in,
    "not": lambda site: ~site.x,
    "and": lambda site: balanced(operator.and_, site.args),
    "or": lambda site: balanced(operator.or_, site.args),
    "case": _case,
    "coalesce": lambda site: pl.coalesce(site.args),
    "least": _extreme(pl.min_horizontal),
    "greatest": _extreme(pl.max_horizontal),
    "clip": _clip,
    "bin": _bin,
    "lookup": _mapping,
    "replace": _mapping,
    "list_contains": lambda site: site.x.list.contains(site.args[1], nulls_equal=True),
    "list_length": lambda site: site.x.list.len().cast(pl.Int64),
}
