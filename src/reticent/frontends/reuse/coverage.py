"""Which rows a query sees. It drops those of unlisted keys before it chooses a bound or a norm."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Expr, Value
from reticent.core.plan.tables import Aggregate, Product, Table
from reticent.core.plan.types import to_constants
from reticent.core.stability.rules import describe
from reticent.engines.polars.public import count_rows, evaluate
from reticent.frontends.frame import Hints, by_lineage, constants_of
from reticent.frontends.workloads.categories import Variable

Restriction = tuple[list[Expr], Table]
"""Some of a query's grouping values, and the keys that a row must have in them."""


def restrictions(
    query: Aggregate, catalog: Catalog, hints: Hints, beyond_declared: bool = False
) -> list[Restriction]:
    """The listed keys that may leave a row out or, `beyond_declared`, leave a declared key out."""
    if query.keys is None:
        return []
    exhaustive, declared = by_lineage(hints.exhaustive, catalog), by_lineage(hints.keys, catalog)
    exprs = {field.name: field.expr for field in query.by}
    possible: dict[str, Sequence[Value]] = {}
    for name, column in describe(query.table, catalog).derive(query.by).items():
        if beyond_declared and column in declared:
            possible[name] = constants_of(declared[column], column.dtype)
        elif values := Variable(exprs[name], column.dtype, exhaustive.get(column)).closed:
            possible[name] = values
    return [
        ([exprs[name] for name in names], keys)
        for keys in _factors(query.keys)
        for names in [list(describe(keys, catalog).schema)]
        if not _lists_all(keys, names, possible)
    ]


def _factors(keys: Table) -> Iterator[Table]:
    if isinstance(keys, Product):
        yield from _factors(keys.left)
        yield from _factors(keys.right)
    else:
        yield keys


def _lists_all(keys: Table, names: Sequence[str], possible: Mapping[str, Sequence[Value]]) -> bool:
    if not possible.keys() >= set(names):
        return False
    values = [set(possible[name]) for name in names]
    if math.prod(map(len, values)) > count_rows(keys):
        return False
    return set(zip(*map(to_constants, evaluate(keys)), strict=True)).issuperset(product(*values))
