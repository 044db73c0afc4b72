"""A ledger in one SQLite file, or in memory."""

import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from functools import cache
from pathlib import Path, PurePath
from urllib.parse import quote

from reticent.core.errors import LedgerError, ReadOnlyLedgerError
from reticent.core.ledger import database

# A table or a column that is missing gives SQLITE_ERROR.
_DAMAGE = "SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR", "SQLITE_CONSTRAINT", "SQLITE_MISMATCH"


class _SQLite(database.Database):
    dialect = "sqlite"
    failures = (sqlite3.Error, OSError, UnicodeError)
    where: str

    def begin(self, execute: database.Execute, write: bool) -> None:
        execute("BEGIN IMMEDIATE" if write else "BEGIN")

    def explain(self, error: Exception) -> LedgerError:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            cause = "is locked by another program.\nClose that program, or try again later."
        elif code == "SQLITE_READONLY_DBMOVED":
            cause = "was moved or deleted while it was open.\nPut it back, and try again."
        elif code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
            cause = "cannot be opened, or is read-only.\nAllow writing to it and to its folder."
            return ReadOnlyLedgerError(f"The ledger {self.where} {cause}")
        elif code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            cause = "could not be written: the disk is full or failing.\nFree space, and try again."
        elif isinstance(error, OSError):
            cause = f"cannot be used: {error.strerror}.\nCheck the path, its folder and the disk."
        elif code and not code.startswith(_DAMAGE):
            return database.failed(f"The ledger {self.where}", code)
        else:
            return database.damaged(f"{self.where} is corrupt, empty or not a Reticent ledger")
        return LedgerError(f"The ledger {self.where} {cause}")


class SQLiteFile(_SQLite):
    """It uses a rollback journal, so that between transactions the one file is the whole ledger.

    With a write-ahead log, a copy that left the log behind would forget charges. A journal that
    was kept for speed would keep its first permissions, and lock out a user who is added later.
    """

    def __init__(self, path: Path, create: bool) -> None:
        super().__init__()
        self._path = path.absolute()
        self._create = create
        self.where = f'"{path}"'

    def connect(self) -> sqlite3.Connection:
        if not self._path.exists():
            if not self._create:
                raise database.missing(f"The ledger {self.where}")
            self._publish_empty()
        self._create = False
        self._file = self._path.stat()
        connection = sqlite3.connect(
            f"{_uri(self._path)}?mode=rw",
            uri=True,
            timeout=database.LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("PRAGMA fullfsync = ON")
        except BaseException:
            connection.close()
            raise
        return connection

    def is_stale(self) -> bool:
        """SQLite would go on reading a file that was deleted or replaced, and miss a freeze."""
        try:
            return not os.path.samestat(self._file, self._path.stat())
        except FileNotFoundError:
            return True

    def _publish_empty(self) -> None:
        """Build it aside and link it in, so that a file without tables is always damage.

        The first commit then syncs the folder, and the link with it.
        """
        handle, draft = tempfile.mkstemp(dir=self._path.parent, prefix=".reticent-")
        os.close(handle)
        try:
            with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
                _create_tables(connection)
            try:
                os.link(draft, self._path)
            except FileExistsError:
                pass
            except OSError:
                _rename_unless_taken(draft, self._path)
        finally:
            Path(draft).unlink(missing_ok=True)


def _rename_unless_taken(draft: str, path: Path) -> None:
    """For a disk with no hard links. Renaming would replace a ledger, so creators take turns.

    The lock is SQLite's, so it works wherever a ledger does, and ends if its holder is killed.
    Its file goes only once the ledger is there: until then, all must lock the same one.
    """
    lock = path.with_name(f".reticent-{path.name}")
    with closing(sqlite3.connect(lock, timeout=database.LOCK_WAIT_SECONDS)) as connection:
        connection.execute("PRAGMA journal_mode = MEMORY")
        connection.execute("BEGIN IMMEDIATE")
        if not os.path.lexists(path):
            os.rename(draft, path)
    # Windows leaves it to the last creator that has it open.
    with suppress(OSError):
        lock.unlink()


def _uri(path: PurePath) -> str:
    """Path.as_uri makes the server of a network share the URI's host, which SQLite refuses."""
    return "file:///" + quote(os.fsencode(path.as_posix().removeprefix("/")), safe="/:")


class Memory(_SQLite):
    """A copy could spend the same budget again, so a fork cannot use it."""

    durable = False
    where = "in memory"

    def __init__(self) -> None:
        super().__init__()
        self._owner = os.getpid()

    def connect(self) -> sqlite3.Connection:
        if self._owner != os.getpid():
            raise LedgerError(
                "This budget belongs to the process that opened it, and this is a fork.\n"
                "Release from the original process, or share a durable budget through ledger=."
            )
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        if hasattr(connection, "deserialize"):
            # It is copied once more, since a database that is deserialized cannot pass 1 GB.
            with closing(sqlite3.connect(":memory:")) as empty:
                empty.deserialize(_empty_ledger())
                empty.backup(connection)
        else:
            _create_tables(connection)
        return connection


@cache
def _empty_ledger() -> bytes:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        _create_tables(connection)
        return connection.serialize()


def _create_tables(connection: sqlite3.Connection) -> None:
    connection.execute("BEGIN")
    database.migrate(lambda text, *values: connection.execute(text, values), "sqlite", 0)
    connection.execute("COMMIT")
