"""A survey as the plain data that a ledger keeps. These names are the stored format."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reticent.core.contingency import Measured
from reticent.core.errors import LedgerError
from reticent.core.plan.types import DataType, Kind
from reticent.models.axes import Axis
from reticent.models.survey import Survey

FORMAT_VERSION = 1
_MARK = "contingency table"


def to_plain(axes: Sequence[Axis], survey: Survey) -> dict[str, Any]:
    columns = [
        {
            "name": axis.name,
            "type": [axis.dtype.kind.value, axis.dtype.levels, axis.dtype.zone],
            "keys": axis.keys,
            "cuts": axis.cuts,
            "span": axis.span,
            "tilts": axis.tilts,
            "groups": groups.tolist(),
        }
        for axis, groups in zip(axes, survey.groups, strict=True)
    ]
    return {
        _MARK: FORMAT_VERSION,
        "columns": columns,
        "singles": list(map(_table, survey.singles)),
        "marginals": list(map(_table, survey.marginals)),
    }


def is_survey(plain: object) -> bool:
    return isinstance(plain, dict) and _MARK in plain


def from_plain(plain: dict[str, Any]) -> tuple[tuple[Axis, ...], Survey]:
    if plain[_MARK] > FORMAT_VERSION:
        raise LedgerError("This table was stored by a newer Reticent.\nUpgrade to read it.")
    groups = tuple(np.array(each["groups"], dtype=np.int64) for each in plain["columns"])
    singles, marginals = (tuple(map(_measured, plain[part])) for part in ("singles", "marginals"))
    return tuple(map(_axis, plain["columns"])), Survey(singles, groups, marginals)


def _table(measured: Measured) -> dict[str, Any]:
    return {
        "columns": measured.columns,
        "shape": measured.values.shape,
        "counts": measured.values.astype("<f8").tobytes(),
        "std": measured.std,
    }


def _measured(table: dict[str, Any]) -> Measured:
    counts = np.frombuffer(table["counts"], dtype="<f8").reshape(table["shape"])
    return Measured(tuple(table["columns"]), counts, table["std"])


def _axis(column: dict[str, Any]) -> Axis:
    kind, levels, zone = column["type"]
    parts = (_tuple(column.get(part)) for part in ("keys", "cuts", "span", "tilts"))
    return Axis(column["name"], DataType(Kind(kind), _tuple(levels), zone), *parts)


def _tuple(items: Any) -> Any:
    return None if items is None else tuple(items)
