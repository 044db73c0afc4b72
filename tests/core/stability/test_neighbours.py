"""Random queries on hostile neighbours: no exact integer moves further than is claimed."""

import random

import polars as pl
import pytest
from core.stability.row_plans import SCHEMA, UNITS, neighbours, random_query
from support import spendthrift, worst_stretch


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("measure", ["epsilon", pytest.param("rho", marks=pytest.mark.thorough)])
def test_no_integer_moves_further_than_claimed(unit, measure):
    rng = random.Random(unit + measure)
    declared, margins = UNITS[unit]
    stretches = []
    for _ in range(60):
        build = random_query(rng)
        frames = [pl.DataFrame(rows, schema=SCHEMA) for rows in neighbours(rng, unit)]
        loss = {measure: 1, "delta": 1e-6}
        queries = [build(spendthrift(f, declared, margins=margins, **loss)) for f in frames]
        stretches.append(worst_stretch(*queries))
    # Some pair reaches its bound, so a claim that was any lower would fail.
    assert max(stretches) == 1
