"""Measurements: steps that add noise, each with a bound on its privacy loss."""

from reticent.framework.measurements import *  # noqa: F403
from reticent.framework.measurements import __all__ as __all__
