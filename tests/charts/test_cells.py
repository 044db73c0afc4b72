"""Rounding, and the rule for cells that are too noisy."""

import math
from decimal import Decimal
from itertools import product

import pytest

from reticent.charts.cells import Cell, axis, cell
from reticent.charts.figures import Measure
from reticent.charts.text import outward

COUNT, SUM, RATE = Measure("x", "count"), Measure("x", "sum"), Measure("x", "rate")
MEAN = Measure("x", "mean", (1, 5))
NOISY = "Too noisy to use"


@pytest.mark.parametrize(
    ("measure", "low", "value", "high", "text"),
    [
        (COUNT, 12_113, 12_345, 12_577, "12,100 to 12,600"),
        (COUNT, 40.2, 41, 41.8, "40 to 42"),
        (COUNT, 1_234_567, 1_234_567, 1_234_567, "1,234,567"),
        (COUNT, 0, 0, 0, "0"),
        (SUM, -1_261, -1_000, -739, "−1,300 to −700"),
        (MEAN, 3.604, 3.65, 3.696, "3.60 to 3.70"),
        (MEAN, 10 / 3 - 1e-9, 10 / 3, 10 / 3 + 1e-9, "3.33333"),
        (RATE, 0.1, 0.2, 0.1 + 0.2, "10% to 30%"),
        (RATE, 0.914, 0.98, 1.046, "91% to 100%"),
        (MEAN, 2, 3, 4, "2.0 to 4.0"),
        (MEAN, 2, 3, 4.01, NOISY),
        (RATE, 0.2, 0.5, 0.8, NOISY),
        (COUNT, 5, 10, 15, "5 to 15"),
        (COUNT, 4, 9, 14, NOISY),
        (COUNT, -25, -20, -15, NOISY),
        (SUM, -15, -5, 5, NOISY),
        (SUM, -math.inf, 5, math.inf, NOISY),
        (MEAN, 2, math.nan, 3, NOISY),
        (MEAN, None, None, None, "No value"),
    ],
)
def test_a_cell_reads_as_its_range(measure, low, value, high, text):
    found = cell(measure, {"x": value, "x_low": low, "x_high": high})
    assert found.text == text
    if text == NOISY:
        assert (found.span, found.estimate) == (None, None)


def test_rounding_holds_the_range_and_widens_it_little():
    starts, widths = range(-99_991, 99_991, 7_919), (1, 2, 3, 29, 30, 31, 999, 123_457)
    for start, width, power in product(starts, widths, (-9, -2, 0, 9)):
        low, high = Decimal(start).scaleb(power), Decimal(start + width).scaleb(power)
        below, above = outward(low, high)
        assert 0 <= 3 * (low - below) < high - low
        assert 0 <= 3 * (above - high) < high - low


@pytest.mark.parametrize(
    ("measure", "span", "labels"),
    [
        (COUNT, (12_100, 12_600), ["0", "5k", "10k", "15k"]),
        (COUNT, (1, 2), ["0", "1", "2", "3"]),
        (COUNT, (0, 0), ["0", "1"]),
        (SUM, (-1_300, -700), ["−1,500", "−1,000", "−500", "0"]),
        (MEAN, (3.6, 3.7), ["3.55", "3.6", "3.65", "3.7", "3.75"]),
        (RATE, (91, 100), ["85%", "90%", "95%", "100%"]),
    ],
)
def test_ticks_are_round_and_stay_within_the_limits(measure, span, labels):
    found = axis(measure, [Cell("range", "", span, sum(span) / 2)])
    assert [text for _, text in found.ticks] == labels


@pytest.mark.parametrize(
    ("limits", "low", "value", "high", "is_noisy"),
    [
        ((0, 500_000), 0, 34_000, 70_000, True),
        ((-10_000, 500_000), -2_000, 34_000, 70_000, True),
        ((0, 500_000), 24_000, 34_000, 44_000, False),
        ((-100, 100), -9, 1, 11, False),
        ((0, 1), 0, 0.01, 0.04, False),
        ((0, 100), 0, 8, 20, True),
    ],
)
def test_a_mean_is_held_against_its_own_size(limits, low, value, high, is_noisy):
    found = cell(Measure("x", "mean", limits), {"x": value, "x_low": low, "x_high": high})
    assert (found.text == NOISY) == is_noisy


@pytest.mark.parametrize(
    ("ranks", "text"),
    [
        (900, "about 52,300, within 900 ranks"),
        (2_400, "roughly 52,000, within 24 percentile points"),
        (24_000, NOISY),
    ],
)
def test_a_quantile_is_held_against_the_size_of_its_group(ranks, text):
    median = Measure("x", "quantile", size=10_000)
    assert cell(median, {"x": 52_341.2, "x_rank_error": ranks}).text == text


def test_values_without_a_range():
    median = cell(Measure("x", "quantile"), {"x": 52_341.2, "x_rank_error": 12.3})
    assert median.text == "about 52,300, within 13 ranks"
    assert cell(Measure("x", "other"), {"x": 0.123456}).text == "about 0.123"
    assert cell(Measure("x", "other"), {"x": "high"}).text == "high"
