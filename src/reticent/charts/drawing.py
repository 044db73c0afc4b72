"""A figure as a matplotlib plot, one panel a measure."""

from collections.abc import Iterator
from functools import cache
from io import BytesIO
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.lines import Line2D
from matplotlib.transforms import BboxTransformTo, ScaledTranslation

from reticent.charts.cells import Axis
from reticent.charts.figures import Figure
from reticent.charts.layout import Layout, Panel, layout
from reticent.charts.marks import BAR, BIASED_BAR, THICKNESS, Mark, marks
from reticent.charts.text import code_point, shortened

_MOST_ROWS = 100
INK, MUTED = "#1b2430", "#55606e"
# Lengths are in inches.
_WIDTH, MARGIN, _ROW, _INDENT = 9.0, 0.35, 0.27, 0.16
_EM = 1 / 72

_BUNDLED_FONT = "DejaVu Sans"

GRID = "#dde2e8"


class _Plot(Canvas):
    def _repr_png_(self) -> bytes:
        """Notebooks show a plain matplotlib figure only once pyplot has been used."""
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


class Sheet:
    """A canvas that is filled from the top down, and then cut to length."""

    def __init__(self) -> None:
        self.canvas = _Plot(figsize=(_WIDTH, 1), facecolor="white")
        self.canvas.set_layout_engine("none")
        self.y = MARGIN
        self._boxes: list[tuple[Axes, float, float, float]] = []
        # Inches from the top left corner, whatever the height turns out to be.
        self._inches = self.canvas.dpi_scale_trans + ScaledTranslation(
            0, 1, BboxTransformTo(self.canvas.bbox)
        )

    def write(
        self, x: float, y: float, text: str, size: float = 10, bold: bool = False, **style: Any
    ) -> None:
        weight = 700 if bold else 400
        text, families = _drawable(text, weight)
        style = {"color": INK, "family": families, "weight": weight, "size": size, **style}
        self.canvas.text(
            x,
            -y,
            text,
            transform=self._inches,
            va="center",
            parse_math=False,
            usetex=False,
            **style,
        )

    def paragraph(self, text: str, size: float = 10, bold: bool = False, colour: str = INK) -> None:
        for line in _wrapped(text, size, bold):
            self.write(MARGIN, self.y + 0.75 * size * _EM, line, size, bold, color=colour)
            self.y += 1.5 * size * _EM
        self.y += 0.05 if text else 0

    def plane(self, left: float, height: float) -> Axes:
        plane = self.canvas.add_axes((0, 0, 1, 1), facecolor="none")
        self._boxes.append((plane, left, self.y, height))
        return plane

    def finished(self) -> Canvas:
        total = self.y + MARGIN
        self.canvas.set_size_inches(_WIDTH, total)
        for plane, left, top, height in self._boxes:
            width = _WIDTH - 1.5 * MARGIN - left
            bottom = total - top - height
            plane.set_position((left / _WIDTH, bottom / total, width / _WIDTH, height / total))
        return self.canvas


def plot(figure: Figure) -> Canvas:
    """Draw a figure with its ranges and sentences. No global state is used or changed."""
    shown = layout(figure, _MOST_ROWS)
    sheet = Sheet()
    sheet.paragraph(shown.title, 14, bold=True)
    sheet.paragraph(shown.note, colour=MUTED)
    sheet.paragraph(shown.remarks)
    for sentence in shown.differences:
        sheet.paragraph(sentence, bold=True)
    for panel in shown.panels:
        sheet.y += 0.12
        _table(sheet, shown, panel)
        for sentence in panel.comparisons:
            sheet.paragraph(sentence)
        for sentence in panel.caveats:
            sheet.paragraph(sentence, 9, colour=MUTED)
    for sentence in shown.footnotes:
        sheet.paragraph(sentence, 9, colour=MUTED)
    return sheet.finished()


def _table(sheet: Sheet, shown: Layout, panel: Panel) -> None:
    labels = [_fitted(row.label, 2.3) + (" †" if row.biased else "") for row in shown.rows]
    keys = _fitted(shown.keys, 2.6)
    indents = [_INDENT * row.indent for row in shown.rows]
    widths = [
        indent + _width(label, bold=True) for indent, label in zip(indents, labels, strict=True)
    ]
    values = MARGIN + max(*widths, _width(keys, bold=True)) + 0.25
    texts = [_fitted(f"{c.number} ({c.text})" if c.number else c.text, 2.8) for c in panel.cells]
    left = values + max(map(_width, texts)) + 0.45
    sheet.write(MARGIN, sheet.y + _ROW / 2, keys, bold=True, color=MUTED)
    title = _fitted(panel.title, _WIDTH - values - 2 * MARGIN)
    sheet.write(values, sheet.y + _ROW / 2, title, bold=True, color=MUTED)
    lines = len(shown.rows) + sum(row.section is not None for row in shown.rows)
    tall = lines > 15
    sheet.y += _ROW * (1.8 if tall else 1.1)
    plane = sheet.plane(left, lines * _ROW)
    _scale(plane, panel, lines, tall)
    line = 0.5
    for row, cell, label, text in zip(shown.rows, panel.cells, labels, texts, strict=True):
        if row.section is not None:
            section = _fitted(row.section, _WIDTH - 3 * MARGIN)
            sheet.write(MARGIN, sheet.y + line * _ROW, section, bold=True)
            line += 1
        y = sheet.y + line * _ROW
        sheet.write(MARGIN + _INDENT * row.indent, y, label, bold=row.subtotal)
        sheet.write(values, y, text, color=INK if cell.estimate is not None else MUTED)
        if panel.axis:
            plane.axhline(line, color=GRID, linewidth=0.5, linestyle=":", zorder=0)
            for mark in marks(cell, panel.axis, BIASED_BAR if row.biased else BAR):
                plane.add_line(_stroke(mark, panel.axis, line))
        line += 1
    sheet.y += lines * _ROW + 0.38


def _scale(plane: Axes, panel: Panel, lines: int, tall: bool) -> None:
    if panel.axis is None:
        plane.set_axis_off()
        return
    ticks = dict(panel.axis.ticks)
    plane.set_xticks(list(ticks), list(ticks.values()))
    plane.set(xlim=(panel.axis.low, panel.axis.high), ylim=(lines, 0), yticks=[], axisbelow=True)
    plane.grid(axis="x", color=GRID, linewidth=0.8)
    plane.tick_params(length=0, labelsize=9, labelcolor=MUTED, labeltop=tall)
    plane.spines[:].set_visible(False)


def _stroke(mark: Mark, axis: Axis, y: float) -> Line2D:
    """A mark in the data's coordinates. Its thickness is the same however tall its row is."""
    ends = [axis.low + share * (axis.high - axis.low) for share in (mark.start, mark.end)]
    line = Line2D(ends, [y, y], color=mark.colour, alpha=mark.opacity)
    line.set(linewidth=THICKNESS, linestyle="-", marker="none")
    line.set(solid_capstyle="butt", clip_on=False, path_effects=[], snap=False)
    line.set_sketch_params(None)
    return line


def _width(text: str, size: float = 10, bold: bool = False) -> float:
    """In inches, with a little to spare for hinting."""
    return 1.04 * size * _EM * sum(_advance(each, 700 if bold else 400) for each in text)


def _fitted(text: str, width: float) -> str:
    most = len(text)
    while most > 3 and _width(shortened(text, most)) > width:
        most -= 1
    return shortened(text, most)


def _wrapped(text: str, size: float, bold: bool) -> Iterator[str]:
    line, used = "", 0.0
    for character in text:
        line, used = line + character, used + _width(character, size, bold)
        if used > _WIDTH - 2 * MARGIN:
            full, _, line = line.rpartition(" ") if " " in line else (line, "", "")
            used = _width(line, size, bold)
            yield full
    if line:
        yield line


def _drawable(text: str, weight: int) -> tuple[str, list[str]]:
    """The text, with characters that no installed font has spelled out, and the fonts it needs."""
    found = {character: _family(character, weight) for character in text}
    spelled = "".join(each if found[each] else code_point(each) for each in text)
    return spelled, list(dict.fromkeys([_BUNDLED_FONT, *filter(None, found.values())]))


@cache
def _advance(character: str, weight: int) -> float:
    """How wide a character is when drawn, in ems."""
    family = _family(character, weight)
    if family is None:
        return sum(_advance(each, weight) for each in code_point(character))
    font = get_font(findfont(FontProperties(family=[family], weight=weight)))
    font.set_size(100, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100


@cache
def _family(character: str, weight: int) -> str | None:
    having = (name for name in _families(weight) if ord(character) in _characters(name, weight))
    return next(having, None)


def _families(weight: int) -> Iterator[str]:
    yield _BUNDLED_FONT
    names = {
        font.name
        for font in fontManager.ttflist
        if font.style == "normal" and font.weight == weight
    }
    # The font of last resort has every character, as a box.
    yield from sorted(name for name in names if "lastresort" not in name.lower().replace(" ", ""))


@cache
def _characters(family: str, weight: int) -> frozenset[int]:
    try:
        path = findfont(FontProperties(family=[family], weight=weight), fallback_to_default=False)
        return frozenset(get_font(path).get_charmap())
    except (OSError, RuntimeError, ValueError):
        return frozenset()
