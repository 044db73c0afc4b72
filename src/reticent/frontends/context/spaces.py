"""The domain and metric of plain values."""

import copy
import numbers
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.plan.declaration import DistanceUnit, PrivacyUnit
from reticent.framework import distances
from reticent.framework.core import require_member
from reticent.framework.domains import Domain, atom_domain, is_vector, read_domain, vector_domain
from reticent.frontends.context.chains import Values

_METRICS = {
    "absolute": distances.ABSOLUTE,
    "l1": distances.L1,
    "l2": distances.L2,
    "local": distances.DISCRETE,
}


def to_values(data: Any, unit: object, domain: object) -> Values:
    """Checking the data against its domain is the curator's act, done once."""
    if isinstance(unit, DistanceUnit):
        metric, distance = _METRICS[unit.metric], unit.distance
    elif isinstance(unit, PrivacyUnit) and unit.identifier is None:
        metric = distances.CHANGE_ONE if unit.replaced else distances.SYMMETRIC
        distance = Fraction(unit.contributions)
    else:
        raise InvalidInputError(
            "Plain values need a privacy unit with no identifier.\n"
            "Pass, for example, dp.unit_of(contributions=1), or put the values in a frame."
        )
    declared = (
        _infer(data, metric == distances.CHANGE_ONE) if domain is None else read_domain(domain)
    )
    require_member(declared, data)
    if metric == distances.SYMMETRIC and getattr(declared, "size", None) is not None:
        # With a public size no row can be added, so a person's rows are replaced.
        distance, unit = 2 * distance, PrivacyUnit(int(distance), replaced=True)
    return Values(copy.deepcopy(data), (declared, metric), distance, str(unit))


def _infer(data: Any, sized: bool) -> Domain:
    items = data if is_vector(data) else [data]
    kinds = {_kind(item) for item in (items[:1] if isinstance(data, np.ndarray) else items)}
    kinds = {float} if kinds == {int, float} else kinds
    if len(kinds) != 1 or None in kinds or isinstance(data, Mapping):
        raise InvalidInputError(
            "The domain of these values cannot be told from them.\n"
            "Pass it, as in domain=dp.vector_domain(dp.atom_domain(T=float))."
        )
    atom = atom_domain(T=kinds.pop())
    return vector_domain(atom, len(data) if sized else None) if is_vector(data) else atom


def _kind(value: object) -> type | None:
    for kind, of in (
        (bool, bool | np.bool_),
        (int, numbers.Integral),
        (float, numbers.Real),
        (str, str),
    ):
        if isinstance(value, of):
            return kind
    return None
