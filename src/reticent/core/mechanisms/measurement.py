"""What every mechanism offers to the release path."""

from collections.abc import Mapping
from typing import Protocol

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.plan.statistics import Statistic
from reticent.core.totals import Exact, Need
from reticent.postprocess.estimates import Estimate


class Mechanism(Protocol):
    """One use of noise, which answers one or more statistics."""

    @property
    def statistics(self) -> tuple[Statistic, ...]: ...

    @property
    def weight(self) -> int:
        """Its claim on the query's budget. At 0 it needs no noise."""

    @property
    def needs(self) -> tuple[Need, ...]:
        """The exact integers that it reads."""

    def release(self, exact: Exact, share: PrivacyLoss) -> Mapping[str, Estimate]:
        """Add noise that costs at most `share`, and estimate each statistic by name."""
