"""All that is shown of a battery: one compact chart for each grouping."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from statistics import NormalDist
from typing import Any

from reticent.charts import verdicts
from reticent.charts.cells import Axis, Cell, axis, cells_of, rows
from reticent.charts.figures import Battery, Figure
from reticent.charts.layout import (
    ADVICE,
    STATED_FIRST,
    caveats,
    confidence,
    coverage,
    differences,
    title_of,
)
from reticent.charts.roles import Roles, others, places, roles
from reticent.charts.rounding import nearest
from reticent.charts.shares import WIDEST_MARGIN, Shares, shares
from reticent.charts.text import heading, label, listed, shortened, significant, visible, written

# Side by side, in one table. More groups continue in another, on the same scale.
_GROUP_COLOURS = ("#2563a0", "#c26a00", "#2b7a4b", "#8a4a9e", "#1b2430", "#77808c")
# Answers run from the first of these to the last.
_RAMP = ((166, 76, 0), (237, 169, 94), (226, 222, 211), (125, 176, 219), (28, 82, 140))
_MISSING_COLOUR = "#77808c"


@dataclass(frozen=True)
class Question:
    label: str
    figure: Figure


@dataclass(frozen=True)
class Bar:
    group: str
    shares: Shares | None
    total: str


@dataclass(frozen=True)
class Stacks:
    """The questions that have one scale of answers, each with a stacked bar for every group."""

    grouping: str
    answers: list[tuple[str, str]]
    """The label and the colour of each."""
    questions: list[tuple[str, list[Bar]]]


@dataclass(frozen=True)
class Ranges:
    """One measure of the questions that have one scale, with the groups side by side."""

    title: str
    groups: list[tuple[str, str]]
    """The label and the colour of each."""
    questions: list[tuple[str, list[Cell]]]
    axis: Axis | None


@dataclass(frozen=True)
class Chart:
    title: str
    notes: list[str]
    remarks: list[str]
    differences: list[str]
    stacks: list[Stacks]
    ranges: list[Ranges]


@dataclass(frozen=True)
class BatteryLayout:
    title: str
    notes: list[str]
    remarks: list[str]
    charts: list[Chart]
    keys: list[str]
    """How to read the charts."""


def battery_layout(battery: Battery) -> BatteryLayout | None:
    """None where its figures are better shown one by one."""
    if (found := roles(battery)) is None:
        return None
    titles, asked = _by_grouping(battery, found.question)
    notes, chart_notes = _once(asked, [[[q.figure.note] for q in each] for each in asked])
    remarks, chart_remarks = _once(asked, [list(_remarks(each)) for each in asked])
    charts = [
        Chart(
            title,
            chart_notes[index],
            chart_remarks[index],
            list(_differences(questions, found)),
            [] if found.answer is None else _stacks(questions, found, battery.orders),
            list(_ranges(questions, found)) if found.answer is None else [],
        )
        for index, (title, questions) in enumerate(zip(titles, asked, strict=True))
    ]
    keys = _range_keys(battery.figures) if found.answer is None else _stack_keys(battery, charts)
    title = titles[0] if len(charts) == 1 else _title(battery, found.question, {})
    return BatteryLayout(title, notes, remarks, charts, list(dict.fromkeys(keys)))


def _by_grouping(battery: Battery, question: int | None) -> tuple[list[str], list[list[Question]]]:
    """The title and the questions of each chart."""
    names = list(battery.placeholders)
    titles, asked = [], dict[tuple[int, ...], list[Question]]()
    for place, figure in zip(places(battery), battery.figures, strict=True):
        words = {name: battery.placeholders[name][i] for name, i in zip(names, place, strict=True)}
        text = "" if question is None else label(words.pop(names[question]))
        if (chart := others(place, question)) not in asked:
            titles.append(_title(battery, question, words))
        asked.setdefault(chart, []).append(Question(text, figure))
    return titles, list(asked.values())


def _title(battery: Battery, question: int | None, words: Mapping[str, str]) -> str:
    """A placeholder without a value reads "each wave", or "each question" if it is no word."""
    general = {}
    for place, (name, values) in enumerate(battery.placeholders.items()):
        noun = "question" if place == question else "grouping"
        each = f"each {name.replace('_', ' ') if len(name) > 2 else noun}"
        general[name] = each if len(values) > 1 else values[0]
    title = battery.title({**general, **words})
    if words and title == battery.title(general):
        title += "".join(f": {word}" for name, word in words.items() if word != general[name])
    return visible(title[0].upper() + title[1:] if title.startswith("each ") else title)


# Notes and remarks


def _remarks(questions: Sequence[Question]) -> Iterator[list[str]]:
    """Each question's remarks, in which a column of its own goes by the title of its table."""
    titles = _measure_titles(questions)
    for question in questions:
        said = list(question.figure.remarks)
        for measure, title in zip(question.figure.measures, titles, strict=True):
            said = [each.replace(f'"{measure.name}"', f'"{title}"') for each in said]
        yield said


def _differences(questions: Sequence[Question], found: Roles) -> Iterator[str]:
    titles = _measure_titles(questions)
    for question in questions:
        figure, said = question.figure, differences(question.figure)
        for measure, title in zip(figure.measures, titles, strict=True):
            if found.answer is None:
                named = f"{title}: " * (len(titles) > 1)
                said += [named + each for each in verdicts.findings(figure, measure)]
        yield from (_about([question.label], each) for each in said)


def _once(
    asked: Sequence[Sequence[Question]], said: Sequence[Sequence[Sequence[str]]]
) -> tuple[list[str], list[list[str]]]:
    """The sentences for the whole battery and for each chart, from those of each figure.

    One that holds for only some of the questions names them, or the few that it leaves out.
    """
    holds: dict[str, list[list[str]]] = {}
    for chart, (questions, each) in enumerate(zip(asked, said, strict=True)):
        for question, sentences in zip(questions, each, strict=True):
            for sentence in filter(None, dict.fromkeys(sentences)):
                holds.setdefault(sentence, [[] for _ in asked])[chart].append(question.label)

    def named(sentence: str, labels: Sequence[str]) -> str:
        rest = [question.label for question in asked[0] if question.label not in labels]
        if rest and len(labels) > 2 * len(rest) + 1:
            return f"All but {_about(rest, visible(sentence))}"
        return _about(labels if rest else [], visible(sentence))

    whole, charts = [], [list[str]() for _ in asked]
    for sentence, labels in holds.items():
        if all(each == labels[0] for each in labels):
            whole.append(named(sentence, labels[0]))
        else:
            for own, each in zip(charts, labels, strict=True):
                own += [named(sentence, each)] if each else []
    return whole, charts


def _about(labels: Sequence[str], sentence: str) -> str:
    names = [f"“{shortened(each, 60)}”" for each in labels if each]
    return f"{listed(names)}: {sentence}" if names else sentence


# Histograms, as stacked bars


def _stacks(
    questions: Sequence[Question], found: Roles, orders: Mapping[str, Sequence[object]]
) -> list[Stacks]:
    assert found.answer is not None
    first = questions[0].figure
    groups = list(dict.fromkeys(found.groups(first)))
    grouping = " / ".join(map(heading, found.grouping(first)))
    tables: dict[tuple[object, ...], Stacks] = {}
    for question in questions:
        figure, key = question.figure, question.figure.keys[found.answer]
        records = figure.frame.to_dicts()
        scale = _in_order(key, [record[key] for record in records], orders)
        cells = {(g, r[key]): r for g, r in zip(found.groups(figure), records, strict=True)}
        bars = [_bar(figure, group, [cells[group, each] for each in scale]) for group in groups]
        labels = [label(answer, figure.missing) for answer in scale]
        legend = tuple(zip(labels, _colours(scale), strict=True))
        table = tables.setdefault(legend, Stacks(grouping, list(legend), []))
        table.questions.append((question.label, bars))
    return list(tables.values())


def _in_order(
    key: str, answers: Sequence[object], orders: Mapping[str, Sequence[object]]
) -> tuple[object, ...]:
    """Answers as they were declared, since a table sorts "Agree" before "Disagree". Null is last.

    A key that was renamed takes the order of a column that has all these answers.
    """
    given = [answer for answer in dict.fromkeys(answers) if answer is not None]
    alike = (order for order in orders.values() if set(order) >= set(given))
    order = orders[key] if key in orders else next(alike, ())
    declared = [answer for answer in order if answer in given]
    return tuple(dict.fromkeys([*declared, *given, *[None] * (None in answers)]))


def _bar(figure: Figure, group: tuple[object, ...], cells: Sequence[Mapping[str, Any]]) -> Bar:
    found = shares(cells, figure.measures[0].name, figure.agrees, _sampling(figure))
    if found is None:
        return Bar(_group_label(figure, group), None, "")
    # Unless tables agree, each question has a total of its own, whose last digits are noise.
    total = Decimal(nearest(found.total))
    shown = total if figure.agrees else significant(total, 2)
    return Bar(_group_label(figure, group), found, written(shown))


def _sampling(figure: Figure) -> float:
    """The squared normal quantile, times the rows that one person may have among the answers."""
    sampled = (figure.sample or {}).get(figure.measures[0].name)
    return (
        NormalDist().inv_cdf((1 - figure.confidence) / 2) ** 2 * sampled.most_rows if sampled else 0
    )


def _group_label(figure: Figure, group: tuple[object, ...]) -> str:
    return " / ".join(label(key, figure.missing) for key in group)


def _colours(scale: Sequence[object]) -> Iterator[str]:
    last = max(sum(answer is not None for answer in scale) - 1, 1)
    for place, answer in enumerate(scale):
        if answer is None:
            yield _MISSING_COLOUR
            continue
        along = place / last * (len(_RAMP) - 1)
        ends = zip(_RAMP[math.floor(along)], _RAMP[math.ceil(along)], strict=True)
        yield "#" + "".join(f"{round(a + (b - a) * (along % 1)):02x}" for a, b in ends)


def _stack_keys(battery: Battery, charts: Sequence[Chart]) -> Iterator[str]:
    tables = [table for chart in charts for table in chart.stacks]
    found = [bar.shares for table in tables for _, bars in table.questions for bar in bars]
    sampled = " and for sampling" * all(map(_sampling, battery.figures))
    yield (
        "Each row gives the percentage of its count for each answer, rounded to add up to 100. "
        "The margin of error (±) is in percentage points, and is that of the row's least certain "
        f"answer before rounding. It allows for the added noise{sampled} with about "
        f"{confidence(battery.figures[0])} confidence."
    )
    if not all(figure.agrees for figure in battery.figures):
        yield "Counts are noisy too, and are rounded to two significant digits."
    if any(each and each.lifted for each in found):
        yield (
            "Where noise took an answer's count below 0, it is shown as 0% and the row's other "
            "answers are lowered to match."
        )
    if None in found:
        yield f"“Too noisy to use” means that the margin is over {WIDEST_MARGIN} points."


# Other measures, as ranges side by side


def _ranges(questions: Sequence[Question], found: Roles) -> Iterator[Ranges]:
    """A table for each measure and scale. Counts come last, as they are rarely the subject."""
    first = questions[0].figure
    groups, titles = found.groups(first), _measure_titles(questions)
    labels = [_group_label(first, group) for group in groups]
    width = math.ceil(len(groups) / math.ceil(len(groups) / len(_GROUP_COLOURS)))
    for place in sorted(range(len(titles)), key=lambda i: first.measures[i].kind == "count"):
        scales: dict[tuple[float, float] | None, list[Question]] = {}
        for question in questions:
            scales.setdefault(question.figure.measures[place].limits, []).append(question)
        for limits, alike in scales.items():
            measure, title = alike[0].figure.measures[place], titles[place]
            if len(scales) > 1 and limits and measure.kind == "mean":
                title += f", on a scale from {limits[0]:,g} to {limits[1]:,g}"
            lines = [(q.label, _cells(q.figure, place, found, groups)) for q in alike]
            texts = {tuple((cell.whole, cell.text) for cell in cells) for _, cells in lines}
            if measure.kind == "count" and len(texts) == 1 < len(titles):
                lines = [("In every row", lines[0][1])]
            common = axis(measure, [cell for _, cells in lines for cell in cells])
            for start in range(0, len(groups), width):
                part = slice(start, start + width)
                named = list(zip(labels[part], _GROUP_COLOURS, strict=False))
                yield Ranges(title, named, [(text, cells[part]) for text, cells in lines], common)


def _cells(
    figure: Figure, place: int, found: Roles, groups: Sequence[tuple[object, ...]]
) -> list[Cell]:
    cells = cells_of(figure, figure.measures[place], rows(figure, figure.frame.height))
    return list(map(dict(zip(found.groups(figure), cells, strict=True)).__getitem__, groups))


def _measure_titles(questions: Sequence[Question]) -> list[str]:
    """A measure goes by its name if that is the same for every question, or else by its kind."""
    return [
        title_of(each[0])
        if len({measure.name for measure in each}) == 1
        else heading(each[0].kind.replace("other", "value"))
        for each in zip(*(question.figure.measures for question in questions), strict=True)
    ]


def _range_keys(figures: Sequence[Figure]) -> Iterator[str]:
    titles, ranged = _measure_titles([Question("", figure) for figure in figures]), False
    for figure in figures:
        included = rows(figure, figure.frame.height)
        for measure, title in zip(figure.measures, titles, strict=True):
            ranged = ranged or f"{measure.name}_low" in figure.frame.columns
            unbounded = figure.sample is not None and measure.name not in figure.sample
            own = [verdicts.UNBOUNDED] * (
                unbounded and f"{measure.name}_low" in figure.frame.columns
            )
            for said in *caveats(measure, included, cells_of(figure, measure, included)), *own:
                yield f"{title}: {said}" if len(titles) > 1 else said
    if ranged:
        yield coverage(figures[0])
        stated = any(figure.differences for figure in figures)
        yield (
            verdicts.ADVICE if figures[0].sample is not None else STATED_FIRST if stated else ADVICE
        )
