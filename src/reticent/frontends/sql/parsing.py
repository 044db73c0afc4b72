"""Parse one SELECT, and ask questions of its nodes."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count, pairwise
from typing import Any

from sqlglot import Dialect, Token, TokenType, exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.statistics import Stat
from reticent.frontends.sql.spellings import CALL_MARK, OTHER_AGGREGATES, rewrite
from reticent.frontends.sql.tokens import (
    EXAMPLE,
    MOST_JOINS,
    check_joins,
    check_row_counts,
    check_words,
    respelled,
    split_keys,
)
from reticent.frontends.sql_adapter.duckdb import MOST_ARGS, RULES
from reticent.frontends.sql_adapter.nodes import functions_of
from reticent.frontends.sql_adapter.parsing import (
    check_brackets,
    check_pairs,
    parse_tokens,
    tokenize,
)
from reticent.frontends.sql_adapter.site import PlacedError, refusal

AGGREGATES: dict[str, Stat | None] = {
    **dict.fromkeys(("COUNT", "COUNT_SIGNED"), Stat.COUNT),
    "SUM": Stat.SUM,
    **dict.fromkeys(("AVG", "MEAN"), Stat.MEAN),
    **dict.fromkeys(("VARIANCE", "VAR_SAMP", "VAR_POP"), Stat.VAR),
    **dict.fromkeys(("STDDEV", "STDDEV_SAMP", "STDDEV_POP"), Stat.STD),
    **dict.fromkeys(("COVAR_SAMP", "COVAR_POP"), Stat.COV),
    **dict.fromkeys(("MEDIAN", "QUANTILE", "QUANTILE_CONT", "QUANTILE_DISC"), Stat.QUANTILE),
    "CORR": Stat.CORR,
    "WEIGHTED_COUNT": Stat.LEN,
    "WEIGHTED_SUM": Stat.SUM,
    "WEIGHTED_AVG": Stat.MEAN,
    **dict.fromkeys(("WEIGHTED_MEDIAN", "WEIGHTED_QUANTILE"), Stat.QUANTILE),
    **dict.fromkeys(("MIN", "MAX", "ARG_MIN", "ARG_MAX", "MIN_BY", "MAX_BY")),
    **dict.fromkeys(("BOOL_OR", "BOOL_AND", "EVERY", "ANY_VALUE", "FIRST", "LAST")),
}
"""Each aggregate, and the private statistic that it stands for, if any."""

_CLAUSES = {
    "order": "ORDER BY",
    "except_": "EXCLUDE",
    "direction": "FETCH",
    "method": "NATURAL or ASOF",
}


def parts(node: exp.Expression, allowed: str) -> dict[str, Any]:
    """The arguments of a node that are set, provided that all of them are allowed."""
    found = {
        name: value
        for name, value in node.args.items()
        if value is not None and value is not False and not (isinstance(value, list) and not value)
    }
    for name, value in found.items():
        if name not in allowed.split():
            first = value[0] if isinstance(value, list) else value
            raise refusal(
                first if isinstance(first, exp.Expression) else node,
                f"{_CLAUSES.get(name, name.strip('_').upper())} is not supported here.\n"
                "Use a form that is listed in docs/reference/sql.md.",
            )
    return found


def bare(node: exp.Expression) -> exp.Expression:
    """A node without the brackets around it."""
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def aggregate_name(node: exp.Expression) -> str | None:
    """The function of an aggregate, with or without its FILTER."""
    call = node.this if isinstance(node, exp.Filter) else node
    name = call.name.removesuffix(CALL_MARK) if isinstance(call, exp.Anonymous) else None
    return name if name in AGGREGATES else None


def aggregates_in(*nodes: exp.Expression) -> Iterator[exp.Expression]:
    """The outermost aggregates, leaving subqueries to be refused where they are translated."""
    pending = list(reversed(nodes))
    while pending:
        node = pending.pop()
        if aggregate_name(node):
            yield node
        elif isinstance(node, exp.Grouping | exp.GroupingId):
            continue
        elif isinstance(node, exp.Window):
            # Its own function reads the window's rows, and only what is inside reads a group's.
            inside = [each for each in node.iter_expressions() if each is not node.this]
            pending += reversed([*window_call(node).iter_expressions(), *inside])
        elif isinstance(node, exp.AggFunc):
            raise refusal(
                node,
                f"The aggregate {node.sql_name()} is not supported.\n"
                "Use COUNT, SUM, AVG, VARIANCE, STDDEV, MEDIAN or QUANTILE.",
            )
        elif not isinstance(node, exp.Query):
            pending += reversed(list(node.iter_expressions()))


def window_call(window: exp.Expression) -> exp.Expression:
    """The function of a window, without its FILTER or IGNORE NULLS."""
    call: exp.Expression = window.this
    while isinstance(call, exp.Filter | exp.IgnoreNulls | exp.RespectNulls):
        call = call.this
    return call


def whole_number(node: exp.Expression) -> int | None:
    """The value of a node that is only digits."""
    is_digits = isinstance(node, exp.Literal) and not node.is_string and node.name.isdecimal()
    return int(node.name) if is_digits and len(node.name) <= 18 else None


def unused(name: str, taken: Collection[str]) -> str:
    """The name, with a number after it if it is taken."""
    if name not in taken:
        return name
    return next(each for n in count(2) if (each := f"{name}_{n}") not in taken)


_FUNCTIONS = functions_of(RULES)
_NAMES = (TokenType.VAR, TokenType.FIRST)


def parse_statement(text: str) -> exp.Expression:
    if not isinstance(text, str):
        raise InvalidInputError(f"SQL must be text, not {type(text).__name__}.\n{EXAMPLE}")
    reader = Dialect.get_or_raise("duckdb")
    tokens = tokenize(text, reader)
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    if not (tokens := respelled(text, tokens)):
        raise InvalidInputError(f"The SQL holds no query.\n{EXAMPLE}")
    check_words(tokens)
    check_pairs(text, tokens)
    check_brackets(text, tokens, MOST_ARGS)
    check_joins(tokens)
    check_row_counts(tokens)
    _mark_aggregates(tokens)
    query, lists = split_keys(tokens)
    select = parse_tokens(text, query, reader, _FUNCTIONS)
    for join in list(select.find_all(exp.Join))[MOST_JOINS:]:
        raise refusal(join, f"The SQL joins more than {MOST_JOINS} tables.\nSimplify it.")
    rewrite(select)
    groups = {each.comments[0]: each for each in select.find_all(exp.Group) if each.comments}
    for position, keys in enumerate(lists):
        if (group := groups.get(str(position))) is None:
            raise PlacedError("These keys belong to no GROUP BY.\nRemove them.", keys[0].start)
        group.meta["keys"] = parse_tokens(text, keys, reader, _FUNCTIONS, exp.Condition)
    return select


def _mark_aggregates(tokens: Sequence[Token]) -> None:
    """sqlglot leaves all the arguments of a function alone only if it does not know its name."""
    for name, following in pairwise(tokens):
        is_call = name.token_type in _NAMES and following.token_type is TokenType.L_PAREN
        if is_call and (name.text.upper() in AGGREGATES or name.text.upper() in OTHER_AGGREGATES):
            name.token_type, name.text = TokenType.VAR, name.text.upper() + CALL_MARK
