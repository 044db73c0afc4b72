"""Internal: the constructors behind `dp.c`."""

from reticent.framework.combinators.composition import (
    make_adaptive_composition,
    make_composition,
    make_fully_adaptive_composition,
    make_privacy_filter,
)
from reticent.framework.combinators.conversions import (
    make_approximate,
    make_fix_delta,
    make_pureDP_to_zCDP,
    make_zCDP_to_approxDP,
)
from reticent.framework.combinators.sampling import (
    make_poisson_amplification,
    make_select_private_candidate,
)
from reticent.framework.core import then

then_adaptive_composition = then(make_adaptive_composition)

__all__ = [
    "make_adaptive_composition",
    "make_approximate",
    "make_composition",
    "make_fix_delta",
    "make_fully_adaptive_composition",
    "make_poisson_amplification",
    "make_privacy_filter",
    "make_pureDP_to_zCDP",
    "make_select_private_candidate",
    "make_zCDP_to_approxDP",
    "then_adaptive_composition",
]
