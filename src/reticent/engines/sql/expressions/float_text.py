"""A float as Polars spells it: the fewest digits that read back as it, and the nearest such."""

import math
import sys

from reticent.engines.sql.expressions.binding import array, filtered, item_at, mapped, once
from reticent.engines.sql.expressions.floats import is_nan
from reticent.engines.sql.expressions.site import Site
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

_ZERO, _ONE = number(0), number(1)
_WIDTH = 40
"""Digits are padded with zeros to this many."""

_MISPRINTED = [sign * 2.0**power for power in (81, 91, 807) for sign in (1, -1)]
"""DuckDB 1.4 doubles these powers of two, or prints a letter for their first digit."""


def float_text(site: Site) -> Sql:
    x, real = site.x, site.dialect.real
    return case(
        (eq(x, _ZERO), word("0.0")),
        (is_nan(site, x), word("NaN")),
        (eq(x, real(math.inf)), word("inf")),
        (eq(x, real(-math.inf)), word("-inf")),
        otherwise=_on_spark(site) if site.on_spark else _on_duckdb(site),
    )


def _on_duckdb(site: Site) -> Sql:
    """DuckDB finds the same digits, but pads exponents and turns to them sooner."""
    text = cast(site.x, "VARCHAR")
    written_out = fn("REGEXP_REPLACE", text, word(r"(\d)\.?(\d*)e-05"), word(r"0.0000\1\2"))
    exceptions = [(eq(site.x, site.dialect.real(x)), word(repr(x))) for x in _MISPRINTED]
    return case(*exceptions, otherwise=fn("REPLACE", written_out, word("e-0"), word("e-")))


def _on_spark(site: Site) -> Sql:
    """Before Java 19, a float that has an exponent may be printed with needless digits."""
    x, dialect = site.x, site.dialect
    size = fn("ABS", x)
    is_plain = _from_up_to(site, size, 1e-3, 1e7)
    safe = case((_from_up_to(site, size, 5e-324, math.inf), size), otherwise=dialect.real(1.0))
    shortest = once(dialect, [safe], lambda size: _shortest(site, size))
    sign = case((lt(x, _ZERO), word("-")), (gt(x, _ZERO), word("")))
    signed = fn("CONCAT", sign, once(dialect, [shortest], _laid_out))
    return case((is_plain, cast(x, "STRING")), otherwise=signed)


def _from_up_to(site: Site, x: Sql, low: float, high: float) -> Sql:
    return all_of(ge(x, site.dialect.real(low)), lt(x, site.dialect.real(high)))


def _shortest(site: Site, size: Sql) -> Sql:
    """The first rounding of a positive float that reads back as it, such as 1250E-3.

    A normal float that needs fewer than 15 digits shows them, and then zeros, at 15.
    """
    dialect = site.dialect
    fewest = case((lt(size, dialect.real(sys.float_info.min)), _ONE), otherwise=number(15))

    def roundings(digits: Sql, exponent: Sql) -> Sql:
        counts = fn("SEQUENCE", fewest, number(17))
        return fn("FLATTEN", mapped(dialect, counts, lambda n: _rounded(site, digits, exponent, n)))

    candidates = once(dialect, _long_form(site, size), roundings)
    right = filtered(dialect, candidates, lambda text: eq(cast(text, "DOUBLE", safe=True), size))
    return item_at(dialect, right, _ZERO)


def _long_form(site: Site, size: Sql) -> list[Sql]:
    """Enough digits of a positive float, and the power of ten of the first.

    Java's last digit can be wrong in large whole numbers, so those are spelt out exactly.
    """
    dialect = site.dialect
    is_large = _from_up_to(site, size, 2.0**53, 2.0**124)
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


def _rounded(site: Site, digits: Sql, exponent: Sql, count: Sql) -> Sql:
    """The two neighbours that have `count` digits, the nearer or else the even one first."""
    kept = cast(fn("SUBSTR", digits, _ONE, count), "BIGINT", safe=True)
    rest = fn("SUBSTR", digits, add(count, _ONE))
    half = fn("RPAD", word("5"), subtract(number(_WIDTH), count), word("0"))
    is_odd = ne(remainder(kept, number(2)), _ZERO)
    up = cast(any_of(gt(rest, half), all_of(eq(rest, half), is_odd)), "INT")
    scale = cast(subtract(add(exponent, _ONE), count), "STRING")
    neighbours = [cast(add(kept, step), "STRING") for step in (up, subtract(_ONE, up))]
    return array(site.dialect, [fn("CONCAT", each, word("E"), scale) for each in neighbours])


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
