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
    owned = owners[options]
    first, last = np.searchsorted(owned, given), np.searchsorted(owned, given, side="right") - 1
    ends = chances[options].cumsum()
    places = _spread(given, random) if even else random.random(len(given))
    found = np.searchsorted(ends, ends[first] - chances[options[first]] + places, side="right")
    chosen: Codes = options[np.clip(found, first, last)]
    return chosen


def _spread(given: Codes, random: np.random.Generator) -> Floats:
    """Evenly spaced places in 0..1 for the rows of each owner, so counts are off by under 1.

    The rows take them in a fresh random order. In any order that was used before, two columns
    that the model holds independent would rise together.
    """
    shuffled = random.permutation(len(given))
    order = shuffled[np.argsort(given[shuffled], kind="stable")]
    _, starts, sizes = np.unique(given[order], return_index=True, return_counts=True)
    ranks = np.arange(len(given)) - np.repeat(starts - random.random(len(starts)), sizes)
    places = np.empty(len(given))
    places[order] = ranks / np.repeat(sizes, sizes)
    return places
