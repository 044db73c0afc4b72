"""Many marginals in one pass over the rows. Only their counts leave the engine."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from reticent.base.exact import Ints
from reticent.base.totals import Marginal
from reticent.engines.polars.totals import to_ints
from reticent.engines.sql.backend import Backend
from reticent.engines.sql.expressions.binding import array
from reticent.engines.sql.frames import Frame
from reticent.engines.sql.relations import fresh
from reticent.engines.sql.totals import ROWS
from reticent.engines.sql.trees import Sql, add, column, is_null, multiply, negated

_AT_ONCE = 500
"""The most marginals in one statement, which must stay small enough to compile."""


def count_marginals(
    frame: Frame, needs: Sequence[Marginal], backend: Backend
) -> dict[Marginal, Ints]:
    found: dict[Marginal, Ints] = {}
    for start in range(0, len(needs), _AT_ONCE):
        found |= _count(frame, needs[start : start + _AT_ONCE], backend)
    return found


def _count(frame: Frame, needs: Sequence[Marginal], backend: Backend) -> dict[Marginal, Ints]:
    """The cells of all the tables are numbered in a row. Each row becomes one number a table."""
    dialect, place, count = frame.dialect, fresh(), fresh()
    starts = list(accumulate((math.prod(need.shape) for need in needs), initial=0))

    def cell(need: Marginal, start: int) -> Sql:
        number, stride = dialect.integer(start), math.prod(need.shape)
        for i, size in zip(need.inputs, need.shape, strict=True):
            stride //= size
            number = add(number, multiply(frame.column(f"v{i}"), dialect.integer(stride)))
        return number

    cells = dialect.unnested(array(dialect, list(map(cell, needs, starts))))
    rows = frame.rows.select({place: cells}).filter(negated(is_null(column(place))))
    found = backend.fetch(rows.group([place], {count: ROWS}))
    counts = np.zeros(starts[-1], dtype=np.int64)
    counts[to_ints(found[place])] = to_ints(found[count])
    tables = np.split(counts, starts[1:-1])
    return {need: table.reshape(need.shape) for need, table in zip(needs, tables, strict=True)}
