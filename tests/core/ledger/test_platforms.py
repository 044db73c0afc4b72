"""SQLite ledgers on Windows and on disks with no hard links, by simulation."""

import errno
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path, PureWindowsPath

import pytest
from core.ledger.shorthand import people, spends, total
from core.ledger.test_bad_input import refused

import reticent as dp
from reticent.core.ledger import sqlite


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.db"


def without_links(patch, first=lambda: None, code=errno.EPERM):
    def link(*_):
        first()
        raise OSError(code, os.strerror(code))

    patch.setattr(os, "link", link)


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOTSUP, errno.EINVAL])
def test_a_ledger_is_created_without_hard_links(path, monkeypatch, code):
    without_links(monkeypatch, code=code)
    total(people(path), 0).release()
    assert spends(dp.Ledger(path, "p")) == 1
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_ledger_that_was_created_meanwhile_is_kept(path, monkeypatch):
    def overtake():
        without_links(monkeypatch)
        total(people(path), 0).release()

    without_links(monkeypatch, overtake)
    assert spends(people(path).ledger) == 1
    assert list(path.parent.iterdir()) == [path]


def test_of_racing_creators_only_one_puts_its_ledger_in_place(path, monkeypatch):
    racers, rename, renamed = 6, os.rename, []
    overlap = threading.Barrier(2)

    def slow_rename(*paths):
        """It waits for any other creator that has also found the place empty."""
        with suppress(threading.BrokenBarrierError):
            overlap.wait(0.3)
        renamed.append(paths)
        rename(*paths)

    without_links(monkeypatch, threading.Barrier(racers, timeout=60).wait)
    monkeypatch.setattr(os, "rename", slow_rename)
    with ThreadPoolExecutor(racers) as pool:
        list(pool.map(lambda number: total(people(path), number).release(), range(racers)))
    ledger = dp.Ledger(path, "p")
    ledger.verify()
    assert (len(renamed), spends(ledger)) == (1, racers)
    assert list(path.parent.iterdir()) == [path]


def test_a_creation_that_fails_does_not_hinder_the_next(path, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    without_links(monkeypatch)
    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", no_space)
        with refused("No space left"):
            people(path)
    assert not path.exists()
    total(people(path), 0).release()
    assert list(path.parent.iterdir()) == [path]


def test_a_ledger_opens_on_a_network_share(tmp_path, monkeypatch):
    """To Windows, the first folder after two slashes is a server. Here it is still that folder."""
    path = tmp_path / "Łódź #1 100%41?.db"
    monkeypatch.setattr(Path, "as_uri", lambda self: PureWindowsPath(self).as_uri())
    total(people(f"/{path}"), 0).release()
    assert spends(dp.Ledger(path, "p")) == 1
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (r"\\server\share\a b.db", "file:////server/share/a%20b.db"),
        ("//server/share/a.db", "file:////server/share/a.db"),
        (r"D:\budgets\#1.db", "file:///D:/budgets/%231.db"),
        ("z:/ł.db", "file:///z:/%C5%82.db"),
    ],
)
def test_windows_paths_become_uris_that_sqlite_accepts(path, uri):
    assert sqlite._uri(PureWindowsPath(path)) == uri
    with closing(sqlite3.connect(f"{uri}?mode=memory", uri=True)) as connection:
        connection.execute("SELECT 1")
