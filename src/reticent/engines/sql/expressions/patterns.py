"""Read a regex in Polars' dialect into a tree that has no flags and no named classes.

The pattern has compiled once already, so only its structure is read here. Polars itself says
which characters each class or escape stands for. Each engine carries its own edition of
Unicode, so SQL spells these out and names no class.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TypeAlias

import polars as pl

_DEEPEST = 60
_OPENING = re.compile(r"\((?:\?P?<(?P<name>[^>]+)>|\?(?P<flags>[a-zA-Z-]*)(?P<end>[:)]))?")
_COUNT = re.compile(r"(?:([*+?])|\{\s*(\d+)\s*(,?)\s*(\d*)\s*\})(\??)")
_ESCAPE = re.compile(r"\\(?:[xuUpP]\{[^}]*\}|x..|u.{4}|U.{8}|[pP].|b\{[a-z-]+\}|.)", re.DOTALL)
_SHORT_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}

Ranges: TypeAlias = tuple[tuple[int, int], ...]
"""The first and last code point of each run, in order. No run holds a surrogate."""

EVERY: Ranges = ((0, 0xD7FF), (0xE000, sys.maxunicode))


def spelled(ranges: Ranges) -> str:
    return "".join("".join(map(chr, range(first, last + 1))) for first, last in ranges)


def union(sets: Iterable[Ranges]) -> Ranges:
    runs: list[tuple[int, int]] = []
    for first, last in sorted(run for ranges in sets for run in ranges):
        if runs and first <= runs[-1][1] + 1:
            runs[-1] = runs[-1][0], max(last, runs[-1][1])
        else:
            runs.append((first, last))
    return tuple(runs)


@cache
def alphabet() -> pl.Series:
    return pl.Series([spelled((run,)) for run in EVERY])


@lru_cache(maxsize=1024)
def matching(pattern: str) -> Ranges:
    """The characters that a regex for one character accepts."""
    found = alphabet().str.extract_all(f"(?:{pattern})+").to_list()
    return tuple((ord(run[0]), ord(run[-1])) for runs in found for run in runs)


class UnportableError(Exception):
    """Part of a pattern that an engine would read differently, and what to write instead."""


@dataclass(frozen=True)
class Characters:
    ranges: Ranges


@dataclass(frozen=True)
class Anchor:
    r"""One of \A, \z, \b and \B, or ^ or $ for the ends of a line."""

    sign: str
    unicode: bool = True


@dataclass(frozen=True)
class Series:
    parts: tuple["Node", ...]


@dataclass(frozen=True)
class Choice:
    parts: tuple["Node", ...]


@dataclass(frozen=True)
class Repeat:
    body: "Node"
    least: int
    most: int | None
    greedy: bool = True

    @property
    def turns(self) -> int:
        """How many copies of the body a library writes out."""
        return self.most or max(1, self.least)

    @property
    def is_of_characters(self) -> bool:
        body = self.body
        while isinstance(body, Group):
            body = body.body
        return isinstance(body, Characters)


@dataclass(frozen=True)
class Group:
    body: "Node"
    index: int
    name: str | None


Node: TypeAlias = Characters | Anchor | Series | Choice | Repeat | Group


def parse(pattern: str) -> Node:
    return _Reader(pattern).choice(frozenset("u"), 0)


def verbatim(text: str) -> Node:
    return _series([Characters(((ord(each), ord(each)),)) for each in text])


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Series | Choice):
        for part in node.parts:
            yield from walk(part)
    elif isinstance(node, Repeat | Group):
        yield from walk(node.body)


def groups(node: Node) -> dict[int, Group]:
    return {each.index: each for each in walk(node) if isinstance(each, Group)}


def can_be_empty(node: Node) -> bool:
    match node:
        case Series(parts):
            return all(map(can_be_empty, parts))
        case Choice(parts):
            return any(map(can_be_empty, parts))
        case Repeat(body, least):
            return least == 0 or can_be_empty(body)
        case Group(body):
            return can_be_empty(body)
    return isinstance(node, Anchor)


def _series(parts: Sequence[Node]) -> Node:
    flat = [each for part in parts for each in (part.parts if isinstance(part, Series) else [part])]
    return flat[0] if len(flat) == 1 else Series(tuple(flat))


def _choice(parts: Sequence[Node]) -> Node:
    sets = [part.ranges for part in parts if isinstance(part, Characters)]
    if len(sets) == len(parts):
        return Characters(union(sets))
    return parts[0] if len(parts) == 1 else Choice(tuple(parts))


def _switched(flags: frozenset[str], change: str) -> frozenset[str]:
    on, _, off = change.partition("-")
    if unknown := sorted(set(on) - set("imsuU")):
        raise UnportableError(f"the flag {unknown[0]}", "Write the pattern without that flag.")
    return (flags | set(on)) - set(off)


class _Reader:
    def __init__(self, pattern: str) -> None:
        self.pattern, self.at, self.groups = pattern, 0, 0

    def take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self.pattern, self.at):
            self.at = found.end()
        return found

    def choice(self, flags: frozenset[str], depth: int) -> Node:
        """Read to the end of the group, and past its bracket."""
        if depth > _DEEPEST:
            raise UnportableError(f"over {_DEEPEST} levels of nesting", "Use a simpler pattern.")
        branches: list[list[Node]] = [[]]
        while (sign := self.pattern[self.at : self.at + 1]) not in ("", ")"):
            if sign == "|":
                self.at += 1
                branches.append([])
            elif not (opening := self.take(_OPENING)):
                branches[-1].append(self.repeated(self.atom(flags), flags))
            elif opening["end"] == ")":
                flags = _switched(flags, opening["flags"])
            else:
                branches[-1].append(self.repeated(self.group(opening, flags, depth), flags))
        self.at += 1
        return _choice([_series(branch) for branch in branches])

    def group(self, opening: re.Match[str], flags: frozenset[str], depth: int) -> Node:
        if opening["end"]:
            return self.choice(_switched(flags, opening["flags"]), depth + 1)
        index = self.groups = self.groups + 1
        return Group(self.choice(flags, depth + 1), index, opening["name"])

    def repeated(self, node: Node, flags: frozenset[str]) -> Node:
        if not (count := self.take(_COUNT)):
            return node
        sign, low, comma, high, lazy = count.groups()
        high = high if comma else low
        least, most = _SHORT_COUNTS[sign] if sign else (int(low), int(high) if high else None)
        if most == 0 or _COUNT.match(self.pattern, self.at):
            raise UnportableError("a count of 0 or two counts in a row", "Remove one count.")
        if (least, most) == (1, 1):
            return node
        return Repeat(node, least, most, least == most or bool(lazy) == ("U" in flags))

    def atom(self, flags: frozenset[str]) -> Node:
        start = self.at
        if not self.take(_ESCAPE):
            self.at = self.end_of_class() if self.pattern[start] == "[" else start + 1
        token = self.pattern[start : self.at]
        if token in ("^", "$"):
            return Anchor(token if "m" in flags else {"^": r"\A", "$": r"\z"}[token])
        if token in (r"\A", r"\z", r"\b", r"\B"):
            return Anchor(token, "u" in flags or token in (r"\A", r"\z"))
        if token.startswith((r"\<", r"\>", r"\b")):
            raise UnportableError(token, r"Use (?-u:\b), the edge of an ASCII word.")
        if "i" not in flags and re.fullmatch(r"[^.]|\\[^0-9A-Za-z]", token):
            return verbatim(token[-1])
        setting = "".join(sorted(flags & set("is"))) + ("" if "u" in flags else "-u")
        return Characters(matching(f"(?{setting}:{token})"))

    def end_of_class(self) -> int:
        """Brackets nest, and can be members too. The first stretch that compiles is the class."""
        end = self.at
        while True:
            end = self.pattern.index("]", end) + 1
            if pl.Series([""]).str.contains(self.pattern[self.at : end], strict=False).count():
                return end
