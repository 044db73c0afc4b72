"""Parse SQL: within limits, in silence, and more strictly than sqlglot does."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

from sqlglot import Dialect, Parser, Token, TokenType, exp
from sqlglot.errors import ParseError, TokenError

from reticent.core.errors import InvalidInputError
from reticent.frontends.sql_adapter.site import PlacedError, subquery, too_complex

_MAX_LENGTH = 50_000
_MAX_NESTING = 24
_MAX_TYPE_NESTING = 4
"""sqlglot tries DATE(...) as a type and then as a call, so each level doubles its work."""

_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END)

_DISGUISE = "(\0)"
_INDEXED = (TokenType.VAR, TokenType.IDENTIFIER, TokenType.R_PAREN, TokenType.R_BRACKET)
_OPPOSITES = {
    TokenType.ALL: TokenType.ANY,
    **dict.fromkeys((TokenType.ANY, TokenType.SOME), TokenType.ALL),
}
_UNIT_FIRST = {
    **dict.fromkeys(("DATE_PART", "DATEPART"), 2),
    **dict.fromkeys(("DATE_DIFF", "DATEDIFF", "DATE_SUB", "DATESUB", "DATEADD"), 3),
    **dict.fromkeys(("TIMESTAMPDIFF", "TIMESTAMPADD"), 3),
}
"""The functions that take a unit first, when they have this many arguments."""

# The filter drops only what our own parsing logs, whatever other threads do with sqlglot.
_is_parsing = ContextVar("is_parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda record: not _is_parsing.get())


def parse_expression(
    text: str, dialect: str, most_args: Mapping[str, int], functions: Collection[str]
) -> exp.Expression:
    """Parse a text. `most_args` limits the functions whose extra arguments sqlglot would drop."""
    if not isinstance(text, str):
        raise InvalidInputError(
            f"A SQL expression must be text, not {type(text).__name__}.\n"
            'Write it in quotes, as in "age > 17".'
        )
    reader = Dialect.get_or_raise(dialect)
    tokens = tokenize(text, reader)
    _check_tokens(text, tokens)
    check_brackets(text, tokens, most_args)
    return parse_tokens(text, tokens, reader, functions, exp.Condition)


def tokenize(text: str, reader: Dialect) -> list[Token]:
    if len(text) > _MAX_LENGTH:
        raise InvalidInputError(
            f"This SQL expression has {len(text):,} characters, and the limit is "
            f"{_MAX_LENGTH:,}.\nShorten it, or join with a public table in place of a long list."
        )
    try:
        return reader.tokenize(text)
    except TokenError as error:
        raise _unreadable(text, error) from None


def parse_tokens(
    text: str, tokens: list[Token], reader: Dialect, functions: Collection[str], into: Any = None
) -> exp.Expression:
    """Parse one statement, or else one node of a given type. These functions stay anonymous."""
    _disguise(tokens, functions)
    _settle(tokens)
    before = _is_parsing.set(True)
    try:
        parser = reader.parser()
        (tree,) = parser.parse_into(into, tokens, text) if into else parser.parse(tokens, text)
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise too_complex() from None
        place = error.errors[0] if error.errors else {}
        at = (place.get("line"), place.get("col"))
        token = next((each for each in tokens if (each.line, each.col) == at), tokens[-1])
        raise _syntax_error(text, token.start) from None
    except RecursionError:
        raise too_complex() from None
    except Exception:
        # sqlglot builds some functions before it counts their arguments, and fails in any way.
        raise InvalidInputError(
            "A function in this SQL expression has the wrong arguments.\n"
            "Use a form that is listed in docs/reference/sql-expressions.md."
        ) from None
    finally:
        _is_parsing.reset(before)
    if tree is None:
        raise _syntax_error(text, tokens[0].start)
    for node in list(tree.find_all(exp.Anonymous, exp.Identifier, exp.Var)):
        if isinstance(node.this, str) and node.this.endswith(_DISGUISE):
            node.set("this", node.this.removesuffix(_DISGUISE))
            _quote_unit(node)
    return cast(exp.Expression, tree)


def _disguise(tokens: Sequence[Token], functions: Collection[str]) -> None:
    """sqlglot leaves a function's arguments alone only if it does not know its name."""
    for at, (name, following) in enumerate(pairwise(tokens)):
        is_type = at > 0 and tokens[at - 1].token_type in (TokenType.ALIAS, TokenType.DCOLON)
        is_word = name.token_type not in (TokenType.STRING, TokenType.IDENTIFIER)
        is_call = is_word and not is_type and following.token_type is TokenType.L_PAREN
        if is_call and name.text.lower() in functions:
            name.token_type, name.text = TokenType.VAR, name.text + _DISGUISE


def _settle(tokens: Sequence[Token]) -> None:
    """Change two things whose trees would otherwise differ between versions of sqlglot.

    A position in [...] becomes text, which none of them shifts. x NOT LIKE ALL becomes what
    NOT (x LIKE ANY) needs, and the other way round, so that NOT can always go outside.
    """
    kinds = [token.token_type for token in tokens]
    for at, token in enumerate(tokens[2:], 2):
        start = at - 1 - (kinds[at - 1] is TokenType.DASH)
        is_index = (
            start > 0 and kinds[start] is TokenType.L_BRACKET and kinds[start - 1] in _INDEXED
        )
        if is_index and kinds[at] is TokenType.NUMBER:
            token.token_type = TokenType.STRING
        is_like = kinds[at - 1] in (TokenType.LIKE, TokenType.ILIKE)
        if is_like and kinds[at - 2] is TokenType.NOT and (other := _OPPOSITES.get(kinds[at])):
            token.token_type, token.text = other, other.name


def _quote_unit(call: exp.Expression) -> None:
    """The MONTH of TIMESTAMPDIFF(MONTH, a, b) was parsed as a column."""
    if len(call.expressions) == _UNIT_FIRST.get(call.name.upper()):
        unit = call.expressions[0]
        if isinstance(unit, exp.Column) and not unit.table:
            unit.replace(exp.Literal.string(unit.name))


def _check_tokens(text: str, tokens: Sequence[Token]) -> None:
    if not tokens:
        raise InvalidInputError('This SQL expression is empty.\nWrite one, as in "age > 17".')
    kinds = {token.token_type for token in tokens}
    if TokenType.SEMICOLON in kinds:
        raise InvalidInputError(
            'A SQL expression cannot hold ";" or several statements.\nWrite just one expression.'
        )
    if TokenType.SELECT in kinds:
        raise subquery()
    check_pairs(text, tokens)


def check_pairs(text: str, tokens: Sequence[Token]) -> None:
    """Refuse the slips that sqlglot would read past."""
    for first, second in pairwise(tokens):
        pair = first.token_type, second.token_type
        if pair in (
            (TokenType.COMMA, TokenType.COMMA),
            (TokenType.L_PAREN, TokenType.COMMA),
            (TokenType.COMMA, TokenType.R_PAREN),
        ):
            raise _syntax_error(text, second.start, "Add the missing value, or drop the comma.")
        if pair == (TokenType.STRING, TokenType.STRING):
            fix = "Put a comma or || between two texts, and a backslash before a quote inside one."
            raise _syntax_error(text, second.start, fix)


@dataclass
class _Bracket:
    """An open bracket, with the word before it and the number of its arguments so far."""

    name: str
    is_type: bool
    args: int = 1


def check_brackets(text: str, tokens: Sequence[Token], most_args: Mapping[str, int]) -> None:
    calls: list[_Bracket] = []
    for index, token in enumerate(tokens):
        if token.token_type in _OPENING:
            before = tokens[max(index - 1, 0)]
            calls.append(_Bracket(before.text.upper(), before.token_type in Parser.TYPE_TOKENS))
            if sum(call.is_type for call in calls) > _MAX_TYPE_NESTING:
                raise too_complex()
            if len(calls) > _MAX_NESTING:
                raise PlacedError(
                    f"This SQL expression nests brackets or CASE more than {_MAX_NESTING} deep.\n"
                    "Compute it in steps.",
                    token.start,
                )
        elif calls and token.token_type in _CLOSING:
            calls.pop()
        elif calls and token.token_type is TokenType.COMMA:
            call = calls[-1]
            if call.args == most_args.get(call.name):
                fix = f"{call.name} has too many arguments. Give it at most {call.args}."
                raise _syntax_error(text, token.start, fix)
            call.args += 1


def _unreadable(text: str, error: TokenError) -> InvalidInputError:
    """The tokenizer's cause, if it has one, ends with the offset of what was left open."""
    offset = str(error.__cause__).rpartition(":")[2]
    start = int(offset) if offset.isdecimal() else len(text) - 1
    return _syntax_error(text, start, "Close every quote, backtick and comment.")


def _syntax_error(
    text: str,
    start: int,
    fix: str = "Look there for a missing or extra word or bracket, or a name that needs quoting.",
) -> InvalidInputError:
    line, column = text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start)
    return PlacedError(
        f"This SQL expression has a syntax error at line {line}, column {column}, "
        f"near {text[start : start + 30]!r}.\n{fix}",
        start,
    )
