"""Weights, ratios and correlations."""

import polars as pl
from released.program.cases import add, add_queries
from released.program.sql import add_selects

import reticent as dp

X, WAVE = pl.col.x, pl.col.wave
WEIGHTS = {"weights": "wave", "weight_bounds": (0.5, 2)}
BOTH = (0, 4), (0, 2)


def weighted(query):
    return query.select(
        people=dp.len(**WEIGHTS),
        present=X.dp.count(signed=True, **WEIGHTS),
        total=X.dp.sum((-1, 4), **WEIGHTS),
        mean=X.dp.mean((0, 4), **WEIGHTS),
        median=X.dp.median(bounds=(0, 4), **WEIGHTS),
        listed=X.dp.quantile(0.9, range(5), **WEIGHTS),
    )


def ratios(query):
    return query.select(
        sums=dp.ratio("x", "wave", BOTH),
        share=dp.ratio(X > 3, X > 1),
        weighted=dp.ratio(X > 3, X > 1, **WEIGHTS),
        overlapping=dp.ratio(X > 3, WAVE == 1, **WEIGHTS),
    )


add_queries(
    "weights",
    lambda office: office.rows.query(epsilon=2),
    {
        "statistics": weighted,
        "ratios": ratios,
        "correlation": lambda q: q.select(dp.corr("x", "wave", BOTH)),
    },
)
add("weights: clipped", lambda x: ratios(x.people.query(epsilon=2).clip_per_person(3)).release())
add_selects(
    "rows",
    {
        "weights": "SELECT WEIGHTED_COUNT(wave, 0, 2), WEIGHTED_SUM(x, wave, 0, 4, 0, 2),"
        " WEIGHTED_AVG(x, wave, 0, 4, 0, 2), WEIGHTED_MEDIAN(x, wave, 0, 4, 0, 2),"
        " CORR(x, wave, 0, 4, 1, 2) FROM rows",
        "quotients": "SELECT SUM(x, 0, 4) / NULLIF(SUM(wave, 0, 2), 0) AS each,"
        " 100.0 * COUNT(*) FILTER (WHERE x > 2) / COUNT(*) AS percent,"
        " SUM(CASE WHEN x > 2 THEN wave ELSE 0 END, 0, 3) / SUM(wave, 0, 3) AS rate FROM rows",
        "quotients with totals": "SELECT x > 2 AS big, SUM(x, 0, 4) / SUM(wave, 0, 2) AS each"
        " FROM rows GROUP BY ROLLUP (big)",
    },
)
