"""What a statement on the SQL port means: a setting, a question about the schema, or a query.

Only a worker parses a query. What reads no private table is answered here, by SQLite under limits.
"""

import asyncio
import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import polars as pl
from pydantic import ValidationError

from reticent import facade
from reticent_service.refusals import Refusal
from reticent_service.service import MOST_BYTES, Answer, Caller, Service

VERSION = "8.0.36-Reticent"
IDLE_SECONDS = 8 * 3600
_LONGEST = 50_000
_MOST_TOKENS, _MOST_SECONDS = 2000, 0.25

_TOKEN = re.compile(
    r"""(--[^\n]*|/\*.*?(?:\*/|\Z)|\s+)
    |(?:'[^']*'?)+|(?:"[^"]*"?)+|`[^`]*`?|\$\$.*?(?:\$\$|\Z)
    |@@?[\w.]+|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\w+|<>|[<>!:]=|\|\||.""",
    re.VERBOSE | re.DOTALL,
)
_NO_LIMIT = re.compile(r" limit (\d+ , )?0( offset \d+)?$")
_NEVER = re.compile(r" where (\( )?(1 = 0|0 = 1|1 = 2|1 <> 1|1 != 1|false)( \))?( limit \d+)?$")
_SCOPE = re.compile(r"^@*((session|local|global)\.)?")

_SPENDS = "epsilon", "rho", "share", "accuracy"
_SETTINGS = *_SPENDS, "delta", "group_size", "column", "intervals"
_SWITCH = {"1": 1, "on": 1, "true": 1, "0": 0, "off": 0, "false": 0}
_CHARSET, _COLLATION, _SCHEMA = "utf8mb4", "utf8mb4_bin", "information_schema"
_FIXED: dict[str, object] = {
    "version": VERSION,
    "version_comment": "Reticent",
    "license": "Apache-2.0",
    "sql_mode": "ANSI_QUOTES,NO_BACKSLASH_ESCAPES",
    "max_allowed_packet": MOST_BYTES,
    "net_buffer_length": 16384,
    "init_connect": "",
    "query_cache_type": "OFF",
    "time_zone": "+00:00",
    "system_time_zone": "UTC",
    "auto_increment_increment": 1,
    "sql_select_limit": 2**63 - 1,
    **dict.fromkeys(("transaction_isolation", "tx_isolation"), "REPEATABLE-READ"),
    **dict.fromkeys(("wait_timeout", "interactive_timeout"), IDLE_SECONDS),
    **dict.fromkeys(("net_read_timeout", "net_write_timeout"), 60),
    **dict.fromkeys(("transaction_read_only", "tx_read_only", "sql_auto_is_null"), 0),
    **dict.fromkeys(("lower_case_table_names", "performance_schema", "query_cache_size"), 0),
    **dict.fromkeys(("max_execution_time", "sql_safe_updates", "session_track_schema"), 0),
    **dict.fromkeys(("session_track_system_variables", "default_storage_engine"), ""),
    **{f"collation_{x}": _COLLATION for x in ("connection", "database", "server")},
    **{
        f"character_set_{x}": _CHARSET
        for x in ("client", "connection", "database", "results", "server")
    },
}
"""What drivers ask for. Setting one is allowed, and changes nothing."""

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
_VIEWS = {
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

_Row = tuple[Any, ...]
_Columns = list[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    columns: _Columns
    """Each one's name and kind."""
    rows: Iterable[_Row] = field(default_factory=list)
    notes: int = 0


def mistake(words: str, code: int = 1064) -> Refusal:
    """With MySQL's number for it, by which some drivers act."""
    return Refusal(400, words, {"code": code})


def quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


def split_at_parameters(text: str) -> list[str]:
    marks = [each.start() for each in _matches(text) if each[0] == "?"]
    return [text[a + 1 : b] for a, b in pairwise([-1, *marks, len(text)])]


def bound(parts: Sequence[str], literals: Sequence[str]) -> str:
    """Spaces keep a value from joining what is next to it."""
    return parts[0] + "".join(f" {x} {part}" for x, part in zip(literals, parts[1:], strict=True))


class Session:
    """`turn` lets one statement at a time use SQLite, so that they take one core at most."""

    def __init__(self, service: Service, turn: asyncio.Lock, number: int) -> None:
        self._service, self._turn, self._number = service, turn, number
        self._settings: dict[str, Any] = {"intervals": 0, "autocommit": 1}
        self._in_schema = False
        self._notes: list[str] = []

    @property
    def autocommit(self) -> bool:
        return bool(self._settings["autocommit"])

    def use(self, caller: Caller, database: str) -> None:
        self._in_schema = _is_schema(caller, database)

    async def run(self, caller: Caller, text: str) -> Table | None:
        tokens = _tokens(text)
        match _lower(tokens):
            case [] | ["begin" | "commit" | "rollback", *_] | ["start", "transaction", *_]:
                return None
            case ["set", *_]:
                self._settings = _after_set(self._settings, tokens[1:])
                return None
            case ["use", _]:
                self.use(caller, _name(tokens[1]))
                return None
            case ["kill", *_]:
                raise mistake("A query cannot be stopped once it is asked.\nLet it finish.", 1095)
        return await self._table(caller, text, tokens, may_charge=True)

    async def foresee(self, caller: Caller, text: str) -> Table:
        """Its columns, for free. With none, a client learns them, or the mistake, on running it."""
        tokens = _tokens(text)
        if not tokens or tokens[0].lower() in (
            "set",
            "use",
            "begin",
            "start",
            "commit",
            "rollback",
        ):
            return Table([])
        try:
            return await self._table(caller, text, tokens, may_charge=False)
        except Refusal as refusal:
            if refusal.status != 400:
                raise
            return Table([])

    async def columns_of(self, caller: Caller, table: str) -> _Columns:
        return _typed(_find(await self._service.describe(caller), table)[1])

    async def _table(self, caller: Caller, text: str, tokens: list[str], may_charge: bool) -> Table:
        words = _lower(tokens)
        match words:
            case ["show", *_]:
                return await self._show(caller, tokens[1:])
            case ["describe" | "desc" | "explain", *path] if len(path) == 1 or path[1:-1] == ["."]:
                return await self._show(caller, ["columns", "from", *tokens[1:]])
            case ["describe" | "desc" | "explain", _, *_]:
                return await self._explain(caller, text[next(_matches(text)).end() :].strip())
            case ["select", *_] if self._is_local(words):
                views = _views(await self._service.describe(caller), _lower(map(_name, tokens)))
                return await self._select(caller, tokens, views)
        is_probe = _is_probe(words)
        if is_probe and (columns := _plain_columns(await self._service.describe(caller), tokens)):
            return Table(columns)
        if is_probe or not may_charge:
            answer = await self._ask(caller, text, dry_run=True)
            return Table(self._shown(answer.reply.fields["columns"]))
        self._notes = []
        reply = (answer := await self._ask(caller, text, dry_run=False)).reply
        paid = reply.fields["cost"]["words"] if reply.is_charged else "nothing"
        self._notes = [
            reply.fields["guarantee"],
            *reply.fields["notes"],
            f"This cost {paid}. You have {answer.left['words']} left.",
        ]
        columns = self._shown(reply.fields["columns"])
        frame = await asyncio.to_thread(pl.read_ipc_stream, reply.rows or b"")
        own = pl.DataFrame([frame[name] for name, _ in columns])
        return Table(columns, own.iter_rows(), len(self._notes))

    def _is_local(self, words: list[str]) -> bool:
        sources = [_name(after) for word, after in pairwise(words) if word == "from"]
        return all(x in ("dual", _SCHEMA) or (self._in_schema and x in _VIEWS) for x in sources)

    def _shown(self, columns: list[dict[str, Any]]) -> _Columns:
        return _typed([x for x in columns if self._settings["intervals"] or not x["is_margin"]])

    async def _ask(self, caller: Caller, text: str, dry_run: bool) -> Answer:
        request = _request(self._settings, text, dry_run)
        try:
            return await self._service.ask(caller, request)
        except Refusal as refusal:
            if named := re.search(r"\b(delta|epsilon|group_size|column)=(?!\d)", refusal.words):
                words = f"{refusal.words}\nOn this port, write SET {named[1]} = ... first."
                raise Refusal(refusal.status, words, cause=refusal.cause) from None
            raise

    async def _explain(self, caller: Caller, text: str) -> Table:
        fields = (await self._ask(caller, text, dry_run=True)).reply.fields
        cost = fields["cost"]
        price = {"cost": cost["words"], "share": cost["share"], "seconds": fields["seconds"]}
        rows = [x | price | {"refusal": fields["refusal"]} for x in fields["summary"] or [{}]]
        return _inferred(list(rows[0]), [tuple(each.values()) for each in rows])

    async def _show(self, caller: Caller, tokens: list[str]) -> Table:
        words, found = _lower(tokens), await self._service.describe(caller)
        end = next((at for at, x in enumerate(words) if x in ("like", "where")), len(words))
        is_full = words[:1] == ["full"]
        start = int(is_full or words[:1] in (["session"], ["global"]))
        rows: list[_Row] = []
        match _lower(map(_name, tokens[start:end])):
            case ["databases" | "schemas"]:
                names, rows = ["Database"], [(caller.dataset,), (_SCHEMA,)]
            case ["tables", *place]:
                database = place[-1] if place else _SCHEMA if self._in_schema else caller.dataset
                names = [f"Tables_in_{database}", "Table_type"][: 1 + is_full]
                rows = [(name, "BASE TABLE") for name in _tables(found)]
                if _is_schema(caller, database):
                    rows = [(name, "SYSTEM VIEW") for name in _VIEWS]
            case ["table", "status", *_]:
                names = ["Name", "Comment", "Engine", "Rows"]
                rows = [(name, _comment(found, name)) for name in _tables(found)]
            case ["columns" | "fields", "from" | "in", *path] if path:
                columns = _find(found, path[-1] if "." in path else path[0])[1]
                names = ["Field", "Type", "Null", "Key", "Default", "Extra"]
                rows = [(x["name"], _type(x), "YES", "", None, "") for x in columns]
                if is_full:
                    names = [*names[:2], "Collation", *names[2:], "Privileges", "Comment"]
                    pairs = zip(rows, columns, strict=True)
                    rows = [(*x[:2], None, *x[2:], "select", _about(y)) for x, y in pairs]
            case ["create", "table", *_, wanted]:
                name, columns = _find(found, wanted)
                lines = ",\n".join(f"  {_marked(x['name'])} {_type(x)}" for x in columns)
                text = f"CREATE TABLE {_marked(name)} (\n{lines}\n) DEFAULT CHARSET={_CHARSET}"
                return _inferred(["Table", "Create Table"], [(name, text)])
            case ["index" | "indexes" | "keys", *_]:
                names = ["Table", "Non_unique", "Key_name", "Seq_in_index", "Column_name"]
            case ["variables"]:
                names, variables = (
                    ["Variable_name", "Value"],
                    sorted(self._variables(caller).items()),
                )
                rows = [(name, "" if x is None else str(x)) for name, x in variables]
            case ["status"]:
                names = ["Variable_name", "Value"]
            case ["collation"]:
                names = ["Collation", "Charset", "Id", "Default", "Compiled", "Sortlen"]
                rows = [(_COLLATION, _CHARSET, 46, "Yes", "Yes", 1)]
            case ["warnings", *_]:
                return _inferred(
                    ["Level", "Code", "Message"], [("Note", 1105, x) for x in self._notes]
                )
            case ["budget"]:
                budget = caller.standing.budget_of(caller.name)
                names = ["budget", *(x for x in budget["left"] if x != "exact")]
                parts = "allowance", "spent", "left"
                rows = [(x, *(budget[x].get(name) for name in names[1:])) for x in parts]
            case _:
                raise mistake(
                    "This port cannot show that.\nUse SHOW DATABASES, TABLES, COLUMNS FROM a "
                    "table, CREATE TABLE, VARIABLES, WARNINGS or BUDGET."
                )
        table = _inferred(names, rows)
        if end == len(words):
            return table
        test = ["WHERE", _marked(names[0])] * (words[end] == "like") + tokens[end:]
        return await self._select(caller, ["SELECT * FROM shown", *test], {"shown": table})

    def _variables(self, caller: Caller) -> dict[str, object]:
        left = caller.standing.left_to(caller.name)
        own = {"budget_left": left.get("epsilon", left.get("rho")), "share_left": left["share"]}
        return _FIXED | dict.fromkeys(_SETTINGS) | self._settings | own

    async def _select(self, caller: Caller, tokens: list[str], tables: dict[str, Table]) -> Table:
        variables = self._variables(caller)
        for token in tokens:
            if token[0] == "@" and _SCOPE.sub("", token.lower()) not in variables:
                raise mistake(f"There is no variable {token:.60}.\nSee SHOW VARIABLES.", 1193)
        database = _SCHEMA if self._in_schema else caller.dataset
        functions: dict[str, Callable[..., Any]] = {
            "variable": lambda name: variables[_SCOPE.sub("", name.lower())],
            "version": lambda: VERSION,
            "connection_id": lambda: self._number,
            "now": lambda: time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime()),
            "if": lambda test, then, otherwise: then if test else otherwise,
            "concat": lambda *parts: None if None in parts else "".join(map(str, parts)),
            "convert": lambda number, _: None if number is None else int(number),
            "least": lambda *values: None if None in values else min(values),
            "locate": lambda part, text: None if text is None else text.find(part) + 1,
            **dict.fromkeys(("upper", "ucase"), lambda text: text and text.upper()),
            **dict.fromkeys(("database", "schema"), lambda: database),
            **dict.fromkeys(("user", "current_user"), lambda: f"{caller.name}@%"),
        }
        async with self._turn:
            return await asyncio.to_thread(_evaluate, _for_sqlite(tokens), tables, functions)


def _matches(text: str) -> "filter[re.Match[str]]":
    if len(text) > _LONGEST:
        raise mistake(f"A statement may have {_LONGEST:,} characters.\nList fewer keys.")
    return filter(lambda each: each[1] is None, _TOKEN.finditer(text))


def _tokens(text: str) -> list[str]:
    tokens = [each[0] for each in _matches(text)]
    while tokens[-1:] == [";"]:
        tokens.pop()
    if ";" in tokens:
        raise mistake("The SQL holds several statements.\nSend one at a time.")
    return tokens


def _lower(tokens: Iterable[str]) -> list[str]:
    return [each.lower() for each in tokens]


def _name(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0]) if token[0] in "'\"`" else token


def _marked(name: str) -> str:
    return quoted(name, '"')


def _outer(tokens: Iterable[str]) -> list[str]:
    """Without what is inside brackets."""
    found, depth = [], 0
    for token in tokens:
        depth -= token == ")"
        found += [token] * (depth <= 0)
        depth += token == "("
    return found


def _items(tokens: Iterable[str]) -> list[list[str]]:
    items: list[list[str]] = [[]]
    for token in _outer(tokens):
        if token == ",":
            items.append([])
        else:
            items[-1].append(token)
    return items


def _after_set(settings: dict[str, Any], tokens: list[str]) -> dict[str, Any]:
    """An unknown name is refused, or a misspelt budget would leave the default to be spent."""
    if "transaction" in _lower(tokens[:2]):
        return settings
    for item in _items(tokens):
        item = item[_lower(item[:1]) in (["session"], ["local"]) :]
        match _lower(map(_name, filter(None, item))):
            case ["names" | "charset", charset, *_] | ["character", "set", charset]:
                if not charset.startswith("utf8"):
                    raise mistake(f"This port speaks only UTF-8.\nUse SET NAMES {_CHARSET}.", 1115)
            case [name, "=" | ":=", _, *_]:
                name, value = _SCOPE.sub("", name), "".join(map(_name, item[2:]))
                if name in (*_SETTINGS, "autocommit"):
                    settings = _with_setting(settings, name, value)
                elif name not in _FIXED:
                    raise mistake(
                        f"There is no setting {name:.60}.\nSet one of {', '.join(_SETTINGS)}.", 1193
                    )
            case _:
                raise mistake("This SET cannot be read.\nWrite it like SET epsilon = 0.1.")
    return settings


def _with_setting(settings: dict[str, Any], name: str, text: str) -> dict[str, Any]:
    if name in ("intervals", "autocommit"):
        if text.lower() not in _SWITCH:
            raise mistake(f"{name} is on or off.\nSet it to 1 or 0.", 1231)
        return settings | {name: _SWITCH[text.lower()]}
    if text.lower() in ("null", "default"):
        return {other: x for other, x in settings.items() if other != name}
    kept = {other: x for other, x in settings.items() if not {name, other} <= {*_SPENDS}}
    try:
        kept[name] = {"column": str, "group_size": int}.get(name, float)(text)
        _request(kept, "", dry_run=True)
    except ValueError as error:
        why = (
            error.errors()[0]["msg"] if isinstance(error, ValidationError) else "It takes a number"
        )
        raise mistake(
            f"{name} cannot have that value. {why}.\nGive another, or DEFAULT to unset it.", 1231
        ) from None
    return kept


def _request(settings: Mapping[str, Any], text: str, dry_run: bool) -> "facade.QueryRequest":
    """A group size and a column are for an accuracy, and wait while none is set."""
    names = (*_SPENDS, "delta", *("group_size", "column") * ("accuracy" in settings or not text))
    amounts: dict[str, Any] = {name: settings.get(name) for name in names}
    return facade.QueryRequest(sql=text, format="arrow", dry_run=dry_run, **amounts)


def _is_probe(words: list[str]) -> bool:
    """Whether it has no rows whatever the data. A count of no rows is still one row."""
    tail, outer = " " + " ".join(words[-12:]), _outer(words)
    if _NO_LIMIT.search(tail):
        return True
    is_plain = outer.count("select") == 1 and "from" in outer
    return bool(is_plain and _NEVER.search(tail) and "(" not in outer[: outer.index("from")])


def _plain_columns(found: dict[str, Any], tokens: list[str]) -> _Columns | None:
    """Those of a SELECT of one table's columns and of constants, which no worker would take."""
    words = _lower(tokens)
    if words[0] != "select" or "from" not in words or {"group", "join", "union"} & {*words}:
        return None
    at = words.index("from")
    if "(" in words[: at + 2]:
        return None
    path = tokens[at + 1 : at + 4]
    own = _typed(_find(found, _name(path[-1] if path[1:2] == ["."] else path[0]))[1])
    kinds = {name.lower(): kind for name, kind in own} | {"1": "int", "true": "bool"}
    columns = []
    for item in _items(tokens[1:at]):
        while item[1:2] == ["."]:
            item = item[2:]
        match _lower(map(_name, item)):
            case ["*"]:
                columns += own
            case [name] | [name, _] | [name, "as", _] if name in kinds:
                columns.append((_name(item[-1]), kinds[name]))
            case _:
                return None
    return columns


def _is_schema(caller: Caller, database: str) -> bool:
    if database.lower() not in (caller.dataset.lower(), _SCHEMA):
        raise mistake(f'There is no such database.\nUse "{caller.dataset}".', 1049)
    return database.lower() == _SCHEMA


def _tables(found: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    return {found["name"]: found["columns"], **found["public_tables"]}


def _find(found: dict[str, Any], table: str) -> tuple[str, list[dict[str, Any]]]:
    tables = _tables(found)
    for name, columns in (*tables.items(), ("data", found["columns"])):
        if name.lower() == table.lower():
            return name, columns
    raise mistake(f"There is no such table.\nUse one of {', '.join(map(_marked, tables))}.", 1146)


def _typed(columns: list[dict[str, Any]]) -> _Columns:
    return [(each["name"], each["type"].split()[0]) for each in columns]


def _type(column: dict[str, Any]) -> str:
    return _TYPES.get(column["type"].split()[0], "text")


def _about(column: dict[str, Any]) -> str:
    return "; ".join(f"{x} {column[x]}" for x in ("bounds", "keys") if x in column)[:1024]


def _facts(column: dict[str, Any]) -> _Row:
    return _type(column).split("(")[0], _type(column), "", "", _about(column), ""


def _comment(found: dict[str, Any], table: str) -> str:
    return "Private: only statistics can be selected." if table == found["name"] else "Public."


def _views(found: dict[str, Any], named: list[str]) -> dict[str, Table]:
    """Those tables of information_schema that are named."""
    database, tables = found["name"], _tables(found)
    rows: dict[str, Iterable[_Row]] = {
        "schemata": (("def", x, _CHARSET, _COLLATION) for x in (database, _SCHEMA)),
        "tables": (("def", database, x, "BASE TABLE", _comment(found, x)) for x in tables),
        "columns": (
            ("def", database, table, x["name"], at, "YES", *_facts(x))
            for table, columns in tables.items()
            for at, x in enumerate(columns, 1)
        ),
    }
    return {n: _inferred(x.split(), list(rows.get(n, ()))) for n, x in _VIEWS.items() if n in named}


def _inferred(names: list[str], rows: list[_Row]) -> Table:
    """Each row is cut, or filled with nulls, to fit."""
    rows = [(*row, *[None] * (len(names) - len(row)))[: len(names)] for row in rows]
    columns = []
    for at, name in enumerate(names):
        types = {type(row[at]) for row in rows if row[at] is not None}
        kind = "int" if types == {int} else "float" if types and types <= {int, float} else "string"
        columns.append((name, kind))
    return Table(columns, rows)


def _for_sqlite(tokens: list[str]) -> str:
    """SQLite can copy a subquery exponentially often before any limit is checked, so none pass."""
    words = _lower(tokens)
    is_nested = words.count("select") > _outer(words).count("select")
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


def _evaluate(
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
        database.execute(f"ATTACH ':memory:' AS {_SCHEMA}")
        database.execute("CREATE TABLE dual AS SELECT 1")
        for name, table in tables.items():
            heads = ", ".join(f"{_marked(x)} COLLATE NOCASE" for x, _ in table.columns)
            database.execute(f"CREATE TABLE {_SCHEMA}.{name} ({heads})")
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
    return _inferred(names, rows)
