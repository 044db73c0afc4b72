"""Measurements: steps that add noise, each with a bound on its privacy loss."""

from reticent.framework.elsewhere import explaining as _explaining
from reticent.framework.measurements import *  # noqa: F403
from reticent.framework.measurements import __all__ as __all__

__getattr__ = _explaining(__all__)
