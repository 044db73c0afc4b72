"""Second files, changed files and refusals: no fresh budget, no hidden charge, no private cell."""

import polars as pl
import pytest
from wizard.visitor import MEAN, beside, words

import reticent as dp
from reticent.core.ledger.account import Account
from reticent_wizard.workspace import Workspace

DECLARATION = """
name = "own"
source = "own.csv"
ledger = "{ledger}"
{more}
unit = {{ contributions = 1 }}
budget = {{ epsilon = 1 }}
columns = {{ engagement = {{ type = "int" }} }}
"""

pytestmark = pytest.mark.thorough


@pytest.fixture
def user(start, staff):
    """One who has spent a quarter of the staff's budget."""
    user = start()
    user.prepare(staff)
    user.publish()
    return user


def declared(place, table, ledger="own.db", more=""):
    table.write_csv(place / "own.csv")
    (place / "own.toml").write_text(DECLARATION.format(ledger=ledger, more=more))
    return str(place / "own.toml")


def finish(user):
    user.protect()
    user.ask(**MEAN)
    user.spend()
    return user.publish()


def test_a_refused_report_is_not_taken_for_paid(user):
    user.spend(percent="70")
    user.ledger().freeze("a check")
    assert "frozen" in beside(user.publish(), "publish")
    user.ledger().unfreeze("done")
    assert "costs nothing more" not in words(user.get("/review/"))


class Killed(BaseException):
    pass


def killed_after(user, monkeypatch, owner, name):
    """Publish, and stop dead once this function has returned."""
    step = getattr(owner, name)

    def last(*arguments):
        step(*arguments)
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, last)
        with pytest.raises(Killed):
            user.publish()


def test_a_plan_that_was_kept_but_never_charged_is_not_free(start, staff, monkeypatch):
    first, again = start(), start()
    first.prepare(staff)
    killed_after(first, monkeypatch, Workspace, "keep")
    again.prepare(staff)
    assert again.ledger().remaining == again.ledger().total
    page = words(again.get("/review/"))
    assert "costs nothing more" not in page
    assert "spends 25%" in page
    assert "Your report is ready" in again.publish()
    assert again.ledger().remaining != again.ledger().total
    assert len(again.wizard.workspace.releases("staff")) == 1


def test_a_plan_that_was_charged_is_finished_for_free(start, staff, monkeypatch):
    user = start()
    user.prepare(staff, percent="70")
    killed_after(user, monkeypatch, Account, "charge")
    left = user.ledger().remaining
    page = words(user.get("/review/"))
    assert "costs nothing more" in page
    assert "Nothing has been spent" not in page
    user.ledger().freeze("a check")
    assert "frozen" in words(user.get("/review/"))
    user.ledger().unfreeze("done")
    assert "Your report is ready" in user.publish()
    assert user.ledger().remaining == left != user.ledger().total


def test_new_rows_join_a_budget_only_if_its_rule_is_confirmed(user, staff):
    user.upload(pl.concat([staff] * 2), "monthly.csv")
    assert "Confirm that its rule fits" in beside(user.protect(holds=""), "holds")
    assert user.wizard.draft.declaration is None
    user.protect()
    assert user.wizard.draft.declaration.key == "staff"


def test_whose_people_these_are_is_never_guessed(user, staff):
    user.upload(staff.head(500).with_columns(more=1), "wider.csv")
    page = user.post("/file/check", **user.wizard.draft.table)
    assert "Say whether" in beside(page, "same")


def test_a_file_that_was_published_under_a_label_keeps_its_budget(start, staff, tmp_path):
    user = start()
    user.post("/file/choose", path=declared(tmp_path, staff, more='label = "v1"'))
    assert "Your report is ready" in finish(user)
    assert "You have used this file before" in words(start().upload(staff))


def test_a_second_declaration_of_a_known_file_is_refused(user, staff, tmp_path):
    dp.Context.from_file(path := declared(tmp_path, staff))
    assert "names a second budget" in beside(user.post("/file/choose", path=path), "path")


def test_reading_options_do_not_carry_over(start, staff):
    user = start()
    user.upload(b"A title\n\n" + staff.write_csv().encode(), header_row="3")
    assert "engagement" in user.wizard.draft.inspection.columns
    assert 'value="3"' not in user.get("/file/choose")


def test_the_private_file_is_refused_for_a_preview_before_it_is_parsed(start):
    user, content = start(), b"engagement,born\n1,03/04/1971\n2,05/06/1980\n"
    user.upload(content, date_format="%d/%m/%Y")
    user.protect()
    user.ask(**MEAN)
    user.spend()
    page = user.upload(content, path="/accuracy/preview")
    assert "These are private rows" in page
    assert "1971" not in page


@pytest.mark.parametrize("content", ["engagement\n1\n1\n2\n", 'engagement\n"secret\n'])
def test_a_file_that_changes_after_its_check_is_not_published(start, tmp_path, content):
    user, path = start(), tmp_path / "live.csv"
    path.write_text("engagement\n1\n2\n")
    user.post("/file/choose", path=str(path))
    user.protect()
    user.ask(**MEAN)
    user.spend()
    path.write_text(content)
    assert "has changed since you checked it" in beside(user.publish(), "publish")
    assert not user.wizard.workspace.ledger.exists()


@pytest.mark.parametrize("cuts", ["2, 4", "-1e299, 1e299"])
def test_a_histogram_by_private_groups_can_be_previewed(start, staff, cuts):
    user = start()
    user.upload(staff)
    user.protect()
    user.ask(kind="histogram", column="engagement", cuts=cuts, by0="responded", groups="private")
    user.spend()
    assert "Histogram of engagement" in words(user.get("/accuracy/preview"))


def test_a_heading_with_a_line_break_can_be_chosen(start):
    user = start()
    user.upload(pl.DataFrame({"hours\nworked": [1, 2]}))
    user.protect()
    user.ask(**{**MEAN, "column": "hours\r\nworked"})
    assert [each.column for each in user.wizard.draft.statistics.values()] == ["hours\nworked"]


def test_a_download_has_the_total_as_it_now_is(user):
    user.ledger().raise_total(dp.loss_of(epsilon=2, delta=1e-6), "agreed")
    assert "epsilon = 2" in user.get("/report/staff/1/download/dataset.toml")
