import math
from collections import Counter
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import reticent as dp
from reticent import BinningSpec, ColumnType, QueryBuilder


@pytest.mark.parametrize(
    ("spec", "names"),
    [
        (BinningSpec(np.array([0, 5, 10])), ["[0, 5]", "(5, 10]"]),
        (BinningSpec([0, 5, 10], right=False), ["[0, 5)", "[5, 10]"]),
        (BinningSpec([0, 5], include_both_endpoints=False), ["(0, 5]"]),
        (BinningSpec([0, 0.5]), ["[0.00, 0.50]"]),
        (BinningSpec([0.001, 0.002]), ["[0.001, 0.002]"]),
        (BinningSpec(["a", "m"]), ["['a', 'm']"]),
        (
            BinningSpec([datetime(2024, 1, 1), datetime(2024, 1, 2)]),
            ["[2024-01-01 00:00, 2024-01-02 00:00]"],
        ),
        (
            BinningSpec([0, 1, 2, 3], names=["odd", "even", "odd"], nan_bin="?"),
            ["odd", "even", "?"],
        ),
    ],
)
def test_names(spec, names):
    assert spec.bins() == names
    assert spec.bins(include_null=True) == [*names, None]
    assert spec.column_descriptor.column_type is ColumnType.VARCHAR


def test_edges_belong_to_one_side():
    values = [-1, 0, 5, 10, 11, None, math.nan]
    spec = BinningSpec([0, 5, 10], names=[1, 2], nan_bin=0)
    assert [spec(x) for x in values] == [None, 1, 1, 2, None, None, 0]
    spec = BinningSpec([0, 5, 10], names=[1, 2], right=False, include_both_endpoints=False)
    assert [spec(x) for x in values] == [None, 1, 2, None, None, None, None]


@pytest.mark.parametrize("right", [True, False])
@pytest.mark.parametrize("both", [True, False])
@pytest.mark.parametrize(
    ("values", "edges", "options"),
    [
        ([-1, 0, 3, 5, 5, 10, 11], [0, 5, 10], {}),
        ([-math.inf, 0.0, 0.5, math.inf, math.nan], [0, 0.5, math.inf], {"nan_bin": "NaN"}),
        (["A", "a", "b", "m", "m", "z", "zz"], ["a", "m", "z"], {"names": [1.5, None]}),
        (
            [date(2024, month, 1) for month in range(1, 6)],
            [date(2024, 2, 1), date(2024, 4, 1)],
            {"names": [date(2024, 3, 1)]},
        ),
    ],
)
def test_a_column_is_binned_as_its_values_are(
    unlimited, exact, values, edges, options, right, both
):
    spec = BinningSpec(edges, right=right, include_both_endpoints=both, **options)
    values = [*values, None]
    query = QueryBuilder("t").bin_column("x", spec).groupby("x_binned").count()
    counts = exact(unlimited(pl.DataFrame({"x": values})), query)
    assert Counter(dict(counts.rows())) == Counter(map(spec, values))


def test_a_histogram_is_in_the_order_of_its_bins(unlimited, exact):
    session = unlimited(pl.DataFrame({"x": [1, 7, 7, 99]}))
    counts = exact(session, QueryBuilder("t").histogram("x", [0, 5, 10, 15]))
    assert counts.columns == ["x_binned", "count"]
    assert counts.rows() == [("[0, 5]", 1), ("(5, 10]", 2), ("(10, 15]", 0)]


@pytest.mark.parametrize(
    "arguments",
    [
        ([1],),
        (5,),
        ([2, 1],),
        ([1, 1],),
        ([0, None],),
        ([0, math.nan],),
        ([0, "a"],),
        ([0, 1], ["a", "b"]),
        ([0, 1], [None]),
        ([0, 1], ["a"], True, True, 0),
    ],
)
def test_bad_bins(arguments):
    with pytest.raises(dp.ReticentError):
        BinningSpec(*arguments)
