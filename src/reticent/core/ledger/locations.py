"""From what a user passes as `ledger=` to a database."""

import os
import re
from contextlib import suppress
from pathlib import Path

from reticent.core.errors import InvalidInputError, ReadOnlyLedgerError
from reticent.core.ledger.database import MIGRATIONS, Database, migrate, version_of
from reticent.core.ledger.sqlite import Memory, SQLiteFile

# A scheme, a user's password, a libpq setting, or a character that no path holds.
_ADDRESS = re.compile(r"(?is)..:/|:[^\\].*@|(password|passwd|\bpwd|dbname)\s*=|\x00")


def open_database(location: object, create: bool) -> Database:
    """Open it, and bring it to the current format. None is a new one in memory."""
    database = _locate(location, create)
    with database.transaction(write=False) as execute:
        outdated = version_of(execute) < len(MIGRATIONS)
    if outdated:
        # Someone who may not change its tables uses it in the format that it has.
        with suppress(ReadOnlyLedgerError), database.transaction(write=True) as execute:
            migrate(execute, database.dialect, version_of(execute))
    return database


def _locate(location: object, create: bool) -> Database:
    if location is None:
        return Memory()
    text = os.fspath(location) if isinstance(location, os.PathLike) else location
    if isinstance(location, str) and location.startswith(("postgresql://", "postgres://")):
        from reticent.core.ledger.postgres import Postgres

        return Postgres(location, create)
    # Other addresses would be taken for file names, passwords and all, so none is echoed.
    if not isinstance(text, str) or text in ("", ":memory:") or _ADDRESS.search(text):
        raise InvalidInputError(
            "ledger must be the path of a file, or a URL that starts with postgresql://.\n"
            'Pass, for example, ledger="budget.db", or leave it out for a budget in memory.'
        )
    return SQLiteFile(Path(os.path.expanduser(text)), create)
