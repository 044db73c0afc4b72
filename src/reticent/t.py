"""Transformations: steps that prepare data, each with a bound on how far it moves them.

A `make_` constructor takes the `input_domain` and `input_metric` of its data. Its `then_`
form takes them from the chain, as in `space >> dp.t.then_clamp((0, 9)) >> dp.t.then_sum()`.
"""

from reticent.framework.elsewhere import explaining as _explaining
from reticent.framework.transformations import *  # noqa: F403
from reticent.framework.transformations import __all__ as __all__

__getattr__ = _explaining(__all__)
