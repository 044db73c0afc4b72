"""A column as a list of categories, from a user's keys, cuts and bounds."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.errors import InvalidInputError, ReticentError, unknown_column
from reticent.core.exact import Floats, listed
from reticent.core.plan.expressions import DAY, RANGES, Call, Column, Expr, Literal
from reticent.core.plan.tables import Field
from reticent.core.plan.types import INT, STRING, DataType, Kind, Schema, to_constants, to_polars
from reticent.io.frames import public_frame
from reticent.models.survey import LEFT_OUT


@dataclass(frozen=True)
class Axis:
    """Its categories are keys or bins, and then null, which takes every other value too.

    Constants are held as a plan's are. With neither keys nor cuts, the keys are yet to be chosen.
    """

    name: str
    dtype: DataType
    keys: tuple[Any, ...] | None = None
    cuts: tuple[Any, ...] | None = None
    """A bin holds the values above one cut, up to and including the next."""
    span: tuple[Any, Any] | None = None
    """The least and greatest value to draw, in the first bin and the last."""
    tilts: tuple[float, ...] | None = None
    """For each bin, the logarithm of its density at its lower end over its mean density."""

    @property
    def field(self) -> Field:
        return Field(self.name, Column(self.name), self.dtype)

    @property
    def is_open(self) -> bool:
        return self.keys is None and self.cuts is None

    @property
    def size(self) -> int:
        return len(self.keys or ()) + 1 if self.cuts is None else len(self.cuts) + 2

    @property
    def is_calendar(self) -> bool:
        return self.dtype.kind in _YEARS

    @property
    def units(self) -> list[int]:
        """What its values may be whole multiples of, coarsest first, as far as its span shows."""
        low, high = self.span or (0, 0)
        timed = self.dtype.kind in (Kind.DATETIME, Kind.DURATION)
        fitting = (u for u in _TIME_UNITS if low % u == high % u == 0 and high - low >= 10 * u)
        return [*fitting, 1] if timed else [1]

    def ends(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The least and the greatest value to draw in each bin."""
        assert self.cuts is not None
        assert self.span is not None
        (least, most), cuts = self.span, self.cuts
        is_float = self.dtype.kind is Kind.FLOAT
        above = np.nextafter(cuts, np.inf) if is_float else (min(cut + 1, most) for cut in cuts)
        return np.array([least, *above]), np.array([*cuts, most])

    def code(self, groups: Sequence[int]) -> Expr:
        """The group of a row's category. Only neighbouring bins share a group."""
        *listed, last = groups
        null = Literal(None if last == LEFT_OUT else last, INT)
        if self.cuts is None:
            dtype = STRING if self.dtype.is_text else self.dtype
            mapping = self.keys, dtype, tuple(listed), INT
            return Call("lookup", (Column(self.name), null), mapping) if listed else null
        cuts = tuple(cut for i, cut in enumerate(self.cuts) if listed[i] != listed[i + 1])
        binned = Call("bin", (Column(self.name),), (cuts, self.dtype, True, None))
        return Call("coalesce", (binned, null))

    def labels(self) -> pl.Series:
        """One for each category. Like every series here it is unnamed: a name may be a pattern."""
        if self.cuts is None:
            return self.series([*(self.keys or ()), None])
        cuts = [f"{x:.15g}" if isinstance(x, float) else str(x) for x in self.series(self.cuts)]
        if len(set(cuts)) < len(cuts):
            cuts = list(map(repr, self.cuts))
        ends = zip(["-inf", *cuts], [*cuts, "inf"], strict=True)
        return pl.Series([*(f"({low}, {high}]" for low, high in ends), None])

    def values(self, categories: NDArray[np.int64], random: np.random.Generator) -> pl.Series:
        """A value in each category. Within a bin it is uniform, unless the bin is tilted."""
        if self.cuts is None or self.span is None:
            return self.labels().gather(categories)
        bins, (lows, highs) = np.minimum(categories, len(self.cuts)), self.ends()
        tilts = np.array(self.tilts or [0.0] * len(lows))[bins]
        drawn: NDArray[Any]
        if self.dtype.kind is Kind.FLOAT:
            low, high, place = lows[bins], highs[bins], random.random(len(bins))
            drawn = _tidy(np.clip(_between(high, low, place, -tilts), low, high), low, high)
        else:
            unit = next(u for u in self.units if u == 1 or (lows <= highs // u * u).all())
            low, high = (lows // unit + (lows % unit > 0))[bins], highs[bins] // unit
            drawn = random.integers(low, high, endpoint=True)
            if tilts.any():
                leaning = _between(low - 0.5, high + 0.5, random.random(len(bins)), tilts)
                whole = np.rint(leaning).clip(-_HELD, _HELD).astype(np.int64).clip(low, high)
                drawn = np.where(tilts == 0, drawn, whole)
            drawn *= unit
        return self.series(pl.Series(drawn).scatter(np.flatnonzero(bins != categories), None))

    def series(self, values: Sequence[Any] | pl.Series) -> pl.Series:
        dtype = to_polars(self.dtype)
        held = pl.Int64 if self.dtype.kind in RANGES else dtype
        return pl.Series(values=values, dtype=held).cast(dtype)


def _between(start: Floats, end: Floats, uniform: Floats, tilts: Floats) -> Floats:
    """The density falls from exp(tilt) times its mean at the start, as a power of the distance."""
    place = np.where(tilts == 0, uniform, uniform / (uniform + np.exp(tilts) * (1 - uniform)))
    values: Floats = end * place + start * (1 - place)
    return values


def _tidy(values: Floats, low: Floats, high: Floats) -> Floats:
    """Round to a hundredth of the bin or finer, where that stays inside it."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.maximum(2 - np.floor(np.log10(high - low)), 0)
        rounded = np.rint(values * scale) / scale
    return np.where((low <= rounded) & (rounded <= high), rounded + 0.0, values)


MOST_CUTS = 1000
GRID_BINS = 128
_TIME_UNITS = (60 * 10**6, 10**6, 1000)
"""A minute, a second and a millisecond."""
_HELD = float(2**63 - 1024)
"""The largest float that a 64-bit integer holds."""
CONTINUOUS = (Kind.FLOAT, Kind.DATE, Kind.DATETIME, Kind.DURATION)
_YEARS = {Kind.DATE: 365, Kind.DATETIME: 365 * DAY}


def axes_of(
    schema: Schema, keys: object, cuts: object, bounds: object, bins: int
) -> tuple[Axis, ...]:
    """A column with bounds and no cuts gets up to about `bins` bins of one width."""
    given = [_by_column(*pair, schema) for pair in ((keys, "keys"), (cuts, "cuts"))]
    given.append(_by_column(bounds, "bounds", schema))
    return tuple(
        _axis(name, dtype, bins, *(each.get(name) for each in given))
        for name, dtype in schema.items()
    )


def _by_column(given: object, what: str, schema: Schema) -> Mapping[str, object]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InvalidInputError(
            f'{what} must be a dict by column.\nWrite it like {what}={{"age": [18, 65]}}.'
        )
    for name in (name for name in given if name not in schema):
        raise unknown_column(str(name), schema)
    return given


def _axis(name: str, dtype: DataType, bins: int, *given: object) -> Axis:
    keys, cuts, bounds = given
    if not dtype.is_scalar:
        raise InvalidInputError(
            f'"{name}" is of type {dtype}, which has no categories.\nLeave the column out.'
        )
    if cuts is not None or bounds is not None:
        if keys is not None:
            raise InvalidInputError(
                f'"{name}" has keys, and also cuts or bounds.\nGive it one or the other.'
            )
        return _binned(name, dtype, cuts, bounds, bins)
    if keys is not None:
        return Axis(name, dtype, _keys(name, dtype, keys))
    if dtype.kind in CONTINUOUS:
        raise InvalidInputError(
            f'"{name}" is continuous, and has no cuts or bounds.\n'
            "Give it bounds from what you know of the subject, or cuts between its bins, or "
            "keys if it holds codes."
        )
    known = {Kind.BOOL: (False, True), Kind.NULL: ()}
    return Axis(name, dtype, known.get(dtype.kind, dtype.levels))


def _keys(name: str, dtype: DataType, given: object) -> tuple[Any, ...]:
    """Null and NaN are missing, and have their category already."""
    keys = [x for x in _read(name, dtype, given, "keys") if x is not None and x == x]
    if dtype.kind is Kind.INT and any(key % 1 or not _fits(key, dtype) for key in keys):
        raise InvalidInputError(f'"{name}" holds integers.\nList whole numbers as its keys.')
    if dtype.kind is Kind.ENUM and (strangers := set(keys) - set(dtype.levels or ())):
        raise InvalidInputError(
            f'"{name}" has no level "{min(strangers)}".\nList only levels of its type.'
        )
    return tuple(dict.fromkeys(_as_held(key, dtype) for key in keys))


def _binned(name: str, dtype: DataType, cuts: object, bounds: object, bins: int) -> Axis:
    if dtype.kind is not Kind.INT and dtype.kind not in CONTINUOUS:
        raise InvalidInputError(
            f'"{name}" is of type {dtype}, and cuts and bounds are for numbers and times.\n'
            "Give it keys, or nothing."
        )
    span = None if bounds is None else _rising(name, dtype, bounds, "bounds")
    if span and dtype.kind is Kind.INT:
        span = tuple(sorted({math.ceil(_read(name, dtype, bounds, "bounds")[0]), *span[1:]}))
    if span is not None and len(span) != 2:
        raise InvalidInputError(
            f'The bounds of "{name}" must be two different values.\nWrite them like (0, 100).'
        )
    edges = grid(span or (), dtype, bins) if cuts is None else _rising(name, dtype, cuts, "cuts")
    if len(edges) > MOST_CUTS:
        raise InvalidInputError(
            f'"{name}" has {len(edges):,} cuts, and the limit is {MOST_CUTS:,}.\nUse wider bins.'
        )
    low, high = span or _beyond(edges, dtype)
    if span and not (low <= edges[0] and edges[-1] < high):
        raise InvalidInputError(
            f'A cut of "{name}" is outside its bounds, or at the upper one.\nRemove that cut.'
        )
    return Axis(name, dtype, None, edges, (low, high))


def _rising(name: str, dtype: DataType, given: object, what: str) -> tuple[Any, ...]:
    values = _read(name, dtype, given, what)
    if not all(x is not None and _fits(x, dtype) for x in values) or any(
        a >= b for a, b in pairwise(values)
    ):
        raise InvalidInputError(
            f'The {what} of "{name}" must be in range, finite and rising, unlike {given!r:.100}.\n'
            "List them once each, from least to greatest."
        )
    return tuple(dict.fromkeys(_as_held(x, dtype) for x in values))


def grid(span: tuple[Any, ...], dtype: DataType, bins: int) -> tuple[Any, ...]:
    """Round numbers are at the middles of bins, since real values gather on them.

    The lower bound has a bin to itself, as it is often a crowded 0.
    """
    low, high = map(Fraction, span)
    least = max((high - low) / bins, Fraction(dtype.kind is not Kind.FLOAT))
    power = Fraction(10) ** math.floor(math.log10(least.numerator) - math.log10(least.denominator))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)
    middles = range(math.floor(low / step), math.ceil(high / step))
    edges = (step * k + step / 2 for k in middles)
    held = {_as_held(edge, dtype) for edge in edges if low < edge < high}
    return tuple(sorted({span[0], *held} - {span[1]}))


def _beyond(cuts: tuple[Any, ...], dtype: DataType) -> tuple[Any, Any]:
    """An open bin is drawn as wide as its neighbour, and the first does not cross 0.

    Beside a lone cut it is as wide as the cut is far from 0, or on a calendar a year.
    """
    year = _YEARS.get(dtype.kind)
    lone = year or abs(cuts[0]) or 1
    below, above = (cuts[1] - cuts[0], cuts[-1] - cuts[-2]) if len(cuts) > 1 else (lone, lone)
    least, most = _range(dtype)
    floor = _as_held(0, dtype) if cuts[0] >= 0 and not year else least
    following = math.nextafter(cuts[-1], math.inf) if dtype.kind is Kind.FLOAT else cuts[-1] + 1
    return max(cuts[0] - below, floor), min(max(cuts[-1] + above, following), most)


def _read(name: str, dtype: DataType, given: object, what: str) -> tuple[Any, ...]:
    values = given if isinstance(given, pl.Series) else listed(given)
    try:
        rows, schema = public_frame({what: values})
        found = schema[what]
        fits = (found.kind, found.zone is None) == (dtype.kind, dtype.zone is None)
        fits |= (found.is_text and dtype.is_text) or (found.is_numeric and dtype.is_numeric)
    except ReticentError:
        fits = False
    if not fits or not len(values) or isinstance(given, Mapping | set | frozenset):
        raise InvalidInputError(
            f'The {what} of "{name}" must be a list of {dtype} values, not {given!r:.100}.\n'
            "Write them in the column's type, or cast the column first."
        )
    return tuple(to_constants(rows[what]))


def _as_held(value: Any, dtype: DataType) -> Any:
    """An integer is at most a cut exactly when it is at most the cut's floor."""
    if dtype.kind is Kind.FLOAT:
        return float(value) + 0.0
    return math.floor(value) if dtype.kind in RANGES else value


def _fits(value: Any, dtype: DataType) -> bool:
    least, most = _range(dtype)
    return bool(least <= value <= most)


def _range(dtype: DataType) -> tuple[float, float]:
    """With room at the ends for the next float, and for a time zone's offset."""
    least, most = RANGES.get(dtype.kind, (-sys.float_info.max / 4, sys.float_info.max / 4))
    return (least + DAY, most - DAY) if dtype.zone else (least, most)
