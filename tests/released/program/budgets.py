"""Every kind of budget and unit, and every act of a curator."""

import polars as pl
from released.program import tables
from released.program.cases import add, add_queries

import reticent as dp

X, WAVE = pl.col.x, pl.col.wave

add_queries(
    "rho",
    lambda office: office.concentrated,
    {
        "truncated": lambda c: c.query(rho=0.1).truncate_per_group(2).select(X.dp.var((0, 4))),
        "clipped": lambda c: c.query(rho=1 / 3).clip_per_person().select(X.dp.sum()),
        "quantile": lambda c: c.query(rho=1).truncate_per_group(1).select(X.dp.median([1, 2, 3])),
        "private keys": lambda c: (
            c.query(rho=1, delta=1e-6).truncate_per_group(1).group_by("ward").agg(dp.len())
        ),
        "paying for epsilon": lambda c: c.query(epsilon=1).truncate_per_group(1).select(dp.len()),
    },
)
add_queries(
    "delta",
    lambda office: office.rows.query(epsilon=1, delta=1e-6),
    {
        "not needed": lambda q: q.select(dp.len()),
        "spent on Gaussian noise": lambda q: q.select(
            *(X.dp.sum((0, high)).alias(f"to {high}") for high in range(1, 25))
        ),
    },
)
add_queries(
    "partitions",
    lambda office: office.waves.query(epsilon=1),
    {
        "one": lambda q: q.filter(WAVE == 1).select(dp.len()),
        "listed": lambda q: q.filter(WAVE.is_in([2])).select(dp.len()),
        "all": lambda q: q.select(dp.len()),
    },
)


def add_dataset(name, edition, budget, **options):
    def run(office):
        context = office.open(name, tables.visits(edition), **options)
        wanted = dp.len(), X.dp.mean((0, 4))
        return [context.query(**budget).select(each).release() for each in wanted]

    add(f"budgets: {name}", run)


BOUNDS = [dp.polars.Bound(["ward"], per_group=2, num_groups=3)]
add_dataset("pure", 30, {"epsilon": 0.1}, total=dp.loss_of(epsilon=0.2))
add_dataset("replaced rows", 31, {"epsilon": 1}, unit=dp.unit_of(changes=2))
add_dataset("bounded groups", 32, {"epsilon": 1}, unit=dp.unit_of(contributions=BOUNDS))
add_dataset("labelled", 33, {"epsilon": 1}, label="export 7", snapshot="seventh")
add_dataset("split evenly", 34, {}, total=dp.loss_of(epsilon=1), split_evenly_over=2)
add_dataset("split by weights", 35, {}, total=dp.loss_of(rho=1), split_by_weights=[1, 0.5, 2])
add_dataset("split geometrically", 36, {}, total=dp.loss_of(1, 1e-6), split_geometrically=0.75)


def curated(office, edition, epsilon, waves):
    partitions = dp.Partitions("wave", waves, 1)
    total = dp.loss_of(epsilon)
    context = office.open("curated", tables.visits(edition), total=total, partitions=partitions)
    return context.query(epsilon=1).select(dp.len()), context.ledger


def correct_a_release(office):
    query, ledger = curated(office, 40, 2, [1, 2])
    wrong = query.release()
    ledger.freeze("a wrong count")
    ledger.retract(wrong.entry, "rows were missing")
    ledger.unfreeze("corrected")
    query.release(fresh=True)
    ledger.register_snapshot(tables.visits(41), "corrected")
    ledger.add_partitions([3])
    ledger.raise_total(dp.loss_of(3), "a third wave")


add("curator: a correction", correct_a_release, reused=False)
add("curator: the new snapshot", lambda office: curated(office, 41, 3, [1, 2, 3])[0].release())
