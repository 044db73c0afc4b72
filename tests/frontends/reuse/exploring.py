"""A small survey, and contexts that explore it."""

import numpy as np
import polars as pl

import reticent as dp

KEYS = {"sex": [1, 2], "region": ["n", "s", "e", "w"], "wave": [1, 2, 3]}
TOTAL = dp.loss_of(1, 1e-6, composition="gaussian")
AMPLE = dp.loss_of(rho=1e9)
BY_REGION = "SELECT region, COUNT(*) AS n FROM data GROUP BY ALL"
BY_BOTH = "SELECT region, sex, COUNT(*) AS n FROM data GROUP BY ALL"


def survey(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    columns = {name: random.choice(keys, rows) for name, keys in KEYS.items()}
    return pl.DataFrame(columns).with_columns(
        pay=random.uniform(0, 100, rows),
        town=random.integers(0, 5, rows),
        person=random.integers(0, rows // 8, rows),
    )


SURVEY = survey()


def opened(total=TOTAL, data=SURVEY, unit=None, **options):
    place = {"dataset": "data"} if options.get("ledger") else {}
    options = {"keys": KEYS, "reuse": True, **place, **options}
    return dp.Context.compositor(data, unit or dp.unit_of(contributions=1), total, **options)


def path(query):
    return query.summarize()["path"][0]


def margin(release, column="n"):
    table = release.intervals()
    return (table[f"{column}_high"] - table[column]).max()
