"""Combining several answers to one query. Independent Gaussian draws weigh by their precisions."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from reticent.core.measuring import Calibration
from reticent.core.meter import Draw, Family, noise_for
from reticent.postprocess.answers import Answer
from reticent.postprocess.estimates import (
    CovarianceEstimate,
    MeanEstimate,
    Noisy,
    TotalEstimate,
    VarianceEstimate,
)
from reticent.postprocess.quotients import CorrelationEstimate, RatioEstimate

# A pooled estimate's weights are on this draw, whose steps are too fine to matter.
_FINE = Draw(Family.GAUSSIAN, 1e6)


def _noise(estimate: object) -> tuple[Draw, Noisy] | None:
    """The draw of an estimate that is made of sums, and the sum that says most of its error."""
    match estimate:
        case TotalEstimate() | MeanEstimate():
            return estimate.draw, estimate.total
        case VarianceEstimate():
            return estimate.mean.draw, estimate.squares
        case CovarianceEstimate():
            return estimate.x.draw, estimate.products
        case RatioEstimate():
            return estimate.draw, estimate.top
        case CorrelationEstimate():
            return estimate.draw, estimate.xy
    return None


def can_pool(answer: Answer) -> bool:
    noises = list(map(_noise, answer.estimates.values()))
    return all(each and each[0].family is not Family.LAPLACE for each in noises)


def precision(estimate: Any) -> float:
    """One over its variance or, for a choice among candidates, over its squared error."""
    if noise := _noise(estimate):
        deviation = noise[0].deviation * float(np.linalg.norm(noise[1].weights))
    else:
        deviation = estimate.predict(0.05).accuracy
    return float(1 / max(deviation**2, 1e-150))


def pooled(answers: Sequence[Answer]) -> Answer:
    """They have the same keys and statistics, and `can_pool` holds if there are several."""
    if len(answers) == 1:
        return answers[0]
    estimates = {}
    for name in answers[0].estimates:
        parts = [answer.estimates[name] for answer in answers]
        weights = np.array(list(map(precision, parts)))
        scales = [noise[0].scale for each in parts if (noise := _noise(each))]
        is_exact = not all(scales)
        blend = weights / weights.sum(), np.array(scales) / _FINE.scale
        estimates[name] = parts[weights.argmax()] if is_exact else _blended(parts, *blend)
    return replace(answers[-1], estimates=estimates)


def emptied(answer: Answer) -> Answer:
    """With no groups, as a rehearsal has, so that the two can be pooled for a forecast."""

    def cleared(part: Any) -> Any:
        if isinstance(part, Noisy):
            return Noisy(part.values[:0], part.weights)
        if not is_dataclass(part) or isinstance(part, type):
            return part
        return replace(part, **{x.name: cleared(getattr(part, x.name)) for x in fields(part)})

    return replace(answer, estimates={n: cleared(x) for n, x in answer.estimates.items()})


def _blended(parts: Sequence[Any], weights: np.ndarray, scales: np.ndarray) -> Any:
    first = parts[-1]
    if isinstance(first, Noisy):
        draws = [w * s * each.weights for w, s, each in zip(weights, scales, parts, strict=True)]
        return Noisy(weights @ np.array([each.values for each in parts]), np.concatenate(draws))
    if isinstance(first, Draw):
        return _FINE
    if not is_dataclass(first) or isinstance(first, type):
        return first
    own = {each.name: [getattr(part, each.name) for part in parts] for each in fields(first)}
    return replace(first, **{name: _blended(x, weights, scales) for name, x in own.items()})


def choice_noises(calibration: Calibration) -> dict[tuple[str, str], float]:
    """A variance for each private choice, which compares between an epsilon and a rho."""
    noises = {}
    for part, share in calibration.parts:
        for choice in part.choices:
            spend = replace(share, amount=share.amount * choice.fraction)
            deviation = noise_for(*choice.contribution.of_counts(), spend).draw.deviation
            for each in filter(choice.concerns, part.mechanism.statistics):
                noises[each.name, choice.label] = deviation**2
    return noises
