"""Run Polars expressions through translation, type checking and lowering."""

import warnings
from datetime import UTC, date, datetime, time, timedelta

import polars as pl
import polars.selectors as cs

from reticent.core.plan.types import from_polars, to_polars
from reticent.core.plan.typing import resolve
from reticent.engines.polars.expressions import lower
from reticent.frontends.polars_adapter import translate

LEVELS = pl.Enum(["low", "mid", "high"])

TYPES = {
    "i": pl.Int64,
    "j": pl.Int64,
    "x": pl.Float64,
    "y": pl.Float64,
    "p": pl.Boolean,
    "q": pl.Boolean,
    "s": pl.String,
    "u": pl.String,
    "e": LEVELS,
    "d": pl.Date,
    "t": pl.Datetime("us"),
    "z": pl.Datetime("us", "America/New_York"),
    "w": pl.Duration("us"),
    "tags": pl.List(pl.String),
    "nums": pl.List(pl.Int64),
    "nothing": pl.Null,
}

SCHEMA = {name: from_polars(dtype) for name, dtype in pl.Schema(TYPES).items()}
NAMES = {name: name for name in TYPES}

_SCOPE = {
    **{name: pl.col(name) for name in TYPES},
    "pl": pl,
    "cs": cs,
    "LEVELS": LEVELS,
    "inf": float("inf"),
    "nan": float("nan"),
    "date": date,
    "datetime": datetime,
    "time": time,
    "timedelta": timedelta,
    "UTC": UTC,
}


def parse(source):
    """Build an expression from its source, in which each column is a variable."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`q?cut` is deprecated", DeprecationWarning)
        return eval(source, dict(_SCOPE))


def available(source):
    """Whether the installed Polars can build an expression."""
    return "bin_" not in source or hasattr(pl.Expr, "bin_intervals")


def frame(**columns):
    """A frame that has every column, null where it is not given."""
    (height,) = {len(values) for values in columns.values()}
    return pl.DataFrame({name: columns.get(name, [None] * height) for name in TYPES}, schema=TYPES)


def resolved(expr):
    """The one tree of an expression or its source, and its type."""
    ((_, tree),) = translate(parse(expr) if isinstance(expr, str) else expr, SCHEMA)
    return resolve(tree, SCHEMA)


def collect(rows, exprs, engine="streaming"):
    named = [expr.alias(str(index)) for index, expr in enumerate(exprs)]
    return rows.lazy().select(named).collect(engine=engine)


def run(expr, rows):
    """Evaluate one expression, and check that it has its declared type and full length."""
    tree, dtype = resolved(expr)
    result = collect(rows, [lower(tree, NAMES)]).to_series()
    assert (result.dtype, len(result)) == (to_polars(dtype), len(rows))
    return result


def comparable(column):
    """Values in which NaN equals NaN, and times need not fit Python's."""
    values = column.to_physical() if column.dtype.is_temporal() else column
    return ["NaN" if value != value else value for value in values.to_list()]
