"""Many queries under one budget, which is divided by weights and accuracy targets."""

import decimal
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial, reduce
from itertools import cycle
from typing import Any

import polars as pl

from reticent.core.accounting.gaussian import for_gaussian_noise, price
from reticent.core.accounting.loss import PrivacyLoss, add, covers, split, subtract
from reticent.core.calibration import is_additive
from reticent.core.errors import (
    BudgetExceededError,
    Explaining,
    InvalidInputError,
    LedgerError,
    quoted,
)
from reticent.core.exact import rational
from reticent.core.plan.codec import to_json
from reticent.core.release import InView, Job, Receipt, is_paid, price_of, release, requests_for
from reticent.core.stability.queries import analyse
from reticent.frontends.context.query import Query
from reticent.frontends.context.question import advising_on_fresh, chooses_keys
from reticent.frontends.workloads.joint import Joint, Sharing
from reticent.frontends.workloads.members import Asked, Member, NotATable
from reticent.postprocess.answers import calibrate, errors, is_better, rehearse
from reticent.postprocess.forecast import summary_at, summary_of
from reticent.postprocess.joint.strategy import ALPHA
from reticent.postprocess.result import Release

_NOTABLE_LOSS = 1.5

Naming = Callable[[str], AbstractContextManager[None]]


@dataclass(frozen=True, eq=False)
class Claim:
    query: Query
    asked: Asked


@dataclass(frozen=True, eq=False)
class _Funded:
    """Some claims with their share: one query, or all the tables of a workload."""

    claims: Sequence[Claim]
    budget: PrivacyLoss
    jobs: Sequence[Job]
    finish: Callable[[Sequence[Receipt]], list[Release]]
    cost: PrivacyLoss
    errors: Callable[[], list[float]]
    rehearsals: Callable[[], list[Release]]
    summaries: Callable[[float | None], list[pl.DataFrame]]
    how: str
    drawing: "Callable[[], _Funded] | None" = None
    """Under reuse, the same share as the stored residuals now leave it."""

    def __post_init__(self) -> None:
        view = self.claims[0].query._curator
        object.__setattr__(self, "jobs", [InView(job, view) for job in self.jobs])


class _Alone:
    def __init__(self, claim: Claim, reason: str, naming: Naming) -> None:
        self._claim, self._naming, self._how = claim, naming, f"alone{reason and ': '}{reason}"
        self.name, asked = claim.asked.name, claim.asked
        self.weight = Fraction(0) if asked.accuracy is not None else asked.weight or Fraction(1)
        self._shape = analyse(asked.query, claim.query._curator.catalog)
        queries = asked.query, *claim.query._others
        self.chooses_keys = any(chooses_keys(claim.query._curator, each) for each in queries)
        self.is_additive = all(map(is_additive, queries))

    @property
    def text(self) -> str:
        return to_json(self._claim.asked.query, lone_table=True) or ""

    def least(self, like: PrivacyLoss) -> PrivacyLoss | None:
        asked = self._claim.asked
        if asked.accuracy is None:
            return None
        with self._naming(self.name):
            trial = replace(self._claim.query, _budget=like)
            return trial.cost_for(asked.accuracy, ALPHA, asked.column, group_size=asked.group_size)

    def at(self, budget: PrivacyLoss) -> _Funded:
        query = replace(self._claim.query, _budget=budget)
        rehearsal = cache(query._question.rehearse)
        with self._naming(self.name):
            (jobs, finish), summary = query._question.jobs(), query._question.summary
            if has_parts := query._question.has_parts:
                cost, answer = rehearsal().cost, rehearsal()._shown.answer
            else:
                calibration = calibrate(self._shape, budget)
                cost, answer = calibration.price.cost, rehearse(calibration)
        return _Funded(
            [replace(self._claim, query=query)],
            budget,
            jobs,
            lambda paid: [finish(paid)],
            cost,
            lambda: errors(answer),
            lambda: [rehearsal()],
            lambda alpha: [summary(alpha) if has_parts else summary_at(calibration, answer, alpha)],
            self._how,
        )


class _Shared:
    chooses_keys, is_additive = False, True

    def __init__(
        self, members: Mapping[Member, Claim], nonnegative: bool, number: str, reuse: bool
    ) -> None:
        first = next(iter(members.values())).query
        self._reuse, sharing = reuse, Sharing.KEYS if reuse else None
        self._joint = Joint(first._curator, first._hints, list(members), nonnegative, sharing, True)
        self._claims = [members[member] for member in self._joint.members]
        self.text = self._joint.members[0].text
        self.weight, self.least = self._joint.weight, self._joint.least
        aimed = (each.asked for each in members.values() if each.asked.accuracy is not None)
        self.name, self._how = next(aimed, self._claims[0].asked).name, f"jointly{number}"

    def at(self, budget: PrivacyLoss) -> _Funded:
        """As if nothing were stored, so that a batch is always divided in the same way."""
        drawing = partial(self._on, self._joint.drawing(), budget) if self._reuse else None
        return replace(self._on(self._joint, budget), drawing=drawing)

    def _on(self, joint: Joint, budget: PrivacyLoss) -> _Funded:
        def shown(releases: Sequence[Release]) -> list[Release]:
            return [
                c.query._question.present(r) for c, r in zip(self._claims, releases, strict=True)
            ]

        job = joint.job(budget)
        rehearsals = cache(lambda: shown(joint.rehearse(budget)))
        return _Funded(
            self._claims,
            budget,
            [job],
            lambda paid: shown(joint.releases(paid[0])),
            joint.cost(budget),
            lambda: [error for each in rehearsals() for error in errors(each._shown.answer)],
            rehearsals,
            lambda alpha: [summary_of(each._shown, alpha) for each in rehearsals()],
            self._how,
        )


_Part = _Alone | _Shared


class Batch(Explaining):
    """Queries that share one budget, and are charged all at once or not at all.

    Make one with `context.batch`.
    """

    def __init__(
        self,
        _claims: Sequence[Claim],
        _budget: PrivacyLoss,
        _consistent: bool | None,
        _nonnegative: bool,
        _naming: Naming | None = None,
    ) -> None:
        """Where nobody said whether it is consistent, it is so under reuse if it can be."""
        require_consistent(bool(_consistent), _nonnegative)
        self._names, self._curator = [c.asked.name for c in _claims], _claims[0].query._curator
        self._current: tuple[int, list[_Funded]] = 0, []

        def shared(consistent: bool, reuse: bool) -> tuple[list[_Funded], PrivacyLoss | None]:
            parts = _parts(_claims, consistent, _nonnegative, _naming or naming_query, reuse)
            return _share(parts, _budget) if may_join else (_divided(parts, _budget), None)

        views = {
            each.query._curator.scope for each in _claims if not each.query._curator.partitions
        }
        # One charge for the whole would fall on every period that any of them reads.
        may_join = len(views) < 2 and not (
            any(views) and any(x.query._question.series for x in _claims)
        )
        self._fresh, self._whole = shared(bool(_consistent), reuse=False)
        if self._curator.reuse and _consistent is not False:
            # One that was paid for before reuse was on stays as it was, and so stays free.
            with suppress(InvalidInputError, BudgetExceededError, LedgerError):
                if not self._is_paid():
                    self._fresh, self._whole = shared(consistent=True, reuse=True)

    def summarize(self, alpha: float | None = None) -> pl.DataFrame:
        """A frame of how each query is measured, its share and its noise. This is free.

        Given `alpha`, such as 0.05, it also has the error that is exceeded with only that
        probability.
        """
        measured = {c.asked.name: each.how for each in self._funded for c in each.claims}
        for each in self._funded:
            measured |= _losses(each)
        columns = {"query": dict(zip(measured, measured, strict=True)), "share": self._shares}
        summaries = self._summaries(alpha)
        names = [name for name, rows in summaries.items() for _ in range(rows.height)]
        front = {
            title: [texts[name] for name in names]
            for title, texts in (columns | {"measured": measured}).items()
        }
        rows = pl.concat(summaries.values(), how="diagonal")
        return pl.DataFrame(front, dict.fromkeys(front, pl.String)).hstack(rows)

    def cost(self) -> PrivacyLoss:
        """The `PrivacyLoss` that `release` would charge now. This is free."""
        return price_of(self._curator, self._jobs, self._whole)

    def release(self, *, fresh: bool = False) -> dict[str, Release]:
        """Charge the budget, and return a dict from each query's name to its `Release`.

        With a durable ledger, a repeat gives the stored answer for free. Pass `fresh=True` to pay
        for new noise instead.
        """
        with advising_on_fresh(self._curator, fresh):
            funded = self._fresh if fresh else self._funded
            jobs = [job for each in funded for job in each.jobs]
            paid = iter(release(self._curator, jobs, self._whole, fresh))
            return self._by_name(lambda each: each.finish([next(paid) for _ in each.jobs]), funded)

    def __repr__(self) -> str:
        return f"Batch({quoted(self._names)}, at {self._most})"

    @property
    def _most(self) -> PrivacyLoss:
        """The privacy loss of all its queries together, with nothing stored."""
        return self._whole or reduce(add, (each.cost for each in self._fresh))

    @property
    def _funded(self) -> list[_Funded]:
        """One charge for the whole is fixed, so stored residuals would save nothing there."""
        if self._whole or not any(each.drawing for each in self._fresh):
            return self._fresh
        if (entries := self._curator.account.state().entries) != self._current[0]:
            self._current = entries, [x.drawing() if x.drawing else x for x in self._fresh]
        return self._current[1]

    @property
    def _jobs(self) -> list[Job]:
        return [job for each in self._funded for job in each.jobs]

    def _by_name(
        self, of: Callable[[_Funded], Sequence[Any]], funded: Sequence[_Funded] = ()
    ) -> dict[str, Any]:
        found = {
            claim.asked.name: value
            for each in funded or self._funded
            for claim, value in zip(each.claims, of(each), strict=True)
        }
        return {name: found[name] for name in self._names}

    def _queries(self) -> dict[str, Query]:
        """Each that is measured alone has its share as its budget."""
        return self._by_name(lambda each: [claim.query for claim in each.claims])

    def _rehearsals(self, names: Collection[str]) -> dict[str, Release]:
        """Releases of no rows, for these queries and any that are measured with them."""
        return {
            claim.asked.name: rehearsal
            for each in self._funded
            if any(claim.asked.name in names for claim in each.claims)
            for claim, rehearsal in zip(each.claims, each.rehearsals(), strict=True)
        }

    def _summaries(self, alpha: float | None) -> dict[str, pl.DataFrame]:
        return self._by_name(lambda each: each.summaries(alpha))

    def _is_paid(self) -> bool:
        return is_paid(self._curator, self._jobs, self._whole)

    def _payers(self) -> dict[str, tuple[str, ...] | None]:
        """The partitions that each query is charged to, or None for the whole table."""
        balance, scopes = self._curator.account.balance(), []
        for request in requests_for(self._curator, self._jobs, self._whole):
            try:
                scopes.append(balance.place(request.cost, request.partitions))
                balance = balance.after(request.cost, scopes[-1])
            except BudgetExceededError:
                scopes.append(request.partitions)
        by_job = dict(zip(map(id, self._jobs), cycle(scopes)))
        return self._by_name(lambda each: [by_job[id(each.jobs[-1])]] * len(each.claims))

    @property
    def _shares(self) -> dict[str, str]:
        rho, balance = sum(x.budget.amount for x in self._funded), self._curator.account.balance()

        def words(each: _Funded) -> list[str]:
            share = f"{float(each.cost.amount / rho):.1%} of {self._whole}" if self._whole else ""
            shared = f", between {len(each.claims)} queries" * (len(each.claims) > 1)
            return [f"{share or balance.spoken(each.cost)}{shared}"] * len(each.claims)

        return self._by_name(words)


def require_consistent(consistent: bool, nonnegative: bool) -> None:
    if nonnegative and not consistent:
        raise InvalidInputError(
            "nonnegative is for tables that are measured together.\nSet consistent too."
        )


@contextmanager
def naming_query(name: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f'In the query "{name}": {error}') from None


def claims_of(queries: object, weights: object, accuracies: object) -> list[Claim]:
    """Read the arguments of `context.batch`."""
    if (
        not isinstance(queries, Mapping)
        or not queries
        or not all(isinstance(x, Query) for x in queries.values())
    ):
        raise InvalidInputError(
            "A batch takes a dict of queries on tables, by name.\n"
            'Write, for example, context.batch({"men": context.sql(text)}, rho=0.5).'
        )
    aims = []
    for title, given in ("weights", weights), ("accuracy", accuracies):
        given = {} if given is None else given
        if not isinstance(given, Mapping) or not given.keys() <= queries.keys():
            raise InvalidInputError(
                f"{title} must be a dict from the names of queries to numbers.\n"
                f"Use any of {quoted(map(str, queries))}."
            )
        aims.append({name: rational(x, f'{title}["{name}"]') for name, x in given.items()})
    claims = []
    for name, query in queries.items():
        with naming_query(name):
            weight, accuracy = (aim.get(name) for aim in aims)
            if not isinstance(name, str) or query._budget or query._aim:
                raise InvalidInputError(
                    "A batch's queries are named by text, and have no budget of their own.\n"
                    "Start it with context.query() or context.sql(text), and give the batch one."
                )
            claims.append(claim_of(name, query, weight, accuracy))
    return claims


def claim_of(
    name: str,
    query: Query,
    weight: Fraction | None,
    accuracy: float | Fraction | None,
    column: str | None = None,
    group_size: int | None = None,
) -> Claim:
    if accuracy is not None and weight is not None:
        raise InvalidInputError("It has both a weight and an accuracy.\nKeep one.")
    if any(x is not None and not -1e30 < x < 1e30 for x in (weight, accuracy)):
        raise InvalidInputError("Its weight or accuracy is too large.\nGive one below 1e30.")
    if weight is not None and weight <= 0:
        raise InvalidInputError(f"Its weight must be above 0, not {float(weight):g}.")
    aim, query = None if accuracy is None else float(accuracy), query._holding(column)
    asked = replace(query._question.asked, name=name, weight=weight, accuracy=aim)
    if (view := query._question.curator) is not query._curator:
        query = replace(query, _curator=view)
    return Claim(query, replace(asked, column=column, group_size=group_size))


def _parts(
    claims: Sequence[Claim], consistent: bool, nonnegative: bool, naming: Naming, reuse: bool
) -> list[_Part]:
    """The order of a consistent batch's queries makes no difference to its charge."""
    reasons: dict[Claim, str] = {}
    workloads: dict[object, dict[Member, Claim]] = defaultdict(dict)
    for claim in claims:
        if claim.query._others or (not consistent and claim.asked.wording.sets is None):
            reasons[claim] = "it has several aggregates" * consistent
        elif claim.query._curator.scope and claim.query._question.series:
            reasons[claim] = "its periods are released apart"
        if claim in reasons:
            continue
        with naming(claim.asked.name):
            try:
                member = Member(claim.asked, claim.query._curator.catalog, consistent)
                rows = (to_json(member.base) or member.base) if consistent else claim
                workloads[rows, claim.query._curator.snapshot][member] = claim
            except NotATable as reason:
                reasons[claim] = str(reason)
    for key, members in list(workloads.items()):
        if len(members) == 1 and not nonnegative and _is_better_alone(*members):
            reasons[next(iter(workloads.pop(key).values()))] = "no other table has the same rows"
    parts: dict[Claim, _Part] = {c: _Alone(c, reason, naming) for c, reason in reasons.items()}
    for number, members in enumerate(workloads.values(), 1):
        label = f", in set {number}" * (len(workloads) > 1)
        parts[next(iter(members.values()))] = _Shared(members, nonnegative, label, reuse)
    found = [parts[claim] for claim in claims if claim in parts]
    return sorted(found, key=lambda part: part.text) if consistent else found


def _is_better_alone(member: Member) -> bool:
    """A lone table could use limits on a person's groups, or public lengths, by itself."""
    stability = member.shape.stability
    return (
        bool(stability.person or stability.replaced or stability.groups) and not member.has_totals
    )


def _share(parts: Sequence[_Part], budget: PrivacyLoss) -> tuple[list[_Funded], PrivacyLoss | None]:
    """Add up epsilons or, where a delta makes that better, make one Gaussian release of them all.

    The second is sound only because every query is fixed before any answer is seen. Its cost is
    given too, and the shares are then in rho.
    """
    together = _together(parts, budget)
    try:
        apart = _divided(parts, budget)
    except BudgetExceededError:
        if together is None:
            raise
        return together
    if together is None:
        return apart, None
    if not any(part.weight for part in parts):
        is_best = together[1].amount < sum(each.cost.amount for each in apart)
    else:
        is_best = is_better(_errors(together[0]), _errors(apart))
    return together if is_best else (apart, None)


def _together(
    parts: Sequence[_Part], budget: PrivacyLoss
) -> tuple[list[_Funded], PrivacyLoss] | None:
    """Half of delta goes to thresholds, if there are any, and the rest buys the noise."""
    additive, keyed = all(x.is_additive for x in parts), any(x.chooses_keys for x in parts)
    if (allowed := for_gaussian_noise(budget, additive, keyed)) is None:
        return None
    try:
        funded = _divided(parts, allowed)
    except (BudgetExceededError, InvalidInputError):
        return None
    if not (spent := sum((each.cost.amount for each in funded), Fraction(0))):
        return None
    exact = price(replace(allowed, amount=spent), budget.delta - allowed.delta)
    least = Fraction(
        decimal.Context(6, decimal.ROUND_CEILING).divide(exact.numerator, exact.denominator)
    )
    weighted = any(part.weight for part in parts) and spent == allowed.amount
    return funded, budget if weighted else replace(budget, amount=min(least, budget.amount))


def _divided(parts: Sequence[_Part], budget: PrivacyLoss) -> list[_Funded]:
    """Accuracy targets take what they need, and weights divide the rest.

    Delta goes in equal parts to the queries that choose their keys.
    """
    keyed = sum(part.chooses_keys for part in parts)
    deltas = [budget.delta / keyed if part.chooses_keys else Fraction(0) for part in parts]
    left, needs = replace(budget, delta=Fraction(0)), []
    for part, delta in zip(parts, deltas, strict=True):
        cost = part.least(replace(budget, delta=delta))
        needed = replace(left, amount=cost.amount if cost else Fraction(0))
        if not covers(left, needed):
            raise BudgetExceededError(
                f'The accuracy of "{part.name}" needs {needed}, but the plan '
                f"has only {left} left.\n"
                "Nothing was charged. Allow a larger error, or give the plan more.",
                needed,
                left,
            )
        left = replace(left, amount=subtract(left, needed).amount)
        needs.append(needed.amount)
    weights = [part.weight for part in parts]
    extras = [each.amount for each in split(left, weights)] if any(weights) else weights
    return [
        part.at(replace(budget, amount=need + extra, delta=delta))
        for part, need, extra, delta in zip(parts, needs, extras, deltas, strict=True)
    ]


def _losses(funded: _Funded) -> dict[str, str]:
    """Words for the tables of a workload that would have much less error alone."""
    found = {}
    if funded.how.startswith("jointly") and len(funded.claims) > 1:
        weights = [claim.asked.weight or 1 for claim in funded.claims]
        shares = split(funded.cost if funded.cost.amount else funded.budget, weights)
        for claim, ours, share in zip(funded.claims, funded.rehearsals(), shares, strict=True):
            asked, catalog = claim.asked, claim.query._curator.catalog
            if asked.rolled or asked.wording.sets or asked.wording.rows or asked.accuracy:
                continue
            alone = errors(rehearse(calibrate(analyse(asked.query, catalog), share)))
            pairs = zip(errors(ours._shown.answer), alone, strict=True)
            if (ratio := min(joint / (own + 0.5) for joint, own in pairs)) > _NOTABLE_LOSS:
                found[asked.name] = f"{funded.how}, at {ratio:.1f} times its error alone"
    return found


def _errors(funded: Sequence[_Funded]) -> list[float]:
    return [error for each in funded for error in each.errors()]
