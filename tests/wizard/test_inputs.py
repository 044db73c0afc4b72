import io
import zipfile

import polars as pl
import pyreadstat
import pytest
from wizard.visitor import beside, words

from reticent_wizard.downloads import downloads
from reticent_wizard.workspace import DECLARATION, Kept


@pytest.mark.thorough
def test_a_file_with_no_header_is_said_to_have_none_and_its_columns_are_named(start, staff):
    user, content = start(), staff.write_csv(include_header=False).encode()
    page = user.upload(content)
    assert 'name="header" value="0">The file has no header' in page
    assert staff["region"][0] not in beside(page, "file")
    assert "2,000 rows and 4 columns" in words(user.post("/file/choose", header="0"))
    assert "Two columns" in beside(user.protect(name0="score", name3="Score"), "columns")
    user.protect(name0="region", name3="score", missing3="5")
    user.ask(kind="mean", column="score", low="1", high="5", by0="region", keys0="North")
    user.spend()
    user.publish()
    assert user.tables()[0].columns[:2] == ["region", "average"]

    (user.wizard.workspace.folder / "draft.json").unlink()
    again = start()
    again.upload(content, "renamed.csv")
    again.protect()
    assert again.wizard.draft.ready.declared.columns == user.wizard.draft.ready.declared.columns


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_a_survey_file_s_labels_are_used_once_they_are_said_to_be_public(start, tmp_path, suffix):
    path, user = tmp_path / f"survey.{suffix}", start()
    marks = {"missing_ranges": {"sex": [9]}} if suffix == "sav" else {}
    getattr(pyreadstat, f"write_{suffix}")(
        pl.DataFrame({"sex": [1, 2, 2, 9] * 500}),
        str(path),
        variable_value_labels={"sex": {1: "Men", 2: "Women"}},
        **marks,
    )
    assert "1 = Men; 2 = Women" in words(user.upload(path.read_bytes(), path.name))
    user.protect()
    assert "data-keys" not in user.get("/statistics/")
    user.protect(labels="on")
    assert 'data-keys="1 = Men, 2 = Women"' in user.get("/statistics/")
    user.ask(kind="count", by0="sex", keys0="2, 1")
    user.ask(kind="count", by0="sex", groups="private")
    assert ("blanks, and 9" in words(user.spend(level="3"))) == (suffix == "sav")
    user.publish()
    listed, found = user.tables()
    assert listed["sex"].to_list() == ["Women", "Men"]
    assert listed["count"].to_list() == pytest.approx([1000, 500], abs=100)
    assert found["sex"].to_list()[:2] == ["Men", "Women"]


def test_a_password_given_as_a_path_is_not_shown(start):
    page = start().post("/file/choose", path="postgresql://me:hunter2@127.0.0.1/db")
    assert "local files only" in beside(page, "path")
    assert "hunter2" not in page


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1/db?sslmode=require",
        "postgresql://me@127.0.0.1/db?password=hunter2&sslmode=require",
    ],
)
def test_no_download_holds_a_password(start, staff, monkeypatch, url):
    user = start()
    user.prepare(staff)
    user.publish()
    (kept,) = user.wizard.workspace.releases("staff")
    assert (kept.folder / DECLARATION).stat().st_mode & 0o077 == 0
    monkeypatch.setattr(Kept, "ledger", kept.ledger)
    monkeypatch.setattr(Kept, "declared", kept.declared.model_copy(update={"ledger": url}))
    files = downloads(kept)
    assert b'"postgresql://me@127.0.0.1/db?sslmode=require"' in files[DECLARATION]
    assert b"PGPASSWORD" in files[DECLARATION]
    with zipfile.ZipFile(io.BytesIO(files["recipe.zip"])) as recipe:
        assert not any(b"hunter2" in recipe.read(name) for name in recipe.namelist())
