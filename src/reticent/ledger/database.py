"""What a ledger needs of a database: transactions, in which writers take turns."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from typing import Any, NoReturn, TypeAlias

from reticent.base.errors import LedgerError

Execute: TypeAlias = Callable[..., Any]
"""Runs a statement with `?` for each further argument, and gives a cursor."""

LOCK_WAIT_SECONDS = 30


class Database(ABC):
    dialect: str
    durable = True
    failures: tuple[type[Exception], ...]
    """The driver's errors."""
    _connection: Any
    _closer: Callable[[], object]

    def __init__(self) -> None:
        self._reset()

    @abstractmethod
    def connect(self) -> Any: ...

    @abstractmethod
    def begin(self, execute: Execute, write: bool) -> None:
        """Start a transaction. One that writes waits for any other that does."""

    @abstractmethod
    def explain(self, error: Exception) -> LedgerError:
        """Name the cause of a driver's error and the fix, without quoting it."""

    def statement(self, text: str) -> str:
        return text

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Execute]:
        """Commit durably on leaving, or else change nothing."""
        if self._process != os.getpid():
            self._reset()
        failure = None
        with self._lock:
            try:
                connection = self._connected()

                def execute(text: str, *values: object) -> Any:
                    return connection.execute(self.statement(text), values)

                try:
                    self.begin(execute, write)
                    yield execute
                    execute("COMMIT")
                except BaseException:
                    with suppress(*self.failures):
                        execute("ROLLBACK")
                    raise
            except self.failures as error:
                failure = self.explain(error)
                if self.durable:
                    self._connection = None
                    self._closer()
        if failure is not None:
            # A driver's message may quote the address, and with it a password.
            try:
                raise failure from None
            finally:
                failure.__context__ = None

    def _connected(self) -> Any:
        if self._connection is None:
            self._connection = self.connect()
            self._closer = weakref.finalize(self, _close, self._connection, self._process)
        return self._connection

    def _reset(self) -> None:
        """A fork shares its parent's connection, and perhaps a held lock, so it takes new ones."""
        self._process = os.getpid()
        self._lock = Lock()
        self._connection = None
        self._closer = lambda: None

    def __reduce__(self) -> NoReturn:
        raise LedgerError(
            "A budget cannot be pickled or copied: each copy could spend it again.\n"
            "Share the one object between threads, or open the same ledger= in each process."
        )


def _close(connection: Any, process: int) -> None:
    if process == os.getpid():
        connection.close()
