"""Running and joining lazy frames."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from threading import Thread
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl

from reticent.core.errors import DataError
from reticent.core.plan.tables import JoinKind

_Result = TypeVar("_Result")
Passes: TypeAlias = Generator[pl.LazyFrame, pl.DataFrame, _Result]
"""Work that yields each query that it needs, and is sent the query's rows."""

_FIRST_PROCESS = os.getpid()
_PATIENCE_SECONDS = 5
_WORTH_A_THREAD = 2**14
CAN_SHARE = tuple(map(int, pl.__version__.split(".")[:2])) >= (2, 2)
"""Older Polars can panic when it runs several queries as one."""


def flags(*, sharing: bool = False) -> pl.QueryOptFlags:
    """Filters are not moved into the scan.

    There they would skip Parquet row groups by their statistics, which may leave NaN out.
    Whether a row is read would then depend on the other rows of its row group.
    When it is sharing equal parts of plans, Polars may move filters whatever it is told.
    """
    return pl.QueryOptFlags(predicate_pushdown=False, comm_subplan_elim=sharing)


def run(lazy: pl.LazyFrame) -> pl.DataFrame:
    return _safely(lambda: lazy.collect(engine="streaming", optimizations=flags()))


def run_together(works: Sequence[Passes[_Result]]) -> list[_Result]:
    """Run the next query of every work at once, so that those on one table share its scan."""
    results: dict[int, _Result] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(works)))
    while answers:
        asked: dict[int, pl.LazyFrame] = {}
        for i, rows in answers.items():
            try:
                asked[i] = works[i].send(rows)
            except StopIteration as finished:
                results[i] = finished.value
        answers = dict(zip(asked, _run_all(list(asked.values())), strict=True))
    return [results[i] for i in range(len(works))]


def each_batch(rows: pl.LazyFrame, work: Callable[[pl.DataFrame], None]) -> Passes[None]:
    """Work on each batch of rows once, in any order and on any thread.

    Polars waits for a sink, so long batches are handed to as many threads as it may use.
    """
    keep_freed_memory()
    waiting: deque[Future[None]] = deque()
    with ThreadPoolExecutor(most := pl.thread_pool_size()) as threads:

        def take(batch: pl.DataFrame) -> None:
            if batch.height < _WORTH_A_THREAD or most < 2:
                return work(batch)
            waiting.append(threads.submit(work, batch))
            return waiting.popleft().result() if len(waiting) > 2 * most else None

        yield rows.sink_batches(take, maintain_order=False, lazy=True)
        for each in waiting:
            each.result()


def _run_all(queries: Sequence[pl.LazyFrame]) -> list[pl.DataFrame]:
    """A scan into which a filter has been moved is explained with a SELECTION."""
    sharing = flags(sharing=True)
    explain = partial(pl.explain_all, queries, optimizations=sharing)
    if len(queries) < 2 or not CAN_SHARE or "SELECTION" in _safely(explain):
        return list(map(run, queries))
    return _safely(lambda: pl.collect_all(queries, engine="streaming", optimizations=sharing))


@cache
def keep_freed_memory() -> None:
    """Have the C library use again the memory of the arrays that each batch of rows frees.

    glibc gives it back to the system, to be faulted in anew, until it has seen one large block
    freed: see M_MMAP_THRESHOLD in mallopt(3). That can double the time of array code.
    """
    np.empty(2**24, np.uint8)


def require_threads() -> None:
    """Refuse to go on in a fork where Polars would wait for ever for its parent's threads."""
    if not _has_threads(os.getpid()):
        raise DataError(
            "Polars cannot run here: this process was forked after Polars had started its threads."
            '\nStart workers with multiprocessing.get_context("spawn"), and open the ledger in '
            "each. Nothing was charged."
        )


@cache
def _has_threads(process: int) -> bool:
    """Polars does not say whether it had started them, so a small query finds out."""
    rows = pl.LazyFrame({"x": [2, 1, 2]}).group_by("x").len().sort("len", "x")
    probe = Thread(target=lambda: rows.collect(engine="streaming"), daemon=True)
    probe.start()
    probe.join(None if process == _FIRST_PROCESS else _PATIENCE_SECONDS)
    return not probe.is_alive()


def _safely(execute: Callable[[], _Result]) -> _Result:
    require_threads()
    try:
        return execute()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = type(error).__name__
    # Raised outside the handler, so that no traceback leads to a message quoting a row.
    raise DataError(
        f"The table could not be read ({cause}).\n"
        "Check that its file is still there and unchanged, then load it again."
    )


def join(
    left: pl.LazyFrame,
    right: pl.LazyFrame,
    on: Sequence[str],
    how: JoinKind,
    *,
    nulls_equal: bool = True,
    in_order: bool = False,
) -> pl.LazyFrame:
    """NaN meets NaN, whatever the other rows are.

    Older Polars misses it when it knows both sides to be sorted, so a float key is split
    into whether it is NaN and a number that never is.
    """
    schema = left.collect_schema()
    floats = [name for name in on if schema[name].is_float()]
    order: Any = "left" if in_order else "none"
    meet = partial(pl.LazyFrame.join, how=how, nulls_equal=nulls_equal, maintain_order=order)
    if not floats:
        return meet(left, right, on)
    parts = {f"{name} is NaN": pl.col(name).is_nan() for name in floats}
    parts |= {f"{name} as a number": pl.col(name).fill_nan(0.0) for name in floats}
    on = [*(name for name in on if name not in floats), *parts]
    joined = meet(left.with_columns(**parts), right.with_columns(**parts).drop(floats), on)
    return joined.drop(list(parts))
