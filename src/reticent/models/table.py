"""A released contingency table, and the rows that are drawn from it."""

import math
import numbers
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.contingency import Measured
from reticent.core.errors import InvalidInputError, quoted, unknown_column
from reticent.core.exact import Floats, listed
from reticent.core.noise.entropy import random_bytes
from reticent.models.axes import Axis
from reticent.models.fitting import fit
from reticent.models.network import Network
from reticent.models.survey import LEFT_OUT, Survey, one_way
from reticent.postprocess.result import guarantee_of

MOST_CELLS = 2**27
"""In a projection: a gigabyte."""
MOST_VALUES = 2**30
"""In the rows of one call."""


class ContingencyTable:
    """Noisy marginals that have been paid for, and a model of them. Every method is free."""

    def __init__(
        self,
        _axes: tuple[Axis, ...],
        _survey: Survey,
        _cost: PrivacyLoss,
        _protects: str,
        _private: bool,
        _entry: int,
    ) -> None:
        self._axes, self._survey = _axes, _survey
        self._cost, self._protects, self._private, self._entry = _cost, _protects, _private, _entry

    @property
    def cost(self) -> PrivacyLoss:
        """The privacy loss of this release."""
        return self._cost

    @property
    def entry(self) -> int:
        """The number of its charge in the ledger's history."""
        return self._entry

    @property
    def is_private(self) -> bool:
        """False under an unlimited budget or seeded noise, which are for tests."""
        return self._private

    @property
    def guarantee(self) -> str:
        """What this release promises, and to whom, in words."""
        return guarantee_of(self._cost, self._protects, self._private)

    @property
    def keys(self) -> dict[str, pl.Series]:
        """Each column's categories, in the order of `project`. The last is null."""
        return {axis.name: axis.labels().alias(axis.name) for axis in self._axes}

    @property
    def schema(self) -> pl.Schema:
        """The names and types of the synthetic rows."""
        return pl.Schema({axis.name: axis.series([]).dtype for axis in self._axes})

    def synthesize(
        self, rows: int | None = None, method: str = "round", *, seed: int | None = None
    ) -> pl.DataFrame:
        """Draw rows from the model: about as many as the table has, unless `rows` is given.

        "round" keeps the counts as near to the model's as it can, and "sample" draws each row
        by itself. A `seed` repeats the rows, and has no bearing on privacy.
        """
        if method not in ("round", "sample"):
            raise InvalidInputError(f'method must be "round" or "sample", not {method!r}.')
        count = round(self._survey.total) if rows is None else _whole_number(rows, "rows")
        require_room(count, len(self._axes))
        seed = int.from_bytes(random_bytes(16)) if seed is None else _whole_number(seed, "seed")
        random, even, columns = np.random.default_rng(seed), method == "round", {}
        for i, groups in enumerate(draw_groups(self._model, count, even, random)):
            categories = draw(groups, self._survey.groups[i], self._shares[i], even, random)
            columns[self._axes[i].name] = self._axes[i].values(categories, random)
        return pl.DataFrame(columns)

    def project(self, attrs: str | Sequence[str]) -> Floats:
        """The model's counts by some columns, with an axis for each that follows its `keys`."""
        columns = self._places(attrs)
        rising = sorted(columns)
        try:
            if math.prod(self._axes[i].size for i in columns) > MOST_CELLS:
                raise MemoryError
            counts = self._model.marginal(tuple(rising), MOST_CELLS) * self._survey.total
        except MemoryError:
            raise InvalidInputError(
                f"The counts by {quoted(self._axes[i].name for i in columns)} need a table of more "
                f"than {MOST_CELLS:,} cells.\nAsk for fewer columns, or count synthetic rows."
            ) from None
        for place, i in enumerate(rising):
            spread = np.moveaxis(counts, place, -1)[..., self._survey.groups[i]] * self._shares[i]
            counts = np.moveaxis(spread, -1, place)
        return counts.transpose([rising.index(i) for i in columns])

    def project_melted(self, attrs: str | Sequence[str]) -> pl.DataFrame:
        """The same counts as a frame: a row for each combination of keys, and its "len"."""
        counts, axes = self.project(attrs), [self._axes[i] for i in self._places(attrs)]
        places = np.indices(counts.shape).reshape(len(axes), counts.size)
        columns = {x.name: x.labels().gather(own) for x, own in zip(axes, places, strict=True)}
        name = "len"
        while name in columns:
            name += "_"
        return pl.DataFrame({**columns, name: counts.ravel()})

    def std(self, attrs: str | Sequence[str]) -> float:
        """The standard deviation of the noise in one cell of some columns, as they were measured.

        Measurements that hold them all are pooled. Merged categories count as one cell, except
        in a column alone. Beside keys that were chosen privately, null has more noise than this.
        """
        columns, survey = self._places(attrs), self._survey
        finer = len(columns) == 1 and self._is_merged(columns[0])
        variances = [
            each.std**2 * _summed_cells(each, columns)
            for each in (*survey.singles, *(() if finer else survey.marginals))
            if {*columns} <= {*each.columns} and (columns or not np.isnan(each.values).any())
        ]
        if not variances:
            raise InvalidInputError(
                f"{quoted(self._axes[i].name for i in columns)} were not measured together, so "
                "their error is the model's and is not known.\n"
                "See measurements(). To be sure of a marginal, list it in dp.mbi.Fixed."
            )
        return math.sqrt(1 / sum(1 / each for each in variances)) if all(variances) else 0.0

    def measurements(self) -> pl.DataFrame:
        """Each marginal that was measured: its columns, its cells, and the `std` of each cell."""
        survey, rows = self._survey, []
        for each in {m.columns: m for m in (*survey.singles, *survey.marginals)}.values():
            names = [self._axes[i].name for i in each.columns]
            rows.append((names, each.values.size, self.std(names)))
        schema = {"columns": pl.List(pl.String), "cells": pl.Int64(), "std": pl.Float64()}
        return pl.DataFrame(rows, schema, orient="row")

    @cached_property
    def _model(self) -> Network:
        return fit(self._survey)

    @cached_property
    def _shares(self) -> list[Floats]:
        survey, model = self._survey, self._model
        return [
            survey.shares(i, model.marginal((i,)) * survey.total) for i in range(len(self._axes))
        ]

    def _is_merged(self, column: int) -> bool:
        kept = np.count_nonzero(self._survey.groups[column] != LEFT_OUT)
        return bool(kept > self._survey.sizes[column])

    def _places(self, attrs: object) -> list[int]:
        names = [axis.name for axis in self._axes]
        asked = [attrs] if isinstance(attrs, str) else listed(attrs)
        for name in (name for name in asked if not isinstance(name, str) or name not in names):
            raise unknown_column(str(name), names)
        if len(set(asked)) < len(asked) or not (asked or isinstance(attrs, list | tuple)):
            raise InvalidInputError(
                f"The columns must be a list of different names, not {attrs!r:.100}.\n"
                f"Choose among {quoted(names)}."
            )
        return [names.index(name) for name in asked]

    def __repr__(self) -> str:
        names, survey = quoted(axis.name for axis in self._axes), self._survey
        return (
            f"ContingencyTable of {names}: about {survey.total:,.0f} rows, and "
            f"{len({m.columns for m in survey.marginals})} marginals of several columns.\n"
            + "".join(f"{warning}\n" for warning in self._warnings())
            + self.guarantee
        )

    def _warnings(self) -> list[str]:
        survey = self._survey
        return [
            f'Most of "{axis.name}" is null: its values are missing, or too rare to publish. '
            "If it holds amounts, give it bounds or cuts."
            for i, axis in enumerate(self._axes)
            if survey.is_chosen(i)
            and one_way(survey.singles, i).counts[:-1].sum() < survey.total / 2
        ]


def require_room(rows: int, width: int) -> None:
    if rows * width > MOST_VALUES:
        raise InvalidInputError(
            f"{rows:,} rows are too many to make at once.\n"
            f"Ask for up to {MOST_VALUES // width:,} rows at a time, which is free."
        )


def _whole_number(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 0:
        raise InvalidInputError(f"{name} must be a whole number from 0, not {value!r}.")
    return int(value)


def _summed_cells(measured: Measured, kept: Sequence[int]) -> int:
    axes = zip(measured.columns, measured.values.shape, strict=True)
    return math.prod(size for column, size in axes if column not in kept)


# Drawing rows from a model. This is post-processing, so any generator will do.

Codes = NDArray[np.int64]


def draw_groups(model: Network, rows: int, even: bool, random: np.random.Generator) -> list[Codes]:
    """Each column's group in each row, drawn given the columns that it depends on."""
    drawn: dict[int, Codes] = {}
    for column, factor in model.steps:
        given = np.zeros(rows, dtype=np.int64)
        for other in (other for other in factor.columns if other != column):
            given = given * model.sizes[other] + drawn[other]
        chances = np.moveaxis(factor.values, factor.columns.index(column), -1).ravel()
        owners = np.arange(chances.size) // model.sizes[column]
        drawn[column] = draw(given, owners, chances, even, random) % model.sizes[column]
    return [drawn[column] for column in range(len(model.sizes))]


def draw(
    given: Codes, owners: Codes, chances: Floats, even: bool, random: np.random.Generator
) -> Codes:
    """For each row, an option whose owner is the one `given`. An owner's chances add up to 1."""
    options = np.flatnonzero(chances > 0)
    options = options[np.argsort(owners[options], kind="stable")]
    sizes = np.bincount(given)
    edges = np.searchsorted(owners[options], np.arange(len(sizes) + 1))
    ends = np.append(0, chances[options].cumsum())
    places = _spread(sizes, random) if even else random.random(len(given))
    found = np.searchsorted(ends, np.repeat(ends[edges[:-1]], sizes) + places, side="right")
    chosen = np.empty(len(given), dtype=np.int64)
    chosen[_by_owner(given, random)] = options[np.minimum(found, np.repeat(edges[1:], sizes)) - 1]
    return chosen


def _spread(sizes: Codes, random: np.random.Generator) -> Floats:
    """Evenly spaced places in 0..1 for each owner in turn, so counts are off by under 1."""
    starts = sizes.cumsum() - sizes - random.random(len(sizes))
    places: Floats = (np.arange(sizes.sum()) - np.repeat(starts, sizes)) / np.repeat(sizes, sizes)
    return places


def _by_owner(given: Codes, random: np.random.Generator) -> Codes:
    """The rows of each owner in turn, in a fresh random order.

    In any order that was used before, two columns that the model holds independent would rise
    together. NumPy sorts narrow integers several times as fast.
    """
    shuffled = random.permutation(len(given))
    narrow = given.astype(np.min_scalar_type(given.max(initial=0)))
    order: Codes = shuffled[np.argsort(narrow[shuffled], kind="stable")]
    return order
