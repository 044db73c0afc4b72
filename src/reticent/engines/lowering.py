"""What the engines' lowerings share: pinned tables, wanted columns and resolved calls."""

from collections.abc import Callable, Collection, Iterable, MutableMapping, Sequence
from dataclasses import dataclass
from threading import RLock
from typing import Any, Generic, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from reticent.core.plan.expressions import RANGES, Call, Column, Literal, columns_of
from reticent.core.plan.tables import Field, Pinned
from reticent.core.plan.types import DataType, Kind, Schema

IsSeeded: TypeAlias = Callable[[], bool]
"""Whether a draw made now would come from a seed."""

_Rows = TypeVar("_Rows")
_Expr = TypeVar("_Expr")


class Pins(Generic[_Rows]):
    """Rows that were sampled from a seed last only until they are read without one.

    Which of a person's rows a known seed keeps depends on other people's, so such a sample
    bounds nobody's effect. Every release that is called private still sees one sample for good.
    """

    def __init__(self, is_seeded: IsSeeded | None = None) -> None:
        """Without `is_seeded`, for rows from which nothing is released as private."""
        self._is_seeded = is_seeded or (lambda: False)
        self._held: MutableMapping[Pinned, tuple[_Rows, bool]] = WeakKeyDictionary()
        self._turn = RLock()

    def rows(self, table: Pinned, evaluate: Callable[[], _Rows]) -> _Rows:
        seeded = self._is_seeded()
        with self._turn:
            if table not in self._held or (self._held[table][1] and not seeded):
                self._held[table] = evaluate(), seeded
            return self._held[table][0]


Wanted: TypeAlias = Collection[str] | None
"""The columns that are needed, or None for all."""


def also(wanted: Wanted, names: Iterable[str]) -> Wanted:
    return None if wanted is None else {*wanted, *names}


def read_by(fields: Iterable[Field]) -> set[str]:
    return {name for each in fields for name in columns_of(each.expr)}


def tie_breakers(schema: Schema) -> list[str]:
    """The columns that can tell two rows apart, in the order that a window consults them."""
    telling = (name for name, t in schema.items() if t.kind not in (Kind.NULL, Kind.OTHER))
    return sorted(telling, key=lambda name: (not schema[name].is_scalar, name))


def balanced(apply: Callable[[_Expr, _Expr], _Expr], args: Sequence[_Expr]) -> _Expr:
    """Combine by halves, since a long chain would overflow an engine's stack."""
    if len(args) == 1:
        return args[0]
    half = len(args) // 2
    return apply(balanced(apply, args[:half]), balanced(apply, args[half:]))


@dataclass(frozen=True)
class CallSite(Generic[_Expr]):
    """A resolved call, with its arguments lowered."""

    call: Call
    args: Sequence[_Expr]

    @property
    def x(self) -> _Expr:
        return self.args[0]

    @property
    def options(self) -> tuple[Any, ...]:
        return self.call.options[:-2]

    @property
    def subject(self) -> DataType:
        """The type of the first argument."""
        return self._type_at(-2)

    @property
    def result(self) -> DataType:
        return self._type_at(-1)

    def constant(self, index: int) -> Any:
        """The value of an argument that is a literal, and None for anything else."""
        arg = self.call.args[index]
        return arg.value if isinstance(arg, Literal) else None

    def safe_range(self) -> tuple[int, int, int] | None:
        """For +, - or * of an integer column and a constant: where the result cannot overflow.

        Gives the column's place among the arguments, and its least and greatest safe values.
        Masking the others is faster than 128-bit arithmetic.
        """
        least, most = RANGES[Kind.INT]
        index = 0 if isinstance(self.call.args[0], Column) else 1
        k = self.constant(1 - index)
        if k is None or not isinstance(self.call.args[index], Column):
            return None
        if self.call.op == "add":
            low, high = least - k, most - k
        elif self.call.op == "subtract":
            low, high = (least + k, most + k) if index == 0 else (k - most, k - least)
        elif k > 0:
            low, high = -(-least // k), most // k
        else:
            return None
        return index, max(low, least), min(high, most)

    def _type_at(self, index: int) -> DataType:
        dtype = self.call.options[index]
        assert isinstance(dtype, DataType), "only resolved expressions can be lowered"
        return dtype
