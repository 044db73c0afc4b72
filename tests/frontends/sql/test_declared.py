"""Names, declared bounds and keys, and the limits on each person."""

from datetime import date

import polars as pl
import pytest
from frontends.sql.clinic import VISITS, answer, context

import reticent as dp
from reticent.core.errors import InvalidInputError

PEOPLE = VISITS["id"].n_unique()


def test_equal_aggregates_are_one_named_statistic():
    text = """SELECT COUNT(*) + 1, SUM(cost, 0, 9), COUNT(1) AS n, COUNT(*) AS again FROM data
        HAVING COUNT(*) > 0 ORDER BY COUNT(code)"""
    summary = context(loss=dp.loss_of(epsilon=1)).sql(text, epsilon=1).summarize()
    assert summary["column"].to_list() == ["n", "sum_cost", "count_code"]
    assert answer(text).columns == ["column_1", "sum_cost", "n", "again"]


def test_names_are_only_names():
    result = answer('SELECT ward "^w$", COUNT(*) "*", COUNT(*) + 1 "row" FROM data GROUP BY 1')
    assert result.columns == ["^w$", "*", "row"]


def test_declared_bounds_follow_an_unchanged_column():
    bounds = {"minutes": (0, 10)}
    total = answer("SELECT SUM(m) FROM (SELECT minutes AS m FROM data)", bounds=bounds).item()
    assert total == VISITS["minutes"].clip(0, 10).sum()
    text = "SELECT SUM(minutes) FROM (SELECT minutes * 60 AS minutes FROM data)"
    assert answer(text, bounds=bounds).item() == (VISITS["minutes"] * 60).clip(0, 600).sum()


def test_only_a_computed_value_has_its_bounds_chosen_unasked():
    with pytest.raises(InvalidInputError, match="needs bounds"):
        answer("SELECT AVG(m) FROM (SELECT minutes AS m FROM data)")
    release = context().sql("SELECT AVG(minutes * 60) AS seconds FROM data").release()
    assert release.collect().item() == pytest.approx(VISITS["minutes"].mean() * 60, rel=0.05)
    assert "bounds" in release.chosen["seconds"]


def test_bounds_can_be_chosen_privately():
    mean = answer("SELECT AVG(minutes, 'auto') FROM data").item()
    assert mean == pytest.approx(VISITS["minutes"].mean(), rel=0.05)


def test_declared_and_implied_keys_multiply_and_need_no_delta():
    keys = {"ward": ("A", "Z"), "day": (date(2024, 1, 2),)}
    opened = context(loss=dp.loss_of(epsilon=1), keys=keys)
    text = "SELECT ward, day, urgent, IF(floor = 1, 'a', 'b'), COUNT(*) FROM data GROUP BY ALL"
    assert opened.sql(text, epsilon=0.5).release().collect().height == 2 * 3 * 2
    for by in ("LOWER(ward)", "ward, floor"):
        with pytest.raises(InvalidInputError, match="delta"):
            opened.sql(f"SELECT COUNT(*) FROM data GROUP BY {by}", epsilon=0.5).release()


def test_ties_keep_the_order_of_keys():
    text = "SELECT ward FROM data GROUP BY 1 USING KEYS ['Z', 'A', 'X', 'Y'] ORDER BY COUNT(*)"
    assert answer(text)["ward"].to_list() == ["X", "Y", "Z", "A"]


def test_arithmetic_on_noisy_values_cannot_fail():
    text = "SELECT 1 / (COUNT(*) - 240), COUNT(*) * 9223372036854775807, LN(-COUNT(*)) FROM data"
    assert answer(text).row(0) == (None, None, None)


def test_declared_limits_truncate_after_the_filter():
    text = "SELECT ward, COUNT(*) n FROM visits WHERE urgent GROUP BY 1"
    pairs = VISITS.filter("urgent").unique(["id", "ward"])
    assert answer(text, True, max_rows=1)["n"].sum() == pairs.height
    assert answer(text, True, max_rows=1, max_groups=1)["n"].sum() == pairs["id"].n_unique()


def test_no_allowance_is_spent_on_unlisted_keys():
    text = "SELECT COUNT(*) FROM visits GROUP BY ward USING KEYS ['A']"
    in_ward = VISITS.filter(pl.col.ward == "A")["id"].n_unique()
    assert answer(text, True, max_rows=1, max_groups=1).item() == in_ward


def test_a_bound_from_a_subquery_needs_no_declared_limit():
    text = "SELECT COUNT(*) FROM (SELECT DISTINCT id, ward FROM visits) GROUP BY ward"
    rows = answer(text + " USING KEYS ['A', 'B', 'C']", True, max_groups=1)
    assert rows["count"].sum() == VISITS.unique(["id", "ward"]).height


def test_without_limits_they_are_chosen_privately():
    opened = context(by_person=True, loss=dp.loss_of(epsilon=1))
    assert "norm" in opened.sql("SELECT COUNT(*) n FROM visits", epsilon=1).release().chosen["n"]


def test_what_cannot_be_clipped_reads_one_row_of_each_person():
    text = "SELECT COUNT(DISTINCT id), COUNT(DISTINCT id || day) FROM visits"
    assert answer(text, True).row(0) == (PEOPLE, PEOPLE)
