"""Contingency tables and estimators."""

import polars as pl
from released.program import tables
from released.program.cases import add, add_queries

import reticent as dp

KEYS = {"ward": ["A", "B", "C"], "wave": [1, 2]}


def table(query, algorithm, **columns):
    columns = columns or {"keys": KEYS, "cuts": {"x": [1, 2.5]}, "bounds": {"x": (0, 4)}}
    return query.truncate_per_group(1).contingency_table(algorithm=algorithm, **columns)


def marginals():
    return [dp.mbi.Count(("ward", "x"), weight=2), ("wave",)]


add_queries(
    "contingency",
    lambda office: office.people.query(epsilon=2, delta=1e-6),
    {
        "AIM": lambda q: table(q, None),
        "AIM with options": lambda q: table(
            q,
            dp.mbi.AIM(
                queries=marginals(), rounds=2, oneway_split=0.25, measure_split=0.75, max_size=1
            ),
        ),
        "MST": lambda q: table(q, dp.mbi.MST()),
        "MST with private keys": lambda q: table(
            q, dp.mbi.MST(num_selections=1), bounds={"x": (0, 4)}
        ),
        "Fixed": lambda q: table(q, dp.mbi.Fixed(queries=marginals(), oneway="all")),
    },
)
add_queries(
    "contingency",
    lambda office: office.typed.query(epsilon=2),
    {
        "types": lambda q: q.select("flag", "level", "day").contingency_table(
            cuts={"day": [tables.MOMENT.date()]}, algorithm=dp.mbi.Fixed(queries=[("flag", "day")])
        )
    },
)


def fit_estimators(office):
    rows, linear = tables.visits(0), dp.sklearn.linear_model
    features = rows.select("x", pl.col.wave * 1.0)
    shared = {"x_bounds": (0, 4), "epsilon": 1, "context": office.rows}
    dp.sklearn.decomposition.PCA(1, **shared).fit(features)
    linear.LinearRegression(y_bounds=(0, 150), **shared).fit(features, rows["id"])
    linear.LogisticRegression(classes=["A", "B", "C"], **shared).fit(features, rows["ward"])


add("estimators: fits", fit_estimators, reused=False)
