"""Chains of framework steps over plain values."""

import numpy as np
from released.program.cases import add_queries

import reticent as dp


def add_chains(dataset, data, unit, budget, chains, **options):
    def start(office):
        return office.open(dataset, data, dp.unit_of(**unit), **options).query(**budget)

    add_queries(dataset, start, chains)


ONE, PURE, LOOSE = {"contributions": 1}, {"epsilon": 1}, {"epsilon": 1, "delta": 1e-6}
NUMBERS = [i % 16 / 4 for i in range(200)]

add_chains(
    "numbers",
    NUMBERS,
    ONE,
    PURE,
    {
        "sum": lambda q: q.clamp((0.0, 4.0)).sum().laplace(),
        "a given scale": lambda q: q.count().laplace(2.0),
        "mean": lambda q: q.clamp((0.0, 4.0)).resize(200, 0.0).mean().laplace(),
        "variance": lambda q: q.clamp((0.0, 4.0), nan=1.0).resize(200, 0.0).variance(0).laplace(),
        "quantile": lambda q: q.drop_null().private_quantile([0.0, 2.0, 4.0], 0.5),
        "scores": lambda q: (
            q.drop_null().quantile_score_candidates([0.0, 2.0], 0.25).noisy_max(negate=True)
        ),
        "tree": lambda q: (
            q.find_bin([1.0, 2.0, 3.0])
            .count_by_categories(range(4), null_category=False)
            .b_ary_tree(4, 2)
            .laplace()
        ),
    },
)
add_chains(
    "words",
    ["a", "b", "7"] * 100,
    ONE,
    LOOSE,
    {
        "threshold": lambda q: q.count_by().laplace_threshold(threshold=30),
        "gaussian": lambda q: q.count_distinct().gaussian(),
        "cast": lambda q: q.cast(int).impute_constant(0).clamp((0, 9)).sum().laplace(),
        "lookup": lambda q: q.find(["a"]).is_null().count_by_categories([True]).laplace(),
    },
)
add_chains(
    "lines",
    "1,a\n2,b\n" * 50,
    ONE,
    PURE,
    {
        "a column": lambda q: (
            q.split_dataframe(",", ["n", "w"])
            .select_column("n")
            .cast_default(int)
            .count()
            .laplace()
        )
    },
)
add_chains(
    "a sized vector",
    NUMBERS[:100],
    {"changes": 1},
    PURE,
    {"mean": lambda q: q.mean().laplace()},
    domain=dp.vector_domain(dp.atom_domain(bounds=(0.0, 4.0)), size=100),
)
add_chains("a number", 12, {"absolute": 2}, PURE, {"laplace": lambda q: q.laplace()})
add_chains("an array", np.arange(3), {"l1": 1}, PURE, {"laplace": lambda q: q.laplace()})
add_chains(
    "a vector",
    [1.5, 2.5],
    {"l2": 0.5},
    {"rho": 0.5},
    {"gaussian": lambda q: q.gaussian()},
    total=dp.loss_of(rho=1),
)
add_chains(
    "an answer", True, {"local": True}, PURE, {"response": lambda q: q.randomized_response_bool()}
)
