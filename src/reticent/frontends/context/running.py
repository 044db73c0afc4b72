"""A query's counts and sums as running totals, whose noise is correlated from period to period."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import polars as pl

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import Explaining, InvalidInputError, unknown_column
from reticent.core.exact import Floats, positive_int
from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import Column
from reticent.core.plan.periods import MOST_PERIODS, name_of, read_period
from reticent.core.plan.statistics import Stat
from reticent.core.plan.types import to_polars
from reticent.core.release import Job, Receipt, price_of, release
from reticent.core.running import Design, RunningJob, Stream, is_whole
from reticent.core.stability.periods import dated_fields, periods_of
from reticent.core.stability.queries import Shape
from reticent.core.stability.rules import describe
from reticent.engines.polars import public
from reticent.frontends.frame import public_table
from reticent.frontends.periods import reads_across_periods
from reticent.postprocess.answers import Answer
from reticent.postprocess.estimates import as_integers
from reticent.postprocess.forecast import summary_of
from reticent.postprocess.notes import limits_of
from reticent.postprocess.result import Release, jobs_for
from reticent.postprocess.rollups import RolledEstimate
from reticent.postprocess.series import decoded
from reticent.postprocess.shown import Shown


@dataclass(frozen=True, eq=False, repr=False)
class RunningTotal(Explaining):
    """A query's counts and sums up to each period. Make one with `query.running_total`."""

    _curator: Curator
    _steps: Callable[[], Sequence[Job]]
    _shape: Shape
    _design: Design
    _periods: pl.Series
    _limits: tuple[str, ...]

    def summarize(self, alpha: float | None = None) -> pl.DataFrame:
        """A frame of the noise in the horizon's last total, which has the most. This is free.

        Given `alpha`, such as 0.05, it also has the error that is exceeded with only that
        probability.
        """
        zeros = np.zeros((len(self._design.coefficients), 1))
        estimates = self._estimates([zeros] * len(self._design.tallies))
        return summary_of(Shown(Answer(pl.DataFrame(), estimates, None, {})), alpha)

    def cost(self) -> PrivacyLoss:
        """The `PrivacyLoss` that `release` would charge now. This is free.

        Where the privacy unit has `per`, it is the charge for each period that is new.
        """
        return price_of(self._curator, self._jobs)

    def release(self, *, fresh: bool = False) -> Release:
        """Charge the budget, and return a `Release` with the total up to each period.

        Totals that were released before are free, and the same. `fresh=True` asks for new noise, at
        a new charge.
        """
        charges, keys = release(self._curator, self._jobs, fresh=fresh), self._periods.to_frame()
        # Those with no answer paid for going on after a correction.
        paid, again = [x for x in charges if x.answer], [x for x in charges if not x.answer]
        noisy = [np.concatenate(each) for each in zip(*(x.answer for x in paid), strict=True)]
        if (others := self._shape.keys.table) is not None:
            groups = public.keys(others, self._shape.keys.schema)
            groups.columns = list(self._shape.keys.schema)
            keys = keys.join(groups, how="cross", maintain_order="left_right")
        shown = Shown(Answer(keys, self._estimates(noisy), None, {}), limits=self._notes(paid))
        parts = [
            Release(shown, each[0].cost, self._curator.protects, each[0].private, entries)
            for each in (*([x] for x in again), paid)
            for entries in [tuple(x.entry for x in each)]
        ]
        return parts[0]._with(shown, parts)

    @property
    def _jobs(self) -> Sequence[Job]:
        return self._steps()

    def _estimates(self, noisy: Sequence[Floats]) -> dict[str, RolledEstimate]:
        found, query = {}, self._shape.query
        for each, tally, values in zip(query.statistics, self._design.tallies, noisy, strict=True):
            totals, norms = (x / tally.scale for x in decoded(values, self._design.coefficients))
            draw, centres, signed = tally.noise.draw, totals.ravel(), each.signed
            signed |= each.kind is Stat.SUM and not each.floored
            shown = centres if signed else np.maximum(centres, 0)
            found[each.name] = RolledEstimate(
                each.kind,
                draw.family,
                as_integers(shown) if is_whole(each, query) else shown,
                centres,
                np.repeat(norms * draw.scale, totals.shape[1]),
                signed,
            )
        return found

    def _notes(self, paid: Sequence[Receipt]) -> tuple[str, ...]:
        timeline, notes = self._curator.timeline, list(self._limits)
        if timeline and timeline.open and len(paid) > 1:
            pairs = zip(map(str, self._periods), paid, strict=True)
            if late := [name for name, each in pairs if timeline.versions[name][0] > each.entry]:
                notes.append(
                    f"{late[0]} was corrected after its total was published. Published totals do "
                    "not change, and later ones take in the correction only gradually."
                )
        return tuple(notes)


def running_total(
    curator: Curator,
    query: plan.Aggregate,
    budget: PrivacyLoss,
    by: str,
    horizon: int,
    start: date | int | None,
) -> RunningTotal:
    horizon, schema = (
        positive_int(horizon, "horizon"),
        describe(query.table, curator.catalog).schema,
    )
    when = next((each for each in query.by if each.name == by), None)
    if when is None and by not in schema:
        raise unknown_column(str(by), schema)
    when = when or plan.Field(by, Column(by), schema[by])
    if any(each.name == by for each in query.statistics):
        raise InvalidInputError(f'A statistic is named "{by}", as the periods are.\nRename it.')
    listed = None if query.keys is None else public.evaluate(query.keys)
    query, dates = replace(query, by=tuple(each for each in query.by if each != when)), None
    if listed is not None and by in listed.columns:
        dates, rest = (
            listed[by],
            listed.drop(by).unique().sort(pl.all()) if listed.width > 1 else None,
        )
        query = replace(query, keys=None if rest is None else public_table(rest).table)
    words = f"running total by {by} of {jobs_for([(query, budget)])[0].words}"
    limits = limits_of(query, curator.catalog, Answer(pl.DataFrame(), {}, None, {}))
    notes = f'Each row is the total up to its "{by}".', *limits
    periods = periods_of(curator.catalog)
    if periods is None:
        dates = _listed(curator, when, dates, start, horizon)
        job = RunningJob(query, when, public_table(dates.to_frame()).table, horizon, budget, words)
        return RunningTotal(curator, lambda: [job], *job.designed(curator, budget), dates, notes)
    first, last = (read_period(periods.names[end], periods.every) for end in (0, -1))
    is_own = isinstance(when.expr, Column) and dated_fields(query.table, [when], curator.catalog)
    if not is_own or last - first + 1 != len(periods.names):
        raise InvalidInputError(
            f"A running total of this dataset goes by its own periods, with no gap.\n"
            f'Pass by="{periods.column}", and filter that only by a range.'
        )
    if reads_across_periods(query.table, curator.catalog):
        raise InvalidInputError(
            "A running total reads each period apart, but a step of this query compares rows of "
            f'several.\nGroup or join that step by "{periods.column}" too, or take '
            ".cumulative(...) of an ordinary release."
        )
    if limits:
        notes += ("Each period is read apart, and any limit on a person holds within it.",)
    given = start or (None if dates is None else dates.min())
    first = max(first, read_period(given, periods.every)) if given else first
    stream = Stream(curator, query, name_of(first, periods.every), horizon, budget, words)
    names = [name for view in stream.views for name in view.scope or ()]
    ended = [f"Its horizon ended with {names[-1]}, so later rows are left out."] * (
        last - first >= horizon
    )
    dates = pl.Series(by, names).str.to_date()
    return RunningTotal(curator, stream.steps, stream.shape, stream.design, dates, (*notes, *ended))


def _listed(
    curator: Curator, when: plan.Field, keys: pl.Series | None, start: object, horizon: int
) -> pl.Series:
    """The periods of a dataset that has none of its own. Rows of any other are left out."""
    values: Sequence[object] | None = None if keys is None else keys.drop_nulls().to_list()
    steps = range(min(horizon, MOST_PERIODS + 1))
    if type(start) is date:
        values = [start + timedelta(each) for each in steps]
    elif type(start) is int:
        values = [start + each for each in steps]
    elif values is None and curator.partitions and when.expr == Column(curator.partitions.column):
        values = list(curator.partitions.values)
    if not values:
        raise InvalidInputError(
            "A running total needs its periods, which must be public.\nPass the first as start=, "
            f'a date or an integer, or group by "{when.name}" and list them with .with_keys(...).'
        )
    found = pl.Series(when.name, values).unique()
    return (
        (found.cast(to_polars(when.dtype), strict=False) if when.dtype.levels else found)
        .drop_nulls()
        .sort()
    )
