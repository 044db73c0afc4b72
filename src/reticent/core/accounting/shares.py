"""An (epsilon, delta) total that is kept in rho, and parts of it in the curator's own terms.

Sums of rho, and of the delta that thresholds spend, hold when each query is chosen after the last
(Whitehouse et al. 2023). So all releases together are within the rho and the delta that `kept`
gives, and that rho is within the total's epsilon at the rest of its delta.
"""

from dataclasses import dataclass, field
from fractions import Fraction

from reticent.core.accounting.conversions import epsilon_for, rho_for
from reticent.core.accounting.loss import GaussianTotal, PrivacyLoss

FOR_THRESHOLDS = Fraction(1, 5)
"""The part of delta that is set aside for choosing keys."""


def kept(total: PrivacyLoss) -> PrivacyLoss:
    """What a ledger adds charges up to."""
    if not isinstance(total, GaussianTotal):
        return plain(total)
    aside = total.delta * FOR_THRESHOLDS
    return PrivacyLoss("rho", rho_for(total.amount, total.delta - aside), aside)


def plain(loss: PrivacyLoss) -> PrivacyLoss:
    """Without what a `Share` or a `GaussianTotal` adds."""
    is_marked = isinstance(loss, Share | GaussianTotal)
    return PrivacyLoss(loss.measure, loss.amount, loss.delta) if is_marked else loss


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Share(PrivacyLoss):
    """A rho, and the delta of its thresholds, as part of a total. It equals that rho and delta."""

    total: PrivacyLoss
    whole: PrivacyLoss = field(repr=False)
    """What the total is kept as."""
    is_left: bool = False

    @property
    def share(self) -> Fraction:
        return self.amount / self.whole.amount

    @property
    def epsilon(self) -> Fraction:
        """That of this much alone or, of what is left, the total's less that of what is spent."""
        rho = self.whole.amount - self.amount if self.is_left else self.amount
        alone = min(epsilon_for(rho, self.total.delta - self.whole.delta), self.total.amount)
        alone = self.total.amount if rho == self.whole.amount else alone
        return self.total.amount - alone if self.is_left else alone

    @property
    def percent(self) -> str:
        """To three digits, or more where those would pass for all of it."""
        percent = 100 * float(self.share)
        return (
            f"{percent:,.0f}%"
            if percent >= 200
            else f"{percent:.{6 if 99.9 < percent < 101 else 3}g}%"
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PrivacyLoss) and plain(self) == plain(other)

    def __hash__(self) -> int:
        return hash(plain(self))

    def __str__(self) -> str:
        keys = f" ({float(self.delta):.3g} for keys)" * bool(self.delta)
        return f"{self.percent} of {plain(self.total)}{keys}"
