"""DuckDB's SQL: its table of rules, its spellings, and the regexes of its library, RE2."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import ClassVar

import polars as pl
from sqlglot import exp

from reticent.core.plan.types import STRING, DataType, Kind
from reticent.engines.sql.dialects import Dialect, Functions
from reticent.engines.sql.expressions import Site, casts, numbers, patterns, shared, text, times
from reticent.engines.sql.expressions.patterns import Node, UnportableError
from reticent.engines.sql.expressions.text import SIMPLER, Regex
from reticent.engines.sql.trees import (
    Sql,
    add,
    any_of,
    case,
    cast,
    divide,
    eq,
    fn,
    is_null,
    multiply,
    ne,
    negated,
    number,
    subtract,
    window,
    word,
)

_EPOCH = cast(word("1970-01-01"), "DATE")
_MISPRINTED = [sign * 2.0**power for power in (81, 91, 807) for sign in (1, -1)]
"""DuckDB 1.4 doubles these powers of two, or prints a letter for their first digit."""

_SILENT = r"\p{Case_Ignorable}"
_FINAL_SIGMA = (
    rf"([\p{{Cased}}--{_SILENT}]{_SILENT}*)\u03a3({_SILENT}*(?:[^\p{{Cased}}{_SILENT}]|$))"
)

_WORD_EDGES = patterns.Anchor(r"\b"), patterns.Anchor(r"\B"), patterns.Anchor(r"\B", unicode=False)
_MOST_STEPS = 1000
"""RE2 allows no higher count."""
_MOST_RANGES = 50_000
"""Well within the memory that RE2 may use for one pattern."""


def _ring(site: Site) -> Sql:
    if site.subject.kind is Kind.FLOAT or not (safe := site.safe_range()):
        return numbers.ring(site)
    (index, low, high), args = safe, list(site.args)
    args[index] = numbers.within(site, args[index], low, high)
    return numbers.RING[site.call.op](*args)


def _round(site: Site) -> Sql:
    def even(x: Sql, half: Sql) -> Sql:
        return multiply(fn("ROUND", multiply(x, half)), number(2))

    return numbers.rounded(site, "ROUND", even, to_even=False)


def _log1p(site: Site) -> Sql:
    """DuckDB has no such function, so the logarithm is corrected for the rounding of 1 + x."""
    x, one = site.x, number(1)
    total = add(x, one)
    correction = divide(x, case((ne(total, one), subtract(total, one))))
    stays = any_of(eq(total, one), eq(x, site.dialect.real(math.inf)))
    return case((stays, x), otherwise=multiply(numbers.ln(total), correction))


def _change_case(name: str, site: Site) -> Sql:
    """By Unicode's full rules. DuckDB changes one letter into one, whatever its neighbours."""
    x, dialect, table = site.x, site.dialect, _unusual_cases(name == "UPPER")
    signs, careful = "".join(table), x
    keys = dialect.comparable(dialect.text(signs), STRING)
    results = fn("STRING_SPLIT", dialect.text(" ".join(table.values())), word(" "))
    if name == "LOWER":
        signs += "\u03a3"
        careful = dialect.regex(patterns.parse(_FINAL_SIGMA)).replace(x, [1, "\u03c2", 2], True)

    def changed(letter: Sql) -> Sql:
        listed = fn("LIST_EXTRACT", results, fn("INSTR", keys, letter))
        return fn("COALESCE", listed, fn(name, letter))

    each = dialect.mapped(fn("STRING_SPLIT", careful, word("")), changed)
    ranges = patterns.union(((ord(sign), ord(sign)),) for sign in signs)
    unusual = dialect.regex(patterns.Characters(ranges))
    return case((unusual.contains(x), fn("ARRAY_TO_STRING", each, word(""))), otherwise=fn(name, x))


@cache
def _unusual_cases(upper: bool) -> dict[str, str]:
    """Changes of case that give several letters, or that are newer than Unicode 14."""
    # No plane after the second has letters with cases.
    runs = patterns.alphabet().str.head(0x20000).str.split("").to_list()
    before = pl.col("before")
    after = before.str.to_uppercase() if upper else before.str.to_lowercase()
    recent = (before + after).str.contains(r"\P{Age=14.0}")
    table = pl.DataFrame({"before": runs[0] + runs[1]}).with_columns(after=after)
    return dict(table.filter(before != after, recent | (after.str.len_chars() > 1)).iter_rows())


def _split(site: Site) -> Sql:
    if not (separator := site.options[0]):
        return text.letters(site)
    return fn("STRING_SPLIT", site.dialect.comparable(site.x, STRING), site.dialect.text(separator))


def _list_join(site: Site) -> Sql:
    """Some versions give null for a list with no texts."""
    whole = fn("ARRAY_TO_STRING", site.x, site.dialect.text(site.options[0]))
    return case((negated(is_null(site.x)), fn("COALESCE", whole, word(""))))


class DuckDB(Dialect):
    name, title, text_type, wide_type = "duckdb", "DuckDB", "VARCHAR", "HUGEINT"
    rules: ClassVar = {
        **shared(numbers.RULES, "power divide floor_divide modulo abs sign within"),
        **shared(numbers.RULES, "floor ceil exp log is_nan is_finite eq ne lt le gt ge eq_missing"),
        **shared(numbers.RULES, "is_null not and or case coalesce least greatest clip is_in"),
        **shared(numbers.RULES, "lookup replace bin list_contains list_get list_length"),
        **shared(casts.RULES, "cast parse_datetime"),
        **shared(text.RULES, "concat contains starts_with ends_with length slice head tail"),
        **shared(text.RULES, "strip replace_text extract"),
        **shared(times.RULES, "make_datetime date_part truncate add_calendar whole_units"),
        **shared(times.RULES, "to_local from_local"),
        **dict.fromkeys(("add", "subtract", "multiply"), _ring),
        "round": _round,
        "log1p": _log1p,
        "lowercase": partial(_change_case, "LOWER"),
        "uppercase": partial(_change_case, "UPPER"),
        "split": _split,
        "list_join": _list_join,
    }
    functions = Functions(
        array="LIST_VALUE",
        unnest="UNNEST",
        transform="LIST_TRANSFORM",
        filter="LIST_FILTER",
        list_length="LEN",
        matches="REGEXP_MATCHES",
        starts_with="PREFIX",
        ends_with="SUFFIX",
    )
    colon_lambdas = materializes = True
    deepest = 520
    too_deep = ("Max expression depth",)

    def shielded(self, x: Sql) -> Sql:
        # DuckDB carries statistics through arithmetic, but not through TRY.
        return super().shielded(fn("TRY", x))

    def position(self, block: Sequence[Sql], order: Sequence[Sql]) -> Sql:
        return window(fn("ROW_NUMBER"), block, order)

    def clustering(self, name: str) -> exp.Hint | None:
        return None

    def lower_median(self, x: Sql) -> Sql:
        return fn("QUANTILE_DISC", x, self.real(0.5))

    def item_at(self, items: Sql, index: Sql) -> Sql:
        return fn("LIST_EXTRACT", items, exp.Add(this=index, expression=number(1)))

    def record(self, fields: Mapping[str, Sql]) -> Sql:
        named = (exp.PropertyEQ(this=exp.to_identifier(n), expression=x) for n, x in fields.items())
        return fn("STRUCT_PACK", *named)

    def list_type(self, item: str) -> str:
        return f"{item}[]"

    def text(self, value: str) -> Sql:
        return fn("DECODE", fn("UNHEX", word(value.encode().hex())))

    def comparable(self, x: Sql, dtype: DataType) -> Sql:
        if dtype.kind is not Kind.STRING:
            return x
        return exp.Paren(this=exp.Collate(this=x, expression=exp.Var(this="C")))

    def whole(self, x: Sql) -> Sql:
        return cast(fn("TRUNC", x), "BIGINT")

    def quotient(self, x: Sql, y: Sql) -> Sql:
        return cast(exp.IntDiv(this=x, expression=y), "BIGINT")

    def shifted(self, x: Sql, bits: int) -> Sql:
        return exp.Paren(this=exp.BitwiseRightShift(this=x, expression=number(bits)))

    def hash(self, *values: Sql) -> Sql:
        # Several values are combined weakly, so their hash is hashed again.
        return cast(self.shifted(fn("HASH", fn("HASH", *values)), 1), "BIGINT")

    def checked(self, op: str, x: Sql, y: Sql) -> Sql:
        # TRY would redo a whole batch row by row when one row fails.
        return cast(numbers.RING[op](cast(x, "HUGEINT"), y), "BIGINT", safe=True)

    def floor(self, x: Sql) -> Sql:
        return fn("FLOOR", x)

    def float_text(self, x: Sql) -> Sql:
        """DuckDB finds the same digits, but pads exponents and turns to them sooner."""
        plain = cast(x, "VARCHAR")
        written_out = fn("REGEXP_REPLACE", plain, word(r"(\d)\.?(\d*)e-05"), word(r"0.0000\1\2"))
        exceptions = [(eq(x, self.real(value)), word(repr(value))) for value in _MISPRINTED]
        return case(*exceptions, otherwise=fn("REPLACE", written_out, word("e-0"), word("e-")))

    def date(self, days: Sql) -> Sql:
        return add(_EPOCH, cast(days, "INT"))

    def days(self, date: Sql) -> Sql:
        return cast(subtract(date, _EPOCH), "BIGINT")

    def plus_months(self, date: Sql, months: int) -> Sql:
        return cast(add(date, fn("TO_MONTHS", number(months))), "DATE")

    def regex(self, tree: Node) -> Regex:
        return _Re2(tree, self)


DUCKDB = DuckDB()


class _Re2(Regex):
    def check(self) -> None:
        for node in patterns.walk(self.tree):
            if node in _WORD_EDGES:
                raise UnportableError(
                    r"\b or \B",
                    r"Use (?-u:\b), the edge of an ASCII word, or (?:^|\W) and (?:\W|$).",
                )
        if len(self.captured) > 9:
            raise UnportableError("over 9 groups in its replacement", "Replace in several steps.")
        if _turns(self.tree) > _MOST_STEPS or _ranges(self.tree) > _MOST_RANGES:
            raise UnportableError("counts that make it too large", SIMPLER)

    def anchor(self, node: patterns.Anchor) -> str:
        return f"(?m:{node.sign})" if node.sign in ("^", "$") else node.sign

    def group_if_used(self, x: Sql, found: Sql) -> Sql:
        each = fn("REGEXP_EXTRACT_ALL", x, self.dialect.text(self.pattern()), number(1))
        return fn("LIST_EXTRACT", each, number(1))

    def rewritten(self, x: Sql, new: Sequence[str | int], every: bool) -> Sql:
        pattern, groups = self.dialect.text(self.pattern()), [0, *self.captured]
        rewrite = "".join(
            f"\\{groups.index(piece)}" if isinstance(piece, int) else piece.replace("\\", "\\\\")
            for piece in new
        )
        flags = [word("g")] if every else []
        return fn("REGEXP_REPLACE", x, pattern, self.dialect.text(rewrite), *flags)


def _turns(node: Node) -> int:
    """The largest product of nested counts."""
    if isinstance(node, patterns.Series | patterns.Choice):
        return max(map(_turns, node.parts), default=1)
    if isinstance(node, patterns.Repeat):
        return node.turns * _turns(node.body)
    return _turns(node.body) if isinstance(node, patterns.Group) else 1


def _ranges(node: Node) -> int:
    """The size of the pattern with its counts written out, where a class takes some room anyway."""
    if isinstance(node, patterns.Series | patterns.Choice):
        return 1 + sum(map(_ranges, node.parts))
    if isinstance(node, patterns.Repeat):
        return node.turns * _ranges(node.body)
    if isinstance(node, patterns.Group):
        return 1 + _ranges(node.body)
    return 1 + len(node.ranges) if isinstance(node, patterns.Characters) else 1
