"""One statistic, as its form describes it."""

import hashlib
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Any, cast

from reticent.facade import Key
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.forms import Form, written
from reticent_wizard.groups import (
    Filter,
    Group,
    check_group,
    for_column,
    is_exact,
    read_filter,
    read_group,
    read_split,
)

KINDS = {
    "count": ("Count", "How many rows there are"),
    "people": ("People", "How many different people"),
    "histogram": ("Histogram", "How many fall in each band"),
    "mean": ("Average", "The mean of a column"),
    "sum": ("Total", "The sum of a column"),
    "median": ("Median", "The middle value"),
    "quantiles": ("Percentiles", "Such as the quartiles"),
    "rate": ("Rate", "What per cent meet a condition"),
    "battery": ("Many questions", "All with the same answers"),
}
GROUPS, FILTERS = 2, 4
_MOST_CELLS, _MOST_QUESTIONS, _MOST_ANSWERS = 1000, 100, 12
_NUMBERS = "int", "float"
_SHARES = {
    "passing": "the conditions keep",
    "answered": "have an answer",
    "smallest": "are in the smallest group",
}


@dataclass(frozen=True)
class Weighting:
    column: str
    most: float
    typical: float
    """The user's guess at the average weight."""


@dataclass(frozen=True)
class Guesses:
    """What the user could say in public of the rows, for the forecast."""

    passing: float
    """The share of rows that pass the filters."""
    answered: float
    """The share of those that have a value to use."""
    smallest: float | None
    """The share of those in the smallest group that matters, unless the groups are even."""
    typical: float | None
    """The size of a usual value."""


@dataclass(frozen=True)
class Statistic:
    kind: str
    column: str
    groups: tuple[Group, ...]
    filters: tuple[Filter, ...]
    guesses: Guesses
    named: str
    weighting: Weighting | None = None
    bounds: tuple[float, float] | None = None
    """None to choose them privately, where the kind has any."""
    cuts: tuple[float, ...] = ()
    percents: tuple[float, ...] = ()
    condition: Filter | None = None
    """What a rate counts."""
    questions: tuple[str, ...] = ()
    """The columns of a battery. It is a mean of each, or a count of each one's `answers`."""
    answers: Group | None = None
    is_exact: bool = False
    zones: tuple[str, ...] = ()
    """Those in which its times are split and compared."""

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
    def bands(self) -> list[str]:
        """Their names are part of the question, so an exact repeat has no thousands marks."""
        if not (cuts := list(map(str if self.is_exact else written, self.cuts))):
            return []
        between = (f"{low} to under {high}" for low, high in pairwise(cuts))
        return [f"under {cuts[0]}", *between, f"{cuts[-1]} or more"]

    @property
    def columns(self) -> list[str]:
        """All that it reads."""
        parts = (*self.groups, *self.filters, self.weighting)
        names = self.column, *self.questions, *(part.column for part in parts if part)
        return list(dict.fromkeys(filter(None, names)))

    @property
    def members(self) -> list["Statistic"]:
        return [self.of(question) for question in self.questions] or [self]

    def of(self, question: str) -> "Statistic":
        """A battery's statistic for one of its columns."""
        answers = (replace(self.answers, column=question),) if self.answers else ()
        groups = *self.groups, *answers
        return replace(self, column=question, groups=groups, questions=(), answers=None)

    @property
    def title(self) -> str:
        return self.named or self.titled(f"{len(self.questions)} questions")

    def titled(self, questions: str) -> str:
        """The heading that is made for it. That of a battery speaks of these `questions`."""
        subject = f"{KINDS[self.kind][0]} of {questions if self.questions else self.column}"
        if self.answers:
            subject = f"Answers to {questions}"
        elif self.condition:
            subject = f"Per cent where {self.condition}"
        elif self.kind in ("count", "people"):
            subject = "Count" if self.kind == "count" else "Number of people"
        by = " and ".join(group.title for group in self.groups)
        subject += "," * bool(by and self.condition)
        return subject + f" by {by}" * bool(by) + ", weighted" * bool(self.weighting)

    @property
    def summary(self) -> str:
        if self.is_count or self.condition:
            return self.note
        if self.bounds is None:
            return f"The range of values is chosen privately. {self.note}"
        low, high = map(written, self.bounds)
        return f"Values are held between {low} and {high}. {self.note}"

    @property
    def note(self) -> str:
        """What the report says of it. The library itself states the range."""
        sentences = []
        if self.filters:
            sentences.append(f"Only rows where {' and '.join(map(str, self.filters))}.")
        if self.condition:
            sentences.append(self.rate_in_words)
        if self.weighting:
            sentences.append(f"Rows are weighted by {self.weighting.column}.")
        if any(group.period == "week" for group in self.groups):
            sentences.append("Each week is named by its Monday.")
        if self.zones:
            sentences.append(self.zones_in_words)
        if self.chooses_keys:
            sentences.append("Groups are found privately, and small ones are left out.")
        return " ".join(sentences)

    @property
    def zones_in_words(self) -> str:
        return f"Days and times are those of {' and '.join(self.zones)}."

    @property
    def rate_in_words(self) -> str:
        counts_blanks = self.condition and self.condition.test in ("present", "missing")
        among = "all rows" if counts_blanks else f"the rows with an answer in {self.column}"
        return f"Of {among}, the per cent where {self.condition}."


def kinds_for(table: DeclaredTable) -> dict[str, tuple[str, str]]:
    return {k: v for k, v in KINDS.items() if k != "people" or table.declared.unit.identifier}


def columns_for(table: DeclaredTable) -> dict[str, str]:
    """Each with its type. An identifier is no subject for a statistic."""
    return {n: kind for n, kind in table.types.items() if n != table.declared.unit.identifier}


def tick_for(column: str) -> str:
    """The name of the field that puts a column in a battery. Its value is the column's name."""
    return "ask-" + hashlib.sha256(column.encode()).hexdigest()[:10]


def read_statistic(form: Form, table: DeclaredTable) -> Statistic:
    if (kind := form.text("kind")) not in kinds_for(table):
        form.refuse("kind", "Choose what to work out.")
        kind = "count"
    conditions = ((n, _column(form, f"where{n}", table)) for n in range(FILTERS))
    filters = tuple(read_filter(form, str(n), column, table) for n, column in conditions if column)
    groups = _groups(form, table)
    statistic = Statistic(
        kind,
        (table.declared.unit.identifier or "") * (kind == "people"),
        groups,
        filters,
        _guesses(form, kind, bool(filters), bool(groups)),
        " ".join(form.text("title").split())[:200],
        None if kind == "people" else _weighting(form, table),
        is_exact=is_exact(form),
    )
    if kind == "battery":
        statistic = _battery(statistic, form, table)
    elif kind == "rate":
        statistic = _rate(statistic, form, table)
    elif kind not in ("count", "people"):
        statistic = _of_numbers(statistic, form, table)
    if statistic.members[0].cells > _MOST_CELLS:
        form.refuse("by0", f"This makes more than {_MOST_CELLS:,} results. Use fewer groups.")
    zones = (getattr(t, "time_zone", None) for n, t in table.schema if n in statistic.columns)
    return replace(statistic, zones=tuple(dict.fromkeys(filter(None, zones))))


def _of_numbers(statistic: Statistic, form: Form, table: DeclaredTable) -> Statistic:
    column = _column(form, "column", table)
    if table.types.get(column) not in _NUMBERS:
        form.refuse("column", "Choose a column of numbers.")
    statistic = replace(statistic, column=column)
    if statistic.kind == "histogram":
        items = form.items("cuts", table.types.get(column, "float"))
        words = "Say where the bands start, such as 18, 30, 50."
        return replace(statistic, cuts=_numbers(form, "cuts", items, words, 50))
    if form.text("range") != "private":
        statistic = _bounded(statistic, form)
    elif statistic.weighting:
        form.refuse("range", "A weighted statistic needs a range that you give.")
    if statistic.kind != "quantiles":
        return statistic
    words = "List the percentiles, such as 25, 50, 75."
    percents = _numbers(form, "percents", form.items("percents", "float"), words, 20)
    if not all(0 < percent < 100 for percent in percents):
        form.refuse("percents", "Each percentile must be above 0 and below 100.")
    elif all(percent < 1 for percent in percents):
        form.refuse("percents", "Give these in per cent, such as 25 for the lowest quarter.")
    return replace(statistic, percents=percents)


def _bounded(statistic: Statistic, form: Form, suffix: str = "") -> Statistic:
    low, high = cast(tuple[float, float], read_bounds(form, suffix))
    typical = statistic.guesses.typical
    if typical is not None and not low <= typical <= high and not form.errors:
        form.refuse("typical", "A usual value must be within the range.")
    return replace(statistic, bounds=(low, high))


def _rate(statistic: Statistic, form: Form, table: DeclaredTable) -> Statistic:
    if not (column := _column(form, "where-rate", table)):
        form.refuse("where-rate", "Choose the column that the rate is about.")
        return statistic
    condition = read_filter(form, "-rate", column, table)
    return replace(statistic, column=column, condition=condition, bounds=(0, 100))


def _battery(statistic: Statistic, form: Form, table: DeclaredTable) -> Statistic:
    ticks = [name for name in form.values if name.startswith("ask-")]
    questions = tuple(name for name in columns_for(table) if tick_for(name) in ticks)
    kinds = {"number" if (k := table.types[name]) in _NUMBERS else k for name in questions}
    for name in sorted({*ticks} - {*map(tick_for, questions)}):
        form.refuse("questions", f"This file has no column “{form.text(name)}”.")
    if not 2 <= len(questions) <= _MOST_QUESTIONS:
        form.refuse("questions", f"Tick at least two columns, and at most {_MOST_QUESTIONS}.")
    elif len(kinds) > 1 or kinds & {"date", "datetime"}:
        form.refuse("questions", "Tick columns that are all numbers, all text, or all yes or no.")
    elif {*questions} & {group.column for group in statistic.groups}:
        form.refuse("questions", "A question cannot also be a column to split by.")
    elif statistic.chooses_keys:
        form.refuse("groups", "For many questions, list the groups.")
    if "questions" in form.errors:
        return statistic
    statistic = replace(statistic, column=questions[0], questions=questions)
    if form.text("show") == "mean":
        if kinds != {"number"}:
            form.refuse("show", "Only columns of numbers have an average.")
        return _bounded(replace(statistic, kind="mean"), form, "-battery")
    kind = table.types[questions[0]]
    answers = read_group(form, "answers", questions[0], kind, "List the possible answers.")
    if len(answers.keys or ()) > _MOST_ANSWERS:
        form.refuse("answers", f"List at most {_MOST_ANSWERS} answers, or show the averages.")
    # What is declared or labelled for one question need not hold for the others.
    each = {replace(for_column(replace(answers, column=q), table), column="") for q in questions}
    answers = each.pop() if len(each) == 1 else replace(answers, ignores_case=kind == "string")
    for question in questions:
        check_group(form, "answers", replace(answers, column=question), table)
    return replace(statistic, kind="count", answers=answers)


def _weighting(form: Form, table: DeclaredTable) -> Weighting | None:
    if not (column := _column(form, "weight", table)):
        return None
    if table.types[column] not in _NUMBERS:
        form.refuse("weight", "Choose a column of numbers.")
    most = form.number("weight_most", "Give the largest weight, above 0.", 1e-9, 1e12)
    words = "Give the average weight, above 0 and no more than the largest."
    return Weighting(column, most, form.number("weight_typical", words, 1e-9, most))


def _guesses(form: Form, kind: str, is_filtered: bool, is_split: bool) -> Guesses:
    def share(name: str) -> float:
        words = f"Guess what per cent of the rows {_SHARES[name]}: above 0, and up to 100."
        return form.number(name, words, 1e-6, 100) / 100

    name, least, most = "typical", -1e300, 1e300
    has_typical = kind in ("mean", "sum") and form.text("range") != "private"
    if kind == "rate":
        has_typical, name, least, most = True, "typical-rate", 0, 100
    return Guesses(
        share("passing") if is_filtered else 1,
        share("answered") if "answered" in form.values and kind not in ("count", "people") else 1,
        share("smallest") if is_split and form.text("smallest") else None,
        form.number(name, "Give a possible value, or leave this empty.", least, most)
        if has_typical and form.text(name)
        else None,
    )


def _numbers(form: Form, name: str, items: list[str], words: str, most: int) -> tuple[float, ...]:
    numbers = sorted(cast(list[float], form.listed(name, "float", words, items)))
    if len(numbers) > most:
        form.refuse(name, f"List at most {most} numbers.")
    return tuple(numbers)


def read_bounds(form: Form, suffix: str = "", kind: str = "float") -> tuple[Key, Key]:
    def end(name: str, which: str) -> Any:
        words = f"Give the {which} value that makes sense"
        if kind in _NUMBERS:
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


def _column(form: Form, name: str, table: DeclaredTable) -> str:
    """Empty if none is chosen, or if the file lacks it."""
    types = columns_for(table)
    column = form.column(name, types)
    if column and column not in types:
        form.refuse(name, f"This file has no column “{column}”.")
    return column if column in types else ""


def _groups(form: Form, table: DeclaredTable) -> tuple[Group, ...]:
    groups: list[Group] = []
    for n in range(GROUPS):
        if column := _column(form, f"by{n}", table):
            if any(group.column == column for group in groups):
                form.refuse(f"by{n}", "Choose two different columns.")
            groups.append(read_split(form, n, column, table))
    return tuple(groups)
