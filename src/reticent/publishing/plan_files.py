"""A plan as it is written in TOML, and the queries that its `for_each` entries stand for."""

import datetime
import math
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Annotated

from pydantic import Field

from reticent.core.errors import InvalidInputError, quoted
from reticent.frontends.declared import Key, Positive, Section

MOST_QUERIES = 5_000


class Rate(Section):
    of: str
    table: str | None = None
    per: str | float
    name: str = "rate"


class Comparison(Section):
    column: str
    first: Key | list[Key]
    second: Key | list[Key]
    query: str | None = None
    """The query that has the second group, if it is another."""


class Entry(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9{][A-Za-z0-9_{}-]{0,63}$")]
    sql: str
    title: str | None = None
    note: str = ""
    weight: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    accuracy: float | None = None
    column: str | None = None
    group_size: Positive | None = None
    rollup: bool = False
    window: Positive = 1
    """In a plan for each period, how many periods it reads, which end with that one."""
    rate: Rate | None = None
    compare: list[Comparison] = Field(default_factory=list)
    for_each: dict[str, object] = Field(default_factory=dict)
    """Each placeholder's values: a list, or a table from value to words. `choices` checks them."""


class Guess(Section):
    """Public guesses at the table's size, for the dry run's forecast."""

    rows: Positive
    shares: dict[str, list[Annotated[float, Field(ge=0, allow_inf_nan=False)]]] = Field(
        default_factory=dict
    )


class PlanBudget(Section):
    epsilon: float | None = None
    delta: float | None = None
    rho: float | None = None
    share: float | None = None


class PlanFile(Section):
    version: Positive = 1
    dataset: str
    title: str = "Report"
    introduction: str = ""
    consistent: bool = False
    nonnegative: bool = False
    sample: bool = False
    """Whether the rows are a sample of the people that the report speaks of."""
    each_period: bool = False
    start: datetime.date | str | None = None
    """The first period to publish."""
    budget: PlanBudget
    guess: Guess | None = None
    query: Annotated[list[Entry], Field(min_length=1)]


@dataclass(frozen=True)
class Choice:
    """One value of a placeholder."""

    value: str | int
    spelling: str
    """As it stands in the name of a query, and so of a file."""
    words: str | None = None

    def __str__(self) -> str:
        return str(self.value) if self.words is None else self.words


Combination = Mapping[str, Choice]

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_WORD = r"[A-Za-z_][A-Za-z0-9_]*"
_PLACEHOLDER = re.compile(rf"\{{({_WORD})\}}")
# A comment, a string, a quoted name, or a bare word that may have placeholders in it.
_SQL_PART = re.compile(rf"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|(?:\w|\{{{_WORD}\}})+""", re.DOTALL)
_LONGEST_SPELLING = 24


def expand(file: PlanFile, columns: Collection[str]) -> list[Entry]:
    """The plan's queries, with one for each combination of a `for_each`.

    `columns` are the dataset's, which are quoted where they fill a placeholder in SQL.
    """
    count = sum(math.prod(map(len, choices(entry).values())) for entry in file.query)
    if count > MOST_QUERIES:
        raise InvalidInputError(
            f"there are {count:,} queries, and a plan may have {MOST_QUERIES:,}.\n"
            "Give for_each fewer values, or divide the queries among several plans."
        )
    entries = [
        _filled(entry, combination, columns)
        for entry in file.query
        for combination in combinations(entry)
    ]
    names = Counter(entry.name.lower() for entry in entries)
    if repeated := sorted(name for name, times in names.items() if times > 1):
        raise InvalidInputError(f"several queries are named {quoted(repeated)}.\nName each once.")
    return entries


def combinations(entry: Entry) -> list[Combination]:
    """The last placeholder changes fastest. An entry without `for_each` has one, which is empty."""
    listed = choices(entry)
    return [dict(zip(listed, chosen, strict=True)) for chosen in product(*listed.values())]


def choices(entry: Entry) -> dict[str, list[Choice]]:
    """The values of each placeholder."""
    named = _PLACEHOLDER.findall(entry.name)
    for placeholder in entry.for_each:
        if not re.fullmatch(_WORD, placeholder):
            raise _mistake(
                entry,
                f"has a placeholder called {quoted([placeholder])}.\n"
                "Call it by letters, digits and _, and start with a letter.",
            )
        if placeholder not in named:
            raise _mistake(
                entry,
                f"has no {{{placeholder}}} in its name, so its queries would share a name.\n"
                f'Add it, as in name = "{entry.name}_{{{placeholder}}}".',
            )
    for placeholder in named:
        if placeholder not in entry.for_each:
            raise _mistake(
                entry,
                f"has {{{placeholder}}} in its name, but no values for it.\n"
                f"List them, as in for_each = {{ {placeholder} = [...] }}.",
            )
    return {placeholder: _choices(entry, placeholder) for placeholder in entry.for_each}


def name_of(template: str, combination: Combination) -> str:
    return fill(template, {key: choice.spelling for key, choice in combination.items()})


def fill(text: str, values: Mapping[str, object]) -> str:
    """Replace these placeholders, and leave all other braces as they are."""
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), text)


def _choices(entry: Entry, placeholder: str) -> list[Choice]:
    given = entry.for_each[placeholder]
    pairs: list[tuple[str | int, str | None]]
    if isinstance(given, list) and all(type(value) in (str, int) for value in given):
        pairs = [(value, None) for value in given]
    elif isinstance(given, dict) and all(isinstance(words, str) for words in given.values()):
        pairs = list(given.items())
    else:
        raise _mistake(
            entry,
            f"has a for_each.{placeholder} of the wrong kind.\nGive a list of text or whole "
            'numbers, or a table from each value to its words, as in { q1 = "I am engaged" }.',
        )
    if not pairs:
        raise _mistake(entry, f"has no values in for_each.{placeholder}.\nList at least one.")
    values = Counter(str(value) for value, _ in pairs)
    if repeated := [value for value, times in values.items() if times > 1]:
        raise _mistake(
            entry, f"repeats {quoted(repeated)} in for_each.{placeholder}.\nList each value once."
        )
    spellings = list(map(_spelling, values))
    uses = Counter(spelling.lower() for spelling in spellings)
    # Values that would be spelled alike, or not at all, are told apart by their places.
    spellings = [
        each if each and uses[each.lower()] == 1 else f"{each}_{place}".lstrip("_")
        for place, each in enumerate(spellings, 1)
    ]
    return [Choice(v, each, words) for (v, words), each in zip(pairs, spellings, strict=True)]


def _spelling(value: str) -> str:
    """A value that can stand in a name is kept. Another is cut down to its letters and digits."""
    if re.fullmatch(r"[A-Za-z0-9_-]+", value):
        return value
    plain = "".join(c for c in unicodedata.normalize("NFKD", value) if not unicodedata.combining(c))
    return "_".join(re.findall(r"[A-Za-z0-9]+", plain))[:_LONGEST_SPELLING].rstrip("_")


def _filled(entry: Entry, combination: Combination, columns: Collection[str]) -> Entry:
    name = name_of(entry.name, combination)
    if not _NAME.fullmatch(name):
        raise _mistake(
            entry,
            f'would be named "{name}".\nA name has at most 64 letters, digits, _ and -, and '
            "starts with a letter or a digit. Change the name so that it does.",
        )
    if sys.platform == "win32" and re.fullmatch("(?i)con|prn|aux|nul|(com|lpt)[0-9]", name):
        raise _mistake(entry, f'would be named "{name}", which Windows reserves.\nRename it.')
    if not combination:
        return entry
    values = {key: choice.value for key, choice in combination.items()}
    rate = entry.rate and entry.rate.replacing(
        **{field: fill(text, values) for field, text in entry.rate if isinstance(text, str)}
    )
    compare = [
        each.replacing(
            column=fill(each.column, values),
            first=_group(each.first, combination),
            second=_group(each.second, combination),
            query=each.query and name_of(each.query, combination),
        )
        for each in entry.compare
    ]
    return entry.replacing(
        name=name,
        sql=_SQL_PART.sub(lambda found: _in_sql(found[0], values, columns), entry.sql),
        title=entry.title and fill(entry.title, combination),
        note=fill(entry.note, combination),
        column=entry.column and fill(entry.column, values),
        rate=rate,
        compare=compare,
        for_each={},
    )


def _group(group: Key | list[Key], combination: Combination) -> object:
    """A placeholder that stands alone gives a number as a number, since keys have types."""
    if isinstance(group, list):
        return [_group(key, combination) for key in group]
    if not isinstance(group, str):
        return group
    if (alone := _PLACEHOLDER.fullmatch(group)) and (choice := combination.get(alone[1])):
        # TOML has no way to write a table's key as a number.
        numbered = choice.words is not None and re.fullmatch(r"0|-?[1-9][0-9]*", str(choice.value))
        return int(choice.value) if numbered else choice.value
    return fill(group, {key: choice.value for key, choice in combination.items()})


def _in_sql(part: str, values: Mapping[str, str | int], columns: Collection[str]) -> str:
    """A value stays inside its quotes. A bare one is a column if one has that name, or else SQL."""
    used = [values[key] for key in _PLACEHOLDER.findall(part) if key in values]
    if not used or part.startswith(("--", "/*")):
        return part
    if (mark := part[0]) in "'\"":
        return fill(part, {key: str(v).replace(mark, 2 * mark) for key, v in values.items()})
    word = fill(part, values)
    if any(value in columns for value in used):
        return '"' + word.replace('"', '""') + '"'
    # Two minus signs in a row would start a comment.
    return f" {word}" if word.startswith("-") else word


def _mistake(entry: Entry, what: str) -> InvalidInputError:
    return InvalidInputError(f'the query "{entry.name}" {what}')
