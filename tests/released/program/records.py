"""What a ledger and its answers hold, as plain data."""

import json
import math
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl

import reticent as dp


def select(ledger, statement):
    """No public name gives a charge's plan or key, so they are read from the stored tables."""
    if ledger.startswith("postgresql://"):
        import psycopg

        connection = psycopg.connect(ledger)
    else:
        connection = sqlite3.connect(ledger)
    with closing(connection):
        return connection.execute(statement).fetchall()


def charges(ledger):
    """The plan text and the stored-answer key of each charge, by dataset and entry."""
    rows = select(ledger, "SELECT dataset, entry, event FROM reticent_events ORDER BY 1, 2")
    events = {(dataset, entry): json.loads(text) for dataset, entry, text in rows}
    return {
        place: {"key": event["question"], "plan": event["plan"]}
        for place, event in events.items()
        if event["action"] == "charge"
    }


def datasets(ledger):
    names = select(ledger, "SELECT name FROM reticent_datasets")
    return {name: _dataset(dp.Ledger(ledger, name)) for (name,) in names}


def _dataset(ledger):
    history = ledger.history()
    answered = history.filter(pl.col.status.is_in(["answer stored", "retracted"]))["entry"]
    return plain(
        {
            "head": ledger.verify(),
            "history": history,
            "budget": ledger.budget(),
            "balance": [ledger.total, ledger.spent, ledger.remaining],
            "snapshots": ledger.snapshots,
            "answers": {entry: ledger.answer(entry) for entry in answered},
        }
    )


def plain(value):
    match value:
        case dp.Release():
            shown = {"values": value.collect(), "intervals": value.intervals()}
            return plain(
                {**shown, "chosen": value.chosen, "cost": value.cost, "entry": value.entry}
            )
        case dp.mbi.ContingencyTable():
            shown = {"keys": dict(value.keys), "measurements": value.measurements()}
            return plain({**shown, "cost": value.cost, "entry": value.entry})
        case dp.PrivacyLoss():
            return plain({"epsilon": value.epsilon, "rho": value.rho, "delta": value.delta})
        case pl.DataFrame():
            return {column.name: plain(column) for column in value}
        case pl.Series():
            return {"type": str(value.dtype), "cells": plain(value.to_list())}
        case np.ndarray():
            return {"array": plain(value.tolist())}
        case dict():
            return {str(name): plain(item) for name, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case float() if not math.isfinite(value):
            return str(value)
        case None | int() | float() | str():
            return value
    return str(value)
