"""100 SQL queries as analysts type them, written by a model that had not seen the library.

A value is the text, or a pair of a PostgreSQL or MySQL text and its DuckDB equivalent.
Never change a query to make it run.
"""

QUERIES = {
    # Headline figures
    "total_events": """
        SELECT COUNT(*) FROM events
    """,
    "kpis": """
        SELECT COUNT(*) AS events, COUNT(DISTINCT user_id) AS users, SUM(amount) AS
        revenue FROM events
    """,
    "daily_active_users": """
        SELECT day, COUNT(DISTINCT user_id) AS dau FROM events GROUP BY day ORDER BY
        day
    """,
    "monthly_revenue": """
        SELECT date_trunc('month', ts) AS month, ROUND(SUM(amount), 2) AS revenue
        FROM events WHERE event_type = 'purchase' GROUP BY 1 ORDER BY 1
    """,
    "weekly_users_by_device": """
        SELECT date_trunc('week', day) AS week, device, COUNT(DISTINCT user_id) AS
        wau FROM events GROUP BY ALL ORDER BY ALL
    """,
    "order_value_by_country": """
        SELECT country, COUNT(*) AS orders, AVG(amount) AS aov FROM events WHERE
        event_type = 'purchase' GROUP BY country HAVING COUNT(*) >= 5
    """,
    "revenue_per_user": """
        SELECT device, SUM(amount) / COUNT(DISTINCT user_id) AS arpu FROM events
        GROUP BY device
    """,
    "february_events": """
        SELECT event_type, COUNT(*) AS n FROM events WHERE day BETWEEN '2024-02-01'
        AND '2024-02-29' GROUP BY event_type
    """,
    "last_30_days": """
        SELECT COUNT(DISTINCT user_id) AS users FROM events WHERE ts >= DATE
        '2024-03-31' - INTERVAL 30 DAY
    """,
    "last_week_of_data": """
        SELECT COUNT(*) AS n FROM events WHERE day > (SELECT MAX(day) FROM events) -
        INTERVAL 7 DAY
    """,
    "amount_summary": """
        SELECT MIN(amount) AS lowest, AVG(amount) AS mean, MAX(amount) AS highest,
        STDDEV(amount) AS sd FROM events
    """,
    "missing_values": """
        SELECT COUNT(*) - COUNT(income) AS no_income, SUM(CASE WHEN region IS NULL
        THEN 1 ELSE 0 END) AS no_region, AVG(CAST(q2 IS NULL AS INTEGER)) AS
        q2_skipped FROM survey
    """,
    "distinct_pages": """
        SELECT country, COUNT(DISTINCT page) AS pages FROM events GROUP BY country
    """,
    # Rates and cross-tabs
    "conversion_rate": """
        SELECT device, 100.0 * COUNT(DISTINCT CASE WHEN event_type = 'purchase' THEN
        user_id END) / COUNT(DISTINCT user_id) AS conversion FROM events GROUP BY
        device
    """,
    "click_through": """
        SELECT page, COUNT(*) FILTER (WHERE event_type = 'click') * 1.0 /
        NULLIF(COUNT(*) FILTER (WHERE event_type = 'view'), 0) AS ctr FROM events
        GROUP BY page
    """,
    "unemployment_rate": """
        SELECT region, SUM(CASE WHEN status = 2 THEN weight ELSE 0 END) / SUM(CASE
        WHEN status IN (1, 2) THEN weight ELSE 0 END) AS rate FROM survey WHERE age
        BETWEEN 16 AND 64 GROUP BY region
    """,
    "population_by_sex_region": """
        SELECT region, sex, COUNT(*) AS n, ROUND(SUM(weight), 1) AS population FROM
        survey GROUP BY region, sex ORDER BY region, sex
    """,
    "weighted_income": """
        SELECT sex, SUM(income * weight) / SUM(weight) AS mean_income FROM survey
        WHERE income IS NOT NULL GROUP BY sex
    """,
    "pay_gap": """
        SELECT region, 1 - AVG(CASE WHEN sex = 'F' THEN income END) / AVG(CASE WHEN
        sex = 'M' THEN income END) AS gap FROM survey WHERE status = 1 GROUP BY
        region
    """,
    "hourly_wage": """
        SELECT sex, AVG(income / (hours * 52)) AS wage FROM survey WHERE hours > 0
        GROUP BY sex
    """,
    "favourable_answers": """
        SELECT region, AVG(CASE WHEN q1 >= 4 THEN 1.0 ELSE 0.0 END) AS favourable,
        AVG((q1 + q2 + q3) / 3.0) AS engagement FROM survey GROUP BY region
    """,
    "net_score": """
        SELECT 100.0 * (count_if(q1 = 5) - count_if(q1 <= 3)) / COUNT(*) AS net FROM
        survey
    """,
    "confidence_interval": """
        SELECT region, AVG(hours) AS mean, 1.96 * STDDEV_SAMP(hours) /
        SQRT(COUNT(hours)) AS margin FROM survey GROUP BY region
    """,
    "status_labels": """
        SELECT CASE status WHEN 1 THEN 'Employed' WHEN 2 THEN 'Unemployed' ELSE
        'Inactive' END AS label, COUNT(*) AS n FROM survey GROUP BY label
    """,
    "suppress_small_cells": """
        SELECT region, status, CASE WHEN COUNT(*) < 10 THEN NULL ELSE AVG(income)
        END AS income FROM survey GROUP BY region, status
    """,
    "rollup_totals": """
        SELECT COALESCE(region, 'All') AS area, sex, COUNT(*) AS n FROM survey WHERE
        region IS NOT NULL GROUP BY ROLLUP (region, sex)
    """,
    "grouping_sets": """
        SELECT device, event_type, GROUPING(device, event_type) AS level,
        SUM(amount) AS total FROM events GROUP BY GROUPING SETS ((device),
        (event_type), ())
    """,
    "pivot_by_case": """
        SELECT country, SUM(CASE WHEN device = 'desktop' THEN amount ELSE 0 END) AS
        desktop, SUM(CASE WHEN device = 'mobile' THEN amount ELSE 0 END) AS mobile,
        SUM(CASE WHEN device = 'tablet' THEN amount ELSE 0 END) AS tablet FROM
        events GROUP BY country
    """,
    "pivot_statement": """
        PIVOT survey ON sex IN ('F', 'M') USING AVG(hours) GROUP BY region
    """,
    # Shares, ranks and windows over summaries
    "share_of_total": """
        SELECT device, COUNT(*) AS n, 100.0 * COUNT(*) / SUM(COUNT(*)) OVER () AS
        pct FROM events GROUP BY device
    """,
    "row_percentages": """
        SELECT region, q1, COUNT(*) * 1.0 / SUM(COUNT(*)) OVER (PARTITION BY region)
        AS share FROM survey GROUP BY region, q1 ORDER BY region, q1
    """,
    "share_by_subquery": """
        SELECT country, SUM(amount) / (SELECT SUM(amount) FROM events) AS share FROM
        events GROUP BY country
    """,
    "top_pages": """
        SELECT page, COUNT(*) AS views FROM events WHERE event_type = 'view' GROUP
        BY page ORDER BY views DESC, page LIMIT 5
    """,
    "top_pages_per_device": """
        SELECT device, page, COUNT(*) AS n FROM events GROUP BY device, page QUALIFY
        ROW_NUMBER() OVER (PARTITION BY device ORDER BY COUNT(*) DESC, page) <= 2
    """,
    "rank_regions": """
        SELECT region, AVG(income) AS income, RANK() OVER (ORDER BY AVG(income)
        DESC) AS position FROM survey GROUP BY region ORDER BY position
    """,
    "top_spenders": """
        SELECT user_id, SUM(amount) AS spent FROM events GROUP BY user_id ORDER BY
        spent DESC NULLS LAST, user_id LIMIT 10
    """,
    "running_revenue": """
        WITH daily AS (SELECT day, SUM(amount) AS revenue FROM events WHERE amount
        IS NOT NULL GROUP BY day) SELECT day, SUM(revenue) OVER (ORDER BY day) AS
        to_date FROM daily ORDER BY day
    """,
    "moving_average": """
        SELECT day, AVG(COUNT(*)) OVER (ORDER BY day ROWS BETWEEN 6 PRECEDING AND
        CURRENT ROW) AS ma7 FROM events GROUP BY day ORDER BY day
    """,
    "monthly_growth": """
        WITH m AS (SELECT date_trunc('month', day) AS month, SUM(amount) AS revenue
        FROM events GROUP BY 1) SELECT month, revenue / LAG(revenue) OVER (ORDER BY
        month) - 1 AS growth FROM m ORDER BY month
    """,
    "average_dau": """
        SELECT AVG(dau) AS mean_dau, MAX(dau) AS peak FROM (SELECT day,
        COUNT(DISTINCT user_id) AS dau FROM events GROUP BY day) t
    """,
    "stickiness": """
        WITH d AS (SELECT day, COUNT(DISTINCT user_id) AS dau FROM events GROUP BY
        day), m AS (SELECT date_trunc('month', day) AS month, COUNT(DISTINCT
        user_id) AS mau FROM events GROUP BY 1) SELECT m.month, AVG(d.dau) / m.mau
        AS stickiness FROM d JOIN m ON date_trunc('month', d.day) = m.month GROUP BY
        m.month, m.mau
    """,
    "region_against_overall": """
        WITH r AS (SELECT region, AVG(q1) AS score FROM survey GROUP BY region), o
        AS (SELECT AVG(q1) AS score FROM survey) SELECT r.region, r.score - o.score
        AS difference FROM r CROSS JOIN o
    """,
    "above_average_earners": """
        SELECT sex, COUNT(*) AS n FROM survey WHERE income > (SELECT AVG(income)
        FROM survey) GROUP BY sex
    """,
    # Users, cohorts, funnels and sessions
    "events_per_user": """
        SELECT n, COUNT(*) AS users FROM (SELECT user_id, COUNT(*) AS n FROM events
        GROUP BY user_id) t GROUP BY n ORDER BY n
    """,
    "lifetime_value": """
        WITH u AS (SELECT user_id, SUM(amount) AS spent FROM events WHERE event_type
        = 'purchase' GROUP BY user_id) SELECT AVG(spent) AS mean, MEDIAN(spent) AS
        median FROM u
    """,
    "repeat_buyers": """
        SELECT COUNT(*) AS buyers FROM (SELECT user_id FROM events WHERE event_type
        = 'purchase' GROUP BY user_id HAVING COUNT(*) > 1) t
    """,
    "new_users_by_week": """
        WITH f AS (SELECT user_id, MIN(day) AS first_day FROM events GROUP BY
        user_id) SELECT date_trunc('week', first_day) AS week, COUNT(*) AS new_users
        FROM f GROUP BY 1 ORDER BY 1
    """,
    "cohort_retention": """
        WITH c AS (SELECT user_id, date_trunc('month', MIN(day)) AS cohort FROM
        events GROUP BY user_id) SELECT c.cohort, date_diff('month', c.cohort,
        e.day) AS months, COUNT(DISTINCT e.user_id) AS users FROM events e JOIN c ON
        c.user_id = e.user_id GROUP BY 1, 2 ORDER BY 1, 2
    """,
    "next_day_retention": """
        WITH f AS (SELECT user_id, MIN(day) AS d0 FROM events GROUP BY user_id)
        SELECT COUNT(DISTINCT e.user_id) * 1.0 / COUNT(DISTINCT f.user_id) AS d1
        FROM f LEFT JOIN events e ON e.user_id = f.user_id AND e.day = f.d0 + 1
    """,
    "new_or_returning": """
        SELECT date_trunc('month', day) AS month, CASE WHEN day = first_day THEN
        'new' ELSE 'returning' END AS kind, COUNT(DISTINCT user_id) AS users FROM
        (SELECT *, MIN(day) OVER (PARTITION BY user_id) AS first_day FROM events) t
        GROUP BY 1, 2
    """,
    "churned_users": """
        SELECT COUNT(*) AS churned FROM (SELECT user_id FROM events WHERE month(day)
        = 1 EXCEPT SELECT user_id FROM events WHERE month(day) = 2) t
    """,
    "funnel": """
        WITH u AS (SELECT user_id, MAX(CASE WHEN event_type = 'view' THEN 1 ELSE 0
        END) AS viewed, MAX(CASE WHEN event_type = 'cart' THEN 1 ELSE 0 END) AS
        carted, MAX(CASE WHEN event_type = 'purchase' THEN 1 ELSE 0 END) AS bought
        FROM events GROUP BY user_id) SELECT SUM(viewed) AS step1, SUM(viewed *
        carted) AS step2, SUM(viewed * carted * bought) AS step3 FROM u
    """,
    "bought_within_a_week": """
        SELECT COUNT(DISTINCT s.user_id) AS users FROM events s JOIN events p ON
        p.user_id = s.user_id AND p.ts > s.ts AND p.ts <= s.ts + INTERVAL 7 DAY
        WHERE s.event_type = 'signup' AND p.event_type = 'purchase'
    """,
    "landing_pages": """
        WITH r AS (SELECT page, ROW_NUMBER() OVER (PARTITION BY user_id ORDER BY ts)
        AS rn FROM events) SELECT page, COUNT(*) AS users FROM r WHERE rn = 1 GROUP
        BY page
    """,
    "last_device": """
        SELECT device, COUNT(*) AS users FROM (SELECT user_id, arg_max(device, ts)
        AS device FROM events GROUP BY user_id) t GROUP BY device
    """,
    "transitions": """
        SELECT event_type, next_type, COUNT(*) AS n FROM (SELECT event_type,
        LEAD(event_type) OVER (PARTITION BY user_id ORDER BY ts) AS next_type FROM
        events) t WHERE next_type IS NOT NULL GROUP BY 1, 2
    """,
    "time_between_events": """
        SELECT AVG(date_diff('minute', previous, ts)) AS minutes FROM (SELECT ts,
        LAG(ts) OVER (PARTITION BY user_id ORDER BY ts) AS previous FROM events) t
    """,
    "sessions": """
        WITH g AS (SELECT user_id, ts, CASE WHEN ts - LAG(ts) OVER (PARTITION BY
        user_id ORDER BY ts) <= INTERVAL 30 MINUTE THEN 0 ELSE 1 END AS is_new FROM
        events), s AS (SELECT user_id, SUM(is_new) OVER (PARTITION BY user_id ORDER
        BY ts) AS session FROM g), t AS (SELECT user_id, session, COUNT(*) AS n FROM
        s GROUP BY 1, 2) SELECT COUNT(*) AS sessions, AVG(n) AS depth, AVG(CASE WHEN
        n = 1 THEN 1 ELSE 0 END) AS bounce_rate FROM t
    """,
    "days_to_purchase": """
        WITH u AS (SELECT user_id, MIN(day) AS seen, MIN(day) FILTER (WHERE
        event_type = 'purchase') AS bought FROM events GROUP BY user_id) SELECT
        AVG(bought - seen) AS days FROM u WHERE bought IS NOT NULL
    """,
    "pages_of_buyers": """
        SELECT page, COUNT(*) AS n FROM events WHERE user_id IN (SELECT user_id FROM
        events WHERE event_type = 'purchase') GROUP BY page
    """,
    "abandoned_carts": """
        SELECT COUNT(DISTINCT user_id) AS users FROM events c WHERE event_type =
        'cart' AND NOT EXISTS (SELECT 1 FROM events p WHERE p.user_id = c.user_id
        AND p.event_type = 'purchase' AND p.ts > c.ts)
    """,
    "multi_device_users": """
        SELECT devices, COUNT(*) AS users FROM (SELECT user_id, COUNT(DISTINCT
        device) AS devices FROM events GROUP BY user_id) t GROUP BY devices
    """,
    "active_user_days": """
        SELECT COUNT(*) AS user_days FROM (SELECT DISTINCT user_id, day FROM events)
        t
    """,
    # Distributions
    "median_income": """
        SELECT region, MEDIAN(income) AS median FROM survey GROUP BY region
    """,
    "latency_percentiles": """
        SELECT device, quantile_cont(seconds, 0.5) AS p50, quantile_cont(seconds,
        0.9) AS p90 FROM events GROUP BY device
    """,
    "income_quintiles": """
        SELECT quintile, AVG(income) AS income FROM (SELECT income, NTILE(5) OVER
        (ORDER BY income) AS quintile FROM survey WHERE income IS NOT NULL) t GROUP
        BY quintile ORDER BY quintile
    """,
    "correlation": """
        SELECT sex, CORR(hours, income) AS r FROM survey GROUP BY sex
    """,
    "regression": """
        SELECT REGR_SLOPE(income, age) AS slope, REGR_INTERCEPT(income, age) AS
        intercept FROM survey
    """,
    "age_bands": """
        SELECT CASE WHEN age < 25 THEN '16-24' WHEN age < 45 THEN '25-44' WHEN age <
        65 THEN '45-64' ELSE '65+' END AS band, COUNT(*) AS n, AVG(hours) AS hours
        FROM survey GROUP BY 1 ORDER BY 1
    """,
    "amount_histogram": """
        SELECT FLOOR(amount / 50) * 50 AS bucket, COUNT(*) AS n FROM events WHERE
        amount IS NOT NULL GROUP BY bucket ORDER BY bucket
    """,
    "geometric_mean": """
        SELECT EXP(AVG(LN(income))) AS geometric_mean FROM survey WHERE income > 0
    """,
    "commonest_answer": """
        SELECT sex, MODE(status) AS status FROM survey GROUP BY sex
    """,
    "big_spenders_share": """
        WITH u AS (SELECT user_id, SUM(amount) AS spent FROM events GROUP BY
        user_id) SELECT SUM(spent) FILTER (WHERE spent >= 1000) / SUM(spent) AS
        share FROM u
    """,
    # Dates, text and lists
    "weekday_by_hour": """
        SELECT dayname(ts) AS weekday, EXTRACT(HOUR FROM ts) AS hour, COUNT(*) AS n
        FROM events GROUP BY 1, 2
    """,
    "hires_by_quarter": """
        SELECT year(hired) AS y, quarter(hired) AS q, COUNT(*) AS hires FROM survey
        WHERE hired >= DATE '2020-01-01' GROUP BY y, q ORDER BY y, q
    """,
    "tenure": """
        SELECT region, AVG(date_diff('day', hired, DATE '2024-06-30') / 365.25) AS
        years FROM survey GROUP BY region
    """,
    "clean_pages": """
        SELECT LOWER(TRIM(split_part(page, '?', 1))) AS path, COUNT(*) AS n FROM
        events GROUP BY 1
    """,
    "site_sections": """
        SELECT regexp_extract(page, '^/([a-z]+)', 1) AS section, AVG(seconds) / 60
        AS minutes FROM events WHERE page NOT LIKE '%checkout%' GROUP BY section
    """,
    "tag_counts": """
        SELECT tag, COUNT(*) AS n FROM events, UNNEST(tags) AS t(tag) GROUP BY tag
        ORDER BY n DESC, tag
    """,
    "promo_effect": """
        SELECT list_contains(tags, 'promo') AS promo, AVG(amount) AS amount,
        AVG(len(tags)) AS tags FROM events GROUP BY 1
    """,
    # Lookups and stacked summaries
    "revenue_by_continent": """
        SELECT c.continent, SUM(e.amount) AS revenue, COUNT(DISTINCT e.user_id) AS
        users FROM events e JOIN countries c ON e.country = c.country GROUP BY
        c.continent
    """,
    "unknown_continent": """
        SELECT COALESCE(continent, 'Unknown') AS continent, COUNT(*) AS n FROM
        events LEFT JOIN countries USING (country) GROUP BY 1
    """,
    "every_country": """
        SELECT c.country, COUNT(e.user_id) AS n FROM countries c LEFT JOIN events e
        ON e.country = c.country GROUP BY c.country ORDER BY c.country
    """,
    "stacked_questions": """
        SELECT 'q1' AS question, AVG(q1) AS score FROM survey UNION ALL SELECT 'q2',
        AVG(q2) FROM survey UNION ALL SELECT 'q3', AVG(q3) FROM survey
    """,
    "with_total_row": """
        SELECT device, COUNT(DISTINCT user_id) AS users FROM events GROUP BY device
        UNION ALL SELECT 'Total', COUNT(DISTINCT user_id) FROM events ORDER BY users
        DESC, device
    """,
    # PostgreSQL and MySQL spellings, each with its DuckDB equivalent
    "pg_to_char": (
        """
            SELECT to_char(ts, 'YYYY-MM') AS month, COUNT(*) AS n FROM events GROUP BY 1
            ORDER BY 1
        """,
        """
            SELECT strftime(ts, '%Y-%m') AS month, COUNT(*) AS n FROM events GROUP BY 1
            ORDER BY 1
        """,
    ),
    "pg_casts": (
        """
            SELECT ts::date AS d, ROUND(AVG(seconds)::numeric, 2) AS seconds FROM events
            WHERE page ILIKE '%pricing%' GROUP BY 1
        """,
        """
            SELECT ts::date AS d, ROUND(AVG(seconds), 2) AS seconds FROM events WHERE
            page ILIKE '%pricing%' GROUP BY 1
        """,
    ),
    "pg_percentile": (
        """
            SELECT sex, percentile_cont(0.75) WITHIN GROUP (ORDER BY income) AS p75 FROM
            survey GROUP BY sex
        """,
        """
            SELECT sex, quantile_cont(income, 0.75) AS p75 FROM survey GROUP BY sex
        """,
    ),
    "pg_distinct_on": (
        """
            SELECT event_type, COUNT(*) AS users FROM (SELECT DISTINCT ON (user_id)
            user_id, event_type FROM events ORDER BY user_id, ts DESC) t GROUP BY
            event_type
        """,
        """
            SELECT event_type, COUNT(*) AS users FROM (SELECT arg_max(event_type, ts) AS
            event_type FROM events GROUP BY user_id) t GROUP BY event_type
        """,
    ),
    "pg_epoch": (
        """
            SELECT AVG(EXTRACT(EPOCH FROM last_ts - first_ts) / 3600) AS hours FROM
            (SELECT user_id, MIN(ts) AS first_ts, MAX(ts) AS last_ts FROM events GROUP
            BY user_id) t
        """,
        """
            SELECT AVG(epoch(last_ts - first_ts) / 3600) AS hours FROM (SELECT user_id,
            MIN(ts) AS first_ts, MAX(ts) AS last_ts FROM events GROUP BY user_id) t
        """,
    ),
    "pg_width_bucket": (
        """
            SELECT width_bucket(hours, 0, 80, 8) AS bucket, COUNT(*) AS n FROM survey
            WHERE hours IS NOT NULL GROUP BY 1 ORDER BY 1
        """,
        """
            SELECT hours // 10 + 1 AS bucket, COUNT(*) AS n FROM survey WHERE hours IS
            NOT NULL GROUP BY 1 ORDER BY 1
        """,
    ),
    "pg_any_tag": (
        """
            SELECT device, COUNT(*) AS n FROM events WHERE 'email' = ANY(tags) GROUP BY
            device
        """,
        """
            SELECT device, COUNT(*) AS n FROM events WHERE list_contains(tags, 'email')
            GROUP BY device
        """,
    ),
    "pg_age": (
        """
            SELECT date_part('year', age(DATE '2024-06-30', hired)) AS years, AVG(q1) AS
            score FROM survey GROUP BY 1
        """,
        """
            SELECT date_sub('year', hired, DATE '2024-06-30') AS years, AVG(q1) AS score
            FROM survey GROUP BY 1
        """,
    ),
    "pg_calendar": (
        """
            SELECT d::date AS day, COUNT(e.user_id) AS n FROM
            generate_series('2024-01-01'::date, '2024-01-31'::date, '1 day') AS d LEFT
            JOIN events e ON e.day = d::date GROUP BY 1 ORDER BY 1
        """,
        """
            SELECT d::date AS day, COUNT(e.user_id) AS n FROM generate_series(DATE
            '2024-01-01', DATE '2024-01-31', INTERVAL 1 DAY) AS t(d) LEFT JOIN events e
            ON e.day = d::date GROUP BY 1 ORDER BY 1
        """,
    ),
    "mysql_date_format": (
        """
            SELECT DATE_FORMAT(ts, '%Y-%m') AS `month`, SUM(IFNULL(amount, 0)) AS
            revenue FROM `events` GROUP BY `month`
        """,
        """
            SELECT strftime(ts, '%Y-%m') AS month, SUM(IFNULL(amount, 0)) AS revenue
            FROM events GROUP BY 1
        """,
    ),
    "mysql_sum_condition": (
        """
            SELECT region, SUM(status = 1) / COUNT(*) AS employed, AVG(IF(hours >= 35,
            1, 0)) AS full_time FROM survey GROUP BY region
        """,
        """
            SELECT region, count_if(status = 1) / COUNT(*) AS employed, AVG(IF(hours >=
            35, 1, 0)) AS full_time FROM survey GROUP BY region
        """,
    ),
    "mysql_datediff": (
        """
            SELECT AVG(DATEDIFF('2024-04-30', last_day)) AS recency FROM (SELECT
            user_id, MAX(day) AS last_day FROM events GROUP BY user_id) t
        """,
        """
            SELECT AVG(DATE '2024-04-30' - last_day) AS recency FROM (SELECT user_id,
            MAX(day) AS last_day FROM events GROUP BY user_id) t
        """,
    ),
    "mysql_timestampdiff": (
        """
            SELECT sex, AVG(TIMESTAMPDIFF(MONTH, hired, '2024-06-30')) AS months FROM
            survey GROUP BY sex
        """,
        """
            SELECT sex, AVG(date_part('year', age(DATE '2024-06-30', hired)) * 12 +
            date_part('month', age(DATE '2024-06-30', hired))) AS months FROM survey
            GROUP BY sex
        """,
    ),
    "mysql_with_rollup": (
        """
            SELECT device, COUNT(*) AS n FROM events WHERE ts >= DATE_SUB('2024-03-31',
            INTERVAL 2 MONTH) GROUP BY device WITH ROLLUP
        """,
        """
            SELECT device, COUNT(*) AS n FROM events WHERE ts >= DATE '2024-03-31' -
            INTERVAL 2 MONTH GROUP BY ROLLUP (device)
        """,
    ),
    "mysql_substring_index": (
        """
            SELECT SUBSTRING_INDEX(page, '?', 1) AS path, COUNT(*) AS n FROM events
            WHERE DAYOFWEEK(ts) IN (1, 7) AND page IS NOT NULL GROUP BY path ORDER BY n
            DESC, path LIMIT 0, 3
        """,
        """
            SELECT split_part(page, '?', 1) AS path, COUNT(*) AS n FROM events WHERE
            dayofweek(ts) IN (0, 6) AND page IS NOT NULL GROUP BY path ORDER BY n DESC,
            path LIMIT 3
        """,
    ),
}
