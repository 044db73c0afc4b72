"""The tables, declarations and budget behind a front end."""

from dataclasses import dataclass

from reticent.accounting.allocation import Allocation
from reticent.accounting.loss import PrivacyLoss
from reticent.analysis.facts import Catalog
from reticent.base.errors import InvalidInputError
from reticent.base.partitions import Partitions
from reticent.engines.engine import Engine
from reticent.ledger.account import Account
from reticent.noise.entropy import is_seeded


@dataclass(frozen=True)
class Curator:
    account: Account
    catalog: Catalog
    engine: Engine
    allocation: Allocation | None
    protects: str
    """The neighbour relation, in words."""
    snapshot: str | None = None
    partitions: Partitions | None = None
    funders: tuple[Account, ...] = ()
    """The accounts that paid for this one, whose rules bind it too."""

    def budget_for(self, asked: PrivacyLoss | None) -> tuple[PrivacyLoss, int | None]:
        """The budget that a query names, or else the next share and its position."""
        if asked is not None:
            return asked, None
        state = self.account.state()
        total = state.balance.total
        if self.allocation is not None:
            return self.allocation.share(total, state.shares), state.shares
        if total.unlimited:
            return total, None
        raise InvalidInputError(
            "This query has no budget.\n"
            f"Start it with context.query({total.measure}=...), "
            "or give the context split_evenly_over or split_by_weights."
        )

    def admit(self) -> bool:
        """Refuse what may not be released now, and say whether a release would be private."""
        for funder in self.funders:
            with funder.book() as book:
                book.require_unfrozen()
        if any(account.database.durable for account in (self.account, *self.funders)):
            if is_seeded():
                raise InvalidInputError(
                    "Seeded noise is for tests, and a durable ledger refuses it.\n"
                    "Leave out ledger=, or release outside reticent.testing.seeded."
                )
            return True
        return not (is_seeded() or self.account.balance().total.unlimited)
