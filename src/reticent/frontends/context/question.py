"""A finished query with what pays for it: its price, its error and its release."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from reticent.core.accounting.loss import PrivacyLoss, split
from reticent.core.curator import Curator
from reticent.core.errors import (
    BudgetExceededError,
    InvalidInputError,
    LedgerError,
    ReticentError,
    quoted,
)
from reticent.core.ledger.state import to_text
from reticent.core.plan.codec import to_json
from reticent.core.plan.tables import Aggregate
from reticent.core.release import (
    InView,
    Job,
    Receipt,
    is_paid,
    nothing_stored,
    price_of,
    release,
    requests_for,
)
from reticent.core.stability.periods import periods_of
from reticent.core.stability.queries import analyse
from reticent.frontends.frame import Hints, declared_keys
from reticent.frontends.periods import by_period, undated
from reticent.frontends.reuse import choosing
from reticent.frontends.reuse.routes import Aim, Route
from reticent.frontends.rollups import plan_rollup, summarize_rollup
from reticent.frontends.workloads.joint import Joint
from reticent.frontends.workloads.members import Asked, Member, NotATable
from reticent.postprocess import forecast
from reticent.postprocess.result import Queries, Release, jobs_for, release_of
from reticent.postprocess.series import in_turn
from reticent.postprocess.shown import Presentation

_COVERS = "This covers "


@dataclass(frozen=True, eq=False)
class Question:
    curator: Curator
    hints: Hints
    written: Asked
    presentation: Presentation | None
    budget: PrivacyLoss | None
    aim: Aim | None
    others: tuple[Aggregate, ...] = ()
    """Further aggregates that its presentation reads, under the same budget."""

    @property
    def has_parts(self) -> bool:
        """Whether it may be several releases."""
        return self.written.rolled or bool(self.others or self.series)

    @cached_property
    def series(self) -> list["Question"]:
        """Its question in each period, if those are released apart."""
        found = [] if self.others else by_period(self.curator, self.asked)
        return [replace(self, curator=c, written=x, presentation=None) for c, x in found]

    @property
    def typical(self) -> "Question":
        """One whose error and cost are this one's."""
        return self.series[-1] if self.series else self

    def _in_turn(self, route_of: Callable[["Question"], Route]) -> Route:
        routes = list(map(route_of, self.series))
        pairs = zip(self.series, routes, strict=True)

        def finish(paid: Sequence[Receipt]) -> Release:
            receipts = iter(paid)
            parts = [each.finish([next(receipts) for _ in each.jobs]) for each in routes]
            whole = parts[-1]._with(in_turn([each._shown for each in parts]), parts)
            whole._cost = max((each.cost for each in parts), key=lambda x: (x.amount, x.delta))
            whole._within = next((each._within for each in parts if each._within), None)
            return self.present(whole)

        jobs = [InView(job, each.curator) for each, route in pairs for job in route.jobs]
        return replace(routes[-1], jobs=jobs, finish=finish)

    @cached_property
    def asked(self) -> Asked:
        """As written, with the declared keys of its columns where it lists none of its own."""
        asked = replace(self.written, query=self._apart[0]) if self._apart else self.written
        asked = undated(asked, self.curator.catalog)
        query = asked.query
        if not self.hints.keys_in_python or query.keys is not None:
            return asked
        if (keys := declared_keys(query, self.curator.catalog, self.hints)) is None:
            return asked
        wording = replace(asked.wording, declared_keys=True)
        return replace(asked, query=replace(query, keys=keys), wording=wording)

    @property
    def _apart(self) -> tuple[Aggregate, Presentation] | None:
        """A roll-up adds totals, so its quotients are taken afterwards."""
        apart = self.written.wording.apart if self.written.rolled else None
        return apart and (replace(apart[0], keys=self.written.query.keys), apart[1])

    def summarize(self, alpha: float | None) -> pl.DataFrame:
        if self.series:
            return self.typical.summarize(alpha)
        route = self._route(fresh=False)
        if self.curator.reuse and not self.others:
            return choosing.described(self.curator, route, alpha)
        return route.summary(alpha)

    def cost(self) -> PrivacyLoss:
        return price_of(self.curator, self._route(fresh=False).jobs)

    def release(self, fresh: bool, spend: bool) -> Release:
        curator = self.curator
        if fresh and not spend:
            raise InvalidInputError(
                "A fresh answer has to be paid for.\nLeave out fresh=True or spend=False."
            )
        route = self._route(fresh) if spend else self.free_route()
        with advising_on_fresh(curator, fresh):
            try:
                return route.finish(release(curator, route.jobs, None, fresh, spend))
            except BudgetExceededError as error:
                if spend and (free := self._stored()):
                    error.args = (f"{error}{choosing.offer(free)}",)
                raise

    @cached_property
    def loss(self) -> PrivacyLoss | None:
        """Its budget, or the least that reaches its accuracy with nothing stored."""
        if self.aim is None:
            return self.budget
        self.require_one("takes no accuracy")
        if self.asked.wording.sets is None:
            return self.aim.budget(self.curator, self.asked.query)
        return self.joint.least(self.aim.like(self.curator))

    def require_one(self, otherwise: str) -> None:
        if self.others:
            raise InvalidInputError(
                f"This query has several aggregates of private rows, so it {otherwise}.\n"
                "Give it an epsilon=, rho= or share= in a budget that is not split, and see its "
                "summary. Or ask for each aggregate in a query of its own."
            )

    @cached_property
    def joint(self) -> Joint:
        """Its grouping sets, as a workload."""
        try:
            asked = self.aim.of(self.asked) if self.aim else self.asked
            member = Member(asked, self.curator.catalog, False)
        except NotATable as reason:
            raise InvalidInputError(
                f"This query cannot have ROLLUP, CUBE or GROUPING SETS, since {reason}.\n"
                "Use COUNT, and SUM or AVG with bounds, and list the keys in the declaration or "
                "with USING KEYS."
            ) from None
        return Joint(self.curator, self.hints, [member])

    def _route(self, fresh: bool) -> Route:
        curator, wanted = self.curator, self.aim or self.budget
        if self.series:
            return self._in_turn(lambda each: each._route(fresh))
        if wanted is None or self.others or not choosing.can_reuse(curator, self.asked):
            return self._ordinary()
        if not fresh and self._unkeyed and is_paid(curator, self._unkeyed.jobs):
            return self._unkeyed
        route = choosing.buying(curator, self.hints, self.asked, wanted, self._ordinary, fresh)
        return self._presenting(route)

    @cached_property
    def _unkeyed(self) -> Route | None:
        """It may have been paid for with keys of its own choosing, before reuse was on."""
        if self.curator.account.database.durable and self.asked.query != self.written.query:
            with suppress(InvalidInputError):
                route = replace(self, hints=replace(self.hints, keys_in_python=False))._ordinary()
                return route if requests_for(self.curator, route.jobs) else None
        return None

    def free_route(self) -> Route:
        """The better of what stored measurements give, and its own stored answer."""
        if self.series:
            return self._in_turn(Question.free_route)
        routes = list(filter(None, [self._stored()]))
        if self.budget or self.aim or self.curator.allocation:
            with suppress(InvalidInputError, LedgerError) if routes else nullcontext():
                if is_paid(self.curator, (own := self._route(fresh=False)).jobs):
                    routes.append(own)
        if not routes:
            raise nothing_stored()
        if len(routes) == 1:
            return routes[0]
        errors = [choosing.described(self.curator, x, 0.05)["accuracy"].to_list() for x in routes]
        return routes[errors.index(min(errors))]

    def _stored(self) -> Route | None:
        if self.others or self.series or not choosing.can_reuse(self.curator, self.asked):
            return None
        route = choosing.stored(self.curator, self.hints, self.asked)
        return route and self._presenting(route)

    def _presenting(self, route: Route) -> Route:
        return replace(route, finish=lambda paid: self.present(route.finish(paid)))

    def _ordinary(self) -> Route:
        """The way that it takes with nothing stored."""
        return Route(*self.jobs(), self.summary)

    def summary(self, alpha: float | None) -> pl.DataFrame:
        if self.series:
            return self.typical.summary(alpha)
        if self.others:
            summaries = (
                forecast.summarize(self.curator, *each, alpha) for each in self._parts()[0]
            )
            numbered = (
                x.with_columns(part=pl.lit(at, pl.Int64)) for at, x in enumerate(summaries, 1)
            )
            return pl.concat(numbered, how="diagonal").select("part", pl.exclude("part"))
        if self.asked.rolled:
            return summarize_rollup(self.rehearse(), alpha)
        if self.asked.wording.sets is not None:
            return forecast.summary_of(self.rehearse()._shown, alpha)
        return forecast.summarize(self.curator, self.asked.query, self.loss, alpha)

    def jobs(self) -> tuple[Sequence[Job], Callable[[Sequence[Receipt]], Release]]:
        """What the core is asked for, and how to make the release of what it gives."""
        if self.series:
            route = self._in_turn(Question._ordinary)
            return route.jobs, route.finish
        if self.asked.wording.sets is not None:
            job = self.joint.job(self.loss)
            return [job], lambda paid: self.present(self.joint.releases(paid[0])[0])
        parts, combine = self._parts()
        return jobs_for(parts), lambda paid: combine(
            [release_of(self.curator, q, each) for (q, _), each in zip(parts, paid, strict=True)]
        )

    def _parts(self) -> tuple[Queries, Callable[[list[Release]], Release]]:
        """The releases that make up this query, and how to put them together."""
        if self.others:
            queries = [self.asked.query, *self.others]
            return list(zip(queries, self._shares(queries), strict=True)), self._combined
        if not self.asked.rolled:
            return [(self.asked.query, self.loss)], lambda releases: self.present(releases[0])
        budget = self.curator.budget_for(self.budget)[0]
        rollup = plan_rollup(self.asked.query, self.curator.catalog, budget)
        return list(rollup.queries.values()), lambda releases: self.present(
            rollup.combine(releases)
        )

    def _shares(self, queries: Sequence[Aggregate]) -> list[PrivacyLoss]:
        """Each statistic has an equal part, and delta goes to the aggregates that choose keys."""
        budget, place = self.curator.budget_for(self.loss)
        if place is not None:
            self.require_one("cannot take one share of a split")
        keyed = [chooses_keys(self.curator, each) for each in queries]
        shares = split(budget, [max(len(each.statistics), 1) for each in queries])
        delta = budget.delta / max(sum(keyed), 1)
        return [replace(x, delta=delta * flag) for x, flag in zip(shares, keyed, strict=True)]

    def _combined(self, releases: list[Release]) -> Release:
        first, *others = (each._shown for each in releases)
        limits = tuple(dict.fromkeys(x for each in (first, *others) for x in each.limits))
        shown = replace(first, others=tuple(each.answer for each in others), limits=limits)
        return self.present(releases[0]._with(shown, releases))

    def present(self, release: Release) -> Release:
        shown, closed = release._shown, self.hints.exhaustive
        presentation = self._apart[1] if self._apart else self.presentation
        notes = [f"Only rows with a listed value of {quoted(closed)} are counted."] * bool(closed)
        periods = periods_of(self.curator.catalog)
        notes += [f"{_COVERS}{periods}."] * bool(periods)
        limits = (x for x in shown.limits if x not in notes and not x.startswith(_COVERS))
        return release._with(replace(shown, presentation=presentation, limits=(*notes, *limits)))

    def rehearse(self) -> Release:
        if self.series:
            return self.present(self.typical.rehearse())
        if self.asked.wording.sets is not None:
            return self.present(self.joint.rehearse(self.curator.budget_for(self.loss)[0])[0])
        parts, combine = self._parts()
        return combine([forecast.mock_release(self.curator, *part) for part in parts])


def chooses_keys(curator: Curator, query: Aggregate) -> bool:
    return bool(query.by) and analyse(query, curator.catalog).keys.table is None


def was_paid_first(curator: Curator, query: Aggregate, rival: Aggregate) -> bool:
    """Whether a charge, at any budget, names these statistics before any names the rival's.

    Its keys may have been listed afterwards, and a joint charge holds its plans as text in text.
    """
    if not curator.account.database.durable:
        return False

    def marks(each: Aggregate) -> list[str]:
        text = to_json(each, len(curator.catalog) == 1) or "{}"
        fields = json.loads(text).get("plan", {}).get("Aggregate", {})
        names = "table", "by", "inputs", "statistics"
        return [to_text(fields.get(name)).replace("\\", "") for name in names]

    sought = {True: marks(query), False: marks(rival)}
    with curator.account.book() as book:
        texts = (text.replace("\\", "") for _, text, _ in book.events())
        found = (x for text in texts for x in sought if all(mark in text for mark in sought[x]))
        return next(found, False)


@contextmanager
def advising_on_fresh(curator: Curator, fresh: bool) -> Iterator[None]:
    """Where a fresh release fails after its charge, say how to finish it without another.

    Repeating it as it was would pay again for each answer that had been stored.
    """
    account = curator.account
    before = account.state().entries if fresh and account.database.durable else None
    try:
        yield
    except ReticentError as error:
        if before is not None and "fresh=True" not in str(error):
            after = None
            with suppress(LedgerError):
                after = account.state().entries
            if after != before:
                error.args = (
                    f"{error}\nRun it again without fresh=True, and whatever was charged is "
                    "finished for free. With fresh=True it may be charged again.",
                )
        raise
