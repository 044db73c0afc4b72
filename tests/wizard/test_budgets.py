"""A file leads back to its budget, and what is downloaded gives the stored answers."""

import io
import runpy
import shutil
import zipfile

import nbformat
import polars as pl
import pytest
from wizard.visitor import BY_REGION, MEAN, beside, words

import reticent as dp
from reticent.publishing import bundles

pytestmark = pytest.mark.thorough

DECLARATION = """
name = "firm"
source = "staff.csv"
ledger = "firm.db"
unit = { contributions = 1 }
budget = { rho = 0.5 }
partitions = { column = "region", values = ["North", "South"], most_per_person = 1 }
[columns]
region = { type = "string" }
engagement = { type = "int", bounds = [1, 5] }
"""


def published(user, table, **spending):
    user.prepare(table, **spending)
    assert "Your report is ready" in user.publish()
    return user


@pytest.mark.thorough
def test_a_report_on_a_sample_allows_for_it(start, staff, tmp_path):
    published(start(), staff, sample="yes")
    (page,) = tmp_path.rglob("report.html")
    assert "Allowing for sampling" in page.read_text()


def test_the_same_rows_lead_back_to_their_budget(start, staff):
    first = published(start(), staff, level="3", percent="60")
    parquet = io.BytesIO()
    staff.reverse().rename({"tenure": "years"}).write_parquet(parquet)
    for user, content, name in [
        (first, staff, "staff.csv"),
        (start(), staff, "other.csv"),
        (start(), parquet.getvalue(), "other.parquet"),
    ]:
        assert "the same one: 40% of it is left" in words(user.upload(content, name))
        user.protect(same="", unit="several", contributions="5")
        user.ask(**MEAN)
        assert "needs 50% of the budget, and 40% is left" in words(user.spend(percent="50"))
        assert "nothing was spent" in user.publish()
    user.spend(percent="40", level="0.5")
    assert "0% of the budget is left" in words(user.publish())
    assert [each.key for each in user.wizard.workspace.known()] == ["staff"]
    assert user.ledger().spent.epsilon == 3

    # With nothing left, the first report can still be asked for again.
    user = start()
    assert "costs nothing more" in words(user.prepare(staff, percent="60"))
    assert "1. Report" in user.get("/budgets/")


def test_a_corrected_file_shares_the_budget_unless_it_is_of_other_people(start, staff):
    user = published(start(), staff)
    user.upload(staff)
    user.protect(missing1="0, refused")
    user.ask(**MEAN)
    user.spend()
    user.publish()
    published(user, staff.head(1500), name="newer.csv")
    assert (user.ledger().spent.epsilon, user.ledger().snapshots) == (0.75, ["1", "2", "3"])

    user.upload(staff.tail(100))
    user.protect(same="")
    user.ask(**MEAN)
    user.spend()
    user.publish()
    assert user.ledger("staff_2").spent.epsilon == 0.25


def test_removing_part_of_the_folder_gives_no_new_budget(start, staff):
    workspace = published(start(), staff).wizard.workspace
    aside = workspace.ledger.rename(workspace.folder / "aside")
    assert "is missing" in beside(start().upload(staff), "file")
    aside.rename(workspace.ledger)
    shutil.rmtree(workspace.folder / "staff")
    assert published(start(), staff, percent="50").ledger().spent.epsilon == 0.75


def test_a_release_that_failed_after_its_charge_is_finished_for_free(start, staff, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    user = start()
    user.prepare(staff, percent="100")
    with monkeypatch.context() as patch:
        patch.setattr(bundles, "_files", full)
        assert "No space left" in beside(user.publish(), "publish")
    assert user.ledger().spent.epsilon == 1
    assert published(start(), staff, percent="100").ledger().spent.epsilon == 1


def test_a_declaration_keeps_its_own_ledger_and_partitions(start, staff, tmp_path):
    staff.write_csv(tmp_path / "staff.csv")
    (tmp_path / "firm.toml").write_text(DECLARATION)
    user = start()
    user.post("/file/choose", path=str(tmp_path / "firm.toml"))
    user.protect()
    assert 'data-high="5"' in user.post("/output/", output="statistics")
    assert "no delta" in beside(user.ask(kind="count", by0="region", groups="private"), "kind")
    for region in ("North", "South"):
        user.wizard.draft.asked.clear()
        user.ask(**MEAN, where0="region", test0="eq", value0=region, passing="40")
        user.spend(percent="80")
        assert (tmp_path / "firm.db").exists() == (region == "South")
        assert "Your report is ready" in user.publish()
    assert "North0.40.1 South0.40.1" in words(user.get("/budgets/"))
    assert not user.wizard.workspace.ledger.exists()
    assert "used this file before" in start().upload(staff)

    dp.Ledger(tmp_path / "firm.db", "firm").retract(4, "Wrong filter")
    assert "Do not share" in user.get("/report/firm/1/")


@pytest.mark.parametrize(
    "statistics", [1, pytest.param(12, id="one charge", marks=pytest.mark.slow)]
)
def test_the_script_gives_the_stored_answers(start, staff, tmp_path, statistics):
    user = start()
    user.prepare(staff)
    for n in range(1, statistics):
        user.ask(**{**MEAN, "high": str(5 + n)}, **BY_REGION)
    user.publish()
    folder, history = unpacked(user, staff, tmp_path), user.ledger().history()
    assert history["action"].to_list().count("charge") == 1
    releases = runpy.run_path(str(folder / "publish.py"))["releases"]
    assert len(releases) == statistics
    for name, release in releases.items():
        assert release.intervals().equals(pl.read_parquet(tmp_path / "shared" / f"{name}.parquet"))
    assert user.ledger().history().equals(history)

    again = dp.publish(folder / "plan.toml", fresh=True)
    assert not again[name].collect().equals(release.collect())
    assert user.ledger().spent.epsilon == 0.5


@pytest.mark.slow
def test_the_notebook_gives_the_stored_answers(start, staff, tmp_path, execute):
    user = published(start(), staff)
    folder, history = unpacked(user, staff, tmp_path), user.ledger().history()
    notebook = nbformat.read(folder / "publish.ipynb", as_version=4)
    execute(notebook, folder)
    assert "North" in notebook.cells[-1].outputs[-1].data["text/html"]
    for file in (tmp_path / "shared").iterdir():
        assert (folder / "report" / file.name).read_bytes() == file.read_bytes()
    assert user.ledger().history().equals(history)


def unpacked(user, table, place):
    """Follow the instructions in the downloads, once the wizard and its copy are gone."""
    for name, folder in (("recipe", "recipe"), ("report", "shared")):
        content = user.send(f"/report/staff/1/download/{name}.zip").data
        zipfile.ZipFile(io.BytesIO(content)).extractall(place / folder)
    shutil.rmtree(user.wizard.scratch)
    assert all("as 'staff.csv'" in file.read_text() for file in (place / "recipe").iterdir())
    table.write_csv(place / "recipe" / "staff.csv")
    return place / "recipe"
