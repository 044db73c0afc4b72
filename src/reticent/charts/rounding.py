"""Whole numbers that add up to the rounded total of the values they stand for."""

import math
from collections.abc import Sequence

from reticent.charts.figures import Figure

Path = tuple[object, ...]

# Digits past this are floating-point error, which must not make two tables round differently.
_DIGITS = 6


def nearest(value: float) -> int:
    return round(round(value, _DIGITS))


def apportion(values: Sequence[float], total: int) -> list[int]:
    """Round each value down, then raise those with the largest remainders to reach the total.

    The total is their sum, rounded either way. Of equal remainders the first is raised.
    """
    wholes = [math.floor(round(value, _DIGITS)) for value in values]
    order = sorted(range(len(values)), key=lambda i: round(wholes[i] - values[i], _DIGITS))
    for index in order[: total - sum(wholes)]:
        wholes[index] += 1
    return wholes


def whole_counts(figure: Figure, column: str) -> list[int] | None:
    """Round the total, then the subtotals of the first key, and so on down to the cells.

    No number moves by 1 or more. None where a row has no value.
    """
    values = figure.frame[column].to_list()
    if not all(value is not None and math.isfinite(value) for value in values):
        return None
    keys = [figure.frame[key].to_list() for key in figure.keys]
    paths = [tuple(key[row] for key in keys) for row in range(len(values))]
    if figure.depth is None:
        return _of_cells(paths, values)
    depths = figure.frame[figure.depth].to_list()
    return _of_roll_up([path[:depth] for path, depth in zip(paths, depths, strict=True)], values)


def _of_cells(paths: Sequence[Path], values: Sequence[float]) -> list[int]:
    """A plain table is the last level of a roll-up whose subtotals are not shown."""
    above: dict[Path, list[float]] = {}
    for path, value in zip(paths, values, strict=True):
        for depth in range(len(path) + 1):
            above.setdefault(path[:depth], []).append(value)
    # Each row is a level of its own, since the keys that are shown may repeat.
    cells = [(*path, row) for row, path in enumerate(paths)]
    sums = map(math.fsum, above.values())
    return _of_roll_up([*cells, *above], [*values, *sums])[: len(values)]


def _of_roll_up(paths: Sequence[Path], values: Sequence[float]) -> list[int]:
    """Rows that do not make up their parent, as when some were filtered out, are rounded alone."""
    wholes = list(map(nearest, values))
    children: dict[Path, list[int]] = {}
    for row, path in enumerate(paths):
        if path:
            children.setdefault(path[:-1], []).append(row)
    for parent in sorted(range(len(paths)), key=lambda row: len(paths[row])):
        rows = children.get(paths[parent], [])
        parts = [values[row] for row in rows]
        if math.isclose(math.fsum(parts), values[parent], abs_tol=1e-3):
            for row, whole in zip(rows, apportion(parts, wholes[parent]), strict=True):
                wholes[row] = whole
    return wholes
