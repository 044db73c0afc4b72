"""Shorthand shared by the tests."""

from fractions import Fraction

import numpy as np
import polars as pl

import reticent as dp
from reticent.core.mechanisms.clipping import PersonClip
from reticent.core.mechanisms.quantiles import Quantiles, signed_distances
from reticent.core.meter import Meter, Price
from reticent.core.stability.queries import analyse
from reticent.postprocess.answers import calibrate

ONE = Fraction(1)
MOST_BINS = 500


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


def funded(loss):
    """A meter with this much on it."""
    return Meter(Price(loss, loss))


def rows(query):
    return query.release().collect().rows()


def integers_before_noise(query, with_samples=True):
    """For each use of noise: its claimed (L1, squared L2) sensitivity, and integers by key.

    A quantile's integers are its histogram, on which the proof for cuts rests, and then its
    candidates' distances, of which only the largest move counts.
    A claim that is None is not relied on.
    """
    curator = query._curator
    shape = analyse(query._aggregate, curator.catalog)
    calibration = calibrate(shape, curator.budget_for(query._budget)[0])
    reading = curator.engine.read(shape.query, shape.keys.schema, shape.person)

    def read(needs, sampled=False):
        cells = (reading.one_row_each() if sampled else reading).cells(needs)
        return [repr(row) for row in cells.keys.rows()] if shape.query.by else ["all"], cells.exact

    def by_key(keys, table):
        return dict(zip(keys, np.asarray(table).astype(object), strict=True))

    found = []
    if calibration.selection:
        selection = calibration.selection[0]
        keys, exact = read([selection.total], selection.sampled)
        claim = selection.contribution.l1(ONE, ONE), selection.contribution.l2_squared(ONE, ONE)
        if with_samples or not selection.sampled:
            found.append((claim, by_key(keys, exact.totals[selection.total][:, None]), False))
    for part, _ in calibration.parts:
        measurement = part.mechanism
        for choice in part.choices:
            need = choice.needs(measurement)
            counts = read([need], choice.sampled)[1].histograms[need].pooled(300)
            moved = choice.contribution
            claim = moved.l1(ONE, 2 * ONE), moved.l2_squared(ONE, 2 * ONE)
            if with_samples or not choice.sampled:
                found.append((claim, by_key(["all"], counts), False))
        keys, exact = read(measurement.needs)
        if isinstance(measurement, Quantiles):
            counts, contribution = exact.histograms[measurement.needs[0]], measurement.contribution
            cells = [(keys[group], at) for group, at in zip(counts.group, counts.bin, strict=True)]
            row = ONE * (measurement.weights.grid.steps if measurement.weights else 1)
            claim = contribution.l1(row, 2 * row), contribution.l2_squared(row**2, 4 * row**2)
            by_cell = by_key(cells, counts.count[:, None])
            found.append((claim, {cell: by_cell[cell] for cell in sorted(cells)}, False))
            # A fine grid is merged into fewer bins, whose distances obey the same bound.
            merged = -(-len(measurement._candidates) // MOST_BINS)
            dense = np.zeros((len(keys), MOST_BINS), dtype=np.int64)
            np.add.at(dense, (counts.group, counts.bin // merged), counts.count)
            for rank in measurement._ranks:
                step, unit = max(rank, 1 - rank), 2 * rank.denominator
                claim = (
                    contribution.l1(step, ONE) * unit * row,
                    contribution.l2_squared(step**2, ONE) * (unit * row) ** 2,
                )
                found.append((claim, by_key(keys, signed_distances(dense, rank)), True))
            continue
        claim = measurement.sensitivity()
        if isinstance(measurement, PersonClip):
            claim = (None, claim[1]) if measurement.gaussian else (claim[0], None)
        table = np.array([array.tolist() for array in measurement.integers(exact)], dtype=object)
        found.append((claim, by_key(keys, table.T), False))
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
            assert bound != 0 or not distance, "an integer that gets no noise has moved"
            worst = max(worst, distance / bound if bound else 0)
    return worst
