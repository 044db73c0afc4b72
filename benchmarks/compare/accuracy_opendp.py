"""OpenDP's answers: through its Polars context, and through its measurements."""

from functools import cache

import numpy as np
import opendp.prelude as dp
import polars as pl
import recipes
import tuning
from datasets import GROUPS, copied
from tasks import COUNTS, DECILES, DEFAULT, DELTA, EPSILON, MEDIAN_EPSILON, TUNED, repeated

dp.enable_features("contrib")
VALUE = pl.col.value


def vectors(kind, **known):
    return dp.vector_domain(dp.atom_domain(T=kind, nan=False if kind == "f64" else None), **known)


def noisy(total, sensitivity, epsilon, repeats):
    if isinstance(total, int):
        space, distance, grid = (vectors("i64"), dp.l1_distance(T="i64")), int(sensitivity), None
    else:
        # The default grid is the finest that floats have, and far slower for the same error.
        space = vectors("f64", size=repeats), dp.l1_distance(T="f64")
        distance, grid = float(sensitivity), -40
    laplace = dp.binary_search_chain(
        lambda scale: dp.m.make_laplace(*space, scale, k=grid), distance, epsilon
    )
    return np.array(laplace([total] * repeats))


def start(table, **unit):
    rows = pl.DataFrame(table)
    groups = rows["group"].max() + 1
    return dp.Context.compositor(
        rows.lazy(),
        dp.unit_of(contributions=1, **unit),
        dp.loss_of(epsilon=EPSILON),
        split_evenly_over=1,
        margins=[dp.polars.Margin(by=["group"], max_length=20_000, max_groups=groups)],
    ).query()


def by_group(query, groups, *statistics):
    keyed = (
        query.group_by("group").agg(*statistics).with_keys(pl.LazyFrame({"group": range(groups)}))
    )
    return keyed.release().collect().sort("group").drop("group").to_numpy()


def through_polars(column, *statistics, copies=2000):
    rows = {"group": np.arange(copies).repeat(len(column.values))}
    return by_group(start(rows | {"value": np.tile(column.values, copies)}), copies, *statistics)


def resized(column, statistic, count_share, filler):
    """Its means and variances need a known length, so the rows are resized to a noisy count."""
    values, bounds = column.values.astype(float), (float(column.low), float(column.high))
    clamp = (vectors("f64"), dp.symmetric_distance()) >> dp.t.then_clamp(bounds)

    def chain(size):
        exact = clamp >> dp.t.then_resize(size, float(filler)) >> statistic
        scale = exact.map(1) / (EPSILON * (1 - count_share))
        return exact >> dp.m.then_laplace(scale)

    sizes, cached = noisy(len(values), 1, EPSILON * count_share, 2000), cache(chain)
    return [cached(int(size))(values) for size in sizes]


def count(column):
    yield "Laplace", recipes.plain_count(noisy, column)


def total(column):
    yield "Laplace", recipes.plain_sum(noisy, column)


def mean(column):
    yield "Polars mean", through_polars(column, VALUE.dp.mean(column.bounds))
    yield "centred sum and count", recipes.centred(noisy, column)[:, 2]
    yield "resized", resized(column, dp.t.then_mean(), 0.5, column.middle)
    share = tuning.count_share(column)
    yield f"{TUNED}centred, {share:.0%} on the count", recipes.centred(noisy, column, share)[:, 2]
    filler = column.clamped.mean()
    yield f"{TUNED}resized with the true mean", resized(column, dp.t.then_mean(), 0.1, filler)


def together(column):
    statistics = VALUE.dp.sum(column.bounds).alias("sum"), VALUE.dp.mean(column.bounds)
    yield "Polars", through_polars(column, dp.len(signed=True), *statistics)
    yield "centred sum and count", recipes.centred(noisy, column)


def variance(column):
    statistic = dp.t.then_variance(ddof=0)
    for share in (0.25, 0.5):
        yield f"resized, {share:.0%} on the count", resized(column, statistic, share, column.middle)
    filler = column.clamped.mean()
    yield f"{TUNED}resized with the true mean", resized(column, statistic, 0.1, filler)


def candidate_lists(column):
    lists = {
        f"{n} even steps": np.linspace(column.low, column.high, n + 1) for n in (100, 500, 2500)
    }
    lists["500 geometric steps"] = np.append(0, np.geomspace(column.high / 1000, column.high, 500))
    if column.values.dtype.kind == "i":
        lists = {name: steps.round() for name, steps in lists.items()}
    if column.width <= 100:
        lists = {"whole numbers": np.arange(column.low, column.high + 1.0)}
    return {name: np.unique(steps).tolist() for name, steps in lists.items()}


def quantiles(column, ranks, epsilon):
    values, space = column.values.astype(float), (vectors("f64"), dp.symmetric_distance())

    def chooser(candidates, rank):
        def make(scale):
            return dp.m.make_private_quantile(*space, dp.max_divergence(), candidates, rank, scale)

        # The loss is inversely proportional to the scale.
        return make(make(1.0).map(1) * len(ranks) / epsilon)

    for name, candidates in candidate_lists(column).items():
        each = [chooser(candidates, rank) for rank in ranks]
        yield name, repeated(lambda each=each: [choose(values) for choose in each], seconds=4)


def median(column):
    return quantiles(column, [0.5], MEDIAN_EPSILON)


def deciles(column):
    return quantiles(column, DECILES, EPSILON)


def person_sums(table, copies=20):
    whole = copied(table, copies)
    rows, cap = tuning.row_limits(table)
    query = start(whole, identifier="person").truncate_per_group(rows)
    yield f"{rows} rows of {cap:g}", by_group(query, GROUPS * copies, VALUE.dp.sum((0.0, cap)))

    groups, cap = tuning.cell_limits(table, first=True)
    query = start(whole, identifier="person").truncate_num_groups(groups, ["group"], keep="first")
    query = query.group_by("person", "group").agg(VALUE.sum())
    yield f"{groups} sums of {cap:g}", by_group(query, GROUPS * copies, VALUE.dp.sum((0.0, cap)))


def approximate(measurement, delta):
    return dp.c.make_fix_delta(dp.c.make_zCDP_to_approxDP(measurement), delta)


def many_counts(table):
    people = int(table["person"].max() + 1)
    yield f"{DEFAULT}Laplace", noisy(people, 1, EPSILON / COUNTS, recipes.TIGHT)

    def make(scale):
        return approximate(
            dp.m.make_gaussian(vectors("i64"), dp.l2_distance(T="f64"), scale), DELTA
        )

    gaussian = dp.binary_search_chain(make, COUNTS**0.5, (EPSILON, DELTA))
    yield "Gaussian, zCDP converted", gaussian([people] * recipes.TIGHT)


def keys(table):
    """Each person's keys are sampled here, since its own limit can only keep the first ones."""
    rows = pl.DataFrame(table)
    counts = dp.map_domain(dp.atom_domain(T="i32"), dp.atom_domain(T="i32"))

    @cache
    def threshold(noise, cap):
        if noise == "Laplace":
            metric, distance = dp.l01inf_distance(dp.absolute_distance(T="i32")), (cap, cap, 1)
            make, scale, delta = dp.m.make_laplace_threshold, cap / EPSILON, DELTA
        else:
            metric, distance = dp.l02inf_distance(dp.absolute_distance(T="f64")), (cap, cap**0.5, 1)
            make, delta = dp.m.make_gaussian_threshold, DELTA / 2
            scale = (cap / 2 / tuning.largest_rho(delta)) ** 0.5
        least = dp.binary_search(
            lambda least: make(counts, metric, scale, least).map(distance)[1] <= delta, (2, 10_000)
        )
        return make(counts, metric, scale, least)

    def kept(noise, cap):
        sample = rows.filter(pl.int_range(pl.len()).shuffle().over("person") < cap)
        return len(threshold(noise, cap)(dict(sample.group_by("group").len().rows())))

    settings = [(noise, cap) for noise in ("Laplace", "Gaussian") for cap in tuning.CAPS]
    (noise, cap), answers = tuning.most_keys(kept, settings)
    yield f"{noise} threshold, cap {cap}", answers
