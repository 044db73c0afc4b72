"""Comparisons that allow for sampling. Every test of a rate is seeded."""

import pickle

import numpy as np
import polars as pl
import pytest

import reticent as dp

X, Y, GROUPS = pl.col.x, pl.col.y, 400
WEIGHTS = {"weights": "w", "weight_bounds": (0, 4)}
STATISTICS = {
    "count": [dp.len()],
    "sum": [X.dp.sum((0, 10))],
    "signed sum": [(X - 5).dp.sum((-5, 5)), dp.len()],
    "share": [(X > 5).dp.mean()],
    "mean": [X.dp.mean((0, 10))],
    "mean with its spread": [X.dp.mean((-10, 20)), X.dp.std((-10, 20)).alias("spread")],
    "weighted count": [dp.len(**WEIGHTS)],
    "weighted mean": [X.dp.mean((0, 10), **WEIGHTS)],
    "ratio": [dp.ratio("x", "y", bounds=((0, 10), (0, 2)))],
    "signed ratio": [dp.ratio(X - 5, "y", bounds=((-5, 5), (0, 2))), dp.len()],
}


def people(size=150, rows=1, groups=GROUPS, seed=0):
    """The worst case: values and weights at their bounds, and a person's rows all alike."""
    random, count = np.random.default_rng(seed), size * groups
    frame = pl.DataFrame(
        {
            "id": np.arange(count),
            "g": random.integers(groups, size=count),
            "x": 10.0 * (random.random(count) < 0.5),
            "y": 2.0 * (random.random(count) < 0.7),
            "w": 4.0 * (random.random(count) < 0.5),
        }
    )
    return pl.concat([frame] * rows)


def context_of(data, epsilon=1e4, **unit):
    unit = dp.unit_of(**{"contributions": 1, **unit})
    return dp.Context.compositor(data.lazy(), unit, dp.loss_of(epsilon), split_evenly_over=1)


def release_of(query, statistics, groups=GROUPS, seed=0):
    with dp.testing.seeded(seed):
        return query.group_by("g").agg(*statistics).with_keys({"g": range(groups)}).release()


def by_group(data, statistics, groups=GROUPS, **options):
    """Other rows get other noise."""
    return release_of(context_of(data, **options).query(), statistics, groups, data["g"].sum())


def alarms(first, second, column=None, **options):
    """How often groups are told apart from their namesakes."""
    column = column or first.collect().columns[1]
    return first.compare_to(second, column, **options)["distinguishable"].mean()


@pytest.mark.thorough
@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize(("rows", "epsilon"), [(1, 1e4), (1, 0.5), (5, 1e4), (5, 3)])
def test_samples_of_one_population_are_seldom_told_apart(name, rows, epsilon):
    first, second = (
        by_group(people(rows=rows, seed=i), STATISTICS[name], contributions=rows, epsilon=epsilon)
        for i in (0, 1)
    )
    assert alarms(first, second, sampling=True) <= 0.05
    assert epsilon < 1e4 or alarms(first, second) > 0.7


@pytest.mark.parametrize("name", STATISTICS)
def test_a_real_difference_is_found(name):
    data = people(2000, groups=2)
    fewer = data.filter((pl.col.g == 0) | (X == 0) | (pl.col.id % 2 == 0))
    release = by_group(fewer, STATISTICS[name], 2, epsilon=10)
    found = release.compare(release.collect().columns[1], 0, 1, sampling=True)
    assert found["difference_low"].item() > 0


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["count", "mean", "mean with its spread", "weighted mean"])
def test_where_a_bound_is_reached_the_interval_is_near_the_true_one(name):
    """It is for 97%, and so 1.107 times the exact one. A scale that is 20% wrong would fail."""
    variance = {"count": 10**5, "weighted mean": 50 / 10**5}.get(name, 25 / 10**5)
    release = by_group(people(10**5, groups=2), STATISTICS[name], 2)
    found = release.compare(release.collect().columns[1], 0, 1, sampling=True)
    reach = (found["difference_high"] - found["difference"]).item()
    assert 1.09 < reach / (1.96 * (2 * variance) ** 0.5) < 1.15


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 10, 40])
@pytest.mark.parametrize("name", STATISTICS)
def test_small_groups_with_rare_values(name, size):
    rare = X * (pl.col.id % 9 == 0)
    first, second = (
        by_group(people(size, seed=i).with_columns(rare), STATISTICS[name]) for i in (0, 1)
    )
    assert alarms(first, second, sampling=True) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("name", ["count", "sum", "mean", "weighted mean", "ratio"])
@pytest.mark.parametrize("clipped", [False, True])
def test_people_with_an_identifier(name, clipped):
    def release(seed):
        query = context_of(people(rows=8, seed=seed), identifier="id").query()
        norm = 40 if name == "sum" else 4
        limited = query.clip_per_person(norm) if clipped else query.truncate_per_group(4)
        return release_of(limited, STATISTICS[name], seed=seed)

    assert alarms(release(0), release(1), sampling=True) <= 0.05


@pytest.mark.slow
def test_a_person_who_is_high_in_one_group_and_low_in_the_other():
    data = people(groups=GROUPS // 2).with_columns(pl.col.g * 2)
    both = pl.concat([data, data.with_columns(pl.col.g + 1, x=10 - X)])
    query = context_of(both, identifier="id").query().truncate_per_group(1, by=["g"])
    release = release_of(query.truncate_num_groups(2, by=["g"]), STATISTICS["mean"])
    found = pl.concat(release.compare("x", g, g + 1, sampling=True) for g in range(0, GROUPS, 2))
    assert found["distinguishable"].mean() <= 0.05


def test_opposite_answers_of_the_same_people():
    first, second = (by_group(people(), [x.dp.mean((0, 10)).alias("x")]) for x in (X, 10 - X))
    assert alarms(first, second, sampling=True) <= 0.05


def test_rates_of_one_denominator():
    first, second = (by_group(people(seed=i), [dp.len()]).rate("len", 220) for i in (0, 1))
    assert alarms(first, second, "rate", sampling=True) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 3])
def test_tables_that_agree(rows):
    statistics = [
        STATISTICS[name][0].alias(name) for name in ("count", "mean", "weighted mean", "ratio")
    ]

    def release(seed):
        unit, data = dp.unit_of(contributions=rows), people(rows=rows, seed=seed)
        context = dp.Context.compositor(data.lazy(), unit, dp.loss_of(500))
        query = context.query().group_by("g").agg(*statistics).with_keys({"g": range(GROUPS)})
        with dp.testing.seeded(seed):
            return context.batch({"q": query}, epsilon=500, consistent=True).release()["q"]

    first, second = release(0), release(1)
    for column in first.collect().columns[1:]:
        assert alarms(first, second, column, sampling=True) <= 0.05 < alarms(first, second, column)


@pytest.mark.parametrize("sampling", [False, True])
def test_many_comparisons_share_alpha(sampling):
    first, second = (by_group(people(groups=5, seed=i), [dp.len()], 5, epsilon=0.1) for i in (0, 1))
    options = {"sampling": sampling}
    alone = first.compare("len", 0, 1, 0.005, **options)
    assert first.compare("len", 0, 1, comparisons=10, **options).equals(alone)
    assert first.compare("len", 0, 1, comparisons="all", **options).equals(alone)
    together = first.compare_to(second, "len", comparisons="all", **options)
    assert together.equals(first.compare_to(second, "len", 0.01, **options))


def test_a_pickled_release_compares_the_same():
    release = by_group(people(groups=2), STATISTICS["mean"], 2)
    found = release.compare("x", 0, 1, sampling=True)
    assert pickle.loads(pickle.dumps(release)).compare("x", 0, 1, sampling=True).equals(found)


def test_an_empty_group_could_be_anything():
    found = by_group(people(groups=1), STATISTICS["mean"], 2).compare("x", 0, 1, sampling=True)
    assert found.row(0)[3:] == (-10, 10, False)


@pytest.mark.parametrize(
    ("statistic", "options", "words"),
    [
        (X.dp.std((0, 10)), {}, "not a count, sum, rate, mean or ratio"),
        (X.dp.sum((-1, 10)), {}, r"Add dp\.len\(\)"),
        (X.dp.count(), {"sampling": "yes"}, "True or False"),
        (X.dp.count(), {"comparisons": 0}, "how many differences"),
        (X.dp.count(), {"comparisons": 2.5}, "how many differences"),
        (X.dp.count(), {"comparisons": True}, "how many differences"),
    ],
)
def test_refusals(statistic, options, words):
    release = by_group(people(groups=2), [statistic], 2)
    with pytest.raises(dp.ReticentError, match=words):
        release.compare("x", 0, 1, **{"sampling": True, **options})


def test_a_computed_column_is_refused_with_another_way_to_ask():
    context = context_of(people(groups=2))
    share = "SELECT g = 1 AS g, COUNT(*) / SUM(COUNT(*)) OVER () AS s FROM data GROUP BY 1"
    with pytest.raises(dp.ReticentError, match="mean of a condition"):
        context.sql(share).release().compare("s", True, False, sampling=True)


@pytest.mark.parametrize("denominator", ["n", "w", "unknown", pl.col.n], ids=str)
def test_a_rate_of_a_column_says_what_to_write(denominator):
    release = by_group(people(groups=2), [dp.len().alias("n"), X.dp.count()], 2)
    with pytest.raises(dp.ReticentError, match=r"dp\.ratio.*quotient") as refusal:
        release.rate("x", denominator)
    assert "file" not in str(refusal.value)


@pytest.mark.slow
def test_random_halves_of_the_labour_survey(shared_data):
    hours, status = pl.col.HWUSUAL, pl.col.ILOSTAT
    rows = pl.read_csv(shared_data / "lfs_france_50k.csv.gz", infer_schema_length=None)
    rows = rows.select(hours.replace(99, None), status, "SEX", w="COEFF")
    statistics = [
        dp.len(),
        hours.dp.mean((0, 80)),
        dp.ratio(status == 2, status.is_in([1, 2]), **WEIGHTS).alias("unemployed"),
        hours.dp.std((0, 80)).alias("spread"),
    ]
    random, found = np.random.default_rng(0), []
    for seed in range(200):
        query = context_of(rows.with_columns(g=random.integers(2, size=rows.height)), 50).query()
        with dp.testing.seeded(seed):
            release = query.group_by("g").agg(*statistics).with_keys({"g": [0, 1]}).release()
        columns = release.collect().columns[1:4]
        found.append([release.compare(x, 0, 1, sampling=True).row(0)[-1] for x in columns])
    assert np.mean(found, axis=0).max() <= 0.05
    sexes = by_group(rows.with_columns(g=pl.col.SEX - 1), statistics, 2, epsilon=1)
    assert sexes.compare("HWUSUAL", 0, 1, sampling=True)["difference_low"].item() > 0
