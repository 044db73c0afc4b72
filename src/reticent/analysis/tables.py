"""The stability calculus: one rule for each table operation.

A step that draws at random is stable when its draws on two neighbours can be paired so that
the bound holds for every pair. A release is then a mixture of releases on close tables.
"""

from collections.abc import Iterable
from dataclasses import replace

from reticent.analysis.facts import Catalog, Facts
from reticent.analysis.influence import EVERYTHING, Influence, Person
from reticent.analysis.joins import after_join
from reticent.analysis.lineage import Grouping, Lineage, fresh
from reticent.analysis.people import after_apply, after_per_person, after_truncation
from reticent.base.errors import InvalidInputError
from reticent.base.types import Schema
from reticent.plan import tables as plan


def describe(table: plan.Table, catalog: Catalog) -> Facts:
    """A table's columns, and how far one person can move it."""
    match table:
        case plan.Scan(source):
            return _at_source(source, catalog)
        case plan.Public(columns):
            return _public(dict(columns))
        case plan.DeclaredKeys(_, fields):
            return _public({field.name: field.dtype for field in fields})
        case plan.Product(left, right) | plan.Union(left, right):
            return _public({**public_schema(left, catalog), **public_schema(right, catalog)})
        case plan.Unique(inner):
            return _public(public_schema(inner, catalog))
        case plan.Pinned(inner):
            return describe(inner, catalog)
        case plan.Filter(inner):
            return describe(inner, catalog).filtered()
        case plan.Project(inner, fields):
            # Each row maps to one row, whatever the others hold, so every bound carries over.
            facts = describe(inner, catalog)
            return replace(facts, columns=facts.derive(fields))
        case plan.TruncateRows(inner) | plan.TruncateGroups(inner):
            return after_truncation(table, describe(inner, catalog))
        case plan.PerPerson(inner):
            return after_per_person(table, describe(inner, catalog))
        case plan.Apply(inner):
            return after_apply(table, describe(inner, catalog))
        case plan.Join(left, right):
            return after_join(table, describe(left, catalog), describe(right, catalog))


def public_schema(table: plan.Table, catalog: Catalog) -> Schema:
    facts = describe(table, catalog)
    if facts.influence is not None:
        raise InvalidInputError(
            "A private table cannot be used as keys.\nList public keys, or choose them privately."
        )
    return facts.schema


def source_column(source: str, name: str, catalog: Catalog) -> Lineage:
    return Lineage(("source", source, name), catalog[source].schema[name])


def _at_source(source: str, catalog: Catalog) -> Facts:
    unit = catalog[source].unit
    columns = {name: source_column(source, name, catalog) for name in catalog[source].schema}
    if unit.identifier is not None:
        person = Person(columns[unit.identifier], unit.contributions, unit.id_space)
        return Facts(columns, Influence(rows=(), person=person))

    def grouping(names: Iterable[str]) -> Grouping:
        return frozenset(columns[name] for name in names)

    rows = [(grouping(limit.by), limit.rows) for limit in unit.limits if limit.rows]
    influence = Influence(
        rows=((EVERYTHING, unit.contributions), *rows),
        groups=tuple((grouping(limit.by), limit.groups) for limit in unit.limits if limit.groups),
        replaced=unit.replaced,
        fixed=grouping(unit.fixed_columns),
        public_lengths=tuple(map(grouping, unit.public_lengths)),
    )
    return Facts(columns, influence)


def _public(schema: Schema) -> Facts:
    return Facts({name: fresh(dtype) for name, dtype in schema.items()}, None)
