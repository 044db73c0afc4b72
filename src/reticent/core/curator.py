"""The tables, declarations and budget behind a front end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from reticent.core.accounting.loss import Allocation, PrivacyLoss
from reticent.core.accounting.shares import plain
from reticent.core.engine import Engine
from reticent.core.errors import InvalidInputError, LedgerError
from reticent.core.ledger.account import Account
from reticent.core.ledger.state import checksum, loss_to_json, to_text
from reticent.core.noise.entropy import is_seeded
from reticent.core.plan.declaration import Catalog, Partitions
from reticent.core.plan.tables import Table
from reticent.core.warden import Warden


@dataclass(frozen=True, eq=False, repr=False)
class Timeline:
    versions: Mapping[str, tuple[int, str]]
    """For each partition, the entry and the name of the last snapshot in which it changed."""
    open: Callable[[tuple[str, ...]], tuple[Engine, Callable[[], None]]] | None = None
    """Where they are periods: an engine on the rows of some, and a check of those rows."""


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
    stamps: tuple[tuple[Callable[[], object], object], ...] = ()
    """How to look at each table, and how it stood when it was checked against the snapshot."""
    confined_to: Table | None = None
    """Where the budget is for one partition: the only way in which a plan may read private rows."""
    values: Any = None
    """Private data that is not a table, with its unit, as the framework holds it."""
    reuse: bool = False
    """Whether queries draw on the measurements that earlier ones stored."""
    timeline: Timeline | None = None
    scope: tuple[str, ...] | None = None
    """In a view, the only partitions that its snapshot speaks for."""
    warden: Warden | None = None
    """Where an analyst asks, what bounds and times their releases."""
    shares_rows: bool = False
    """Whether this partition and others were paid for as one, by `loss_follows_rows`."""

    @property
    def keeps_answers(self) -> bool:
        return self.reuse or self.account.database.durable

    def budget_for(self, asked: PrivacyLoss | None) -> tuple[PrivacyLoss, int | None]:
        """The budget that a query names, or else the next share and its position."""
        if asked is not None:
            return plain(asked), None
        state = self.account.state()
        total = state.balance.total
        if self.allocation is not None:
            return self.allocation.share(total, state.shares), state.shares
        if total.unlimited:
            return total, None
        raise InvalidInputError(
            "This query has no budget.\n"
            f"Start it with context.query({total.measure}=...), or with share= or accuracy=, "
            "or give the context split_evenly_over or split_by_weights."
        )

    def question(self, plan: str, cost: PrivacyLoss | None) -> str:
        """What a stored answer is kept under. A dataset fixes its unit, and a snapshot its schema.

        Shares of a split budget differ in turn, so there a repeat goes by the way of splitting.
        """
        price = str(self.allocation) if cost is None else loss_to_json(cost)
        return checksum(to_text([self.snapshot, price]), plan)

    def payers(self, reads: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """The partitions that a plan may be charged to, given those that it is shown to read."""
        if self.scope is None or self.partitions is None:
            return self.scope or reads
        if reads is None or not {*reads} <= {*self.scope}:
            raise InvalidInputError("This plan reads beyond its view.\nAsk the whole dataset.")
        return reads

    def require_unchanged(self) -> None:
        """Checked around a reading: its tables are the snapshot's, and no funder is frozen."""
        if any(look() != stamp for look, stamp in self.stamps):
            raise LedgerError(
                f'A table of the snapshot "{self.snapshot}" has changed since it was opened.\n'
                "Open the data again, and register it as a snapshot if it is new."
            )
        for funder in self.funders:
            with funder.book() as book:
                book.require_unfrozen()

    def admit(self) -> bool:
        """Refuse test noise on a durable budget, and say whether a release would be private."""
        if any(account.database.durable for account in (self.account, *self.funders)):
            if is_seeded():
                raise LedgerError(
                    "Seeded noise is for tests, and a durable ledger refuses it.\n"
                    "Leave out ledger=, or release outside reticent.testing.seeded."
                )
            return True
        return not (is_seeded() or self.account.balance().total.unlimited)
