"""A lower bound on a mechanism's privacy loss, from many runs on neighbouring inputs."""

import secrets
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from reticent.auditing.events import Features, best_event, least_epsilon, least_rho, with_low_bits
from reticent.auditing.subjects import Neighbours, Subject, read_claim, read_neighbours, subject_of
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import InvalidInputError
from reticent.core.exact import positive_int, rational
from reticent.core.noise.entropy import seeded
from reticent.postprocess.tails import least_share

EVIDENCE = "Passing is evidence, not proof: other inputs, or rarer events, may break the claim."


@dataclass(frozen=True)
class Witness:
    """An event, and how often it happened on each of two neighbours."""

    neighbours: Neighbours
    event: str
    hits: tuple[int, int]
    runs: int

    def __str__(self) -> str:
        return (
            f'On {self.neighbours.name}, the event "{self.event}" happened {self.hits[0]:,} and '
            f"{self.hits[1]:,} times in {self.runs:,}."
        )


@dataclass(frozen=True, repr=False)
class Audit:
    """What `dp.audit` found: lower bounds on a mechanism's true privacy loss.

    Attributes:
        claim: The loss that was claimed.
        confidence: The chance that the bounds hold.
        epsilon: The true epsilon, at the claim's delta, is at least this.
        rho: The true rho is at least this.
        witness: The `neighbours` and the `event` that gave the bounds, with its `hits` on each
            input in `runs` runs.
    """

    claim: PrivacyLoss
    confidence: float
    epsilon: float
    rho: float
    witness: Witness

    @property
    def passed(self) -> bool:
        """Whether the lower bound is within the claim. That is evidence, not proof."""
        return (self.rho if self.claim.measure == "rho" else self.epsilon) <= self.claim.amount

    @property
    def verdict(self) -> str:
        """Either "no violation found" or "violation"."""
        return "no violation found" if self.passed else "violation"

    def __repr__(self) -> str:
        measure = self.claim.measure
        return (
            f"{self.verdict.capitalize()}. The claim is {self.claim}, and {measure} is at least "
            f"{getattr(self, measure):.3g} at {100 * self.confidence:.10g}% confidence.\n"
            f"{self.witness}" + f"\n{EVIDENCE}" * self.passed
        )


def audit(
    mechanism: object,
    neighbours: object,
    claim: PrivacyLoss | None = None,
    *,
    runs: int = 40_000,
    confidence: float = 0.99,
    seed: int | None = None,
) -> Audit:
    """Test a privacy claim by running a mechanism many times on made-up data, at no charge.

    Half of the runs on each input pick a pair and an event. The other half measure that one
    event, so the confidence holds however many were tried. Passing is evidence, not proof.

    Args:
        mechanism: A `Measurement`, a table query, or a function of the data, which may return a
            query.
        neighbours: A tuple of two inputs that differ by one person, or a list of such tuples, as
            from `dp.testing.neighbours`. With several tables, each input is a dict.
        claim: A `dp.loss_of(...)`. For a query, the default is what it would be charged.
        runs: How often to run on each input. Events much rarer than one in `runs` are not seen.
        confidence: The chance that the lower bounds of the result hold.
        seed: Makes the result repeatable.
    """
    half, level = positive_int(runs, "runs") // 2, float(rational(confidence, "confidence"))
    if not half or not 0.5 <= level < 1:
        raise InvalidInputError("An audit needs runs of 2 or more, and a confidence such as 0.99.")
    miss = (1 - level) / 2
    # Seeded noise is refused by a durable ledger, so no mechanism can reach one from here.
    with seeded(secrets.randbits(128) if seed is None else seed):
        pairs = [
            (pair, subject_of(mechanism, pair.first), subject_of(mechanism, pair.second))
            for pair in read_neighbours(neighbours)
        ]
        claimed, z = read_claim(claim, pairs[0][1]), max(3.5, -NormalDist().inv_cdf(miss))
        events = [best_event(_run(a, half), _run(b, half), half, claimed, z) for _, a, b in pairs]
        event, (pair, *sides) = max(zip(events, pairs, strict=True), key=lambda x: x[0].promise)
        observed = [_run(side, half) for side in sides]
    if all(name.startswith("raises") for side in observed for name in side) and (
        observed[0].keys() == observed[1].keys()
    ):
        raise InvalidInputError(
            f"The mechanism only ever {next(iter(observed[0]))}, so there is nothing to audit.\n"
            "Call it on one of the neighbours to see why."
        )
    first, second = (event.hits(side, half) for side in observed)
    more, fewer = (second, first) if event.swapped else (first, second)
    likely = np.array(least_share(more, half, miss))
    unlikely = np.array(1 - least_share(half - fewer, half, miss))
    epsilon, rho = (
        float(least(likely, unlikely, float(claimed.delta))) for least in (least_epsilon, least_rho)
    )
    return Audit(claimed, level, epsilon, rho, Witness(pair, event.words, (first, second), half))


def _run(subject: Subject, runs: int) -> Features:
    return with_low_bits(subject.observe(runs))
