"""Running totals: their values, their error, their charges, and neighbours against their noise."""

import math
from datetime import date, timedelta
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from polars import col
from polars.testing import assert_frame_equal

import reticent as dp
from reticent.auditing.catalogue.periods import period_cases
from reticent.core import running
from reticent.core.release import release

pytestmark = pytest.mark.thorough

FIRST = date(2023, 1, 1)
ROW = dp.unit_of(contributions=1)
DAILY = dp.unit_of(identifier="user", per="day")


def visits(days, groups=2):
    rows = pl.DataFrame({"t": range(days)}).join(pl.DataFrame({"user": range(groups)}), how="cross")
    return rows.with_columns(day=FIRST + pl.duration(days=col.t), g=col.user, x=col.t % 3 - 0.75)


def daily(days, ledger=None, unit=DAILY, loss=None, **partitions):
    where = {"ledger": ledger / "l.db", "dataset": "d"} if ledger else {}
    periods = dp.Partitions("day", every="day", **partitions)
    return dp.Context.compositor(
        visits(days), unit, loss or dp.loss_of(rho=1), partitions=periods, **where
    )


def total(context, horizon=5, **budget):
    query = context.query(**budget)
    query = (
        query.truncate_per_group(1)
        if context._curator.catalog[next(iter(context._curator.catalog))].unit.identifier
        else query
    )
    return query.select(dp.len(), col.x.dp.sum((-1, 2))).running_total(by="day", horizon=horizon)


@pytest.mark.parametrize("loss", [dp.loss_of(rho=1e20), dp.loss_of(epsilon=1e15)])
def test_with_next_to_no_noise_they_are_the_sums_so_far(loss):
    rows = visits(40).filter(col.t != 7)
    query = dp.Context.compositor(rows, ROW, loss).query(loss).group_by("g")
    query = query.agg(dp.len(), col.x.dp.sum((-1, 2))).with_keys({"g": [1, 0]})
    found = query.running_total(by="day", horizon=30, start=FIRST + timedelta(2)).release()
    expected = (
        visits(32)
        .filter(col.t >= 2)
        .select(
            "day",
            "g",
            len=(col.t != 7).cast(int).cum_sum().over("g"),
            x=(col.x * (col.t != 7)).cum_sum().over("g"),
        )
    )
    assert_frame_equal(found.collect(), expected, abs_tol=1e-6)


def test_sql_with_listed_periods():
    context = dp.Context.compositor(visits(4), ROW, dp.testing.unlimited())
    query = context.sql("SELECT t, COUNT(*) AS n FROM data GROUP BY t USING KEYS [3, 1, 2]")
    assert query.running_total(by="t", horizon=3).release().collect().rows() == [
        (1, 2),
        (2, 4),
        (3, 6),
    ]
    with pytest.raises(dp.ReticentError, match="lengthen the horizon"):
        query.running_total(by="t", horizon=2).release()


@pytest.mark.parametrize("loss", [dp.loss_of(rho=0.5), dp.loss_of(epsilon=1, delta=1e-6)])
def test_a_year_has_under_a_quarter_of_the_error_of_adding_up_and_its_intervals_cover(loss):
    groups = 150
    context = dp.Context.compositor(visits(365, groups), ROW, loss)
    query = (
        context.query(loss).group_by("g").agg(dp.len(signed=True)).with_keys({"g": range(groups)})
    )
    with dp.testing.seeded(2):
        found = query.running_total(by="t", horizon=365, start=0).release().intervals()
    truth, errors = found["t"] + 1, found["len"] - found["t"] - 1
    # The deviation of one count with Gaussian noise at this loss.
    least = 1 if loss.measure == "rho" else 4.22
    assert (errors**2).mean() ** 0.5 < 0.25 * least * math.sqrt(366 / 2)
    assert 0.935 < ((found["len_low"] <= truth) & (truth <= found["len_high"])).mean() < 0.985
    assert context.current_privacy_loss() == loss


@pytest.mark.parametrize(
    ("unit", "partitions", "costs"),
    [
        (DAILY, {}, [0.5] * 5),
        (ROW, {}, [0] * 5),
        (dp.unit_of(identifier="user"), {"most_per_person": 2}, [0] * 5),
    ],
)
def test_published_totals_never_change_and_are_charged_once(tmp_path, unit, partitions, costs):
    earlier = total(daily(2, tmp_path, unit, **partitions), rho=0.5).release().intervals()
    for days in 3, 7:
        dp.Ledger(tmp_path / "l.db", "d").append(visits(days))
        context = daily(days, tmp_path, unit, **partitions)
        release = total(context, rho=0.5).release()
        assert_frame_equal(release.intervals()[: earlier.height], earlier, check_exact=True)
        earlier = release.intervals()
    assert earlier.height == 5
    assert any("horizon ended" in note for note in release.notes)
    assert context.ledger.budget()["rho_spent"].to_list() == [0.5, 0.5 - costs[0], *costs, 0, 0]
    with pytest.raises(dp.ReticentError, match="never changes"):
        total(context, rho=0.5).release(fresh=True)
    context.ledger.verify()


def test_no_period_is_drawn_before_those_that_pay_for_its_rows(tmp_path):
    context = daily(3, tmp_path)
    steps = total(context, rho=0.25)._jobs
    for step in steps[1:]:
        with pytest.raises(dp.LedgerError, match="skips no period"):
            release(context._curator, [step])


def test_a_correction_changes_no_published_total(tmp_path):
    before = total(daily(2, tmp_path), rho=0.5).release().collect()
    rows = visits(3).filter((col.t > 0) | (col.user > 0))
    (ledger := dp.Ledger(tmp_path / "l.db", "d")).correct(rows, FIRST, "a test user")
    ledger.append(rows)
    context = dp.Context.compositor(
        rows,
        DAILY,
        dp.loss_of(rho=1),
        partitions=dp.Partitions("day", every="day"),
        ledger=tmp_path / "l.db",
        dataset="d",
    )
    after = total(context, rho=0.5).release()
    assert_frame_equal(after.collect()[:2], before)
    assert any("2023-01-01 was corrected" in note for note in after.notes)


def test_a_person_who_is_protected_across_periods_needs_a_limit_across_them():
    person = dp.unit_of(identifier="user")
    with pytest.raises(dp.ReticentError, match="across all its periods"):
        total(daily(2, unit=person), rho=1)
    query = dp.Context.compositor(visits(2), person, dp.loss_of(rho=1)).query(rho=1)
    query = query.truncate_per_group(1, by="day").select(dp.len())
    with pytest.raises(dp.ReticentError, match="across all its periods"):
        query.running_total(by="day", horizon=9, start=FIRST)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("SELECT AVG(x, 0, 1) FROM data", "running mean"),
        ("SELECT g, COUNT(*) FROM data GROUP BY g", "List their keys"),
        ("SELECT 2 * COUNT(*) FROM data", "plain counts"),
        ("SELECT COUNT(*) AS n FROM data HAVING n > 5", "plain counts"),
    ],
)
def test_what_has_no_running_total_is_refused(text, words):
    context = dp.Context.compositor(visits(2), ROW, dp.loss_of(rho=1))
    with pytest.raises(dp.ReticentError, match=words):
        context.sql(text, rho=1).running_total(by="t", horizon=5, start=0)


@pytest.mark.parametrize("unit", [{"contributions": 3}, {"changes": 2}])
@pytest.mark.parametrize("loss", [dp.loss_of(rho=1), dp.loss_of(epsilon=1)])
def test_neighbours_move_the_stream_no_further_than_its_noise_hides(unit, loss):
    random, horizon, most = np.random.default_rng(0), 6, Fraction(0)

    def stream(rows):
        table = pl.DataFrame(rows, {"t": int, "g": bool, "x": float}, orient="row")
        context = dp.Context.compositor(table, dp.unit_of(**unit), loss)
        query = context.query(loss).group_by("g").agg(col.x.dp.sum((-3, 2)))
        (job,) = (found := query.running_total(by="t", horizon=horizon, start=0))._jobs
        by_period = context.query(loss).group_by("t", "g").agg(col.x.dp.sum((-3, 2)))
        keyed = by_period.with_keys({"t": range(horizon)})._statistics
        (exact,) = found._design.exact(context._curator, running.shape_of(context._curator, keyed))
        weights, x = found._design.coefficients, exact.astype(object).reshape(horizon, -1)
        mixed = [sum(weights[t - s] * x[s] for s in range(t + 1)) for t in range(job.horizon)]
        return np.concatenate(mixed), found._design.tallies[0].noise.distance

    def rows(count):
        return [
            (int(random.integers(3)), bool(random.integers(2)), random.choice([-9.0, 9.0]))
            for _ in range(count)
        ]

    pairs = [(rows(unit.get("changes", 0)), rows(max(unit.values()))) for _ in range(8)]
    extreme = [(0, True, 9.0)] * unit.get("changes", 0), [(0, True, -9.0)] * max(unit.values())
    for first, second in [*pairs, extreme]:
        (a, claimed), (b, _) = stream(first), stream(second)
        most = max(most, Fraction(sum(abs(a - b) ** (2 if loss.measure == "rho" else 1))) / claimed)
    assert (1 if "contributions" in unit else 0.6) <= most <= 1


def test_the_audit_sees_a_person_whose_other_days_are_not_allowed_for(monkeypatch):
    (case,) = (x for x in period_cases() if "first value" in x.name and "rho" in x.name)
    assert dp.replay(case.mechanism, case.neighbours, case.claim, seed=0).passed
    monkeypatch.setattr("reticent.core.stability.rules._shares_rows", lambda *_: False)
    assert not dp.replay(case.mechanism, case.neighbours, case.claim, seed=0).passed


def test_the_coefficients_are_those_of_stored_streams():
    found = running.coefficients(365, True)
    assert (found[:5], found[-1]) == ((65536, 32768, 24576, 20480, 17920), 1937)


def test_a_row_that_a_correction_moves_to_a_later_period_is_paid_for_again(tmp_path):
    def asked(days, moved_to=0):
        rows = visits(days)
        mover = visits(moved_to + 1).tail(1).with_columns(user=pl.lit(9, int))
        rows = pl.concat([rows, mover])
        context = dp.Context.compositor(
            rows,
            ROW,
            dp.loss_of(rho=1),
            partitions=dp.Partitions("day", every="day"),
            ledger=tmp_path / "l.db",
            dataset="d",
        )
        return rows, total(context, horizon=9, rho=0.4)

    before, ledger = asked(2)[1].release(), dp.Ledger(tmp_path / "l.db", "d")
    ledger.correct(asked(2, 2)[0], FIRST, "a wrong date")
    assert asked(2, 2)[1].release().cost == ledger.spent == before.cost

    ledger.append(asked(3, 2)[0])
    stream = asked(3, 2)[1]
    assert stream.cost() == dp.loss_of(rho=0.4)
    with pytest.raises(dp.LedgerError, match="just corrected"):
        release(stream._curator, stream._jobs[1:])
    for days in 3, 4:
        ledger.append(asked(days, 2)[0])
        after = asked(days, 2)[1].release()
        assert after.cost == ledger.spent == dp.loss_of(rho=0.8)
        assert_frame_equal(after.collect()[:2], before.collect())

    ledger.correct(asked(4, 4)[0], FIRST + timedelta(2), "wrong again")
    assert asked(4, 4)[1].release().entry == after.entry
    ledger.append(asked(5, 4)[0])
    with pytest.raises(dp.BudgetExceededError):
        asked(5, 4)[1].release()
    ledger.verify()


@pytest.mark.parametrize(
    "step",
    [
        lambda rows, by: rows.filter(col.x == col.x.min().over("user", *by)),
        lambda rows, by: rows.truncate_per_group(1, by=by, keep=dp.polars.SortBy("x")),
        lambda rows, by: rows.group_by("user", *by).agg(col.x.max(), last=col.day.max()),
    ],
)
def test_a_step_that_compares_periods_is_refused(step):
    def asked(*by):
        rows = step(daily(3, loss=dp.testing.unlimited()).query(), list(by))
        return rows.truncate_per_group(1).select(dp.len()).running_total(by="day", horizon=5)

    with pytest.raises(dp.ReticentError, match=r'compares rows of several|no column.*"day"'):
        asked()
    found = asked("day").release()
    assert found.collect()["len"].to_list() == [2, 4, 6]
    assert any("holds within it" in note for note in found.notes)


def test_a_statistic_cannot_take_the_name_of_the_periods():
    query = daily(2).query(rho=1).truncate_per_group(1).select(day=dp.len())
    with pytest.raises(dp.ReticentError, match="Rename it"):
        query.running_total(by="day", horizon=5)
