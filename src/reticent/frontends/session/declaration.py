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
    """The base class of the ways to say what one person is in a table.

    Use `AddOneRow`, `AddMaxRows`, `AddMaxRowsInMaxGroups` or `AddRowsWithID`.
    """

    @abstractmethod
    def _unit(self) -> PrivacyUnit: ...

    def __post_init__(self) -> None:
        self._unit()


@dataclass(frozen=True)
class AddMaxRows(ProtectedChange):
    """Protect people who each have up to a given number of rows.

    This states a fact about the data. Nothing checks or enforces it.

    Args:
        max_rows: The most rows that one person adds or removes.
    """

    max_rows: int

    def _unit(self) -> PrivacyUnit:
        return PrivacyUnit(positive_int(self.max_rows, "max_rows"))


class AddOneRow(AddMaxRows):
    """Protect people who each have one row.

    This states a fact about the data. Nothing checks or enforces it.
    """

    def __init__(self) -> None:
        super().__init__(1)

    def __repr__(self) -> str:
        return "AddOneRow()"


@dataclass(frozen=True)
class AddMaxRowsInMaxGroups(ProtectedChange):
    """Protect people who each have a limited number of rows in a limited number of groups.

    This states a fact about the data. Nothing checks or enforces it.

    Args:
        grouping_column: The column whose values are the groups.
        max_groups: The most groups that one person is in.
        max_rows_per_group: The most rows that one person has in any one group.
    """

    grouping_column: str
    max_groups: int
    max_rows_per_group: int

    def _unit(self) -> PrivacyUnit:
        rows = positive_int(self.max_rows_per_group, "max_rows_per_group")
        groups = positive_int(self.max_groups, "max_groups")
        return PrivacyUnit.within([GroupLimit((read_name(self.grouping_column),), rows, groups)])


@dataclass(frozen=True)
class AddRowsWithID(ProtectedChange):
    """Protect all the rows that share an identifier, however many there are.

    Most statistics then need a limit, such as `.enforce(MaxRowsPerID(5))`. Rows with a null
    identifier are dropped.

    Args:
        id_column: The column that identifies a person.
        id_space: A name for the set of identifiers. Tables with the same name use the same
            identifiers for the same people.
    """

    id_column: str
    id_space: str = "default_id_space"

    def _unit(self) -> PrivacyUnit:
        space = read_source_id(self.id_space, "an ID space")
        return PrivacyUnit(1, identifier=read_name(self.id_column), id_space=space)


class Declaration:
    """The budget and the tables that a `Session.Builder` has gathered."""

    def __init__(self) -> None:
        self._budget: Budget | None = None
        self._private: dict[str, tuple[Private, PrivacyUnit]] = {}
        self._public: dict[str, Frame] = {}
        self._id_spaces: set[str] = set()
        self._tracking = Tracking()

    def with_privacy_budget(self, privacy_budget: Budget) -> Self:
        """Set the total budget, which all the tables share.

        Args:
            privacy_budget: The most that all queries together may cost, such as `PureDPBudget(1)`.

        Returns:
            This builder.
        """
        to_loss(privacy_budget)
        if self._budget is not None:
            raise InvalidInputError("The builder already has a budget.\nSet it once.")
        self._budget = privacy_budget
        return self

    def with_private_dataframe(
        self, source_id: str, dataframe: object, protected_change: ProtectedChange | None = None
    ) -> Self:
        """Add a private table.

        Args:
            source_id: The name by which queries refer to the table. It must be a Python identifier.
            dataframe: A `dp.scan(...)`, or a Polars, pandas, Arrow, DuckDB or Spark frame.
            protected_change: What one person is in the table. The default is `AddOneRow()`.

        Returns:
            This builder.
        """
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
        """Add a table that everyone may know, for use in `QueryBuilder.join_public`.

        Args:
            source_id: The name by which queries refer to the table. It must be a Python identifier.
            dataframe: A frame or a dict of lists. Its rows get no protection.

        Returns:
            This builder.
        """
        name = unused_name(source_id, self._private, self._public)
        self._public[name] = read_public(dataframe)
        return self

    def with_id_space(self, id_space: str) -> Self:
        """Declare a set of identifiers that mean the same people in each table that uses it.

        Every space must be declared once two tables have identifiers.

        Args:
            id_space: The name that the tables give to `AddRowsWithID`.

        Returns:
            This builder.
        """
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
        """Keep the budget and the answers in a durable ledger, so that they outlive the program.

        Args:
            ledger: The path of a SQLite file, or a PostgreSQL URL.
            dataset: The name under which the ledger keeps this population's budget.
            snapshot: Which of the dataset's snapshots the tables are. The default is the newest.
            label: Your name for this state of the data. It replaces the digest of the rows, for
                data that is too large to read at each opening.
            partitions: A `dp.Partitions`, if queries on separate parts of the data are to be
                charged apart.
            user: The name that the history records. The default is the login name.
            create: Whether to create the ledger and the dataset if they do not exist.

        Returns:
            This builder.
        """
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
