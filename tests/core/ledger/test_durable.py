"""What lasts from one opening to the next."""

import datetime
import math

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import context

import reticent as dp
from reticent.postprocess.answers import ESTIMATOR
from reticent.postprocess.shown import Shown

DATA = pl.DataFrame({"id": range(600), "g": ["a", "b"] * 300, "x": [1.0, 2.0, math.nan] * 200})
CHANGED = DATA.with_columns(pl.col.x.replace(2.0, 2.5))
X = pl.col.x


@pytest.fixture
def opened(durable):
    def open_context(data=DATA, dataset="people", **options):
        return context(data, ledger=durable, dataset=dataset, **options)

    return open_context


def total(opened, epsilon=0.25, keys=("a", "b"), bounds=(0, 1000)):
    query = opened.query(epsilon=epsilon).group_by("g").agg(X.dp.sum(bounds))
    return query.with_keys({"g": keys})


def test_a_restart_remembers_the_budget_and_the_answer(opened, monkeypatch):
    first = total(opened(), 1).release()
    again = opened()
    assert again.remaining_privacy_loss() == dp.loss_of(0, 1e-6)
    monkeypatch.setattr(again._curator.engine, "read", None)
    repeat = total(again, 1, keys=("b", "a")).release()
    assert_frame_equal(repeat.intervals(), first.intervals())
    assert (repeat.entry, repeat.cost, repeat.guarantee) == (
        first.entry,
        first.cost,
        first.guarantee,
    )
    with pytest.raises(dp.BudgetExceededError):
        total(again, 1).release(fresh=True)


def test_any_other_question_is_charged(opened):
    people = opened()
    variants = [{}, {"epsilon": 0.1}, {"keys": ["a"]}, {"bounds": (0, 999)}]
    entries = [total(people, **{"epsilon": 0.05, **v}).release().entry for v in variants * 2]
    assert entries[:4] == entries[4:]
    assert people.current_privacy_loss() == dp.loss_of(0.25)

    def joined(label):
        rows = people.query(epsilon=0.1).join({"g": ["a"], "label": [label]}, "g")
        return rows.filter(label="p").select(dp.len()).release().entry

    assert joined("p") == joined("p") != joined("q")


def test_a_fresh_answer_is_paid_for_and_then_repeated(opened):
    people = opened()
    old, new = total(people).release(), total(people).release(fresh=True)
    assert old.entry < new.entry == total(people).release().entry
    assert people.current_privacy_loss() == dp.loss_of(0.5)
    assert_frame_equal(people.ledger.answer(old.entry).collect(), old.collect())


@pytest.mark.parametrize(
    "key",
    [
        X,
        X > 1,
        pl.col.g.cast(pl.Enum(["b", "a"])),
        pl.lit(datetime.date(2024, 2, 29)),
        pl.lit(datetime.datetime(2024, 1, 1, 12)).dt.replace_time_zone("Europe/Paris"),
        pl.lit(datetime.timedelta(days=1)),
        pl.lit(None),
    ],
    ids=str,
)
def test_storing_an_answer_loses_nothing(key):

    query = context(DATA).query(epsilon=1, delta=1e-6).group_by(k=key)
    bounded = X.dp.sum("auto"), X.dp.mean((0, 3)), X.dp.std((0, 3)), X.dp.median([1, 2])
    release = query.agg(dp.len(), *bounded).release()
    expected = release.intervals(), release.chosen
    release = release._with(Shown(ESTIMATOR.from_bytes(ESTIMATOR.to_bytes(release._shown.answer))))
    assert_frame_equal(release.intervals(), expected[0], check_exact=True)
    assert release.chosen == expected[1]


def test_an_interrupted_release_finishes_for_free_at_its_own_cost(opened, monkeypatch):
    def count(people, below):
        return people.query().filter(below > X).select(dp.len())

    broken = opened(split_geometrically=0.5)
    monkeypatch.setattr(broken._curator.engine, "read", None)
    with pytest.raises(TypeError):
        count(broken, 1).release()
    people = opened(split_geometrically=0.5)
    assert people.ledger.history()["status"][-1] == "no answer stored"
    assert count(people, 2).release().cost == dp.loss_of(0.25)
    assert count(people, 1).release().cost == count(people, 1).release().cost == dp.loss_of(0.5)
    assert people.current_privacy_loss() == dp.loss_of(0.75)


def test_a_retracted_answer_is_not_served(opened):
    people = opened()
    entry = total(people).release().entry
    people.ledger.retract(entry, "bad units")
    with pytest.raises(dp.LedgerError, match="retracted: bad units"):
        total(people).release()
    assert "RETRACTED: bad units" in people.ledger.answer(entry).guarantee
    assert total(people).release(fresh=True).entry == total(people).release().entry != entry


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"unit": dp.unit_of(contributions=2)}, "another privacy unit.*One person is 1 row"),
        ({"unit": dp.unit_of(identifier="id")}, "another privacy unit"),
        ({"margins": [dp.polars.Margin(["g"], invariant="keys")]}, "another privacy unit"),
        ({"partitions": dp.Partitions("g", ["a"], 1)}, "other partitions"),
        ({"loss": dp.loss_of(2, 1e-6)}, "has a total of epsilon=1, delta=1e-06"),
        ({"data": CHANGED}, "the rows have changed"),
        ({"data": DATA.head(599)}, "the rows have changed"),
        ({"data": DATA.with_columns(pl.col.id.reverse())}, "the rows have changed"),
        ({"data": DATA.cast({"id": float})}, '"id" was int, and is float'),
        ({"dataset": "again"}, 'already belongs to the dataset "people"'),
        ({"dataset": "again", "data": DATA.reverse().rename({"x": "a"})}, "already belongs"),
        ({"dataset": "again", "data": CHANGED, "create": False}, "does not exist, and it should"),
        ({"snapshot": "later"}, 'no snapshot "later"'),
        ({"label": "huge"}, "it has no label"),
        ({"loss": dp.testing.unlimited()}, "durable ledger refuses"),
        ({"dataset": None}, "under a name"),
    ],
)
def test_opening_on_other_terms_is_refused(opened, options, words):
    before = opened().ledger.verify()
    with pytest.raises(dp.ReticentError, match=words):
        opened(**options)
    assert opened().ledger.verify() == before


def test_the_same_rows_are_the_same_snapshot_in_any_form(opened, tmp_path):
    entry = total(opened()).release().entry
    DATA.reverse().select("x", "g", "id").write_parquet(tmp_path / "renamed.parquet")
    for data in (dp.scan(tmp_path / "renamed.parquet"), DATA.cast({"id": pl.Int16}).to_arrow()):
        assert total(opened(data)).release().entry == entry


def test_snapshots_share_one_budget(opened, durable):
    first = total(opened(snapshot="may"), 0.5).release()
    ledger = dp.Ledger(durable, "people")
    assert ledger.register_snapshot(CHANGED) == "2"
    with pytest.raises(dp.LedgerError, match='already the snapshot "may"'):
        ledger.register_snapshot(DATA, "june")
    with pytest.raises(dp.LedgerError, match='snapshot="may"'):
        opened()
    assert total(opened(CHANGED), 0.5).release().entry != first.entry
    assert total(opened(snapshot="may"), 0.5).release().entry == first.entry
    assert (ledger.snapshots, ledger.remaining.epsilon) == (["may", "2"], 0)

    assert ledger.verify(CHANGED) == ledger.verify(DATA, snapshot="may")
    with pytest.raises(dp.LedgerError, match="the rows have changed"):
        ledger.verify(DATA.head(5))


def test_a_label_stands_in_for_reading_the_data(opened, monkeypatch):
    monkeypatch.setattr("reticent.engines.terms.digest_of", None)
    entry = total(opened(label="export 7")).release().entry
    assert total(opened(label="export 7")).release().entry == entry
    with pytest.raises(dp.LedgerError, match='its label is "export 7"'):
        opened(label="export 8")


def test_the_digest_stays_in_the_ledger(opened):
    people = opened()
    release = total(people).release()
    with people._curator.account.book() as book:
        snapshot = book.event(2)
    ledger = people.ledger
    shown = repr([ledger.history().rows(), ledger.verify(), ledger, people, release])
    assert not any(secret in shown for secret in (snapshot["digest"], *snapshot["bare_digests"]))


def test_seeded_noise_is_refused(opened):
    people = opened()
    with dp.testing.seeded(0), pytest.raises(dp.ReticentError, match="durable ledger refuses"):
        total(people).release()
    assert people.current_privacy_loss() == dp.loss_of(0)


def test_verify_fails_when_tracking_is_off():
    with pytest.raises(dp.LedgerError, match="Tracking is off"):
        context(DATA).ledger.verify()


def test_a_session_shares_the_dataset(opened, durable):
    def session():
        budget = dp.ApproxDPBudget(1, 1e-6)
        return dp.Session.from_dataframe(budget, "t", DATA, ledger=durable, dataset="people")

    total(opened()).release()
    tenth, query = dp.PureDPBudget(0.1), dp.QueryBuilder("t").sum("x", 0, 1000)
    assert_frame_equal(session().evaluate(query, tenth), session().evaluate(query, tenth))
    assert session().ledger.spent == dp.loss_of(0.35)

    mapped = dp.QueryBuilder("t").map(lambda row: {"y": 1}, {"y": "INTEGER"}).count()
    for _ in range(2):
        session().evaluate(mapped, tenth)
    assert session().ledger.spent == dp.loss_of(0.55)

    parent = session()
    child = parent.partition_and_create("t", tenth, "g", {"a": "a", "b": "b"})["a"]
    assert session().ledger.spent == dp.loss_of(0.65)
    with dp.testing.seeded(0), pytest.raises(dp.ReticentError, match="durable ledger refuses"):
        child.evaluate(dp.QueryBuilder("a").count(), tenth)
    parent.ledger.freeze("incident")
    with pytest.raises(dp.LedgerError, match="frozen"):
        child.evaluate(dp.QueryBuilder("a").count(), tenth)


def test_a_funded_session_cannot_raise_its_own_total():
    session = dp.Session.from_dataframe(dp.PureDPBudget(1), "t", DATA)
    child = session.partition_and_create("t", dp.PureDPBudget(0.1), "g", {"a": "a"})["a"]
    with pytest.raises(dp.ReticentError, match="cannot grow"):
        child.ledger.raise_total(dp.loss_of(99), "more")


def test_a_file_rewritten_after_opening_is_not_the_snapshot(opened, tmp_path):
    path = tmp_path / "people.parquet"
    DATA.write_parquet(path)
    watched, held = (
        opened(read(path), loss=dp.loss_of(1e9)) for read in (dp.scan, pl.scan_parquet)
    )
    DATA.head(7).write_parquet(path)
    with pytest.raises(dp.LedgerError, match="has changed since it was opened"):
        watched.query(epsilon=1e6).select(dp.len()).release()
    assert watched.current_privacy_loss() == dp.loss_of(0)
    assert held.query(epsilon=1e6).select(dp.len()).release().collect().item() == 600


def test_a_label_does_not_give_a_second_budget(opened):
    opened(label="export 7")
    with pytest.raises(dp.LedgerError, match="already belongs"):
        opened(label="export 7", dataset="again")


def test_plans_are_told_apart_by_meaning(durable):
    def session(name, data):
        budget, change = dp.PureDPBudget(1), dp.AddRowsWithID("id")
        return dp.Session.from_dataframe(budget, name, data, change, ledger=durable, dataset="d")

    def charges(session, rows):
        session.evaluate(rows.enforce(dp.MaxRowsPerID(1)).count(), dp.PureDPBudget(0.1))
        return session.ledger.spent.epsilon * 10

    first, second = session("t", DATA), session("u", DATA.select("x", "g", "id"))
    assert charges(first, dp.QueryBuilder("t").rename({"x": "y"}).filter("id IN (1, 2)")) == 1
    assert charges(second, dp.QueryBuilder("u").rename({"x": "y"}).filter("id IN (2, 1, 2)")) == 1
    for view in "vw":
        first.create_view(dp.QueryBuilder("t").enforce(dp.MaxRowsPerID(1)), view, cache=True)
    assert [charges(first, dp.QueryBuilder("v").join_private(view)) for view in "vw"] == [2, 3]
