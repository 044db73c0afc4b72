"""Limits on the rows of one identifier, which a query enforces by truncating."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from reticent.core.exact import positive_int
from reticent.core.plan.expressions import Column
from reticent.frontends.frame import Frame
from reticent.frontends.session.arguments import read_name
from reticent.frontends.steps import DropExcess, DropNonUnique


class Constraint(ABC):
    """The base of the limits that `QueryBuilder.enforce` takes."""

    @abstractmethod
    def _enforce(self, frame: Frame) -> Frame: ...


@dataclass(frozen=True)
class MaxRowsPerID(Constraint):
    """Keep at most `max` rows of each identifier."""

    max: int

    def __post_init__(self) -> None:
        positive_int(self.max, "max")

    def _enforce(self, frame: Frame) -> Frame:
        return frame.truncate_rows(int(self.max), [])


@dataclass(frozen=True)
class _GroupConstraint(Constraint):
    grouping_column: str
    max: int

    def __post_init__(self) -> None:
        read_name(self.grouping_column)
        positive_int(self.max, "max")

    @property
    def _by(self) -> list[tuple[str, Column]]:
        return [(self.grouping_column, Column(self.grouping_column))]


class MaxGroupsPerID(_GroupConstraint):
    """Keep each identifier's rows in at most `max` groups of `grouping_column`."""

    def _enforce(self, frame: Frame) -> Frame:
        return frame.truncate_groups(int(self.max), self._by)


class MaxRowsPerGroupPerID(_GroupConstraint):
    """Keep at most `max` rows of each identifier in each group of `grouping_column`."""

    def _enforce(self, frame: Frame) -> Frame:
        return frame.truncate_rows(int(self.max), self._by)


class TruncationStrategy:
    """How a private join limits the rows that share a key."""

    DropExcess = DropExcess
    DropNonUnique = DropNonUnique
    Type = DropExcess | DropNonUnique
