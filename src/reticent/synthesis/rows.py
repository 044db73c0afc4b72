"""Drawing rows from a model. This is post-processing, so any generator will do."""

import numpy as np
from numpy.typing import NDArray

from reticent.base.exact import Floats
from reticent.synthesis.network import Network

Codes = NDArray[np.int64]


def draw_groups(model: Network, rows: int, even: bool, random: np.random.Generator) -> list[Codes]:
    """Each column's group in each row, drawn given the columns that it depends on."""
    drawn: dict[int, Codes] = {}
    for column, factor in model.steps:
        given = np.zeros(rows, dtype=np.int64)
        for other in (other for other in factor.columns if other != column):
            given = given * model.sizes[other] + drawn[other]
        chances = np.moveaxis(factor.values, factor.columns.index(column), -1).ravel()
        owners = np.arange(chances.size) // model.sizes[column]
        drawn[column] = draw(given, owners, chances, even, random) % model.sizes[column]
    return [drawn[column] for column in range(len(model.sizes))]


def draw(
    given: Codes, owners: Codes, chances: Floats, even: bool, random: np.random.Generator
) -> Codes:
    """For each row, an option whose owner is the one `given`. An owner's chances add up to 1."""
    options = np.flatnonzero(chances > 0)
    options = options[np.argsort(owners[options], kind="stable")]
    sizes = np.bincount(given)
    edges = np.searchsorted(owners[options], np.arange(len(sizes) + 1))
    ends = np.append(0, chances[options].cumsum())
    places = _spread(sizes, random) if even else random.random(len(given))
    found = np.searchsorted(ends, np.repeat(ends[edges[:-1]], sizes) + places, side="right")
    chosen = np.empty(len(given), dtype=np.int64)
    chosen[_by_owner(given, random)] = options[np.minimum(found, np.repeat(edges[1:], sizes)) - 1]
    return chosen


def _spread(sizes: Codes, random: np.random.Generator) -> Floats:
    """Evenly spaced places in 0..1 for each owner in turn, so counts are off by under 1."""
    starts = sizes.cumsum() - sizes - random.random(len(sizes))
    places: Floats = (np.arange(sizes.sum()) - np.repeat(starts, sizes)) / np.repeat(sizes, sizes)
    return places


def _by_owner(given: Codes, random: np.random.Generator) -> Codes:
    """The rows of each owner in turn, in a fresh random order.

    In any order that was used before, two columns that the model holds independent would rise
    together. NumPy sorts narrow integers several times as fast.
    """
    shuffled = random.permutation(len(given))
    narrow = given.astype(np.min_scalar_type(given.max(initial=0)))
    order: Codes = shuffled[np.argsort(narrow[shuffled], kind="stable")]
    return order
