"""A small dataset, and a way into its ledger that goes around Reticent."""

import os
import pwd
import sqlite3
from contextlib import closing, contextmanager

import polars as pl

import reticent as dp


def is_postgres(location):
    return str(location).startswith("postgresql://")


def people(location, **options):
    """It has a label, so opening it runs no Polars query, and a fork may follow."""
    data = pl.DataFrame({"x": [1, 2, 3]})
    terms = dp.unit_of(contributions=1), dp.loss_of(epsilon=1)
    label = location and "a"
    return dp.Context.compositor(data, *terms, ledger=location, dataset="p", label=label, **options)


def total(context, number):
    """Each number is another question, at 0.01. The noise is so wide that no two draws agree."""
    return context.query(epsilon=0.01).select(pl.col.x.dp.sum((0, 10**9 + number)))


def reusing(location):
    data = pl.DataFrame({"a": [1, 2, 2], "b": [1, 1, 2]})
    terms = dp.unit_of(contributions=1), dp.loss_of(1, 1e-6, composition="gaussian")
    place = {"ledger": location, "dataset": "r", "label": location and "a"}
    return dp.Context.compositor(
        data, *terms, **place, keys=dict.fromkeys("ab", (1, 2)), reuse=True
    )


def table(context, by, accuracy):
    """Signed, so that its noise shows."""
    return context.query(accuracy=accuracy).group_by(*by).agg(dp.len(signed=True))


def shown(release):
    return [release.entry, release.collect().item()]


def spends(ledger):
    return ledger.spent.epsilon * 100


@contextmanager
def connected(location):
    if is_postgres(location):
        import psycopg

        connection = psycopg.connect(location, autocommit=True)
    else:
        connection = sqlite3.connect(location, isolation_level=None)
    with closing(connection):
        yield connection


def run_sql(location, script):
    with connected(location) as connection:
        (connection.execute if is_postgres(location) else connection.executescript)(script)


def column(location, query):
    with connected(location) as connection:
        return [value for (value,) in connection.execute(query).fetchall()]


@contextmanager
def read_only(path):
    """Permissions do not bind root, so root becomes nobody."""
    user = os.geteuid()
    path.chmod(0o444)
    path.parent.chmod(0o555)
    os.seteuid(user or pwd.getpwnam("nobody").pw_uid)
    try:
        yield
    finally:
        os.seteuid(user)
        path.parent.chmod(0o700)
        path.chmod(0o600)
