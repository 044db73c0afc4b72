"""Checking a whole query in one run on each neighbour, after Cebere et al. (2026)."""

import math
import secrets
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from reticent.auditing.events import require_not_a_ledger
from reticent.auditing.sampling import EVIDENCE
from reticent.auditing.subjects import (
    Neighbours,
    Subject,
    TableRun,
    read_claim,
    read_neighbours,
    shown,
    subject_of,
)
from reticent.auditing.tape import Tape, Use, recording
from reticent.core.accounting.gaussian import ExactShare, price
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.engine import Cells, Reading
from reticent.core.errors import InvalidInputError
from reticent.core.mechanisms.partition_selection import WeightedSelection
from reticent.core.meter import Family, Noise
from reticent.core.noise.entropy import seeded
from reticent.core.totals import Exact, Need, Total
from reticent.postprocess.result import Release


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


# Checking a whole query in one run on each neighbour, after Cebere et al. (2026).
# With every noisy output held equal, nothing else that is shown may differ, and the true
# distance at each use of noise gives the true loss.

_NO_ERROR = "none"


@dataclass(frozen=True, repr=False)
class Replay:
    """What `dp.replay` found.

    Attributes:
        claim: The loss that was claimed.
        loss: The largest true loss on any pair, in the claim's measure.
        worst: The pair with that loss.
        findings: A sentence for each way in which the claim was broken.
    """

    claim: PrivacyLoss
    loss: float
    worst: Neighbours
    findings: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """Whether there are no findings. That is evidence, not proof."""
        return not self.findings

    def __repr__(self) -> str:
        if self.findings:
            return "\n".join([f"Violation of the claim of {self.claim}.", *self.findings])
        lost = f"The claim is {self.claim}, and these pairs lose {self.loss:.3g}."
        return f"No violation found. {lost}\n{EVIDENCE}"


def replay(
    mechanism: object,
    neighbours: object,
    claim: PrivacyLoss | None = None,
    *,
    seed: int | None = None,
) -> Replay:
    """Test a privacy claim with one run on each of two made-up inputs, at no charge.

    The second run is given the noisy outputs of the first. Any output that still differs is a
    finding, as is a noise step whose inputs are further apart than it declared.

    All of the noise must come from a table query, or from the additive and selection steps of
    `dp.m`. For other mechanisms use `dp.audit`, which takes the same arguments.
    """
    findings: list[str] = []
    losses: list[tuple[float, Neighbours]] = []
    errors: set[str] = set()
    seed = secrets.randbits(128) if seed is None else seed
    for pair in read_neighbours(neighbours):
        with seeded(seed):
            sides = [subject_of(mechanism, data) for data in pair[:2]]
        claimed = read_claim(claim, sides[0])
        sides, held, found = with_aligned_keys(sides, claimed)
        first = Tape(first_output=held)
        second = Tape(first)
        outcomes = [
            _outcome(side, tape, seed) for side, tape in zip(sides, (first, second), strict=True)
        ]
        errors |= {error for _, error, _ in outcomes}
        leaks = [
            f"{what} differ with the noise held equal: {a[:200]}, and {b[:200]}."
            for what, a, b in zip(
                ("The outputs", "The errors", "The warnings"), *outcomes, strict=True
            )
            if a != b
        ]
        steps = [list(map(_step, tape.uses)) for tape in (first, second)]
        if steps[0] != steps[1]:
            leaks.append(f"The steps or their parameters differ: {steps[0]}, and {steps[1]}.")
        # What differs with the noise held equal is hidden by no noise.
        loss = math.inf if leaks else _loss(first.uses, second.uses, claimed, found)
        losses.append((loss, pair))
        findings += [f"On {pair.name}: {finding}" for finding in found + leaks]
    if not findings and _NO_ERROR not in errors:
        raise InvalidInputError(
            f"The mechanism only ever raises {min(errors)}, so there is nothing to replay.\n"
            "Call it on one of the neighbours to see why."
        )
    return Replay(claimed, *max(losses, key=lambda each: each[0]), tuple(findings))


def _outcome(side: Subject, tape: Tape, seed: int) -> tuple[str, str, str]:
    output: Any = None
    failure = ""
    with seeded(seed), recording(tape), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            output = side.once()
        except Exception as error:
            require_not_a_ledger(error)
            failure = repr(error)
    output = output.intervals() if isinstance(output, Release) else output
    if isinstance(output, pl.DataFrame):
        output = output.schema, output.rows()
    output = output.tolist() if isinstance(output, np.ndarray) else output
    return repr(output), failure or _NO_ERROR, repr([str(warning.message) for warning in caught])


def _step(use: Use) -> str:
    # A selection's scale is in the units of its scores, so it is compared through its loss.
    noise = "" if isinstance(use.source, Fraction) else f" with {use.source}"
    if use.search is not None:
        noise = f", among the tickets {use.values.tolist()}"
    return f"{use.kind} on {use.values.shape} values{noise}"


def _loss(
    first: Sequence[Use], second: Sequence[Use], claim: PrivacyLoss, found: list[str]
) -> float:
    """Add up the true loss. Uses that share one noise object share one declared distance."""
    epsilons: list[Fraction] = []
    ranges: list[Fraction] = []
    rho, smoothed = Fraction(0), True
    gaps: dict[int, list[Fraction]] = {}
    for a, b in zip(first, second, strict=True):
        if not isinstance(a.source, Fraction):
            gaps.setdefault(id(a.source), []).extend(_gaps(a.values, b.values, 1, 1))
            continue
        for row in range(len(a.values)):
            moves = list(_gaps(*_penalties(a, b, row), a.source, b.source))
            spread = max(moves) - min(moves)
            (ranges if a.kind == "exponential_mechanism" else epsilons).append(spread)
    for noise in {id(use.source): use.source for use in first if id(use.source) in gaps}.values():
        gaussian = noise.family is Family.GAUSSIAN
        distance = sum((abs(gap) ** (1 + gaussian) for gap in gaps[id(noise)]), Fraction(0))
        own = isinstance(noise, Noise)
        parameter = noise.parameter if own else noise.scale ** (1 + gaussian)
        if own and distance > noise.distance:
            norm = "squared L2" if gaussian else "L1"
            found.append(f"The {norm} distance is {distance}, but {noise.distance} was declared.")
        if distance and not parameter:
            found.append("A value that differs gets no noise.")
            return math.inf
        if distance and gaussian:
            rho += distance / (parameter - (noise.smoothing if own else 0)) / 2
            smoothed &= own and noise.smoothing > 0
        elif distance:
            epsilons += [abs(gap) / parameter for gap in gaps[id(noise)]]
    # Each draw is a mechanism of its own, so each epsilon is converted before they are added.
    whole = rho + sum(e**2 / 2 for e in epsilons) + sum(spread**2 / 8 for spread in ranges)
    loss: Fraction | float = whole
    if claim.measure == "epsilon":
        pure, unbounded = [*epsilons, *ranges], rho and not claim.delta
        spent = (ExactShare if smoothed and not pure else PrivacyLoss)("rho", rho)
        loss = math.inf if unbounded else sum(pure) + price(spent, claim.delta)
        if claim.delta and pure:
            loss = min(loss, price(PrivacyLoss("rho", whole), claim.delta))
    if loss > claim.amount * (1 + Fraction(1, 10**9)):
        found.append(f"The noise hides these inputs only to {claim.measure}={float(loss):.4g}.")
    return float(loss)


def _penalties(a: Use, b: Use, row: int) -> tuple[np.ndarray, np.ndarray]:
    """One selection on each side. Two searches differ most, and least, at a corner of either."""
    if a.search is None or b.search is None:
        return a.values[row], b.values[row]
    tickets = np.union1d(a.search.corners(row), b.search.corners(row))
    rows = np.full(len(tickets), row)
    return a.search.penalties(rows, tickets), b.search.penalties(rows, tickets)


def _gaps(
    a: np.ndarray, b: np.ndarray, scale_a: Fraction | int, scale_b: Fraction | int
) -> Iterator[Fraction]:
    for x, y in zip(*(np.nan_to_num(values).ravel().tolist() for values in (a, b)), strict=True):
        yield Fraction(x) / scale_a - Fraction(y) / scale_b
