"""Which engine runs a budget's queries. SQL is loaded only where a table asks for it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from reticent.core.engine import Draw, Engine
from reticent.core.plan.tables import Scan
from reticent.engines.lowering import IsSeeded
from reticent.engines.memory import BoundedEngine
from reticent.io.digest import digest
from reticent.io.engine_tables import EngineTable, Host, Private
from reticent.io.source import Source

if TYPE_CHECKING:
    from reticent.engines.sql.backend import Backend


def engine_for(
    sources: Mapping[str, Private], draw: Draw, is_seeded: IsSeeded, host: Host | None = None
) -> Engine:
    """The engine that holds one of the tables. Those in memory are handed to it."""
    host = next((s.host for s in sources.values() if isinstance(s, EngineTable)), host)
    if host is None:
        held = {n: s for n, s in sources.items() if isinstance(s, Source)}
        return BoundedEngine(held, draw, is_seeded)
    from reticent.engines.sql.engine import SqlEngine

    return SqlEngine(sources, _backend(host), draw, is_seeded)


def digest_of(source: Private) -> tuple[str, str | None]:
    if isinstance(source, Source):
        return digest(source)
    from reticent.engines.sql.tables import Lowering, Tables

    backend = _backend(source.host)
    frame = Lowering(Tables({"": source}, backend, lambda bounds: 0 * bounds)).table(Scan(""), None)
    return backend.digest(frame)


def _backend(host: Host) -> "Backend":
    from reticent.engines.sql.duckdb import DuckDBBackend
    from reticent.engines.sql.spark import SparkBackend

    return (SparkBackend if host.engine == "spark" else DuckDBBackend)(host.handle)
