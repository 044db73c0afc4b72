"""Figures as HTML: a fragment for a notebook, and a report that stands alone."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from io import StringIO
from typing import Any
from xml.etree import ElementTree

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure as Canvas

from reticent.charts.drawing import marks
from reticent.charts.figures import Figure, ModelCard
from reticent.charts.layout import Layout, Panel, layout
from reticent.charts.text import visible

_MOST_IN_FRAGMENT = 60
_MOST_IN_REPORT = 300

_SVG = "{http://www.w3.org/2000/svg}"
_INCH = 72


def fragment(figure: Figure, footer: str) -> str:
    """HTML for a notebook. Every style in it applies only inside its own element."""
    return _render(
        "fragment.html",
        figure=layout(figure, _MOST_IN_FRAGMENT),
        footer=_paragraphs(footer, "\n"),
        style=_render("figure.css"),
    )


def report(
    title: str,
    introduction: str,
    figures: Sequence[Figure],
    guarantee: Sequence[str],
    facts: Sequence[tuple[str, str]],
) -> str:
    """One page that runs no script and fetches nothing. The same input gives the same bytes."""
    return _render(
        "report.html",
        introduction=_paragraphs(introduction, "\n\n"),
        figures=[layout(figure, _MOST_IN_REPORT) for figure in figures],
        **_page(title, guarantee, facts, "figure.css", "report.css"),
    )


def synthetic_page(
    title: str, model: ModelCard, guarantee: Sequence[str], facts: Sequence[tuple[str, str]]
) -> str:
    """What synthetic rows can be trusted for, as a page of the same kind."""
    page = _page(title, guarantee, facts, "report.css", "synthetic.css")
    return _render("synthetic.html", model=model, **page)


def _page(
    title: str, guarantee: Sequence[str], facts: Sequence[tuple[str, str]], *stylesheets: str
) -> dict[str, object]:
    """The values that the template of every page takes."""
    style = "".join(map(_render, stylesheets))
    return {
        "title": visible(title),
        "guarantee": [visible(paragraph) for paragraph in guarantee],
        "facts": [(visible(name), visible(value)) for name, value in facts],
        "style": style,
        "style_hash": base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    }


def _paragraphs(text: str, separator: str) -> list[str]:
    return [visible(part) for part in text.split(separator) if part.strip()]


def _render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("reticent.charts"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["strips"] = strips
    return environment


@dataclass(frozen=True)
class Strip:
    """One row of a drawing, as the attributes of an SVG element and of its paths."""

    view_box: str
    paths: list[dict[str, str]]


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


def _attributes(path: ElementTree.Element) -> dict[str, str]:
    """A path's style as attributes, which a strict Content-Security-Policy allows."""
    style = (part.partition(":") for part in path.attrib["style"].split(";"))
    attributes = {name.strip(): value.strip() for name, _, value in style}
    return {"d": " ".join(path.attrib["d"].split()), **attributes}
