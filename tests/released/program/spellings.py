"""Items of lists, times of day, and the functions that are composed of other operators."""

import datetime

import polars as pl
from released.program.cases import add_queries
from released.program.expressions import DAY, TEXT, TIME, ZONED, X, called, counting
from released.program.sql import add_selects
from released.program.sql import counting as counting_in_sql

FAMILIES = {
    "items of lists": lambda: [
        *(pl.col("items").list.first(), TEXT.str.split("-").list.get(-2)),
        pl.col("items").list.join(","),
    ],
    "times of day": lambda: [
        *(TIME.dt.time(), ZONED.dt.time() > datetime.time(9, 30), TIME.dt.time().dt.hour()),
        *(TIME.dt.time().cast(pl.String), TEXT.str.to_time("%H:%M")),
    ],
    "calendars": lambda: [
        *called(DAY.dt, "month_start month_end days_in_month is_leap_year is_business_day epoch"),
        *(ZONED.dt.replace(day=2), pl.business_day_count(DAY, datetime.date(2030, 1, 1))),
        *(TIME.dt.round("1h"), TIME.dt.strftime("%F %T%.3f %y %G %q %V %U %W %j %u %w %I%p %a %B")),
    ],
    "text and numbers": lambda: [
        *(TEXT.str.zfill(4), TEXT.str.pad_end(3), TEXT.str.count_matches("a")),
        *(TEXT.str.contains_any(["a", "1"]), pl.format("{}-{}", TEXT, X)),
        *(X.cbrt(), X.radians(), X.is_close(1)),
    ],
}

add_queries(
    "composed",
    lambda office: office.typed.query(epsilon=1),
    {name: counting(family) for name, family in FAMILIES.items()},
)

add_selects(
    "typed",
    {
        "other dialects' times": counting_in_sql(
            *("TO_CHAR(time, 'Day HH12')", "DATE_FORMAT(day, '%Y-%c')", "EXTRACT(EPOCH FROM span)"),
            *("YEAR(AGE(time, day))", "DATE_SUB('month', day, time)", "DATEDIFF(time, day)"),
            *("DATE_DIFF('hour', day, time)", "TIME_BUCKET(INTERVAL 2 WEEK, time)", "time::TIME"),
            *("LAST_DAY(day)", "day + INTERVAL (n) DAY", "time AT TIME ZONE 'Asia/Tokyo'"),
        ),
        "other dialects' text and numbers": counting_in_sql(
            *("WIDTH_BUCKET(x, 0, 4, 8)", "TRUNC(x, 1)", "LPAD(text, 4, '0')", "INSTR(text, 'a')"),
            *("SUBSTRING_INDEX(text, '-', 2)", "REGEXP_EXTRACT(text, '[0-9]')", "items[1]"),
            *("REGEXP_REPLACE(text, 'a', 'b', 'g')", "'a' = ANY(items)", "items && ['a', 'b']"),
        ),
        "other dialects' aggregates": "SELECT COUNT_IF(flag), COUNT(DISTINCT (n, flag)),"
        " GEOMEAN(x, 1, 4), REGR_SLOPE(x, n, 0, 4, 0, 4) FROM typed",
    },
)
