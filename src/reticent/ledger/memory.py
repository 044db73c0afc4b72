"""A budget that lasts as long as its process."""

import os
from threading import Lock
from typing import NoReturn

from reticent.accounting.composition import add, nothing
from reticent.accounting.loss import PrivacyLoss
from reticent.base.errors import LedgerError
from reticent.ledger.ledger import Balance


class MemoryLedger:
    """A copy could spend the same budget again, so it refuses to be pickled or forked."""

    def __init__(self, total: PrivacyLoss) -> None:
        self._balance = Balance(total, nothing(total), 0)
        self._lock = Lock()
        self._process = os.getpid()

    def balance(self) -> Balance:
        if os.getpid() != self._process:
            raise LedgerError(
                "This budget belongs to the process that opened it, and this is a fork.\n"
                "Release from the original process; threads may share it."
            )
        return self._balance

    def charge(self, cost: PrivacyLoss) -> None:
        self.balance()  # A fork may have inherited the lock while it was held.
        with self._lock:
            before = self._balance
            before.require(cost)
            charges = before.charges + (cost != nothing(cost))
            self._balance = Balance(before.total, add(before.spent, cost), charges)

    def __reduce__(self) -> NoReturn:
        raise LedgerError(
            "A budget in memory cannot be pickled or copied: each copy could spend it again.\n"
            "Share the one object between threads, or pickle the released frames instead."
        )
