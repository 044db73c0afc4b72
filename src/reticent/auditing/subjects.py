"""What can be audited, the pairs of inputs that it runs on, and running a query with no charge."""

import copy
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from reticent.auditing.events import Features, observe, require_not_a_ledger
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.engine import Cells, Reading
from reticent.core.errors import InvalidInputError
from reticent.core.jobs import TableJob
from reticent.core.measuring import Calibration
from reticent.core.mechanisms.partition_selection import WeightedSelection
from reticent.core.meter import Meter
from reticent.core.release import Job, bare
from reticent.core.stability.periods import periods_of
from reticent.core.stability.queries import analyse
from reticent.core.totals import BinCounts, Exact, Need
from reticent.core.workload import Tables, WorkloadJob, calibrate_tables
from reticent.engines.opening import as_declared
from reticent.engines.polars.engine import PolarsEngine, PolarsReading
from reticent.engines.polars.tables import Frame, Lowering
from reticent.framework.core import Measurement, require_member
from reticent.frontends.context.batch import Batch
from reticent.frontends.context.query import Query
from reticent.io.frames import as_source
from reticent.postprocess.answers import Answer, Answers, add_noise, calibrate

_CELLS_AT_ONCE = 500_000


class _InOrder(Lowering):
    def collect(
        self, frame: Frame, keys: Sequence[pl.Expr]
    ) -> tuple[pl.DataFrame, list[pl.Series]]:
        schema = frame.lazy.collect_schema()
        order = [name for name in frame.names.values() if not schema[name].is_nested()]
        return super().collect(Frame(frame.lazy.sort(order), frame.names), keys)


class _PairedEngine(PolarsEngine):
    """Takes the same places among sorted rows wherever it would sample.

    That pairs the samples of two neighbours, as the proofs of stability do.
    """

    lowering = _InOrder


class _Remembered:
    """A reading that computes each set of totals once."""

    def __init__(self, reading: PolarsReading) -> None:
        self._reading = reading
        self._cells: dict[tuple[Need, ...], Cells] = {}
        self._narrowed: dict[str | None, _Remembered] = {}

    def cells(self, needs: Sequence[Need]) -> Cells:
        if tuple(needs) not in self._cells:
            self._cells[tuple(needs)] = self._reading.cells(needs)
        return self._cells[tuple(needs)]

    def within(self, keys: pl.DataFrame) -> "_Remembered":
        return self._narrowed.setdefault(repr(keys.rows()), _Remembered(self._reading.within(keys)))

    def one_row_each(self) -> "_Remembered":
        if None not in self._narrowed:
            reading = self._reading
            rows = reading.rows.select(pl.col("^[kv][0-9]+$"))
            order = [name for name, dtype in rows.collect_schema().items() if not dtype.is_nested()]
            sampled = replace(reading, rows=rows.sort(order), people=[]).one_row_each()
            self._narrowed[None] = _Remembered(sampled)
        return self._narrowed[None]


@dataclass(frozen=True)
class _Copies:
    """Many copies of each group. Each gets its own noise, so one release is many runs.

    A further key says which copy and which group a cell is.
    """

    reading: Reading
    groups: Cells
    places: np.ndarray

    def cells(self, needs: Sequence[Need]) -> Cells:
        exact, group = self.reading.cells(needs).exact, self.places % self.groups.exact.groups
        histograms = {}
        for need, counts in exact.histograms.items():
            starts = np.searchsorted(counts.group, np.arange(exact.groups + 1))
            sizes = np.diff(starts)[group]
            rows = np.repeat(starts[group] - np.cumsum(sizes) + sizes, sizes) + np.arange(
                sizes.sum()
            )
            histograms[need] = BinCounts(
                np.repeat(np.arange(len(group)), sizes), counts.bin[rows], counts.count[rows]
            )
        totals = {total: values[group] for total, values in exact.totals.items()}
        keys = pl.DataFrame({f"k{i}": self.places for i in range(max(1, self.groups.keys.width))})
        return Cells(keys, Exact(len(group), totals, histograms))

    def within(self, keys: pl.DataFrame) -> "_Copies":
        return replace(self, places=keys.to_series().to_numpy())

    def one_row_each(self) -> "_Copies":
        return replace(self, reading=self.reading.one_row_each())


@dataclass(frozen=True)
class TableRun:
    """One query on one test input."""

    calibration: Calibration
    reading: Reading

    @property
    def cost(self) -> PrivacyLoss:
        return self.calibration.price.cost

    def answer(self) -> Answer:
        return add_noise(self.calibration, self.reading)

    def observe(self, runs: int) -> Features:
        selection = self.calibration.selection and self.calibration.selection[0]
        in_rounds = isinstance(selection, WeightedSelection)
        if in_rounds or any(part.choices for part, _ in self.calibration.parts):
            # A chosen bound, or a first round, bears on all groups: copies are not separate runs.
            return observe(lambda: shown(self.answer()), runs)
        groups = self.reading.cells([])
        reading = self.reading.within(groups.keys) if groups.keys.width else self.reading
        count = groups.exact.groups
        labels = [str(row) for row in groups.keys.rows()] if groups.keys.width else [""]
        names = ["the key", *(s.name for s in self.calibration.shape.query.statistics)]
        table = np.full((len(names), runs * count), np.nan)
        step = max(1, _CELLS_AT_ONCE // max(count, 1)) * max(count, 1)
        for start in range(0, runs * count, step):
            places = np.arange(start, min(start + step, runs * count))
            answer = add_noise(self.calibration, _Copies(reading, groups, places))
            kept = answer.keys.to_series().to_numpy() if answer.keys.width else places
            table[:, kept] = [np.ones(len(kept)), *(e.values() for e in answer.estimates.values())]
        features = {
            f"{name} {label}".strip(): row[group::count]
            for name, row in zip(names, table, strict=True)
            for group, label in enumerate(labels)
        }
        return features | {"the number of keys": np.nansum(table[0].reshape(runs, count), axis=1)}


def shown(answer: Answer) -> dict[str, object]:
    """What a release shows, by key."""
    labels = [str(row) for row in answer.keys.rows()] if answer.keys.width else [""]
    values = {
        f"{name} {label}".strip(): value
        for name, estimate in answer.estimates.items()
        for label, value in zip(labels, estimate.values().tolist(), strict=True)
    }
    return {"keys": labels, "types": str(answer.keys.schema), "chosen": answer.chosen, **values}


def _engine_on(curator: Curator, data: object | None) -> PolarsEngine:
    """Put test data under a context's declarations, or with None use its own."""
    if curator.account.database.durable:
        raise InvalidInputError(
            "An audit shows the data many times over, so it never runs on a ledger's dataset.\n"
            "Build the query on made-up rows, in a context with no ledger=."
        )
    if periods_of(curator.catalog):
        raise InvalidInputError(
            "With periods, only a whole release can be audited.\n"
            "Pass a function of the data that opens it, releases the query and collects it."
        )
    if data is None:
        if not isinstance(curator.engine, PolarsEngine):
            raise InvalidInputError(
                "An audit runs on Polars.\nBuild the query on a Polars frame, or pass neighbours."
            )
        sources = curator.engine.sources
    else:
        tables = (
            data if isinstance(data, Mapping) else dict.fromkeys(list(curator.catalog)[:1], data)
        )
        if tables.keys() != curator.catalog.keys():
            raise InvalidInputError(
                f"Each neighbour must be a dict of the tables {list(curator.catalog)}."
            )
        sources = {n: as_declared(as_source(tables[n]), d.unit) for n, d in curator.catalog.items()}
        for name, source in sources.items():
            if dict(source.schema) != dict(curator.catalog[name].schema):
                raise InvalidInputError(
                    f"A neighbour has the columns {source.schema}, but the query was built on "
                    f"{curator.catalog[name].schema}.\nGive it the same names and types."
                )
    return _PairedEngine(sources, np.zeros_like)


def prepare(query: Query, data: object | None) -> TableRun:
    curator = query._curator
    engine, shape = _engine_on(curator, data), analyse(query._statistics, curator.catalog)
    reading = engine.read(shape.query, shape.keys.schema, shape.person)
    return TableRun(
        calibrate(shape, curator.budget_for(query._question.loss)[0]), _Remembered(reading)
    )


def _of_jobs(curator: Curator, jobs: Sequence[Job], cost: PrivacyLoss, data: object) -> "Subject":
    """A batch, or a query with totals. Its workloads are counted once, and drawn in each run."""
    engine, runs = _engine_on(curator, data), []
    for job in map(bare, jobs):
        budget = curator.budget_for(job.budget)[0]
        if isinstance(job, WorkloadJob):
            tables = calibrate_tables(curator, job.question, job.planner(budget), budget)
            cells = engine.read(tables.shape.query, {}, None).cells(tables.needs)
            runs.append(partial(_draw_tables, job, tables, cells))
        elif isinstance(job, TableJob):
            shape = analyse(job.query, curator.catalog)
            if shape.query.by and shape.keys.table is None:
                raise InvalidInputError(
                    "A batch that chooses keys privately cannot be audited whole.\n"
                    "Audit those queries one by one, and the batch without them."
                )
            reading = _Remembered(engine.read(shape.query, shape.keys.schema, shape.person))
            runs.append(partial(_draw_table, TableRun(calibrate(shape, budget), reading)))
    return Subject(lambda: [shown(answer) for run in runs for answer in run()], cost=cost)


def _draw_tables(job: WorkloadJob, tables: Tables, cells: Cells) -> Sequence[Answer]:
    answers: Answers = job.answer(tables.measure(cells, Meter(tables.price)))
    return answers.answers


def _draw_table(run: TableRun) -> Sequence[Answer]:
    return [run.answer()]


class Neighbours(NamedTuple):
    """Two inputs that differ by one person."""

    first: Any
    second: Any
    name: str = "the given pair"


@dataclass(frozen=True)
class Subject:
    """A mechanism on one input."""

    once: Callable[[], Any]
    table: TableRun | None = None
    cost: PrivacyLoss | None = None
    """What it would be charged, where that is known."""

    def observe(self, runs: int) -> Features:
        return self.table.observe(runs) if self.table else observe(self.once, runs)


def subject_of(mechanism: object, data: Any) -> Subject:
    if isinstance(mechanism, Batch):
        return _of_jobs(mechanism._curator, mechanism._jobs, mechanism._most, data)
    if isinstance(mechanism, Query) and (mechanism._wording.sets is not None or mechanism._others):
        question = mechanism._question
        return _of_jobs(question.curator, question.jobs()[0], question.rehearse().cost, data)
    if isinstance(mechanism, Query):
        return _of_table(prepare(mechanism, data))
    if isinstance(mechanism, Measurement):
        require_member(mechanism.input_domain, data)
        return Subject(lambda: mechanism._function(copy.copy(data)))
    if not callable(mechanism):
        raise InvalidInputError(
            f"A {type(mechanism).__name__} cannot be audited.\n"
            "Pass a Measurement, a query that ends in statistics, or a function of the data."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            result = mechanism(copy.copy(data))
    except Exception as error:
        require_not_a_ledger(error)
        result = None
    if isinstance(result, Query):
        return _of_table(prepare(result, None))
    return Subject(lambda: mechanism(copy.copy(data)))


def read_neighbours(neighbours: object) -> list[Neighbours]:
    """One pair is a tuple. Several are a list, or any other iterable, of pairs."""
    pairs = list(neighbours) if isinstance(neighbours, Iterable) else []
    pairs = [neighbours] if isinstance(neighbours, tuple) else pairs
    if not pairs or not all(
        isinstance(p, Neighbours) or (isinstance(p, tuple) and len(p) == 2) for p in pairs
    ):
        raise InvalidInputError(
            "neighbours must be a tuple of two inputs, or a list of such tuples.\n"
            "For a table, reticent.testing.neighbours(schema, unit) makes some."
        )
    numbered = len(pairs) > 1
    return [
        Neighbours(pair[0], pair[1], f"pair {i}")
        if numbered and len(pair) == 2
        else Neighbours(*pair)
        for i, pair in enumerate(pairs, start=1)
    ]


def read_claim(claim: object, subject: Subject) -> PrivacyLoss:
    claimed = subject.cost if claim is None else claim
    if not isinstance(claimed, PrivacyLoss) or claimed.unlimited:
        raise InvalidInputError(
            "An audit needs a finite claim to test.\nPass claim=dp.loss_of(epsilon=...), or rho=."
        )
    return claimed


def _of_table(run: TableRun) -> Subject:
    return Subject(lambda: shown(run.answer()), run, run.cost)
