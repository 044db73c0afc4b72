"""`for_each` makes a query for each combination of values."""

import pytest

from reticent.core.errors import InvalidInputError
from reticent.publishing.plan_files import PlanFile, expand

COLUMNS = ["q1", "q2", "job grade", "order", 'say "hi"']


def expanded(name="by_{x}", sql="", **entry):
    query = [{"name": name, "sql": sql, **entry}]
    return expand(PlanFile.model_validate({"dataset": "", "budget": {}, "query": query}), COLUMNS)


def test_every_field_is_filled():
    entries = expanded(
        "{q}_{w}",
        "SELECT AVG({q}) AS {q}_mean FROM t WHERE wave = {w}",
        title="{q} in wave {w} {other}",
        note="About {q}.",
        column="{q}_mean",
        rate={"of": "{q}_n", "per": 10.0, "name": "{q}_rate"},
        compare=[{"column": "{q}_mean", "first": ["{w}", "w{w}"], "second": 0, "query": "{q}_1"}],
        for_each={"q": {"q1": "Engaged", "q2": "Supported"}, "w": [1, 2]},
    )
    assert [entry.name for entry in entries] == ["q1_1", "q1_2", "q2_1", "q2_2"]
    last = entries[-1]
    assert last.sql == 'SELECT AVG("q2") AS "q2_mean" FROM t WHERE wave = 2'
    assert (last.title, last.note) == ("Supported in wave 2 {other}", "About Supported.")
    assert (last.column, last.rate.of, last.rate.name) == ("q2_mean", "q2_n", "q2_rate")
    (compared,) = last.compare
    assert (compared.column, compared.first, compared.query) == ("q2_mean", [2, "w2"], "q2_1")


@pytest.mark.parametrize(
    ("sql", "value", "filled", "name"),
    [
        ("GROUP BY {x}", "job grade", 'GROUP BY "job grade"', "by_job_grade"),
        ("GROUP BY {x}", "order", 'GROUP BY "order"', "by_order"),
        ('{x}, "{x}"', 'say "hi"', '"say ""hi""", "say ""hi"""', "by_say_hi"),
        ("a = 'it''s {x}'", "d'été", "a = 'it''s d''été'", "by_d_ete"),
        ("a = '{x}'", "q1", "a = 'q1'", "by_q1"),
        ("a ~ 'b{2}{y}' AND {x}", "age > 30", "a ~ 'b{2}{y}' AND age > 30", "by_age_30"),
        ("-- it's {x}\n{x}", "q1", '-- it\'s {x}\n"q1"', "by_q1"),
        ("a-{x}", -1, "a- -1", "by_-1"),
        ("'{x}'", "{x}", "'{x}'", "by_x"),
    ],
)
def test_a_value_keeps_its_meaning_in_sql(sql, value, filled, name):
    (entry,) = expanded(sql=sql, for_each={"x": [value]})
    assert (entry.sql, entry.name) == (filled, name)


def test_values_that_would_be_spelled_alike_are_numbered():
    entries = expanded(for_each={"x": ["<30", ">30", "日本", "b"]})
    assert [entry.name for entry in entries] == ["by_30_1", "by_30_2", "by_3", "by_b"]


def test_a_number_with_words_is_compared_as_a_number():
    compare = [{"column": "n", "first": "{x}", "second": 0}]
    (entry,) = expanded(compare=compare, for_each={"x": {"2": "Autumn"}})
    assert entry.compare[0].first == 2


@pytest.mark.parametrize(
    ("name", "for_each", "said"),
    [
        ("{x}", {"x": []}, "no values in for_each.x.\nList at least one"),
        ("{x}", {"x": [1.5]}, "wrong kind"),
        ("{x}", {"x": [True]}, "wrong kind"),
        ("{x}", {"x": "q1"}, "wrong kind"),
        ("{x}", {"x": ["a", "a"]}, 'repeats "a"'),
        ("a", {"x": [1, 2]}, r'would share a name.\nAdd it, as in name = "a_\{x\}"'),
        ("{x}_{y}", {"x": [1]}, r"has \{y\} in its name, but no values"),
        ("a{2}", {"2": [1]}, 'placeholder called "2"'),
        ("a{", {}, "would be named"),
        ("{x}", {"x": ["_a"]}, 'would be named "_a"'),
        ("{x}", {"x": ["a" * 65]}, "at most 64"),
        ("{x}{y}", {"x": [1, 11], "y": [1, 11]}, 'several queries are named "111"'),
        ("{x}_{y}", {"x": [*range(100)], "y": [*range(51)]}, "5,100 queries"),
    ],
)
def test_mistakes_are_named(name, for_each, said):
    with pytest.raises(InvalidInputError, match=said):
        expanded(name, for_each=for_each)
