"""Charging for a contingency table, taking its survey, and keeping it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.plan.codec import to_json
from reticent.core.release import partitions_of
from reticent.core.values import release_in_stages
from reticent.models import surveying
from reticent.models.budgeting import Stages, share_stages
from reticent.models.choosing import Progress
from reticent.models.design import Contingency
from reticent.models.fitting import require_mbi
from reticent.models.storing import from_plain, to_plain
from reticent.models.table import ContingencyTable
from reticent.postprocess.wording import table_in_words


@dataclass(frozen=True, eq=False, repr=False)
class ContingencyQuery:
    """A contingency table that has been checked. Only `release` reads the data or spends."""

    _curator: Curator
    _budget: PrivacyLoss | None
    _plan: Contingency

    @property
    def cost(self) -> PrivacyLoss:
        """What a new release would be charged."""
        return self._stages(self._curator.budget_for(self._budget)[0]).cost

    def release(self, *, fresh: bool = False, progress: Progress | None = None) -> ContingencyTable:
        """Charge the budget, then choose and measure the marginals.

        With a durable ledger a repeat gives the stored marginals for free, unless `fresh`.
        `progress` is called with words and a fraction, neither of which depends on the data.
        """
        require_mbi()
        if progress is not None and not callable(progress):
            raise InvalidInputError("progress must be a function.\nPass, for example, print.")
        curator, plan, report = self._curator, self._plan, progress or (lambda *_: None)

        def prepare(budget: PrivacyLoss) -> tuple[PrivacyLoss, Callable[[], Any]]:
            stages = self._stages(budget)
            return stages.cost, lambda: to_plain(
                *surveying.take_survey(curator.engine, plan, stages, report)
            )

        private = curator.admit()
        plain, ticket = release_in_stages(
            curator,
            self._budget,
            prepare,
            self._in_words(),
            to_json(plan, len(curator.catalog) == 1),
            fresh,
            partitions_of(curator, plan.table),
            self._check,
        )
        axes, survey = from_plain(plain)
        return ContingencyTable(axes, survey, ticket.cost, curator.protects, private, ticket.entry)

    def _stages(self, budget: PrivacyLoss) -> Stages:
        return share_stages(self._plan, self._curator.catalog, budget)

    def _check(self, budget: PrivacyLoss) -> None:
        surveying.check(
            self._curator.engine, self._curator.catalog, self._plan, self._stages(budget)
        )

    def _in_words(self) -> str:
        plan = self._plan
        what = f"contingency table by {type(plan.algorithm).__name__}"
        return table_in_words(f"{what} of {', '.join(x.name for x in plan.axes)}", plan.table)

    def __repr__(self) -> str:
        names = [axis.name for axis in self._plan.axes]
        return f"ContingencyQuery(columns={names}, algorithm={self._plan.algorithm})"
