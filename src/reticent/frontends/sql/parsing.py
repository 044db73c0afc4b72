"""Parse one SELECT, and ask questions of its nodes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any

from sqlglot import Dialect, Token, TokenType, exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.statistics import Stat
from reticent.frontends.sql_adapter.duckdb import MOST_ARGS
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

CALL_MARK = "()"
"""Ends the name of an aggregate in a parsed tree."""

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
                "Use a form that is listed in docs/sql.md.",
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


_EXAMPLE = "Write one such as SELECT COUNT(*) FROM data."
_REFUSED = {
    TokenType.SEMICOLON: "The SQL holds several statements.\nSend one SELECT at a time.",
    TokenType.RECURSIVE: "A recursive WITH is not supported.\nWrite out each step.",
}
_LIMITS = {TokenType.SELECT: 50, TokenType.JOIN: 30}
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET)
_ROW_COUNTS = (TokenType.LIMIT, TokenType.OFFSET)
_AFTER_KEYS = (
    TokenType.HAVING,
    TokenType.WINDOW,
    TokenType.QUALIFY,
    TokenType.ORDER_BY,
    *_ROW_COUNTS,
)
_NAMES = (TokenType.VAR, TokenType.FIRST)


@dataclass(frozen=True)
class Statement:
    select: exp.Expression
    keys: exp.Expression | None
    """What follows USING KEYS."""


def parse_statement(text: str) -> Statement:
    if not isinstance(text, str):
        raise InvalidInputError(f"SQL must be text, not {type(text).__name__}.\n{_EXAMPLE}")
    reader = Dialect.get_or_raise("duckdb")
    tokens = tokenize(text, reader)
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise InvalidInputError(f"The SQL holds no query.\n{_EXAMPLE}")
    _check_words(tokens)
    check_pairs(text, tokens)
    check_brackets(text, tokens, MOST_ARGS)
    _check_joins(tokens)
    _check_row_counts(tokens)
    for name, following in pairwise(tokens):
        # sqlglot leaves all the arguments of a function alone only if it does not know its name.
        is_call = name.token_type in _NAMES and following.token_type is TokenType.L_PAREN
        if is_call and name.text.upper() in AGGREGATES:
            name.token_type, name.text = TokenType.VAR, name.text.upper() + CALL_MARK
    query, keys = _split_keys(tokens)
    select, most = parse_tokens(text, query, reader), _LIMITS[TokenType.JOIN]
    for join in list(select.find_all(exp.Join))[most:]:
        raise refusal(join, f"The SQL joins more than {most} tables.\nSimplify it.")
    return Statement(select, parse_tokens(text, keys, reader, exp.Condition) if keys else None)


def _check_words(tokens: Sequence[Token]) -> None:
    first = next((each for each in tokens if each.token_type is not TokenType.L_PAREN), tokens[0])
    if first.token_type not in (TokenType.SELECT, TokenType.WITH):
        raise PlacedError(f"Only a SELECT can be run.\n{_EXAMPLE}", tokens[0].start)
    for token in tokens:
        if token.token_type in _REFUSED:
            raise PlacedError(_REFUSED[token.token_type], token.start)
    for kind, most in _LIMITS.items():
        if excess := [token for token in tokens if token.token_type is kind][most:]:
            raise PlacedError(
                f"The SQL has more than {most} {kind.name}s.\nSimplify it.", excess[0].start
            )


def _with_depths(tokens: Sequence[Token]) -> Iterator[tuple[int, Token]]:
    """Each token, and how many brackets are open around it."""
    depth = 0
    for token in tokens:
        depth -= token.token_type in _CLOSING
        yield depth, token
        depth += token.token_type in _OPENING


def _check_joins(tokens: Sequence[Token]) -> None:
    """Each JOIN that lacks a condition doubles the work of parsing, so this comes first."""
    waiting: dict[int, Token] = {}
    for (_, before), (depth, token) in pairwise(_with_depths(tokens)):
        if before.token_type is TokenType.CROSS and token.token_type is TokenType.JOIN:
            continue
        if token.token_type in (TokenType.ON, TokenType.USING):
            waiting.pop(depth, None)
        elif token.token_type is TokenType.JOIN and waiting.setdefault(depth, token) is not token:
            break
    for token in waiting.values():
        raise PlacedError(
            "This JOIN has no condition.\nAdd ON a.x = b.x, or USING (x).", token.start
        )


def _check_row_counts(tokens: Sequence[Token]) -> None:
    """sqlglot parses what follows LIMIT twice, so nothing may nest there."""
    kinds = [*(token.token_type for token in tokens), None, None]
    for at, token in enumerate(tokens):
        if token.token_type in _ROW_COUNTS and kinds[at - 1] is not TokenType.DOT:
            ends = kinds[at + 2] in (*_ROW_COUNTS, TokenType.R_PAREN, TokenType.USING, None)
            if kinds[at + 1] is not TokenType.NUMBER or not ends:
                raise PlacedError(
                    f"{token.token_type.name} takes a whole number, and ends its SELECT.\n"
                    "Write it like LIMIT 10 OFFSET 20. Put a column of this name in double quotes.",
                    token.start,
                )


def _split_keys(tokens: list[Token]) -> tuple[list[Token], list[Token]]:
    """The tokens of the query without USING KEYS, and those of the keys."""
    depths = [depth for depth, _ in _with_depths(tokens)]
    for at, (using, word) in enumerate(pairwise(tokens)):
        if using.token_type is not TokenType.USING or word.text.upper() != "KEYS":
            continue
        outer = [(i, token.token_type) for i, token in enumerate(tokens) if not depths[i]]
        clauses = [i for i, kind in outer if kind in (TokenType.GROUP_BY, *_AFTER_KEYS)]
        before = [tokens[i].token_type for i in clauses if i < at]
        end = next((i for i in clauses if i > at), len(tokens))
        if depths[at] or before != [TokenType.GROUP_BY] or end == at + 2:
            raise PlacedError(
                "USING KEYS goes right after the last GROUP BY, and needs keys.\n"
                "Write it like GROUP BY ward USING KEYS ['A', 'B'].",
                using.start,
            )
        return tokens[:at] + tokens[end:], tokens[at + 2 : end]
    return tokens, []
