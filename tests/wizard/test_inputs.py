import io
import zipfile

import pytest
from wizard.visitor import beside, words

from reticent_wizard.downloads import downloads
from reticent_wizard.workspace import DECLARATION, Kept


def test_a_file_with_no_header(start, staff):
    user = start()
    refusal = beside(user.upload(staff.write_csv(include_header=False).encode()), "file")
    assert "set the header row to 0 under the reading options" in refusal
    assert staff["region"][0] not in refusal
    assert "2,000 rows and 4 columns" in words(user.post("/file/choose", header_row="0"))
    user.protect()
    user.ask(kind="mean", column="column_4", low="1", high="5")
    user.spend()
    user.publish()
    assert user.ledger().spent.epsilon > 0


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
