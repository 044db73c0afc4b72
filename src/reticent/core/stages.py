"""The finished stages of a release, which a resumed release uses again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, cast

from reticent.core.accounting.gaussian import ExactShare
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.ledger.state import checksum, loss_to_json, to_text
from reticent.core.meter import Meter
from reticent.core.stored import pack, unpack

_Output = TypeVar("_Output")


@dataclass
class Stages:
    """Runs one job's stages on its meter. With a `curator`, each is stored under a charge."""

    meter: Meter
    curator: Curator | None = None
    entry: int = 0
    trail: str = ""
    """A digest of every earlier stage and its output, on which the next one may depend."""

    def keep(
        self, name: str, share: PrivacyLoss, draw: Callable[[], _Output], reads: bool = True
    ) -> _Output:
        """The first output stored for this stage, which is drawn now if there is none.

        It is reused only after the same outputs and at the same share, and is debited again. So a
        resumed release is one run of its stages, whichever process drew each.
        """
        if self.curator is None:
            return draw()
        account = self.curator.account
        key = checksum(
            self.trail, name, to_text([isinstance(share, ExactShare), loss_to_json(share)])
        )
        if (stored := account.stage(self.entry, key)) is not None:
            self.meter.debit(share)
        else:
            drawn = pack(draw())
            if reads:
                self.curator.require_unchanged()
            stored = account.store_stage(self.entry, key, drawn)
        self.trail = checksum(key, stored)
        return cast(_Output, unpack(stored))
