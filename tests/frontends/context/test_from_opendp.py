"""The spellings that programs written for OpenDP use."""

import datetime
import math

import numpy as np
import polars as pl
import pytest
from support import context, noiseless, rows

import reticent as dp
from reticent.models.design import not_continued
from reticent.polars import Bound

X, G = pl.col.x, pl.col.g
TABLE = pl.DataFrame({"id": [1, 1, 2, 11, 12], "g": list("aabbb"), "x": [1, 50, None, 7, 7]})
KEYS = {"g": ["a", "b"]}


def scale(query):
    return query.summarize()["scale"][0]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (pl.len().dp.noise(), dp.len()),
        (pl.len().dp.noise(scale=None).alias("n"), dp.len().alias("n")),
        (pl.len().alias("n").dp.noise(), dp.len().alias("n")),
        (pl.len().cast(pl.Int64).dp.noise(), dp.len(signed=True)),
        (X.len().dp.noise(), X.dp.len()),
        (X.count().dp.noise(), X.dp.count()),
        (X.null_count().dp.noise(), X.dp.null_count()),
        (X.n_unique().dp.noise(), X.dp.n_unique()),
        (X.filter(X > 1).count().dp.noise(), X.filter(X > 1).dp.count()),
        ((X > 1).sum().dp.noise(), (X > 1).dp.sum()),
        (X.clip(0, 9).sum().dp.noise(), X.clip(0, 9).dp.sum((0, 9))),
        (X.clip(2, 9).mean().dp.noise(), X.clip(2, 9).dp.mean((2, 9))),
    ],
)
def test_noise_is_the_statistic_of_the_same_name(written, meant):
    grouped = context(TABLE).query(epsilon=1).group_by("g")
    assert grouped.agg(written)._aggregate == grouped.agg(meant)._aggregate


def test_noise_takes_bounds_from_an_earlier_clip():
    def total(query):
        clipped = query.with_columns(X.fill_null(0).clip(0, 9)).filter(G != "c").rename({"x": "y"})
        return clipped.select(pl.col.y.sum().dp.noise())

    assert scale(total(context(TABLE).query(epsilon=1))) == 9
    assert rows(total(noiseless(TABLE))) == [(24,)]


@pytest.mark.parametrize(
    ("statistic", "fix"),
    [
        (lambda: X.dp.noise(), "must follow"),
        (lambda: X.max().dp.noise(), "must follow"),
        (lambda: (pl.len() * 2).dp.noise(), "must follow"),
        (lambda: X.sum().dp.noise(), r"\.clip\(lower, upper\)"),
        (lambda: X.clip(0).sum().dp.noise(), r"\.clip\(lower, upper\)"),
        (lambda: pl.len().dp.noise(scale=1.0), "accuracy="),
        (lambda: X.dp.sum((0, 1), scale=1.0), "accuracy="),
        (lambda: dp.len(scale=1.0), "accuracy="),
        (lambda: pl.len().dp.laplace(), r"\.dp\.noise\(\)"),
    ],
)
def test_noise_says_what_to_write(statistic, fix):
    with pytest.raises(dp.OpenDPException, match=fix):
        context(TABLE).query(epsilon=1).select(statistic())


def test_opendps_names_for_errors_and_queries():
    query = context(TABLE).query(epsilon=2).select(dp.len())
    assert isinstance(query, dp.polars.LazyFrameQuery)
    with pytest.raises(dp.OpenDPException):
        query.release()


@pytest.mark.parametrize(
    ("owner", "name", "fix"),
    [
        (dp, "i32", "Write int"),
        (dp, "lazyframe_domain", "resolve"),
        (dp.t, "make_sized_bounded_int_split_sum", "Use sum"),
        (dp.t, "make_clam", "make_clamp"),
        (dp.m, "then_geometric", "Use laplace"),
        (dp.c, "make_population_amplification", "make_poisson_amplification"),
        (context([1]).query(epsilon=1), "geometric", "Use laplace"),
    ],
)
def test_a_name_that_only_opendp_has(owner, name, fix):
    with pytest.raises(AttributeError, match=fix):
        getattr(owner, name)


def test_the_space_of_a_type():
    whole = dp.atom_domain(T=int)
    assert dp.space_of(list[int]) == (dp.vector_domain(whole), dp.symmetric_distance())
    assert dp.space_of([1], infer=True) == dp.space_of(list[int])
    assert dp.space_of(int) == (whole, dp.absolute_distance())
    assert dp.space_of(list[int], dp.l1_distance())[1] == dp.l1_distance()
    assert dp.domain_of(list[int | None]) == dp.vector_domain(dp.option_domain(whole))
    assert dp.domain_of(dict[int, int]) == dp.domain_of({1: 2}, True) == dp.map_domain(whole, whole)
    for unclear in (str, list, int | str):
        with pytest.raises(dp.ReticentError):
            dp.space_of(unclear)


@pytest.mark.filterwarnings("ignore:`cut` is deprecated")
@pytest.mark.parametrize(
    "make",
    [
        lambda: X.cut([1, 7]),
        lambda: X.cut([1, 7], left_closed=True, labels=list("zyx")),
        lambda: G.cast(pl.Enum(["b", "c", "a"])),
    ],
)
def test_positions_are_public_keys(make):
    values = make()
    exact = TABLE.select(v=values.cast(pl.String))["v"]
    labels = noiseless(TABLE).select(v=values).collect_schema()["v"].categories
    counts = [(None, exact.null_count())] + [(i, (exact == x).sum()) for i, x in enumerate(labels)]
    for query in (
        noiseless(TABLE).group_by(v=values.to_physical()),
        noiseless(TABLE).select(v=values).group_by(pl.col.v.to_physical()),
    ):
        assert set(rows(query.agg(dp.len()))) == set(counts)


def test_other_physical_values():
    table = pl.DataFrame({"d": [datetime.date(1970, 1, 5)], "x": [3], "g": ["a"]})
    sums = [pl.col(name).to_physical().dp.sum((0, 9)) for name in "dx"]
    assert rows(noiseless(table).select(sums)) == [(4, 3)]
    with pytest.raises(dp.ReticentError, match=r"pl\.Enum"):
        noiseless(table).select(G.to_physical())
    with pytest.raises(dp.ReticentError, match="Name the column itself"):
        dp.unit_of(contributions=[dp.polars.Bound([G.to_physical()], 1, 1)])


def test_a_resolved_query_is_a_measurement_that_charges_nothing():
    opened = context(TABLE, dp.unit_of(contributions=2), dp.loss_of(1), split_evenly_over=4)
    measurement = opened.query().group_by("g").agg(dp.len()).with_keys(KEYS).resolve()
    assert isinstance(measurement, dp.Measurement)
    assert measurement.input_metric == dp.symmetric_distance()
    assert [measurement.map(rows) for rows in (0, 1, 2, 3)] == [0, 0.25, 0.25, 0.5]
    release = measurement(pl.concat([TABLE] * 1000).lazy())
    assert release.cost == dp.loss_of(0.25)
    assert release.collect()["len"].to_list() == pytest.approx([2000, 3000], abs=300)
    assert opened.remaining_privacy_loss() == dp.loss_of(1)
    assert dp.c.make_composition([measurement] * 2).map(2) == 0.5
    with pytest.raises(dp.ReticentError, match="not in the tables of id"):
        measurement(TABLE.drop("x"))


def test_what_a_resolved_query_claims():
    def resolved(unit=None, **loss):
        query = context(TABLE, unit, dp.loss_of(**loss)).query(**loss)
        return (query.truncate_per_group(1) if unit else query).select(dp.len()).resolve()

    assert resolved(rho=0.5).map(3) == 4.5
    assert resolved(epsilon=1, delta=1e-6).map(1) == (1, 1e-6)
    people = resolved(dp.unit_of(identifier="id"), epsilon=1)
    assert people.input_metric != dp.symmetric_distance()
    assert people(TABLE).cost == dp.loss_of(1)
    for measurement in people, resolved(epsilon=1, delta=1e-6):
        with pytest.raises(dp.ReticentError, match="further apart"):
            measurement.map(2)
    aimed = context(TABLE).query(accuracy=30).select(dp.len())
    assert aimed.resolve().map(1) == pytest.approx(float(aimed.cost().epsilon))
    both = dp.Context.compositor(
        {"a": TABLE, "b": TABLE}, dp.unit_of(contributions=1), aimed.cost()
    )
    with pytest.raises(dp.ReticentError, match="one table"):
        both.query(share=1, table="a").select(dp.len()).resolve()


def test_a_fit_as_a_measurement():
    pytest.importorskip("sklearn")
    PCA, points = dp.sklearn.decomposition.PCA, np.random.default_rng(0).uniform(-1, 1, (50, 3))
    model = PCA(2, epsilon=1.0, row_norm=1.0, n_samples=50, n_features=3)
    measurement = model.measurement()
    assert [measurement.map(rows) for rows in (2, 4)] == [1, 2]
    assert measurement(points) is model.set_params(epsilon=9)
    assert measurement(points).cost_ == dp.loss_of(1)
    assert model.transform(points).shape == (50, 2)
    with pytest.raises(dp.ReticentError, match="50 rows and 3 columns"):
        measurement(points[1:])
    box = [(-1, 1)] * 3
    assert PCA(x_bounds=box, rho=0.5).measurement().map(2) == 2
    replacing = PCA(x_bounds=box, epsilon=1, n_changes=2).measurement()
    assert (replacing.input_metric, replacing.map(2)) == (dp.change_one_distance(), 1)
    with pytest.raises(dp.ReticentError, match="context"):
        PCA(x_bounds=box, epsilon=1, context=context(TABLE)).measurement()


def test_a_contingency_table_is_not_continued():
    with pytest.raises(dp.ReticentError) as refusal:
        context(TABLE).query(epsilon=1).select("g").contingency_table(table=object())
    assert str(refusal.value) == str(not_continued())


def test_a_bound_by_an_expression():
    bucket = pl.col.id % 10
    unit = dp.unit_of(contributions=[Bound(per_group=9), Bound([bucket, "g"], per_group=1)])
    assert 'values computed from "g", "id"' in str(unit)

    def noise(*by):
        grouped = context(TABLE, unit, dp.loss_of(rho=1)).query(rho=0.5).group_by(*by)
        return scale(grouped.agg(dp.len()).with_keys({"id": range(9), "g": ["a"] * 9}))

    assert noise("g", bucket) == noise("g", "id") == pytest.approx(3, rel=0.01)
    assert noise("g", pl.col.id % 5) == pytest.approx(9, rel=0.01)
    # One row in each bucket, and two values of "id", are at most two rows only if they agree.
    with pytest.raises(dp.ReticentError, match="rows in all"):
        dp.unit_of(contributions=[Bound(["id"], per_group=1), Bound([bucket], num_groups=2)])
    for key in G % 2, pl.col.missing + 1, pl.col.id.rank(), pl.all() + 1:
        with pytest.raises(dp.ReticentError):
            context(TABLE, dp.unit_of(contributions=[Bound([key], 1, 1)]))


def test_a_ledger_keeps_the_expression_of_a_bound(tmp_path):
    def opened(key):
        unit = dp.unit_of(contributions=[Bound([key], per_group=1, num_groups=2)])
        return context(TABLE, unit, ledger=tmp_path / "ledger.db", dataset="visits")

    opened(pl.col.id % 10).query(epsilon=0.5).select(dp.len()).release()
    assert opened(pl.col.id % 10).current_privacy_loss() == dp.loss_of(0.5)
    for other in "id", pl.col.id % 5:
        with pytest.raises(dp.LedgerError):
            opened(other)


def test_bounds_with_an_identifier_count_its_values():
    def noise(*bounds):
        unit = dp.unit_of(contributions=[Bound(per_group=2), *bounds], identifier="id")
        query = context(TABLE, unit, dp.loss_of(rho=1)).query(rho=0.5).truncate_per_group(1, by="g")
        return scale(query.group_by("g").agg(dp.len()).with_keys({"g": list("abcd")}))

    assert noise() == pytest.approx(4, rel=0.01)
    assert noise(Bound([G], per_group=1)) == pytest.approx(math.sqrt(8), rel=0.01)
    assert noise(Bound([G], num_groups=1)) == pytest.approx(2, rel=0.01)


def test_grouping_by_a_function_of_the_identifier():
    def lowest(query):
        return query.group_by(pl.col.id % 10).agg(X.min()).select(X.dp.sum((0, 10)))

    bounds = [Bound(per_group=36), Bound([pl.col.id % 10], num_groups=1)]
    for unit, moved in [
        (dp.unit_of(identifier="id"), 2),
        (dp.unit_of(contributions=36), 72),
        (dp.unit_of(contributions=bounds), 2),
        (dp.unit_of(changes=1), 4),
    ]:
        assert rows(lowest(noiseless(TABLE, unit))) == [(8,)]
        assert scale(lowest(context(TABLE, unit).query(epsilon=1))) == 10 * moved


@pytest.mark.parametrize(
    ("unit", "aggregate", "fix"),
    [
        (None, X.mean(), r"\.dp\.mean"),
        (None, pl.len(), r"dp\.len"),
        (None, X.first(), "other rows"),
        (None, X.std(), r"\.dp\.std"),
        (dp.unit_of(identifier="id"), X.sum(), "how many of its groups"),
    ],
)
def test_an_ordinary_aggregate_of_several_people_is_never_released(unit, aggregate, fix):
    with pytest.raises(dp.ReticentError, match=fix):
        context(TABLE, unit).query(epsilon=1).group_by("g").agg(aggregate).release()


def test_a_measure_may_be_passed_by_position():
    def release(step):
        return step(context([1.0, 2.0, 2.0, 9.0], loss=dp.testing.unlimited()).query()).release()

    pure, zcdp = dp.max_divergence(), dp.zero_concentrated_divergence()
    assert release(lambda query: query.private_quantile(pure, [0.0, 2.0, 9.0], 0.5)) == 2
    query = context([1.0], loss=dp.loss_of(rho=1)).query(rho=1)
    scores = query.quantile_score_candidates([0.0, 1.0], 0.5)
    for measure in pure, zcdp:
        assert scores.noisy_max(measure, 99.0).resolve().output_measure == measure
        assert scores.noisy_top_k(measure, 2).param() > 0
        assert query.private_quantile(measure, [0.0, 1.0], 0.5).resolve().output_measure == measure


def test_a_negative_threshold_keeps_the_values_below_it():
    space = dp.domain_of(dict[str, int]), dp.l01inf_distance()
    below, above = (dp.m.make_laplace_threshold(*space, 1, each) for each in (-50, 50))
    assert list(below({"a": -1, "b": -200, "c": 200})) == ["b"]
    assert below.map((1, 1, 1)) == above.map((1, 1, 1))
    assert dp.c.make_basic_composition([below, above]).map((1, 1, 1))[0] == 2


def test_packed_bits():
    def respond(f):
        space = dp.bitvector_domain(2), dp.discrete_distance()
        return dp.m.make_randomized_response_bitvec(*space, f)

    # The second is all 0 and 1 when packed. Reading it another way would tell the two apart.
    for bits in [0, 0, 1, 0, 0, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0, 0, 0, 0, 0]:
        packed = np.packbits(bits, bitorder="little")
        assert respond(0)(packed) == packed.tobytes()
        assert dp.m.debias_randomized_response_bitvec([packed] * 3, 0)[:10] == [3 * x for x in bits]
    with pytest.raises(dp.ReticentError, match="not in"):
        respond(0.5)(np.packbits([1, 1, 1]))
    answers = [b"\x01", b"\x03", b"\x01", b"\x80"]
    assert dp.m.debias_randomized_response_bitvec(answers, 0.5) == [4, 0, -2, -2, -2, -2, -2, 0]
