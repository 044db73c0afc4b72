"""Shorthand shared by the tests."""

from fractions import Fraction

import numpy as np
import polars as pl

import reticent as dp
from reticent.analysis.aggregates import analyse
from reticent.mechanisms.keys import KeySelection
from reticent.mechanisms.quantiles import Quantiles, rank_distances
from reticent.release.calibration import calibrate

ONE = Fraction(1)


def context(data, unit=None, loss=None, **options):
    data = pl.DataFrame(data) if isinstance(data, dict) else data
    unit = unit or dp.unit_of(contributions=1)
    return dp.Context.compositor(data, unit, loss or dp.loss_of(epsilon=1, delta=1e-6), **options)


def noiseless(data, unit=None, **options):
    """A query whose answers are exact."""
    return context(data, unit, dp.testing.unlimited(), **options).query()


def spendthrift(data, unit=None, *, margins=None, **loss):
    """A query that can be released any number of times at the given loss."""
    total = dp.loss_of(**{name: 0.5 if name == "delta" else 10**12 for name in loss})
    return context(data, unit, total, margins=margins).query(**loss)


def rows(query):
    return query.release().collect().rows()


def integers_before_noise(query):
    """For each use of noise: its claimed (L1, squared L2) sensitivity, and integers by key.

    A quantile's integers are its candidates' distances, of which only the largest move counts.
    """
    curator, plan = query._curator, query._aggregate
    shape = analyse(plan, curator.catalog)
    calibration = calibrate(plan, shape, curator.budget_for(query._budget))
    cells = curator.engine.aggregate(calibration.query, shape.keys.schema, calibration.needs)
    keys = [repr(row) for row in cells.keys.rows()] if plan.by else ["all"]
    parts = [calibration.selection] if calibration.selection else []
    found = []
    for part, _ in [*parts, *calibration.measurements]:
        if isinstance(part, Quantiles):
            counts = cells.exact.histograms[part.needs[0]]
            dense = counts.dense(0, len(keys), len(part._candidates[0]))
            for rank in part._ranks:
                step, unit = max(rank, 1 - rank), rank.denominator
                claim = part.reach.l1(step, ONE), part.reach.l2_squared(step**2, ONE)
                table = rank_distances(dense, rank)
                by_key = dict(zip(keys, table.astype(object), strict=True))
                found.append(((claim[0] * unit, claim[1] * unit**2), by_key, True))
            continue
        if isinstance(part, KeySelection):
            claim = part.reach.l1(ONE, ONE), part.reach.l2_squared(ONE, ONE)
            arrays = [cells.exact.totals[part.total]]
        else:
            claim, arrays = part.sensitivity(), part.integers(cells.exact)
        table = np.array([array.tolist() for array in arrays], dtype=object).T
        found.append((claim, dict(zip(keys, table, strict=True)), False))
    return found


def worst_stretch(first, second):
    """The largest true distance between two neighbours' queries, over the claimed one."""
    worst = Fraction(0)
    pairs = zip(integers_before_noise(first), integers_before_noise(second), strict=True)
    for (claim, here, largest_only), (other_claim, there, _) in pairs:
        assert claim == other_claim
        gaps = [abs(here.get(key, 0) - there.get(key, 0)) for key in {*here, *there}]
        moves = [x for gap in gaps for x in ([max(gap)] if largest_only else gap)]
        for distance, bound in zip((sum(moves), sum(x * x for x in moves)), claim, strict=True):
            assert bound or not distance, "an integer that gets no noise has moved"
            worst = max(worst, distance / bound if bound else 0)
    return worst
