"""The processes in which queries run, each under a limit on its memory and its time.

Planners take every request first, and never read a row for it. Readers take those that need rows.
"""

import faulthandler
import gc
import math
import multiprocessing
import os
import queue
import signal
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from reticent import ReticentError, facade
from reticent_service.refusals import Refusal, refusal_for, unavailable

_TOO_MUCH = (
    "This query takes too much time or memory to plan or to show{}.\nAsk a simpler one, or one "
    "with fewer keys."
)
_PLANNING, _GRACE, _LOOK = 20, 5, 0.02
"""Seconds: for work that reads no row, after a reading's last chance, and between two looks."""


@dataclass(frozen=True)
class Task:
    """With no request, it asks for the dataset's description."""

    dataset: str
    analyst: str
    request: "facade.QueryRequest | facade.BatchRequest | None"
    memory_mb: int


class Lost(Exception):
    """A reader died or was stopped over a request. That may follow from its rows at any time,
    since the memory that it holds does."""

    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def _work(pipe: Connection, paths: Mapping[str, Path], reads: bool) -> None:
    """It outlives a signal, and even its parent, for long enough to store what was paid for."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    # An engine's warnings and panics may quote a row.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)

    def tell(kind: str, value: object = None) -> None:
        with suppress(OSError):
            pipe.send((kind, value))

    def starting(seconds: float) -> None:
        faulthandler.dump_traceback_later(facade.LATEST * seconds + 2 * _PLANNING, exit=True)
        tell("starting" if seconds else "planning", seconds)

    def opened(name: str) -> facade.Desk:
        return facade.Desk(paths[name], starting if reads else None)

    def outcome(task: Task) -> Any:
        try:
            if desks[task.dataset].is_stale():
                tell("opening")
                desks[task.dataset] = opened(task.dataset)
                tell("planning")
        except ReticentError as error:
            return unavailable(error)
        try:
            desk = desks[task.dataset]
            return desk.answer(task.analyst, task.request) if task.request else desk.describe()
        except facade.ReadsRowsError:
            return None
        except BaseException as error:  # Polars' panics are not Exceptions.
            return refusal_for(error)

    try:
        desks = {name: opened(name) for name in paths}
    except ReticentError as error:
        return tell("failed", str(error))
    gc.freeze()
    tell("ready")
    with suppress(EOFError, OSError):
        while True:
            tell("done", outcome(pipe.recv()))
            faulthandler.cancel_dump_traceback_later()


class _Worker:
    def __init__(self, paths: Mapping[str, Path], reads: bool) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs, paths, reads))
        self._process.start()
        theirs.close()
        self._is_ready, self._reads = False, reads

    @property
    def is_alive(self) -> bool:
        return not self._pipe.closed and self._process.is_alive()

    def wait_until_ready(self) -> None:
        if not self._is_ready:
            kind, words = "failed", "A worker stopped as it opened the data.\nGive it more memory."
            with suppress(EOFError, OSError):
                kind, words = self._pipe.recv()
            if kind != "ready":
                self.close()
                raise facade.InvalidInputError(words)
            self._is_ready = True

    def run(self, task: Task) -> Any:
        """A reader that is lost is reported at the time that it would have answered."""
        start, seconds, limit = time.monotonic(), None, float(_PLANNING)
        with suppress(EOFError, OSError, psutil.Error):
            self._pipe.send(task)
            process = psutil.Process(self._process.pid)
            while time.monotonic() < start + limit:
                if not self._pipe.poll(_LOOK):
                    if process.memory_info().rss > task.memory_mb * 2**20:
                        break
                    continue
                match self._pipe.recv():
                    case "done", outcome:
                        return outcome
                    case "starting", given:
                        start = start if seconds else time.monotonic()
                        seconds, limit = given, facade.LATEST * given + _GRACE
                    case kind, _:
                        start, seconds = time.monotonic(), None
                        limit = math.inf if kind == "opening" else _PLANNING
        self._process.kill()
        self.close()
        if seconds is not None:
            due = min(facade.slot_after(time.monotonic() - start, seconds), limit)
            refusal = refusal_for(facade.ReadingFailedError())
        elif self._reads and limit < math.inf:
            words = _TOO_MUCH.format(", which counts towards suspending its analyst")
            due, refusal = limit, Refusal(424, words, cause="a reader was stopped")
        else:
            cause = "a worker was stopped outside a reading"
            return Refusal(400, _TOO_MUCH.format(""), cause=cause)
        time.sleep(max(start + due - time.monotonic(), 0))
        raise Lost(refusal)

    def close(self) -> None:
        self._pipe.close()
        self._process.join()


class Pool:
    """Tasks are taken in turn, so each one's wait is made of the times of those before it."""

    def __init__(self, paths: Mapping[str, Path], size: int, reads: bool) -> None:
        self._paths, self._reads = paths, reads
        self._threads = ThreadPoolExecutor(size)
        self._idle: queue.Queue[_Worker] = queue.Queue()
        for _ in range(size):
            self._idle.put(_Worker(paths, reads))

    def wait_until_ready(self) -> None:
        for worker in list(self._idle.queue):
            worker.wait_until_ready()

    def submit(self, task: Task) -> Future[Any]:
        return self._threads.submit(self._run, task)

    def close(self) -> None:
        """Every task that was submitted is finished first."""
        self._threads.shutdown()
        for worker in list(self._idle.queue):
            worker.close()

    def _run(self, task: Task) -> Any:
        worker = self._idle.get()
        try:
            if not worker.is_alive:
                worker.close()
                worker = _Worker(self._paths, self._reads)
            worker.wait_until_ready()
            return worker.run(task)
        except facade.InvalidInputError as error:
            return unavailable(error)
        finally:
            self._idle.put(worker)
