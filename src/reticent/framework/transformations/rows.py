"""Vectors of rows: which ones a step accepts, how neighbours differ, and row-by-row steps."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reticent.core.errors import InvalidInputError
from reticent.framework.core import Transformation, misfit
from reticent.framework.distances import CHANGE_ONE, SYMMETRIC, Metric
from reticent.framework.domains import AtomDomain, Domain, OptionDomain, VectorDomain, like

Array = NDArray[Any]
Map = Callable[[Fraction], Fraction]
NUMBERS = (int, float)
KEYS = (str, int, bool)

_DTYPES: dict[type, type] = {int: np.int64, float: np.float64, bool: np.bool_}


@dataclass(frozen=True)
class Rows:
    """The input space of the step called `name`."""

    name: str
    domain: VectorDomain
    metric: Metric

    @property
    def element(self) -> Domain:
        return self.domain.element_domain

    def misfit(self, needs: str, fix: str) -> InvalidInputError:
        return misfit(self.name, self.domain, self.metric, needs, fix)

    def atom(self, *types: type, optional: bool = False) -> AtomDomain:
        """The rows' domain. It must be of one of any `types`, and lack None unless `optional`."""
        atom = _without_none(self.element)
        if not isinstance(atom, AtomDomain) or (types and atom.T not in types):
            names = " or ".join(kind.__name__ for kind in types) or "single values"
            raise self.misfit(f"a vector of {names}", "Convert it first, as with dp.t.then_cast.")
        if isinstance(self.element, OptionDomain) and not optional:
            fix = "Put dp.t.then_impute_constant or then_drop_null before it."
            raise self.misfit("a vector without None", fix)
        return atom

    def bound(self, moved: Fraction | int, replaced: Fraction | int) -> Map:
        """A map, from the effect of one row added or removed, and of one replaced."""
        each = replaced if self.metric == CHANGE_ONE else moved
        return lambda distance: distance * each

    def sized_bound(self, moved: Fraction | int, replaced: Fraction | int) -> Map:
        """The same, using that between vectors of a public size each removal has an addition."""
        if self.metric == CHANGE_ONE or self.domain.size is None:
            return self.bound(moved, replaced)
        # An odd distance is rounded up, so that a distance of 1 never calls for no noise.
        return lambda distance: Fraction((distance + 1) // 2 * replaced)

    def step(
        self,
        function: Callable[[Array], Any],
        bound: Callable[[Fraction], Any],
        domain: Domain,
        metric: Metric,
    ) -> Transformation:
        """A step whose function takes an array. A vector comes out as the kind that went in."""

        def run(values: Any) -> Any:
            result = function(as_array(values, self.element))
            if isinstance(domain, VectorDomain):
                return like(values, as_array(result, domain.element_domain))
            return result

        return Transformation(self.domain, self.metric, run, bound, domain, metric)

    def row_by_row(self, function: Callable[[Array], Any], element: Domain) -> Transformation:
        """A step that makes each row from one input row alone.

        Rows that two inputs share give rows that the outputs share, so no distance grows.
        """
        domain = VectorDomain(element, self.domain.size)
        return self.step(function, lambda distance: distance, domain, self.metric)


def read_rows(name: str, domain: Domain, metric: Metric) -> Rows:
    if not isinstance(domain, VectorDomain) or metric not in (SYMMETRIC, CHANGE_ONE):
        needs = f"a vector under {SYMMETRIC} or {CHANGE_ONE}"
        raise misfit(name, domain, metric, needs, "Apply it to rows, before any aggregate.")
    return Rows(name, domain, metric)


def as_array(values: Any, element: Domain) -> Array:
    """An array whose type follows from the domain, and never from the values."""
    if isinstance(element, AtomDomain) and element.T in _DTYPES:
        with np.errstate(all="ignore"):
            return np.asarray(values, dtype=_DTYPES[element.T])
    atom = _without_none(element)
    if isinstance(atom, AtomDomain):
        values = [None if value is None else atom.T(value) for value in values]
    return np.fromiter(values, dtype=object, count=len(values))


def read_constant(value: Any, domain: Domain, name: str) -> Any:
    """A public value that is to stand among the rows."""
    if not domain.member(value):
        raise InvalidInputError(f"{name} must be in {domain}, and {value!r} is not.")
    return as_array([value], domain).tolist()[0]


def _without_none(domain: Domain) -> Domain:
    return _without_none(domain.element_domain) if isinstance(domain, OptionDomain) else domain
