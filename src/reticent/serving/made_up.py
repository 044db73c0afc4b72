"""Rows that follow a declaration and nothing else, to develop queries against."""

from datetime import date

import numpy as np
import polars as pl

from reticent.core.plan.declaration import Declaration
from reticent.core.plan.expressions import DAY
from reticent.core.plan.types import DataType, Kind, to_polars, to_series
from reticent.frontends.frame import Hints, constants_of

_ROWS_OF_A_PERSON, _WORDS = 5, 8
_FIRST_DAY = (date(2024, 1, 1) - date(1970, 1, 1)).days
_UNITS = {Kind.DATE: 1, Kind.DATETIME: DAY}


def made_up_rows(table: Declaration, hints: Hints, rows: int, seed: int) -> pl.DataFrame:
    """Each column is uniform over its keys or its bounds, and independent of the others."""
    random = np.random.default_rng(seed)

    def column(name: str, dtype: DataType) -> pl.Series:
        low, high = hints.bounds.get(name, (0, 100))
        values: list[object]
        if name == table.unit.identifier:
            people = random.integers(0, rows // _ROWS_OF_A_PERSON + 1, rows)
            return pl.Series(people).cast(to_polars(dtype), strict=False)
        if table.periods and name == table.periods.column:
            return pl.Series(table.periods.days).sample(rows, with_replacement=True, seed=seed)
        if name in hints.keys:
            values = list(constants_of(hints.keys[name], dtype))
        elif dtype.is_numeric:
            numbers = random.uniform(low, high, rows)
            if dtype.kind is Kind.INT:
                numbers = numbers.round().clip(np.ceil(low), np.floor(high))
            return pl.Series(numbers).cast(to_polars(dtype), strict=False)
        elif dtype.kind in _UNITS:
            values = [(_FIRST_DAY + day) * _UNITS[dtype.kind] for day in range(366)]
        elif dtype.kind is Kind.STRING:
            values = [f"{name} {number}" for number in range(1, _WORDS + 1)]
        else:
            values = [False, True] if dtype.kind is Kind.BOOL else [None]
        return to_series(values or [None], dtype).gather(random.integers(0, len(values) or 1, rows))

    return pl.DataFrame({name: column(name, dtype) for name, dtype in table.schema.items()})
