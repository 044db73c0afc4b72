"""The graph that a set of marginals makes, and a fitted model on it as plain arrays."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reticent.core.contingency import Clique
from reticent.core.exact import Floats

CELLS_IN_A_MEGABYTE = 2**20 // 8


def cells(sizes: Sequence[int], columns: Iterable[int]) -> int:
    return math.prod(sizes[column] for column in columns)


def eliminate(
    sizes: Sequence[int], cliques: Iterable[Clique], order: Sequence[int] = ()
) -> Iterator[tuple[int, Clique]]:
    """Each column in turn, with the later ones that it is tied to.

    Summing a column out ties its neighbours to each other. With no `order`, the column with the
    smallest table goes first.
    """
    tied = {column: {column} for column in range(len(sizes))}
    for clique in cliques:
        for column in clique:
            tied[column].update(clique)
    costs = {column: cells(sizes, others) for column, others in tied.items()}
    while costs:
        column = order[-len(costs)] if order else min(costs, key=costs.__getitem__)
        del costs[column]
        others = tied.pop(column) - {column}
        for other in others:
            tied[other] = (tied[other] | others) - {column}
            costs[other] = cells(sizes, tied[other])
        yield column, tuple(sorted(others))


def tables_of(
    sizes: Sequence[int], cliques: Iterable[Clique], order: Sequence[int] = ()
) -> list[Clique]:
    """The tables that a model of these marginals holds: those of its junction tree."""
    tables: list[set[int]] = []
    for column, others in eliminate(sizes, cliques, order):
        table = {column, *others}
        if not any(table <= earlier for earlier in tables):
            tables.append(table)
    return [tuple(sorted(table)) for table in tables]


def model_cells(sizes: Sequence[int], cliques: Iterable[Clique], order: Sequence[int] = ()) -> int:
    return sum(cells(sizes, table) for table in tables_of(sizes, cliques, order))


def components(width: int, cliques: Iterable[Clique]) -> list[int]:
    """A label for each column, which is equal for those that a chain of cliques joins."""
    labels = list(range(width))
    for clique in cliques:
        joined = {labels[column] for column in clique}
        labels = [min(joined) if label in joined else label for label in labels]
    return labels


# A fitted model as plain arrays: each column's chances, given some earlier columns.
# JAX compiles anew for each marginal that it is asked for, and a release asks for thousands.


@dataclass(frozen=True)
class Factor:
    columns: Clique
    values: Floats

    def over(self, columns: Clique) -> Floats:
        """With an axis of length 1 for each column that it lacks."""
        absent = tuple(i for i, column in enumerate(columns) if column not in self.columns)
        return np.expand_dims(self.values, absent)


@dataclass(frozen=True)
class Network:
    sizes: tuple[int, ...]
    steps: tuple[tuple[int, Factor], ...]
    """Each column after those that it depends on. Its factor adds up to 1 along it."""
    potentials: Mapping[Clique, Floats]
    """The logarithms that it was made from, where the next fit can start."""

    def marginal(self, columns: Clique, most_cells: float = math.inf) -> Floats:
        """The chance of each cell. Columns that none of these depend on need no summing.

        Raises MemoryError where a table on the way would pass `most_cells`.
        """
        needed, factors = set(columns), []
        for column, factor in reversed(self.steps):
            if column in needed:
                needed.update(factor.columns)
                factors.append(factor)
        spare = needed - set(columns)
        while spare:
            column = min(spare, key=lambda c: cells(self.sizes, _span(_holding(factors, c))))
            spare.remove(column)
            met = _holding(factors, column)
            factors = [factor for factor in factors if column not in factor.columns]
            factors.append(_summed(met, tuple(c for c in _span(met) if c != column), most_cells))
        return _summed(factors, columns, most_cells).values


def network_of(
    sizes: Sequence[int], potentials: Mapping[Clique, Floats], order: Sequence[int] = ()
) -> Network:
    """Sum the columns out one at a time. What each leaves is its law given the later ones."""
    factors = [Factor(clique, values) for clique, values in potentials.items()]
    steps = []
    for column, others in eliminate(sizes, potentials, order):
        span = tuple(sorted((column, *others)))
        logs = np.zeros([sizes[each] for each in span])
        for factor in _holding(factors, column):
            logs += factor.over(span)
        axis = span.index(column)
        peak = logs.max(axis, keepdims=True)
        weights = np.exp(logs - peak)
        total = weights.sum(axis, keepdims=True)
        steps.append((column, Factor(span, weights / total)))
        factors = [factor for factor in factors if column not in factor.columns]
        factors.append(Factor(others, (peak + np.log(total)).squeeze(axis)))
    return Network(tuple(sizes), tuple(reversed(steps)), potentials)


def _holding(factors: Iterable[Factor], column: int) -> list[Factor]:
    return [factor for factor in factors if column in factor.columns]


def _span(factors: Iterable[Factor]) -> Clique:
    return tuple(sorted({column for factor in factors for column in factor.columns}))


def _summed(factors: Sequence[Factor], kept: Clique, most_cells: float) -> Factor:
    """Their product, summed down to `kept`. The largest comes last, so no larger table is made."""
    if not factors:
        return Factor((), np.ones(()))
    *rest, last = sorted(factors, key=lambda factor: factor.values.size)
    span, small = _span(factors), _span(rest)
    sizes = {c: n for f in factors for c, n in zip(f.columns, f.values.shape, strict=True)}
    if any(math.prod(sizes[column] for column in table) > most_cells for table in (small, kept)):
        raise MemoryError
    product = np.ones(())
    for factor in rest:
        product = product * factor.over(small)
    first, second, result = ([span.index(c) for c in each] for each in (small, last.columns, kept))
    operands: Any = product, first, last.values, second, result
    return Factor(kept, np.einsum(*operands, optimize=product.size * last.values.size > 2**20))
