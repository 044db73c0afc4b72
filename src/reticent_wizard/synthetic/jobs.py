"""Work that takes too long for a request, and how far it has come."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Thread

from reticent import ReticentError
from reticent.mbi import ContingencyTable
from reticent_wizard.shelf import Kept

_UNFORESEEN = "Something went wrong.\nThe terminal in which the wizard runs says what."


@dataclass
class Job:
    """It touches the ledger and its own folder, and nothing that the pages change."""

    kept: Kept
    table: ContingencyTable | None = None
    """It holds the fitted model, which the next job for these rows need not fit again."""
    seal: str | None = None
    """What was confirmed, if this job charges."""
    stage: tuple[str, float | None] = ("Starting", 0.0)
    """What is being done, and how much of it is, where that is known."""
    failure: str = ""
    thread: Thread | None = field(default=None, repr=False)

    @property
    def is_running(self) -> bool:
        return self.thread is not None and self.thread.is_alive()

    def start(self, work: Callable[["Job"], None]) -> None:
        """The wizard may stop without waiting, since whatever is cut short is finished free."""
        self.thread = Thread(target=self._run, args=[work], daemon=True)
        self.thread.start()

    def _run(self, work: Callable[["Job"], None]) -> None:
        try:
            work(self)
        except ReticentError as error:
            self.failure = str(error)
        except OSError as error:
            self.failure = (
                f"{self.kept.folder} cannot be written: {error.strerror}.\nMend that first."
            )
        except Exception:
            # Its message may rest on a row, so it stays off the page.
            logging.getLogger(__name__).exception("The synthetic rows were not made.")
            self.failure = _UNFORESEEN
