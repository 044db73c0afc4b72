"""Text, compared and counted by code point, and searched with regexes as Polars would.

A pattern is refused if the engine's library could fail on it, or find another match than Polars.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace

from sqlglot import exp

from reticent.core.plan.types import STRING
from reticent.engines.lowering import balanced
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.expressions import Rule, Site, patterns
from reticent.engines.sql.expressions.patterns import Node, UnportableError
from reticent.engines.sql.trees import (
    Sql,
    add,
    all_of,
    case,
    cast,
    fn,
    ge,
    is_null,
    joined,
    lt,
    negated,
    number,
    subtract,
    word,
)

_LONGEST = 2**31 - 2
"""No text on Spark is longer, and neither engine takes a position much beyond it."""

_FARTHEST = 2**40
"""The Polars engine goes no further back from the end of a text."""

_REFERENCE = re.compile(r"\$(?:(\$)|([0-9A-Za-z_]+)|\{([^}]*)\})")
SIMPLER = "Use smaller counts, or + or * in place of a count."


def _exact(site: Site, name: str, other: Sql, *rest: Sql) -> Sql:
    """A function that looks for one text in another, whatever the collation."""
    return fn(name, site.dialect.comparable(site.x, STRING), other, *rest)


def refusing_pattern(site: Site) -> AbstractContextManager[None]:
    return refusing(f"The pattern {site.options[0][:200]!r}", site.dialect)


def _length(x: Sql) -> Sql:
    return cast(fn("LENGTH", x), "BIGINT")


def _limited(count: Sql) -> Sql:
    """A count that is not negative and fits an INT. Null becomes 0."""
    return cast(fn("LEAST", fn("GREATEST", count, number(0)), number(_LONGEST)), "INT")


def _place(x: Sql, offset: Sql) -> Sql:
    """How many characters precede an offset that counts from the end if it is negative."""
    from_end = add(_length(x), fn("LEAST", fn("GREATEST", offset, number(-_FARTHEST)), number(0)))
    return case((lt(offset, number(0)), from_end), otherwise=offset)


def _window(x: Sql, start: Sql, length: Sql | None = None) -> Sql:
    count = [] if length is None else [_limited(length)]
    return fn("SUBSTRING", x, add(_limited(start), number(1)), *count)


def _slice(site: Site) -> Sql:
    x, offset, length = site.args
    first, count = site.constant(1), site.constant(2)
    if first is not None and count is not None and min(first, count) >= 0:
        return fn("SUBSTRING", x, number(min(first, _LONGEST) + 1), number(min(count, _LONGEST)))
    start = _place(x, offset)
    # The part of the window that lies before the text is lost. Neither sum can overflow.
    inside = add(fn("GREATEST", length, number(0)), fn("LEAST", start, number(0)))
    part = _window(x, start, case((is_null(length), number(_LONGEST)), otherwise=inside))
    valid = ge(fn("COALESCE", length, number(0)), number(0))
    return case((all_of(negated(is_null(offset)), valid), part))


def _head(site: Site) -> Sql:
    x, count = site.args
    return case((negated(is_null(count)), _window(x, number(0), _place(x, count))))


def _tail(site: Site) -> Sql:
    x, count = site.args
    start = subtract(_length(x), _limited(_place(x, count)))
    return case((negated(is_null(count)), _window(x, start)))


def _concat(site: Site) -> Sql:
    separator, skip_nulls = site.options
    between = site.dialect.text(separator)
    if skip_nulls:
        return fn("CONCAT_WS", between, *site.args)
    parts = [each for arg in site.args for each in ([between, arg] if separator else [arg])]
    return balanced(joined, parts[1:] if separator else parts)


def _contains(site: Site) -> Sql:
    pattern, is_regex = site.options
    if not is_regex or pattern.isalnum():
        return _exact(site, "CONTAINS", site.dialect.text(pattern))
    with refusing_pattern(site):
        return site.dialect.regex(patterns.parse(pattern)).contains(site.x)


def _strip(site: Site) -> Sql:
    characters, start, end = site.options
    characters = patterns.spelled(patterns.matching(r"\s")) if characters is None else characters
    if not characters or not (start or end):
        return site.x
    side = "BOTH" if start and end else "LEADING" if start else "TRAILING"
    return exp.Trim(this=site.x, expression=site.dialect.text(characters), position=side)


def _replace_text(site: Site) -> Sql:
    pattern, is_regex, replacement, every = site.options
    if every and pattern and not is_regex:
        return _exact(site, "REPLACE", site.dialect.text(pattern), site.dialect.text(replacement))
    with refusing_pattern(site):
        tree = patterns.parse(pattern) if is_regex else patterns.verbatim(pattern)
        new = _template(replacement, tree) if is_regex else [replacement]
        return site.dialect.regex(tree).replace(site.x, new, every)


def _extract(site: Site) -> Sql:
    pattern, group = site.options
    with refusing_pattern(site):
        return site.dialect.regex(patterns.parse(pattern)).extract(site.x, group)


def letters(site: Site) -> Sql:
    """The list of a text's characters, which is what splitting at an empty text gives."""
    pattern = site.dialect.regex(patterns.Characters(patterns.EVERY)).pattern()
    return fn("REGEXP_EXTRACT_ALL", site.x, site.dialect.text(pattern), number(0))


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
        wanted = patterns.groups(self.tree).get(index) if index else self.tree
        if wanted is None:
            return self.dialect.literal(None, STRING)
        found = self.extract_or_empty(x, index)
        if not patterns.can_be_empty(wanted):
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
            case patterns.Characters(ranges):
                return self.characters(ranges)
            case patterns.Anchor():
                return self.anchor(node)
            case patterns.Series(parts):
                return "".join(map(self.node, parts))
            case patterns.Choice(parts):
                return f"(?:{'|'.join(map(self.node, parts))})"
            case patterns.Group(body, index):
                return f"({self.node(body)})" if index in self.captured else self.node(body)
            case patterns.Repeat():
                return self.repeat(node) + ("" if node.greedy else "?")

    def repeat(self, node: patterns.Repeat) -> str:
        body = self.node(node.body)
        if not node.is_of_characters:
            body = f"(?:{body})"
        if node.most is not None:
            return body + ("?" if node.most == 1 else f"{{{node.least},{node.most}}}")
        return body + "*+"[node.least] if node.least < 2 else self.at_least(body, node.least)

    def at_least(self, body: str, least: int) -> str:
        return f"{body}{{{least},}}"

    def characters(self, ranges: patterns.Ranges) -> str:
        if not ranges:
            return r"[^\x00-\x{10ffff}]"
        if len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
            return character(ranges[0][0])
        runs = (dict.fromkeys(run) for run in ranges)
        return "[{}]".format("".join("-".join(map(character, run)) for run in runs))

    @abstractmethod
    def anchor(self, node: patterns.Anchor) -> str: ...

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


def _template(replacement: str, tree: Node) -> list[str | int]:
    """A replacement's texts and group numbers. An unknown group stands for nothing."""
    known = patterns.groups(tree)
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
    for node in patterns.walk(tree):
        if (
            isinstance(node, patterns.Repeat)
            and node.most != 1
            and patterns.can_be_empty(node.body)
        ):
            raise UnportableError(
                "a repeated part that can be empty", "Make that part need at least one character."
            )
        if isinstance(node, patterns.Choice) and _share_a_varying_start(node):
            raise UnportableError(
                "alternatives that start with the same repeated or optional part",
                r"Write that part once, as in \d+(?:cm|in).",
            )


def _share_a_varying_start(choice: patterns.Choice) -> bool:
    """Polars moves a shared start out of the choice, which reorders the attempts."""
    branches = [part.parts if isinstance(part, patterns.Series) else () for part in choice.parts]
    for first, *others in zip(*branches, strict=False):
        if any(other != first for other in others):
            return False
        for node in patterns.walk(first):
            if isinstance(node, patterns.Choice) or (
                isinstance(node, patterns.Repeat) and node.least != node.most
            ):
                return True
    return False


RULES: dict[str, Rule] = {
    "concat": _concat,
    "contains": _contains,
    "starts_with": lambda site: _exact(site, site.dialect.functions.starts_with, site.args[1]),
    "ends_with": lambda site: _exact(site, site.dialect.functions.ends_with, site.args[1]),
    "length": lambda site: _length(site.x),
    "slice": _slice,
    "head": _head,
    "tail": _tail,
    "strip": _strip,
    "replace_text": _replace_text,
    "extract": _extract,
}
