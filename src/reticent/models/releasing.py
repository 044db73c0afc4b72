"""Steering a contingency table through its stages: keys, size, bins, single columns, marginals.

This steers the release, and sees only what the core has added noise to.
"""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.contingency import (
    Clique,
    ContingencyJob,
    Marginals,
    Measured,
    Tabulator,
    census_of,
    coded,
    noise_level,
)
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Expr
from reticent.core.plan.tables import Aggregate, Contingency
from reticent.core.plan.types import Kind, to_constants
from reticent.core.release import release
from reticent.models.axes import Axis
from reticent.models.bins import Binning, affordable
from reticent.models.choosing import Chooser, Progress, Shares, share_out
from reticent.models.design import TAGS, Design, Fixed
from reticent.models.fitting import require_mbi
from reticent.models.forecast import oneway_noise
from reticent.models.storing import from_plain, to_plain
from reticent.models.survey import LEFT_OUT, Survey, Target, merge, non_negative, one_way, total_of
from reticent.models.table import ContingencyTable
from reticent.postprocess.answers import ESTIMATOR
from reticent.postprocess.estimates import TotalEstimate
from reticent.postprocess.wording import table_in_words

_SURE_STDS, _LIKELY_STDS, _NOTABLE = 3.5, 2.0, 0.01
"""When a column has nulls: see `_has_nulls`."""
_MERGING_STDS, _WIDE = 12, 64
"""How boldly a column of `_WIDE` categories is merged. One with fewer gains less from it."""
_MOST_GROUPS, _MOST_PAIR_CELLS = 256, 2**24

Groups = Sequence[Sequence[int] | NDArray[np.int64]]


@dataclass(frozen=True)
class Surveyor:
    plan: Design
    catalog: Catalog
    progress: Progress

    def spends(self, budget: PrivacyLoss) -> PrivacyLoss:
        return share_out(self.plan, self.catalog, budget).whole

    def queries(self) -> list[Aggregate]:
        table, axes = self.plan.table, self.plan.axes
        apart = coded(table, self.catalog, *_codes(axes, [range(axis.size) for axis in axes]))
        return [apart, *(census_of(table, axis.field) for axis in axes if axis.is_open)]

    def run(self, table: Tabulator, budget: PrivacyLoss) -> dict[str, Any]:
        shares = share_out(self.plan, self.catalog, budget)
        return to_plain(*take_survey(table, self.plan, shares, self.progress))


def take_survey(
    table: Tabulator, plan: Design, shares: Shares, progress: Progress
) -> tuple[tuple[Axis, ...], Survey]:
    axes, singles, found = list(plan.axes), [], {}
    for i, share in shares.censuses.items():
        progress(f'Choosing the categories of "{axes[i].name}"', 0.0)
        found[i] = _census(table, axes[i], share)
    most = plan.most_keys({i: len(keys) for i, (keys, _) in found.items()})
    for i, (keys, sizes) in found.items():
        kept = np.sort(np.argsort(-sizes.values, kind="stable")[:most])
        axes[i] = replace(axes[i], keys=tuple(to_constants(keys.gather(kept))))
        singles.append(Measured((i,), np.append(sizes.values[kept], np.nan), sizes.std))

    progress("Counting each column", 0.0)
    for_size = shares.size(plan)
    rows = None if for_size is None else table.size(for_size)
    binnings = {} if rows is None else {i: Binning(axes[i]) for i in plan.unplaced}
    if rows is not None:
        shares, placed = _place_bins(table, binnings, shares.for_size(plan, rows), rows)
        axes = [placed.get(i, axis) for i, axis in enumerate(axes)]
    apart = [np.arange(axis.size) for axis in axes]
    cells = [
        min(x.size, binnings[i].grid_size) if i in binnings else x.size for i, x in enumerate(axes)
    ]
    weights = shares.single_weights(cells)
    singles += _measure(table.marginals(*_codes(axes, apart), shares.singles), weights)
    for each in singles:
        if (i := each.columns[0]) in binnings:
            axes[i] = binnings[i].tilted(axes[i], each)

    if isinstance(plan.algorithm, Fixed):
        progress("Measuring marginals", 0.5)
        measured = _measure(table.marginals(*_codes(axes, apart), shares.marginals), plan.workload)
        return tuple(axes), _unmerged(apart, singles, measured, found)
    total = total_of(singles)
    chooser = Chooser(plan, plan.algorithm, shares.contribution, shares.marginals, total)
    # A release that an earlier version began must make the groups that it made then.
    strict, groups = for_size is not None and rows is None, []
    for i, axis in enumerate(axes):
        counts = one_way(singles, i)
        nulls = _has_nulls(counts, math.inf if strict else total, i in found)
        groups.append(_groups(plan, axis, counts, nulls, chooser))
    marginals = table.marginals(*_codes(axes, groups), shares.marginals)
    return tuple(axes), chooser.run(marginals, Survey(tuple(singles), tuple(groups)), progress)


def _census(table: Tabulator, axis: Axis, share: PrivacyLoss) -> tuple[pl.Series, Measured]:
    """The keys that are published, but for null, and their noisy sizes."""
    answer = ESTIMATOR.answer(table.census(axis.field, share, ESTIMATOR))
    (sizes,), keys = answer.estimates.values(), answer.keys.to_series()
    assert isinstance(sizes, TotalEstimate)
    present = keys.is_not_null().to_numpy()
    return keys.drop_nulls(), Measured((), sizes.total.values[present], sizes.draw.deviation)


def _place_bins(
    table: Tabulator, binnings: Mapping[int, Binning], shares: Shares, rows: float
) -> tuple[Shares, dict[int, Axis]]:
    """The shares that are left, and the columns with their bins."""
    bins, placed = shares.bins(rows), {i: each.unscouted() for i, each in binnings.items()}
    if not (wanted := [i for i, each in binnings.items() if each.needs_scouting(bins)]):
        return shares, placed
    few = affordable(rows, noise_level(shares.contribution, shares.scouting))
    scouts = [binnings[i].scouting(few) for i in wanted]
    groups = [[*range(axis.size - 1), LEFT_OUT] for axis in scouts]
    marginals = table.marginals(*_codes(scouts, groups), shares.scouting)
    marginals.read([(place,) for place in range(len(wanted))])
    for place, i in enumerate(wanted):
        counts = marginals.release((place,), Fraction(1))
        # A column that is mostly null has fewer values to fill its bins.
        most = counts.values.sum() + 2 * counts.std * math.sqrt(counts.values.size)
        placed[i] = binnings[i].placed(scouts[place], counts, shares.bins(min(rows, most)))
    return shares.after_scouting(len(wanted)), placed


def _measure(marginals: Marginals, weights: dict[Clique, float]) -> list[Measured]:
    marginals.read(list(weights))
    whole = sum(map(Fraction, weights.values()))
    return [marginals.release(c, _rounded(Fraction(w) / whole)) for c, w in weights.items()]


def _rounded(part: Fraction) -> Fraction:
    """Down to about six digits, which the samplers are quicker with."""
    unit = 2 ** (20 + math.ceil(1 / part).bit_length())
    return Fraction(math.floor(part * unit), unit)


def _has_nulls(counts: Target, total: float, is_chosen: bool) -> bool:
    """Whether to make nulls. Without them, their rows would swell the other categories.

    A column with none should get none, so a small count must be sure. A notable part of the rows
    need only be likely, and where keys were chosen it is expected: the rare ones are in it.
    """
    nulls = counts.counts[-1]
    stds = nulls * math.sqrt(counts.precision[-1])
    if len(counts.counts) == 1 or stds > _SURE_STDS:
        return True
    if is_chosen and math.isfinite(total):
        nulls = non_negative(counts.counts, total)[-1]
    return bool(nulls > _NOTABLE * total and (is_chosen or stds > _LIKELY_STDS))


def _groups(
    plan: Design, axis: Axis, counts: Target, nulls: bool, chooser: Chooser
) -> NDArray[np.int64]:
    """Groups are few enough that a tree of pairs fits the model, and all pairs fit in memory."""
    width = len(plan.axes)
    if axis.size == 1:
        return np.zeros(1, dtype=np.int64)
    room = min(plan.most_cells // width, _MOST_PAIR_CELLS * 2 // width**2)
    most = max(min(_MOST_GROUPS, math.isqrt(room) - 1), 1)
    sizes = non_negative(counts.counts[: axis.size - (not nulls)], chooser.total)
    least = _MERGING_STDS * chooser.std * math.sqrt(min(axis.size / _WIDE, 1))
    groups = merge(sizes[: axis.size - 1], axis.dtype.kind is not Kind.STRING, least, most)
    return np.append(groups, groups.max() + 1 if nulls else LEFT_OUT)


def _unmerged(
    apart: Sequence[NDArray[np.int64]],
    singles: Sequence[Measured],
    measured: Sequence[Measured],
    chosen: Container[int],
) -> Survey:
    """Each category is its own group. The cells of a null that is left out are dropped."""
    singles = [*singles, *(each for each in measured if len(each.columns) == 1)]
    several = [each for each in measured if len(each.columns) > 1]
    every, groups = [*singles, *several], []
    for i, own in enumerate(apart):
        nulls = _has_nulls(one_way(every, i), total_of(every), i in chosen)
        groups.append(own if nulls else np.append(own[:-1], LEFT_OUT))
    kept = [np.flatnonzero(each != LEFT_OUT) for each in groups]
    cut = [replace(m, values=m.values[np.ix_(*(kept[i] for i in m.columns))]) for m in several]
    return Survey(tuple(singles), tuple(groups), tuple(cut))


def _codes(axes: Sequence[Axis], groups: Groups) -> tuple[list[Expr], list[int]]:
    """Each column's group as an expression, and its number of groups."""
    codes = [axis.code(list(map(int, own))) for axis, own in zip(axes, groups, strict=True)]
    return codes, [int(max(own)) + 1 for own in groups]


def _is_placed(released: Axis, asked: Axis) -> bool:
    return released.cuts != asked.cuts or released.tilts is not None


@dataclass(frozen=True, eq=False, repr=False)
class ContingencyQuery:
    """A contingency table that has been checked. Only `release` reads the data or spends."""

    _curator: Curator
    _budget: PrivacyLoss | None
    _plan: Design

    @property
    def cost(self) -> PrivacyLoss:
        """The privacy loss that a new release would be charged. Asking is free."""
        return self._job().prepare(self._curator, self._loss).price.cost

    @property
    def oneway_scale(self) -> float | None:
        """The scale of the noise in the first counts of single columns. Asking is free.

        Each column has its own share, and this is the largest scale. Where keys are chosen, it is
        that of the counts that choose them. Otherwise it is for a table of many rows, since a
        small one spends more on single columns. It is None if no column is counted alone.
        """
        return oneway_noise(self._plan, self._curator.catalog, self._loss)[0]

    @property
    def oneway_threshold(self) -> int | None:
        """The noisy count that a key must pass to be published. Asking is free.

        It is None if no keys are chosen privately.
        """
        return oneway_noise(self._plan, self._curator.catalog, self._loss)[1]

    @property
    def _loss(self) -> PrivacyLoss:
        return self._curator.budget_for(self._budget)[0]

    def release(self, *, fresh: bool = False, progress: Progress | None = None) -> ContingencyTable:
        """Charge the budget, then choose and measure the marginals.

        Args:
            fresh: Whether to pay for new marginals. Without it, a repeat on a durable ledger
                gives the stored ones for free.
            progress: Called with words and the fraction that is done. Neither depends on the data.

        Returns:
            The table, from which any number of rows and counts are free.
        """
        require_mbi()
        if progress is not None and not callable(progress):
            raise InvalidInputError("progress must be a function.\nPass, for example, print.")
        plan, job = self._plan, self._job(progress or (lambda *_: None))
        (paid,) = release(self._curator, [job], fresh=fresh)
        axes, survey = from_plain(paid.answer)
        if any(
            x.cuts and i not in plan.unplaced and _is_placed(axes[i], x)
            for i, x in enumerate(plan.axes)
        ):
            # A stored plan writes bounds alone as their grid, so cuts that equal the grid found a
            # table with placed bins. It came free, and these cuts are another question.
            apart = replace(job.question, algorithm=(plan.algorithm, plan.unplaced))
            (paid,) = release(self._curator, [replace(job, question=apart)], fresh=fresh)
            axes, survey = from_plain(paid.answer)
        protects = self._curator.protects
        return ContingencyTable(axes, survey, paid.cost, protects, paid.private, paid.entry)

    def _job(self, progress: Progress = lambda *_: None) -> ContingencyJob:
        plan = self._plan
        question = Contingency(plan.table, plan.axes, plan.algorithm)
        steering = Surveyor(plan, self._curator.catalog, progress)
        return ContingencyJob(question, TAGS, self._budget, self._in_words(), steering)

    def _in_words(self) -> str:
        plan = self._plan
        what = f"contingency table by {type(plan.algorithm).__name__}"
        return table_in_words(f"{what} of {', '.join(x.name for x in plan.axes)}", plan.table)

    def __repr__(self) -> str:
        names = [axis.name for axis in self._plan.axes]
        return f"ContingencyQuery(columns={names}, algorithm={self._plan.algorithm})"
