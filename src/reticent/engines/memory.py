"""Refusing, before the charge, to hold a table in memory that cannot fit there.

Whether a table is too large is settled once, as its curator opens it, from its files' metadata.
No query moves that line, so all the refusals together show only which side of it the table is on.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import polars as pl

from reticent.core.engine import Draw
from reticent.core.errors import InvalidInputError
from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import Call, Column, Expr
from reticent.core.plan.types import Schema
from reticent.engines.lowering import IsSeeded
from reticent.engines.polars.engine import PolarsEngine
from reticent.io.source import Source

_BYTES_A_ROW = 16
"""Well below the 24 that the lightest query was measured to hold."""
_ROOT = Path("/")


class BoundedEngine(PolarsEngine):
    """Polars, on a machine whose memory is known."""

    def __init__(self, sources: Mapping[str, Source], draw: Draw, is_seeded: IsSeeded) -> None:
        super().__init__(sources, draw, is_seeded)
        self._too_large = {name for name, source in sources.items() if _is_too_large(source)}

    def check(self, query: plan.Aggregate, key_types: Schema, person: int | None) -> None:
        super().check(query, key_types, person)
        if self._too_large and self._too_large & _held_by(query):
            raise InvalidInputError(
                "The table is too large for this machine's memory, where Polars would hold its "
                "rows to truncate them, clip them or compute a window.\n"
                'Nothing was charged. Run it on DuckDB, which spills to disk: set engine = "duckdb"'
                " in the declaration, or in Python pass duckdb.read_parquet(path) as the data."
            )


def machine_bytes() -> int | None:
    """The most that this process could hold, swap included. Only Linux says."""
    try:
        lines = (line.split() for line in (_ROOT / "proc/meminfo").read_text().splitlines())
        sizes = {name: 1024 * int(size) for name, size, *_ in lines}
        return min([sizes["MemTotal:"], *_cgroup_limits()]) + sizes["SwapTotal:"]
    except (OSError, ValueError, KeyError):
        return None


def _cgroup_limits() -> list[int]:
    """Those of the process's group and of each above it, in either version of the interface."""
    limits = []
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents) if controllers in ("", "memory") else ():
                with suppress(OSError, ValueError):
                    file = _ROOT / "sys/fs/cgroup" / controllers / folder / name
                    limits.append(int(file.read_text()))
    return limits


def _is_too_large(source: Source) -> bool:
    """Only Parquet says how many rows it has. Where some are left out, few may be left."""
    if source._files == ():
        return False
    # A file that cannot be read is refused elsewhere, in better words.
    with suppress(OSError, pl.exceptions.PolarsError):
        steps = source._rows.explain(optimized=False)
        if "Parquet SCAN" in steps and "FILTER" not in steps and (most := machine_bytes()):
            return bool(source._rows.select(pl.len()).collect().item() * _BYTES_A_ROW > most)
    return False


def _held_by(query: plan.Aggregate) -> set[str]:
    """The private tables that it holds whole. Clipping holds only the rows of listed keys."""
    holding = plan.TruncateRows, plan.TruncateGroups, plan.Window
    tables = [step.table for step in plan.steps_of(query) if isinstance(step, holding)]
    if query.clip is not None and query.keys is None:
        tables.append(query.table)
    return {name for table in tables for name in _whole_in(table)}


def _whole_in(table: plan.Table) -> set[str]:
    """The private tables of which no step before this one leaves rows out."""
    match table:
        case plan.Scan(name):
            return {name}
        case plan.Filter(plan.Scan(name), Call("not", (test,))) if _finds_nobody(test):
            return {name}
        case plan.Project(inner) | plan.Repeat(inner) | plan.Join(inner, how="left", caps=None):
            return _whole_in(inner)
        case plan.Union(left, right):
            return _whole_in(left) | _whole_in(right)
    return set()


def _finds_nobody(test: Expr) -> bool:
    """Whether it is the test for a missing identifier, with which every plan of people starts."""
    match test:
        case Call("or", (Call("is_null", (Column(),)), *_)):
            return True
    return False
