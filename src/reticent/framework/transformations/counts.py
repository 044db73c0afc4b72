"""Counts of rows, of different values, and by key."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.exact import sqrt_up
from reticent.framework.core import Transformation
from reticent.framework.distances import ABSOLUTE, L01INF, L1, L2, Metric
from reticent.framework.domains import AtomDomain, Domain, MapDomain, VectorDomain, read_type
from reticent.framework.transformations.lookups import category_finder
from reticent.framework.transformations.rows import KEYS, NUMBERS, Array, read_rows


def make_count(input_domain: Domain, input_metric: Metric, TO: object = int) -> Transformation:
    """The number of rows. A row added or removed moves it by 1, and a row replaced not at all."""
    rows, count = read_rows("count", input_domain, input_metric), _read_count(TO)
    return rows.step(lambda values: count.T(len(values)), rows.bound(1, 0), count, ABSOLUTE)


def make_count_distinct(
    input_domain: Domain, input_metric: Metric, TO: object = int
) -> Transformation:
    """The number of different values. All NaNs are one value, and so are 0.0 and -0.0.

    A removal takes away at most one value and an addition brings at most one, so a row
    replaced moves the number by at most 1 too.
    """
    rows, count = read_rows("count_distinct", input_domain, input_metric), _read_count(TO)
    rows.atom(optional=True)

    def distinct(values: Array) -> Any:
        if values.dtype != object:
            return count.T(len(np.unique(values)))
        # Only NaN differs from itself, and a set finds one object by its identity.
        return count.T(len({value if value == value else np.nan for value in values}))

    return rows.step(distinct, rows.bound(1, 1), count, ABSOLUTE)


def make_count_by(input_domain: Domain, input_metric: Metric, TV: object = int) -> Transformation:
    """A dict of the number of rows with each value, sorted by key. The keys are private.

    A row added or removed moves one count by 1, and a row replaced moves two.
    """
    rows, count = read_rows("count_by", input_domain, input_metric), _read_count(TV)
    domain = MapDomain(rows.atom(*KEYS), count)
    total, largest = rows.bound(1, 2), rows.bound(1, 1)

    def counts(values: Array) -> dict[Any, Any]:
        if values.dtype == object:
            return {key: count.T(size) for key, size in sorted(Counter(values).items())}
        keys, sizes = np.unique(values, return_counts=True)
        return dict(zip(keys.tolist(), map(count.T, sizes), strict=True))

    return rows.step(counts, lambda d: (total(d), total(d), largest(d)), domain, L01INF)


def make_count_by_categories(
    input_domain: Domain,
    input_metric: Metric,
    categories: Iterable[Any],
    null_category: bool = True,
    MO: object = L1,
    TOA: object = int,
) -> Transformation:
    """The number of rows in each category, and last, with `null_category`, in none of them.

    A row added or removed moves one count by 1. A row replaced moves two, by 2 in L1 and
    by √2 in L2. The triangle inequality adds up the rows.
    """
    rows = read_rows("count_by_categories", input_domain, input_metric)
    locate, known = category_finder(rows, categories)
    metric, length = _read_norm(MO), known + bool(null_category)

    def counts(values: Array) -> Array:
        return np.bincount(locate(values), minlength=length)[:length]

    bound = rows.bound(1, Fraction(2) if metric == L1 else sqrt_up(2))
    return rows.step(counts, bound, VectorDomain(_read_count(TOA), length), metric)


def _read_count(T: object) -> AtomDomain:
    if read_type(T) not in NUMBERS:
        raise InvalidInputError(f"A count is an int or a float, not a {T!r}.")
    return AtomDomain(read_type(T))


def _read_norm(given: object) -> Metric:
    for metric, spelling in ((L1, "L1Distance"), (L2, "L2Distance")):
        if given == metric or (isinstance(given, str) and given.startswith(spelling)):
            return metric
    raise InvalidInputError(f"MO must be dp.l1_distance() or dp.l2_distance(), not {given!r}.")
