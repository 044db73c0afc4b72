"""Charging for a contingency table, taking its survey, and keeping it."""

from dataclasses import dataclass

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.contingency import ContingencyJob
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.plan.tables import Contingency
from reticent.core.release import release
from reticent.models.choosing import Progress
from reticent.models.design import TAGS, Design
from reticent.models.fitting import require_mbi
from reticent.models.storing import from_plain
from reticent.models.surveying import Surveyor
from reticent.models.table import ContingencyTable
from reticent.postprocess.wording import table_in_words


@dataclass(frozen=True, eq=False, repr=False)
class ContingencyQuery:
    """A contingency table that has been checked. Only `release` reads the data or spends."""

    _curator: Curator
    _budget: PrivacyLoss | None
    _plan: Design

    @property
    def cost(self) -> PrivacyLoss:
        """What a new release would be charged."""
        budget = self._curator.budget_for(self._budget)[0]
        return self._job().prepare(self._curator, budget).price.cost

    def release(self, *, fresh: bool = False, progress: Progress | None = None) -> ContingencyTable:
        """Charge the budget, then choose and measure the marginals.

        With a durable ledger a repeat gives the stored marginals for free, unless `fresh`.
        `progress` is called with words and a fraction, neither of which depends on the data.
        """
        require_mbi()
        if progress is not None and not callable(progress):
            raise InvalidInputError("progress must be a function.\nPass, for example, print.")
        (paid,) = release(self._curator, [self._job(progress or (lambda *_: None))], fresh=fresh)
        axes, survey = from_plain(paid.answer)
        protects = self._curator.protects
        return ContingencyTable(axes, survey, paid.cost, protects, paid.private, paid.entry)

    def _job(self, progress: Progress = lambda *_: None) -> ContingencyJob:
        plan = self._plan
        question = Contingency(plan.table, plan.axes, plan.algorithm)
        steering = Surveyor(plan, self._curator.catalog, progress)
        return ContingencyJob(question, TAGS, self._budget, self._in_words(), steering)

    def _in_words(self) -> str:
        plan = self._plan
        what = f"contingency table by {type(plan.algorithm).__name__}"
        return table_in_words(f"{what} of {', '.join(x.name for x in plan.axes)}", plan.table)

    def __repr__(self) -> str:
        names = [axis.name for axis in self._plan.axes]
        return f"ContingencyQuery(columns={names}, algorithm={self._plan.algorithm})"
