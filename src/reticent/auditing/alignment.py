"""Giving two neighbours the same private keys, so that their noise can be held equal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from reticent.auditing.subjects import Subject
from reticent.auditing.tables import TableRun, shown
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.engine import Cells, Reading
from reticent.core.mechanisms.partition_selection import WeightedSelection
from reticent.core.meter import Family, Noise
from reticent.core.totals import Exact, Need, Total


@dataclass(frozen=True)
class _Padded:
    """A reading whose rounds of choosing keys are given, and have the keys of both neighbours."""

    reading: Reading
    rounds: Sequence[Cells]

    def cells(self, needs: Sequence[Need]) -> Cells:
        return self.rounds[0]

    def within(self, keys: pl.DataFrame) -> Reading:
        if len(self.rounds) > 1 and keys.equals(self.rounds[1].keys):
            return replace(self, rounds=self.rounds[1:])
        return self.reading.within(keys)

    def one_row_each(self) -> "_Padded":
        return self


def with_aligned_keys(
    sides: list[Subject], claim: PrivacyLoss
) -> tuple[list[Subject], np.ndarray | None, list[str]]:
    """Hold shared keys just above the threshold, and a key of one neighbour alone exactly at it.

    With two rounds, every other shared key is left for the second, whose draws are free. There
    a key of one neighbour alone is emptied, once its chance has been counted.
    """
    runs = [side.table for side in sides if side.table and side.table.calibration.selection]
    if len(runs) < 2 or not (chosen := runs[0].calibration.selection):
        return sides, None, []
    selection, share = chosen
    spends = selection.rounds(share) if isinstance(selection, WeightedSelection) else [share]
    readings = [r.reading.one_row_each() if selection.sampled else r.reading for r in runs]
    found = [reading.cells([selection.total]) for reading in readings]
    keys = pl.concat([each.keys for each in found]).unique().sort(pl.all(), nulls_last=True)
    sizes = [_sizes(each, keys, selection.total) for each in found]
    shared = (sizes[0] > 0) & (sizes[1] > 0)
    passing = shared & (np.cumsum(shared) % len(spends) == 0)
    noise, threshold = selection.calibrate(spends[0])
    chances = [_chance(noise, threshold, side[~shared]) for side in sizes]
    rounds = [[Cells(keys, Exact(keys.height, {selection.total: side}, {}))] for side in sizes]
    for spend in spends[1:]:
        waiting, both = keys.filter(pl.Series(~passing)), shared[~passing]
        for i, reading in enumerate(readings):
            side = reading.within(waiting).cells([selection.total]).exact.totals[selection.total]
            chances[i] += _chance(*selection.calibrate(spend), side[~both])
            rounds[i].append(Cells(waiting, Exact(len(side), {selection.total: side * both}, {})))

    def padded(run: TableRun, given: list[Cells]) -> Subject:
        aligned = replace(run, reading=_Padded(run.reading, given))
        return Subject(lambda: shown(aligned.answer()), aligned)

    too_often = max(chances) > claim.delta * (1 + 1e-6)
    finding = f"A key of one neighbour alone is published with chance {max(chances):.3g}."
    return list(map(padded, runs, rounds)), threshold + passing, [finding] * too_often


def _sizes(found: Cells, keys: pl.DataFrame, total: Total) -> np.ndarray:
    known = dict(zip(map(repr, found.keys.rows()), found.exact.totals[total], strict=True))
    return np.array([known.get(repr(row), 0) for row in keys.rows()], dtype=np.int64)


def _chance(noise: Noise, threshold: int, sizes: np.ndarray) -> float:
    return sum(_passes(noise, threshold - size) for size in sizes[sizes > 0].tolist())


def _passes(noise: Noise, margin: int) -> float:
    """The chance that a draw is above the margin, summed from its law."""
    scale = noise.draw.scale
    if not scale:
        return float(margin < 0)
    if noise.family is Family.GAUSSIAN and scale > 10_000:
        return math.erfc(margin / scale / math.sqrt(2)) / 2
    reach = noise.limit if noise.limit is not None else abs(margin) + math.ceil(40 * scale)
    z = np.arange(-reach, reach + 1)
    mass = np.exp(
        -((z / scale) ** 2) / 2 if noise.family is Family.GAUSSIAN else -np.abs(z) / scale
    )
    return float(mass[z > margin].sum() / mass.sum())
