"""The groups that a statistic is split into, and the conditions on its rows."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, timedelta

from reticent.facade import Key, fold
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.forms import MOST_VALUES, Form, as_typed, parse, written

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
PERIODS = {
    "month": "By month",
    "quarter": "By quarter",
    "year": "By year",
    "week": "By week, from Monday",
    "day": "By day",
    "dates": "By dates that I list",
}
_MOST_RECODED = 200
"""SQL names and orders groups with a CASE, which cannot have many more branches."""


@dataclass(frozen=True)
class Group:
    column: str
    keys: tuple[Key, ...] | None
    """None to choose them privately."""
    names: tuple[tuple[Key, str], ...] = ()
    """What the report calls some of the keys."""
    period: str = ""
    """For dates, what they are grouped by. The keys are then the names of periods."""
    ignores_case: bool = False

    @property
    def typed(self) -> str:
        names = dict(each for each in self.names if not isinstance(each[0], str))
        return as_typed([f"{k} = {names[k]}" if k in names else k for k in self.keys or ()])

    @property
    def title(self) -> str:
        return f"{self.period} of {self.column}" if self.period else self.column

    @property
    def is_long(self) -> bool:
        """Such a list is matched exactly, and the report sorts it and shows its codes."""
        return len(self.keys or self.names) > _MOST_RECODED

    @property
    def twins(self) -> list[str]:
        """Keys that differ only by case are matched exactly, as declared keys are."""
        uses = Counter(map(fold, self.keys or ()))
        return [spelling for spelling, count in uses.items() if count > 1]

    @property
    def matched(self) -> list[Key]:
        """The keys, as the rows' values are compared with them."""
        if not self.ignores_case:
            return list(self.keys or ())
        twins = self.twins
        return [key if fold(key) in twins else fold(key) for key in self.keys or ()]

    @property
    def shown(self) -> list[str]:
        names = dict(self.names)
        return [names.get(key, str(key)) for key in self.keys or ()]


@dataclass(frozen=True)
class Filter:
    column: str
    test: str
    values: tuple[Key, ...]
    names: tuple[tuple[Key, str], ...] = ()
    ignores_case: bool = False
    by_day: bool = False
    """Whether times are compared with dates, so that a date stands for its whole day."""

    def __str__(self) -> str:
        names = dict(self.names)
        words = (written(x) + (f" ({names[x]})" if x in names else "") for x in self.values)
        return f"{self.column} {TESTS[self.test]} {'; '.join(words)}".strip()


def read_group(form: Form, name: str, column: str, kind: str, message: str) -> Group:
    """A code can be given a name, as in "1 = Men". In text, the sign is only text."""
    items, names = form.items(name, kind), {}
    if kind != "string":
        parts = [[part.strip() for part in item.partition("=")] for item in items]
        items = [code for code, _, _ in parts]
        named = [(form.value(name, code, kind), words) for code, _, words in parts if words]
        if len(names := dict(named)) < len(set(named)):
            form.refuse(name, "One code has two names. List each code once.")
    keys = form.listed(name, kind, message, items)
    return Group(column, tuple(keys), tuple(names.items()))


def read_split(form: Form, n: int, column: str, table: DeclaredTable) -> Group:
    """The groups of one of a statistic's grouping columns."""
    kind, period = table.types[column], form.text(f"period{n}")
    is_private = form.text("groups") == "private"
    if kind in ("date", "datetime") and period in PERIODS and period != "dates":
        return Group(column, None if is_private else _periods(form, n, period), period=period)
    if kind == "datetime":
        form.refuse(f"period{n}", "Times are split by day, week, month, quarter or year.")
    if is_private:
        # Where keys are declared, the library takes them, and chooses none.
        declared = table.declared.columns[column].keys
        group = Group(column, tuple(declared) if declared else None)
        return group if (labelled := for_column(group, table)).is_long else labelled
    group = read_group(form, f"keys{n}", column, kind, "List the groups to show.")
    if kind == "date" and group.names:
        words = "A listed date is that one day, so it takes no name. Split by month instead."
        form.refuse(f"keys{n}", words)
    if group.is_long and group.names:
        words = f"At most {_MOST_RECODED} groups can have names. List fewer, or only their codes."
        form.refuse(f"keys{n}", words)
    if is_exact(form):
        return group
    group = group if group.is_long else for_column(group, table)
    check_group(form, f"keys{n}", group, table)
    return group


def check_group(form: Form, name: str, group: Group, table: DeclaredTable) -> None:
    """Each group must be able to hold rows, and to be told from the others in a report."""
    refuse_codes(form, name, group.keys or (), group.column, table)
    for words in (words for words, count in Counter(group.shown).items() if count > 1):
        fix = "Groups are not merged, so give each its own name."
        form.refuse(name, f"Two groups are called “{words}”. {fix}")


def refuse_codes(
    form: Form, name: str, values: Iterable[Key], column: str, table: DeclaredTable
) -> None:
    for value in (value for value in values if table.is_blank(column, value)):
        form.refuse(
            name,
            f"“{written(value)}” stands for no answer in {column}, so it is read as a blank. "
            "Leave it out. A statistic counts blanks with the condition “is missing”.",
        )


def is_exact(form: Form) -> bool:
    """Whether text is to be matched exactly, as in a plan that was paid for in that way."""
    return form.text("case") == "exact"


def for_column(group: Group, table: DeclaredTable) -> Group:
    """With the column's labels, and with text matched whatever its case."""
    if group.keys is not None and table.types[group.column] == "string":
        keys, ignores_case = _respelled(group.keys, group.column, table)
        group = replace(group, keys=keys, ignores_case=ignores_case)
    labels = table.labels.get(group.column, {})
    if group.keys is not None:
        labels = _labels_of(group.keys, group.column, table)
    return replace(group, names=tuple((labels | dict(group.names)).items()))


def _labels_of(keys: Iterable[Key], column: str, table: DeclaredTable) -> dict[Key, str]:
    labels = table.labels.get(column, {})
    any_case = {fold(key): words for key, words in labels.items()}
    return {key: words for key in keys if (words := labels.get(key) or any_case.get(fold(key)))}


def _respelled(
    typed: Iterable[Key], column: str, table: DeclaredTable
) -> tuple[tuple[Key, ...], bool]:
    """Also says whether the query must ignore case. It need not for declared values.

    The reader has respelled those, and a partition is charged only for its own spelling.
    """
    partitions, typed = table.declared.partitions, tuple(typed)
    declared = list(table.declared.columns[column].keys or ())
    if partitions and partitions.column == column:
        declared += partitions.values or ()
    spellings = {fold(key): key for key in declared}
    if not all(fold(key) in spellings for key in typed):
        return typed, True
    return tuple(dict.fromkeys(k if k in declared else spellings[fold(k)] for k in typed)), False


def read_filter(form: Form, suffix: str, column: str, table: DeclaredTable) -> Filter:
    test, name, kind = form.text(f"test{suffix}"), f"value{suffix}", table.types[column]
    if test not in TESTS:
        form.refuse(f"test{suffix}", "Choose a condition.")
        test = "present"
    if test in ("present", "missing"):
        return Filter(column, test, ())
    texts = form.items(name, kind) if test == "in" else [form.text(name)]
    by_day = kind == "datetime" and all(parse(text, "date") for text in texts)
    kind = "date" if by_day else "float" if kind == "int" else kind
    if test == "in":
        values = tuple(form.listed(name, kind, "List the values to keep.", texts))
    else:
        if not form.text(name):
            form.refuse(name, "Give the value to compare with.")
        values = (form.value(name, form.text(name), kind),)
    if test in ("eq", "ne", "in") and not is_exact(form) and name not in form.errors:
        refuse_codes(form, name, values, column, table)
        if table.types[column] == "int" and any(isinstance(x, float) for x in values):
            words = f"{column} holds whole numbers. For several, choose “is one of”, as in 1, 2."
            form.refuse(name, words)
    ignores_case = False
    if kind == "string" and test in ("eq", "ne", "in") and not is_exact(form):
        values, ignores_case = _respelled(values, column, table)
    names = tuple(_labels_of(values, column, table).items())
    return Filter(column, test, values, names, ignores_case, by_day)


# Periods. Their names sort in the order of time.


def period_of(day: date, period: str) -> str:
    if period == "week":
        day -= timedelta(days=day.weekday())
    if period == "quarter":
        return f"{day.year}-Q{(day.month + 2) // 3}"
    return day.isoformat()[: {"year": 4, "month": 7}.get(period, 10)]


def first_day(text: str) -> date | None:
    """Of a year, a quarter, a month or a date."""
    found = re.fullmatch(r"([12]\d{3})(?:[- ]?Q([1-4])|-(\d\d?)(?:-(\d\d?))?)?", text.upper())
    if found is None:
        return None
    month = 3 * int(found[2]) - 2 if found[2] else int(found[3] or 1)
    try:
        return date(int(found[1]), month, int(found[4] or 1))
    except ValueError:
        return None


def _periods(form: Form, n: int, period: str) -> tuple[Key, ...]:
    """Every period that has a day from the first to the last."""
    names = f"from{n}", f"to{n}"
    first, last = days = [first_day(form.text(name)) for name in names]
    for name, day in zip(names, days, strict=True):
        if day is None:
            form.refuse(
                name, "Give a year, a month or a date, such as 2024, 2024-03 or 2024-03-31."
            )
    if first is None or last is None:
        return ()
    text = form.text(names[1]).upper()
    unit = "quarter" if "Q" in text else ("year", "month", "day")[text.count("-")]
    while period_of(last + timedelta(days=1), unit) == period_of(last, unit):
        last += timedelta(days=1)
    if last < first:
        form.refuse(names[1], "The last date cannot be before the first.")
    step = {"year": 365, "quarter": 90, "month": 28, "week": 7}.get(period, 1)
    between = (first + timedelta(days=n) for n in range(0, (last - first).days, step))
    keys = dict.fromkeys(period_of(day, period) for day in (*between, last))
    if len(keys) > MOST_VALUES:
        form.refuse(names[1], f"That is more than {MOST_VALUES:,} {period}s. Use longer periods.")
    return tuple(keys)
