"""Between a noise scale and its accuracy: the error that is passed with chance `alpha`."""

import math
from statistics import NormalDist

from reticent.core.exact import Number
from reticent.core.meter import Draw, Family
from reticent.framework.distances import read_amounts
from reticent.framework.search import binary_search
from reticent.postprocess import tails
from reticent.postprocess.tails import read_alpha


def laplacian_scale_to_accuracy(scale: Number, alpha: Number) -> float:
    return _size(scale, "scale") * -math.log(read_alpha(alpha))


def accuracy_to_laplacian_scale(accuracy: Number, alpha: Number) -> float:
    return _size(accuracy, "accuracy") / laplacian_scale_to_accuracy(1, alpha)


def gaussian_scale_to_accuracy(scale: Number, alpha: Number) -> float:
    return _size(scale, "scale") * -NormalDist().inv_cdf(read_alpha(alpha) / 2)


def accuracy_to_gaussian_scale(accuracy: Number, alpha: Number) -> float:
    return _size(accuracy, "accuracy") / gaussian_scale_to_accuracy(1, alpha)


def discrete_laplacian_scale_to_accuracy(scale: Number, alpha: Number) -> float:
    """The least whole number that will do."""
    return _radius(Family.LAPLACE, _size(scale, "scale"), read_alpha(alpha))


def accuracy_to_discrete_laplacian_scale(accuracy: Number, alpha: Number) -> float:
    """The largest scale that will do."""
    return _largest_scale(Family.LAPLACE, _size(accuracy, "accuracy"), read_alpha(alpha))


def discrete_gaussian_scale_to_accuracy(scale: Number, alpha: Number) -> float:
    """The least whole number that will do."""
    return _radius(Family.GAUSSIAN, _size(scale, "scale"), read_alpha(alpha))


def accuracy_to_discrete_gaussian_scale(accuracy: Number, alpha: Number) -> float:
    """The largest scale that will do."""
    return _largest_scale(Family.GAUSSIAN, _size(accuracy, "accuracy"), read_alpha(alpha))


def _radius(family: Family, scale: float, alpha: float) -> float:
    return float(tails.radius(Draw(family, scale), [1], alpha)) if scale > 1e-9 else 0.0


def _largest_scale(family: Family, accuracy: float, alpha: float) -> float:
    found = binary_search(lambda scale: _radius(family, scale, alpha) <= accuracy, (0.0, 1e30))
    return float(found)


def _size(value: Number, name: str) -> float:
    return float(read_amounts(value, 1, name))
