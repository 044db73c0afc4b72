"""Identifiers, truncation, clipping and joins through the Context."""

import datetime
import math
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import context, integers_before_noise, noiseless, rows, spendthrift

import reticent as dp
from reticent.frontends.steps import DropExcess, DropNonUnique

PERSON = dp.unit_of(contributions=1, identifier=pl.col.id)
X = pl.col.x
VISITS = pl.DataFrame(
    {
        "id": [1, 1, 1, 1, 2, 2, None],
        "g": ["a", "a", "b", "c", "b", "b", "a"],
        "x": [1.0, 4.0, 2.0, 3.0, 8.0, 6.0, 9.0],
    }
)
SUM = X.dp.sum((0, 10))


def visits():
    return noiseless(VISITS, PERSON)


def test_rows_without_an_identifier_are_dropped():
    assert rows(visits().truncate_per_group(9).select(dp.len())) == [(6,)]
    floats = noiseless({"id": [1.0, math.nan, None]}, PERSON)
    assert rows(floats.truncate_per_group(9).select(dp.len())) == [(1,)]


@pytest.mark.parametrize(
    "ids",
    [
        pl.Series([2**64 - 1, 2**64 - 2], dtype=pl.UInt64),
        pl.Series([Decimal(10**25), Decimal(10**25 + 1)]),
        pl.Series([2**100, 2**100 + 1], dtype=pl.Int128),
    ],
    ids=lambda ids: str(ids.dtype),
)
def test_wide_identifiers_stay_apart(ids):
    assert rows(noiseless({"id": ids}, PERSON).truncate_per_group(1).select(dp.len())) == [(2,)]


@pytest.mark.parametrize(
    ("keep", "total"),
    [("first", 9), ("last", 9), (dp.polars.SortBy("x"), 7), (dp.polars.SortBy(X, True), 12)],
)
def test_which_rows_are_kept(keep, total):
    assert rows(visits().truncate_per_group(1, keep=keep).select(SUM)) == [(total,)]


def test_which_groups_are_kept():
    for keep, expected in (("first", [("a", 5), ("b", 14)]), ("last", [("b", 14), ("c", 3)])):
        limited = visits().truncate_num_groups(1, "g", keep).truncate_per_group(2, "g")
        assert rows(limited.group_by("g").agg(SUM)) == expected


def test_bounds_follow_values_and_not_names():
    query = spendthrift(VISITS, PERSON, epsilon=1).truncate_per_group(2, "g")

    def scale(query, by):
        return query.group_by(k=by).agg(dp.len()).with_keys({"k": ["a", "b"]}).summarize()["scale"]

    assert scale(query, "g").item() == scale(query.rename({"g": "h"}), "h").item() == 4
    with pytest.raises(dp.ReticentError, match="truncate_per_group"):
        scale(query.with_columns(g=pl.col.g.str.head(0)), "g")
    bounded = query.truncate_num_groups(3, "g").with_columns(g=pl.lit("a"))
    assert scale(bounded, "g").item() == 6


def test_people_are_counted_with_no_bound_on_rows():
    people = pl.col.id.dp.n_unique()
    assert rows(visits().select(people)) == [(2,)]
    by_key = spendthrift(VISITS, PERSON, epsilon=1).group_by("g").agg(people)
    assert by_key.with_keys({"g": ["a", "b", "c"]}).summarize()["scale"].item() == 3


@pytest.mark.parametrize("loss", [{"epsilon": 1}, {"rho": 0.5}], ids=str)
@pytest.mark.parametrize("clipped", [False, True])
def test_one_person_cannot_fill_a_key_or_many(loss, clipped):
    keys = ["mine"] * 10_000 + [str(i) for i in range(10_000)] + ["ours"] * 5000
    query = spendthrift(
        {"id": [0] * 20_000 + list(range(1, 5001)), "g": keys}, PERSON, **loss, delta=1e-9
    )
    if clipped:
        query = query.clip_per_person(5)
    else:
        query = query.truncate_num_groups(3, "g", "last").truncate_per_group(10_000, "g")
    with dp.testing.seeded(0):
        assert query.group_by("g").agg(dp.len()).release().collect()["g"].to_list() == ["ours"]


@pytest.mark.parametrize("column", ["days", "hours"])
def test_ordinary_aggregates_equal_polars(column):
    data = dp.examples.library_checkouts(people=200).rename({"member_id": "id"})
    data = data.with_columns(hours=pl.when(pl.col.days % 5 > 0).then(pl.col.days * -0.1))
    v = pl.col(column)
    wanted = [pl.len(), v.sum(), v.mean(), v.median(), v.min(), v.max(), v.count(), v.null_count()]
    wanted += [(v > 9).any(), (v > 9).all(), (v > 9).sum(), (v.max() - v.min()) / pl.len()]
    wanted += [pl.col.title.n_unique(), pl.col.days.first(), pl.col.days.last()]
    wanted = [expr.cast(pl.Float64).alias(str(i)) for i, expr in enumerate(wanted)]
    ours = (
        noiseless(data, PERSON).group_by("id", "genre").agg(wanted).truncate_num_groups(99, "genre")
    )
    ours = ours.group_by("genre").agg(pl.col(pl.Float64).dp.sum((-8192, 8192)))
    plain = data.group_by("id", "genre").agg(wanted).group_by("genre").agg(pl.col(pl.Float64).sum())
    assert_frame_equal(ours.release().collect(), plain.sort("genre"), abs_tol=1e-3)


def test_a_persons_float_sum_does_not_depend_on_other_people():
    def total(people):
        data = {"id": np.arange(people).repeat(4), "x": np.tile([1e16, 1, -1e16, 1], people)}
        return rows(noiseless(data, PERSON).group_by("id").agg(X.sum()).select(SUM))

    assert (total(100_000), total(99_999)) == ([(200_000,)], [(199_998,)])


def test_clipping_scales_a_person_across_groups():
    clipped = visits().clip_per_person({"x": 5, "len": 2}).group_by("g").agg(X.dp.sum(), dp.len())
    released = clipped.with_keys({"g": ["a", "b", "c"]}).release()
    assert released.collect()["x"].to_list() == pytest.approx([2.5, 1 + 5, 1.5])
    assert released.intervals().select("len_low", "len_high").rows() == [(1, 1), (2, 3), (0, 1)]
    assert released.chosen == {}
    # Rows outside the keys take nothing from a person's norm.
    assert clipped.with_keys({"g": ["a"]}).release().collect()["x"].item() == 5


def test_clipping_under_rho_takes_the_l2_norm():
    data = {"id": [1, 1], "g": [0, 1], "x": [30.0, -40.0]}
    query = spendthrift(data, PERSON, rho=1e12).clip_per_person(5).group_by("g").agg(X.dp.sum())
    assert query.with_keys({"g": [0, 1]}).release().collect()["x"].to_list() == pytest.approx(
        [3, -4], abs=1e-3
    )


def test_a_clip_that_does_not_bind_changes_nothing():
    wanted = dp.len(), X.dp.count(), SUM, X.dp.mean((0, 10)), X.dp.var((0, 10))
    norms = {"x_sum": 1e3, **dict.fromkeys(["len", "x_count", "x_mean", "x_var"], 50)}
    assert_frame_equal(
        visits().clip_per_person(norms).select(wanted).release().collect(),
        visits().truncate_per_group(9).select(wanted).release().collect(),
    )


@pytest.mark.parametrize("size", [1e-4, 1, 1e6])
@pytest.mark.parametrize("loss", [{"epsilon": 1}, {"rho": 0.5}], ids=str)
def test_a_chosen_norm_comes_near_the_best(size, loss):
    rng = np.random.default_rng(0)
    ids = np.arange(5000).repeat(rng.zipf(2.2, 5000).clip(max=300))
    data = pl.DataFrame({"id": ids, "g": rng.integers(0, 20, len(ids))})
    data = data.with_columns(x=rng.lognormal(0, 1, len(ids)) * size)
    truth = data.group_by("g").agg(X.sum()).sort("g")["x"]

    def error(bound):
        query = spendthrift(data, PERSON, **loss).clip_per_person(bound).group_by("g")
        query = query.agg(X.dp.sum()).with_keys({"g": range(20)})
        return math.sqrt(
            np.mean([((query.release().collect()["x"] - truth) ** 2).mean() for _ in range(4)])
        )

    with dp.testing.seeded(0):
        assert error(None) < 1.6 * min(error(size * 3**i) for i in range(1, 6))


def test_choices_are_shown_and_paid_for():
    data = {"id": range(3000), "x": [-3, 40, 90] * 1000}
    query = spendthrift(data, PERSON, epsilon=1)
    with dp.testing.seeded(0):
        mean = query.truncate_per_group(1).select(X.dp.mean("auto"), X.dp.median(bounds="auto"))
        release = mean.release()
        clipped = query.clip_per_person().select(X.dp.mean("auto")).release()
    low, high = release.chosen["x_mean"]["bounds"]
    assert -8 <= low <= -3
    assert 90 <= high <= 256
    assert release.collect().row(0) == pytest.approx((127 / 3, 40), abs=0.5)
    assert release.cost == clipped.cost == dp.loss_of(epsilon=1)
    assert set(clipped.chosen["x"]) == {"bounds", "norm"}
    row = mean.summarize().row(0, named=True)
    assert row["aggregate"] == "mean × count ÷ chosen bounds"
    assert row["scale"] == pytest.approx(2 / 0.9)


def test_chosen_bounds_are_never_huge_on_little_data():
    query = spendthrift({"x": [5.0] * 3}, epsilon=1).select(X.dp.sum("auto"))
    with dp.testing.seeded(0):
        assert max(query.release().chosen["x"]["bounds"][1] for _ in range(100)) < 1000


def test_choosing_among_no_rows():
    empty = VISITS.clear()
    query = spendthrift(empty, PERSON, epsilon=1, delta=1e-9).clip_per_person()
    wanted = X.dp.sum(), X.dp.mean("auto"), pl.col.id.dp.n_unique()
    assert query.select(wanted).release().intervals().height == 1
    assert query.group_by("g").agg(wanted).release().intervals().height == 0


@pytest.mark.parametrize("how", ["inner", "left", "semi", "anti"])
@pytest.mark.parametrize("private", [False, True])
def test_joins_equal_polars(how, private):
    other = pl.DataFrame({"id": [1, 1, 3], "g": ["a", "z", "b"], "y": [1, 2, 4]})
    opened = dp.Context.compositor(
        {"visits": VISITS, "other": other}, PERSON, dp.testing.unlimited()
    )
    joined = opened.query(table="visits").join(
        opened.query(table="other") if private else other, on="id", how=how
    )
    plain = VISITS.drop_nulls("id").join(other, on="id", how=how)
    assert joined.collect_schema() == plain.schema
    by = plain.columns[1:]
    counts = joined.truncate_per_group(99).group_by(by).agg(dp.len()).release().collect()
    assert_frame_equal(
        counts, plain.group_by(by).len().sort(by, nulls_last=True), check_dtypes=False
    )


def test_a_public_join_is_charged_for_its_largest_key():
    query = spendthrift({"k": [1.0], "x": [1]}, epsilon=1)
    # As floats, the last two keys are equal.
    public = {"key": [1, 2**60, 2**60 + 1], "label": ["p", "q", "r"]}
    joined = query.join(public, left_on="k", right_on="key")
    assert joined.select(dp.len()).summarize()["scale"].item() == 2
    assert (
        query.join(public, left_on="k", right_on="key", how="semi")
        .select(dp.len())
        .summarize()["scale"]
        .item()
        == 1
    )


def test_joining_by_key_enforces_each_cap():
    tables = {"a": pl.DataFrame({"k": [1, 1, 1, 2]}), "b": pl.DataFrame({"k": [1, 2, 2]})}
    opened = dp.Context.compositor(tables, dp.unit_of(contributions=1), dp.testing.unlimited())
    caps = DropExcess(2), DropNonUnique()
    joined = opened.query(table="a").join(opened.query(table="b"), "k", truncation=caps)
    assert rows(joined.group_by("k").agg(dp.len())) == [(1, 2)]


def test_any_key_type_can_be_truncated():
    day = datetime.date(2020, 1, 1)
    data = {
        "id": ["p", "p", "q"],
        "d": [day, None, day],
        "b": [True, False, None],
        "x": [0.0, -0.0, 1],
    }
    for by in ("d", "b", "x"):
        limited = noiseless(data, PERSON).truncate_per_group(1, by).truncate_num_groups(2, by)
        claim, totals, _ = integers_before_noise(limited.select(dp.len()))[0]
        assert (claim[0], totals["all"][0]) == (2, 2 if by == "x" else 3)


REFUSALS = [
    (lambda q: q.select(dp.len()), r"truncate_per_group\(k\), or .clip_per_person"),
    (lambda q: q.truncate_per_group(1, "g").select(dp.len()), r"truncate_per_group\(k\)"),
    (lambda q: q.truncate_per_group(1, "g").group_by("g").agg(dp.len()), "truncate_num_groups"),
    (lambda q: q.clip_per_person().select(X.dp.median([1])), "truncate_per_group"),
    (lambda q: q.clip_per_person(3).select(SUM, dp.len()), "one for each"),
    (lambda q: q.clip_per_person({"y": 3}).select(SUM), 'no column "y"'),
    (lambda q: q.clip_per_person(0), "above 0"),
    (lambda q: q.clip_per_person(share=1), "between 0 and 1"),
    (lambda q: q.clip_per_person().drop("id").select(SUM), "dropped or overwritten"),
    (lambda q: q.clip_per_person().select(SUM).cost_for(1), "yet to be chosen"),
    (lambda q: q.with_columns(id=X).truncate_per_group(1), "dropped or overwritten"),
    (lambda q: q.truncate_per_group(0), "at least 1"),
    (lambda q: q.truncate_per_group(1, keep="best"), "keep must be"),
    (lambda q: q.truncate_num_groups(1, []), "needs columns"),
    (lambda q: q.join({"g": ["a"]}, "g").truncate_per_group(1, keep="first"), "in order"),
    (lambda q: q.group_by("g").agg(X.sum()), r"\.dp\.sum"),
    (lambda q: q.group_by("id").agg(X), "value for each row"),
    (lambda q: q.group_by("id").agg(X.implode()), "not supported"),
    (lambda q: q.group_by("id").agg(X - X.mean()), "value for each row"),
    (lambda q: q.join(q, "g"), "Join on the identifier of both"),
    (lambda q: q.join(q, "g", truncation=[DropNonUnique()] * 2), "on each side first"),
    (lambda q: q.join(q, "g", truncation=(DropNonUnique(), None)), "needs a truncation"),
    (lambda q: q.join(visits(), "id"), "same context"),
    (lambda q: q.join({"g": [1]}, "g"), "string on the left and int on the right"),
    (lambda q: q.join({"g": ["a"]}, "g", how="full"), "how must be"),
    (lambda q: q.join({"g": ["a"]}), "needs columns to join on"),
]


@pytest.mark.parametrize(("build", "words"), REFUSALS, ids=[words for _, words in REFUSALS])
def test_bad_queries_are_refused_before_any_charge(build, words):
    opened = context(VISITS, PERSON)
    with pytest.raises(dp.ReticentError, match=words):
        build(opened.query(epsilon=1, delta=1e-7)).release()
    assert opened.current_privacy_loss() == dp.loss_of(epsilon=0)


def test_bad_declarations_are_refused():
    with pytest.raises(dp.ReticentError, match="Public lengths"):
        context(VISITS, PERSON, margins=[dp.polars.Margin(invariant="lengths")])
    with pytest.raises(dp.ReticentError, match="has none"):
        noiseless(VISITS).truncate_per_group(1)
    with pytest.raises(dp.ReticentError, match="cannot tell people apart"):
        context(VISITS, PERSON, domain={"id": float})


@pytest.mark.parametrize("values", [[math.nan], [0.0, math.nan, math.nan], [None, math.nan]])
def test_nan_is_one_key_even_in_a_sorted_column(values):
    data = pl.DataFrame({"x": values}).sort("x").with_columns(id=1)
    nans = pl.DataFrame({"x": [math.nan]}).sort("x")
    query = noiseless(data, PERSON).truncate_per_group(9, "x").join(nans, "x")
    counts = query.group_by("x").agg(dp.len()).with_keys(nans).release().collect()
    assert counts["len"].item() == data["x"].is_nan().sum()


def test_identifiers_meet_by_value_and_only_in_one_space():
    def table(name, dtype):
        return pl.DataFrame({name: pl.Series([0, 1, 100]).cast(dtype)})

    def joined(first, second, **space):
        units = {n: dp.unit_of(identifier=n, **space) for n in "ab"}
        tables = {"a": table("a", first), "b": table("b", second)}
        opened = dp.Context.compositor(tables, units, dp.testing.unlimited())
        both = opened.query(table="a").join(opened.query(table="b"), left_on="a", right_on="b")
        return opened, both.truncate_per_group(9).group_by("a").agg(dp.len())

    opened, query = joined(pl.UInt64, pl.Decimal(12, 2), id_space="people")
    assert rows(query) == [("0", 1), ("1", 1), ("100", 1)]
    assert 'has the same identifiers in "a", "b"' in repr(opened)
    with pytest.raises(dp.ReticentError, match="not stand for the same people"):
        joined(pl.Int64, pl.Int64)


def test_clipping_keeps_the_proportions_of_a_huge_person():
    query = noiseless({"id": [1, 1], "g": [0, 1], "x": [1e9, 3e9]}, PERSON).clip_per_person(1)
    totals = query.group_by("g").agg(X.dp.sum()).with_keys({"g": [0, 1]}).release().collect()
    assert totals["x"].to_list() == pytest.approx([0.25, 0.75])
