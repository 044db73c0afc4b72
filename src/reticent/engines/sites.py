"""What every engine's rules read from a resolved call."""

from dataclasses import dataclass
from typing import Any

from reticent.base.types import DataType
from reticent.plan.expressions import Call, Literal


@dataclass(frozen=True)
class CallSite:
    call: Call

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

    def _type_at(self, index: int) -> DataType:
        dtype = self.call.options[index]
        assert isinstance(dtype, DataType), "only resolved expressions can be lowered"
        return dtype
