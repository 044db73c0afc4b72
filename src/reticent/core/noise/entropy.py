"""Random bits from the operating system, uniform integers, and rejection sampling.

Nothing is buffered, so threads and forked processes have no state to share.
"""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Ints, positive_int, rational

_test_keys: ContextVar[Iterator[bytes] | None] = ContextVar("test_keys", default=None)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make the draws in this block repeatable, and so not private. For tests only.

    The seed belongs to the current context: other threads keep the operating system's entropy.
    """
    token = _test_keys.set(b"%d:%d" % (seed, request) for request in itertools.count())
    try:
        yield
    finally:
        _test_keys.reset(token)


def is_seeded() -> bool:
    """Whether a draw made here and now would come from a seed."""
    return _test_keys.get() is not None


def random_bytes(count: int) -> bytes:
    """Uniform bytes. Every draw in the library starts here."""
    keys = _test_keys.get()
    return os.urandom(count) if keys is None else hashlib.shake_128(next(keys)).digest(count)


def random_unsigned(bits: int, size: int) -> NDArray[np.unsignedinteger[Any]]:
    """A read-only array of uniform integers of 8, 16, 32 or 64 bits."""
    return np.frombuffer(random_bytes(size * bits // 8), dtype=f"<u{bits // 8}")


def random_words(size: int) -> NDArray[np.uint64]:
    """Uniform 64-bit words."""
    return random_unsigned(64, size).astype(np.uint64)


def random_bits(size: int) -> NDArray[np.uint8]:
    """Uniform zeros and ones."""
    return np.unpackbits(np.frombuffer(random_bytes((size + 7) // 8), dtype=np.uint8), count=size)


def uniform_below(bound: int, size: int) -> Ints:
    """Uniform integers in [0, bound).

    With `share` = floor((2^bits - 1) / bound), each result is the quotient by `share` of exactly
    `share` words. The words left over are rejected.
    """
    bound = positive_int(bound, "bound")
    if bound == 1:
        return np.zeros(size, dtype=np.int64)
    return collect(partial(_propose_small if bound <= 2**63 else _propose_big, bound), size)


def uniform_below_each(bounds: NDArray[np.int64]) -> NDArray[np.int64]:
    """One uniform integer below each positive bound, by the argument of `uniform_below`."""
    shares = np.uint64(2**64 - 1) // bounds.astype(np.uint64)
    values = random_words(bounds.size) // shares
    while (rejected := np.flatnonzero(values >= bounds.astype(np.uint64))).size:
        values[rejected] = random_words(rejected.size) // shares[rejected]
    return values.astype(np.int64)


def _propose_small(bound: int, tries: int) -> Ints:
    # Entropy is the main cost, so take the narrowest word that rejects at most 1 try in 16.
    bits = next((bits for bits in (8, 16, 32) if bound <= 2 ** (bits - 4)), 64)
    words = random_unsigned(bits, tries)
    values: Ints = words // words.dtype.type((2**bits - 1) // bound)
    survivors: Ints = values[values < words.dtype.type(bound)]
    return survivors


def _propose_big(bound: int, tries: int) -> Ints:
    width = bound.bit_length() // 8 + 2
    share = (256**width - 1) // bound
    data = random_bytes(width * tries)
    values = (int.from_bytes(data[at : at + width]) // share for at in range(0, len(data), width))
    return np.array([value for value in values if value < bound], dtype=object)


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


def positive(value: Fraction, name: str) -> Fraction:
    """Read a parameter as a ratio of Python ints. Zero is refused: it would mean no noise."""
    exact = rational(value, name)
    if exact.numerator <= 0:
        raise InvalidInputError(f"{name} must be above 0, not {value}.")
    return exact
