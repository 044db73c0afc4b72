"""Reading the names, constants and conditions that a user passes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import polars as pl

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan.expressions import Call, Expr, Literal, Value
from reticent.core.plan.types import DataType, Schema
from reticent.frontends.polars_adapter import translate
from reticent.io.frames import public_frame

_T = TypeVar("_T")


def expect(value: object, kind: type[_T], what: str, example: str) -> _T:
    if not isinstance(value, kind):
        raise InvalidInputError(
            f"{what} cannot be a value of type {type(value).__name__}.\nPass {example}."
        )
    return value


def read_name(name: object, what: str = "A column name") -> str:
    return expect(name, str, what, "text")


def read_names(names: object) -> tuple[str, ...]:
    """One column name or several. None is no names."""
    if names is None:
        return ()
    given = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    found = tuple(read_name(name) for name in given)
    if len(set(found)) < len(found):
        raise InvalidInputError(f"A column is repeated in {quoted(found)}.\nList each once.")
    return found


def read_mapping(mapping: object, what: str, example: str) -> dict[str, Any]:
    """A copy of a dict whose keys are names."""
    if not isinstance(mapping, Mapping):
        raise InvalidInputError(f"{what} must be a dict.\nPass, for example, {example}.")
    return {read_name(name, f"A key of {what}"): value for name, value in mapping.items()}


def read_source_id(source_id: object, of: str = "a table") -> str:
    name = read_name(source_id, f"The name of {of}")
    if not name.isidentifier():
        raise InvalidInputError(
            f'"{name}" cannot name {of}.\n'
            "Use letters, digits and underscores, and do not start with a digit."
        )
    return name


def read_constants(values: Sequence[object], what: str) -> tuple[tuple[Value, ...], DataType]:
    """Python values of one type, as a plan holds them."""
    rows, schema = public_frame({what: values})
    if not schema[what].is_scalar:
        raise InvalidInputError(
            f'The values of "{what}" are of type {schema[what]}.\n'
            "Use numbers, text, dates or times."
        )
    return tuple(rows.to_series().to_physical()), schema[what]


def read_constant(value: object, what: str) -> Literal:
    (constant,), dtype = read_constants([value], what)
    return Literal(constant, dtype)


def read_condition(condition: object, schema: Schema) -> Expr:
    """A SQL condition or a Polars expression."""
    if isinstance(condition, pl.Expr):
        tests = tuple(expr for _, expr in translate(condition, schema))
        if not tests:
            raise InvalidInputError(f"{condition} matches no column.\nUse one of {quoted(schema)}.")
        return tests[0] if len(tests) == 1 else Call("and", tests)
    text = expect(condition, str, "A condition", 'SQL such as "age > 17", or a Polars expression')
    # sqlglot is slow to import, so only SQL conditions load it.
    from reticent.frontends.sql_adapter import translate_sql

    return translate_sql(text, schema)
