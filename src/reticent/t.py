"""Transformations: steps that prepare data, each with a bound on how far it moves them."""

from reticent.framework.elsewhere import explaining as _explaining
from reticent.framework.transformations import *  # noqa: F403
from reticent.framework.transformations import __all__ as __all__

__getattr__ = _explaining(__all__)
