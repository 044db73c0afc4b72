"""A made-up table whose relationships are known."""

import numpy as np
import polars as pl

KEYS = {"a": range(3), "b": range(3), "c": range(3), "d": range(4)}


def chain(rows=6000):
    """b mostly copies a, and c mostly copies b. d is unrelated to them."""
    random = np.random.default_rng(0)
    a = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    b = np.where(random.random(rows) < 0.8, a, random.integers(3, size=rows))
    c = np.where(random.random(rows) < 0.7, b, random.integers(3, size=rows))
    return pl.DataFrame({"a": a, "b": b, "c": c, "d": random.integers(4, size=rows)})


def counts(rows, *names):
    """With the place for null that a projection has."""
    table = np.zeros([len(KEYS[name]) + 1 for name in names])
    np.add.at(table, tuple(rows[name].fill_null(-1).to_numpy() for name in names), 1)
    return table


def distance(first, second):
    return np.abs(first / first.sum() - second / second.sum()).sum()
