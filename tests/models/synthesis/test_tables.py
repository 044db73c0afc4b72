"""What a release gives."""

import datetime as dt
from itertools import combinations
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from models.synthesis.people import KEYS, chain, counts, distance
from support import context, noiseless, spendthrift

import reticent as dp
from reticent.core.contingency import Measured
from reticent.mbi import AIM, MST, Count, Fixed
from reticent.models.network import model_cells
from reticent.models.survey import Survey

pytestmark = pytest.mark.thorough

ROWS = chain()
PAIRS = Fixed(queries=[Count(("b", "a")), Count(("b", "c"))])


def released(query, algorithm, seed=0, **declared):
    with dp.testing.seeded(seed):
        return query.contingency_table(algorithm=algorithm, **declared).release()


def measured(table):
    return {tuple(names) for names in table.measurements()["columns"] if len(names) > 1}


@pytest.mark.parametrize("algorithm", [AIM(), MST(), PAIRS], ids=lambda x: type(x).__name__)
@pytest.mark.parametrize("loss", [{"epsilon": 3}, {"rho": 0.1}, {"epsilon": 2, "delta": 1e-7}])
def test_rows_keep_the_relationships(algorithm, loss):
    table = released(spendthrift(ROWS, **loss), algorithm, keys=KEYS)
    rows = table.synthesize(seed=0)
    assert rows.schema == ROWS.schema == table.schema
    assert abs(rows.height - ROWS.height) < 60
    assert rows.null_count().sum_horizontal().item() == 0
    for pair in combinations(KEYS, 2):
        assert distance(counts(rows, *pair), counts(ROWS, *pair)) < 0.08


@pytest.mark.slow
def test_mbi_settles_noisy_marginals_that_disagree_by_least_squares():
    """With every cell far above 0, the answer is that of a linear system."""
    algorithm = Fixed(queries=[Count(("a", "b")), Count("a", weight=5), Count("b")])
    keys = {"a": range(3), "b": range(3)}
    table = released(spendthrift(ROWS.select("a", "b"), rho=0.003), algorithm, keys=keys)
    survey, one, eye = table._survey, np.ones((1, 3)), np.eye(3)
    maps = {(0, 1): np.eye(9), (0,): np.kron(eye, one), (1,): np.kron(one, eye)}
    parts = [(maps[m.columns], m.values[:3].ravel(), m.std) for m in survey.singles]
    parts += [(maps[m.columns], m.values.ravel(), m.std) for m in survey.marginals]
    parts.append((np.ones((1, 9)), np.array([survey.total]), 1e-6))
    matrix, target = (np.concatenate([p[i] / p[2] for p in parts]) for i in (0, 1))
    best = np.linalg.lstsq(matrix, target)[0].reshape(3, 3)
    assert np.abs(best - survey.marginals[0].values).max() > 5
    np.testing.assert_allclose(table.project(["a", "b"])[:3, :3], best, atol=0.5)


@pytest.mark.slow
def test_fitting_leaves_the_precision_of_jax_alone():
    import jax

    table = released(spendthrift(ROWS, rho=0.1), AIM(), keys=KEYS)
    assert distance(table.project(["a", "c"]), counts(ROWS, "a", "c")) < 0.03
    assert jax.numpy.zeros(1).dtype == np.float32


def test_mst_takes_the_strongest_pairs_and_closes_no_loop():
    query = spendthrift(ROWS, rho=1)
    assert measured(released(query, MST(num_selections=2), keys=KEYS)) == {("a", "b"), ("b", "c")}
    tree = measured(released(query, MST(), keys=KEYS))
    assert len(tree) == 3
    assert ("a", "c") not in tree


def test_aim_finds_what_only_three_columns_show_and_keeps_to_its_workload():
    bits = np.random.default_rng(0).integers(2, size=(3, 4000))
    rows = pl.DataFrame({"a": bits[0], "b": bits[1], "c": bits[0] ^ bits[1], "d": bits[2]})
    query, keys = spendthrift(rows, rho=0.5), dict.fromkeys("abcd", (0, 1))
    made = released(query, AIM(), keys=keys).synthesize(seed=0)
    assert ((made["a"] ^ made["b"]) == made["c"]).mean() > 0.97
    assert measured(released(query, AIM(queries=[("a", "d")]), keys=keys)) == {("a", "d")}
    assert measured(released(query, AIM(queries=1), keys=keys)) == set()
    assert len(measured(released(query, AIM(rounds=1), keys=keys))) == 1


@pytest.mark.parametrize("method", ["round", "sample"])
@pytest.mark.parametrize("queries", [["a", "b"], [("a", "d"), ("b", "d")]], ids=["apart", "star"])
def test_rows_invent_no_relationship(method, queries):
    """Neither between columns with the same parent, nor between values inside bins."""
    rows = ROWS.with_columns(x=pl.col.a / 2, y=pl.col.b / 2)
    cuts = {"x": [0, 1], "y": [0, 1]}
    table = released(noiseless(rows), Fixed(queries=queries), keys=KEYS, cuts=cuts)
    made = table.synthesize(60_000, method, seed=0)
    apart = np.outer(counts(ROWS, "a"), counts(ROWS, "b"))
    assert distance(counts(ROWS, "a", "b"), apart) > 0.9
    assert distance(counts(made, "a", "b"), apart) < 0.015
    order = made.with_row_index().select("index", "a", "b", "c", "x", "y").to_numpy()
    assert np.abs(np.corrcoef(order.T) - np.eye(6)).max() < 0.015


def test_projections_are_exact_without_noise_and_follow_the_order_asked():
    table = released(noiseless(ROWS), PAIRS, keys=KEYS)
    np.testing.assert_allclose(table.project(["c", "b"]), counts(ROWS, "c", "b"), atol=0.01)
    np.testing.assert_allclose(table.project("d"), counts(ROWS, "d"), atol=0.01)
    assert table.project([]) == pytest.approx(ROWS.height)
    melted = table.project_melted(["d", "a"])
    assert melted.row(1) == (0, 1, pytest.approx(table.project(["d", "a"])[0, 1]))
    assert table.keys["a"].to_list() == [0, 1, 2, None]
    assert (table.std(["a", "b"]), table.is_private) == (0, False)
    assert "NOT PRIVATE" in repr(table)


@pytest.mark.parametrize("loss", [{"epsilon": 1}, {"rho": 0.05}])
def test_std_is_that_of_the_noise(loss):
    wide = pl.DataFrame({"a": np.arange(4000) % 40, "b": np.arange(4000) // 100})
    algorithm = Fixed(queries=[Count(("a", "b"), weight=3), Count("a")])
    table = released(spendthrift(wide, **loss), algorithm, keys=dict.fromkeys("ab", range(40)))
    noise = table._survey.marginals[0].values - np.histogram2d(*wide.to_numpy().T, bins=40)[0]
    std = table.std(["b", "a"])
    assert noise.std() == pytest.approx(std, rel=0.08)
    assert table.std("b") == pytest.approx(std * 40**0.5)
    alone = std * (3 if "epsilon" in loss else 3**0.5)
    assert table.std("a") == pytest.approx((alone**-2 + std**-2 / 40) ** -0.5, rel=1e-3)


def test_every_type_comes_back_under_its_own_name():
    day, paris = dt.date(2024, 1, 1), ZoneInfo("Europe/Paris")
    noon = dt.datetime(2024, 1, 1, 12, tzinfo=paris)
    columns = {
        "": ["=A1", "né"],
        "^a.*$": [True, False],
        "len": pl.Series(["low", "high"], dtype=pl.Enum(["low", "mid", "high"])),
        "*": [day, day + dt.timedelta(40)],
        "at": [noon, noon + dt.timedelta(2)],
        "took": [dt.timedelta(1), dt.timedelta(5)],
        "code": [-0.0, 2.5],
        "key": [-(2**63), 2**63 - 1],
        "none": [None, None],
    }
    rows = pl.concat([pl.DataFrame(columns)] * 50)
    keys = {"code": [0, 2.5, float("nan"), None], "took": columns["took"], "at": columns["at"]}
    table = released(noiseless(rows), MST(), keys=keys, bounds={"*": columns["*"]})
    made = table.synthesize(seed=0)
    assert made.schema == rows.schema
    assert sorted(made.rows()) == sorted(rows.rows())
    assert table.project_melted("len").columns == ["len", "len_"]


def test_values_stay_in_their_bins():
    values = [0.0, 0.5, 20.0, 25.0, 1e9, float("inf"), float("nan"), None]
    rows = pl.DataFrame({"x": values * 100, "n": [-5, 17, 18, 19, 40, 41, 2**63 - 1, None] * 100})
    cuts, bounds = {"x": [1, 20, 40], "n": [17.5, 40]}, {"n": (0, 99)}
    table = released(noiseless(rows), Fixed(queries=["x", "n"]), cuts=cuts, bounds=bounds)
    assert table.keys["x"].to_list() == ["(-inf, 1]", "(1, 20]", "(20, 40]", "(40, inf]", None]
    x, n = table.synthesize(seed=0).get_columns()
    assert [(x <= top).sum() for top in (1, 20, 40, 60)] == [200, 300, 400, 600]
    assert x.min() >= 0
    assert np.histogram(n.drop_nulls(), [0, 18, 41, 99])[0].tolist() == [200, 300, 200]
    assert (x.null_count(), n.null_count()) == (200, 100)


def test_bounds_alone_keep_a_crowded_zero_and_the_mean():
    pay = np.repeat([0.0, 20_000, 35_000, 9e9], [500, 200, 200, 100])
    table = released(noiseless({"pay": pay}), AIM(), bounds={"pay": (0, 100_000)})
    made = table.synthesize(seed=0)["pay"]
    assert ((made == 0).sum(), made.max() <= 100_000) == (500, True)
    assert made.mean() == pytest.approx(pay.clip(0, 100_000).mean(), rel=0.003)


def test_merged_categories_keep_their_own_counts():
    random = np.random.default_rng(0)
    age = random.choice(100, 20_000, p=np.tile([0.018, 0.002], 50))
    rows = pl.DataFrame({"age": age, "old": age >= 50})
    table = released(spendthrift(rows, rho=0.002), MST(), keys={"age": range(100)})
    assert table._survey.sizes[0] < 60
    assert distance(table.project("age")[:-1], np.bincount(age)) < 0.12
    assert table.project(["age", "old"])[55:, 0].sum() < 600


def test_categories_are_chosen_privately_and_the_rest_are_null():
    names = ["common"] * 3000 + ["usual"] * 1000 + [f"rare {i}" for i in range(1000)]
    table = released(context({"name": names}).query(epsilon=1, delta=1e-6), AIM())
    assert table.keys["name"].to_list() == ["common", "usual", None]
    np.testing.assert_allclose(table.project("name"), [3000, 1000, 1000], atol=30)


def test_keys_that_a_margin_makes_public_need_no_delta():
    margins = [dp.polars.Margin(["a"], invariant="keys")]
    table = released(spendthrift(ROWS.select("a"), margins=margins, epsilon=1), MST())
    assert table.keys["a"].to_list() == [0, 1, 2, None]


@pytest.mark.parametrize("algorithm", [AIM(), MST(), PAIRS], ids=lambda x: type(x).__name__)
@pytest.mark.parametrize("epsilon", [1e-25, 1, 1e25])
@pytest.mark.parametrize("rows", [0, 1])
def test_an_empty_table_or_an_odd_budget_gets_an_ordinary_answer(algorithm, epsilon, rows):
    loss = dp.loss_of(epsilon, 1e-9)
    query = context(ROWS.head(rows), loss=loss).query(loss)
    table = released(query, algorithm, keys={"a": [0, 1], "b": [7]})
    assert table.synthesize(5).schema == ROWS.schema
    assert table.synthesize(0).shape == (0, 4)
    assert np.isfinite(table.project(["a", "c"])).all()


def test_the_model_stays_within_its_limit():
    random = np.random.default_rng(0)
    rows = pl.DataFrame({name: random.integers(50, size=5000) for name in "abcd"})
    for algorithm in (
        AIM(max_size=0.01),
        MST(max_size=0.01),
        Fixed(queries=["a", ("b", "c")], max_size=0.01),
    ):
        table = released(noiseless(rows), algorithm)
        assert measured(table)
        assert sum(f.values.nbytes for _, f in table._model.steps if len(f.columns) > 1) < 10_900


def test_a_seed_repeats_the_rows():
    table = released(spendthrift(ROWS, rho=1), MST(), keys=KEYS)
    assert table.synthesize(50, seed=1).equals(table.synthesize(50, seed=1))
    assert not table.synthesize(50).equals(table.synthesize(50))


@pytest.mark.parametrize(("loss", "ratio"), [({"epsilon": 1}, 8), ({"rho": 1}, 4)])
def test_a_column_of_64_times_the_cells_gets_the_share_of_least_error(loss, ratio):
    keys = {"a": [0], "b": range(127)}
    table = released(spendthrift(ROWS.select("a", "b"), **loss), AIM(queries=1), keys=keys)
    assert table.std("a") / table.std("b") == pytest.approx(ratio, rel=1e-3)


def test_chosen_keys_are_trimmed_only_as_far_as_the_model_needs():
    rows = pl.select(state=pl.int_range(6000) % 50).with_columns(
        (pl.int_range(6000) // (50 * 2**i) % 2).alias(name) for i, name in enumerate("abcde")
    )
    for megabytes, states in ((80, 50), (21 * 3**5 / 2**17, 20)):
        table = released(noiseless(rows), Fixed(queries=[rows.columns], max_size=megabytes))
        assert [len(keys) - 1 for keys in table.keys.values()] == [states, 2, 2, 2, 2, 2]
        assert ('Most of "state" is null' in repr(table)) == (states == 20)


def test_leaving_out_null_never_makes_the_model_larger_than_was_checked():
    random, worse = np.random.default_rng(0), 0
    for _ in range(300):
        sizes = random.integers(2, 9, size=8).tolist()
        pairs = {tuple(sorted(random.choice(8, 2, replace=False).tolist())) for _ in range(14)}
        groups = tuple(np.append(np.arange(n), n if random.random() < 0.5 else -1) for n in sizes)
        kept = [int(each.max()) + 1 for each in groups]
        measured = (Measured(pair, np.ones([kept[i] for i in pair]), 1) for pair in pairs)
        order = Survey((), groups, tuple(measured)).order
        checked = model_cells([n + 1 for n in sizes], pairs)
        assert model_cells(kept, pairs, order) <= min(checked, model_cells(kept, pairs))
        worse += model_cells(kept, pairs) > checked
    assert worse


@pytest.mark.parametrize(
    ("value", "declared", "span"),
    [
        (30, {"cuts": [18]}, (0, 36)),
        (3.0, {"cuts": [0]}, (0, 1)),
        (-3.0, {"cuts": [-2, 1]}, (-5, 4)),
        (3, {"bounds": [0.5, 9.5]}, (1, 9)),
        (dt.timedelta(1), {"cuts": [dt.timedelta(1), dt.timedelta(9)]}, (0, 17 * 86_400e6)),
        (dt.date(1970, 1, 1), {"cuts": [dt.date(1970, 1, 2)]}, (-364, 366)),
    ],
)
def test_how_far_the_end_bins_reach(value, declared, span):
    query = noiseless({"x": [value]}).contingency_table(
        **{k: {"x": v} for k, v in declared.items()}
    )
    assert query._plan.axes[0].span == span


def test_a_projection_is_refused_if_a_table_on_the_way_is_too_large(monkeypatch):
    rows = pl.DataFrame({"hub": range(40), **{name: [0, 1] * 20 for name in "abc"}})
    table = released(noiseless(rows), Fixed(queries=[("hub", name) for name in "abc"]))
    assert table.project(list("abc")).sum() == pytest.approx(40)
    monkeypatch.setattr("reticent.models.table.MOST_CELLS", 100)
    with pytest.raises(dp.ReticentError, match="fewer columns"):
        table.project(list("abc"))
