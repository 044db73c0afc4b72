"""Every statistic with its options, and every way of getting keys."""

import polars as pl
from released.program import tables
from released.program.cases import add, add_queries

import reticent as dp

X = pl.col.x
SCALARS = ["n", "x", "flag", "text", "category", "level", "day", "time", "zoned", "span", "nothing"]


def counts(signed):
    each = (X.dp.len, X.dp.count, X.dp.null_count, X.dp.n_unique)
    return [dp.len(signed=signed), *(count(signed=signed) for count in each)]


def moments(bounds):
    return [X.dp.sum(bounds), X.dp.mean(bounds), X.dp.var(bounds), X.dp.std(bounds)]


def by_ward(query):
    return query.group_by("ward").agg(dp.len())


def by_ward_and_wave(query):
    return query.group_by("ward", "wave").agg(dp.len(), X.dp.sum((0, 4)))


def grid():
    return dp.KeySet.from_dict({"ward": ["A", "B", "C"], "wave": [1, 2]})


def pairs():
    return dp.KeySet.from_tuples([("A", 1), ("D", None)], ["ward", "wave"])


add_queries(
    "statistics",
    lambda office: office.rows.query(epsilon=2),
    {
        "counts": lambda q: q.select(counts(False)),
        "signed counts": lambda q: q.select(counts(True)),
        "moments": lambda q: q.select(moments((-0.1, 4))),
        "of a population": lambda q: q.select(X.dp.var((0, 4), ddof=0), X.dp.std((0, 4), ddof=0)),
        "covariance": lambda q: q.select(dp.cov("x", "wave", ((0, 4), (1, 2)))),
        "whole sums": lambda q: q.select(pl.col.wave.dp.sum((0, 2)), (X > 1).dp.sum().alias("big")),
        "candidates": lambda q: q.select(X.dp.median([0, 1, 2.5]), X.dp.quantile(0.1, range(5))),
        "grids": lambda q: q.select(X.dp.median(bounds=(0, 4)), X.dp.quantile(1, bounds=(0, 4))),
        "chosen bounds": lambda q: q.select(*moments("auto"), X.dp.median(bounds="auto")),
    },
)
add_queries(
    "public keys",
    lambda office: office.rows.query(epsilon=2),
    {
        "listed": lambda q: by_ward(q).with_keys({"ward": ["A", "Z", None]}),
        "some columns": lambda q: by_ward(q).with_keys(tables.WARDS, on=["ward"]),
        "a condition": lambda q: q.group_by(big=X > 1).agg(dp.len()),
        "partly listed": lambda q: (
            q.group_by("ward", big=X > 1).agg(dp.len()).with_keys({"ward": ["A"]})
        ),
        "product": lambda q: by_ward_and_wave(q).with_keys(grid()),
        "union": lambda q: by_ward_and_wave(q).with_keys(grid().union(pairs())),
        "difference": lambda q: by_ward_and_wave(q).with_keys(grid() - pairs()),
        "join": lambda q: by_ward_and_wave(q).with_keys(grid().join(pairs()["ward"])),
        "filter": lambda q: by_ward_and_wave(q).with_keys(grid().filter("ward = 'A' OR wave = 2")),
        "projection": lambda q: by_ward(q).with_keys(pairs()["ward"]),
        "frame": lambda q: by_ward(q).with_keys(dp.KeySet.from_dataframe(tables.WARDS[["ward"]])),
        "roll-up": lambda q: by_ward(q).with_keys(grid()["ward"]).rollup(),
        "deep roll-up": lambda q: (
            q.group_by("wave", "id")
            .agg(dp.len())
            .with_keys(dp.KeySet.from_dict({"wave": range(20), "id": range(20)}))
            .rollup()
        ),
    },
)
add_queries(
    "private keys",
    lambda office: office.rows.query(epsilon=2, delta=1e-6),
    {
        "with a length": by_ward,
        "with a mean": lambda q: q.group_by("ward").agg(X.dp.mean((0, 4))),
        "alone": lambda q: q.group_by("ward", "wave").agg(),
    },
)
add_queries(
    "types",
    lambda office: office.typed.query(epsilon=2, delta=1e-6),
    {
        "private keys": lambda q: q.group_by(SCALARS).agg(dp.len()),
        "public keys": lambda q: (
            q.group_by(SCALARS).agg(dp.len()).with_keys(tables.typed().select(SCALARS).head(2))
        ),
        "carried along": lambda q: q.with_columns(m=pl.col.n + 1).select(dp.len()),
        "a public table with lists": lambda q: (
            q.select("n").join(tables.typed().select("n", "items").head(2), "n").select(dp.len())
        ),
    },
)


def declared(invariant, edition):
    def run(office):
        margins = [dp.polars.Margin(["ward"], invariant=invariant)]
        context = office.open(f"public {invariant}", tables.visits(edition), margins=margins)
        return context.query(epsilon=1).group_by("ward").agg(dp.len(), X.dp.mean((0, 4))).release()

    return run


add("margins: keys", declared("keys", 10))
add("margins: lengths", declared("lengths", 11))
