"""A released contingency table, and the rows that are drawn from it."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import astuple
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
from reticent.models.quality import quality_of
from reticent.models.survey import LEFT_OUT, Survey, one_way
from reticent.postprocess.result import guarantee_of

MOST_CELLS = 2**27
"""In a projection: a gigabyte."""
MOST_VALUES = 2**30
"""In the rows of one call."""


class ContingencyTable:
    """Noisy marginals that have been paid for, and a model of them.

    A table comes from `query.contingency_table(...).release()` or from `ledger.answer(entry)`.
    Every method is free. The model is fitted at the first `synthesize` or `project`, which takes
    from a few seconds to a minute or more.
    """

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
        """The privacy loss that was charged for this table."""
        return self._cost

    @property
    def entry(self) -> int:
        """The number of its charge in the ledger's history, which `ledger.answer` takes."""
        return self._entry

    @property
    def is_private(self) -> bool:
        """Whether the guarantee holds. It does not under an unlimited budget or seeded noise."""
        return self._private

    @property
    def guarantee(self) -> str:
        """What this release promises, and to whom, in words."""
        return guarantee_of(self._cost, self._protects, self._private)

    @property
    def keys(self) -> dict[str, pl.Series]:
        """Each column's categories, by the column's name, in the order of `project`.

        A bin is named like `(20, 40]`. The last category is null, and holds the values that are
        missing, unlisted or too rare to publish.
        """
        return {axis.name: axis.labels().alias(axis.name) for axis in self._axes}

    @property
    def schema(self) -> pl.Schema:
        """The names and types of the columns that `synthesize` gives, without labels."""
        return pl.Schema({axis.name: axis.series([]).dtype for axis in self._axes})

    def synthesize(
        self,
        rows: int | None = None,
        method: str = "round",
        *,
        seed: int | None = None,
        labels: Mapping[str, Sequence[str]] | None = None,
        decimals: Mapping[str, int] | None = None,
    ) -> pl.DataFrame:
        """Draw synthetic rows from the model.

        Args:
            rows: How many to draw. By default it is the noisy number of real rows.
            method: "round" keeps the counts as near to the model's as it can, and "sample" draws
                each row by itself.
            seed: The same seed gives the same rows. It has no bearing on privacy.
            labels: For some columns, the words to write in place of each of their `keys`, in the
                same order and without the last key, null.
            decimals: For some columns of floats, how many decimal places to round to. With 0 the
                column holds integers.

        Returns:
            A Polars frame with the columns of `schema`.
        """
        worded, places = self._labels(labels or {}), self._decimals(decimals or {})
        if method not in ("round", "sample"):
            raise InvalidInputError(f'method must be "round" or "sample", not {method!r}.')
        count = round(self._survey.total) if rows is None else _whole_number(rows, "rows")
        require_room(count, len(self._axes))
        seed = int.from_bytes(random_bytes(16)) if seed is None else _whole_number(seed, "seed")
        random, even, columns = np.random.default_rng(seed), method == "round", {}
        for i, groups in enumerate(draw_groups(self._model, count, even, random)):
            categories = draw(groups, self._survey.groups[i], self._shares[i], even, random)
            axis = self._axes[i]
            values = (
                worded[i].gather(categories) if i in worded else axis.values(categories, random)
            )
            rounds = i in places and i not in worded
            columns[axis.name] = _rounded(values, places[i], axis) if rounds else values
        return pl.DataFrame(columns)

    def quality(self) -> pl.DataFrame:
        """How far each column of the synthetic rows can be trusted, judged from noisy counts.

        Returns:
            A frame with a row for each `column`. Its `grade` is "good", "rough" or "useless", and
            `reason` says why it is not good. `error` is the part of its values that noise may
            have misplaced, and `blanks` is about the part of the rows in which it is null.
        """
        rows = [
            (x.name, *astuple(quality_of(x, self._survey, i))) for i, x in enumerate(self._axes)
        ]
        text, part = pl.String(), pl.Float64()
        schema = {"column": text, "grade": text, "error": part, "blanks": part, "reason": text}
        return pl.DataFrame(rows, schema, orient="row")

    def project(self, attrs: str | Sequence[str]) -> Floats:
        """The model's counts of rows by some columns, whether or not they were measured together.

        Args:
            attrs: The names of the columns, or one name.

        Returns:
            A NumPy array with an axis for each column, in the order of the column's `keys`.
        """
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
        """The counts that `project` gives, as a frame.

        Args:
            attrs: The names of the columns, or one name.

        Returns:
            A frame with a row for each combination of keys, and its count in the column `len`.
        """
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

        Args:
            attrs: The names of columns that were measured together, or one name. Others are
                refused, since their error is the model's.

        Returns:
            The standard deviation, in rows.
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
        """The marginals that were measured. Only their relationships can be trusted.

        Returns:
            A frame with a row for each marginal: its `columns`, its number of `cells`, and the
            `std` of the noise in each cell.
        """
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

    def _labels(self, given: object) -> dict[int, pl.Series]:
        found = {}
        for i, words in self._by_place(given, "labels").items():
            name, keys, texts = self._axes[i].name, self._axes[i].keys or (), list(listed(words))
            if not keys or len(texts) != len(keys) or not all(isinstance(x, str) for x in texts):
                raise InvalidInputError(
                    f'The labels of "{name}" must be one text for each of its {len(keys)} keys.\n'
                    "List them in the order of table.keys, without null. Bins take no labels."
                )
            found[i] = pl.Series([*texts, None], dtype=pl.String)
        return found

    def _decimals(self, given: object) -> dict[int, int]:
        found = self._by_place(given, "decimals")
        for axis in (self._axes[i] for i in found if not self._axes[i].dtype.is_numeric):
            raise InvalidInputError(f'"{axis.name}" holds no numbers.\nLeave it out of decimals.')
        return {i: min(_whole_number(places, "decimals"), 300) for i, places in found.items()}

    def _by_place(self, given: object, what: str) -> dict[int, object]:
        if not isinstance(given, Mapping):
            raise InvalidInputError(f"{what} must be a dict by column, not {given!r:.100}.")
        return dict(zip(self._places(list(given)), given.values(), strict=True))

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
        null = {
            axis.name: f'Most of "{axis.name}" is null: its values are missing, or too rare to '
            "publish. If it holds amounts, give it bounds or cuts."
            for i, axis in enumerate(self._axes)
            if survey.is_chosen(i)
            and one_way(survey.singles, i).counts[:-1].sum() < survey.total / 2
        }
        useless = self.quality().filter(grade="useless").select("column", "reason").rows()
        return [*({name: f'Do not use "{name}". {why}' for name, why in useless} | null).values()]


def _rounded(values: pl.Series, places: int, axis: Axis) -> pl.Series:
    """A column whose bounds or keys pass 64 bits stays a float, whichever values were drawn."""
    if not values.dtype.is_float():
        return values
    rounded, fits = values.round(places), all(abs(x) < 2**63 for x in axis.span or axis.keys or ())
    return rounded.cast(pl.Int64) if not places and fits else rounded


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
