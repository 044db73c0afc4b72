"""The rows of the tables that are evaluated once."""

from collections.abc import Callable, MutableMapping
from threading import RLock
from typing import Generic, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from reticent.plan.tables import Pinned

IsSeeded: TypeAlias = Callable[[], bool]
"""Whether a draw made now would come from a seed."""

_Rows = TypeVar("_Rows")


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
