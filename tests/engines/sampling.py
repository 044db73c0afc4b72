"""Many people with the same rows, whose samples show each row's chance."""

import numpy as np
import polars as pl
from support import rows

import reticent as dp

PERSON = dp.unit_of(contributions=1, identifier="id")
PEOPLE = 3000


def everyone_has(*values):
    """Each person has these values of g, in rows that are otherwise alike."""
    return pl.DataFrame({"id": np.repeat(range(PEOPLE), len(values)), "g": [*values] * PEOPLE})


def counts(query):
    with dp.testing.seeded(0):
        return [n for _, n in rows(query.group_by("g").agg(dp.len()))]


def assert_near(found, chances):
    """Each count is binomial. Five standard errors would catch a chance that is 20% off."""
    for count, chance in zip(found, chances, strict=True):
        assert abs(count - PEOPLE * chance) <= 5 * (PEOPLE * chance * (1 - chance)) ** 0.5
