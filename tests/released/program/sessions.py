"""Queries of a Session."""

from released.program import tables
from released.program.cases import add

import reticent as dp


def rows():
    return dp.QueryBuilder("rows")


def visits():
    return dp.QueryBuilder("visits")


def wards():
    return dp.KeySet.from_dict({"ward": ["A", "B", "C"]})


def add_builders(budget, builders, reused=True):
    for name, build in builders.items():
        add(
            f"session: {name}",
            lambda office, build=build: office.session.evaluate(build(), budget),
            reused,
        )


add_builders(
    dp.PureDPBudget(2),
    {
        "count": lambda: rows().count(),
        "suppressed count": lambda: rows().groupby(wards()).count(name="n").suppress(5),
        "distinct rows": lambda: rows().count_distinct(),
        "distinct pairs": lambda: rows().count_distinct(["ward", "wave"]),
        **{
            kind: lambda kind=kind: getattr(rows().groupby(wards()), kind)("x", 0, 4)
            for kind in ("sum", "average", "variance", "stdev", "median", "min", "max")
        },
        "quantile": lambda: rows().quantile("x", 0.9, 0, 4),
        "bounds": lambda: rows().get_bounds("x"),
        "histogram": lambda: rows().histogram("x", [0, 1, 2.5, 4]),
        "bins": lambda: (
            rows()
            .bin_column("x", dp.BinningSpec([0.0, 2.0, 4.0], ["a", "b"], False, nan_bin="c"))
            .bin_column("ward", dp.BinningSpec(["A", "B", "Z"]))
            .groupby(["x_binned"])
            .count()
        ),
        "filter in Spark's SQL": lambda: (
            rows().filter("x % 2 <=> 1 OR ward RLIKE '^A' AND wave DIV 2 IN (0, 1)").count()
        ),
        "select and rename": lambda: rows().select(["x"]).rename({"x": "y"}).sum("y", 0, 4),
        "replaced values": lambda: rows().replace_null_and_nan().replace_infinity().count(),
        "dropped values": lambda: rows().drop_null_and_nan().drop_infinity().count(),
        "public join": lambda: rows().join_public("wards", how="left").count(),
        "capped join": lambda: (
            rows()
            .join_private(
                rows().select(["id", "x"]),
                dp.TruncationStrategy.DropExcess(2),
                dp.TruncationStrategy.DropNonUnique(),
                ["id"],
            )
            .count()
        ),
        "join of people": lambda: (
            visits().join_private("members").enforce(dp.MaxRowsPerID(2)).count()
        ),
        "limits by group": lambda: (
            visits()
            .enforce(dp.MaxGroupsPerID("ward", 2))
            .enforce(dp.MaxRowsPerGroupPerID("ward", 1))
            .groupby(wards())
            .count()
        ),
        "people": lambda: visits().count_distinct(["id"]),
    },
)
add_builders(
    dp.ApproxDPBudget(2, 1e-6),
    {
        "groups": lambda: visits().get_groups(["ward"]),
        "private keys": lambda: rows().groupby(["ward"]).average("x", 0, 4),
    },
)
add_builders(
    dp.PureDPBudget(1),
    {"a Python function": lambda: rows().map(lambda row: {"y": 1}, {"y": "INTEGER"}).count()},
    reused=False,
)


def views(office):
    """One view that is read twice holds one sample, and two views hold two."""
    session, keep = office.session, dp.TruncationStrategy.DropExcess(1)
    for name, cache in (("first", True), ("second", True), ("passing", False)):
        session.create_view(visits().enforce(dp.MaxRowsPerID(2)), name, cache=cache)
    queries = [
        dp.QueryBuilder("first").join_private(other).enforce(dp.MaxRowsPerID(1)).count()
        for other in ("first", "second", "passing")
    ]
    session.create_view(rows().join_private("rows", keep, keep), "paired", cache=True)
    queries.append(dp.QueryBuilder("paired").count())
    return [session.evaluate(query, dp.PureDPBudget(1)) for query in queries]


def mechanisms(office):
    change = dp.AddMaxRowsInMaxGroups("ward", 3, 2)
    session = dp.Session.from_dataframe(
        dp.RhoZCDPBudget(10), "rows", tables.visits(20), change, **office.place("mechanisms")
    )
    return [
        session.evaluate(rows().groupby(wards()).count(mechanism=name), dp.RhoZCDPBudget(0.3))
        for name in ("gaussian", "laplace")
    ]


def partitioned(office):
    parts = office.session.partition_and_create("rows", dp.PureDPBudget(1), "wave", {"one": 1})
    return parts["one"].evaluate(dp.QueryBuilder("one").count(), dp.PureDPBudget(1))


add("session: views", views)
add("session: mechanisms", mechanisms)
add("session: partitions", partitioned, reused=False)
