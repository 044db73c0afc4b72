"""The analysis of a whole query: its public keys, and the bounds on one person."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import polars as pl

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan import tables
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Column
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.types import STRING, DataType, Kind, Schema, to_polars
from reticent.core.stability.contributions import ContributionBounds, Grouping, Lineage, Stability
from reticent.core.stability.partitions import row_wise_source
from reticent.core.stability.periods import dated_fields, keys_on, periods_of
from reticent.core.stability.rules import describe, source_column


@dataclass(frozen=True)
class Keys:
    schema: Schema
    table: tables.Table | None
    """Every key to publish, or None where they must be chosen privately."""
    counted: bool = True
    """Whether `table` can be counted without reading a private table."""


def keys_of(query: tables.Aggregate, by: Mapping[str, Lineage], catalog: Catalog) -> Keys:
    """Combine the listed keys with those that types and margins make public."""
    schema = {field.name: field.dtype for field in query.by}
    parts: list[tables.Table] = []
    unlisted = list(query.by)
    if query.keys is not None:
        listed = describe(query.keys, catalog).public_schema
        schema |= {name: _key_type(name, dtype, schema) for name, dtype in listed.items()}
        parts.append(query.keys)
        unlisted = [field for field in unlisted if field.name not in listed]

    dated = dated_fields(query.table, unlisted, catalog)
    if (periods := periods_of(catalog)) and dated:
        parts.append(tables.Unique(keys_on(dated, periods.days)))
        unlisted = [field for field in unlisted if field not in dated]
    parts += [_levels(field, by[field.name]) for field in unlisted if _has_levels(field.dtype)]
    unknown = [field for field in unlisted if not _has_levels(field.dtype)]
    if declared := unknown and _declared(unknown, by, catalog):
        return Keys(schema, reduce(tables.Product, [*parts, declared]), counted=False)
    if unknown and query.keys is not None:
        raise InvalidInputError(
            f"The keys have no column for {quoted(field.name for field in unknown)}.\n"
            "List keys for every grouping column, or for none to have them chosen privately."
        )
    return Keys(schema, None if unknown or not parts else reduce(tables.Product, parts))


def _key_type(name: str, listed: DataType, grouped: Schema) -> DataType:
    """The type of a published key: one to which no two groups convert alike."""
    if name not in grouped:
        raise InvalidInputError(
            f'The keys have a column "{name}", but the query groups by {quoted(grouped)}.\n'
            "Give the keys the names of the grouping columns, and no others."
        )
    actual = grouped[name]
    if to_polars(listed) == to_polars(actual) or listed.kind is Kind.NULL:
        return actual
    if (listed.kind, actual.kind) == (Kind.INT, Kind.FLOAT):
        return actual
    if listed.is_text and actual.is_text:
        return STRING
    raise InvalidInputError(
        f'The keys for "{name}" are of type {listed}, but that column is of type {actual}.\n'
        f"List them as {actual} values, or cast the column before grouping."
    )


def _has_levels(dtype: DataType) -> bool:
    return dtype.kind in (Kind.BOOL, Kind.NULL) or dtype.levels is not None


def _levels(field: tables.Field, column: Lineage) -> tables.Public:
    levels = (False, True) if field.dtype.kind is Kind.BOOL else field.dtype.levels or ()
    rows = pl.Series(
        [*levels, *[None] * (not column.is_label)], dtype=to_polars(field.dtype)
    ).to_frame()
    return tables.Public(((field.name, field.dtype),), rows)


def _declared(
    fields: Sequence[tables.Field], by: Mapping[str, Lineage], catalog: Catalog
) -> tables.DeclaredKeys | None:
    """The keys of unchanged columns that one margin declares public.

    They come from the table as declared: which of them pass a filter is private.
    """
    for source, declaration in catalog.items():
        for margin in declaration.unit.public_keys:
            names = {source_column(source, name, catalog): name for name in margin}
            if all(by[field.name] in names for field in fields):
                read = (replace(f, expr=Column(names[by[f.name]])) for f in fields)
                return tables.DeclaredKeys(source, tuple(read))
    return None


_MOST_ROWS = 10**15
# Where keys alone are chosen, a higher limit on a person's keys raises the threshold only slowly.
_MOST_KEYS = 100


@dataclass(frozen=True)
class Shape:
    """All that calibration needs to know of a query."""

    query: tables.Aggregate
    """With every public key spelled out, and the identifier among the inputs."""
    keys: Keys
    by: Grouping
    stability: Stability
    people: tuple[int, ...]
    """The inputs that hold the identifier."""

    @property
    def person(self) -> int | None:
        return self.people[0] if self.people else None

    @property
    def votes(self) -> ContributionBounds:
        """The contribution where each identifier counts once."""
        return ContributionBounds(
            self.stability.blocks, self.stability.blocks, self.stability.blocks
        )

    def counts_people(self, statistic: Statistic) -> bool:
        return statistic.kind is Stat.N_UNIQUE and statistic.inputs[0] in self.people

    def contribution(self, key_count: int | None) -> ContributionBounds:
        return self._bounded(self.stability.contribution(self.by, key_count), key_count)

    def contribution_of_people(self, key_count: int | None) -> ContributionBounds:
        return self._bounded(self.stability.contribution_of_people(self.by, key_count), key_count)

    def _bounded(
        self, contribution: ContributionBounds | None, key_count: int | None
    ) -> ContributionBounds:
        if contribution is None:
            raise self._unbounded(key_count)
        if contribution.rows > _MOST_ROWS:
            raise InvalidInputError(
                f"One person could have more than {_MOST_ROWS:,} rows, so any answer would be "
                "all noise.\nDeclare a smaller privacy unit, or truncate further."
            )
        return contribution

    def _unbounded(self, key_count: int | None) -> InvalidInputError:
        by = [field.name for field in self.query.by]
        clip = "" if self.query.clip else ", or .clip_per_person() to scale people down instead"
        if self.stability.contribution_of_people(self.by, key_count) is None:
            return InvalidInputError(
                f"Nothing limits how many groups of {quoted(by)} one person is in.\n"
                f"Call .truncate_num_groups(k, by={by}) and .truncate_per_group(k, by={by}){clip}.",
                "Call .enforce(MaxRowsPerID(k)), or enforce both MaxGroupsPerID and "
                "MaxRowsPerGroupPerID on the grouping column.",
            )
        return InvalidInputError(
            "Nothing limits how many rows one person has.\n"
            f"Call .truncate_per_group(k{f', by={by}' * bool(by)}){clip}.",
            "Call .enforce(MaxRowsPerID(k)) before the aggregate.",
        )


def analyse(query: tables.Aggregate, catalog: Catalog) -> Shape:
    facts = describe(query.table, catalog)
    if facts.stability is None:
        raise InvalidInputError("This table is public, so it needs no noise.\nRead it directly.")
    if query.clip:
        facts.by_person("clip_per_person")
    _check_names(query)
    by = facts.keys(query.by)
    keys = keys_of(query, by, catalog)
    keys_alone = not query.statistics and keys.table is None and facts.identifiers
    if keys_alone and facts.stability.contribution_of_people(frozenset(by.values()), None) is None:
        limited = tables.TruncateGroups(query.table, facts.identifiers[0], query.by, _MOST_KEYS)
        return analyse(replace(query, table=limited), catalog)
    identifiers = [tables.Field("", Column(name), facts.schema[name]) for name in facts.identifiers]
    inputs = tuple(dict.fromkeys([*query.inputs, *identifiers[:1]]))
    people = tuple(i for i, field in enumerate(inputs) if field in identifiers)
    spelled = replace(query, inputs=inputs, keys=keys.table)
    shape = Shape(spelled, keys, frozenset(by.values()), facts.stability, people)
    source, person = row_wise_source(query.table), facts.stability.person
    is_public = keys.table is not None or not query.by
    if source and person and is_public and not query.clip:
        # Taking away only some of a person's rows can take them out of groups, and into none.
        person = replace(person, count=catalog[source].unit.contributions)
        if query.statistics and all(map(shape.counts_people, query.statistics)):
            return replace(shape, stability=replace(facts.stability, person=person))
    return shape


def _check_names(query: tables.Aggregate) -> None:
    names = Counter([*(f.name for f in query.by), *(s.name for s in query.statistics)])
    if not names:
        raise InvalidInputError("The query would release nothing.\nName a column to group by.")
    if repeated := [name for name, times in names.items() if times > 1]:
        raise InvalidInputError(
            f"The result would have more than one column named {quoted(repeated)}.\n"
            "Give each its own name."
        )
