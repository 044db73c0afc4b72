"""A column that divides a dataset, so that its parts can each spend the whole budget."""

import datetime
import numbers
from collections.abc import Iterable
from dataclasses import dataclass

from reticent.base.errors import InvalidInputError
from reticent.base.exact import listed, positive_int
from reticent.base.types import DataType, Kind

_EPOCH = datetime.date(1970, 1, 1)


@dataclass(frozen=True)
class Partitions:
    """The public `values` of a column, and the most of them that one person ever has.

    That is a fact about the data for its whole life, later snapshots included.
    """

    column: str
    values: Iterable[str | int | datetime.date]
    most_per_person: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", tuple(listed(self.values)))
        most = positive_int(self.most_per_person, "most_per_person")
        object.__setattr__(self, "most_per_person", most)
        if not isinstance(self.column, str) or len({_kind(value) for value in self.values}) != 1:
            raise InvalidInputError(
                "Partitions need a column's name, and a list of values of one type.\n"
                'Write, for example, dp.Partitions("region", ["north", "south"], 1).'
            )

    def __str__(self) -> str:
        return (
            f'Nobody is in more than {self.most_per_person} of the partitions by "{self.column}".'
        )


def declared_names(partitions: Partitions) -> tuple[str, ...]:
    return tuple(sorted(map(str, partitions.values)))


def check_type(partitions: Partitions, dtype: DataType) -> None:
    kind = _kind(next(iter(partitions.values)))
    if kind is not (Kind.STRING if dtype.is_text else dtype.kind):
        raise InvalidInputError(
            f'The partitions are of type {kind}, but "{partitions.column}" is {dtype}.\n'
            "List values of the column's own type: text, integers or dates."
        )


def names_of(partitions: Partitions, constants: Iterable[object]) -> tuple[str, ...] | None:
    """The partitions that a plan's constants stand for, or None if some stands for none."""
    kind, names = _kind(next(iter(partitions.values))), []
    for constant in constants:
        if type(constant) is not (str if kind is Kind.STRING else int):
            return None
        if kind is Kind.DATE and isinstance(constant, int):
            constant = _EPOCH + datetime.timedelta(constant)
        names.append(str(constant))
    return tuple(sorted(names))


def _kind(value: object) -> Kind:
    if isinstance(value, str):
        return Kind.STRING
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return Kind.INT
    if type(value) is datetime.date:
        return Kind.DATE
    raise InvalidInputError(
        f"A partition's value must be text, an integer or a date, not {value!r}."
    )
