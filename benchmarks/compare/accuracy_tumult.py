"""Tumult's answers: through Analytics sessions, and through the measurements of Tumult Core."""

from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd
import recipes
import tmlt.analytics as dp
import tuning
from common import start_spark
from datasets import GROUPS, copied
from tasks import COUNTS, DECILES, DEFAULT, DELTA, EPSILON, MEDIAN_EPSILON, repeated
from tmlt.core.domains.numpy_domains import NumpyFloatDomain
from tmlt.core.domains.pandas_domains import PandasSeriesDomain
from tmlt.core.measurements import noise_mechanisms
from tmlt.core.measurements.pandas_measurements.series import NoisyQuantile
from tmlt.core.measures import PureDP, RhoZCDP
from tmlt.core.utils.parameters import calculate_noise_scale

spark = cache(start_spark)
ROWS, BUDGET = dp.QueryBuilder("rows"), dp.PureDPBudget(EPSILON)
SLOWER = 4
"""Its samplers are slow, so they get this many times fewer repeats."""


def exact(number):
    return Fraction(number).limit_denominator(10**9)


def noisy(total, sensitivity, epsilon, repeats):
    scale = calculate_noise_scale(exact(sensitivity), exact(epsilon), PureDP())
    if isinstance(total, int):
        add = noise_mechanisms.AddGeometricNoise(scale)
    else:
        add = noise_mechanisms.AddLaplaceNoise(NumpyFloatDomain(), scale)
    return np.array([add(total) for _ in range(repeats // SLOWER)])


def evaluate(rows, query, budget=BUDGET):
    session = dp.Session.from_dataframe(budget, "rows", rows, dp.AddRowsWithID("person"))
    return session.evaluate(query, budget).toPandas()


def count(column):
    yield "geometric", recipes.plain_count(noisy, column)


def total(column):
    yield "Laplace or geometric", recipes.plain_sum(noisy, column)


def mean(column):
    yield "centred sum and count", recipes.centred(noisy, column)[:, 2]


def together(column):
    yield "centred sum and count", recipes.centred(noisy, column)


def variance(column):
    """A session makes it from these three totals, but maps each row in Python on the way."""
    values, half_square = column.clamped, column.high**2 // 2

    def third(terms, sensitivity):
        return noisy(terms.sum().item(), sensitivity, EPSILON / 3, recipes.LOOSE)

    rows = third(np.ones(len(values), int), 1)
    mean = third(values - column.middle, column.width // 2) / rows + column.middle
    square = third(values**2 - half_square, half_square) / rows + half_square
    yield "three centred totals", (square - mean**2).clip(0, column.width**2 / 4)


def quantiles(column, ranks, epsilon):
    values, domain = pd.Series(column.values, dtype=float), PandasSeriesDomain(NumpyFloatDomain())
    share = exact(epsilon / len(ranks))
    each = [NoisyQuantile(domain, PureDP(), rank, *column.bounds, share) for rank in ranks]
    yield "quantile", repeated(lambda: [choose(values) for choose in each], seconds=10)


def median(column):
    return quantiles(column, [0.5], MEDIAN_EPSILON)


def deciles(column):
    return quantiles(column, DECILES, EPSILON)


def person_sums(table, copies=10):
    rows = spark().createDataFrame(pd.DataFrame(copied(table, copies)))
    most, cap = tuning.row_limits(table)
    listed = dp.KeySet.from_dict({"group": list(range(GROUPS * copies))})
    query = ROWS.enforce(dp.MaxRowsPerID(most)).groupby(listed).sum("value", 0.0, cap, name="sum")
    yield f"{most} rows of {cap:g}", evaluate(rows, query).sort_values("group")["sum"].to_numpy()


def many_counts(table):
    people = int(table["person"].max() + 1)
    yield f"{DEFAULT}geometric", noisy(people, 1, EPSILON / COUNTS, recipes.LOOSE)
    sigma = calculate_noise_scale(1, exact(tuning.largest_rho(DELTA) / COUNTS), RhoZCDP())
    add = noise_mechanisms.AddDiscreteGaussianNoise(sigma**2)
    yield "Gaussian, zCDP converted", [add(people) for _ in range(recipes.LOOSE)]


def keys(table):
    rng, budget = np.random.default_rng(), dp.ApproxDPBudget(EPSILON, DELTA)

    def kept(cap):
        # It samples by a hash of each row, so new identifiers give a new sample.
        person = rng.permutation(table["person"].max() + 1)[table["person"]]
        rows = spark().createDataFrame(pd.DataFrame(table | {"person": person}))
        query = ROWS.enforce(dp.MaxRowsPerID(cap)).get_groups(["group"])
        return len(evaluate(rows, query, budget))

    (cap,), found = tuning.most_keys(kept, [(cap,) for cap in tuning.CAPS[:3]], repeats=5)
    yield f"geometric threshold, cap {cap}", found
