"""Combinators: new measurements out of others."""

from reticent.framework.combinators import *  # noqa: F403
from reticent.framework.combinators import __all__ as __all__
