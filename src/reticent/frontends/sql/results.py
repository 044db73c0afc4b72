"""Queries of released tables: subqueries and WITH tables that aggregate many people, and UNION."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Column, Expr, columns_of
from reticent.core.plan.types import STRING, Schema, to_polars
from reticent.core.plan.typing.operands import Typed
from reticent.engines.polars.public import evaluate
from reticent.frontends.frame import public_table
from reticent.frontends.sql.evaluating import Summary, evaluated
from reticent.frontends.sql.parsing import parts, unused
from reticent.frontends.sql.presenting import (
    Answers,
    Computed,
    Presented,
    Subqueries,
    condition_of,
    distinct,
    parts_of,
    passes,
)
from reticent.frontends.sql.relations import Relation
from reticent.frontends.sql.selects import Select, read_select
from reticent.frontends.sql.sources import Tables, groups_by_person, open_select, with_names
from reticent.frontends.sql_adapter.conversions import apply
from reticent.frontends.sql_adapter.site import match_name, pointing_at, refusal
from reticent.postprocess.forms import Rows, Spans
from reticent.postprocess.results import Ordering, Results, stacked

_LAST = ("qualify", "windows", "order", "limit", "offset")
_CLAUSES = " ".join(("distinct expressions from_ joins where group having", *_LAST))
_MOST_PAIRS = 10_000_000
_TWO_RELEASES = (
    "Private rows cannot be joined or compared with a statistic of the same query.\n"
    "Release the statistic first, and write its value here or pass it as a public table."
)


@dataclass(frozen=True)
class _From:
    """The frame of `names` has the schema of `table`, and no rows."""

    table: Computed
    names: Relation


@dataclass(frozen=True)
class Reader:
    """What a query sees. `aggregate` compiles a SELECT that takes statistics of private rows."""

    tables: Tables
    aggregate: Callable[[Select, Tables, Subqueries], Computed]
    released: Mapping[str, _From]

    def query(self, node: exp.Expression, must: bool = False) -> Computed | None:
        """None if it gives people's rows, unless it `must` be released. The node is used up."""
        while isinstance(node, exp.Subquery):
            node = parts(node, "this alias")["this"]
        definitions = node.args.pop("with_", None)
        for definition in parts(definitions, "expressions")["expressions"] if definitions else ():
            with pointing_at(definition):
                self = self._with(definition)
        if isinstance(node, exp.SetOperation):
            return self._union(node, must)
        joins, first = node.args.get("joins") or (), node.args.get("from_")
        sources = [each.this for each in filter(None, [first, *joins])]
        released = list(map(self._released, sources))
        if any(released) or (isinstance(node, exp.Select) and not sources):
            found = [x or self._public(each) for x, each in zip(released, sources, strict=True)]
            return self._select(parts(node, _CLAUSES), found)
        return self._statistics(node, must)

    def _with(self, definition: exp.Expression) -> "Reader":
        name = definition.alias
        released = {n: x for n, x in self.released.items() if n.casefold() != name.casefold()}
        if table := self.query(definition.this.copy()):
            released[name] = _From(table.once(), with_names(_relation(table.schema), definition))
            return replace(self, released=released)
        table_name = exp.Table(this=exp.Identifier(this=name))
        using = _everything(table_name, with_=exp.With(expressions=[definition]))
        return replace(self, tables=open_select(using, self.tables)[1], released=released)

    def _statistics(self, node: exp.Expression, must: bool) -> Computed | None:
        distinct_on = node.args.get("distinct") and node.args["distinct"].args.get("on")
        last = {name: found for name in _LAST if (found := node.args.pop(name, None))}
        where = node.args.get("where")
        for inner in where.walk(prune=lambda x: isinstance(x, exp.Query)) if where else ():
            if isinstance(inner, exp.Subquery | exp.Select) and self._is_statistic(inner):
                raise refusal(inner, _TWO_RELEASES)
        if not must and (distinct_on or not isinstance(node, exp.Select)):
            return None
        select, tables = open_select(node, self.tables)
        select = replace(select, clauses={**select.clauses, **last})
        rows = select.rows.frame
        is_private = rows.facts.stability is not None
        if must or (
            is_private and select.aggregates() and not groups_by_person(rows, select.keys())
        ):
            return self.aggregate(select, tables, self._subquery)
        return None

    def _is_statistic(self, node: exp.Expression) -> bool:
        try:
            found = self.query(node.copy())
            return found is not None and bool(found.parts)
        except InvalidInputError:
            # It may read the row that it is a condition on.
            return False

    def _subquery(self, node: exp.Expression) -> Computed:
        found = self.query(node.copy(), must=True)
        assert found is not None
        return found

    def _released(self, node: exp.Expression) -> _From | None:
        found, name = None, "subquery"
        with pointing_at(node):
            if isinstance(node, exp.Table) and (known := match_name(node.name, self.released)):
                found, name = self.released[known], node.name
            elif isinstance(node, exp.Subquery) and (table := self.query(node.copy())):
                found = _From(table, _relation(table.schema))
            return found and replace(
                found, names=with_names(found.names, node).called(node.alias or name)
            )

    def _public(self, node: exp.Expression) -> _From:
        names = open_select(_everything(node.copy()), self.tables)[0].rows
        if names.frame.facts.stability is not None:
            raise refusal(node, _TWO_RELEASES)
        rows = Results.public(evaluate(names.frame.table))
        return _From(Computed(names.frame.schema, (), lambda _: rows), names)

    def _select(self, clauses: Mapping[str, exp.Expression], sources: Sequence[_From]) -> Computed:
        rows = sources[0] if sources else _one_row()
        for join, right in zip(clauses.get("joins", ()), sources[1:], strict=True):
            with pointing_at(join):
                rows = _joined(rows, right, join)
        table = rows.table
        if "where" in clauses:
            unfiltered = Presented(Select(rows.names, [], {}), table, self._subquery)
            table = unfiltered.where(clauses["where"].this)
        select = read_select(rows.names, clauses)
        if not (select.aggregates() or clauses.keys() & {"group", "having"}):
            parts(clauses.get("distinct") or exp.Distinct(), "")
            return Presented(select, table, self._subquery).whole()
        return self._regrouped(select, table)

    def _regrouped(self, select: Select, table: Computed) -> Computed:
        keys, names, summaries = select.keys(), {}, {}
        if select.sets(keys) is not None or select.listed_keys is not None:
            raise InvalidInputError(
                "Released values take a plain GROUP BY, with no totals or USING KEYS.\n"
                "Put those on the GROUP BY of private rows."
            )
        schema = {key.name: key.value.dtype for key in keys}
        for node in select.aggregates():
            with pointing_at(node):
                summary = Summary.read(node, select.rows.value)
            names[id(node)] = name = unused(summary.function.lower().replace(" ", "_"), schema)
            summaries[name], schema[name] = summary, summary.dtype

        def grouped(rows: Results) -> Results:
            by = evaluated([key.value.expr for key in keys], rows, table.schema)
            spans = Ordering(rows.height, [each.shown for each in by]).groups
            columns = {
                key.name: each.take(spans.order[spans.start])
                for key, each in zip(keys, by, strict=True)
            }
            if not keys:
                spans = Spans(spans.order, np.array([0]), np.array([rows.height]))
            columns |= {n: each.over(rows, table.schema, spans) for n, each in summaries.items()}
            return Results(columns, len(spans.start)).detached()

        return Presented(select, table.then(grouped, schema), self._subquery, keys, names).whole()

    def _union(self, node: exp.SetOperation, must: bool) -> Computed | None:
        sides = [self.query(each, must) for each in (node.this, node.expression)]
        if not any(each and each.parts for each in sides) and not all(sides):
            return None
        args = parts(node, "this expression distinct order limit offset")
        left, right = sides
        if not (left and right and isinstance(node, exp.Union)):
            raise refusal(
                node.expression,
                f"This {node.key.upper()} cannot be taken of released values.\n"
                "Use UNION ALL between SELECTs that each aggregate, or a JOIN.",
            )
        with pointing_at(node.expression):
            table = _stacked(left, right)
        table = table.then(distinct, table.schema) if "distinct" in args else table
        last = {name: args[name] for name in _LAST if name in args}
        select = read_select(_relation(table.schema).called("union"), {"expressions": [exp.Star()]})
        return Presented(replace(select, clauses=last), table, self._subquery).whole()


def _everything(source: exp.Expression, **clauses: exp.Expression) -> exp.Expression:
    return exp.Select(expressions=[exp.Star()], from_=exp.From(this=source), **clauses)


def _relation(schema: Schema) -> Relation:
    empty = pl.DataFrame(schema={name: to_polars(dtype) for name, dtype in schema.items()})
    return Relation.of(public_table(empty), {})


def _one_row() -> _From:
    rows = pl.DataFrame({"one": [1]})
    names = replace(Relation.of(public_table(rows), {}), visible=[])
    return _From(Computed(names.frame.schema, (), lambda _: Results.public(rows)), names)


def _stacked(top: Computed, bottom: Computed) -> Computed:
    if len(top.schema) != len(bottom.schema):
        raise InvalidInputError(
            "The two sides of UNION differ in their number of columns.\nSelect as many in each."
        )
    schema = {}
    for (name, ours), theirs in zip(top.schema.items(), bottom.schema.values(), strict=True):
        pair = [Typed(Column(name), STRING if x.is_text else x) for x in (ours, theirs)]
        is_worded = any(each.dtype == STRING for each in pair)
        schema[name] = STRING if is_worded else apply("coalesce", *pair).dtype

    def run(answers: Answers) -> Results:
        sides = top.run(answers), bottom.run(answers)
        pairs = zip(schema.items(), *(side.columns.values() for side in sides), strict=True)
        columns = {name: stacked(both, to_polars(dtype)) for (name, dtype), *both in pairs}
        return Results(columns, sum(side.height for side in sides))

    return Computed(schema, parts_of(top, bottom), run)


def _joined(left: _From, right: _From, node: exp.Expression) -> _From:
    args, ours = parts(node, "this side kind on using"), left.table.schema
    side = str(args.get("side", "")).upper()
    if str(args.get("kind", "INNER")).upper() not in ("INNER", "OUTER", "CROSS") or (
        "using" in args and side in ("RIGHT", "FULL")
    ):
        raise InvalidInputError(
            "This kind of join is not supported.\nUse JOIN or LEFT JOIN, or FULL JOIN with ON."
        )
    if right.names.tables.keys() & left.names.tables.keys():
        raise InvalidInputError("Two tables have this name.\nGive each its own, with AS.")
    schema, renamed = dict(ours), {}
    for name, dtype in right.table.schema.items():
        renamed[name] = unused(name, schema)
        schema[renamed[name]] = dtype
    merged = {
        renamed[right.names.column(x.name)]: left.names.column(x.name)
        for x in args.get("using", ())
    }
    theirs = [(name, renamed[column]) for name, column in right.names.visible]
    names = replace(
        _relation(schema),
        visible=[*left.names.visible, *(each for each in theirs if each[1] not in merged)],
        tables={**left.names.tables, **{name: dict(theirs) for name in right.names.tables}},
    )
    tests = [
        apply("eq", *(Typed(Column(x), schema[x]) for x in pair)).expr for pair in merged.items()
    ]
    if "on" in args:
        tests.append(condition_of(args["on"], names.value(args["on"]), "ON"))

    def run(answers: Answers) -> Results:
        first, second = left.table.run(answers), right.table.run(answers)
        second = second.having({renamed[name]: x for name, x in second.columns.items()})
        here, there = _candidates(first, second, schema, tests)
        for test in tests:
            kept = passes(first.take(here).beside(second.take(there)), schema, test)
            here, there = here[kept], there[kept]
        lone = np.setdiff1d(np.arange(first.height * (side in ("LEFT", "FULL"))), here)
        others = np.setdiff1d(np.arange(second.height * (side in ("RIGHT", "FULL"))), there)
        order = np.argsort(np.concatenate([here, lone, others + first.height]), kind="stable")
        here = np.concatenate([here, lone, np.full_like(others, -1)])
        there = np.concatenate([there, np.full_like(lone, -1), others])
        return first.take(here[order]).beside(second.take(there[order]))

    return _From(Computed(schema, parts_of(left.table, right.table), run), names)


def _candidates(
    left: Results, right: Results, schema: Schema, tests: Sequence[Expr]
) -> tuple[Rows, Rows]:
    """The pairs of rows that agree in every equality between the sides."""
    pending, keys = list(tests), []
    while pending:
        match pending.pop():
            case Call("and", args):
                pending += args
            case Call("eq", (x, y)):
                for ours, theirs in (x, y), (y, x):
                    sides = (ours, left), (theirs, right)
                    if all(columns_of(expr) <= rows.columns.keys() for expr, rows in sides):
                        found = (evaluated([expr], rows, schema)[0] for expr, rows in sides)
                        keys.append(
                            pl.concat(
                                [pl.DataFrame({"key": x.shown}) for x in found],
                                how="vertical_relaxed",
                            )["key"]
                        )
                        break
    # Among equal keys, the rows on the right come last.
    both = Ordering(left.height + right.height, keys)
    start, stop = both.partition.start[: left.height], both.partition.stop[: left.height]
    before = np.concatenate([[0], np.cumsum(both.order >= left.height)])
    matches = before[stop] - before[start]
    if matches.sum() > _MOST_PAIRS:
        raise InvalidInputError(
            f"A join of released tables has over {_MOST_PAIRS:,} rows.\nJoin them on their keys."
        )
    here = np.repeat(np.arange(left.height), matches)
    places = np.repeat(stop - np.cumsum(matches), matches) + np.arange(len(here))
    return here, both.order[places] - left.height
