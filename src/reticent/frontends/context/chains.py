"""Queries on plain values: a chain of framework steps, calibrated and charged."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.release import release
from reticent.framework import measurements, transformations
from reticent.framework.core import Measurement, Transformation, takes_space
from reticent.framework.distances import PURE, ZCDP, Measure
from reticent.framework.elsewhere import instead_of
from reticent.framework.jobs import ChainJob, plain_text

_BUILT_IN: dict[str, Callable[..., Any]] = {
    name.removeprefix("make_"): getattr(module, name)
    for module in (transformations, measurements)
    for name in module.__all__
    if name.startswith("make_")
}
_REGISTERED: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class _Call:
    name: str
    constructor: Callable[..., Any]
    arguments: dict[str, Any]
    missing: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ChainQuery:
    """A query on plain values, as in `context.query().clamp((0, 9)).sum().laplace()`.

    Each constructor of `dp.t` and `dp.m`, without its `make_`, is a method that adds a step. You
    may leave out one parameter, such as the scale, and it is then set to just meet the budget.
    """

    _curator: Curator
    _budget: PrivacyLoss | None
    _calls: tuple[_Call, ...] = ()

    def __getattr__(self, name: str) -> Callable[..., "ChainQuery"]:
        constructor = _BUILT_IN.get(name) or _REGISTERED.get(name)
        if constructor is None:
            fix = "Use a constructor of dp.t or dp.m without its make_, or dp.register your own."
            raise AttributeError(
                f'A query on plain values has no step "{name}".\n{instead_of(name) or fix}'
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
        return self._job.parameter(self._curator.values, self._curator.budget_for(self._budget)[0])

    def resolve(self) -> Measurement:
        """The whole chain, as a `Measurement`. Calling that charges no budget."""
        budget = self._curator.budget_for(self._budget)[0]
        return self._job.settled(self._curator.values, budget)[0]

    def release(self, *, fresh: bool = False) -> Any:
        """Charge the budget, and return the chain's noisy output.

        With a durable ledger, a repeat gives the stored answer for free. Pass `fresh=True` to pay
        for new noise instead.
        """
        return release(self._curator, [self._job], fresh=fresh)[0].answer

    @property
    def _job(self) -> ChainJob:
        words = ", ".join(call.name for call in self._calls)
        steps = [(call.name, call.arguments) for call in self._calls]
        reusable = all(call.name in _BUILT_IN for call in self._calls)
        plan = plain_text([repr(self._curator.values.space), steps]) if reusable else None
        return ChainJob(self._chain, next(iter(self._missing), None), plan, self._budget, words)

    def __repr__(self) -> str:
        steps = str(self._curator.values.space), *(call.name for call in self._calls)
        return f"Query({' >> '.join(steps)})"

    @cached_property
    def _missing(self) -> list[str]:
        return [name for call in self._calls for name in call.missing]

    def _chain(self, parameter: Any, budget: PrivacyLoss) -> Any:
        domain, metric = self._curator.values.space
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


def register(constructor: Callable[..., Any], name: str | None = None) -> None:
    """Make a `constructor` of your own a method of every query on plain values.

    The method is called `name`, by default the constructor's name without `make_`. If its first two
    parameters are `input_domain` and `input_metric`, the query supplies them.
    """
    method = getattr(constructor, "__name__", "").removeprefix("make_") if name is None else name
    valid = isinstance(method, str) and method.isidentifier() and not method.startswith("_")
    if not callable(constructor) or not valid or method in _BUILT_IN or hasattr(ChainQuery, method):
        raise InvalidInputError(
            f"{method!r} cannot name a new step.\nPass a constructor, and a name that is not taken."
        )
    _REGISTERED[method] = constructor


def _read_call(name: str, constructor: Callable[..., Any], arguments: Any, named: Any) -> _Call:
    """The chain supplies the space, and the budget the measure unless that is given."""
    parameters = list(inspect.signature(constructor).parameters.values())[
        2 * takes_space(constructor) :
    ]
    measure = {"output_measure": named.pop("output_measure")} if "output_measure" in named else {}
    at = next((i for i, p in enumerate(parameters) if p.name == "output_measure"), len(arguments))
    if not measure and at < len(arguments) and isinstance(arguments[at], Measure):
        measure, arguments = {"output_measure": arguments[at]}, arguments[:at] + arguments[at + 1 :]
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
