"""The one function that charges, runs and stores a batch of jobs.

validate > analyse > calibrate > charge > aggregate > add noise > store
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce
from itertools import groupby
from typing import Any

from reticent.core.accounting.gaussian import ExactShare
from reticent.core.accounting.loss import PrivacyLoss, add, nothing
from reticent.core.curator import Curator
from reticent.core.engine import Engine
from reticent.core.errors import BudgetExceededError, InvalidInputError, LedgerError
from reticent.core.ledger.account import MEASUREMENTS, Request
from reticent.core.ledger.measurements import Held, Reuse
from reticent.core.ledger.state import loss_to_json, to_text
from reticent.core.measuring import LastRead
from reticent.core.mechanisms.measurement import NoisyTable
from reticent.core.meter import Meter, Price
from reticent.core.stages import Stages, pack, unpack, value_from_bytes, value_to_bytes
from reticent.core.work import Load

_MOST_IN_A_SCAN = 16


@dataclass(frozen=True)
class Prepared:
    """A job at one budget, as its public facts leave it."""

    price: Price
    run: Callable[[Stages], Any]
    """Reads the private rows. Gives its noisy output, or the `LastRead` that ends in that."""
    check: Callable[[], None] = lambda: None
    """Refuses whatever it can that would fail after the charge."""
    plan: str | None = None
    """Text that is equal for the same question. With none, an answer is never reused."""
    partitions: tuple[str, ...] | None = None
    scan: str | None = None
    """The table that it reads, if it holds none of the rows and so can share a scan."""
    question: str | None = None
    """What its answer is kept under, where that is not its plan and its cost."""
    reuse: Reuse | None = None
    curator: Curator | None = None
    """The view that it reads, if that is not the release's own."""
    is_final: bool = False
    """Whether other charges paid for part of its noise, so that it can be drawn only once."""
    load: Callable[[], Load] | None = None
    """What it asks of an engine. Without that, no analyst may have it run."""


class Job(ABC):
    """A kind of release. Only trusted packages define one: the others fill in its fields."""

    budget: PrivacyLoss | None
    """The most that it may cost. With none, it takes the next share of a split budget."""
    words: str
    """For the history."""

    is_stored = True
    can_join = False
    """Whether it can share a charge and a stored answer with jobs of other kinds that can."""
    follows_rows = False
    """Whether its loss is in proportion to the rows that differ, as `loss_follows_rows` needs."""

    @abstractmethod
    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        """Validate and calibrate it. This reads no private row."""

    def answer(self, output: Any) -> Any:
        """Post-process its noisy output."""
        return output

    def kept(self, output: Any) -> Mapping[Held, bytes]:
        """The measurements in its output that later queries may draw on."""
        return {}

    def to_bytes(self, answer: Any) -> bytes:
        return value_to_bytes(answer)

    def from_bytes(self, stored: bytes) -> Any:
        return value_from_bytes(stored)


@dataclass(frozen=True)
class InView(Job):
    """A job on some partitions, which is released together with jobs on others."""

    job: Job
    view: Curator

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        prepared = self.job.prepare(self.view, budget)
        return replace(prepared, curator=prepared.curator or self.view)


@dataclass(frozen=True)
class Receipt:
    answer: Any
    cost: PrivacyLoss
    entry: int
    private: bool
    within: PrivacyLoss | None = None
    """The dataset's total, where the answer also rests on what other charges paid for."""


@dataclass
class _Charge:
    """One job, or several that are paid for and stored as one."""

    request: Request
    jobs: Sequence[Job]
    parts: list[Prepared]
    joint: bool
    ticket: Any = None
    outputs: list[Any] = field(default_factory=list)
    answer: Any = None


def release(
    curator: Curator,
    jobs: Sequence[Job],
    together: PrivacyLoss | None = None,
    fresh: bool = False,
    spend: bool = True,
) -> list[Receipt]:
    """Refusals come before the charge, private rows after it, and answers are stored last.

    The jobs are charged all at once or not at all. Each has its own charge and stored answer,
    unless they share one budget `together`, which must pay for all their noise.
    """
    private = curator.admit()
    with curator.warden.watching() if curator.warden else nullcontext():
        charges = _paid(curator, jobs, together, fresh, spend)
        _run(curator, [each for each in charges if each.ticket.answer is None])
    receipts = []
    for each in charges:
        stored = each.ticket.answer
        found = each.answer if stored is None else each.jobs[0].from_bytes(stored)
        ticket = each.ticket
        cost, within = ticket.balance.spoken(ticket.cost), ticket.balance.stated
        for answer in found if each.joint else [found]:
            receipts.append(
                Receipt(answer, cost, ticket.entry, private, within if ticket.rests_on else None)
            )
    return receipts


def _paid(
    curator: Curator, jobs: Sequence[Job], together: PrivacyLoss | None, fresh: bool, spend: bool
) -> list[_Charge]:
    account, warden, tickets = curator.account, curator.warden, None
    while tickets is None:
        charges = _charges(curator, jobs, together, fresh)
        for each in charges:
            each.ticket = account.find(each.request) if each.request.plan else None
        unpaid = [each for each in charges if each.ticket is None]
        if not spend and any(x.request.cost != nothing(x.request.cost) for x in unpaid):
            raise nothing_stored()
        unanswered = [each for each in charges if not each.ticket or each.ticket.answer is None]
        parts = [part for each in unanswered for part in each.parts]
        if warden:
            warden.admit([x.load and x.load() for x in parts], [x.request for x in unpaid])
        for part in parts:
            part.check()
        _require_unchanged(curator, unanswered)
        tickets = account.charge(*(each.request for each in unpaid)) if unpaid else []
    for each, ticket in zip(unpaid, tickets, strict=True):
        each.ticket = ticket
    if warden:
        warden.charged()
    return charges


def requests_for(
    curator: Curator, jobs: Sequence[Job], together: PrivacyLoss | None = None, fresh: bool = False
) -> list[Request]:
    """What the same call of `release` would ask of the ledger."""
    return [each.request for each in _charges(curator, jobs, together, fresh)]


def _charges(
    curator: Curator, jobs: Sequence[Job], together: PrivacyLoss | None, fresh: bool
) -> list[_Charge]:
    given, jobs = jobs, list(map(bare, jobs))
    budgets = [curator.budget_for(job.budget) for job in jobs]
    if (len(jobs) > 1 or together) and any(share is not None for _, share in budgets):
        raise InvalidInputError("Each job of a batch needs its own budget.")
    kinds = {job.can_join or type(job) for job in jobs}
    if (together and len(kinds) != 1) or any(b.delta >= 1 for b, _ in budgets):
        raise InvalidInputError("A budget needs jobs of one kind to pay for, and a delta below 1.")
    if curator.shares_rows and (together or not all(job.follows_rows for job in jobs)):
        raise InvalidInputError(
            "These partitions were paid for as one, which covers only single queries.\n"
            "Evaluate each query with its partition's Session."
        )
    parts = [job.prepare(curator, budget) for job, (budget, _) in zip(given, budgets, strict=True)]
    views = [part.curator or curator for part in parts]
    if any(each.account is not curator.account for each in views):
        raise InvalidInputError("The jobs of a release must be of one budget.\nRelease each apart.")
    if fresh and any(part.is_final for part in parts):
        raise InvalidInputError("A published running total never changes.\nLeave out fresh=True.")
    parts = [
        replace(part, partitions=view.payers(part.partitions), curator=view)
        for part, view in zip(parts, views, strict=True)
    ]

    def request(words: str, part: Prepared, share: int | None) -> Request:
        cost, plan = part.price.cost, part.plan if curator.keeps_answers else None
        view = part.curator or curator
        question = plan and (part.question or view.question(plan, cost if share is None else None))
        if part.reuse and not (plan and curator.reuse and share is None):
            raise InvalidInputError("Reuse needs a plan that can be stored, and its own budget.")
        place = view.snapshot, plan, question, part.partitions
        return Request(cost, words, *place, share, bool(fresh), part.reuse)

    claimed = [each.name for part in parts if part.reuse for each in part.reuse.claims]
    if len(set(claimed)) < len(claimed):
        raise InvalidInputError("Two jobs of a batch claim one measurement.\nRelease them in turn.")
    if together is None:
        return [
            _Charge(request(job.words, part, share), [job], [part], joint=False)
            for job, part, (_, share) in zip(jobs, parts, budgets, strict=True)
        ]
    # Their rhos add up, and the exact Gaussian curve holds only if it does for each of them.
    prices = [part.price for part in parts]
    total = reduce(add, (x.cost for x in prices), PrivacyLoss("rho", Fraction(0)))
    exact = all(type(x.cost) is ExactShare and x.cost == x.spends for x in prices if x.cost.amount)
    price = Price(together, ExactShare(**vars(total)) if exact else total)
    # As parts of the whole, which do not depend on how an epsilon is converted to rho.
    whole = sum(budget.amount for budget, _ in budgets) or 1
    shares = [loss_to_json(replace(b, amount=b.amount / whole)) for b, _ in budgets]
    plans = [part.plan for part in parts]
    plan = to_text(list(zip(plans, shares, strict=True))) if all(plans) else None
    words = f"{len(jobs)} queries together: " + "; ".join(job.words for job in jobs[:5])
    # Someone in none of the partitions that its parts read loses nothing by it.
    read = {name for part in parts for name in part.partitions or ()}
    partitions = tuple(sorted(read)) if all(part.partitions for part in parts) else None
    reused = [part.reuse for part in parts if part.reuse]
    reuse = sum(reused, Reuse()) if reused else None
    names = [str(view.snapshot) for view in views]
    view = views[0] if len({*names}) == 1 else replace(curator, snapshot="; ".join(names))
    joint = Prepared(
        price, parts[0].run, plan=plan, partitions=partitions, reuse=reuse, curator=view
    )
    return [_Charge(request(words, joint, None), jobs, parts, joint=True)]


def _require_unchanged(curator: Curator, charges: Sequence[_Charge]) -> None:
    views = (part.curator or curator for each in charges for part in each.parts)
    for view in {view.snapshot: view for view in views}.values():
        view.require_unchanged()


def bare(job: Job) -> Job:
    return bare(job.job) if isinstance(job, InView) else job


def _run(curator: Curator, charges: Sequence[_Charge]) -> None:
    """Each answer is stored as soon as it is whole."""
    for each in charges:
        # An earlier charge may have been another share of a split budget, and it sets the noise.
        if not each.joint and vars(each.ticket.cost) != vars(each.request.cost):
            view = each.parts[0].curator or curator
            each.parts = [InView(each.jobs[0], view).prepare(view, each.ticket.cost)]
            Price(each.ticket.cost, each.parts[0].price.cost)
    runs = [(each, i, part) for each in charges for i, part in enumerate(each.parts)]

    def scan(place: int) -> tuple[Engine, object, int]:
        part = runs[place][2]
        return (part.curator or curator).engine, part.scan or place, place // _MOST_IN_A_SCAN

    for (engine, *_), places in groupby(range(len(runs)), scan):
        batch = map(runs.__getitem__, places)
        started = [(each, part.run(_stages(curator, each, i, part))) for each, i, part in batch]
        reads = [(x.reading, x.needs) for _, x in started if isinstance(x, LastRead)]
        cells = iter(engine.cells(reads))
        for each, x in started:
            each.outputs.append(x.finish(next(cells)) if isinstance(x, LastRead) else x)
            if len(each.outputs) == len(each.parts):
                _store(curator, each)


def _stages(curator: Curator, charge: _Charge, position: int, part: Prepared) -> Stages:
    keeper = part.curator or curator if charge.request.plan else None
    return Stages(Meter(part.price), keeper, charge.ticket.entry, str(position))


def _store(curator: Curator, charge: _Charge) -> None:
    """Noise is stored before an estimator sees it, or one that failed could have it drawn anew."""
    _require_unchanged(curator, [charge])
    job, outputs, account = charge.jobs[0], charge.outputs, curator.account
    is_kept = curator.keeps_answers and job.is_stored
    are_tables = all(isinstance(x, NoisyTable) for x in outputs)
    if is_kept and are_tables and any(x.measurements or x.sizes for x in outputs):
        first = account.store_stage(charge.ticket.entry, MEASUREMENTS, drawn := pack(outputs))
        outputs = outputs if first == drawn else unpack(first)
    answers = [each.answer(output) for each, output in zip(charge.jobs, outputs, strict=True)]
    charge.answer = answers if charge.joint else answers[0]
    if is_kept:
        pairs = zip(charge.jobs, outputs, strict=True) if charge.request.reuse else ()
        kept = {held: values for each, x in pairs for held, values in each.kept(x).items()}
        first = account.store(charge.ticket.entry, job.to_bytes(charge.answer), kept)
        if charge.request.plan:
            charge.ticket = replace(charge.ticket, answer=first)


def is_paid(curator: Curator, jobs: Sequence[Job], together: PrivacyLoss | None = None) -> bool:
    """Whether earlier charges cover the same call of `release`."""
    return all(map(curator.account.find, requests_for(curator, jobs, together)))


def price_of(
    curator: Curator, jobs: Sequence[Job], together: PrivacyLoss | None = None, fresh: bool = False
) -> PrivacyLoss:
    """What the same call of `release` would charge now, or would if the dataset were not frozen."""
    unpaid: dict[object, Request] = {}
    for position, request in enumerate(requests_for(curator, jobs, together, fresh)):
        with suppress(LedgerError):
            if request.plan and curator.account.find(request):
                continue
        unpaid[request.question or position] = request
    balance = curator.account.balance()
    if curator.partitions is None and curator.scope is not None:
        return balance.spoken(balance.loss_from((x.cost, x.partitions) for x in unpaid.values()))
    return balance.spoken(reduce(add, (x.cost for x in unpaid.values()), nothing(balance.total)))


def nothing_stored() -> BudgetExceededError:
    return BudgetExceededError(
        "What is stored cannot answer this query.\n"
        "Nothing was charged. Give it a budget and leave out spend=False. With reuse on, later "
        "queries can then draw on it."
    )
