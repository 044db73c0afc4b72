"""A statement before it is parsed: other dialects' clauses, and checks that bound the parsing."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from sqlglot import Token, TokenType

from reticent.frontends.sql_adapter.site import PlacedError

EXAMPLE = "Write one such as SELECT COUNT(*) FROM data."
MOST_JOINS = 30

_STARTS = (TokenType.SELECT, TokenType.WITH, TokenType.FROM)
_REFUSED = {
    TokenType.SEMICOLON: "The SQL holds several statements.\nSend one SELECT at a time.",
    TokenType.RECURSIVE: "A recursive WITH is not supported.\nWrite out each step.",
}
_LIMITS = {TokenType.SELECT: 50, TokenType.JOIN: MOST_JOINS}
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET)
_ROW_COUNTS = (TokenType.LIMIT, TokenType.OFFSET)
_LAST_CLAUSES = (TokenType.ORDER_BY, *_ROW_COUNTS)
_AFTER_KEYS = (
    *(TokenType.HAVING, TokenType.WINDOW, TokenType.QUALIFY, *_LAST_CLAUSES),
    *(TokenType.UNION, TokenType.INTERSECT, TokenType.EXCEPT),
)
_QUOTED = (TokenType.STRING, TokenType.IDENTIFIER)
_SIGNS = {"(": TokenType.L_PAREN, ")": TokenType.R_PAREN, "*": TokenType.STAR}

# In a phrase, # is a number. Each number of its replacement is a position in the phrase.
_PHRASES: dict[str, tuple[str | int, ...]] = {
    "LIMIT # , #": (0, 3, "OFFSET", 1),
    "LIMIT ALL": (),
    "OFFSET # ROW|ROWS": (0, 1),
    "FETCH FIRST|NEXT # ROW|ROWS ONLY": ("LIMIT", 2),
    "FETCH FIRST|NEXT ROW|ROWS ONLY": ("LIMIT", "1"),
}


def respelled(text: str, tokens: list[Token]) -> list[Token]:
    """The same statement, in the one spelling that the parser and the checks know."""
    for token in tokens:
        token.comments = []  # sqlglot takes settings from comments.
    tokens = _with_row_counts(_with_backticks(text, tokens))
    return _with_pivot(_with_rollups(tokens))


def _made(word: str, near: Token) -> Token:
    kind = TokenType.NUMBER if word.isdecimal() else _SIGNS.get(word) or TokenType[word]
    return Token(kind, word, near.line, near.col, near.start, near.end)


def _with_backticks(text: str, tokens: list[Token]) -> list[Token]:
    found: list[Token] = []
    opening = None
    for token in tokens:
        is_tick = token.token_type is TokenType.UNKNOWN and token.text == "`"
        if opening is None:
            found.append(token)
            opening = token if is_tick else None
        elif is_tick:
            name = text[opening.start + 1 : token.start]
            opening.token_type, opening.text, opening = TokenType.IDENTIFIER, name, None
    if opening is not None:
        raise PlacedError("This name has no closing backtick.\nAdd one.", opening.start)
    return found


def _spells(tokens: Sequence[Token], at: int, phrase: str) -> bool:
    words = phrase.split()
    return at + len(words) <= len(tokens) and all(
        token.token_type is TokenType.NUMBER
        if word == "#"
        else token.token_type not in _QUOTED and token.text.upper() in word.split("|")
        for word, token in zip(words, tokens[at : at + len(words)], strict=True)
    )


def _with_row_counts(tokens: list[Token]) -> list[Token]:
    found: list[Token] = []
    at = 0
    while at < len(tokens):
        may_start = tokens[at].token_type in (*_ROW_COUNTS, TokenType.FETCH)
        phrase = next((each for each in _PHRASES if may_start and _spells(tokens, at, each)), "")
        for part in _PHRASES.get(phrase, (0,)):
            found.append(tokens[at + part] if isinstance(part, int) else _made(part, tokens[at]))
        at += len(phrase.split()) or 1
    return found


def _with_depths(tokens: Sequence[Token]) -> Iterator[tuple[int, Token]]:
    """Each token, and how many brackets are open around it."""
    depth = 0
    for token in tokens:
        depth -= token.token_type in _CLOSING
        yield depth, token
        depth += token.token_type in _OPENING


def _with_rollups(tokens: list[Token]) -> list[Token]:
    """GROUP BY a, b WITH ROLLUP is GROUP BY ROLLUP (a, b)."""
    found: list[Token] = []
    starts: dict[int, int] = {}
    for depth, token in _with_depths(tokens):
        is_total = token.token_type in (TokenType.ROLLUP, TokenType.CUBE) and depth in starts
        if is_total and found[-1].token_type is TokenType.WITH:
            start = starts.pop(depth)
            found[start:] = [token, _made("(", token), *found[start:-1], _made(")", token)]
            continue
        found.append(token)
        if token.token_type is TokenType.GROUP_BY:
            starts[depth] = len(found)
    return found


def _with_pivot(tokens: list[Token]) -> list[Token]:
    """sqlglot takes no ORDER BY after a PIVOT statement, so that becomes a subquery."""
    outer = [(at, t.token_type) for at, (depth, t) in enumerate(_with_depths(tokens)) if not depth]
    verbs = (TokenType.SELECT, TokenType.FROM, TokenType.PIVOT)
    start = next((at for at, kind in outer if kind in verbs), None)
    if start is None or tokens[start].token_type is not TokenType.PIVOT:
        return tokens
    end = next((at for at, kind in outer if at > start and kind in _LAST_CLAUSES), len(tokens))
    *opening, closing = (_made(word, tokens[start]) for word in ("SELECT", "*", "FROM", "(", ")"))
    return [*tokens[:start], *opening, *tokens[start:end], closing, *tokens[end:]]


def check_words(tokens: Sequence[Token]) -> None:
    first = next((each for each in tokens if each.token_type is not TokenType.L_PAREN), tokens[0])
    if first.token_type not in _STARTS:
        raise PlacedError(f"Only a SELECT can be run.\n{EXAMPLE}", tokens[0].start)
    for token in tokens:
        if token.token_type in _REFUSED:
            raise PlacedError(_REFUSED[token.token_type], token.start)
    for kind, most in _LIMITS.items():
        if excess := [token for token in tokens if token.token_type is kind][most:]:
            raise PlacedError(
                f"The SQL has more than {most} {kind.name}s.\nSimplify it.", excess[0].start
            )


def check_joins(tokens: Sequence[Token]) -> None:
    """Each JOIN that lacks a condition doubles the work of parsing, unless it is a CROSS JOIN."""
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


def check_row_counts(tokens: Sequence[Token]) -> None:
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


def split_keys(tokens: Sequence[Token]) -> tuple[list[Token], list[list[Token]]]:
    """The tokens without any USING KEYS, and those of each list of keys.

    The GROUP BY that a list belongs to gets that list's position as its comment.
    """
    query: list[Token] = []
    lists: list[list[Token]] = []
    groups: dict[int, Token] = {}
    placed = list(_with_depths(tokens))
    at = 0
    while at < len(tokens):
        depth, token = placed[at]
        if token.token_type is TokenType.GROUP_BY:
            groups[depth] = token
        elif token.token_type in _AFTER_KEYS:
            groups.pop(depth, None)
        elif token.token_type in _CLOSING:
            groups.pop(depth + 1, None)
        if token.token_type is not TokenType.USING or not _spells(tokens, at, "USING KEYS"):
            query.append(token)
            at += 1
            continue
        end = at + 2
        while end < len(tokens) and placed[end][0] >= depth + (
            tokens[end].token_type in _AFTER_KEYS
        ):
            end += 1
        if depth not in groups or end == at + 2:
            raise PlacedError(
                "USING KEYS goes right after a GROUP BY, and needs keys.\n"
                "Write it like GROUP BY ward USING KEYS ['A', 'B'].",
                token.start,
            )
        groups.pop(depth).comments = [str(len(lists))]
        lists.append(list(tokens[at + 2 : end]))
        at = end
    return query, lists
