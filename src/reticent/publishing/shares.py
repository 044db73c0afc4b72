"""Dividing a plan's budget over its queries, one by one or as a whole."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from fractions import Fraction

from reticent.core.accounting.composition import covers, split, subtract
from reticent.core.accounting.gaussian import for_gaussian_noise, price
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.calibration import is_additive
from reticent.core.errors import BudgetExceededError, InvalidInputError
from reticent.core.release import is_paid
from reticent.frontends.context.query import Query, release_together
from reticent.postprocess.answers import errors, is_better
from reticent.postprocess.result import Release, jobs_for

ALPHA = 0.05


@dataclass(frozen=True)
class Claim:
    """A query with an accuracy to reach, or else a weight."""

    name: str
    query: Query
    weight: Fraction
    accuracy: float | None = None
    column: str | None = None
    group_size: int | None = None


@dataclass(frozen=True)
class Sharing:
    queries: list[Query]
    """Each with its share as its budget."""
    whole: PrivacyLoss | None = None
    """The cost of them all, where they were calibrated together. Their shares are then in rho."""

    def is_paid(self) -> bool:
        wanted = [part for query in self.queries for part in query._parts()[0]]
        return is_paid(self.queries[0]._curator, jobs_for(wanted), self.whole)

    def release(self, fresh: bool) -> list[Release]:
        """Charge for all the queries at once, or for none."""
        return release_together(self.queries, fresh, self.whole)


Naming = Callable[[str], AbstractContextManager[None]]


def share_plan(claims: Sequence[Claim], budget: PrivacyLoss, naming: Naming) -> Sharing:
    """Add up epsilons or, where a delta makes that better, treat the plan as one Gaussian release.

    The second is sound only because every query is fixed before any answer is seen.
    """
    keyed = []
    for claim in claims:
        with naming(claim.name):
            keyed.append(claim.query._rehearse()._shown.answer.sizes is not None)
    together = _together(claims, keyed, budget, naming)
    try:
        apart = Sharing(_divided(claims, keyed, budget, naming))
    except BudgetExceededError:
        if together is None:
            raise
        return together
    if together is None or together.whole is None:
        return apart
    if all(claim.accuracy is not None for claim in claims):
        spent = sum(query._rehearse().cost.amount for query in apart.queries)
        return together if together.whole.amount < spent else apart
    return together if is_better(_errors(together), _errors(apart)) else apart


def _together(
    claims: Sequence[Claim], keyed: Sequence[bool], budget: PrivacyLoss, naming: Naming
) -> Sharing | None:
    """Half of delta goes to thresholds, if there are any, and the rest buys the noise."""
    additive = all(is_additive(claim.query._statistics) for claim in claims)
    if (allowed := for_gaussian_noise(budget, additive, any(keyed))) is None:
        return None
    try:
        queries = _divided(claims, keyed, allowed, naming)
        spent = sum((query._rehearse().cost.amount for query in queries), Fraction(0))
    except (BudgetExceededError, InvalidInputError):
        return None
    if not spent:
        return None
    exact = price(replace(allowed, amount=spent), budget.delta - allowed.delta)
    least = Fraction(Context(6, ROUND_CEILING).divide(exact.numerator, exact.denominator))
    weighted = any(claim.accuracy is None for claim in claims) and spent == allowed.amount
    return Sharing(
        queries, budget if weighted else replace(budget, amount=min(least, budget.amount))
    )


def _divided(
    claims: Sequence[Claim], keyed: Sequence[bool], budget: PrivacyLoss, naming: Naming
) -> list[Query]:
    """Accuracy targets take what they need, and weights divide the rest.

    Delta goes in equal parts to the queries that choose their keys.
    """
    deltas = [budget.delta / sum(keyed) if needs else Fraction(0) for needs in keyed]
    left, shares = replace(budget, delta=Fraction(0)), {}
    for i, claim in enumerate(claims):
        if claim.accuracy is not None:
            with naming(claim.name):
                trial = replace(claim.query, _budget=replace(budget, delta=deltas[i]))
                cost = trial.cost_for(
                    claim.accuracy, ALPHA, claim.column, group_size=claim.group_size
                )
            shares[i] = replace(left, amount=cost.amount)
            if not covers(left, shares[i]):
                raise BudgetExceededError(
                    f'The accuracy of "{claim.name}" needs {shares[i]}, but the plan '
                    f"has only {left} left.\n"
                    "Nothing was charged. Allow a larger error, or give the plan more.",
                    shares[i],
                    left,
                )
            left = replace(left, amount=subtract(left, shares[i]).amount)
    weights = {i: claim.weight for i, claim in enumerate(claims) if i not in shares}
    shares |= dict(zip(weights, split(left, list(weights.values())), strict=True))
    return [
        replace(c.query, _budget=replace(shares[i], delta=deltas[i])) for i, c in enumerate(claims)
    ]


def _errors(sharing: Sharing) -> list[float]:
    return [each for query in sharing.queries for each in errors(query._rehearse()._shown.answer)]
