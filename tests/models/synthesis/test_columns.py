"""Each column by itself: its blanks, its bins, its units and its grade."""

import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import noiseless, spendthrift

import reticent as dp
from reticent.mbi import AIM, MST, Count, Fixed
from reticent.models.survey import LEFT_OUT

RANDOM, SIZE = np.random.default_rng(0), 1000
PEOPLE = pl.DataFrame(
    {
        "pay": RANDOM.lognormal(10, 1, SIZE).round() * (RANDOM.random(SIZE) > 0.1),
        "age": RANDOM.integers(18, 80, SIZE),
        "group": RANDOM.choice(6, SIZE, p=[0.6, 0.1, 0.1, 0.1, 0.05, 0.05]),
        **{name: RANDOM.random(SIZE) < 0.5 for name in "abc"},
    }
)
BOUNDS = {"pay": (0, 500_000), "age": (0, 100)}


def released(rows, epsilon, seed=0, **declared):
    with dp.testing.seeded(seed):
        return (
            spendthrift(rows, epsilon=epsilon, delta=1e-7).contingency_table(**declared).release()
        )


def quality(table, column):
    return table.quality().row(by_predicate=pl.col("column") == column, named=True)


@pytest.mark.parametrize("keys", [{}, {"group": [0]}], ids=["rare", "unlisted"])
def test_what_is_left_out_keeps_its_mass_under_much_noise(keys):
    for seed in range(4):
        table = released(PEOPLE, 0.25, seed, keys=keys, bounds=BOUNDS)
        group = table.synthesize(seed=0)["group"]
        assert (group == 0).sum() / len(group) < 0.75
        blanks = group.null_count() / len(group)
        assert quality(table, "group")["blanks"] == pytest.approx(blanks, abs=0.03)


def test_fixed_keeps_the_mass_of_rare_categories():
    algorithm, rows = Fixed(queries=[Count(("group", "a"))]), PEOPLE["group", "a"]
    for seed in range(4):
        assert released(rows, 0.25, seed, algorithm=algorithm).project("group")[-1] > 300


@pytest.mark.parametrize(("sign", "bounds"), [(1, (0, 5e5)), (1, (-1e4, 1e6)), (-1, (-1e6, 0))])
def test_a_skewed_column_keeps_its_median_under_much_noise(sign, bounds):
    rows = PEOPLE.with_columns(pl.col.pay * sign)
    for seed in range(4):
        table = released(rows, 0.25, seed, bounds={**BOUNDS, "pay": bounds})
        assert 0.5 < table.synthesize(seed=0)["pay"].median() / rows["pay"].median() < 2


@pytest.mark.parametrize("bounds", [(-1e5, 1e7), (0, 1e9)])
def test_far_too_wide_bounds_keep_the_median_or_make_the_column_useless(bounds):
    for seed in range(4):
        table = released(PEOPLE, 0.25, seed, bounds={**BOUNDS, "pay": bounds})
        ratio = table.synthesize(seed=0)["pay"].median() / PEOPLE["pay"].median()
        assert 0.5 < ratio < 2 or quality(table, "pay")["grade"] == "useless"


def test_the_bins_follow_the_budget_and_the_size():
    def bins(rows, epsilon):
        return len(released(rows.select("pay"), epsilon, bounds={"pay": (0, 5e5)}).keys["pay"])

    few, more = bins(PEOPLE, 0.04), bins(PEOPLE, 0.2)
    assert 4 < few < 12 < more < 40
    assert bins(pl.concat([PEOPLE] * 5), 0.04) == pytest.approx(more, abs=6)
    assert bins(PEOPLE, 4) > 100


def test_a_wide_last_bin_does_not_swell_the_mean():
    table = released(PEOPLE.select("pay"), 0.2, bounds={"pay": (0, 1e6)})
    assert table.synthesize(seed=0)["pay"].mean() == pytest.approx(PEOPLE["pay"].mean(), rel=0.3)


def test_a_small_table_spends_on_single_columns_unless_the_split_is_given():
    rows = PEOPLE.select("a", "b", "c")
    free, given = (released(rows, 0.05, algorithm=MST(oneway_split=x)) for x in (None, 0.5))
    assert free.std("a") < 0.6 * given.std("a")
    assert len(released(rows, 5).measurements()) > 3


@pytest.mark.parametrize("epsilon", [1e-20, 0.3, 1e6])
@pytest.mark.parametrize(
    "bounds",
    [
        (-(2**63), 2**63 - 1),
        (2**62, 2**62 + 5000),
        (0, 1),
        (-4e307, 4e307),
        (0.0, 1e-320),
        (1e15, 1e15 + 1),
        (dt.date(1, 1, 1), dt.date(9999, 12, 31)),
        (dt.timedelta(-3), dt.timedelta(microseconds=7)),
    ],
    ids=str,
)
def test_values_stay_within_odd_bounds(bounds, epsilon):
    rows = pl.DataFrame({"x": [bounds[0]] * 250 + [bounds[1]] * 50})
    table = released(rows, epsilon, bounds={"x": bounds})
    made = table.synthesize(300, seed=0)["x"].drop_nulls()
    assert all(bounds[0] <= value <= bounds[1] for value in made)
    assert 0 <= quality(table, "x")["error"] <= 1


@pytest.mark.parametrize("algorithm", [AIM(), Fixed(queries=["x"])], ids=["AIM", "Fixed"])
@pytest.mark.parametrize(
    ("low", "width", "unit"),
    [
        (dt.datetime(2024, 1, 1), dt.timedelta(365), 60e6),
        (dt.datetime(2024, 1, 1, tzinfo=dt.UTC), dt.timedelta(seconds=86_399), 1e6),
        (dt.timedelta(0), dt.timedelta(hours=4), 60e6),
        (dt.timedelta(0), dt.timedelta(seconds=2), 1e3),
    ],
)
def test_times_are_whole_in_the_unit_of_their_bounds(low, width, unit, algorithm):
    rows = pl.DataFrame({"x": [low + width * part for part in RANDOM.beta(2, 5, 500)]})
    table = released(rows, 1, bounds={"x": (low, low + width)}, algorithm=algorithm)
    made = table.synthesize(seed=0)["x"].drop_nulls()
    assert np.gcd.reduce(made.to_physical().to_numpy()) == unit
    assert abs(made.median() - rows["x"].median()) < width / 20


def test_labels_and_decimals_change_only_how_values_are_written():
    table = released(PEOPLE["pay", "a"], 1, bounds={"pay": (0, 1e5)})
    plain = table.synthesize(seed=0)
    written = table.synthesize(seed=0, labels={"a": ["no", "yes"]}, decimals={"pay": 0})
    assert written["a"].to_list() == [{False: "no", True: "yes"}.get(x) for x in plain["a"]]
    assert written["pay"].equals(plain["pay"].round().cast(pl.Int64), check_dtypes=True)


@pytest.mark.parametrize(("epsilon", "grade"), [(1, "good"), (0.05, "rough"), (0.01, "useless")])
def test_the_grade_follows_the_noise_and_its_error_covers_the_real_one(epsilon, grade):
    rows, found = PEOPLE.select("group"), []
    real = np.append(np.bincount(rows["group"]), 0) / SIZE
    for seed in range(10):
        table = released(rows, epsilon, seed, keys={"group": range(6)})
        counts, said = table.project("group"), quality(table, "group")
        wrong = np.abs(counts / max(counts.sum(), 1e-9) - real).sum() / 2
        found.append((said["grade"] == grade, wrong <= said["error"], wrong > said["error"] / 5))
    assert np.mean(found, axis=0).min() >= 0.7


def test_a_lone_category_is_not_good_while_noise_may_hide_others():
    rows = pl.DataFrame({"x": [0] * SIZE})
    for seed in range(4):
        assert quality(released(rows, 0.01, seed, keys={"x": [0]}), "x")["grade"] != "good"


def test_a_column_whose_bins_cannot_show_its_median_is_useless():
    query = noiseless(PEOPLE.select("pay"))
    table = query.contingency_table(bounds={"pay": (0, 1e8)}, algorithm=Fixed(queries=["pay"]))
    assert 'Do not use "pay". Most of it falls in one wide bin' in repr(table.release())


def test_wide_bins_are_rough_however_little_the_noise():
    def grade(**declared):
        return quality(
            noiseless(PEOPLE.select("age")).contingency_table(**declared).release(), "age"
        )

    assert grade(bounds={"age": (0, 100)})["grade"] == "good"
    assert "bins are wide" in grade(cuts={"age": [30, 45, 60]})["reason"]


def test_a_table_that_was_stored_without_its_large_null_is_graded_useless():
    table = released(PEOPLE.select("group"), 0.2, keys={"group": [0]})
    assert quality(table, "group")["grade"] == "good"
    table._survey = replace(table._survey, groups=(np.array([0, LEFT_OUT]),))
    assert quality(table, "group")["grade"] == "useless"


@pytest.mark.parametrize(("loss", "std"), [({"epsilon": 2}, 2**0.5), ({"rho": 0.5}, 1)])
def test_oneway_scale_is_that_of_the_noise(loss, std):
    rows = PEOPLE.select("group", "a")
    listed = spendthrift(rows, **loss).contingency_table(keys={"group": range(6)})
    assert listed.oneway_threshold is None
    assert listed.oneway_scale * std == pytest.approx(listed.release()._survey.singles[1].std, 1e-4)
    chosen = spendthrift(rows, **loss, delta=1e-6).contingency_table()
    assert 4 * chosen.oneway_scale < chosen.oneway_threshold < 20 * chosen.oneway_scale
    census = chosen.release()._survey.singles[0]
    assert np.nanmin(census.values) > chosen.oneway_threshold
    assert census.std / chosen.oneway_scale in (pytest.approx(1), pytest.approx(2**0.5))
    both = Fixed(queries=[("group", "a")])
    fixed = spendthrift(rows, **loss).contingency_table(keys={"group": [0]}, algorithm=both)
    assert (fixed.oneway_scale, fixed.oneway_threshold) == (None, None)


@pytest.mark.parametrize(
    ("values", "bounds"),
    [
        (PEOPLE["pay"], (0, 1e6)),
        (PEOPLE["age"].cast(pl.Duration("ms")) * 10**4, (dt.timedelta(0), dt.timedelta(hours=1))),
    ],
)
def test_oneway_scale_is_that_of_the_noise_beside_placed_bins(values, bounds):
    rows = pl.DataFrame({"a": PEOPLE["a"], "x": values})
    query = spendthrift(rows, rho=1000).contingency_table(bounds={"x": bounds})
    stds = [each.std for each in query.release()._survey.singles]
    assert query.oneway_scale == pytest.approx(max(stds), 1e-4)


@pytest.mark.parametrize("value", [1.0, 1e19])
def test_the_type_of_rounded_values_follows_from_the_keys_alone(value):
    table = released(pl.DataFrame({"x": [value] * 100}), 1000, keys={"x": [1.0, 1e19]})
    assert table.synthesize(decimals={"x": 0})["x"].dtype == pl.Float64
