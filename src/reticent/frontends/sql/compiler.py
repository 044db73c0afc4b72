"""The SELECTs that take statistics of private rows, and the limits that they need.

This only picks steps. The analysis of the finished plan decides what they guarantee.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from sqlglot import exp

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.mechanisms.registry import REGISTRY
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Column, Expr
from reticent.core.plan.statistics import Clip, Statistic
from reticent.core.plan.tables import Aggregate, Product, Table
from reticent.core.stability.queries import Shape, analyse
from reticent.frontends.frame import Frame, Hints, Named, Wanted
from reticent.frontends.sql.calls import private, read_call
from reticent.frontends.sql.joining import join_on_values
from reticent.frontends.sql.keys import known_keys, listed_keys
from reticent.frontends.sql.parsing import parse_statement, unused
from reticent.frontends.sql.presenting import Computed, Presented, Subqueries
from reticent.frontends.sql.quotients import Quotient, quotients_in
from reticent.frontends.sql.relations import known_of
from reticent.frontends.sql.results import Reader
from reticent.frontends.sql.selects import Key, Select
from reticent.frontends.sql.sources import Tables, declared_tables, groups_by_person
from reticent.frontends.sql_adapter.site import PlacedError, pointing_at, refusal, too_complex
from reticent.frontends.workloads.members import Wording
from reticent.postprocess.results import Results, released_schema
from reticent.postprocess.shown import Presentation


@dataclass(frozen=True, eq=False)
class Part:
    """A private aggregate, and the rows that it is taken of."""

    frame: Frame
    query: Aggregate
    wording: Wording
    labels: Mapping[str, Mapping[object, str]]
    has_ratios: bool = False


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


def compile_sql(text: str, catalog: Catalog, hints: Hints) -> tuple[list[Part], Presentation]:
    """The aggregates that it releases, and how to show them. It reads no row."""
    try:
        (first, *others), shown = _compile(text, catalog, hints, ratios=True)
        if first.has_ratios and not others:
            (apart,), shown_apart = _compile(text, catalog, hints, ratios=False)
            first = replace(first, wording=replace(first.wording, apart=(apart.query, shown_apart)))
        return [first, *others], shown
    except RecursionError:
        raise explained(too_complex(), text, None) from None
    except InvalidInputError as error:
        start = error.start if isinstance(error, PlacedError) else None
        raise explained(error, text, start) from None


def _compile(
    text: str, catalog: Catalog, hints: Hints, ratios: bool
) -> tuple[list[Part], Presentation]:
    root, tables = parse_statement(text), declared_tables(catalog, hints)
    listing = {each.meta["keys"].sql() for each in root.find_all(exp.Group) if "keys" in each.meta}

    def aggregate(select: Select, tables: Tables, subqueries: Subqueries) -> Computed:
        if select.listed_keys is not None:
            listing.discard(select.listed_keys.sql())
        return _aggregate(select, tables, subqueries, hints, ratios)

    with pointing_at(root):
        table = Reader(tables, aggregate, {}).query(root, must=True)
        parts = [each for each in (table.parts if table else ()) if isinstance(each, Part)]
        if table is None or not parts:
            raise InvalidInputError(
                f"This SELECT reads no table.\nAdd FROM, with {quoted(tables)}."
            )
    if listing:
        raise InvalidInputError(
            "USING KEYS lists the groups that are released, and this GROUP BY is of each person's "
            "rows.\nMove it to the GROUP BY that aggregates many people."
        )
    if len(parts) > 1 and any(each.wording.sets is not None for each in parts):
        raise InvalidInputError(
            "ROLLUP, CUBE and GROUPING SETS cannot go with a second aggregate of private rows.\n"
            "Release them as queries of their own, or together in a batch."
        )

    def arrange(answers: Sequence[Results]) -> Results:
        return table.run(dict(zip(parts, answers, strict=True)))

    return parts, Presentation(arrange, parts[0].labels, parts[0].wording.declared_keys)


def _aggregate(
    select: Select, tables: Tables, subqueries: Subqueries, hints: Hints, ratios: bool
) -> Computed:
    keys = select.keys()
    _refuse_rows(select, keys)
    quotients = _worthwhile(select, quotients_in(select.outermost, select.rows)) if ratios else []
    statistics, names = _statistics(select, keys, quotients)
    if select.listed_keys is None:
        listed = known_keys(keys, select.rows)
    else:
        listed = [listed_keys(select.listed_keys, keys, tables)]
    part = replace(_part(select, keys, listed, hints, statistics), has_ratios=bool(quotients))
    schema = released_schema(part.query, part.frame.catalog, part.wording.sets is not None)
    released = Computed(schema, (part,), lambda answers: answers[part])
    return Presented(select, released, subqueries, keys, names).whole()


def _worthwhile(select: Select, quotients: Iterable[Quotient]) -> list[Quotient]:
    """They are measured as ratios if that takes no more statistics, and so no more shares."""
    if not any(node.find(exp.Div) for node in select.outermost):
        return []
    # This also refuses a mistake in an aggregate, at its place, before a quotient is read.
    before, found = len(_statistics(select, (), ())[0]), list(quotients)
    return found if len(_statistics(select, (), found)[0]) <= before else []


def _part(
    select: Select, keys: list[Key], listed: Sequence[Frame], hints: Hints, statistics: list[Wanted]
) -> Part:
    request = Request([(key.name, key.value.expr) for key in keys], statistics, listed)
    frame, query = limited(select.rows.frame, request, hints)
    rows = select.rows.frame.table if query.clip or frame is not select.rows.frame else None
    known = {key.name: known_of(key.value.expr, select.rows.known) for key in keys}
    labels = {
        name: dict(zip(each.keys, each.labels, strict=False))
        for name, each in known.items()
        if each.keys and each.labels
    }
    return Part(frame, query, Wording(rows, select.listed_keys is None, select.sets(keys)), labels)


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
    (r"docs/reference/sql-expressions\.md", "docs/reference/sql.md"),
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
