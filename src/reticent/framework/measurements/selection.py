"""Choosing the best of several scores."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from reticent.core.exact import Ints, Number, positive_int
from reticent.core.noise.selection import exponential_mechanism, permute_and_flip
from reticent.core.plan.statistics import read_rank
from reticent.framework.core import Measurement, misfit
from reticent.framework.distances import PURE, ZCDP, Amount, Measure, Metric, read_measure
from reticent.framework.domains import Domain, VectorDomain, number_type
from reticent.framework.measurements.noising import read_scale
from reticent.framework.transformations import make_quantile_score_candidates


def make_noisy_top_k(
    input_domain: Domain,
    input_metric: Metric,
    output_measure: Measure,
    k: int,
    scale: Number,
    negate: bool = False,
) -> Measurement:
    """A measurement that picks the positions of the `k` highest scores, best first.

    With `negate` it picks the lowest. A larger `scale` gives more noise and a smaller loss.
    `output_measure` is `max_divergence()` or `zero_concentrated_divergence()`.

    Each is picked in turn. Scores that move by d change the odds by at most exp(2d/scale), or
    exp(d/scale) if all move one way. Under rho the exponential mechanism is used, whose
    bounded range makes that epsilon cost epsilon²/8.
    """
    atom = input_domain.element_domain if isinstance(input_domain, VectorDomain) else None
    kind = number_type(atom)
    if not kind or getattr(input_metric, "name", None) != "linf_distance" or input_metric.user:
        needs = "a vector of numbers under linf_distance()"
        raise misfit("Selection", input_domain, input_metric, needs, "Pass one score a candidate.")
    pure = read_measure(output_measure, PURE, ZCDP) == PURE
    count, exact_scale = positive_int(k, "k"), read_scale(scale)
    select = permute_and_flip if pure else exponential_mechanism

    def release(scores: Any) -> list[int]:
        integers, unit = _as_integers(scores, kind, negate)
        penalties = integers if negate else -integers
        left, chosen = np.arange(len(penalties)), []
        for _ in range(min(count, len(penalties))):
            row = penalties[left]
            place = select(row[None, :], exact_scale * unit)[0] if exact_scale else row.argmin()
            chosen.append(int(left[place]))
            left = np.delete(left, place)
        return chosen

    def bound(distance: Amount) -> Amount:
        if not distance or not exact_scale:
            return math.inf if distance else Fraction(0)
        epsilon = distance * (1 if input_metric.monotonic else 2) / exact_scale
        return count * (epsilon if pure else epsilon**2 / 8)

    return Measurement(input_domain, input_metric, release, bound, output_measure)


def make_noisy_max(
    input_domain: Domain,
    input_metric: Metric,
    output_measure: Measure,
    scale: Number,
    negate: bool = False,
) -> Measurement:
    """A measurement that picks the position of the highest score, or None if there is none.

    With `negate` it picks the lowest. A larger `scale` gives more noise and a smaller loss. The
    input metric is `linf_distance`, and `output_measure` is `max_divergence()` or
    `zero_concentrated_divergence()`.
    """
    best = make_noisy_top_k(input_domain, input_metric, output_measure, 1, scale, negate)
    return best >> (lambda chosen: next(iter(chosen), None))


def make_private_quantile(
    input_domain: Domain,
    input_metric: Metric,
    output_measure: Measure,
    candidates: Iterable[Number],
    alpha: Number,
    scale: Number,
) -> Measurement:
    """A measurement that picks the one of `candidates` that is nearest the `alpha` quantile.

    The candidates are public numbers in increasing order, and `alpha` is from 0 to 1. `scale` is
    the size of the noise, in ranks. `output_measure` is `max_divergence()` or
    `zero_concentrated_divergence()`.
    """
    answers = list(candidates) if isinstance(candidates, Iterable) else candidates
    scores = make_quantile_score_candidates(input_domain, input_metric, answers, alpha)
    in_scores = read_scale(scale) * 2 * read_rank(alpha).denominator
    best = make_noisy_max(
        scores.output_domain, scores.output_metric, output_measure, in_scores, negate=True
    )
    return scores >> best >> answers.__getitem__


def _as_integers(scores: Any, kind: type, negate: bool) -> tuple[Ints, int]:
    """The scores, exactly, over one denominator. NaN is the worst score."""
    if kind is int:
        return np.array(list(map(int, scores)), dtype=object), 1
    worst = np.finfo(np.float64).max * (1 if negate else -1)
    finite = np.nan_to_num(np.asarray(scores, float), nan=worst)
    ratios = [score.as_integer_ratio() for score in finite.tolist()]
    unit = max((denominator for _, denominator in ratios), default=1)
    return np.array([top * (unit // bottom) for top, bottom in ratios], dtype=object), unit
