"""One node as its rule sees it, and refusing a construct by its name and place."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sqlglot import exp

from reticent.core.errors import InvalidInputError, quoted, unknown_column
from reticent.core.plan.expressions import Call, Expr, Literal
from reticent.core.plan.types import Kind, Schema
from reticent.core.plan.typing import resolve
from reticent.core.plan.typing.operands import Typed

# Where sqlglot's name for a node is not what people write.
_WRITTEN = {
    "ArraySize": "SIZE",
    "BitwiseAnd": "&",
    "ArrayContainsAll": "@>",
    "ArrayOverlaps": "&&",
    "AtTimeZone": "AT TIME ZONE",
    "DateTrunc": "TRUNC",
    "DPipe": "||",
    "Escape": "LIKE",
    "RegexpLike": "RLIKE",
    "RegexpSplit": "SPLIT",
    "StrPosition": "POSITION",
    "StrToTime": "TO_TIMESTAMP",
    "TimestampTrunc": "DATE_TRUNC",
    "TryCast": "CAST",
    "TsOrDsAdd": "DATE_ADD",
    "TsOrDsToDate": "TO_DATE",
    "Bracket": "Indexing with [...]",
    "Dot": "A field of a nested column",
    "Placeholder": "A parameter",
    "Star": "*",
    "Tuple": "A list in brackets",
}
_RANDOM = ("RAND", "RANDN", "RANDOM", "UUID", "SHUFFLE")
_CLOCKS = ("CURRENT_DATE", "CURRENT_TIME", "NOW", "CURDATE", "LOCALTIME", "GETDATE", "UTC_")
_INSTEAD = {
    "INITCAP": "Use UPPER(LEFT(x, 1)) || LOWER(SUBSTRING(x, 2)) for one word.",
    "REVERSE": "Use RIGHT(x, n), or SPLIT_PART(x, '/', -1) for the last part.",
    "TRANSLATE": "Use REPLACE or REGEXP_REPLACE.",
    "MONTHS_BETWEEN": "Use TIMESTAMPDIFF(MONTH, start, end).",
    "FORMAT": "Use ROUND(x, 2), or || to join texts.",
    "ARRAY": "Use it as in x = ANY(['a', 'b']). An empty list has LEN(x) = 0.",
}


class PlacedError(InvalidInputError):
    """A refusal of what starts at an offset of the SQL."""

    def __init__(self, message: str, start: int = 0) -> None:
        super().__init__(message)
        self.start = start


def refusal(node: exp.Expr, message: str) -> InvalidInputError:
    """An error at a node. sqlglot keeps the places of names and constants, and not of keywords."""
    starts = [each.meta["start"] for each in node.walk() if "start" in each.meta]
    return PlacedError(message, min(starts)) if starts else InvalidInputError(message)


@contextmanager
def pointing_at(node: exp.Expression) -> Iterator[None]:
    """Give a node's place to any error that has none yet."""
    try:
        yield
    except PlacedError:
        raise
    except InvalidInputError as error:
        raise refusal(node, str(error)) from None


def construct(node: exp.Expression) -> str:
    """What a message calls a node."""
    if isinstance(node, exp.Anonymous):
        return node.name.upper()[:60]
    usual = node.sql_name() if isinstance(node, exp.Func) else node.key.upper()
    return _WRITTEN.get(type(node).__name__, usual)


def unsupported(node: exp.Expression) -> InvalidInputError:
    """The error for a node that has no rule."""
    name = construct(node)
    if isinstance(node, exp.Query | exp.Exists):
        return subquery()
    if isinstance(node, exp.Window):
        cause = "A window function (OVER) reads other rows"
        fix = "Use an expression of one row."
    elif isinstance(node, exp.AggFunc):
        cause = f"{name} is an aggregate, and an expression reads only its own row"
        fix = "Release the aggregate as a query of its own, and write its result here."
    elif name in _RANDOM:
        cause = f"{name} is random, and an expression must depend only on its row"
        fix = "Compute it from a column."
    elif name.startswith(_CLOCKS):
        cause = f"{name} changes from run to run"
        fix = "Write the moment that you mean, as in DATE '2024-01-31'."
    else:
        cause = f"{'The function ' * isinstance(node, exp.Func)}{name} is not supported"
        usual = "Rewrite it with the operators and functions of docs/reference/sql-expressions.md."
        fix = _INSTEAD.get(name, usual)
    return InvalidInputError(f"{cause}.\n{fix}")


def subquery() -> InvalidInputError:
    return InvalidInputError(
        "A subquery (SELECT) is not supported in an expression.\n"
        "Write only the expression. List the values with IN (...), or join with a public table."
    )


def too_complex() -> InvalidInputError:
    return InvalidInputError(
        "This SQL expression is too deeply nested or too large.\n"
        "Compute it in steps, or use IN (...) in place of a long chain."
    )


@dataclass(frozen=True)
class Conventions:
    """Where dialects give one syntax two meanings. The defaults are DuckDB's."""

    like_escape: str | None = None
    """The escape character of a LIKE that names none."""
    cast_truncates: bool = False
    """Whether a cast to an integer drops the fraction, instead of rounding half to even."""
    floor_gives_integer: bool = False
    """Whether FLOOR and CEIL of a float are integers."""
    clamps_positions: bool = False
    """Whether position 0 of a text means 1, and a negative length means 0."""
    sunday: int = 0
    """The DAYOFWEEK of a Sunday."""
    dates_differ_by_interval: bool = False
    """Whether a date minus a date is an interval, instead of a number of days."""
    isnan_of_null: bool | None = None
    array_miss_with_null: bool | None = False
    """What ARRAY_CONTAINS gives when it finds no match and the array holds a null."""
    first_item: int = 1
    """The position in [...] of a list's first item."""
    usual_group: int = 0
    """The group that REGEXP_EXTRACT gives if none is named."""
    replaces_like_java: bool = False
    r"""Whether REGEXP_REPLACE replaces every match, and calls a group $1 instead of \1."""


@dataclass(frozen=True)
class Scope:
    """The columns that an expression can read."""

    schema: Schema
    conventions: Conventions = Conventions()
    tables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each qualifier, the name in `schema` of each of its columns."""
    rules: Mapping[str, "Rule"] = field(default_factory=dict)
    """The dialect's own rules, which come before the shared ones."""
    bind: Callable[[exp.Expression], Typed | None] | None = None
    """The value of a node to which the surrounding query gives a meaning."""

    def column(self, qualifier: str | None, name: str) -> str:
        """The name in `schema` of the column that a reference means."""
        if qualifier is None:
            return column_among(name, self.schema)
        table = match_name(qualifier, self.tables)
        if table is None:
            raise InvalidInputError(
                f'There is no table "{qualifier}".\n'
                f'Write "{name}" alone, or quote the whole name if it holds a dot.'
            )
        return self.tables[table][column_among(name, self.tables[table])]


def column_among(name: str, known: Collection[str]) -> str:
    found = match_name(name, known)
    if found is None:
        raise unknown_column(name, known)
    return found


def match_name(name: str, known: Collection[str]) -> str | None:
    """The exact match, or else the only one that differs in case."""
    if name in known:
        return name
    alike = [each for each in known if each.casefold() == name.casefold()]
    if len(alike) > 1:
        raise InvalidInputError(
            f'"{name}" could mean any of {quoted(alike)}.\nWrite it in its exact case.'
        )
    return alike[0] if alike else None


@dataclass(frozen=True)
class Site:
    """A node whose arguments have passed the allow-list."""

    node: exp.Expression
    args: Mapping[str, Any]
    """The arguments that are set."""
    scope: Scope
    translate: Callable[[exp.Expression], Typed]

    @property
    def conventions(self) -> Conventions:
        return self.scope.conventions

    def with_args(self, **args: Any) -> "Site":
        return replace(self, args={**self.args, **args})

    def typed(self, tree: Expr) -> Typed:
        """Type a function that is composed of this node's arguments."""
        return Typed(*resolve(tree, self.scope.schema))

    def raw(self, name: str) -> Any:
        """A required argument, untranslated."""
        if name not in self.args:
            raise self.refusal("is missing an argument", "Add it.")
        return self.args[name]

    def arg(self, name: str = "this") -> Typed:
        return self.translate(self.raw(name))

    def items(self) -> list[Typed]:
        return [self.translate(item) for item in self.raw("expressions")]

    def text(self, name: str, role: str) -> str:
        """An argument that must be constant text."""
        value = _constant_text(self.arg(name).expr)
        if value is None:
            raise self.refusal(f"needs constant text as its {role}", "Write it in quotes.")
        return value

    def number(self, name: str, role: str) -> int | float:
        """An argument that must be a constant number."""
        x = self.arg(name)
        if not x.dtype.is_numeric or not isinstance(x.constant, int | float):
            raise self.refusal(f"needs a constant number as its {role}", "Write it in digits.")
        return x.constant

    def integer(self, name: str, role: str) -> int:
        """An argument that must be a constant integer."""
        x = self.arg(name)
        if x.kind is not Kind.INT or not isinstance(x.constant, int):
            raise self.refusal(f"needs a constant integer as its {role}", "Write it in digits.")
        return x.constant

    def word(self, name: str) -> str:
        """An argument that is a keyword such as YEAR, quoted or not, in upper case."""
        node = self.raw(name)
        return (node.name if isinstance(node, exp.Var) else self.text(name, "unit")).upper()

    def refusal(self, cause: str, fix: str) -> InvalidInputError:
        return InvalidInputError(f"{construct(self.node)} {cause}.\n{fix}")


def _constant_text(x: Expr) -> str | None:
    """Constants that are joined, as in '%' || 'a' || '%', are a constant."""
    if isinstance(x, Call) and x.op == "concat":
        parts = [text for text in map(_constant_text, x.args) if text is not None]
        return str(x.options[0]).join(parts) if len(parts) == len(x.args) else None
    return x.value if isinstance(x, Literal) and isinstance(x.value, str) else None


class Rule(NamedTuple):
    """How to translate one kind of node."""

    args: str
    """Every argument that it handles, in order for a function that sqlglot does not know.

    There a last one that is called `expressions` takes all the rest.
    """
    build: Callable[[Site], Typed]


def set_args(node: exp.Expression, allowed: Collection[str]) -> dict[str, Any]:
    """The arguments of a node that are set, provided that all of them are allowed."""
    args = {
        name: value
        for name, value in node.args.items()
        if value is not None and value is not False and not (isinstance(value, list) and not value)
    }
    for name, value in args.items():
        if isinstance(value, exp.Query) and not (
            name in allowed and isinstance(value, exp.Subquery)
        ):
            raise subquery()
        if name not in allowed:
            raise InvalidInputError(
                f'{construct(node)} with the argument "{name}" is not supported.\n'
                "Use a form that is listed in docs/reference/sql-expressions.md."
            )
    return args
