"""What HTTP and the SQL port share: who is asking, how often they may, and who answers."""

import asyncio
import logging
import math
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from reticent import LedgerError, ReticentError, facade
from reticent_service.refusals import Refusal, refusal_for, unavailable, unknown_token
from reticent_service.workers import Lost, Pool, Task

log = logging.getLogger("reticent.service")

MOST_BYTES = 1_000_000
"""Of one request."""
_MOST_WAITING, _MOST_OF_ONE = 512, 64
_KEPT_BYTES = 100_000_000
_CHEAPER = 100
"""How many other requests, such as for a remembered answer, count as one query."""
_TICK = 0.05

_T = TypeVar("_T")


@dataclass(frozen=True)
class Caller:
    """Someone whose token was good a moment ago. It serves for one request."""

    name: str
    roster: "facade.Roster"
    standing: "facade.Standing"

    @property
    def dataset(self) -> str:
        return self.roster.name


@dataclass(frozen=True)
class Answer:
    reply: "facade.Reply"
    left: dict[str, Any]


class Service:
    def __init__(self, paths: Sequence[Path], workers: int) -> None:
        rosters = [facade.Roster(path) for path in paths]
        self.rosters = {each.name: each for each in rosters}
        if len(self.rosters) < len(paths):
            raise facade.InvalidInputError("Two datasets have one name.\nServe each apart.")
        named = dict(zip(self.rosters, paths, strict=True))
        self._planners, self._readers = (Pool(named, workers, reads) for reads in (False, True))
        try:
            self._readers.wait_until_ready()
            self._planners.wait_until_ready()
        except BaseException:
            self.close()
            raise
        self._kept: OrderedDict[object, facade.Reply] = OrderedDict()
        self._kept_bytes = self._readings = 0
        self._descriptions: dict[str, tuple[object, dict[str, Any]]] = {}
        self._under_way: dict[object, asyncio.Task[facade.Reply]] = {}
        self._waiting: Counter[tuple[str, str]] = Counter()
        self._credit: dict[tuple[str, str], tuple[float, float]] = {}

    async def drain(self) -> None:
        """Wait for the queries under way, whether or not their callers are still there."""
        await asyncio.gather(*self._under_way.values(), return_exceptions=True)

    def close(self) -> None:
        self._planners.close()
        self._readers.close()

    async def caller(self, digest: str) -> Caller:
        """By the hash of a token. The ledger is read each time, so a revocation holds at once."""
        failure = unknown_token()
        for roster in self.rosters.values():
            try:
                standing = await self.reading(roster.standing)
            except Refusal as refusal:
                failure = refusal
                continue
            if (name := standing.holder_of(digest)) is not None:
                caller = Caller(name, roster, standing)
                self._count(caller, 1 / _CHEAPER)
                return caller
        raise failure

    async def reading(self, read: Callable[..., _T], *args: object) -> _T:
        """Use a ledger without holding up other requests."""
        try:
            return await asyncio.to_thread(read, *args)
        except LedgerError as error:
            raise unavailable(error) from None

    async def describe(self, caller: Caller) -> dict[str, Any]:
        epoch, found = self._descriptions.get(caller.dataset, (None, {}))
        if epoch != caller.standing.epoch:
            found = await self._run(self._planners, caller, None)
            self._descriptions[caller.dataset] = caller.standing.epoch, found
        return found

    async def ask(
        self, caller: Caller, request: "facade.QueryRequest | facade.BatchRequest"
    ) -> Answer:
        try:
            caller.standing.require_standing(caller.name)
        except ReticentError as error:
            raise refusal_for(error) from None
        key = caller.dataset, caller.standing.epoch, repr(request)
        if (reply := self._kept.get(key)) is not None:
            self._kept.move_to_end(key)
            return Answer(reply, caller.standing.left_to(caller.name))
        # A retry joins its first try.
        if (task := self._under_way.get(own := (caller.name, key))) is None:
            self._admit(caller)
            task = self._under_way[own] = asyncio.create_task(self._answer(caller, request, key))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        reply = await asyncio.shield(task)
        return Answer(reply, (await self.reading(caller.roster.standing)).left_to(caller.name))

    async def evenly(self, start: float) -> None:
        """While rows are read, every reply waits for a whole number of ticks after its `start`."""
        if self._readings:
            await asyncio.sleep(-(time.monotonic() - start) % _TICK)

    async def _answer(
        self, caller: Caller, request: "facade.QueryRequest | facade.BatchRequest", key: object
    ) -> "facade.Reply":
        try:
            reply: facade.Reply = await self._run(
                self._planners, caller, request
            ) or await self._read(caller, request)
        finally:
            self._waiting[caller.dataset, caller.name] -= 1
            del self._under_way[caller.name, key]
        if reply.is_lasting and key not in self._kept:
            self._kept[key] = replace(reply, is_charged=False)
            self._kept_bytes += _size(key, reply)
            while self._kept_bytes > _KEPT_BYTES:
                self._kept_bytes -= _size(*self._kept.popitem(last=False))
        return reply

    async def _read(
        self, caller: Caller, request: "facade.QueryRequest | facade.BatchRequest"
    ) -> Any:
        self._readings += 1
        try:
            return await self._run(self._readers, caller, request)
        except Lost as lost:
            await self.reading(caller.roster.record_fault, caller.name, "A query was stopped.")
            raise lost.refusal from None
        finally:
            self._readings -= 1

    async def _run(
        self,
        pool: Pool,
        caller: Caller,
        request: "facade.QueryRequest | facade.BatchRequest | None",
    ) -> Any:
        task = Task(caller.dataset, caller.name, request, caller.roster.settings.memory_mb)
        if isinstance(outcome := await asyncio.wrap_future(pool.submit(task)), Refusal):
            raise outcome
        return outcome

    def _admit(self, caller: Caller) -> None:
        who = caller.dataset, caller.name
        if self._waiting[who] >= _MOST_OF_ONE or len(self._under_way) >= _MOST_WAITING:
            words = "Too many queries are waiting.\nAsk again once some have been answered."
            raise Refusal(429, words, {"retry_after": 1})
        self._count(caller, 1)
        self._waiting[who] += 1

    def _count(self, caller: Caller, cost: float) -> None:
        """Credit comes back evenly, up to a minute's worth."""
        rate, now = caller.roster.settings.queries_per_minute, time.monotonic()
        credit, then = self._credit.get(who := (caller.dataset, caller.name), (rate + 1, now))
        credit = min(credit + (now - then) * rate / 60, rate + 0.99)
        if credit < cost:
            wait = math.ceil((cost - credit) * 60 / rate)
            words = f"You may ask {rate:,} queries a minute.\nAsk again in {wait} seconds."
            raise Refusal(429, words, {"retry_after": wait})
        self._credit[who] = credit - cost, now


def _size(key: object, reply: "facade.Reply") -> int:
    return len(repr(key)) + len(reply.rows or b"") + len(repr(reply.fields))
