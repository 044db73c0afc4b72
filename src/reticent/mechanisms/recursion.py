"""Several quantiles by splitting the rows (Kaplan, Schnapp and Stemmer 2022).

The middle quantile is found first and cuts the rows in two. The others are sought on their own
side of the cut, so a row pays only for the searches on its path down the tree.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

_SHARE_STEPS = 256


@dataclass(frozen=True)
class Split:
    """The search for `rank`, among the rows between the cuts at two other ranks or the ends."""

    rank: Fraction
    low: Fraction | None
    high: Fraction | None
    share: Fraction
    """Its part of the budget. Along any path from the root, these add up to 1."""
    cuts: bool
    """Whether later searches start from it."""

    @property
    def relative(self) -> Fraction:
        """Its rank among those rows."""
        return _relative(self.rank, self.low, self.high)

    def inherited(self, errors: dict[Fraction | None, float]) -> float:
        """How far its target is out, if the cuts on either side are out by these errors."""
        low, high = errors.get(self.low, 0), errors.get(self.high, 0)
        return float(1 - self.relative) * low + float(self.relative) * high


@dataclass(frozen=True)
class _Tree:
    rank: Fraction
    sides: tuple["_Tree | None", "_Tree | None"]
    own: float
    """The part of this subtree's budget that its root takes."""
    variance: float


@lru_cache(maxsize=64)
def plan(ranks: tuple[Fraction, ...], zcdp: bool) -> tuple[tuple[Split, ...], float]:
    """The searches for these rising ranks, parents first, and the sum of their variances.

    That is in units where a lone search that a row moves by 1 has variance 1.
    """
    tree = _grow(ranks, None, None, 1 if zcdp else 2)
    assert tree is not None
    return tuple(_walk(tree, None, None, Fraction(1))), tree.variance


def _relative(rank: Fraction, low: Fraction | None, high: Fraction | None) -> Fraction:
    start, stop = low or 0, 1 if high is None else high
    return (rank - start) / (stop - start)


def _grow(
    ranks: tuple[Fraction, ...], low: Fraction | None, high: Fraction | None, power: int
) -> _Tree | None:
    """Variances go as budget^-power, so a sum a/x^power + b/(1 - x)^power is to be least."""
    if not ranks:
        return None
    middles = {(len(ranks) - 1) // 2, len(ranks) // 2}
    at = min(sorted(middles), key=lambda i: abs(2 * _relative(ranks[i], low, high) - 1))
    rank, relative = ranks[at], _relative(ranks[at], low, high)
    sides = _grow(ranks[:at], low, rank, power), _grow(ranks[at + 1 :], rank, high, power)
    # An error in the cut reaches each rank beside it, fading towards the next cut.
    felt = 1 + sum(_relative(other, low, rank) ** 2 for other in ranks[:at])
    felt += sum((1 - _relative(other, rank, high)) ** 2 for other in ranks[at + 1 :])
    here = float(felt * max(relative, 1 - relative) ** 2) ** (1 / (power + 1))
    later = sum(side.variance for side in sides if side) ** (1 / (power + 1))
    return _Tree(rank, sides, here / (here + later), (here + later) ** (power + 1))


def _walk(
    tree: _Tree | None, low: Fraction | None, high: Fraction | None, left: Fraction
) -> Iterator[Split]:
    if tree is None:
        return
    cuts = any(tree.sides)
    steps = min(max(round(tree.own * _SHARE_STEPS), 1), _SHARE_STEPS - cuts)
    share = left * Fraction(steps, _SHARE_STEPS)
    yield Split(tree.rank, low, high, share, cuts)
    yield from _walk(tree.sides[0], low, tree.rank, left - share)
    yield from _walk(tree.sides[1], tree.rank, high, left - share)
