from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from reticent.core.noise import integers as geometric
from reticent.core.noise.entropy import seeded
from reticent.core.noise.integers import propose_geometric


def test_the_thresholds_enclose_the_true_ones():
    lows, highs = (bounds[::-1].tolist() for bounds in geometric._thresholds())
    assert lows[-1] == 0
    for k, (low, high) in enumerate(zip(lows, highs, strict=True), start=1):
        assert low <= (Decimal(-k) / 32).exp() * 2**32 <= high == low + 1


def test_the_table_settles_just_the_prefixes_with_one_answer():
    ends = np.floor(-32 * np.log(np.arange(1, 2**16 + 1) / 2**16))
    expected = np.where(ends[:-1] == ends[1:], ends[1:], geometric._UNSETTLED)
    assert geometric._steps_by_prefix().tolist() == [geometric._UNSETTLED, *expected]


def test_the_tail_goes_on_beyond_the_table(monkeypatch, fits):
    """Given U < 2^-32, the steps past the last threshold above 2^-32 are geometric again."""
    monkeypatch.setattr(geometric, "random_unsigned", lambda bits, size: np.zeros(size, np.uint16))
    steps = geometric._draw_steps(100)
    assert steps.min() >= 709
    assert fits(np.digitize(steps, [710 + 16, 710 + 48]), -np.diff(np.exp([0, -0.5, -1.5, -99])))


def test_the_slow_path_finds_the_same_steps(request):
    with seeded(3):
        fast = geometric._draw_steps(2000)
    request.getfixturevalue("slow_paths")
    with seeded(3):
        slow = geometric._draw_steps(2000)
    # Both runs share U's first 16 bits, and no more.
    assert (fast == slow).mean() > 0.99


@pytest.mark.parametrize("scale", [Fraction(3200), Fraction(2**45 * 100)])
def test_offsets_lean_towards_zero(scale):
    """Within one step the weights fall by only 3%, which a coarse test of fit would miss."""
    step = int(scale / 32)
    offsets = np.concatenate([propose_geometric(scale, 30_000) % step for _ in range(20)])
    lower_half = 1 / (1 + np.exp(-1 / 64))
    assert (offsets < step // 2).mean() == pytest.approx(lower_half, abs=0.002)
    assert lower_half > 0.5 + 0.0039
