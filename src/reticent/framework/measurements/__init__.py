"""Internal: the constructors behind `dp.m`."""

from reticent.framework.core import make_user_measurement, then
from reticent.framework.measurements.noising import (
    make_gaussian,
    make_gaussian_threshold,
    make_laplace,
    make_laplace_threshold,
)
from reticent.framework.measurements.responses import (
    debias_randomized_response_bitvec,
    estimate_randomized_response,
    estimate_randomized_response_bitvec,
    estimate_randomized_response_bool,
    make_randomized_response,
    make_randomized_response_bitvec,
    make_randomized_response_bool,
)
from reticent.framework.measurements.selection import (
    make_noisy_max,
    make_noisy_top_k,
    make_private_quantile,
)

then_gaussian = then(make_gaussian)
then_gaussian_threshold = then(make_gaussian_threshold)
then_laplace = then(make_laplace)
then_laplace_threshold = then(make_laplace_threshold)
then_noisy_max = then(make_noisy_max)
then_noisy_top_k = then(make_noisy_top_k)
then_private_quantile = then(make_private_quantile)
then_randomized_response = then(make_randomized_response)
then_randomized_response_bitvec = then(make_randomized_response_bitvec)
then_randomized_response_bool = then(make_randomized_response_bool)
then_user_measurement = then(make_user_measurement)

__all__ = [
    "debias_randomized_response_bitvec",
    "estimate_randomized_response",
    "estimate_randomized_response_bitvec",
    "estimate_randomized_response_bool",
    "make_gaussian",
    "make_gaussian_threshold",
    "make_laplace",
    "make_laplace_threshold",
    "make_noisy_max",
    "make_noisy_top_k",
    "make_private_quantile",
    "make_randomized_response",
    "make_randomized_response_bitvec",
    "make_randomized_response_bool",
    "make_user_measurement",
    "then_gaussian",
    "then_gaussian_threshold",
    "then_laplace",
    "then_laplace_threshold",
    "then_noisy_max",
    "then_noisy_top_k",
    "then_private_quantile",
    "then_randomized_response",
    "then_randomized_response_bitvec",
    "then_randomized_response_bool",
    "then_user_measurement",
]
