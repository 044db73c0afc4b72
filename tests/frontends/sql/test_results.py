"""SQL of released values gives DuckDB's answer where there is no noise, under one budget."""

import datetime as dt
from functools import cache

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import reticent as dp

RANDOM = np.random.default_rng(3)
SALES = pl.DataFrame(
    {
        "shop": RANDOM.choice(["a", "b", "c", None], 300).tolist(),
        "day": [dt.date(2024, 1, int(x)) for x in RANDOM.choice([1, 2, 3, 6, 7, 12, 13], 300)],
        "price": RANDOM.integers(0, 9, 300),
    }
)
SHOPS = pl.DataFrame({"shop": ["a", "b", "z"], "staff": [2, 5, 1]})
DAILY = "WITH d AS (SELECT shop, day, COUNT(*) AS n FROM sales GROUP BY ALL) "
BY_SHOP = "(SELECT shop, COUNT(*) AS n FROM sales GROUP BY shop)"
WINDOWS = [
    "SUM(n) OVER ()",
    "100 * n / SUM(n) OVER (PARTITION BY shop)",
    "SUM(n) OVER (ORDER BY day)",
    "AVG(n) OVER (w ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING)",
    "SUM(n) OVER (w ROWS BETWEEN 3 PRECEDING AND 2 PRECEDING)",
    "SUM(n) OVER (w ROWS 1 PRECEDING)",
    "MAX(n) OVER (w ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)",
    "SUM(n) OVER (w RANGE BETWEEN INTERVAL 4 DAY PRECEDING AND CURRENT ROW)",
    "COUNT(*) OVER (ORDER BY n DESC RANGE BETWEEN 1 PRECEDING AND 2 FOLLOWING)",
    "SUM(n) FILTER (WHERE n > 10) OVER w",
    "FIRST(shop) OVER (ORDER BY shop NULLS FIRST), LAST(shop) OVER (ORDER BY shop)",
    "STDDEV(n) OVER w, MEDIAN(n) OVER w, COUNT(DISTINCT n) OVER (), MIN(shop) OVER ()",
    "ROW_NUMBER() OVER w, RANK() OVER (ORDER BY n)",
    "DENSE_RANK() OVER (PARTITION BY shop ORDER BY n)",
    "PERCENT_RANK() OVER (ORDER BY n), CUME_DIST() OVER (ORDER BY shop NULLS FIRST)",
    "NTILE(3) OVER w, NTILE(10) OVER w",
    "n - LAG(n) OVER w, LEAD(n, 2, -1) OVER w, LAG(day) OVER w",
    "FIRST_VALUE(n) OVER w, LAST_VALUE(n) OVER w, NTH_VALUE(n, 3) OVER w",
]
QUERIES = [
    *(
        f"{DAILY} SELECT shop, day, {each} FROM d WINDOW w AS (PARTITION BY shop ORDER BY day)"
        for each in WINDOWS
    ),
    "SELECT day, SUM(COUNT(*)) OVER w FROM sales GROUP BY day WINDOW w AS (ORDER BY COUNT(*), day)",
    "SELECT day, SUM(COUNT(*)) OVER () FROM sales GROUP BY ALL HAVING COUNT(*) > 40",
    "SELECT day, RANK() OVER (ORDER BY COUNT(*)) AS r FROM sales GROUP BY day QUALIFY r < 3",
    "SELECT DISTINCT shop, SUM(COUNT(*)) OVER (PARTITION BY shop) FROM sales GROUP BY shop, day",
    "SELECT shop, COUNT(*) / (SELECT COUNT(*) FROM sales) FROM sales GROUP BY shop",
    "SELECT (SELECT COUNT(*) FROM sales WHERE price > 3) - (SELECT COUNT(*) FROM sales)",
    DAILY + "SELECT shop, AVG(n), SUM(n), COUNT(*), ARG_MIN(n, day) FROM d GROUP BY 1",
    DAILY + "SELECT SUM(n), MAX(n), COUNT(n) FROM d WHERE n > 1000",
    DAILY + "SELECT FIRST(shop) FILTER (WHERE shop = 'b'), LAST(n) FILTER (WHERE n < 0) FROM d",
    DAILY + "SELECT QUANTILE_CONT(n, 0.3), QUANTILE_DISC(n, 0.3), BOOL_OR(n > 12) FROM d",
    DAILY + "SELECT * FROM d WHERE n > (SELECT AVG(n) FROM d)",
    DAILY
    + "SELECT a.day, a.shop, a.n - b.n FROM d a JOIN d b ON a.day = b.day + 1 AND a.shop = b.shop",
    DAILY + f"SELECT shop, d.n / t.n FROM d LEFT JOIN {BY_SHOP} t USING (shop)",
    f"SELECT t.shop, s.shop AS s, n / staff FROM {BY_SHOP} t FULL JOIN shops s ON t.shop = s.shop",
    f"SELECT s.shop, COALESCE(m, 0) FROM shops s LEFT JOIN {BY_SHOP} t(x, m) ON x = shop AND m > 0",
    f"SELECT a.shop, b.shop AS b FROM {BY_SHOP} a, {BY_SHOP} b WHERE a.n > b.n",
    f"SELECT SUM(n) FROM (SELECT * FROM {BY_SHOP} ORDER BY n DESC LIMIT 2)",
    f"{BY_SHOP} UNION ALL SELECT 'all', COUNT(*) FROM sales UNION ALL SELECT 'none', 0.5",
    "SELECT COUNT(*) FROM sales UNION SELECT COUNT(*) FROM sales WHERE price >= 0",
    "WITH r AS (SELECT * FROM sales WHERE price > 4) SELECT SUM(n) FROM "
    "(SELECT COUNT(*) n FROM r UNION ALL SELECT COUNT(*) FROM sales)",
]
ORDERED = [
    "SELECT COUNT(*) AS n, shop FROM sales GROUP BY ALL ORDER BY ALL DESC",
    f"{BY_SHOP} UNION ALL SELECT 'all', COUNT(*) FROM sales ORDER BY n DESC LIMIT 3 OFFSET 1",
]


def context(loss, **options):
    return dp.Context.compositor({"sales": SALES}, dp.unit_of(contributions=1), loss, **options)


@cache
def exact():
    return context(dp.testing.unlimited()), duckdb.connect(config={"threads": 1})


@pytest.mark.parametrize("text", QUERIES + ORDERED)
def test_it_gives_duckdbs_answer(text):
    ours, database = exact()
    database.register("sales", SALES).register("shops", SHOPS)
    frames = ours.sql(text, tables={"shops": SHOPS}).release().collect(), database.sql(text).pl()
    found, expected = (
        pl.DataFrame(
            {str(at): x.cast(float) if x.dtype.is_numeric() else x for at, x in enumerate(f)}
        )
        for f in frames
    )
    assert_frame_equal(found, expected, check_row_order=text in ORDERED)


STACK = (
    "SELECT shop, COUNT(*) AS n FROM sales GROUP BY shop UNION ALL "
    "SELECT 'all', COUNT(*) FROM sales"
)


def test_several_aggregates_share_one_budget_and_a_repeat_is_free(tmp_path):
    opened = context(dp.loss_of(epsilon=3, delta=1e-6), ledger=tmp_path / "l.db", dataset="sales")
    query = opened.sql(STACK, epsilon=2, delta=1e-7)
    summary = query.summarize()
    assert summary.select("part", "scale").rows() == [(1, 1), (2, 1)]
    assert query.cost() == dp.loss_of(epsilon=2, delta=1e-7)
    first = query.release()
    assert first.cost == opened.current_privacy_loss() == dp.loss_of(epsilon=2, delta=1e-7)
    assert first.intervals().columns == ["shop", "n", "n_low", "n_high"]
    assert_frame_equal(query.release().collect(), first.collect())
    assert opened.current_privacy_loss() == first.cost
    assert any("chosen privately" in note for note in first.notes)


def test_several_aggregates_are_charged_together_or_not_at_all():
    opened = context(dp.loss_of(epsilon=1.5, delta=1e-6))
    with pytest.raises(dp.BudgetExceededError):
        opened.sql(STACK, epsilon=2, delta=1e-7).release()
    assert opened.current_privacy_loss().epsilon == 0


@pytest.mark.parametrize("consistent", [True, False])
def test_several_aggregates_go_in_a_batch(consistent):
    opened = context(dp.loss_of(epsilon=3, delta=1e-6))
    queries = {"a": opened.sql(STACK), "b": opened.sql("SELECT COUNT(*) FROM sales")}
    batch = opened.batch(queries, epsilon=3, delta=1e-6, consistent=consistent)
    assert set(batch.summarize(0.05)["query"]) == {"a", "b"}
    assert batch.release()["a"].collect()["shop"][-1] == "all"
    assert opened.current_privacy_loss().epsilon == 3


def test_a_table_is_measured_once_however_often_it_is_read_and_not_if_it_is_unread():
    text = (
        "WITH a AS (SELECT COUNT(*) AS n FROM sales), b AS (SELECT SUM(price, 0, 9) FROM sales) "
        "SELECT x.n - y.n AS none FROM a x, a y"
    )
    query = context(dp.loss_of(epsilon=1)).sql(text, epsilon=1)
    assert query.summarize()["scale"].to_list() == [1]
    assert query.release().intervals().rows() == [(0, 0, 0)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("SELECT COUNT(*) FROM sales WHERE price > (SELECT AVG(price, 0, 9) FROM sales)", "first"),
        (f"SELECT COUNT(*) FROM sales JOIN {BY_SHOP} USING (shop)", "first"),
        ("SELECT COUNT(*) FROM (SELECT DISTINCT shop FROM sales)", "each person's own rows"),
        (f"{BY_SHOP} UNION ALL SELECT shop, price FROM sales", "returns rows"),
        (f"{BY_SHOP} UNION ALL SELECT COUNT(*) FROM sales", "number of columns"),
        (f"{BY_SHOP} EXCEPT {BY_SHOP}", "UNION ALL"),
        (f"SELECT AVG(n, 0, 9) FROM {BY_SHOP}", "need no bounds"),
        (f"SELECT * FROM {BY_SHOP} WHERE RANK() OVER (ORDER BY n) = 1", "QUALIFY"),
        ("SELECT shop, SUM(price) OVER () FROM sales GROUP BY shop", "a value for each row"),
        (f"SELECT {BY_SHOP}", "one column"),
    ],
)
def test_a_refusal_says_what_to_write(text, words):
    with pytest.raises(dp.ReticentError, match=words):
        exact()[0].sql(text)


def test_two_parts_that_get_one_stored_answer_do_not_average_out_its_noise(tmp_path):
    opened = context(dp.loss_of(epsilon=1), ledger=tmp_path / "l.db", dataset="sales")
    part = "(SELECT COUNT_SIGNED(*) AS n FROM sales)"
    text = f"SELECT a.n, b.n AS again, (a.n + b.n) / 2 AS m FROM {part} a, {part} b"
    found = opened.sql(text, epsilon=0.1).release().intervals().row(0, named=True)
    assert found["n"] == found["again"]
    assert found["m_high"] - found["m_low"] >= found["n_high"] - found["n_low"] - 1
