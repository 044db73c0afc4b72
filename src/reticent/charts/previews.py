"""A preview's errors against one setting, one panel a statistic."""

import math

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from reticent.charts.drawing import GRID, INK, MARGIN, MUTED, Sheet
from reticent.charts.preview_text import MEANING, NO_RELEASE, PARTS, number
from reticent.charts.text import heading, visible

_MOST_PANELS, _MOST_TICKS = 12, 9
# A part that is this many times below the least total no longer matters.
_DEPTH = 30
_LEFT, _HEIGHT = 1.25, 2.0
_SCALE = "Errors are on a logarithmic scale. A mark on its bottom edge is smaller still, or 0."
_SETTINGS = {
    "bounds": "the bounds",
    "max_rows": "the limit on a person's rows",
    "max_groups": "the limit on a person's groups",
    "norm": "the clipping norm",
}
# Each part has its own marker, so that none rests on colour alone.
_STYLES = {
    "error": ("#c3cad3", ""),
    "noise": ("#2563a0", "o"),
    "clamping": ("#b36200", "s"),
    "truncation": ("#2b7a4b", "^"),
    "dropped_keys": ("#8a4a9e", "D"),
}


def plot(swept: pl.DataFrame, title: str, source: str, private_keys: bool) -> Canvas:
    """Draw a sweep, whose first column is the setting. No global state is used or changed."""
    setting = swept.columns[0]
    words = _SETTINGS.get(setting, setting)
    swept = swept.unique([setting, "column"], maintain_order=True)
    panels = swept.partition_by("column")
    if setting != "bounds":
        panels = [panel.sort(setting) for panel in panels]
    sheet = Sheet()
    sheet.paragraph(visible(title) or f"Error against {words}", 14, bold=True)
    sheet.paragraph(f"{source} {NO_RELEASE}", colour=MUTED)
    for panel in panels[:_MOST_PANELS]:
        name = panel["column"][0]
        sheet.y += 0.12
        sheet.paragraph("Count" if name == "len" else heading(name), bold=True)
        if np.isfinite(total := panel["error"].to_numpy()).any() and np.nanmax(total) > 0:
            sheet.y += 0.22
            _errors(*_plane(sheet, panel.to_series(), words, _HEIGHT), panel)
        else:
            sheet.paragraph("These rows give no error that can be drawn.", colour=MUTED)
    if private_keys:
        sheet.y += 0.12
        sheet.paragraph("Share of keys dropped", bold=True)
        sheet.y += 0.08
        plane, x = _plane(sheet, panels[0].to_series(), words, 0.6 * _HEIGHT)
        _line(plane, x, panels[0]["share_dropped"], "dropped_keys")
        plane.set(ylim=(0, 1), yticks=[0, 0.5, 1])
        plane.yaxis.set_major_formatter(PercentFormatter(1))
    if len(panels) > _MOST_PANELS:
        left_out = f"The first {_MOST_PANELS} of {len(panels)} statistics are shown."
        sheet.paragraph(left_out, 9, colour=MUTED)
    for note in MEANING, _SCALE:
        sheet.paragraph(note, 9, colour=MUTED)
    return sheet.finished()


def _plane(sheet: Sheet, values: pl.Series, words: str, height: float) -> tuple[Axes, list[float]]:
    """Empty axes, and where the values lie along them. Bounds are in the order given."""
    plane = sheet.plane(_LEFT, height)
    sheet.y += height + (0.55 if values.dtype.is_nested() else 0.4)
    sheet.write(_LEFT + 3.6, sheet.y, words.removeprefix("the "), 9, color=MUTED, ha="center")
    sheet.y += MARGIN / 2
    if values.dtype.is_nested():
        x = [float(place) for place in range(len(values))]
        labels = [f"{number(low, 6)} to\n{number(high, 6)}" for low, high in values.to_list()]
    else:
        x, labels = values.to_list(), [number(value, 6) for value in values]
        plane.set_xscale("log")
    widest = max(len(line) for text in labels for line in text.splitlines())
    room = min(_MOST_TICKS, max(90 // (2 + widest), 1))
    step = math.ceil(len(x) / room)
    plane.set_xticks(x[::step], labels[::step])
    plane.xaxis.set_minor_locator(NullLocator())
    plane.set_axisbelow(True)
    plane.grid(color=GRID, linewidth=0.8)
    plane.tick_params(length=0, labelsize=9, labelcolor=MUTED, pad=6)
    plane.spines[:].set_visible(False)
    return plane, x


def _errors(plane: Axes, x: list[float], panel: pl.DataFrame) -> None:
    parts = [part for part in PARTS if (panel[part] > 0).any()]
    values = panel.select(parts).to_numpy()
    drawn = np.isfinite(values) & (values > 0)
    low = max(values[drawn].min(), values[drawn[:, 0], 0].min(initial=values[drawn].max()) / _DEPTH)
    low, high = low / 1.5, values[drawn].max() * 1.5
    plane.set(yscale="log", ylim=(low, high))
    for part in parts:
        _line(plane, x, panel[part].clip(lower_bound=low), part)
    plane.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    plane.yaxis.set_minor_locator(NullLocator())
    plane.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    plane.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=len(parts),
        frameon=False,
        borderaxespad=0.2,
        fontsize=9,
        labelcolor=INK,
    )


def _line(plane: Axes, x: list[float], y: pl.Series, part: str) -> None:
    """The total is a wide pale band, so that a part which makes up all of it still shows."""
    colour, marker = _STYLES[part]
    plane.plot(
        x,
        y.to_numpy(),
        label=PARTS[part],
        color=colour,
        marker=marker or "o",
        markersize=4.5 if marker else 8,
        linewidth=1.5 if marker else 8,
        linestyle="-",
        solid_capstyle="round",
        clip_on=False,
    )
