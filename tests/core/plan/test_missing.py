"""Where lengths are public and no value can be missing, a mean takes one draw."""

import math

import polars as pl
import pytest
from support import noiseless, spendthrift

import reticent as dp

DATA = {"x": [1.0, None, math.nan, 4.0], "n": [1, None, 3, 4]}
PUBLIC = [dp.polars.Margin(invariant="lengths")]
X, N = pl.col.x, pl.col.n


@pytest.mark.parametrize(
    ("values", "complete"),
    [
        (N.fill_null(0), True),
        (N.fill_null(0).cast(pl.Float64).clip(0, 3), True),
        (X.fill_nan(0).fill_null(0), True),
        (X.fill_null(0).fill_nan(0), True),
        (X.is_null(), True),
        (pl.when(N > 1).then(1).otherwise(0), True),
        (N, False),
        (X.fill_null(0), False),
        (X.fill_nan(0), False),
        (N.fill_null(0) // N.fill_null(0), False),
        (X.fill_null(0).cast(pl.Int64, strict=False), False),
        (pl.when(N > 1).then(1), False),
    ],
)
@pytest.mark.parametrize("statistic", ["mean", "var"])
def test_a_draw_is_saved_only_where_no_value_can_be_missing(values, complete, statistic):
    def asked(rows):
        return rows.with_columns(v=values).select(getattr(pl.col.v.dp, statistic)((0, 5)))

    (noise,) = asked(spendthrift(DATA, margins=PUBLIC, epsilon=1)).summarize()["distribution"]
    draws = (1 if statistic == "mean" else 2) + (not complete)
    assert noise == ("Laplace" if draws == 1 else f"Laplace ({draws} draws)")
    column = pl.DataFrame(DATA).select(values.cast(pl.Float64)).to_series()
    expected = getattr(column.filter(column.is_finite()), statistic)()
    assert asked(noiseless(DATA, margins=PUBLIC)).release().collect().item() == pytest.approx(
        expected
    )


def test_a_count_of_values_still_gets_noise():
    rows = spendthrift(DATA, margins=PUBLIC, epsilon=1).with_columns(N.fill_null(0))
    assert min(rows.select(N.dp.count(), N.dp.mean((0, 5))).summarize()["scale"]) > 0


def test_a_plan_that_doubles_at_every_step_is_not_followed_to_its_end():
    rows = spendthrift(DATA, margins=PUBLIC, epsilon=1)
    for _ in range(8):
        rows = rows.with_columns(x=pl.coalesce([X] * 30))
    assert rows.select(X.dp.mean((0, 5))).summarize()["distribution"][0] == "Laplace (2 draws)"
