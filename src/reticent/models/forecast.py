"""The noise that a contingency table would have. It reads no row and spends nothing."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.contingency import census_of, count_noise
from reticent.core.plan.declaration import Catalog
from reticent.core.stability.queries import analyse
from reticent.models.bins import Binning
from reticent.models.choosing import Chooser, Shares, share_out
from reticent.models.design import Design, Fixed
from reticent.models.quality import grade_of
from reticent.postprocess.answers import calibrate, rehearse
from reticent.postprocess.estimates import TotalEstimate


@dataclass(frozen=True)
class ColumnForecast:
    categories: int
    is_binned: bool
    std: float
    """Of the noise in the count of one category."""
    threshold: int | None
    """What that count must pass, where the categories are chosen privately."""
    grade: str
    """By the noise alone, if the rows are spread evenly over the categories."""


def forecast(
    plan: Design, catalog: Catalog, budget: PrivacyLoss, rows: float, chosen: int
) -> tuple[list[ColumnForecast], float | None]:
    """The noise in each column, and the std of a count across columns, if any would be taken.

    `rows` is a guess at the table's size, and `chosen` at how many categories a column has where
    they are chosen privately. The algorithm is AIM or MST.
    """
    assert not isinstance(plan.algorithm, Fixed)
    shares = share_out(plan, catalog, budget).for_size(plan, rows)
    sizes = [chosen if axis.is_open else axis.size - 1 for axis in plan.axes]
    bins, scouted = shares.bins(rows), 0
    for i in plan.unplaced:
        binning = Binning(plan.axes[i])
        sizes[i], scouted = binning.count(bins), scouted + binning.needs_scouting(bins)
    own, columns = _of_singles(shares.after_scouting(scouted), sizes), []
    for i, axis in enumerate(plan.axes):
        std, threshold = count_noise(shares.contribution, own[i]).deviation, None
        if axis.is_open:
            counts, threshold = _census(plan, catalog, shares, i)
            std = min(std, counts.draw.deviation)
        is_binned = axis.cuts is not None
        grade = grade_of(np.full(sizes[i], rows / sizes[i]), std, is_binned)
        columns.append(ColumnForecast(sizes[i], is_binned, std, threshold, grade))
    chooser = Chooser(plan, plan.algorithm, shares.contribution, shares.marginals, rows)
    return columns, chooser.std if chooser.rounds else None


def oneway_noise(
    plan: Design, catalog: Catalog, budget: PrivacyLoss
) -> tuple[float | None, int | None]:
    """The largest scale and threshold of the counts that find keys.

    With no keys to find, it is the largest scale of a column alone, in a table of many rows.
    """
    shares = share_out(plan, catalog, budget)
    if found := [_census(plan, catalog, shares, i) for i in shares.censuses]:
        thresholds = [threshold for _, threshold in found if threshold is not None]
        return max(counts.draw.scale for counts, _ in found), max(thresholds, default=None)
    shares = shares.for_size(plan, float("inf"))
    binnings = {i: Binning(plan.axes[i]) for i in plan.unplaced}
    scouted = sum(each.needs_scouting(10**6) for each in binnings.values())
    cells = [binnings[i].grid_size if i in binnings else x.size for i, x in enumerate(plan.axes)]
    own = _of_singles(shares.after_scouting(scouted), [n - 1 for n in cells])
    scales = (count_noise(shares.contribution, share).scale for share in own.values())
    return max(scales, default=None), None


def _of_singles(shares: Shares, categories: list[int]) -> dict[int, PrivacyLoss]:
    weights, singles = shares.single_weights([n + 1 for n in categories]), shares.singles
    return {
        i: replace(singles, amount=singles.amount * Fraction(weight / sum(weights.values())))
        for (i,), weight in weights.items()
    }


def _census(
    plan: Design, catalog: Catalog, shares: Shares, column: int
) -> tuple[TotalEstimate, int | None]:
    census = analyse(census_of(plan.table, plan.axes[column].field), catalog)
    answer = rehearse(calibrate(census, shares.censuses[column]))
    (counts,) = answer.estimates.values()
    assert isinstance(counts, TotalEstimate)
    return counts, None if answer.sizes is None else answer.sizes.threshold
