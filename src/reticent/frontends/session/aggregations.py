"""The statistics that end a query, and the finished queries that they make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context
from enum import Enum, auto
from fractions import Fraction
from typing import TypeAlias

import polars as pl

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.calibration import LaplaceBudget
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, rational, sqrt_up
from reticent.core.plan.expressions import Call, Column, Expr, Literal
from reticent.core.plan.statistics import Stat, Statistic, read_bounds, read_rank
from reticent.core.plan.tables import Aggregate
from reticent.core.plan.types import INT, STRING, DataType, Kind
from reticent.frontends.context.statistics import cov
from reticent.frontends.frame import Frame
from reticent.frontends.session.arguments import read_name, read_names
from reticent.frontends.session.keyset import KeySet
from reticent.frontends.session.tables import Rows, Tables


class Mechanism(Enum):
    """The kind of noise to add to a count, sum, average, variance or standard deviation.

    `DEFAULT` lets the budget decide. `LAPLACE` works with any budget, and `GAUSSIAN` needs a budget
    in rho. `CountMechanism`, `SumMechanism` and the others are all names for this class.
    """

    DEFAULT = auto()
    LAPLACE = auto()
    GAUSSIAN = auto()


CountMechanism = CountDistinctMechanism = SumMechanism = Mechanism
AverageMechanism = VarianceMechanism = StdevMechanism = Mechanism


def read_mechanism(choice: object) -> Mechanism:
    if isinstance(choice, Mechanism):
        return choice
    if isinstance(choice, str) and choice.upper() in Mechanism.__members__:
        return Mechanism[choice.upper()]
    raise InvalidInputError(
        f'There is no mechanism {choice!r}.\nUse "default", "laplace" or "gaussian".'
    )


def loss_for(mechanism: Mechanism, budget: PrivacyLoss) -> PrivacyLoss:
    """Rho buys Gaussian noise. The ledger converts what is charged."""
    if mechanism is Mechanism.GAUSSIAN and budget.measure == "epsilon":
        raise InvalidInputError(
            f"Gaussian noise cannot be paid for with {budget}.\n"
            "Use RhoZCDPBudget for the session and the query, or leave the mechanism out."
        )
    if mechanism is Mechanism.LAPLACE and budget.measure == "rho" and budget.amount:
        budget = replace(budget, measure="epsilon", amount=_root_down(2 * budget.amount))
    return LaplaceBudget(**vars(budget)) if mechanism is Mechanism.LAPLACE else budget


def _root_down(square: Fraction) -> Fraction:
    """The square root where it is rational, and otherwise its first twelve digits."""
    root = square / sqrt_up(square)
    if root**2 == square:
        return root
    return Fraction(Context(12, ROUND_FLOOR).divide(root.numerator, root.denominator))


Keys: TypeAlias = KeySet | tuple[str, ...]
"""Listed keys, or the columns whose keys are left to the release."""

Inputs: TypeAlias = Callable[[Frame], tuple[Expr, ...]]


@dataclass(frozen=True, eq=False, repr=False)
class Query:
    """A finished query, which ends in a statistic.

    Any session that has its tables can evaluate it, any number of times.
    """

    _rows: Rows
    _keys: Keys
    _statistics: Sequence[Statistic] = ()
    _values: Inputs = lambda _: ()
    _mechanism: Mechanism = Mechanism.DEFAULT
    _least: float | None = None

    def _plan(self, tables: Tables) -> Aggregate:
        frame = self._rows.build(tables)
        by, keys = key_columns(self._keys), None
        if isinstance(self._keys, KeySet) and by:
            keys = self._keys._frame.table
        if not by and not self._statistics:
            by = [name for name in frame.schema if name != frame.identifier]
        values = self._values(frame)
        statistics = [(statistic, values) for statistic in self._statistics]
        return frame.aggregate([(name, Column(name)) for name in by], statistics, keys)

    def _finish(self, released: pl.DataFrame) -> pl.DataFrame:
        if self._least is None:
            return released
        return released.filter(released[self._statistics[0].name] >= self._least)

    def __repr__(self) -> str:
        names = [statistic.name for statistic in self._statistics]
        return f"Query({self._rows.source_id!r}, by={key_columns(self._keys)}, statistics={names})"


class GroupbyCountQuery(Query):
    """A finished count, whose small results can be left out with `suppress`."""

    def suppress(self, threshold: Number) -> Query:
        """Leave out the groups whose noisy count is small.

        This looks only at the noisy counts, so it costs no budget.

        Args:
            threshold: The smallest noisy count to keep.

        Returns:
            A new query. This one is unchanged.
        """
        return replace(self, _least=float(rational(threshold, "threshold")))


def key_columns(keys: Keys) -> list[str]:
    return keys.columns() if isinstance(keys, KeySet) else list(keys)


Noise: TypeAlias = Mechanism | str


class Aggregations:
    """The statistics that can end a query, with or without groups."""

    def __init__(self, rows: Rows, keys: Keys) -> None:
        self._rows = rows
        self._keys = keys

    def count(self, name: str | None = None, mechanism: Noise = "default") -> GroupbyCountQuery:
        """Count the rows.

        The noise can make a count negative.

        Args:
            name: The name of the result column. The default is `count`.
            mechanism: The noise to add: `"default"`, `"laplace"` or `"gaussian"`.

        Returns:
            A query to pass to `Session.evaluate`, or to refine with `suppress`.
        """
        statistic = Statistic(_named(name, "count"), Stat.LEN, signed=True)
        noise = read_mechanism(mechanism)
        return GroupbyCountQuery(self._rows, self._keys, [statistic], _mechanism=noise)

    def count_distinct(
        self,
        columns: Sequence[str] | str | None = None,
        name: str | None = None,
        mechanism: Noise = "default",
    ) -> Query:
        """Count the distinct rows, taking null for a value like any other.

        Args:
            columns: The columns to compare. The default is all of them.
            name: The name of the result column. The default is `count_distinct`, or like
                `count_distinct(x, y)` if columns are listed.
            mechanism: The noise to add: `"default"`, `"laplace"` or `"gaussian"`.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        names = read_names(columns)
        usual = f"count_distinct({', '.join(names)})" if names else "count_distinct"
        return Query(
            self._rows,
            self._keys,
            [Statistic(_named(name, usual), Stat.N_UNIQUE, signed=True)],
            lambda frame: (_fingerprint(frame, names or list(frame.schema)),),
            read_mechanism(mechanism),
        )

    def sum(
        self,
        column: str,
        low: Number,
        high: Number,
        name: str | None = None,
        mechanism: Noise = "default",
    ) -> Query:
        """Add up the values of a column, after clamping them to bounds.

        Args:
            column: The column of numbers. Null and NaN are skipped.
            low: The public lower bound. Smaller values are raised to it.
            high: The public upper bound. Larger values are lowered to it.
            name: The name of the result column. The default is like `x_sum`.
            mechanism: The noise to add: `"default"`, `"laplace"` or `"gaussian"`.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        return self._clamped(Stat.SUM, "sum", column, (low, high), name, mechanism)

    def average(
        self,
        column: str,
        low: Number,
        high: Number,
        name: str | None = None,
        mechanism: Noise = "default",
    ) -> Query:
        """Take the mean of a column, after clamping its values to bounds.

        Args:
            column: The column of numbers. Null and NaN are skipped.
            low: The public lower bound. Smaller values are raised to it.
            high: The public upper bound. Larger values are lowered to it.
            name: The name of the result column. The default is like `x_average`.
            mechanism: The noise to add: `"default"`, `"laplace"` or `"gaussian"`.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        return self._clamped(Stat.MEAN, "average", column, (low, high), name, mechanism)

    def variance(
        self,
        column: str,
        low: Number,
        high: Number,
        name: str | None = None,
        mechanism: Noise = "default",
    ) -> Query:
        """Take the sample variance of a column, after clamping its values to bounds.

        Args:
            column: The column of numbers. Null and NaN are skipped.
            low: The public lower bound. Smaller values are raised to it.
            high: The public upper bound. Larger values are lowered to it.
            name: The name of the result column. The default is like `x_variance`.
            mechanism: The noise to add: `"default"`, `"laplace"` or `"gaussian"`.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        return self._clamped(Stat.VAR, "variance", column, (low, high), name, mechanism)

    def stdev(
        self,
        column: str,
        low: Number,
        high: Number,
        name: str | None = None,
        mechanism: Noise = "default",
    ) -> Query:
        """Take the sample standard deviation of a column, after clamping its values to bounds.

        Args:
            column: The column of numbers. Null and NaN are skipped.
            low: The public lower bound. Smaller values are raised to it.
            high: The public upper bound. Larger values are lowered to it.
            name: The name of the result column. The default is like `x_stdev`.
            mechanism: The noise to add: `"default"`, `"laplace"` or `"gaussian"`.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        return self._clamped(Stat.STD, "stdev", column, (low, high), name, mechanism)

    def covariance(
        self, x: str, y: str, bounds: Sequence[tuple[Number, Number]], name: str | None = None
    ) -> Query:
        """Take the sample covariance of two columns, over the rows that have both values.

        Args:
            x: The first column.
            y: The second column.
            bounds: The public bounds of each column, such as `[(0, 100), (0, 10)]`. Values are
                clamped to them.
            name: The name of the result column. The default is like `x_y_covariance`.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        columns = Column(read_name(x)), Column(read_name(y))
        statistic = replace(cov(x, y, bounds)._statistic, name=_named(name, f"{x}_{y}_covariance"))
        return Query(self._rows, self._keys, [statistic], lambda _: columns)

    def quantile(
        self, column: str, quantile: Number, low: Number, high: Number, name: str | None = None
    ) -> Query:
        """Find a round number that has about a given share of a column's values below it.

        Args:
            column: The column of numbers. Null and NaN are skipped.
            quantile: The share, from 0 to 1. For example, 0.9 asks for the 90th percentile.
            low: The public lower bound. Smaller values are raised to it.
            high: The public upper bound. Larger values are lowered to it.
            name: The name of the result column. The default is like `x_quantile(0.9)`.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        label, rank = f"quantile({quantile})", read_rank(quantile)
        return self._clamped(Stat.QUANTILE, label, column, (low, high), name, rank=rank)

    def median(self, column: str, low: Number, high: Number, name: str | None = None) -> Query:
        """Find the median of a column, which is its quantile at 0.5.

        Args:
            column: The column of numbers. Null and NaN are skipped.
            low: The public lower bound. Smaller values are raised to it.
            high: The public upper bound. Larger values are lowered to it.
            name: The name of the result column. The default is like `x_median`.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        return self.quantile(column, 0.5, low, high, _named(name, f"{column}_median"))

    def min(self, column: str, low: Number, high: Number, name: str | None = None) -> Query:
        """Find the minimum of a column, which is its quantile at 0.

        With noise, the answer may lie anywhere between the values and the lower bound.

        Args:
            column: The column of numbers. Null and NaN are skipped.
            low: The public lower bound. Smaller values are raised to it.
            high: The public upper bound. Larger values are lowered to it.
            name: The name of the result column. The default is like `x_min`.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        return self.quantile(column, 0, low, high, _named(name, f"{column}_min"))

    def max(self, column: str, low: Number, high: Number, name: str | None = None) -> Query:
        """Find the maximum of a column, which is its quantile at 1.

        With noise, the answer may lie anywhere between the values and the upper bound.

        Args:
            column: The column of numbers. Null and NaN are skipped.
            low: The public lower bound. Smaller values are raised to it.
            high: The public upper bound. Larger values are lowered to it.
            name: The name of the result column. The default is like `x_max`.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        return self.quantile(column, 1, low, high, _named(name, f"{column}_max"))

    def get_bounds(
        self,
        column: str,
        lower_bound_column: str | None = None,
        upper_bound_column: str | None = None,
    ) -> Query:
        """Choose, privately, bounds that hold 0 and nearly all the values of a column.

        The answer is safe to use as `low` and `high` in later queries.

        Args:
            column: The column of numbers. Null and NaN are skipped.
            lower_bound_column: The name for the lower bound. The default is like `x_lower_bound`.
            upper_bound_column: The name for the upper bound. The default is like `x_upper_bound`.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        values = Column(read_name(column))
        statistics = [
            Statistic(_named(lower_bound_column, f"{column}_lower_bound"), Stat.LOWER_BOUND),
            Statistic(_named(upper_bound_column, f"{column}_upper_bound"), Stat.UPPER_BOUND),
        ]
        return Query(self._rows, self._keys, statistics, lambda _: (values,))

    def _clamped(
        self,
        kind: Stat,
        label: str,
        column: str,
        bounds: tuple[Number, Number],
        name: str | None,
        mechanism: Noise = "default",
        rank: Fraction | None = None,
    ) -> Query:
        values, name = Column(read_name(column)), _named(name, f"{column}_{label}")
        statistic = Statistic(name, kind, bounds=read_bounds(bounds), rank=rank)
        return Query(
            self._rows, self._keys, [statistic], lambda _: (values,), read_mechanism(mechanism)
        )


class GroupedQueryBuilder(Aggregations):
    """Rows in groups, which a statistic such as `count` turns into a query.

    Make one with `QueryBuilder.groupby`. The answer has a row for each key, and one budget covers
    all the groups.
    """

    def __repr__(self) -> str:
        return f"GroupedQueryBuilder({self._rows.source_id!r}, by={key_columns(self._keys)})"


def _named(name: str | None, usual: str) -> str:
    return usual if name is None else read_name(name)


def _fingerprint(frame: Frame, names: Sequence[str]) -> Expr:
    """A value that is never null, and that two rows share just if they agree on these columns."""
    if frame.existing(names) == [frame.identifier]:
        return Column(names[0])
    parts = tuple(_delimited(name, frame.schema[name]) for name in names)
    return Call("concat", parts, ("", False)) if parts else Literal("", STRING)


def _delimited(name: str, dtype: DataType) -> Expr:
    """Text that shows where it ends: its length, a colon and the value, or a dash for null."""
    if not dtype.is_scalar:
        raise InvalidInputError(
            f'count_distinct cannot compare "{name}", which is of type {dtype}.\n'
            "Pass columns= without it."
        )
    value: Expr = Column(name)
    if dtype.kind in (Kind.DATETIME, Kind.DURATION):
        value = Call("cast", (value,), (INT,))
    text = Call("cast", (value,), (STRING,))
    length = Call("cast", (Call("length", (text,)),), (STRING,))
    return Call("coalesce", (Call("concat", (length, text), (":", False)), Literal("-", STRING)))
