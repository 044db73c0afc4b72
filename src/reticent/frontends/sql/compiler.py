"""The outermost SELECT, which is the one that is released, and the limits that it needs.

This only picks steps. The analysis of the finished plan decides what they guarantee.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.mechanisms.registry import REGISTRY
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Column, Expr
from reticent.core.plan.statistics import Clip, Stat, Statistic
from reticent.core.plan.tables import Aggregate, Product, Table
from reticent.core.plan.types import FLOAT, INT, DataType, Kind
from reticent.core.stability.queries import Shape, analyse
from reticent.frontends.frame import Frame, Hints, Named, Wanted
from reticent.frontends.sql.calls import private, read_call
from reticent.frontends.sql.joining import join_on_values
from reticent.frontends.sql.keys import known_keys, listed_keys
from reticent.frontends.sql.parsing import Statement, parse_statement, unused
from reticent.frontends.sql.presenting import presentation
from reticent.frontends.sql.quotients import Quotient, quotients_in
from reticent.frontends.sql.relations import known_of
from reticent.frontends.sql.selects import Groups, Key, Select
from reticent.frontends.sql.sources import declared_tables, groups_by_person, open_select
from reticent.frontends.sql_adapter.site import PlacedError, pointing_at, refusal, too_complex
from reticent.frontends.workloads.members import Wording
from reticent.postprocess.shown import Presentation, grouping_column

Compiled = tuple[Frame, Aggregate, Presentation, Wording]


@dataclass(frozen=True)
class Request:
    by: Sequence[Named]
    statistics: Sequence[Wanted]
    keys: Sequence[Frame]
    """Public tables, whose product is the listed keys."""

    def on(self, frame: Frame, clip: Clip | None = None) -> Aggregate:
        tables: list[Table] = [each.table for each in self.keys]
        keys = reduce(Product, tables) if tables else None
        return frame.aggregate(self.by, self.statistics, keys, clip)

    def shape(self, frame: Frame) -> Shape:
        return analyse(self.on(frame), frame.catalog)


def limited(frame: Frame, request: Request, hints: Hints) -> tuple[Frame, Aggregate]:
    by = request.by
    if frame.identifier is None or _is_bounded(request.shape(frame)):
        return frame, request.on(frame)
    if by and hints.max_groups:
        frame = _within_keys(frame, request).truncate_groups(hints.max_groups, by)
    if hints.max_rows:
        frame = frame.truncate_rows(hints.max_rows, by)
    shape = request.shape(frame)
    if _is_bounded(shape):
        return frame, request.on(frame)
    unclippable = [each.name for each in shape.query.statistics if not _can_clip(each, shape)]
    if not unclippable:
        return frame, request.on(frame, Clip())

    _refuse_mixture(shape, unclippable)
    if hints.max_rows:
        frame = frame.truncate_groups(1, by)
    elif by and hints.max_groups:
        frame = frame.truncate_rows(1, by)
    else:
        frame = _within_keys(frame, request).truncate_rows(1, [])
    return frame, request.on(frame)


def _can_clip(statistic: Statistic, shape: Shape) -> bool:
    return REGISTRY[statistic.kind].clippable or shape.counts_people(statistic)


def _is_bounded(shape: Shape) -> bool:
    # Whether a bound exists does not depend on how many public keys there are.
    keys = None if shape.by and shape.keys.table is None else 1
    if all(shape.counts_people(each) for each in shape.query.statistics):
        return shape.stability.contribution_of_people(shape.by, keys) is not None
    return shape.stability.contribution(shape.by, keys) is not None


def _refuse_mixture(shape: Shape, unclippable: list[str]) -> None:
    """One row of each person leaves only the count of all people as it was."""
    harmed = [
        each.name
        for each in shape.query.statistics
        if each.name not in unclippable and (shape.by or not shape.counts_people(each))
    ]
    if harmed:
        raise InvalidInputError(
            f"Without declared limits, {quoted(unclippable)} would keep a sample of each "
            f"person's rows, which would distort {quoted(harmed)}.\n"
            "Ask for them in separate queries, set max_rows and max_groups in the declaration, "
            "or first GROUP BY the identifier in a subquery."
        )


def _within_keys(frame: Frame, request: Request) -> Frame:
    """Drop the rows of unlisted keys, so that no person's allowance is spent on them."""
    values = dict(request.by)
    for keys in request.keys:
        pairs: list[tuple[Expr, Expr]] = [(values[name], Column(name)) for name in keys.schema]
        frame = join_on_values(frame, keys, pairs, "semi", nulls_equal=True)
    return frame


def compile_sql(text: str, catalog: Catalog, hints: Hints) -> Compiled:
    """The rows that are aggregated, the plan, and how to show its release. It reads no row."""
    try:
        statement = parse_statement(text)
        with pointing_at(statement.select):
            return _compile(statement, catalog, hints)
    except RecursionError:
        raise explained(too_complex(), text, None) from None
    except InvalidInputError as error:
        start = error.start if isinstance(error, PlacedError) else None
        raise explained(error, text, start) from None


def _compile(statement: Statement, catalog: Catalog, hints: Hints) -> Compiled:
    tables = declared_tables(catalog, hints)
    select, tables = open_select(statement.select, tables, "order limit offset")
    keys = select.keys()
    _refuse_rows(select, keys)
    apart = _statistics(select, keys, ())
    if statement.keys is None:
        listed = known_keys(keys, select.rows)
    else:
        listed = [listed_keys(statement.keys, keys, tables)]
    compiled = partial(_compiled, select, keys, listed, statement.keys is None, hints)
    frame, query, shown, wording = compiled(*apart)
    having = [] if select.having is None else [select.having]
    outermost = [*(item.node for item in select.items), *having, *select.order]
    # A ratio cannot scale people down, so where they are clipped its two totals stay apart.
    if not query.clip and (quotients := _worthwhile(select, quotients_in(outermost, select.rows))):
        whole = compiled(*_statistics(select, keys, quotients))
        return *whole[:3], replace(whole[3], apart=(query, shown))
    return frame, query, shown, wording


def _worthwhile(select: Select, quotients: Iterable[Quotient]) -> list[Quotient]:
    """They are measured as ratios if that takes no more statistics, and so no more shares."""
    found = list(quotients)
    before, after = (len(_statistics(select, (), each)[0]) for each in ((), found))
    return found if after <= before else []


def _compiled(
    select: Select,
    keys: list[Key],
    listed: Sequence[Frame],
    declared: bool,
    hints: Hints,
    statistics: list[Wanted],
    names: Mapping[int, str],
) -> Compiled:
    catalog = select.rows.frame.catalog
    request = Request([(key.name, key.value.expr) for key in keys], statistics, listed)
    frame, query = limited(select.rows.frame, request, hints)
    sets, is_limited = select.sets(keys), query.clip or frame is not select.rows.frame
    known = {key.name: known_of(key.value.expr, select.rows.known) for key in keys}
    wording = Wording(select.rows.frame.table if is_limited else None, declared, sets)
    schema = {
        **analyse(query, catalog).keys.schema,
        **{grouping_column(key.name): INT for key in keys if sets is not None},
        **{s.name: FLOAT if sets else _released_type(s, query) for s in query.statistics},
    }
    shown = presentation(select, Groups(select, keys, names, schema), schema)
    labels = {
        name: dict(zip(each.keys, each.labels, strict=True))
        for name, each in known.items()
        if each.keys and each.labels
    }
    return frame, query, replace(shown, labels=labels, has_others=declared), wording


def _refuse_rows(select: Select, keys: list[Key]) -> None:
    if not keys and not select.aggregates():
        raise refusal(
            select.items[0].node,
            "This query returns rows, and only statistics can be released.\n"
            "Select aggregates such as COUNT(*), with GROUP BY for a breakdown.",
        )
    for key in keys:
        if groups_by_person(select.rows.frame, [key]):
            raise refusal(
                key.node,
                "This query returns rows for each person, and only statistics can be released.\n"
                "Group by the identifier in a subquery, and aggregate its result.",
            )


def _statistics(
    select: Select, keys: Sequence[Key], quotients: Sequence[Quotient]
) -> tuple[list[Wanted], Mapping[int, str]]:
    """The distinct statistics, and the name of the one that each node's `id` stands for."""
    wanted: dict[int, Wanted] = {}
    labels: dict[Wanted, str] = {}
    within = {id(node): each for each in quotients for node in each.aggregates}
    usual = {id(item.node): f"column_{at}" for at, item in enumerate(select.items, 1)}
    for node in select.aggregates():
        if quotient := within.get(id(node)):
            wanted[id(quotient.node)] = quotient.wanted
            labels.setdefault(quotient.wanted, usual.get(id(quotient.node), "ratio"))
            continue
        with pointing_at(node):
            call = read_call(node, select.rows)
            wanted[id(node)] = private(call, select.rows)
            labels.setdefault(wanted[id(node)], call.label)
    names: dict[Wanted, str] = {}
    taken = {key.name for key in keys}
    for item in select.items:
        if item.alias and id(item.node) in wanted:
            names.setdefault(wanted[id(item.node)], unused(item.alias, taken))
        if item.alias:
            taken.add(item.alias)
    for each, label in labels.items():
        names.setdefault(each, unused(label, taken))
        taken.add(names[each])
    statistics = [(replace(each[0], name=names[each]), each[1]) for each in labels]
    return statistics, {node: names[each] for node, each in wanted.items()}


def _released_type(statistic: Statistic, query: Aggregate) -> DataType:
    if statistic.kind is Stat.SUM:
        has_whole_bounds = not any(end % 1 for end in statistic.bounds or ())
        is_whole = has_whole_bounds and query.inputs[statistic.inputs[0]].dtype.kind is Kind.INT
        return INT if is_whole else FLOAT
    return FLOAT if REGISTRY[statistic.kind].numeric else INT


# The layers below advise in Python's words. These replace their fixes, by a phrase of the cause.
_FIXES = {
    "this join of private tables": "Join them on the identifier of both.",
    "do not stand for the same people": "Declare the same identifier for both.",
    " steps.": "Use fewer joins and subqueries. A WITH table counts each time that it is used.",
    "too deeply nested": "Compute it in steps using WITH, or use IN (...) in place of a chain.",
    "The keys have no column": "Give USING KEYS a column for each item of GROUP BY.",
}
_WORDS = (
    (r"This SQL expression", "This SQL"),
    (r" at line \d+, column \d+, near .*", "."),
    (r"docs/sql-expressions\.md", "docs/sql.md"),
    (r"and a backslash before a quote", "and double a quote"),
    (r"TO_DATE\(text", "STRPTIME(text"),
    (r"^\.(\w+)\(\) ", lambda found: f"{found[1].upper().replace('MEAN', 'AVG')} "),
)
_REACH = 50


def explained(error: InvalidInputError, text: str, start: int | None) -> InvalidInputError:
    message = str(error)
    cause = message.partition("\n")[0]
    message = next((f"{cause}\n{fix}" for part, fix in _FIXES.items() if part in cause), message)
    for pattern, words in _WORDS:
        message = re.sub(pattern, words, message)
    return InvalidInputError(message if start is None else f"{message}\n{_place(text, start)}")


def _place(text: str, start: int) -> str:
    before, after = text[:start].rpartition("\n")[2], text[start:].partition("\n")[0]
    line, lead = text.count("\n", 0, start) + 1, before[-_REACH:]
    shown = "".join(each if each.isprintable() else " " for each in lead + after[:_REACH])
    return f"At line {line}, column {len(before) + 1}:\n  {shown}\n  {' ' * len(lead)}^"
