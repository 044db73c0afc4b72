"""Exact totals as SQL. They are the same in any order, and never wrap.

A term is split into short integers, which a 64-bit sum has room for. That is several times
faster than Spark's decimals.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from reticent.core.totals import Distinct, Grid, GridSquares, GridSum, Present, Rows, RowTotal
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.trees import (
    Sql,
    add,
    bit_and,
    case,
    cast,
    fn,
    is_null,
    multiply,
    subtract,
)

LIMB_BITS = 22
"""A limb of a published total. Each cell has room for 2^41 rows."""
_PERSON_BITS = 31
"""A limb of one person's total, which has room for 2^32 rows."""
_WORD = 2.0**62
_LARGEST_TERM = 2.0**93


def limbs(x: Sql, bits: int, width: int, dialect: Dialect) -> list[Sql]:
    """Split an integer of up to `bits` bits, lowest first. The last limb has the sign."""
    *lower, top = [dialect.shifted(x, at) if at else x for at in range(0, max(bits, 1), width)]
    return [*(bit_and(part, dialect.integer(2**width - 1)) for part in lower), top]


def total(term: Sql, dialect: Dialect) -> Sql:
    return fn("COALESCE", cast(fn("SUM", term), "BIGINT"), dialect.integer(0))


@dataclass(frozen=True)
class FloatSum:
    """Terms to add up over one person's rows, and the float that their totals stand for."""

    terms: Sequence[Sql]
    result: Callable[[Sequence[Sql]], Sql]


def sum_of_integers(x: Sql, dialect: Dialect) -> FloatSum:
    """For integers below 2^62 in size."""
    return FloatSum(limbs(x, 62, _PERSON_BITS, dialect), lambda sums: _joined(sums, dialect))


def sum_of_floats(
    x: Sql, dialect: Dialect, bounds: tuple[float, float] | None = None, whole: bool = False
) -> FloatSum:
    """Values saturate at about 1e28, and are cut below about 2e-19. Null adds nothing.

    The whole parts and the fractions are each summed exactly, and rounded once.
    """
    low, high = (max(-_LARGEST_TERM, min(end, _LARGEST_TERM)) for end in bounds or _UNBOUNDED)
    real = dialect.real
    value = dialect.clipped(x, low, high)
    top: list[Sql] = []
    if max(-low, high) >= _WORD:
        top = [dialect.whole(multiply(value, real(1 / _WORD)))]
        value = subtract(value, multiply(_float(top[0]), real(_WORD)))
    units = dialect.whole(value)
    wholes = limbs(units, min(62, int(max(-low, high)).bit_length()), _PERSON_BITS, dialect)
    fractions: list[Sql] = []
    if not (whole and low.is_integer() and high.is_integer()):
        fraction = dialect.whole(multiply(subtract(value, _float(units)), real(_WORD)))
        fractions = limbs(fraction, 62, _PERSON_BITS, dialect)

    def result(sums: Sequence[Sql]) -> Sql:
        if top:
            # `error` is exactly what the first sum lost, so the second rounds only once.
            upper = multiply(_float(sums[-1]), real(_WORD))
            middle = multiply(_float(sums[1]), real(2.0**_PERSON_BITS))
            first = add(upper, middle)
            error = add(subtract(upper, first), middle)
            found = add(first, add(error, _float(sums[0])))
        else:
            found = _joined(sums[: len(wholes)], dialect)
        if not fractions:
            return found
        return add(found, multiply(_joined(sums[len(wholes) :][:2], dialect), real(1 / _WORD)))

    return FloatSum([*wholes, *fractions, *top], result)


_UNBOUNDED = (-math.inf, math.inf)


def _joined(sums: Sequence[Sql], dialect: Dialect) -> Sql:
    if len(sums) == 1:
        return _float(sums[0])
    return add(multiply(_float(sums[1]), dialect.real(2.0**_PERSON_BITS)), _float(sums[0]))


def _float(x: Sql) -> Sql:
    return cast(x, "DOUBLE")


ROWS = exp.Count(this=exp.Star())


def count_distinct(x: Sql) -> Sql:
    return exp.Count(this=exp.Distinct(expressions=[x]))


def limb_totals(need: RowTotal, x: Sql, dialect: Dialect) -> list[Sql]:
    """Aggregates of the input `x` whose values, at `LIMB_BITS` bits apart, add up to the total."""
    match need:
        case Rows():
            return [ROWS]
        case Present():
            return [fn("COUNT", x)]
        case Distinct():
            return [count_distinct(x)]
    return summed(term(need, x, dialect), need.grid.steps.bit_length(), dialect)


def summed(x: Sql, bits: int, dialect: Dialect) -> list[Sql]:
    return [total(limb, dialect) for limb in limbs(x, bits, LIMB_BITS, dialect)]


def term(need: Rows | Present | GridSum | GridSquares, x: Sql, dialect: Dialect) -> Sql:
    """What one row adds to a total."""
    match need:
        case Rows():
            return dialect.integer(1)
        case Present():
            return case((is_null(x), dialect.integer(0)), otherwise=dialect.integer(1))
        case GridSum():
            return snapped(x, need.grid, dialect)
    t, steps = snapped(x, need.grid, dialect), need.grid.steps
    rounded = add(multiply(t, t), dialect.integer(steps // 2))
    return dialect.quotient(rounded, dialect.integer(steps))


def snapped(x: Sql, grid: Grid, dialect: Dialect) -> Sql:
    """The place of a value on a grid, and 0 for null, which GREATEST skips."""
    position = multiply(cast(x, "DOUBLE"), dialect.real(grid.scale))
    if grid.origin:
        position = subtract(position, dialect.real(float(grid.origin)))
    within = fn("LEAST", fn("GREATEST", position, dialect.real(0.0)), dialect.real(grid.steps))
    return dialect.whole(add(within, dialect.real(0.5)))
