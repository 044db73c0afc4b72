"""From a mechanism's outputs to numbers that events can be stated on."""

import math
import numbers
import warnings
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from reticent.base.errors import LedgerError
from reticent.base.exact import Floats
from reticent.release.result import Release

Features: TypeAlias = dict[str, Floats]
"""One number for each run, or NaN where that run had no such part."""

# Past these, the parts of one output and the features of all are left out.
_MOST_PARTS = 300
_MOST_FEATURES = 2000


def observe(mechanism: Callable[[], Any], runs: int) -> Features:
    """Run it many times. An error or a warning is an output too."""
    features: Features = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for run in range(runs):
            try:
                parts = list(_parts("output", mechanism()))
            except Exception as error:
                require_not_a_ledger(error)
                parts = [(f"raises {type(error).__name__}", 1.0)]
            parts += [(f"warns {str(warning.message)[:60]!r}", 1.0) for warning in caught]
            caught.clear()
            for name, value in parts:
                if name not in features and len(features) < _MOST_FEATURES:
                    features[name] = np.full(runs, np.nan)
                if name in features:
                    features[name][run] = value
    return features


def require_not_a_ledger(error: Exception) -> None:
    if isinstance(error, LedgerError):
        raise error


def with_low_bits(features: Features) -> Features:
    """Add the place of each float's lowest set bit, which floating-point noise gives away."""
    added = {}
    for name, values in features.items():
        usable = np.isfinite(values) & (values != 0)
        fraction, exponent = np.frexp(np.where(usable, values, 1))
        mantissa = (np.abs(fraction) * 2**53).astype(np.int64)
        place = np.log2(mantissa & -mantissa) + exponent - 53
        if (place < 0).any():
            added[f"the lowest set bit of {name}"] = np.where(usable, place, np.nan)
    return features | added


def _parts(path: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, Release):
        value = value.collect()
    if isinstance(value, numbers.Real | np.bool_) and not math.isnan(value):
        yield path, float(value)
        yield f"{path} is of type {type(value).__name__}", 1.0
    elif isinstance(value, pl.DataFrame):
        yield f"{path} has the columns {dict(value.schema)}", 1.0
        for column in value.head(_MOST_PARTS):
            yield from _parts(f"{path}[{column.name!r}]", column.to_list())
    elif isinstance(value, Mapping | Set):
        yield f"len({path})", len(value)
        for place, key in zip(range(_MOST_PARTS), value, strict=False):
            if isinstance(value, Mapping):
                yield f"the place of {key!r} in {path}", place
                yield from _parts(f"{path}[{key!r}]", value[key])
            else:
                yield f"{path} holds {key!r}", 1.0
    elif isinstance(value, list | tuple | bytes) or (isinstance(value, np.ndarray) and value.ndim):
        yield f"len({path})", len(value)
        for place, item in enumerate(value[:_MOST_PARTS]):
            yield from _parts(f"{path}[{place}]", item)
            if isinstance(item, str):
                yield f"{path} holds {item!r}", 1.0
    else:
        yield f"{path} is {value!r}", 1.0
