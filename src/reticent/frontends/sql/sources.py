"""FROM: declared tables, and the subqueries and WITH tables that are made of them."""

from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Column, Expr
from reticent.core.stability.rules import Facts
from reticent.frontends.frame import Frame, Hints, Named, private_table
from reticent.frontends.sql.calls import read_call
from reticent.frontends.sql.joining import joined
from reticent.frontends.sql.parsing import parts, unused
from reticent.frontends.sql.relations import Known, Relation, known_of
from reticent.frontends.sql.selects import Groups, Key, Select, output_names, read_select
from reticent.frontends.sql.within import ordinary
from reticent.frontends.sql_adapter.site import match_name, pointing_at, refusal
from reticent.frontends.steps import per_person

Tables = Mapping[str, Relation]

_CLAUSES = "with_ distinct expressions from_ joins where group having"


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
        tables[name] = Relation.of(private_table(name, catalog), known)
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
    if isinstance(node, exp.SetOperation):
        raise refusal(
            node.expression,
            f"{node.key.upper()} is not supported.\nRelease each SELECT as a query of its own.",
        )
    if not isinstance(node, exp.Select):
        raise InvalidInputError("Only a SELECT can go here.\nWrite SELECT ... FROM a table.")
    clauses = parts(node, f"{_CLAUSES} {more}")
    if "with_" in clauses:
        for definition in parts(clauses["with_"], "expressions")["expressions"]:
            with pointing_at(definition):
                inner = _subquery(parts(definition, "this alias materialized")["this"], tables)
                name = definition.alias.casefold()
                tables = {each: table for each, table in tables.items() if each.casefold() != name}
                tables = {**tables, definition.alias: _with_names(inner, definition)}
    if "from_" not in clauses:
        raise InvalidInputError(f"This SELECT reads no table.\nAdd FROM, with {quoted(tables)}.")
    rows = _source(parts(clauses["from_"], "this")["this"], tables, "subquery")
    for join in clauses.get("joins", ()):
        with pointing_at(join):
            rows = joined(rows, _source(join.this, tables, unused("subquery", rows.tables)), join)
    if "where" in clauses:
        rows = rows.filter(parts(clauses["where"], "this")["this"])
    return read_select(rows, clauses), tables


def groups_by_person(frame: Frame, keys: list[Key]) -> bool:
    fields = frame.fields((key.name, key.value.expr) for key in keys)
    return bool(Facts(frame.facts.derive(fields), frame.facts.stability).identifiers)


def _source(node: exp.Expression, tables: Tables, unnamed: str) -> Relation:
    with pointing_at(node):
        if isinstance(node, exp.Subquery):
            relation, name = _subquery(parts(node, "this alias")["this"], tables), unnamed
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            name = ".".join(part.name for part in node.parts)
            relation = table_named(name, tables)
            parts(node, "this alias")
        else:
            raise InvalidInputError(
                "SQL cannot read a file, a table function or a list of values.\n"
                f"Use a declared table: {quoted(tables)}."
            )
        return _with_names(relation, node).called(node.alias or name)


def _with_names(relation: Relation, node: exp.Expression) -> Relation:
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
    select, _ = open_select(node, tables)
    if select.is_grouped():
        return _per_person(select)
    values = (select.rows.value(item.node).expr for item in select.items)
    columns = list(zip(output_names(select.items, {}), values, strict=True))
    return _projected(select.rows.frame, columns, select.rows.known)


def _per_person(select: Select) -> Relation:
    rows, keys = select.rows, select.keys()
    if select.sets(keys) is not None:
        raise InvalidInputError(
            "ROLLUP, CUBE and GROUPING SETS cannot go in a subquery.\nUse a plain GROUP BY there."
        )
    if not groups_by_person(rows.frame, keys):
        fix = "Aggregate in the outermost SELECT"
        if rows.frame.identifier is not None:
            fix += f', or add the identifier "{rows.frame.identifier}" to its GROUP BY or DISTINCT'
        raise InvalidInputError(f"A subquery can aggregate only each person's own rows.\n{fix}.")
    columns: dict[Expr, str] = {}
    names, taken = {}, {key.name for key in keys}
    for node in select.aggregates():
        with pointing_at(node):
            call = read_call(node, rows)
            names[id(node)] = columns.setdefault(ordinary(call), unused(call.label, taken))
            taken.add(names[id(node)])
    by = [(key.name, key.value.expr) for key in keys]
    frame = per_person(rows.frame, by, [(name, expr) for expr, name in columns.items()])
    groups = Groups(select, keys, names, frame.schema)
    if select.having is not None:
        with pointing_at(select.having):
            frame = frame.filter(groups.value(select.having).expr)
    outputs = [(name, value.expr) for name, value in groups.outputs.items()]
    return _projected(frame, outputs, {name: known_of(expr, rows.known) for name, expr in by})


def _projected(frame: Frame, columns: list[Named], known: Mapping[str, Known]) -> Relation:
    """The identifier goes along unseen, so that later steps can still limit each person."""
    names, hidden = [name for name, _ in columns], []
    if frame.identifier and not any(expr == Column(frame.identifier) for _, expr in columns):
        hidden = [(unused(frame.identifier, names), Column(frame.identifier))]
    return Relation(
        frame.select([*columns, *hidden]),
        [(name, name) for name in names],
        {name: known_of(expr, known) for name, expr in columns},
        {},
    )
