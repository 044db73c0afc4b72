"""Expressions, as source, over the columns of harness.TYPES."""

from engines.polars.expressions.harness import available


def _lines(text):
    listed = (source.strip() for line in text.splitlines() for source in line.split(" ; "))
    return [source for source in listed if source and available(source)]


LIKE_POLARS = _lines(r"""
    i + j ; i - j ; i * j ; i / j ; i // j ; i % j ; -i ; i + 1 ; 1 - i ; i - 5 ; i * 3 ; i * -3
    i // 7 ; i // -1 ; i % 7 ; i % -7 ; 100 // j
    100 % j ; (i + j) * 2 ; p + q ; p * 2.5 ; i + None
    x + y ; x - y ; x * y ; x / y ; x // y ; x % y ; -x ; x / 49 ; x // 0.1 ; x % 49 ; 3 / y ; i + x
    x * y + x ; i.abs() ; x.abs() ; i.sign()
    x.sign() ; x.floor() ; x.ceil() ; i.floor() ; x.round()
    x.round(1) ; x.round(0, "half_away_from_zero") ; i.round(2) ; x.exp() ; y.log() ; y.log10()
    y.log(2) ; y.log1p() ; y.sqrt() ; i ** 2 ; i ** j
    2 ** j ; x ** 3 ; x ** 1 ; y ** x ; y ** -1.5
    2.0 ** x ; j ** 0.5 ; x ** j ; x ** 0
    i == j ; i != j ; i < j ; i <= 2 ; x > y ; x >= i ; i < 2.5 ; x < inf ; x == nan ; s < u ; p > q
    s == "ab" ; i.eq_missing(j) ; s.ne_missing(None) ; x.eq_missing(y)
    p & q ; p | q ; p ^ q ; ~p ; p & q & (i > 0) | (j > 2) ; p & False ; p | True ; p & None
    i.is_null() ; tags.is_not_null() ; nothing.is_null() ; x.is_nan() ; x.is_not_nan() ; i.is_nan()
    x.is_finite() ; x.is_infinite() ; i.is_between(-3, 2) ; x.is_between(j, 9, closed="none")
    i.is_between(2, 7, closed="left") ; i.is_between(2, 7, closed="right")
    i.is_in([2, 7]) ; i.is_in([]) ; s.is_in(["ab", None]) ; s.is_in(["ab", None], nulls_equal=True)
    i.is_in([2], nulls_equal=True) ; x.is_in([0.0, 2.5, nan]) ; e.is_in(["low"]) ; p.is_in([True])
    d.is_in([date(2020, 2, 29)]) ; t.is_in([datetime(2020, 2, 29, 13, 5, 9)])
    i.fill_null(0) ; i.fill_null(0.5) ; x.fill_null(y) ; s.fill_null("?") ; x.fill_nan(0)
    x.fill_nan(None) ; i.fill_null(strategy="zero")
    x.fill_null(strategy="one") ; e.fill_null("mid")
    pl.coalesce(i, x, 3) ; pl.coalesce(nothing, s)
    p.fill_null(False) ; d.fill_null(date(2000, 1, 1))
    i.clip(0, 5) ; x.clip(-1, 1) ; x.clip(upper_bound=y) ; i.clip(j) ; i.clip(0, 1e1) ; x.clip(0)
    d.clip(date(2000, 1, 1), date(2021, 1, 1)) ; i.clip(j, 10)
    pl.when(p).then(i).otherwise(x) ; pl.when(p).then(1) ; pl.when(p, q).then(s).otherwise(u)
    pl.when(i > 5).then(pl.lit("a")).when(i > 0).then(pl.lit("b")).otherwise(pl.lit("c"))
    pl.when(p).then(e).otherwise(pl.lit("low")) ; pl.when(p).then(d).otherwise(t)
    pl.when(True).then(1).otherwise(i) ; pl.when(p).then(None) ; pl.when(p).then(z)
    pl.min_horizontal(i, j) ; pl.max_horizontal(x, y, 0) ; pl.min_horizontal(x, i)
    pl.max_horizontal(s, u) ; pl.max_horizontal(p, q) ; pl.min_horizontal(d, date(2020, 1, 1))
    pl.sum_horizontal(i, j, x)
    pl.sum_horizontal(p, q) ; pl.sum_horizontal(i, j, ignore_nulls=False)
    pl.mean_horizontal(i, x) ; pl.all_horizontal(p, q) ; pl.any_horizontal(pl.col("p", "q"), i > 0)
    i.cast(pl.Float64) ; i.cast(pl.String)
    i.cast(pl.Boolean) ; i.cast(pl.Int8) ; j.cast(pl.UInt64)
    x.cast(pl.Int64) ; x.cast(pl.String) ; x.cast(pl.Boolean) ; p.cast(pl.Int32) ; p.cast(pl.String)
    s.cast(pl.Int64, strict=False) ; s.cast(pl.Float64, strict=False) ; s.cast(pl.Categorical)
    s.cast(pl.Enum(["ab", "12"]), strict=False) ; e.cast(pl.String) ; nothing.cast(pl.Date)
    i.cast(pl.Date) ; i.cast(pl.Datetime)
    i.cast(pl.Duration) ; d.cast(pl.Int64) ; d.cast(pl.String)
    d.cast(pl.Datetime) ; t.cast(pl.Date) ; t.cast(pl.String) ; z.cast(pl.Date) ; z.cast(pl.String)
    z.cast(pl.Datetime) ; t.cast(pl.Datetime("us", "Asia/Tokyo")) ; w.cast(pl.Int64)
    x.cut([0, 2.5]) ; i.cut([7, -3], left_closed=True) ; x.cut([1e-7, 1e20]) ; x.cut([])
    i.cut([2], labels=["small", "big"]) ; i.bin_intervals([2, 7], labels=False)
    x.bin_intervals([0.0, 2.5], labels=["a", "b", "c"], right_closed=True)
    d.bin_intervals([date(2020, 2, 29)], labels=False)
    i.replace(2, 20) ; i.replace({2: None, 7: 8})
    i.replace([2, 7], 0) ; i.replace({None: 0, 2: 3})
    s.replace({"ab": "c"}) ; x.replace({2.5: 1.0, 0.0: 9.0, nan: 3.0}) ; x.replace(0.0, 1.0)
    e.replace("low", "mid") ; i.replace({}) ; i.replace_strict({2: "two"}, default="other")
    i.replace_strict({2: 0.5, 7: 1.5}, default=x)
    e.replace_strict({"low": 1, "mid": 2, "high": 3})
    p.replace_strict({True: "y", False: "n"}) ; d.replace(date(2020, 2, 29), date(2020, 3, 1))
    i.replace_strict({2: "low"}, default="mid", return_dtype=LEVELS)
    i.replace_strict({2: True, 0: False}, default=q) ; s.replace_strict({None: 1}, default=j)
    e == "mid" ; e != "low" ; e < "high" ; e >= "mid" ; e == e ; e.eq_missing("low")
    s + u ; s + "!" ; pl.concat_str(s, i, separator="-") ; pl.concat_str(s, u, ignore_nulls=True)
    s.str.contains("^a.") ; s.str.contains(".", literal=True) ; s.str.starts_with("a")
    s.str.starts_with(u) ; s.str.ends_with(u) ; s.str.to_lowercase() ; s.str.to_uppercase()
    s.str.len_chars() ; s.str.slice(1) ; s.str.slice(-3, 2) ; s.str.slice(i, j) ; s.str.slice(1, j)
    s.str.slice(i) ; s.str.head(2) ; s.str.head(i)
    s.str.tail(-1) ; s.str.tail(i) ; s.str.strip_chars()
    s.str.strip_chars("a ") ; s.str.strip_chars_start() ; s.str.strip_chars_end("b")
    s.str.strip_prefix("a") ; s.str.strip_suffix(".")
    s.str.replace("a", "bb") ; s.str.replace("a", "b")
    s.str.replace_all("([ab])", "<$1>") ; s.str.replace_all(".", "$", literal=True)
    s.str.extract(r"(\d+)") ; s.str.to_integer(strict=False) ; s.str.split(",") ; s.str.split("")
    s.str.split(",").list.contains("b") ; tags.list.contains(s)
    tags.list.len() ; nums.list.contains(i)
    tags.list.contains(None) ; tags.list.contains(u, nulls_equal=False)
    u.str.to_date("%Y-%m-%d", strict=False) ; u.str.strptime(pl.Date, "%d %b %Y", strict=False)
    u.str.to_datetime("%F %T", strict=False) ; u.str.to_datetime("%F %T%z", strict=False)
    u.str.to_datetime("%F %T", time_zone="Europe/Paris", strict=False)
    u.str.to_datetime("%F %T%z", time_zone="Europe/Paris", strict=False)
    pl.date(2020 + i, j, 28) ; pl.datetime(2020, j, j, j, 5, 6, 7) ; d > pl.date(2020, 1, 1)
    pl.datetime(2020, j, 1, time_zone="Asia/Tokyo") ; pl.duration(days=i, minutes=j)
    d.dt.year() ; d.dt.iso_year() ; d.dt.quarter() ; t.dt.month() ; d.dt.week() ; z.dt.day()
    d.dt.weekday() ; t.dt.ordinal_day() ; z.dt.hour() ; t.dt.minute() ; t.dt.second() ; z.dt.date()
    t.dt.millisecond() ; t.dt.microsecond()
    d.dt.date() ; d.dt.truncate("1mo") ; d.dt.truncate("1w")
    d.dt.truncate("10y") ; t.dt.truncate("1q") ; t.dt.truncate("1h30m") ; z.dt.truncate("1d")
    t.dt.truncate("2w") ; d.dt.truncate("7d") ; z.dt.truncate("1mo") ; d.dt.offset_by("1y")
    t.dt.offset_by("-1mo2d3h") ; z.dt.offset_by("200d") ; z.dt.convert_time_zone("Asia/Tokyo")
    z.dt.replace_time_zone(None)
    t.dt.replace_time_zone("Europe/Paris") ; z.dt.replace_time_zone("UTC")
    d - date(2000, 1, 1) ; t - d ; z - z ; d + w ; d - w
    t + w ; w + t ; z - w ; w + w ; w - w ; -w
    d + timedelta(days=3) ; d + pl.duration(days=i) ; w * 2 ; w * 1.5 ; w / w ; w / 2 ; w.abs()
    (t - d).dt.total_days() ; w.dt.total_days() ; w.dt.total_hours() ; w.dt.total_minutes()
    w.dt.total_seconds() ; w.dt.total_milliseconds() ; w.dt.total_microseconds()
    w.dt.total_days(fractional=True) ; w > timedelta(hours=1) ; d >= date(2020, 2, 29) ; d < t
    d < datetime(2020, 2, 29, 1) ; t > date(2020, 2, 29) ; z > date(2020, 3, 1)
    pl.lit(1) ; pl.lit(None) ; pl.lit("a") + "b" ; pl.lit(2) * 3 > 5 ; pl.lit("mid", LEVELS)
    pl.lit(inf) ; pl.lit(3, pl.Int8) ; pl.date(2020, 1, 1) ; pl.lit(None, pl.String)
    tags.list.get(1, null_on_oob=True) ; nums.list.get(-2, null_on_oob=True) ; tags.list.first()
    s.str.split(",").list.last() ; t.dt.time() ; z.dt.time() > time(9, 30) ; t.cast(pl.Time)
    t.dt.time().dt.minute() ; t.dt.time().cast(pl.String)
    (t.dt.time() - z.dt.time()).dt.total_hours()
    t.dt.time().is_in([time(2)]) ; t.dt.time().fill_null(pl.time(3, 4)) ; j.cast(pl.Time)
    t.dt.strftime("%Y-%m %a") ; d.dt.month_end() ; tags.list.join("é, ")
    tags.list.join("", ignore_nulls=False)
""")
"""On benign rows these equal plain Polars."""

UNLIKE_POLARS = _lines(r"""
    s.cast(pl.Boolean) ; u.cast(pl.Date) ; e.cast(pl.Enum(["high", "low"])) ; e == "other" ; e < s
    e == s ; e.fill_null("other") ; e.is_in(["low", "other"]) ; e.replace("low", "other")
    e.str.to_uppercase() ; u.str.to_date("%Y-%m") ; u.str.to_datetime("%Y-%m-%d %H:%M:%S%.f")
    u.str.to_date("%y%m%d") ; u.str.to_date("%d %B %Y") ; u.str.to_date("%Y%j") ; d < "2020-01-01"
    z > datetime(2020, 1, 1, tzinfo=UTC) ; nums.list.contains(x) ; i.is_in([2.0, 2.5]) ; x ** y
    i.clip(x, y) ; x.clip(y, j) ; x.clip(nan, 1) ; i.replace(2, 2.5)
    i // 0 ; x / 0 ; x % 0 ; i % 0
    i < 10**20 ; i % -1 ; x.round(300)
    pl.date(i, j, j) ; pl.date(2021, 2, j) ; nothing + 1 ; nothing == nothing
    d.dt.offset_by("-10000y") ; t.dt.truncate("10000y") ; z.dt.truncate("1h") ; w / j ; w * x
    i.cast(pl.Date).dt.week() ; i.cast(pl.Datetime).dt.truncate("1mo").cast(pl.String)
    (t + w).dt.replace_time_zone("Pacific/Apia").dt.year() ; x.cast(pl.Int64).cast(pl.Date).dt.day()
    (x + 0.0).cast(pl.String) ; (x * 0).cast(pl.String) ; (i + 1) > 0 ; (i * 2).abs() < 9
    x / pl.when(p).then(49.0).otherwise(y) ; x ** pl.when(p).then(3.0).otherwise(y)
    pl.lit(2**63 - 1) + 1 ; pl.lit(1) / 0 ; pl.lit("x").cast(pl.Int64) ; pl.lit(5).replace(5, 6)
    pl.lit(1.5).cut([1]) ; pl.lit("abc").str.slice(i, j)
    pl.lit("ab").str.head(i) ; pl.lit(3).clip(i, j)
    pl.lit("ab").str.starts_with(s) ; pl.lit("a,b").str.split(",").list.contains(s)
    pl.lit(2).replace_strict({2: 5}, default=i) ; pl.coalesce(1, i)
    pl.lit(2.0) / y ; i.is_in([None])
    i.cast(pl.Time) ; t.dt.time() < "9:30"
    pl.lit("a,b").str.split(",").list.get(5)
""")
"""Polars refuses these or answers differently. They are here to be tried on hostile rows."""
