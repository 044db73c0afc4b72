"""Shares of a budget that are settled before the queries are."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction

from reticent.accounting.loss import PrivacyLoss
from reticent.base.errors import InvalidInputError
from reticent.base.exact import Number, listed, positive_int, rational


@dataclass(frozen=True)
class Allocation:
    """The fraction of the total for each release in turn. Later ones shrink by `ratio`."""

    fractions: tuple[Fraction, ...]
    ratio: Fraction = Fraction(1)

    def share(self, total: PrivacyLoss, position: int) -> PrivacyLoss:
        listed_position = min(position, len(self.fractions) - 1)
        fraction = self.fractions[listed_position] * self.ratio ** (position - listed_position)
        if fraction.denominator > 10**40:
            # Powers grow long. Thirty digits, rounded down, are enough.
            unit = 10 ** (30 + (fraction.denominator // fraction.numerator).bit_length() // 3)
            fraction = Fraction(int(fraction * unit), unit)
        return replace(total, amount=total.amount * fraction, delta=total.delta * fraction)

    def __str__(self) -> str:
        return f"{', '.join(map(str, self.fractions))}, then times {self.ratio}"


def allocation_of(
    evenly_over: int | None, weights: Iterable[Number] | None, ratio: Number | None
) -> Allocation | None:
    if sum(policy is not None for policy in (evenly_over, weights, ratio)) > 1:
        raise InvalidInputError(
            "A budget is split in one way.\nPass only one of split_evenly_over, "
            "split_by_weights and split_geometrically."
        )
    if evenly_over is not None:
        return Allocation((Fraction(1, positive_int(evenly_over, "split_evenly_over")),))
    if ratio is not None:
        shrink = rational(ratio, "split_geometrically")
        if not 0 < shrink < 1:
            raise InvalidInputError(
                f"split_geometrically must be between 0 and 1, not {ratio}.\n"
                "With 0.9, the first release takes a tenth, and each later one 0.9 of the last."
            )
        return Allocation((1 - shrink,), shrink)
    if weights is None:
        return None
    exact = [rational(weight, "Each weight") for weight in listed(weights)]
    if not exact or min(exact) <= 0:
        raise InvalidInputError(
            f"split_by_weights must list numbers above 0, such as [1, 1, 2], not {weights!r}."
        )
    return Allocation(tuple(weight / sum(exact) for weight in exact))
