"""A ledger in PostgreSQL, for teams.

A pooler may give each transaction another session, so no setting, lock or prepared statement
outlives a transaction.
"""

import marshal
import time
from functools import partial
from typing import Any

from reticent.core.errors import LedgerError, ReadOnlyLedgerError, UnreachableLedgerError
from reticent.core.ledger import database
from reticent.core.ledger.state import checksum

try:
    import psycopg
except ImportError:
    raise LedgerError(
        'A PostgreSQL ledger needs the "postgres" extra.\n'
        'In a clone of Reticent, run: pip install ".[postgres]"'
    ) from None

_CREATION_LOCK = int.from_bytes(b"reticent")

# A server that vanishes without closing the connection is noticed within about a minute.
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}

# A client that stalls or vanishes in a transaction must not lock the others out for good.
_SETTINGS = (
    "SELECT set_config('lock_timeout', ?, true),"
    " set_config('idle_in_transaction_session_timeout', '5min', true),"
    " set_config('search_path', COALESCE(?, current_setting('search_path')), true),"
    " CASE current_setting('synchronous_commit')"
    " WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
)
# Unlike to_regclass, this sees a table that was made while the transaction waited for a lock.
_SCHEMA = (
    "SELECT quote_ident(schemaname) FROM pg_tables"
    " WHERE tablename = 'reticent_format' AND schemaname = ANY(current_schemas(false))"
    " ORDER BY array_position(current_schemas(false), schemaname)"
)

# Corrupt pages, rows that clash, and tables or columns that are not as they were made.
_DAMAGE = "XX001", "XX002", "23", "42P01", "42P07", "42703", "42804", "42883"
_UNREACHABLE = "08", "57P"
_READ_ONLY = "25006", "42501"
# By the start of the SQLSTATE.
_CAUSES = {
    ("55P03", "57014"): "is locked by another program.\nEnd that transaction, or try again later.",
    _READ_ONLY: "is read-only for this user.\nConnect to the primary, with write access.",
    ("25P03",): "ended a transaction that had stalled.\nTry again.",
    ("22P05",): "cannot store that name.\nUse a database whose encoding is UTF8.",
    ("3F000",): "has no schema to be created in.\nCreate one that this user's search_path names.",
    ("53100",): "could not be written: the disk is full.\nFree space, and try again.",
}
# By words in the message, since a refused connection has no SQLSTATE.
_REFUSALS = {
    "authentication failed": "refused the user or password.\nCheck both in the URL.",
    "no password": "needs a password.\nPut it in the URL, in PGPASSWORD or in ~/.pgpass.",
    "does not exist": "has no such database or user.\nCreate it, or correct the URL.",
    "no such database": "has no such database in its pooler.\nList it there, or correct the URL.",
    "statement pooling": "is behind a pooler that forbids transactions.\n"
    "Set its pool_mode to transaction or session.",
    "unsupported startup parameter": "is behind a pooler that refuses the URL's options.\n"
    "Set them on the user instead, as in ALTER ROLE ... SET search_path.",
}


class Postgres(database.Database):
    """No message holds any part of the URL: a stray character can put a password in any."""

    dialect = "postgres"
    failures = (psycopg.Error, UnicodeError)

    def __init__(self, url: str, create: bool) -> None:
        super().__init__()
        self._url = url
        self._create = create
        self._schema: str | None = None

    def connect(self) -> Any:
        connection = connect(self._url)
        try:
            self._prepare(partial(_run, connection))
        except BaseException:
            connection.close()
            raise
        self._create = False
        return connection

    def _prepare(self, execute: database.Execute) -> None:
        """Find the ledger's schema, or create the ledger."""
        execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        _configure(execute, self._schema)
        if self._create and not execute(_SCHEMA).fetchone():
            execute("SELECT pg_advisory_xact_lock(?)", _CREATION_LOCK)
            if not execute(_SCHEMA).fetchone():
                database.migrate(execute, self.dialect, 0)
        found = execute(_SCHEMA).fetchone()
        execute("COMMIT")
        if found is None:
            raise database.missing("The ledger in this PostgreSQL database")
        (self._schema,) = found

    def executor(self) -> database.Execute:
        """If the connection drops, the transaction so far is run again on a new one.

        It goes on only if every statement gives the rows that it gave before, so it is just what
        its caller would have done had it begun later. No event is recorded twice: if a commit
        landed unacknowledged, the totals that were read before it have changed, and this fails.
        """
        self._connected()
        done: list[tuple[str, tuple[object, ...], str]] = []

        def execute(text: str, *values: object) -> Any:
            if (connection := self._connection) is None:
                raise psycopg.OperationalError("the transaction has ended")
            try:
                cursor = _run(connection, text, *values)
            except psycopg.Error:
                if text == "ROLLBACK" or not connection.broken:
                    raise
                connection = self._reconnected()
                if any(_seen(_run(connection, old, *given)) != rows for old, given, rows in done):
                    raise
                cursor = _run(connection, text, *values)
            done.append((text, values, _seen(cursor)))
            return cursor

        return execute

    def _reconnected(self) -> Any:
        """A server that was there a moment ago may be restarting."""
        self._disconnect()
        deadline = time.monotonic() + database.RECONNECT_SECONDS
        while True:
            try:
                return self._connected()
            except psycopg.OperationalError as error:
                if time.monotonic() >= deadline or _refusals(error):
                    raise
            time.sleep(0.25)

    def begin(self, execute: database.Execute, write: bool) -> None:
        level = "READ COMMITTED" if write else "REPEATABLE READ READ ONLY"
        execute(f"BEGIN ISOLATION LEVEL {level}")
        _configure(execute, self._schema)
        if write:
            execute("LOCK TABLE reticent_format IN EXCLUSIVE MODE")

    def explain(self, error: Exception) -> LedgerError:
        state = getattr(error, "sqlstate", None) or ""
        if state.startswith(_DAMAGE):
            return database.damaged(f"PostgreSQL reports {type(error).__name__}")
        causes = [cause for states, cause in _CAUSES.items() if state.startswith(states)]
        again = (
            "Check the server, and try again: a release that was already charged finishes for "
            "free, if it is not made fresh."
        )
        if cause := unreachable(error, again):
            return UnreachableLedgerError(f"The PostgreSQL ledger {cause}")
        if not causes:
            return database.failed("The PostgreSQL ledger", f"{type(error).__name__} ({state})")
        kind = ReadOnlyLedgerError if state in _READ_ONLY else LedgerError
        return kind(f"The PostgreSQL ledger {causes[0]}")


def connect(url: str) -> Any:
    if "\0" in url:
        raise psycopg.ProgrammingError("libpq would read only up to the null character")
    given = psycopg.conninfo.conninfo_to_dict(url)
    settings: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "utf8"}
    return psycopg.connect(autocommit=True, prepare_threshold=None, **settings)


def unreachable(error: Exception, advice: str) -> str | None:
    """Why there is no connection, if that is what failed."""
    state = getattr(error, "sqlstate", None)
    if state and not state.startswith(_UNREACHABLE):
        return None
    if refusals := _refusals(error):
        return refusals[0]
    if isinstance(error, psycopg.OperationalError):
        return f"cannot be reached, or the connection was lost.\n{advice}"
    return (
        "has a URL that cannot be read.\nWrite it as postgresql://user@host/database, "
        "with special characters percent-encoded."
    )


def _run(connection: Any, text: str, *values: object) -> Any:
    """Rows come in binary: as text, bytes double in size, and a row may not pass 1 GB."""
    return connection.execute(text.replace("?", "%s"), values, binary=True)


def _configure(execute: database.Execute, schema: str | None) -> None:
    execute(_SETTINGS, str(round(database.LOCK_WAIT_SECONDS * 1000)), schema)


def _seen(cursor: Any) -> str:
    """A checksum of a cursor's rows, which are left to be fetched."""
    if rows := cursor.fetchall() if cursor.description else []:
        cursor.scroll(0, "absolute")
    # Later versions of marshal write equal values differently, by which objects are shared.
    return checksum(marshal.dumps(rows, 2))


def _refusals(error: Exception) -> list[str]:
    return [cause for words, cause in _REFUSALS.items() if words in str(error)]
