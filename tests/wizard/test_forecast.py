"""The error that step 3 predicts is held against the error that the report states."""

import re
from random import Random
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from wizard.visitor import beside, words

from reticent.core.noise import entropy

PEOPLE = 4000


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    """A durable ledger refuses `dp.testing.seeded`, so the source of entropy is replaced."""
    monkeypatch.setattr(entropy, "os", SimpleNamespace(urandom=Random(1).randbytes))


def visits():
    """Most people have a row or two, and a few have 40. Half of the rows have no answer."""
    random = np.random.default_rng(5)
    rows = np.minimum(random.zipf(1.9, PEOPLE), 40)
    size = int(rows.sum())
    return pl.DataFrame(
        {
            "id": np.repeat(np.arange(PEOPLE), rows),
            "hours": np.where(random.random(size) < 0.5, random.integers(0, 81, size), 99),
            "ward": random.choice(["A", "B", "C"], size, p=[0.6, 0.3, 0.1]),
            "weight": random.uniform(0.5, 2.5, size),
        }
    )


HOURS = {"column": "hours", "low": "0", "high": "80", "answered": "50"}
WARDS = {"by0": "ward", "keys0": "A, B, C", "smallest": "10"}
WEIGHTS = {"weight": "weight", "weight_most": "2.5", "weight_typical": "1.5"}
RATE = {"kind": "rate", "where-rate": "hours", "test-rate": "gt", "value-rate": "60"}
ASKED = [
    {"kind": "count", **WARDS},
    {"kind": "mean", **HOURS},
    {"kind": "mean", **HOURS, **WARDS},
    {"kind": "sum", **HOURS},
    {"kind": "mean", **HOURS, **WEIGHTS},
    {**RATE, "answered": "50", **WARDS},
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unit", "most_cautious"),
    [
        ({"unit": "several", "contributions": "40"}, 2),
        ({"unit": "identifier", "identifier": "id", "max_rows": "4"}, 5),
        ({"unit": "identifier", "identifier": "id"}, 5),
    ],
    ids=["rows", "limited", "scaled"],
)
def test_the_published_error_is_within_the_predicted_one(start, unit, most_cautious):
    table, user = visits(), start()
    user.upload(table)
    user.protect(**unit, missing1="99")
    for form in ASKED:
        user.ask(**form)
    guesses = {"people": str(PEOPLE), "rows_each": f"{len(table) / PEOPLE:.1f}", "rows_most": "40"}
    page = user.spend(**guesses, level="other", epsilon="20", percent="100")
    predicted = [float(x.replace(",", "")) for x in re.findall(r"±([\d,.]+)", page)]
    user.publish()
    for form, promised, found in zip(ASKED, predicted, user.tables(), strict=True):
        low, high = (found[name] for name in found.columns if name.endswith(("_low", "_high")))
        stated = (high - low).max() / 2
        assert promised / most_cautious <= stated <= 1.2 * promised, form


def test_the_guesses_that_the_forecast_needs_are_asked_for(start):
    user = start()
    user.upload(visits())
    user.protect(unit="identifier", identifier="id")
    assert beside(user.ask(kind="sum", **{**HOURS, "answered": ""}), "answered")
    user.ask(kind="sum", **HOURS)
    assert "say how many rows the busiest person has" in words(user.spend(rows_each="4"))
    assert beside(user.spend(rows_most=""), "rows_most")
    user.protect(unit="identifier", identifier="id", max_rows="2")
    page = words(user.spend(rows_most="40", level="3", percent="100"))
    assert "may leave out up to 73% of the rows" in page
    assert "Rough" in page


def test_a_rate_is_graded_against_the_rate_that_is_expected(start):
    user = start()
    user.upload(visits())
    user.protect()
    for expected, grade in [("50", "Good"), ("", "Rough"), ("5", "Too noisy to use")]:
        user.clear()
        user.ask(**RATE, answered="50", **{"typical-rate": expected})
        page = user.spend(people="2000", percent="5" if expected == "5" else "8")
        assert f"percentage points {grade}" in words(page)


@pytest.mark.thorough
@pytest.mark.parametrize(("kind", "percent"), [("mean", "0.3"), ("median", "0.05")])
def test_what_a_reader_cannot_use_is_graded_so_in_the_report_too(start, kind, percent):
    pay = np.random.default_rng(0).lognormal(10.2, 0.6, 10_000).round()
    user = start()
    user.upload(pl.DataFrame({"pay": pay}))
    user.protect()
    user.ask(kind=kind, column="pay", low="0", high="1,000,000", answered="100")
    assert "Too noisy to use" in user.spend(people="10,000", percent=percent)
    user.publish()
    assert "AllToo noisy to use" in user.report().replace("All ", "All")
    assert "Good" in user.spend(percent="90")
    user.publish()
    assert "Too noisy" not in user.report()
