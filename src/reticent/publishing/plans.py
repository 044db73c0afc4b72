"""A plan: many queries under one budget, each with a weight or an accuracy to reach."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import polars as pl
from pydantic import Field

from reticent.charts.figures import Figure
from reticent.core.accounting.composition import in_terms_of
from reticent.core.accounting.loss import loss_of
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import rational
from reticent.engines.polars.public import evaluate
from reticent.frontends.context.context import Context
from reticent.frontends.context.query import Query, advising_on_fresh
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import Budget, Key, Positive, Section, load
from reticent.postprocess.result import Release
from reticent.postprocess.shown import MissingGroupError
from reticent.publishing.shares import ALPHA, Claim, share_plan


class Rate(Section):
    of: str
    table: str | None = None
    per: str | float
    name: str = "rate"


class Comparison(Section):
    column: str
    first: Key | list[Key]
    second: Key | list[Key]


class Entry(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
    sql: str
    title: str | None = None
    note: str = ""
    weight: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    accuracy: float | None = None
    column: str | None = None
    group_size: Positive | None = None
    rollup: bool = False
    rate: Rate | None = None
    compare: list[Comparison] = Field(default_factory=list)


class PlanFile(Section):
    version: Positive = 1
    dataset: str
    title: str = "Report"
    introduction: str = ""
    budget: Budget
    query: Annotated[list[Entry], Field(min_length=1)]


@dataclass(frozen=True)
class Result:
    entry: Entry
    query: Query
    release: Release
    figure: Figure


class Plan:
    """Every query is checked and given its share here, before anything can be charged."""

    def __init__(self, path: str | os.PathLike[str], rehearsal: bool) -> None:
        self.path = Path(path)
        self.file = load(self.path, PlanFile)
        names = [entry.name.lower() for entry in self.file.query]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise InvalidInputError(
                f"In {path}, several queries are named {quoted(repeated)}.\nName each once."
            )
        self.dataset = Dataset(self.path.parent / self.file.dataset)
        self.context = Context(self.dataset.open(rehearsal=rehearsal), _hints=self.dataset.hints)
        with self._naming("budget"):
            self.budget = loss_of(**self.file.budget.model_dump())
            in_terms_of(self.dataset.total, self.budget)
        claims = [self._claim(entry) for entry in self.file.query]
        self._sharing = share_plan(claims, self.budget, self._naming_query)
        self.queries, self.whole = self._sharing.queries, self._sharing.whole
        for entry, query in zip(self.file.query, self.queries, strict=True):
            with self._naming_query(entry.name):
                self._finish(entry, query, query._rehearse())

    def forecast(self) -> pl.DataFrame:
        """Each query's share and predicted error."""
        return pl.concat(
            (
                query.summarize(ALPHA).select(
                    pl.lit(entry.name).alias("query"),
                    pl.lit(self._share(query)).alias("share"),
                    pl.all(),
                )
                for entry, query in zip(self.file.query, self.queries, strict=True)
            ),
            how="diagonal",
        )

    def is_paid(self) -> bool:
        """Whether the ledger already holds every charge that a release would make."""
        return self._sharing.is_paid()

    def release(self, fresh: bool) -> list[Result]:
        """Charge for all the queries at once, or for none."""
        with advising_on_fresh(self.context._curator, fresh):
            releases, results = self._sharing.release(fresh), []
            for entry, query, release in zip(self.file.query, self.queries, releases, strict=True):
                with self._naming(f'the query "{entry.name}", whose answer is now stored'):
                    results.append(self._finish(entry, query, release))
        return results

    def _claim(self, entry: Entry) -> Claim:
        with self._naming_query(entry.name):
            if entry.accuracy is not None and entry.weight is not None:
                raise InvalidInputError("It has both a weight and an accuracy.\nKeep one.")
            query = self.context.sql(entry.sql, self.budget)
            query = query.rollup() if entry.rollup else query
        weight = rational(entry.weight or 1, "weight")
        return Claim(entry.name, query, weight, entry.accuracy, entry.column, entry.group_size)

    def _share(self, query: Query) -> str:
        cost = query._rehearse().cost
        if self.whole is None:
            return str(cost)
        rho = sum(each._budget.amount for each in self.queries if each._budget)
        return f"{float(cost.amount / rho):.1%} of {self.whole}"

    def _naming_query(self, name: str) -> AbstractContextManager[None]:
        return self._naming(f'the query "{name}"')

    def _finish(self, entry: Entry, query: Query, release: Release) -> Result:
        if rate := entry.rate:
            release = release.rate(rate.of, self._denominator(rate, release), name=rate.name)
        figure = release._shown.figure(entry.title or entry.name, ALPHA)
        if rate:
            # The page shows the rate alone. The tables have the count too.
            figure = replace(
                figure,
                measures=tuple(
                    m
                    for m in figure.measures
                    if m.name != rate.of or any(c.column == m.name for c in entry.compare)
                ),
            )
        differences, note = [], entry.note
        for each in entry.compare:
            try:
                differences.append(
                    release._shown.difference(each.column, each.first, each.second, ALPHA)
                )
            except MissingGroupError:
                # Which groups are shown may rest on the noise, and is then no mistake.
                if release._shown.is_complete:
                    raise
                note += f" {each.first} and {each.second} cannot be compared: one is not shown."
        return Result(
            entry,
            query,
            release,
            replace(figure, note=note.strip(), differences=tuple(differences)),
        )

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
