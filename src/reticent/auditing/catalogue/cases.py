"""One claim to test, and what testing it found."""

from dataclasses import dataclass

from reticent.auditing.replay import Replay, replay
from reticent.auditing.sampling import Audit, audit
from reticent.auditing.subjects import Neighbours
from reticent.core.accounting.loss import PrivacyLoss

CONFIDENCE = 1 - 1e-9


@dataclass(frozen=True)
class Case:
    name: str
    mechanism: object
    neighbours: list[Neighbours]
    claim: PrivacyLoss | None
    """None stands for what a table query is charged."""
    runs: int
    """On each neighbour, in a quick audit. With none, it is only replayed."""
    replayable: bool
    broken: bool = False
    replays: int = 1
    """A leak may show for some draws only, and each replay sees one set of them."""


@dataclass(frozen=True)
class Outcome:
    case: Case
    sampled: Audit | None
    replayed: Replay | None

    @property
    def claim(self) -> PrivacyLoss:
        return next(check.claim for check in (self.sampled, self.replayed) if check is not None)

    @property
    def witnesses(self) -> list[str]:
        """The report of each check that found a violation."""
        checks = self.sampled, self.replayed
        return [repr(check) for check in checks if check is not None and not check.passed]

    @property
    def as_expected(self) -> bool:
        return bool(self.witnesses) == self.case.broken

    @property
    def verdict(self) -> str:
        if self.case.broken:
            return "caught" if self.witnesses else "missed"
        return "violation" if self.witnesses else "no violation found"


def examine(case: Case, effort: int = 1, seed: int | None = None) -> Outcome:
    """Replay every pair, where that applies, and spend all the runs on the one that lost most."""
    pairs, replayed = case.neighbours, None
    if case.replayable:
        for turn in range(case.replays):
            own_seed = None if seed is None else seed + turn
            replayed = replay(case.mechanism, case.neighbours, case.claim, seed=own_seed)
            pairs = [replayed.worst]
            if not replayed.passed:
                break
    if not (runs := case.runs * effort):
        return Outcome(case, None, replayed)
    sampled = audit(case.mechanism, pairs, case.claim, runs=runs, confidence=CONFIDENCE, seed=seed)
    return Outcome(case, sampled, replayed)
