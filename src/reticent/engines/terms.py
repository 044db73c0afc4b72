"""What a ledger records of a dataset: the terms of its budget, and the contents of a snapshot."""

from collections.abc import Collection, Mapping
from fractions import Fraction
from typing import Any

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import InvalidInputError, quoted, unknown_column
from reticent.core.ledger.account import read_label
from reticent.core.ledger.datasets import Contents, Terms
from reticent.core.ledger.state import checksum, to_text
from reticent.core.plan.codec import to_json
from reticent.core.plan.declaration import (
    Declaration,
    Partitions,
    PrivacyUnit,
    check_type,
    declared_names,
)
from reticent.core.plan.periods import MOST_PERIODS
from reticent.core.plan.types import DataType
from reticent.engines.appending import listed_sums
from reticent.engines.hosts import digest_of
from reticent.framework.jobs import plain_text
from reticent.io.engine_tables import Private
from reticent.io.source import Source


def terms_of(
    catalog: Mapping[str, Declaration], total: PrivacyLoss, partitions: Partitions | None
) -> Terms:
    units, names = {name: each.unit for name, each in catalog.items()}, _stored_names(catalog)
    if not isinstance(partitions, Partitions | None):
        raise InvalidInputError("partitions must be a dp.Partitions(column, values, ...).")
    words = _in_words(units)
    spaces = [unit.id_space for _, unit in sorted(units.items())]
    declaration: dict[str, Any] = {
        "units": {names[name]: _unit_fields(unit, spaces) for name, unit in units.items()},
        "partitions": partitions and [partitions.column, partitions.most_per_person],
        "words": f"{words} {partitions}" if partitions else words,
    }
    if partitions is None:
        return Terms(declaration, total)
    types = [
        each.schema[partitions.column]
        for each in catalog.values()
        if partitions.column in each.schema
    ]
    if not types:
        raise unknown_column(
            partitions.column, (n for each in catalog.values() for n in each.schema)
        )
    for dtype in types:
        check_type(partitions, dtype)
    # A replaced row may leave one partition and enter another.
    most = (partitions.most_per_person or MOST_PERIODS) * (
        1 + any(x.replaced for x in units.values())
    )
    if partitions.every:
        per = next(iter(units.values())).per
        declaration |= {"every": partitions.every, "per": per}
        if per:
            most = 1
            declaration["words"] = (
                f"{words} This is weaker than protecting the person: each {per} of "
                f'"{partitions.column}" has the whole budget again, and a person\'s loss grows '
                f"with each {per} that they are in."
            )
    return Terms(declaration, total, most, declared_names(partitions))


def _in_words(units: Mapping[str, PrivacyUnit]) -> str:
    if len(units) == 1:
        return str(*units.values())
    sentences = ["In all tables at once.", *(f'"{name}": {unit}' for name, unit in units.items())]
    for space in dict.fromkeys(u.id_space for u in units.values() if u.identifier is not None):
        tables = [n for n, u in units.items() if u.identifier is not None and u.id_space == space]
        if len(tables) > 1:
            sentences.append(f"That person has the same identifiers in {quoted(tables)}.")
    return " ".join(sentences)


def _unit_fields(unit: PrivacyUnit, spaces: list[str]) -> dict[str, object]:
    """The stored form. What an identifier space is called does not matter, only who shares it."""
    return {
        "contributions": unit.contributions,
        "replaced": unit.replaced,
        "identifier": unit.identifier,
        "id_space": spaces.index(unit.id_space),
        "limits": sorted(
            {to_text([x.by, x.rows, x.groups, *map(to_json, x.computed)]) for x in unit.limits}
        ),
        "public_lengths": unit.public_lengths,
        "public_keys": unit.public_keys,
    }


def over_a_lifetime(total: PrivacyLoss, per: str | None) -> str:
    """An epsilon adds up over a person's periods. Other losses do only if no release spans two."""
    if per is None or total.unlimited:
        return ""
    month, year = (
        PrivacyLoss(total.measure, total.amount * n, min(total.delta * n, Fraction(1)))
        for n in (30, 365)
    )
    more = f", and more where a release spans several {per}s"
    return (
        f" Someone who is present for 30 {per}s may lose {month} in all, and for 365 {per}s {year}"
        f"{more * (total.measure == 'rho' or bool(total.delta))}."
    )


def contents_of_values(data: object, label: str | None) -> Contents:
    if label is not None:
        return Contents({}, read_label(label, "label"))
    if (text := plain_text(data)) is None:
        raise InvalidInputError("These values cannot be digested.\nName their version with label=.")
    # Unrelated numbers or short lists are too often equal to be taken for the same data.
    return Contents({}, None, checksum(text), (checksum(text),) * (len(text) > 500))


def contents_of(sources: Mapping[str, Private], label: str | None, whole: bool = True) -> Contents:
    """A label stands in for the digest of a source that is too large to read.

    Periods each have their own, so there the `whole` has none.
    """
    names = _stored_names(sources)
    schemas = {
        names[table]: {name: _type_name(dtype) for name, dtype in source.schema.items()}
        for table, source in sources.items()
    }
    if not whole:
        return Contents(schemas)
    if label is not None:
        marker = checksum(to_text([read_label(label, "label"), schemas]))
        # One file gives other rows when it is read another way.
        recipes = [source.recipe for _, source in sorted(sources.items()) if source.recipe]
        return Contents(schemas, label, checksum(*recipes) if recipes else None, (marker,))
    digests = {names[table]: digest_of(source) for table, source in sources.items()}
    joined = checksum(to_text({table: named for table, (named, _) in digests.items()}))
    marks = [
        mark
        for table, source in sources.items()
        if (bare := digests[names[table]][1])
        for mark in (bare, *source.marks)
    ]
    return Contents(schemas, None, joined, tuple(marks))


def _stored_names(tables: Mapping[str, object]) -> dict[str, str]:
    """A lone table is the same whatever a program calls it."""
    return {name: name if len(tables) > 1 else "" for name in tables}


def _type_name(dtype: DataType) -> str:
    return f"{dtype} of {to_text(dtype.levels)}" if dtype.levels else str(dtype)


def digests_by(
    tables: Mapping[str, Private], column: str | None, names: Collection[str], contents: Contents
) -> dict[str, object]:
    """With a digest for each partition, a later append can tell which have changed."""
    table, *others = tables.values()
    if column is None or others or contents.label or not isinstance(table, Source):
        return {}
    return {"digests": {n: x.digests[0] for n, x in listed_sums(table, column, names).items()}}
