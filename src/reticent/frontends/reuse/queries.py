"""Any other query: what earlier ones chose privately is used again, and their draws are pooled.

All of this is post-processing of stored answers. The core sees an ordinary query, with listed keys
and given bounds, at the budget that is still missing.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any

import polars as pl

from reticent.core.accounting.loss import PrivacyLoss, nothing
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.jobs import Recall, StoredJob, TableJob
from reticent.core.ledger.measurements import Held
from reticent.core.ledger.state import checksum, to_text
from reticent.core.mechanisms.measurement import Chosen, NoisyTable
from reticent.core.plan.codec import to_json
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.tables import Aggregate
from reticent.core.release import Job
from reticent.core.stability.queries import analyse
from reticent.frontends.frame import public_table
from reticent.frontends.reuse.routes import Aim, Route
from reticent.postprocess.answers import ESTIMATOR, Answer, Estimator, Sizes, calibrate, rehearse
from reticent.postprocess.forecast import summary_at, summary_of
from reticent.postprocess.pooling import can_pool, emptied, pooled, precision
from reticent.postprocess.result import jobs_for, release_of
from reticent.postprocess.shown import Shown

# A little more than the difference is bought, since whole numbers round the pooled error up.
_MARGIN = 1.005
_FAR_LOWER = 2

Draws = Sequence[tuple[int, Answer]]
"""Earlier answers to one query, each with its entry."""


class Memory:
    """A query, `settled` with the keys, bounds and norms that the ledger remembers for it."""

    def __init__(
        self,
        curator: Curator,
        query: Aggregate,
        gaussian: bool,
        fresh: bool,
        threshold: float = math.inf,
    ) -> None:
        """Keys are chosen anew where the query's own `threshold` would let many more through."""
        self._curator, self.query, self._gaussian = curator, query, gaussian
        self.entries: set[int] = set()
        self.sizes: Sizes | None = None
        self.chosen: Chosen = {}
        self.keys: pl.DataFrame | None = None
        for name, statistic, label in () if fresh else self._choices():
            for entry, answer in self._load(name)[-1:]:
                if answer.sizes and answer.sizes.threshold > _FAR_LOWER * threshold:
                    continue
                self.entries.add(entry)
                if statistic is None:
                    self.keys, self.sizes = answer.keys, answer.sizes
                else:
                    self.chosen.setdefault(statistic.name, {})[label] = answer.chosen[""][label]
        self.settled = _settled(query, self.keys, self.chosen)
        self.draws = [] if fresh else self._load(self._name("draws", self.settled))

    @property
    def remembered(self) -> str:
        labels = {label + "s" * (label == "norm") for x in self.chosen.values() for label in x}
        return " and ".join([*["keys"] * (self.keys is not None), *sorted(labels)])

    def kept(self, answer: Answer) -> dict[Held, bytes]:
        """A new answer's own draws, and whatever it chose."""
        kept = {}
        for name, statistic, label in self._choices():
            if statistic is None and answer.sizes is not None and answer.keys.height:
                kept[name] = Answer(answer.keys, {}, answer.sizes, {})
            elif statistic and label in answer.chosen.get(statistic.name, {}):
                kept[name] = Answer(pl.DataFrame(), {}, None, {"": answer.chosen[statistic.name]})
        keys = self.keys if answer.sizes is None else answer.keys
        settled = _settled(self.query, keys, _merged(self.chosen, answer.chosen))
        kept[self._name("draws", settled)] = answer
        return {Held(name): ESTIMATOR.to_bytes(each) for name, each in kept.items()}

    def _choices(self) -> Iterator[tuple[str, Statistic | None, str]]:
        """The name of each thing that the query leaves open, with its statistic and label."""
        query = self.query
        if query.by and analyse(query, self._curator.catalog).keys.table is None:
            yield self._name("keys", query.table, query.by), None, "keys"
        for each in query.statistics:
            values = query.table, [query.inputs[i] for i in each.inputs]
            if each.auto_bounds:
                kind = each.kind is Stat.QUANTILE, query.clip is not None
                yield self._name("bounds", *values, kind), each, "bounds"
            norms = query.clip and query.clip.norms
            if isinstance(norms, tuple) and each.name not in dict(norms):
                # An L1 norm is much the same by any groups, and an L2 norm is not.
                by = query.by if self._gaussian else None
                sums = each.bounds if each.kind is Stat.SUM else None
                yield self._name("norm", *values, each.kind, sums, by), each, "norm"

    def _name(self, kind: str, *parts: object) -> str:
        text = to_json(parts, len(self._curator.catalog) == 1)
        return checksum(to_text([kind, self._curator.snapshot, text]))

    def _load(self, name: str) -> list[tuple[int, Answer]]:
        account = self._curator.account
        stored = account.values_of(account.held([name]))
        return [(held.entry, ESTIMATOR.from_bytes(x or b"")) for held, x in stored.items()]


def _settled(query: Aggregate, keys: pl.DataFrame | None, chosen: Chosen) -> Aggregate:
    statistics = []
    norms: dict[str, float] = {}
    for each in query.statistics:
        own: Mapping[str, Any] = chosen.get(each.name, {})
        given = replace(each, bounds=own.get("bounds"), auto_bounds=False)
        statistics.append(given if "bounds" in own else each)
        norms |= {each.name: float(own["norm"])} if "norm" in own else {}
    clip = query.clip
    if clip and isinstance(clip.norms, tuple):
        clip = replace(clip, norms=tuple(sorted((dict(clip.norms) | norms).items())))
    listed = query.keys if keys is None else public_table(keys).table
    return replace(query, statistics=tuple(statistics), keys=listed, clip=clip)


def _merged(first: Chosen, second: Chosen) -> Chosen:
    return {name: first.get(name, {}) | second.get(name, {}) for name in first | second}


@dataclass(frozen=True)
class _Pooling(Estimator):
    memory: Memory
    earlier: Sequence[Answer] = field(default_factory=list)
    draws: bool = True
    """Whether the job adds noise of its own."""

    def answer(self, table: NoisyTable) -> Answer:
        return self.with_memory(pooled([*self.earlier, *self._own(table)]))

    def with_memory(self, answer: Answer) -> Answer:
        chosen = _merged(self.memory.chosen, answer.chosen)
        return replace(answer, sizes=self.memory.sizes or answer.sizes, chosen=chosen)

    def kept(self, table: NoisyTable) -> Mapping[Held, bytes]:
        return {held: x for own in self._own(table) for held, x in self.memory.kept(own).items()}

    def _own(self, table: NoisyTable) -> list[Answer]:
        return [ESTIMATOR.answer(table)] if self.draws else []


def buying(
    curator: Curator,
    query: Aggregate,
    wanted: PrivacyLoss | Aim,
    question: str | None,
    fresh: bool,
    reason: str,
) -> Route:
    """`reason` says why the query cannot draw on residuals."""
    like = wanted.like(curator) if isinstance(wanted, Aim) else wanted
    memory = Memory(
        curator, query, like.measure == "rho", fresh, _threshold(curator, query, wanted)
    )
    budget = wanted.budget(curator, memory.settled) if isinstance(wanted, Aim) else wanted
    shape = analyse(memory.settled, curator.catalog)
    target = rehearse(calibrate(shape, budget))
    columns = wanted.columns(query) if isinstance(wanted, Aim) else list(target.estimates)

    def lacking(draws: Draws) -> float:
        """The part of the wanted precision that they lack, in the column that lacks most."""
        held = (sum(precision(each.estimates[name]) for _, each in draws) for name in columns)
        parts = (x / precision(target.estimates[n]) for x, n in zip(held, columns, strict=True))
        return 1 - min(parts, default=len(draws))

    enough = [draws for draws in _usable(memory) if lacking(draws) <= 1e-9]
    if enough:
        return _stored(
            curator, memory, min(enough, key=lacking), question, "stored draws, for free"
        )
    draws = [each for each in memory.draws if can_pool(each[1])]
    path = f"ordinary: {reason}"
    if draws and budget.measure == "rho" and can_pool(target):
        part = min(Fraction(lacking(draws) * _MARGIN).limit_denominator(10**9), Fraction(1))
        budget = replace(budget, amount=budget.amount * max(part, Fraction(1, 10**6)))
        path = "stored draws, and a new one for the difference"
    else:
        draws = []
    calibration = calibrate(shape, budget)
    estimator = _Pooling(memory, [answer for _, answer in draws])
    job = TableJob(
        memory.settled, budget, _words(query), estimator, _recall(memory, draws, question)
    )
    own = rehearse(calibration)
    hollow = [emptied(answer) for _, answer in draws]
    summary = partial(summary_at, calibration, pooled([*hollow, own]))
    return replace(_route(curator, memory, job, path, summary), cost=calibration.price.cost.amount)


def _threshold(curator: Curator, query: Aggregate, wanted: PrivacyLoss | Aim) -> float:
    """What a key would have to pass if the query chose its own."""
    shape = analyse(query, curator.catalog)
    if query.by and shape.keys.table is None:
        with suppress(InvalidInputError):
            budget = wanted.budget(curator, query) if isinstance(wanted, Aim) else wanted
            if sizes := rehearse(calibrate(shape, budget)).sizes:
                return sizes.threshold
    return math.inf


def stored(curator: Curator, query: Aggregate) -> Route | None:
    """The most accurate answer from earlier draws of the same query, if there are any."""
    for gaussian in True, False:
        memory = Memory(curator, query, gaussian, fresh=False)
        if usable := _usable(memory):
            best = max(usable, key=lambda draws: _precisions(draws)[:1])
            entries = sorted({*memory.entries, *(entry for entry, _ in best)})
            question = checksum(to_text(["stored", to_json(query), entries]))
            return _stored(curator, memory, best, question, "stored draws alone")
    return None


def _usable(memory: Memory) -> list[Draws]:
    """All the Gaussian draws together, and each of the others by itself."""
    gaussian = [each for each in memory.draws if can_pool(each[1])]
    return [*[gaussian] * bool(gaussian), *([x] for x in memory.draws if not can_pool(x[1]))]


def _precisions(draws: Draws) -> list[float]:
    return [sum(precision(x.estimates[name]) for _, x in draws) for name in draws[0][1].estimates]


def _stored(
    curator: Curator, memory: Memory, draws: Draws, question: str | None, path: str
) -> Route:
    answers, free = [answer for _, answer in draws], nothing(curator.account.balance().total)
    estimator, recall = _Pooling(memory, answers, draws=False), _recall(memory, draws, question)
    job = StoredJob(memory.settled, free, _words(memory.query), estimator, recall)
    return _route(
        curator, memory, job, path, lambda alpha: summary_of(Shown(pooled(answers)), alpha)
    )


def _recall(memory: Memory, draws: Draws, question: str | None) -> Recall:
    return Recall(question, tuple(sorted({*memory.entries, *(entry for entry, _ in draws)})))


def _words(query: Aggregate) -> str:
    return jobs_for([(query, None)])[0].words


def _route(
    curator: Curator,
    memory: Memory,
    job: Job,
    path: str,
    summary: Callable[[float | None], pl.DataFrame],
) -> Route:
    if memory.remembered:
        way = "ordinary" if path.startswith("ordinary") else path
        path = f"{way}, with remembered {memory.remembered}"
    return Route([job], lambda paid: release_of(curator, memory.query, paid[0]), summary, path)
