"""What a lowering rule is given.

An engine may evaluate any part of a tree on any row, even a branch that is not taken. So a
rule makes its input safe first, and masks the result after.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from reticent.engines.sites import CallSite
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.trees import Sql


@dataclass(frozen=True)
class Site(CallSite):
    """A resolved call, with its arguments lowered."""

    args: Sequence[Sql]
    dialect: Dialect

    @property
    def x(self) -> Sql:
        return self.args[0]


Rule: TypeAlias = Callable[[Site], Sql]
