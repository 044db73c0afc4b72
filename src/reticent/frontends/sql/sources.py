"""FROM: declared tables, and the subqueries and WITH tables that are made of them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sqlglot import exp

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Column, Expr
from reticent.frontends.frame import Frame, Hints, Named, private_table
from reticent.frontends.per_person import per_person
from reticent.frontends.reshaping import has_identifier
from reticent.frontends.sql.joining import filter_public_left, joined, refuse_counting_unmatched
from reticent.frontends.sql.parsing import parts, unused
from reticent.frontends.sql.relations import Known, Relation
from reticent.frontends.sql.reshaping import (
    combined,
    distinct_rows,
    joined_to_items,
    spelled_out,
    unnested,
    unpivoted,
)
from reticent.frontends.sql.selects import Groups, Item, Key, Select, output_names, read_select
from reticent.frontends.sql.subqueries import Opened, subqueries_in, with_subquery
from reticent.frontends.sql.windows import windows_in, with_windows
from reticent.frontends.sql.within import described, ordinary
from reticent.frontends.sql_adapter.site import match_name, pointing_at, refusal
from reticent.frontends.windows import Over, Windows, op

Tables = Mapping[str, Relation]

_CLAUSES = "with_ distinct expressions from_ joins where group having"
_LAST = "qualify windows order"


def declared_tables(catalog: Catalog, hints: Hints) -> Tables:
    tables = {name: Relation.of(frame, {}) for name, frame in hints.public.items()}
    for name, declaration in catalog.items():
        if name in tables:
            raise InvalidInputError(
                f'Both a public and a private table are named "{name}".\nRename the public one.'
            )
        known = {
            c: Known(
                hints.bounds.get(c), hints.keys.get(c), hints.labels.get(c), hints.scores.get(c)
            )
            for c in declaration.schema
        }
        tables[name] = Relation.of(private_table(name, catalog), known, hints.max_rows)
        if len(catalog) == 1:
            tables.setdefault("data", tables[name])
    return tables


def table_named(name: str, tables: Tables) -> Relation:
    found = match_name(name, tables)
    if found is None:
        is_path = any(mark in name for mark in "./\\")
        cause = "SQL cannot read a file" if is_path else f'There is no table "{name}"'
        raise InvalidInputError(f"{cause}.\nUse a declared table: {quoted(tables)}.")
    return tables[found]


def open_select(node: exp.Expression, tables: Tables, more: str = "") -> tuple[Select, Tables]:
    """Follow a SELECT through WHERE, and give the tables that it sees. It may have `more` parts."""
    rows, clauses, tables = _open_from(node, tables, more)
    return _through_where(rows, clauses, tables), tables


def _open_from(
    node: exp.Expression, tables: Tables, more: str
) -> tuple[Relation, Mapping[str, Any], Tables]:
    if isinstance(node, exp.SetOperation):
        raise refusal(
            node.expression,
            f"{node.key.upper()} is not supported.\nRelease each SELECT as a query of its own.",
        )
    if not isinstance(node, exp.Select):
        raise InvalidInputError("Only a SELECT can go here.\nWrite SELECT ... FROM a table.")
    clauses = parts(node, f"{_CLAUSES} {more}")
    tables = _defined(clauses.get("with_"), tables)
    if "from_" not in clauses:
        raise InvalidInputError(f"This SELECT reads no table.\nAdd FROM, with {quoted(tables)}.")
    rows = _source(parts(clauses["from_"], "this")["this"], tables, "subquery")
    where = parts(clauses["where"], "this")["this"] if "where" in clauses else None
    for join in clauses.get("joins", ()):
        with pointing_at(join):
            rows = joined_to_items(rows, join) or joined(
                rows, _source(join.this, tables, unused("subquery", rows.tables)), join, where
            )
    return rows, clauses, tables


def _defined(clause: exp.Expression | None, tables: Tables) -> Tables:
    for definition in parts(clause, "expressions")["expressions"] if clause else ():
        with pointing_at(definition):
            inner = _subquery(parts(definition, "this alias materialized")["this"], tables)
            name = definition.alias.casefold()
            tables = {each: table for each, table in tables.items() if each.casefold() != name}
            tables = {**tables, definition.alias: with_names(inner, definition)}
    return tables


def _through_where(rows: Relation, clauses: Mapping[str, Any], tables: Tables) -> Select:
    opener = partial(_opened, tables=tables)
    if "where" in clauses:
        for node in subqueries_in([where := clauses["where"].this]):
            rows = with_subquery(rows, node, opener)
        if rows.public_left:
            rows = filter_public_left(rows, rows.public_left, where)
        rows = rows.filter(where)
    select = read_select(rows, clauses)
    items, aggregates = [item.node for item in select.items], select.aggregates()
    of_rows = [*aggregates, *filter(None, [clauses.get("group")])]
    for node in subqueries_in(of_rows if aggregates else [*items, *of_rows]):
        rows = with_subquery(rows, node, opener)
    for node in subqueries_in(items) if aggregates and "group" in clauses else ():
        # Unless it is a key, it is a query of its own.
        with suppress(InvalidInputError):
            rows = with_subquery(rows, node, opener)
    lists = {node.sql(): node for item in items for node in _lists_in(item)}
    for count, node in enumerate(lists.values()):
        with pointing_at(node):
            if count:
                raise InvalidInputError("A SELECT can UNNEST one list.\nPut the other in FROM.")
            rows, name = unnested(rows, parts(node, "this")["this"])
            rows = rows.having(node, name)
    if rows.public_left:
        refuse_counting_unmatched(rows, rows.public_left, aggregates)
    return replace(select, rows=rows)


def _lists_in(node: exp.Expression) -> Iterator[exp.Explode]:
    found = node.walk(prune=lambda each: isinstance(each, exp.Query))
    return (each for each in found if isinstance(each, exp.Explode))


def _opened(node: exp.Expression, tables: Tables) -> Opened:
    while isinstance(node, exp.Subquery):
        node = parts(node, "this")["this"]
    if not isinstance(node, exp.Select):
        return Opened(None, {}, partial(_subquery, node, tables), partial(_opened, tables=tables))
    rows, clauses, seen = _open_from(node, tables, f"{_LAST} limit")

    def result() -> Relation:
        parts(node, f"{_CLAUSES} {_LAST}")
        return _result(_through_where(rows, clauses, seen))

    return Opened(_own_rows(rows), clauses, result, partial(_opened, tables=seen))


def groups_by_person(frame: Frame, keys: list[Key]) -> bool:
    return has_identifier(frame, [key.value.expr for key in keys])


def _source(node: exp.Expression, tables: Tables, unnamed: str) -> Relation:
    with pointing_at(node):
        if listed := spelled_out(node):
            relation, name = listed, unnamed
        elif isinstance(node, exp.Subquery):
            relation, name = _subquery(parts(node, "this alias pivots")["this"], tables), unnamed
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            name = ".".join(part.name for part in node.parts)
            relation = table_named(name, tables)
            parts(node, "this alias pivots")
        else:
            raise InvalidInputError(
                "SQL cannot read a file or a table function.\n"
                f"Use a declared table: {quoted(tables)}."
            )
        relation = with_names(relation, node).called(name := node.alias or name)
        for each in node.args.get("pivots") or ():
            relation = with_names(unpivoted(relation, each), each).called(each.alias or name)
        return relation


def with_names(relation: Relation, node: exp.Expression) -> Relation:
    """Apply the list of column names that may follow an alias."""
    alias = node.args.get("alias")
    listed = parts(alias, "this columns").get("columns", []) if alias else []
    names = [parts(each, "this quoted")["this"] for each in listed]
    names += [name for name, _ in relation.visible[len(names) :]]
    if (
        not all(isinstance(n, str) for n in names)
        or len(set(names)) != len(names)
        or len(names) > len(relation.visible)
    ):
        raise InvalidInputError(
            "These names do not fit the table's columns.\nGive each column one name of its own."
        )
    columns = (column for _, column in relation.visible)
    return replace(relation, visible=list(zip(names, columns, strict=True)))


def _subquery(node: exp.Expression, tables: Tables) -> Relation:
    while isinstance(node, exp.Subquery):
        node = parts(node, "this")["this"]
    if isinstance(node, exp.Pivot):
        return unpivoted(_source(node.this, tables, "subquery"), node)
    if isinstance(node, exp.SetOperation):
        tables = _defined(parts(node, "this expression distinct with_").get("with_"), tables)
        left, right = _subquery(node.this, tables), _subquery(node.expression, tables)
        with pointing_at(node.expression):
            return combined(left, right, node)
    return spelled_out(node) or _result(open_select(node, tables, _LAST)[0])


def _own_rows(rows: Relation) -> Relation:
    if rows.public_left:
        raise InvalidInputError(
            "A public table can be on the left of a LEFT JOIN with a private one only in the "
            "SELECT that takes the statistics.\nPut the private table first."
        )
    return rows


def _result(select: Select) -> Relation:
    """ORDER BY matters only to DISTINCT ON, since a table has no order."""
    clauses, items = select.clauses, [item.node for item in select.items]
    distinct, qualify = clauses.get("distinct"), clauses.get("qualify")
    on = distinct and parts(distinct, "on").get("on")
    keys = (on.expressions if isinstance(on, exp.Tuple) else [on]) if on else []
    order = select.order if on else []
    windows = list(windows_in([*items, *filter(None, [qualify]), *keys, *order]))
    has_subquery = any(subqueries_in(items))
    is_grouped = bool(select.aggregates() or clauses.keys() & {"group", "having"})
    is_key = distinct and not (on or windows or qualify or has_subquery or is_grouped)
    if not is_key:
        select = replace(select, clauses={k: v for k, v in clauses.items() if k != "distinct"})
    _own_rows(select.rows)
    if is_grouped or is_key:
        rows, names = _per_person(select, windows)
    else:
        aliases = {item.alias: item.node for item in select.items if item.alias}
        rows, names = replace(select.rows, aliases=aliases), output_names(select.items, {})
        if windows:
            rows, columns = with_windows(rows, windows, clauses.get("windows", ()))
            for node, column in zip(windows, columns, strict=True):
                rows = rows.having(node, column)
    if qualify:
        rows = rows.filter(parts(qualify, "this")["this"])
    if on:
        rows = _first_of_each(rows, select, keys)
    outputs = [(name, rows.value(node).expr) for name, node in zip(names, items, strict=True)]
    result = _projected(rows, outputs)
    if distinct and not (on or is_key):
        return replace(result, frame=distinct_rows(result.frame, names, "DISTINCT"))
    return result


def _first_of_each(rows: Relation, select: Select, keys: list[exp.Expression]) -> Relation:
    def meant(node: exp.Expression) -> Expr:
        aliases = {item.alias: item.node for item in select.items if item.alias}
        if (index := select.at_position(node)) is not None:
            node = select.items[index].node
        elif isinstance(node, exp.Column) and not node.table:
            node = aliases.get(match_name(node.name, aliases) or "", node)
        return rows.value(node).expr

    found = (parts(each, "this desc nulls_first") for each in select.order)
    order = tuple((meant(x["this"]), "desc" in x, "nulls_first" not in x) for x in found)
    windows, by = Windows(rows.frame), tuple(map(meant, keys))
    if not has_identifier(rows.frame, by):
        raise refusal(
            keys[0], "DISTINCT ON would compare the rows of several people.\nAdd the identifier."
        )
    is_first = op("eq", windows.number(Over(by, order)), 1)
    return replace(rows, frame=windows.frame.filter(is_first))


def _per_person(select: Select, windows: list[exp.Expression]) -> tuple[Relation, list[str]]:
    """The groups that pass HAVING, with their windows, and the names of the items."""
    rows, keys = select.rows, select.keys()
    if select.sets(keys) is not None:
        raise InvalidInputError(
            "ROLLUP, CUBE and GROUPING SETS cannot go in a subquery.\nUse a plain GROUP BY there."
        )
    if not groups_by_person(rows.frame, keys):
        if not select.aggregates() and rows.frame.facts.stability is None:
            return _public_groups(select, keys)
        fix = "Aggregate in the outermost SELECT"
        if rows.frame.identifier is not None:
            fix += f', or add the identifier "{rows.frame.identifier}" to its GROUP BY or DISTINCT'
        raise InvalidInputError(f"A subquery can aggregate only each person's own rows.\n{fix}.")
    by = [(key.name, key.value.expr) for key in keys]
    columns: dict[Expr, str] = {}
    names, known = {}, {name: described(expr, rows) for name, expr in by}
    for node in select.aggregates():
        with pointing_at(node):
            label, tree, facts = ordinary(node, rows)
            names[id(node)] = columns.setdefault(tree, unused(label, known))
            known.setdefault(names[id(node)], facts)
    frame = per_person(rows.frame, by, [(name, expr) for expr, name in columns.items()])
    late = {name for name, item in _aliased(select) if any(windows_in([item.node]))}
    plain = [
        item
        for item in select.items
        if not any(windows_in([item.node]))
        and not any(x.name in late and not rows.has(x.name) for x in item.node.find_all(exp.Column))
    ]
    groups = Groups(replace(select, items=plain), keys, names, frame.schema)
    result = Relation(frame, [], known, {}, rows.most_rows, groups=groups.value)
    if select.having is not None:
        result = result.filter(select.having)
    if windows:
        result, made = with_windows(result, windows, select.clauses.get("windows", ()))
        names |= zip(map(id, windows), made, strict=True)
        groups = Groups(select, keys, names, result.frame.schema)
    return replace(result, groups=groups.value), list(groups.outputs)


def _aliased(select: Select) -> Iterator[tuple[str, Item]]:
    return ((item.alias, item) for item in select.items if item.alias)


def _public_groups(select: Select, keys: list[Key]) -> tuple[Relation, list[str]]:
    frame = select.rows.frame.select((key.name, key.value.expr) for key in keys)
    groups = Groups(select, keys, {}, frame.schema)
    rows = Relation(distinct_rows(frame, list(frame.schema), ""), [], {}, {}, groups=groups.value)
    return rows.filter(select.having) if select.having else rows, list(groups.outputs)


def _projected(rows: Relation, columns: list[Named]) -> Relation:
    """The identifier goes along unseen, so that later steps can still limit each person."""
    frame, names, hidden = rows.frame, [name for name, _ in columns], []
    if frame.identifier and not any(expr == Column(frame.identifier) for _, expr in columns):
        hidden = [(unused(frame.identifier, names), Column(frame.identifier))]
    return Relation(
        frame.select([*columns, *hidden]),
        [(name, name) for name in names],
        {name: described(expr, rows) for name, expr in columns},
        {},
        rows.most_rows,
    )
