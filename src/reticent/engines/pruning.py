"""Which columns a step needs of its input."""

from collections.abc import Collection, Iterable
from typing import TypeAlias

from reticent.plan.expressions import columns_of
from reticent.plan.tables import Field

Wanted: TypeAlias = Collection[str] | None
"""The columns that are needed, or None for all."""


def also(wanted: Wanted, names: Iterable[str]) -> Wanted:
    return None if wanted is None else {*wanted, *names}


def read_by(fields: Iterable[Field]) -> set[str]:
    return {name for each in fields for name in columns_of(each.expr)}
