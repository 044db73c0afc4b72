"""Comparing values, choosing among them, and finding one among many thousands of constants."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from reticent.core.plan.expressions import Literal, Value
from reticent.core.plan.types import DataType, Kind
from reticent.engines.lowering import balanced
from reticent.engines.sql.expressions.numbers import is_nan
from reticent.engines.sql.expressions.site import Rule, Site, filtered
from reticent.engines.sql.trees import (
    FALSE,
    TRUE,
    Sql,
    add,
    all_of,
    any_of,
    case,
    cast,
    eq,
    fn,
    ge,
    gt,
    is_in,
    is_null,
    le,
    lt,
    ne,
    negated,
    number,
    same,
    subtract,
)

_MOST_BRANCHES = 16
"""More keys than this are searched for in lists."""

_LIST_LENGTH = 128


def _comparable(site: Site) -> list[Sql]:
    return [site.dialect.comparable(arg, site.subject) for arg in site.args]


def _compare(apply: Callable[[Sql, Sql], Sql]) -> Rule:
    return lambda site: apply(*_comparable(site))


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
    return cast(fn(site.dialect.functions.list_length, items), "BIGINT")


def _list_contains(site: Site) -> Sql:
    (items, x), dialect, dtype = site.args, site.dialect, site.subject.item
    assert dtype is not None
    wanted = dialect.comparable(x, dtype)
    if site.constant(1) is not None and dtype.kind is not Kind.FLOAT:
        position = fn("ARRAY_POSITION", items, wanted)
        return case((negated(is_null(items)), gt(fn("COALESCE", position, number(0)), number(0))))
    matches = filtered(dialect, items, lambda item: same(dialect.comparable(item, dtype), wanted))
    return gt(_length(site, matches), number(0))


def constants(site: Site, values: Sequence[Value], dtype: DataType) -> Sql:
    """A list of one or more constants."""
    return site.dialect.array([site.dialect.literal(value, dtype) for value in values])


def looked_up(site: Site, pairs: Sequence[tuple[Value, Value]], default: Sql | None = None) -> Sql:
    """The value whose key is the first argument, else the default. Null may be a key."""
    dialect, x = site.dialect, _key(site)
    if not pairs:
        return dialect.literal(None, site.result) if default is None else default
    if len(pairs) <= _MOST_BRANCHES:
        tests = [is_null(site.x) if k is None else eq(x, _constant(site, k)) for k, _ in pairs]
        values = [dialect.literal(value, site.result) for _, value in pairs]
        return case(*zip(tests, values, strict=True), otherwise=default)
    # A search gives null for a key that it lacks, so nulls on either side are dealt with apart.
    erased = [key for key, value in pairs if key is not None and value is None]
    if erased and default is not None:
        default = case((negated(same(_among(site, erased), TRUE)), default))
    plain = [pair for pair in pairs if None not in pair]
    found = _searched(site, plain) if plain else dialect.literal(None, site.result)
    found = found if default is None else fn("COALESCE", found, default)
    for_null = [(is_null(site.x), dialect.literal(v, site.result)) for k, v in pairs if k is None]
    return case(*for_null, otherwise=found) if for_null else found


def _key(site: Site) -> Sql:
    """The first argument, in a form that equals a key even where the engine compares hashes."""
    if site.subject.kind is Kind.FLOAT:
        return add(site.x, site.dialect.real(0.0))
    return site.dialect.comparable(site.x, site.subject)


def _constant(site: Site, key: Value) -> Sql:
    return site.dialect.literal(_unsigned(key), site.subject)


def _unsigned(key: Value) -> Value:
    return key + 0.0 if isinstance(key, float) else key


def _among(site: Site, keys: Sequence[Value]) -> Sql:
    if not keys:
        return case((negated(is_null(site.x)), FALSE))
    return is_in(_key(site), [_constant(site, key) for key in keys])


def _searched(site: Site, pairs: Sequence[tuple[Any, Value]]) -> Sql:
    """Bisect to a short list, then scan it: neither engine hashes a constant list or map."""
    levels = {level: index for index, level in enumerate(site.subject.levels or ())}

    def rank(pair: tuple[Any, Value]) -> tuple[bool, Any]:
        key = pair[0]
        return key != key, levels[key] if site.subject.kind is Kind.ENUM else key

    ordered, x = sorted(pairs, key=rank), _key(site)
    runs = [ordered[start : start + _LIST_LENGTH] for start in range(0, len(pairs), _LIST_LENGTH)]

    def scan(run: Sequence[tuple[Value, Value]]) -> Sql:
        keys = constants(site, [_unsigned(key) for key, _ in run], site.subject)
        position = fn("ARRAY_POSITION", keys, x)
        values = constants(site, [value for _, value in run], site.result)
        return site.dialect.item_at(values, subtract(position, number(1)))

    edges = [_constant(site, run[0][0]) for run in runs[1:]]
    return _bisected(x, lt, edges, [scan(run) for run in runs])


def _bisected(
    x: Sql, is_before: Callable[[Sql, Sql], Sql], edges: Sequence[Sql], values: Sequence[Sql]
) -> Sql:
    """The value at the first edge that x is before, or the last value."""
    if not edges:
        return values[0]
    half = len(edges) // 2
    before = _bisected(x, is_before, edges[:half], values[: half + 1])
    after = _bisected(x, is_before, edges[half + 1 :], values[half + 1 :])
    return case((is_before(x, edges[half]), before), otherwise=after)


def _mapping(site: Site) -> Sql:
    keys, _, values, _ = site.options
    return looked_up(site, list(zip(keys, values, strict=True)), site.args[-1])


def binned(site: Site) -> Sql:
    """Labels are the levels of the result, so a label is held as its bin's index."""
    (breaks, dtype, right_closed, _), dialect = site.options, site.dialect
    edges = [dialect.literal(edge, dtype) for edge in breaks]
    indexes = [dialect.integer(index) for index in range(len(breaks) + 1)]
    is_float = dtype.kind is Kind.FLOAT
    is_present = le(site.x, dialect.real(math.inf)) if is_float else negated(is_null(site.x))
    return case((is_present, _bisected(site.x, le if right_closed else lt, edges, indexes)))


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
    "and": lambda site: balanced(all_of, site.args),
    "or": lambda site: balanced(any_of, site.args),
    "case": _case,
    "coalesce": lambda site: fn("COALESCE", *site.args),
    "least": _extreme,
    "greatest": _extreme,
    "clip": _clip,
    "list_contains": _list_contains,
    "list_length": lambda site: _length(site, site.x),
    "is_in": lambda site: _among(site, site.options[0]),
    "lookup": _mapping,
    "replace": _mapping,
    "bin": binned,
}
