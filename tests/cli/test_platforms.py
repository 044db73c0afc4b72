"""The command on Windows and macOS, by simulation, and with full disks, kills and races."""

import csv
import errno
import io
import ntpath
import os
import shlex
import signal
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
import typer.core
from cli.test_advice import PUBLISH, QUERY, no_space
from cli.test_commands import contents, edit, run, spent
from cli.test_synthesize import BOTH, quick

import reticent as dp
from reticent import facade
from reticent.frontends.declared import mark_created
from reticent.publishing import bundles, synthetic
from reticent.publishing.plan_files import PlanFile, expand
from reticent_cli import declaring
from reticent_cli.terminal import Format, emit, show

__all__ = ["quick", "run"]

INIT = "init visits.csv --contributions 2 --epsilon 1 --out"
ORDINARY = [
    "10\xa0km",
    "5\u202f%",
    "山田\u3000太郎",
    "می\u200cروم",
    "क्\u200dष",
    "ก\u200bข",
    "א\u200f",
]
LITTER = [".DS_Store", "._wards.csv", "Thumbs.db", "desktop.ini", "~$wards.csv", ".~lock.a.csv#"]


@pytest.fixture
def small(quick):
    """The commands, with a plan of one count."""
    Path("plan.toml").write_text(
        'dataset = "visits.toml"\ntitle = "Wards"\nbudget = { epsilon = 1 }\n[[query]]\n'
        'name = "wards"\nsql = "SELECT ward, COUNT(*) AS n FROM visits GROUP BY ward"\n'
    )
    edit("visits.toml", '"=A1"', '"=A1", "Łódź"')
    return quick


def process(line, before="", **options):
    """The real command, with buffered output as a user has it."""
    program = f"{before}\nfrom reticent_cli.app import start\nstart()"
    env = {**os.environ, "PYTHONUNBUFFERED": "", **options.pop("env", {})}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([sys.executable, "-c", program, *shlex.split(line)], env=env, **streams)


def hidden():
    return list(Path().rglob(".*"))


def once_before(patch, owner, name, act):
    step = getattr(owner, name)

    def preceded(*arguments, **options):
        patch.setattr(owner, name, step)
        act()
        return step(*arguments, **options)

    patch.setattr(owner, name, preceded)


def test_csv_keeps_the_spaces_and_joiners_of_every_script(capsys):
    values = [*ORDINARY, "two\r\nlines", "a\u2028b"]
    show(pl.DataFrame({"a\xa0b": [*values, "=1", "\x1b[2J"]}), Format.CSV)
    cells = [cell for (cell,) in csv.reader(io.StringIO(capsys.readouterr().out, newline=""))]
    assert cells == ["a\xa0b", *values, "'=1", "\ufffd[2J"]


@pytest.mark.parametrize("format", [Format.CSV, Format.TABLE])
def test_a_terminal_gets_them_too_but_nothing_that_steers_it(capsys, monkeypatch, format):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    show(pl.DataFrame({"a": [*ORDINARY, "a\rb\u202ec\x9bd\x1be"]}), format)
    printed = capsys.readouterr().out
    assert all(value in printed for value in ORDINARY)
    assert not set(printed) & set("\r\u202e\x9b\x1b")


@pytest.mark.slow
def test_redirected_output_is_utf8_whatever_the_code_page(small):
    windows = {"PYTHONIOENCODING": "cp1252"}
    assert "Łódź" in process(f"{QUERY} --format csv", env=windows).stdout.decode()
    assert "Łódź" in process("budget Łódź.toml", env=windows).stderr.decode()


def test_windows_does_not_expand_variables_in_an_argument(run, monkeypatch):
    monkeypatch.setenv("WARD", "expanded")
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**{**vars(os), "name": "nt"}))
    assert "$WARD.toml" in run("budget $WARD.toml", 2).err


@pytest.mark.parametrize("drive", ["D:\\", "\\\\server\\share\\"])
def test_a_file_on_another_drive_is_declared_by_its_full_path(run, monkeypatch, drive):
    path = SimpleNamespace(relpath=lambda file, _: ntpath.relpath(f"{drive}{file}", "C:\\work"))
    monkeypatch.setattr(declaring, "os", SimpleNamespace(path=path))
    run(f"{INIT} new.toml")
    assert tomllib.loads(Path("new.toml").read_text())["source"] == str(Path.cwd() / "visits.csv")


def test_a_declaration_in_a_linked_folder_finds_its_file(run):
    Path("private/tmp").mkdir(parents=True)
    Path("tmp").symlink_to("private/tmp")
    run(f"{INIT} tmp/new.toml")
    assert Path("tmp", tomllib.loads(Path("tmp/new.toml").read_text())["source"]).is_file()


@pytest.mark.slow
@pytest.mark.parametrize("litter", [[], LITTER], ids=["empty", "looked at"])
def test_an_empty_folder_takes_a_bundle_where_no_rename_replaces_one(small, monkeypatch, litter):
    def replace(source, target, rename=os.replace):
        if os.path.isdir(target):
            raise PermissionError(errno.EACCES, "Access is denied")
        rename(source, target)

    monkeypatch.setattr(os, "replace", replace)
    Path("out").mkdir()
    for name in litter:
        Path("out", name).touch()
    small(f"{PUBLISH} out")
    small("verify out")


@pytest.mark.slow
def test_a_link_to_an_empty_folder_takes_a_bundle(small):
    Path("shared").mkdir()
    Path("out").symlink_to("shared")
    small(f"{PUBLISH} out")
    small("verify shared")


@pytest.mark.parametrize("out", ["disk", "."])
def test_a_folder_that_cannot_be_replaced_is_refused_before_the_charge(small, monkeypatch, out):
    here = Path.cwd()
    Path("work/disk" if out == "disk" else "work").mkdir(parents=True)
    monkeypatch.setattr(os.path, "ismount", lambda path: Path(path).name == "disk")
    monkeypatch.setattr(bundles, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.chdir("work")
    assert "a new folder inside it" in small(f"publish {here}/plan.toml --out {out}", 2).err
    monkeypatch.chdir(here)
    assert not spent().amount


@pytest.mark.slow
def test_nothing_to_share_is_made_in_a_private_folder(small, monkeypatch):
    """On Windows the mode 0o700 becomes an access list, which no chmod or rename undoes."""
    modes, mkdir = [], os.mkdir

    def noting(path, mode=0o777):
        modes.extend([mode] * Path(path).absolute().is_relative_to(Path.cwd()))
        mkdir(path, mode)

    Path("team").mkdir()
    Path("team").chmod(0o2775)
    monkeypatch.setattr(os, "mkdir", noting)
    small(f"{PUBLISH} team/out")
    small(f"{BOTH} --out team/rows.csv")
    assert set(modes) == {0o777}
    assert Path("team/out").stat().st_mode & 0o2755 == 0o2755


@pytest.mark.slow
def test_a_disk_with_no_links_or_modes_takes_what_is_published(small, monkeypatch):
    def unsupported(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    small(QUERY)
    monkeypatch.setattr(os, "link", unsupported)
    monkeypatch.setattr(Path, "chmod", unsupported)
    small(f"{PUBLISH} out")
    small(f"{BOTH} --out rows.csv")


@pytest.mark.slow
def test_a_bundle_that_was_looked_at_still_verifies(small):
    small(f"{PUBLISH} out")
    for name in LITTER:
        Path("out", name).touch()
    small("verify visits.toml --bundle out")
    small(f"{PUBLISH} out")
    Path("out/.rows.csv").touch()
    assert ".rows.csv is not in the manifest" in small("verify out", 1).err


def test_a_bundle_that_may_not_be_read_fails_its_check(monkeypatch):
    def read(path, allowed=Path.read_bytes):
        if path.suffix == ".csv":
            raise PermissionError(errno.EACCES, "Permission denied", path.name)
        return allowed(path)

    monkeypatch.setattr(Path, "read_bytes", read)
    found = bundles.problems(Path(__file__).parents[1] / "publishing/formats/1/report")
    assert found == ["quartiles.csv cannot be read: Permission denied."]


@pytest.mark.slow
def test_csv_files_tell_excel_that_they_are_utf8(small):
    small(f"{PUBLISH} out")
    small(f"{BOTH} --out rows.csv")
    for name in ("out/wards.csv", "rows.csv"):
        assert Path(name).read_bytes().startswith(b"\xef\xbb\xbfward,")
    assert "Łódź" in pl.read_csv("out/wards.csv")["ward"]


@pytest.mark.slow
@pytest.mark.parametrize("line", [QUERY, "history visits.toml", "explain --epsilon 1"])
def test_a_closed_pipe_changes_nothing_else(small, line):
    small(QUERY)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        ended, both = process(line, stdout=closed), process(line, stdout=closed, stderr=closed)
    assert (ended.returncode, both.returncode) == (0, 0)
    assert ended.stderr.decode() == small(line).err


def test_a_closed_pipe_on_windows_is_no_error_either(tmp_path, monkeypatch):
    def invalid(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    with (tmp_path / "pipe").open("w") as pipe, monkeypatch.context() as patch:
        patch.setattr(pipe, "write", invalid)
        patch.setattr(sys, "stdout", pipe)
        emit("rows")


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["--help", "budget visits.toml", "verify visits.toml", QUERY])
def test_output_to_a_full_disk_is_an_error_in_two_lines(small, line):
    small(QUERY)
    with open("/dev/full", "wb") as full:
        ended = process(line, stdout=full)
    assert ended.returncode == 2
    assert b"No space left on device" in ended.stderr
    assert len(ended.stderr.splitlines()) == 2


@pytest.mark.slow
@pytest.mark.parametrize("ledger", ["new.db", "postgresql://me:secret@127.0.0.1/never_opened"])
def test_a_full_disk_leaves_no_part_of_a_declaration(run, ledger):
    before = contents(".")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))"
    ended = process(
        f"{INIT} new.toml --ledger {ledger}", limit, env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert b"new.toml cannot be written" in ended.stderr
    assert contents(".") == before


def test_a_declaration_that_appears_meanwhile_is_kept(run, monkeypatch):
    once_before(monkeypatch, facade, "read_file", lambda: Path("new.toml").write_text("theirs"))
    assert "already exists" in run(f"{INIT} new.toml", 2).err
    assert Path("new.toml").read_text() == "theirs"


@pytest.mark.slow
@pytest.mark.parametrize("line", [f"{PUBLISH} out", f"{BOTH} --algorithm mst --out rows.csv"])
def test_a_kill_leaves_no_draft_or_one_that_the_next_run_removes(small, line):
    kill = "lambda *_: os.kill(os.getpid(), 9)"
    charging = f"import os, reticent.core.ledger.account as a; a.store_in = {kill}"
    assert process(line, charging).returncode == -signal.SIGKILL
    assert hidden() == []
    paid = spent()
    writing = f"import os, pathlib; pathlib.Path.write_bytes = {kill}"
    assert process(line, writing).returncode == -signal.SIGKILL
    assert hidden()
    small(line)
    assert (hidden(), spent()) == ([], paid)


@pytest.mark.slow
@pytest.mark.parametrize(("owner", "step"), [(bundles, "_files"), (Path, "write_bytes")])
def test_two_publishers_of_one_plan_both_succeed(small, monkeypatch, owner, step):
    once_before(monkeypatch, owner, step, lambda: dp.publish("plan.toml", "out"))
    small(f"{PUBLISH} out")
    small("verify visits.toml --bundle out")
    assert (hidden(), spent()) == ([], dp.loss_of(1))


@pytest.mark.slow
def test_the_loser_of_a_folder_is_told_so_and_finishes_for_free(small, monkeypatch):
    Path("other.toml").write_text(Path("plan.toml").read_text().replace("Wards", "Theirs"))
    once_before(monkeypatch, Path, "write_bytes", lambda: dp.publish("other.toml", "out"))
    assert "Another program wrote to" in small(f"{PUBLISH} out", 2).err
    assert "Theirs" in Path("out/report.html").read_text()
    paid = spent()
    small(f"{PUBLISH} mine")
    assert (hidden(), spent()) == ([], paid)


@pytest.mark.slow
@pytest.mark.parametrize("theirs", ["rows.csv", "rows.html"])
def test_rows_overwrite_no_file_that_appears_meanwhile(small, monkeypatch, theirs):
    once_before(monkeypatch, synthetic, "as_file", lambda: Path("made", theirs).write_text("x"))
    assert f"wrote to made/{theirs} meanwhile" in small(f"{BOTH} --out made/rows.csv", 2).err
    assert contents("made") == {theirs: b"x"}


@pytest.mark.slow
def test_rows_are_not_left_without_their_page(small, monkeypatch):
    def replace(source, target, rename=os.replace):
        (no_space if str(target).endswith(".html") else rename)(source, target)

    monkeypatch.setattr(os, "replace", replace)
    assert "No space left" in small(f"{BOTH} --out made/rows.csv", 2).err
    assert contents("made") == {}


def test_a_declaration_that_cannot_be_marked_leaves_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "t.toml").write_text('name = "t"\n')
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(ValueError, match="No space left"):
        mark_created(path, is_private=False)
    assert list(tmp_path.iterdir()) == [path]


def test_windows_refuses_a_query_named_like_a_device(monkeypatch):
    text = {"dataset": "t.toml", "budget": {}, "query": [{"name": "Con", "sql": "SELECT 1"}]}
    plan = PlanFile.model_validate(text)
    assert expand(plan, [])[0].name == "Con"
    monkeypatch.setattr("sys.platform", "win32")
    with pytest.raises(ValueError, match="Windows reserves"):
        expand(plan, [])
