"""Steps on one person's rows, and steps that multiply rows, give what Polars gives."""

from datetime import timedelta

import polars as pl
import pytest
from frontends.within.people import assert_same_answer, assert_same_rows, opened, rows_of, visits
from support import context

import reticent as dp

VISITS = visits()
G, N, T, X = pl.col.g, pl.col.n, pl.col.t, pl.col.x

FOR_EACH_ROW = {
    "shifts": [X.shift(), G.shift(-2), N.shift(fill_value=0), N.shift(0), T.diff(), X.diff(-1)],
    "running": [
        X.cum_sum(),
        N.cum_max(),
        N.cum_min(reverse=True),
        G.cum_count(),
        N.diff().cum_sum(),
    ],
    "ranks": [
        N.rank(m, descending=m == "min") for m in ("min", "max", "dense", "average", "ordinal")
    ],
    "numbers": [pl.int_range(pl.len()), pl.int_range(1, pl.len() + 1), G.rle_id()],
    "fills": [G.forward_fill(), X.backward_fill(1), X.fill_null(strategy="mean")],
    "rolling": [
        X.rolling_sum(2),
        X.rolling_mean(3, min_samples=1),
        N.rolling_max(4, min_samples=1, center=True),
        X.rolling_std(3, min_samples=2),
    ],
    "spans": [
        X.fill_null(0).rolling_sum_by("t", "5d12h"),
        N.fill_null(0).rolling_mean_by("day", "1w", closed="both", min_samples=2),
    ],
    "repeats": [
        G.is_first_distinct(),
        G.is_last_distinct(),
        pl.struct(G, N).is_duplicated(),
        N.is_unique(),
    ],
}
FOR_EACH_GROUP = {
    "totals": [pl.len(), X.sum(), N.mean(), T.min(), G.max(), G.null_count(), (N > 1).any()],
    "spread": [X.std(), N.var(0), X.median(), G.drop_nulls().n_unique(), T.diff().mean()],
    "quantiles": [X.quantile(0.3, m) for m in ("nearest", "linear", "lower", "higher", "midpoint")],
    "ends": [G.first(), G.last(), G.drop_nulls().first(), G.reverse().first(), N.head(2).sum()],
    "filtered": [X.filter(G == "a").sum(), G.filter(N > 1).last(), G.filter(N > 1).len()],
    "sorted": [G.sort_by(T, descending=True).first(), G.get(T.arg_max()), N.sort().diff().max()],
    "nested": [(X - X.mean()).abs().max(), G.unique().len(), N.tail(2).sum(), G.mode().min()],
    "best": [N.top_k(2).sum(), X.bottom_k(2).sum()],
}
QUICK = ("shifts", "running", "ends")


def cases(table):
    return [
        pytest.param(x, id=n, marks=() if n in QUICK else pytest.mark.slow)
        for n, x in table.items()
    ]


def named(exprs):
    return [each.alias(f"c{i}") for i, each in enumerate(exprs)]


def agree(steps):
    assert_same_rows(rows_of(steps(opened(VISITS).query())), steps(VISITS.lazy()).collect())


@pytest.mark.parametrize("exprs", cases(FOR_EACH_ROW | FOR_EACH_GROUP))
def test_a_window_follows_a_sort(exprs):
    agree(lambda rows: rows.sort("t").with_columns(named(each.over("id") for each in exprs)))


@pytest.mark.parametrize("exprs", cases(FOR_EACH_GROUP))
def test_an_aggregate_follows_a_sort(exprs):
    agree(lambda rows: rows.sort("t", descending=True).group_by("id").agg(named(exprs)))


STEPS = {
    "own order": lambda q: q.with_columns(a=X.shift().over("id"), b=N.cum_sum().over("id", "g")),
    "order_by": lambda q: q.with_columns(a=X.shift().over("id", order_by="t", descending=True)),
    "two keys": lambda q: q.with_columns(a=X.shift().over("id", order_by=["day", "t"])),
    "sort key dropped": lambda q: (
        q.sort("t").select("id", "x").filter(X > 0).with_columns(X.diff().over("id"))
    ),
    "stable sort": lambda q: q.sort("n", maintain_order=True).group_by("id").agg(T.first()),
    "two sorts": lambda q: q.sort("t").sort("g", maintain_order=True).unique("id", keep="last"),
    "in a filter": lambda q: q.filter(T.max().over("id") == T, pl.len().over("id") > 1),
    "remove": lambda q: q.remove(X.max().over("id") > X),
    "as a key": lambda q: q.group_by("id", first=T.min().over("id") == T).len(),
    "unique": lambda q: q.select("id", "g").unique(),
    "unique first": lambda q: q.unique(["id", "g"], keep="first"),
    "unique none": lambda q: q.unique(["id", "g"], keep="none"),
    "head": lambda q: q.sort("t").group_by("id").head(2),
    "last": lambda q: q.sort("t").group_by("id", "g").last(),
    "unpivot": lambda q: q.unpivot(["x", "n"], index=["id", "g"]),
    "explode": lambda q: q.explode("tags", empty_as_null=False, keep_nulls=True),
    "explode all": lambda q: q.explode("tags", empty_as_null=True, keep_nulls=True),
    "explode empty": lambda q: q.explode("tags", empty_as_null=True, keep_nulls=False),
    **{
        f"as of {i}": lambda q, how=how: q.sort("t").join_asof(
            q.filter(G == "a").select("id", "t", "x").sort("t"),
            on="t",
            by="id",
            check_sortedness=False,
            **how,
        )
        for i, how in enumerate(
            [{}, {"strategy": "forward", "allow_exact_matches": False}, {"tolerance": "4d"}]
        )
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STEPS)
def test_a_step_gives_polars_rows(name):
    agree(STEPS[name])


@pytest.mark.slow
@pytest.mark.parametrize("column", ["t", "day"])
@pytest.mark.parametrize(
    "how",
    [
        {"every": "1w"},
        {"every": "1mo", "label": "right", "group_by": "g"},
        {"every": "1w", "start_by": "sunday"},
        {"every": timedelta(days=2), "offset": "1d", "closed": "right"},
        {"every": "1d", "period": "3d", "include_boundaries": True},
        {"every": "1w", "period": "2d", "closed": "both"},
        {"every": "1w", "closed": "both"},
        {"every": "1w", "period": "1mo", "closed": "none"},
    ],
    ids=str,
)
def test_time_windows_are_those_of_polars(column, how):
    """Polars starts at the window of the first row, so each group gets a much earlier one."""
    early = VISITS.unique("g").with_columns(pl.col("t", "day").dt.offset_by("-1y"))
    plain = pl.concat([early, VISITS]).sort(column).group_by_dynamic(column, **how).agg(pl.len())
    query = context(VISITS, loss=dp.testing.unlimited()).query()
    ours = query.group_by_dynamic(column, **how).len().release().collect()
    assert_same_answer(ours, plain.filter(pl.col(column).dt.date() > pl.date(2023, 6, 1)))


def scale(query):
    return query.summarize()["scale"].item()


def test_copies_of_a_row_are_charged():
    rows = context(VISITS).query(epsilon=1, delta=1e-6)
    assert scale(rows.unpivot(["x", "n"]).select(dp.len())) == 2
    assert scale(rows.explode("tags", limit=3).select(dp.len())) == 3
    weeks = rows.group_by_dynamic("day", every="1w", period="4w").len()
    assert scale(weeks.with_keys({"day": VISITS["day"].unique()})) == 4


def test_one_row_of_each_person_needs_no_other_limit():
    rows = context(VISITS, dp.unit_of(contributions=1, identifier="id")).query(epsilon=1)
    assert scale(rows.unique("id").select(dp.len())) == 1
    assert scale(rows.sort("t").group_by("id").head(3).select(dp.len())) == 3
    assert scale(rows.truncate_per_group(2).with_columns(X.sum().over("id")).select(dp.len())) == 2


def test_a_limit_on_items_keeps_the_first_and_is_stated():
    query = context(VISITS, loss=dp.testing.unlimited()).query().explode("tags", limit=1)
    release = query.drop_nulls("tags").select(dp.len()).release()
    assert release.collect().item() == (VISITS["tags"].list.len() > 0).sum()
    assert "the first 1 item can count" in str(release)


def test_truncation_follows_a_sort():
    ours = opened(VISITS).query().sort("t").truncate_per_group(1, keep="last")
    assert_same_rows(rows_of(ours), VISITS.filter(T.max().over("id") == T))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda q: q.with_columns(X.mean().over("g")), 'Add the identifier "id"'),
        (lambda q: q.with_columns(X.shift()), "depend on other rows"),
        (lambda q: q.with_columns(id=N).with_columns(X.sum().over("id")), "depend on other rows"),
        (lambda q: q.with_columns(X.shift(10**6).over("id")), "at most 10,000 rows"),
        (lambda q: q.with_columns(X.shift(N.max()).over("id")), "plain number"),
        (lambda q: q.with_columns(X.sort().over("id")), "filtered or sorted"),
        (lambda q: q.group_by("id").agg((X.filter(N > 1) + N).sum()), "different ways"),
        (lambda q: q.group_by("id").agg(X.diff()), "a value for each row"),
        (lambda q: q.group_by("id", "g").len().unique("id", keep="first"), r"Call \.sort"),
        (lambda q: q.unique("g"), 'Add "id" to its subset'),
        (lambda q: q.unique("id", keep="most"), '"any", "first"'),
        (lambda q: q.sort("tags"), 'sort or join by "tags"'),
        (lambda q: q.group_by("g").head(), "Add the identifier"),
        (lambda q: q.group_by("g").mean(), r"\.agg\("),
        (lambda q: q.explode("g"), "Only a list"),
        (lambda q: q.explode("tags", limit=0), "limit"),
        (
            lambda q: q.truncate_per_group(1).explode("tags").select(dp.len()).cost(),
            "Nothing limits",
        ),
        (lambda q: q.unpivot(["g", "t"]), "Cast them to one type"),
        (lambda q: q.group_by_dynamic("t", every="1 week"), "is not a length"),
        (lambda q: q.group_by_dynamic("t", every="1d", offset="1mo"), "Months differ"),
        (lambda q: q.group_by_dynamic("day", every="1d", period="36h"), "whole days"),
        (lambda q: q.group_by_dynamic("day", every="1d", offset="6h"), "whole days"),
        (lambda q: q.group_by_dynamic("t", every="1h", period="1y"), "at most 250 times"),
        (lambda q: q.group_by_dynamic("t", every="1d", start_by="datapoint"), '"window"'),
        (lambda q: q.join_asof(q, on="t", by="g"), "different people"),
    ],
)
def test_a_refusal_says_what_to_write(step, words):
    with pytest.raises(dp.ReticentError, match=words):
        step(opened(VISITS).query()).summarize()


def test_without_an_identifier_a_list_needs_a_limit():
    with pytest.raises(dp.ReticentError, match="Pass limit="):
        context(VISITS).query().explode("tags")
