"""Tables that are measured together: their error, intervals, agreement and charges."""

import json
import math
from itertools import combinations

import duckdb
import numpy as np
import polars as pl
import pytest
from frontends.workloads.survey import batch_of, opened, table

import reticent as dp
from reticent.engines.sql.duckdb import DuckDBBackend

pytestmark = pytest.mark.thorough

PLENTY, DATA = dp.loss_of(rho=10**6, delta=0.5), table(3000)
ADULT = dict(enumerate([85, 9, 100, 16, 7, 15, 6, 5, 2, 100, 100, 99, 42, 2]))
"""The number of codes in each column of the Adult data."""
SMALL = [column for column, codes in ADULT.items() if codes <= 16]
PAIRS = list(combinations(ADULT, 2))
UP_TO_THREE = [each for size in (1, 2, 3) for each in combinations(SMALL, size)]
ROWS_OF_ADULT = [(PAIRS, True, 6.359), (PAIRS, False, 8.203), (UP_TO_THREE, False, 5.817)]
TEXTS = {
    "total": "SELECT COUNT(*) AS n FROM data",
    "sex": "SELECT sex, COUNT(*) AS n FROM data GROUP BY sex",
    "region": "SELECT region, COUNT(*) AS n, AVG(pay) AS pay FROM data GROUP BY region",
    "both": "SELECT sex, q, COUNT(*) AS n FROM data GROUP BY sex, q",
    "older": "SELECT sex, COUNT(*) AS n, SUM(pay) AS pay FROM data WHERE age >= 3 GROUP BY sex",
    "score": "SELECT sex, AVG(q) AS q FROM data GROUP BY sex",
}


def coded(data, sizes, loss=PLENTY):
    keys = {f"c{column}": tuple(range(codes)) for column, codes in sizes.items()}
    return opened(data, loss, keys=keys, exhaustive=keys, scores={})


def cross_tabs(context, tables, by_cells=False, sizes=ADULT, **options):
    names = {", ".join(f"c{column}" for column in each): each for each in tables}
    texts = {name: f"SELECT {name}, COUNT(*) AS n FROM data GROUP BY ALL" for name in names}
    cells = {name: math.prod(sizes[column] for column in each) for name, each in names.items()}
    weights = cells if by_cells else dict.fromkeys(names, 1)
    return batch_of(context, texts, weights=weights, **options), list(weights.values())


def empty(sizes):
    return pl.DataFrame(schema={f"c{column}": pl.Int64 for column in sizes})


def predicted(batch, weights=None):
    summary = batch.summarize()
    draws = np.where(summary["distribution"] == "Laplace", 2, 1)
    return np.average(draws * summary["scale"].to_numpy() ** 2, weights=weights) ** 0.5


@pytest.mark.parametrize(("tables", "by_cells", "optimum"), ROWS_OF_ADULT[::2])
def test_the_predicted_error_is_the_optimum(tables, by_cells, optimum):
    batch, weights = cross_tabs(coded(empty(ADULT), ADULT), tables, by_cells, rho=0.5)
    assert predicted(batch, weights) == pytest.approx(optimum, abs=0.001)


@pytest.mark.slow
@pytest.mark.parametrize(("tables", "by_cells", "optimum"), ROWS_OF_ADULT)
def test_on_adult_the_error_is_the_optimum_and_intervals_cover(
    shared_data, tables, by_cells, optimum
):
    assert list(json.loads((shared_data / "adult_domain.json").read_text()).values()) == [
        *ADULT.values()
    ]
    data = pl.read_csv(shared_data / "adult.csv.gz", new_columns=[f"c{i}" for i in ADULT])
    batch, weights = cross_tabs(coded(data, ADULT), tables, by_cells, rho=0.5)
    assert predicted(batch, weights) == pytest.approx(optimum, abs=0.001)
    errors, covered = [], []
    for seed in range(20):
        with dp.testing.seeded(seed):
            releases = batch.release()
        assert len({each.collect()["n"].sum() for each in releases.values()}) == 1
        for name, release in releases.items():
            keys = name.split(", ")
            found = release.intervals().join(data.group_by(keys).len(), keys, "left").fill_null(0)
            errors.append(((found["n"] - found["len"]) ** 2).mean())
            covered.append(found["len"].is_between(found["n_low"], found["n_high"]).mean())
    assert np.average(errors, weights=weights * 20) ** 0.5 == pytest.approx(optimum, rel=0.02)
    assert np.average(covered, weights=weights * 20) == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("loss", [{"rho": 0.05}, {"epsilon": 1}, {"epsilon": 1, "delta": 1e-6}])
@pytest.mark.parametrize("nonnegative", [False, True])
def test_tables_agree_exactly(loss, nonnegative):
    context = opened(DATA.head(300).filter(pl.col.q != "pass"), dp.loss_of(rho=9, delta=0.1))
    with dp.testing.seeded(0):
        batch = batch_of(context, TEXTS, nonnegative=nonnegative, **loss)
        found = {name: release.collect() for name, release in batch.release().items()}
    assert {found[name]["n"].sum() for name in ("total", "sex", "region", "both")} == {
        found["total"].item()
    }
    assert found["both"].group_by("sex").agg(pl.col.n.sum()).sort("sex").equals(found["sex"])
    assert (found["both"]["n"].min() >= 0) == nonnegative, "some cells are empty"
    scored = found["both"].filter(pl.col.q.is_in(["low", "mid", "high"]))
    score = pl.col.q.replace_strict({"low": 1, "mid": 2, "high": 5})
    means = scored.group_by("sex").agg((score * pl.col.n).sum() / pl.col.n.sum()).sort("sex")
    assert found["score"]["q"].to_list() == pytest.approx(means["q"].to_list(), abs=1e-12)
    assert context.current_privacy_loss() == batch.cost().to_rho()


def numbers_of(releases):
    """Some cells and differences, each as its value and the ends of its interval."""
    cells = [("total", "n", 0), ("both", "n", 4), ("older", "n", 1), ("older", "pay", 0)]
    cells += [("region", "pay", 1), ("score", "q", 0)]
    found = [
        releases[name].intervals().select(x, f"{x}_low", f"{x}_high").row(row)
        for name, x, row in cells
    ]
    differences = [
        releases["sex"].compare("n", 1, 2),
        releases["region"].compare("pay", "N", "S"),
        releases["both"].compare("n", (1, "low"), 1, other=releases["sex"]),
        releases["sex"].compare("n", 1, None, other=releases["total"]),
        releases["sex"].compare_to(releases["older"], "n"),
    ]
    return found + [each.select("^difference.*$").row(0) for each in differences]


@pytest.mark.parametrize(
    ("loss", "runs", "tolerance"),
    [
        ({"rho": 0.5}, 60, 0.3),
        pytest.param({"rho": 0.5}, 600, 0.1, marks=pytest.mark.slow),
        pytest.param({"epsilon": 2}, 600, 0.15, marks=pytest.mark.slow),
    ],
)
def test_cells_and_differences_are_unbiased_and_have_the_stated_spread(loss, runs, tolerance):
    truth = np.array(numbers_of(batch_of(opened(DATA), TEXTS).release()))[:, 0]
    batch = batch_of(opened(DATA, PLENTY), TEXTS, **loss)
    with dp.testing.seeded(0):
        values, low, high = np.array([numbers_of(batch.release()) for _ in range(runs)]).T
    stated = (high - low).mean(1) / 2 / (1.96 if "rho" in loss else 2.17)
    assert values.std(1) / stated == pytest.approx(1, abs=tolerance)
    assert (abs(values.mean(1) - truth) < 4 * stated / runs**0.5).all()
    covered = (low <= truth[:, None]) & (truth[:, None] <= high)
    assert covered.mean() == pytest.approx(0.95 if "rho" in loss else 0.97, abs=tolerance / 10)


def test_a_number_that_two_tables_share_differs_by_exactly_nothing():
    texts = {"all": TEXTS["sex"], "men": "SELECT COUNT(*) AS n FROM data WHERE sex = 1"}
    found = batch_of(opened(DATA, PLENTY), texts, rho=0.1).release()
    assert found["all"].compare("n", 1, None, other=found["men"]).row(0)[2:] == (0, 0, 0, False)


def test_a_mean_from_its_histogram_costs_the_histogram_nothing():
    def accuracies(names):
        batch = batch_of(opened(DATA, PLENTY), {name: TEXTS[name] for name in names}, rho=1)
        return batch.summarize(0.05)["accuracy"].to_list()

    assert accuracies(["both", "sex", "score"])[:2] == pytest.approx(accuracies(["both", "sex"]))


@pytest.mark.parametrize(
    ("sizes", "tables", "most"),
    [
        ([9], [(0,)], 1),
        ([50, 60], [(0,), (1,)], 1),
        ([2, 2], [(0,), (1,)], 0.71),
        ([40, 3, 30], [(0, 1), (1, 2), (1,)], 0.99),
        ([2] * 6, list(combinations(range(6), 2)), 0.27),
    ],
)
@pytest.mark.parametrize("unit", [{"contributions": 3}, {"changes": 1}])
def test_under_epsilon_the_error_is_never_above_that_of_each_alone(sizes, tables, most, unit):
    sizes = dict(enumerate(sizes))
    keys = {f"c{column}": tuple(range(codes)) for column, codes in sizes.items()}
    context = opened(empty(sizes), PLENTY, dp.unit_of(**unit), keys=keys, exhaustive=keys)
    ours, alone = (
        predicted(cross_tabs(context, tables, sizes=sizes, epsilon=1, consistent=each)[0])
        for each in (True, False)
    )
    assert ours <= most * alone * (1 + 1e-9)


@pytest.mark.parametrize("loss", [{"rho": 50}, {"epsilon": 50}, {"epsilon": 9, "delta": 1e-6}])
def test_accuracies_are_reached_and_only_what_they_need_is_charged(loss):
    context = opened(DATA, PLENTY)
    texts, wanted = {name: TEXTS[name] for name in ("total", "sex", "both")}, [5, 30, 10]
    batch = batch_of(context, texts, accuracy=dict(zip(texts, wanted, strict=True)), **loss)
    ratios = batch.summarize(0.05)["accuracy"].to_numpy() / wanted
    assert 0.99 < ratios.max() <= 1
    assert batch.cost().amount < 4
    mixed = batch_of(context, texts, accuracy={"total": 0.3}, rho=50)
    assert (mixed.cost().rho, mixed.summarize(0.05)["accuracy"][0] <= 0.3) == (50, True)


def test_queries_that_are_not_tables_take_their_share_and_say_why():
    others = {
        "median": "SELECT MEDIAN(pay) FROM data",
        "keys": "SELECT id, COUNT(*) FROM data GROUP BY id",
    }
    context = opened(DATA, PLENTY)
    batch = batch_of(
        context, {"sex": TEXTS["sex"], "both": TEXTS["both"], **others}, rho=1, delta=1e-6
    )
    assert batch.summarize().select("share", "measured").rows() == [
        *[("rho=0.5, between 2 queries", "jointly")] * 2,
        ("rho=0.25", "alone: a quantile is not a count, a sum or a mean"),
        ("rho=0.25, delta=1e-06", "alone: its keys are chosen privately"),
    ]
    assert list(batch.release()) == ["sex", "both", "median", "keys"]
    assert context.current_privacy_loss() == dp.loss_of(rho=1, delta=1e-6)


def test_one_truncation_serves_every_table():
    texts = {name: TEXTS[name] for name in ("total", "sex", "region", "both")}
    context = opened(DATA, unit=dp.unit_of(identifier="id"), max_rows=3)
    found = batch_of(context, texts).release()
    assert {each.collect()["n"].sum() for each in found.values()} == {40 * 3}
    assert "Each person counts with at most 3 rows, chosen at random." in found["sex"].notes
    with pytest.raises(dp.ReticentError, match="Set max_rows"):
        batch_of(opened(DATA, unit=dp.unit_of(identifier="id")), texts)


def test_a_public_length_is_the_exact_total_of_every_table():
    context = opened(DATA, PLENTY, margins=[dp.polars.Margin(invariant="lengths")])
    for loss in {"rho": 0.1}, {"epsilon": 0.1}:
        found = batch_of(context, TEXTS, **loss).release()
        assert found["total"].intervals().row(0) == (3000, 3000, 3000)
        assert found["both"].collect()["n"].sum() == 3000


def test_the_rows_are_read_once(monkeypatch):
    seen = []
    counted = DATA.lazy().map_batches(lambda rows: seen.append(rows.height) or rows)
    context = opened(DATA, PLENTY)
    context._curator.engine.sources["data"]._rows = counted.select(
        pl.nth(i).alias(f"column {i}") for i in range(DATA.width)
    )
    batch_of(context, TEXTS, rho=1).release()
    assert sum(seen) == DATA.height

    context, fetch = (
        opened(duckdb.connect().from_arrow(DATA.to_arrow()), PLENTY),
        DuckDBBackend.fetch,
    )
    monkeypatch.setattr(DuckDBBackend, "fetch", lambda *given: seen.append(1) or fetch(*given))
    batch_of(context, TEXTS, rho=1).release()
    assert sum(seen) == DATA.height + 1


def test_a_repeat_is_free_under_other_names_and_in_another_order(tmp_path):
    def released(texts, **options):
        context = dp.Context.compositor(
            DATA,
            dp.unit_of(contributions=1),
            dp.loss_of(rho=1),
            ledger=tmp_path / "l.db",
            dataset="data",
        )
        context._hints = opened(DATA)._hints
        return context, batch_of(context, texts, rho=0.5, **options).release()

    _, first = released(TEXTS)
    context, again = released({name.upper(): TEXTS[name] for name in reversed(TEXTS)})
    assert all(again[name.upper()].intervals().equals(x.intervals()) for name, x in first.items())
    assert numbers_of({name.lower(): x for name, x in again.items()}) == numbers_of(first)
    assert context.current_privacy_loss().rho == 0.5
    assert len(context.ledger.answer(first["sex"].entry)) == len(TEXTS)
    context.ledger.verify()


@pytest.mark.parametrize(
    ("sizes", "words"),
    [([300] * 3, '"c0, c1, c2".* 27,270,901 cells'), ([2] * 15, "32,768 residuals")],
)
def test_too_large_a_workload_is_refused_by_the_name_of_its_table(sizes, words):
    sizes = dict(enumerate(sizes))
    context = coded(empty(sizes), sizes)
    filtered = " AND ".join(f"c{column} = 1" for column in list(sizes)[1:])
    texts = {f"c{i}": f"SELECT c{i}, COUNT(*) FROM data GROUP BY c{i}" for i in sizes}
    texts["c0, c1, c2"] = f"{texts['c0'].replace('GROUP', f'WHERE {filtered} GROUP')}"
    with pytest.raises(dp.ReticentError, match=words):
        batch_of(context, texts, rho=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "needs a budget"),
        ({"rho": 1, "weights": {"other": 1}}, "names of queries"),
        ({"rho": 1, "weights": {"sex": 0}}, '"sex".*above 0'),
        ({"rho": 1, "weights": {"sex": 1}, "accuracy": {"sex": 1}}, "both a weight"),
        ({"rho": 1, "accuracy": {"sex": 0}}, "No budget gives"),
        ({"rho": 1e-4, "accuracy": {"sex": 1}}, 'accuracy of "sex" needs'),
        ({"rho": 1, "consistent": False, "nonnegative": True}, "Set consistent"),
        ({"rho": 0}, "above 0"),
        ({"rho": 10**7}, "Nothing was charged"),
    ],
)
def test_a_mistake_is_named_and_costs_nothing(options, words):
    context = opened(DATA, PLENTY)
    with pytest.raises(dp.ReticentError, match=words):
        batch_of(context, TEXTS, **options).release()
    assert context.current_privacy_loss().rho == 0


def test_queries_must_be_of_the_context_and_have_no_budget():
    context = opened(DATA, PLENTY)
    for queries, words in [
        ({"a": context.sql(TEXTS["sex"], rho=1)}, "no budget of their own"),
        ({"a": opened(DATA).sql(TEXTS["sex"])}, "its own context"),
        ({"a": context.query()}, "ends in rows"),
        ([context.sql(TEXTS["sex"])], "dict of queries"),
    ]:
        with pytest.raises(dp.ReticentError, match=words):
            context.batch(queries, rho=1)


def test_a_cube_in_a_batch_has_the_totals_of_the_other_tables():
    cube = "SELECT sex, region, COUNT(*) AS n FROM data GROUP BY CUBE (sex, region)"
    found = batch_of(opened(DATA, PLENTY), {"cube": cube, "sex": TEXTS["sex"]}, rho=1).release()
    totals = found["cube"].intervals().filter(pl.col("grouping(region)") == 1)["n"]
    men, women = found["sex"].collect()["n"]
    assert totals.to_list() == [men + women, men, women]


def test_a_lone_table_has_its_row_for_other_values_and_heeds_nonnegative():
    text = "SELECT region, COUNT_SIGNED(*), AVG(pay) FROM data WHERE pay = 99 GROUP BY region"
    with dp.testing.seeded(0):
        found = batch_of(opened(DATA, PLENTY), {"a": text}, rho=1, nonnegative=True).release()["a"]
    assert found.collect()["region"].to_list() == ["E", "N", "S", None]
    assert found.collect()["count_signed"].min() >= 0


def test_sums_on_both_sides_of_zero_are_no_worse_under_epsilon():
    texts = {g: f"SELECT {g}, SUM(pay, -20, 10) FROM data GROUP BY {g}" for g in ("id > 9", "q")}
    context = opened(DATA, PLENTY)
    joint, alone = (batch_of(context, texts, epsilon=1, consistent=each) for each in (True, False))
    assert predicted(joint) < predicted(alone)
    exact = batch_of(context, texts, epsilon=1000).release()["q"].collect()["sum_pay"]
    assert exact.sum() == pytest.approx(DATA["pay"].fill_nan(None).clip(-20, 10).sum(), abs=1)


def test_the_summary_says_where_agreement_costs_accuracy():
    texts = {"each": "SELECT c0, COUNT(*) FROM data GROUP BY c0"}
    texts["half"] = "SELECT COUNT(*) FROM data WHERE c0 < 100"
    measured = batch_of(coded(empty({0: 200}), {0: 200}), texts, rho=0.01).summarize()["measured"]
    assert measured[0] == "jointly"
    assert measured[1].endswith("times its error alone")


def test_a_count_is_not_compared_with_a_mean():
    found = batch_of(opened(DATA, PLENTY), TEXTS, rho=1).release()
    with pytest.raises(dp.ReticentError, match='no count named "n"'):
        found["sex"].compare_to(found["score"], "n")
