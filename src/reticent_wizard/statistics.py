"""One statistic: as its form describes it, and as SQL."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise, product
from math import prod
from typing import Any, cast

from sqlglot import exp

from reticent.facade import Key, unused
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.forms import Form, as_typed

KINDS = {
    "count": ("Count", "How many rows there are"),
    "people": ("People", "How many different people"),
    "histogram": ("Histogram", "How many fall in each band"),
    "mean": ("Average", "The mean of a column"),
    "sum": ("Total", "The sum of a column"),
    "median": ("Median", "The middle value"),
    "quantiles": ("Percentiles", "Such as the quartiles"),
}
TESTS = {
    "eq": "is",
    "ne": "is not",
    "lt": "is less than",
    "le": "is at most",
    "gt": "is more than",
    "ge": "is at least",
    "in": "is one of",
    "present": "is not missing",
    "missing": "is missing",
}
GROUPS, FILTERS = 2, 4
_MOST_CELLS = 1000


@dataclass(frozen=True)
class Group:
    column: str
    keys: tuple[Key, ...] | None
    """None to choose them privately."""
    names: tuple[tuple[Key, str], ...] = ()
    """What the report calls some of the keys."""

    @property
    def typed(self) -> str:
        names = dict(self.names)
        return as_typed([f"{k} = {names[k]}" if k in names else k for k in self.keys or ()])


@dataclass(frozen=True)
class Filter:
    column: str
    test: str
    values: tuple[Key, ...]

    def __str__(self) -> str:
        return f"{self.column} {TESTS[self.test]} {', '.join(map(str, self.values))}".strip()


@dataclass(frozen=True)
class Statistic:
    kind: str
    column: str
    bounds: tuple[float, float] | None
    """None to choose them privately, where the kind has any."""
    cuts: tuple[float, ...]
    percents: tuple[float, ...]
    groups: tuple[Group, ...]
    filters: tuple[Filter, ...]
    passing: float
    """The user's guess at the share of rows that pass the filters."""
    named: str

    @property
    def is_count(self) -> bool:
        return self.kind in ("count", "people", "histogram")

    @property
    def is_rank(self) -> bool:
        return self.kind in ("median", "quantiles")

    @property
    def chooses_keys(self) -> bool:
        return any(group.keys is None for group in self.groups)

    @property
    def cells(self) -> int:
        """How many results it has. Groups that are yet to be found are taken to be ten."""
        return (len(self.cuts) + 1) * prod(len(g.keys) if g.keys else 10 for g in self.groups)

    @property
    def title(self) -> str:
        counts = {"count": "Count", "people": "Number of people"}
        subject = counts.get(self.kind) or f"{KINDS[self.kind][0]} of {self.column}"
        by = " and ".join(group.column for group in self.groups)
        return self.named or subject + f" by {by}" * bool(by)

    @property
    def note(self) -> str:
        sentences = []
        if self.filters:
            sentences.append(f"Only rows where {' and '.join(map(str, self.filters))}.")
        if self.bounds:
            sentences.append("Values are held between {:,} and {:,}.".format(*self.bounds))
        elif not self.is_count:
            sentences.append("The range of values is chosen privately.")
        if self.chooses_keys:
            sentences.append("Groups are found privately, and small ones are left out.")
        return " ".join(sentences)


def kinds_for(table: DeclaredTable) -> dict[str, tuple[str, str]]:
    return {k: v for k, v in KINDS.items() if k != "people" or table.declared.unit.identifier}


def columns_for(table: DeclaredTable) -> dict[str, str]:
    """Each with its type. An identifier is no subject for a statistic."""
    return {n: kind for n, kind in table.types.items() if n != table.declared.unit.identifier}


def read_statistic(form: Form, table: DeclaredTable) -> Statistic:
    types, kind = columns_for(table), form.text("kind")
    if kind not in kinds_for(table):
        form.refuse("kind", "Choose what to work out.")
        kind = "count"
    column, bounds, cuts, percents = table.declared.unit.identifier or "", None, [], []
    if kind not in ("count", "people"):
        column = form.column("column", types)
        if types.get(column) not in ("int", "float"):
            form.refuse("column", "Choose a column of numbers.")
    if kind == "histogram":
        cuts = _numbers(form, "cuts", "Say where the bands start, such as 18, 30, 50.", 50)
    elif kind not in ("count", "people") and form.text("range") != "private":
        bounds = cast(tuple[float, float], read_bounds(form))
    if kind == "quantiles":
        percents = _numbers(form, "percents", "List the percentiles, such as 25, 50, 75.", 20)
        if not all(0 < percent < 100 for percent in percents):
            form.refuse("percents", "Each percentile must be above 0 and below 100.")
    filters = tuple(f for n in range(FILTERS) if (f := _filter(form, n, types)))
    words = "Give a percentage above 0, up to 100."
    statistic = Statistic(
        kind,
        column,
        bounds,
        tuple(cuts),
        tuple(percents),
        _groups(form, types),
        filters,
        form.number("passing", words, 1e-6, 100) / 100 if filters else 1,
        " ".join(form.text("title").split())[:200],
    )
    if statistic.cells > _MOST_CELLS:
        form.refuse("by0", f"This makes more than {_MOST_CELLS:,} results. Use fewer groups.")
    return statistic


def _numbers(form: Form, name: str, message: str, most: int) -> list[float]:
    numbers = sorted(cast(list[float], form.listed(name, "float", message)))
    if len(numbers) > most:
        form.refuse(name, f"List at most {most} numbers.")
    return numbers


def read_bounds(form: Form, suffix: str = "", kind: str = "float") -> tuple[Key, Key]:
    def end(name: str, which: str) -> Any:
        words = f"Give the {which} value that makes sense"
        if kind in ("int", "float"):
            return form.number(name, f"{words}, as a number.")
        if not form.text(name):
            form.refuse(name, f"{words}.")
        return form.value(name, form.text(name), kind)

    names = f"low{suffix}", f"high{suffix}"
    low, high = end(names[0], "lowest"), end(names[1], "highest")
    try:
        if not form.errors.keys() & names and low >= high:
            form.refuse(names[1], "The highest value must be above the lowest.")
    except TypeError:
        form.refuse(names[1], "Give both times with a zone, or both without.")
    return low, high


def _column(form: Form, name: str, types: dict[str, str]) -> str | None:
    column = form.column(name, types)
    if column and column not in types:
        form.refuse(name, "Choose one of the file's columns.")
    return column if column in types else None


def _groups(form: Form, types: dict[str, str]) -> tuple[Group, ...]:
    groups: list[Group] = []
    for n in range(GROUPS):
        if (column := _column(form, f"by{n}", types)) is None:
            continue
        if any(group.column == column for group in groups):
            form.refuse(f"by{n}", "Choose two different columns.")
        if form.text("groups") == "private":
            groups.append(Group(column, None))
        else:
            words = "List the groups to show."
            groups.append(read_group(form, f"keys{n}", column, types[column], words))
    return tuple(groups)


def read_group(form: Form, name: str, column: str, kind: str, message: str) -> Group:
    """A code can be given a name, as in "1 = Men". In text, the sign is only text."""
    items, names = form.items(name), {}
    if kind != "string":
        parts = [[part.strip() for part in item.partition("=")] for item in items]
        items = [code for code, _, _ in parts]
        names = {form.value(name, code, kind): words for code, _, words in parts if words}
    keys = form.listed(name, kind, message, items)
    return Group(column, tuple(keys), tuple(names.items()))


def _filter(form: Form, n: int, types: dict[str, str]) -> Filter | None:
    column, test, name = _column(form, f"where{n}", types), form.text(f"test{n}"), f"value{n}"
    if column is None:
        return None
    if test not in TESTS:
        form.refuse(f"test{n}", "Choose a condition.")
    if test in ("present", "missing"):
        return Filter(column, test, ())
    kind = "float" if types[column] == "int" else types[column]
    if test == "in":
        return Filter(column, test, tuple(form.listed(name, kind, "List the values to keep.")))
    if not form.text(name):
        form.refuse(name, "Give the value to compare with.")
    return Filter(column, test, (form.value(name, form.text(name), kind),))


# A statistic as SQL. It is built as a tree, so that names and values stay text.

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
    by = [_reference(group.column) for group in statistic.groups]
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
    values = _reference(statistic.column)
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
        return _reference(group.column)
    names: dict[Key, Key] = {key: str(key) for key in group.keys or ()}
    names.update(group.names)
    return exp.Alias(this=_recoded(group.column, names), alias=_name(group.column))


def _recoded(column: str, values: Mapping[Key, Key]) -> exp.Expression:
    cases = [exp.If(this=_value(old), true=_value(new)) for old, new in values.items()]
    return exp.Case(this=_reference(column), ifs=cases)


def _keys(keys: list[list[Key]]) -> exp.Expression:
    rows = [list(map(_value, row)) for row in product(*keys)]
    return exp.Array(expressions=[exp.Tuple(expressions=r) if r[1:] else r[0] for r in rows])


def _condition(each: Filter) -> exp.Expression:
    column, values = _reference(each.column), list(map(_value, each.values))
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


def _reference(name: str) -> exp.Expression:
    return exp.Column(this=_name(name))


def _name(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def _text(node: exp.Expression) -> str:
    return node.sql("duckdb").strip()
