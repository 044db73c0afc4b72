"""Result types, and above all their levels, which become public keys."""

import pytest
from engines.polars.expressions.harness import SCHEMA, available, resolved

from reticent.core.plan.types import BOOL, DATE, DATETIME, FLOAT, INT, NULL, STRING, DataType, Kind
from reticent.core.plan.typing import common_type

ENUM, ZONED = SCHEMA["e"], SCHEMA["z"]
BINS = "i.bin_intervals([0, 5], labels=False)"


def enum(*levels):
    return DataType(Kind.ENUM, levels=levels)


TYPES = {
    "i.cast(pl.Int8)": INT,
    "i / j": FLOAT,
    "i ** 2": INT,
    "i.clip(0, 1e5)": INT,
    "i.clip(0, 2.5)": FLOAT,
    "p + q": INT,
    "d + w": DATE,
    "z.dt.truncate('1d')": ZONED,
    "x.cut([2.5, 1])": enum("(-inf, 1]", "(1, 2.5]", "(2.5, inf]"),
    "e.fill_null('low')": ENUM,
    "e.fill_null('other')": enum("low", "mid", "high", "other"),
    "e.replace('low', 'other')": enum("low", "mid", "high", "other"),
    "e.fill_null(s)": STRING,
    "e.str.to_uppercase()": STRING,
    BINS: DataType(Kind.INT, levels=(0, 1, 2)),
    f"{BINS} + 1": INT,
    f"-{BINS}": INT,
    f"{BINS}.fill_null(9)": INT,
    f"{BINS}.replace(0, 9)": INT,
    f"{BINS}.clip(7, 9)": INT,
    f"pl.max_horizontal({BINS}, j)": INT,
    f"pl.when(p).then({BINS}).otherwise(j)": INT,
    f"j.replace_strict({{1: 9}}, default={BINS})": INT,
}


@pytest.mark.parametrize("source", [*filter(available, TYPES)])
def test_result_type(source):
    assert resolved(source)[1] == TYPES[source]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (NULL, ENUM, ENUM),
        (BOOL, INT, INT),
        (INT, FLOAT, FLOAT),
        (DataType(Kind.INT, levels=(0, 1)), INT, INT),
        (ENUM, enum("low"), STRING),
        (DATE, ZONED, ZONED),
        (ZONED, DataType(Kind.DATETIME, zone="Asia/Tokyo"), DataType(Kind.DATETIME, zone="UTC")),
        (DATETIME, ZONED, None),
        (INT, STRING, None),
    ],
)
def test_common_type(a, b, expected):
    assert common_type(a, b) == common_type(b, a) == expected
