"""The most work that a reading can take, whatever the rows, from public facts alone.

An analyst who can make one row slow or large learns whether it is there. So each step has a bound
on its time for one row, on how long its texts are, and on how many rows it makes of one. A plan
with a step that has no such bound is refused. Times are in nanoseconds on one core, with a margin
over the worst that benchmarks/service.py finds.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from reticent.core.errors import InvalidInputError
from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import Call, Column, Expr, Literal, columns_of
from reticent.core.plan.types import DataType, Kind, Schema
from reticent.core.totals import Clipped, Distinct, Histogram, Marginal, Need, Norms, RowTotal

MOST_COPIES = 64
"""Of one row, by joins, unions and reshaping together."""
MOST_GROWTH = 4096
"""The characters by which a text may outgrow four times the longest cell."""
MOST_PATTERN = 400

_CALL, _CAST, _BOUND_CALL = 10, 300, 120
_SLOW_CALLS = {
    **dict.fromkeys(("multiply", "floor_divide", "modulo", "exp", "log", "log1p", "round"), 60),
    **dict.fromkeys(("is_in", "bin", "lookup", "replace", "date_part", "truncate"), 100),
    **dict.fromkeys(("power", "make_datetime", "add_calendar", "to_local", "from_local"), 500),
    "parse_datetime": 1000,
}
_TEXT_CALL, _CHARACTER, _SLOW_CHARACTER, _PATTERN_CHARACTER = 50, 1, 20, 15
_READ_ONE_BY_ONE = {"lowercase", "uppercase", "strip", "split", "list_join", "replace_text"}
_READ_ONE_BY_ONE |= {"list_contains", "parse_datetime"}
_GROUPING, _TOTAL, _TRUNCATING, _SORTING, _DRAW, _SCORE = 250, 50, 150, 1000, 3000, 100


@dataclass(frozen=True)
class Text:
    """Bounds in characters: on any one cell, and on the total over the ceiling on rows."""

    longest: float = 0
    mean: float = 0

    def __add__(self, other: "Text") -> "Text":
        return Text(self.longest + other.longest, self.mean + other.mean)

    def __mul__(self, factor: float) -> "Text":
        return Text(self.longest * factor, self.mean * factor)

    @property
    def spread(self) -> "Text":
        """Once a cell may be copied to other rows, each may be the longest."""
        return Text(self.longest, self.longest)


@dataclass(frozen=True)
class Ceilings:
    """What a curator has made public of a table's size."""

    rows: int
    schema: Schema
    texts: Mapping[str, Text]
    public: Sequence[plan.Public]
    """The only tables that may be joined."""
    cells: int
    """The most noisy values of one release."""
    scan: float = 0
    """The time to fetch one row, where the table is not in memory."""
    backtracks: bool = False
    """Whether the engine may take exponential time over a pattern."""


@dataclass(frozen=True)
class Load:
    """What a job asks of an engine. With no query, it reads no row."""

    query: plan.Aggregate | None = None
    stages: Sequence[Sequence[Need]] = ()
    groups: int = 1
    """How many are listed."""
    threshold: float | None = None
    """Where they are chosen instead, about how many rows each needs."""


def seconds_for(load: Load, ceilings: Ceilings) -> float:
    """Refuse a load that has no bound. Every row may be in a group of its own, or in just one."""
    if (query := load.query) is None:
        return 0
    rows = _rows(query.table, ceilings)
    if query.keys is not None:
        _require_plain(query.keys)
    (keys, by), (inputs, values) = (_fields(x, rows, ceilings) for x in (query.by, query.inputs))
    grouping = _hashing(by) if query.by else 0
    one_pass = rows.time + rows.copies * (keys + inputs + grouping)
    time = draws = scores = 0.0
    for needs in (dict.fromkeys(each) for each in load.stages):
        apart = {_pass_of(need) for need in needs if not isinstance(need, RowTotal)}
        time += one_pass * (len(apart) + any(isinstance(need, RowTotal) for need in needs))
        time += rows.copies * sum(_time_of(need, _hashing(values)) for need in needs)
        draws += sum(not isinstance(need, Marginal) for need in needs) or 1
        scores += sum(map(_bins_of, needs))
    size, groups = ceilings.rows * rows.copies, load.groups
    if groups * max(len(query.statistics), 1) > ceilings.cells:
        raise InvalidInputError(
            f"This query has {groups:,} groups, and the service gives at most {ceilings.cells:,} "
            "values at once.\nGroup by fewer columns, or list fewer keys."
        )
    if load.threshold is not None:
        time, groups = time + rows.copies * _SORTING, math.ceil(size / max(load.threshold, 1))
    return (ceilings.rows * time + groups * (draws * _DRAW + scores * _SCORE)) / 1e9


def _pass_of(need: Need) -> object:
    return need.vector if isinstance(need, Clipped | Norms) else need


def _time_of(need: Need, hashing: float) -> float:
    if isinstance(need, Clipped | Norms):
        return hashing + _TOTAL * len(need.vector.coordinates)
    if isinstance(need, Histogram):
        return _GROUPING
    return 2 * hashing if isinstance(need, Distinct) else _TOTAL


def _bins_of(need: Need) -> int:
    if not isinstance(need, Histogram):
        return 0
    return len(need.bins) if isinstance(need.bins, tuple) else min(need.bins.steps, 2000)


@dataclass(frozen=True)
class _Rows:
    texts: Mapping[str, Text]
    copies: int = 1
    time: float = 0
    """For each row of the private table."""

    def taking(self, time: float) -> "_Rows":
        return replace(self, time=self.time + self.copies * time)

    def times(self, copies: int, texts: Mapping[str, Text]) -> "_Rows":
        if self.copies * copies > MOST_COPIES:
            raise InvalidInputError(
                f"This query can make {self.copies * copies:,} rows of one, and the service "
                f"allows {MOST_COPIES}.\nJoin on columns that tell the public table's rows apart, "
                "or make fewer rows of each."
            )
        wider = replace(self, texts={**self.texts, **texts}, copies=self.copies * copies)
        return wider.taking(_CALL * len(wider.texts))


def _rows(step: plan.Table, ceilings: Ceilings) -> _Rows:
    if isinstance(step, plan.Scan):
        texts = {n: ceilings.texts.get(n) or _of_type(t) for n, t in ceilings.schema.items()}
        return _Rows(texts, time=ceilings.scan + _CALL)
    if isinstance(step, plan.Union):
        left, right = _rows(step.left, ceilings), _rows(step.right, ceilings)
        both = {name: text + right.texts[name] for name, text in left.texts.items()}
        return _Rows({}, time=left.time + right.time).times(left.copies + right.copies, both)
    if isinstance(step, plan.Join):
        return _joined(step, _rows(step.left, ceilings), ceilings)
    if not isinstance(step, _BOUNDED):
        raise _unbounded(step)
    rows = _rows(step.table, ceilings)
    time, made = _fields(plan.fields_of(step), rows, ceilings)
    rows = rows.taking(time)
    match step:
        case plan.Filter():
            return rows.taking(_CALL)
        case plan.Project(_, fields):
            return replace(rows, texts={x.name: t for x, t in zip(fields, made, strict=True)})
        case plan.TruncateRows(identifier=person) | plan.TruncateGroups(identifier=person):
            keys, is_sorted = [rows.texts[person], *made], not isinstance(step.keep, str)
            ranking = sum(_TRUNCATING + 3 * _SLOW_CHARACTER * each.mean for each in keys)
            return rows.taking(_sorting(keys) if is_sorted else ranking)
        case plan.PerPerson(_, by, summaries):
            names = [*(each.name for each in by), *(each.name for each in summaries)]
            sorts = sum(each.function in ("median", "n_unique") for each in summaries)
            time = _hashing(made) + _GROUPING * len(summaries) + sorts * _sorting(made)
            return replace(rows, texts=dict(zip(names, made, strict=True))).taking(time)
        case plan.Window(columns=columns):
            inputs = made[len(made) - len(columns) :]
            added = {x.name: text.spread for x, text in zip(columns, inputs, strict=True)}
            reach = sum(abs(x.start or 0) + abs(x.end or 0) for x in columns)
            time = _sorting([*made, *rows.texts.values()]) + _CALL * reach
            return rows.times(1, added).taking(time + _SORTING * len(columns))
        case plan.Repeat(_, name, labels):
            return rows.times(len(labels), {name: _of_type(step.dtype)})
        case plan.Explode(_, items, limit):
            return rows.times(limit or math.ceil(made[0].longest) + 1, {items.name: made[0]})


_BOUNDED = (
    *(plan.Filter, plan.Project, plan.TruncateRows, plan.TruncateGroups),
    *(plan.PerPerson, plan.Window, plan.Repeat, plan.Explode),
)


def _joined(join: plan.Join, rows: _Rows, ceilings: Ceilings) -> _Rows:
    """A list of keys that adds no column and no row is only a filter, so anyone may supply one."""
    right, keys = join.right, tuple(name for _, name in join.on)
    if not isinstance(right, plan.Public):
        raise InvalidInputError(
            "The service joins only the curator's public tables, and this joins private rows.\n"
            "Use GROUP BY the identifier, or a window that is partitioned by it."
        )
    rows = rows.taking(_hashing(rows.texts[name] for name, _ in join.on) + _CALL)
    if join.how in ("semi", "anti"):
        return rows
    matches = max(right.most_with_one_key(keys, join.nulls_equal), 1)
    places = {name: i for i, (name, _) in enumerate(right.columns) if name not in keys}
    columns = [right.rows.to_series(i) for i in places.values()]
    own = [x for x, (name, _) in zip(right.rows, right.columns, strict=True) if name in keys]
    added = [column for column in columns if not any(map(column.equals, own))]

    def holds(table: plan.Public) -> bool:
        known = [set(column.cast(str)) for column in table.rows if not column.dtype.is_nested()]
        if right.rows.height > table.rows.height or any(x.dtype.is_nested() for x in added):
            return False
        return all(any(set(column.cast(str)) <= each for each in known) for column in added)

    if (added or matches > 1) and not any(map(holds, ceilings.public)):
        raise InvalidInputError(
            "The service joins only the curator's public tables, with their columns as they are.\n"
            "Join one of those and compute from it afterwards, or write the mapping with CASE."
        )
    texts = (_of_constants(column.cast(str).to_list()) for column in columns)
    return rows.times(matches, dict(zip(places, texts, strict=True)))


def _require_plain(keys: plan.Table) -> None:
    for step in plan.steps_of(keys):
        if isinstance(step, plan.Scan | plan.Apply):
            raise _unbounded(step)


def _fields(
    fields: Iterable[plan.Field], rows: _Rows, ceilings: Ceilings
) -> tuple[float, list[Text]]:
    found = [_expression(each.expr, rows.texts, ceilings) for each in fields]
    return sum(time for time, _, _ in found), [text for _, text, _ in found]


def _expression(expr: Expr, texts: Mapping[str, Text], most: Ceilings) -> tuple[float, Text, int]:
    """Its time, its text and its depth. Every branch counts, since an engine may take them all."""
    if isinstance(expr, Column):
        return 0, texts[expr.name], 0
    if isinstance(expr, Literal):
        return 0, _of_constants([expr.value]), 0
    times, args, depths = zip(*(_expression(x, texts, most) for x in expr.args), strict=True)
    read, depth = sum(args, Text()), 1 + max(depths)
    if not _is_bounded(read):
        raise _no_length()
    text = _result(expr, args)
    if text.longest > 4 * max((x.longest for x in most.texts.values()), default=0) + MOST_GROWTH:
        raise InvalidInputError(
            f"This query can grow a text to {text.longest:,.0f} characters, which the service "
            "does not allow.\nReplace or join texts fewer times, or cut them first with LEFT."
        )
    time: float = _SLOW_CALLS.get(expr.op, _CALL) * max(len(args) - 1, 1)
    if read.longest or text.longest:
        each = _SLOW_CHARACTER if expr.op in _READ_ONE_BY_ONE else _CHARACTER
        time += _TEXT_CALL + _CAST * (expr.op == "cast") + each * (read.mean + text.mean)
        time += _search(expr, read, most) * read.mean
    # An engine repeats the inner calls of a rule that names them twice, until it binds them.
    time += min(sum(times), _BOUND_CALL * len(args)) * (depth > 1 and bool(columns_of(expr)))
    return sum(times) + time, text, depth


def _search(call: Call, read: Text, ceilings: Ceilings) -> float:
    """The time for each character. Finding every match may start again after each."""
    match call.op, call.options:
        case "strip", (str(characters), *_):
            return len(characters)
        case ("contains" | "replace_text", (str(pattern), True, *_)) | (
            "extract",
            (str(pattern), *_),
        ):
            # A count inside a comment, or split by one, is not between its own braces.
            counted = pattern if "#" in pattern else "".join(re.findall(r"\{[^}]*\}", pattern))
            counts = (int(x[-9:]) + len(x[:-9]) * 10**9 for x in re.findall("[0-9]+", counted))
            size = len(pattern) * math.prod(max(count, 1) for count in counts)
            if size > MOST_PATTERN or ceilings.backtracks:
                raise InvalidInputError(
                    f"The service does not allow the work of the pattern {pattern!r:.80}.\n"
                    "Write a shorter one, with smaller counts in braces, or search for plain text."
                )
            restarts = read.longest if call.op == "replace_text" and call.options[3] else 1
            # Groups and word boundaries keep an engine from its quickest way of searching.
            slowness = 1 + pattern.count("(") / 4 + 3 * bool(re.search(r"\\[bB<>]", pattern))
            return _PATTERN_CHARACTER * size * slowness * restarts
    return 0


def _result(call: Call, args: Sequence[Text]) -> Text:
    dtype, first, joined = call.options[-1], args[0], sum(args, Text())
    assert isinstance(dtype, DataType)
    if dtype.levels is not None or (dtype.item or dtype).kind is not Kind.STRING:
        return _of_type(dtype.item or dtype)
    extra = _of_constants(_texts_in(call.options[:-2]))
    match call.op, call.args[-1], call.options:
        case "slice" | "head" | "tail", Literal(int(count)), _ if count >= 0:
            return Text(min(first.longest, count), min(first.mean, count))
        case "slice" | "head" | "tail" | "strip" | "extract" | "split" | "list_get", _, _:
            return first
        case "lowercase" | "uppercase", _, _:
            return first * 3
        case "cast", _, _:
            return first + Text(40, 40)
        case "concat", _, _:
            return joined + extra * len(args)
        case "list_join", _, _:
            return first * (1 + extra.longest)
        case "replace_text", _, (str(pattern), is_regex, str(new), every, *_):
            size, copies = len(new), new.count("$") if is_regex else 0
            places = 1 if is_regex else max(len(pattern), 1)
            added = size - (0 if is_regex else len(pattern))
            return first * (1 + copies + bool(every) * max(added, 0) / places) + Text(size, size)
    return Text(max(x.longest for x in (*args, extra)), joined.mean + extra.mean)


def _texts_in(options: Iterable[object]) -> list[object]:
    return [x for each in options for x in (_texts_in(each) if isinstance(each, tuple) else [each])]


def _of_constants(values: Iterable[object]) -> Text:
    longest = max((len(each) for each in values if isinstance(each, str)), default=0)
    return Text(longest, longest)


def _of_type(dtype: DataType) -> Text:
    is_open = dtype.kind in (Kind.STRING, Kind.LIST)
    return Text(math.inf, math.inf) if is_open else _of_constants(dtype.levels or ())


def _is_bounded(text: Text) -> bool:
    return text.longest < math.inf


def _hashing(texts: Iterable[Text]) -> float:
    listed = list(texts)
    if not all(map(_is_bounded, listed)):
        raise _no_length()
    return _GROUPING + sum(2 * _CALL + _SLOW_CHARACTER * text.mean for text in listed)


def _sorting(texts: Sequence[Text]) -> float:
    """A text is compared with about twenty others, each time up to the shorter one's end."""
    return _hashing(texts) + sum(_SORTING + _SLOW_CHARACTER * x.mean for x in texts)


def _no_length() -> InvalidInputError:
    return InvalidInputError(
        "This query reads a column of lists, whose size nothing limits.\nLeave that column out."
    )


def _unbounded(step: plan.Table) -> InvalidInputError:
    return InvalidInputError(
        f"The service cannot bound the work of the step {type(step).__name__}.\n"
        "Build the query with dp.connect, or in SQL."
    )
