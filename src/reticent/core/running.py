"""Running totals with correlated noise (Fichtenberger, Henzinger and Upadhyay 2023).

With x_s a group's exact total in period s, period t releases z_t = Σ c_(t-s)·x_s + noise, over
s ≤ t, for integers c. Theorem 6 of docs/concepts/proofs.md has the guarantee.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from reticent.core.accounting.gaussian import for_gaussian_noise
from reticent.core.accounting.loss import PrivacyLoss, nothing, split
from reticent.core.calibration import within_key_limit
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, LedgerError
from reticent.core.exact import Ints, combine, positive_int
from reticent.core.jobs import check_on_engine, shape_of, text_of
from reticent.core.ledger.account import Request
from reticent.core.ledger.appends import charged_on
from reticent.core.ledger.state import checksum, loss_to_json, to_text
from reticent.core.mechanisms.moments import grid_for
from reticent.core.meter import Meter, Noise, Price, noise_for
from reticent.core.plan import tables as plan
from reticent.core.plan.periods import MOST_PERIODS, name_of, read_period
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.types import Kind
from reticent.core.release import Job, Prepared
from reticent.core.stability.contributions import Change, ContributionBounds
from reticent.core.stability.partitions import row_wise_source
from reticent.core.stability.periods import periods_of
from reticent.core.stability.queries import Shape, analyse
from reticent.core.stages import Stages
from reticent.core.totals import GridSum, Present, Rows, RowTotal
from reticent.core.views import partitions_of, within

_UNIT = 2**16
# No week or month is longer than the one that starts on this day.
_LONGEST = date(2024, 1, 1).isoformat()
_ACROSS = "A running total needs a limit on one person's rows across all its periods."


@lru_cache
def coefficients(horizon: int, correlated: bool) -> tuple[int, ...]:
    """They are rounded from f_k = f_(k-1)·(2k - 1)/(2k). Stored streams rest on these very ones.

    Under Laplace noise they would cost more than they save, so there each period stands alone.
    """
    if not correlated:
        return (1, *[0] * (horizon - 1))
    found, exact = [], _UNIT << 64
    for k in range(1, horizon + 1):
        found.append((exact + (1 << 63)) >> 64)
        exact = exact * (2 * k - 1) // (2 * k)
    return tuple(found)


@dataclass(frozen=True)
class Tally:
    """One statistic: a sum of exact totals, each times an integer, in steps of 1/`scale`."""

    terms: tuple[tuple[int, RowTotal], ...]
    scale: float
    noise: Noise


@dataclass(frozen=True)
class Design:
    price: Price
    coefficients: tuple[int, ...]
    tallies: list[Tally]

    @property
    def needs(self) -> list[RowTotal]:
        return list(dict.fromkeys(need for each in self.tallies for _, need in each.terms))

    def exact(self, curator: Curator, shape: Shape) -> list[Ints]:
        """By statistic. This reads the private rows."""
        reading = curator.engine.read(shape.query, shape.keys.schema, shape.person)
        totals = reading.cells(self.needs).exact.totals
        return [
            combine([weight for weight, _ in each.terms], [totals[need] for _, need in each.terms])
            for each in self.tallies
        ]

    def noisy(self, totals: Sequence[Sequence[Ints]], first: int) -> list[Any]:
        """By statistic, then by period from the `first` on, then by group.

        The meter is that of the whole stream, which pays for one draw of each z.
        """
        meter, found = Meter(self.price), []
        for tally, periods in zip(self.tallies, totals, strict=True):
            noise, last = meter.pay(tally.noise), len(periods)
            mixed = (
                combine(self.coefficients[t::-1], periods[: t + 1]) for t in range(first, last)
            )
            found.append([noise.add_to(each).astype(np.float64).tolist() for each in mixed])
        return found


def design(shape: Shape, person: ContributionBounds, budget: PrivacyLoss, horizon: int) -> Design:
    """`person` bounds the rows that differ in each group, over all periods together."""
    query = shape.query
    if positive_int(horizon, "horizon") > MOST_PERIODS:
        raise InvalidInputError(f"A horizon is at most {MOST_PERIODS:,} periods.\nShorten it.")
    if query.clip or not query.statistics:
        raise InvalidInputError(
            "A running total is of counts and sums, and cannot scale people down.\n"
            "Limit each person's rows with .truncate_per_group(k), or max_rows and max_groups."
        )
    if person.change is not Change.ADD_OR_REMOVE:
        # A replaced row may move to another period of its own group.
        person = ContributionBounds(2 * person.rows, 2 * person.rows, 2 * person.rows)
    spends = for_gaussian_noise(budget, True, False) or replace(budget, delta=Fraction(0))
    cost = budget if spends.measure != budget.measure else spends
    weights = coefficients(horizon, spends.measure == "rho")
    first, second, tallies = sum(weights), sum(each**2 for each in weights), []
    for each, share in zip(
        query.statistics, split(spends, [1] * len(query.statistics)), strict=True
    ):
        terms, scale, most = _terms(each, query)
        l1, l2_squared = person.l1(most, most), person.l2_squared(most**2, most**2)
        tallies.append(Tally(terms, scale, noise_for(l1 * first, l2_squared * second, share)))
    return Design(Price(cost, spends), weights, tallies)


def _terms(
    statistic: Statistic, query: plan.Aggregate
) -> tuple[tuple[tuple[int, RowTotal], ...], float, Fraction]:
    """Its terms, its scale, and the most that one row adds."""
    if statistic.kind is Stat.LEN:
        return ((1, Rows()),), 1, Fraction(1)
    place = statistic.inputs[0]
    if statistic.kind is Stat.COUNT:
        return ((1, Present(place)),), 1, Fraction(1)
    if statistic.kind is Stat.NULL_COUNT:
        return ((1, Rows()), (-1, Present(place))), 1, Fraction(1)
    if statistic.kind is not Stat.SUM or statistic.bounds is None:
        raise InvalidInputError(
            f'"{statistic.name}" is not a count of rows or a sum with given bounds, so it has no '
            "running total.\nLeave it out. For a running mean, divide a sum by a count afterwards."
        )
    grid = grid_for(statistic.bounds, {Stat.SUM}, is_whole(statistic, query))
    most = max(abs(grid.origin), abs(grid.origin + grid.steps))
    return ((grid.origin, Present(place)), (1, GridSum(place, grid))), grid.scale, Fraction(most)


def is_whole(statistic: Statistic, query: plan.Aggregate) -> bool:
    if statistic.kind is not Stat.SUM:
        return True
    is_integer = query.inputs[statistic.inputs[0]].dtype.kind is Kind.INT
    return is_integer and not any(end % 1 for end in statistic.bounds or ())


def _groups(curator: Curator, shape: Shape) -> int:
    if shape.query.by and (shape.keys.table is None or not shape.keys.counted):
        raise InvalidInputError(
            "A running total follows the same groups through every period.\n"
            "List their keys, with .with_keys(...), USING KEYS or the declaration."
        )
    return within_key_limit(curator.engine.count_rows(shape.keys.table)) if shape.keys.table else 1


@dataclass(frozen=True)
class RunningJob(Job):
    """All the periods in one release. `query` has the other keys, and `periods` lists `when`."""

    query: plan.Aggregate
    when: plan.Field
    periods: plan.Table
    horizon: int
    budget: PrivacyLoss | None
    words: str

    def designed(self, curator: Curator, budget: PrivacyLoss) -> tuple[Shape, Design]:
        shape = shape_of(curator, self.query)
        person = shape.stability.contribution(shape.by, _groups(curator, shape))
        if person is None and not self.query.clip:
            raise InvalidInputError(
                f"{_ACROSS}\nCall .truncate_per_group(k) with no by, or protect each period apart, "
                "with per= on the unit."
            )
        return shape, design(shape, person or ContributionBounds(1, 1, 1), budget, self.horizon)

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        shape, found = self.designed(curator, budget)
        keys = plan.Product(self.periods, shape.keys.table) if shape.keys.table else self.periods
        query = replace(self.query, by=(self.when, *self.query.by), keys=keys)
        whole = shape_of(curator, query)
        _groups(curator, whole)
        if not 0 < curator.engine.count_rows(self.periods) <= self.horizon:
            raise InvalidInputError(
                f"The periods must be from 1 to the horizon of {self.horizon:,}.\n"
                "List fewer, or lengthen the horizon."
            )

        def run(stages: Stages) -> list[Any]:
            count = curator.engine.count_rows(plan.Unique(self.periods))
            return found.noisy([list(x.reshape(count, -1)) for x in found.exact(curator, whole)], 0)

        text = text_of(curator, query)
        return Prepared(
            found.price,
            run,
            lambda: check_on_engine(curator, whole),
            text and to_text(["running total", self.horizon, text]),
            partitions_of(curator, query.table),
        )


@dataclass(frozen=True, eq=False)
class Stream:
    """A running total of a dataset's own periods, each of which is read apart from the others."""

    curator: Curator
    query: plan.Aggregate
    start: str
    horizon: int
    budget: PrivacyLoss
    words: str
    _read: dict[int, list[Ints]] = field(default_factory=dict, init=False, repr=False)
    _charged: dict[int, tuple[int, str]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def is_pooled(self) -> bool:
        """Whether it rests on a limit on a person's rows over all the periods of one table."""
        (table,) = self.curator.catalog.values()
        return not (table.unit.per or table.unit.identifier) and bool(
            row_wise_source(self.query.table)
        )

    @cached_property
    def shape(self) -> Shape:
        """Its keys and its bounds hold for any one period, whichever are closed."""
        ((name, table),) = self.curator.catalog.items()
        assert table.periods is not None
        undated = shape_of(
            replace(self.curator, catalog={name: replace(table, periods=None)}), self.query
        )
        _groups(self.curator, undated)
        longest = replace(table, periods=replace(table.periods, names=(_LONGEST,)))
        return analyse(replace(self.query, keys=undated.keys.table), {name: longest})

    @cached_property
    def design(self) -> Design:
        (table,), shape = self.curator.catalog.values(), self.shape
        person = shape.contribution(_groups(self.curator, shape))
        most = (
            1
            if table.unit.per or self.is_pooled
            else table.periods and table.periods.most_per_person
        )
        if not most:
            raise InvalidInputError(
                f"{_ACROSS}\nIn a new dataset, declare most_per_person for the partitions, or per= "
                "on the unit. Or take .cumulative(...) of an ordinary release."
            )
        rows, per_group, groups = (most * x for x in (person.rows, person.per_group, person.groups))
        person = replace(person, rows=rows, per_group=per_group, groups=groups)
        return design(shape, person, self.budget, self.horizon)

    @cached_property
    def views(self) -> list[Curator]:
        """Of each closed period within the horizon."""
        periods = periods_of(self.curator.catalog)
        assert periods is not None
        first, last = (read_period(each, periods.every) for each in (self.start, periods.names[-1]))
        numbers = range(first, max(min(first + self.horizon, last + 1), first + 1))
        return [within(self.curator, [name_of(each, periods.every)]) for each in numbers]

    @cached_property
    def text(self) -> str | None:
        found = text_of(self.curator, self.query)
        return found and to_text(["running total", self.horizon, self.start, found])

    def steps(self) -> list[Job]:
        """Where answers are not kept, nothing can go on from an earlier period."""
        if self.text is None:
            return [_Step(self, 0, len(self.views), self.budget, self.words)]
        steps = (_Step(self, t, t + 1, self.budget, self.words) for t in range(len(self.views)))
        paid, unpaid = self.revisions()
        words = f"after a correction, the {self.words}"
        again = enumerate([*paid, *filter(None, [unpaid])])
        return [*(_Renewal(self, n, each, self.budget, words) for n, each in again), *steps]

    def revisions(self) -> tuple[list[str], str | None]:
        """The corrected tables that were paid for, and this one if a draw needs it to be.

        A correction may move a row to a period that is still to come, where it would count again.
        So each table that draws are made on pays once. Its name lists the periods that are not
        as they were at their own charge.
        """
        paid: list[str] = []
        if not self.is_pooled or self.text is None:
            return paid, None
        with self.curator.account.book() as book:
            for t in range(len(self._charged), len(self.views)):
                if not (found := charged_on(book, self.question(t))):
                    break
                self._charged[t] = found
            while found := charged_on(book, self.question(f"renewal {len(paid)}")):
                paid.append(found[1])
            now = ((str(self.views[t].snapshot), then) for t, (_, then) in self._charged.items())
            name = "; ".join(each for each, then in now if each != then)
            last = self._charged.get(len(self.views) - 1)
            is_needed = name and name not in paid and not (last and book.answer(last[0]))
        return paid, name if is_needed else None

    def question(self, period: int | str) -> str:
        """It names no snapshot, so a period that was published is never drawn again."""
        return checksum(str(self.text), to_text([loss_to_json(self.budget), period]))

    def exact(self, period: int) -> list[Ints]:
        if period not in self._read:
            self._read[period] = self.design.exact(self.views[period], self.shape)
        return self._read[period]


@dataclass(frozen=True)
class _Renewal(Job):
    """Pays for the draws on a corrected table, and itself draws nothing."""

    stream: Stream
    number: int
    revision: str
    budget: PrivacyLoss
    words: str

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        stream = self.stream
        return Prepared(
            stream.design.price,
            lambda _: [],
            plan=stream.text,
            question=stream.question(f"renewal {self.number}"),
            curator=replace(stream.curator, snapshot=self.revision, scope=None, stamps=()),
            is_final=True,
        )


@dataclass(frozen=True)
class _Step(Job):
    """A period's charge pays for its rows in every later z, up to the horizon.

    Where people are protected across periods, the first charge pays for all of them.
    """

    stream: Stream
    first: int
    stop: int
    budget: PrivacyLoss
    words: str

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        stream, price = self.stream, self.stream.design.price
        views, (table,) = stream.views[: self.stop], curator.catalog.values()
        view = within(stream.curator, (x for each in views[self.first :] for x in each.scope or ()))

        def unchanged() -> None:
            for each in views:
                each.require_unchanged()

        def run(stages: Stages) -> list[Any]:
            earlier = Request(budget, "", question=stream.question(self.first - 1))
            if self.first and not ((found := curator.account.find(earlier)) and found.answer):
                raise LedgerError("A running total skips no period.\nRelease all of it.")
            if stream.revisions()[1]:
                raise LedgerError("A period of this total was just corrected.\nRelease it again.")
            totals = zip(*map(stream.exact, range(self.stop)), strict=True)
            return stream.design.noisy(list(totals), self.first)

        is_paid = self.first and not table.unit.per
        return Prepared(
            Price(nothing(price.cost), nothing(price.cost)) if is_paid else price,
            run,
            lambda: check_on_engine(view, stream.shape),
            stream.text,
            question=stream.question(self.first),
            curator=replace(
                view, stamps=((unchanged, None),), scope=view.scope if table.unit.per else None
            ),
            is_final=stream.text is not None,
        )
