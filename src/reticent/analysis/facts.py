"""What is publicly known of a table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from reticent.analysis.influence import Influence
from reticent.analysis.lineage import Lineage, derive
from reticent.base.errors import InvalidInputError
from reticent.base.types import Schema
from reticent.base.unit import PrivacyUnit
from reticent.plan.tables import Field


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

    @property
    def identifiers(self) -> list[str]:
        """The columns that still hold the identifier, unchanged."""
        person = self.influence and self.influence.person
        return [name for name, c in self.columns.items() if person and c == person.identifier]

    def derive(self, fields: Iterable[Field]) -> dict[str, Lineage]:
        return {field.name: derive(field.expr, field.dtype, self.columns) for field in fields}

    def keys(self, fields: Iterable[Field]) -> dict[str, Lineage]:
        """The lineages of fields that rows are grouped or sorted by."""
        keys = self.derive(fields)
        for name, key in keys.items():
            if not key.dtype.is_scalar:
                raise InvalidInputError(
                    f'Cannot group, sort or join by "{name}", which is of type {key.dtype}.\n'
                    "Use a number, text, boolean, date or time."
                )
        return keys

    def filtered(self) -> "Facts":
        """Rows that both neighbours share get the same verdict, so no more rows differ.

        How many pass is private, even where how many came in was not.
        """
        return replace(
            self, influence=self.influence and replace(self.influence, public_lengths=())
        )

    def by_person(self, action: str, identifier: str | None = None) -> Influence:
        """The influence, for a step that must know whose each row is."""
        if self.influence is None or self.influence.person is None:
            raise InvalidInputError(
                f"{action} needs an identifier, and this table has none.\n"
                "Declare one with dp.unit_of(contributions=1, identifier=...). "
                "A join on other columns ends it.",
                "Protect the table with AddRowsWithID(...). A join on other columns ends it.",
            )
        if not self.identifiers or identifier not in (None, *self.identifiers):
            raise InvalidInputError(
                f"{action} needs the identifier, but that column was dropped or overwritten.\n"
                "Keep it unchanged until after this step."
            )
        return self.influence
