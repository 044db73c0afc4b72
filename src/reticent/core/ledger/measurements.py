"""The index of noisy measurements that later queries may draw on.

A measurement has a name, which says what was measured on which snapshot, and the entry that paid
for it. Its values are a stage of that entry. A claim is indexed with its charge, before its values
exist. Whoever needs it may then draw it, at the rho that was paid, and the first draw stands.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fractions import Fraction

from reticent.core.ledger.database import Execute, damaged, parsing
from reticent.core.ledger.state import checksum, matches, to_text

_NAMES_AT_ONCE = 500


@dataclass(frozen=True)
class Held:
    name: str
    variance: float = 0.0
    gaussian: bool = True
    rho: Fraction | None = None
    """What was paid for it, if it is a claim."""
    entry: int = 0
    reading: str = ""
    """Where the rows were sampled, which of its entry's samples it is of."""

    @property
    def terms(self) -> str:
        rho = None if self.rho is None else str(self.rho)
        return to_text([self.variance, self.gaussian, rho, *[self.reading] * bool(self.reading)])


@dataclass(frozen=True)
class Reuse:
    """What a release draws on besides its own noise, and what it adds to the index."""

    rests_on: tuple[int, ...] = ()
    claims: tuple[Held, ...] = ()
    names: tuple[str, ...] = ()
    """Those that its price depends on."""
    seen: frozenset[Held] = frozenset()
    """What was held under them when it was priced."""

    def __add__(self, other: "Reuse") -> "Reuse":
        rests_on = tuple(sorted({*self.rests_on, *other.rests_on}))
        claims, names = self.claims + other.claims, self.names + other.names
        return Reuse(rests_on, claims, names, self.seen | other.seen)

    def to_json(self) -> dict[str, object]:
        claims = checksum(*(part for each in self.claims for part in (each.name, each.terms)))
        return {"rests_on": list(self.rests_on), "claims": claims}


def index(execute: Execute, dataset: str, entry: int, measurements: Iterable[Held]) -> None:
    for each in measurements:
        row = dataset, each.name, entry, each.terms
        execute(
            "INSERT INTO reticent_measurements VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            *row,
            checksum(*map(str, row)),
        )


def look_up(execute: Execute, dataset: str, names: Collection[str]) -> list[Held]:
    """In the order of their entries."""
    wanted, found = sorted(set(names)), []
    for start in range(0, len(wanted), _NAMES_AT_ONCE):
        some = wanted[start : start + _NAMES_AT_ONCE]
        for name, entry, terms, digest in execute(
            "SELECT name, entry, terms, checksum FROM reticent_measurements"
            f" WHERE dataset = ? AND name IN ({', '.join('?' * len(some))})",
            *(dataset, *some),
        ).fetchall():
            if not matches(digest, dataset, name, str(entry), terms):
                raise damaged(f"a measurement of entry {entry} does not match its checksum")
            with parsing(f"a measurement of entry {entry}"):
                variance, gaussian, rho, *reading = json.loads(terms)
                found.append(Held(name, variance, gaussian, rho and Fraction(rho), entry, *reading))
    return sorted(found, key=lambda each: (each.entry, each.name))
