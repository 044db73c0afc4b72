"""The data of the accuracy tasks. It is saved once, so that every library reads the same rows."""

import sys
from dataclasses import dataclass

import numpy as np
from common import CACHE, HERE

PUBLIC = HERE.parent.parent / "shared" / "data"
FOLDER = CACHE / "compare"
ROWS, GROUPS = 1000, 50
BOUNDS = {"hours": (0, 80), "income": (0, 500_000), "lognormal": (0, 1000)}


@dataclass(frozen=True)
class Column:
    """One value a person, and public bounds."""

    values: np.ndarray
    low: int
    high: int

    @property
    def bounds(self):
        number = int if self.values.dtype.kind == "i" else float
        return number(self.low), number(self.high)

    @property
    def width(self):
        return self.high - self.low

    @property
    def middle(self):
        return (self.low + self.high) // 2

    @property
    def clamped(self):
        return self.values.clip(self.low, self.high)


def load(name):
    """A column, or a table of people as a dict of arrays."""
    table = dict(np.load(FOLDER / f"{name}.npz"))
    return Column(table["value"], *BOUNDS[name]) if name in BOUNDS else table


def copied(table, copies):
    """Copies that share no person and no group, so that one release answers each afresh."""
    copy = np.arange(copies).repeat(len(table["person"]))
    whole = {name: np.tile(column, copies) for name, column in table.items()}
    whole["person"] += copy * (table["person"].max() + 1)
    whole["group"] += copy * (table["group"].max() + 1)
    return whole


def require_public():
    if not PUBLIC.is_dir():
        sys.exit(f"{PUBLIC} is missing.\nPut there the files that docs/comparison.md lists.")


def save():
    import polars as pl

    require_public()

    def read(file, column):
        values = pl.read_csv(PUBLIC / file, columns=[column], infer_schema=False)[column]
        return values.cast(pl.Float64).drop_nulls().to_numpy().round().astype(np.int64)

    rng = np.random.default_rng(0)
    hours = read("lfs_france_50k.csv.gz", "HWUSUAL")
    tables = {
        "hours": {"value": rng.choice(hours[hours != 99], ROWS, replace=False)},
        "income": {"value": read("pums_1000.csv", "income")},
        "lognormal": {"value": rng.lognormal(3, 1, ROWS)},
        "lognormal spending": _spending(rng, rng.lognormal(1, 1, 10_000)),
        "Pareto spending": _spending(rng, 2 * (1 + rng.pareto(1.5, 10_000))),
        "Zipf 1.0": _words(rng, 1.0),
        "Zipf 1.3": _words(rng, 1.3),
        "everyone": {
            "person": np.arange(ROWS).repeat(100),
            "group": np.tile(np.arange(100), ROWS),
        },
    }
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        np.savez(FOLDER / f"{name}.npz", **table)


def _people(activity):
    return np.arange(len(activity)).repeat(np.ceil(activity).astype(int))


def _spending(rng, activity):
    person = _people(activity)
    return {
        "person": person,
        "group": rng.integers(0, GROUPS, len(person)),
        "value": rng.lognormal(3, 1, len(person)),
    }


def _words(rng, exponent, vocabulary=50_000):
    """Distinct pairs of a person and a key. A key's label says nothing of how common it is."""
    person = _people(rng.lognormal(2, 1, 20_000))
    weights = np.arange(1, vocabulary + 1) ** -exponent
    keys = rng.choice(rng.permutation(vocabulary), len(person), p=weights / weights.sum())
    person, keys = np.unique([person, keys], axis=1)
    return {"person": person, "group": keys}
