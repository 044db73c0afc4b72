"""Transformations, measurements, chaining them with `>>`, and steps of your own."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeAlias, overload

from reticent.core.errors import InvalidInputError
from reticent.framework.distances import (
    ABSOLUTE,
    SYMMETRIC,
    Measure,
    Metric,
    read_measure,
    read_metric,
)
from reticent.framework.domains import Domain, VectorDomain, domain_of, number_type, read_domain

Space: TypeAlias = tuple[Domain, Metric]
Function: TypeAlias = Callable[[Any], Any]


@dataclass(frozen=True, eq=False, repr=False)
class _Step:
    input_domain: Domain
    input_metric: Metric
    _function: Function
    """Total on the input domain."""
    _map: Function
    """From an exact input distance to an exact bound at the output. It never decreases."""

    @property
    def input_space(self) -> Space:
        """The pair of the input domain and the input metric."""
        return self.input_domain, self.input_metric

    @property
    def _output(self) -> Metric | Measure:
        raise NotImplementedError

    def __call__(self, value: Any) -> Any:
        require_member(self.input_domain, value)
        return self._function(value)

    def invoke(self, value: Any) -> Any:
        """Run the step on `value`, which must be in its input domain. Calling it does the same."""
        return self(value)

    def map(self, d_in: Any) -> Any:
        """The bound at the output, for any two inputs that are at most `d_in` apart.

        It is a privacy loss for a measurement, and a distance for a transformation.
        """
        return self._output._show(self._bound(d_in))

    def check(self, d_in: Any, d_out: Any) -> bool:
        """Whether inputs at most `d_in` apart are sure to give outputs within `d_out`."""
        return self._output._within(self._bound(d_in), self._output._read(d_out))

    def _bound(self, d_in: Any) -> Any:
        distance = self.input_metric._read(d_in)
        if not self.input_metric.user and math.inf in _parts(distance):
            raise InvalidInputError("d_in must be finite.")
        return self._map(distance)

    def __rrshift__(self, space: Space) -> Any:
        _require_fit(_read_space(space), self)
        return self

    def _described(self, **outputs: object) -> str:
        parts = {"input_domain": self.input_domain, "input_metric": self.input_metric, **outputs}
        lines = "".join(f"\n    {name:<14} = {part}," for name, part in parts.items())
        return f"{type(self).__name__}({lines}\n)"


@dataclass(frozen=True, eq=False, repr=False)
class Measurement(_Step):
    """A random function with a proven bound on its privacy loss.

    Make one with `dp.m`, and put transformations before it or plain functions after it with `>>`.
    Calling it on a member of its `input_domain` gives a release, and charges no budget. `map(d_in)`
    takes a distance in its `input_metric`, and gives its loss in `output_measure`.
    """

    output_measure: Measure

    @property
    def _output(self) -> Measure:
        return self.output_measure

    def __rshift__(self, after: Function) -> "Measurement":
        """Post-process the release, which costs nothing."""
        if isinstance(after, Measurement | Partial) or not callable(after):
            raise InvalidInputError(
                f"Only a plain function can follow a measurement, not a {type(after).__name__}.\n"
                "Put transformations before it, or combine measurements with dp.c.make_composition."
            )
        return replace(self, _function=lambda value: after(self._function(value)))

    def __repr__(self) -> str:
        return self._described(output_measure=self.output_measure)


@dataclass(frozen=True, eq=False, repr=False)
class Transformation(_Step):
    """A function with a proven bound on how far its outputs move.

    Make one with `dp.t`, and chain it with `>>`. It takes a member of `input_domain` to one of
    `output_domain`. `map(d_in)` takes a distance in `input_metric`, and gives the bound in
    `output_metric`. It adds no noise, so its output is not private until a measurement follows it.
    """

    output_domain: Domain
    output_metric: Metric

    @property
    def output_space(self) -> Space:
        """The pair of the output domain and the output metric, from which a chain can go on."""
        return self.output_domain, self.output_metric

    @property
    def _output(self) -> Metric:
        return self.output_metric

    @overload
    def __rshift__(self, after: "Transformation") -> "Transformation": ...
    @overload
    def __rshift__(self, after: Measurement) -> Measurement: ...
    @overload
    def __rshift__(self, after: "Partial") -> Any: ...

    def __rshift__(self, after: Any) -> Any:
        step = self.output_space >> after if isinstance(after, Partial) else after
        if not isinstance(step, Transformation | Measurement):
            raise InvalidInputError(
                "A plain function can only follow a measurement: nothing bounds its effect here.\n"
                "Add noise first, or wrap it with dp.t.make_user_transformation."
            )
        _require_fit(self.output_space, step)
        return replace(
            step,
            input_domain=self.input_domain,
            input_metric=self.input_metric,
            _function=lambda value: step._function(self._function(value)),
            _map=lambda distance: step._map(self._map(distance)),
        )

    def __repr__(self) -> str:
        return self._described(output_domain=self.output_domain, output_metric=self.output_metric)


@dataclass(frozen=True, eq=False, repr=False)
class Partial:
    """Steps that are still to be given their domain and metric."""

    _name: str
    _build: Callable[[Domain, Metric], Any]

    def __rrshift__(self, space: Space) -> Any:
        return self._build(*_read_space(space))

    def __rshift__(self, after: Any) -> "Partial":
        name = f"{self._name} >> {getattr(after, '_name', type(after).__name__)}"
        return Partial(name, lambda *space: self._build(*space) >> after)

    def __repr__(self) -> str:
        return f"{self._name}, waiting for a (domain, metric) pair"


def space_of(T: object, M: Metric | None = None, infer: bool = False) -> Space:
    """The (domain, metric) pair that starts a chain on a Python type, such as `list[float]`.

    `T` and `infer` are as in `domain_of`. The metric `M` is by default `symmetric_distance()` for
    a vector and `absolute_distance()` for a number, and must be given for any other type.
    """
    domain = domain_of(T, infer)
    if M is None and isinstance(domain, VectorDomain):
        return domain, SYMMETRIC
    return domain, ABSOLUTE if M is None and number_type(domain) else read_metric(M)


def takes_space(constructor: Callable[..., Any]) -> bool:
    return list(inspect.signature(constructor).parameters)[:2] == ["input_domain", "input_metric"]


def then(constructor: Callable[..., Any]) -> Callable[..., Any]:
    """The `then_` form of a `make_` constructor, which takes its space from the chain."""
    if not takes_space(constructor):
        return constructor
    name, signature = (
        constructor.__name__.replace("make_", "then_", 1),
        inspect.signature(constructor),
    )
    rest = signature.replace(parameters=list(signature.parameters.values())[2:])

    @wraps(constructor)
    def deferred(*arguments: Any, **named: Any) -> Partial:
        try:
            rest.bind(*arguments, **named)
        except TypeError as error:
            raise InvalidInputError(f"{name} cannot take these arguments: {error}.") from None
        return Partial(f"{name}(...)", lambda *space: constructor(*space, *arguments, **named))

    vars(deferred).update(__signature__=rest)
    deferred.__doc__ = (
        f"{inspect.getdoc(constructor)}\n\nThis form of `{constructor.__name__}` takes its domain "
        "and metric from the chain, after `>>`."
    )
    deferred.__name__ = deferred.__qualname__ = name
    return deferred


def require_member(domain: Domain, value: Any) -> None:
    """The message never shows the value, which may be private."""
    if not domain.member(value):
        raise InvalidInputError(
            f"The value is not in {domain}.\n"
            "Start the chain from a domain that holds every possible input, then cast and clamp."
        )


def misfit(name: str, domain: object, metric: object, needs: str, fix: str) -> InvalidInputError:
    """The error for a constructor that is given a space that it cannot work on."""
    return InvalidInputError(f"{name} needs {needs}, but is given {domain} under {metric}.\n{fix}")


def _require_fit(space: Space, step: _Step) -> None:
    domain, metric = space
    if metric != step.input_metric or not step.input_domain._holds(domain):
        raise InvalidInputError(
            f"The chain gives {domain} under {metric}, but its next step takes "
            f"{step.input_domain} under {step.input_metric}.\n"
            "Use the step's then_ form, which fits itself, or add a step that converts."
        )


def _read_space(space: object) -> Space:
    if not isinstance(space, tuple) or len(space) != 2:
        raise InvalidInputError(
            "A chain starts from a (domain, metric) pair.\nWrite, for example, "
            "(dp.vector_domain(dp.atom_domain(T=float)), dp.symmetric_distance()) >> ..."
        )
    return read_domain(space[0]), read_metric(space[1])


def _parts(distance: Any) -> tuple[Any, ...]:
    return distance if isinstance(distance, tuple) else (distance,)


# Steps of your own. They are trusted: the guarantee is only as true as their maps.


def make_user_transformation(
    input_domain: Domain,
    input_metric: Metric,
    output_domain: Domain,
    output_metric: Metric,
    function: Function,
    stability_map: Function,
) -> Transformation:
    """A transformation from a `function` and a `stability_map` of your own.

    `function` takes a member of `input_domain`, and must return one of `output_domain`.
    `stability_map` takes a distance in `input_metric`, and returns a bound in `output_metric`. Both
    are trusted, so the guarantee is only as true as the map.
    """
    given, gives = read_metric(input_metric), read_metric(output_metric)
    _require_functions(function, stability_map)

    def checked(value: Any) -> Any:
        # Later steps rely on the output domain, for bounds above all.
        result = function(value)
        require_member(output_domain, result)
        return result

    def bound(distance: Any) -> Any:
        return gives._read(stability_map(given._show(distance)))

    return Transformation(
        read_domain(input_domain), given, checked, bound, read_domain(output_domain), gives
    )


def make_user_measurement(
    input_domain: Domain,
    input_metric: Metric,
    output_measure: Measure,
    function: Function,
    privacy_map: Function,
    TO: object = None,
) -> Measurement:
    """A measurement from a `function` and a `privacy_map` of your own.

    `function` takes a member of `input_domain`, and returns the release. `privacy_map` takes a
    distance in `input_metric`, and returns a loss in `output_measure`. Both are trusted, so the
    guarantee is only as true as the map. `TO` is not used.
    """
    given, measure = read_metric(input_metric), read_measure(output_measure)
    _require_functions(function, privacy_map)

    def bound(distance: Any) -> Any:
        return measure._read(privacy_map(given._show(distance)))

    return Measurement(read_domain(input_domain), given, function, bound, measure)


def _require_functions(*functions: object) -> None:
    if not all(map(callable, functions)):
        raise InvalidInputError("A step of your own needs a function and a map, both callable.")
