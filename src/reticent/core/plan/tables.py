"""Table operations, and the one aggregate that ends every query."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.declaration import Declaration
from reticent.core.plan.expressions import Call, Column, Expr
from reticent.core.plan.statistics import Bounds, Clip, Statistic
from reticent.core.plan.types import BOOL, FLOAT, INT, DataType, Kind
from reticent.core.plan.typing import resolve

_SUMMARIES = ("count", "n_unique", "sum", "mean", "median", "min", "max", "first", "last")
RANKS = ("row_number", "rank", "dense_rank")
PICKS = ("first", "last", "first_present", "last_present")
_TOTALS = ("count", "sum", "mean", "min", "max")

MOST_OFFSET = 10_000
"""How far a frame may reach from its row, short of the end. An engine may read it for each row."""


@dataclass(frozen=True)
class Field:
    """A column to compute. Its expression has been resolved to `dtype`."""

    name: str
    expr: Expr
    dtype: DataType


@dataclass(frozen=True)
class Scan:
    """A private table."""

    source: str


@dataclass(frozen=True, eq=False)
class Public:
    """Rows that everyone may know. The frame's columns follow `columns` by position."""

    columns: tuple[tuple[str, DataType], ...]
    rows: pl.DataFrame
    origin: Any = None
    """The table in Spark or DuckDB that the rows came from. It is no part of the plan's form."""

    def most_with_one_key(self, key: tuple[str, ...], with_nulls: bool) -> int:
        names = [name for name, _ in self.columns]
        keys = pl.DataFrame(
            {f"k{i}": self.rows.to_series(names.index(n)) for i, n in enumerate(key)}
        )
        sizes = (keys if with_nulls else keys.drop_nulls()).group_by(pl.all()).len()
        return int(sizes["len"].to_numpy().max(initial=0))


@dataclass(frozen=True)
class DeclaredKeys:
    """The distinct values of a private table's columns, which its curator declared public."""

    source: str
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Filter:
    table: "Table"
    predicate: Expr


@dataclass(frozen=True)
class Project:
    table: "Table"
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Product:
    """Every pairing of the rows of two public tables."""

    left: "Table"
    right: "Table"


@dataclass(frozen=True)
class Union:
    """The rows of two tables with the same columns. Both are public, or both private."""

    left: "Table"
    right: "Table"


@dataclass(frozen=True)
class Unique:
    """The distinct rows of a public table."""

    table: "Table"


@dataclass(frozen=True)
class Order:
    field: Field
    descending: bool = False
    nulls_last: bool = False


Keep: TypeAlias = Literal["sample", "first", "last"] | tuple[Order, ...]


@dataclass(frozen=True)
class TruncateRows:
    """At most `limit` rows for each identifier in each group. Ties are settled at random."""

    table: "Table"
    identifier: str
    by: tuple[Field, ...]
    limit: int
    keep: Keep = "sample"


@dataclass(frozen=True)
class TruncateGroups:
    """The rows of at most `limit` groups for each identifier. First and last go by key."""

    table: "Table"
    identifier: str
    by: tuple[Field, ...]
    limit: int
    keep: Keep = "sample"


@dataclass(frozen=True)
class KeyCap:
    """At most `rows` rows for each join key. A key with more keeps a sample, or else none."""

    rows: int
    sample: bool


JoinKind: TypeAlias = Literal["inner", "left", "semi", "anti"]


@dataclass(frozen=True)
class Join:
    """Paired keys have one type. The result has the left's columns and the right's others."""

    left: "Table"
    right: "Table"
    on: tuple[tuple[str, str], ...]
    how: JoinKind
    nulls_equal: bool
    caps: tuple[KeyCap, KeyCap] | None = None


@dataclass(frozen=True)
class Summary:
    """An ordinary aggregate of `input`, named and typed. Null and NaN are skipped."""

    name: str
    function: str
    input: Field
    dtype: DataType


@dataclass(frozen=True)
class PerPerson:
    """One row for each group of `by`, which includes the identifier unless `pooled`."""

    table: "Table"
    by: tuple[Field, ...]
    summaries: tuple[Summary, ...]
    pooled: bool = False
    """Whether a group may hold the rows of several people."""


@dataclass(frozen=True)
class Windowed:
    """A function of the rows from `start` to `end` places after each row. None is no limit.

    A total is as in a `Summary`. A pick gives the value of the first or last of those rows, or of
    those where it is not null. A rank counts from 1, and reads neither `input` nor the limits.
    """

    name: str
    function: str
    input: Field
    dtype: DataType
    start: int | None = None
    end: int | None = None
    peers: bool = False
    """Whether a limit of 0 takes in all the rows that tie with this one."""

    @property
    def is_whole(self) -> bool:
        """Whether it reads the same rows for every row of a group."""
        return self.function not in RANKS and self.start is None and self.end is None

    @property
    def needs_places(self) -> bool:
        """Whether it depends on how ties are broken."""
        if self.function in RANKS:
            return self.function == "row_number"
        return self.function in PICKS or not (self.is_whole or self.peers)


@dataclass(frozen=True)
class Window:
    """Every row, with `columns` computed from its group of `by`, which includes the identifier.

    Rows that tie in `order` go by all their values, column by column in order of name, with nulls
    last. Lists come after the other columns, in an order of the engine's own. So nothing but a
    person's own rows decides. "rows" is the order that they are in.
    """

    table: "Table"
    by: tuple[Field, ...]
    order: tuple[Order, ...] | Literal["rows"]
    columns: tuple[Windowed, ...]

    @property
    def orders(self) -> tuple[Order, ...]:
        return () if isinstance(self.order, str) else self.order


@dataclass(frozen=True)
class Repeat:
    """A copy of each row for each of the `labels`, which a new column holds as an enum."""

    table: "Table"
    name: str
    labels: tuple[str, ...]

    @property
    def dtype(self) -> DataType:
        return DataType(Kind.ENUM, levels=self.labels)


@dataclass(frozen=True)
class Explode:
    """A copy of each row for each of the first `limit` of its `items`, which a new column holds."""

    table: "Table"
    items: Field
    limit: int | None
    or_null: bool = False
    """Whether a row with no items stays, with a null."""

    @property
    def dtype(self) -> DataType:
        if self.items.dtype.item is None:
            raise InvalidInputError(
                f"Only a list can be made into rows, and this is {self.items.dtype}.\n"
                "Split the text first, or name a column of lists."
            )
        return self.items.dtype.item


@dataclass(frozen=True)
class Apply:
    """Rows made by trusted Python code, from each row or from all those of an `identifier`.

    The function takes a list of rows and gives a list of rows. A value of the wrong type is
    null. Its `columns` join those named in `kept`, which are copied from the input.
    """

    table: "Table"
    function: Callable[[list[dict[str, Any]]], list[dict[str, Any]]]
    columns: tuple[tuple[str, DataType], ...]
    kept: tuple[str, ...]
    most_rows: int | None
    identifier: str | None = None
    distinct: bool = False
    """Whether only the first of one call's rows with equal `columns` is kept."""
    or_nulls: bool = False
    """Whether a call that raises gives a row of nulls, and not no row."""


@dataclass(frozen=True, eq=False)
class Pinned:
    """A table that is evaluated once, so that its random choices last."""

    table: "Table"


Table: TypeAlias = (
    Scan
    | Public
    | DeclaredKeys
    | Filter
    | Project
    | Product
    | Union
    | Unique
    | TruncateRows
    | TruncateGroups
    | Join
    | PerPerson
    | Window
    | Repeat
    | Explode
    | Apply
    | Pinned
)


@dataclass(frozen=True)
class Aggregate:
    """Private statistics of `inputs`, for each distinct row of `keys` or of `by`."""

    table: Table
    by: tuple[Field, ...]
    inputs: tuple[Field, ...]
    statistics: tuple[Statistic, ...]
    keys: Table | None = None
    clip: Clip | None = None


@dataclass(frozen=True)
class Contingency:
    """Marginals of a table. The rest is a steering program's, and only tells questions apart."""

    table: Table
    axes: Any
    algorithm: Any


@dataclass(frozen=True)
class Dimension:
    """An axis of a workload's tables. Its `values` are codes from 0 to below `size`.

    With `bounds` they are numbers instead, and a row is divided between the two bounds by how near
    it is to each. A missing number goes to a third category, or at size 2 to the lower bound.
    """

    values: Expr
    size: int
    bounds: Bounds | None = None


@dataclass(frozen=True)
class Workload:
    """Tables by some of the dimensions. `asked` only tells questions apart."""

    table: Table
    dimensions: tuple[Dimension, ...]
    asked: str


Step: TypeAlias = Table | Aggregate


def inputs_of(step: Step) -> tuple[Table, ...]:
    """The tables that a step reads. Its expressions read the first."""
    match step:
        case Scan() | Public():
            return ()
        case DeclaredKeys(source):
            return (Scan(source),)
        case Product(left, right) | Union(left, right) | Join(left, right):
            return left, right
        case Aggregate(table, keys=keys) if keys is not None:
            return table, keys
    return (step.table,)


def steps_of(step: Step) -> Iterator[Step]:
    """Every step of a plan, each after those that it reads."""
    for table in inputs_of(step):
        yield from steps_of(table)
    yield step


def fields_of(step: Step) -> tuple[Field, ...]:
    """All that a step computes of each row."""
    match step:
        case Filter(_, predicate):
            return (Field("the filter", predicate, BOOL),)
        case Project() | DeclaredKeys():
            return step.fields
        case TruncateRows(by=by, keep=keep) | TruncateGroups(by=by, keep=keep):
            return (*by, *(order.field for order in (() if isinstance(keep, str) else keep)))
        case PerPerson(_, by, summaries):
            return (*by, *(summary.input for summary in summaries))
        case Window(_, by, _, columns):
            return (*by, *(each.field for each in step.orders), *(each.input for each in columns))
        case Explode(_, items):
            return (items,)
        case Aggregate(_, by, inputs):
            return by + inputs
    return ()


def people_of(source: str, declared: Declaration) -> Table:
    """A private table. Rows with a missing identifier belong to nobody, and are dropped."""
    if (name := declared.unit.identifier) is None:
        return Scan(source)
    dtype = declared.schema[name]
    ops = ["is_null", "is_nan"] if dtype.kind is Kind.FLOAT else ["is_null"]
    missing = Call("or", tuple(Call(op, (Column(name),)) for op in ops))
    return Filter(Scan(source), resolve(Call("not", (missing,)), declared.schema)[0])


def window_type(function: str, values: DataType) -> DataType:
    if function not in (*RANKS, *PICKS, *_TOTALS):
        raise InvalidInputError(f'There is no window function "{function}".')
    return INT if function in RANKS else summary_type(function.removesuffix("_present"), values)


def summary_type(function: str, values: DataType) -> DataType:
    if function not in _SUMMARIES:
        raise InvalidInputError(f'There is no ordinary aggregate "{function}".')
    if function in ("sum", "mean", "median"):
        if values.kind not in (Kind.BOOL, Kind.INT, Kind.FLOAT):
            raise InvalidInputError(f".{function}() needs numbers, not {values}.\nCast them first.")
        return INT if function == "sum" and values.kind is not Kind.FLOAT else FLOAT
    if function != "count" and (not values.is_scalar or values.kind is Kind.NULL):
        raise InvalidInputError(f".{function}() cannot read {values}.\nUse another column.")
    return INT if function in ("count", "n_unique") else values


def is_pooled(table: Table) -> bool:
    """Whether some step summarizes groups that may hold the rows of several people."""
    return any(isinstance(step, PerPerson) and step.pooled for step in steps_of(table))
