"""A release that is interrupted, or raced, is still one run of its stages."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction

import duckdb
import polars as pl
import pytest
from core.ledger.conftest import POSTGRES, locator
from core.ledger.shorthand import column, is_postgres, run_sql
from core.ledger.specimen import KEYS, SECOND
from polars.testing import assert_frame_equal
from support import context, funded

import reticent as dp
from reticent.core import release as releasing
from reticent.core.accounting.gaussian import ExactShare
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.jobs import TableJob
from reticent.core.ledger.account import MEASUREMENTS, Account, Request
from reticent.core.meter import Meter
from reticent.core.plan.statistics import Stat
from reticent.core.stages import Stages, unpack
from reticent.postprocess.answers import ESTIMATOR

pytestmark = pytest.mark.thorough

X = pl.col.x
ROWS = SECOND.with_columns(id=pl.int_range(pl.len()))
PERSON = dp.unit_of(identifier="id")
LOSSES = {"epsilon": {"epsilon": 8, "delta": 1e-6}, "rho": {"rho": 8, "delta": 1e-6}}


@pytest.fixture(params=["sqlite", POSTGRES])
def durable(request, tmp_path):
    return locator(request, tmp_path)()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.db"


def opened(location, data=ROWS, unit=None, total=None, **options):
    total = dp.loss_of(**total or {"epsilon": 1000, "delta": 0.1})
    return context(data, unit, total, ledger=location, dataset="p", label="a", **options)


class Interruption(BaseException):
    pass


def names_a_step(output):
    """A contingency table stores the public name of each step before it draws."""
    value = unpack(output)
    return isinstance(value, str) and value.startswith(("keys of ", "marginal ", "one of "))


@contextmanager
def interrupted(after):
    """The release stops as soon as that many of its stages are durable."""
    store, stored = Account.store_stage, []

    def stopping(*arguments):
        if not names_a_step(output := store(*arguments)):
            stored.append(output)
        if len(stored) == after:
            raise Interruption
        return output

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Account, "store_stage", stopping)
        with pytest.raises(Interruption):
            yield stored


@contextmanager
def watched():
    """Each stage's name, output, and whether noise was paid for during it."""
    keep, seen, payments = Stages.keep, [], []

    def keeping(self, name, *arguments, **options):
        before = len(payments)
        output = keep(self, name, *arguments, **options)
        if self.curator and name != "step":
            seen.append((name, output, len(payments) > before))
        return output

    def counted(pay):
        return lambda *arguments: payments.append(pay) or pay(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stages, "keep", keeping)
        for name in ("pay", "pay_to_select"):
            patch.setattr(Meter, name, counted(getattr(Meter, name)))
        yield seen


def outputs(location):
    query = f"SELECT output FROM reticent_stages WHERE stage != '{MEASUREMENTS}'"
    return [output for output in column(location, query) if not names_a_step(output)]


def resumed(location, build, after, **options):
    """Stop a release, and finish it in another context. Gives it, and what `watched` saw."""
    first = opened(location, **options)
    with interrupted(after) as stored:
        build(first).release()
    spent = first.ledger.spent
    with watched() as seen:
        release = build(opened(location, **options)).release()
    assert [drawn for _, _, drawn in seen] == [False] * after + [True] * (len(seen) - after)
    assert set(stored) <= set(outputs(location))
    assert len(outputs(location)) == len(seen)
    assert first.ledger.spent == spent
    assert first.ledger.history()["action"].to_list().count("charge") == 1
    first.ledger.verify()
    return release, seen


def keys_and_bounds(people, **loss):
    query = people.query(**loss or LOSSES["epsilon"]).group_by("text")
    return query.agg(dp.len(), X.dp.sum("auto"), pl.col.wave.dp.mean("auto"))


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("after", [1, 2, 3])
def test_keys_and_bounds_are_drawn_once(durable, loss, after):
    release, seen = resumed(durable, lambda c: keys_and_bounds(c, **loss), after, total=loss)
    assert [name for name, _, _ in seen] == ["keys", "bounds", "bounds"]
    (_, sizes), *bounds = (output for _, output, _ in seen)
    assert release.collect()["len"].to_list() == sizes.vectors[0].tolist()
    assert [each["bounds"] for each in release.chosen.values()] == bounds


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_weighted_keys_and_a_norm_are_drawn_once(durable, loss):
    def build(people):
        query = people.query(**loss).truncate_num_groups(4, by=["text"]).clip_per_person()
        return query.group_by("text").agg(X.dp.sum())

    release, seen = resumed(durable, build, 2, unit=PERSON, total=loss)
    assert [name for name, _, _ in seen] == ["keys", "norm"]
    assert release.chosen == {"x": {"norm": seen[1][1]}}


def test_stages_under_the_exact_gaussian_curve_are_debited_again(path):
    def build(people):
        sums = [(X + n).dp.sum("auto").alias(str(n)) for n in range(12)]
        return people.query(epsilon=2, delta=1e-6).group_by("text").agg(dp.len(), *sums)

    _, seen = resumed(path, build, 5)
    assert seen[0][1][1].draw.family == "Gaussian"


def test_a_share_of_a_split_budget_is_finished_after_later_shares(path):
    def build(people):
        return people.query().group_by("text").agg(dp.len(), X.dp.sum("auto"))

    people = opened(path, total={"epsilon": 16, "delta": 1e-4}, split_by_weights=[3, 1])
    with interrupted(2):
        build(people).release()
    people.query().select(dp.len()).release()
    spent = people.ledger.spent
    with watched() as seen:
        build(people).release()
    assert [drawn for _, _, drawn in seen] == [False, False]
    assert people.ledger.spent == spent


def test_queries_that_share_a_charge_have_their_own_stages(path):
    people, half = opened(path, total={"rho": 2}), dp.loss_of(rho=1)
    job = TableJob(people.query(half).select(X.dp.sum("auto"))._aggregate, half, "q", ESTIMATOR)
    with interrupted(1):
        releasing.release(people._curator, [job, job], together=dp.loss_of(rho=2))
    with watched() as seen:
        releasing.release(people._curator, [job, job], together=dp.loss_of(rho=2))
    assert [drawn for _, _, drawn in seen] == [False, True]


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("after", [1, 3, 5, 6])
def test_a_contingency_table_goes_on_from_where_it_stopped(durable, loss, after):
    def build(people):
        query = people.query(**loss).select("text", "flag", "level")
        return query.contingency_table(algorithm=dp.mbi.MST())

    _, seen = resumed(durable, build, after, total=loss)
    kinds = [name.split()[0] for name, _, _ in seen]
    assert kinds[:7] == ["keys", *["marginal"] * 4, "one", "marginal"]


ODD_KEYS = {
    "text": pl.Series(["", "\0\n\U0001f600"]),
    "category": pl.Series(["b", "a"], dtype=pl.Categorical),
    "whole": pl.Series([-(2**63), 2**63 - 1]),
    "small": pl.Series([255, None], dtype=pl.UInt8),
    "real": pl.Series([-0.0, -math.inf]),
    "single": pl.Series([0.1, None], dtype=pl.Float32),
    "day": pl.Series([-719_162, 2_932_896]).cast(pl.Date),
    "time": pl.Series([-1, 2**55]).cast(pl.Datetime("us", "Asia/Kathmandu")),
    "span": pl.Series([-(2**62), 1]).cast(pl.Duration("us")),
}


@pytest.mark.parametrize("keys", [KEYS, ODD_KEYS], ids=["plain", "odd"])
@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_private_keys_of_every_type_survive(path, keys, engine):
    data = pl.concat([pl.DataFrame(keys)] * 300).with_columns(x=1)
    if engine == "duckdb":
        data = duckdb.connect().from_arrow(data.drop("nothing", strict=False).to_arrow())
    names = [name for name in data.columns if name != "x"]

    def build(people):
        return people.query(epsilon=500, delta=1e-6).group_by(names).agg(X.dp.sum((0, 1)))

    found = resumed(path, build, 1, data=data)[0].collect()
    assert_frame_equal(found, build(context(data, loss=dp.loss_of(500, 1e-6))).release().collect())
    assert found["x"].to_list() == [300, 300]


def test_no_keys_at_all_are_a_stage_too(path):
    release, _ = resumed(path, keys_and_bounds, 1, data=ROWS.clear())
    assert release.collect().dtypes == [pl.String, pl.Int64, pl.Float64, pl.Float64]
    assert release.collect().is_empty()


def test_a_stage_is_reused_only_in_the_same_place(durable):
    curator = opened(durable)._curator
    entry, other = (curator.account.charge(Request(dp.loss_of(1), "q"))[0].entry for _ in "12")
    half = PrivacyLoss("rho", Fraction(1, 2))

    def kept(value, share=half, name="second", earlier=0, entry=entry, job="0"):
        stages = Stages(funded(dp.testing.unlimited()), curator, entry, job)
        stages.keep("first", half, lambda: earlier)
        return stages.keep(name, share, lambda: value)

    assert [kept("old"), kept("new")] == ["old", "old"]
    for number, difference in enumerate(
        [
            {"share": PrivacyLoss("rho", Fraction(1, 3))},
            {"share": PrivacyLoss("rho", half.amount, Fraction(1, 10))},
            {"share": PrivacyLoss("epsilon", half.amount)},
            {"share": ExactShare("rho", half.amount)},
            {"name": "third"},
            {"entry": other},
            {"job": "1"},
        ]
    ):
        assert [kept(number, **difference), kept("new", **difference)] == [number, number]

    # An earlier output can differ where it was not stored, as in a ledger of format 1.
    with pytest.MonkeyPatch.context() as patch:
        stage, store = Account.stage, Account.store_stage
        finds = iter([lambda *_: None, stage] * 2)
        stores = iter([lambda *x: x[-1], lambda *x: x[-1], store])
        patch.setattr(Account, "stage", lambda *x: next(finds)(*x))
        patch.setattr(Account, "store_stage", lambda *x: next(stores)(*x))
        assert [kept("new", earlier=0), kept("new", earlier=1)] == ["old", "new"]


def test_a_reused_stage_is_debited(path):
    curator, whole = opened(path)._curator, dp.loss_of(1)
    entry = curator.account.charge(Request(whole, "q"))[0].entry
    Stages(funded(whole), curator, entry).keep("only", whole, lambda: 1)
    again = Stages(funded(whole), curator, entry)
    assert again.keep("only", whole, lambda: 2) == 1
    assert again.meter.left == dp.loss_of(0)


def test_a_fresh_release_draws_every_stage_again(path):
    query = keys_and_bounds(opened(path))
    query.release()
    with watched() as seen:
        query.release(fresh=True)
    assert [drawn for _, _, drawn in seen] == [True] * 3


def test_threads_that_both_draw_every_stage_go_on_from_the_first(durable, monkeypatch):
    queries = [keys_and_bounds(opened(durable), epsilon=1, delta=1e-6) for _ in "12"]
    store, both, kept = Account.store_stage, threading.Barrier(2, timeout=30), {}

    def in_step(self, entry, key, output):
        both.wait()
        kept.setdefault(self, []).append(store(self, entry, key, output))
        return kept[self][-1]

    monkeypatch.setattr(Account, "store_stage", in_step)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda query: query.release(), queries)
    assert_frame_equal(first.intervals(), second.intervals(), check_exact=True)
    ours, theirs = kept.values()
    assert ours == theirs
    assert sorted(ours) == sorted(column(durable, "SELECT output FROM reticent_stages"))
    assert dp.Ledger(durable, "p").spent == dp.loss_of(1, 1e-6)
    assert_measurements_give_the_answer(opened(durable), first.entry)


@pytest.mark.parametrize(
    "build",
    [
        keys_and_bounds,
        lambda c: c.query(epsilon=1).select(X.dp.sum("auto")),
        lambda c: c.query(epsilon=1, delta=1e-6).select("text", "flag").contingency_table(),
        lambda c: c.query(epsilon=1).select("flag", "level").contingency_table(),
    ],
    ids=["keys", "bounds", "categories", "marginals"],
)
def test_a_source_that_changes_after_the_charge_stores_nothing(path, tmp_path, monkeypatch, build):
    source, charge = tmp_path / "rows.parquet", Account.charge
    ROWS.write_parquet(source)
    people = opened(path, dp.scan(source))

    def then_change(*arguments):
        os.utime(source, (0, 0))
        return charge(*arguments)

    monkeypatch.setattr(Account, "charge", then_change)
    with pytest.raises(dp.LedgerError, match="has changed"):
        build(people).release()
    assert people.ledger.history()["status"][-1] == "no answer stored"
    assert all(map(names_a_step, column(path, "SELECT output FROM reticent_stages")))


def test_a_freeze_stops_a_release_between_stages(path, monkeypatch):
    people, store = opened(path), Account.store_stage

    def then_freeze(*arguments):
        output = store(*arguments)
        people.ledger.freeze("an incident")
        return output

    monkeypatch.setattr(Account, "store_stage", then_freeze)
    with pytest.raises(dp.LedgerError, match="frozen"):
        keys_and_bounds(people).release()
    assert len(outputs(path)) == 1


def test_a_plan_with_a_function_keeps_no_stage(path):
    budget = dp.ApproxDPBudget(8, 1e-6)
    session = dp.Session.from_dataframe(budget, "p", ROWS.select("x"), ledger=path, dataset="p")
    query = dp.QueryBuilder("p").map(lambda row: {"y": "a"}, {"y": dp.ColumnType.VARCHAR})
    assert len(session.evaluate(query.groupby(["y"]).count(), budget)) == 1
    assert outputs(path) == []


def unguard(location):
    trigger = "append_only ON reticent_stages"
    run_sql(
        location,
        f"DROP TRIGGER {trigger if is_postgres(location) else 'reticent_stages_no_update'}",
    )


@pytest.mark.parametrize("change", ["output = 'forged'", "checksum = 'forged'"])
def test_a_changed_stage_is_damage(durable, change):
    people = opened(durable)
    with interrupted(1):
        keys_and_bounds(people).release()
    unguard(durable)
    run_sql(durable, f"UPDATE reticent_stages SET {change}")
    for use in (keys_and_bounds(people).release, people.ledger.verify):
        with pytest.raises(dp.LedgerError, match="damaged: a stage of entry 3"):
            use()


def test_a_stage_of_another_dataset_is_damage(durable):
    ours = opened(durable)
    theirs = context(ROWS, loss=dp.loss_of(8, 1e-6), ledger=durable, dataset="q", label="b")
    with interrupted(1):
        keys_and_bounds(theirs).release()
    unguard(durable)
    run_sql(durable, "UPDATE reticent_stages SET dataset = 'p'")
    for use in (keys_and_bounds(ours).release, ours.ledger.verify):
        with pytest.raises(dp.LedgerError, match="damaged: a stage of entry 3"):
            use()


def assert_measurements_give_the_answer(people, entry):
    """Gives the kinds of statistic that were measured."""
    with people._curator.account.book() as book:
        tables, stored = unpack(book.stage(entry, MEASUREMENTS)), book.answer(entry)
    (table,) = tables
    assert ESTIMATOR.to_bytes(ESTIMATOR.answer(table)) == stored
    return {each.kind for found in table.measurements for each in found.statistics}


def every_statistic(bounds):
    wave = pl.col.wave.dp
    menu = [dp.len(), wave.count(), wave.null_count(), wave.n_unique(), wave.sum(bounds)]
    menu += [X.dp.sum(bounds), X.dp.mean(bounds), X.dp.var(bounds), X.dp.std("auto")]
    menu += [X.dp.median(bounds=bounds), wave.quantile(0.9, list(bounds))]
    menu += [(X + 1).dp.quantile(rank, bounds=bounds) for rank in (0.1, 0.3, 0.5, 0.7, 0.9)]
    menu += [dp.cov("x", "wave", [bounds, bounds]), dp.corr("x", "wave", [bounds, bounds])]
    weights = {"weights": "wave", "weight_bounds": (0, bounds[1])}
    menu += [X.dp.mean(bounds, **weights), X.dp.median(bounds=bounds, **weights)]
    menu += [dp.ratio("x", "wave", [bounds, (0, bounds[1])]), dp.len(**weights)]
    return [each.alias(str(i)) for i, each in enumerate(menu)]


@pytest.mark.parametrize("measure", ["epsilon", "rho"])
def test_the_measurements_of_every_statistic_give_its_answer_again(path, measure):
    loss = LOSSES[measure]
    total = {measure: 100, "delta": 0.1}
    people, kinds = opened(path, unit=PERSON, total=total), set()
    rows, clipped = people.query(**loss).truncate_per_group(2), people.query(**loss)
    sums = dp.len(), X.dp.sum(), pl.col.wave.dp.mean((0, 2))
    for query in [
        rows.select(every_statistic((0, 4))),
        rows.group_by("text", "zoned").agg(every_statistic((0, 4))),
        clipped.clip_per_person().group_by("flag").agg(sums),
    ]:
        kinds |= assert_measurements_give_the_answer(people, query.release().entry)

    other = path.with_name("session.db")
    session = dp.Session.from_dataframe(dp.PureDPBudget(1), "p", ROWS, ledger=other, dataset="p")
    session.evaluate(dp.QueryBuilder("p").get_bounds("x"), dp.PureDPBudget(1))
    kinds |= assert_measurements_give_the_answer(session, 3)
    assert kinds == set(Stat)


@pytest.mark.parametrize(
    "loss", [{"epsilon": 1e-20}, {"rho": 1e-20}, {"epsilon": 1e9}], ids=["tiny", "rho", "huge"]
)
@pytest.mark.parametrize("bounds", [(0, 4), (10**15, 10**15 + 1), (-1e15, 1e15), (-1e90, 1e90)])
def test_extreme_budgets_and_bounds_are_stored(path, loss, bounds):
    people = opened(path, total={**loss, "delta": 1e-6})
    query = people.query(**loss, delta=1e-6)
    query = query.group_by("text").agg if bounds == (0, 4) else query.select
    release = query(every_statistic(bounds)).release()
    assert_measurements_give_the_answer(people, release.entry)
    assert_frame_equal(people.ledger.answer(release.entry).intervals(), release.intervals())


def test_measurements_are_read_back_however_many_their_candidates(path, monkeypatch):
    monkeypatch.setattr("reticent.core.plan.codec.MOST_CHARACTERS", 1000)
    people = opened(path)
    entry = people.query(epsilon=1).select(X.dp.median(range(100))).release().entry
    assert_measurements_give_the_answer(people, entry)


def test_a_chain_stores_keys_with_half_a_surrogate_pair(durable):
    texts = ["\ud800", "a\udfff", "\ud83d\ude00", "\U0001f600"]
    people = context(texts * 200, loss=dp.loss_of(1, 1e-6), ledger=durable, dataset="p")
    query = people.query(epsilon=1, delta=1e-6).count_by().laplace_threshold(threshold=30)
    first = query.release()
    assert sorted(first) == sorted(texts)
    assert query.release() == first


@pytest.mark.parametrize("step", ["count", "histogram"])
def test_a_chain_stores_integers_of_any_size(path, step):
    people = context([1, 2], loss=dp.loss_of(1), ledger=path, dataset="p")
    query = people.query(epsilon=1e-30)
    query = (query.count() if step == "count" else query.count_by_categories([1, 2])).laplace()
    first = query.release()
    numbers = [first] if step == "count" else first
    assert all(type(each) is int and abs(each) > 2**62 for each in numbers)
    assert query.release() == first


def test_a_name_with_half_a_surrogate_pair_is_stored(path):
    people = opened(path)
    job = TableJob(
        people.query(epsilon=1).select(dp.len().alias("\ud800"))._aggregate,
        dp.loss_of(1),
        "q",
        ESTIMATOR,
    )
    (receipt,) = releasing.release(people._curator, [job])
    assert list(receipt.answer.estimates) == ["\ud800"]
    assert_measurements_give_the_answer(people, receipt.entry)
