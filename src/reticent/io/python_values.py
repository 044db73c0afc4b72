"""Taking what a user's Python function gives into a column, without failing."""

import datetime
import numbers
from contextlib import suppress
from typing import Any

import numpy as np

from reticent.core.plan.types import DataType, Kind


def conform(value: Any, dtype: DataType) -> object:
    """The value as a plain object that a column of this type can hold, or else None."""
    if isinstance(value, np.generic):
        value = value.item()
    with suppress(OverflowError, ValueError):
        match dtype.kind:
            case Kind.BOOL if isinstance(value, bool):
                return value
            case Kind.INT if isinstance(value, numbers.Real) and value == int(float(value)):
                return int(float(value)) if abs(float(value)) < 2**63 else None
            case Kind.INT if isinstance(value, int) and -(2**63) <= value < 2**63:
                return value
            case Kind.FLOAT if isinstance(value, numbers.Real):
                return float(value)
            case Kind.STRING if isinstance(value, str):
                return str.encode(value).decode()
            case Kind.DATETIME if isinstance(value, datetime.datetime):
                moment = value.astimezone(datetime.UTC) if value.tzinfo else value
                return datetime.datetime.combine(moment.date(), moment.time().replace(fold=0))
            case Kind.DATE if isinstance(value, datetime.date):
                return datetime.date(value.year, value.month, value.day)
    return None
