"""Measurements: steps that add noise, each with a bound on its privacy loss.

A `make_` constructor takes the `input_domain` and `input_metric` of its data. Its `then_`
form takes them from the chain, as in `space >> dp.m.then_laplace(1.0)`.
"""

from reticent.framework.elsewhere import explaining as _explaining
from reticent.framework.measurements import *  # noqa: F403
from reticent.framework.measurements import __all__ as __all__

__getattr__ = _explaining(__all__)
