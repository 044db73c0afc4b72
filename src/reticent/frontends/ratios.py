"""Weights and ratios, written as the statistics that the core measures best.

A numerator that is part of its denominator is a mean, so a row moves the part or the rest and
never both. Whatever is decided here bears on accuracy alone.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Column, Expr, Literal, columns_of
from reticent.core.plan.statistics import Bounds, Stat, Statistic, read_bounds
from reticent.core.plan.types import BOOL, FLOAT, INT, Kind, Schema
from reticent.core.plan.typing import resolve
from reticent.frontends.frame import Wanted
from reticent.frontends.workloads.categories import Variable
from reticent.postprocess.joint.answers import Quotient

_NULL, _ZERO = Literal(None, FLOAT), Literal(0.0, FLOAT)


@dataclass(frozen=True)
class Factor:
    values: Expr
    bounds: Bounds

    @property
    def clamped(self) -> Expr:
        ends = (Literal(end, FLOAT) for end in self.bounds)
        return Call("clip", (Call("cast", (self.values,), (FLOAT,)), *ends))


@dataclass(frozen=True)
class Total:
    """Over the rows that pass every test, the sum of `scale` times the product of the factors."""

    tests: tuple[Expr, ...] = ()
    factors: tuple[Factor, ...] = ()
    scale: float = 1.0

    @property
    def bounds(self) -> Bounds:
        ends = [math.prod(x, start=self.scale) for x in product(*(x.bounds for x in self.factors))]
        return min(ends), max(ends)

    @property
    def reach(self) -> Bounds:
        """Its bounds where a row may add nothing."""
        return read_bounds((min(0, *self.bounds), max(0, *self.bounds)))

    @property
    def term(self) -> Expr:
        """What a row adds, or null."""
        parts = [each.clamped for each in self.factors]
        value = parts.pop() if parts and self.scale == 1 else Literal(self.scale, FLOAT)
        for part in parts:
            value = Call("multiply", (part, value))
        return _where(self.tests, value)

    def times(self, other: "Total") -> "Total":
        tests, factors = self.tests + other.tests, self.factors + other.factors
        return Total(tests, factors, self.scale * other.scale)

    def conditions(self, schema: Schema) -> list[Expr]:
        """All that is true of a row that adds something."""
        tests = [*self.tests, *(present(each.values, schema) for each in self.factors)]
        return [x for test in tests for x in _operands(resolve(test, schema)[0], "and")]


def total_of(values: Expr, bounds: Bounds | None, schema: Schema, what: str) -> Total:
    """The sum of numbers within their bounds, or the count of the rows where a test is true."""
    values, dtype = resolve(values, schema)
    if dtype.kind is Kind.BOOL:
        return Total((values,))
    if not dtype.is_numeric:
        raise InvalidInputError(
            f"{what} needs numbers or a condition, not {dtype}.\nCast it, or compare it."
        )
    if bounds is None:
        raise InvalidInputError(
            f"{what} needs bounds, which limit what one row can add.\nPass the least and greatest "
            "plausible values. With weights or in a ratio, they cannot be chosen privately."
        )
    return Total((), (Factor(values, bounds),))


def weights_of(values: Expr, bounds: Bounds | None, schema: Schema) -> Total:
    weights = total_of(values, bounds, schema, "A weight")
    if weights.bounds[0] < 0:
        raise InvalidInputError(
            f"Weights cannot be negative.\nGive them the bounds (0, {abs(weights.bounds[1]):g})."
        )
    return weights


def present(values: Expr, schema: Schema) -> Expr:
    is_float = resolve(values, schema)[1].kind is Kind.FLOAT
    return Call("not", (Call("is_nan" if is_float else "is_null", (values,)),))


def weighted(
    statistic: Statistic, values: Sequence[Expr], weights: Total, schema: Schema
) -> Wanted:
    """A row with a missing weight is skipped."""
    if statistic.kind in (Stat.LEN, Stat.COUNT):
        tests = tuple(present(x, schema) for x in values if statistic.kind is Stat.COUNT)
        counted, terms = _sum(statistic, weights.times(Total(tests)))
        return replace(counted, floored=not statistic.signed), terms
    what = f"A weighted {statistic.kind}"
    listed = statistic.candidates
    own = total_of(values[0], (listed[0], listed[-1]) if listed else statistic.bounds, schema, what)
    if statistic.kind is Stat.SUM:
        return _sum(statistic, own.times(weights))
    kind = Stat.WEIGHTED_MEAN if statistic.kind is Stat.MEAN else Stat.WEIGHTED_QUANTILE
    return replace(statistic, kind=kind, other_bounds=(weights.reach,)), (values[0], weights.term)


def _sum(statistic: Statistic, total: Total) -> Wanted:
    """A sum of weights alone is written as any other sum of them, so that the two are shared."""
    if len(total.factors) == total.scale == 1:
        values, bounds = _where(total.tests, total.factors[0].values), total.bounds
    else:
        values, bounds = total.term, total.reach
    return Statistic(statistic.name, Stat.SUM, bounds=bounds), (values,)


def ratio(name: str, top: Total, bottom: Total, schema: Schema) -> Wanted:
    if bottom.bounds[0] < 0:
        raise InvalidInputError(
            "The denominator of a ratio cannot be negative.\nGive it a lower bound of 0."
        )
    above, below = top.conditions(schema), bottom.conditions(schema)
    rest = list((Counter(top.factors) - Counter(bottom.factors)).elements())
    if len(rest) + len(bottom.factors) > len(top.factors) or not _implies(above, below, schema):
        terms = tuple(_or_zero(each, schema) for each in (top, bottom))
        return Statistic(name, Stat.RATIO, bounds=top.reach, other_bounds=(bottom.reach,)), terms
    part = Total(top.tests, tuple(rest), top.scale / bottom.scale)
    is_whole = part.bounds[0] < part.bounds[1] and _implies(below, above, schema)
    bounds, values = part.bounds if is_whole else part.reach, _or_zero(part, schema)
    if not bottom.factors:
        return Statistic(name, Stat.MEAN, bounds=bounds), (_where(bottom.tests, values),)
    weights = replace(bottom, scale=1.0)
    statistic = Statistic(name, Stat.WEIGHTED_MEAN, bounds=bounds, other_bounds=(weights.reach,))
    return statistic, (values, weights.term)


def as_sums(
    statistic: Statistic, inputs: Sequence[Expr], schema: Schema
) -> tuple[list[Wanted], Quotient]:
    """A ratio or a weighted mean as two sums, for tables that agree. Its inputs are resolved."""
    assert statistic.bounds is not None
    (low, high), weights = statistic.bounds, statistic.other_bounds[0]
    top, bottom = _read_back(inputs[0], (low, high)), _read_back(inputs[1], weights)
    limits, usual = statistic.bounds, statistic.bounds
    if statistic.kind is Stat.RATIO:
        limits, usual = (
            (-math.inf if low < 0 else 0, math.inf),
            (low / weights[1], high / weights[1]),
        )
    else:
        top = top.times(bottom)
        if not _is_filled(inputs[0]):
            bottom = bottom.times(Total((present(flag_of(inputs[0]) or inputs[0], schema),)))
    scale = top.scale if len(top.factors) == 1 else 1.0
    sums = (_sum(statistic, x) for x in (replace(top, scale=top.scale / scale), bottom))
    resolved: list[Wanted] = [(each, (resolve(x, schema)[0],)) for each, (x,) in sums]
    return resolved, Quotient(scale, limits, usual)


def _read_back(values: Expr, bounds: Bounds) -> Total:
    """The total whose term this is, where it has the form that `Total` gives. Nothing is 0."""
    low, high = bounds
    if (flag := flag_of(values)) and low <= 0 < 1 <= high:
        return Total((flag,))
    match values:
        case Call("case", (Call("not", (Call("is_nan", (same,)),)), term, Literal(0))) if (
            same == term and low <= 0 <= high
        ):
            return _read_back(term, bounds)
        case Call("case", (test, term, Literal(otherwise))) if otherwise is None or (
            otherwise == 0 and low <= 0 <= high
        ):
            return Total((test,)).times(_read_back(term, bounds))
        case Call("clip", (inner, Literal(float(a)), Literal(float(b)))) if low <= a < b <= high:
            return Total((), (Factor(uncast(inner), (a, b)),))
        case Literal(float(scale)) if max(low, 0) <= scale <= high and scale:
            return Total(scale=scale)
    return Total((), (Factor(values, bounds),))


def _is_filled(values: Expr) -> bool:
    """Whether it is 0 wherever it would be missing."""
    match values:
        case Call("case", (_, Literal(value), Literal(0))):
            return value is not None and value == value
        case Call("case", (Call("not", (Call("is_nan", (same,)),)), term, Literal(0))):
            return same == term
    return False


def flag_of(values: Expr) -> Expr | None:
    """The condition, if these resolved numbers are its 0 and 1."""
    match uncast(values):
        case Call("cast", (test,), (wanted, found, _)) if found == BOOL and wanted in (INT, FLOAT):
            return test
    return None


def uncast(values: Expr) -> Expr:
    """Resolved numbers, without a cast from integers to floats."""
    match values:
        case Call("cast", (inner,), (wanted, found, _)) if (wanted, found) == (FLOAT, INT):
            return inner
    return values


def _or_zero(total: Total, schema: Schema) -> Expr:
    if not total.factors:
        return _where(total.tests, Literal(total.scale, FLOAT), _ZERO)
    return Call("case", (present(total.term, schema), total.term, _ZERO))


def _where(tests: Sequence[Expr], value: Expr, otherwise: Expr = _NULL) -> Expr:
    if not tests:
        return value
    return Call(
        "case", (Call("and", tuple(tests)) if len(tests) > 1 else tests[0], value, otherwise)
    )


def _operands(test: Expr, op: str) -> Iterator[Expr]:
    if isinstance(test, Call) and test.op == op:
        yield from (x for each in test.args for x in _operands(each, op))
    else:
        yield test


def _implies(given: Sequence[Expr], wanted: Sequence[Expr], schema: Schema) -> bool:
    """Whether it can be shown that a row which passes all of one passes all of the other."""
    return all(
        {each, *_operands(each, "or")}.intersection(given) or _follows(given, each, schema)
        for each in wanted
    )


def _follows(given: Sequence[Expr], wanted: Expr, schema: Schema) -> bool:
    """By trying every kind of value of the one column that it tests."""
    names = columns_of(wanted)
    if len(names) != 1 or not schema[name := min(names)].is_scalar:
        return False
    variable = Variable(Column(name), schema[name], None)
    if not variable.adopt(wanted):
        return False
    tests = [each for each in given if columns_of(each) == names and variable.adopt(each)]
    passes = np.all([variable.results[each] == 1 for each in tests], axis=0)
    return bool(np.all(~passes | (variable.results[wanted] == 1)))
