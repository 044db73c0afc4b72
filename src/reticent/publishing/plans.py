"""A plan: many queries under one budget, which is divided by weights and accuracy targets."""

import decimal
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import polars as pl

from reticent.charts.figures import Figure
from reticent.core.accounting.gaussian import for_gaussian_noise, price
from reticent.core.accounting.loss import PrivacyLoss, covers, in_terms_of, loss_of, split, subtract
from reticent.core.calibration import is_additive
from reticent.core.errors import BudgetExceededError, InvalidInputError, quoted
from reticent.core.exact import rational
from reticent.core.release import is_paid
from reticent.engines.polars.public import evaluate
from reticent.frontends.context.context import Context
from reticent.frontends.context.query import Query, advising_on_fresh, release_together
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import load
from reticent.postprocess.answers import errors, is_better
from reticent.postprocess.result import Release, jobs_for
from reticent.postprocess.shown import MissingGroupError
from reticent.publishing.plan_files import Entry, PlanFile, Rate, expand

ALPHA = 0.05


@dataclass(frozen=True)
class Claim:
    """A query with an accuracy to reach, or else a weight."""

    name: str
    query: Query
    weight: Fraction
    accuracy: float | None = None
    column: str | None = None
    group_size: int | None = None


@dataclass(frozen=True)
class Sharing:
    queries: list[Query]
    """Each with its share as its budget."""
    whole: PrivacyLoss | None = None
    """The cost of them all, where they were calibrated together. Their shares are then in rho."""

    def is_paid(self) -> bool:
        wanted = [part for query in self.queries for part in query._parts()[0]]
        return is_paid(self.queries[0]._curator, jobs_for(wanted), self.whole)

    def release(self, fresh: bool) -> list[Release]:
        """Charge for all the queries at once, or for none."""
        return release_together(self.queries, fresh, self.whole)


Naming = Callable[[str], AbstractContextManager[None]]


def share_plan(claims: Sequence[Claim], budget: PrivacyLoss, naming: Naming) -> Sharing:
    """Add up epsilons or, where a delta makes that better, treat the plan as one Gaussian release.

    The second is sound only because every query is fixed before any answer is seen.
    """
    keyed = []
    for claim in claims:
        with naming(claim.name):
            keyed.append(claim.query._rehearse()._shown.answer.sizes is not None)
    together = _together(claims, keyed, budget, naming)
    try:
        apart = Sharing(_divided(claims, keyed, budget, naming))
    except BudgetExceededError:
        if together is None:
            raise
        return together
    if together is None or together.whole is None:
        return apart
    if all(claim.accuracy is not None for claim in claims):
        spent = sum(query._rehearse().cost.amount for query in apart.queries)
        return together if together.whole.amount < spent else apart
    return together if is_better(_errors(together), _errors(apart)) else apart


def _together(
    claims: Sequence[Claim], keyed: Sequence[bool], budget: PrivacyLoss, naming: Naming
) -> Sharing | None:
    """Half of delta goes to thresholds, if there are any, and the rest buys the noise."""
    additive = all(is_additive(claim.query._statistics) for claim in claims)
    if (allowed := for_gaussian_noise(budget, additive, any(keyed))) is None:
        return None
    try:
        queries = _divided(claims, keyed, allowed, naming)
        spent = sum((query._rehearse().cost.amount for query in queries), Fraction(0))
    except (BudgetExceededError, InvalidInputError):
        return None
    if not spent:
        return None
    exact = price(replace(allowed, amount=spent), budget.delta - allowed.delta)
    least = Fraction(
        decimal.Context(6, decimal.ROUND_CEILING).divide(exact.numerator, exact.denominator)
    )
    weighted = any(claim.accuracy is None for claim in claims) and spent == allowed.amount
    return Sharing(
        queries, budget if weighted else replace(budget, amount=min(least, budget.amount))
    )


def _divided(
    claims: Sequence[Claim], keyed: Sequence[bool], budget: PrivacyLoss, naming: Naming
) -> list[Query]:
    """Accuracy targets take what they need, and weights divide the rest.

    Delta goes in equal parts to the queries that choose their keys.
    """
    deltas = [budget.delta / sum(keyed) if needs else Fraction(0) for needs in keyed]
    left, shares = replace(budget, delta=Fraction(0)), {}
    for i, claim in enumerate(claims):
        if claim.accuracy is not None:
            with naming(claim.name):
                trial = replace(claim.query, _budget=replace(budget, delta=deltas[i]))
                cost = trial.cost_for(
                    claim.accuracy, ALPHA, claim.column, group_size=claim.group_size
                )
            shares[i] = replace(left, amount=cost.amount)
            if not covers(left, shares[i]):
                raise BudgetExceededError(
                    f'The accuracy of "{claim.name}" needs {shares[i]}, but the plan '
                    f"has only {left} left.\n"
                    "Nothing was charged. Allow a larger error, or give the plan more.",
                    shares[i],
                    left,
                )
            left = replace(left, amount=subtract(left, shares[i]).amount)
    weights = {i: claim.weight for i, claim in enumerate(claims) if i not in shares}
    shares |= dict(zip(weights, split(left, list(weights.values())), strict=True))
    return [
        replace(c.query, _budget=replace(shares[i], delta=deltas[i])) for i, c in enumerate(claims)
    ]


def _errors(sharing: Sharing) -> list[float]:
    return [each for query in sharing.queries for each in errors(query._rehearse()._shown.answer)]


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
        self.dataset = Dataset(self.path.parent / self.file.dataset)
        try:
            self.entries = expand(self.file, self.dataset.declared.columns)
        except InvalidInputError as error:
            raise InvalidInputError(f"In {path}, {error}") from None
        self.context = Context(self.dataset.open(rehearsal=rehearsal), _hints=self.dataset.hints)
        with self._naming("budget"):
            self.budget = loss_of(**self.file.budget.model_dump())
            in_terms_of(self.dataset.total, self.budget)
        claims = [self._claim(entry) for entry in self.entries]
        self._sharing = share_plan(claims, self.budget, self._naming_query)
        self.queries, self.whole = self._sharing.queries, self._sharing.whole
        for entry, query in zip(self.entries, self.queries, strict=True):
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
                for entry, query in zip(self.entries, self.queries, strict=True)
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
            for entry, query, release in zip(self.entries, self.queries, releases, strict=True):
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
