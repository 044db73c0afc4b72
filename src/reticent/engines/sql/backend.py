"""What the SQL lowering asks of Spark or DuckDB."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import polars as pl

from reticent.core.errors import DataError, ReticentError
from reticent.core.plan.types import Kind
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.relations import Relation
from reticent.engines.sql.trees import Sql
from reticent.io.engine_tables import Host, Stored

if TYPE_CHECKING:
    from reticent.engines.sql.frames import Frame

Batches: TypeAlias = Iterator[pl.DataFrame]
Mapper: TypeAlias = Callable[[Batches], Batches]
Digests: TypeAlias = tuple[str, str | None]
"""One that covers the columns' names, and one that does not unless there is no row."""
_Result = TypeVar("_Result")


class Backend(Protocol):
    """Tables go in and out in the types of `physical`. None outlives the objects that use it."""

    dialect: Dialect
    fragile: tuple[Kind, ...]
    """The kinds of column in which one stored value can make a scan fail."""
    spills: bool
    """Whether the rows that `keep` holds may be more than fit in memory."""

    def shares(self, host: Host) -> bool:
        """Whether a table there can be read here."""

    def read(self, x: Sql, stored: Stored) -> Sql:
        """A stored value that is not a list, in the type that holds it. This never fails."""

    def upload(self, rows: pl.DataFrame) -> Relation: ...

    def bind(self, rows: Relation) -> Any:
        """Have the engine accept a query, without reading a row."""

    def fetch(self, rows: Relation, expected: int = 0) -> pl.DataFrame:
        """Run a query, which is known to give up to `expected` rows."""

    def keep(self, rows: Relation) -> Relation:
        """Run a query once, and hold its rows in the engine."""

    def let_go(self, held: Relation) -> None:
        """Free what `keep` gave, sooner than dropping it would. This never fails."""

    def run_python(
        self, rows: Relation, together: str | None, function: Mapper, result: pl.DataFrame
    ) -> Relation:
        """Hold what a function makes of the rows, in the columns of the empty `result`.

        Rows that share a value of `together` reach one call, next to each other.
        """

    def check_python(self, function: Mapper) -> None:
        """Refuse a function that could not reach the rows."""

    def is_plain(self, native: Any) -> bool:
        """Whether a table only reads typed columns, so that no row can make it fail."""

    def run_through(self, rows: Relation) -> None:
        """Compute every value and keep none. An error is the engine's own, for the curator."""

    def digest(self, frame: "Frame") -> Digests: ...

    def export(self, result: pl.DataFrame) -> Any:
        """A published table, in the type of frame that a session returns."""


def masked(dialect: Dialect, action: Callable[[], _Result]) -> _Result:
    """Run something that reads private rows. An engine's message may quote one."""
    try:
        return action()
    except ReticentError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = type(error).__name__
    # Raised outside the handler, so that no traceback leads to that message.
    raise DataError(
        f"{dialect.title} could not finish the query ({cause}).\n"
        "Check that its tables are still there and unchanged, and that it has the memory and "
        "disk. With a ledger, the same query then finishes at no new charge."
    )
