"""Public sets of keys."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import polars as pl

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import listed
from reticent.core.plan.expressions import Call, Column, columns_of
from reticent.core.plan.tables import Product, Union, Unique
from reticent.core.plan.types import NULL, STRING, DataType, Schema
from reticent.engines.polars.public import count_keys, evaluate
from reticent.frontends.frame import Frame
from reticent.frontends.session.arguments import expect, read_condition, read_mapping, read_names
from reticent.frontends.session.columnless import NO_COLUMNS, read_public
from reticent.frontends.session.columns import ColumnDescriptor, descriptors
from reticent.frontends.session.spark_frames import for_either, to_spark
from reticent.frontends.steps import join


@dataclass(frozen=True, eq=False, repr=False)
class KeySet:
    """The distinct, public keys that a grouped query publishes.

    Never take keys from private rows. Make a set with `from_dict`, `from_tuples` or
    `from_dataframe`. Then `a * b` pairs every key of two sets, `a - b` removes keys, and `a["x"]`
    keeps some columns.

    A set is held as a product of factors, and an operation builds only those whose columns it
    reads.
    """

    _factors: tuple[Frame, ...]
    _columns: tuple[str, ...]

    @staticmethod
    def from_dataframe(df: object) -> "KeySet":
        """Make a key set of the distinct rows of a public table.

        Args:
            df: A Polars, pandas, Arrow, DuckDB or Spark frame. A frame with no columns gives one
                group, the whole table.
        """
        frame = read_public(df)
        if not frame.schema:
            return KeySet((), ())
        for name, dtype in frame.schema.items():
            if not dtype.is_scalar:
                raise InvalidInputError(
                    f'The keys for "{name}" are of type {dtype}.\n'
                    "Use numbers, text, booleans, dates or times."
                )
        return KeySet((_distinct(frame),), tuple(frame.schema))

    @staticmethod
    def from_tuples(tuples: Iterable[Sequence[Any]], columns: Sequence[str]) -> "KeySet":
        """Make a key set of the keys that are listed.

        Args:
            tuples: The keys, each with one value for each column, such as `[("a", 1), ("b", 2)]`.
            columns: The names of the columns.
        """
        names = read_names(columns)
        keys = [listed(key) for key in tuples] if isinstance(tuples, Iterable) else None
        if keys is None or any(len(key) != len(names) for key in keys):
            raise InvalidInputError(
                f"Each key needs one value for each of the columns {quoted(names)}.\n"
                'Pass a list of tuples, such as [("a", 1), ("b", 2)] or [("a",), ("b",)].'
            )
        if not names:
            return KeySet((), ())
        return KeySet.from_dataframe({n: [key[i] for key in keys] for i, n in enumerate(names)})

    @staticmethod
    def from_dict(domains: Mapping[str, Iterable[Any]]) -> "KeySet":
        """Make a key set of every combination of the values listed for each column.

        Args:
            domains: The values of each column, such as `{"branch": ["north", "south"]}`. None
                stands for null.
        """
        given = read_mapping(domains, "domains", '{"branch": ["north", "south"]}')
        parts = (KeySet.from_dataframe({name: values}) for name, values in given.items())
        return math.prod(parts, start=KeySet((), ()))

    def __mul__(self, other: "KeySet") -> "KeySet":
        """Return every pairing of a key from each set. The sets must share no column."""
        if shared := [name for name in _operand(other)._columns if name in self._columns]:
            raise InvalidInputError(
                f"Both key sets have {quoted(shared)}, so they have no product.\n"
                "Use .join(...) to match them on those columns."
            )
        return KeySet(self._factors + other._factors, self._columns + other._columns)

    def __sub__(self, other: "KeySet") -> "KeySet":
        """Return the keys that match none of `other`, which may have fewer columns."""
        shared = self._shared(other)
        if not shared or len(shared) < len(other._columns):
            raise InvalidInputError(
                f"Keys of {quoted(other._columns)} cannot be taken from keys of "
                f"{quoted(self._columns)}.\nSubtract a set with some or all of the same columns."
            )
        mine, rest = self._split(shared)
        kept = join(mine, other._whole(), [(n, n) for n in shared], "anti", nulls_equal=True)
        return KeySet((kept, *rest), self._columns)

    def __getitem__(self, desired_columns: str | Sequence[str]) -> "KeySet":
        """Return the distinct keys of one column or of several."""
        names = read_names(desired_columns)
        if not names:
            raise InvalidInputError(f"No column was chosen.\nList some of {quoted(self._columns)}.")
        self._frame.existing(names)
        factors, emptied = [], False
        for factor in self._factors:
            if kept := [name for name in factor.schema if name in names]:
                factors.append(_distinct(_select(factor, kept)))
            else:
                emptied |= not count_keys(factor.table)
        chosen = KeySet(tuple(factors), names)
        return chosen.filter(pl.lit(False)) if emptied else chosen

    def join(self, other: "KeySet") -> "KeySet":
        """Pair the keys of two sets that agree on the columns that both have.

        Args:
            other: A key set that shares at least one column with this one. Null matches null.

        Returns:
            A new key set, with the columns of both.
        """
        shared = self._shared(other)
        if not shared:
            raise InvalidInputError(
                "The key sets have no column in common.\nMultiply them to pair every key."
            )
        (mine, my_rest), (theirs, their_rest) = self._split(shared), other._split(shared)
        joined = join(mine, theirs, [(n, n) for n in shared], "inner", nulls_equal=True)
        columns = tuple(dict.fromkeys(self._columns + other._columns))
        return KeySet((joined, *my_rest, *their_rest), columns)

    def filter(self, condition: str | pl.Expr) -> "KeySet":
        """Keep the keys that meet a condition.

        Args:
            condition: SQL such as `"age >= 18"`, or a Polars expression.

        Returns:
            A new key set.
        """
        test = read_condition(condition, self._frame.schema)
        mine, rest = self._split(columns_of(test) or self._columns[:1])
        return KeySet((mine.filter(test), *rest), self._columns)

    def union(self, other: "KeySet") -> "KeySet":
        """Combine the keys of two sets.

        Args:
            other: A key set with the same columns as this one.

        Returns:
            A new key set, with the keys that are in either.
        """
        shared = self._shared(other)
        if not len(shared) == len(self._columns) == len(other._columns):
            raise InvalidInputError(
                f"Keys of {quoted(self._columns)} and of {quoted(other._columns)} have no union.\n"
                "Give both sets the same columns."
            )
        if not self._columns:
            return self
        casts = [(name, Call("cast", (Column(name),), (dtype,))) for name, dtype in shared.items()]
        mine, theirs = (keys._whole().select(casts) for keys in (self, other))
        return KeySet((_distinct(mine.then(Union(mine.table, theirs.table))),), self._columns)

    def columns(self) -> list[str]:
        """Return the names of the columns, in order."""
        return list(self._columns)

    def schema(self) -> dict[str, ColumnDescriptor]:
        """Return a `ColumnDescriptor` for each column, by name."""
        schema = self._frame.schema
        return descriptors({name: schema[name] for name in self._columns})

    def size(self) -> int:
        """Return the number of keys, without building a product.

        A set with no columns has size 1, as it makes one group of the whole table.
        """
        return math.prod(count_keys(factor.table) for factor in self._factors)

    def dataframe(self, spark: object = None) -> Any:
        """Return the keys as a table, sorted with nulls last.

        Args:
            spark: A `SparkSession` in which to make the table.

        Returns:
            A Spark frame if `spark` is given, and otherwise a Polars frame. While Spark is running,
            that Polars frame also takes Spark's methods, such as `toPandas` and `collect`.
        """
        rows = pl.DataFrame()
        if self._columns:
            rows = evaluate(_select(self._whole(), self._columns).table)
            rows = rows.sort([pl.nth(i) for i in range(rows.width)], nulls_last=True)
        return for_either(rows) if spark is None else to_spark(rows, spark)

    def cache(self) -> None:
        """Do nothing. This method lets programs written for Tumult Analytics run."""

    def uncache(self) -> None:
        """Do nothing. This method lets programs written for Tumult Analytics run."""

    def is_equivalent(self, other: "KeySet") -> bool:
        """Return whether `other` holds the same keys, in any order of columns, as `==` does."""
        return self == other

    def __eq__(self, other: object) -> bool:
        """A set of the same size is equal if it lies within each factor of this one."""
        return (
            isinstance(other, KeySet)
            and self._types == other._types
            and self.size() == other.size()
            and not any(
                (other[names] - KeySet((factor,), names)).size()
                for factor in self._factors
                for names in [tuple(factor.schema)]
            )
        )

    def __hash__(self) -> int:
        return hash(frozenset(self._columns))

    def __repr__(self) -> str:
        return f"KeySet(columns={self.columns()})"

    @property
    def _frame(self) -> Frame:
        """The whole set, with its columns in any order."""
        return _product(self._factors)

    @property
    def _types(self) -> Schema:
        return {name: STRING if x.is_text else x for name, x in self._frame.schema.items()}

    def _whole(self) -> Frame:
        """The same, for an operation that builds it."""
        return self._split(self._columns)[0]

    def _shared(self, other: object) -> Schema:
        """The columns that both sets have, each with the type that holds the keys of both."""
        mine, theirs = self._frame.schema, _operand(other)._frame.schema
        return {name: _meet(name, mine[name], theirs[name]) for name in mine if name in theirs}

    def _split(self, names: Collection[str]) -> tuple[Frame, list[Frame]]:
        """The product of the factors that hold any of these columns, and the other factors.

        That product will have to be built, so it is refused if it is too large.
        """
        read = [factor for factor in self._factors if not factor.schema.keys().isdisjoint(names)]
        rest = [factor for factor in self._factors if factor.schema.keys().isdisjoint(names)]
        product = _product(read)
        if len(read) > 1:
            count_keys(product.table)
        return product, rest


def _operand(other: object) -> KeySet:
    return expect(other, KeySet, "The other key set", "a KeySet")


def _meet(name: str, first: DataType, second: DataType) -> DataType:
    if first == second or NULL in (first, second):
        return second if first == NULL else first
    if first.is_text and second.is_text:
        return STRING
    raise InvalidInputError(
        f'The keys for "{name}" are of type {first} in one set and {second} in the other.\n'
        "List them in one type."
    )


def _product(factors: Sequence[Frame]) -> Frame:
    if not factors:
        return NO_COLUMNS
    return reduce(lambda left, right: left.then(Product(left.table, right.table)), factors)


def _select(frame: Frame, names: Iterable[str]) -> Frame:
    return frame.select((name, Column(name)) for name in names)


def _distinct(frame: Frame) -> Frame:
    return frame.then(Unique(frame.table))
