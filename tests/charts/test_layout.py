"""Rows, and the sentences about them."""

from itertools import combinations

import polars as pl
import pytest

from reticent.charts.figures import Difference, Figure, Measure, Sampled
from reticent.charts.layout import STATED_FIRST, layout


def counts(values, keys=None, depth=None, **columns):
    keys = keys or {"k": [chr(ord("A") + index) for index in range(len(values))]}
    frame = pl.DataFrame({**keys, **columns, "x": values})
    frame = frame.with_columns(x_low=pl.col.x - 5, x_high=pl.col.x + 5)
    return layout(Figure("", frame, tuple(keys), (Measure("x", "count"),), depth=depth), 20)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ([100], ""),
        ([100, 1], ""),
        ([100, 200], "No two ranges overlap, so noise alone is unlikely to explain the gaps."),
        ([104, 200, 100], "A and C cannot be told apart."),
        ([116, 108, 100], "A and B cannot be told apart; nor can B and C."),
        ([100, 102, 101], "None of the 3 groups can be told apart: their ranges all overlap."),
        (
            [*range(100, 180, 8), 900],
            "10 of the 11 groups cannot be told apart from at least one other. "
            "Treat two groups as different only where their ranges do not overlap.",
        ),
    ],
)
def test_groups_that_cannot_be_told_apart(values, said):
    shown = counts(values)
    assert " ".join(shown.panels[0].comparisons) == said
    assert [row.label for row in shown.rows] == sorted(row.label for row in shown.rows)


def test_a_roll_up_compares_siblings_only():
    keys = {"a": [None, "P", "P", "P", "Q", "Q"], "b": [None, None, "p", None, None, "q"]}
    shown = counts([300, 200, 100, 100, 100, 100], keys, "level", level=[0, 1, 2, 2, 1, 2])
    assert [row.label for row in shown.rows] == ["All", "P", "p", "(missing)", "Q", "q"]
    assert [row.indent for row in shown.rows] == [0, 1, 2, 2, 1, 2]
    assert shown.panels[0].comparisons == ["P: p and (missing) cannot be told apart."]


def test_headings_never_move_a_row():
    together = counts([50] * 3, {"a": ["P", "P", "Q"], "b": [1, 2, 1]})
    assert [row.section for row in together.rows] == ["P", None, "Q"]
    mixed = counts([50] * 3, {"a": ["P", "Q", "P"], "b": [1, 1, 2]})
    assert [row.label for row in mixed.rows] == ["P / 1", "Q / 1", "P / 2"]


def test_footnotes():
    assert "may be too high" in counts([50], biased_upward=[True]).footnotes[0]
    assert "first 20 of 5,000" in counts([50] * 5000, {"k": range(5000)}).footnotes[0]
    computed = Figure("", pl.DataFrame({"x": [1.5]}), (), (Measure("x", "other"),))
    assert "no range" in layout(computed, 20).panels[0].caveats[0]


@pytest.mark.parametrize(
    ("low", "high", "said"),
    [
        (0.021, 0.079, "N is higher than S by 2 to 8 percentage points."),
        (-0.079, -0.021, "N is lower than S by 2 to 8 percentage points."),
        (-0.021, 0.079, "cannot be told from zero. N minus S is −3 to 8 percentage points."),
    ],
)
def test_a_difference_is_a_sentence(low, high, said):
    found = Difference("x", "N", "S", (low + high) / 2, low, high)
    figure = Figure("", pl.DataFrame(), (), (Measure("x", "rate"),), differences=(found,))
    assert layout(figure, 20).differences[0].endswith(said)


def compared(values, **more):
    frame = pl.DataFrame({"k": list("ABCDEFGH")[: len(values)], "x": values})
    frame = frame.with_columns(x_low=pl.col.x - 5, x_high=pl.col.x + 5)
    figure = Figure("", frame, ("k",), (Measure("x", "count"),), **more)
    return " ".join(layout(figure, 20).panels[0].comparisons)


@pytest.mark.parametrize(
    ("values", "low", "said"),
    [
        ([108, 100], 1, ""),
        ([108, 100, 104], 1, STATED_FIRST),
        ([140, 100, 108, 116, 124, 132], 30, STATED_FIRST),
        ([112, 100, 200], -1, STATED_FIRST),
        ([200, 100, 104], 90, "B and C cannot be told apart."),
        ([104, 100, 200], -3, "A and B cannot be told apart."),
    ],
)
def test_overlap_never_gainsays_a_stated_difference(values, low, said):
    stated = Difference("x", "A", "B", values[0] - values[1], low, 200, (0, 1))
    assert compared(values, differences=(stated,)) == said


@pytest.mark.parametrize(
    ("values", "apart", "said"),
    [
        ([100, 200], [], "A and B cannot be told apart."),
        ([100, 200, 300], [], "no two groups can be told apart."),
        ([100, 200], [(1, 0)], "B is higher than A."),
        (
            [100, 200, 210],
            [(1, 0), (2, 0)],
            "B and C are higher than A. No other two groups can be told apart.",
        ),
        (
            [*range(100, 900, 100)],
            [(b, a) for a, b in combinations(range(8), 2) if b - a > 2],
            "15 of the 28 pairs of groups can be told apart. "
            "They include every gap of more than 200.",
        ),
    ],
)
def test_in_a_sample_the_sentences_do_not_go_by_overlap(values, apart, said):
    sample = {"x": Sampled(frozenset(apart), 1)}
    assert compared(values, sample=sample) == f"Allowing for sampling, {said}"
    assert "sampling error is not known" in compared(values, sample={})
