"""The public schema as MySQL shows it, and SELECTs of it, which SQLite runs under limits."""

import re
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from reticent_service.refusals import Refusal
from reticent_service.service import MOST_BYTES, Caller

_MOST_TOKENS, _MOST_SECONDS = 2000, 0.25
CHARSET, COLLATION, SCHEMA = "utf8mb4", "utf8mb4_bin", "information_schema"

_TYPES = {
    "bool": "tinyint(1)",
    "int": "bigint",
    "float": "double",
    "date": "date",
    "datetime": "datetime(6)",
    "time": "time(6)",
    "duration": "time(6)",
}
_FUNCTIONS = "abs coalesce count ifnull instr length like lower max min nullif substr substring sum"
VIEWS = {
    "schemata": "CATALOG_NAME SCHEMA_NAME DEFAULT_CHARACTER_SET_NAME DEFAULT_COLLATION_NAME",
    "tables": "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME TABLE_TYPE TABLE_COMMENT TABLE_COLLATION "
    "ENGINE TABLE_ROWS DATA_LENGTH INDEX_LENGTH CREATE_TIME UPDATE_TIME",
    "columns": "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME COLUMN_NAME ORDINAL_POSITION IS_NULLABLE "
    "DATA_TYPE COLUMN_TYPE COLUMN_KEY EXTRA COLUMN_COMMENT GENERATION_EXPRESSION COLUMN_DEFAULT "
    "CHARACTER_MAXIMUM_LENGTH CHARACTER_OCTET_LENGTH NUMERIC_PRECISION NUMERIC_SCALE "
    "DATETIME_PRECISION CHARACTER_SET_NAME COLLATION_NAME",
    "views": "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME VIEW_DEFINITION",
    "routines": "ROUTINE_SCHEMA ROUTINE_NAME ROUTINE_TYPE ROUTINE_COMMENT SPECIFIC_NAME",
    "statistics": "TABLE_SCHEMA TABLE_NAME NON_UNIQUE INDEX_NAME SEQ_IN_INDEX COLUMN_NAME "
    "COLLATION CARDINALITY INDEX_TYPE",
    "table_constraints": "CONSTRAINT_SCHEMA CONSTRAINT_NAME TABLE_SCHEMA TABLE_NAME "
    "CONSTRAINT_TYPE",
    "key_column_usage": "CONSTRAINT_SCHEMA CONSTRAINT_NAME TABLE_SCHEMA TABLE_NAME COLUMN_NAME "
    "ORDINAL_POSITION REFERENCED_TABLE_SCHEMA REFERENCED_TABLE_NAME REFERENCED_COLUMN_NAME "
    "POSITION_IN_UNIQUE_CONSTRAINT",
    "referential_constraints": "CONSTRAINT_SCHEMA CONSTRAINT_NAME UNIQUE_CONSTRAINT_NAME "
    "UNIQUE_CONSTRAINT_SCHEMA UPDATE_RULE DELETE_RULE TABLE_NAME REFERENCED_TABLE_NAME",
}

Row = tuple[Any, ...]
Columns = list[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    columns: Columns
    """Each one's name and kind."""
    rows: Iterable[Row] = field(default_factory=list)
    notes: int = 0


def mistake(words: str, code: int = 1064) -> Refusal:
    """With MySQL's number for it, by which some drivers act."""
    return Refusal(400, words, {"code": code})


def quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


def lowered(tokens: Iterable[str]) -> list[str]:
    return [each.lower() for each in tokens]


def marked(name: str) -> str:
    return quoted(name, '"')


def unbracketed(tokens: Iterable[str]) -> list[str]:
    """Without what is inside brackets."""
    found, depth = [], 0
    for token in tokens:
        depth -= token == ")"
        found += [token] * (depth <= 0)
        depth += token == "("
    return found


def is_schema(caller: Caller, database: str) -> bool:
    if database.lower() not in (caller.dataset.lower(), SCHEMA):
        raise mistake(f'There is no such database.\nUse "{caller.dataset}".', 1049)
    return database.lower() == SCHEMA


def tables_of(found: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    return {found["name"]: found["columns"], **found["public_tables"]}


def find_table(found: dict[str, Any], table: str) -> tuple[str, list[dict[str, Any]]]:
    tables = tables_of(found)
    for name, columns in (*tables.items(), ("data", found["columns"])):
        if name.lower() == table.lower():
            return name, columns
    raise mistake(f"There is no such table.\nUse one of {', '.join(map(marked, tables))}.", 1146)


def typed(columns: list[dict[str, Any]]) -> Columns:
    return [(each["name"], each["type"].split()[0]) for each in columns]


def type_of(column: dict[str, Any]) -> str:
    return _TYPES.get(column["type"].split()[0], "text")


def about(column: dict[str, Any]) -> str:
    return "; ".join(f"{x} {column[x]}" for x in ("bounds", "keys") if x in column)[:1024]


def _facts(column: dict[str, Any]) -> Row:
    return type_of(column).split("(")[0], type_of(column), "", "", about(column), ""


def comment_on(found: dict[str, Any], table: str) -> str:
    return "Private: only statistics can be selected." if table == found["name"] else "Public."


def views_of(found: dict[str, Any], named: list[str]) -> dict[str, Table]:
    """Those tables of information_schema that are named."""
    database, tables = found["name"], tables_of(found)
    rows: dict[str, Iterable[Row]] = {
        "schemata": (("def", x, CHARSET, COLLATION) for x in (database, SCHEMA)),
        "tables": (("def", database, x, "BASE TABLE", comment_on(found, x)) for x in tables),
        "columns": (
            ("def", database, table, x["name"], at, "YES", *_facts(x))
            for table, columns in tables.items()
            for at, x in enumerate(columns, 1)
        ),
    }
    return {n: inferred(x.split(), list(rows.get(n, ()))) for n, x in VIEWS.items() if n in named}


def inferred(names: list[str], rows: list[Row]) -> Table:
    """Each row is cut, or filled with nulls, to fit."""
    rows = [(*row, *[None] * (len(names) - len(row)))[: len(names)] for row in rows]
    columns = []
    for at, name in enumerate(names):
        types = {type(row[at]) for row in rows if row[at] is not None}
        kind = "int" if types == {int} else "float" if types and types <= {int, float} else "string"
        columns.append((name, kind))
    return Table(columns, rows)


def for_sqlite(tokens: list[str]) -> str:
    """SQLite can copy a subquery exponentially often before any limit is checked, so none pass."""
    words = lowered(tokens)
    is_nested = words.count("select") > unbracketed(words).count("select")
    if len(tokens) > _MOST_TOKENS or is_nested or {"with", "values", "over"} & {*words}:
        raise mistake(
            f"A SELECT of no private table may have {_MOST_TOKENS:,} words and signs, and no "
            "subquery or window.\nAsk for less at a time."
        )
    text = ""
    for before, word, token in zip(["", *words], words, tokens, strict=False):
        if token[0] == "@":
            token = f"variable('{token}')"
        elif before == "like" and token[0] == "'" and "escape" not in words:
            token += " ESCAPE '\\'"
        elif before == "," and word in ("signed", "unsigned"):
            token = "'integer'"
        elif word == "binary" or (word == "integer" and before in ("signed", "unsigned")):
            continue
        text += token if word in "()." or before in "(." else f" {token}"
    return text


def evaluate(
    text: str, tables: dict[str, Table], functions: dict[str, Callable[..., Any]]
) -> Table:
    """The database holds only public facts, and lasts for one statement."""
    allowed = {*functions, *_FUNCTIONS.split()}

    def authorize(action: int, _table: str | None, name: str | None, *_: object) -> int:
        is_call = action == sqlite3.SQLITE_FUNCTION and str(name).lower() in allowed
        is_read = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ)
        return sqlite3.SQLITE_OK if is_call or is_read else sqlite3.SQLITE_DENY

    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.execute("PRAGMA temp_store = MEMORY")
        database.execute(f"ATTACH ':memory:' AS {SCHEMA}")
        database.execute("CREATE TABLE dual AS SELECT 1")
        for name, table in tables.items():
            heads = ", ".join(f"{marked(x)} COLLATE NOCASE" for x, _ in table.columns)
            database.execute(f"CREATE TABLE {SCHEMA}.{name} ({heads})")
            marks = ", ".join("?" * len(table.columns))
            database.executemany(f"INSERT INTO {name} VALUES ({marks})", table.rows)
        for name, function in functions.items():
            database.create_function(name, -1, function)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 8000)
        database.setlimit(sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 200)
        database.set_authorizer(authorize)
        end = time.thread_time() + _MOST_SECONDS
        database.set_progress_handler(lambda: time.thread_time() > end, 200)
        try:
            cursor, rows, size = database.execute(text), [], 0
            for row in cursor:
                rows.append(row)
                if (size := size + len(repr(row))) > 5 * MOST_BYTES:
                    raise sqlite3.DataError("the result is too large")
        except sqlite3.Error as error:
            why = "it takes too long" if str(error) == "interrupted" else str(error)
            raise mistake(
                f"This SELECT reads no private table, and cannot be run: {why:.200}.\n"
                "Write it more simply, or use SHOW TABLES and SHOW COLUMNS."
            ) from None
        names = [re.sub(r"variable\('(@[\w.@]+)'\)", r"\1", x[0]) for x in cursor.description]
    return inferred(names, rows)
