"""Any other query: what earlier ones chose privately is used again, and their draws are pooled.

All of this is post-processing of stored answers. The core sees an ordinary query, with listed keys
and given bounds, at the budget that is still missing.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial
from types import MappingProxyType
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
from reticent.frontends.frame import Hints, public_table
from reticent.frontends.reuse.coverage import Restriction, restrictions
from reticent.frontends.reuse.routes import Aim, Route
from reticent.postprocess.answers import ESTIMATOR, Answer, Estimator, Sizes, calibrate, rehearse
from reticent.postprocess.forecast import summary_at, summary_of
from reticent.postprocess.pooling import can_pool, choice_noises, emptied, pooled, precision
from reticent.postprocess.result import jobs_for, release_of
from reticent.postprocess.shown import Shown

# A little more than the difference is bought, since whole numbers round the pooled error up.
_MARGIN = 1.005
_FAR_LOWER = 2

Draws = Sequence[tuple[int, Answer]]
"""Earlier answers to one query, each with its entry."""
Noises = Mapping[tuple[str, str], float]
"""For a statistic and the label of a choice, the variance of the counts that it is made from."""


class Memory:
    """A query, `settled` with the keys, bounds and norms that the ledger remembers for it."""

    def __init__(
        self,
        curator: Curator,
        hints: Hints,
        query: Aggregate,
        gaussian: bool,
        fresh: bool,
        threshold: float = math.inf,
        noises: Noises = MappingProxyType({}),
    ) -> None:
        """Whatever the query's own `threshold` or `noises` would choose far better is left open."""
        self._curator, self._hints, self.query, self._gaussian = curator, hints, query, gaussian
        self.entries: set[int] = set()
        self.sizes: Sizes | None = None
        self.chosen: Chosen = {}
        self.keys: pl.DataFrame | None = None
        is_open = bool(query.by) and analyse(query, curator.catalog).keys.table is None
        self._keys_name = self._name("keys", query.table, query.by) if is_open else None
        if self._keys_name and not fresh:
            for entry, answer in self._load(curator.account.held([self._keys_name])[-1:]):
                if answer.sizes and answer.sizes.threshold <= _FAR_LOWER * threshold:
                    self.entries.add(entry)
                    self.keys, self.sizes = answer.keys, answer.sizes
        for statistic, label, parts in () if fresh else self._choices():
            most = _FAR_LOWER**2 * noises.get((statistic.name, label), math.inf)
            names = [self._name(label, *parts, rows) for rows in self._rows_that_serve]
            usable = [
                x for name in names for x in curator.account.held([name]) if x.variance <= most
            ]
            for entry, answer in self._load(usable[-1:]):
                self.entries.add(entry)
                self.chosen.setdefault(statistic.name, {})[label] = answer.chosen[""][label]
        self.settled = _settled(query, self.keys, self.chosen)
        drawn = [] if fresh else curator.account.held([self._name("draws", self.settled)])
        self.draws = self._load(drawn)

    @property
    def remembered(self) -> str:
        labels = {label + "s" * (label == "norm") for x in self.chosen.values() for label in x}
        return " and ".join([*["keys"] * (self.keys is not None), *sorted(labels)])

    def kept(self, answer: Answer, noises: Noises) -> dict[Held, bytes]:
        """A new answer's own draws, and whatever it chose."""
        kept = {}
        if self._keys_name and answer.sizes is not None and answer.keys.height:
            kept[Held(self._keys_name)] = Answer(answer.keys, {}, answer.sizes, {})
        keys = self.keys if answer.sizes is None else answer.keys
        for statistic, label, parts in self._choices():
            if label in (own := answer.chosen.get(statistic.name, {})):
                name = self._name(label, *parts, self._rows_seen(keys))
                held = Held(name, noises[statistic.name, label])
                kept[held] = Answer(pl.DataFrame(), {}, None, {"": own})
        settled = _settled(self.query, keys, _merged(self.chosen, answer.chosen))
        kept[Held(self._name("draws", settled))] = answer
        return {held: ESTIMATOR.to_bytes(each) for held, each in kept.items()}

    def _choices(self) -> Iterator[tuple[Statistic, str, tuple[object, ...]]]:
        """Each bound and norm that the query leaves open, with what its name says but for keys."""
        query = self.query
        for each in query.statistics:
            values = query.table, [query.inputs[i] for i in each.inputs]
            if each.auto_bounds:
                yield each, "bounds", (*values, each.kind is Stat.QUANTILE, query.clip is not None)
            norms = query.clip and query.clip.norms
            if isinstance(norms, tuple) and each.name not in dict(norms):
                # An L1 norm is much the same by any groups, and an L2 norm is not.
                by = query.by if self._gaussian else None
                sums = each.bounds if each.kind is Stat.SUM else None
                yield each, "norm", (*values, each.kind, sums, by)

    def _rows_seen(self, keys: pl.DataFrame | None) -> list[Restriction]:
        return restrictions(_settled(self.query, keys, {}), self._curator.catalog, self._hints)

    @cached_property
    def _rows_that_serve(self) -> list[list[Restriction]]:
        """The rows that a choice may have seen, with the query's own last.

        A choice from all rows also serves a query that singles out none: one that lists no keys,
        or every declared key. A choice from some rows says nothing of any others.
        """
        singles_out = restrictions(self.query, self._curator.catalog, self._hints, True)
        own = self._rows_seen(self.keys)
        return [own] if singles_out or not own else [[], own]

    def _name(self, kind: str, *parts: object) -> str:
        text = to_json(parts, len(self._curator.catalog) == 1)
        return checksum(to_text([kind, self._curator.snapshot, text]))

    def _load(self, wanted: Sequence[Held]) -> list[tuple[int, Answer]]:
        stored = self._curator.account.values_of(wanted)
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
    noises: Noises = field(default_factory=dict)

    def answer(self, table: NoisyTable) -> Answer:
        return self.with_memory(pooled([*self.earlier, *self._own(table)]))

    def with_memory(self, answer: Answer) -> Answer:
        chosen = _merged(self.memory.chosen, answer.chosen)
        return replace(answer, sizes=self.memory.sizes or answer.sizes, chosen=chosen)

    def kept(self, table: NoisyTable) -> Mapping[Held, bytes]:
        kept = (self.memory.kept(own, self.noises) for own in self._own(table))
        return {held: values for each in kept for held, values in each.items()}

    def _own(self, table: NoisyTable) -> list[Answer]:
        return [ESTIMATOR.answer(table)] if self.draws else []


def buying(
    curator: Curator,
    hints: Hints,
    query: Aggregate,
    wanted: PrivacyLoss | Aim,
    question: str | None,
    fresh: bool,
    reason: str,
) -> Route:
    """`reason` says why the query cannot draw on residuals."""
    like = wanted.like(curator) if isinstance(wanted, Aim) else wanted
    threshold = _threshold(curator, query, wanted)

    def recalled(noises: Noises) -> tuple[Memory, PrivacyLoss]:
        memory = Memory(curator, hints, query, like.measure == "rho", fresh, threshold, noises)
        return memory, wanted.budget(curator, memory.settled) if isinstance(wanted, Aim) else wanted

    memory, budget = recalled({})
    if memory.chosen:
        memory, budget = recalled(_own_noises(curator, memory, budget))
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
    estimator = _Pooling(memory, [answer for _, answer in draws], noises=choice_noises(calibration))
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


def _own_noises(curator: Curator, memory: Memory, budget: PrivacyLoss) -> Noises:
    """If the query made its own choices. It may have no delta with which to choose its keys."""
    for query in memory.query, _settled(memory.query, memory.keys, {}):
        with suppress(InvalidInputError):
            return choice_noises(calibrate(analyse(query, curator.catalog), budget))
    return {}


def stored(curator: Curator, hints: Hints, query: Aggregate) -> Route | None:
    """The most accurate answer from earlier draws of the same query, if there are any."""
    for gaussian in True, False:
        memory = Memory(curator, hints, query, gaussian, fresh=False)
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
