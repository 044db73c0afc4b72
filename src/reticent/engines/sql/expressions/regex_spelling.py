"""Write a regex tree for Java, which Spark uses, or for RE2, which DuckDB uses."""

from collections.abc import Sequence
from dataclasses import dataclass

from reticent.engines.sql.expressions.characters import Ranges, matching
from reticent.engines.sql.expressions.regex_limits import bare, check_for_java, check_for_re2
from reticent.engines.sql.expressions.regex_syntax import (
    Anchor,
    Characters,
    Choice,
    Group,
    Node,
    Repeat,
    Series,
)

_JAVA_LINES = {"^": r"(?:\A|(?<=\n))", "$": r"(?=\n|\z)"}
_RE2_LINES = {"^": "(?m:^)", "$": "(?m:$)"}


def spell(tree: Node, captured: Sequence[int], *, java: bool) -> str:
    """The pattern, in which only the `captured` groups have numbers."""
    (check_for_java if java else check_for_re2)(tree, captured)
    return _Writer(captured, java).node(tree)


def _character(point: int) -> str:
    """Java looks behind by whole characters only if the pattern has a wide one, unescaped."""
    return chr(point) if point > 0x7F or chr(point).isalnum() else f"\\x{point:02x}"


@dataclass(frozen=True)
class _Writer:
    captured: Sequence[int]
    java: bool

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
                return self.repeat(node)

    def repeat(self, node: Repeat) -> str:
        body, lazy = self.node(node.body), "" if node.greedy else "?"
        if not isinstance(bare(node.body), Characters):
            body = f"(?:{body})"
        if node.most is not None:
            count = "?" if node.most == 1 else f"{{{node.least},{node.most}}}"
            return body + count + lazy
        if node.least < 2:
            return body + "*+"[node.least] + lazy
        # In Java, only * and + are sure to loop over characters of mixed widths without recursing.
        return (
            f"{body}{{{node.least - 1}}}{body}+{lazy}"
            if self.java
            else (f"{body}{{{node.least},}}{lazy}")
        )

    def characters(self, ranges: Ranges) -> str:
        if not ranges:
            return r"[^\x00-\x{10ffff}]"
        if len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
            return _character(ranges[0][0])
        if self.java and len(ranges) > 8:
            # Java tries ranges one by one, so they are arranged as a search tree.
            halves = ranges[: len(ranges) // 2], ranges[len(ranges) // 2 :]
            return "[{}]".format("".join(map(self.fenced, halves)))
        runs = (dict.fromkeys(run) for run in ranges)
        return "[{}]".format("".join("-".join(map(_character, run)) for run in runs))

    def fenced(self, ranges: Ranges) -> str:
        return (
            f"[{_character(ranges[0][0])}-{_character(ranges[-1][1])}&&{self.characters(ranges)}]"
        )

    def anchor(self, node: Anchor) -> str:
        if not self.java:
            return _RE2_LINES.get(node.sign, node.sign)
        if node.sign not in (r"\b", r"\B"):
            return _JAVA_LINES.get(node.sign, node.sign)
        letter = self.characters(matching(r"\w" if node.unicode else r"(?-u:\w)"))
        inside, outside = "!=" if node.sign == r"\b" else "=!"
        return f"(?:(?<={letter})(?{inside}{letter})|(?<!{letter})(?{outside}{letter}))"
