"""Finding a value among constants, which may be many thousands."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from reticent.core.plan.expressions import Value
from reticent.core.plan.types import DataType, Kind
from reticent.engines.sql.expressions.binding import array, item_at
from reticent.engines.sql.expressions.site import Rule, Site
from reticent.engines.sql.trees import (
    FALSE,
    TRUE,
    Sql,
    add,
    case,
    eq,
    fn,
    is_in,
    is_null,
    le,
    lt,
    negated,
    number,
    same,
    subtract,
)

_MOST_BRANCHES = 16
"""More keys than this are searched for in lists."""

_LIST_LENGTH = 128


def constants(site: Site, values: Sequence[Value], dtype: DataType) -> Sql:
    """A list of one or more constants."""
    return array(site.dialect, [site.dialect.literal(value, dtype) for value in values])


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
        return item_at(site.dialect, values, subtract(position, number(1)))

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


def _bin(site: Site) -> Sql:
    """Labels are the levels of the result, so a label is held as its bin's index."""
    (breaks, dtype, right_closed, _), dialect = site.options, site.dialect
    edges = [dialect.literal(edge, dtype) for edge in breaks]
    indexes = [dialect.integer(index) for index in range(len(breaks) + 1)]
    is_float = dtype.kind is Kind.FLOAT
    is_present = le(site.x, dialect.real(math.inf)) if is_float else negated(is_null(site.x))
    return case((is_present, _bisected(site.x, le if right_closed else lt, edges, indexes)))


RULES: dict[str, Rule] = {
    "is_in": lambda site: _among(site, site.options[0]),
    "lookup": _mapping,
    "replace": _mapping,
    "bin": _bin,
}
