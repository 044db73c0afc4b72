"""Spark's SQL: its table of rules, and its spellings."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from sqlglot import exp

from reticent.core.plan.types import DataType
from reticent.engines.sql.dialects import Dialect, Functions, java
from reticent.engines.sql.expressions import shared
from reticent.engines.sql.expressions.numbers import is_nan, power, rounded
from reticent.engines.sql.expressions.regex_syntax import Node, verbatim
from reticent.engines.sql.expressions.regexes import Regex
from reticent.engines.sql.expressions.site import Rule, Site, let
from reticent.engines.sql.expressions.text import letters, refusing_pattern
from reticent.engines.sql.trees import (
    Sql,
    add,
    all_of,
    any_of,
    case,
    cast,
    column,
    eq,
    fn,
    gt,
    multiply,
    number,
    subtract,
    window,
    word,
)


def _power(site: Site) -> Sql:
    """Java gives NaN for 1 to the power of NaN, and for 1 or -1 to an infinite power."""
    (x, y), real, one = site.args, site.dialect.real, number(1)
    infinite = eq(fn("ABS", y), real(math.inf))
    is_one = any_of(all_of(eq(fn("ABS", x), one), infinite), all_of(eq(x, one), is_nan(site, y)))
    return power(site, lambda *args: case((is_one, real(1.0)), otherwise=fn("POW", *args)))


def _round(site: Site) -> Sql:
    return rounded(
        site, "RINT", lambda x, half: add(x, multiply(fn("SIGN", x), half)), to_even=True
    )


def _change_case(name: str, site: Site) -> Sql:
    """Without a collation Spark follows the JVM's language. The casts drop it again."""
    return cast(cast(fn(name, fn("COLLATE", site.x, word("UNICODE"))), "BINARY"), "STRING")


def _split(site: Site) -> Sql:
    """Spark splits only at a regex."""
    if not (separator := site.options[0]):
        return letters(site)
    with refusing_pattern(site):
        pattern = site.dialect.regex(verbatim(separator)).pattern()
    return fn("SPLIT", site.x, site.dialect.text(pattern), number(-1))


class Spark(Dialect):
    name, title, text_type, wide_type = "spark", "Spark", "STRING", "DECIMAL(38, 0)"
    rules: ClassVar[Mapping[str, Rule]] = {
        **shared("eq ne lt le gt ge eq_missing is_null not and or case coalesce least greatest"),
        **shared("clip is_in lookup replace bin list_contains list_length cast concat contains"),
        **shared("starts_with ends_with length slice head tail strip replace_text extract"),
        **shared("parse_datetime make_datetime date_part truncate add_calendar whole_units"),
        **shared("to_local from_local divide floor_divide modulo abs sign within floor ceil"),
        **shared("exp log is_nan is_finite add subtract multiply"),
        "power": _power,
        "round": _round,
        "log1p": lambda site: fn("LOG1P", site.x),
        "lowercase": partial(_change_case, "LOWER"),
        "uppercase": partial(_change_case, "UPPER"),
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
    colon_lambdas = False
    # The analyser needs about one pass for each bracket and two for a binding, and stops after 100.
    deepest = 85
    bracket_depths: ClassVar[Mapping[str, int]] = {"TRANSFORM(": 2}
    too_deep = ("Max iterations", "TOO_COMPLEX")

    def render(self, tree: Sql) -> str:
        return super().render(_as_calls(tree))

    def position(self, block: Sequence[Sql], order: Sequence[Sql]) -> Sql:
        # ROW_NUMBER has 32 bits.
        return window(exp.Count(this=exp.Star()), block, order, until="CURRENT ROW")

    def clustering(self, name: str) -> exp.Hint | None:
        return exp.Hint(expressions=[fn("REPARTITION", column(name))])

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
        return let(
            self, [x], lambda x: subtract(fn("RINT", x), cast(gt(fn("RINT", x), x), "DOUBLE"))
        )

    def float_text(self, x: Sql) -> Sql:
        return java.float_text(self, x)

    def date(self, days: Sql) -> Sql:
        return fn("DATE_FROM_UNIX_DATE", cast(days, "INT"))

    def days(self, date: Sql) -> Sql:
        return cast(fn("UNIX_DATE", date), "BIGINT")

    def plus_months(self, date: Sql, months: int) -> Sql:
        return fn("ADD_MONTHS", date, number(months))

    def regex(self, tree: Node) -> Regex:
        return java.JavaRegex(tree, self)


SPARK = Spark()

# Operators are printed as calls of Spark's functions of the same meaning.
# At a bracket, a CASE or a CAST, Spark's parser reads ahead to the end to learn what it has met,
# and keeps what it learnt for good. Nested SQL then takes seconds to parse and can fill the
# driver's memory. A call is known by its first two tokens.

_OPERATORS: dict[type[Sql], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.BitwiseAnd: "&",
    exp.EQ: "=",
    exp.NullSafeEQ: "<=>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.And: "and",
    exp.Or: "or",
}

_CASTS = ("BIGINT", "BOOLEAN", "DOUBLE", "INT", "STRING")


def _as_calls(tree: Sql) -> Sql:
    """A copy of a tree that means the same, and that Spark parses quickly."""
    if (call := _call(tree)) is not None:
        return fn(call[0], *map(_as_calls, call[1]))
    return type(tree)(**{name: _part(value) for name, value in tree.args.items()})


def _part(value: Any) -> Any:
    if isinstance(value, list):
        return [_part(each) for each in value]
    return _as_calls(value) if isinstance(value, exp.Expr) else value


def _call(node: Sql) -> tuple[str, list[Sql]] | None:
    """The function and the arguments that stand for a node, if there are any."""
    if isinstance(node, exp.Paren):
        return _call(node.this)
    if type(node) in _OPERATORS:
        return f"`{_OPERATORS[type(node)]}`", [node.this, node.expression]
    if isinstance(node, exp.NEQ):
        return "`!`", [exp.EQ(this=node.this, expression=node.expression)]
    if isinstance(node, exp.Not):
        return "`!`", [node.this]
    if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
        return "ISNULL", [node.this]
    if isinstance(node, exp.In) and node.expressions:
        return "`in`", [node.this, *node.expressions]
    if isinstance(node, exp.Case) and node.this is None:
        parts = [part for each in node.args["ifs"] for part in (each.this, each.args["true"])]
        default = node.args.get("default")
        return "`when`", parts if default is None else [*parts, default]
    if isinstance(node, exp.Anonymous) and node.name == "CAST":
        (operand,) = node.expressions
        type_name = operand.args["alias"].name
        return (type_name, [operand.this]) if type_name in _CASTS else None
    return None
