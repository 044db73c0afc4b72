"""Every operator, as Polars spells it. A query counts the values of a family of expressions."""

import datetime

import polars as pl
from released.program.cases import add_queries
from released.program.tables import LEVEL, MOMENT

import reticent as dp

N, X, FLAG, TEXT = pl.col.n, pl.col.x, pl.col.flag, pl.col.text
DAY, TIME, ZONED, SPAN = pl.col.day, pl.col.time, pl.col.zoned, pl.col.span


def called(subject, methods):
    return [getattr(subject, method)() for method in methods.split()]


FAMILIES = {
    "arithmetic": lambda: [
        *(N + 1, X - N, N * 2.5, N / 3, N // 2, X % 2, N**2, X**0.5, -N),
        *called(X, "abs sign floor ceil sqrt exp log log10 log1p"),
        *(X.log(2), X.round(1), X.round(0, "half_away_from_zero"), X.clip(0, 1), N.clip(0)),
        pl.col.small + pl.col.single + pl.col.money,
    ],
    "conditions": lambda: [
        *(N == 1, N != 1, N < 1, X <= 1, TEXT > "a", pl.col.level >= "high"),
        *(N.eq_missing(None), N.ne_missing(1), N.is_between(0, 1), N.is_between(0, 1, "left")),
        *(FLAG & (N > 0), FLAG | (N > 0), FLAG ^ (N > 0), ~FLAG),
        *(N.is_in([10, 9, 1]), TEXT.is_in(["b", "a"]), X.is_in([0.5]), DAY.is_in([MOMENT.date()])),
        pl.when(FLAG).then(1).when(N > 0).then(X).otherwise(None),
    ],
    "missing values": lambda: [
        *called(X, "is_null is_not_null is_nan is_not_nan is_finite is_infinite"),
        *(N.fill_null(0), N.fill_null(strategy="one"), X.fill_nan(None), pl.coalesce(X, N, 0)),
    ],
    "across columns": lambda: [
        *(pl.min_horizontal(N, X), pl.max_horizontal(N, X)),
        *(pl.sum_horizontal(N, X), pl.mean_horizontal(N, X)),
        *(pl.all_horizontal(FLAG, N > 0), pl.any_horizontal(FLAG, N > 0)),
    ],
    "constants": lambda: [
        *(X.fill_null(float("nan")), X.fill_null(float("-inf")), X + 0.1, N + 2**62),
        *(FLAG.fill_null(True), TEXT.fill_null('é"\n'), DAY.fill_null(MOMENT.date())),
        *(TIME.fill_null(MOMENT), SPAN.fill_null(datetime.timedelta(seconds=1.5))),
    ],
    "recoding": lambda: [
        *(N.cast(kind) for kind in (pl.Int8, pl.Float64, pl.String, pl.Boolean)),
        *(TEXT.cast(kind) for kind in (pl.Int64, pl.Date, LEVEL)),
        *(TIME.cast(pl.Date), DAY.cast(pl.Datetime), pl.col.level.cast(pl.String)),
        *(N.replace(1, None), pl.col.category.replace({"a": "z"})),
        *(N.replace_strict({0: "no", 1: "yes"}), N.replace_strict({0: 0.5}, default=X)),
        *(X.cut([0, 1.5]), N.cut([1], labels=["few", "many"], left_closed=True)),
    ],
    "text": lambda: [
        *(TEXT + "a", pl.concat_str(TEXT, N, separator="-", ignore_nulls=True)),
        *(TEXT.str.contains("a+"), TEXT.str.contains(".", literal=True)),
        *(TEXT.str.starts_with("é"), TEXT.str.ends_with("1")),
        *called(TEXT.str, "to_lowercase to_uppercase len_chars strip_chars to_integer"),
        *(TEXT.str.slice(1, 2), TEXT.str.slice(-1), TEXT.str.head(2), TEXT.str.tail(2)),
        *(TEXT.str.strip_chars_start("é"), TEXT.str.strip_chars_end("1")),
        *(TEXT.str.strip_prefix("é"), TEXT.str.strip_suffix("1")),
        *(TEXT.str.replace("(a)", "$1"), TEXT.str.replace_all("-", "", literal=True)),
        *(TEXT.str.extract(r"(\d)"), TEXT.str.split("-").list.len()),
        pl.col("items").list.contains("a"),
    ],
    "making times": lambda: [
        *(pl.date(2024, N, 1), pl.datetime(2024, 1, 1, N), pl.duration(days=N, minutes=5)),
        *(TEXT.str.to_date("%d/%m/%Y"), TEXT.str.to_datetime("%F %T")),
        TEXT.str.to_datetime("%F %T%z"),
    ],
    "parts of times": lambda: [
        *called(DAY.dt, "year iso_year quarter month week day weekday ordinal_day"),
        *called(TIME.dt, "hour minute second millisecond microsecond date"),
        *called(ZONED.dt, "hour date"),
    ],
    "moving times": lambda: [
        *(TIME - TIME, DAY - DAY, TIME + SPAN, MOMENT.date() < DAY),
        *(DAY.dt.truncate("1mo"), TIME.dt.truncate("15m"), ZONED.dt.truncate("1w")),
        *(DAY.dt.offset_by("1y2d"), ZONED.dt.offset_by("1d3h")),
        *called(SPAN.dt, "total_days total_hours total_seconds total_microseconds"),
        *(ZONED.dt.convert_time_zone("UTC"), TIME.dt.replace_time_zone("Asia/Tokyo")),
    ],
}


def counting(family):
    return lambda query: query.select(
        dp.len(), *(each.dp.count().alias(f"c{i}") for i, each in enumerate(family()))
    )


add_queries(
    "expressions",
    lambda office: office.typed.query(epsilon=1),
    {name: counting(family) for name, family in FAMILIES.items()},
)
