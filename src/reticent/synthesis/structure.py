"""The graph that a set of marginals makes, and the size of a model over it."""

import math
from collections.abc import Iterable, Iterator, Sequence

from reticent.mechanisms.marginals import Clique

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
