"""The price shown is the price charged, and the history tells reports apart."""

import re
import shutil
from dataclasses import replace

import polars as pl
import pytest
from wizard.visitor import BY_REGION, MEAN, beside, words

import reticent as dp
from reticent_wizard.advice import plain
from reticent_wizard.app import _command
from reticent_wizard.statistics import tick_for

pytestmark = pytest.mark.thorough


@pytest.fixture
def user(start, staff):
    user = start()
    user.prepare(staff, percent="80", title="Staf")
    user.publish()
    return user


def shown_share(page):
    return float(re.search(r"This report spends ([\d.]+)%", words(page))[1]) / 100


def test_another_report_does_not_buy_the_earlier_statistics_again(user):
    assert "Add a statistic" in user.send("/statistics/clear", {}).text
    user.ask(kind="median", column="tenure", low="0", high="40")
    page = user.spend()
    assert shown_share(page) == 0.2
    assert "Average of engagement" not in page
    user.ask(**MEAN, **BY_REGION)
    assert "Report 1 already has this" in words(page := user.get("/review/"))
    user.publish()
    assert float(user.ledger().spent.epsilon) == pytest.approx(0.8 + shown_share(page), abs=1e-3)
    assert shown_share(page) < 0.2


def test_a_title_is_corrected_for_free_when_the_budget_is_low(user):
    user.send("/report/staff/1/again", {})
    (name,) = user.wizard.draft.asked
    user.post(f"/statistics/{name}", **MEAN, **BY_REGION, title="Engagement")
    assert "it is free" in words(user.spend(title="Staff"))
    first = user.tables()
    assert "Your report is ready" in user.publish()
    assert user.tables()[0].equals(first[0])
    assert float(user.ledger().spent.epsilon) == 0.8
    assert re.search(r"2\. Staff .* version 1 · free · entry 3", words(user.get("/budgets/")))


def test_tables_agree_and_later_ones_draw_on_them(start, staff):
    user = start()
    user.upload(staff)
    user.protect()
    user.ask(kind="count", **BY_REGION)
    user.ask(kind="count", **BY_REGION, by1="responded", keys1="yes, no")
    user.ask(kind="count", **BY_REGION, where0="responded", test0="eq", value0="yes", passing="80")
    user.spend(percent="100")
    user.publish()
    _, both, answered = user.tables()
    assert both.filter(responded=True)["count"].to_list() == answered["count"].to_list()
    user.clear()
    user.ask(kind="count", by0="region", keys0="west, east, south, north")
    assert "it is free" in words(user.spend(percent="5"))
    assert "Your report is ready" in user.publish()


def test_each_report_has_its_date_file_cost_and_entry_and_a_retracted_one_no_download(user, staff):
    user.prepare(staff.head(1500), "february.csv", percent="15")
    user.publish()
    user.ledger().retract(3, "Wrong file")
    page = words(user.get("/budgets/"))
    when = r"\d{4}-\d\d-\d\d \d\d:\d\d UTC"
    assert re.search(rf"2\. Report {when} · february.csv, version 2 · cost 15% .*? entry 6", page)
    assert re.search(rf"1\. Staf Retracted {when} · staff.csv, version 1 · cost 80% ", page)
    assert "/download/" not in user.get("/report/staff/1/")
    for path in ("download/report.zip", "download/plan.toml", "report.html"):
        assert user.send(f"/report/staff/1/{path}").status_code == 410
        assert user.send(f"/report/staff/2/{path}").status_code == 200

    assert "was retracted" in words(user.prepare(staff, percent="80", title="Staf"))


def test_the_end_of_the_budget_is_told_at_the_start_with_what_is_still_free(user, start, staff):
    user.prepare(staff.head(1500), percent="20")
    user.publish()
    user = start()
    for page in (user.get("/"), user.upload(staff), user.protect(), user.get("/budgets/")):
        assert "is used up" in page
        assert "still free to" in page
        assert "--raise-total" not in page


def test_a_report_whose_page_was_moved_is_written_again_for_free(user, tmp_path):
    shutil.move(user.wizard.draft.published.folder / "report" / "report.html", tmp_path)
    assert "report.html is missing" in user.get("/report/staff/1/")
    assert user.send("/report/staff/1/report.html").status_code == 404
    user.send("/report/staff/1/again", {})
    assert "it is free" in words(user.spend())
    assert "Download the report" in user.publish()


@pytest.mark.slow
def test_rows_that_were_moved_or_relabelled_are_drawn_again_for_free(start, staff):
    user = start()
    user.upload(staff)
    user.protect()
    user.pick({"engagement": {"way": "listed", "keys": "1 to 5"}})
    user.spend()
    user.publish()
    user.wait()
    rows = user.wizard.draft.published.folder / "report" / "rows.parquet"
    rows.unlink()
    assert user.send("/rows/staff/1/").status_code == 200
    assert user.send("/rows/staff/1/download/rows.csv").status_code == 404
    user.send("/rows/staff/1/", {})
    user.wait()
    assert 4 in pl.read_parquet(rows)["engagement"]
    user.pick({"engagement": {"way": "listed", "keys": "1 to 3, 4 = Agree, 5"}})
    user.publish()
    user.wait()
    assert "Agree" in pl.read_parquet(rows)["engagement"].cast(pl.String)
    assert "labels=" in user.get("/rows/staff/1/download/synthesize.py")
    assert float(user.ledger().spent.epsilon) == 0.25
    user.ledger().retract(3, "Wrong")
    assert user.send("/rows/staff/1/download/rows.csv").status_code == 410


def test_advice_can_be_followed_in_the_wizard(user, tmp_path):
    user.ledger().retract(3, "Wrong")
    user.ledger().raise_total(dp.loss_of(2, 1e-6), "Agreed")
    user.spend(percent="40", title="Staff")
    refusal = beside(user.publish(), "publish")
    assert "choose another share" in refusal
    assert "fresh" not in refusal
    advice = "Too many keys.\nList fewer. Or pass delta= to choose them, or call dp.f(x)."
    assert plain(advice, tmp_path) == "Too many keys.\nList fewer."
    user.wizard.command = _command(tmp_path / "my folder", demo=False)
    assert re.search(r"reticent wizard --folder .*my folder", words(user.get("/budgets/")))


def test_many_expected_reports_get_a_budget_that_lasts_that_long(start, staff):
    def error(page):
        return float(re.search(r"±([\d.]+)", page)[1])

    user = start()
    added = error(user.prepare(staff, percent="2"))
    page = user.spend(reports="50")
    assert shown_share(page) == 0.02
    assert error(page) < added / 2
    assert "98% of the budget is left" in words(user.publish())
    assert user.ledger().total == dp.loss_of(1, 1e-6, composition="gaussian")
    user.send("/statistics/clear", {})
    user.ask(kind="count", by0="region", groups="private")
    assert "spends 2% of the budget, and leaves 96%" in words(user.spend())
    assert "cost 2% of the budget" in words(user.publish())


@pytest.mark.parametrize("show", ["shares", "mean"])
def test_a_battery_of_questions_is_one_form_and_one_chart(start, show):
    questions = ["q 1", "q'2", '{question} "3"']
    table = pl.DataFrame({q: [n + 1, 3] * 2000 for n, q in enumerate(questions)})
    user = start()
    user.upload(table.with_columns(team=pl.lit("{question}")))
    user.protect()
    form = {"kind": "battery", "show": show, "answers": "3 = Agree, 2, 1", "answered": "100"}
    form |= {
        "low-battery": "1",
        "high-battery": "3",
        "by0": "team",
        "keys0": "{Question}, {question}",
    }
    assert beside(user.ask(**form, **{tick_for("q 1"): "q 1"}), "questions")
    assert "3 questions by team" in user.ask(**form, **{tick_for(q): q for q in questions})
    user.spend(people="8000", level="3", percent="100")
    assert "True value" in user.get("/accuracy/preview")
    user.publish()
    assert user.report().count("each question") == 1
    kept = user.wizard.draft.published.folder / "report"
    found = pl.read_csv(next(kept.glob("*.all.csv"))).filter(team="{question}")
    if show == "mean":
        assert found["average"].to_list() == pytest.approx([2, 2.5, 3], abs=0.05)
    else:
        expected = [2000, 0, 2000, 2000, 2000, 0, 4000, 0, 0]
        assert found["count"].to_list() == pytest.approx(expected, abs=60)


def test_a_plan_that_was_paid_for_with_exact_text_stays_free(start, staff):
    user = start()
    user.upload(staff)
    user.protect()
    table = user.wizard.draft.ready
    user.wizard.draft.declaration = replace(table, declared=table.declared.replacing(reuse=False))
    user.ask(**MEAN, **BY_REGION, case="exact")
    user.spend(percent="80")
    user.publish()
    assert "costs nothing more" in words(start().prepare(staff, percent="80"))
    assert "Capitals do not matter" in start().prepare(staff, percent="10")
