"""Long chains stay small when lowered, and excessive ones are refused clearly."""

import operator
import pickle
from functools import reduce

import polars as pl
import pytest
from engines.polars.expressions.harness import NAMES, SCHEMA, frame, parse, resolved, run

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import MAX_DEPTH, Call, Column, columns_of
from reticent.core.plan.typing import resolve
from reticent.engines.polars.expressions import lower

ROWS = frame(i=[1, 2**63 - 1, None], j=[1, 1, 1], x=[2.0**40, 0.0, 1.0], y=[2.0, 0.0, None])
i, j, x, y = map(pl.col, "ijxy")


def chain(start, step, length):
    return reduce(lambda expr, _: step(expr), range(length), start)


@pytest.mark.parametrize(
    ("start", "step", "expected"),
    [
        (i, lambda expr: expr + j, [41, None, None]),
        (i, lambda expr: pl.when(j > 0).then(expr + 1).otherwise(0), [41, None, None]),
        (i, lambda expr: expr.replace(1, 2), [2, 2**63 - 1, None]),
        (x, lambda expr: expr / y, [1.0, None, None]),
    ],
)
def test_forty_steps(start, step, expected):
    expr = chain(start, step, 40)
    assert len(lower(resolved(expr)[0], NAMES).meta.root_names()) < 1000
    assert run(expr, ROWS).to_list() == expected
    assert run(expr, ROWS.clear()).is_empty()


def test_wide_expressions_are_not_deep():
    branches = reduce(lambda rest, k: pl.when(i == k).then(-k).otherwise(rest), range(200), j)
    assert run(branches, ROWS).to_list() == [-1, 1, 1]
    assert run(reduce(operator.or_, (i == k for k in range(200))), ROWS)[0]
    assert run(pl.sum_horizontal([j] * 200), ROWS)[0] == 200


@pytest.mark.parametrize("length", [MAX_DEPTH + 1, 2000])
def test_a_deep_polars_expression_is_refused(length):
    with pytest.raises(InvalidInputError, match="too deeply nested"):
        resolved(chain(i, lambda expr: expr + 1, length))


@pytest.mark.parametrize(
    "step", [lambda tree: Call("abs", (tree,)), lambda tree: Call("add", (tree, tree))]
)
def test_a_deep_or_exponential_tree_is_refused(step):
    with pytest.raises(InvalidInputError, match="too deeply nested"):
        resolve(chain(Column("i"), step, 3000), SCHEMA)


def test_the_deepest_tree_fits_the_stack():
    expr = chain(parse("x"), lambda expr: expr + 1, MAX_DEPTH - 1)
    tree, _ = resolved(expr)
    assert {pickle.loads(pickle.dumps(tree))} == {tree}
    assert columns_of(tree) == {"x"}
    assert run(expr, ROWS)[1] == MAX_DEPTH - 1
