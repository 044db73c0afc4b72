"""Shares of a budget that are settled before the queries are."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction

from reticent.accounting.loss import PrivacyLoss
from reticent.base.errors import InvalidInputError
from reticent.base.exact import Number, listed, positive_int, rational


@dataclass(frozen=True)
class Allocation:
    """The fraction of the total for each release in turn. The last one repeats."""

    fractions: tuple[Fraction, ...]

    def share(self, total: PrivacyLoss, position: int) -> PrivacyLoss:
        fraction = self.fractions[min(position, len(self.fractions) - 1)]
        return replace(total, amount=total.amount * fraction, delta=total.delta * fraction)


def allocation_of(evenly_over: int | None, weights: Iterable[Number] | None) -> Allocation | None:
    if evenly_over is not None and weights is not None:
        raise InvalidInputError("Pass split_evenly_over or split_by_weights, not both.")
    if evenly_over is not None:
        return Allocation((Fraction(1, positive_int(evenly_over, "split_evenly_over")),))
    if weights is None:
        return None
    exact = [rational(w, "Each weight") for w in listed(weights)]
    if not exact or min(exact) <= 0:
        raise InvalidInputError(
            f"split_by_weights must list numbers above 0, such as [1, 1, 2], not {weights!r}."
        )
    return Allocation(tuple(weight / sum(exact) for weight in exact))
