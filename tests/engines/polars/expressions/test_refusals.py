"""What cannot be proved row-wise and total is refused, with its name and a fix."""

import re

import pytest
from engines.polars.expressions.harness import SCHEMA, available, parse, resolved

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Column, Literal
from reticent.core.plan.types import FLOAT, INT, OTHER, STRING
from reticent.core.plan.typing import resolve
from reticent.frontends.polars_adapter import translate
from reticent.frontends.polars_adapter.nodes import translate_node
from reticent.frontends.polars_adapter.tree import read_tree

REFUSED = {
    "x.sum()": ".dp.sum(bounds)",
    "x - x.mean()": ".dp.mean(bounds)",
    "pl.len()": "dp.len()",
    "x.sum().over('s')": "over makes one row's value depend on other rows",
    "x.shift()": "shift makes",
    "x.cum_sum()": "cum_sum makes",
    "x.rank()": "rank makes",
    "x.rolling_mean(2)": "rolling_* makes",
    "x.is_duplicated()": "is_duplicated makes",
    "x.filter(p)": "filter makes",
    "x.sort()": "sort makes",
    "p.any()": "any makes",
    "x.fill_null(strategy='mean')": 'fill_null(strategy="mean") makes',
    "x.forward_fill()": 'strategy="forward"',
    "x.map_batches(abs)": "Python function",
    "i.is_in(j)": "is_in needs a list of constants",
    "i.replace(j, 1)": "replace needs a list of constants",
    "i + pl.Series([1, 2])": "A Series",
    "x.qcut(2)": "qcut takes its breaks from private rows",
    "x.bin_intervals(3, labels=False)": "takes its breaks from private rows",
    "x.bin_intervals([2, 1], labels=False)": "ascending",
    "s.str.to_date()": "inferred format",
    "s.str.to_date('%F', exact=False)": "exact=False",
    "s.str.to_date('%Q')": '"%Q", which is not supported',
    "s.str.to_date('%m-%d')": "has no year",
    "s.str.to_datetime('%F %I:%M')": "both %I and %p",
    "i.cast(pl.Datetime('ns'))": "nanoseconds",
    "s.str.contains('(')": "not a usable regular expression",
    "s.str.contains(u)": "must be a constant",
    "s.str.replace('a', 'b', n=2)": "str.replace(n=2)",
    "s.str.reverse()": "str.reverse is not supported",
    "s.str.zfill(i)": "must be a constant",
    "s.str.pad_end(10**6)": "0 to 1,000",
    "s.str.find('a')": ".list.first()",
    "s.str.split_exact('a', 1).struct.field('field_0')": ".list.get(index)",
    "tags.list.get(i)": "must be a constant",
    "t.dt.strftime('%Z')": "cannot print %Z",
    "t.dt.round('1mo')": ".dt.truncate",
    "nums.list.join(',')": "a list of texts",
    "d.cast(pl.Time)": "Cannot cast",
    "t.dt.time().dt.year()": "needs a date",
    "s.cast(pl.Time)": ".str.to_time(format)",
    "x.sin()": "sin is not supported",
    "x.log(1)": "base of a logarithm",
    "x.clip(5, 0)": "Swap them",
    "x.cut([1, 1], labels=['a', 'b', 'c'])": "Breaks must be distinct",
    "x.cut([nan])": "must be finite",
    "x.cut([1], labels=['a'])": "one label for each bin",
    "x.cut([1], labels=['a', 'a'])": "distinct texts",
    "x.cut([1], include_breaks=True)": "include_breaks",
    "x.replace([0.0, -0.0], [1, 2])": "old value twice",
    "i.replace([2**53, 2**53 + 1], [0.5, 1.5])": "old value twice",
    "i.replace([1, 2, 3], [1, 2])": "as many new values",
    "i.cast(pl.Int8, wrap_numerical=True)": "wrap_numerical",
    "i.cast(pl.Binary)": "The type Binary",
    "i.cast(LEVELS)": "Go through text",
    "s.cast(pl.Datetime)": ".str.to_datetime(format)",
    "t.dt.truncate('soon')": "cannot read the period 'soon'",
    "t.dt.truncate('0d')": "must be 1 to",
    "t.dt.replace_time_zone('UTC', ambiguous='earliest')": "ambiguous='earliest'",
    "d.dt.hour()": "needs a datetime",
    "s.dt.year()": ".str.to_date(format)",
    "d + 1": "pl.duration(days=...)",
    "d < 'soon'": "is not a date",
    "t < z": ".dt.replace_time_zone",
    "e < 'other'": '"other" is not a level',
    "s > 1": 'column "s" (string) with the constant 1',
    "s + 1": "cannot combine",
    "s * 2": "needs a number",
    "i & j": "needs a condition",
    "i ^ j": "needs a condition",
    "i.is_in(['1'])": "cannot combine",
    "i.str.len_chars()": "needs text",
    "s.list.len()": "needs a list",
    "tags == tags": "needs single values",
    "pl.col('tag')": 'Did you mean "tags"?',
    "pl.col('i', 'tag')": 'Did you mean "tags"?',
    "pl.col(pl.Int32)": "Selecting columns by that type",
    "pl.col('i', 'j') + pl.col('i', 'j', 'x')": "different numbers of columns",
}


@pytest.mark.parametrize("source", [*filter(available, REFUSED)])
def test_refused(source):
    expr = parse(source)
    with pytest.raises(InvalidInputError, match=re.escape(REFUSED[source])):
        resolved(expr)


def test_only_expressions_and_names_are_translated():
    with pytest.raises(InvalidInputError, match=r"pl\.lit"):
        translate(3, SCHEMA)


def structs_of(node):
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    found = [node] if isinstance(node, dict) else []
    return found + [struct for child in children for struct in structs_of(child)]


@pytest.mark.parametrize(
    "source",
    [
        "pl.when(p).then(x.round(1).clip(0, 1)).otherwise(i.cast(pl.Float64) + 1)",
        "s.str.to_datetime('%F', time_zone='UTC').name.suffix('_')",
        "pl.exclude('s').is_in([1])",
    ],
)
def test_an_unknown_field_anywhere_is_refused(source):
    tree = read_tree(parse(source))
    for struct in structs_of(tree):
        struct["added_in_a_later_polars"] = True
        with pytest.raises(InvalidInputError, match="does not know"):
            translate_node(tree, SCHEMA)
        del struct["added_in_a_later_polars"]


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (Call("shift", (Column("i"),)), "no operator"),
        (Call("add", (Column("i"),)), "takes the arguments"),
        (Call("contains", (Column("s"),), (3, True)), "must be a constant str"),
        (Call("from_local", (Column("t"),), ("Mars/Olympus",)), "no time zone"),
        (Call("is_null", (Column("blob"),)), "a type that expressions can read"),
        (Literal(2**63, INT), "out of range"),
        (Literal("1", FLOAT), "not a value"),
        (Literal("other", SCHEMA["e"]), "not a value"),
        (Literal("\ud800", STRING), "not valid Unicode"),
    ],
)
def test_a_malformed_tree_is_refused(tree, message):
    with pytest.raises(InvalidInputError, match=message):
        resolve(tree, {**SCHEMA, "blob": OTHER})
