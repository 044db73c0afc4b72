"""What a query is to reach, and the way to it that a front end has chosen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import polars as pl

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.plan.tables import Aggregate
from reticent.core.release import Job, Receipt
from reticent.core.stability.queries import analyse
from reticent.frontends.workloads.members import Asked
from reticent.postprocess import forecast
from reticent.postprocess.joint.strategy import ALPHA
from reticent.postprocess.result import Release

# Until its price is known, a query that chooses its keys is given this part of the total delta.
_TRIAL_DELTA = Fraction(1, 100)


@dataclass(frozen=True)
class Aim:
    """An error to stay within, with 95% confidence: in one `column`, or else in every one."""

    accuracy: float
    column: str | None = None
    group_size: int | None = None
    delta: Fraction | None = None
    """Without one, a query that chooses its keys takes the same share of delta as of the rest."""

    def columns(self, query: Aggregate) -> list[str]:
        return [self.column] if self.column is not None else [s.name for s in query.statistics]

    def of(self, asked: Asked) -> Asked:
        return replace(
            asked, accuracy=self.accuracy, column=self.column, group_size=self.group_size
        )

    def like(self, curator: Curator) -> PrivacyLoss:
        """A loss in the total's measure, with the delta that was given."""
        total = curator.account.balance().total
        return replace(total, delta=self.delta or Fraction(0), unlimited=False)

    def cost(self, curator: Curator, query: Aggregate, like: PrivacyLoss) -> PrivacyLoss:
        """The least loss that reaches it with nothing stored, in the measure of `like`."""
        names: list[str | None] = [*self.columns(query)] or [None]
        costs = [
            forecast.cost_for(curator, query, like, self.accuracy, ALPHA, name, self.group_size)
            for name in names
        ]
        return max(costs, key=lambda cost: cost.amount)

    def budget(self, curator: Curator, query: Aggregate) -> PrivacyLoss:
        like, total = self.like(curator), curator.account.balance().total
        is_listed = not query.by or analyse(query, curator.catalog).keys.table is not None
        if self.delta is None and not is_listed:
            trial = self.cost(curator, query, replace(like, delta=total.delta * _TRIAL_DELTA))
            part = min(trial.amount / (total.amount or 1), Fraction(1))
            like = replace(like, delta=total.delta * part)
        return self.cost(curator, query, like)


@dataclass(frozen=True)
class Route:
    jobs: Sequence[Job]
    finish: Callable[[Sequence[Receipt]], Release]
    summary: Callable[[float | None], pl.DataFrame]
    path: str = "ordinary"
    cost: Fraction = Fraction(0)
    """What it would pay, unless the same question has been answered."""
