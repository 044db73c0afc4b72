"""The tables that a session's queries can name, and the limits that they can enforce."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeAlias

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import positive_int
from reticent.core.plan.expressions import Column
from reticent.frontends.frame import Frame
from reticent.frontends.session.arguments import read_name, read_source_id
from reticent.frontends.steps import DropExcess, DropNonUnique


@dataclass(frozen=True)
class Tables:
    private: dict[str, Frame]
    public: dict[str, Frame]

    def find(self, source_id: object) -> Frame:
        return _find(source_id, self.private | self.public, "table")

    def find_private(self, source_id: object) -> Frame:
        return _find(source_id, self.private, "private table")

    def find_public(self, source_id: object) -> Frame:
        return _find(source_id, self.public, "public table")


def unused_name(source_id: object, *taken: Collection[str]) -> str:
    """Check the name of a new table."""
    name = read_source_id(source_id)
    if any(name in names for names in taken):
        raise InvalidInputError(f'There is already a table "{name}".\nChoose another name.')
    return name


def _find(source_id: object, tables: dict[str, Frame], kind: str) -> Frame:
    name = read_name(source_id, "The name of a table")
    if name not in tables:
        raise InvalidInputError(
            f'There is no {kind} "{name}".\nThe session\'s {kind}s are: {quoted(tables)}.'
        )
    return tables[name]


Step: TypeAlias = Callable[[Frame, Tables], Frame]


@dataclass(frozen=True)
class Rows:
    """Steps that wait for a session to give them their table."""

    source_id: str
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> "Rows":
        return Rows(self.source_id, (*self.steps, step))

    def build(self, tables: Tables) -> Frame:
        frame = tables.find_private(self.source_id)
        for step in self.steps:
            frame = step(frame, tables)
        return frame


def grouping_column(frame: Frame) -> str | None:
    """The column whose groups limit a person who has no identifier."""
    facts = frame.facts
    if facts.stability is None or facts.stability.person:
        return None
    limited = [by for by, _ in facts.stability.rows]
    return next((name for name, column in facts.columns.items() if {column} in limited), None)


def unit_columns(frame: Frame) -> list[str]:
    """The columns that say who a person is."""
    return [name for name in (frame.identifier, grouping_column(frame)) if name is not None]


def id_space(frame: Frame) -> str | None:
    stability = frame.facts.stability
    return stability.person.space if stability and stability.person else None


class Constraint(ABC):
    """The base class of the limits on an identifier that `QueryBuilder.enforce` takes.

    Use `MaxRowsPerID`, or `MaxGroupsPerID` together with `MaxRowsPerGroupPerID`.
    """

    @abstractmethod
    def _enforce(self, frame: Frame) -> Frame: ...


@dataclass(frozen=True)
class MaxRowsPerID(Constraint):
    """A limit on the number of rows of each identifier.

    Args:
        max: The most rows to keep, chosen at random. A low limit loses rows, and a high one adds
            noise.
    """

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
    """A limit on the number of groups that each identifier is in.

    Args:
        grouping_column: The column whose values are the groups.
        max: The most groups whose rows are kept, chosen at random.
    """

    def _enforce(self, frame: Frame) -> Frame:
        return frame.truncate_groups(int(self.max), self._by)


class MaxRowsPerGroupPerID(_GroupConstraint):
    """A limit on the number of rows that each identifier has in each group.

    Args:
        grouping_column: The column whose values are the groups.
        max: The most rows to keep in each group, chosen at random.
    """

    def _enforce(self, frame: Frame) -> Frame:
        return frame.truncate_rows(int(self.max), self._by)


class TruncationStrategy:
    """The ways in which `QueryBuilder.join_private` can limit the rows that share a key.

    `TruncationStrategy.DropExcess(max_rows)` keeps that many of them at random.
    `TruncationStrategy.DropNonUnique()` keeps a row only if no other row has its key.
    `TruncationStrategy.Type` is the type of either, for use in annotations.
    """

    DropExcess = DropExcess
    DropNonUnique = DropNonUnique
    Type = DropExcess | DropNonUnique
