"""What has been spent, and so the most that any one person has lost."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

from reticent.accounting.composition import add, covers, in_terms_of, subtract
from reticent.accounting.loss import PrivacyLoss
from reticent.base.errors import BudgetExceededError

# Sums of unrelated fractions grow without end, so past this denominator they are rounded up.
_FINEST = 10**400


@dataclass(frozen=True)
class Balance:
    """A person is in the same `most_partitions` partitions for life.

    A release that reads other partitions alone is the same with them or without. So their
    loss is at most what whole-table releases spent, plus that many largest partition totals.
    """

    total: PrivacyLoss
    whole: PrivacyLoss
    partitions: Mapping[str, PrivacyLoss] = field(default_factory=dict)
    most_partitions: int = 1

    @property
    def spent(self) -> PrivacyLoss:
        return self._with_largest(self.whole, list(self.partitions.values()), self.most_partitions)

    @property
    def remaining(self) -> PrivacyLoss:
        """What a query on the whole table may still spend."""
        return subtract(self.total, self.spent)

    def remaining_in(self, partition: str) -> PrivacyLoss:
        others = [loss for name, loss in self.partitions.items() if name != partition]
        own = add(self.whole, self.partitions[partition])
        return subtract(self.total, self._with_largest(own, others, self.most_partitions - 1))

    def after(self, cost: PrivacyLoss, scope: tuple[str, ...] | None) -> "Balance":
        """Add a cost to each partition in `scope`, or with None to the whole table."""
        if scope is None:
            return replace(self, whole=_add(self.whole, cost))
        charged = {name: _add(self.partitions[name], cost) for name in scope}
        return replace(self, partitions={**self.partitions, **charged})

    def place(self, cost: PrivacyLoss, reads: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """Where to charge a release that reads these partitions. An overspend is refused.

        One person may be in several of them, and then one charge to the whole table can be less.
        """
        known = reads is not None and set(reads) <= self.partitions.keys()
        options = {scope: self.after(cost, scope).spent for scope in [reads] * known + [None]}
        if affordable := [scope for scope, spent in options.items() if covers(self.total, spent)]:
            return min(affordable, key=lambda scope: options[scope].amount)
        needed, left = in_terms_of(self.total, cost), self.remaining
        if known and reads and min(len(reads), self.most_partitions) == 1:
            left = min(map(self.remaining_in, reads), key=lambda loss: (loss.amount, loss.delta))
        raise BudgetExceededError(
            f"This release needs {needed}, but only {left} is left.\n"
            "Nothing was charged. Ask for no more than is left.",
            needed,
            left,
        )

    @staticmethod
    def _with_largest(base: PrivacyLoss, losses: list[PrivacyLoss], count: int) -> PrivacyLoss:
        return PrivacyLoss(
            base.measure,
            base.amount + sum(sorted((loss.amount for loss in losses), reverse=True)[:count]),
            base.delta + sum(sorted((loss.delta for loss in losses), reverse=True)[:count]),
            base.unlimited or any(loss.unlimited for loss in losses),
        )


def _add(spent: PrivacyLoss, cost: PrivacyLoss) -> PrivacyLoss:
    def bounded(value: Fraction) -> Fraction:
        fits = value.denominator <= _FINEST
        return value if fits else Fraction(math.ceil(value * _FINEST), _FINEST)

    exact = add(spent, cost)
    return replace(exact, amount=bounded(exact.amount), delta=bounded(exact.delta))
