"""Reading one query as a table: its rows, filters, keys and values. Or why it is not one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.errors import InvalidInputError
from reticent.core.mechanisms.residuals import MOST_CELLS
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import to_json
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Call, Column, Expr, Literal, columns_of
from reticent.core.plan.expressions import Value as Constant
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.types import DataType, Schema, to_constants
from reticent.core.plan.typing import resolve
from reticent.core.stability.queries import Shape, analyse
from reticent.core.stability.rules import describe
from reticent.engines.polars.public import count_rows, keys
from reticent.frontends.ratios import as_sums
from reticent.frontends.workloads.categories import plain, substituted
from reticent.postprocess.joint.answers import Quotient
from reticent.postprocess.shown import Presentation

_LINEAR = (Stat.LEN, Stat.COUNT, Stat.NULL_COUNT, Stat.SUM, Stat.MEAN)
_QUOTIENTS = (Stat.RATIO, Stat.WEIGHTED_MEAN)
_IN_WORDS = {
    "n_unique": "distinct count",
    "var": "variance",
    "std": "deviation",
    "cov": "covariance",
    "corr": "correlation",
    "weighted_quantile": "weighted quantile",
}


@dataclass(frozen=True)
class Wording:
    """What SQL says of a query that its plan does not."""

    rows: plan.Table | None = None
    """The table before the declaration's limits on a person, where those were applied."""
    declared_keys: bool = False
    """Whether the keys came from the declaration, so that other values may have a row too."""
    sets: tuple[tuple[int, ...], ...] | None = None
    """The positions of the keys in each grouping set."""
    apart: tuple[plan.Aggregate, Presentation] | None = None
    """The same with each quotient as two statistics, which is how it is rolled up alone."""


@dataclass(frozen=True, eq=False)
class Asked:
    """A query with an accuracy to reach, or else a weight. With neither, its weight is 1."""

    name: str
    query: plan.Aggregate
    wording: Wording = field(default_factory=Wording)
    rolled: bool = False
    weight: Fraction | None = None
    accuracy: float | None = None
    column: str | None = None
    group_size: int | None = None


class NotATable(InvalidInputError):
    """Its message is the reason, as a clause."""


@dataclass(frozen=True)
class Value:
    """A statistic's values, in the rows that pass its own tests. A count of rows has none."""

    statistic: Statistic
    expr: Expr | None
    tests: tuple[Expr, ...]


class Member:
    """A query whose expressions all read `base`, which is its last step that is not row-wise."""

    def __init__(self, asked: Asked, catalog: Catalog, in_batch: bool) -> None:
        self.asked, query = asked, asked.query
        self.in_batch = in_batch
        self.has_others = in_batch and asked.wording.declared_keys
        """Whether its keys gain a null for other values, so that it adds up to others' totals."""
        self.shape = analyse(query, catalog)
        _require_table(asked, self.shape)
        self.base, tests, columns = peeled(asked.wording.rows or query.table, catalog)
        self.facts = describe(self.base, catalog)
        assert self.facts.stability is not None
        if self.facts.stability.most_rows() == math.inf and not asked.wording.rows:
            raise NotATable("nothing limits a person's rows in all")

        def inlined(expr: Expr) -> Expr:
            return _inlined(expr, columns, self.facts.schema)

        self.tests = list(dict.fromkeys(tests))
        self.by = [inlined(each.expr) for each in query.by]
        if len(set(self.by)) < len(self.by):
            raise NotATable("it groups by one value twice")
        self.values: list[Value] = []
        self.quotients: dict[str, Quotient] = {}
        for each in query.statistics:
            inputs = tuple(inlined(query.inputs[i].expr) for i in each.inputs)
            # A floor would keep tables from adding up.
            sums = [(replace(each, floored=False) if in_batch or self.has_totals else each, inputs)]
            if each.kind in _QUOTIENTS:
                if asked.accuracy is not None:
                    raise NotATable("a ratio or a weighted mean reaches an accuracy only by itself")
                if not (in_batch or asked.wording.sets):
                    raise NotATable("a ratio or a weighted mean has less error by itself")
                sums, self.quotients[each.name] = as_sums(each, inputs, self.facts.schema)
            self.values += [_value(statistic, next(iter(x), None)) for statistic, x in sums]

    @cached_property
    def sets(self) -> Sequence[tuple[int, ...]]:
        every = tuple(range(len(self.by)))
        if self.asked.wording.sets is not None:
            return self.asked.wording.sets
        return [every[:depth] for depth in range(len(every) + 1)] if self.asked.rolled else [every]

    @property
    def columns(self) -> set[str]:
        """Those of `base` that it reads."""
        values = (x for each in self.values for x in (*each.tests, *filter(None, [each.expr])))
        return {name for expr in (*self.tests, *self.by, *values) for name in columns_of(expr)}

    @property
    def has_totals(self) -> bool:
        return self.asked.rolled or self.asked.wording.sets is not None

    @property
    def is_within_keys(self) -> bool:
        """Whether each total is of just the rows in its parts, and so within all the keys."""
        return bool(self.tied) or any(len(keys) == len(self.by) for keys in self.sets)

    @cached_property
    def listing(self) -> tuple[list[pl.Series], NDArray[np.int64]]:
        """Each key's values in order, and for each listed group the places of its own."""
        table, schema = self.shape.keys.table, self.shape.keys.schema
        if table and (groups := count_rows(table)) > MOST_CELLS:
            raise too_large(self.asked.name, f"{groups:,} cells", MOST_CELLS)
        values: dict[str, pl.Series] = {}
        places = np.zeros((1, 0), np.int64)
        for factor in _factors(table):
            types = tuple((name, schema[name]) for name in describe(factor, {}).schema)
            own, ranks = _distinct(factor, types)
            values |= own
            places = np.hstack([np.repeat(places, len(ranks), 0), np.tile(ranks, (len(places), 1))])
        return [values[name] for name in schema], places[:, list(map([*values].index, schema))]

    @cached_property
    def constants(self) -> list[list[Constant]]:
        return [list(map(plain, to_constants(values))) for values in self.listing[0]]

    @cached_property
    def tied(self) -> list[int]:
        """The keys whose values are not listed in every combination with those of the others."""
        values, places = self.listing
        if len(places) == math.prod(map(len, values)):
            return []
        others = (len(np.unique(np.delete(places, i, 1), axis=0)) for i in range(len(values)))
        return [i for i, rest in enumerate(others) if rest * len(values[i]) != len(places)]

    @cached_property
    def text(self) -> str:
        """Equal for the same question. How SQL would limit a person alone makes no difference."""
        asked, query = self.asked, self.asked.query
        table = asked.wording.rows or query.table
        parts = table, query.by, query.inputs, query.statistics, self.constants
        form = self.has_others, asked.wording.sets, asked.rolled
        aim = asked.weight, asked.accuracy, asked.column, asked.group_size
        pairs = sorted(self.listing[1].tolist()) if self.tied else []
        return to_json([parts, pairs, form, aim], lone_table=True) or ""


def _factors(table: plan.Table | None) -> list[plan.Table]:
    if isinstance(table, plan.Product):
        return _factors(table.left) + _factors(table.right)
    return [table] if table else []


@lru_cache(256)
def _distinct(
    table: plan.Table, types: tuple[tuple[str, DataType], ...]
) -> tuple[dict[str, pl.Series], NDArray[np.int64]]:
    """Each column's values in order, and for each distinct row the places of its own."""
    rows = keys(table, dict(types))
    values = [column.unique().sort(nulls_last=True) for column in rows]
    ranks = [x.rank("dense").fill_null(len(v)) - 1 for x, v in zip(rows, values, strict=True)]
    places = np.stack([rank.to_numpy().astype(np.int64) for rank in ranks], axis=1)
    return dict(zip(dict(types), values, strict=True)), places


def too_large(name: str, size: str, limit: int) -> InvalidInputError:
    table = f'"{name}"' if name else "this query"
    return InvalidInputError(
        f"With {table}, the tables that are measured together have {size}, and the limit is "
        f"{limit:,}.\nGroup or filter it by fewer columns or keys, or release it by itself. "
        "Nothing was charged."
    )


def _require_table(asked: Asked, shape: Shape) -> None:
    query = asked.query
    if query.by and shape.keys.table is None:
        raise NotATable("its keys are chosen privately")
    if not shape.keys.counted or (shape.keys.table and not count_rows(shape.keys.table)):
        raise NotATable("its keys are not listed")
    for each in query.statistics:
        if each.kind not in (*_LINEAR, *_QUOTIENTS):
            kind = _IN_WORDS.get(each.kind.value, each.kind)
            raise NotATable(f"a {kind} is not a count, a sum or a mean")
        if each.kind in (Stat.SUM, Stat.MEAN) and each.bounds is None:
            raise NotATable("it has no given bounds")
    if not query.statistics:
        raise NotATable("it has no statistic")
    if query.clip and not asked.wording.rows:
        raise NotATable("it clips people")


def peeled(table: plan.Table, catalog: Catalog) -> tuple[plan.Table, list[Expr], dict[Expr, Expr]]:
    """The table under the last row-wise steps, their tests, and what their columns stand for."""
    sources = [plan.people_of(name, declared) for name, declared in catalog.items()]
    steps = []
    while isinstance(table, plan.Filter | plan.Project) and table not in sources:
        steps.append(table)
        table = table.table
    schema = describe(table, catalog).schema
    tests: list[Expr] = []
    columns: dict[Expr, Expr] = {}
    for step in reversed(steps):
        if isinstance(step, plan.Filter):
            tests += _conjuncts(_inlined(step.predicate, columns, schema))
        else:
            columns = {Column(f.name): _inlined(f.expr, columns, schema) for f in step.fields}
    return table, tests, columns


def _inlined(expr: Expr, columns: Mapping[Expr, Expr], schema: Schema) -> Expr:
    if not columns or not isinstance(expr, Call):
        return columns.get(expr, expr)
    try:
        return resolve(substituted(expr, columns), schema)[0]
    except InvalidInputError:
        raise NotATable("its expressions are too large") from None


def _conjuncts(test: Expr) -> Iterator[Expr]:
    if isinstance(test, Call) and test.op == "and":
        for arg in test.args:
            yield from _conjuncts(arg)
    else:
        yield test


def _value(statistic: Statistic, expr: Expr | None) -> Value:
    """Values that are null unless a test holds, as after FILTER, are those of fewer rows."""
    match expr:
        case Call("case", (test, inner, Literal(None))) if statistic.kind is not Stat.NULL_COUNT:
            within = _value(statistic, inner)
            return Value(statistic, within.expr, (*_conjuncts(test), *within.tests))
        case Literal(constant) if statistic.kind is Stat.COUNT and constant == constant is not None:
            return Value(statistic, None, ())
    return Value(statistic, expr, ())
