"""All that is shown of a figure. Plots and pages both draw this, so they say the same."""

from dataclasses import dataclass

from reticent.charts import sentences
from reticent.charts.cells import Axis, Cell, Row, axis, cell, rows
from reticent.charts.figures import Figure, Measure
from reticent.charts.text import heading, visible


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
    measures = {measure.name: measure for measure in figure.measures}
    differences = [
        sentences.difference(found, measures.get(found.measure, Measure(found.measure, "other")))
        for found in figure.differences
    ]
    footnotes = sentences.extent(len(included), figure.frame.height)
    if any(row.biased for row in included):
        footnotes.append(sentences.BIASED)
    if differences or any(panel.ranged for panel in panels):
        footnotes.append(sentences.legend(figure.confidence))
    return Layout(
        title=visible(figure.title),
        note=visible(figure.note),
        remarks=visible(" ".join(figure.remarks)),
        keys=" / ".join(map(heading, figure.keys)) or "Group",
        rows=included,
        panels=panels,
        differences=differences,
        footnotes=footnotes,
    )


def _panel(figure: Figure, measure: Measure, included: list[Row]) -> Panel:
    cells = [cell(measure, row.values) for row in included]
    caveats = sentences.caveats(measure, included, cells)
    directed = any(
        found.measure == measure.name and not found.low <= 0 <= found.high
        for found in figure.differences
    )
    if directed:
        caveats.append("A difference stated with its own range is a finer test than overlap.")
    return Panel(
        title="Count" if measure.name == "len" else heading(measure.name),
        cells=cells,
        axis=axis(measure, cells),
        ranged=f"{measure.name}_low" in figure.frame.columns,
        comparisons=sentences.comparisons(included, cells),
        caveats=caveats,
    )
