import contextvars
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from reticent.core.errors import InvalidInputError
from reticent.core.noise import entropy
from reticent.core.noise.entropy import (
    is_seeded,
    random_words,
    seeded,
    uniform_below,
    uniform_below_each,
)

FORK = """
import os
from fractions import Fraction
from reticent.core.noise.integers import discrete_laplace

discrete_laplace(Fraction(2**40), 1)
child = os.fork()
os.write(1, f"{discrete_laplace(Fraction(2**40), 4).tolist()}\\n".encode())
if child:
    os.waitpid(child, 0)
"""


def unseeded(function, *arguments):
    return contextvars.Context().run(function, *arguments)


def test_words_are_the_operating_systems_bytes(monkeypatch):
    monkeypatch.setattr(os, "urandom", lambda count: b"\xff" * count)
    words = unseeded(random_words, 3)
    assert words.dtype == np.uint64
    assert words.tolist() == [2**64 - 1] * 3


def test_a_seed_repeats_its_stream():
    def draw(seed):
        with seeded(seed):
            return random_words(2).tolist(), random_words(2).tolist()

    first, second = draw(5)
    assert first != second
    assert draw(5) == (first, second)
    assert draw(6) != (first, second)


def test_a_seed_ends_with_its_block_even_after_an_error():
    def run():
        assert not is_seeded()
        with pytest.raises(KeyError), seeded(0):
            raise KeyError
        assert not is_seeded()

    assert is_seeded()
    unseeded(run)


def test_a_seed_does_not_reach_a_running_thread():
    with ThreadPoolExecutor(1) as pool:
        unseeded(pool.submit, int).result()
        with seeded(2):
            assert not pool.submit(is_seeded).result()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_processes_draw_different_noise():
    output = subprocess.run([sys.executable, "-c", FORK], capture_output=True, check=True).stdout
    assert len(set(output.splitlines())) == 2


@pytest.mark.parametrize("bound", [3, 15, 18, 4095, 3 << 26, 3 << 61, 3 << 62, 3 * 10**40])
def test_uniform_integers_are_uniform_at_both_ends(bound, fits):
    values = uniform_below(bound, 20_000)
    assert values.dtype == (np.int64 if bound < 2**63 else object)
    assert 0 <= values.min() <= values.max() < bound
    assert fits(values // (bound // 3), [1, 1, 1])
    assert fits(values % 3, [1, 1, 1])
    assert not fits(values // (bound // 3), [1, 1, 1.2])


@pytest.mark.parametrize(("bound", "bits"), [(2, 8), (7, 8), (16, 8), (17, 16), (4096, 16)])
def test_every_result_has_equally_many_words(bound, bits, monkeypatch):
    every_word = np.arange(2**bits, dtype=f"<u{bits // 8}").tobytes()
    monkeypatch.setattr(entropy, "random_bytes", lambda count: every_word[:count])
    counts = np.bincount(entropy._propose_small(bound, 2**bits))
    assert counts.tolist() == [counts[0]] * bound


def test_each_value_has_its_own_bound(fits):
    ones, fives, wide = uniform_below_each(np.tile([1, 5, 3 << 61], 10_000)).reshape(-1, 3).T
    assert not ones.any()
    assert fits(fives, [1] * 5)
    assert fits(wide >> 61, [1] * 3)


def test_edges():
    assert random_words(0).shape == uniform_below(5, 0).shape == (0,)
    assert uniform_below(1, 2).tolist() == [0, 0]
    assert uniform_below(2**63, 100).min() >= 0
    with pytest.raises(InvalidInputError, match="bound"):
        uniform_below(0, 1)
