"""Name a construct that is not supported, point at its place, and say what to do instead."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlglot import exp

from reticent.core.errors import InvalidInputError

# Where sqlglot's name for a node is not what people write.
_WRITTEN = {
    "ArraySize": "SIZE",
    "DateTrunc": "TRUNC",
    "DPipe": "||",
    "Escape": "LIKE",
    "RegexpLike": "RLIKE",
    "RegexpSplit": "SPLIT",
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
_CLOCKS = ("CURRENT_DATE", "CURRENT_TIME", "NOW", "CURDATE", "LOCALTIME")


class PlacedError(InvalidInputError):
    """A refusal of what starts at an offset of the SQL."""

    def __init__(self, message: str, start: int = 0) -> None:
        super().__init__(message)
        self.start = start


def refusal(node: exp.Expression, message: str) -> InvalidInputError:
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
        fix = "Rewrite it with the operators and functions listed in docs/sql-expressions.md."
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
