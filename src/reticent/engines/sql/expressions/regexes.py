"""Searching, extracting and replacing with a regex tree, as Polars would."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from reticent.core.plan.types import STRING
from reticent.engines.sql.dialects import SPARK, Dialect
from reticent.engines.sql.expressions.characters import EVERY
from reticent.engines.sql.expressions.regex_limits import check_preference
from reticent.engines.sql.expressions.regex_spelling import spell
from reticent.engines.sql.expressions.regex_syntax import (
    Characters,
    Node,
    UnportableError,
    can_be_empty,
    groups,
)
from reticent.engines.sql.trees import Sql, any_of, case, fn, ne, number, word

_REFERENCE = re.compile(r"\$(?:(\$)|([0-9A-Za-z_]+)|\{([^}]*)\})")
_SKIPPED = spell(Characters(EVERY), (), java=True) + "*?"
_WHOLE_CHARACTER = r"(?![\x{dc00}-\x{dfff}])"
"""Java would find an empty match between the halves of a surrogate pair."""


@contextmanager
def refusing(subject: str, dialect: Dialect) -> Iterator[None]:
    """Name the pattern in the refusal of any part of it."""
    try:
        yield
    except UnportableError as error:
        part, fix = error.args
        raise dialect.refusal(f"{subject}, which has {part},", fix) from None


def _spelled(tree: Node, captured: Sequence[int], dialect: Dialect) -> str:
    java = dialect is SPARK
    pattern = spell(tree, captured, java=java)
    return _WHOLE_CHARACTER + pattern if java and can_be_empty(tree) else pattern


def contains(x: Sql, tree: Node, dialect: Dialect) -> Sql:
    name = "REGEXP_LIKE" if dialect is SPARK else "REGEXP_MATCHES"
    # DuckDB turns a simple pattern into LIKE, which follows the collation.
    return fn(name, dialect.comparable(x, STRING), dialect.text(_spelled(tree, (), dialect)))


def split(x: Sql, separator: Node, dialect: Dialect) -> Sql:
    """Spark splits only at a regex."""
    return fn("SPLIT", x, dialect.text(_spelled(separator, (), dialect)), number(-1))


def every_match(x: Sql, tree: Node, dialect: Dialect) -> Sql:
    """The matches of a pattern that cannot be empty."""
    return fn("REGEXP_EXTRACT_ALL", x, dialect.text(_spelled(tree, (), dialect)), number(0))


def extract_or_empty(x: Sql, tree: Node, index: int, dialect: Dialect) -> Sql:
    """A group of the first match, or empty text if there is none or the group took no part."""
    check_preference(tree)
    pattern = dialect.text(_spelled(tree, [index], dialect))
    return fn("REGEXP_EXTRACT", x, pattern, number(min(index, 1)))


def extract(x: Sql, tree: Node, index: int, dialect: Dialect) -> Sql:
    """A group of the first match, or null if there is none or the group took no part."""
    wanted = groups(tree).get(index) if index else tree
    if wanted is None:
        return dialect.literal(None, STRING)
    found = extract_or_empty(x, tree, index, dialect)
    pattern = _spelled(tree, [index], dialect)
    if not can_be_empty(wanted):
        return fn("NULLIF", dialect.comparable(found, STRING), word(""))
    if not index:
        return case((contains(x, tree, dialect), found))
    if dialect is not SPARK:
        each = fn("REGEXP_EXTRACT_ALL", x, dialect.text(pattern), number(1))
        return fn("LIST_EXTRACT", each, number(1))
    # A reference to an empty group matches anywhere, and to an unused one nowhere.
    took_part = fn("REGEXP_LIKE", x, dialect.text(rf"\A(?>{_SKIPPED}{pattern})\1"))
    return case((any_of(ne(found, word("")), took_part), found))


def template(replacement: str, tree: Node) -> list[str | int]:
    """A replacement's texts and group numbers. An unknown group stands for nothing."""
    known = groups(tree)
    names = {group.name: index for index, group in known.items()}
    pieces: list[str | int] = []
    at = 0
    for found in _REFERENCE.finditer(replacement):
        pieces.append(replacement[at : found.start()] + (found[1] or ""))
        at, name = found.end(), found[2] or found[3] or ""
        digits = re.fullmatch(r"\+?0*([0-9]{1,9})", name)
        index = int(digits[1]) if digits else names.get(name, -1)
        if index == 0 or index in known:
            pieces.append(index)
    return [*pieces, replacement[at:]]


def replace(x: Sql, tree: Node, new: Sequence[str | int], every: bool, dialect: Dialect) -> Sql:
    check_preference(tree)
    captured = sorted({piece for piece in new if isinstance(piece, int) and piece})
    pattern, numbers = _spelled(tree, captured, dialect), [0, *captured]
    if dialect is not SPARK:
        rewrite = "".join(
            f"\\{numbers.index(piece)}" if isinstance(piece, int) else piece.replace("\\", "\\\\")
            for piece in new
        )
        flags = [word("g")] if every else []
        return fn("REGEXP_REPLACE", x, dialect.text(pattern), dialect.text(rewrite), *flags)
    if not every:
        # Spark replaces every match, and only one can begin at the start.
        pattern, numbers, new = rf"\A({_SKIPPED})({pattern})", [-2, -1, *numbers], [-1, *new]
    elif can_be_empty(tree):
        # Polars skips an empty match that touches the match before it.
        pattern = rf"(?>{pattern})(?:(?!\G)|\A)"
    rewrite = "".join(
        f"${numbers.index(piece)}"
        if isinstance(piece, int)
        else re.sub(r"[$\\0-9]", r"\\\g<0>", piece)
        for piece in new
    )
    return fn("REGEXP_REPLACE", x, dialect.text(pattern), dialect.text(rewrite))
