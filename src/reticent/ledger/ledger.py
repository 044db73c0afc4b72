"""What the release path asks of a ledger."""

from dataclasses import dataclass
from typing import Protocol

from reticent.accounting.composition import covers, in_terms_of, subtract
from reticent.accounting.loss import PrivacyLoss
from reticent.base.errors import BudgetExceededError


@dataclass(frozen=True)
class Balance:
    total: PrivacyLoss
    spent: PrivacyLoss
    charges: int
    """How many releases have cost something."""

    @property
    def remaining(self) -> PrivacyLoss:
        return subtract(self.total, self.spent)

    def require(self, cost: PrivacyLoss) -> None:
        if not covers(self.remaining, cost):
            needed = in_terms_of(self.total, cost)
            raise BudgetExceededError(
                f"This release needs {needed}, but only {self.remaining} is left.\n"
                "Nothing was charged. Ask for no more than is left.",
                needed,
                self.remaining,
            )


class Ledger(Protocol):
    def balance(self) -> Balance: ...

    def charge(self, cost: PrivacyLoss) -> None:
        """Spend `cost` in one atomic step, or raise BudgetExceededError and change nothing."""
