"""The stability calculus: one rule for each table operation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from reticent.analysis.influence import EVERYTHING, Influence
from reticent.analysis.lineage import Grouping, Lineage, derive
from reticent.base.types import Schema
from reticent.base.unit import PrivacyUnit
from reticent.plan.tables import DeclaredKeys, Filter, Product, Project, Public, Scan, Table


@dataclass(frozen=True)
class Declaration:
    """The public facts about a private table."""

    schema: Schema
    unit: PrivacyUnit


Catalog: TypeAlias = Mapping[str, Declaration]


@dataclass(frozen=True)
class Facts:
    columns: Mapping[str, Lineage]
    influence: Influence | None
    """None for a public table, which no person moves."""

    @property
    def schema(self) -> Schema:
        return {name: column.dtype for name, column in self.columns.items()}


def describe(table: Table, catalog: Catalog) -> Facts:
    """A table's columns, and how far one person can move it."""
    match table:
        case Scan(source):
            return _at_source(source, catalog[source])
        case Public(columns):
            return _public(dict(columns))
        case DeclaredKeys(_, fields):
            return _public({field.name: field.dtype for field in fields})
        case Product(left, right):
            return _public({**describe(left, catalog).schema, **describe(right, catalog).schema})
        case Filter(inner):
            return _after_filter(describe(inner, catalog))
        case Project(inner, fields):
            # Each row maps to one row, whatever the others hold, so every bound carries over.
            facts = describe(inner, catalog)
            derived = {f.name: derive(f.expr, f.dtype, facts.columns) for f in fields}
            return replace(facts, columns=derived)


def source_column(source: str, name: str, catalog: Catalog) -> Lineage:
    return Lineage(("source", source, name), catalog[source].schema[name])


def _at_source(source: str, declaration: Declaration) -> Facts:
    unit = declaration.unit
    columns = {
        name: source_column(source, name, {source: declaration}) for name in declaration.schema
    }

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
    return Facts({name: Lineage(("public", name), dtype) for name, dtype in schema.items()}, None)


def _after_filter(facts: Facts) -> Facts:
    """Rows that both neighbours share get the same verdict, so no more rows differ.

    How many pass is private, even where how many came in was not.
    """
    return replace(facts, influence=facts.influence and replace(facts.influence, public_lengths=()))
