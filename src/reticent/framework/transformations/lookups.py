"""Comparing each row with public values: one value, categories, or the edges of bins."""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, listed
from reticent.framework.core import Transformation
from reticent.framework.distances import Metric
from reticent.framework.domains import (
    INT_RANGE,
    AtomDomain,
    Domain,
    OptionDomain,
    atom_domain,
    read_type,
)
from reticent.framework.transformations.rows import (
    KEYS,
    NUMBERS,
    Array,
    Rows,
    as_array,
    read_constant,
    read_rows,
)


def make_is_equal(input_domain: Domain, input_metric: Metric, value: Any) -> Transformation:
    """Whether each row equals `value`."""
    rows = read_rows("is_equal", input_domain, input_metric)
    atom = AtomDomain(rows.atom(optional=True).T)
    wanted = as_array([read_constant(value, atom, "value")], atom)
    return rows.row_by_row(lambda values: values == wanted, AtomDomain(bool))


def make_find(
    input_domain: Domain, input_metric: Metric, categories: Iterable[Any]
) -> Transformation:
    """Each row's position among `categories`, or None."""
    rows = read_rows("find", input_domain, input_metric)
    locate, count = category_finder(rows, categories)

    def find(values: Array) -> Array:
        positions = locate(values)
        return np.where(positions < count, positions, np.array(None))

    return rows.row_by_row(find, OptionDomain(AtomDomain(int)))


def make_find_bin(
    input_domain: Domain, input_metric: Metric, edges: Iterable[Number]
) -> Transformation:
    """The number of `edges` at or below each row. NaN is in the last bin."""
    rows = read_rows("find_bin", input_domain, input_metric)
    return rows.row_by_row(bin_finder(rows, read_increasing(edges, "edges")), AtomDomain(int))


def make_index(
    input_domain: Domain,
    input_metric: Metric,
    categories: Iterable[Any],
    null: Any,
    TOA: object = None,
) -> Transformation:
    """The category at each row's position, or `null` where there is none."""
    rows = read_rows("index", input_domain, input_metric)
    rows.atom(int)
    labels = [_plain(label) for label in (*listed(categories), null)]
    if len(labels) == 1:
        raise InvalidInputError("categories must be a list of one or more values.")
    atom = atom_domain(T=read_type(type(labels[0]) if TOA is None else TOA))
    element = OptionDomain(atom) if null is None else atom
    table = as_array(
        [read_constant(x, element, "Each category, and null,") for x in labels], element
    )
    last = len(table) - 1
    return rows.row_by_row(lambda at: table[np.where((at >= 0) & (at < last), at, last)], element)


def category_finder(rows: Rows, categories: object) -> tuple[Callable[[Array], Array], int]:
    """A function that gives positions among n categories, or n for any other row; and n."""
    atom = AtomDomain(rows.atom(*KEYS, optional=True).T)
    keys = [read_constant(key, atom, "Each category") for key in listed(categories)]
    positions, count = {key: at for at, key in enumerate(keys)}, len(keys)
    if not 0 < count == len(positions):
        raise InvalidInputError("categories must be a list of one or more values, all different.")
    table = as_array(keys, atom)
    order = np.argsort(table)

    def locate(values: Array) -> Array:
        if values.dtype == object:
            return np.array([positions.get(value, count) for value in values], dtype=np.int64)
        nearest = order[np.searchsorted(table[order], values).clip(max=count - 1)]
        return np.where(table[nearest] == values, nearest, count)

    return locate, count


def bin_finder(rows: Rows, edges: Sequence[Fraction | float]) -> Callable[[Array], Array]:
    """A function that counts the edges at or below each value. Integers are compared exactly."""
    if rows.atom(*NUMBERS).T is int:
        reached = [max(math.ceil(edge), INT_RANGE[0]) for edge in edges if edge <= INT_RANGE[1]]
        table = np.array(reached, dtype=np.int64)
    else:
        table = np.array(edges, dtype=np.float64)
    return lambda values: np.searchsorted(table, values, side="right")


def read_increasing(given: object, name: str, least: int = 1) -> list[Any]:
    points = [_plain(point) for point in listed(given)]
    finite = all(
        AtomDomain(int).member(x) or (AtomDomain(float).member(x) and math.isfinite(x))
        for x in points
    )
    if not finite or len(points) < least or any(a >= b for a, b in pairwise(points)):
        raise InvalidInputError(
            f"{name} must be {least} or more finite numbers, in strictly increasing order.\n"
            "Sort them, and remove repeats."
        )
    return points


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
