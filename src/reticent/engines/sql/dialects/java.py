"""What Spark leaves to Java: matching regexes, and printing floats."""

import math
import re
import sys
from collections.abc import Sequence

from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.expressions.regex_syntax import (
    EVERY,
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
    matching,
    walk,
)
from reticent.engines.sql.expressions.regexes import SIMPLER, Regex, bare, character, most_turns
from reticent.engines.sql.expressions.site import filtered, mapped, once
from reticent.engines.sql.trees import (
    Sql,
    add,
    all_of,
    any_of,
    case,
    cast,
    divide,
    eq,
    fn,
    ge,
    gt,
    lt,
    multiply,
    ne,
    number,
    remainder,
    subtract,
    word,
)

_MOST_STEPS = 1000
"""Java spends a few frames of its stack on each step."""
_LINES = {"^": r"(?:\A|(?<=\n))", "$": r"(?=\n|\z)"}
_WHOLE_CHARACTER = r"(?![\x{dc00}-\x{dfff}])"
"""Java would find an empty match between the halves of a surrogate pair."""

_ZERO, _ONE = number(0), number(1)
_WIDTH = 40
"""Digits are padded with zeros to this many."""


class JavaRegex(Regex):
    def check(self) -> None:
        """Java recurses for each turn of a group, so a long text would overflow its stack."""
        for node in walk(self.tree):
            if not isinstance(node, Repeat) or node.most == 1:
                continue
            if any(index in self.captured for index in groups(node)):
                # Java can keep what a turn captured after backing out of that turn.
                raise UnportableError(
                    "a captured group inside a repetition", "Capture the whole repetition."
                )
            if node.most is None and not isinstance(bare(node.body), Characters):
                raise UnportableError(
                    "a group that repeats without limit",
                    "Give the group a limit such as {1,20}, or repeat a class such as [a-z.]+.",
                )
        if _steps(self.tree) > _MOST_STEPS:
            raise UnportableError(f"over {_MOST_STEPS} steps", SIMPLER)

    def pattern(self) -> str:
        return (_WHOLE_CHARACTER if can_be_empty(self.tree) else "") + super().pattern()

    def at_least(self, body: str, least: int) -> str:
        # Only * and + are sure to loop over characters of mixed widths without recursing.
        return f"{body}{{{least - 1}}}{body}+"

    def characters(self, ranges: Ranges) -> str:
        """Java tries ranges one by one, so many are arranged as a search tree."""
        if len(ranges) <= 8:
            return super().characters(ranges)
        fenced = (
            f"[{character(half[0][0])}-{character(half[-1][1])}&&{self.characters(half)}]"
            for half in (ranges[: len(ranges) // 2], ranges[len(ranges) // 2 :])
        )
        return f"[{''.join(fenced)}]"

    def anchor(self, node: Anchor) -> str:
        if node.sign not in (r"\b", r"\B"):
            return _LINES.get(node.sign, node.sign)
        letter = self.characters(matching(r"\w" if node.unicode else r"(?-u:\w)"))
        inside, outside = "!=" if node.sign == r"\b" else "=!"
        return f"(?:(?<={letter})(?{inside}{letter})|(?<!{letter})(?{outside}{letter}))"

    def group_if_used(self, x: Sql, found: Sql) -> Sql:
        # A reference to an empty group matches anywhere, and to an unused one nowhere.
        probe = self.dialect.text(rf"\A(?>{self.characters(EVERY)}*?{self.pattern()})\1")
        return case((any_of(ne(found, word("")), fn("REGEXP_LIKE", x, probe)), found))

    def rewritten(self, x: Sql, new: Sequence[str | int], every: bool) -> Sql:
        pattern, numbers = self.pattern(), [0, *self.captured]
        if not every:
            # Spark replaces every match, and only one can begin at the start.
            pattern = rf"\A({self.characters(EVERY)}*?)({pattern})"
            numbers, new = [-2, -1, *numbers], [-1, *new]
        elif can_be_empty(self.tree):
            # Polars skips an empty match that touches the match before it.
            pattern = rf"(?>{pattern})(?:(?!\G)|\A)"
        rewrite = "".join(
            f"${numbers.index(piece)}"
            if isinstance(piece, int)
            else re.sub(r"[$\\0-9]", r"\\\g<0>", piece)
            for piece in new
        )
        return fn("REGEXP_REPLACE", x, self.dialect.text(pattern), self.dialect.text(rewrite))


def _steps(node: Node) -> int:
    """The most parts that one attempt passes through."""
    match node:
        case Series(parts):
            return sum(map(_steps, parts))
        case Choice(parts):
            return 1 + max(map(_steps, parts))
        case Repeat(body):
            return most_turns(node) * (
                1 if isinstance(bare(body), Characters) else 2 + _steps(body)
            )
        case Group(body):
            return 2 + _steps(body)
    return 1


def float_text(dialect: Dialect, x: Sql) -> Sql:
    """Before Java 19, a float that has an exponent may be printed with needless digits."""
    size = fn("ABS", x)
    is_plain = _from_up_to(dialect, size, 1e-3, 1e7)
    safe = case((_from_up_to(dialect, size, 5e-324, math.inf), size), otherwise=dialect.real(1.0))
    shortest = once(dialect, [safe], lambda size: _shortest(dialect, size))
    sign = case((lt(x, _ZERO), word("-")), (gt(x, _ZERO), word("")))
    signed = fn("CONCAT", sign, once(dialect, [shortest], _laid_out))
    return case((is_plain, cast(x, "STRING")), otherwise=signed)


def _from_up_to(dialect: Dialect, x: Sql, low: float, high: float) -> Sql:
    return all_of(ge(x, dialect.real(low)), lt(x, dialect.real(high)))


def _shortest(dialect: Dialect, size: Sql) -> Sql:
    """The first rounding of a positive float that reads back as it, such as 1250E-3.

    A normal float that needs fewer than 15 digits shows them, and then zeros, at 15.
    """
    fewest = case((lt(size, dialect.real(sys.float_info.min)), _ONE), otherwise=number(15))

    def roundings(digits: Sql, exponent: Sql) -> Sql:
        counts = fn("SEQUENCE", fewest, number(17))
        return fn(
            "FLATTEN", mapped(dialect, counts, lambda n: _rounded(dialect, digits, exponent, n))
        )

    candidates = once(dialect, _long_form(dialect, size), roundings)
    right = filtered(dialect, candidates, lambda text: eq(cast(text, "DOUBLE", safe=True), size))
    return dialect.item_at(right, _ZERO)


def _long_form(dialect: Dialect, size: Sql) -> list[Sql]:
    """Enough digits of a positive float, and the power of ten of the first.

    Java's last digit can be wrong in large whole numbers, so those are spelt out exactly.
    """
    is_large = _from_up_to(dialect, size, 2.0**53, 2.0**124)
    large, unit = case((is_large, size)), dialect.real(2.0**62)
    high, low = (
        cast(dialect.whole(part), "DECIMAL(19, 0)")
        for part in (divide(large, unit), remainder(large, unit))
    )
    exact = cast(add(multiply(high, cast(number(2**62), "DECIMAL(19, 0)")), low), "STRING")
    printed = fn("FORMAT_STRING", word("%.19e"), size)
    mantissa = fn("REPLACE", fn("SUBSTRING_INDEX", printed, word("e"), _ONE), word("."), word(""))
    return [
        fn("RPAD", fn("COALESCE", exact, mantissa), number(_WIDTH), word("0")),
        fn("COALESCE", subtract(fn("LENGTH", exact), _ONE), _exponent(printed, "e")),
    ]


def _rounded(dialect: Dialect, digits: Sql, exponent: Sql, count: Sql) -> Sql:
    """The two neighbours that have `count` digits, the nearer or else the even one first."""
    kept = cast(fn("SUBSTR", digits, _ONE, count), "BIGINT", safe=True)
    rest = fn("SUBSTR", digits, add(count, _ONE))
    half = fn("RPAD", word("5"), subtract(number(_WIDTH), count), word("0"))
    is_odd = ne(remainder(kept, number(2)), _ZERO)
    up = cast(any_of(gt(rest, half), all_of(eq(rest, half), is_odd)), "INT")
    scale = cast(subtract(add(exponent, _ONE), count), "STRING")
    neighbours = [cast(add(kept, step), "STRING") for step in (up, subtract(_ONE, up))]
    return dialect.array([fn("CONCAT", each, word("E"), scale) for each in neighbours])


def _exponent(text: Sql, mark: str) -> Sql:
    return cast(fn("SUBSTRING_INDEX", text, word(mark), number(-1)), "INT", safe=True)


def _laid_out(text: Sql) -> Sql:
    """1250E-3 as 1.25. An exponent is shown below 1e-5, and from 1e16."""
    padded = fn("SUBSTRING_INDEX", text, word("E"), _ONE)
    digits = fn("REGEXP_REPLACE", padded, word("0+$"), word(""))
    whole_digits = add(_exponent(text, "E"), fn("LENGTH", padded))
    exponent = subtract(whole_digits, _ONE)
    mantissa = fn("REGEXP_REPLACE", digits, word("^(.)(.)"), word("$1.$2"))
    mark = case((gt(exponent, _ZERO), word("e+")), otherwise=word("e"))
    scientific = fn("CONCAT", mantissa, mark, cast(exponent, "STRING"))
    small = fn("CONCAT", word("0."), fn("REPEAT", word("0"), subtract(_ZERO, whole_digits)), digits)
    fraction = case(
        (gt(fn("LENGTH", digits), whole_digits), fn("SUBSTR", digits, add(whole_digits, _ONE))),
        otherwise=word("0"),
    )
    return case(
        (any_of(lt(exponent, number(-5)), ge(exponent, number(16))), scientific),
        (lt(exponent, _ZERO), small),
        otherwise=fn("CONCAT", fn("RPAD", digits, whole_digits, word("0")), word("."), fraction),
    )
