"""The ledger keeps the noisy marginals."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from models.synthesis.people import KEYS, chain
from support import context

import reticent as dp
from reticent.core.contingency import Tabulator
from reticent.core.plan.codec import TAGS, to_json
from reticent.core.stages import value_from_bytes
from reticent.mbi import AIM, MST, Count, Fixed
from reticent.models import storing

ROWS = chain(500)
FORMATS = Path(__file__).parent / "formats"


@pytest.fixture
def opened(tmp_path):
    loss = dp.loss_of(10, 1e-5)
    return lambda **more: context(ROWS, None, loss, ledger=tmp_path / "a.db", dataset="a", **more)


def ask(private, algorithm=None):
    query = private.query(epsilon=2, delta=1e-6)
    return query.contingency_table(keys={"a": range(3)}, algorithm=algorithm or MST())


def test_a_repeat_after_a_restart_is_free_and_the_same(opened):
    first, private = ask(opened()).release(), opened()
    for again in (ask(private).release(), private.ledger.answer(first.entry)):
        assert (again.entry, again.guarantee) == (first.entry, first.guarantee)
        assert again.synthesize(seed=1).equals(first.synthesize(seed=1))
    assert private.current_privacy_loss() == first.cost
    assert "contingency table by MST of a, b, c, d" in str(private.ledger.history().rows())
    assert ask(private).release(fresh=True).entry > first.entry
    assert ask(private, MST(num_selections=1)).release().entry > first.entry
    assert private.current_privacy_loss() == dp.loss_of(6, 3e-6)


def test_an_interrupted_release_was_charged_first_and_is_finished_free(opened):
    def stop(what, done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ask(opened()).release(progress=stop)
    private = opened()
    assert private.current_privacy_loss() == dp.loss_of(2, 1e-6)
    assert ask(private).release().synthesize(3).height == 3
    assert private.current_privacy_loss() == dp.loss_of(2, 1e-6)


def test_a_release_that_was_begun_without_a_count_of_rows_is_finished_free(opened, monkeypatch):
    """Earlier versions took no such count, and went from the keys to the single columns."""

    def stop(what, done):
        if done > 0.9:
            raise KeyboardInterrupt

    def query():
        return opened().query(epsilon=2, delta=1e-6).contingency_table(bounds={"a": (0, 900)})

    with monkeypatch.context() as patch:
        patch.setattr(Tabulator, "size", lambda *_: None)
        with pytest.raises(KeyboardInterrupt):
            query().release(progress=stop)
    assert len(query().release().keys["a"]) == query()._plan.axes[0].size
    assert opened().current_privacy_loss() == dp.loss_of(2, 1e-6)


def test_placed_bins_are_stored_with_their_tilts(opened):
    query = opened().query(epsilon=1).select(pay=pl.col.a * 700.0 + pl.col.b * 90)
    table = query.contingency_table(bounds={"pay": (0, 1e5)}).release()
    assert any(table._axes[0].tilts)
    assert opened().ledger.answer(table.entry).synthesize(seed=1).equals(table.synthesize(seed=1))


def test_given_cuts_are_not_answered_by_bins_that_were_placed(opened):
    def released(**cuts):
        query = opened().query(epsilon=0.1).select("d")
        return query.contingency_table(bounds={"d": (0, 60)}, cuts=cuts).release()

    placed, cut = released(), released(d=range(60))
    assert len(placed.keys["d"]) < len(cut.keys["d"]) == 62
    assert (released().entry, released(d=range(60)).entry) == (placed.entry, cut.entry)
    assert len(opened().ledger.answer(cut.entry).keys["d"]) == 62
    assert opened().current_privacy_loss() == dp.loss_of(0.2)


def test_a_split_budget_and_partitions_are_honoured(opened):
    halves = context(ROWS, split_evenly_over=2)
    assert halves.query().contingency_table().release().cost == dp.loss_of(0.5, 5e-7)
    private = opened(partitions=dp.Partitions("d", [0, 1, 2, 3], most_per_person=1))
    for part in range(2):
        private.query(epsilon=7).filter(d=part).contingency_table(keys=KEYS).release()
    assert private.current_privacy_loss() == dp.loss_of(7)


def specimens():
    rows = ROWS.with_columns(
        text=pl.format("kind {}", "a"),
        level=pl.lit("low", pl.Enum(["low", "high"])),
        pay=pl.col.b * 2.5,
        day=pl.date(2024, pl.col.c + 1, 1),
    ).drop("a", "b", "c")
    query = context(rows, loss=dp.loss_of(rho=9, delta=1e-3)).query(rho=3, delta=1e-4)
    declared = {
        "keys": {"d": range(3)},
        "cuts": {"day": [dt.date(2024, 1, 15), dt.date(2024, 2, 15)]},
        "bounds": {"pay": (0, 5)},
    }
    algorithms = AIM(rounds=3), MST(), Fixed(queries=[Count(("text", "day"), weight=2)])
    return [query.contingency_table(algorithm=each, **declared) for each in algorithms]


@pytest.mark.parametrize("version", range(1, storing.FORMAT_VERSION + 1))
def test_a_stored_table_of_each_version_opens_and_answers_the_same_question(version):
    recorded = json.loads((FORMATS / f"{version}.json").read_text())
    for query, kept in zip(specimens(), recorded, strict=True):
        job = query._job()
        assert to_json(job.question, True, tags=job.tags | TAGS) == kept["plan"]
        axes, survey = storing.from_plain(value_from_bytes(bytes.fromhex(kept["answer"])))
        table = dp.mbi.ContingencyTable(axes, survey, query.cost, "", True, 1)
        assert {name: list(map(str, keys)) for name, keys in table.keys.items()} == kept["keys"]
        assert survey.total == pytest.approx(kept["total"])
        np.testing.assert_allclose(table.measurements()["std"], kept["std"])
        assert table.synthesize(5).dtypes == [pl.Int64, pl.String, pl.Enum, pl.Float64, pl.Date]


def test_a_newer_table_is_refused():
    with pytest.raises(dp.LedgerError, match="newer"):
        storing.from_plain({"contingency table": storing.FORMAT_VERSION + 1})
