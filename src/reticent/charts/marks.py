"""The marks that stand for a cell. Plots and pages both draw these, so they look the same."""

from dataclasses import dataclass

from reticent.charts.cells import Axis, Cell

THICKNESS = 11
BAR, BIASED_BAR = "#2563a0", "#b36200"
_TICK, _POINT = "#ffffff", "#55606e"
# As shares of the axis: a bar is never too thin to see, nor mostly hidden by its tick.
_THINNEST, _TICKED = 0.012, 0.08


@dataclass(frozen=True)
class Mark:
    """A level stroke. Its ends are shares of the axis, so it stretches to any width."""

    start: float
    end: float
    colour: str
    opacity: float = 1


def marks(cell: Cell, axis: Axis, colour: str = BAR) -> list[Mark]:
    """A cell that is too noisy has none."""
    if cell.estimate is None:
        return []
    estimate = axis.share(cell.estimate)
    if cell.span is None:
        return [_around(estimate, 1 / 120, _POINT if colour in (BAR, BIASED_BAR) else colour)]
    low, high = map(axis.share, cell.span)
    width = max(high - low, _THINNEST)
    bar = _around((low + high) / 2, width, colour)
    return [bar, _around(estimate, 1 / 250, _TICK, 0.4)] if width >= _TICKED else [bar]


def _around(middle: float, width: float, colour: str, opacity: float = 1) -> Mark:
    return Mark(middle - width / 2, middle + width / 2, colour, opacity)
