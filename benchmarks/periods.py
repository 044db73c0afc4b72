"""A daily job late in its year beside one in its first week, and the error of running totals."""

import os
import shutil
import statistics
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from common import seconds, table
from text_files import RETICENT, run

import reticent as dp

EARLY, LATE, ROUNDS, ROWS, GROUPS = 5, 365, 5, 20_000, 2000
FIRST = date(2023, 1, 1)
DECLARATION = f"""
name = "views"
source = "views/*.csv"
ledger = "views.db"
unit = {{ identifier = "user", per = "day", max_rows = 3, max_groups = 4 }}
budget = {{ rho = 0.5 }}
partitions = {{ column = "day", every = "day" }}
[columns]
day = {{ type = "date" }}
user = {{ type = "int" }}
page = {{ type = "int", keys = {list(range(10))} }}
country = {{ type = "int", keys = {list(range(10))} }}
"""
PLAN = """
dataset = "views.toml"
each_period = true
budget = { rho = 0.5 }
[[query]]
name = "views"
sql = "SELECT page, country, COUNT(*) AS views FROM views GROUP BY ALL"
"""


def arrive(folder, number):
    random, day = np.random.default_rng(number), FIRST + timedelta(number - 1)
    sizes = {"user": ROWS // 2, "page": 10, "country": 10}
    rows = pl.DataFrame({name: random.integers(0, size, ROWS) for name, size in sizes.items()})
    rows.with_columns(day=day).write_csv(folder / "views" / f"{day}.csv")


def job(folder):
    dp.append(folder / "views.toml")
    dp.publish(folder / "daily.toml", folder / "site")


def before(folder, day):
    """Every earlier day was appended by itself."""
    (folder / "views").mkdir(parents=True)
    (folder / "views.toml").write_text(DECLARATION)
    (folder / "daily.toml").write_text(PLAN)
    for number in range(1, day):
        arrive(folder, number)
        dp.append(folder / "views.toml")
    job(folder)
    arrive(folder, day)
    shutil.copy(folder / "views.db", folder / "before.db")
    shutil.copytree(folder / "site", folder / "before")


def timed(folder, as_command):
    shutil.copy(folder / "before.db", folder / "views.db")
    shutil.rmtree(folder / "site")
    shutil.copytree(folder / "before", folder / "site")
    os.sync()
    if as_command:
        return run(str(folder), RETICENT, "publish", "daily.toml", "--out", "site", "--append")[0]
    return seconds(lambda: job(folder))


def daily_job():
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(day)) for day in (EARLY, LATE)]
        for folder, day in zip(folders, (EARLY, LATE), strict=True):
            before(folder, day)
        for name, as_command in ("the command", True), ("in a running process", False):
            runs = [[timed(each, as_command) for each in folders] for _ in range(ROUNDS + 1)][1:]
            early, late = map(statistics.median, zip(*runs, strict=True))
            yield name, f"{early:.2f} s", f"{late:.2f} s", f"{late / early:.2f}"


def errors():
    """Each group has one row a day, and its own noise."""
    rows = pl.DataFrame({"t": range(LATE)}).join(pl.DataFrame({"g": range(GROUPS)}), how="cross")
    for loss in dp.loss_of(rho=0.01), dp.loss_of(epsilon=0.5, delta=1e-6):
        queries = (
            dp.Context.compositor(rows, dp.unit_of(contributions=1), loss)
            .query(loss)
            .group_by("t", "g")
            .agg(dp.len(signed=True))
            .with_keys(rows)
            for _ in range(2)
        )
        ours = next(queries).running_total(by="t", horizon=LATE).release().intervals()
        added = next(queries).release().cumulative("len", by="t").collect()
        truth = ours["t"] + 1
        running, plain = (
            ((x - truth) ** 2).mean() ** 0.5 for x in (ours["len"], added["cumulative"])
        )
        covered = ((ours["len_low"] <= truth) & (truth <= ours["len_high"])).mean()
        yield (
            str(loss),
            f"{running:.1f}",
            f"{plain:.1f}",
            f"{running / plain:.3f}",
            f"{covered:.1%}",
        )


def show():
    table(("append and publish", f"day {EARLY}", f"day {LATE}", "ratio"), list(daily_job()))
    table(("budget", "running totals", "adding up", "ratio", "coverage"), list(errors()))
