"""All that is shown of a figure, and what a reader should take from it, in words.

Plots and pages both draw this, so they say the same.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reticent.charts.cells import Axis, Cell, Row, axis, cells_of, judging_limits, rows, shown
from reticent.charts.figures import Difference, Figure, Measure
from reticent.charts.text import (
    decimal,
    heading,
    label,
    listed,
    outward,
    shortened,
    visible,
    written,
    written_range,
)
from reticent.charts.verdicts import verdicts

Span = tuple[float, float]

_BIASED = (
    "† This group's count may be too high. A group this small is published only when its noisy "
    "count passes a threshold, which favours upward noise. Its range does not allow for that."
)
_MOST_NAMES = 6
_MOST_FAMILIES = 8
ADVICE = "Treat two groups as different only where their ranges do not overlap."
STATED_FIRST = (
    "Where a difference is stated, go by that. Treat other groups as different only where their "
    "ranges do not overlap."
)


@dataclass(frozen=True)
class Panel:
    """One measure, with a cell for each row."""

    title: str
    cells: list[Cell]
    axis: Axis | None
    ranged: bool
    comparisons: list[str]
    caveats: list[str]


@dataclass(frozen=True)
class Layout:
    title: str
    note: str
    remarks: str
    keys: str
    rows: list[Row]
    panels: list[Panel]
    differences: list[str]
    footnotes: list[str]


def layout(figure: Figure, most_rows: int) -> Layout:
    included = rows(figure, most_rows)
    panels = [_panel(figure, measure, included) for measure in figure.measures if included]
    stated = differences(figure)
    has_ranges = bool(stated) or any(panel.ranged for panel in panels)
    return Layout(
        title=visible(figure.title),
        note=visible(figure.note),
        remarks=visible(" ".join(figure.remarks)),
        keys=" / ".join(map(heading, figure.keys)) or "Group",
        rows=included,
        panels=panels,
        differences=stated,
        footnotes=list(_footnotes(figure, included, has_ranges)),
    )


def title_of(measure: Measure) -> str:
    return "Count" if measure.name == "len" else heading(measure.name)


def confidence(figure: Figure) -> str:
    return f"{written(decimal(figure.confidence).scaleb(2).normalize())}%"


def differences(figure: Figure) -> list[str]:
    measures = {measure.name: measure for measure in figure.measures}
    return [
        _difference(
            found,
            measures.get(found.measure, Measure(found.measure, "other")),
            ", allowing for sampling" * (figure.sample is not None),
        )
        for found in figure.differences
    ]


def _footnotes(figure: Figure, included: Sequence[Row], has_ranges: bool) -> Iterator[str]:
    groups = figure.frame.height
    if groups == 0:
        yield "There are no groups to show."
    elif len(included) < groups:
        yield f"Only the first {len(included):,} of {groups:,} groups are shown and compared."
    if any(row.biased for row in included):
        yield _BIASED
    if has_ranges:
        yield coverage(figure)


def coverage(figure: Figure) -> str:
    said = f"allows for the added noise with {confidence(figure)} confidence"
    if figure.sample is None:
        return f"Each range {said}."
    return f"Each range in a table {said}, but not for sampling."


def _panel(figure: Figure, measure: Measure, included: list[Row]) -> Panel:
    cells = cells_of(figure, measure, included)
    said = caveats(measure, included, cells)
    wholes = [each.whole for each in cells if each.whole is not None]
    if figure.depth is None and 1 < len(wholes) == figure.frame.height:
        said.insert(0, f"These counts add up to {written(decimal(sum(wholes)))}.")
    stated = [each for each in figure.differences if each.measure == measure.name]
    if figure.sample is not None:
        found = verdicts(figure, measure, included)
        compared = [" ".join(found)] * bool(found)
    else:
        compared = _reconciled(_comparisons(included, cells), stated, cells)
        if any(each.is_directed for each in stated):
            said.append("A difference stated with its own range is a finer test than overlap.")
    if len(figure.measures) > 1 and (figure.differences or figure.sample is not None):
        # Groups may differ in one measure and not in another, so each sentence names its own.
        compared = [f"{title_of(measure)}: {each}" for each in compared]
    return Panel(
        title=title_of(measure),
        cells=cells,
        axis=axis(measure, cells),
        ranged=f"{measure.name}_low" in figure.frame.columns,
        comparisons=compared,
        caveats=said,
    )


def _difference(found: Difference, measure: Measure, allowing: str) -> str:
    """A difference as a sentence with its range. It names a direction only when it has one."""
    first, second, name = label(found.first), label(found.second), heading(found.measure)
    if not (math.isfinite(found.low) and math.isfinite(found.high)):
        return f"{name}: the difference between {first} and {second} is too noisy to use."
    low, high = outward(
        shown(measure, found.low), shown(measure, found.high), whole=measure.kind == "count"
    )
    points = " percentage points" if measure.kind == "rate" else ""
    if not found.is_directed:
        return (
            f"{name}: the difference between {first} and {second} cannot be told from zero"
            f"{allowing}. {first} minus {second} is {written_range(low, high)}{points}."
        )
    direction = "higher" if found.low > 0 else "lower"
    least, most = sorted((abs(low), abs(high)))
    size = written_range(least, most)
    return f"{name}: {first} is {direction} than {second} by {size}{points}{allowing}."


def caveats(measure: Measure, rows: Sequence[Row], cells: Sequence[Cell]) -> list[str]:
    """Why some of a measure's cells show no range."""
    columns = rows[0].values
    if f"{measure.name}_rank_error" in columns:
        return _of_ranks(measure, cells)
    if f"{measure.name}_low" not in columns:
        return [
            "This is computed from noisy values and has no range of its own. It is not exact, "
            "and does not show whether groups differ."
        ]
    if not any(cell.state == "noisy" for cell in cells):
        return []
    if judging_limits(measure):
        wide = ", or is wider than the estimate is large" * (measure.kind == "mean")
        meaning = f"the range covers over half of the possible values{wide}"
        return [f"“Too noisy to use” means that {meaning}."]
    said = ["“Too noisy to use” means that the range is wider than the estimate is large."]
    wholes = [cell.whole for cell in cells if cell.whole is not None]
    if wholes:
        said.append("Such a count is shown only so that the table adds up.")
    if any(whole < 0 for whole in wholes):
        said.append("Noise can take a small count below 0. Raising it would inflate the totals.")
    return said


def _of_ranks(measure: Measure, cells: Sequence[Cell]) -> list[str]:
    said = [
        "The error of a quantile is in ranks: with all the values in order, the one shown "
        "is likely to be within that many places of the one asked for. This gives no range, "
        "so it does not show whether groups differ."
    ]
    if measure.size:
        said.append(
            f"The error is judged on a guess of {measure.size:,} values. In a group that is much "
            "smaller, the value shown may be noise alone."
        )
        if any(cell.state == "noisy" for cell in cells):
            said.append("“Too noisy to use” means that the error is over half of that guess.")
    return said


def _reconciled(said: list[str], stated: Sequence[Difference], cells: Sequence[Cell]) -> list[str]:
    """What overlap suggests gives way, wherever a stated difference could seem to gainsay it."""
    for found in stated:
        spans = [cells[row].span for row in found.rows or () if row < len(cells)]
        ranged = [span for span in spans if span]
        disagrees = len(ranged) == 2 and bool(_overlapping(ranged)) == found.is_directed
        sweeping = found.is_directed and any("None of the " in each for each in said)
        if said and found.rows and (disagrees or sweeping):
            return [STATED_FIRST] * (len(cells) > 2)
    if any(found.is_directed for found in stated):
        return [each.replace(ADVICE, STATED_FIRST) for each in said]
    return said


def _comparisons(rows: Sequence[Row], cells: Sequence[Cell]) -> list[str]:
    """Which groups cannot be told apart. Only usable rows of one family are compared."""
    families: dict[tuple[str, ...], list[tuple[str, Span]]] = {}
    incomplete = set()
    for row, each in zip(rows, cells, strict=True):
        if row.family is not None and each.span:
            families.setdefault(row.family, []).append((row.label, each.span))
        else:
            incomplete.add(row.family)
    families = {family: groups for family, groups in families.items() if len(groups) > 1}
    sets = {family: _overlapping([span for _, span in families[family]]) for family in families}
    if not families:
        return []
    if not any(sets.values()):
        among = "" if set(families) == {()} else " under the same heading"
        return [f"No two ranges{among} overlap, so noise alone is unlikely to explain the gaps."]
    if sum(map(bool, sets.values())) > _MOST_FAMILIES:
        alike = sum(len(set().union(*found)) for found in sets.values())
        return [
            f"{alike} groups cannot be told apart from at least one other under the same "
            f"heading. {ADVICE}"
        ]
    top = "Top level: " if any(row.family for row in rows) else ""
    said = []
    for family, groups in families.items():
        if sets[family]:
            place = f"{shortened(' / '.join(family), 60)}: " if family else top
            names = [shortened(name, 40) for name, _ in groups]
            sentence = _alike(names, sets[family], family not in incomplete)
            said.append(place + sentence)
    unnamed = any(map(_too_many, sets.values()))
    return [*said, ADVICE] if unnamed else said


def _overlapping(spans: Sequence[Span]) -> list[list[int]]:
    """The largest sets of ranges that all overlap each other, in the order given.

    Overlap is not transitive, so a range may be in several. Ranges that all overlap share the
    lowest of their upper ends, so it is enough to look at the upper ends.
    """
    sharing = {
        frozenset(index for index, (low, high) in enumerate(spans) if low <= end <= high)
        for _, end in spans
    }
    return sorted(
        sorted(found)
        for found in sharing
        if len(found) > 1 and not any(found < other for other in sharing)
    )


def _alike(names: Sequence[str], sets: Sequence[Sequence[int]], complete: bool) -> str:
    groups = f"{len(names)} groups" if complete else f"{len(names)} groups with a range"
    if len(sets[0]) == len(names) > 2:
        return f"None of the {groups} can be told apart: their ranges all overlap."
    if _too_many(sets):
        alike = len(set().union(*sets))
        if alike == len(names):
            return f"None of the {groups} stands apart: each range overlaps at least one other."
        return f"{alike} of the {groups} cannot be told apart from at least one other."
    first, *others = (listed([names[index] for index in found]) for found in sets)
    rest = "".join(f"; nor can {other}" for other in others)
    return f"{first} cannot be told apart{rest}."


def _too_many(sets: Sequence[Sequence[int]]) -> bool:
    return sum(map(len, sets)) > _MOST_NAMES
