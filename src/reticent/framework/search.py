"""Finding the parameter at which a chain just meets its budget, or its noise an accuracy."""

import math
import struct
from collections.abc import Callable
from itertools import pairwise
from statistics import NormalDist
from typing import Any

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, listed
from reticent.core.meter import Draw, Family
from reticent.framework.distances import read_amounts
from reticent.framework.domains import read_type
from reticent.postprocess import tails
from reticent.postprocess.tails import read_alpha

_POWERS = [*range(5), 8, 16, 32, 62]
_PROBES = {
    int: [0, *(2**power for power in _POWERS)],
    float: sorted({0.0, *(2.0 ** (sign * p) for p in [*_POWERS, 128] for sign in (-1, 1))}),
}


def binary_search(
    predicate: Callable[[Any], bool],
    bounds: tuple[Any, Any] | None = None,
    T: object = None,
    return_sign: bool = False,
) -> Any:
    """Find the number that passes `predicate` and lies right next to one that fails.

    It looks within `bounds`, or else among positive values first. `T` is int or float, and is
    worked out if it is left out. A value that raises a ValueError is skipped. With `return_sign`,
    the result is a pair, whose second item is 1 if larger values pass and -1 if smaller ones do.
    """
    low, high = (None, None) if bounds is None else _read_bounds(bounds)
    ends = [end for end in (low, high) if end is not None]
    if T is not None:
        kinds = [read_type(T)]
    else:
        kinds = [int if all(isinstance(e, int) for e in ends) else float] if ends else [float, int]
    errors: list[ValueError] = []

    def verdict(value: Any) -> bool | None:
        try:
            return bool(predicate(value))
        except ValueError as error:
            errors.append(error)
            return None

    valid = False
    for kind in kinds:
        positive = _PROBES.get(kind, [])
        for probes in (positive, [-probe for probe in positive]):
            inside = (p for p in probes if (low is None or p > low) and (high is None or p < high))
            tried = [(p, verdict(p)) for p in sorted({*inside, *map(kind, ends)})]
            valid |= any(passed is not None for _, passed in tried)
            if bracket := _bracket(tried):
                found = _bisect(*bracket, verdict, kind)
                return (found, 1 if bracket[0] > bracket[1] else -1) if return_sign else found
        if valid:
            break
    if errors and not valid:
        raise errors[len(_PROBES[float]) // 2 if len(errors) > len(_PROBES[float]) else 0]
    raise InvalidInputError(
        "No value both passes and lies next to one that fails.\n"
        "Widen the bounds, or check that this parameter can bring the loss within the budget."
    )


def binary_search_param(
    make_chain: Callable[[Any], Any],
    d_in: Any,
    d_out: Any,
    bounds: tuple[Any, Any] | None = None,
    T: object = None,
) -> Any:
    """Find the parameter, such as a scale, at which a chain just meets the loss `d_out`.

    `make_chain` builds the chain from a value of the parameter, and `d_in` is the distance between
    its inputs. `bounds` and `T` are as in `binary_search`.
    """
    return binary_search(lambda parameter: make_chain(parameter).check(d_in, d_out), bounds, T)


def binary_search_chain(
    make_chain: Callable[[Any], Any],
    d_in: Any,
    d_out: Any,
    bounds: tuple[Any, Any] | None = None,
    T: object = None,
) -> Any:
    """Build the chain whose parameter just meets the loss `d_out` at the distance `d_in`.

    It takes the arguments of `binary_search_param`, and returns `make_chain` of what that finds.
    """
    return make_chain(binary_search_param(make_chain, d_in, d_out, bounds, T))


def _read_bounds(bounds: object) -> list[Any]:
    ends = listed(bounds)
    if len(ends) != 2 or not all(isinstance(end, int | float | None) for end in ends):
        raise InvalidInputError(f"bounds must be two numbers, or None for either, not {bounds!r}.")
    return ends if None in ends else sorted(ends)


def _bracket(tried: list[tuple[Any, bool | None]]) -> tuple[Any, Any] | None:
    """A passing and a failing neighbour. One that raised counts only as a last resort."""
    for failed in (False, None):
        for (a, first), (b, second) in pairwise(tried):
            if {first, second} == {True, failed}:
                return (a, b) if first else (b, a)
    return None


def _bisect(good: Any, bad: Any, verdict: Callable[[Any], bool | None], kind: type) -> Any:
    """Floats are bisected by their order, so at most 64 steps reach two that are adjacent."""
    position, value = (_position, _float) if kind is float else (int, int)
    good, bad = position(good), position(bad)
    while abs(good - bad) > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if verdict(value(middle)) else (good, middle)
    return value(good)


def _position(value: Any) -> int:
    bits = int.from_bytes(struct.pack(">d", abs(value)))
    return bits if value > 0 else -bits


def _float(position: Any) -> float:
    size: float = struct.unpack(">d", abs(position).to_bytes(8))[0]
    return size if position >= 0 else -size


def laplacian_scale_to_accuracy(scale: Number, alpha: Number) -> float:
    """The accuracy of Laplace noise of this `scale`.

    The noise exceeds the accuracy in size with probability at most `alpha`.
    """
    return _size(scale, "scale") * -math.log(read_alpha(alpha))


def accuracy_to_laplacian_scale(accuracy: Number, alpha: Number) -> float:
    """The largest scale of Laplace noise that has this `accuracy`.

    The noise exceeds the accuracy in size with probability at most `alpha`.
    """
    return _size(accuracy, "accuracy") / laplacian_scale_to_accuracy(1, alpha)


def gaussian_scale_to_accuracy(scale: Number, alpha: Number) -> float:
    """The accuracy of Gaussian noise of this `scale`, which is its standard deviation.

    The noise exceeds the accuracy in size with probability at most `alpha`.
    """
    return _size(scale, "scale") * -NormalDist().inv_cdf(read_alpha(alpha) / 2)


def accuracy_to_gaussian_scale(accuracy: Number, alpha: Number) -> float:
    """The largest scale of Gaussian noise that has this `accuracy`.

    The noise exceeds the accuracy in size with probability at most `alpha`.
    """
    return _size(accuracy, "accuracy") / gaussian_scale_to_accuracy(1, alpha)


def discrete_laplacian_scale_to_accuracy(scale: Number, alpha: Number) -> float:
    """The accuracy of integer Laplace noise of this `scale`, as the least whole number.

    The noise exceeds the accuracy in size with probability at most `alpha`.
    """
    return _radius(Family.LAPLACE, _size(scale, "scale"), read_alpha(alpha))


def accuracy_to_discrete_laplacian_scale(accuracy: Number, alpha: Number) -> float:
    """The largest scale of integer Laplace noise that has this `accuracy`.

    The noise exceeds the accuracy in size with probability at most `alpha`.
    """
    return _largest_scale(Family.LAPLACE, _size(accuracy, "accuracy"), read_alpha(alpha))


def discrete_gaussian_scale_to_accuracy(scale: Number, alpha: Number) -> float:
    """The accuracy of integer Gaussian noise of this `scale`, as the least whole number.

    The noise exceeds the accuracy in size with probability at most `alpha`.
    """
    return _radius(Family.GAUSSIAN, _size(scale, "scale"), read_alpha(alpha))


def accuracy_to_discrete_gaussian_scale(accuracy: Number, alpha: Number) -> float:
    """The largest scale of integer Gaussian noise that has this `accuracy`.

    The noise exceeds the accuracy in size with probability at most `alpha`.
    """
    return _largest_scale(Family.GAUSSIAN, _size(accuracy, "accuracy"), read_alpha(alpha))


def _radius(family: Family, scale: float, alpha: float) -> float:
    return float(tails.radius(Draw(family, scale), [1], alpha)) if scale > 1e-9 else 0.0


def _largest_scale(family: Family, accuracy: float, alpha: float) -> float:
    found = binary_search(lambda scale: _radius(family, scale, alpha) <= accuracy, (0.0, 1e30))
    return float(found)


def _size(value: Number, name: str) -> float:
    return float(read_amounts(value, 1, name))
