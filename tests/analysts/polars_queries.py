"""100 Polars queries as analysts type them, written by a model that had not seen the library.

A value is the name of a table and a function of `(frame, a)` that gives a LazyFrame. The final
aggregates over people go through the adapter `a`, so that one function serves plain Polars and
the private library. Never change a query to make it run.
"""

from datetime import date, timedelta

import polars as pl
from polars import col

AMOUNT = (0, 500)
SECONDS = (0, 3600)
HOURS = (0, 80)
INCOME = (0, 200_000)
WEIGHT = (0, 3)
SCALE = (1, 5)
FLAG = (0, 1)

PURCHASE = col("event_type") == "purchase"
MONTH = col("day").dt.truncate("1mo").alias("month")

QUERIES = {}


def on(table):
    def register(function):
        QUERIES[function.__name__] = (table, function)
        return function

    return register


# Headline figures


@on("events")
def total_events(frame, a):
    return frame.select(a.len())


@on("events")
def kpis(frame, a):
    return frame.select(
        events=a.len(), users=a.n_unique(col("user_id")), revenue=a.sum(col("amount"), AMOUNT)
    )


@on("events")
def daily_active_users(frame, a):
    return frame.group_by("day").agg(a.n_unique(col("user_id")).alias("dau")).sort("day")


@on("events")
def monthly_revenue(frame, a):
    return (
        frame.filter(PURCHASE)
        .group_by(MONTH)
        .agg(a.sum(col("amount"), AMOUNT).round(2).alias("revenue"))
        .sort("month")
    )


@on("events")
def weekly_dynamic(frame, a):
    return frame.sort("ts").group_by_dynamic("ts", every="1w").agg(n=a.len())


@on("events")
def order_value_by_country(frame, a):
    return (
        frame.filter(PURCHASE)
        .group_by("country")
        .agg(orders=a.len(), aov=a.mean(col("amount"), AMOUNT))
        .filter(col("orders") >= 5)
    )


@on("events")
def revenue_per_user(frame, a):
    return frame.group_by("device").agg(
        arpu=a.sum(col("amount"), AMOUNT) / a.n_unique(col("user_id"))
    )


@on("events")
def february_events(frame, a):
    return (
        frame.filter(col("day").is_between(date(2024, 2, 1), date(2024, 2, 29)))
        .group_by("event_type")
        .agg(a.len())
    )


@on("events")
def last_30_days(frame, a):
    return frame.filter(col("day") >= date(2024, 3, 31) - timedelta(days=30)).select(
        users=a.n_unique(col("user_id"))
    )


@on("events")
def last_week_of_data(frame, a):
    return frame.filter(col("day") > col("day").max() - pl.duration(days=7)).select(a.len())


@on("events")
def amount_summary(frame, a):
    return frame.select(
        n=a.count(col("amount")),
        mean=a.mean(col("amount"), AMOUNT),
        sd=a.std(col("amount"), AMOUNT),
        median=a.median(col("amount"), AMOUNT),
    )


@on("events")
def largest_order(frame, a):
    return frame.filter(PURCHASE).group_by("device").agg(n=a.len(), largest=col("amount").max())


@on("survey")
def missing_values(frame, a):
    return frame.select(
        [a.mean(col(c).is_null(), FLAG).alias(c) for c in ["income", "hours", "q2"]]
    )


@on("survey")
def complete_cases(frame, a):
    return frame.drop_nulls().group_by("sex").agg(a.len())


@on("events")
def distinct_pages(frame, a):
    return frame.group_by("country").agg(pages=a.n_unique(col("page")))


@on("events")
def core_markets(frame, a):
    return (
        frame.filter(col("country").is_in(["US", "GB", "DE"]), col("device") != "tablet")
        .group_by("country", "device")
        .agg(a.sum(col("amount").fill_null(0), AMOUNT))
    )


# Rates and cross-tabs


@on("events")
def conversion_rate(frame, a):
    return frame.group_by("device").agg(
        rate=a.n_unique(col("user_id").filter(PURCHASE)) / a.n_unique(col("user_id"))
    )


@on("events")
def click_through(frame, a):
    return (
        frame.group_by("page")
        .agg(
            clicks=a.sum(col("event_type") == "click", FLAG),
            views=a.sum(col("event_type") == "view", FLAG),
        )
        .with_columns(ctr=col("clicks") / col("views"))
    )


@on("survey")
def unemployment_rate(frame, a):
    return (
        frame.filter(col("age").is_between(16, 64) & col("status").is_in([1, 2]))
        .group_by("region")
        .agg(
            rate=a.sum(col("weight").filter(col("status") == 2), WEIGHT)
            / a.sum(col("weight"), WEIGHT)
        )
    )


@on("survey")
def population_by_sex_region(frame, a):
    return (
        frame.group_by(["region", "sex"])
        .agg(n=a.len(), population=a.sum(col("weight"), WEIGHT))
        .sort(["region", "sex"])
    )


@on("survey")
def weighted_income(frame, a):
    return (
        frame.drop_nulls("income")
        .group_by("sex")
        .agg(
            income=a.sum(col("income") * col("weight"), (0, 600_000)) / a.sum(col("weight"), WEIGHT)
        )
    )


@on("survey")
def pay_gap(frame, a):
    return (
        frame.group_by("region")
        .agg(
            women=a.mean(col("income").filter(col("sex") == "F"), INCOME),
            men=a.mean(col("income").filter(col("sex") == "M"), INCOME),
        )
        .select("region", gap=1 - col("women") / col("men"))
    )


@on("survey")
def hourly_wage(frame, a):
    return (
        frame.filter(col("hours") > 0)
        .with_columns(wage=(col("income") / (col("hours") * 52)).clip(0, 100))
        .group_by("sex")
        .agg(a.mean(col("wage"), (0, 100)))
    )


@on("survey")
def favourable_answers(frame, a):
    return frame.group_by("region").agg(
        [(a.mean(col(q) >= 4, FLAG) * 100).alias(f"{q}_pct") for q in ["q1", "q2", "q3"]]
    )


@on("survey")
def engagement_index(frame, a):
    return (
        frame.with_columns(index=pl.mean_horizontal("q1", "q2", "q3"))
        .group_by("status")
        .agg(a.mean(col("index"), SCALE))
    )


@on("survey")
def all_questions(frame, a):
    return frame.group_by("sex").agg(a.mean(col("^q[1-3]$"), SCALE).name.suffix("_mean"))


@on("survey")
def net_score(frame, a):
    return frame.select(
        net=100
        * a.mean(
            pl.when(col("q1") == 5).then(1).when(col("q1") <= 3).then(-1).otherwise(0), (-1, 1)
        )
    )


@on("survey")
def any_low_answer(frame, a):
    return (
        frame.filter(pl.any_horizontal(col("q1", "q2", "q3") == 1)).group_by("region").agg(a.len())
    )


@on("survey")
def confidence_interval(frame, a):
    return (
        frame.group_by("region")
        .agg(
            mean=a.mean(col("hours"), HOURS), sd=a.std(col("hours"), HOURS), n=a.count(col("hours"))
        )
        .with_columns(margin=1.96 * col("sd") / col("n").sqrt())
    )


@on("survey")
def status_labels(frame, a):
    return (
        frame.with_columns(
            col("status").replace_strict({1: "Employed", 2: "Unemployed", 3: "Inactive"})
        )
        .group_by("status")
        .agg(a.len())
    )


@on("survey")
def suppress_small_cells(frame, a):
    return (
        frame.group_by("region", "status")
        .agg(n=a.len(), income=a.mean(col("income"), INCOME))
        .with_columns(pl.when(col("n") >= 10).then(col("income")))
    )


@on("events")
def pivot_by_when(frame, a):
    return frame.group_by("country").agg(
        [
            a.sum(pl.when(col("device") == d).then(col("amount")).otherwise(0), AMOUNT).alias(d)
            for d in ["desktop", "mobile", "tablet"]
        ]
    )


@on("survey")
def pivot_summary(frame, a):
    return (
        frame.group_by("region", "sex")
        .agg(n=a.len())
        .pivot("sex", on_columns=["F", "M"], index="region", values="n")
    )


@on("survey")
def unpivot_answers(frame, a):
    return (
        frame.unpivot(
            ["q1", "q2", "q3"], index="sex", variable_name="question", value_name="answer"
        )
        .group_by("question", "answer")
        .agg(a.len())
    )


@on("survey")
def impute_with_mean(frame, a):
    return (
        frame.with_columns(col("income").fill_null(col("income").mean()))
        .group_by("sex")
        .agg(a.mean(col("income"), INCOME))
    )


# Shares, ranks and windows over summaries


@on("events")
def share_of_total(frame, a):
    return frame.group_by("device").agg(n=a.len()).with_columns(pct=100 * col("n") / col("n").sum())


@on("survey")
def row_percentages(frame, a):
    return (
        frame.group_by("region", "q1")
        .agg(n=a.len())
        .with_columns(share=col("n") / col("n").sum().over("region"))
        .sort("region", "q1")
    )


@on("events")
def top_pages(frame, a):
    return (
        frame.filter(col("event_type") == "view")
        .group_by("page")
        .agg(views=a.len())
        .sort(["views", "page"], descending=[True, False])
        .head(5)
    )


@on("events")
def top_countries(frame, a):
    return (
        frame.group_by("country").agg(revenue=a.sum(col("amount"), AMOUNT)).top_k(3, by="revenue")
    )


@on("events")
def top_pages_per_device(frame, a):
    return (
        frame.group_by("device", "page")
        .agg(n=a.len())
        .sort("n", "page", descending=True)
        .group_by("device")
        .head(2)
    )


@on("survey")
def rank_regions(frame, a):
    return (
        frame.group_by("region")
        .agg(a.mean(col("income"), INCOME))
        .with_columns(rank=col("income").rank("dense", descending=True))
        .sort("rank")
    )


@on("events")
def top_spenders(frame, a):
    return (
        frame.group_by("user_id")
        .agg(spent=a.sum(col("amount"), AMOUNT))
        .sort("spent", descending=True)
        .head(10)
    )


@on("events")
def pareto(frame, a):
    return (
        frame.group_by("page")
        .agg(revenue=a.sum(col("amount"), AMOUNT))
        .sort("revenue", descending=True)
        .with_columns(cumulative=col("revenue").cum_sum() / col("revenue").sum())
    )


@on("events")
def running_revenue(frame, a):
    return (
        frame.group_by("day")
        .agg(revenue=a.sum(col("amount"), AMOUNT))
        .sort("day")
        .with_columns(to_date=col("revenue").cum_sum())
    )


@on("events")
def moving_average(frame, a):
    return (
        frame.group_by("day").agg(n=a.len()).sort("day").with_columns(ma7=col("n").rolling_mean(7))
    )


@on("events")
def monthly_growth(frame, a):
    return (
        frame.group_by(MONTH)
        .agg(revenue=a.sum(col("amount"), AMOUNT))
        .sort("month")
        .with_columns(growth=col("revenue").pct_change())
    )


@on("events")
def change_by_device(frame, a):
    return (
        frame.group_by("device", MONTH)
        .agg(users=a.n_unique(col("user_id")))
        .sort("device", "month")
        .with_columns(change=col("users").cast(pl.Int64).diff().over("device"))
    )


@on("events")
def average_dau(frame, a):
    return (
        frame.group_by("day")
        .agg(dau=a.n_unique(col("user_id")))
        .select(mean=col("dau").mean(), peak=col("dau").max())
    )


@on("survey")
def region_against_overall(frame, a):
    overall = frame.select(overall=a.mean(col("q1"), SCALE))
    return (
        frame.group_by("region")
        .agg(score=a.mean(col("q1"), SCALE))
        .join(overall, how="cross")
        .with_columns(difference=col("score") - col("overall"))
    )


@on("survey")
def below_poverty_line(frame, a):
    return (
        frame.with_columns(poor=col("income") < 0.6 * col("income").median())
        .group_by("region")
        .agg(a.mean(col("poor"), FLAG))
    )


# Users, cohorts, funnels and sessions


@on("events")
def events_per_user(frame, a):
    return frame.group_by("user_id").agg(n=pl.len()).group_by("n").agg(users=a.len()).sort("n")


@on("events")
def lifetime_value(frame, a):
    return (
        frame.filter(PURCHASE)
        .group_by("user_id")
        .agg(spent=col("amount").sum())
        .select(mean=a.mean(col("spent"), (0, 5000)), median=a.median(col("spent"), (0, 5000)))
    )


@on("events")
def repeat_buyers(frame, a):
    return (
        frame.filter(PURCHASE)
        .group_by("user_id")
        .len()
        .select(repeat_rate=a.mean(col("len") > 1, FLAG))
    )


@on("events")
def new_users_by_week(frame, a):
    return (
        frame.group_by("user_id")
        .agg(first=col("day").min())
        .group_by(col("first").dt.truncate("1w"))
        .agg(users=a.len())
        .sort("first")
    )


@on("events")
def cohort_retention(frame, a):
    return (
        frame.with_columns(first=col("day").min().over("user_id"))
        .group_by(
            cohort=col("first").dt.truncate("1mo"),
            week=(col("day") - col("first")).dt.total_days() // 7,
        )
        .agg(users=a.n_unique(col("user_id")))
        .sort("cohort", "week")
    )


@on("events")
def week_one_retention(frame, a):
    first = frame.group_by("user_id").agg(d0=col("day").min())
    return (
        frame.join(first, on="user_id")
        .with_columns(age=(col("day") - col("d0")).dt.total_days())
        .group_by("user_id")
        .agg(back=col("age").is_between(1, 7).any())
        .select(a.mean(col("back"), FLAG))
    )


@on("events")
def new_or_returning(frame, a):
    return (
        frame.with_columns(
            kind=pl.when(col("day") == col("day").min().over("user_id"))
            .then(pl.lit("new"))
            .otherwise(pl.lit("returning"))
        )
        .group_by(MONTH, "kind")
        .agg(users=a.n_unique(col("user_id")))
    )


@on("events")
def churned_users(frame, a):
    return (
        frame.group_by("user_id")
        .agg(last=col("day").max())
        .select(churned=a.sum(col("last") < date(2024, 3, 1), FLAG), users=a.len())
    )


@on("events")
def funnel(frame, a):
    steps = ["view", "cart", "purchase"]
    return (
        frame.group_by("user_id")
        .agg([(col("event_type") == s).any().alias(s) for s in steps])
        .select(
            viewed=a.sum(col("view"), FLAG),
            carted=a.sum(col("view") & col("cart"), FLAG),
            bought=a.sum(pl.all_horizontal(steps), FLAG),
        )
    )


@on("events")
def ordered_funnel(frame, a):
    return (
        frame.group_by("user_id")
        .agg(
            signup=col("ts").filter(col("event_type") == "signup").min(),
            bought=col("ts").filter(PURCHASE).max(),
        )
        .select(
            signed_up=a.count(col("signup")), converted=a.sum(col("bought") > col("signup"), FLAG)
        )
    )


@on("events")
def landing_pages(frame, a):
    return (
        frame.sort("ts")
        .group_by("user_id")
        .agg(col("page").first())
        .group_by("page")
        .agg(users=a.len())
    )


@on("events")
def last_device(frame, a):
    return (
        frame.group_by("user_id")
        .agg(col("device").sort_by("ts").last())
        .group_by("device")
        .agg(users=a.len())
    )


@on("events")
def latest_event(frame, a):
    return frame.sort("ts").unique("user_id", keep="last").group_by("event_type").agg(users=a.len())


@on("events")
def nth_purchase(frame, a):
    return (
        frame.filter(PURCHASE)
        .with_columns(nth=col("ts").rank("ordinal").over("user_id"))
        .filter(col("nth") <= 3)
        .group_by("nth")
        .agg(a.mean(col("amount"), AMOUNT))
    )


@on("events")
def transitions(frame, a):
    return (
        frame.sort("user_id", "ts")
        .with_columns(next=col("event_type").shift(-1).over("user_id"))
        .drop_nulls("next")
        .group_by("event_type", "next")
        .agg(a.len())
    )


@on("events")
def time_between_events(frame, a):
    return (
        frame.sort("ts")
        .with_columns(gap=col("ts").diff().over("user_id").dt.total_minutes())
        .select(a.mean(col("gap"), (0, 30_000)))
    )


@on("events")
def sessions(frame, a):
    new = (col("ts").diff() > timedelta(minutes=30)).fill_null(True)
    return (
        frame.sort("user_id", "ts")
        .with_columns(session=new.cum_sum().over("user_id"))
        .group_by("user_id", "session")
        .agg(n=pl.len())
        .select(
            sessions=a.len(), depth=a.mean(col("n"), (1, 50)), bounce=a.mean(col("n") == 1, FLAG)
        )
    )


@on("events")
def last_touch(frame, a):
    clicks = (
        frame.filter(col("event_type") == "click").select("user_id", "ts", source="page").sort("ts")
    )
    return (
        frame.filter(PURCHASE)
        .sort("ts")
        .join_asof(clicks, on="ts", by="user_id", check_sortedness=False)
        .group_by("source")
        .agg(a.sum(col("amount"), AMOUNT))
    )


@on("events")
def pages_of_buyers(frame, a):
    return frame.filter(PURCHASE.any().over("user_id")).group_by("page").agg(a.len())


@on("events")
def abandoned_carts(frame, a):
    return (
        frame.filter(col("event_type") == "cart")
        .join(frame.filter(PURCHASE), on="user_id", how="anti")
        .select(users=a.n_unique(col("user_id")))
    )


@on("events")
def spend_of_signups(frame, a):
    signups = frame.filter(col("event_type") == "signup").select("user_id").unique()
    return (
        frame.join(signups, on="user_id", how="semi")
        .group_by("device")
        .agg(a.sum(col("amount"), AMOUNT))
    )


@on("events")
def multi_device_users(frame, a):
    return (
        frame.group_by("user_id")
        .agg(devices=col("device").n_unique())
        .group_by("devices")
        .agg(users=a.len())
    )


@on("events")
def active_user_days(frame, a):
    return frame.unique(["user_id", "day"]).group_by(MONTH).agg(user_days=a.len())


@on("events")
def spend_segments(frame, a):
    return (
        frame.group_by("user_id")
        .agg(spent=col("amount").sum(), days=col("day").n_unique())
        .with_columns(
            segment=pl.when(col("spent") > 800)
            .then(pl.lit("high"))
            .when(col("spent") > 300)
            .then(pl.lit("mid"))
            .otherwise(pl.lit("low"))
        )
        .group_by("segment")
        .agg(users=a.len(), days=a.mean(col("days"), (0, 60)))
    )


@on("events")
def carry_country_forward(frame, a):
    return (
        frame.sort("ts")
        .with_columns(col("country").forward_fill().over("user_id"))
        .group_by("country")
        .agg(a.len())
    )


# Distributions


@on("survey")
def median_income(frame, a):
    return frame.group_by("region").agg(a.median(col("income"), INCOME))


@on("events")
def latency_percentiles(frame, a):
    return frame.group_by("device").agg(
        [a.quantile(col("seconds"), q / 100, SECONDS).alias(f"p{q}") for q in (50, 90, 95)]
    )


@on("survey")
def interquartile_range(frame, a):
    return frame.select(
        iqr=a.quantile(col("income"), 0.75, INCOME) - a.quantile(col("income"), 0.25, INCOME)
    )


@on("survey")
def income_quartiles(frame, a):
    return (
        frame.drop_nulls("income")
        .with_columns(quartile=col("income").qcut(4, labels=["1", "2", "3", "4"]))
        .group_by("quartile")
        .agg(a.mean(col("hours"), HOURS))
    )


@on("survey")
def correlation(frame, a):
    return frame.group_by("sex").agg(r=a.corr(col("hours"), col("income"), (HOURS, INCOME)))


@on("survey")
def age_bands(frame, a):
    return (
        frame.with_columns(
            band=col("age").cut([24, 44, 64], labels=["16-24", "25-44", "45-64", "65+"])
        )
        .group_by("band")
        .agg(n=a.len(), hours=a.mean(col("hours"), HOURS))
    )


@on("survey")
def age_pyramid(frame, a):
    return (
        frame.group_by((col("age") // 10 * 10).alias("decade"), "sex")
        .agg(a.len())
        .sort("decade", "sex")
    )


@on("events")
def amount_histogram(frame, a):
    return (
        frame.drop_nulls("amount")
        .group_by(bucket=((col("amount") / 50).floor() * 50).cast(pl.Int32))
        .agg(a.len())
        .sort("bucket")
    )


@on("survey")
def log_income(frame, a):
    return frame.filter(col("income") > 0).select(
        geometric_mean=a.mean(col("income").log(), (0, 13)).exp(),
        variance=a.var(col("income").log(), (0, 13)),
    )


# Dates, text and lists


@on("events")
def weekday_by_hour(frame, a):
    return frame.group_by(weekday=col("ts").dt.weekday(), hour=col("ts").dt.hour()).agg(a.len())


@on("events")
def month_labels(frame, a):
    return (
        frame.group_by(month=col("ts").dt.strftime("%Y-%m"))
        .agg(a.mean(col("seconds") / 60, (0, 60)))
        .sort("month")
    )


@on("events")
def local_hour(frame, a):
    return (
        frame.with_columns(
            col("ts").dt.replace_time_zone("UTC").dt.convert_time_zone("America/New_York")
        )
        .group_by(col("ts").dt.hour())
        .agg(a.len())
    )


@on("survey")
def hires_by_quarter(frame, a):
    return (
        frame.filter(col("hired").dt.year() >= 2020)
        .group_by(year=col("hired").dt.year(), quarter=col("hired").dt.quarter())
        .agg(hires=a.len())
        .sort("year", "quarter")
    )


@on("survey")
def tenure(frame, a):
    return (
        frame.with_columns(years=(pl.date(2024, 6, 30) - col("hired")).dt.total_days() / 365.25)
        .group_by("region")
        .agg(a.mean(col("years"), (0, 15)))
    )


@on("events")
def clean_pages(frame, a):
    return frame.group_by(
        col("page").str.strip_chars().str.to_lowercase().str.replace(r"\?.*", "")
    ).agg(a.len())


@on("events")
def site_sections(frame, a):
    return (
        frame.filter(~col("page").str.contains("checkout"))
        .group_by(section=col("page").str.split("/").list.get(1))
        .agg(a.mean(col("seconds"), SECONDS))
    )


@on("events")
def combined_label(frame, a):
    return frame.group_by(
        segment=pl.concat_str([col("country").fill_null("??"), col("device")], separator="-")
    ).agg(a.len())


@on("events")
def tag_counts(frame, a):
    return (
        frame.explode("tags")
        .drop_nulls("tags")
        .group_by("tags")
        .agg(n=a.len())
        .sort("n", "tags", descending=True)
    )


@on("events")
def promo_effect(frame, a):
    return frame.group_by(promo=col("tags").list.contains("promo")).agg(
        a.mean(col("amount"), AMOUNT), a.mean(col("tags").list.len(), (0, 5))
    )


# Lookups and stacked summaries


@on("events")
def revenue_by_continent(frame, a):
    return (
        frame.join(a.countries, on="country")
        .group_by("continent")
        .agg(revenue=a.sum(col("amount"), AMOUNT), users=a.n_unique(col("user_id")))
    )


@on("events")
def unknown_continent(frame, a):
    return (
        frame.join(a.countries, on="country", how="left")
        .group_by(col("continent").fill_null("Unknown"))
        .agg(a.len())
    )


@on("events")
def label_after_summary(frame, a):
    return frame.group_by("country").agg(n=a.len()).join(a.countries, on="country", how="left")


@on("survey")
def stacked_questions(frame, a):
    return pl.concat(
        [frame.select(question=pl.lit(q), score=a.mean(col(q), SCALE)) for q in ["q1", "q2", "q3"]]
    )


@on("events")
def with_total_row(frame, a):
    users = a.n_unique(col("user_id")).alias("users")
    return pl.concat(
        [frame.group_by("device").agg(users), frame.select(pl.lit("Total").alias("device"), users)]
    )


@on("events")
def stickiness(frame, a):
    daily = frame.group_by("day").agg(dau=a.n_unique(col("user_id")))
    monthly = frame.group_by(MONTH).agg(mau=a.n_unique(col("user_id")))
    return (
        daily.group_by(MONTH)
        .agg(col("dau").mean())
        .join(monthly, on="month")
        .select("month", stickiness=col("dau") / col("mau"))
    )
