"""How far noise strays, and exact intervals for the chance of an event."""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import combinations_with_replacement
from statistics import NormalDist

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.exact import rational
from reticent.core.meter import Draw, Family

# Up to this scale a discrete Gaussian's tail is summed term by term.
_LARGEST_SUMMED_SCALE = 10_000
# With more equal weights than this, the partial fractions of a sum's tail cancel too far.
_MOST_SEARCHED_DRAWS = 5


def radius(draw: Draw, weights: Iterable[float], alpha: float) -> float:
    """A bound that a weighted sum of independent draws passes with chance at most alpha.

    For one draw it is the least such bound. Several are each coupled to a continuous
    draw within one step; they are taken on a fine grid, where a step is negligible.
    """
    sizes = sorted(abs(weight) for weight in weights if weight)
    if draw.family is Family.NONE or not sizes:
        return 0.0
    if len(sizes) == 1:
        return sizes[0] * _least_integer_radius(draw, alpha)
    if draw.family is Family.GAUSSIAN:
        return draw.scale * math.hypot(*sizes) * _normal_radius(alpha) + sum(sizes)
    return draw.scale * _laplace_sum_radius(sizes, alpha) + sum(sizes)


def radius_per_norm(draw: Draw, draws: int, alpha: float) -> float:
    """The largest radius of a weighted sum of `draws` draws whose weights have L2 norm 1."""
    if draw.family is Family.NONE:
        return 0.0
    gaussian = draw.family is Family.GAUSSIAN
    if gaussian or draws > _MOST_SEARCHED_DRAWS:
        unit = radius_per_deviation(draw.family, alpha) * (1 if gaussian else math.sqrt(2))
    else:
        unit = _widest_laplace_radius(draws, alpha)
    return draw.scale * unit + math.sqrt(draws)


def radius_per_deviation(family: Family, alpha: float) -> float:
    """A sum of many Laplace draws lies between a few and a Gaussian of the same variance."""
    if family is not Family.LAPLACE:
        return _normal_radius(alpha)
    return max(_widest_laplace_radius(3, alpha) / math.sqrt(2), _normal_radius(alpha))


def _least_integer_radius(draw: Draw, alpha: float) -> int:
    if draw.family is Family.LAPLACE:
        # P(|Z| > a) = 2·exp(-(a + 1)/scale) / (1 + exp(-1/scale))
        reach = math.log(2 / alpha) - math.log1p(math.exp(-1 / draw.scale))
        return max(0, math.ceil(draw.scale * reach) - 1)
    continuous = math.ceil(draw.scale * _normal_radius(alpha))
    if draw.scale > _LARGEST_SUMMED_SCALE:
        return continuous
    support = np.arange(continuous + 10 * draw.scale + 2)
    at_least = np.cumsum(np.exp(-((support / draw.scale) ** 2) / 2)[::-1])[::-1]
    return int(np.argmax(2 * at_least[1:] <= alpha * (2 * at_least[0] - 1)))


def _normal_radius(alpha: float) -> float:
    return -NormalDist().inv_cdf(alpha / 2)


def _laplace_sum_radius(ascending: list[float], alpha: float) -> float:
    """The 1 - alpha quantile of |sum of w·L| for standard continuous Laplace variables L.

    Partial fractions of the characteristic function give the tail when the weights differ.
    Close ones are spread apart upwards, which can only widen the result.
    """
    weights: list[float] = []
    for weight in ascending:
        weights.append(max(weight, weights[-1] * 1.001) if weights else weight)
    shares = [math.prod(1 / (1 - (v / w) ** 2) for v in weights if v != w) for w in weights]
    low, high = 0.0, sum(weights) * math.log(len(weights) / alpha)
    for _ in range(45):
        middle = (low + high) / 2
        tail = sum(share * math.exp(-middle / w) for share, w in zip(shares, weights, strict=True))
        low, high = (middle, high) if tail > alpha else (low, middle)
    return high


@lru_cache
def _widest_laplace_radius(draws: int, alpha: float) -> float:
    """Search a mesh of directions. At usual levels one draw alone is the widest."""
    directions = combinations_with_replacement((0, 0.3, 0.55, 0.8, 1), draws - 1)
    return max(
        _laplace_sum_radius([*filter(None, others), 1], alpha) / math.hypot(*others, 1)
        for others in directions
    )


def share_interval(hits: int, trials: int, alpha: float) -> tuple[float, float]:
    """Misses with chance at most `alpha`, half on each side."""
    return least_share(hits, trials, alpha / 2), 1 - least_share(trials - hits, trials, alpha / 2)


def least_share(hits: int, trials: int, alpha: float) -> float:
    """The least chance at which `hits` or more would be seen with probability above `alpha`."""
    if not hits:
        return 0.0
    # Below hits/trials the terms fall from the first, and past this many they are negligible.
    counts = np.arange(hits, min(trials, hits + 50 + 10 * math.isqrt(hits)) + 1)
    first = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    steps = np.log(trials - counts[:-1]) - np.log(counts[1:])
    ways = first + np.concatenate([[0], np.cumsum(steps)])
    low, high = 0.0, hits / trials
    for _ in range(45):
        middle = (low + high) / 2
        tail = np.exp(ways + counts * math.log(middle) + (trials - counts) * math.log1p(-middle))
        low, high = (low, middle) if tail.sum() > alpha else (middle, high)
    return low


def read_alpha(alpha: object) -> float:
    """Check the chance that an interval may miss."""
    chance = float(rational(alpha, "alpha"))
    if not 0 < chance < 1:
        raise InvalidInputError(
            f"alpha must be between 0 and 1, not {alpha}.\nFor 95% intervals, pass alpha=0.05."
        )
    return chance
