"""Exact totals as SQL."""

from sqlglot import exp

from reticent.base.totals import Distinct, Grid, GridSquares, GridSum, Present, Rows, RowTotal
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.sums import LIMB_BITS, limbs, total
from reticent.engines.sql.trees import Sql, add, case, cast, fn, is_null, multiply, subtract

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
