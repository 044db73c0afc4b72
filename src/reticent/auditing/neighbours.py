"""Made-up pairs of tables that differ by one awkward person."""

import datetime
import math
from collections.abc import Mapping
from typing import Any

import polars as pl

from reticent.auditing.subjects import Neighbours
from reticent.core.errors import InvalidInputError, unknown_column
from reticent.core.plan.declaration import PrivacyUnit
from reticent.core.plan.statistics import read_bounds
from reticent.core.plan.types import DataType, Kind, to_polars
from reticent.frontends.context.declarations import Margin, with_margins
from reticent.io.schema import read_declaration

_OTHERS = 12
_HEAVY = 500


def neighbours(
    schema: Mapping[str, object],
    unit: PrivacyUnit,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    keys: Mapping[str, list[Any]] | None = None,
    margins: list[Margin] | None = None,
) -> list[Neighbours]:
    """Worst cases for a schema and a unit: values at and past `bounds`, missing values, a new
    key, many keys, a very heavy person and an empty table. Others' rows take the `keys`."""
    if not isinstance(unit, PrivacyUnit) or not isinstance(schema, Mapping):
        raise InvalidInputError(
            "neighbours needs a dict of column types, and a table's dp.unit_of."
        )
    unit = with_margins(unit, margins)
    types = read_declaration(schema, list(schema))
    if unknown := {*unit.columns, *(bounds or {}), *(keys or {})} - types.keys():
        raise unknown_column(min(unknown), types)
    limits = {name: read_bounds(pair) for name, pair in (bounds or {}).items()}

    def usual(name: str, i: int) -> Any:
        listed = (keys or {}).get(name)
        if name in limits and not listed:
            low, high = limits[name]
            return _as(types[name], low + (high - low) * (i % 3 + 1) / 4)
        return listed[i % len(listed)] if listed else _nth(types[name], i % 3)

    def extreme(name: str, side: int, beyond: bool) -> Any:
        if name not in limits:
            return usual(name, 0)
        far = (-math.inf, math.inf) if types[name].kind is Kind.FLOAT else (-(2**63), 2**63 - 1)
        return far[side] if beyond else _as(types[name], limits[name][side])

    def key(name: str, i: int) -> Any:
        return extreme(name, 1, False) if name in limits else _nth(types[name], 1000 + i)

    def nan(name: str, i: int) -> Any:
        if name not in limits:
            return usual(name, 0)
        return math.nan if types[name].kind is Kind.FLOAT else None

    people = {
        "a person at the upper bounds": lambda name, i: extreme(name, 1, False),
        "a person at the lower bounds": lambda name, i: extreme(name, 0, False),
        "a person far above the bounds": lambda name, i: extreme(name, 1, True),
        "a person far below the bounds": lambda name, i: extreme(name, 0, True),
        "a person with NaN values": nan,
        "a person with only nulls": lambda name, i: None,
        "a person with a new key": lambda name, i: key(name, 0),
    }
    if not unit.limits:
        people["a person with many new keys"] = key
        people["a person in every group"] = lambda name, i: (
            extreme(name, 1, False) if name in limits else usual(name, i)
        )
    pinned = {name for by in unit.public_keys for name in by}
    count = min([unit.contributions, *(limit.rows for limit in unit.limits if limit.rows)])

    def table(value: Any, rows: int, others: int = _OTHERS) -> pl.DataFrame:
        def column(name: str) -> list[Any]:
            if name == unit.identifier:
                ids = [*range(others), *(_OTHERS + i % count for i in range(rows))]
                return [_nth(types[name], i) for i in ids]
            own = (usual(name, 0) if name in pinned else value(name, i) for i in range(rows))
            return [*(usual(name, i) for i in range(others)), *own]

        return pl.DataFrame({n: pl.Series(column(n), dtype=to_polars(t)) for n, t in types.items()})

    high, low = people["a person at the upper bounds"], people["a person at the lower bounds"]
    rows = count if unit.identifier is None else 10 * count
    pairs = [
        Neighbours(
            table(high if value is low else low, rows * unit.replaced), table(value, rows), name
        )
        for name, value in people.items()
    ]
    if unit.identifier is not None:
        pairs.append(Neighbours(table(high, 0), table(high, _HEAVY * count), "a very heavy person"))
    if not unit.replaced and not pinned:
        pairs.append(Neighbours(table(high, 0, 0), table(high, rows, 0), "an empty table"))
    return pairs


def _as(dtype: DataType, number: float) -> float | int:
    return round(number) if dtype.kind is Kind.INT else number


def _nth(dtype: DataType, i: int) -> Any:
    """Values that differ for each i, where the type has enough."""
    if dtype.levels:
        return dtype.levels[i % len(dtype.levels)]
    values: dict[Kind, object] = {
        Kind.BOOL: i % 2 == 1,
        Kind.INT: i,
        Kind.FLOAT: float(i),
        Kind.STRING: f"key {i}",
        Kind.DATE: datetime.date(2000, 1, 1) + datetime.timedelta(i),
        Kind.DATETIME: datetime.datetime(2000, 1, 1) + datetime.timedelta(i),
        Kind.DURATION: datetime.timedelta(i),
    }
    return values.get(dtype.kind)
