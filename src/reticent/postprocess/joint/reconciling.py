"""From noisy tables and residuals to tables that agree, by least squares.

Residuals are orthogonal, and a whole table's noise is independent between them. So each is
estimated by itself, from all that measured it, in proportion to their precisions.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from reticent.core.exact import Floats
from reticent.core.mechanisms.measurement import Measurement
from reticent.core.mechanisms.residuals import Axes
from reticent.postprocess.joint.covariance import subsets

ByAxes: TypeAlias = dict[Axes, Floats]

_EXACT = 1e-150
"""The variance of what has no noise."""
# Each round draws the tables towards their floored copies this much harder than the last.
_GROWTH = 1.04
_MOST_ROUNDS = 400


def closure(tables: Iterable[Axes]) -> list[Axes]:
    """Every subset of every table's axes, the smaller first."""
    return sorted({each for axes in set(tables) for each in subsets(axes)}, key=_by_size)


def _by_size(axes: Axes) -> tuple[int, Axes]:
    return len(axes), axes


def estimate(
    measurements: Sequence[Measurement], wanted: Sequence[Axes], sizes: Sequence[int]
) -> tuple[ByAxes, dict[Axes, float]]:
    """The `wanted` residuals, and the variance of each. A rehearsal gives zeros."""
    sums = {axes: np.zeros([sizes[i] for i in axes]) for axes in wanted}
    precisions = dict.fromkeys(wanted, 0.0)
    for each in measurements:
        axes, step = tuple(each.terms["axes"]), each.terms["step"]
        table = each.vectors[0] * step if each.vectors else None
        if table is not None:
            table = np.outer(table, [-0.5, 0.5]) if each.mechanism == "signed" else table
            table = table.reshape([sizes[i] for i in axes])
        variance = (each.draw.deviation * step) ** 2
        parts = [axes] if each.mechanism == "residual" else subsets(axes)
        if each.mechanism == "signed":
            parts, variance = parts[1::2], variance / 2
        for part in parts:
            if part in sums:
                precision = 1 / max(variance * _spread(axes, part, sizes), _EXACT)
                precisions[part] += precision
                if table is not None:
                    sums[part] += precision * _residual(table, axes, part)
    residuals = {axes: sums[axes] / precisions[axes] for axes in wanted}
    return residuals, {s: 1 / p if p < 1e-10 / _EXACT else 0.0 for s, p in precisions.items()}


def tables_of(residuals: ByAxes) -> ByAxes:
    """The table on each set of axes. Their sums agree to the last bit, in any order.

    Cells are multiples of one power of two, and the last along each axis takes up the rounding.
    """
    largest = max(float(np.abs(table).sum()) for table in _tables(residuals).values())
    unit = 2.0 ** max(-24, math.frexp(largest)[1] - 48)
    return _tables(residuals, unit)


def _tables(residuals: ByAxes, unit: float | None = None) -> ByAxes:
    tables: ByAxes = {}
    for axes, residual in residuals.items():
        table = np.array(residual)
        margins = [tables[axes[:i] + axes[i + 1 :]] for i in range(len(axes))]
        for i, margin in enumerate(margins):
            table += np.expand_dims(margin - table.sum(i), i) / table.shape[i]
        if unit:
            table = np.asarray(np.rint(table / unit) * unit)
            for i, margin in enumerate(margins):
                np.moveaxis(table, i, 0)[-1] += margin - table.sum(i)
        tables[axes] = table + 0.0
    return tables


def without_negatives(
    residuals: ByAxes,
    variances: Mapping[Axes, float],
    asked: Collection[Axes],
    sizes: Sequence[int],
) -> ByAxes:
    """The nearest tables that agree and have no negative cell, by the mean error of those `asked`.

    After Mullins et al. (2024), by alternating directions. The total is kept. Cells are held a
    little above 0, so that the rounds end, and any shortfall is made up from an even table.
    """
    tables = tables_of(residuals)
    inner = {axes[:i] + axes[i + 1 :] for axes in residuals for i in range(len(axes))}
    widest = [axes for axes in residuals if axes not in inner]
    if all(tables[axes].min() >= 0 for axes in widest):
        return tables
    total = float(residuals[()])
    if total <= 0:
        return {axes: np.zeros_like(table) for axes, table in tables.items()}
    floor = {
        axes: min(math.sqrt(variances[axes]) / 500 + 1e-6, total / tables[axes].size / 20)
        for axes in widest
    }
    worth = dict.fromkeys(residuals, 0.0)
    for axes in asked:
        for part in subsets(axes):
            worth[part] += 1 / (tables[axes].size * _spread(axes, part, sizes))
    pull = {
        (axes, part): worth[axes] / _spread(axes, part, sizes)
        for axes in widest
        for part in subsets(axes)[1:]
    }
    held = {axes: np.maximum(tables[axes], floor[axes]) for axes in widest}
    duals = {axes: np.zeros_like(table) for axes, table in held.items()}
    fitted = residuals
    for turn in range(_MOST_ROUNDS):
        weights, sums = dict(worth), {part: x * worth[part] for part, x in residuals.items()}
        aims = {axes: held[axes] - duals[axes] for axes in widest}
        for (axes, part), strength in pull.items():
            weights[part] += strength * _GROWTH**turn
            sums[part] += strength * _GROWTH**turn * _residual(aims[axes], axes, part)
        fitted = {part: sums[part] / weights[part] for part in residuals}
        tables = _tables(fitted)
        for axes in widest:
            relaxed = 1.7 * tables[axes] - 0.7 * held[axes] + duals[axes]
            held[axes] = np.maximum(relaxed, floor[axes])
            duals[axes] = (relaxed - held[axes]) / _GROWTH
        if turn > 30 and all(tables[axes].min() >= floor[axes] / 4 for axes in widest):
            break
    kept = min(
        (even - floor[axes] / 4) / (even - min(float(tables[axes].min()), floor[axes] / 4))
        for axes in widest
        for even in [total / tables[axes].size]
    )
    shrunk = {part: residual * (kept if part else 1) for part, residual in fitted.items()}
    return {axes: np.maximum(table, 0) for axes, table in tables_of(shrunk).items()}


def _residual(table: Floats, axes: Axes, part: Axes) -> Floats:
    """Of the table summed down to `part` of its axes."""
    table = table.sum(tuple(place for place, i in enumerate(axes) if i not in part))
    for place, n in enumerate(table.shape):
        table = table - table.sum(place, keepdims=True) / n
    return np.asarray(table)


def _spread(axes: Axes, part: Axes, sizes: Sequence[int]) -> int:
    return math.prod(sizes[i] for i in axes if i not in part)
