"""Counts of tables that agree, and shares of answers, are rounded so that they add up."""

import numpy as np
import polars as pl
import pytest

from reticent.charts.drawing import plot
from reticent.charts.figures import Figure, Measure
from reticent.charts.layout import layout
from reticent.charts.pages import report
from reticent.charts.rounding import apportion, whole_counts
from reticent.charts.shares import shares


def agreeing(values, depth=None, **keys):
    frame = pl.DataFrame({**keys, "n": values, "level": depth})
    frame = frame.with_columns(n_low=pl.col.n - 5, n_high=pl.col.n + 5)
    measures = (Measure("n", "count"),)
    return Figure(
        "T", frame, tuple(keys), measures, depth=depth and "level", agrees=True, missing="Other"
    )


@pytest.mark.parametrize(
    ("values", "total", "wholes"),
    [
        ([1.4, 1.3, 1.3], 4, [2, 1, 1]),
        ([0.6, 0.7, 0.7], 2, [0, 1, 1]),
        ([-1.6, 3.3, 0.3], 2, [-1, 3, 0]),
        ([2.9999999999, 0.5, 0.5000000001], 4, [3, 1, 0]),
    ],
)
def test_the_largest_remainders_are_raised(values, total, wholes):
    assert apportion(values, total) == wholes


def test_leading_keys_are_rounded_before_cells():
    # Rounding the cells against the total alone would give P 22 for its 20.9.
    figure = agreeing([10.45, 10.45, 10.4, 10.4, 10.3], a=list("PPQQQ"), b=list("xyxyz"))
    assert whole_counts(figure, "n") == [11, 10, 11, 10, 10]


def test_a_table_its_margin_and_its_roll_up_show_the_same_numbers():
    for cells in np.random.default_rng(0).normal(5, 9, (50, 3, 4)):
        a, b, sums = np.repeat([0, 1, 2], 4).tolist(), [0, 1, 2, 3] * 3, cells.sum(axis=1)
        table = whole_counts(agreeing(cells.ravel(), a=a, b=b), "n")
        margin = whole_counts(agreeing(sums, a=[0, 1, 2]), "n")
        rolled = agreeing(
            [cells.sum(), *sums, *cells.ravel()],
            [0, 1, 1, 1] + [2] * 12,
            a=[None, 0, 1, 2, *a],
            b=[None] * 4 + b,
        )
        assert np.reshape(table, (3, 4)).sum(axis=1).tolist() == margin
        assert whole_counts(rolled, "n") == [round(cells.sum()), *margin, *table]
        assert sum(table) == round(cells.sum())
        assert np.abs(table - cells.ravel()).max() < 1


def test_rows_that_do_not_make_up_their_total_are_rounded_alone():
    figure = agreeing([100.2, 10.4, 20.6], [0, 1, 1], a=[None, "P", "Q"])
    assert whole_counts(figure, "n") == [100, 10, 21]


def test_a_negative_count_is_shown_and_said_to_be_too_noisy():
    figure = agreeing([100.4, 50.3, -2.7], a=["P", "Q", None])
    shown = layout(figure, 20)
    assert [row.label for row in shown.rows] == ["P", "Q", "Other"]
    assert [(cell.number, cell.text) for cell in shown.panels[0].cells] == [
        ("101", "95 to 106"),
        ("50", "45 to 56"),
        ("−3", "Too noisy to use"),
    ]
    assert shown.panels[0].caveats[0] == "These counts add up to 148."
    assert "below 0" in shown.panels[0].caveats[-1]
    assert "101 (95 to 106)" in [text.get_text() for text in plot(figure).texts]
    page = report("", "", [figure], [], [])
    assert ">−3</td>" in page
    assert "Ranges do not add up" in page
    assert "Ranges do not add up" not in report("", "", [], [], [])


def counted(counts, radius):
    """As a figure has them: raised to 0, with the range left where it was."""
    return [{"n": max(n, 0), "n_low": n - radius, "n_high": n + radius} for n in counts]


def test_shares_come_from_signed_counts():
    found = shares(counted([84, 24, -8], 5), "n", agrees=False)
    assert (found.total, found.percents, found.lifted) == (100, [80, 20, 0], True)
    # The first answer's margin is 5·√(0.2² + 2·0.8²) = 5.7 in 100, and it was lowered by 4.
    assert found.margin == 10
    assert shares(counted([100] * 3, 5), "n", agrees=False).percents == [34, 33, 33]


@pytest.mark.parametrize("counts", [[16, 16], [-9, 4], [0, 0], [float("nan"), 500]])
def test_a_small_group_has_no_shares(counts):
    assert shares(counted(counts, 5), "n", agrees=False) is None


@pytest.mark.parametrize("cancels", [False, True])
@pytest.mark.parametrize(
    ("truth", "is_tight"), [([40, 80, 120, 100, 60], True), ([400, 0, 0, 0, 0], False)]
)
def test_the_margin_of_a_share_covers(truth, is_tight, cancels):
    noise = np.random.default_rng(1).normal(0, 1, (600, 5))
    if cancels:
        noise = (noise - noise.mean(axis=1, keepdims=True)) / np.sqrt(0.8)
    found = [shares(counted(truth + 6 * each, 1.96 * 6), "n", agrees=False) for each in noise]
    found = [each for each in found if each]
    assert len(found) > 590
    errors = np.abs([each.percents - np.array(truth) / 4 for each in found])
    margins = np.array([[each.margin] for each in found])
    assert (errors <= margins).mean(axis=0).min() >= 0.94
    if is_tight:
        assert (errors <= margins / 2).mean(axis=0).min() < 0.9
