"""Queries in SQL."""

from released.program.cases import add
from released.program.tables import WARDS


def add_selects(dataset, selects):
    def run(office, text):
        context = getattr(office, dataset)
        return context.sql(text, epsilon=2, delta=1e-6, tables={"wards": WARDS}).release()

    for name, text in selects.items():
        add(f"sql: {name}", lambda office, text=text: run(office, text))


def counting(*expressions):
    return f"SELECT {', '.join(f'COUNT({each})' for each in expressions)} FROM typed"


add_selects(
    "rows",
    {
        "counts": "SELECT COUNT(*), COUNT(x), COUNT(DISTINCT ward) FROM rows WHERE x > 0",
        "moments": "SELECT SUM(x, 0, 4), AVG(x, 'auto'), VARIANCE(x, 0, 4), VAR_POP(x, 0, 4),"
        " STDDEV(x, 0, 4), STDDEV_POP(x, 0, 4) FROM rows",
        "quantiles": "SELECT MEDIAN(x, 0, 4), QUANTILE(x, 0.9, 0, 4) FROM rows",
        "filtered aggregates": "SELECT COUNT(*) FILTER (WHERE x > 1), AVG(x > 2),"
        " SUM(x, 0, 4) FILTER (WHERE wave = 1) FROM rows",
        "listed keys": "SELECT ward, wave, COUNT(*) FROM rows GROUP BY 1, 2"
        " USING KEYS [('A', 1), ('B', NULL)]",
        "keys of a table": "SELECT ward, COUNT(*) FROM rows GROUP BY ward USING KEYS wards",
        "keys of a case": "SELECT CASE WHEN x < 2 THEN 'low' ELSE 'high' END AS band, COUNT(*)"
        " FROM rows GROUP BY ALL",
        "presented": "SELECT ward, COUNT(*) / 2 AS half FROM rows GROUP BY ward"
        " HAVING COUNT(*) > 5 ORDER BY half DESC LIMIT 2",
        "distinct": "SELECT DISTINCT wave FROM rows",
        "public join": "SELECT SUM(beds, 0, 600) FROM rows JOIN wards USING (ward)",
        "left join": "SELECT COUNT(floor) FROM (SELECT * EXCLUDE (id) FROM rows) r"
        " LEFT JOIN wards w ON r.ward = w.ward AND beds > 400",
    },
)
add_selects(
    "several",
    {
        "clipped": "SELECT ward, COUNT(*), AVG(x, 0, 4) FROM visits GROUP BY ward",
        "one row a person": "SELECT MEDIAN(x, 0, 4) FROM visits",
        "people": "SELECT COUNT(DISTINCT id) FROM visits",
        "summaries": "WITH totals AS (SELECT id, COUNT(*) AS n, SUM(x) AS s, AVG(x) AS a,"
        " MIN(x) AS low, MAX(x) AS high, MEDIAN(x) AS m FROM visits GROUP BY id HAVING n > 1)"
        " SELECT age < 30 AS young, AVG(n + s + a + low + high + m, 0, 50)"
        " FROM totals JOIN members USING (id) GROUP BY young",
    },
)
add_selects(
    "typed",
    {
        "numbers": counting(
            *("n + 1", "n / 2", "n // 2", "n % 2", "x ** 2", "x::INT", "ROUND(x, 1)", "FLOOR(x)"),
            *("LN(x)", "LOG(x)", "SQRT(x)", "LEAST(n, x)", "CAST(text AS DOUBLE)"),
        ),
        "conditions": counting(
            *("n BETWEEN 0 AND 1", "n IN (1, NULL)", "n IS DISTINCT FROM 1", "flag IS TRUE"),
            *("NULLIF(n, 1)", "COALESCE(x, n)", "IF(flag, 1, 2)", "level = 'low'"),
        ),
        "text": counting(
            *("text LIKE 'a%b_'", "text ILIKE '%a'", "text || 'a'", "CONCAT(text, n)"),
            *("SUBSTRING(text, 2, 1)", "TRIM(text)", "LEFT(text, 1)", "REPLACE(text, 'a', 'b')"),
            *("SPLIT_PART(text, '-', 1)", "REGEXP_MATCHES(text, 'a+')"),
        ),
        "times": counting(
            *("DAYOFWEEK(day)", "EXTRACT(YEAR FROM zoned)", "DATE_TRUNC('month', time)"),
            *("DATE_DIFF('day', day, DATE '2025-01-01')", "day + INTERVAL 1 MONTH"),
            *("STRFTIME(day, '%Y-%m')", "STRPTIME(text, '%Y-%m-%d')"),
        ),
    },
)
