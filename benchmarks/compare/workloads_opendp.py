"""OpenDP's reports, from its Gaussian measurement and its own search for the scale."""

from functools import cache, partial

import opendp.prelude as dp
from splits import settings

dp.enable_features("contrib")


@cache
def gaussian(sensitivity, rho):
    make = partial(
        dp.m.make_gaussian, dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="f64")
    )
    return dp.binary_search_chain(make, float(sensitivity), float(rho))


answers = partial(settings, gaussian)
