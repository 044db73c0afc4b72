"""Giving two neighbours the same private keys, so that their noise can be held equal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from reticent.accounting.loss import PrivacyLoss
from reticent.auditing.subjects import Subject
from reticent.auditing.tables import TableRun, shown
from reticent.base.totals import Exact, Need
from reticent.engines.engine import Cells, Reading
from reticent.mechanisms.additive import Noise
from reticent.mechanisms.tails import Family


@dataclass(frozen=True)
class _Padded:
    """A reading whose first stage has the keys of both neighbours."""

    reading: Reading
    padded: Cells

    def cells(self, needs: Sequence[Need]) -> Cells:
        return self.padded

    def within(self, keys: pl.DataFrame) -> Reading:
        return self.reading.within(keys)

    def one_row_each(self) -> "_Padded":
        return self


def with_aligned_keys(
    sides: list[Subject], claim: PrivacyLoss
) -> tuple[list[Subject], np.ndarray | None, list[str]]:
    """Hold shared keys just above the threshold, and a key of one neighbour alone exactly at it."""
    runs = [side.table for side in sides if side.table and side.table.calibration.selection]
    if len(runs) < 2 or not (chosen := runs[0].calibration.selection):
        return sides, None, []
    selection, share = chosen
    noise, threshold = selection.calibrate(share)
    cells = [
        (r.reading.one_row_each() if selection.sampled else r.reading).cells([selection.total])
        for r in runs
    ]
    keys = pl.concat([each.keys for each in cells]).unique().sort(pl.all(), nulls_last=True)
    counts = [
        dict(zip(map(repr, c.keys.rows()), c.exact.totals[selection.total], strict=True))
        for c in cells
    ]
    sizes = [
        np.array([each.get(repr(row), 0) for row in keys.rows()], dtype=np.int64) for each in counts
    ]
    shared = (sizes[0] > 0) & (sizes[1] > 0)
    chance = max(
        sum(_passes(noise, threshold - size) for size in side[~shared & (side > 0)].tolist())
        for side in sizes
    )
    found = [f"A key of one neighbour alone is published with chance {chance:.3g}."] * (
        chance > claim.delta * (1 + 1e-6)
    )

    def padded(run: TableRun, side: np.ndarray) -> Subject:
        first = Cells(keys, Exact(keys.height, {selection.total: side}, {}))
        aligned = replace(run, reading=_Padded(run.reading, first))
        return Subject(lambda: shown(aligned.answer()), aligned)

    return (
        [padded(run, side) for run, side in zip(runs, sizes, strict=True)],
        threshold + shared,
        found,
    )


def _passes(noise: Noise, margin: int) -> float:
    """The chance that a draw is above the margin, summed from its law."""
    scale = noise.draw.scale
    if not scale:
        return float(margin < 0)
    reach = noise.limit if noise.limit is not None else abs(margin) + math.ceil(40 * scale)
    z = np.arange(-reach, reach + 1)
    mass = np.exp(
        -((z / scale) ** 2) / 2 if noise.family is Family.GAUSSIAN else -np.abs(z) / scale
    )
    return float(mass[z > margin].sum() / mass.sum())
