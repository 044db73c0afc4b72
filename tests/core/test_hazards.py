"""Kinds of fault that privacy libraries have shipped."""

import datetime
import math

import numpy as np
import polars as pl
import pyarrow.parquet
import pytest
from polars.testing import assert_frame_equal
from support import context, integers_before_noise, noiseless, rows, spendthrift

import reticent as dp

X = pl.col.x
LENGTHS = [dp.polars.Margin(invariant="lengths")]


def everything(bounds=(1, 5)):
    bounded = [X.dp.sum(bounds), X.dp.mean(bounds), X.dp.var(bounds), X.dp.std(bounds)]
    counts = [dp.len(), X.dp.count(), X.dp.null_count(), X.dp.n_unique()]
    return [*counts, *bounded, X.dp.median(bounds=bounds)]


@pytest.mark.parametrize("value", [0.0, 1.0, 0.1])
def test_low_bits_do_not_show_the_input(value):
    data = pl.DataFrame({"g": range(3000), "x": value})
    query = spendthrift(data, epsilon=1).group_by("g").agg(X.dp.sum((0, 1)))
    with dp.testing.seeded(0):
        steps = query.with_keys(data.select("g")).release().collect()["x"].to_numpy() * 2**30
    assert (steps == steps.round()).all()
    assert set(steps % 16) == set(range(16))


def test_a_float_sum_does_not_depend_on_row_order():
    def integer(values):
        query = noiseless({"x": values}).select(X.dp.sum((0, 2**53)))
        return integers_before_noise(query)[0][1]["all"].tolist()

    values = [2.0**53, *[2.0**22 + 1] * 50, 1.0, 1.0]
    assert integer(values) == integer(values[::-1]) == [2**30 + 50]


@pytest.mark.parametrize(
    ("column", "bounds", "total"),
    [
        (pl.Series([127] * 1000, dtype=pl.Int8), (0, 127), 127_000),
        (pl.Series([2.0**126] * 1000, dtype=pl.Float32), (0, 2.0**127), 1000 * 2.0**126),
        (pl.Series([5] * 1000), (0, 10**12), 5000),
        (pl.Series([2**62] * 8), (0.5, 2**62), 2.0**65),
        (pl.Series([2**31 - 2] * 5000), (0, 2**31 - 2), 5000 * (2**31 - 2)),
    ],
)
def test_sums_never_wrap(column, bounds, total):
    assert rows(noiseless({"x": column}).select(X.dp.sum(bounds))) == [(total,)]


def test_nan_is_missing_and_infinities_clamp():
    data = {"x": [1, math.nan, None, math.inf, -math.inf]}
    query = noiseless(pl.DataFrame(data, strict=False))
    wanted = X.dp.sum((0, 10)), X.dp.count(), X.dp.null_count(), X.dp.n_unique()
    assert rows(query.select(wanted)) == [(11, 3, 2, 3)]


def test_a_count_gets_noise_even_where_the_length_is_public():
    query = spendthrift({"x": [1.0, math.nan]}, margins=LENGTHS, epsilon=1)
    summary = query.select(dp.len(), X.cast(pl.Int64).dp.count()).summarize()
    assert summary["scale"].to_list() == [0, 1]


def test_a_length_is_no_longer_public_after_a_filter():
    query = spendthrift({"x": [1, 2]}, margins=LENGTHS, epsilon=1)
    assert query.select(dp.len()).release().cost.epsilon == 0
    assert query.filter(X > 1).select(dp.len()).summarize()["scale"].item() == 1


def test_lengths_are_public_only_for_the_declared_columns_unchanged():
    margins = [dp.polars.Margin(by=["g"], invariant="lengths")]
    query = spendthrift({"g": [1, 2], "x": [1, 2]}, margins=margins, epsilon=1)
    assert rows(query.rename({"g": "h"}).group_by("h").agg(dp.len())) == [(1, 1), (2, 1)]
    moved = query.with_columns(g=X).group_by("g").agg(dp.len()).with_keys({"g": [1, 2]})
    assert moved.summarize()["scale"].item() == 2


def test_declared_keys_do_not_show_which_pass_a_filter():
    margins = [dp.polars.Margin(by=["g"], invariant="keys")]
    query = noiseless({"g": ["a", "b"], "x": [1, 2]}, margins=margins)
    assert rows(query.filter(X > 1).group_by("g").agg(dp.len())) == [("a", 0), ("b", 1)]


def test_public_group_sizes_still_leave_noise_for_a_replaced_row():
    margins = [dp.polars.Margin(by=["team"], invariant="lengths")]
    query = spendthrift({"team": ["a"], "x": [3]}, margins=margins, epsilon=1)
    assert query.group_by("team").agg(X.dp.mean((1, 5))).summarize()["scale"].item() == 4


def test_bad_cells_become_null():
    data = {"text": ["1", "one", ""], "x": [1, 0, 2**62], "day": ["2020-01-31", "2020-02-31", "?"]}
    counts = noiseless(data).select(
        pl.col.text.cast(pl.Int64).dp.count(),
        (1 // X).dp.count().alias("quotient"),
        X.cast(pl.Date).dp.count().alias("date"),
        pl.col.day.str.to_date("%Y-%m-%d").dp.count(),
    )
    assert rows(counts) == [(1, 2, 2, 1)]


def test_the_clamp_comes_after_the_expression():
    aimed = pl.when(X == 7).then(1e9).otherwise(0).dp.sum((0, 10))
    assert rows(noiseless({"x": [7, 8]}).select(aimed)) == [(10,)]


def test_order_and_types_do_not_follow_the_input():
    keys = ["b", None, "a", "c", "a"]
    floats = [-0.0, math.nan, 0.0, None, -math.nan]
    results = []
    for step in (1, -1):
        data = {"g": pl.Series(keys[::step], dtype=pl.Categorical), "x": floats[::step]}
        results.append(
            [noiseless(data).group_by(by).agg(dp.len()).release().collect() for by in "gx"]
        )
    for first, second in zip(*results, strict=True):
        assert_frame_equal(first, second)
    by_text, by_float = results[0]
    assert by_text.rows() == [("a", 2), ("b", 1), ("c", 1), (None, 1)]
    assert by_text.schema["g"] == pl.String
    assert by_float["len"].to_list() == [2, 2, 1]
    for _, by_float in results:
        assert by_float["x"][:2].to_numpy().tobytes() == np.array([0.0, math.nan]).tobytes()


def test_absent_keys_appear_with_their_own_noise():
    query = spendthrift({"g": range(5)}, epsilon=1e-6).group_by("g").agg(dp.len(signed=True))
    with dp.testing.seeded(0):
        released = query.with_keys({"g": [*range(599, -1, -1), 3]}).release().collect()
    assert released["g"].to_list() == list(range(600))
    assert released["len"].n_unique() > 590


def test_one_cost_covers_every_statistic():
    opened = context({"x": [1.0], "y": [1.0]})
    query = opened.query(epsilon=0.5).select(X.dp.sum((0, 1)), pl.col.y.dp.sum((0, 1)))
    assert query.summarize()["scale"].to_list() == [4, 4]
    assert query.release().cost == opened.current_privacy_loss() == dp.loss_of(epsilon=0.5)


@pytest.mark.parametrize("spends", [[1 / 5] * 5, [0.1, 0.9], [0.1] * 10, [1 / 3] * 3])
def test_floats_do_not_block_the_last_of_a_budget(spends):
    opened = context({"x": [1]})
    for epsilon in spends:
        opened.query(epsilon=epsilon).select(dp.len()).release()
    assert opened.remaining_privacy_loss().epsilon == 0


def test_a_refusal_leaves_the_context_usable():
    opened = context({"x": [1]}, loss=dp.loss_of(epsilon=0.5))
    greedy = opened.query(epsilon=0.6).select(dp.len())
    assert greedy.summarize().height == 1
    with pytest.raises(
        dp.BudgetExceededError, match=r"needs epsilon=0.6, but only epsilon=0.5"
    ) as e:
        greedy.release()
    assert (e.value.needed, e.value.remaining) == (dp.loss_of(0.6), dp.loss_of(0.5))
    opened.query(epsilon=0.1).select(dp.len()).release()
    assert opened.remaining_privacy_loss() == dp.loss_of(epsilon=0.4)


def test_a_release_never_redraws():
    release = spendthrift({"x": [1.0]}, epsilon=1e-3).select(everything()).release()
    first = release.collect()
    for again in (release.collect(), release.lazy().collect(), release.intervals()[first.columns]):
        assert_frame_equal(first, again)


@pytest.mark.parametrize("loss", [{"epsilon": 1}, {"rho": 1}], ids=str)
@pytest.mark.parametrize("values", [[], [None, None]])
@pytest.mark.parametrize("keys", [None, [], ["a"], "ungrouped"])
def test_empty_inputs_get_an_ordinary_answer(values, keys, loss):
    def release(values):
        data = pl.DataFrame({"x": values}, schema={"x": pl.Float64}).with_columns(g=pl.lit("a"))
        query = spendthrift(data, **loss, delta=1e-9)
        if keys == "ungrouped":
            return query.select(everything()).release().intervals()
        query = query.group_by("g").agg(everything())
        return (query if keys is None else query.with_keys({"g": keys})).release().intervals()

    empty = release(values)
    assert empty.schema == release([2.0] * 500).schema
    assert empty.height == (1 if keys else 0)
    assert sum(empty.null_count().row(0)) == 0


@pytest.mark.parametrize("epsilon", [1e-9, 0.1, 10])
def test_estimates_stay_in_their_range(epsilon):
    data = pl.DataFrame({"g": np.arange(500).repeat(2), "x": [1, 5] * 500})
    query = spendthrift(data, epsilon=epsilon).group_by("g").agg(everything())
    released = query.with_keys({"g": range(500)}).release().intervals()
    for end in ("", "_low", "_high"):
        assert released[f"x_mean{end}"].is_between(1, 5).all()
        assert released[f"x_var{end}"].is_between(0, 8).all()
        assert released[f"len{end}"].min() >= 0


@pytest.mark.parametrize("name", ["a", "A", "a b", "", 'say "hi"', "*", "^a$", "k0", "c1", "bin"])
def test_any_name_works(name):
    data = pl.DataFrame({"a": [5, 5], "A": [6, 6], "x": [1, 2], name: [7, 7]})
    query = noiseless(data).group_by(name).agg(dp.len(), X.dp.median(bounds=(0, 9)))
    for keyed in (query, query.with_keys({name: [7]})):
        released = keyed.release().collect()
        assert (released.columns, released.rows()) == ([name, "len", "x"], [(7, 2, 1)])


def test_clashing_names_are_told_apart_or_refused():
    query = noiseless({"len": [1], "x": [1]})
    released = query.group_by("len").agg(dp.len(), X.dp.sum((0, 1)).alias("len_len_low")).release()
    assert released.intervals().columns[:4] == ["len", "len_len", "len_len_low_", "len_len_high"]
    with pytest.raises(dp.ReticentError, match='more than one column named "n"'):
        query.select(dp.len().alias("n"), X.dp.count().alias("n"))


def test_an_engine_failure_quotes_nothing(tmp_path):
    path = tmp_path / "secret.parquet"
    pl.DataFrame({"x": [datetime.date(2020, 1, 1)]}).write_parquet(path)
    query = spendthrift(dp.scan(path), epsilon=1).select(X.dp.count())
    path.write_bytes(b"spoiled" * 100)
    with pytest.raises(dp.ReticentError, match="could not be read") as caught:
        query.release()
    assert caught.value.__context__ is None
    assert "spoiled" not in str(caught.value)


@pytest.mark.parametrize("read", [dp.scan, pl.scan_parquet])
@pytest.mark.parametrize("test", [X > 5, X != 1, X.is_nan(), ~(X <= 5)], ids=str)
def test_parquet_statistics_decide_nothing(tmp_path, read, test):
    table = pl.DataFrame({"x": [1.0] + [math.nan] * 50}).to_arrow()
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    assert rows(noiseless(read(tmp_path / "t.parquet")).filter(test).select(dp.len())) == [(50,)]


@pytest.mark.parametrize(
    ("dtype", "domain"), [(pl.UInt64, None), (pl.Datetime("ns"), None), (pl.Float64, {"g": int})]
)
def test_a_limit_on_groups_that_reading_would_merge_is_refused(dtype, domain):
    unit = dp.unit_of(contributions=[dp.polars.Bound(["g"], per_group=1, num_groups=50)])
    with pytest.raises(dp.ReticentError, match="may merge its groups"):
        context({"g": pl.Series([1, 2]).cast(dtype)}, unit, domain=domain)
