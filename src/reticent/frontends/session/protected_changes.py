"""What one person is in a session's table."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from reticent.base.exact import positive_int
from reticent.base.unit import GroupLimit, PrivacyUnit
from reticent.frontends.session.arguments import read_name, read_source_id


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
        limit = GroupLimit((read_name(self.grouping_column),), rows, groups)
        return PrivacyUnit(rows * groups, limits=(limit,))


@dataclass(frozen=True)
class AddRowsWithID(ProtectedChange):
    """One person is every row with one value of `id_column`, in every table of `id_space`."""

    id_column: str
    id_space: str = "default_id_space"

    def _unit(self) -> PrivacyUnit:
        space = read_source_id(self.id_space, "an ID space")
        return PrivacyUnit(1, identifier=read_name(self.id_column), id_space=space)
