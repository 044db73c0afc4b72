"""Long chains stay small as SQL, and those that an engine cannot parse are refused clearly."""

import operator
from functools import reduce

import polars as pl
import pytest
from engines.polars.expressions.harness import NAMES
from engines.polars.expressions.test_large_expressions import ROWS, chain
from engines.sql.expression_harness import ENGINES, dialect_of, differences, typed

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import MAX_DEPTH
from reticent.engines.sql.dialects.duckdb import DUCKDB
from reticent.engines.sql.dialects.spark import SPARK
from reticent.engines.sql.expressions import lower

i, j, x, y = map(pl.col, "ijxy")

on_each_dialect = pytest.mark.parametrize("engine", ENGINES[::2])


@on_each_dialect
def test_chains_of_rules_that_repeat_an_argument(engine):
    dialect = dialect_of(engine)
    chains = [chain(i, lambda expr: expr // j, 15), chain(x, lambda expr: expr.clip(y, 5), 15)]
    assert all(len(dialect.render(lower(typed(e)[0], NAMES, dialect))) < 20_000 for e in chains)
    assert not differences(engine, chains, ROWS)


@on_each_dialect
def test_the_deepest_and_the_widest_trees(engine):
    exprs = [
        chain(x, lambda expr: expr + 1, 80 if "spark" in engine else MAX_DEPTH - 1),
        reduce(lambda rest, k: pl.when(i == k).then(-k).otherwise(rest), range(200), j),
        reduce(operator.or_, (i == k for k in range(200))),
    ]
    assert not differences(engine, exprs, ROWS)


@on_each_dialect
@pytest.mark.slow
def test_ten_thousand_keys(engine):
    keys = range(-9_990, 10)
    assert not differences(engine, [i.is_in(keys), i.replace({k: 5 - k for k in keys})], ROWS)


def test_a_chain_too_deep_for_spark_is_refused_there_alone():
    tree, _ = typed(chain(i, lambda expr: expr // j, MAX_DEPTH - 1))
    assert len(DUCKDB.render(lower(tree, NAMES, DUCKDB))) < 100_000
    with pytest.raises(InvalidInputError, match="nested this deeply cannot run on Spark"):
        lower(tree, NAMES, SPARK)
