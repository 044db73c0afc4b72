"""A session's budget and tables, and what one person is in each."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import positive_int
from reticent.core.plan.declaration import GroupLimit, Partitions, PrivacyUnit
from reticent.engines.opening import Tracking, open_curator
from reticent.frontends.frame import Frame, private_table
from reticent.frontends.session.arguments import read_name, read_source_id
from reticent.frontends.session.budgets import Budget, to_loss
from reticent.frontends.session.columnless import read_public
from reticent.frontends.session.tables import Tables, unused_name
from reticent.io.engine_tables import Private
from reticent.io.frames import as_private


class ProtectedChange(ABC):
    """The base of the changes to a table that a session can hide."""

    @abstractmethod
    def _unit(self) -> PrivacyUnit: ...

    def __post_init__(self) -> None:
        self._unit()


@dataclass(frozen=True)
class AddMaxRows(ProtectedChange):
    """One person is up to `max_rows` rows, added or removed."""

    max_rows: int

    def _unit(self) -> PrivacyUnit:
        return PrivacyUnit(positive_int(self.max_rows, "max_rows"))


class AddOneRow(AddMaxRows):
    """One person is one row, added or removed."""

    def __init__(self) -> None:
        super().__init__(1)

    def __repr__(self) -> str:
        return "AddOneRow()"


@dataclass(frozen=True)
class AddMaxRowsInMaxGroups(ProtectedChange):
    """One person is up to `max_rows_per_group` rows in each of up to `max_groups` groups."""

    grouping_column: str
    max_groups: int
    max_rows_per_group: int

    def _unit(self) -> PrivacyUnit:
        rows = positive_int(self.max_rows_per_group, "max_rows_per_group")
        groups = positive_int(self.max_groups, "max_groups")
        return PrivacyUnit.within([GroupLimit((read_name(self.grouping_column),), rows, groups)])


@dataclass(frozen=True)
class AddRowsWithID(ProtectedChange):
    """One person is every row with one value of `id_column`, in every table of `id_space`."""

    id_column: str
    id_space: str = "default_id_space"

    def _unit(self) -> PrivacyUnit:
        space = read_source_id(self.id_space, "an ID space")
        return PrivacyUnit(1, identifier=read_name(self.id_column), id_space=space)


class Declaration:
    def __init__(self) -> None:
        self._budget: Budget | None = None
        self._private: dict[str, tuple[Private, PrivacyUnit]] = {}
        self._public: dict[str, Frame] = {}
        self._id_spaces: set[str] = set()
        self._tracking = Tracking()

    def with_privacy_budget(self, privacy_budget: Budget) -> Self:
        """Set the total that all the tables share."""
        to_loss(privacy_budget)
        if self._budget is not None:
            raise InvalidInputError("The builder already has a budget.\nSet it once.")
        self._budget = privacy_budget
        return self

    def with_private_dataframe(
        self, source_id: str, dataframe: object, protected_change: ProtectedChange | None = None
    ) -> Self:
        """Add a private table. Unless a change is given, each person is one row of it."""
        name = unused_name(source_id, self._private, self._public)
        change = AddOneRow() if protected_change is None else protected_change
        if not isinstance(change, ProtectedChange):
            raise InvalidInputError(
                f"protected_change cannot be a value of type {type(change).__name__}.\n"
                'Pass, for example, AddOneRow(), AddMaxRows(3) or AddRowsWithID("id").'
            )
        self._private[name] = as_private(dataframe), change._unit()
        return self

    def with_public_dataframe(self, source_id: str, dataframe: object) -> Self:
        """Add a table that everyone may know, for joins."""
        name = unused_name(source_id, self._private, self._public)
        self._public[name] = read_public(dataframe)
        return self

    def with_id_space(self, id_space: str) -> Self:
        """Declare a set of identifiers that mean the same people in each table that uses it."""
        name = read_source_id(id_space, "an ID space")
        if name in self._id_spaces:
            raise InvalidInputError(f'The builder already has the ID space "{name}".\nAdd it once.')
        self._id_spaces.add(name)
        return self

    def with_ledger(
        self,
        ledger: str | os.PathLike[str] | None = None,
        dataset: str | None = None,
        *,
        snapshot: str | None = None,
        label: str | None = None,
        partitions: Partitions | None = None,
        user: str | None = None,
        create: bool = True,
    ) -> Self:
        """Keep the budget in a durable ledger, under the name `dataset`."""
        self._tracking = Tracking(ledger, dataset, snapshot, label, partitions, user, create)
        return self

    def _open(self) -> tuple[Curator, Tables, Budget]:
        if self._budget is None:
            raise InvalidInputError("The session has no budget.\nCall .with_privacy_budget(...).")
        if not self._private:
            raise InvalidInputError(
                "The session has no private table.\nCall .with_private_dataframe(...)."
            )
        self._check_id_spaces()
        curator = open_curator(self._private, to_loss(self._budget), tracking=self._tracking)
        private = {name: private_table(name, curator.catalog) for name in self._private}
        return curator, Tables(private, dict(self._public)), self._budget

    def _check_id_spaces(self) -> None:
        """Between tables, a mistyped space would change who counts as one person."""
        spaces = [
            unit.id_space for _, unit in self._private.values() if unit.identifier is not None
        ]
        if len(spaces) > 1 and (missing := sorted({*spaces} - self._id_spaces)):
            raise InvalidInputError(
                f"The builder has no ID space {quoted(missing)}.\n"
                f'Call .with_id_space("{missing[0]}").'
            )
