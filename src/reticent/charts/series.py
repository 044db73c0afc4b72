"""A statistic over time, as a band for each group, with the changes that stand out from noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from reticent.charts import text
from reticent.charts.marks import BAR, BIASED_BAR

MOST_GROUPS = 12
_WIDTH, _HEIGHT = 1000, 100


@dataclass(frozen=True)
class Series:
    """One column of a table that has its `_low`, `_high` and `_change`, where it has a range."""

    title: str
    frame: pl.DataFrame
    period: str
    keys: Sequence[str]
    column: str
    notes: Sequence[str]


@dataclass(frozen=True)
class Line:
    label: str
    newest: str
    changes: str
    top: str
    bottom: str
    drawing: str
    """SVG, which holds no user's text."""


@dataclass(frozen=True)
class SeriesLayout:
    title: str
    notes: Sequence[str]
    first: date
    last: date
    lines: Sequence[Line]


def series_layout(series: Series) -> SeriesLayout:
    """The groups that are largest on average are drawn, in the order of their keys."""
    frame, column = series.frame, series.column
    ends = [column + end if column + end in frame.columns else column for end in ("_low", "_high")]
    rows = pl.DataFrame(
        {
            "day": frame[series.period],
            **{
                n: frame[x].cast(float)
                for n, x in zip(("at", "low", "high"), (column, *ends), strict=True)
            },
            "change": frame.get_column(
                f"{column}_change", default=pl.repeat(0, frame.height, eager=True)
            ),
            **{f"key {at}": frame[key] for at, key in enumerate(series.keys)},
        }
    ).with_columns(all=0)
    by = [name for name in rows.columns if name.startswith(("key", "all"))]
    sizes = rows.group_by(by, maintain_order=True).agg(pl.col.at.abs().mean())
    shown = sizes.sort("at", descending=True, nulls_last=True, maintain_order=True).head(
        MOST_GROUPS
    )
    shown = shown.sort(by, nulls_last=True)
    groups = rows.join(shown, on=by, how="semi", nulls_equal=True).partition_by(by, as_dict=True)
    days = frame[series.period].unique().sort().to_list()
    is_whole = frame[column].dtype.is_integer()
    lines = [_line(key[:-1], groups[key], days, is_whole) for key in shown.select(by).rows()]
    more = (
        f"These are the {MOST_GROUPS} largest of {sizes.height:,} groups. The table has them all."
    )
    notes = [*map(text.visible, series.notes), *[more] * (sizes.height > MOST_GROUPS)]
    return SeriesLayout(text.visible(series.title), notes, days[0], days[-1], lines)


def _line(key: Sequence[object], rows: pl.DataFrame, days: Sequence[date], is_whole: bool) -> Line:
    label = ", ".join(map(text.label, key)) or "All"
    rows = rows.filter(pl.all_horizontal(pl.col("at", "low", "high").is_finite())).sort("day")
    if rows.is_empty():
        return Line(label, "Too noisy to show", "", "", "", "")
    at, low, high = (rows[name].to_numpy() for name in ("at", "low", "high"))
    least, most = text.outward(text.decimal(low.min()), text.decimal(high.max()), whole=is_whole)
    span = float(most - least) or 1
    places = np.searchsorted(np.array(days), rows["day"].to_list())
    left, right = places * _WIDTH / len(days), (places + 1) * _WIDTH / len(days)
    middle, bottom, top = (_HEIGHT * (1 - (x - float(least)) / span) for x in (at, low, high))
    changes = rows["change"].fill_null(0).to_numpy()

    def bars(kept: np.ndarray, colour: str) -> str:
        cells = list(
            zip(left[kept], right[kept], bottom[kept], top[kept], middle[kept], strict=True)
        )
        band = "".join(f"M{a:.1f} {y:.1f}H{b:.1f}V{z:.1f}H{a:.1f}z" for a, b, y, z, _ in cells)
        ticks = "".join(f"M{a:.1f} {y:.1f}H{b:.1f}" for a, b, _, _, y in cells)
        return (
            f'<path d="{band}" fill="{colour}" opacity="0.3"/><path d="{ticks}" stroke="{colour}" '
            'stroke-width="2" vector-effect="non-scaling-stroke"/>'
        )

    drawing = (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" aria-hidden="true">'
        f"{bars(changes == 0, BAR)}{bars(changes != 0, BIASED_BAR)}</svg>"
    )
    ends = text.outward(text.decimal(low[-1]), text.decimal(high[-1]), whole=is_whole)
    newest = f"{text.written_range(*ends)} on {rows['day'][-1]}"
    return Line(
        label,
        newest,
        _changes(rows["day"].to_list(), changes, at)
        if rows["change"].count()
        else "No two periods can be compared yet.",
        text.written(most),
        text.written(least),
        drawing,
    )


def _changes(days: Sequence[date], changes: np.ndarray, values: np.ndarray) -> str:
    """The largest are named."""
    marked = np.flatnonzero(changes)
    if not len(marked):
        return "No change can be told from the noise."
    named = np.sort(marked[np.argsort(-np.abs(values[marked] - values[marked - 1]))[:2]])
    found = [f"{'rose' if changes[i] > 0 else 'fell'} on {days[i]}" for i in named]
    if len({*changes[named]}) == 1:
        found[1:] = [each.partition(" ")[2] for each in found[1:]]
    others = f" These are the largest of {len(marked):,} marked changes."
    return f"It {text.listed(found)}.{others * (len(marked) > len(named))}"
