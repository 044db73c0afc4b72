"""Combinators: constructors that make a new measurement out of others."""

from reticent.framework.combinators import *  # noqa: F403
from reticent.framework.combinators import __all__ as __all__
from reticent.framework.elsewhere import explaining as _explaining

__getattr__ = _explaining(__all__)
