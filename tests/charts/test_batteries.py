"""The figures of a battery become one compact chart for each grouping."""

import re
from dataclasses import replace
from itertools import product

import polars as pl
import pytest

from reticent.charts.batteries import battery_layout
from reticent.charts.figures import Battery, Difference, Figure, Measure
from reticent.charts.pages import report

KEYS = {
    "sex": ["F", "M"],
    "site": ["N", "S", "W"],
    "team": list("abcdefg"),
    "q1": ["Agree", "Disagree"],
    "q2": ["Agree", "Disagree"],
    "q3": ["No", "Unsure", "Yes"],
}
COUNT = Measure("n", "count")


def table(keys, *measures, **more):
    """Counts are 100, 200, 300 and so on, and means 2.0, 2.1, 2.2."""
    rows = list(product(*(KEYS[key] for key in keys)))
    columns = {key: [row[place] for row in rows] for place, key in enumerate(keys)}
    for measure in measures:
        first, step, radius = (100, 100, 6) if measure.kind == "count" else (2, 0.1, 0.05)
        for suffix, shift in ("", 0), ("_low", -radius), ("_high", radius):
            columns[measure.name + suffix] = [first + step * i + shift for i in range(len(rows))]
    return Figure("T", pl.DataFrame(columns), tuple(keys), measures, **more)


def mean(name):
    return Measure(f"avg_{name}", "mean", (0, 10) if name == "q3" else (1, 5))


def battery(figure, **placeholders):
    figures = [figure(*values) for values in product(*placeholders.values())]
    return Battery(lambda words: " by ".join(map(words.get, placeholders)), placeholders, figures)


def histograms(**more):
    return battery(lambda q, g: table([g, q], COUNT, **more), q=["q1", "q2"], g=["sex", "site"])


def test_histograms_are_stacked_in_the_declared_order():
    shown = battery_layout(replace(histograms(), orders={"q1": ["Disagree", "Agree"]}))
    assert shown.title == "Each question by each grouping"
    assert [c.title for c in shown.charts] == ["Each question by sex", "Each question by site"]
    (stacks,) = shown.charts[0].stacks
    assert [text for text, _ in stacks.answers] == ["Disagree", "Agree"]
    assert [question for question, _ in stacks.questions] == ["q1", "q2"]
    bars = [(b.group, b.shares.percents, b.shares.margin, b.total) for b in stacks.questions[0][1]]
    assert bars == [("F", [67, 33], 2, "300"), ("M", [57, 43], 1, "700")]


@pytest.mark.parametrize("keys", [lambda q, g: [g, q], lambda q, g: [q, g]])
def test_roles_rest_on_neither_names_nor_order(keys):
    swapped = battery(lambda g, q: table(keys(q, g), COUNT), q=["sex", "site"], g=["q1", "q2"])
    charts = battery_layout(swapped).charts
    assert [chart.stacks[0].grouping for chart in charts] == ["Sex", "Site"]


def test_each_scale_of_answers_has_a_legend():
    (chart,) = battery_layout(battery(lambda q: table([q], COUNT), q=["q1", "q3", "q2"])).charts
    found = [([text for text, _ in s.answers], [q for q, _ in s.questions]) for s in chart.stacks]
    assert found == [(KEYS["q1"], ["q1", "q2"]), (KEYS["q3"], ["q3"])]


def test_one_question_by_several_groupings():
    charts = battery_layout(battery(lambda g: table([g, "q1"], COUNT), g=["sex", "site"])).charts
    assert [(c.title, len(c.stacks[0].questions[0][1])) for c in charts] == [
        ("sex", 2),
        ("site", 3),
    ]


def test_means_stand_side_by_side_for_each_scale_with_the_count_once():
    means = battery(
        lambda g, q: table([g], COUNT, mean(q)), g=["sex", "team"], q=["q1", "q2", "q3"]
    )
    by_sex, by_team = battery_layout(means).charts
    assert [(each.title, [q for q, _ in each.questions]) for each in by_sex.ranges] == [
        ("Mean, on a scale from 1 to 5", ["q1", "q2"]),
        ("Mean, on a scale from 0 to 10", ["q3"]),
        ("N", ["In every row"]),
    ]
    texts = [cell.text for cell in by_sex.ranges[0].questions[1][1]]
    assert texts == ["1.95 to 2.05", "2.05 to 2.15"]
    first, second = by_team.ranges[:2]
    assert [[text for text, _ in t.groups] for t in (first, second)] == [[*"abcd"], [*"efg"]]
    assert first.axis == second.axis


def test_groups_are_matched_by_key_and_not_by_place():
    means = battery(lambda q: table(["sex"], mean(q)), q=["q1", "q2"])
    first, second = means.figures
    means = replace(means, figures=[first, replace(second, frame=second.frame.reverse())])
    (_, cells), (_, reordered) = battery_layout(means).charts[0].ranges[0].questions
    assert cells == reordered


def changed(shown, frame):
    return replace(shown, figures=[replace(f, frame=frame(f.frame)) for f in shown.figures])


@pytest.mark.parametrize(
    "shown",
    [
        battery(lambda g: table([g], COUNT), g=["sex", "site"]),
        battery(lambda g: table([g], mean("q1")), g=["sex", "site"]),
        battery(lambda q: table(["sex"], mean(q)), q=["q1"]),
        battery(lambda q: table(["sex"], COUNT if q == "q1" else mean(q)), q=["q1", "q2"]),
        replace(histograms(), is_complete=False),
        changed(histograms(), lambda frame: frame.head(3)),
        changed(histograms(), lambda frame: frame.head(0)),
        changed(histograms(), lambda frame: frame[[0, 0, 3, 3]]),
        changed(histograms(), lambda frame: frame.with_columns(biased_upward=True)),
        changed(histograms(depth="depth"), lambda frame: frame.with_columns(depth=2)),
    ],
)
def test_other_queries_are_shown_one_by_one(shown):
    assert battery_layout(shown) is None
    assert report("", "", [shown], [], []) == report("", "", shown.figures, [], [])


def test_notes_limits_and_differences_are_stated_once():
    def figure(q, g):
        name = f"avg_{q}"
        remarks = (f'In "{name}", values are clamped.', *["Sites are limited."] * (g == "site"))
        differences = (Difference(name, "F", "M", 2, 1, 3),) * ((q, g) == ("q2", "sex"))
        note = "New this year." if q == "q1" else "Asked before."
        return table([g], mean(q), note=note, remarks=remarks, differences=differences)

    shown = battery_layout(battery(figure, q=["q1", "q2", "q4", "q5", "q6"], g=["sex", "site"]))
    assert shown.notes == ["“q1”: New this year.", "All but “q1”: Asked before."]
    assert shown.remarks == ['In "Mean", values are clamped.']
    assert [chart.remarks for chart in shown.charts] == [[], ["Sites are limited."]]
    assert [chart.differences for chart in shown.charts] == [
        ["“q2”: Avg q2: F is higher than M by 1.0 to 3.0."],
        [],
    ]


def test_a_group_that_is_too_noisy_has_no_bar():
    wide = changed(histograms(), lambda frame: frame.with_columns(n_high=pl.col.n + 60))
    page = report("", "", [wide], [], [])
    assert page.count(">Too noisy to use</td>") == 4
    assert page.count('class="rt-stack"') == 6


def test_the_contents_link_to_every_heading():
    plain = table(["sex"], COUNT)
    page = report("", "", [plain, histograms()], [], [])
    links = re.findall(r'href="#([^"]+)"', page)
    assert links == ["section-1", "section-2", "section-2-1", "section-2-2"]
    assert all(page.count(f'id="{link}"') == 1 for link in links)
    assert ["<nav" in report("", "", [plain] * n, [], []) for n in (4, 5)] == [False, True]
