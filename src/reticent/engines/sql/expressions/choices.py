"""Comparing values and choosing among them."""

from collections.abc import Callable, Sequence

from reticent.core.plan.expressions import Literal
from reticent.core.plan.types import Kind
from reticent.engines.sql.expressions import lookups
from reticent.engines.sql.expressions.binding import filtered
from reticent.engines.sql.expressions.floats import is_nan
from reticent.engines.sql.expressions.site import Rule, Site
from reticent.engines.sql.trees import (
    Sql,
    all_of,
    any_of,
    case,
    cast,
    eq,
    fn,
    ge,
    gt,
    is_null,
    le,
    lt,
    ne,
    negated,
    number,
    same,
    subtract,
)


def _comparable(site: Site) -> list[Sql]:
    return [site.dialect.comparable(arg, site.subject) for arg in site.args]


def _compare(apply: Callable[[Sql, Sql], Sql]) -> Rule:
    return lambda site: apply(*_comparable(site))


def _balanced(apply: Callable[[Sql, Sql], Sql], args: Sequence[Sql]) -> Sql:
    if len(args) == 1:
        return args[0]
    half = len(args) // 2
    return apply(_balanced(apply, args[:half]), _balanced(apply, args[half:]))


def _case(site: Site) -> Sql:
    *pairs, default = site.args
    return case(*zip(pairs[::2], pairs[1::2], strict=True), otherwise=default)


def _extreme(site: Site) -> Sql:
    if len(site.args) == 1:
        return site.x
    if site.call.op == "greatest" and site.result.kind is Kind.FLOAT:
        # NaN is above every number, so only LEAST passes it over.
        return subtract(number(0), fn("LEAST", *(subtract(number(0), arg) for arg in site.args)))
    return fn(site.call.op.upper(), *_comparable(site))


def _clip(site: Site) -> Sql:
    x, low, high = site.args
    below, above = lt(x, low), gt(x, high)
    if site.result.kind is Kind.FLOAT:
        above = all_of(above, negated(is_nan(site, x)))
        if not isinstance(site.call.args[1], Literal) or site.constant(1) != site.constant(1):
            below = all_of(below, negated(is_nan(site, low)))
    return case((below, low), (above, high), otherwise=x)


def _length(site: Site, items: Sql) -> Sql:
    # Spark's SIZE can be set to give -1 for null.
    return cast(fn("ARRAY_SIZE" if site.on_spark else "LEN", items), "BIGINT")


def _list_contains(site: Site) -> Sql:
    (items, x), dialect, dtype = site.args, site.dialect, site.subject.item
    assert dtype is not None
    wanted = dialect.comparable(x, dtype)
    if site.constant(1) is not None and dtype.kind is not Kind.FLOAT:
        position = fn("ARRAY_POSITION", items, wanted)
        return case((negated(is_null(items)), gt(fn("COALESCE", position, number(0)), number(0))))
    matches = filtered(dialect, items, lambda item: same(dialect.comparable(item, dtype), wanted))
    return gt(_length(site, matches), number(0))


RULES: dict[str, Rule] = {
    "eq": _compare(eq),
    "ne": _compare(ne),
    "lt": _compare(lt),
    "le": _compare(le),
    "gt": _compare(gt),
    "ge": _compare(ge),
    "eq_missing": _compare(same),
    "is_null": lambda site: is_null(site.x),
    "not": lambda site: negated(site.x),
    "and": lambda site: _balanced(all_of, site.args),
    "or": lambda site: _balanced(any_of, site.args),
    "case": _case,
    "coalesce": lambda site: fn("COALESCE", *site.args),
    "least": _extreme,
    "greatest": _extreme,
    "clip": _clip,
    "list_contains": _list_contains,
    "list_length": lambda site: _length(site, site.x),
    **lookups.RULES,
}
