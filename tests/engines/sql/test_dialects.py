"""A dialect runs only what its table lists, and no other code asks which dialect it has."""

import ast
from pathlib import Path

import polars as pl
import pytest
from engine_support import Engine
from engines.polars.expressions.harness import NAMES
from engines.sql.expression_harness import typed
from support import context

import reticent as dp
from reticent.core.plan.expressions import OPERATORS
from reticent.engines import sql
from reticent.engines.sql.dialects.duckdb import DUCKDB
from reticent.engines.sql.dialects.spark import SPARK
from reticent.engines.sql.expressions import lower, numbers

each_dialect = pytest.mark.parametrize("dialect", [SPARK, DUCKDB], ids=["spark", "duckdb"])


@each_dialect
def test_every_operator_has_a_rule(dialect):
    assert set(dialect.rules) == set(OPERATORS)


@each_dialect
def test_a_shared_rule_applies_only_where_it_is_listed(dialect, monkeypatch):
    monkeypatch.delitem(dialect.rules, "abs")
    assert "abs" in numbers.RULES
    with pytest.raises(dp.ReticentError, match=f'"abs" cannot run on {dialect.title}'):
        lower(typed("i.abs() + 1")[0], NAMES, dialect)


@pytest.fixture
def budget():
    return context(Engine("duckdb", "usual").load(pl.DataFrame({"x": [-1.0, 2.0]})))


@pytest.mark.parametrize("has_run", [False, True])
def test_an_operator_without_a_rule_is_refused_before_any_charge(budget, has_run, monkeypatch):
    """An expression that has run once is not tried on made-up rows again."""
    counted = budget.query(epsilon=0.25).filter(pl.col.x.exp() > 3 + has_run)
    if has_run:
        counted.select(pl.col.x.dp.sum((0, 1))).release()
    before = budget.remaining_privacy_loss()
    monkeypatch.delitem(DUCKDB.rules, "exp")
    with pytest.raises(dp.ReticentError, match='The operation "exp" cannot run on DuckDB'):
        counted.select(dp.len()).release()
    assert budget.remaining_privacy_loss() == before


def test_what_runs_after_the_charge_needs_no_rule(budget, monkeypatch):
    monkeypatch.delitem(DUCKDB.rules, "bin")
    median = budget.query(epsilon=1).select(pl.col.x.dp.median([-1.0, 0.3, 2.0]))
    assert median.release().collect().height == 1


def names_of_dialects(source):
    """The imports, names and texts by which some code could tell one dialect from another."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(ast.Name("dialect") | ast.Attribute(attr="dialect"), "name"):
                yield "dialect.name"
            case (
                ast.Name(word)
                | ast.Attribute(attr=word)
                | ast.alias(word)
                | ast.arg(word)
                | ast.ImportFrom(word)
                | ast.Constant(str(word))
            ) if " " not in word and any(n in word.lower() for n in ("spark", "duckdb", "java")):
                yield word


def test_only_a_dialects_own_modules_name_it():
    root = Path(sql.__file__).parent
    shared = [p for p in root.rglob("*.py") if p.stem not in ("spark", "duckdb")]
    assert root / "dialects" / "__init__.py" in shared
    assert {(p.name, name) for p in shared for name in names_of_dialects(p.read_text())} == set()


@pytest.mark.parametrize(
    "source",
    [
        "site.on_spark",
        "dialect is SPARK",
        "LIMITS[site.dialect.name]",
        "dialect.title == 'DuckDB'",
        "isinstance(backend, DuckDBBackend)",
        "from reticent.engines.sql.dialects.spark import x",
        "def spell(tree, java): ...",
    ],
)
def test_a_branch_on_the_dialect_would_be_found(source):
    assert list(names_of_dialects(source))
