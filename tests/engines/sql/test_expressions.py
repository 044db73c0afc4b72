"""On Spark and DuckDB, expressions give what Polars gives, and no row makes them fail."""

import math
import random
import struct
from collections import defaultdict
from contextlib import suppress
from itertools import product

import polars as pl
import pytest
from engines.polars.expressions.harness import NAMES, SCHEMA, frame
from engines.polars.expressions.test_hostile_values import EXPECTED
from engines.polars.expressions.test_row_independence import (
    FLOATS,
    INTS,
    POOLS,
    SOURCES,
    hostile_rows,
)
from engines.sql.expression_harness import (
    ENGINES,
    INEXACT,
    dialect_of,
    differences,
    operators_of,
    select,
    typed,
)

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Column, Literal
from reticent.core.plan.types import STRING, DataType, Kind
from reticent.engines.sql.dialects.duckdb import DUCKDB
from reticent.engines.sql.dialects.spark import SPARK
from reticent.engines.sql.expressions import lower

MIN, MAX = -(2**63), 2**63 - 1
ROWS = hostile_rows(seed=2, count=100)

on_every_engine = pytest.mark.parametrize("engine", ENGINES)


def pairs(pool):
    return list(zip(*product([*pool, None], repeat=2), strict=True))


@on_every_engine
def test_every_case_on_hostile_rows(engine):
    edges = [frame(**columns) for _, columns, _ in EXPECTED]
    (i, j), (x, y) = pairs(INTS), pairs(FLOATS)
    grid = frame(x=x, y=y, i=(i * 2)[: len(x)], j=(j * 2)[: len(x)])
    rows = pl.concat([ROWS, *edges, grid])
    sources = dict.fromkeys([*SOURCES, *(source for source, _, _ in EXPECTED)])
    assert not differences(engine, list(sources), rows)


def random_trees(seed, count):
    """Cases in which columns have given way to other cases and to hostile constants."""
    chooser, by_type = random.Random(seed), defaultdict(list)
    for tree, dtype in map(typed, SOURCES):
        if not operators_of(tree) & INEXACT or dtype.kind is Kind.INT:
            by_type[dtype].append(tree)

    def grown(tree, depth):
        if isinstance(tree, Call):
            return Call(tree.op, tuple(grown(arg, depth) for arg in tree.args), tree.options)
        if not isinstance(tree, Column) or not SCHEMA[tree.name].is_scalar:
            return tree
        dtype, draw = SCHEMA[tree.name], chooser.random()
        if draw < 0.2:
            return Literal(chooser.choice([*POOLS.get(tree.name, []), None]), dtype)
        return grown(chooser.choice(by_type[dtype]), depth - 1) if depth and draw < 0.85 else tree

    roots = [tree for trees in by_type.values() for tree in trees]
    trees = []
    while len(trees) < count:
        # A constant may be refused, as a lower bound above the upper one is.
        with suppress(InvalidInputError):
            trees.append(typed(grown(chooser.choice(roots), 2))[0])
    return trees


@on_every_engine
def test_random_nested_expressions(engine):
    assert not differences(engine, random_trees(engine, 25), ROWS)


@on_every_engine
def test_the_optimiser_moves_no_overflow(engine):
    sources = ["i + 1 + -1", "(i + 1) + (j + -1)", "i * 2 * 0", "i * 4 * -1 * 2", "i - 1 + 1"]
    sources += ["i + 1 > i", f"i + 1 > {MIN}", f"i - 1 < {MAX}", "i * 2 == 7", "i * -1 < 5"]
    sources += [f"5 - i > {MIN}", "i // 2 == 1", "i // 2 < 0", "i - i", "x - x", "x * 0", "x == x"]
    sources += ["i.cast(pl.Float64) >= 2.0**63", "x.cast(pl.Int64) == 2", "x + 1 > 1", "x > inf"]
    sources += ["(x > 0) | (x <= 0)", "p | ~p", "~(x < y)", f"(i + 1).is_in([{MIN}, 1])"]
    assert not differences(engine, sources, ROWS)


@on_every_engine
def test_integer_powers_at_the_edge_of_overflow(engine):
    roots = [(round(2 ** (63 / power)), power) for power in range(2, 66)]
    cases = [(s * (root + d), power) for root, power in roots for d in (-1, 0, 1) for s in (-1, 1)]
    i, j = zip(*cases, strict=True)
    assert not differences(engine, ["i ** j", "i ** 2", "i ** 3", "(-2) ** j"], frame(i=i, j=j))


@on_every_engine
def test_rounding_near_ties(engine):
    ties = [k / 8 for k in range(-21, 21)] + [2.0**52 - 0.5, 2.0**52 + 1, 2.675, 1.005, 1e-40]
    x = [near for tie in ties for near in (tie, math.nextafter(tie, 0), math.nextafter(tie, 9e99))]
    modes = product((0, 1, 2, 45), ("half_to_even", "half_away_from_zero"))
    sources = [f"x.round({decimals}, {mode!r})" for decimals, mode in modes]
    assert not differences(engine, [*sources, "x.floor()", "x.ceil()", "x.log1p()"], frame(x=x))


@on_every_engine
def test_floats_are_spelt_with_the_fewest_digits(engine):
    chooser = random.Random(3)
    x = [struct.unpack("d", chooser.randbytes(8))[0] for _ in range(100)]
    x += [10 ** chooser.uniform(-8, 40) for _ in range(200)]
    x += [2.0**power for power in range(-1074, 1024, 17)] + [2e23, 1e23, 0.5 + 2.0**-17]
    x += [2.0**81, -(2.0**91), 2.0**807]
    x += [float(f"{digits}e{power}") for digits in (1, -1.5, 9.99) for power in range(-8, 23)]
    assert not differences(engine, ["x.cast(pl.String)"], frame(x=x))


@on_every_engine
def test_text_is_read_as_polars_reads_it(engine):
    starts = ["", "+", "-", " ", "+-", "0" * 40]
    cores = ["", "1", "1.", ".5", ".", "1.e3", "1E+5", "1e", "1e-400", "1e" + "9" * 20, "0x1", "١"]
    cores += ["1_0", "inf", "Infinity", "infinit", "NaN", "nan(1)", "True", "falſe", "t", "İnf"]
    cores += [str(MAX), str(MAX + 1), "9007199254740993.0", "2.4703282292062328e-324", "1" * 400]
    texts = ["".join(parts) for parts in product(starts, cores, ["", " ", "\n", "d", "f", "\0"])]
    sources = [f"s.cast(pl.{name})" for name in ("Int64", "Float64", "Boolean")]
    assert not differences(engine, sources, frame(s=texts))


@on_every_engine
def test_no_collation_applies_to_text(engine):
    s, u = pairs(["a", "A", "B", "é", "e", "a ", "\uffff", "\U0001f600", "LOW", "low"])
    rows = frame(s=s, u=u, tags=[[text, "b"] for text in u])
    many = "{**{str(k): k for k in range(300)}, 'a': -1, 'B': -2, '\\uffff': -3}"
    sources = ["s == u", "s < u", "s.eq_missing(u)", "s == 'a'", "s.is_in(['a', 'b'])"]
    sources += [
        "pl.min_horizontal(s, u)",
        "pl.max_horizontal(s, pl.lit('a')) == u",
        "s.cast(LEVELS)",
    ]
    sources += ["tags.list.contains(s)", "tags.list.contains('a')", "s.replace('a', 'b')"]
    sources += [f"s.is_in(list({many}))", f"s.replace_strict({many}, default=0)"]
    assert not differences(engine, sources, rows)


@on_every_engine
def test_long_tables_of_constants(engine):
    floats = "{**{k / 2: float(k) for k in range(-200, 200)}, nan: 1.0, inf: None, None: 2.0}"
    sources = [f"x.replace({floats})", f"x.is_in(list({floats}))", "x.cut(range(-150, 150))"]
    sources += ["i.replace_strict({k: None for k in range(20)}, default=j)"]
    sources += ["e.cast(pl.Enum([*map(str, range(30)), 'mid', 'low'])).cast(pl.String)"]
    assert not differences(engine, sources, ROWS)


@on_every_engine
def test_a_list_of_enums_is_cast_item_by_item(engine):
    enums, texts = (DataType(Kind.LIST, item=item) for item in (SCHEMA["e"], STRING))
    tree = Call("cast", (Column("nums"),), (texts, enums, texts))
    dialect = dialect_of(engine)
    rows = frame(nums=[[2, None, 0], [], None])
    (result,) = select(engine, rows, [dialect.render(lower(tree, NAMES, dialect))])
    assert result.to_list() == [["high", None, "low"], [], None]


@pytest.mark.parametrize("engine", ENGINES[1::2])
def test_binding_arguments_to_names_changes_nothing(engine, monkeypatch):
    monkeypatch.setattr("reticent.engines.sql.dialects._MOST_REPEATED", 0)
    assert not differences(engine, random_trees("bound", 15), ROWS)


@pytest.mark.parametrize("dialect", [SPARK, DUCKDB], ids=["spark", "duckdb"])
def test_common_expressions_need_no_lambda(dialect):
    sources = ["(i + j) * 2 // 7", "(x / y).clip(0, 1)", "(x * 100).round(1)", "s.cast(pl.Int64)"]
    sources += ["(i + 1).cut([0, 18, 40, 65])", "(x - y).floor().cast(pl.Int64) % j"]
    sources += ["i.replace({k: -k for k in range(500)})", "tags.list.contains('a')"]
    for source in sources:
        assert "_v0" not in dialect.render(lower(typed(source)[0], NAMES, dialect)), source
