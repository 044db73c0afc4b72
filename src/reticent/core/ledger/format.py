"""The tables of a ledger, and the steps from each format version to the next."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reticent.core.errors import LedgerError, MissingLedgerError
from reticent.core.ledger.database import Execute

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
    _make_append_only(execute, dialect, "reticent_stages")
    if dialect == "postgres":
        # Whoever may use or share the answers may use or share this table, whoever creates it.
        execute(
            "DO $$ DECLARE step text; BEGIN FOR step IN SELECT 'GRANT ' || privilege_type"
            " || ' ON reticent_stages TO ' || COALESCE(NULLIF(grantee, 0)::regrole::text, 'PUBLIC')"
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


MIGRATIONS: list[Callable[[Execute, str], None]] = [_create, _add_stages]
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
