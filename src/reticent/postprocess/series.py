"""Series in time: periods that were released apart as one table, and totals along it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import Floats, positive_int
from reticent.core.plan.periods import EVERY, number_of, start_of
from reticent.postprocess.answers import Answer, Sizes
from reticent.postprocess.estimates import Noisy, Stacked
from reticent.postprocess.forms import Rows, Spans
from reticent.postprocess.results import Ordering, Results, SortKey, Values, computed, stacked
from reticent.postprocess.shown import Presentation, Shown

_APART = "Each period was released apart, and any limit on a person holds within it."
_GAPS = (
    "Some groups have no row for some periods. Their totals and intervals leave those periods "
    "out, and so may be too low."
)


def in_turn(parts: Sequence[Shown]) -> Shown:
    """The answers of one query in several periods, sorted by key."""
    answers = [each.answer for each in parts]
    keys = pl.concat([each.keys for each in answers], how="vertical_relaxed")
    order, last = Ordering(keys.height, keys.get_columns()).order, answers[-1]
    estimates = {
        name: Stacked(tuple(each.estimates[name] for each in answers), order)
        for name in last.estimates
    }
    sizes = last.sizes
    if sizes is not None:
        values = np.concatenate([x.sizes.estimate.total.values for x in answers if x.sizes])[order]
        total = Noisy(values, sizes.estimate.total.weights)
        sizes = Sizes(replace(sizes.estimate, total=total), sizes.threshold)
    answer = Answer(keys[order], estimates, sizes, last.chosen)
    return Shown(answer, limits=(_APART, *parts[-1].limits))


def one_below_another(parts: Sequence[Shown], key: tuple[str, pl.Series] | None) -> Shown:
    """What each shows, with a first column that tells them apart if there is a `key`."""
    tables = [each.results for each in parts]
    names = list(tables[0].columns)
    if any(list(each.columns) != names for each in tables) or (key and key[0] in names):
        raise InvalidInputError(
            f"Each release must have the columns {quoted(names)}, and by= a name of its own.\n"
            "Release the same query for each, or rename their columns."
        )
    schema = pl.concat([x.frame.clear() for x in tables], how="vertical_relaxed").schema
    heights = [each.height for each in tables]
    columns = {name: stacked([x.columns[name] for x in tables], schema[name]) for name in names}
    first = {key[0]: Values(key[1].gather(np.repeat(range(len(tables)), heights)))} if key else {}
    whole = Results(first | columns, sum(heights))
    notes = tuple(dict.fromkeys(note for each in parts for note in each.limits))
    others = tuple(x for each in parts[1:] for x in (each.answer, *each.others))
    return Shown(parts[0].answer, Presentation(lambda _: whole), limits=notes, others=others)


def with_sums(
    shown: Shown, column: str, by: str, name: str, size: int | None = None, mean: bool = False
) -> Shown:
    """Along `by`, in each group of the other keys: of the last `size` periods, or all so far."""
    rows, keys = shown.results, shown.keys
    if by not in keys or shown.has_totals:
        raise InvalidInputError(
            f"by must be a key, of a release with no roll-up.\nUse one of {quoted(keys)}."
        )
    shown.estimate(column)
    values = rows.columns.get(column)
    if values is None or values.noise is None or values.noise.form is None:
        raise InvalidInputError(f'"{column}" cannot be added up.\nName a count, a sum or a mean.')
    if not isinstance(name, str) or name in shown.values().columns:
        raise InvalidInputError(f"There is already a column {name!r}.\nPass another name=.")
    places, others = _places(rows.frame[by]), [rows.frame[key] for key in keys if key != by]
    ordering = Ordering(rows.height, others, [SortKey(pl.Series(places))])
    start, is_whole = ordering.partition.start, rows.frame[by].is_not_null().to_numpy()
    if size is not None:
        width = min(positive_int(size, "The window"), int(places.max(initial=0)) + 2)
        spread = start * (int(places.max(initial=0)) + 1) + places
        start = np.maximum(spread[ordering.order].searchsorted(spread - width + 1), start)
        is_whole = is_whole & (places >= width - 1)
    spans = ordering.between(start, ordering.peers.stop)
    noise = values.noise.sums(spans, average=mean)
    sums = computed([values], noise, lambda signed: _sums(values, signed, spans, mean))
    added = {name: sums.take(np.where(is_whole, np.arange(rows.height), -1))}
    whole = rows.having({**rows.columns, **added})
    presentation = shown.presentation or Presentation(lambda _: whole)
    has_gaps = rows.height < len(np.unique(ordering.partition.start)) * len(np.unique(places))
    limits = tuple(dict.fromkeys([*shown.limits, *[_GAPS] * has_gaps]))
    return replace(
        shown, presentation=replace(presentation, arrange=lambda _: whole), limits=limits
    )


def _sums(values: Values, signed: bool, spans: Spans, mean: bool) -> pl.Series:
    series = values.signed if signed else values.shown
    sums = spans.sums(series.fill_null(0).cast(pl.Float64).to_numpy())
    if mean:
        return pl.Series(sums / spans.sums(series.is_not_null().to_numpy()), nan_to_null=True)
    return pl.Series(sums).cast(series.dtype, strict=False)


def _places(periods: pl.Series) -> Rows:
    """From 0. Dates and integers keep their gaps, and other values count in order. Null is last."""
    known = periods.drop_nulls().unique().sort().to_list()
    numbers = list(range(len(known)))
    if periods.dtype.is_integer():
        numbers = known
    elif periods.dtype == pl.Date:
        days: list[date] = known
        fits = (x for x in reversed(EVERY) if all(start_of(number_of(d, x), x) == d for d in days))
        every = next(fits)
        numbers = [number_of(day, every) for day in days]
    places = {value: number - numbers[0] for value, number in zip(known, numbers, strict=True)}
    end = max(places.values(), default=0) + 1
    return np.array([places.get(each, end) for each in periods.to_list()], np.int64)


def decoded(noisy: Floats, coefficients: Sequence[int]) -> tuple[Floats, Floats]:
    """The running totals behind the z of each period, and the norm of each one's noise weights.

    A row is always added up in one order, so it never changes as later ones arrive.
    """
    count, weights = len(noisy), np.array(coefficients, np.float64)
    inverse = np.zeros(count)
    for t in range(count):
        inverse[t] = ((t == 0) - np.sum(weights[t:0:-1] * inverse[:t])) / weights[0]
    decoder, totals = np.cumsum(inverse), np.zeros_like(noisy)
    for s in range(count):
        totals[s:] += decoder[: count - s, None] * noisy[s]
    return totals, np.sqrt(np.cumsum(decoder**2))
