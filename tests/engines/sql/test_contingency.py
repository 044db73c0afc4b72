"""Contingency tables count alike on every engine."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from support import noiseless

import reticent as dp
from reticent.engines.sql import totals
from reticent.models.storing import to_plain


def table(rows=400):
    random = np.random.default_rng(0)

    def among(*values):
        return [values[i] for i in random.integers(len(values), size=rows)]

    columns = {
        "id": random.integers(150, size=rows),
        "text": among("a", "A", "a ", "'; --", "", None),
        "many": [f"key {i}" for i in random.integers(40, size=rows)],
        "x": among(-0.0, 0.0, 1.0, 1.5, float("nan"), float("inf"), None),
        "day": among(dt.date(1, 1, 1), dt.date(2024, 2, 29), None),
        "flag": among(True, False, None),
        "empty": among(None),
    }
    return pl.DataFrame(columns, schema_overrides={"empty": pl.Int64})


def stored(query, algorithm):
    cuts = {"x": [0, 1], "day": [dt.date(2000, 1, 1)]}
    keys = {"many": [f"key {i}" for i in range(30)]}
    found = query.drop("id").contingency_table(keys=keys, cuts=cuts, algorithm=algorithm).release()
    return to_plain(found._axes, found._survey)


@pytest.mark.parametrize(
    "algorithm",
    [dp.mbi.AIM(rounds=3), dp.mbi.Fixed(queries=[("text", "x", "many"), ("flag", "day")])],
    ids=["AIM", "Fixed"],
)
def test_the_marginals_are_those_of_polars(engine, algorithm, monkeypatch):
    monkeypatch.setattr(totals, "_AT_ONCE", 20)
    expected = stored(noiseless(table()), algorithm)
    assert expected["marginals"]
    assert stored(noiseless(engine.load(table())), algorithm) == expected


def test_people_are_truncated_and_no_rows_are_no_error(usual_engine):
    rows, unit = table().select("id", "flag"), dp.unit_of(identifier="id")
    query = noiseless(usual_engine.load(rows), unit).truncate_per_group(2)
    kept = rows.group_by("id").len()["len"].clip(0, 2).sum()
    assert query.contingency_table().release()._survey.total == pytest.approx(kept)
    assert query.filter(pl.col.id < 0).contingency_table().release()._survey.total == 0
