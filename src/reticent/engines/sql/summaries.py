"""Ordinary aggregates of one person's rows, which no other row can disturb."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from reticent.base.types import Kind
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.relations import Relation, fresh, kept
from reticent.engines.sql.sums import FloatSum, sum_of_floats, total
from reticent.engines.sql.totals import count_distinct
from reticent.engines.sql.trees import Sql, add, cast, column, fn, multiply
from reticent.plan.tables import Summary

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
