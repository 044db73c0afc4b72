"""Tumult's reports, from the noise and the calibration of Tumult Core."""

from functools import cache, partial

from splits import settings
from tmlt.core.measurements.noise_mechanisms import AddDiscreteGaussianNoise
from tmlt.core.measures import RhoZCDP
from tmlt.core.utils.parameters import calculate_noise_scale


@cache
def gaussian(sensitivity, rho):
    add = AddDiscreteGaussianNoise(calculate_noise_scale(sensitivity, rho, RhoZCDP()) ** 2)
    return lambda values: list(map(add, values))


answers = partial(settings, gaussian)
