"""Spark's SQL: its table of rules, its spellings, and Java's regexes and digits."""

import math
import re
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

from sqlglot import exp

from reticent.core.plan.types import DataType
from reticent.engines.sql.dialects import Dialect, Functions
from reticent.engines.sql.dialects.spark_calls import as_calls
from reticent.engines.sql.expressions import Site, casts, numbers, patterns, shared, text, times
from reticent.engines.sql.expressions.patterns import Node, UnportableError, verbatim
from reticent.engines.sql.expressions.text import SIMPLER, Regex, character
from reticent.engines.sql.trees import (
    Sql,
    add,
    all_of,
    any_of,
    case,
    cast,
    column,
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
    window,
    word,
)


def _power(site: Site) -> Sql:
    """Java gives NaN for 1 to the power of NaN, and for 1 or -1 to an infinite power."""
    (x, y), real, one = site.args, site.dialect.real, number(1)
    infinite = eq(fn("ABS", y), real(math.inf))
    nan = numbers.is_nan(site, y)
    is_one = any_of(all_of(eq(fn("ABS", x), one), infinite), all_of(eq(x, one), nan))
    return numbers.power(site, lambda *args: case((is_one, real(1.0)), otherwise=fn("POW", *args)))


def _round(site: Site) -> Sql:
    def away(x: Sql, half: Sql) -> Sql:
        return add(x, multiply(fn("SIGN", x), half))

    return numbers.rounded(site, "RINT", away, to_even=True)


def _change_case(name: str, site: Site) -> Sql:
    """Without a collation Spark follows the JVM's language. The casts drop it again."""
    return cast(cast(fn(name, fn("COLLATE", site.x, word("UNICODE"))), "BINARY"), "STRING")


def _split(site: Site) -> Sql:
    """Spark splits only at a regex."""
    if not (separator := site.options[0]):
        return text.letters(site)
    with text.refusing_pattern(site):
        pattern = site.dialect.regex(verbatim(separator)).pattern()
    return fn("SPLIT", site.x, site.dialect.text(pattern), number(-1))


class Spark(Dialect):
    name, title, text_type, wide_type = "spark", "Spark", "STRING", "DECIMAL(38, 0)"
    rules: ClassVar = {
        **shared(numbers.RULES, "add subtract multiply divide floor_divide modulo abs sign within"),
        **shared(numbers.RULES, "floor ceil exp log is_nan is_finite eq ne lt le gt ge eq_missing"),
        **shared(numbers.RULES, "is_null not and or case coalesce least greatest clip is_in"),
        **shared(numbers.RULES, "lookup replace bin list_contains list_get list_length"),
        **shared(casts.RULES, "cast parse_datetime"),
        **shared(text.RULES, "concat contains starts_with ends_with length slice head tail"),
        **shared(text.RULES, "strip replace_text extract"),
        **shared(times.RULES, "make_datetime date_part truncate add_calendar whole_units"),
        **shared(times.RULES, "to_local from_local"),
        "power": _power,
        "round": _round,
        "log1p": lambda site: fn("LOG1P", site.x),
        "lowercase": partial(_change_case, "LOWER"),
        "uppercase": partial(_change_case, "UPPER"),
        "list_join": lambda site: fn("ARRAY_JOIN", site.x, site.dialect.text(site.options[0])),
        "split": _split,
    }
    functions = Functions(
        array="ARRAY",
        unnest="EXPLODE",
        transform="TRANSFORM",
        filter="FILTER",
        list_length="ARRAY_SIZE",  # SIZE can be set to give -1 for null.
        matches="REGEXP_LIKE",
        starts_with="STARTSWITH",
        ends_with="ENDSWITH",
    )
    colon_lambdas = materializes = False
    # The analyser needs about one pass for each bracket and two for a binding, and stops after 100.
    deepest = 85
    bracket_depths: ClassVar = {"TRANSFORM(": 2}
    too_deep = ("Max iterations", "TOO_COMPLEX")

    def render(self, tree: Sql) -> str:
        return super().render(as_calls(tree))

    def position(self, block: Sequence[Sql], order: Sequence[Sql]) -> Sql:
        # ROW_NUMBER has 32 bits.
        return window(exp.Count(this=exp.Star()), block, order, until="CURRENT ROW")

    def clustering(self, name: str) -> exp.Hint | None:
        return exp.Hint(expressions=[fn("REPARTITION", column(name))])

    def sending(self, table: str) -> exp.Hint | None:
        return exp.Hint(expressions=[fn("BROADCAST", column(table))])

    def lower_median(self, x: Sql) -> Sql:
        middle = fn("PERCENTILE_DISC", self.real(0.5))
        return exp.WithinGroup(this=middle, expression=exp.Order(expressions=[x]))

    def item_at(self, items: Sql, index: Sql) -> Sql:
        return fn("GET", items, index if index.is_number else fn("INT", index))

    def record(self, fields: Mapping[str, Sql]) -> Sql:
        return fn("NAMED_STRUCT", *(part for name, x in fields.items() for part in (word(name), x)))

    def list_type(self, item: str) -> str:
        return f"ARRAY<{item}>"

    def text(self, value: str) -> Sql:
        return cast(fn("UNHEX", word(value.encode().hex())), "STRING")

    def comparable(self, x: Sql, dtype: DataType) -> Sql:
        # A collation belongs to a column's type, and is dropped as the column is read.
        return x

    def whole(self, x: Sql) -> Sql:
        return cast(x, "BIGINT")

    def quotient(self, x: Sql, y: Sql) -> Sql:
        return fn("DIV", x, y)

    def shifted(self, x: Sql, bits: int) -> Sql:
        return fn("SHIFTRIGHT", x, number(bits))

    def hash(self, *values: Sql) -> Sql:
        # XXHASH64 skips nulls, and would take (1, null) for (null, 1).
        marked = [part for value in values for part in (fn("ISNULL", value), value)]
        return fn("SHIFTRIGHTUNSIGNED", fn("XXHASH64", *marked), number(1))

    def checked(self, op: str, x: Sql, y: Sql) -> Sql:
        return fn(f"TRY_{op.upper()}", x, y)

    def floor(self, x: Sql) -> Sql:
        # FLOOR gives a BIGINT.
        return self.let(
            [x], lambda x: subtract(fn("RINT", x), cast(gt(fn("RINT", x), x), "DOUBLE"))
        )

    def float_text(self, x: Sql) -> Sql:
        return _float_text(self, x)

    def date(self, days: Sql) -> Sql:
        return fn("DATE_FROM_UNIX_DATE", cast(days, "INT"))

    def days(self, date: Sql) -> Sql:
        return cast(fn("UNIX_DATE", date), "BIGINT")

    def plus_months(self, date: Sql, months: int) -> Sql:
        return fn("ADD_MONTHS", date, number(months))

    def regex(self, tree: Node) -> Regex:
        return _JavaRegex(tree, self)


SPARK = Spark()

# Spark's regexes are Java's.

_MOST_STEPS = 1000
"""Java spends a few frames of its stack on each step."""
_LINES = {"^": r"(?:\A|(?<=\n))", "$": r"(?=\n|\z)"}
_WHOLE_CHARACTER = r"(?![\x{dc00}-\x{dfff}])"
"""Java would find an empty match between the halves of a surrogate pair."""

_ZERO, _ONE = number(0), number(1)
_WIDTH = 40
"""Digits are padded with zeros to this many."""


class _JavaRegex(Regex):
    def check(self) -> None:
        """Java recurses for each turn of a group, so a long text would overflow its stack."""
        for node in patterns.walk(self.tree):
            if not isinstance(node, patterns.Repeat) or node.most == 1:
                continue
            if any(index in self.captured for index in patterns.groups(node)):
                # Java can keep what a turn captured after backing out of that turn.
                raise UnportableError(
                    "a captured group inside a repetition", "Capture the whole repetition."
                )
            if node.most is None and not node.is_of_characters:
                raise UnportableError(
                    "a group that repeats without limit",
                    "Give the group a limit such as {1,20}, or repeat a class such as [a-z.]+.",
                )
        if _steps(self.tree) > _MOST_STEPS:
            raise UnportableError(f"over {_MOST_STEPS} steps", SIMPLER)

    def pattern(self) -> str:
        return (_WHOLE_CHARACTER if patterns.can_be_empty(self.tree) else "") + super().pattern()

    def at_least(self, body: str, least: int) -> str:
        # Only * and + are sure to loop over characters of mixed widths without recursing.
        return f"{body}{{{least - 1}}}{body}+"

    def characters(self, ranges: patterns.Ranges) -> str:
        """Java tries ranges one by one, so many are arranged as a search tree."""
        if len(ranges) <= 8:
            return super().characters(ranges)
        fenced = (
            f"[{character(half[0][0])}-{character(half[-1][1])}&&{self.characters(half)}]"
            for half in (ranges[: len(ranges) // 2], ranges[len(ranges) // 2 :])
        )
        return f"[{''.join(fenced)}]"

    def anchor(self, node: patterns.Anchor) -> str:
        if node.sign not in (r"\b", r"\B"):
            return _LINES.get(node.sign, node.sign)
        letter = self.characters(patterns.matching(r"\w" if node.unicode else r"(?-u:\w)"))
        inside, outside = "!=" if node.sign == r"\b" else "=!"
        return f"(?:(?<={letter})(?{inside}{letter})|(?<!{letter})(?{outside}{letter}))"

    def group_if_used(self, x: Sql, found: Sql) -> Sql:
        # A reference to an empty group matches anywhere, and to an unused one nowhere.
        probe = self.dialect.text(rf"\A(?>{self.characters(patterns.EVERY)}*?{self.pattern()})\1")
        return case((any_of(ne(found, word("")), fn("REGEXP_LIKE", x, probe)), found))

    def rewritten(self, x: Sql, new: Sequence[str | int], every: bool) -> Sql:
        pattern, groups = self.pattern(), [0, *self.captured]
        if not every:
            # Spark replaces every match, and only one can begin at the start.
            pattern = rf"\A({self.characters(patterns.EVERY)}*?)({pattern})"
            groups, new = [-2, -1, *groups], [-1, *new]
        elif patterns.can_be_empty(self.tree):
            # Polars skips an empty match that touches the match before it.
            pattern = rf"(?>{pattern})(?:(?!\G)|\A)"
        rewrite = "".join(
            f"${groups.index(piece)}"
            if isinstance(piece, int)
            else re.sub(r"[$\\0-9]", r"\\\g<0>", piece)
            for piece in new
        )
        return fn("REGEXP_REPLACE", x, self.dialect.text(pattern), self.dialect.text(rewrite))


def _steps(node: Node) -> int:
    """The most parts that one attempt passes through."""
    match node:
        case patterns.Series(parts):
            return sum(map(_steps, parts))
        case patterns.Choice(parts):
            return 1 + max(map(_steps, parts))
        case patterns.Repeat(body):
            return node.turns * (1 if node.is_of_characters else 2 + _steps(body))
        case patterns.Group(body):
            return 2 + _steps(body)
    return 1


# Spark leaves the printing of floats to Java too.


def _float_text(dialect: Dialect, x: Sql) -> Sql:
    """Before Java 19, a float that has an exponent may be printed with needless digits."""
    size = fn("ABS", x)
    is_plain = _from_up_to(dialect, size, 1e-3, 1e7)
    safe = case((_from_up_to(dialect, size, 5e-324, math.inf), size), otherwise=dialect.real(1.0))
    shortest = dialect.once([safe], lambda size: _shortest(dialect, size))
    sign = case((lt(x, _ZERO), word("-")), (gt(x, _ZERO), word("")))
    signed = fn("CONCAT", sign, dialect.once([shortest], _laid_out))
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
            "FLATTEN", dialect.mapped(counts, lambda n: _rounded(dialect, digits, exponent, n))
        )

    candidates = dialect.once(_long_form(dialect, size), roundings)
    right = dialect.filtered(candidates, lambda text: eq(cast(text, "DOUBLE", safe=True), size))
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
