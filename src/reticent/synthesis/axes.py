"""A column as a list of categories: how rows are put in them, and values drawn from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.base.exact import Floats
from reticent.base.types import INT, STRING, DataType, Kind, to_polars
from reticent.plan.expressions import RANGES, Call, Column, Expr, Literal
from reticent.synthesis.survey import LEFT_OUT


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

    @property
    def is_open(self) -> bool:
        return self.keys is None and self.cuts is None

    @property
    def size(self) -> int:
        return len(self.keys or ()) + 1 if self.cuts is None else len(self.cuts) + 2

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
        """A value in each category. Within a bin it is uniform."""
        if self.cuts is None or self.span is None:
            return self.labels().gather(categories)
        bins = np.minimum(categories, len(self.cuts))
        high = np.array([*self.cuts, self.span[1]])[bins]
        drawn: NDArray[Any]
        if self.dtype.kind is Kind.FLOAT:
            low = np.array([self.span[0], *np.nextafter(self.cuts, np.inf)])[bins]
            place = random.random(len(bins))
            drawn = _tidy(np.clip(low * place + high * (1 - place), low, high), low, high)
        else:
            low = np.array([self.span[0], *(min(cut + 1, self.span[1]) for cut in self.cuts)])[bins]
            drawn = random.integers(low, high, endpoint=True)
        return self.series(pl.Series(drawn).scatter(np.flatnonzero(bins != categories), None))

    def series(self, values: Sequence[Any] | pl.Series) -> pl.Series:
        dtype = to_polars(self.dtype)
        held = pl.Int64 if self.dtype.kind in RANGES else dtype
        return pl.Series(values=values, dtype=held).cast(dtype)


def _tidy(values: Floats, low: Floats, high: Floats) -> Floats:
    """Round to a hundredth of the bin or finer, where that stays inside it."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.maximum(2 - np.floor(np.log10(high - low)), 0)
        rounded = np.rint(values * scale) / scale
    return np.where((low <= rounded) & (rounded <= high), rounded + 0.0, values)


def constants(values: pl.Series) -> tuple[Any, ...]:
    """As a plan holds them."""
    return tuple(values.to_physical() if values.dtype.is_temporal() else values)
