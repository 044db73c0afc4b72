"""What a ledger needs of a database: transactions, in which writers take turns."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from typing import Any, NoReturn, TypeAlias

from reticent.core.errors import LedgerError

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
        self._lock = Lock()
        self._forget_connection()
        with _forking:
            _databases.add(self)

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

    def is_stale(self) -> bool:
        """Whether the open connection no longer leads to the ledger."""
        return False

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Execute]:
        """Commit durably on leaving, or else change nothing."""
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
                    self._disconnect()
        if failure is not None:
            # A driver's message may quote the address, and with it a password.
            try:
                raise failure from None
            finally:
                failure.__context__ = None

    def _connected(self) -> Any:
        if self._connection is not None and self.is_stale():
            self._disconnect()
        if self._connection is None:
            self._connection = self.connect()
            self._closer = weakref.finalize(self, _close, self._connection, os.getpid())
        return self._connection

    def _disconnect(self) -> None:
        close = self._closer
        self._forget_connection()
        close()

    def _forget_connection(self) -> None:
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


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = Lock()
_paused: list[Database] = []


def _pause() -> None:
    """A fork waits for every transaction: SQLite in the child would take it for its own."""
    _forking.acquire()
    for database in list(_databases):
        database._lock.acquire()
        _paused.append(database)


def _resume() -> None:
    while _paused:
        _paused.pop()._lock.release()
    _forking.release()


def _resume_in_child() -> None:
    """The connections are the parent's, so the child makes its own."""
    for database in _databases:
        database._forget_connection()
    _resume()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume_in_child)
