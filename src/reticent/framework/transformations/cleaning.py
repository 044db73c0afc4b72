"""Making rows fit for an aggregate: their type, missing values, bounds, category and number."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, listed, positive_int
from reticent.core.noise.entropy import random_words
from reticent.framework.core import Transformation
from reticent.framework.distances import SYMMETRIC, Metric
from reticent.framework.domains import (
    INT_RANGE,
    AtomDomain,
    Domain,
    OptionDomain,
    VectorDomain,
    atom_domain,
    python_values,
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

# The exponent is short, so that no text stands for a number that is slow to expand.
_DECIMAL = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)
_TRUTHS = {"true": True, "false": False}


def make_cast(input_domain: Domain, input_metric: Metric, TOA: object) -> Transformation:
    """A transformation that converts each row to the type `TOA`, or to None where it cannot."""
    return _cast("cast", input_domain, input_metric, read_type(TOA), None)


def make_cast_default(input_domain: Domain, input_metric: Metric, TOA: object) -> Transformation:
    """A transformation that converts each row to the type `TOA`, and never gives None.

    A row that is missing, or cannot be converted, becomes 0, 0.0, False or the empty text.
    """
    kind = read_type(TOA)
    return _cast("cast_default", input_domain, input_metric, kind, kind())


def make_is_null(input_domain: Domain, input_metric: Metric) -> Transformation:
    """A transformation that says of each row whether it is None or NaN."""
    rows = read_rows("is_null", input_domain, input_metric)
    rows.atom(optional=True)
    return rows.row_by_row(_missing, AtomDomain(bool))


def make_impute_constant(
    input_domain: Domain, input_metric: Metric, constant: Any
) -> Transformation:
    """A transformation that replaces each None and NaN by the public value `constant`."""
    rows = read_rows("impute_constant", input_domain, input_metric)
    present = replace(rows.atom(optional=True), nan=False)
    filler = as_array([read_constant(constant, present, "constant")], present)
    return rows.row_by_row(lambda values: np.where(_missing(values), filler, values), present)


def make_drop_null(input_domain: Domain, input_metric: Metric) -> Transformation:
    """A transformation that leaves out the rows that are None or NaN.

    The size is then private, so the output metric is `symmetric_distance`.

    Each row stays or goes by its own value. A row replaced is one removed and one added.
    """
    rows = read_rows("drop_null", input_domain, input_metric)
    kept = VectorDomain(replace(rows.atom(optional=True), nan=False))
    return rows.step(lambda values: values[~_missing(values)], rows.bound(1, 2), kept, SYMMETRIC)


def make_clamp(
    input_domain: Domain, input_metric: Metric, bounds: tuple[Any, Any], nan: float | None = None
) -> Transformation:
    """A transformation that moves each number into `bounds`, a public (lower, upper) pair.

    A NaN becomes the value `nan`, which is by default the lower bound.
    """
    rows = read_rows("clamp", input_domain, input_metric)
    bounded = atom_domain(() if bounds is None else bounds, T=rows.atom(*NUMBERS).T)
    assert bounded.bounds is not None
    low, high = bounded.bounds
    filler = low if nan is None else read_constant(nan, bounded, "nan")
    return rows.row_by_row(lambda v: np.where(np.isnan(v), filler, v.clip(low, high)), bounded)


def make_resize(
    input_domain: Domain, input_metric: Metric, size: int, constant: Any, MO: object = None
) -> Transformation:
    """A transformation that gives exactly `size` rows, in random order.

    It takes a uniform subset of more rows, and pads fewer with the public value `constant`. `MO` is
    not used.

    Order the rows that two inputs share alike, and put an added row at a uniform place among
    them. If it is kept, it displaces one row or one constant. So the outputs can be paired to
    differ by one replacement for each row added, removed or replaced.
    """
    rows = read_rows("resize", input_domain, input_metric)
    length = positive_int(size, "size")
    filler = as_array([read_constant(constant, rows.element, "constant")], rows.element)

    def resize(values: Array) -> Array:
        padded = np.concatenate([values, filler.repeat(max(0, length - len(values)))])
        return padded[_permutation(len(padded))[:length]]

    each = 2 if input_metric == SYMMETRIC else 1
    sized = VectorDomain(rows.element, length)
    return rows.step(resize, rows.bound(each, each), sized, input_metric)


def make_is_equal(input_domain: Domain, input_metric: Metric, value: Any) -> Transformation:
    """A transformation that says of each row whether it equals `value`."""
    rows = read_rows("is_equal", input_domain, input_metric)
    atom = AtomDomain(rows.atom(optional=True).T)
    wanted = as_array([read_constant(value, atom, "value")], atom)
    return rows.row_by_row(lambda values: values == wanted, AtomDomain(bool))


def make_find(
    input_domain: Domain, input_metric: Metric, categories: Iterable[Any]
) -> Transformation:
    """A transformation that gives each row's position among `categories`, or else None."""
    rows = read_rows("find", input_domain, input_metric)
    locate, count = category_finder(rows, categories)

    def find(values: Array) -> Array:
        positions = locate(values)
        return np.where(positions < count, positions, np.array(None))

    return rows.row_by_row(find, OptionDomain(AtomDomain(int)))


def make_find_bin(
    input_domain: Domain, input_metric: Metric, edges: Iterable[Number]
) -> Transformation:
    """A transformation that gives each number's bin, counting from 0.

    The bin is how many of the increasing `edges` are at or below the number. NaN is in the last
    bin.
    """
    rows = read_rows("find_bin", input_domain, input_metric)
    return rows.row_by_row(bin_finder(rows, read_increasing(edges, "edges")), AtomDomain(int))


def make_index(
    input_domain: Domain,
    input_metric: Metric,
    categories: Iterable[Any],
    null: Any,
    TOA: object = None,
) -> Transformation:
    """A transformation that replaces each position by the one of `categories` that is there.

    A position with no category becomes the value `null`. `TOA` is the type of the output, by
    default that of the first category.
    """
    rows = read_rows("index", input_domain, input_metric)
    rows.atom(int)
    labels = python_values([*listed(categories), null])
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
    points = python_values(given)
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


def _permutation(length: int) -> Array:
    """The order of random words, which is exactly uniform given that no two are equal."""
    while True:
        words = random_words(length)
        order = np.argsort(words)
        if np.diff(words[order]).all():
            return order


def _missing(values: Array) -> Array:
    if values.dtype != object:
        return np.asarray(np.isnan(values))
    return np.array([_is_missing(value) for value in values], dtype=np.bool_)


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _cast(name: str, domain: Domain, metric: Metric, kind: type, default: Any) -> Transformation:
    rows = read_rows(name, domain, metric)
    rows.atom(optional=True)
    atom = AtomDomain(kind)

    def cast(values: Array) -> Any:
        if values.dtype == object or kind is str:
            return [default if (v := _converted(x, kind)) is None else v for x in values.tolist()]
        valid = ~np.isnan(values)
        if kind is int and values.dtype == np.float64:
            valid &= (values >= -(2.0**63)) & (values < 2.0**63)
        converted = as_array(np.where(valid, values, 0), atom)
        return np.where(valid, converted, default)

    return rows.row_by_row(cast, OptionDomain(atom) if default is None else atom)


def _converted(value: Any, kind: type) -> Any:
    if isinstance(value, str) and kind is not str:
        value = _parsed(value.strip(), kind)
    if _is_missing(value) or (kind is int and not INT_RANGE[0] <= value < INT_RANGE[1] + 1):
        return None
    return kind(value)


def _parsed(text: str, kind: type) -> bool | float | Decimal | None:
    if kind is bool:
        return _TRUTHS.get(text.lower())
    if kind is int:
        number = Decimal(text) if _DECIMAL.fullmatch(text) else None
        return number if number is not None and number == number.to_integral_value() else None
    try:
        return float(text)
    except ValueError:
        return None
