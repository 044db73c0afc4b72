"""The queries of the model-written corpus that are refused, each with the first cause it meets.

A listed query that starts to run fails its test until it is taken off the list.
"""

# These could not be made private as written. Nor could polars.top_spenders, which is not refused:
# it runs under an infinite budget, and under a real one its keys fall below the threshold.
NOT_PRIVATE = {
    "sql.amount_summary": "The exact least or greatest value is one person's.",
    "polars.largest_order": "The exact least or greatest value is one person's.",
    "sql.last_week_of_data": "It filters by the exact latest day, which is one person's.",
    "polars.last_week_of_data": "It filters by the exact latest day, which is one person's.",
    "sql.top_spenders": "It lists people.",
}

_TWO_RELEASES = "Rows are compared with a statistic of everyone's, which takes two releases."
NOT_YET = {
    "sql.above_average_earners": _TWO_RELEASES,
    "sql.income_quintiles": _TWO_RELEASES,
    "polars.impute_with_mean": _TWO_RELEASES,
    "polars.below_poverty_line": _TWO_RELEASES,
    "polars.income_quartiles": _TWO_RELEASES,
    "sql.commonest_answer": "MODE.",
}

# These run, with another meaning than their author's.
DIFFERENT = {"sql.mysql_substring_index": "Sunday's DAYOFWEEK is DuckDB's 0, and not MySQL's 1."}
