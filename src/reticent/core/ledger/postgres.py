"""A ledger in PostgreSQL, for teams."""

from typing import Any

from reticent.core.errors import LedgerError, ReadOnlyLedgerError
from reticent.core.ledger import database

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
}


class Postgres(database.Database):
    """No message holds any part of the URL: a stray character can put a password in any."""

    dialect = "postgres"
    failures = (psycopg.Error, UnicodeError)

    def __init__(self, url: str, create: bool) -> None:
        super().__init__()
        self._url = url
        self._create = create

    def connect(self) -> Any:
        if "\0" in self._url:
            raise psycopg.ProgrammingError("libpq would read only up to the null character")
        given = psycopg.conninfo.conninfo_to_dict(self._url)
        settings: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "utf8"}
        connection = psycopg.connect(autocommit=True, **settings)
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        self._create = False
        return connection

    def _prepare(self, connection: Any) -> None:
        def execute(text: str, *values: object) -> Any:
            return connection.execute(self.statement(text), values)

        def exists() -> bool:
            return bool(execute("SELECT to_regclass('reticent_format') IS NOT NULL").fetchone()[0])

        if execute("SHOW synchronous_commit").fetchone()[0] == "off":
            execute("SET synchronous_commit = on")
        execute(f"SET lock_timeout = {round(database.LOCK_WAIT_SECONDS * 1000)}")
        # A client that stalls or vanishes in a transaction must not lock the others out for good.
        execute("SET idle_in_transaction_session_timeout = '5min'")
        if exists():
            return
        if not self._create:
            raise database.missing("The ledger in this PostgreSQL database")
        execute("SELECT pg_advisory_lock(?)", _CREATION_LOCK)
        with connection.transaction():
            if not exists():
                database.migrate(execute, self.dialect, 0)
        execute("SELECT pg_advisory_unlock(?)", _CREATION_LOCK)

    def statement(self, text: str) -> str:
        return text.replace("?", "%s")

    def begin(self, execute: database.Execute, write: bool) -> None:
        if write:
            execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            execute("LOCK TABLE reticent_format IN EXCLUSIVE MODE")
        else:
            execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def explain(self, error: Exception) -> LedgerError:
        state = getattr(error, "sqlstate", None) or ""
        causes = [cause for states, cause in _CAUSES.items() if state.startswith(states)]
        if not state:
            causes += [cause for words, cause in _REFUSALS.items() if words in str(error)]
            if not isinstance(error, psycopg.OperationalError):
                causes.append(
                    "has a URL that cannot be read.\nWrite it as postgresql://user@host/database, "
                    "with special characters percent-encoded."
                )
        if not causes and isinstance(error, psycopg.OperationalError):
            causes.append(
                "cannot be reached, or the connection was lost.\nCheck the server, and try again: "
                "a release that was already charged finishes for free, if it is not made fresh."
            )
        if not causes:
            return database.damaged(f"PostgreSQL reports {type(error).__name__}")
        kind = ReadOnlyLedgerError if state in _READ_ONLY else LedgerError
        return kind(f"The PostgreSQL ledger {causes[0]}")
