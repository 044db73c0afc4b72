"""Plans as JSON, and back. Equal text means the same question."""

import dataclasses
import json
import typing
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache
from hashlib import sha256
from types import UnionType
from typing import Any, TypeAlias

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import Call, Column, Literal
from reticent.core.plan.statistics import Clip, Stat, Statistic
from reticent.core.plan.types import DataType, Kind, to_constants, to_series

FORMAT_VERSION = 1

Tags: TypeAlias = Mapping[type, str]
"""For each class, its tag and then the stored name of each of its fields, in their order."""

# These words are the stored format. They stay as they are, whatever the classes come to be called.
TAGS: Tags = {
    DataType: "DataType kind levels zone item",
    Column: "Column name",
    Literal: "Literal value dtype",
    Call: "Call op args options",
    Statistic: "Statistic name kind input bounds candidates rank ddof signed auto_bounds"
    " other_bounds floored",
    Clip: "Clip norms share",
    plan.Field: "Field name expr dtype",
    plan.Order: "Order field descending nulls_last",
    plan.KeyCap: "KeyCap rows sample",
    plan.Summary: "Summary name function input dtype",
    plan.Scan: "Scan source",
    plan.Public: "Public columns rows",
    plan.Filter: "Filter table predicate",
    plan.Project: "Project table fields",
    plan.Product: "Product left right",
    plan.Union: "Union left right",
    plan.Unique: "Unique table",
    plan.TruncateRows: "TruncateRows table identifier by limit keep",
    plan.TruncateGroups: "TruncateGroups table identifier by limit keep",
    plan.Join: "Join left right on how nulls_equal caps",
    plan.PerPerson: "PerPerson table by summaries pooled",
    plan.Windowed: "Windowed name function input dtype start end peers",
    plan.Window: "Window table by order columns",
    plan.Repeat: "Repeat table name labels",
    plan.Explode: "Explode table items limit or_null",
    plan.Aggregate: "Aggregate table by inputs statistics keys clip",
    plan.Contingency: "Contingency table axes algorithm",
    plan.Dimension: "Dimension values size bounds",
    plan.Workload: "Workload table dimensions asked",
}
_CLASSES = {words.split()[0]: kind for kind, words in TAGS.items()}
_NODES = {*TAGS, plan.Pinned, plan.Apply, plan.DeclaredKeys}

MOST_DEPTH, MOST_NODES, MOST_CHARACTERS = 400, 2_000_000, 50_000_000


class _HoldsCode(Exception):
    pass


def to_json(
    node: object, lone_table: bool = False, *, rows: bool = False, tags: Tags = TAGS
) -> str | None:
    """None for a plan that holds a Python function, since no text says what that does.

    Where a budget has a `lone_table`, what the program calls it is left out. A public table is
    named by a digest, and with `rows` it is written out too. Fields at their default are left
    out, so one that is added later changes the text of no existing plan.
    """
    pins: list[plan.Pinned] = []

    def write(value: Any) -> object:
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, tuple | list):
            return list(map(write, value))
        if isinstance(value, float):
            return {"float": value.hex()}
        if isinstance(value, Fraction):
            return {"fraction": str(value)}
        if isinstance(value, pl.DataFrame):
            listed = {"values": [write(to_constants(column)) for column in value]} if rows else {}
            return {"rows": value.height, "sha256": _digest(value), **listed}
        if isinstance(value, plan.Pinned):
            # One table pinned twice holds two samples, so say which is which.
            pins.extend([value] * (value not in pins))
            return {"Pinned": [pins.index(value), write(value.table)]}
        if isinstance(value, plan.Apply):
            raise _HoldsCode
        tag, *names = tags[type(value)].split()
        value = _normal(value, lone_table)
        fields = {
            name: write(item)
            for name, field in zip(names, dataclasses.fields(value), strict=False)
            for item in [getattr(value, field.name)]
            if field.default is dataclasses.MISSING or item != field.default
        }
        if isinstance(value, Statistic) and len(value.inputs) == 1:
            fields["input"] = value.inputs[0]
        return {tag: fields}

    try:
        document = {"version": FORMAT_VERSION, "plan": write(node)}
    except _HoldsCode:
        return None
    return json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False)


def from_json(text: str, lone_table: str = "", *, outline: bool = False) -> Any:
    """Read what `to_json` wrote. Its form is checked here, and its meaning by `validate`.

    An `outline` is a ledger's own text, read for its wording. Its public tables have no rows.
    """
    pins: dict[int, plan.Pinned] = {}

    def read(tagged: dict[str, Any]) -> Any:
        match list(tagged.items()):
            case [("float", str(digits))]:
                return float.fromhex(digits)
            case [("fraction", str(digits))]:
                return Fraction(*map(int, digits.split("/")))
            case [("Pinned", [int(number), table])]:
                first = pins.setdefault(number, plan.Pinned(table))
                if first.table is not table and to_json(first.table) != to_json(table):
                    raise ValueError("one pin names two tables")
                return first
            case [(tag, dict(fields))] if tag in _CLASSES:
                return _built(_CLASSES[tag], fields, lone_table, outline)
        return tagged

    if len(text) > MOST_CHARACTERS and not outline:
        raise _too_large()
    try:
        document = json.loads(text, object_hook=read)
        if document.keys() != {"version", "plan"} or repr(document["version"]) != "1":
            raise ValueError("its version is unknown")
    except RecursionError:
        raise _too_large() from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, *_POLARS) as error:
        raise _malformed(f"{error!s:.200}".partition("\n")[0]) from None
    if not outline:
        check_form(document["plan"])
    return document["plan"]


_POLARS = pl.exceptions.PolarsError, pl.exceptions.PanicException


def _built(kind: type, stored: dict[str, Any], lone_table: str, outline: bool) -> Any:
    tag, *names = TAGS[kind].split()
    if unknown := stored.keys() - names:
        raise ValueError(f'{tag} has no field "{min(unknown)}"')
    own = dict(zip(names, dataclasses.fields(kind), strict=False))
    fields = {own[name].name: _tuples(item) for name, item in stored.items()}
    if kind in (DataType, Statistic):
        fields["kind"] = (Kind if kind is DataType else Stat)(fields["kind"])
    if kind is Statistic and type(fields.get("inputs")) is int:
        fields["inputs"] = (fields["inputs"],)
    if kind is plan.Scan and fields["source"] == "":
        fields["source"] = lone_table
    if kind is plan.Public:
        if not outline and "values" not in fields["rows"]:
            raise ValueError("a public table's rows are left out")
        pairs = () if outline else zip(fields["columns"], fields["rows"]["values"], strict=True)
        columns = (to_series(values, dtype) for (_, dtype), values in pairs)
        rows = pl.DataFrame({str(i): column for i, column in enumerate(columns)})
        said = {**fields["rows"], "values": None}
        if not outline and said != {"rows": rows.height, "sha256": _digest(rows), "values": None}:
            raise ValueError("a public table's rows do not match their digest")
        fields["rows"] = rows
    return kind(**fields)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def check_form(root: object) -> None:
    """Refuse a tree that is too deep or too large, or has a field of another type than its own."""
    level, size = [root], 0
    for _ in range(MOST_DEPTH):
        below: list[object] = []
        for node in level:
            kind: type = type(node)
            if kind not in _NODES:
                raise _malformed(f"it holds an unknown {kind.__name__}")
            for name, fits in _tests_of(kind).items():
                if not fits(getattr(node, name), below, 0):
                    raise _malformed(f'"{name}" of {kind.__name__} has the wrong type')
        level, size = below, size + len(below)
        if not level:
            return
        if size > MOST_NODES:
            break
    raise _too_large()


_Test: TypeAlias = Callable[[Any, list[object], int], bool]
"""Whether a value, within so many tuples, has exactly some type. Its nodes join the list."""


@cache
def _tests_of(kind: Any) -> dict[str, _Test]:
    return {name: _test_for(hint) for name, hint in typing.get_type_hints(kind).items()}


def _test_for(hint: Any) -> _Test:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return lambda value, *_: isinstance(value, str) and value in args
    if isinstance(hint, str | typing.ForwardRef):  # Only an option holds others of its own type.
        return lambda value, *rest: _option_test()(value, *rest)
    is_union = origin in (UnionType, typing.Union)
    tests = [_test_for(each) for each in args if each is not ...] if origin is not Callable else []
    by_type = dict(zip(args, tests, strict=True)) if is_union else {}

    def plain(value: Any, nodes: list[object], depth: int) -> bool:
        if type(value) is hint and hint in _NODES:
            nodes.append(value)
        return type(value) is hint or hint is Any or (hint is str and isinstance(value, str))

    def union(value: Any, nodes: list[object], depth: int) -> bool:
        if own := by_type.get(type(value)):
            return own(value, nodes, depth)
        return any(fits(value, nodes, depth) for fits in tests)

    def items(value: Any, nodes: list[object], depth: int) -> bool:
        if type(value) is not tuple or depth >= 4:
            return False
        wanted = tests * len(value) if args[-1] is ... else tests
        pairs = zip(wanted, value, strict=False)
        return len(wanted) == len(value) and all(fits(x, nodes, depth + 1) for fits, x in pairs)

    if isinstance(hint, type):
        return plain
    if is_union or origin is tuple:
        return union if is_union else items
    return lambda value, *_: origin is Callable and callable(value)


@cache
def _option_test() -> _Test:
    return _test_for(typing.get_type_hints(Call)["options"].__args__[0])


def _malformed(cause: str) -> InvalidInputError:
    return InvalidInputError(
        f"This is not a plan: {cause}.\nBuild it with this Reticent's queries."
    )


def _too_large() -> InvalidInputError:
    return InvalidInputError("This plan is too deep or too large.\nAsk for it in smaller queries.")


def _normal(node: Any, lone_table: bool) -> Any:
    """Remove differences that cannot change an answer."""
    match node:
        case plan.Scan() if lone_table:
            return plan.Scan("")
        case plan.Project(table, fields):
            return plan.Project(table, tuple(sorted(fields, key=lambda field: field.name)))
        case Call("is_in", args, (tuple(values), *options)):
            return Call("is_in", args, (tuple(sorted(set(values), key=repr)), *options))
    return node


def _digest(rows: pl.DataFrame) -> str:
    """Of a public table's rows, in any order."""
    columns = [column.alias("c").to_physical() for column in rows if column.dtype != pl.Null]
    table = pl.DataFrame({str(i): column for i, column in enumerate(columns)})
    if any(column.dtype.is_nested() for column in columns) or not columns:
        text = json.dumps(sorted(map(json.dumps, table.iter_rows())))
    else:
        text = json.dumps([column.to_list() for column in table.sort(table.columns)])
    return sha256(text.encode()).hexdigest()
