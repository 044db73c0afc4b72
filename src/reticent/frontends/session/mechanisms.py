"""A user's choice of noise, as the budget that brings it about."""

from dataclasses import replace
from decimal import ROUND_FLOOR, Context
from enum import Enum, auto
from fractions import Fraction

from reticent.accounting.loss import PrivacyLoss
from reticent.base.errors import InvalidInputError
from reticent.base.exact import sqrt_up
from reticent.release.calibration import LaplaceBudget


class Mechanism(Enum):
    """The noise of a count, sum, average, variance or deviation."""

    DEFAULT = auto()
    LAPLACE = auto()
    GAUSSIAN = auto()


CountMechanism = CountDistinctMechanism = SumMechanism = Mechanism
AverageMechanism = VarianceMechanism = StdevMechanism = Mechanism


def read_mechanism(choice: object) -> Mechanism:
    if isinstance(choice, Mechanism):
        return choice
    if isinstance(choice, str) and choice.upper() in Mechanism.__members__:
        return Mechanism[choice.upper()]
    raise InvalidInputError(
        f'There is no mechanism {choice!r}.\nUse "default", "laplace" or "gaussian".'
    )


def loss_for(mechanism: Mechanism, budget: PrivacyLoss) -> PrivacyLoss:
    """Rho buys Gaussian noise. The ledger converts what is charged."""
    if mechanism is Mechanism.GAUSSIAN and budget.measure == "epsilon":
        raise InvalidInputError(
            f"Gaussian noise cannot be paid for with {budget}.\n"
            "Use RhoZCDPBudget for the session and the query, or leave the mechanism out."
        )
    if mechanism is Mechanism.LAPLACE and budget.measure == "rho" and budget.amount:
        budget = replace(budget, measure="epsilon", amount=_root_down(2 * budget.amount))
    return LaplaceBudget(**vars(budget)) if mechanism is Mechanism.LAPLACE else budget


def _root_down(square: Fraction) -> Fraction:
    """The square root where it is rational, and otherwise its first twelve digits."""
    root = square / sqrt_up(square)
    if root**2 == square:
        return root
    return Fraction(Context(12, ROUND_FLOOR).divide(root.numerator, root.denominator))
