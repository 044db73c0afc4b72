"""Which partitions of the data a plan can read, and how one person spreads over them."""

from collections.abc import Callable, Set
from functools import partial
from typing import TypeAlias

from reticent.core.plan import tables as plan
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Call, Column, Expr, Literal, Value
from reticent.core.plan.types import Kind
from reticent.core.stability.contributions import Stability
from reticent.core.stability.rules import describe, source_column

Values: TypeAlias = frozenset[Value] | None
"""The values of the partition column that a row may have, or None for any."""

_MOST_IN_A_RANGE = 10_000
_MIRRORED = {"eq": "eq", "eq_missing": "eq", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def loss_follows_rows(stability: Stability) -> bool:
    """Whether a partition's loss is in proportion to its share of the rows that differ.

    If so, all the partitions together lose at most the budget B that each one is given.

    Hypotheses. At most k rows are added or removed, and nothing more is known: no identifier, no
    limit on groups and no lower limit within a group. The table is pinned. Every query of a
    partition is calibrated for all k rows. A query in epsilon takes Laplace noise, and a Gaussian
    threshold allows for as many new keys as rows. No step pools several people's rows, since one
    row can change a pooled group as much as k rows do. jobs.py sees to all three.

    Proof. Fix two neighbours and the pinned samples. If d rows differ in a partition, put s = d/k.
    The partitions are disjoint, so their values of s add up to at most 1.

    1. With no identifier, each rule of stability turns limits on rows into sums of fixed multiples
       of them. So after any steps and views, self-joins too, the partition meets s times each limit
       on rows that calibration assumed.
    2. `ContributionBounds.l1` then shrinks by s, and `l2_squared` by s². Noise and selections take
       their scales from those alone, so a query charged epsilon loses s·epsilon, and one charged
       rho loses s²·rho. An epsilon that is paid from rho loses (s·epsilon)²/2, which is the same.
    3. Only a threshold spends delta. The mass that `laplace_limit` bounds is convex in the shift
       and 0 at 0, so it shrinks by s or more. `gaussian_threshold` keeps the chance that a new key
       passes below delta/rows for each of its rows, and there are at most s·rows of those.
    4. A split of the partition costs at most s times its charge too, by induction on depth. Either
       this proof applies to it, with shares that add up to at most s, or it was charged for every
       part that can differ, and each of those has a share of at most s.

    So each query loses at most s times its charge, whatever answers it was chosen from, and the
    charges in one partition add up to at most B. The shares are fixed with the neighbours. Thus on
    every path, in any order of partitions, the losses add up to at most B, and sums of epsilon, of
    rho and of delta are valid under adaptive choices.

    Where more is known, the claim is false. Take 3 rows in each of 2 groups, or 2 rows of one
    identifier. A count of one group, or of identifiers, has noise for just the part of that person
    which one partition holds, so each of two partitions can lose all of B.
    """
    if stability.person or stability.replaced or stability.groups:
        return False
    return all(most >= stability.most_rows() for _, most in stability.rows)


def partitions_read(
    table: plan.Table,
    column: str,
    catalog: Catalog,
    admitted: Callable[[Expr, Set[str]], Values] | None = None,
) -> Values:
    """Rows with any other value cannot affect the table.

    Only a filter that comes straight after the source, through row-wise steps alone, shows
    that. After a join, a truncation or an aggregate, a dropped row has already had its effect.
    """
    read = partial(partitions_read, column=column, catalog=catalog, admitted=admitted)
    match table:
        case plan.Public() | plan.DeclaredKeys() | plan.Product() | plan.Unique():
            return frozenset()
        case plan.Scan():
            return None
        case plan.Join(left, right) | plan.Union(left, right):
            return _either([read(left), read(right)])
        case plan.Filter(inner, predicate) if source := row_wise_source(inner):
            if column not in catalog[source].schema:
                return None
            original = source_column(source, column, catalog)
            names = {n for n, c in describe(inner, catalog).columns.items() if c == original}
            return _both([read(inner), (admitted or _admitted)(predicate, names)])
        case _:
            return read(table.table)


def row_wise_source(table: plan.Table) -> str | None:
    while isinstance(table, plan.Filter | plan.Project):
        table = table.table
    return table.source if isinstance(table, plan.Scan) else None


def _admitted(test: Expr, names: Set[str]) -> Values:
    """The values for which a test can be true."""
    if not isinstance(test, Call):
        return None
    if test.op == "or":
        return _either([_admitted(arg, names) for arg in test.args])
    if test.op == "and":
        return _both([_range(test, names), *(_admitted(arg, names) for arg in test.args)])
    if test.op == "is_in" and is_column(test.args[0], names):
        listed = test.options[0]
        assert isinstance(listed, tuple)
        return frozenset(v for v in listed if isinstance(v, bool | int | float | str))
    match comparison(test, names):
        case "eq", constant:
            return frozenset([constant.value])
    return None


def _range(test: Call, names: Set[str]) -> Values:
    """The integers or dates between a lower and an upper limit."""
    lows, highs = [], []
    for op, constant in filter(None, (comparison(arg, names) for arg in test.args)):
        if constant.dtype.kind in (Kind.INT, Kind.DATE) and isinstance(constant.value, int):
            lows += [constant.value + (op == "gt")] * (op in ("gt", "ge"))
            highs += [constant.value - (op == "lt")] * (op in ("lt", "le"))
    if not (lows and highs) or min(highs) - max(lows) > _MOST_IN_A_RANGE:
        return None
    return frozenset(range(max(lows), min(highs) + 1))


def comparison(test: Expr, names: Set[str]) -> tuple[str, Literal] | None:
    """Read a test as the column, an operator and a constant, in that order."""
    if isinstance(test, Call) and test.op in _MIRRORED:
        left, right = test.args
        if is_column(left, names) and isinstance(right, Literal):
            return _MIRRORED[_MIRRORED[test.op]], right
        if is_column(right, names) and isinstance(left, Literal):
            return _MIRRORED[test.op], left
    return None


def is_column(expr: Expr, names: Set[str]) -> bool:
    return isinstance(expr, Column) and expr.name in names


def _either(parts: list[Values]) -> Values:
    known = [part for part in parts if part is not None]
    return frozenset().union(*known) if len(known) == len(parts) else None


def _both(parts: list[Values]) -> Values:
    known = [part for part in parts if part is not None]
    return known[0].intersection(*known) if known else None
