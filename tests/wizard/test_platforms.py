"""The wizard on Windows and macOS, by simulation, and on a full disk."""

import io
import mimetypes
import os
import runpy
import zipfile
from contextlib import redirect_stdout
from pathlib import Path

import polars as pl
import pytest
from wizard.test_budgets import unpacked
from wizard.test_rows import reviewing
from wizard.visitor import MEAN, beside, words

from reticent import facade
from reticent_wizard.app import start_demo
from reticent_wizard.workspace import BUNDLE, DECLARATION, Kept


def no_space(*_):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize(
    ("name", "kind"),
    [("wizard.js", "text/javascript"), ("wizard.css", "text/css"), ("icon.svg", "image/svg+xml")],
)
def test_static_files_keep_their_types_whatever_the_registry_says(start, name, kind):
    mimetypes.add_type("text/plain", Path(name).suffix)
    with start().send(f"/static/{name}") as response:
        assert response.mimetype == kind


@pytest.mark.slow
def test_the_zip_holds_nothing_that_a_file_manager_left(start, staff):
    user = start()
    user.prepare(staff)
    user.publish()
    folder = user.wizard.workspace.releases("staff")[0].folder / BUNDLE
    own = sorted(os.listdir(folder))
    for name in (".DS_Store", "._report.html", "Thumbs.db", "~$a.csv"):
        (folder / name).touch()
    (folder / "__MACOSX").mkdir()
    packed = user.send("/report/staff/1/download/report.zip").data
    assert zipfile.ZipFile(io.BytesIO(packed)).namelist() == own


def redirected(script):
    """What `python script > file` leaves in the file on Windows in western Europe."""
    output = script.with_suffix(".txt")
    with output.open("w", encoding="cp1252") as file, redirect_stdout(file):
        runpy.run_path(str(script))
    return output.read_text(encoding="utf-8")


def test_the_script_of_a_report_prints_any_letter_to_a_file(start, staff, tmp_path):
    user, table = start(), staff.with_columns(region=pl.lit("Łódź"))
    user.upload(table)
    user.protect()
    user.ask(**MEAN, by0="region", keys0="Łódź, Kraków")
    user.spend()
    user.publish()
    script = unpacked(user, table, tmp_path) / "publish.py"
    assert "Łódź" in redirected(script)
    with redirect_stdout(io.StringIO()) as console:
        runpy.run_path(str(script))
    assert "Łódź" in console.getvalue()


@pytest.mark.slow
def test_the_script_of_rows_prints_any_letter_to_a_file(start, staff, tmp_path):
    columns = {"region": {"way": "listed", "keys": "Łódź, Kraków"}}
    user = reviewing(start(), staff.with_columns(region=pl.lit("Łódź")), columns, percent="100")
    user.publish()
    assert "Your rows are ready" in user.wait()
    script = tmp_path / "synthesize.py"
    script.write_bytes(user.send(f"{user.path}download/synthesize.py").data)
    assert "Łódź" in redirected(script)


def test_a_full_disk_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    Kept(tmp_path).write("rows", b"old")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match="No space"):
        Kept(tmp_path).write("rows", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_full_disk_leaves_no_part_of_the_demo(start, monkeypatch):
    wizard = start().wizard
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match="No space"):
        start_demo(wizard)
    assert os.listdir(wizard.workspace.folder) == []


@pytest.mark.slow
def test_a_full_disk_leaves_no_part_of_a_release(start, staff, monkeypatch):
    user, write = start(), facade.write_private
    user.prepare(staff)
    kept = user.wizard.workspace.folder
    with monkeypatch.context() as patch:
        patch.setattr(
            facade,
            "write_private",
            lambda path, text: (no_space if kept in path.parents else write)(path, text),
        )
        assert "No space left" in beside(user.publish(), "publish")
    assert os.listdir(kept / "staff") == []
    assert "Your report is ready" in user.publish()


@pytest.mark.slow
def test_a_full_temporary_folder_is_named_as_the_cause(start, staff, monkeypatch):
    user = start()
    user.upload(staff)
    monkeypatch.setattr(facade, "write_private", no_space)
    assert "No space left on device" in words(user.protect())


@pytest.mark.slow
def test_a_number_that_another_wizard_takes_is_passed_over(start, staff, monkeypatch):
    user, mkdir = start(), Path.mkdir

    def second(path, **options):
        if path.name == "release-1":
            os.makedirs(path, exist_ok=True)
        mkdir(path, **options)

    user.prepare(staff)
    monkeypatch.setattr(Path, "mkdir", second)
    assert "Your report is ready" in user.publish()
    assert (user.wizard.workspace.folder / "staff" / "release-2" / DECLARATION).is_file()
