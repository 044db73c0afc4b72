"""Randomized response: each person hides their own answer, and trusts nobody."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, listed, log_up, rational
from reticent.core.noise.bernoulli import bernoulli
from reticent.core.noise.entropy import uniform_below
from reticent.framework.core import Measurement, misfit
from reticent.framework.distances import DISCRETE, PURE, Amount, Metric
from reticent.framework.domains import (
    BitVectorDomain,
    Domain,
    atom_domain,
    is_packed,
    like,
    python_values,
    to_bits,
)
from reticent.postprocess.tails import read_alpha, share_interval


def make_randomized_response(categories: Iterable[Any], prob: Number) -> Measurement:
    """A measurement that hides which of the `categories` one person's answer is.

    It gives the true category with probability `prob`, and otherwise one of the others, uniformly.

    A value that is no category gives one uniformly. That chance, 1/k, lies between the other two.
    """
    options = _read_categories(categories)
    truth, positions = _read_prob(prob, len(options)), {c: i for i, c in enumerate(options)}

    def release(value: Any) -> Any:
        if value not in positions:
            return options[uniform_below(len(options), 1)[0]]
        shift = 1 + uniform_below(len(options) - 1, 1)[0]
        return options[(positions[value] + shift * (not bernoulli(truth, 1)[0])) % len(options)]

    epsilon = math.inf if truth == 1 else log_up(truth * (len(options) - 1) / (1 - truth))
    domain = atom_domain(T=type(options[0]))
    return Measurement(domain, DISCRETE, release, lambda d: epsilon if d else Fraction(0), PURE)


def make_randomized_response_bool(prob: Number) -> Measurement:
    """A measurement that gives a true boolean with probability `prob`, and else its opposite."""
    return make_randomized_response([False, True], prob)


def make_randomized_response_bitvec(
    input_domain: Domain, input_metric: Metric, f: Number
) -> Measurement:
    """A measurement that replaces each bit of a vector, with probability `f`, by a fair coin.

    The domain is `bitvector_domain(max_weight)`, and the metric is `discrete_distance()`. Packed
    bits, which are bytes or an array of `uint8`, come back as bytes.

    Two vectors with at most m bits set differ in at most 2m, each with odds (2 - f)/f.
    """
    weight = input_domain.max_weight if isinstance(input_domain, BitVectorDomain) else None
    if weight is None or input_metric != DISCRETE:
        needs = f"bit vectors of bounded weight under {DISCRETE}"
        fix = "Use dp.bitvector_domain(max_weight)."
        raise misfit("randomized_response_bitvec", input_domain, input_metric, needs, fix)
    flip = _read_flip(f)

    def release(value: Any) -> Any:
        bits = to_bits(value)
        noisy = bits ^ bernoulli(flip, len(bits))
        return np.packbits(noisy).tobytes() if is_packed(value) else like(value, noisy)

    epsilon: Amount = 2 * weight * log_up((1 - flip) / flip) if flip else math.inf
    return Measurement(
        input_domain, DISCRETE, release, lambda d: epsilon if d else Fraction(0), PURE
    )


def estimate_randomized_response(
    answers: Iterable[Any], categories: Iterable[Any], prob: Number, alpha: Number = 0.05
) -> pl.DataFrame:
    """Estimate each category's share of the population from randomized `answers`.

    `categories` and `prob` are those that the answers were made with. The result is a frame of
    `category`, `share`, `share_low` and `share_high`. Each interval misses with probability at most
    `alpha`.
    """
    options, counts = _read_categories(categories), Counter(listed(answers))
    if counts.keys() - set(options):
        raise InvalidInputError(
            "Some answers are none of the categories.\nPass the same categories."
        )
    truth = _read_prob(prob, len(options))
    lie = (1 - truth) / (len(options) - 1)
    return _shares(options, [counts[c] for c in options], counts.total(), truth, lie, alpha)


def estimate_randomized_response_bool(
    answers: Iterable[bool], prob: Number, alpha: Number = 0.05
) -> pl.DataFrame:
    """Estimate the share of the population whose answer is true, from randomized `answers`.

    `prob` is the one that the answers were made with. The result is a frame of `category`, `share`,
    `share_low` and `share_high`. Each interval misses with probability at most `alpha`.
    """
    return estimate_randomized_response(answers, [True, False], prob, alpha).head(1)


def estimate_randomized_response_bitvec(
    answers: Iterable[Any], f: Number, alpha: Number = 0.05
) -> pl.DataFrame:
    """Estimate the share of the population that has each bit set, from randomized `answers`.

    `f` is the one that the answers were made with. The highest bit of a byte comes first. The
    result is a frame of `category`, `share`, `share_low` and `share_high`. Each interval misses
    with probability at most `alpha`.
    """
    vectors, flip = [to_bits(answer) for answer in listed(answers)], _read_flip(f)
    counts = _times_set(vectors)
    return _shares(range(len(counts)), counts, len(vectors), 1 - flip, flip, alpha)


def debias_randomized_response_bitvec(answers: Iterable[Any], f: Number) -> list[float]:
    """Estimate without bias how many people have each bit set, as a list of floats.

    `answers` and `f` are as in `estimate_randomized_response_bitvec`, which also gives intervals.
    As in OpenDP, the lowest bit of a byte comes first, so pack with `bitorder="little"`.
    """
    vectors, flip = [to_bits(answer, "little") for answer in listed(answers)], _read_flip(f)
    _require_signal(len(vectors), 1 - flip, flip)
    return [float((count - len(vectors) * flip) / (1 - 2 * flip)) for count in _times_set(vectors)]


def _times_set(vectors: Sequence[Any]) -> list[int]:
    if len({vector.shape for vector in vectors}) > 1:
        raise InvalidInputError("The bit vectors differ in length.\nPass answers to one question.")
    return np.sum(vectors, axis=0).tolist() if vectors else []


def _require_signal(people: int, truth: Fraction, lie: Fraction) -> None:
    if not people or truth == lie:
        raise InvalidInputError(
            "There is nothing to estimate from: no answer, or answers that are pure chance.\n"
            "Pass the answers, and the probability that they were made with."
        )


def _shares(
    names: Sequence[Any],
    counts: list[int],
    people: int,
    truth: Fraction,
    lie: Fraction,
    alpha: Number,
) -> pl.DataFrame:
    """An answer is given with chance lie + share·(truth - lie), so invert that and its interval."""
    _require_signal(people, truth, lie)
    seen = [(count / people, *share_interval(count, people, read_alpha(alpha))) for count in counts]
    shares = ((np.array(seen).reshape(-1, 3) - float(lie)) / float(truth - lie)).clip(0, 1)
    share, low, high = shares.T
    return pl.DataFrame({"category": names, "share": share, "share_low": low, "share_high": high})


def _read_categories(categories: object) -> list[Any]:
    options = python_values(categories)
    kinds = set(map(type, options))
    if (
        len(kinds) != 1
        or not kinds <= {str, int, bool}
        or not 2 <= len(set(options)) == len(options)
    ):
        raise InvalidInputError(
            "Categories must be two or more different values, all text, integers or booleans."
        )
    return options


def _read_prob(prob: Number, categories: int) -> Fraction:
    truth = _chance(prob, "prob")
    if not Fraction(1, categories) <= truth <= 1:
        raise InvalidInputError(
            f"prob is the chance of the true answer, from 1/{categories} to 1, not {prob}."
        )
    return truth


def _read_flip(f: Number) -> Fraction:
    chance = _chance(f, "f")
    if not 0 <= chance <= 1:
        raise InvalidInputError(f"f is the chance that a bit is replaced, from 0 to 1, not {f}.")
    return chance / 2


def _chance(value: Number, name: str) -> Fraction:
    """A float is taken at its binary value, unless it plainly means a simple fraction."""
    simplest = rational(value, name)
    return (
        Fraction(value) if isinstance(value, float) and simplest.denominator > 10**6 else simplest
    )
