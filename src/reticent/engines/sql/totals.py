"""Exact totals as SQL. They are the same in any order, and never wrap.

A term is split into short integers, which a 64-bit sum has room for. That is several times
faster than Spark's decimals.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import TypeAlias

import numpy as np
import polars as pl
from sqlglot import exp

from reticent.core.exact import Ints, combine
from reticent.core.plan.tables import Summary
from reticent.core.plan.types import Kind
from reticent.core.totals import (
    Combination,
    Distinct,
    Grid,
    GridProduct,
    GridSquares,
    GridSum,
    Marginal,
    Present,
    Rows,
    RowTotal,
    ValueSum,
)
from reticent.engines.polars.totals import to_ints
from reticent.engines.sql.backend import Backend
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.frames import Frame
from reticent.engines.sql.relations import Relation, fresh, kept
from reticent.engines.sql.trees import (
    Sql,
    add,
    bit_and,
    case,
    cast,
    column,
    fn,
    is_null,
    multiply,
    negated,
    subtract,
)

LIMB_BITS = 22
"""A limb of a published total. Each cell has room for 2^41 rows."""

_PERSON_BITS = 31
"""A limb of one person's total, which has room for 2^32 rows."""

_WORD = 2.0**62
_LARGEST_TERM = 2.0**93
_UNBOUNDED = (-math.inf, math.inf)
ROWS = exp.Count(this=exp.Star())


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

    def reduction(self, dialect: Dialect) -> "Reduction":
        return [total(term, dialect) for term in self.terms], self.result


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


def _joined(sums: Sequence[Sql], dialect: Dialect) -> Sql:
    if len(sums) == 1:
        return _float(sums[0])
    return add(multiply(_float(sums[1]), dialect.real(2.0**_PERSON_BITS)), _float(sums[0]))


def _float(x: Sql) -> Sql:
    return cast(x, "DOUBLE")


def count_distinct(x: Sql) -> Sql:
    return exp.Count(this=exp.Distinct(expressions=[x]))


def limb_totals(need: RowTotal, inputs: Callable[[int], Sql], dialect: Dialect) -> list[Sql]:
    """Aggregates whose values, at `LIMB_BITS` bits apart, add up to the total."""
    match need:
        case Rows():
            return [ROWS]
        case Present():
            return [fn("COUNT", inputs(need.input))]
        case Distinct():
            return [count_distinct(inputs(need.input))]
        case GridProduct(factors):
            bits = sum(grid.steps.bit_length() for _, grid in factors if grid)
            return summed(_product(need, inputs, dialect), bits, dialect)
    return summed(term(need, inputs(need.input), dialect), need.grid.steps.bit_length(), dialect)


def _product(need: GridProduct, inputs: Callable[[int], Sql], dialect: Dialect) -> Sql:
    terms = (term(GridSum(i, g) if g else Present(i), inputs(i), dialect) for i, g in need.factors)
    return reduce(multiply, terms)


def joined_limbs(found: Sequence[pl.Series]) -> Ints:
    return combine([2 ** (LIMB_BITS * i) for i in range(len(found))], list(map(to_ints, found)))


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


# Many marginals in one pass over the rows. Only their counts leave the engine.

_AT_ONCE = 500
"""The most marginals in one statement, which must stay small enough to compile."""


def count_marginals(
    frame: Frame, needs: Sequence[Marginal], backend: Backend
) -> dict[Marginal, Ints]:
    """All the totals of one table come from one statement, and so from the same rows."""
    tables = list(dict.fromkeys(need.inputs for need in needs))
    found: dict[Marginal, Ints] = {}
    for start in range(0, len(tables), _AT_ONCE):
        some = set(tables[start : start + _AT_ONCE])
        found |= _count(frame, [need for need in needs if need.inputs in some], backend)
    return found


def _count(frame: Frame, needs: Sequence[Marginal], backend: Backend) -> dict[Marginal, Ints]:
    """The cells of all the tables are numbered in a row. Each row becomes one number a table."""
    dialect, place = frame.dialect, fresh()
    tables = list(dict.fromkeys(Marginal(need.inputs, need.shape) for need in needs))
    starts = list(accumulate((math.prod(each.shape) for each in tables), initial=0))

    def cell(need: Marginal, start: int) -> Sql:
        number, stride = dialect.integer(start), math.prod(need.shape)
        for i, size in zip(need.inputs, need.shape, strict=True):
            stride //= size
            number = add(number, multiply(frame.column(f"v{i}"), dialect.integer(stride)))
        return number

    limbs = {
        total: {fresh(): x for x in limb_totals(total, lambda i: frame.column(f"v{i}"), dialect)}
        for total in dict.fromkeys(need.total for need in needs)
    }
    numbers = [frame.names[f"v{total.input}"] for total in limbs if not isinstance(total, Rows)]
    cells = dialect.unnested(list(map(cell, tables, starts)))
    rows = frame.rows.select({place: cells, **kept(numbers)})
    sums = {name: x for parts in limbs.values() for name, x in parts.items()}
    found = backend.fetch(rows.filter(negated(is_null(column(place)))).group([place], sums))
    split = {}
    for total, parts in limbs.items():
        values = joined_limbs([found[name] for name in parts])
        dense = np.zeros(starts[-1], dtype=values.dtype)
        dense[to_ints(found[place])] = values
        split[total] = dict(zip(tables, np.split(dense, starts[1:-1]), strict=True))
    return {
        need: split[need.total][Marginal(need.inputs, need.shape)].reshape(need.shape)
        for need in needs
    }


# Exact totals of one person's rows.

Reduction: TypeAlias = tuple[Sequence[Sql], Callable[[Sequence[Sql]], Sql]]
"""Aggregates, and what to make of their values."""


def reduced(rows: Relation, by: Sequence[str], results: dict[str, Reduction]) -> Relation:
    """One row for each group, with its keys and the named results."""
    parts = {name: {fresh(): part for part in found} for name, (found, _) in results.items()}
    groups = rows.group(by, {n: x for each in parts.values() for n, x in each.items()})
    finished = {name: finish([*map(column, parts[name])]) for name, (_, finish) in results.items()}
    return groups.select({**kept(by), **finished})


def summarize(summary: Summary, x: Sql, dialect: Dialect) -> Reduction:
    function = summary.function
    if function in ("first", "last"):
        raise dialect.refusal(
            f".{function}(), which needs the rows in order,",
            "Its tables have no order. Use .min() or .max(), or keep one row with "
            ".truncate_per_group(1, keep=dp.polars.SortBy(...)).",
        )
    if function in ("sum", "mean"):
        if summary.input.dtype.kind is Kind.FLOAT:
            return sum_of_floats(x, dialect).reduction(dialect)
        wide = fn(
            "COALESCE", fn("SUM", cast(cast(x, "BIGINT"), dialect.wide_type)), dialect.integer(0)
        )
        # The caller divides a mean by a count, so that there is one definition of division.
        return [wide], lambda sums: cast(sums[0], dialect.type_name(summary.dtype), safe=True)
    if function == "median":
        # The higher of two middle values is the lower one of their negatives, negated.
        ends = [dialect.lower_median(multiply(cast(x, "DOUBLE"), dialect.real(s))) for s in (1, -1)]
        halves = dialect.real(0.5), dialect.real(-0.5)
        return ends, lambda found: add(*map(multiply, found, halves))
    simple = count_distinct(x) if function == "n_unique" else fn(function.upper(), x)
    return [simple], lambda found: found[0]


def coordinate(parts: Combination | ValueSum, frame: Frame) -> Reduction:
    """One coordinate of a person's vector, from a frame whose inputs are v0, v1, ..."""
    dialect = frame.dialect
    if isinstance(parts, ValueSum):
        values = cast(frame.column(f"v{parts.input}"), "DOUBLE")
        whole = frame.types[f"v{parts.input}"].kind is Kind.INT
        return sum_of_floats(values, dialect, parts.bounds, whole).reduction(dialect)
    if parts == ((1, Rows()),):
        return [ROWS], lambda found: _float(found[0])
    terms = []
    for weight, need in parts:
        x = frame.column(f"v{getattr(need, 'input', 0)}")
        if isinstance(need, Distinct):
            assert parts == ((1, need),), "a distinct count is never part of a design"
            return [count_distinct(x)], lambda found: _float(found[0])
        if isinstance(need, GridProduct):
            own = _product(need, lambda i: frame.column(f"v{i}"), dialect)
        else:
            own = term(need, x, dialect)
        terms.append(multiply(dialect.integer(weight), own))
    # One row's terms add up to less than 2^62 in size.
    split = limbs(reduce(add, terms), 62, _PERSON_BITS, dialect)
    return [total(limb, dialect) for limb in split], lambda sums: _joined(sums, dialect)
