import math
from fractions import Fraction

import pytest

import reticent as dp
from reticent import ApproxDPBudget, PureDPBudget, RhoZCDPBudget


def test_arithmetic_is_exact():
    assert PureDPBudget(0.1) + PureDPBudget(0.2) == PureDPBudget(0.3)
    assert PureDPBudget(1) / 3 * 3 == 2 * PureDPBudget(0.5) == PureDPBudget(1)
    assert (RhoZCDPBudget(0.7) - RhoZCDPBudget(0.4)).value == Fraction(3, 10)
    assert (ApproxDPBudget(1, 1e-6) / 4).value == (Fraction(1, 4), Fraction(1, 4_000_000))


def test_pure_and_approximate_budgets_combine():
    assert PureDPBudget(1) + ApproxDPBudget(1, 0.25) == ApproxDPBudget(2, 0.25)
    assert ApproxDPBudget(2, 0.25) - PureDPBudget(1) == ApproxDPBudget(1, 0.25)
    assert len({PureDPBudget(1), PureDPBudget(1.0), ApproxDPBudget(1, 0), RhoZCDPBudget(1)}) == 3


def test_properties_are_plain_numbers():
    assert repr(PureDPBudget(2.0)) == "PureDPBudget(epsilon=2)"
    assert repr(ApproxDPBudget(0.3, 1e-7)) == "ApproxDPBudget(epsilon=0.3, delta=1e-07)"
    assert RhoZCDPBudget(Fraction(1, 4)).rho == 0.25


def test_a_budget_rebuilt_from_its_float_is_never_larger():
    budget = PureDPBudget(Fraction(1, 3) - Fraction(1, 10**30))
    assert PureDPBudget(budget.epsilon).value <= budget.value


def test_infinite_budgets():
    assert PureDPBudget(math.inf) == PureDPBudget.inf() - PureDPBudget(1) == PureDPBudget.inf() / 2
    assert ApproxDPBudget(1, 1) == ApproxDPBudget(math.inf, 0.1) == ApproxDPBudget(1, 0.5) * 2
    assert (RhoZCDPBudget(1) + RhoZCDPBudget.inf()).rho == math.inf
    assert RhoZCDPBudget.inf().is_infinite
    assert not RhoZCDPBudget(10**9).is_infinite


@pytest.mark.parametrize(
    "make",
    [
        lambda: PureDPBudget(-1),
        lambda: PureDPBudget(math.nan),
        lambda: PureDPBudget(-math.inf),
        lambda: PureDPBudget("1"),
        lambda: ApproxDPBudget(1, 1.5),
        lambda: PureDPBudget(1) - PureDPBudget(2),
        lambda: PureDPBudget(1) - PureDPBudget.inf(),
        lambda: PureDPBudget(1) + RhoZCDPBudget(1),
        lambda: PureDPBudget(1) + 1,
        lambda: PureDPBudget(1) / 0,
        lambda: PureDPBudget(1) * -1,
        lambda: PureDPBudget.inf() * 0,
    ],
)
def test_bad_budgets(make):
    with pytest.raises(dp.ReticentError):
        make()
