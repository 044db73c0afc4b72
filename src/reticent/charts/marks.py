"""The marks of a cell, drawn with matplotlib: a thick bar for the range and a faint tick."""

from dataclasses import dataclass
from io import StringIO
from typing import Any
from xml.etree import ElementTree

from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D

from reticent.charts.cells import Axis, Cell
from reticent.charts.layout import Layout, Panel

GRID = "#dde2e8"
_BAR, _BIASED_BAR, _TICK, _POINT = "#2563a0", "#b36200", "#ffffff", "#55606e"
_THICKNESS = 11
# As shares of the axis: a bar is never too thin to see, nor mostly hidden by its tick.
_THINNEST, _TICKED = 0.012, 0.08
_SVG = "{http://www.w3.org/2000/svg}"
_INCH = 72


@dataclass(frozen=True)
class Strip:
    """One row of a drawing, as the attributes of an SVG element and of its paths."""

    view_box: str
    paths: list[dict[str, str]]


def marks(cell: Cell, axis: Axis, y: float, biased: bool) -> list[Line2D]:
    """Lines in the data's coordinates. A cell that is too noisy has none."""
    if cell.estimate is None:
        return []
    length = axis.high - axis.low
    if cell.span is None:
        return [_stroke(cell.estimate, length / 120, y, _POINT)]
    low, high = cell.span
    width = max(high - low, _THINNEST * length)
    lines = [_stroke((low + high) / 2, width, y, _BIASED_BAR if biased else _BAR)]
    if width >= _TICKED * length:
        lines.append(_stroke(cell.estimate, length / 250, y, _TICK, alpha=0.4))
    return lines


def strips(shown: Layout, panel: Panel) -> list[Strip]:
    """Draw a panel once, an inch a row, and cut it into strips that stretch to fit a table.

    Only the paths are kept. They hold no text, ids or dates, so the result never varies.
    """
    if panel.axis is None:
        return []
    count = len(panel.cells)
    canvas = Canvas(figsize=(1, count))
    plane = canvas.add_axes((0, 0, 1, 1), xlim=(panel.axis.low, panel.axis.high), ylim=(count, 0))
    plane.set_axis_off()
    for index, (row, cell) in enumerate(zip(shown.rows, panel.cells, strict=True)):
        for order, line in enumerate(marks(cell, panel.axis, index + 0.5, row.biased)):
            line.set_gid(f"row-{index}-{order}")
            plane.add_line(line)
    canvas.set_layout_engine("none")
    drawn = StringIO()
    svg: Any = FigureCanvasSVG(canvas)
    svg.print_svg(drawn)
    result = [Strip(f"0 {index * _INCH} {_INCH} {_INCH}", []) for index in range(count)]
    for group in ElementTree.fromstring(drawn.getvalue()).iter(f"{_SVG}g"):
        if (name := group.get("id", "")).startswith("row-"):
            result[int(name.split("-")[1])].paths.extend(map(_attributes, group))
    return result


def _stroke(middle: float, width: float, y: float, colour: str, alpha: float = 1) -> Line2D:
    """Every mark is a level stroke, whose thickness stays the same however tall its row is."""
    line = Line2D([middle - width / 2, middle + width / 2], [y, y], color=colour, alpha=alpha)
    line.set(linewidth=_THICKNESS, linestyle="-", marker="none")
    line.set(solid_capstyle="butt", clip_on=False, path_effects=[], snap=False)
    line.set_sketch_params(None)
    return line


def _attributes(path: ElementTree.Element) -> dict[str, str]:
    """A path's style as attributes, which a strict Content-Security-Policy allows."""
    style = (part.partition(":") for part in path.attrib["style"].split(";"))
    attributes = {name.strip(): value.strip() for name, _, value in style}
    return {"d": " ".join(path.attrib["d"].split()), **attributes}
