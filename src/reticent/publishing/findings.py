"""The differences that a report finds where the rows are a sample.

All of them hold together. Those that the plan asks for share half of alpha, so a large table
does not drown them. The other half is shared by every other pair of groups that a page compares.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from reticent.charts.figures import Figure, Sampled
from reticent.charts.verdicts import MOST_IN_REPORT, siblings
from reticent.postprocess.comparisons import apart
from reticent.postprocess.result import Release
from reticent.postprocess.sampling import Sampling, UnboundedSamplingError


def with_findings(
    figures: Mapping[str, Figure], releases: Mapping[str, Release], alpha: float
) -> dict[str, Figure]:
    """Give each figure its `sample`. A stated difference stands for its own pair of groups."""
    screened: dict[tuple[str, str], tuple[Sampling, list[tuple[int, int]]]] = {}
    for name, figure in figures.items():
        for column in (measure.name for measure in figure.measures):
            stated = {frozenset(x.rows or ()) for x in figure.differences if x.measure == column}
            with suppress(UnboundedSamplingError):
                if f"{column}_low" in figure.frame.columns:
                    sampling = Sampling(releases[name]._shown, releases[name]._origin, column)
                    pairs = siblings(figure, column, MOST_IN_REPORT)
                    screened[name, column] = sampling, [x for x in pairs if {*x} not in stated]
    alpha /= max(sum(len(pairs) for _, pairs in screened.values()), 1)
    found: dict[str, dict[str, Sampled]] = {name: {} for name in figures}
    for (name, column), (sampling, pairs) in screened.items():
        differing = apart(releases[name], column, pairs, alpha) if pairs else set()
        for each in figures[name].differences:
            if each.measure == column and each.rows and each.is_directed:
                differing.add(each.rows if each.low > 0 else (each.rows[1], each.rows[0]))
        found[name][column] = Sampled(frozenset(differing), sampling.most_in_all)
    return {name: replace(figure, sample=found[name]) for name, figure in figures.items()}
