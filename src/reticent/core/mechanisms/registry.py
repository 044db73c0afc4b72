"""The registry of statistics, and which mechanisms answer a query. No private row is read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from reticent.core.errors import InvalidInputError, unknown_column
from reticent.core.mechanisms import bounds, covariance, moments, quantiles
from reticent.core.mechanisms.bounds import OPEN_NORM, BoundsChoice, Choice, NormChoice
from reticent.core.mechanisms.clipping import PersonClip, Sum
from reticent.core.mechanisms.covariance import Corners
from reticent.core.mechanisms.measurement import Definition, Mechanism, Setting
from reticent.core.mechanisms.moments import Count, Moments
from reticent.core.plan.statistics import (
    Clip,
    Stat,
    Statistic,
    read_bounds,
    read_candidates,
    read_clip,
    read_rank,
)
from reticent.core.plan.tables import Aggregate
from reticent.core.plan.types import Kind
from reticent.core.stability.contributions import Change, ContributionBounds

REGISTRY: Mapping[Stat, Definition] = {
    kind: definition
    for family in (moments, quantiles, bounds, covariance)
    for kind, definition in family.DEFINITIONS.items()
}

# A length that rides on a column's measurement takes several draws' noise, but no budget.
# Beside more measurements than this, a share of its own costs the others little.
_MOST_BESIDE_A_SHARED_LENGTH = 2


def check_statistics(query: Aggregate) -> None:
    """Each has the inputs and the settings that its kind takes, as a user could have given them."""
    if clip := query.clip:
        norms = dict(clip.norms) if isinstance(clip.norms, tuple) else clip.norms
        read_clip(norms, clip.share)
    for s in query.statistics:
        kind, what = REGISTRY[s.kind], f'The {s.kind} "{s.name}"'
        if len(s.inputs) != kind.inputs or not all(0 <= i < len(query.inputs) for i in s.inputs):
            raise InvalidInputError(f"{what} takes {kind.inputs} of the query's inputs.")
        for dtype in (query.inputs[i].dtype for i in s.inputs):
            if kind.numeric and not dtype.is_numeric:
                raise InvalidInputError(
                    f"{what} needs numbers, but its values are of type {dtype}.\n"
                    "Cast them to a number first; values that do not convert are skipped."
                )
            if dtype.kind is Kind.OTHER or (s.kind is Stat.N_UNIQUE and not dtype.is_scalar):
                raise InvalidInputError(
                    f"{what} cannot read values of type {dtype}.\n"
                    "Use a number, text, boolean, date or time."
                )
        limits = (s.bounds is not None) + (s.candidates is not None) + s.auto_bounds
        if kind.bounded and not (limits or (query.clip and s.kind is Stat.SUM)):
            raise InvalidInputError(
                f"{what} needs bounds, which limit what one row can add.\n"
                "Pass the least and greatest plausible values, such as bounds=(0, 100), from what "
                'you know of the subject and never from the rows. Or pass bounds="auto".'
            )
        for pair in filter(None, (s.bounds, *s.other_bounds)):
            read_bounds(pair)
        ranked = s.kind in (Stat.QUANTILE, Stat.WEIGHTED_QUANTILE)
        divides = s.kind in (Stat.RATIO, Stat.WEIGHTED_MEAN, Stat.WEIGHTED_QUANTILE)
        if (
            limits > kind.numeric
            or len(s.other_bounds) != max(kind.inputs - 1, 0)
            or (s.auto_bounds and not (kind.bounded and kind.inputs == 1))
            or (divides and s.other_bounds[0][0] != 0)
            or (s.floored and s.kind is not Stat.SUM)
            or s.ddof not in (0, 1)
            or s.rank != (read_rank(s.rank) if ranked else None)
            or (
                s.candidates is not None
                and s.candidates != (ranked and read_candidates(s.candidates))
            )
        ):
            raise InvalidInputError(f"{what} has settings that its kind does not take.")


@dataclass(frozen=True)
class Part:
    """A mechanism, and the choices to be made before it, in order."""

    mechanism: Mechanism
    choices: tuple[Choice, ...] = ()


def parts_for(statistics: Sequence[Statistic], setting: Setting) -> list[Part]:
    """Group the statistics so that those of one column share one mechanism."""
    groups: dict[tuple[Any, ...], list[Statistic]] = {}
    # Those with bounds go first, so that a column's counts can join them.
    for s in sorted(statistics, key=lambda s: not REGISTRY[s.kind].bounded):
        kind = REGISTRY[s.kind]
        key = kind.mechanism, s.inputs, s.bounds, s.other_bounds, s.candidates
        if not kind.bounded:
            key = next((other for other in groups if other[:2] == key[:2]), key)
        groups.setdefault(key, []).append(s)
    lengths = next((key for key in groups if key[0] is moments.lengths), None)
    host = next((key for key in groups if key[0] is moments.moments), None)
    private = setting.contribution.change is not Change.REPLACE_IN_PLACE
    if lengths and host and private and len(groups) - 1 <= _MOST_BESIDE_A_SHARED_LENGTH:
        groups[host] += groups.pop(lengths)
    return [
        Part(make(tuple(group), setting), _bounds_choice(group[0], setting))
        for (make, *_), group in groups.items()
    ]


def clipped_parts_for(statistics: Sequence[Statistic], clip: Clip, setting: Setting) -> list[Part]:
    """Clip each sum in its own units, and the other statistics in rows.

    The setting's contribution is that of one row for each of a person's identifiers.
    """
    by_norm: dict[float | None, list[Statistic]] = defaultdict(list)
    for statistic, norm in zip(statistics, _norms(statistics, clip), strict=True):
        by_norm[norm].append(statistic)
    votes, parts = setting.contribution, []
    for norm, group in by_norm.items():
        inners: list[tuple[Sum | Count | Moments | Corners, tuple[Choice, ...]]] = [
            (Sum((s,), s.inputs[0], s.bounds, setting.is_whole(s)), ())
            for s in group
            if s.kind is Stat.SUM
        ]
        in_rows = [s for s in group if s.kind is not Stat.SUM]
        for part in parts_for(in_rows, replace(setting, contribution=ContributionBounds(1, 1, 1))):
            assert isinstance(part.mechanism, Count | Moments | Corners)
            choices = _bounds_choice(part.mechanism.statistics[0], setting, sampled=True)
            inners.append((part.mechanism, choices))
        last = () if norm else (NormChoice(votes, clip.share, setting.advisor),)
        parts += [
            Part(
                PersonClip(inner, norm or OPEN_NORM, votes.rows, setting.gaussian),
                (*choices, *last),
            )
            for inner, choices in inners
        ]
    return parts


def _bounds_choice(first: Statistic, setting: Setting, sampled: bool = False) -> tuple[Choice, ...]:
    return (BoundsChoice(bounds.ranges((first,), setting), sampled),) if first.auto_bounds else ()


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
