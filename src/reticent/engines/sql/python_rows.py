"""Running a user's Python function where the rows are."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from reticent.core.plan.tables import Apply, Scan
from reticent.core.plan.types import Schema, to_polars
from reticent.engines.polars.python_rows import apply
from reticent.engines.sql.backend import Backend, Batches
from reticent.engines.sql.frames import Frame, from_held, to_held, uploaded
from reticent.engines.sql.relations import fresh


@dataclass(frozen=True)
class _Mapper:
    """All that an executor needs. Batches come and go in the types that SQL holds."""

    step: Apply
    names: Mapping[str, str]
    types: Schema
    made: Schema
    """The result's columns, by the engine's names for them."""

    def __call__(self, batches: Batches) -> Batches:
        if self.step.identifier is None:
            yield from map(self._map, batches)
            return
        # A person's rows are next to each other, but may run on into the next batch.
        person = pl.col(self.names[self.step.identifier])
        open_ended: list[pl.DataFrame] = []
        for batch in (batch for batch in batches if batch.height):
            rows = pl.concat([*open_ended, batch])
            is_last = person.eq_missing(person.last())
            yield self._map(rows.filter(~is_last))
            open_ended = [rows.filter(is_last)]
        yield from map(self._map, open_ended)

    def _map(self, held: pl.DataFrame) -> pl.DataFrame:
        rows = held.with_columns(
            from_held(pl.col(column), self.types[name]).alias(column)
            for name, column in self.names.items()
        )
        return self.held(apply(self.step, rows, self.names))

    def held(self, columns: list[pl.Series]) -> pl.DataFrame:
        rows = pl.DataFrame(dict(zip(self.made, columns, strict=True)))
        return rows.select(to_held(pl.col(n), dtype).alias(n) for n, dtype in self.made.items())


def applied(step: Apply, frame: Frame, backend: Backend, dry: bool) -> Frame:
    """The result is held, so a function that is not repeatable is still run only once."""
    types = {name: frame.types[name] for name in step.kept} | dict(step.columns)
    names = {name: fresh() for name in types}
    made = {names[name]: dtype for name, dtype in types.items()}
    mapper = _Mapper(replace(step, table=Scan("")), frame.names, dict(frame.types), made)
    empty = [pl.Series(name, dtype=to_polars(dtype)) for name, dtype in made.items()]
    if dry:
        backend.check_python(mapper)
        backend.bind(frame.rows)
        return uploaded(pl.DataFrame(empty), types, backend)
    together = None
    if step.identifier is not None:
        frame, together = frame.keyed([step.identifier]), frame.names[step.identifier]
    rows = backend.run_python(frame.rows, together, mapper, mapper.held(empty))
    return Frame(rows, names, types, frame.dialect)
