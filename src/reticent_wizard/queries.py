"""A statistic as SQL. It is built as a tree, so that names and values stay text."""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from itertools import pairwise, product

from sqlglot import exp

from reticent.frontends.declared import Key
from reticent.frontends.sql.parsing import unused
from reticent_wizard.statistics import Filter, Group, Statistic

_COMPARISONS: dict[str, Callable[..., exp.Expression]] = {
    "eq": exp.EQ,
    "ne": exp.NEQ,
    "lt": exp.LT,
    "le": exp.LTE,
    "gt": exp.GT,
    "ge": exp.GTE,
}
_FUNCTIONS = {"mean": ("AVG", "average"), "sum": ("SUM", "total"), "median": ("MEDIAN", "median")}


def to_sql(statistic: Statistic, table: str) -> str:
    items = [_shown(group) for group in statistic.groups]
    by = [_column(group.column) for group in statistic.groups]
    keys = [list(group.keys or ()) for group in statistic.groups]
    order = []
    if labels := bands(statistic):
        name = unused(f"{statistic.column} band", {group.column for group in statistic.groups})
        items.append(exp.Alias(this=_band(statistic, labels), alias=_name(name)))
        order = [*by, _recoded(name, {band: n for n, band in enumerate(labels)})]
        by.append(_value(len(items)))
        keys.append([*labels])
    items += [exp.Alias(this=call, alias=_name(n)) for n, call in _aggregates(statistic).items()]
    select = exp.Select(expressions=items).from_(exp.Table(this=_name(table)))
    clauses = [_text(select.where(*map(_condition, statistic.filters)).group_by(*by))]
    # sqlglot does not know this clause, so it is put between two that it has written.
    if by and not statistic.chooses_keys:
        clauses.append(f"USING KEYS {_text(_keys(keys))}")
    if order:
        clauses.append(_text(exp.Order(expressions=order)))
    return " ".join(clauses)


def _aggregates(statistic: Statistic) -> dict[str, exp.Expression]:
    """Each by the name of its column in the result."""
    values = _column(statistic.column)
    bounds = list(map(_value, statistic.bounds or ["auto"]))
    if statistic.kind == "people":
        calls = {"people": _call("COUNT", exp.Distinct(expressions=[values]))}
    elif statistic.is_count:
        calls = {"count": _call("COUNT", exp.Star())}
    elif statistic.kind == "quantiles":
        calls = {
            f"percentile {p}": _call("QUANTILE", values, _value(round(p / 100, 12)), *bounds)
            for p in statistic.percents
        }
    else:
        function, name = _FUNCTIONS[statistic.kind]
        calls = {name: _call(function, values, *bounds)}
    taken = {group.column for group in statistic.groups}
    return {unused(name, taken): call for name, call in calls.items()}


def bands(statistic: Statistic) -> list[str]:
    if not (cuts := statistic.cuts):
        return []
    between = (f"{low} to under {high}" for low, high in pairwise(cuts))
    return [f"under {cuts[0]}", *between, f"{cuts[-1]} or more"]


def _band(statistic: Statistic, labels: list[str]) -> exp.Expression:
    """A missing value passes no test, and so is in no band."""
    tests = [Filter(statistic.column, "lt", (cut,)) for cut in statistic.cuts]
    tests.append(Filter(statistic.column, "ge", statistic.cuts[-1:]))
    pairs = zip(tests, labels, strict=True)
    return exp.Case(ifs=[exp.If(this=_condition(test), true=_value(band)) for test, band in pairs])


def _shown(group: Group) -> exp.Expression:
    if not group.names:
        return _column(group.column)
    names: dict[Key, Key] = {key: str(key) for key in group.keys or ()}
    names.update(group.names)
    return exp.Alias(this=_recoded(group.column, names), alias=_name(group.column))


def _recoded(column: str, values: Mapping[Key, Key]) -> exp.Expression:
    cases = [exp.If(this=_value(old), true=_value(new)) for old, new in values.items()]
    return exp.Case(this=_column(column), ifs=cases)


def _keys(keys: list[list[Key]]) -> exp.Expression:
    rows = [list(map(_value, row)) for row in product(*keys)]
    return exp.Array(expressions=[exp.Tuple(expressions=r) if r[1:] else r[0] for r in rows])


def _condition(each: Filter) -> exp.Expression:
    column, values = _column(each.column), list(map(_value, each.values))
    if each.test == "in":
        return exp.In(this=column, expressions=values)
    if each.test in _COMPARISONS:
        return _COMPARISONS[each.test](this=column, expression=values[0])
    is_null = exp.Is(this=column, expression=exp.Null())
    return is_null if each.test == "missing" else exp.Not(this=is_null)


def _value(value: Key) -> exp.Expression:
    if isinstance(value, date):
        kind = "TIMESTAMP" if isinstance(value, datetime) else "DATE"
        return exp.Cast(this=exp.Literal.string(str(value)), to=exp.DataType.build(kind))
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    return exp.Literal(this=str(value), is_string=isinstance(value, str))


def _call(function: str, *arguments: exp.Expression) -> exp.Expression:
    return exp.Anonymous(this=function, expressions=[each.copy() for each in arguments])


def _column(name: str) -> exp.Expression:
    return exp.Column(this=_name(name))


def _name(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def _text(node: exp.Expression) -> str:
    return node.sql("duckdb").strip()
