import datetime
import math

import numpy as np
import polars as pl
import pytest

from reticent.core.plan.types import Kind
from reticent.io.digest import digest
from reticent.io.frames import as_source

MOMENT = datetime.datetime(2024, 2, 29, 12, 30)
TIMES = pl.Series([MOMENT, datetime.datetime(1970, 1, 1), datetime.datetime(1900, 1, 1), None])
LEVELS = pl.Enum(["b", "", "a"])
TABLE = pl.DataFrame(
    {
        "null": [None] * 4,
        "bool": [True, False, True, None],
        "int": [-(2**63), 0, 2**63 - 1, None],
        "float": [math.nan, 0.0, -math.inf, None],
        "string": ["é", "", "a\0b", None],
        "enum": pl.Series(["a", "", "b", None], dtype=LEVELS),
        "date": TIMES.dt.date(),
        "datetime": TIMES,
        "zoned": TIMES.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        "duration": TIMES - datetime.datetime(1970, 1, 1),
        "floats": [[1.5, None], [], [math.nan], None],
        "dates": [[MOMENT.date()], [], [None], None],
        "levels": pl.Series([["a", "b"], [], ["b", "a"], None], dtype=pl.List(LEVELS)),
        "other": [b"a", b"", b"b", None],
    }
)


def of(table):
    return digest(as_source(table))


def test_the_digest_of_every_type_is_pinned():
    """Ledgers hold digests, so a change here would lock every curator out of their data."""
    assert {dtype.kind for dtype in as_source(TABLE).schema.values()} == set(Kind) - {Kind.TIME}
    assert of(TABLE) == (
        "7f07707d899b53fadce817fe634c59949609f17848d257f92225f4e95fff00da",
        "0ac5db27cfe9214f416a59ad0f76b29952706ce9456e7670c3c3de5b941b3017",
    )


def test_the_digest_of_a_time_of_day_is_pinned():
    """It is read only where it is declared."""
    times = TIMES.dt.time().to_frame("time")
    declared = digest(as_source(times, {"time": pl.Time}))
    assert declared != of(times)
    assert declared == (
        "60e09310094addd9bbcc589eeb3861b5b2b0749286e9e6cbfd3f14fdb3c16ff2",
        "b9cb78ccbd7ca65ca2ea8743e21368b769f4ec76c0a742fda5867c106bb51dbc",
    )


@pytest.mark.parametrize("rows_at_once", [1, 3, 100])
def test_chunks_and_order_do_not_matter(monkeypatch, rows_at_once):
    expected = of(TABLE)
    monkeypatch.setattr("reticent.io.digest._ROWS_AT_ONCE", rows_at_once)
    pieces = pl.concat([TABLE[2:], TABLE[:0], TABLE[1:2], TABLE[:1]], rechunk=False)
    assert of(pieces) == of(TABLE.select(reversed(TABLE.columns))) == expected


@pytest.mark.parametrize("name", [n for n in TABLE.columns if n not in ("null", "other")])
def test_any_one_changed_cell_is_seen(name):
    before, column = of(TABLE), TABLE[name]
    for row in range(4):
        for other in range(4):
            changed = column.gather([other if i == row else i for i in range(4)])
            if not changed.equals(column):
                assert set(of(TABLE.with_columns(changed))).isdisjoint(before)


def test_rows_are_counted_and_kept_whole():
    tables = TABLE, TABLE[:3], pl.concat([TABLE] * 3), TABLE.with_columns(pl.col.int.reverse())
    assert len({part for table in tables for part in of(table)}) == 8


def test_only_the_first_digest_covers_names():
    (named, bare), (renamed, same) = of(TABLE), of(TABLE.rename({"int": "a"}))
    assert (named != renamed, bare) == (True, same)
    assert of(TABLE.clear())[1] is None


def test_equal_values_have_one_digest():
    bits = np.array([1 << 63, 0x7FF0_0000_0000_0001, 0xFFF8 << 48], dtype=np.uint64)
    plain = pl.DataFrame({"x": [0.0, math.nan, math.nan]})
    assert of(pl.DataFrame({"x": bits.view(np.float64)})) == of(plain)
    assert of(TABLE.cast({"enum": pl.String, "levels": pl.List(pl.String)})) == of(TABLE)
