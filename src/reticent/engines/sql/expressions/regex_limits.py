"""The patterns on which Java or RE2 could fail, or could find another match than Polars."""

from collections.abc import Collection

from reticent.engines.sql.expressions.regex_syntax import (
    Anchor,
    Characters,
    Choice,
    Group,
    Node,
    Repeat,
    Series,
    UnportableError,
    can_be_empty,
    groups,
    walk,
)

MOST_STEPS = 1000
"""RE2 allows no higher count. Java spends a few frames of its stack on each step."""
MOST_RANGES = 50_000
"""Well within the memory that RE2 may use for one pattern."""

_SIMPLER = "Use smaller counts, or + or * in place of a count."


def check_preference(tree: Node) -> None:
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


def check_for_java(tree: Node, captured: Collection[int]) -> None:
    """Java recurses for each turn of a repeated group, so a long text would overflow its stack."""
    for node in walk(tree):
        if not isinstance(node, Repeat) or node.most == 1:
            continue
        if any(index in captured for index in groups(node)):
            # Java can keep what a turn captured after backing out of that turn.
            raise UnportableError(
                "a captured group inside a repetition", "Capture the whole repetition."
            )
        if node.most is None and not isinstance(bare(node.body), Characters):
            raise UnportableError(
                "a group that repeats without limit",
                "Give the group a limit such as {1,20}, or repeat a class such as [a-z.]+.",
            )
    if _steps(tree) > MOST_STEPS:
        raise UnportableError(f"over {MOST_STEPS} steps", _SIMPLER)


def check_for_re2(tree: Node, captured: Collection[int]) -> None:
    for node in walk(tree):
        if node in (Anchor(r"\b"), Anchor(r"\B"), Anchor(r"\B", unicode=False)):
            raise UnportableError(
                r"\b or \B", r"Use (?-u:\b), the edge of an ASCII word, or (?:^|\W) and (?:\W|$)."
            )
    if len(captured) > 9:
        raise UnportableError("over 9 groups in its replacement", "Replace in several steps.")
    if _turns(tree) > MOST_STEPS or _ranges(tree) > MOST_RANGES:
        raise UnportableError("counts that make it too large", _SIMPLER)


def bare(node: Node) -> Node:
    return bare(node.body) if isinstance(node, Group) else node


def _count(repeat: Repeat) -> int:
    return repeat.most or max(1, repeat.least)


def _steps(node: Node) -> int:
    """The most parts that one attempt passes through."""
    match node:
        case Series(parts):
            return sum(map(_steps, parts))
        case Choice(parts):
            return 1 + max(map(_steps, parts))
        case Repeat(body):
            return _count(node) * (1 if isinstance(bare(body), Characters) else 2 + _steps(body))
        case Group(body):
            return 2 + _steps(body)
    return 1


def _turns(node: Node) -> int:
    """The largest product of nested counts."""
    if isinstance(node, Series | Choice):
        return max(map(_turns, node.parts), default=1)
    if isinstance(node, Repeat):
        return _count(node) * _turns(node.body)
    return _turns(node.body) if isinstance(node, Group) else 1


def _ranges(node: Node) -> int:
    """The size of the pattern with its counts written out, where a class takes some room anyway."""
    if isinstance(node, Series | Choice):
        return 1 + sum(map(_ranges, node.parts))
    if isinstance(node, Repeat):
        return _count(node) * _ranges(node.body)
    if isinstance(node, Group):
        return 1 + _ranges(node.body)
    return 1 + len(node.ranges) if isinstance(node, Characters) else 1
