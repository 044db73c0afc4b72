"""Datasets that gain periods: what is read, what is charged, and what stays free."""

import os
from datetime import date, timedelta

import polars as pl
import pytest
from polars import col
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import reticent as dp
from reticent.frontends import datasets
from reticent_cli.app import app

pytestmark = pytest.mark.thorough

DAY = [date(2024, 1, 1) + timedelta(n) for n in range(70)]
DAILY = dp.unit_of(identifier="user", per="day")
BY_DAY = "SELECT day, COUNT(*) AS n FROM data GROUP BY day"


def visits(*days, people=20):
    rows = pl.DataFrame({"user": range(people)}).with_columns(page=col.user % 3)
    return pl.concat(rows.with_columns(day=DAY[n], x=float(n)) for n in days)


def opened(rows, ledger=None, unit=DAILY, loss=None, reuse=False, every="day", **partitions):
    return dp.Context.compositor(
        rows,
        unit,
        loss or dp.loss_of(epsilon=1),
        partitions=dp.Partitions("day", every=every, **partitions),
        reuse=reuse,
        **({"ledger": ledger / "l.db", "dataset": "d"} if ledger else {}),
    )


def count(context, **budget):
    return context.query(**budget).truncate_per_group(1).select(dp.len())


def spent(context):
    return context.ledger.budget().filter(scope="partition")["epsilon_spent"].to_list()


def test_each_day_has_the_budget_and_an_old_answer_stays_free(tmp_path):
    first = count(opened(visits(0, 1), tmp_path).period(DAY[1]), epsilon=1).release()
    assert dp.Ledger(tmp_path / "l.db", "d").append(visits(0, 1, 3)) == ["2024-01-03", "2024-01-04"]
    context = opened(visits(0, 1, 3), tmp_path)
    same = context.query(epsilon=1).filter(col.day == DAY[1]).truncate_per_group(1)
    assert same.select(dp.len()).release().entry == first.entry
    count(context.period("2024-01-04"), epsilon=1).release()
    assert spent(context) == [0, 1, 0, 1]
    with pytest.raises(dp.BudgetExceededError):
        count(context, epsilon=0.1).release()
    context.ledger.verify(visits(0, 1, 3))


@pytest.mark.parametrize("reuse", [False, True])
def test_a_series_pays_only_for_its_new_days(tmp_path, reuse):
    def series(*days):
        context = opened(visits(*days), tmp_path, reuse=reuse)
        text = f"SELECT day, COUNT(*) AS n FROM data WHERE day <= '{DAY[days[-1]]}' GROUP BY day"
        return context, context.sql(text, epsilon=0.5)

    context, query = series(0, 1)
    assert query.cost() == dp.loss_of(epsilon=0.5)
    before = query.release()
    context.ledger.append(visits(0, 1, 2))
    context, query = series(0, 1, 2)
    after = query.release()
    assert_frame_equal(after.intervals()[:2], before.intervals())
    assert spent(context) == [0.5] * 3
    assert after.cost == dp.loss_of(epsilon=0.5)
    assert query.cost().epsilon == 0


def test_stored_measurements_of_an_old_day_stay_free(tmp_path):
    def context(*days):
        return opened(
            visits(*days), tmp_path, dp.unit_of(contributions=1, per="day"), dp.loss_of(rho=1), True
        )

    by_half = context(0).query(rho=1).group_by(col.page > 0).agg(dp.len()).release()
    context(0).ledger.append(visits(0, 1))
    again = context(0, 1).period(DAY[0]).query().group_by(col.page > 0).agg(dp.len())
    assert_frame_equal(again.release(spend=False).collect(), by_half.collect())


def test_limits_hold_within_each_day_and_dates_need_no_keys():
    context = opened(visits(0, 1, 3), loss=dp.testing.unlimited())
    query = context.query().truncate_per_group(1).group_by("day").agg(dp.len())
    assert query.release().collect()["len"].to_list() == [20, 20, 0, 20]
    listed = query.with_keys({"day": [DAY[3], DAY[0]]}).release()
    assert listed.collect().rows() == [(DAY[0], 20), (DAY[3], 20)]
    with pytest.raises(dp.ReticentError, match="does not read"):
        query.with_keys({"day": [DAY[3], DAY[4]]}).release()
    first = context.query().truncate_per_group(1, keep=dp.polars.SortBy("day"))
    assert first.group_by("day").agg(dp.len()).release().collect()["len"].to_list() == [20, 0, 0, 0]


@pytest.mark.parametrize(
    ("every", "key", "sizes", "charges"),
    [
        ("week", col.day.dt.truncate("1w"), [20, 0, 0, 0, 20], 5),
        ("month", col.day.dt.month(), [10, 10], 1),
    ],
)
def test_weeks_and_months(every, key, sizes, charges):
    rows = (
        pl.concat([visits(0, 2), visits(31)])
        if every == "week"
        else pl.concat([visits(0, people=10), visits(31).tail(10)])
    )
    context = opened(
        rows, None, dp.unit_of(identifier="user", per=every), dp.testing.unlimited(), every=every
    )
    release = context.query().truncate_per_group(1).group_by(key).agg(dp.len()).release()
    assert release.collect()["len"].to_list() == sizes
    assert context.ledger.history().filter(action="charge").height == charges


def test_mixing_days_doubles_the_noise_but_for_distinct_people():
    context = opened(visits(0, 1, 2))
    scales = [
        each.summarize()["scale"].item()
        for each in (
            count(context.period(DAY[0]), epsilon=1),
            count(context, epsilon=1),
            context.query(epsilon=1).select(col.user.dp.n_unique()),
        )
    ]
    assert scales == [1, 2, 1]


def test_a_window_is_charged_to_each_of_its_days():
    context = opened(visits(0, 1, 2, 3))
    for last in 1, 2:
        context.period(DAY[last], 2).sql(
            "SELECT COUNT(DISTINCT user) FROM data", epsilon=0.25
        ).release()
    assert spent(context) == [0.25, 0.5, 0.25, 0]


@pytest.mark.parametrize(("most", "left"), [(None, 0.25), (2, 0.5)])
def test_a_budget_without_per_does_not_refill(most, left):
    context = opened(visits(0, 1, 2), unit=dp.unit_of(identifier="user"), most_per_person=most)
    for day in DAY[:3]:
        release = count(context.period(day), epsilon=0.25).release()
    assert context.remaining_privacy_loss().epsilon == left
    assert "weaker" not in release.guarantee


def test_the_guarantee_says_what_a_whole_person_loses():
    context = opened(visits(0))
    release = count(context, epsilon=0.5).release()
    for words in release.guarantee, " ".join(release.explain().split()):
        assert all(x in words for x in ("weaker", "30 days may lose epsilon=30", "epsilon=365"))
    assert "holds only for what one person did in one day" in " ".join(release.explain().split())
    assert context.ledger.budget()["scope"][0] == "one person's day"


def test_rows_in_no_closed_period_show_in_no_outcome():
    odd = visits(0, 0, 0, people=1).with_columns(
        day=pl.Series([None, date.today(), date(9999, 1, 1)])
    )
    context = opened(pl.concat([visits(0, 1, 2), odd]), loss=dp.testing.unlimited(), start=DAY[1])
    assert context.periods == DAY[1:3]
    query = context.query().truncate_per_group(9).select(dp.len())
    assert query.release().collect().item() == 40
    for test in col.day == date.today(), col.day.is_between(DAY[1], DAY[3]), col.day < DAY[1]:
        with pytest.raises(dp.ReticentError, match="not closed"):
            context.query().filter(test).select(col.user.dp.n_unique()).release()


def test_a_day_that_has_not_ended_cannot_be_closed(tmp_path):
    ledger = opened(visits(0), tmp_path).ledger
    with pytest.raises(dp.ReticentError, match="has not ended"):
        ledger.append(visits(0), through=date.today())
    assert ledger.append(visits(0, 1, 2), through=DAY[1]) == ["2024-01-02"]


@pytest.mark.parametrize(
    "changed",
    [visits(0, 1, 1, 2), visits(0, 2), visits(0, 1, 2).with_columns(x=col.x * (col.x != 1))],
)
def test_a_changed_day_is_refused_until_it_is_corrected_and_disturbs_no_other(tmp_path, changed):
    old = opened(visits(0, 1), tmp_path)
    paid = [count(old.period(day), epsilon=0.5).release().entry for day in DAY[:2]]
    now = opened(changed, tmp_path)
    for act in lambda: old.ledger.append(changed), count(now, epsilon=0.1).release:
        with pytest.raises(dp.LedgerError, match=r'"2024-01-02" have changed'):
            act()
    assert spent(now) == [0.5, 0.5]
    old.ledger.correct(changed, DAY[1], "late logs")
    assert old.ledger.append(changed) == ["2024-01-03"]
    now = opened(changed, tmp_path)
    again = [count(now.period(day), epsilon=0.5).release().entry for day in DAY[:2]]
    assert (again[0], spent(now)) == (paid[0], [0.5, 1, 0])
    assert "Corrected: late logs" in now.ledger.history()["detail"].to_list()


def test_a_day_gets_no_second_budget_under_another_name(tmp_path):
    opened(visits(0, 1), tmp_path)
    with pytest.raises(dp.LedgerError, match="already belongs"):
        dp.Context.compositor(
            visits(1, 2),
            DAILY,
            dp.loss_of(epsilon=1),
            partitions=dp.Partitions("day", every="day"),
            ledger=tmp_path / "l.db",
            dataset="e",
        )


@pytest.mark.parametrize("is_older", [False, True])
def test_listed_waves(tmp_path, monkeypatch, is_older):
    def waves(*days):
        return visits(*days).with_columns(wave=col.x.cast(int) + 9)

    def asked(rows, wave=None):
        context = dp.Context.compositor(
            rows,
            dp.unit_of(contributions=1),
            dp.loss_of(epsilon=3),
            ledger=tmp_path / "l.db",
            dataset="d",
            partitions=dp.Partitions("wave", [9, 10, 11], 1),
        )
        query = context.query(epsilon=0.5)
        return (query.filter(wave=wave) if wave else query).select(dp.len()).release().entry

    with monkeypatch.context() as patch:
        if is_older:
            patch.setattr("reticent.engines.opening.digests_by", lambda *_: {})
        before = [asked(waves(0), wave) for wave in (9, 10, None)]
    ledger = dp.Ledger(tmp_path / "l.db", "d")
    with pytest.raises(dp.LedgerError, match=r"changed"):
        ledger.append(waves(0, 0, 1))
    assert ledger.append(waves(0, 1)) == ["10"]
    after = [asked(waves(0, 1), wave) for wave in (9, 10, None)]
    assert [a == b for a, b in zip(before, after, strict=True)] == [True, False, False]
    ledger.correct(waves(0, 0, 1), 9, "doubled")
    assert [asked(waves(0, 0, 1), wave) in after for wave in (9, 10)] == [False, True]
    ledger.verify(waves(0, 0, 1))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"unit": dp.unit_of(identifier="user", per="week")}, 'per="day"'),
        ({"most_per_person": 3}, "no most_per_person"),
        ({"every": "hour"}, '"week"'),
        ({"start": "soon"}, "does not name a day"),
        ({"rows": visits(0).cast({"day": pl.Datetime})}, '"date"'),
        ({"rows": visits(0).clear()}, "have ended"),
    ],
)
def test_a_wrong_declaration_is_refused(options, words):
    with pytest.raises(dp.ReticentError, match=words):
        opened(**{"rows": visits(0)} | options)


def test_per_needs_periods():
    with pytest.raises(dp.ReticentError, match="every"):
        dp.Context.compositor(visits(0), DAILY, dp.loss_of(epsilon=1))
    with pytest.raises(dp.ReticentError, match="column of dates"):
        dp.Context.compositor([1, 2], dp.unit_of(contributions=1, per="day"), dp.loss_of(epsilon=1))


DECLARATION = """
name = "data"
source = "days"
ledger = "l.db"
unit = { identifier = "user", per = "day", max_rows = 1, max_groups = 1 }
budget = { epsilon = 4 }
partitions = { column = "day", every = "day" }
columns = { day.type = "date", user.type = "int", page = { type = "int", keys = [0, 1, 2] } }
"""
PLAN = """
dataset = "d.toml"
each_period = true
budget = { epsilon = 4 }
[[query]]
name = "pages"
sql = "SELECT day, page, COUNT(*) AS n FROM data WHERE day = '{period}' GROUP BY ALL"
[[query]]
name = "people"
sql = "SELECT COUNT(DISTINCT user) AS people FROM data"
window = 2
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d.toml").write_text(DECLARATION)
    (tmp_path / "p.toml").write_text(PLAN)
    (tmp_path / "days").mkdir()
    return tmp_path


def arrive(*days, people=20, as_hive=False):
    for n in days:
        if as_hive:
            os.mkdir(place := f"days/day={DAY[n]}")
            visits(n, people=people).drop("day").write_parquet(f"{place}/0.parquet")
        else:
            visits(n, people=people).write_csv(f"days/{n}.csv")


def run(*words):
    return CliRunner().invoke(app, words)


@pytest.mark.parametrize("as_hive", [False, True])
def test_appending_and_asking_a_day_read_only_its_file(folder, monkeypatch, as_hive):
    arrive(0, 1, 2, as_hive=as_hive)
    assert len(dp.append("d.toml")) == 3
    arrive(3, as_hive=as_hive)
    read, real = set(), datasets.read_file

    def watched(*args, among, **options):
        read.update(among or ["all"])
        return real(*args, among=among, **options)

    monkeypatch.setattr(datasets, "read_file", watched)
    assert dp.append("d.toml") == ["2024-01-04"]
    assert dp.append("d.toml") == []
    context = dp.Context.from_file("d.toml")
    context.sql("SELECT COUNT(*) FROM data WHERE day = '2024-01-04'", epsilon=1).release()
    assert len(read) == 1


def test_files_may_be_touched_or_merged_but_late_rows_are_noticed(folder):
    arrive(0, 1)
    dp.append("d.toml")
    for n in 0, 1:
        os.remove(f"days/{n}.csv")
    visits(0, 1).write_csv("days/old.csv")
    assert dp.Context.from_file("d.toml").sql(BY_DAY, epsilon=1).release().collect().height == 2
    arrive(2)
    assert dp.append("d.toml") == ["2024-01-03"]
    visits(0, people=1).write_csv("days/late.csv")
    refused = run("append", "d.toml")
    assert isinstance(refused.exception, dp.LedgerError)
    assert run("append", "d.toml", "--correct", "2024-01-01", "--reason", "late").exit_code == 0
    assert run("verify", "d.toml").exit_code == 0


def test_a_plan_catches_up_and_is_harmless_to_run_twice(folder):
    arrive(0, 1, people=300)
    assert run("publish", "p.toml", "--out", "site", "--append").exit_code == 0
    assert "No two periods can be compared yet" in (folder / "site/report.html").read_text()
    arrive(2, 3, people=900)
    for _ in range(2):
        assert run("publish", "p.toml", "--out", "site", "--append").exit_code == 0
        assert spent(dp.Context.from_file("d.toml")) == [4, 4, 4, 3]
    series, page = pl.read_parquet("site/pages.parquet"), (folder / "site/report.html").read_text()
    assert series.filter(page=0)["n_change"].to_list()[::2] == [None, 1]
    assert all(words in page for words in ("rose on 2024-01-03", "weaker", "epsilon=120"))
    assert all(words in page for words in ("epsilon=4 for each day", "the last 2 days"))
    assert pl.read_parquet("site/people.parquet")["people_change"].to_list()[:3] == [None, None, 1]
    assert "weaker" in (newest := (folder / "site/2024-01-04/report.html").read_text())
    assert "holds only for what one person did in one day" in newest
    assert run("verify", "d.toml", "--bundle", "site").exit_code == 0

    (folder / "site/pages.csv").write_text("cut short")
    assert run("verify", "site").exit_code == 1
    assert set(dp.publish("p.toml", "site")) == {"pages", "people"}
    assert_frame_equal(pl.read_parquet("site/pages.parquet"), series)
    (folder / "p.toml").write_text(PLAN.replace("window = 2", ""))
    with pytest.raises(dp.ReticentError, match="another plan"):
        dp.publish("p.toml", "site")


def test_a_drained_day_does_not_hold_up_later_ones(folder):
    (folder / "p.toml").write_text(PLAN.replace("window = 2", ""))
    arrive(0, 1)
    count(dp.Context.from_file("d.toml").period(DAY[0]), epsilon=1).release()
    with pytest.raises(dp.BudgetExceededError, match="In 2024-01-01"):
        dp.publish("p.toml", "site")
    assert pl.read_csv("site/people.csv")["period"].to_list() == ["2024-01-02"]


@pytest.mark.parametrize("reuse", [False, True])
def test_totals_of_days_that_were_released_apart_cover(reuse):
    pages, keys = 300, {"page": list(range(300))}
    rows = visits(0, 1, 3, 4, people=2 * pages).with_columns(page=col.user % pages)
    context = dp.Context.compositor(
        rows,
        dp.unit_of(contributions=1, per="day"),
        dp.loss_of(rho=1),
        keys=keys,
        reuse=reuse,
        partitions=dp.Partitions("day", every="day"),
    )
    with dp.testing.seeded(1):
        release = context.query(rho=0.02).group_by("page", "day").agg(dp.len()).release()
    found = release.cumulative("len", by="day").rolling("len", 3, by="day").intervals()
    assert found["rolling"].is_null().to_list()[:5] == [True, True, False, False, False]
    for name, truth in ("cumulative", 8), ("rolling", 4):
        last = found.filter(day=DAY[4])
        low, high, errors = last[f"{name}_low"], last[f"{name}_high"], last[name] - truth
        assert ((low <= truth) & (truth <= high)).mean() >= 0.95 - 3 * (0.0475 / pages) ** 0.5
        assert (high - low).mean() / 2 < 2.4 * errors.std()
        assert abs(errors.mean()) < 4 * errors.std() / pages**0.5


def test_releases_are_put_together_and_a_window_keeps_its_gaps():
    context = opened(visits(0, 1, 3), loss=dp.testing.unlimited())
    parts = {day: count(context.period(day)).release() for day in (DAY[0], DAY[1], DAY[3])}
    whole = dp.concat(parts, by="day").rolling("len", 2, by="day").cumulative("len", by="day")
    assert whole.collect().drop("day").rows() == [(20, None, 20), (20, 40, 40), (20, 20, 60)]
    with pytest.raises(dp.ReticentError, match="each once"):
        dp.concat([parts[DAY[0]]] * 2)
    assert whole.intervals()["cumulative_high"].to_list() == [20, 40, 60]


def test_a_key_that_only_later_days_share_is_one_group():
    rows = visits(0, 1, 2).with_columns(day=col.day + pl.duration(days=600))
    query = opened(rows, loss=dp.testing.unlimited()).query().truncate_per_group(3)
    query = query.group_by(early=pl.when(col.day < date(2025, 8, 1)).then(col.day))
    assert query.agg(dp.len()).release().collect().rows() == [(None, 60)]


def test_a_price_is_not_multiplied_by_the_days_that_are_read():
    context = opened(visits(0, 1, 2), unit=dp.unit_of(identifier="user"))
    query = count(context, epsilon=0.25)
    assert query.cost() == query.release().cost == context.ledger.spent
    context = opened(visits(0, 1, 2))
    count(context.period(DAY[0]), epsilon=0.75).release()
    series = context.query(epsilon=0.5).truncate_per_group(1).group_by("day").agg(dp.len())
    with pytest.raises(dp.BudgetExceededError, match=r"need epsilon=0\.5, but only epsilon=0\.25"):
        series.release()


@pytest.mark.parametrize("order", [(None, "day"), ("day", None), ("day", "week")])
def test_other_periods_give_the_same_rows_no_second_budget(tmp_path, order):
    def declared(every):
        dp.Context.compositor(
            visits(0, 1),
            dp.unit_of(identifier="user"),
            dp.loss_of(epsilon=1),
            partitions=every and dp.Partitions("day", every=every),
            ledger=tmp_path / "l.db",
            dataset=str(every),
        )

    declared(order[0])
    with pytest.raises(dp.LedgerError, match="already belongs"):
        declared(order[1])


def test_an_old_wave_is_answered_with_reuse_after_an_append(tmp_path):
    def waves(*days):
        return visits(*days).with_columns(wave=col.x.cast(int))

    def query(rows):
        return dp.Context.compositor(
            rows,
            dp.unit_of(contributions=1),
            dp.loss_of(rho=5),
            ledger=tmp_path / "l.db",
            dataset="d",
            partitions=dp.Partitions("wave", [0, 1, 2], 1),
            keys={"wave": [0, 1, 2], "page": [0, 1, 2]},
            reuse=True,
        ).query(rho=1)

    def pages(rows, wave):
        return query(rows).filter(wave=wave).group_by("page").agg(dp.len()).release()

    first = pages(waves(0), 0)
    query(waves(0)).group_by("wave", "page").agg(dp.len()).release()
    dp.Ledger(tmp_path / "l.db", "d").append(waves(0, 1))
    assert pages(waves(0, 1), 0).entry == first.entry
    assert pages(waves(0, 1), 2).collect().height == 3


def test_a_first_day_with_listed_keys_stays_free_in_a_series(tmp_path):
    def series(*days):
        query = opened(visits(*days), tmp_path).query(epsilon=1).truncate_per_group(1)
        keys = dp.KeySet.from_dict({"page": [2, 1], "day": DAY[: len(days)]})
        return query.group_by("day", "page").agg(dp.len()).with_keys(keys).release().collect()

    first = series(0)
    dp.Ledger(tmp_path / "l.db", "d").append(visits(0, 1))
    assert_frame_equal(series(0, 1)[:2], first)


def test_series_that_share_a_day_are_not_put_together(tmp_path):
    def series(last):
        query = opened(visits(0, 1, 2), tmp_path).period(DAY[last], 2).query(epsilon=1)
        return query.truncate_per_group(1).group_by("day").agg(dp.len()).release()

    with pytest.raises(dp.ReticentError, match="share a period"):
        dp.concat([series(1), series(2)])


@pytest.mark.parametrize("fewest", [1, 300])
def test_a_total_says_when_it_lacks_a_day_that_was_too_small_to_show(fewest):
    rows = pl.concat([visits(0, people=300), visits(1, people=300).filter(col.page > 0)])
    rows = pl.concat([rows, visits(1, people=fewest).filter(page=0)])
    loss = dp.loss_of(epsilon=5, delta=1e-12)
    query = opened(rows, loss=loss).query(loss).truncate_per_group(1).group_by("day", "page")
    notes = query.agg(dp.len()).release().cumulative("len", by="day").notes
    assert any("may be too low" in note for note in notes) == (fewest == 1)
