"""Queries on plain values: a chain of framework steps, calibrated and charged."""

import copy
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

from reticent.core.accounting.composition import covers
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.values import plain_text, release_value
from reticent.framework import measurements, transformations
from reticent.framework.combinators import make_fix_delta
from reticent.framework.core import Measurement, Space, Transformation, takes_space
from reticent.framework.distances import PURE, ZCDP, read_measure
from reticent.framework.search import binary_search

_BUILT_IN: dict[str, Callable[..., Any]] = {
    name.removeprefix("make_"): getattr(module, name)
    for module in (transformations, measurements)
    for name in module.__all__
    if name.startswith("make_")
}
_REGISTERED: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True, repr=False)
class Values:
    """Private data that is not a table, and how far one person moves it."""

    data: Any
    space: Space
    distance: Fraction
    protects: str


@dataclass(frozen=True)
class _Call:
    name: str
    constructor: Callable[..., Any]
    arguments: dict[str, Any]
    missing: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ChainQuery:
    """Each constructor of `dp.t` and `dp.m`, less its `make_`, is a method that adds a step.

    One parameter may be left out, and is then set to just meet the budget.
    """

    _curator: Curator
    _budget: PrivacyLoss | None
    _values: Values
    _calls: tuple[_Call, ...] = ()

    def __getattr__(self, name: str) -> Callable[..., "ChainQuery"]:
        constructor = _BUILT_IN.get(name) or _REGISTERED.get(name)
        if constructor is None:
            raise AttributeError(
                f'A query on plain values has no step "{name}".\n'
                "Use a constructor of dp.t or dp.m without its make_, or dp.register your own."
            )

        def add(*arguments: Any, **named: Any) -> ChainQuery:
            query = replace(
                self, _calls=(*self._calls, _read_call(name, constructor, arguments, named))
            )
            if len(query._missing) > 1:
                raise InvalidInputError(
                    f"The budget can settle one parameter, but {quoted(query._missing)} are open.\n"
                    "Give all but one."
                )
            if not query._missing:
                query._chain(
                    None,
                    query._curator.account.balance().total
                    if self._budget is None
                    else self._budget,
                )
            return query

        return add

    def __dir__(self) -> list[str]:
        return ["param", "release", "resolve", *_BUILT_IN, *_REGISTERED]

    def param(self) -> Any:
        """The value of the parameter that was left out. This is free."""
        if not self._missing:
            raise InvalidInputError("No parameter was left out.\nLeave one out, as in .laplace().")
        return self._parameter(self._curator.budget_for(self._budget)[0])

    def resolve(self) -> Measurement:
        """The whole chain. Calling it yourself charges nothing, and keeps no budget."""
        return self._settled(self._curator.budget_for(self._budget)[0])[0]

    def release(self, *, fresh: bool = False) -> Any:
        """Charge the budget, and give the chain's output."""

        def prepare(budget: PrivacyLoss) -> tuple[PrivacyLoss, Callable[[], Any]]:
            measurement, cost = self._settled(budget)
            return cost, lambda: measurement._function(copy.deepcopy(self._values.data))

        words = ", ".join(call.name for call in self._calls)
        steps = [(call.name, call.arguments) for call in self._calls]
        reusable = all(call.name in _BUILT_IN for call in self._calls)
        plan = plain_text([repr(self._values.space), steps]) if reusable else None
        return release_value(self._curator, self._budget, prepare, words, plan, fresh)

    def __repr__(self) -> str:
        return f"Query({' >> '.join([str(self._values.space), *(c.name for c in self._calls)])})"

    @cached_property
    def _missing(self) -> list[str]:
        return [name for call in self._calls for name in call.missing]

    def _settled(self, budget: PrivacyLoss) -> tuple[Measurement, PrivacyLoss]:
        parameter = self._parameter(budget) if self._missing else None
        measurement = self._measurement(parameter, budget)
        cost = self._loss(measurement)
        if not covers(budget, cost):
            raise InvalidInputError(
                f"The chain costs {cost}, which is above its budget of {budget}.\n"
                "Leave its scale out, so that the budget settles it."
            )
        if not self._missing:
            return measurement, cost
        # The search ends a hair inside the budget. Charging that would leave crumbs.
        whole = budget if cost.delta else replace(budget, delta=Fraction(0))
        return (
            measurement,
            whole
            if cost.measure == budget.measure and cost.amount > budget.amount * Fraction(999, 1000)
            else cost,
        )

    def _parameter(self, budget: PrivacyLoss) -> Any:
        if budget.unlimited:
            return {"prob": 1.0}.get(self._missing[0], 0.0)
        return binary_search(
            lambda value: covers(budget, self._loss(self._measurement(value, budget)))
        )

    def _measurement(self, parameter: Any, budget: PrivacyLoss) -> Measurement:
        chain = self._chain(parameter, budget)
        if not isinstance(chain, Measurement):
            raise InvalidInputError(
                "This query adds no noise, so it cannot be released.\n"
                "End it with a measurement, such as .laplace()."
            )
        if (
            read_measure(chain.output_measure).name == ZCDP.name
            and budget.measure == "epsilon"
            and not budget.unlimited
        ):
            if not budget.delta:
                raise InvalidInputError(
                    "This chain's loss is in rho, which a pure epsilon cannot pay for.\n"
                    "Give the query a delta, or use .laplace()."
                )
            return make_fix_delta(chain, budget.delta)
        return chain

    def _chain(self, parameter: Any, budget: PrivacyLoss) -> Any:
        domain, metric = self._values.space
        chain: Any = Transformation(
            domain, metric, lambda value: value, lambda d: d, domain, metric
        )
        for call in self._calls:
            given = call.arguments | dict.fromkeys(call.missing, parameter)
            if "output_measure" in inspect.signature(call.constructor).parameters:
                given.setdefault("output_measure", ZCDP if budget.measure == "rho" else PURE)
            if not takes_space(call.constructor):
                fitting = getattr(transformations, f"then_{call.name}", call.constructor)
                chain >>= fitting(**given)
            elif isinstance(chain, Transformation):
                chain >>= call.constructor(*chain.output_space, **given)
            else:
                raise InvalidInputError(
                    f"{call.name} cannot follow noise.\nPut it before the measurement."
                )
        return chain

    def _loss(self, measurement: Measurement) -> PrivacyLoss:
        bound, measure = measurement._map(self._values.distance), measurement.output_measure
        amount, delta = bound if measure.approximate else (bound, Fraction(0))
        unlimited = math.inf in (amount, delta)
        exact = (Fraction(0), Fraction(0)) if unlimited else (Fraction(amount), Fraction(delta))
        return PrivacyLoss(
            "rho" if measure.name == ZCDP.name and exact[0] else "epsilon", *exact, unlimited
        )


def register(constructor: Callable[..., Any], name: str | None = None) -> None:
    """Make a constructor of your own a method of every query on plain values."""
    method = getattr(constructor, "__name__", "").removeprefix("make_") if name is None else name
    valid = isinstance(method, str) and method.isidentifier() and not method.startswith("_")
    if not callable(constructor) or not valid or method in _BUILT_IN or hasattr(ChainQuery, method):
        raise InvalidInputError(
            f"{method!r} cannot name a new step.\nPass a constructor, and a name that is not taken."
        )
    _REGISTERED[method] = constructor


def _read_call(name: str, constructor: Callable[..., Any], arguments: Any, named: Any) -> _Call:
    """The chain supplies the space, and the budget the measure unless that is named."""
    parameters = list(inspect.signature(constructor).parameters.values())[
        2 * takes_space(constructor) :
    ]
    measure = {"output_measure": named.pop("output_measure")} if "output_measure" in named else {}
    signature = inspect.Signature([p for p in parameters if p.name != "output_measure"])
    try:
        given = dict(signature.bind_partial(*arguments, **named).arguments)
    except TypeError as error:
        raise InvalidInputError(
            f"{name}{signature} cannot take these arguments: {error}."
        ) from None
    required = (p for p in signature.parameters.values() if p.default is p.empty)
    missing = tuple(
        p.name
        for p in required
        if p.name not in given and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    )
    return _Call(name, constructor, copy.deepcopy(given) | measure, missing)
