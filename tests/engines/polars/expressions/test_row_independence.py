"""On hostile rows, each expression is total and reads its own row alone."""

import random

import polars as pl
import pytest
from engines.polars.expressions.cases import LIKE_POLARS, UNLIKE_POLARS
from engines.polars.expressions.harness import (
    NAMES,
    SCHEMA,
    TYPES,
    collect,
    comparable,
    frame,
    resolved,
    run,
)

from reticent.core.plan import typing as expression_types
from reticent.core.plan.expressions import DAY, OPERATORS, RANGES, Call, Column, Literal
from reticent.core.plan.types import Kind, to_polars
from reticent.engines.polars import expressions
from reticent.engines.polars import expressions as lowering
from reticent.engines.polars.expressions import lower

INF = float("inf")
INTS = [-(2**63), 2**63 - 1, -(2**31), 2**32, 3037000500, -1, 0, 1, 2, 3, 7, -4, 12, 30, 65, 9999]
FLOATS = [float("nan"), INF, -INF, -0.0, 0.0, 5e-324, 1.7e308, 2.0**63, 0.5, 3.0, 49.0, -1.0, 98.0]
FLOATS += [0.1, 2.5, -7.3, 1234.567, 0.7853981]
TEXTS = ["", " ", "ab", "a,b", "é", "İΣ\U0001f600", "a\0", "low", "1e+05", "1e400", "nan", "TRUE"]
TIME_TEXTS = ["2020-02-29", "2021-02-29", "0000-01-01", "+262142-12-31", "2020-0é-1", "2020-07"]
TIME_TEXTS += ["2021-10-31 02:30:00", "2021-03-28 02:30:00", "9999-12-31 23:59:60", "3 Mär 1999"]
TIME_TEXTS += ["0001-01-01 00:00:00+2359", "1 March 2020", "1 Mar", "200101", "", "é", "a"]
# The repeated hour in New York, and the repeated and the skipped hour in Paris.
INSTANTS = [*RANGES[Kind.DATETIME], -1, 0, 1636263000 * 10**6, 1635647400 * 10**6]
INSTANTS += [1616898600 * 10**6]

POOLS = {
    "i": INTS,
    "j": INTS,
    "x": FLOATS,
    "y": FLOATS,
    "p": [True, False],
    "q": [True, False],
    "s": TEXTS,
    "u": TIME_TEXTS,
    "e": ["low", "mid", "high"],
    "t": INSTANTS,
    "z": INSTANTS,
    "d": [*RANGES[Kind.DATE], -1, 0, 18321],
    "w": [*RANGES[Kind.DURATION], -1, 0, 1, DAY, -400 * DAY],
    "tags": [[], [None], ["", "é"], ["ab", None]],
    "nums": [[], [None], [0, 2**63 - 1], [3]],
}


def hostile_rows(seed, count):
    """Rows that pair hostile values at random, using every value once `count` is 19."""
    shuffler = random.Random(seed)
    columns = {}
    for name, pool in POOLS.items():
        values = ([*pool, None] * count)[:count]
        columns[name] = shuffler.sample(values, count)
    return frame(**columns)


SOURCES = LIKE_POLARS + UNLIKE_POLARS
TREES, DTYPES = zip(*map(resolved, SOURCES), strict=True)
LOWERED = [lower(tree, NAMES) for tree in TREES]
ROWS = hostile_rows(seed=1, count=20)


@pytest.fixture(scope="module")
def together():
    return collect(ROWS, LOWERED)


def differing(result, expected):
    return {
        source: (comparable(got), comparable(wanted))
        for source, got, wanted in zip(SOURCES, result, expected, strict=True)
        if got.dtype != wanted.dtype or comparable(got) != comparable(wanted)
    }


def test_types_are_as_declared_even_without_rows(together):
    declared = [to_polars(dtype) for dtype in DTYPES]
    empty = collect(ROWS.clear(), LOWERED)
    assert together.dtypes == empty.dtypes == declared
    assert (len(together), len(empty)) == (len(ROWS), 0)


def test_values_stay_within_their_type_and_levels(together):
    for source, dtype, column in zip(SOURCES, DTYPES, together, strict=True):
        values = comparable(column.drop_nulls())
        if dtype.levels is not None:
            assert set(values) <= set(dtype.levels), source
        if dtype.kind in RANGES:
            low, high = RANGES[dtype.kind]
            assert all(low <= value <= high for value in values), source


def test_a_row_alone_gives_the_same(together):
    alone = pl.concat(collect(ROWS[index], LOWERED) for index in range(len(ROWS)))
    assert not differing(alone, together)


def test_chunks_and_engine_do_not_matter(together):
    chunked = pl.concat([ROWS[:1], ROWS[1:8], ROWS[8:]], rechunk=False)
    assert not differing(collect(chunked, LOWERED, engine="in-memory"), together)


@pytest.mark.parametrize("name", ["i", "x", "s"])
def test_a_column_known_to_be_sorted_gives_the_same(together, name):
    order = ROWS[name].arg_sort()
    rows = ROWS[order].with_columns(pl.col(name).set_sorted())
    assert not differing(collect(rows, LOWERED), together[order])


def test_bytes_under_a_null_are_never_trusted():
    wild = pl.Series([2**63 - 1, -(2**63), 2**31 - 1, -(2**31), 0])
    hidden = pl.select(pl.when(wild == 0).then(wild)).to_series()
    days = pl.select(pl.when(wild == 0).then(wild.clip(-(2**31), 2**31 - 1).cast(pl.Int32)))
    plain = frame(**{name: [None] * 4 + [0] for name in "ijdtzw"})
    masked = plain.with_columns(
        d=days.to_series().cast(pl.Date), **{name: hidden.cast(TYPES[name]) for name in "ijtzw"}
    )
    assert not differing(collect(masked, LOWERED), collect(plain, LOWERED))


def with_constants(tree, constants):
    if isinstance(tree, Call):
        args = tuple(with_constants(arg, constants) for arg in tree.args)
        return Call(tree.op, args, tree.options)
    return constants.get(tree.name, tree) if isinstance(tree, Column) else tree


@pytest.mark.parametrize(("index", "names"), [(0, "jyqu"), (1, "ixpsedtzw"), (2, "ijxypqsuedtzw")])
def test_a_constant_gives_the_same_as_a_column(together, index, names):
    constants = {name: Literal(value_at(name, index), SCHEMA[name]) for name in names}
    lowered = [lower(with_constants(tree, constants), NAMES) for tree in TREES]
    assert not differing(collect(ROWS, lowered)[index], together[index])


def value_at(name, index):
    column = ROWS[name]
    return (column.to_physical() if column.dtype.is_temporal() else column)[index]


def test_resolving_again_changes_nothing():
    for source, tree, dtype in zip(SOURCES, TREES, DTYPES, strict=True):
        assert repr(expression_types.resolve(tree, SCHEMA)) == repr((tree, dtype)), source


def operators_of(tree):
    if not isinstance(tree, Call):
        return set()
    return {tree.op}.union(*map(operators_of, tree.args))


def test_every_operator_is_typed_lowered_and_tested():
    compared_with_polars = set().union(*map(operators_of, TREES[: len(LIKE_POLARS)]))
    assert set(OPERATORS) == set(expression_types.RULES)
    assert set(OPERATORS) == set(expressions.RULES)
    assert set(OPERATORS) == compared_with_polars


def test_binding_arguments_to_names_changes_nothing(together, monkeypatch):
    monkeypatch.setattr(lowering, "_MOST_REPEATED", 0)
    assert not differing(collect(ROWS, [lower(tree, NAMES) for tree in TREES]), together)


@pytest.mark.parametrize(
    "layout",
    ["%F", "%Y%m%d", "%d/%m/%Y %T", "%d %B %Y", "%b %d %y", "%Y-%m", "%F %T%.f%z", "%a %e %h %Y"],
)
def test_damaged_dates_never_break_a_parser(layout):
    shuffler = random.Random(layout)
    months = pl.Series(range(0, 366 * DAY, 30 * DAY), dtype=TYPES["z"]).dt.to_string(layout)
    texts = []
    for text in months.to_list() * 300:
        for _ in range(shuffler.randrange(3)):
            start = shuffler.randrange(len(text) + 1)
            damage = shuffler.choice(["", "é", "9", "99999", "-", "+", "0", " ", "60"])
            text = text[:start] + damage + text[start + shuffler.choice([0, 1, 2, 3, 99]) :]
        texts.append(text)
    parse = f"s.str.to_datetime({layout!r})"
    forwards, backwards = run(parse, frame(s=texts)), run(parse, frame(s=texts[::-1]))
    assert 0 < forwards.null_count() < len(texts)
    assert forwards.equals(backwards.reverse())
