"""Bad input names its cause, and costs nothing."""

import datetime as dt
import sys

import polars as pl
import pytest
from support import context, noiseless

import reticent as dp
from reticent.mbi import AIM, MST, Count, Fixed

ROWS = pl.DataFrame({"n": [1], "m": [2], "text": ["a"], "pay": [1.5], "day": [dt.date(2024, 1, 1)]})
ROWS = ROWS.with_columns(at=pl.datetime(2024, 1, 1, time_zone="Asia/Tokyo"))
WIDE = {"n": range(5000), "m": range(4000)}


@pytest.mark.parametrize(
    ("columns", "declared", "words"),
    [
        ("n pay", {}, '"pay" is continuous'),
        ("day", {}, '"day" is continuous'),
        ("n text", {"keys": {"n": [1]}}, 'categories of "text" need either public keys or a delta'),
        ("n m", {"keys": WIDE, "algorithm": Fixed(queries=[("m", "n")])}, '"n" has 5,001 cat'),
        ("n m", {"keys": WIDE, "algorithm": MST(max_size=0.01)}, '"n" has 5,001 cat'),
        ("n", {"keys": {"nn": [1]}}, 'no column "nn"'),
        ("n", {"keys": [1]}, "dict by column"),
        ("n", {"keys": {"n": []}}, 'keys of "n" must be a list of int'),
        ("n", {"keys": {"n": ["1"]}}, 'keys of "n" must be a list of int'),
        ("n", {"keys": {"n": [1, "1"]}}, 'keys of "n" must be a list of int'),
        ("n", {"keys": {"n": [1.5]}}, '"n" holds integers'),
        ("text", {"keys": {"text": "ab"}}, 'keys of "text" must be a list'),
        ("text", {"cuts": {"text": ["a"]}}, "for numbers and times"),
        ("n", {"keys": {"n": [1]}, "cuts": {"n": [1]}}, "one or the other"),
        ("pay", {"cuts": {"pay": [2, 1]}}, "finite and rising"),
        ("pay", {"cuts": {"pay": [1, float("nan")]}}, "finite and rising"),
        ("pay", {"cuts": {"pay": [sys.float_info.max]}}, "in range"),
        ("at", {"cuts": {"at": [dt.datetime(9999, 12, 31, 23, tzinfo=dt.UTC)]}}, "in range"),
        ("pay", {"cuts": {"pay": range(1001)}}, "1,001 cuts"),
        ("pay", {"bounds": {"pay": (0, float("inf"))}}, "finite and rising"),
        ("pay", {"bounds": {"pay": (0, 1, 2)}}, "two different values"),
        ("pay", {"bounds": {"pay": "auto"}}, 'bounds of "pay" must be a list'),
        ("pay", {"bounds": {"pay": (0, 9)}, "cuts": {"pay": [10]}}, "outside its bounds"),
        ("day", {"bounds": {"day": (0, 9)}}, "list of date values"),
        ("n", {"algorithm": AIM}, "not an algorithm"),
        ("n", {"algorithm": AIM(queries=[("n", "z")])}, 'no column "z"'),
    ],
)
def test_a_bad_table_is_refused_before_any_charge(columns, declared, words):
    private = context(ROWS)
    with pytest.raises(dp.ReticentError, match=words):
        private.query(epsilon=1).select(columns.split()).contingency_table(**declared).release()
    assert private.current_privacy_loss() == dp.loss_of(0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Count(()),
        lambda: Count(("a", "a")),
        lambda: Count("a", weight=0),
        lambda: Fixed(queries=[]),
        lambda: AIM(queries=0),
        lambda: AIM(rounds=1.5),
        lambda: AIM(rounds=10**400),
        lambda: AIM(measure_split=1),
        lambda: MST(oneway="some"),
        lambda: MST(oneway_split=float("nan")),
        lambda: MST(max_size="large"),
    ],
)
def test_a_bad_algorithm_is_refused(make):
    with pytest.raises(dp.ReticentError, match=r"must|needs"):
        make()


def test_people_with_many_rows_must_be_truncated_and_lose_their_identifier():
    people = noiseless({"id": [1] * 9 + [2], "b": [True] * 10}, dp.unit_of(identifier="id"))
    with pytest.raises(dp.ReticentError, match="truncate_per_group"):
        people.contingency_table()
    with pytest.raises(dp.ReticentError, match="cannot follow clip_per_person"):
        people.clip_per_person().contingency_table()
    made = people.truncate_per_group(3).contingency_table().release().synthesize()
    assert made.to_dict(as_series=False) == {"b": [True] * 4}


def test_a_missing_extra_and_an_overspend_cost_nothing(monkeypatch):
    private = context({"b": [True]})
    with pytest.raises(dp.BudgetExceededError):
        private.query(epsilon=2).contingency_table().release()
    monkeypatch.setitem(sys.modules, "mbi", None)
    with pytest.raises(dp.ReticentError, match=r"\[synth\]"):
        private.query(epsilon=1).contingency_table().release()
    assert private.current_privacy_loss() == dp.loss_of(0)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda table: table.synthesize(-1), "rows must be a whole number"),
        (lambda table: table.synthesize(10**12), "too many"),
        (lambda table: table.synthesize(method="best"), "method must be"),
        (lambda table: table.synthesize(labels={"text": ["A"]}), "each of its 8 keys"),
        (lambda table: table.synthesize(labels=["A"]), "dict by column"),
        (lambda table: table.synthesize(decimals={"text": 0}), "holds no numbers"),
        (lambda table: table.synthesize(decimals={"n": -1}), "decimals must be a whole number"),
        (lambda table: table.project("z"), 'no column "z"'),
        (lambda table: table.project(["n", "n"]), "different names"),
        (lambda table: table.project(["n", "m", "text"]), "fewer columns"),
        (lambda table: table.std(["n", "m"]), "not measured together"),
    ],
)
@pytest.mark.thorough
def test_a_bad_question_of_a_release(ask, words):
    query, keys = noiseless(ROWS).select("n", "m", "text"), {**WIDE, "text": list("abcdefgh")}
    with pytest.raises(dp.ReticentError, match=words):
        ask(query.contingency_table(keys=keys, algorithm=Fixed(queries=["n"])).release())
