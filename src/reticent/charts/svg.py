"""The drawings of a page, as SVG. They hold no user's text, so a template need not escape them.

Lengths are percentages, so that a drawing stretches to fit its table. Colours are attributes,
which a strict Content-Security-Policy allows.
"""

from collections.abc import Iterator, Sequence

from reticent.charts.cells import Axis, Cell
from reticent.charts.marks import BAR, BIASED_BAR, THICKNESS, marks

# In pixels, for each of the groups that share a row.
_LANE = 7


def scale(axis: Axis | None) -> str:
    """The labels of the ticks."""
    if axis is None:
        return ""
    places = {len(axis.ticks) - 1: "last", 0: "first"}
    labels = "".join(
        f'<text x="{axis.share(at):.2%}" y="12" class="rt-{places.get(i, "inner")}">{text}</text>'
        for i, (at, text) in enumerate(axis.ticks)
    )
    return f'<svg class="rt-scale" aria-hidden="true">{labels}</svg>'


def strip(axis: Axis, cell: Cell, biased: bool) -> str:
    """One cell's marks on a grid."""
    drawn = _strokes(axis, cell, BIASED_BAR if biased else BAR, "50%", THICKNESS)
    return _on_grid(axis, "".join(drawn), "")


def lanes(axis: Axis, cells: Sequence[Cell], groups: Sequence[tuple[str, str]]) -> str:
    """The marks of several groups on one grid, each below the last."""
    thickness = THICKNESS if len(cells) == 1 else _LANE - 1
    drawn = (
        stroke
        for lane, (cell, (_, colour)) in enumerate(zip(cells, groups, strict=True))
        for stroke in _strokes(
            axis, cell, colour, f"{(lane + 1) / (len(cells) + 1):.2%}", thickness
        )
    )
    return _on_grid(axis, "".join(drawn), f' height="{max(_LANE * (len(cells) + 1), 20)}"')


def _strokes(axis: Axis, cell: Cell, colour: str, y: str, thickness: int) -> Iterator[str]:
    for mark in marks(cell, axis, colour):
        faint = f' opacity="{mark.opacity}"' * (mark.opacity < 1)
        yield (
            f'<line x1="{mark.start:.2%}" x2="{mark.end:.2%}" y1="{y}" y2="{y}" '
            f'stroke="{mark.colour}" stroke-width="{thickness}"{faint}/>'
        )


def _on_grid(axis: Axis, strokes: str, size: str) -> str:
    """The numbers stand beside it as text, so a screen reader is spared the drawing."""
    places = (f"{axis.share(value):.2%}" for value, _ in axis.ticks)
    grid = "".join(f'<line x1="{x}" x2="{x}" y2="100%"/>' for x in places)
    return (
        f'<svg class="rt-marks" aria-hidden="true"{size}>'
        f'<g class="rt-grid">{grid}</g>{strokes}</svg>'
    )


def stack(percents: Sequence[int], answers: Sequence[tuple[str, str]]) -> str:
    """A bar of shares, in the colours of their answers."""
    parts, start = [], 0
    for percent, (_, colour) in zip(percents, answers, strict=True):
        if percent:
            parts.append(f'<rect x="{start}%" width="{percent}%" height="100%" fill="{colour}"/>')
        start += percent
    return f'<svg class="rt-stack" aria-hidden="true">{"".join(parts)}</svg>'
