"""Dividing a contingency table's budget, and choosing marginals with it by AIM or MST."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import combinations
from typing import TypeAlias

from reticent.core.accounting.gaussian import for_gaussian_noise
from reticent.core.accounting.loss import PrivacyLoss, require_usable, split
from reticent.core.contingency import (
    Candidate,
    Clique,
    Marginals,
    census_of,
    contribution_of,
    noise_level,
)
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan.declaration import Catalog
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.stability.queries import analyse
from reticent.models.bins import affordable
from reticent.models.design import AIM, MST, Design, Fixed
from reticent.models.fitting import sketch
from reticent.models.network import Network, cells, components, model_cells
from reticent.models.survey import Survey

_FOR_KEYS = 0.3
"""Where no column has known keys. For fewer, it falls as the square root of their number."""
_FOR_SINGLES = {AIM: 0.33, MST: 0.5}
"""Of what the keys leave, in a table of many rows."""
_FOR_SIZE = {"epsilon": Fraction(4, 100), "rho": Fraction(2, 100)}
"""Of what the keys leave."""
_FOR_SCOUTING = Fraction(1, 5)
"""Of an equal share of the budget for single columns."""
_MORE_FOR_SINGLES = Fraction(1, 2), Fraction(13, 20), Fraction(4, 5)
_SINGLE_STDS, _PAIR_STDS = 40, 10
"""How many times the noise in one count the rows should be: for a column alone to be clear, and
for a pair of columns to show anything."""


@dataclass(frozen=True)
class Shares:
    """Parts of one budget in epsilon or in rho, whose delta is for thresholds."""

    whole: PrivacyLoss
    contribution: ContributionBounds
    censuses: Mapping[int, PrivacyLoss]
    """For each column whose keys are to be found."""
    alone: Sequence[int]
    """The columns that are counted by themselves."""
    singles: PrivacyLoss
    marginals: PrivacyLoss

    def single_weights(self, sizes: Sequence[int]) -> dict[Clique, float]:
        """The shares of single columns that make the L1 error of all their cells least."""
        power = 2 / 3 if self.singles.measure == "rho" else 1 / 2
        return {(i,): sizes[i] ** power for i in self.alone}

    def size(self, plan: Design) -> PrivacyLoss | None:
        """For the number of rows, if the bins or the shares depend on it."""
        if not plan.unplaced and not self._is_movable(plan):
            return None
        rest = self.singles.amount + self.marginals.amount
        return replace(self.singles, amount=rest * _FOR_SIZE[self.singles.measure])

    def for_size(self, plan: Design, rows: float) -> "Shares":
        """What is left once the rows are counted. The fewer they are, the more goes to single
        columns, since relationships are of no use between columns that are wrong."""
        if self.size(plan) is None or self.whole.unlimited:
            return self
        rest = self.singles.amount + self.marginals.amount
        part, rest = self.singles.amount / rest, rest * (1 - _FOR_SIZE[self.singles.measure])

        def shows(amount: Fraction, stds: int) -> bool:
            share = replace(self.singles, amount=amount)
            return rows >= stds * noise_level(self.contribution, share)

        if self._is_movable(plan):
            width, parts = len(plan.axes), [part, *(p for p in _MORE_FOR_SINGLES if p > part)]
            part = next((p for p in parts if shows(rest * p / width, _SINGLE_STDS)), parts[-1])
            if not shows(rest * (1 - part) / (width - 1), _PAIR_STDS):
                part = Fraction(1)
        singles, marginals = split(replace(self.singles, amount=rest), [part, 1 - part])
        return replace(self, singles=singles, marginals=marginals)

    @property
    def scouting(self) -> PrivacyLoss:
        """For finding where the values of one column lie, before its bins are placed."""
        return replace(self.singles, amount=self.singles.amount * _FOR_SCOUTING / len(self.alone))

    def after_scouting(self, columns: int) -> "Shares":
        left = self.singles.amount - (columns * self.scouting.amount if columns else 0)
        return replace(self, singles=replace(self.singles, amount=left))

    def bins(self, rows: float) -> int:
        """How many a column of so many values can afford."""
        share = replace(self.singles, amount=self.singles.amount / len(self.alone))
        return affordable(rows, noise_level(self.contribution, share))

    def _is_movable(self, plan: Design) -> bool:
        """A user who sets the split, or lists the marginals, has said what matters."""
        return bool(self.marginals.amount and not (plan.algorithm.oneway_split or plan.workload))


def share_out(plan: Design, catalog: Catalog, budget: PrivacyLoss) -> Shares:
    require_usable(budget)
    contribution = contribution_of(plan.table, catalog)
    shapes = {
        i: analyse(census_of(plan.table, axis.field), catalog)
        for i, axis in enumerate(plan.axes)
        if axis.is_open
    }
    private = [i for i, shape in shapes.items() if shape.keys.table is None]
    if private and not budget.delta and not budget.unlimited:
        raise InvalidInputError(
            f"The categories of {quoted(plan.axes[i].name for i in private)} need either public "
            "keys or a delta.\nList their keys, give them cuts or bounds, or give a delta to "
            "choose them privately."
        )
    alone = _alone(plan)
    whole = _in_one_noise(plan, budget, contribution, len(shapes) + len(alone), bool(private))
    parts = _parts(plan, len(shapes), len(alone))
    for_keys, singles, marginals = split(replace(whole, delta=Fraction(0)), parts)
    censuses = {
        i: replace(share, delta=whole.delta / len(private or [0]))
        for i, share in zip(shapes, split(for_keys, [1] * len(shapes)), strict=True)
    }
    return Shares(whole, contribution, censuses, alone, singles, marginals)


def as_part(value: float) -> Fraction:
    return Fraction(max(round(value * 10**6), 1), 10**6)


def _alone(plan: Design) -> list[int]:
    everything = not isinstance(plan.algorithm, Fixed) or plan.algorithm.oneway == "all"
    covered = set() if everything else {i for clique in plan.workload for i in clique}
    return [i for i in range(len(plan.axes)) if i not in covered]


def _parts(plan: Design, unknown: int, alone: int) -> list[Fraction]:
    """For keys, for single columns, and for the other marginals."""
    algorithm = plan.algorithm
    if isinstance(algorithm, Fixed):
        singles = alone / (alone + len(plan.workload))
    elif len(plan.axes) == 1 or (isinstance(algorithm, AIM) and _has_no_pair(plan, algorithm)):
        singles = 1
    else:
        singles = _FOR_SINGLES[type(algorithm)]
    keys = _FOR_KEYS * math.sqrt(unknown / len(plan.axes))
    parts = [keys, (1 - keys) * singles, (1 - keys) * (1 - singles)]
    if algorithm.oneway_split and (first := parts[0] + parts[1]) and parts[2]:
        scale = algorithm.oneway_split / first
        parts = [parts[0] * scale, parts[1] * scale, 1 - algorithm.oneway_split]
    return [as_part(part) if part else Fraction(0) for part in parts]


def _has_no_pair(plan: Design, algorithm: AIM) -> bool:
    return algorithm.queries == 1 or max(map(len, plan.workload), default=2) == 1


def _in_one_noise(
    plan: Design,
    budget: PrivacyLoss,
    contribution: ContributionBounds,
    singles: int,
    thresholds: bool,
) -> PrivacyLoss:
    """An epsilon with a delta buys Gaussian noise where that is smaller.

    The exact Gaussian curve is for Fixed alone, as it covers no private choice.
    """
    plain = budget if thresholds else replace(budget, delta=Fraction(0))
    fixed = isinstance(plan.algorithm, Fixed)
    gaussian = for_gaussian_noise(budget, fixed, thresholds)
    steps = singles + (len(plan.workload) if fixed else len(plan.axes) - 1)

    def level(whole: PrivacyLoss) -> float:
        return noise_level(contribution, replace(whole, amount=whole.amount / steps))

    return gaussian if gaussian and level(gaussian) < level(plain) else plain


# AIM and MST: choosing marginals where the model so far is most wrong, and measuring them.
# An interrupted release is finished for free, with new noise. So nothing that is reported on the
# way may depend on a row, even through noise: not what was chosen, nor how many rounds there are.

Progress: TypeAlias = Callable[[str, float], object]
"""Takes what is being done, and about how much of the release is done, from 0 to 1."""

_REPORTS = 20


def rounds(count: int, what: str, progress: Progress) -> Iterator[int]:
    """Count up to `count`, making the same reports whatever it is."""
    for report in range(_REPORTS):
        progress(what, (report + 1) / (_REPORTS + 1))
        yield from range(count * report // _REPORTS, count * (report + 1) // _REPORTS)


_ERROR_IN_STDS = 0.5
"""What noise adds to a cell's error. The mean size of a draw is 0.8, but the fit damps it."""
_MOST_OF_ONE_SIZE = 1000
"""Marginals of three or more columns are candidates only while they are this few."""
_MOST_CANDIDATE_CELLS = 2**25
_MOST_FORECASTS = 20_000
"""Past this many candidates times rounds, one sketch steers several rounds."""
_WHAT = "Choosing and measuring marginals"


@dataclass(frozen=True)
class Chooser:
    plan: Design
    algorithm: AIM | MST
    contribution: ContributionBounds
    budget: PrivacyLoss
    total: float
    """The noisy number of rows."""

    @cached_property
    def rounds(self) -> int:
        """More rows for the budget can afford more marginals, each with a smaller share."""
        width = len(self.plan.axes)
        if not self.budget.amount and not self.budget.unlimited:
            return 0
        if isinstance(self.algorithm, MST):
            return min(self.algorithm.num_selections or width, width - 1)
        if self.algorithm.rounds:
            return self.algorithm.rounds
        std = noise_level(
            self.contribution, replace(self.budget, amount=self.budget.amount / width)
        )
        each = min((self.total / std / 120) ** (1 / 4), 4) if std else 4
        return min(max(round(each * width), width - 1), math.comb(width, 2) + math.comb(width, 3))

    @cached_property
    def std(self) -> float:
        """Of the noise in each cell of a marginal that is chosen."""
        part = as_part(self.algorithm.measure_split) / max(self.rounds, 1)
        share = replace(self.budget, amount=self.budget.amount * part)
        return noise_level(self.contribution, share) if self.rounds else 0.0

    def run(self, marginals: Marginals, survey: Survey, progress: Progress) -> Survey:
        weights = self._weights(survey)
        marginals.read(list(weights))
        adapts, turns = isinstance(self.algorithm, AIM), min(self.rounds, len(weights))
        if not adapts:
            turns = min(turns, len({column for pair in weights for column in pair}) - 1)
        stride = math.ceil(turns * len(weights) / _MOST_FORECASTS) if adapts else turns
        measuring = as_part(self.algorithm.measure_split) if len(weights) > 1 else Fraction(1)
        model: Network | None = None
        waiting: list[Candidate] = []
        for turn in rounds(max(turns, 0), _WHAT, progress):
            if turn % stride == 0:
                model = sketch(survey, 2, model)
                waiting = self._candidates(weights, survey, model)
            if not adapts:
                waiting = list(_joining(waiting, survey))
            if not waiting:
                continue
            best = marginals.choose(waiting, (1 - measuring) / turns) if len(waiting) > 1 else 0
            chosen = waiting.pop(best).columns
            if self._fits(survey, chosen):
                measured = marginals.release(chosen, measuring / turns)
                survey = replace(survey, marginals=(*survey.marginals, measured))
        return survey

    def _candidates(
        self, weights: dict[Clique, float], survey: Survey, model: Network
    ) -> list[Candidate]:
        """A marginal is worth measuring if the model is further from it than the noise would be."""
        noise = _ERROR_IN_STDS * self.std
        return [
            Candidate(c, model.marginal(c) * survey.total, noise * cells(survey.sizes, c), weight)
            for c, weight in weights.items()
            if self._fits(survey, c)
        ]

    def _fits(self, survey: Survey, clique: Clique) -> bool:
        return model_cells(survey.sizes, [*survey.targets, clique]) <= self.plan.most_cells

    def _weights(self, survey: Survey) -> dict[Clique, float]:
        """The candidates. Each weighs as much as the marginals that matter overlap it."""
        sizes, workload = survey.sizes, self.plan.workload
        found = sorted(set(self._cliques(sizes)), key=lambda c: (len(c), cells(sizes, c), c))
        weights, held = {}, 0
        for clique in found:
            size = cells(sizes, clique)
            drowned = len(clique) > 2 and _ERROR_IN_STDS * self.std * size > self.total / 3
            if not drowned and size <= min(self.plan.most_cells, _MOST_CANDIDATE_CELLS - held):
                overlaps = (w * len({*clique} & {*other}) for other, w in workload.items())
                weights[clique], held = sum(overlaps) or len(clique), held + size
        return weights

    def _cliques(self, sizes: tuple[int, ...]) -> Iterator[Clique]:
        """A column of one group is related to nothing."""
        varied = [column for column, size in enumerate(sizes) if size > 1]
        for listed in self.plan.workload:
            kept = [column for column in listed if column in varied]
            for size in {2, 3, max(len(kept), 2)}:
                yield from combinations(kept, size)
        most = 2 if isinstance(self.algorithm, MST) else self.algorithm.queries
        for size in range(2, min(most, len(varied)) + 1) if isinstance(most, int) else ():
            if size > 2 and math.comb(len(varied), size) > _MOST_OF_ONE_SIZE:
                break
            yield from combinations(varied, size)


def _joining(pairs: list[Candidate], survey: Survey) -> Iterator[Candidate]:
    """Those that would close no loop."""
    tree = components(len(survey.sizes), (each.columns for each in survey.marginals))
    return (pair for pair in pairs if tree[pair.columns[0]] != tree[pair.columns[1]])
