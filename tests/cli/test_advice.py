"""What the commands say beside a result, and after a failure."""

import json
import shutil
import sqlite3
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from cli.test_commands import BY_WARD, edit, run, spent
from cli.test_synthesize import BOTH, quick

import reticent as dp
from reticent.core.ledger import account

__all__ = ["quick", "run"]

PUBLISH = "publish plan.toml --out"
QUERY = f"query visits.toml {BY_WARD} --epsilon 1"


def no_space(*_):
    raise OSError(28, "No space left on device")


def test_the_declared_limit_is_in_the_terminal_the_manifest_and_the_report(run):
    edit(
        "visits.toml", "contributions = 2", 'identifier = "patient"\nmax_rows = 50\nmax_groups = 2'
    )
    for _ in range(2):
        printed = run(f"{QUERY} --format csv")
        assert "at most 50 rows" in printed.err
        assert "between 0 and 240" in printed.err
        assert "at most" not in printed.out
    edit("plan.toml", "accuracy = 6", "")
    edit("plan.toml", "per = 400", "per = 4000")
    run(f"{PUBLISH} out")
    queries = json.loads(Path("out/manifest.json").read_text())["queries"]
    assert all("at most 50 rows" in " ".join(query["notes"]) for query in queries)
    assert Path("out/report.html").read_text().count("at most 50 rows") == len(queries)


def test_a_bundle_with_no_notes_is_published_again_for_free(tmp_path):
    folder = shutil.copytree(
        Path(__file__).parents[1] / "publishing" / "formats" / "1", tmp_path / "copy"
    )
    for out in ("report", "new"):
        releases = dp.publish(folder / "plan.toml", folder / out)
    assert "between 0 and 60" in repr(releases["quartiles"])
    assert "between 0 and 60" in (folder / "new" / "report.html").read_text()
    paid = dp.Context.from_file(folder / "visits.toml").current_privacy_loss()
    assert paid == dp.loss_of(epsilon=1, delta=1e-6)


def fill_the_disk(patch):
    patch.setattr(Path, "write_bytes", no_space)


def fill_the_ledger(patch):
    """It has room for one more answer."""
    store, stored = account.store_in, []

    def once(book, entry, answer, kept):
        if stored:
            error = sqlite3.OperationalError()
            error.sqlite_errorname = "SQLITE_FULL"
            raise error
        stored.append(entry)
        return store(book, entry, answer, kept)

    patch.setattr(account, "store_in", once)


def fill_the_output(patch):
    patch.setattr(sys, "stdout", printed := Path("printed").open("w"))  # noqa: SIM115
    patch.setattr(printed, "write", no_space)
    return printed


@pytest.mark.parametrize(
    ("first", "second", "fill"),
    [
        (f"{PUBLISH} a", f"{PUBLISH} b", fill_the_disk),
        (f"{PUBLISH} a", f"{PUBLISH} b", fill_the_ledger),
        (QUERY, QUERY, fill_the_output),
        (f"{BOTH} --out a.csv", f"{BOTH} --out b.csv", fill_the_disk),
    ],
)
@pytest.mark.thorough
def test_the_advice_after_a_failed_fresh_run_is_free(quick, monkeypatch, first, second, fill):
    quick(first)
    once = spent()
    with monkeypatch.context() as patch, fill(patch) or nullcontext():
        message = quick(f"{second} --fresh", 2).err
    assert message.count("Run it again without --fresh") == 1
    assert "not charged twice" not in message
    paid = spent()
    assert paid.epsilon == 2 * once.epsilon
    quick(second)
    assert spent() == paid
    history = dp.Context.from_file("visits.toml").ledger.history()
    assert "no answer stored" not in history["status"]


def test_python_gets_the_same_advice_and_the_new_answers(run, monkeypatch):
    old = dp.publish("plan.toml")
    with monkeypatch.context() as patch:
        fill_the_disk(patch)
        with pytest.raises(dp.ReticentError, match="again without fresh=True"):
            dp.publish("plan.toml", "out", fresh=True)
    paid = spent()
    assert dp.publish("plan.toml", "out")["total"].entry > old["total"].entry
    assert spent() == paid


def test_a_fresh_run_that_was_not_charged_is_not_told_to_drop_the_flag(run):
    assert "--fresh" not in run(f"{PUBLISH} plan.toml/out --fresh", 2).err
