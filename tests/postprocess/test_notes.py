"""A result says what shaped it besides noise: limits, clamps and the floor at 0."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import context, noiseless, spendthrift

import reticent as dp
from reticent.postprocess.notes import stored_limits

X = pl.col.x
PEOPLE = pl.DataFrame({"id": np.arange(4000) // 8, "g": [0, 1] * 2000, "x": 3.0})
BY_ID = dp.unit_of(contributions=1, identifier="id")
KEYS = {"g": [0, 1]}


def by_g(query, *statistics):
    return query.group_by("g").agg(statistics or dp.len()).with_keys(KEYS)


def self_join(query):
    one = query.truncate_per_group(1)
    return one.join(one, on="g", truncation=(dp.DropExcess(2), dp.DropNonUnique())).select(dp.len())


LIMITED = [
    (lambda q: q.truncate_per_group(50).select(dp.len()), "person counts with at most 50 rows, ch"),
    (
        lambda q: by_g(q.truncate_per_group(1, by="g", keep=dp.polars.SortBy(X * 2))),
        'at most 1 row in each group of "g", taking the first by "(x * 2',
    ),
    (
        lambda q: by_g(q.truncate_num_groups(1, "g", keep="last").truncate_per_group(3, "g")),
        'in at most 1 group of "g", taking the last.',
    ),
    (lambda q: by_g(q.truncate_per_group(5)).rollup(), "at most 5 rows"),
    (lambda q: by_g(q.clip_per_person(4)), "scaled down to at most 4 rows over all groups."),
    (lambda q: q.clip_per_person({"x": 7.5}).select(X.dp.sum()), "at most a total of 7.5."),
    (lambda q: q.clip_per_person().select(dp.len()), " (chosen privately)."),
    (self_join, 'On the right of the join on "g", each person counts with at most 1 row'),
    (self_join, "at most 2 rows for each key, chosen at random. The right table drops every key"),
    (
        lambda q: q.truncate_per_group(1).select(X.dp.sum((-1, 2500)), X.dp.mean((-1, 2500))),
        'In "x_sum", "x_mean", values are clamped to between -1 and 2,500.',
    ),
    (lambda q: q.truncate_per_group(1).select(X.dp.mean("auto")), "(bounds chosen privately)"),
    (lambda q: q.truncate_per_group(1).select(X.dp.median([1, 2, 9])), "candidates, from 1 to 9"),
    (lambda q: q.truncate_per_group(1).select((X > 1).dp.mean()), "at most 1 row"),
]


@pytest.mark.parametrize(("ask", "words"), LIMITED)
def test_limits_are_stated_for_new_and_stored_answers(ask, words, tmp_path):
    opened = context(PEOPLE, BY_ID, ledger=tmp_path / "l.db", dataset="d")
    first, again = (ask(opened.query(epsilon=1)).release() for _ in range(2))
    assert words in repr(first)
    assert again.notes == opened.ledger.answer(first.entry).notes == first.notes
    with opened._curator.account.book() as book:
        plan, declaration = book.event(first.entry)["plan"], book.state.declaration
    answer = opened.ledger.answer(first.entry)._shown.answer
    assert list(stored_limits(plan, declaration, answer)) == first.notes


def test_limits_are_in_the_plot_and_the_notebook():
    query = noiseless(PEOPLE.rename({"g": "<g>"}), BY_ID).truncate_per_group(5, by="<g>")
    release = query.truncate_num_groups(1, "<g>").select(dp.len()).release().rate("len", 4000)
    assert "at most 5 rows in each group of &#34;&lt;g&gt;" in release._repr_html_()
    assert "at most 5 rows" in " ".join(text.get_text() for text in release.plot().texts)


def test_limits_that_the_user_did_not_write_are_stated():
    opened = context(PEOPLE, BY_ID, dp.loss_of(epsilon=9, delta=1e-5))
    median = opened.sql("SELECT MEDIAN(x, 0, 9) FROM data", epsilon=1)
    assert "at most 1 row," in repr(median.release())
    assert "scaled down" in repr(opened.sql("SELECT COUNT(*) FROM data", epsilon=1).release())
    keys = opened.query(epsilon=1, delta=1e-6).group_by("g").agg()
    assert "at most 100 groups" in repr(keys.release())


def test_a_limit_says_what_it_is_on():
    several = noiseless(PEOPLE, dp.unit_of(contributions=2, identifier="id"))
    assert "Each identifier" in repr(several.truncate_per_group(3).select(dp.len()).release())
    gaussian = by_g(spendthrift(PEOPLE, BY_ID, rho=1).clip_per_person(4))
    assert "root of the sum of squares" in repr(gaussian.release())


def test_nothing_is_said_where_nothing_is_limited():
    assert noiseless(PEOPLE).select(dp.len(), (X > 1).dp.mean()).release().notes == []


def test_a_session_describes_the_limits_of_a_query(capsys):
    session = dp.Session.from_dataframe(dp.PureDPBudget(1), "t", PEOPLE, dp.AddRowsWithID("id"))
    session.create_view(dp.QueryBuilder("t").enforce(dp.MaxRowsPerID(6)), "v", cache=True)
    session.describe(dp.QueryBuilder("v").sum("x", low=0, high=2))
    printed = capsys.readouterr().out
    assert "at most 6 rows" in printed
    assert "between 0 and 2" in printed


@pytest.mark.parametrize("loss", [{"epsilon": 0.1}, {"rho": 0.005}], ids=str)
@pytest.mark.parametrize("counted", ["*", "x", "DISTINCT id"])
def test_an_inflated_total_is_pointed_out_and_signed_counts_mend_it(counted, loss):
    opened = context(PEOPLE.with_columns(id=pl.int_range(4000)), loss=dp.loss_of(rho=1))

    def release(function, more=""):
        sql = f"SELECT g, {function}({counted}) AS n FROM data GROUP BY g USING KEYS k {more}"
        with dp.testing.seeded(0):
            return opened.sql(sql, tables={"k": {"g": range(5000)}}, **loss).release()

    floored, signed = release("COUNT"), release("COUNT_SIGNED")
    assert f"comes to {floored.collect()['n'].sum():,} " in repr(floored)
    assert "COUNT_SIGNED" in floored._repr_html_()
    assert floored.collect()["n"].sum() > 20_000
    assert signed.collect()["n"].sum() == pytest.approx(4000, abs=3000)
    assert signed.notes == release("COUNT", "ORDER BY n DESC LIMIT 2").notes == []


@pytest.mark.parametrize(("groups", "empty"), [(1, 1), (3, 2), (40, 0), (40, 4), (200, 10)])
def test_tables_with_few_empty_groups_raise_no_alarm(groups, empty):
    data = pl.DataFrame({"g": np.arange(empty, groups).repeat(30)})
    query = spendthrift(data, epsilon=0.2).group_by("g").agg(dp.len())
    with dp.testing.seeded(0):
        assert not any(query.with_keys({"g": range(groups)}).release().notes for _ in range(40))


def test_the_summary_says_that_a_dict_of_keys_is_read_row_by_row():
    query = spendthrift({"a": [1], "b": [1]}, epsilon=1).group_by("a", "b").agg(dp.len())
    keys = {"a": [1, 2], "b": [1, 2]}
    paired, crossed = query.with_keys(keys), query.with_keys(dp.KeySet.from_dict(keys))
    assert [each.release().collect().height for each in (paired, crossed)] == [2, 4]
    noted, plain = paired.summarize(0.05), crossed.summarize(0.05)
    for shown in (str(noted), repr(noted), noted._repr_html_(), str(paired.rollup().summarize())):
        assert "lists 2 groups. For all 4 combinations" in shown
        assert "KeySet.from_dict" in shown
    assert_frame_equal(noted, plain)
    assert noted.equals(plain)
    assert pl.concat([noted, plain]).equals(plain.vstack(noted))
    for whole in (pl.DataFrame(keys), {"a": [1, 1], "b": [1, 2]}):
        assert str(query.with_keys(whole).summarize(0.05)) == str(plain)
    with pytest.raises(dp.ReticentError, match=r"KeySet\.from_dict"):
        query.with_keys({"a": [1, 2], "b": [1, 2, 3]})
