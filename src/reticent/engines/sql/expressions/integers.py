"""Arithmetic on BIGINTs that gives null where it would overflow or divide by zero."""

from reticent.core.plan.expressions import RANGES, Column
from reticent.core.plan.types import Kind
from reticent.engines.sql.expressions.site import Rule, Site
from reticent.engines.sql.trees import (
    Sql,
    add,
    all_of,
    any_of,
    between,
    bit_and,
    case,
    cast,
    eq,
    fn,
    ge,
    gt,
    le,
    lt,
    multiply,
    ne,
    number,
    remainder,
    subtract,
)

_LEAST, _MOST = RANGES[Kind.INT]
_LARGEST_ROOT = 3_037_000_499
_ZERO, _ONE = number(0), number(1)
_RING = {"add": add, "subtract": subtract, "multiply": multiply}


def within(site: Site, x: Sql, low: int, high: int) -> Sql:
    """x from low to high, and null elsewhere."""
    return case((between(x, site.dialect.integer(low), site.dialect.integer(high)), x))


def floor_quotient(site: Site, x: Sql, divisor: int) -> Sql:
    """x over a positive constant, rounded down."""
    y = site.dialect.integer(divisor)
    return subtract(site.dialect.quotient(x, y), cast(lt(remainder(x, y), _ZERO), "BIGINT"))


def floor_remainder(site: Site, x: Sql, divisor: int) -> Sql:
    """What `floor_quotient` leaves, which is never negative."""
    y = site.dialect.integer(divisor)
    rest = remainder(x, y)
    return add(rest, case((lt(rest, _ZERO), y), otherwise=_ZERO))


def _checked(site: Site, op: str, x: Sql, y: Sql) -> Sql:
    """The mask changes no bit, but stops rewrites that would move or lose an overflow.

    Spark regroups chains of sums, and DuckDB 1.4 drops a TRY_CAST that is compared.
    """
    if site.on_spark:
        result = fn(f"TRY_{op.upper()}", x, y)
    else:
        # DuckDB's TRY would redo a whole batch row by row when one row fails.
        result = cast(_RING[op](cast(x, "HUGEINT"), y), "BIGINT", safe=True)
    return bit_and(result, site.dialect.integer(-1))


def _ring(site: Site) -> Sql:
    op, args = site.call.op, list(site.args)
    index = 0 if isinstance(site.call.args[0], Column) else 1
    k = site.constant(1 - index)
    is_simple = k is not None and isinstance(site.call.args[index], Column)
    if site.on_spark or not is_simple or (op == "multiply" and k <= 0):
        return _checked(site, op, *args)
    # Masking the column is faster than 128-bit arithmetic.
    if op == "add":
        low, high = _LEAST - k, _MOST - k
    elif op == "subtract":
        low, high = (_LEAST + k, _MOST + k) if index == 0 else (k - _MOST, k - _LEAST)
    else:
        low, high = -(-_LEAST // k), _MOST // k
    args[index] = within(site, args[index], max(low, _LEAST), min(high, _MOST))
    return _RING[op](*args)


def _rounds_up(site: Site, rest: Sql) -> Sql:
    """Whether cutting towards 0 raised the quotient that left this remainder."""
    y = site.args[1]
    return case((lt(y, _ZERO), gt(rest, _ZERO)), otherwise=lt(rest, _ZERO))


def _floor_divide(site: Site) -> Sql:
    (x, y), k = site.args, site.constant(1)
    if k is not None and k > 0:
        return floor_quotient(site, x, k)
    fits = any_of(ne(x, site.dialect.integer(_LEAST)), ne(y, number(-1)))
    divisor = case((all_of(ne(y, _ZERO), fits), y))
    excess = cast(_rounds_up(site, remainder(x, divisor)), "BIGINT")
    return subtract(site.dialect.quotient(x, divisor), excess)


def _modulo(site: Site) -> Sql:
    (x, y), k = site.args, site.constant(1)
    if k is not None and k > 0:
        return floor_remainder(site, x, k)
    rest = remainder(x, case((eq(y, number(-1)), _ONE), (ne(y, _ZERO), y)))
    return add(rest, case((_rounds_up(site, rest), y), otherwise=_ZERO))


def _power(site: Site) -> Sql:
    """Square |x| ** (y // 2), and multiply by x if y is odd.

    That root is below 2^32 unless the result overflows, so rounding a float finds it exactly.
    """
    (x, y), dialect = site.args, site.dialect
    if site.constant(1) == 2:
        return _checked(site, "multiply", x, x)
    half = cast(dialect.shifted(case((ge(y, _ZERO), y)), 1), "DOUBLE")
    estimate = add(fn("POW", fn("ABS", cast(x, "DOUBLE")), half), dialect.real(0.5))
    odd_factor = case((eq(bit_and(y, _ONE), _ONE), x), otherwise=dialect.integer(1))

    def from_root(estimate: Sql) -> Sql:
        root = dialect.whole(case((le(estimate, dialect.real(_LARGEST_ROOT + 0.75)), estimate)))
        return _checked(site, "multiply", multiply(root, root), odd_factor)

    return site.let(estimate, from_root)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_RING, _ring),
    "floor_divide": _floor_divide,
    "modulo": _modulo,
    "power": _power,
    "abs": lambda site: fn("ABS", case((ne(site.x, site.dialect.integer(_LEAST)), site.x))),
    "sign": lambda site: cast(fn("SIGN", site.x), "BIGINT"),
    "within": lambda site: within(site, site.x, *site.options),
}
