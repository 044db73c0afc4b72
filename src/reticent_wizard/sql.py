"""A statistic as SQL. It is built as a tree, so that names and values stay text."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from itertools import product

from sqlglot import exp

from reticent.facade import Key, accent_forms, fold, unused
from reticent_wizard.groups import Filter, Group
from reticent_wizard.statistics import Statistic

_COMPARISONS: dict[str, Callable[..., exp.Expression]] = {
    "eq": exp.EQ,
    "ne": exp.NEQ,
    "lt": exp.LT,
    "le": exp.LTE,
    "gt": exp.GT,
    "ge": exp.GTE,
}
_FUNCTIONS = {
    "mean": ("AVG", "average"),
    "sum": ("SUM", "total"),
    "median": ("MEDIAN", "median"),
    "rate": ("AVG", "per cent"),
}
_FORMATS = {"year": "%Y", "month": "%Y-%m", "week": "%Y-%m-%d", "day": "%Y-%m-%d"}
_SPACES = " \t\r\n\u00a0\u2007\u2009\u202f\u3000"
"""By itself, TRIM takes only the first."""
_MOST_REPLACED = 12
"""SQL cannot nest many calls, so with more accented letters whole words are respelled."""


def to_sql(statistic: Statistic, table: str) -> str:
    groups = statistic.groups
    items, by = list(map(_shown, groups)), list(map(_key, groups))
    keys, order = [group.matched for group in groups], [_place(group, table) for group in groups]
    if labels := statistic.bands:
        name = unused(f"{statistic.column} band", {group.column for group in groups})
        items.append(exp.Alias(this=_band(statistic), alias=_name(name)))
        order.append(_recoded(_reference(name), {band: n for n, band in enumerate(labels)}))
        by.append(_value(len(items)))
        keys.append([*labels])
    items += [exp.Alias(this=call, alias=_name(n)) for n, call in _aggregates(statistic).items()]
    select = exp.Select(expressions=items).from_(exp.Table(this=_name(table)))
    clauses = [_text(select.where(*map(_condition, statistic.filters)).group_by(*by))]
    # sqlglot does not know this clause, so it is put between two that it has written.
    if by and not statistic.chooses_keys:
        clauses.append(f"USING KEYS {_text(_keys(keys))}")
    if labels or not all(map(_is_sorted, groups)):
        clauses.append(_text(exp.Order(expressions=order)))
    return " ".join(clauses)


def membership(part: Group | Filter) -> str:
    """The condition that a row is in one of the listed groups, or passes the filter."""
    return _text(_condition(part) if isinstance(part, Filter) else _among(_key(part), part.matched))


def _aggregates(statistic: Statistic) -> dict[str, exp.Expression]:
    """Each by the name of its column in the result."""
    values, weighting = _reference(statistic.column), statistic.weighting
    bounds = list(map(_value, statistic.bounds or ["auto"]))
    prefix, weight, limits = "", [], []
    if weighting:
        prefix, weight = "WEIGHTED_", [_reference(weighting.column)]
        limits = [_value(0), _value(weighting.most)]
    if statistic.condition:
        test = _condition(statistic.condition)
        cases = (test, 100), (exp.Not(this=exp.Paren(this=test.copy())), 0)
        values = exp.Case(ifs=[exp.If(this=case, true=_value(n)) for case, n in cases])
    if statistic.kind == "people":
        calls = {"people": _call("COUNT", exp.Distinct(expressions=[values]))}
    elif statistic.is_count:
        calls = {"count": _call(f"{prefix}COUNT", *(weight or [exp.Star()]), *limits)}
    elif statistic.kind == "quantiles":
        calls = {
            f"percentile {p}": _call(
                f"{prefix}QUANTILE", values, *weight, _value(round(p / 100, 12)), *bounds, *limits
            )
            for p in statistic.percents
        }
    else:
        function, name = _FUNCTIONS[statistic.kind]
        calls = {name: _call(prefix + function, values, *weight, *bounds, *limits)}
    taken = {group.column for group in statistic.groups}
    return {unused(name, taken): call for name, call in calls.items()}


def _band(statistic: Statistic) -> exp.Expression:
    """A missing value passes no test, and so is in no band."""
    tests = [Filter(statistic.column, "lt", (cut,)) for cut in statistic.cuts]
    tests.append(Filter(statistic.column, "ge", statistic.cuts[-1:]))
    pairs = zip(tests, statistic.bands, strict=True)
    return exp.Case(ifs=[exp.If(this=_condition(test), true=_value(band)) for test, band in pairs])


def _key(group: Group, table: str = "") -> exp.Expression:
    """What rows are grouped by. It names no key, so that tables by the same column agree."""
    column = _reference(group.column, table)
    if group.period == "quarter":
        quarter = exp.Cast(this=_call("QUARTER", column), to=exp.DataType.build("TEXT"))
        return exp.DPipe(this=_call("STRFTIME", column, _value("%Y-Q")), expression=quarter)
    if group.period:
        day = _call("DATE_TRUNC", _value("week"), column) if group.period == "week" else column
        return _call("STRFTIME", day, _value(_FORMATS[group.period]))
    if not group.ignores_case:
        return column
    folded = _folded(column, group.keys or ())
    if not group.twins:
        return folded
    exactly = exp.If(this=_among(folded.copy(), group.twins), true=column)
    return exp.Case(ifs=[exactly], default=folded)


def _shown(group: Group) -> exp.Expression:
    shown = key = _key(group)
    if group.keys is None and group.names:
        shown = _recoded(key, dict(group.names))
        shown.set("default", exp.Cast(this=key.copy(), to=exp.DataType.build("TEXT")))
    elif group.shown != list(map(str, group.matched)):
        shown = _recoded(key, dict(zip(group.matched, group.shown, strict=True)))
    is_plain = isinstance(shown, exp.Column)
    return shown if is_plain else exp.Alias(this=shown, alias=_name(group.column))


def _is_sorted(group: Group) -> bool:
    """A release is sorted by key, so such a list keeps its order by itself."""
    return group.is_long or group.matched == sorted(group.matched)


def _place(group: Group, table: str) -> exp.Expression:
    """The column is named with its table, since the result may have another of that name."""
    key = _key(group, table)
    return key if _is_sorted(group) else _recoded(key, {k: n for n, k in enumerate(group.matched)})


def _recoded(old: exp.Expression, values: Mapping[Key, Key]) -> exp.Expression:
    cases = [exp.If(this=_value(key), true=_value(new)) for key, new in values.items()]
    return exp.Case(this=old, ifs=cases)


def _keys(keys: list[list[Key]]) -> exp.Expression:
    rows = [list(map(_value, row)) for row in product(*keys)]
    return exp.Array(expressions=[exp.Tuple(expressions=r) if r[1:] else r[0] for r in rows])


def _condition(each: Filter) -> exp.Expression:
    column, values = _reference(each.column), each.values
    if each.ignores_case:
        column, values = _folded(column, values), tuple(map(fold, values))
    if each.by_day:
        column = exp.Cast(this=column, to=exp.DataType.build("DATE"))
    if each.test == "in":
        return _among(column, values)
    if each.test in _COMPARISONS:
        return _COMPARISONS[each.test](this=column, expression=_value(values[0]))
    is_null = exp.Is(this=column, expression=exp.Null())
    return is_null if each.test == "missing" else exp.Not(this=is_null)


def _among(value: exp.Expression, keys: Iterable[Key]) -> exp.Expression:
    inner = exp.Paren(this=value) if isinstance(value, exp.DPipe) else value
    return exp.In(this=inner, expressions=list(map(_value, keys)))


def _folded(text: exp.Expression, keys: Iterable[Key]) -> exp.Expression:
    """As `fold` would have it, wherever that is one of the keys."""
    folded = _call("LOWER", _call("TRIM", text, _value(_SPACES)))
    words = list(map(fold, keys))
    apart = {form: letter for letter in {*"".join(words)} for form in accent_forms(letter)[1:]}
    if len(apart) > _MOST_REPLACED:
        whole = _recoded(folded, {form: word for word in words for form in accent_forms(word)[1:]})
        whole.set("default", folded.copy())
        return whole
    # A letter with two accents starts as one with the first of them does.
    for form in sorted(apart, key=lambda form: (-len(form), form)):
        folded = _call("REPLACE", folded, _value(form), _value(apart[form]))
    return folded


def _value(value: Key) -> exp.Expression:
    if isinstance(value, date):
        kind = "TIMESTAMP" if isinstance(value, datetime) else "DATE"
        return exp.Cast(this=exp.Literal.string(str(value)), to=exp.DataType.build(kind))
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    return exp.Literal(this=str(value), is_string=isinstance(value, str))


def _call(function: str, *arguments: exp.Expression) -> exp.Expression:
    return exp.Anonymous(this=function, expressions=[each.copy() for each in arguments])


def _reference(name: str, table: str = "") -> exp.Expression:
    return exp.Column(this=_name(name), table=_name(table) if table else None)


def _name(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def _text(node: exp.Expression) -> str:
    return node.sql("duckdb").strip()
