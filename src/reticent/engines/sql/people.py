"""Exact totals of one person's rows, and scaling them to a norm."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from reticent.core.plan.tables import Summary
from reticent.core.plan.types import DataType, Kind
from reticent.core.totals import (
    CELL_BITS,
    ROUND_UP,
    Clipped,
    Combination,
    Distinct,
    PersonVector,
    ValueSum,
)
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.frames import edges_below
from reticent.engines.sql.relations import Relation, fresh, kept
from reticent.engines.sql.totals import (
    FloatSum,
    count_distinct,
    sum_of_floats,
    sum_of_integers,
    term,
    total,
)
from reticent.engines.sql.trees import (
    Sql,
    add,
    case,
    cast,
    column,
    fn,
    ge,
    le,
    lt,
    multiply,
    subtract,
    window,
)

Reduction: TypeAlias = tuple[Sequence[Sql], Callable[[Sequence[Sql]], Sql]]
"""Aggregates, and what to make of their values."""


def reduced(rows: Relation, by: Sequence[str], results: dict[str, Reduction]) -> Relation:
    """One row for each group, with its keys and the named results."""
    parts = {name: {fresh(): part for part in found} for name, (found, _) in results.items()}
    groups = rows.group(by, {n: x for each in parts.values() for n, x in each.items()})
    finished = {name: finish([*map(column, parts[name])]) for name, (_, finish) in results.items()}
    return groups.select({**kept(by), **finished})


def of_sum(exact: FloatSum, dialect: Dialect) -> Reduction:
    return [total(term, dialect) for term in exact.terms], exact.result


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
            return of_sum(sum_of_floats(x, dialect), dialect)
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


# Scaling each person's totals to a norm, in integers.
# A person's norm comes from a window over the very cells that it scales, so the bound holds
# whatever a second reading of the table would have given.


@dataclass(frozen=True)
class PersonCells:
    """One row for each person and group, with a column for each of the vector's coordinates."""

    rows: Relation
    person: str
    by: Sequence[str]
    places: Sequence[str]
    vector: PersonVector
    dialect: Dialect

    def norm_bins(self, edges: tuple[float, ...]) -> Relation:
        """One row for each person, with their bin as its only column."""
        sums = [sum_of_floats(self._size(column(x)), self.dialect) for x in self.places]
        terms = [reduce(add, parts) for parts in zip(*(s.terms for s in sums), strict=True)]
        size, norm = fresh(), fresh()
        exact = of_sum(FloatSum(terms, sums[0].result), self.dialect)
        people = reduced(self.rows, [self.person], {size: exact})
        length = fn("SQRT", column(size)) if self.vector.euclidean else column(size)
        bins = edges_below(norm, edges, self.dialect, or_equal=False)
        return people.select({norm: length}).select({fresh(): bins})

    def clipped(self, clip: Clipped) -> Relation:
        """The cells with integer coordinates, each person's of norm at most the limit."""
        dialect, limit = self.dialect, self.dialect.integer(clip.limit)
        rows = self._changed(self.rows, lambda x: multiply(x, dialect.real(clip.scale)))
        rows, factor = self._halvings(rows)
        rows = self._changed(rows, lambda x: dialect.nearest(multiply(x, factor)))
        sizes = (self._size(self._wide(column(x))) for x in self.places)
        size, norm = fresh(), fresh()
        rows = rows.extend({size: self._over_person(fn("SUM", reduce(add, sizes)))})
        length = column(size)
        if self.vector.euclidean:
            root = multiply(fn("SQRT", cast(length, "DOUBLE")), dialect.real(ROUND_UP))
            length = self._wide(fn("CEIL", root))

        def cut(x: Sql) -> Sql:
            scaled = dialect.quotient(multiply(self._wide(x), self._wide(limit)), column(norm))
            return case((le(column(norm), limit), x), otherwise=scaled)

        return self._changed(rows.extend({norm: fn("GREATEST", length, self._wide(limit))}), cut)

    def _halvings(self, rows: Relation) -> tuple[Relation, Sql]:
        """The power of two that makes a person's largest cell fit. They stay above the limit."""
        real, largest, guess = self.dialect.real, fresh(), fresh()
        sizes = [fn("ABS", column(x)) for x in self.places]
        rows = rows.extend({largest: self._over_person(fn("MAX", fn("GREATEST", real(1), *sizes)))})
        small = lt(column(largest), real(2.0**CELL_BITS))
        # A rounded logarithm is within a half of the truth, so one comparison settles it.
        rounded = cast(fn("FLOOR", add(fn("LOG2", column(largest)), real(0.5))), "DOUBLE")
        rows = rows.extend({guess: case((small, real(0)), otherwise=rounded)})
        reached = ge(column(largest), fn("POW", real(2), column(guess)))
        bits = case((reached, add(column(guess), real(1))), otherwise=column(guess))
        halved = fn("POW", real(2), subtract(real(CELL_BITS), bits))
        return rows, case((small, real(1)), otherwise=halved)

    def _changed(self, rows: Relation, change: Callable[[Sql], Sql]) -> Relation:
        return rows.select(
            {**kept([self.person, *self.by]), **{x: change(column(x)) for x in self.places}}
        )

    def _over_person(self, aggregate: Sql) -> Sql:
        return window(aggregate, [column(self.person)])

    def _wide(self, x: Sql) -> Sql:
        return cast(x, self.dialect.wide_type)

    def _size(self, x: Sql) -> Sql:
        return multiply(x, x) if self.vector.euclidean else fn("ABS", x)


def person_cells(
    rows: Relation,
    person: str,
    by: Sequence[str],
    inputs: Mapping[int, tuple[str, DataType]],
    vector: PersonVector,
    dialect: Dialect,
) -> PersonCells:
    def coordinate(parts: Combination | ValueSum) -> Reduction:
        if isinstance(parts, ValueSum):
            name, dtype = inputs[parts.input]
            values, whole = cast(column(name), "DOUBLE"), dtype.kind is Kind.INT
            return of_sum(sum_of_floats(values, dialect, parts.bounds, whole), dialect)
        terms = []
        for weight, need in parts:
            x = column(inputs[getattr(need, "input", 0)][0])
            if isinstance(need, Distinct):
                assert parts == ((1, need),), "a distinct count is never part of a design"
                return [count_distinct(x)], lambda found: cast(found[0], "DOUBLE")
            terms.append(multiply(dialect.integer(weight), term(need, x, dialect)))
        return of_sum(sum_of_integers(reduce(add, terms), dialect), dialect)

    results = {fresh(): coordinate(parts) for parts in vector.coordinates}
    cells = reduced(rows, [person, *by], results)
    in_units = {x: multiply(column(x), dialect.real(vector.unit)) for x in results}
    return PersonCells(cells.extend(in_units), person, by, list(results), vector, dialect)
