"""A ledger of synthetic data that holds every kind of event, estimate and key.

To record a new format version in formats/, run from tests/: python -m core.ledger.specimen
The files of a released version never change, and neither do the data and queries here.
"""

import datetime
import json
import math
import re
import tempfile
from pathlib import Path

import polars as pl
from core.ledger.shorthand import connected, is_postgres

import reticent as dp
from reticent.core.ledger.account import Request
from reticent.core.ledger.database import MIGRATIONS

FORMATS = Path(__file__).parent / "formats"
MOMENT = datetime.datetime(2024, 2, 29, 12, 30)
KEYS = {
    "text": pl.Series(["é'", None]),
    "level": pl.Series(["high", "low"], dtype=pl.Enum(["low", "high"])),
    "flag": pl.Series([True, False]),
    "wave": pl.Series([1, 2]),
    "real": pl.Series([0.5, math.nan]),
    "day": pl.Series([MOMENT.date(), None]),
    "time": pl.Series([MOMENT, None]),
    "zoned": pl.Series([MOMENT, None]).dt.replace_time_zone("Europe/Paris"),
    "span": pl.Series([datetime.timedelta(hours=36), None]),
    "nothing": pl.Series([None, None]),
}
SECOND = pl.concat([pl.DataFrame(KEYS)] * 300).with_columns(x=pl.int_range(600) % 16 / 4)
FIRST = SECOND.head(500)
X = pl.col.x
WAVES = dp.Partitions("wave", [1, 2], 1)


def opened(location, data=SECOND, epsilon=40, **options):
    return dp.Context.compositor(
        data,
        dp.unit_of(contributions=1),
        dp.loss_of(epsilon, 1e-4),
        ledger=location,
        dataset="specimen",
        user="analyst",
        partitions=WAVES,
        **options,
    )


def queries(location):
    context, split = (opened(location, create=False, split_evenly_over=n) for n in (None, 40))
    pure, loose = context.query(epsilon=1), context.query(epsilon=2, delta=1e-6)
    spread = X.dp.mean((0, 4)), X.dp.var((0, 4)).alias("var"), X.dp.std((0, 4)).alias("std")
    return {
        "moments": pure.select(dp.len(), X.dp.sum((0, 4)).alias("sum"), *spread),
        "median": pure.select(X.dp.median([0, 1, 2, 3])),
        "covariance": pure.select(dp.cov("x", "wave", ((0, 4), (1, 2)))),
        "quotients": pure.select(
            mean=X.dp.mean((0, 4), weights="wave", weight_bounds=(0, 2)),
            ratio=dp.ratio("x", "wave", ((0, 4), (0, 2))),
            corr=dp.corr("x", "wave", ((0, 4), (1, 2))),
        ),
        "chosen bounds": loose.select(X.dp.sum("auto")),
        "private keys": loose.group_by(*KEYS).agg(dp.len()),
        "public keys": pure.group_by("text").agg(dp.len()).with_keys({"text": ["é'", "z"]}),
        "one partition": pure.filter(pl.col.wave == 1).select(dp.len()),
        "a share": split.query().filter(X > 1).select(dp.len()),
    }


def bounds(location):
    """Only a Session asks for bounds, and it shows no intervals."""
    budget, place = dp.ApproxDPBudget(40, 1e-4), {"ledger": location, "dataset": "specimen"}
    session = dp.Session.from_dataframe(
        budget, "specimen", SECOND, **place, user="analyst", partitions=WAVES
    )
    query = dp.QueryBuilder("specimen").get_bounds("x")
    return session.evaluate(query, dp.PureDPBudget(2)).to_dicts()


def reusing(location, **options):
    """Other people, in the same ledger since format 3."""
    return dp.Context.compositor(
        FIRST.head(400).select("wave", "flag", "x"),
        dp.unit_of(contributions=1),
        dp.loss_of(10, 1e-6, composition="gaussian"),
        ledger=location,
        dataset="reused",
        user="analyst",
        keys={"wave": [1, 2]},
        reuse=True,
        **options,
    )


def reused_queries(context):
    """In this order, each after the first of its kind draws on stored measurements."""
    texts = {
        "table": ("SELECT wave, flag, COUNT(*) FROM reused GROUP BY ALL", 0.1),
        "margin": ("SELECT wave, COUNT(*) FROM reused GROUP BY ALL", 0.01),
        "mean": ("SELECT wave, AVG(x, 0, 4) FROM reused GROUP BY ALL", 0.1),
        "weighted": ("SELECT WEIGHTED_AVG(x, x, 0, 4, 0, 4) FROM reused GROUP BY CUBE (flag)", 0.1),
        "chosen": ("SELECT x, SUM(wave, 'auto') FROM reused GROUP BY ALL", 0.3),
        "sharper": ("SELECT x, SUM(wave, 'auto') FROM reused GROUP BY ALL", 0.4),
    }
    return {name: context.sql(text, share=share) for name, (text, share) in texts.items()}


def later_keys(location):
    """Keys of the types that came after format 2, of yet other people."""
    rows = pl.DataFrame({"moment": [MOMENT, None] * 300})
    unit, loss = dp.unit_of(contributions=1), dp.loss_of(2, 1e-6)
    context = dp.Context.compositor(
        rows, unit, loss, ledger=location, dataset="later", user="analyst"
    )
    return context.query(loss).group_by(pl.col.moment.dt.time()).agg(dp.len()).release()


def described(release):
    intervals = release.intervals()
    return {
        "entry": release.entry,
        "guarantee": release.guarantee,
        "chosen": repr(release.chosen),
        "types": {name: str(dtype) for name, dtype in intervals.schema.items()},
        "values": {
            column.name: [
                x if isinstance(x, float) and math.isfinite(x) else str(x) for x in column
            ]
            for column in intervals
        },
    }


def _make(path):
    context = opened(path, FIRST, 20, snapshot="first")
    ledger = context.ledger
    wrong = context.query(epsilon=1).select(dp.len()).release()
    ledger.freeze("a wrong count")
    ledger.retract(wrong.entry, "rows were missing")
    ledger.unfreeze("corrected")
    context._curator.account.charge(Request(dp.loss_of(0.5), "an interrupted release"))
    ledger.register_snapshot(FIRST, "labelled", label="export 7")
    ledger.register_snapshot(SECOND, "second")
    ledger.add_partitions([3])
    ledger.raise_total(dp.loss_of(40, 1e-4), "a second wave")
    answers = {name: described(query.release()) for name, query in queries(path).items()}
    reused = {name: described(x.release()) for name, x in reused_queries(reusing(path)).items()}
    return {
        "reused": reused,
        "later keys": described(later_keys(path)),
        "bounds": bounds(path),
        "head": ledger.verify(),
        "budget": ledger.budget().rows(),
        "retracted": described(ledger.answer(wrong.entry)),
        "answers": answers,
    }


def _dump(path):
    """The rows alone. A test makes the tables by that version's own steps."""
    with connected(path) as connection:
        for line in connection.iterdump():
            if row := re.fullmatch(r'INSERT INTO "(\w+)" (.*)', line):
                cursor = connection.execute(f"SELECT * FROM {row[1]}")
                columns = ", ".join(column[0] for column in cursor.description)
                cursor.close()
                yield f"INSERT INTO {row[1]} ({columns}) {row[2]}\n"


def load(location, version):
    """Make the ledger as that version left it, and give what was recorded of it."""
    dialect = "postgres" if is_postgres(location) else "sqlite"
    rows = (FORMATS / f"{version}.sql").read_text(encoding="utf-8")
    if dialect == "postgres":
        rows = re.sub(r",X'([0-9A-F]*)'", r",decode('\1', 'hex')", rows)
    with connected(location) as connection:
        connection.execute("BEGIN")
        for step in MIGRATIONS[:version]:
            step(connection.execute, dialect)
        for statement in ["DELETE FROM reticent_format", *rows.splitlines(), "COMMIT"]:
            connection.execute(statement)
    return json.loads((FORMATS / f"{version}.json").read_text())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder, "ledger.db")
        recorded = _make(made)
        with open(FORMATS / f"{len(MIGRATIONS)}.sql", "x", encoding="utf-8") as file:
            file.writelines(_dump(made))
    (FORMATS / f"{len(MIGRATIONS)}.json").write_text(json.dumps(recorded, indent=1) + "\n")
