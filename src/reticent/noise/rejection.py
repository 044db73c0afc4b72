"""Rejection sampling on whole arrays, a block at a time."""

from collections.abc import Callable

import numpy as np

from reticent.base.exact import Ints

BLOCK = 2**15
"""Values handled at once: few enough that the working arrays stay in the processor's cache."""


def collect(propose: Callable[[int], Ints], size: int) -> Ints:
    """The first `size` values that survive, where `propose(n)` returns the survivors of n tries.

    Survivors are independent, share one law, and say nothing about how many tries failed.
    The size of each batch and the surplus that is dropped depend on those counts alone, so
    the values that are kept have that law too.
    """
    values: Ints = np.empty(size, dtype=np.int64)
    filled = 0
    while missing := size - filled:
        survivors = propose(min(BLOCK, missing + missing // 16 + 8))[:missing]
        if survivors.dtype == object:
            values = values.astype(object, copy=False)
        values[filled : filled + survivors.size] = survivors
        filled += survivors.size
    return values
