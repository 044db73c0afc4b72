"""What a lowering rule is given.

An engine may evaluate any part of a tree on any row, even a branch that is not taken. So a
rule makes its input safe first, and masks the result after.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from reticent.engines.lowering import CallSite
from reticent.engines.sql.dialects import SPARK, Dialect
from reticent.engines.sql.expressions.binding import let
from reticent.engines.sql.trees import Sql


@dataclass(frozen=True)
class Site(CallSite):
    """A resolved call, with its arguments lowered."""

    args: Sequence[Sql]
    dialect: Dialect

    @property
    def x(self) -> Sql:
        return self.args[0]

    @property
    def on_spark(self) -> bool:
        return self.dialect is SPARK

    def let(self, value: Sql, body: Callable[[Sql], Sql]) -> Sql:
        """`body(value)`, for a body that mentions it often. Arguments are bound already."""
        return let(self.dialect, [value], body)


Rule: TypeAlias = Callable[[Site], Sql]
