"""What a query asks for, in terms that both plans and mechanisms can read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction
from typing import TypeAlias

from reticent.core.errors import InvalidInputError
from reticent.core.exact import listed, rational

Bounds: TypeAlias = tuple[float, float]

AUTO_SHARE = Fraction(1, 10)
"""The part of a measurement's budget that chooses a bound which the user left open."""

# Squares of bounds, and the grid across them, must stay far inside the range of a float.
_LARGEST_BOUND = 1e100


class Stat(StrEnum):
    LEN = "len"
    COUNT = "count"
    NULL_COUNT = "null_count"
    N_UNIQUE = "n_unique"
    SUM = "sum"
    MEAN = "mean"
    VAR = "var"
    STD = "std"
    COV = "cov"
    CORR = "corr"
    RATIO = "ratio"
    WEIGHTED_MEAN = "weighted_mean"
    QUANTILE = "quantile"
    WEIGHTED_QUANTILE = "weighted_quantile"
    LOWER_BOUND = "lower bound"
    UPPER_BOUND = "upper bound"


@dataclass(frozen=True)
class Statistic:
    """One output column."""

    name: str
    kind: Stat
    inputs: tuple[int, ...] = ()
    """The positions of its values among the query's inputs. A length has none."""
    bounds: Bounds | None = None
    """Of its first input."""
    candidates: tuple[float, ...] | None = None
    rank: Fraction | None = None
    ddof: int = 1
    signed: bool = False
    auto_bounds: bool = False
    """Whether its bounds are to be chosen privately."""
    other_bounds: tuple[Bounds, ...] = ()
    """Of each further input."""
    floored: bool = False
    """Whether it is a sum of weights, which is floored at 0 as a count is."""


@dataclass(frozen=True)
class Clip:
    """Scale each person's totals to a norm: one for all, one by name, or chosen privately."""

    norms: float | tuple[tuple[str, float], ...] = ()
    share: Fraction = AUTO_SHARE


def read_bounds(bounds: object) -> Bounds:
    """Check a user's clamping bounds."""
    pair = listed(bounds)
    if len(pair) != 2:
        raise InvalidInputError(
            f"Bounds must be a pair such as (0, 100), or 'auto', not {bounds!r}."
        )
    low, high = (_read_number(end, "Each bound") for end in pair)
    if low > high:
        raise InvalidInputError(
            f"The bounds ({low:g}, {high:g}) are reversed.\nWrite them as ({high:g}, {low:g})."
        )
    if high - low < 1 / _LARGEST_BOUND:
        raise InvalidInputError(
            f"The bounds ({low:g}, {high:g}) leave no room between them.\n"
            "Give a lower bound that is below the upper one."
        )
    return low, high


def with_bounds(statistic: Statistic, pairs: Iterable[object]) -> Statistic:
    """Give each of its inputs a user's bounds."""
    first, *others = map(read_bounds, pairs)
    return replace(statistic, bounds=first, other_bounds=tuple(others))


def read_candidates(candidates: object) -> tuple[float, ...]:
    """Check a user's candidate answers for a quantile, and put them in order."""
    values = sorted({_read_number(value, "Each candidate") for value in listed(candidates)})
    if not values:
        raise InvalidInputError(
            f"Candidates must be a list of numbers such as range(0, 101), not {candidates!r}."
        )
    return tuple(values)


def read_rank(alpha: object) -> Fraction:
    """Check which quantile a user asks for."""
    rank = rational(alpha, "A quantile")
    if not 0 <= rank <= 1:
        raise InvalidInputError(f"A quantile must be between 0 and 1, such as 0.9, not {alpha}.")
    return rank.limit_denominator(10**6)


def read_clip(bound: object, share: object) -> Clip:
    """Check the arguments of per-person clipping."""

    def norm(value: object) -> float:
        number = _read_number(value, "The bound on a person")
        # A person's sums are exact within about this range.
        if not 1e-9 <= number <= 1e27:
            raise InvalidInputError(
                f"The bound on a person must be above 0, from 1e-9 to 1e27, not {value}.\n"
                "Rescale the column if it needs one outside that."
            )
        return number

    fraction = rational(share, "share")
    if not Fraction(1, 1000) <= fraction <= Fraction(999, 1000):
        raise InvalidInputError(f"share must be between 0 and 1, such as 0.1, not {share}.")
    if isinstance(bound, Mapping):
        return Clip(tuple(sorted((str(name), norm(v)) for name, v in bound.items())), fraction)
    return Clip(() if bound is None or is_auto(bound) else norm(bound), fraction)


def is_auto(bounds: object) -> bool:
    return isinstance(bounds, str) and bounds == "auto"


def _read_number(value: object, name: str) -> float:
    if (type(value) is float or type(value) is int) and abs(value) <= _LARGEST_BOUND / 2:
        return value + 0.0  # Its simplest fraction rounds to it, and has no negative zero.
    exact = rational(value, name)
    if abs(exact) > _LARGEST_BOUND:
        raise InvalidInputError(f"{name} must be within ±{_LARGEST_BOUND:g}.\nRescale the column.")
    return float(exact)
