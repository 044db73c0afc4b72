"""Which measurements answer a query's statistics. The choice rests on public facts alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from reticent.core.errors import InvalidInputError, unknown_column
from reticent.core.mechanisms.bounds import (
    OPEN_BOUNDS,
    OPEN_NORM,
    BoundsChoice,
    Choice,
    NormChoice,
    Ranges,
)
from reticent.core.mechanisms.clipping import PersonClip, Sum
from reticent.core.mechanisms.measurement import Mechanism
from reticent.core.mechanisms.moments import Count, Moments
from reticent.core.mechanisms.quantiles import Quantiles
from reticent.core.plan.statistics import AUTO_SHARE, Bounds, Clip, Stat, Statistic
from reticent.core.plan.types import DataType, Kind
from reticent.core.stability.contributions import Change, ContributionBounds
from reticent.core.totals import Distinct, Rows

_Groups: TypeAlias = dict[tuple[int, object], list[Statistic]]

# A length that rides on a column's measurement takes several draws' noise, but no budget.
# Beside more measurements than this, a share of its own costs the others little.
_MOST_BESIDE_A_SHARED_LENGTH = 2


@dataclass(frozen=True)
class Part:
    """A measurement, and the choices to be made before it, in order."""

    measurement: Mechanism
    choices: tuple[Choice, ...] = ()


def parts_for(
    statistics: Sequence[Statistic],
    types: Sequence[DataType],
    contribution: ContributionBounds,
    gaussian: bool,
    groups: int | None = None,
) -> list[Part]:
    """Group the statistics so that those of one column share one measurement.

    `groups` is the number of groups in the output, where that is public.
    """
    lengths: list[Statistic] = []
    moments: _Groups = defaultdict(list)
    others: _Groups = defaultdict(list)
    # Those with bounds go first, so that a column's counts can join them.
    for s in sorted(statistics, key=lambda s: not s.kind.needs_bounds):
        if s.input is None:
            lengths.append(s)
        elif s.kind in (Stat.COUNT, Stat.NULL_COUNT):
            joined = (key for key in moments if key[0] == s.input)
            moments[next(joined, (s.input, None))].append(s)
        elif s.kind is Stat.QUANTILE:
            others[s.input, (s.bounds, s.candidates)].append(s)
        elif s.kind.needs_bounds:
            moments[s.input, s.bounds].append(s)
        else:
            others[s.input, s.kind is Stat.N_UNIQUE].append(s)

    measurements = [
        _alone(tuple(group), i, types[i], contribution, groups) for (i, _), group in others.items()
    ]
    if lengths:
        if contribution.change is Change.REPLACE_IN_PLACE:
            measurements.append(Count(tuple(lengths), Rows(), None))
        elif moments and len(moments) + len(others) <= _MOST_BESIDE_A_SHARED_LENGTH:
            next(iter(moments.values())).extend(lengths)
        else:
            measurements.append(Count(tuple(lengths), Rows(), contribution))
    measurements += [
        Moments(
            tuple(group),
            contribution,
            i,
            _bounds(group[0]),
            _is_whole(types[i], group[0]),
            gaussian,
        )
        for (i, _), group in moments.items()
    ]
    return [Part(m, _bounds_choice(m.statistics[0], types, contribution)) for m in measurements]


def clipped_parts_for(
    statistics: Sequence[Statistic],
    types: Sequence[DataType],
    clip: Clip,
    people: int,
    gaussian: bool,
) -> list[Part]:
    """Clip each sum in its own units, and the other statistics in rows."""
    by_norm: dict[float | None, list[Statistic]] = defaultdict(list)
    for statistic, norm in zip(statistics, _norms(statistics, clip), strict=True):
        by_norm[norm].append(statistic)
    parts = []
    for norm, group in by_norm.items():
        inners: list[tuple[Sum | Count | Moments, tuple[Choice, ...]]] = [
            (Sum((s,), s.input, s.bounds, _is_whole(types[s.input], s)), ())
            for s in group
            if s.kind is Stat.SUM and s.input is not None
        ]
        in_rows = [s for s in group if s.kind is not Stat.SUM]
        for part in parts_for(in_rows, types, ContributionBounds(1, 1, 1), gaussian):
            assert isinstance(part.measurement, Count | Moments)
            votes = ContributionBounds(people, people, people)
            choices = _bounds_choice(part.measurement.statistics[0], types, votes)
            inners.append((part.measurement, tuple(replace(c, sampled=True) for c in choices)))
        last = () if norm else (NormChoice(people, clip.share),)
        parts += [
            Part(PersonClip(inner, norm or OPEN_NORM, people, gaussian), (*choices, *last))
            for inner, choices in inners
        ]
    return parts


def _norms(statistics: Sequence[Statistic], clip: Clip) -> list[float | None]:
    if isinstance(clip.norms, tuple):
        named, names = dict(clip.norms), [s.name for s in statistics]
        if unknown := named.keys() - names:
            raise unknown_column(min(unknown), names)
        return [named.get(name) for name in names]
    if len({s.kind is Stat.SUM for s in statistics}) > 1:
        example = ", ".join(f'"{s.name}": ...' for s in statistics)
        raise InvalidInputError(
            "A sum is clipped in its own units and other statistics in rows, so one bound "
            f"cannot serve both.\nPass one for each: clip_per_person({{{example}}})."
        )
    return [clip.norms] * len(statistics)


def _alone(
    group: tuple[Statistic, ...],
    i: int,
    dtype: DataType,
    contribution: ContributionBounds,
    groups: int | None,
) -> Mechanism:
    first = group[0]
    if first.kind is Stat.N_UNIQUE:
        return Count(group, Distinct(i), contribution)
    if first.kind is Stat.QUANTILE:
        return Quantiles(group, contribution, i, _bounds(first), _is_whole(dtype, first), groups)
    return Ranges(group, contribution, i, _is_whole(dtype, first))


def _bounds(statistic: Statistic) -> Bounds | None:
    return OPEN_BOUNDS if statistic.auto_bounds else statistic.bounds


def _bounds_choice(
    statistic: Statistic, types: Sequence[DataType], contribution: ContributionBounds
) -> tuple[BoundsChoice, ...]:
    if not statistic.auto_bounds or statistic.input is None:
        return ()
    whole = _is_whole(types[statistic.input], statistic)
    return (BoundsChoice(statistic.input, whole, contribution, AUTO_SHARE, sampled=False),)


def _is_whole(dtype: DataType, statistic: Statistic) -> bool:
    constants = statistic.bounds or statistic.candidates or ()
    return dtype.kind is Kind.INT and all(x.is_integer() for x in constants)
