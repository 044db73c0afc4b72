"""Searching, extracting and replacing with a regex tree, as Polars would.

A pattern is refused if the engine's library could fail on it, or find another match than Polars.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from reticent.core.plan.types import STRING
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.expressions.regex_syntax import (
    Anchor,
    Characters,
    Choice,
    Group,
    Node,
    Ranges,
    Repeat,
    Series,
    UnportableError,
    can_be_empty,
    groups,
    walk,
)
from reticent.engines.sql.trees import Sql, case, fn, number, word

_REFERENCE = re.compile(r"\$(?:(\$)|([0-9A-Za-z_]+)|\{([^}]*)\})")
SIMPLER = "Use smaller counts, or + or * in place of a count."


@contextmanager
def refusing(subject: str, dialect: Dialect) -> Iterator[None]:
    """Name the pattern in the refusal of any part of it."""
    try:
        yield
    except UnportableError as error:
        part, fix = error.args
        raise dialect.refusal(f"{subject}, which has {part},", fix) from None


@dataclass(frozen=True)
class Regex(ABC):
    """A tree as one engine's library spells it. Each dialect has a subclass."""

    tree: Node
    dialect: Dialect
    captured: Sequence[int] = ()
    """The only groups that get numbers."""

    def contains(self, x: Sql) -> Sql:
        # DuckDB turns a simple pattern into LIKE, which follows the collation.
        exact, pattern = self.dialect.comparable(x, STRING), self.dialect.text(self.pattern())
        return fn(self.dialect.functions.matches, exact, pattern)

    def extract_or_empty(self, x: Sql, index: int) -> Sql:
        """A group of the first match, or empty text if there is none or the group took no part."""
        _check_preference(self.tree)
        pattern = self.dialect.text(replace(self, captured=[index]).pattern())
        return fn("REGEXP_EXTRACT", x, pattern, number(min(index, 1)))

    def extract(self, x: Sql, index: int) -> Sql:
        """A group of the first match, or null if there is none or the group took no part."""
        wanted = groups(self.tree).get(index) if index else self.tree
        if wanted is None:
            return self.dialect.literal(None, STRING)
        found = self.extract_or_empty(x, index)
        if not can_be_empty(wanted):
            return fn("NULLIF", self.dialect.comparable(found, STRING), word(""))
        if not index:
            return case((self.contains(x), found))
        return replace(self, captured=[index]).group_if_used(x, found)

    def replace(self, x: Sql, new: Sequence[str | int], every: bool) -> Sql:
        """Put the texts and groups of `new` in the place of the first match, or of every one."""
        _check_preference(self.tree)
        captured = sorted({piece for piece in new if isinstance(piece, int) and piece})
        return replace(self, captured=captured).rewritten(x, new, every)

    def pattern(self) -> str:
        self.check()
        return self.node(self.tree)

    def node(self, node: Node) -> str:
        match node:
            case Characters(ranges):
                return self.characters(ranges)
            case Anchor():
                return self.anchor(node)
            case Series(parts):
                return "".join(map(self.node, parts))
            case Choice(parts):
                return f"(?:{'|'.join(map(self.node, parts))})"
            case Group(body, index):
                return f"({self.node(body)})" if index in self.captured else self.node(body)
            case Repeat():
                return self.repeat(node) + ("" if node.greedy else "?")

    def repeat(self, node: Repeat) -> str:
        body = self.node(node.body)
        if not isinstance(bare(node.body), Characters):
            body = f"(?:{body})"
        if node.most is not None:
            return body + ("?" if node.most == 1 else f"{{{node.least},{node.most}}}")
        return body + "*+"[node.least] if node.least < 2 else self.at_least(body, node.least)

    def at_least(self, body: str, least: int) -> str:
        return f"{body}{{{least},}}"

    def characters(self, ranges: Ranges) -> str:
        if not ranges:
            return r"[^\x00-\x{10ffff}]"
        if len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
            return character(ranges[0][0])
        runs = (dict.fromkeys(run) for run in ranges)
        return "[{}]".format("".join("-".join(map(character, run)) for run in runs))

    @abstractmethod
    def anchor(self, node: Anchor) -> str: ...

    @abstractmethod
    def check(self) -> None:
        """Raise `UnportableError` if the library could fail on the tree, or read it otherwise."""

    @abstractmethod
    def group_if_used(self, x: Sql, found: Sql) -> Sql:
        """The one captured group, which is `found` and may be empty, or null if it took no part."""

    @abstractmethod
    def rewritten(self, x: Sql, new: Sequence[str | int], every: bool) -> Sql:
        """`replace`, once the groups of `new` are captured."""


def character(point: int) -> str:
    """Java looks behind by whole characters only if the pattern has a wide one, unescaped."""
    return chr(point) if point > 0x7F or chr(point).isalnum() else f"\\x{point:02x}"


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


def _check_preference(tree: Node) -> None:
    """Engines agree on whether these match, but not always on where the match ends."""
    for node in walk(tree):
        if isinstance(node, Repeat) and node.most != 1 and can_be_empty(node.body):
            raise UnportableError(
                "a repeated part that can be empty", "Make that part need at least one character."
            )
        if isinstance(node, Choice) and _share_a_varying_start(node):
            raise UnportableError(
                "alternatives that start with the same repeated or optional part",
                r"Write that part once, as in \d+(?:cm|in).",
            )


def _share_a_varying_start(choice: Choice) -> bool:
    """Polars moves a shared start out of the choice, which reorders the attempts."""
    branches = [part.parts if isinstance(part, Series) else () for part in choice.parts]
    for first, *others in zip(*branches, strict=False):
        if any(other != first for other in others):
            return False
        for node in walk(first):
            if isinstance(node, Choice) or (isinstance(node, Repeat) and node.least != node.most):
                return True
    return False


def bare(node: Node) -> Node:
    return bare(node.body) if isinstance(node, Group) else node


def most_turns(repeat: Repeat) -> int:
    return repeat.most or max(1, repeat.least)
