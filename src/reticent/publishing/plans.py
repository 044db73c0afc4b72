"""A plan file as a batch of queries, with the rates and comparisons that its report shows."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import polars as pl

from reticent.charts.figures import Difference, Figure
from reticent.core.accounting.loss import PrivacyLoss, loss_of
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import rational
from reticent.core.plan.periods import name_of, read_period
from reticent.core.plan.statistics import Stat
from reticent.core.stability.periods import periods_of
from reticent.engines.polars.public import evaluate
from reticent.frontends.context.batch import Batch, Claim, claim_of, require_consistent
from reticent.frontends.context.budgets import Named
from reticent.frontends.context.context import Context
from reticent.frontends.context.query import Query
from reticent.frontends.context.question import advising_on_fresh
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import load
from reticent.postprocess.comparisons import Level, MissingGroupError, difference
from reticent.postprocess.joint.strategy import ALPHA as ALPHA
from reticent.postprocess.notes import limits_of
from reticent.postprocess.result import Release
from reticent.postprocess.sampling import UnboundedSamplingError
from reticent.publishing.findings import with_findings
from reticent.publishing.guesses import Sizes
from reticent.publishing.plan_files import Entry, Guess, PlanFile, Rate, expand, fill


@dataclass(frozen=True)
class Result:
    entry: Entry
    query: Query
    release: Release
    figure: Figure
    summary: pl.DataFrame


class Plan:
    """Every query is checked and given its share here, before anything can be charged."""

    def __init__(
        self, path: str | os.PathLike[str], rehearsal: bool, like: "Plan | None" = None
    ) -> None:
        """`like` is another plan of the same declaration, whose dataset is then not read again."""
        self.path = Path(path)
        self.file = load(self.path, PlanFile)
        self.dataset: Dataset = (
            like.dataset if like else Dataset(self.path.parent / self.file.dataset)
        )
        try:
            self._written = expand(self.file, self.dataset.declared.columns)
        except InvalidInputError as error:
            raise InvalidInputError(f"In {path}, {error}") from None
        self._whole_dataset: Context = (
            like._whole_dataset if like else self.dataset.context(rehearsal)
        )
        with self._naming("each_period"):
            self.periods = self._periods()
        self._check(self.periods[-1] if self.periods else None)

    def at(self, period: str) -> "Plan":
        """The same plan for another period. By itself it is for the newest."""
        if period == self.period:
            return self
        other = copy(self)
        other._check(period)
        return other

    def snapshot_of(self, period: str) -> str | None:
        return self._whole_dataset.period(period)._curator.snapshot

    def _periods(self) -> list[str]:
        found, start = periods_of(self._whole_dataset._curator.catalog), self.file.start
        if not self.file.each_period:
            if start or any(entry.window > 1 for entry in self._written):
                raise InvalidInputError("start and window are for a series.\nSet this to true.")
            return []
        if found is None:
            raise InvalidInputError(
                'The dataset has no periods.\nDeclare its partitions with every = "day".'
            )
        first = name_of(read_period(start, found.every), found.every) if start else ""
        if first > found.names[-1]:
            raise InvalidInputError(f"No period from {first} on is closed.\nAppend one first.")
        return [name for name in found.names if name >= first]

    def _check(self, period: str | None) -> None:
        self.period, self.entries, self.context = period, self._written, self._whole_dataset
        if period is not None:
            self.context, named = self.context.period(period), {"period": period}
            self.entries = [
                x.replacing(sql=fill(x.sql, named), title=x.title and fill(x.title, named))
                for x in self._written
            ]
        with self._naming("budget"):
            budget = Named(**self.file.budget.model_dump()).read(self.context._curator)[0]
            self.budget = budget = budget or loss_of()
        claims = [self._claim(entry) for entry in self.entries]
        if (widest := max(entry.window for entry in self.entries)) > 1:
            # Each period is in as many windows as one is long, and pays for them all.
            weights = [each.asked.weight or 1 for each in claims]
            whole = sum(w * entry.window for w, entry in zip(weights, self.entries, strict=True))
            budget = replace(
                budget, amount=budget.amount * sum(weights) / whole, delta=budget.delta / widest
            )
        with self._naming("nonnegative"):
            require_consistent(self.file.consistent, self.file.nonnegative)
        consistent = self.file.consistent if "consistent" in self.file.model_fields_set else None
        self._batch = Batch(claims, budget, consistent, self.file.nonnegative, self._naming_query)
        self.queries, self.whole = list(self._batch._queries().values()), self._batch._whole
        self._stated = stated = sum(len(entry.compare) for entry in self.entries)
        self._level = Level(ALPHA / 2, True, stated or 1) if self.file.sample else Level(ALPHA)
        with self._naming("guess"):
            self._sizes = self._guessed()
        # Whatever could fail for a rate or a comparison fails here.
        names = {x.name for x in self.entries if x.rate or x.compare}
        names |= {each.query for x in self.entries for each in x.compare if each.query}
        rehearsals = self._rated(self._batch._rehearsals(names), "")
        for entry in filter(lambda entry: entry.compare, self.entries):
            with self._naming_query(entry.name):
                self._compared(entry, rehearsals, rehearsed=True)

    def forecast(self) -> pl.DataFrame:
        """Each query's share and error, and how it is measured, who pays and what is too noisy."""
        found = self._batch.summarize(ALPHA)
        if (found["measured"] == "alone").all():
            found = found.drop("measured")
        if self.dataset.partitions:
            payers = {n: ", ".join(x) if x else "all" for n, x in self._batch._payers().items()}
            found = found.with_columns(partitions=pl.col("query").replace_strict(payers))
        if self._sizes:
            rehearsals = self._batch._rehearsals({entry.name for entry in self.entries})
            noisy = {
                entry.name: self._sizes.too_noisy(
                    query._statistics, rehearsals[entry.name]._shown, entry.group_size, ALPHA
                )
                for entry, query in zip(self.entries, self.queries, strict=True)
            }
            cells = [noisy[name].get(column) for name, column in found["query", "column"].rows()]
            found = found.with_columns(too_noisy=pl.Series(cells, dtype=pl.String))
        return found

    def summaries(self) -> dict[str, pl.DataFrame]:
        """The noise and the error of each query, as the plan measures it."""
        return self._batch._summaries(ALPHA)

    def limits(self) -> dict[str, list[str]]:
        """For each query, the sentences on the rows that it keeps of each person."""
        rehearsals, found = self._batch._rehearsals({entry.name for entry in self.entries}), {}
        for entry, query in zip(self.entries, self.queries, strict=True):
            # Tables that are measured together share a limit, which their rehearsals state.
            notes = rehearsals[entry.name]._shown.limits
            notes = notes or limits_of(query._statistics, query._curator.catalog)
            found[entry.name] = [note for note in notes if note.startswith("Each ")]
        return found

    def cost(self) -> PrivacyLoss:
        """What a release would charge now."""
        return self._batch.cost()

    def is_paid(self) -> bool:
        """Whether the ledger already holds every charge that a release would make."""
        return self._batch._is_paid()

    def release(self, fresh: bool) -> list[Result]:
        """Charge for all the queries at once, or for none."""
        stored, summaries = ", whose answer is now stored", self.summaries()
        with advising_on_fresh(self.context._curator, fresh):
            releases, figures = self._rated(self._batch.release(fresh=fresh), stored), {}
            for entry in self.entries:
                with self._naming(f'the query "{entry.name}"{stored}'):
                    figures[entry.name] = self._figure(entry, releases)
            if self.file.sample:
                figures = with_findings(figures, releases, ALPHA / 2 if self._stated else ALPHA)
        return [
            Result(entry, query, releases[entry.name], figures[entry.name], summaries[entry.name])
            for entry, query in zip(self.entries, self.queries, strict=True)
        ]

    def _claim(self, entry: Entry) -> Claim:
        with self._naming_query(entry.name):
            context = self.context
            if self.period and entry.window > 1:
                if any(each.accuracy is not None for each in self.entries):
                    raise InvalidInputError(
                        "A plan with a window takes no accuracy.\nGive weights."
                    )
                context = self._whole_dataset.period(self.period, entry.window)
            query = context.sql(entry.sql, self.budget)
            query = query.rollup() if entry.rollup else query
            weight = None if entry.weight is None else rational(entry.weight, "weight")
            weight = (weight or Fraction(1)) / entry.window if entry.window > 1 else weight
            return claim_of(
                entry.name, query, weight, entry.accuracy, entry.column, entry.group_size
            )

    def _guessed(self) -> Sizes | None:
        """Where tables agree, the declared population stands in for a guess at the rows."""
        guess, population = self.file.guess, self.dataset.declared.population
        if guess is None and self.file.consistent and population:
            guess = Guess(rows=population)
        keys, catalog = self.dataset.hints.keys, self.context._curator.catalog
        return None if guess is None else Sizes(guess, keys, catalog)

    def _naming_query(self, name: str) -> AbstractContextManager[None]:
        return self._naming(f'the query "{name}"')

    def _rated(self, releases: Mapping[str, Release], stage: str) -> dict[str, Release]:
        rated = dict(releases)
        for entry in self.entries:
            if rate := entry.rate:
                with self._naming(f'the query "{entry.name}"{stage}'):
                    denominator = self._denominator(rate, releases[entry.name])
                    rated[entry.name] = releases[entry.name].rate(
                        rate.of, denominator, name=rate.name
                    )
        return rated

    def _figure(self, entry: Entry, releases: Mapping[str, Release]) -> Figure:
        figure = releases[entry.name]._shown.figure(entry.title or entry.name, ALPHA)
        # The page shows a rate without its count, unless that is compared. The tables have both.
        hidden = {entry.rate.of} - {each.column for each in entry.compare} if entry.rate else ()
        measures = tuple(measure for measure in figure.measures if measure.name not in hidden)
        if any(measure.kind == "quantile" for measure in measures):
            size = entry.group_size or self._most_values(entry)
            measures = tuple(replace(m, size=size) if m.kind == "quantile" else m for m in measures)
        differences, note = self._compared(entry, releases)
        return replace(figure, measures=measures, note=note, differences=differences)

    def _most_values(self, entry: Entry) -> int | None:
        """A public guess at the table's rows, which no group of unweighted values exceeds."""
        statistics = self.queries[self.entries.index(entry)]._statistics.statistics
        declared = self.dataset.declared
        if any(each.kind is Stat.WEIGHTED_QUANTILE for each in statistics):
            return None
        if self.file.guess:
            return self.file.guess.rows
        if declared.unit.identifier or declared.population is None:
            return None
        return declared.population * (declared.unit.contributions or declared.unit.changes or 1)

    def _compared(
        self, entry: Entry, releases: Mapping[str, Release], rehearsed: bool = False
    ) -> tuple[tuple[Difference, ...], str]:
        """Its differences, and its note with a sentence for each that cannot be given."""
        differences, note, ours = [], entry.note, releases[entry.name]
        for each in entry.compare:
            if each.query is not None and each.query not in releases:
                raise InvalidInputError(
                    f'There is no query "{each.query}" to compare with.\n'
                    f"Name one of {quoted(x.name for x in self.entries)}."
                )
            theirs = releases[each.query or entry.name]
            try:
                found = difference(ours, each.column, each.first, theirs, each.second, self._level)
            except UnboundedSamplingError as error:
                # It may rest on bounds that were chosen privately, and is then no mistake.
                if rehearsed:
                    raise
                note += f" {str(error).splitlines()[0]}"
                continue
            except MissingGroupError:
                # Which groups are shown may rest on the noise, and is then no mistake.
                if ours._shown.is_complete and theirs._shown.is_complete:
                    raise
                note += f" {each.first} and {each.second} cannot be compared: one is not shown."
                continue
            title = next((x.title or x.name for x in self.entries if x.name == each.query), None)
            elsewhere = f"{found.second} in “{title}”" if theirs is not ours else found.second
            differences.append(replace(found, second=elsewhere))
        return tuple(differences), note.strip()

    def _denominator(self, rate: Rate, release: Release) -> object:
        if not isinstance(rate.per, str):
            return rate.per
        tables = self.dataset.hints.public
        if rate.table is None or rate.table not in tables:
            raise InvalidInputError(
                f"rate.table must be one of the declaration's public tables: {quoted(tables)}."
            )
        table = tables[rate.table]
        rows = evaluate(table.table)
        return {name: rows[name] for name in table.existing([*release._shown.keys, rate.per])}

    @contextmanager
    def _naming(self, place: str) -> Iterator[None]:
        try:
            yield
        except InvalidInputError as error:
            raise InvalidInputError(f"In {self.path}, at {place}: {error}") from None
