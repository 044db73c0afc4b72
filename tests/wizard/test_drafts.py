"""No work is lost or changed unseen: not by another file, a restart, or a form that was left."""

import json

import polars as pl
import pytest
from wizard.visitor import BY_REGION, MEAN, beside, words

from reticent_wizard.workspace import ANSWERS

HOURS = pl.DataFrame({"id": range(2000), "hours": [40, 99] * 1000, "team": ["a", "b"] * 1000})
ASKED = {"kind": "mean", "column": "hours", "low": "0", "high": "80", "answered": "50"}


def begin(user):
    user.protect(unit="several", contributions="2", missing1="99")
    user.ask(**ASKED)
    user.spend(title="Hours", level="3")
    return user


def carry_on(user):
    """Press Continue on step 1, with its form as it was filled in."""
    return user.post("/file/check", **user.wizard.draft.table, holds="on")


def require_kept(user):
    assert "Average of hours" in carry_on(user)
    user.spend()
    page = words(user.get("/review/"))
    assert "In hours: blanks, and 99." in page
    assert "at most 2" in page
    assert "Its title is “Hours”" in page


@pytest.mark.thorough
def test_the_same_file_a_corrected_one_and_a_wrong_one_keep_the_draft(start):
    user = start()
    user.upload(HOURS)
    begin(user)
    user.upload(HOURS)
    require_kept(user)
    user.upload(HOURS.select("team", "hours", more=1).head(900), "corrected.csv")
    require_kept(user)
    user.upload(pl.DataFrame({"price": [1, 2]}), "wrong.csv")
    assert "Say how people appear" in carry_on(user)
    assert "This file has no column “hours”" in words(user.protect())
    user.upload(b"%PDF-1.7")
    user.upload(HOURS)
    require_kept(user)
    user.publish()
    assert user.tables()[0]["average"].item() == pytest.approx(40, abs=4)


def test_a_type_is_carried_over_only_if_it_was_corrected(start):
    user = start()
    user.upload(b"code,hours\n1,some\n2,many\n")
    user.protect(type0="string")
    user.upload(b"code,hours\n1,30\n2,40\n")
    carry_on(user)
    assert user.wizard.draft.ready.types == {"code": "string", "hours": "int"}


@pytest.mark.thorough
def test_the_draft_survives_a_restart(start, tmp_path):
    first = start()
    first.upload(b"Hours\n\n" + HOURS.write_csv().encode(), "hours.csv", header_row="3")
    begin(first)
    user = start()
    assert "Choose hours.csv again" in words(user.get("/"))
    HOURS.write_csv(tmp_path / "hours.csv")
    user.post("/file/choose", path=str(tmp_path / "hours.csv"))
    require_kept(user)

    user = start()
    assert "hours.csv has 2,000 rows" in words(user.get("/"))
    require_kept(user)
    assert json.loads((tmp_path / "kept" / "draft.json").read_text())["version"] == 1
    (tmp_path / "kept" / "draft.json").write_text("{")
    assert "Choose a table" in start().get("/")


def test_an_edit_that_was_left_unsaved_stops_the_later_steps(start, staff):
    user = start()
    user.prepare(staff)
    (name,), seal = user.wizard.draft.asked, user.seal()
    user.post(f"/statistics/{name}/save", **{**MEAN, "high": "4"}, **BY_REGION)
    assert "did not save it" in user.get("/statistics/")
    for page in (user.get("/accuracy/"), user.post("/review/", seal=seal, agreed="on")):
        assert "This is not saved yet" in page
        assert 'value="4"' in page
    assert not user.wizard.workspace.ledger.exists()
    user.send(f"/statistics/{name}/cancel", {})
    assert "1 to 5" in words(user.get("/review/"))

    user.post("/file/save", **{**user.wizard.draft.table, "missing3": "5"})
    assert "Press Continue to confirm" in user.get("/review/")


@pytest.mark.thorough
def test_an_earlier_report_is_the_start_of_next_month_s(start):
    first = start()
    first.upload(HOURS, "january.csv")
    begin(first).publish()
    first.send("/statistics/clear", {})
    first.ask(kind="count", title="Not yet published")

    user = start()
    assert "Choose january.csv again" in words(user.send("/report/january/1/again", {}).text)
    user.upload(HOURS.head(1800), "february.csv")
    assert "Confirm" in beside(user.post("/file/check", **user.wizard.draft.table), "holds")
    require_kept(user)
    assert "Not yet published" in user.get("/review/")
    assert user.wizard.draft.ready.key == "january"


@pytest.mark.thorough
def test_a_report_that_was_kept_without_its_answers_can_be_started_from(start, staff):
    user = start()
    user.upload(staff)
    user.protect(missing1="0")
    only = {"where0": "region", "test0": "in", "value0": "North, East", "passing": "50"}
    only |= {"where1": "tenure", "test1": "present", "where2": "tenure", "test2": "gt"}
    tenure = {"column": "tenure", "low": "-1", "high": "40"}
    for form in [
        {**MEAN, "by0": "region", "keys0": "East, North", "by1": "responded", "keys1": "yes"},
        {"kind": "count", "by0": "engagement", "keys0": "1 = Low, 2", **only, "value2": "-0.5"},
        {"kind": "histogram", "column": "tenure", "cuts": "2, 10", "title": "USING KEYS"},
        {"kind": "quantiles", **tenure, "percents": "10, 99.5"},
        {"kind": "sum", **tenure, "range": "private", "by0": "region", "groups": "private"},
    ]:
        assert "Saved" in user.ask(**form, case="exact")
    user.spend(percent="60", title="Staff")
    user.publish()
    folder = user.wizard.workspace.folder
    (folder / "staff" / "release-1" / ANSWERS).unlink()
    (folder / "draft.json").unlink()

    user = start()
    user.send("/report/staff/1/again", {})
    user.upload(staff)
    carry_on(user)
    page = words(user.spend())
    assert "costs nothing more" in page
    assert "In tenure: blanks, and 0" in page
