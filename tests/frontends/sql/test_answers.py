"""Without noise, answers are DuckDB's."""

import pytest
from frontends.sql.clinic import answer, oracle

# "@" stands for bounds that do not bind.
ROWS = """
SELECT COUNT(*) FROM data
select count(1), count(minutes), count(distinct code) from VISITS;
SELECT SUM(minutes@), SUM(cost@), AVG(minutes@), MEAN(cost@) FROM data
SELECT VARIANCE(minutes@), VAR_SAMP(cost@), VAR_POP(minutes@) FROM data
SELECT STDDEV(minutes@), STDDEV_SAMP(cost@), STDDEV_POP(minutes@) FROM data
SELECT COUNT(*) FROM data WHERE minutes > 30 AND (urgent OR ward IN ('A', 'C'))
SELECT COUNT(*) FROM data WHERE code LIKE '%-1' OR code IS NULL
SELECT COUNT(*) FROM data WHERE day BETWEEN '2024-01-01' AND DATE '2024-01-01' + INTERVAL 1 MONTH
SELECT COUNT(*) FROM data WHERE minutes > 1000
SELECT ward, COUNT(*) FROM data GROUP BY ward
SELECT COUNT(*), ward FROM data GROUP BY 2
SELECT COUNT(*) FROM data GROUP BY ward
SELECT ward, floor, AVG(cost@) FROM data GROUP BY ALL
SELECT v.ward AS w, COUNT(v.code) FROM data AS v GROUP BY w
SELECT ward, COUNT(*) FROM data GROUP BY ward USING KEYS ['C', 'A', 'B']
SELECT ward, COUNT(*) FROM data WHERE ward < 'C' GROUP BY ward USING KEYS wards
SELECT ward, floor, SUM(1) FROM data WHERE ward = 'A' GROUP BY 1, 2 USING KEYS [('A', 1), ('A', 2)]
SELECT cost, COUNT(*) FROM data GROUP BY cost USING KEYS [0.25, 1.5, 7.75, 20, NULL]
SELECT day, COUNT(*) FROM data WHERE day = '2024-01-02' GROUP BY 1 USING KEYS [DATE '2024-01-02']
SELECT urgent, SUM(minutes@) FROM data GROUP BY urgent
SELECT minutes // 30 AS band, COUNT(*) FROM data GROUP BY band
SELECT minutes % 20 + 1, COUNT(*) FROM data GROUP BY minutes % 20
SELECT cost // 2, COUNT(*) FROM data GROUP BY 1
SELECT CASE WHEN minutes < 30 THEN 'short' ELSE 'long' END AS k, COUNT(*) FROM data GROUP BY k
SELECT CASE ward WHEN 'A' THEN 1 WHEN 'B' THEN 2 END, COUNT(*) FROM data GROUP BY 1
SELECT UPPER(TRIM(code)), COUNT(*) FROM data GROUP BY upper(trim(data.code))
SELECT LEFT(code, 2) || ward, COUNT(*) FROM data GROUP BY 1
SELECT SPLIT_PART(code, '-', 2), SPLIT_PART(code, '-', 1), COUNT(*) FROM data GROUP BY 1, 2
SELECT LOWER(ward) || '!', COUNT(*) FROM data GROUP BY ward
SELECT COALESCE(code, 'none') AS code, COUNT(*) FROM data GROUP BY 1
SELECT CAST(cost AS INT), floor::VARCHAR, COUNT(*) FROM data GROUP BY 1, 2
SELECT YEAR(day), EXTRACT(MONTH FROM day), COUNT(*) FROM data GROUP BY 1, 2
SELECT DATE_TRUNC('month', day)::DATE, COUNT(*) FROM data GROUP BY 1
SELECT STRFTIME(day, '%Y-%m'), COUNT(*) FROM data GROUP BY 1
SELECT ISODOW(day), DAYOFWEEK(day), COUNT(*) FROM data GROUP BY 1, 2
SELECT DATE_DIFF('month', DATE '2023-06-30', day), COUNT(*) FROM data GROUP BY 1
SELECT AVG(DATE_DIFF('day', DATE '2023-01-01', DATE_ADD(day, INTERVAL 2 DAY))@) FROM data
SELECT SUM(CASE WHEN urgent THEN 1 ELSE 0 END), AVG(CASE WHEN floor = 1 THEN 2.5 END) FROM data
SELECT SUM(urgent), AVG((minutes > 50)::INT), SUM(1) FROM data
SELECT COUNT(*) FILTER (WHERE urgent), AVG(cost@) FILTER (WHERE floor = 1) FROM data
SELECT ward, COUNT(DISTINCT minutes) FILTER (WHERE urgent) FROM data GROUP BY ward
SELECT ROUND(100.0 * COUNT(minutes) / COUNT(*), 1), SUM(minutes@) // 7 FROM data
SELECT COUNT(*) AS n, n * 2 AS twice, COUNT(*), 'all' AS scope FROM data
SELECT ward, CASE WHEN COUNT(*) > 80 THEN 'busy' ELSE 'calm' END FROM data GROUP BY ward
SELECT minutes, COUNT(*) AS n FROM data GROUP BY minutes HAVING n > 10 AND minutes > 5
SELECT code FROM data GROUP BY code HAVING AVG(minutes@) > 45
SELECT COUNT(*) FROM data HAVING COUNT(*) < 0
SELECT code, COUNT(*) AS n FROM data GROUP BY code ORDER BY n DESC, code
SELECT code, COUNT(*) FROM data GROUP BY code ORDER BY 1 DESC
SELECT code FROM data GROUP BY code ORDER BY code NULLS FIRST LIMIT 2
SELECT minutes FROM data GROUP BY 1 ORDER BY SUM(cost@) DESC, 1 LIMIT 4 OFFSET 3
SELECT ward, COUNT(*) FROM data GROUP BY ward ORDER BY ward LIMIT 0
SELECT ward, COUNT(*) FROM data GROUP BY ward ORDER BY ward OFFSET 99999999999
SELECT DISTINCT ward, floor FROM data
SELECT ward FROM data GROUP BY ward
SELECT wing, COUNT(*) FROM data JOIN wards USING (ward) GROUP BY wing
SELECT w.ward, COUNT(*) FROM data d LEFT JOIN wards w ON d.ward = w.ward GROUP BY w.ward
SELECT ward, COUNT(*) / beds FROM wards JOIN data USING (ward) GROUP BY ward, beds
SELECT COUNT(wing) FROM data d LEFT JOIN wards w ON w.ward = d.ward AND beds > 10
SELECT COUNT(*) FROM data d JOIN wards w ON LOWER(w.ward) = LOWER(d.ward) AND minutes > beds
SELECT AVG(hours@) FROM (SELECT minutes / 60 AS hours FROM data WHERE urgent)
WITH a AS (SELECT * EXCLUDE (id) FROM data), b(w) AS (SELECT ward FROM a) SELECT COUNT(w) FROM b
WITH data AS (SELECT d.* FROM data d WHERE floor = 1) SELECT ward, COUNT(*) FROM data GROUP BY 1
"""

PEOPLE = """
SELECT COUNT(*), SUM(minutes@), AVG(cost@) FROM visits
SELECT COUNT(DISTINCT id) FROM visits
SELECT ward, COUNT(DISTINCT id), COUNT(*) FROM visits GROUP BY ward USING KEYS ['A', 'B', 'C']
SELECT ward, COUNT(DISTINCT id) FROM visits GROUP BY ward
SELECT DISTINCT ward FROM visits
SELECT ward, COUNT(*) FROM (SELECT ward FROM visits) GROUP BY ward
SELECT AVG(n@), COUNT(*) FROM (SELECT COUNT(*) AS n FROM visits GROUP BY id)
SELECT n, COUNT(*) FROM (SELECT id, COUNT(DISTINCT ward) AS n FROM visits GROUP BY 1) GROUP BY n
SELECT COUNT(s), COUNT(*) FROM (SELECT SUM(cost) AS s FROM visits GROUP BY id, day)
SELECT AVG(r@) FROM (SELECT MAX(minutes) - MIN(minutes) AS r FROM visits GROUP BY id)
SELECT SUM(m@), SUM(a@) FROM (SELECT MEDIAN(minutes) m, AVG(cost) a FROM visits GROUP BY id)
SELECT COUNT(*) FROM (SELECT id FROM visits GROUP BY id HAVING COUNT(*) FILTER (WHERE urgent) > 2)
SELECT ward, COUNT(*) FROM (SELECT DISTINCT id, ward FROM visits) GROUP BY ward
SELECT town, AVG(minutes@) FROM visits JOIN people USING (id) GROUP BY town
SELECT COUNT(*), COUNT(p.id) FROM visits v LEFT JOIN people p ON v.id = p.id
SELECT COUNT(*) FROM visits a JOIN visits b ON a.id = b.id AND a.day < b.day
SELECT wing, town, COUNT(*) FROM visits JOIN people USING (id) JOIN wards USING (ward) GROUP BY ALL
WITH t AS (SELECT id, SUM(1) n FROM visits GROUP BY 1) SELECT SUM(n@) FROM people JOIN t USING (id)
"""


def cases(listing, by_person):
    lines = listing.strip().replace("@", ", -100, 500").splitlines()
    return [(line, by_person) for line in lines]


@pytest.mark.parametrize(("text", "by_person"), cases(ROWS, False) + cases(PEOPLE, True))
def test_like_duckdb(text, by_person):
    actual, expected = answer(text, by_person).rows(), oracle(text)
    if "ORDER BY" not in text:
        actual, expected = sorted(actual, key=str), sorted(expected, key=str)
    assert actual == [
        tuple(pytest.approx(x, abs=1e-3) if isinstance(x, float) else x for x in row)
        for row in expected
    ]


def test_quantiles_are_close_to_duckdb():
    text = "SELECT MEDIAN(age{0}), QUANTILE(age, 0.9{0}) FROM people"
    actual = answer(text.format(", 0, 100"), by_person=True, max_rows=1).row(0)
    assert actual == pytest.approx(oracle(text.format(""))[0], abs=4)
