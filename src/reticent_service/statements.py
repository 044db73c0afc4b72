"""What a statement on the SQL port means: a setting, a question about the schema, or a query.

Only a worker parses a query. What reads no private table is answered from `schema`.
"""

import asyncio
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import polars as pl
from pydantic import ValidationError

from reticent import facade
from reticent_service.refusals import Refusal
from reticent_service.schema import (
    CHARSET,
    COLLATION,
    SCHEMA,
    VIEWS,
    Columns,
    Row,
    Table,
    about,
    comment_on,
    evaluate,
    find_table,
    for_sqlite,
    inferred,
    is_schema,
    lowered,
    marked,
    mistake,
    tables_of,
    type_of,
    typed,
    unbracketed,
    views_of,
)
from reticent_service.service import MOST_BYTES, Answer, Caller, Service

VERSION = "8.0.36-Reticent"
IDLE_SECONDS = 8 * 3600
_LONGEST = 50_000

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
    **{f"collation_{x}": COLLATION for x in ("connection", "database", "server")},
    **{
        f"character_set_{x}": CHARSET
        for x in ("client", "connection", "database", "results", "server")
    },
}
"""What drivers ask for. Setting one is allowed, and changes nothing."""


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
        self._in_schema = is_schema(caller, database)

    async def run(self, caller: Caller, text: str) -> Table | None:
        tokens = _tokens(text)
        match lowered(tokens):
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

    async def columns_of(self, caller: Caller, table: str) -> Columns:
        return typed(find_table(await self._service.describe(caller), table)[1])

    async def _table(self, caller: Caller, text: str, tokens: list[str], may_charge: bool) -> Table:
        words = lowered(tokens)
        match words:
            case ["show", *_]:
                return await self._show(caller, tokens[1:])
            case ["describe" | "desc" | "explain", *path] if len(path) == 1 or path[1:-1] == ["."]:
                return await self._show(caller, ["columns", "from", *tokens[1:]])
            case ["describe" | "desc" | "explain", _, *_]:
                return await self._explain(caller, text[next(_matches(text)).end() :].strip())
            case ["select", *_] if self._is_local(words):
                views = views_of(await self._service.describe(caller), lowered(map(_name, tokens)))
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
        return all(x in ("dual", SCHEMA) or (self._in_schema and x in VIEWS) for x in sources)

    def _shown(self, columns: list[dict[str, Any]]) -> Columns:
        return typed([x for x in columns if self._settings["intervals"] or not x["is_margin"]])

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
        return inferred(list(rows[0]), [tuple(each.values()) for each in rows])

    async def _show(self, caller: Caller, tokens: list[str]) -> Table:
        words, found = lowered(tokens), await self._service.describe(caller)
        end = next((at for at, x in enumerate(words) if x in ("like", "where")), len(words))
        is_full = words[:1] == ["full"]
        start = int(is_full or words[:1] in (["session"], ["global"]))
        rows: list[Row] = []
        match lowered(map(_name, tokens[start:end])):
            case ["databases" | "schemas"]:
                names, rows = ["Database"], [(caller.dataset,), (SCHEMA,)]
            case ["tables", *place]:
                database = place[-1] if place else SCHEMA if self._in_schema else caller.dataset
                names = [f"Tables_in_{database}", "Table_type"][: 1 + is_full]
                rows = [(name, "BASE TABLE") for name in tables_of(found)]
                if is_schema(caller, database):
                    rows = [(name, "SYSTEM VIEW") for name in VIEWS]
            case ["table", "status", *_]:
                names = ["Name", "Comment", "Engine", "Rows"]
                rows = [(name, comment_on(found, name)) for name in tables_of(found)]
            case ["columns" | "fields", "from" | "in", *path] if path:
                columns = find_table(found, path[-1] if "." in path else path[0])[1]
                names = ["Field", "Type", "Null", "Key", "Default", "Extra"]
                rows = [(x["name"], type_of(x), "YES", "", None, "") for x in columns]
                if is_full:
                    names = [*names[:2], "Collation", *names[2:], "Privileges", "Comment"]
                    pairs = zip(rows, columns, strict=True)
                    rows = [(*x[:2], None, *x[2:], "select", about(y)) for x, y in pairs]
            case ["create", "table", *_, wanted]:
                name, columns = find_table(found, wanted)
                lines = ",\n".join(f"  {marked(x['name'])} {type_of(x)}" for x in columns)
                text = f"CREATE TABLE {marked(name)} (\n{lines}\n) DEFAULT CHARSET={CHARSET}"
                return inferred(["Table", "Create Table"], [(name, text)])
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
                rows = [(COLLATION, CHARSET, 46, "Yes", "Yes", 1)]
            case ["warnings", *_]:
                return inferred(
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
        table = inferred(names, rows)
        if end == len(words):
            return table
        test = ["WHERE", marked(names[0])] * (words[end] == "like") + tokens[end:]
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
        database = SCHEMA if self._in_schema else caller.dataset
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
            return await asyncio.to_thread(evaluate, for_sqlite(tokens), tables, functions)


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


def _name(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0]) if token[0] in "'\"`" else token


def _items(tokens: Iterable[str]) -> list[list[str]]:
    items: list[list[str]] = [[]]
    for token in unbracketed(tokens):
        if token == ",":
            items.append([])
        else:
            items[-1].append(token)
    return items


def _after_set(settings: dict[str, Any], tokens: list[str]) -> dict[str, Any]:
    """An unknown name is refused, or a misspelt budget would leave the default to be spent."""
    if "transaction" in lowered(tokens[:2]):
        return settings
    for item in _items(tokens):
        item = item[lowered(item[:1]) in (["session"], ["local"]) :]
        match lowered(map(_name, filter(None, item))):
            case ["names" | "charset", charset, *_] | ["character", "set", charset]:
                if not charset.startswith("utf8"):
                    raise mistake(f"This port speaks only UTF-8.\nUse SET NAMES {CHARSET}.", 1115)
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
    tail, outer = " " + " ".join(words[-12:]), unbracketed(words)
    if _NO_LIMIT.search(tail):
        return True
    is_plain = outer.count("select") == 1 and "from" in outer
    return bool(is_plain and _NEVER.search(tail) and "(" not in outer[: outer.index("from")])


def _plain_columns(found: dict[str, Any], tokens: list[str]) -> Columns | None:
    """Those of a SELECT of one table's columns and of constants, which no worker would take."""
    words = lowered(tokens)
    if words[0] != "select" or "from" not in words or {"group", "join", "union"} & {*words}:
        return None
    at = words.index("from")
    if "(" in words[: at + 2]:
        return None
    path = tokens[at + 1 : at + 4]
    own = typed(find_table(found, _name(path[-1] if path[1:2] == ["."] else path[0]))[1])
    kinds = {name.lower(): kind for name, kind in own} | {"1": "int", "true": "bool"}
    columns = []
    for item in _items(tokens[1:at]):
        while item[1:2] == ["."]:
            item = item[2:]
        match lowered(map(_name, item)):
            case ["*"]:
                columns += own
            case [name] | [name, _] | [name, "as", _] if name in kinds:
                columns.append((_name(item[-1]), kinds[name]))
            case _:
                return None
    return columns
