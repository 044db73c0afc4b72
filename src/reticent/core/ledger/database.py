"""What a ledger needs of a database: transactions, and its tables in each format version."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from typing import Any, NoReturn, TypeAlias

from reticent.core.errors import LedgerError, MissingLedgerError

Execute: TypeAlias = Callable[..., Any]
"""Runs a statement with `?` for each further argument, and gives a cursor."""

LOCK_WAIT_SECONDS = 30
RECONNECT_SECONDS = 30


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

    def executor(self) -> Execute:
        """What runs the statements of one transaction."""
        connection = self._connected()
        return lambda text, *values: connection.execute(text, values)

    def is_stale(self) -> bool:
        """Whether the open connection no longer leads to the ledger."""
        return False

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Execute]:
        """Commit durably on leaving, or else change nothing."""
        failure = None
        with self._lock:
            try:
                execute = self.executor()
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


_BINARY = {"postgres": "BYTEA", "sqlite": "BLOB"}
_REFUSAL = "'a ledger is append-only'"


def _create(execute: Execute, dialect: str) -> None:
    for table in (
        "reticent_format (version INTEGER NOT NULL)",
        "reticent_datasets (name TEXT PRIMARY KEY, state TEXT NOT NULL, checksum TEXT NOT NULL)",
        "reticent_events (dataset TEXT, entry BIGINT, event TEXT NOT NULL, hash TEXT NOT NULL,"
        " PRIMARY KEY (dataset, entry))",
        "reticent_questions (dataset TEXT, question TEXT, entry BIGINT NOT NULL,"
        " PRIMARY KEY (dataset, question))",
        f"reticent_answers (dataset TEXT, entry BIGINT, answer {_BINARY[dialect]} NOT NULL,"
        " checksum TEXT NOT NULL, PRIMARY KEY (dataset, entry))",
        "reticent_digests (digest TEXT PRIMARY KEY, dataset TEXT NOT NULL)",
    ):
        execute(f"CREATE TABLE {table}")
    execute("INSERT INTO reticent_format VALUES (0)")
    if dialect == "postgres":
        execute(
            "CREATE OR REPLACE FUNCTION reticent_refuse() RETURNS trigger LANGUAGE plpgsql AS"
            f" $$ BEGIN RAISE EXCEPTION {_REFUSAL}; END $$"
        )
    for table in ("reticent_events", "reticent_answers", "reticent_digests"):
        _make_append_only(execute, dialect, table)


def _add_stages(execute: Execute, dialect: str) -> None:
    execute(
        "CREATE TABLE reticent_stages (dataset TEXT, entry BIGINT, stage TEXT,"
        f" output {_BINARY[dialect]} NOT NULL, checksum TEXT NOT NULL,"
        " PRIMARY KEY (dataset, entry, stage))"
    )
    _keep_like_answers(execute, dialect, "reticent_stages")


def _add_measurements(execute: Execute, dialect: str) -> None:
    execute(
        "CREATE TABLE reticent_measurements (dataset TEXT, name TEXT, entry BIGINT,"
        " terms TEXT NOT NULL, checksum TEXT NOT NULL, PRIMARY KEY (dataset, name, entry))"
    )
    _keep_like_answers(execute, dialect, "reticent_measurements")


def _keep_like_answers(execute: Execute, dialect: str, table: str) -> None:
    _make_append_only(execute, dialect, table)
    if dialect == "postgres":
        # Whoever may use or share the answers may use or share this table, whoever creates it.
        execute(
            "DO $$ DECLARE step text; BEGIN FOR step IN SELECT 'GRANT ' || privilege_type"
            f" || ' ON {table} TO ' || COALESCE(NULLIF(grantee, 0)::regrole::text, 'PUBLIC')"
            " || CASE WHEN is_grantable OR grantee = relowner THEN ' WITH GRANT OPTION' ELSE '' END"
            " FROM pg_class, aclexplode(COALESCE(relacl, acldefault('r', relowner)))"
            " WHERE oid = 'reticent_answers'::regclass LOOP EXECUTE step; END LOOP; END $$"
        )


def _make_append_only(execute: Execute, dialect: str, table: str) -> None:
    if dialect == "postgres":
        execute(
            f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}"
            " EXECUTE FUNCTION reticent_refuse()"
        )
    else:
        for action in ("UPDATE", "DELETE"):
            execute(
                f"CREATE TRIGGER {table}_no_{action.lower()} BEFORE {action} ON {table}"
                f" BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END"
            )


MIGRATIONS: list[Callable[[Execute, str], None]] = [_create, _add_stages, _add_measurements]
"""Step i takes a ledger from version i to i + 1. A released step never changes."""


def version_of(execute: Execute) -> int:
    match execute("SELECT version FROM reticent_format").fetchall():
        case [(int(version),)] if 0 < version <= len(MIGRATIONS):
            return version
        case [(int(version),)] if version > 0:
            raise LedgerError(
                f"The ledger is in format {version}, and this Reticent reads up to format "
                f"{len(MIGRATIONS)}.\nUpgrade Reticent. The ledger was not changed."
            )
    raise damaged("its format version is unreadable")


def migrate(execute: Execute, dialect: str, version: int) -> None:
    """Run inside one writing transaction, so that a failure leaves the old version whole."""
    if version and dialect == "postgres":
        # New tables go beside the old, even if this user's search path starts elsewhere.
        execute(
            "SELECT set_config('search_path', relnamespace::regnamespace::text, true)"
            " FROM pg_class WHERE oid = 'reticent_format'::regclass"
        )
    for step in MIGRATIONS[version:]:
        step(execute, dialect)
    execute("UPDATE reticent_format SET version = ?", len(MIGRATIONS))


def damaged(cause: str) -> LedgerError:
    return LedgerError(
        f"The ledger is damaged: {cause}.\nRestore it from a backup, and allow for what was "
        "released since. Do not start a new one, which would refill the budget."
    )


def failed(ledger: str, code: str) -> LedgerError:
    """For an error that says nothing of the contents. A restore would only forget charges."""
    return LedgerError(
        f"{ledger} could not be used: the database reports {code}.\n"
        "Put that right, and try again. Keep the ledger as it is: a backup would forget charges."
    )


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Text that matches its checksum and still makes no sense was not written by Reticent."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise damaged(f"{what} cannot be read") from None


def missing(what: str) -> LedgerError:
    return MissingLedgerError(
        f"{what} does not exist, and it should.\nCheck where it is, or restore it from a "
        "backup. Creating it again would refill the budget."
    )
