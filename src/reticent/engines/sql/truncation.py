"""Choosing which rows to keep, by a hash of their own values and a fresh salt.

For each salt, what a block keeps is a function of that block's rows. It does not depend on
their order or on partitions, so a task that runs twice keeps the same rows both times.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.relations import Relation, fresh
from reticent.engines.sql.totals import ROWS
from reticent.engines.sql.trees import (
    Sql,
    add,
    column,
    fn,
    is_null,
    le,
    lt,
    multiply,
    remainder,
    window,
)

# Keeping fewer rows is always safe, and this keeps a position times the limit from wrapping.
_MOST_KEPT = 2**30


@dataclass(frozen=True)
class Chooser:
    """`block` and `values` are keys: together they tell apart any two rows that differ."""

    dialect: Dialect
    salt: int
    block: Sequence[Sql]
    limit: int

    def spaced_rows(self, rows: Relation, values: Sequence[Sql]) -> Relation:
        """Keep evenly spaced rows of each block, in order of value, from a random start.

        Of positions 1..c, (position·limit + start) mod c is below the limit each time that
        the sum passes a multiple of c, which is `limit` times, or always if c <= limit. Each
        row has the same chance. One row more can change them all, so a block must be one
        person's.
        """
        position, size = fresh(), fresh()
        order = values or self.block
        counted = rows.extend(
            {
                position: self.dialect.position(self.block, order),
                # Sharing the order lets one pass compute both.
                size: window(ROWS, self.block, order, until="UNBOUNDED FOLLOWING"),
            }
        )
        start = remainder(self._hash(), column(size))
        place = remainder(add(multiply(column(position), self._limit), start), column(size))
        return counted.filter(lt(place, self._limit), rows.columns)

    def best_rows(self, rows: Relation, values: Sequence[Sql], order: Sequence[Sql]) -> Relation:
        """Keep the first rows of each block in `order`, and then by a priority of their own.

        Copies of a row are numbered, so each has its own priority. One row more takes a new
        number and leaves all others as they were, so it displaces at most one.
        """
        copy, rank = fresh(), fresh()
        same = [*self.block, *values]
        numbered = rows.extend({copy: self.dialect.position(same, same[:1])})
        ties = [self._hash(*values, column(copy)), *values, column(copy)]
        place = self.dialect.position(self.block, [*order, *ties])
        return numbered.extend({rank: place}).filter(le(column(rank), self._limit), rows.columns)

    def small_blocks(self, rows: Relation) -> Relation:
        """Keep the blocks that are within the limit."""
        size = fresh()
        counted = rows.extend({size: window(ROWS, self.block)})
        return counted.filter(le(column(size), self._limit), rows.columns)

    def groups(self, rows: Relation, by: Sequence[Sql], how: str) -> Relation:
        """Keep the rows of some groups of each block: its first, its last or a sample."""
        order = [self._hash(*by), *by]
        if how != "sample":
            order = [part for key in by for part in ordered(key, how == "last", how != "last")]
        rank = fresh()
        ranked = rows.extend({rank: window(fn("DENSE_RANK"), self.block, order)})
        return ranked.filter(le(column(rank), self._limit), rows.columns)

    @property
    def _limit(self) -> Sql:
        return self.dialect.integer(min(self.limit, _MOST_KEPT))

    def _hash(self, *values: Sql) -> Sql:
        return self.dialect.hash(self.dialect.integer(self.salt), *self.block, *values)


def ordered(key: Sql, descending: bool, nulls_last: bool) -> list[Sql]:
    """Sort keys that no setting can turn around, nor move the nulls of."""
    return [
        exp.Ordered(this=is_null(key), desc=not nulls_last),
        exp.Ordered(this=key, desc=descending),
    ]
