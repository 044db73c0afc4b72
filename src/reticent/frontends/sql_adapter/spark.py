"""Expressions written in Spark SQL."""

from reticent.base.types import Schema
from reticent.frontends.sql_adapter.nodes import translate_node
from reticent.frontends.sql_adapter.parsing import parse_expression
from reticent.frontends.sql_adapter.scope import Conventions, Scope
from reticent.plan.expressions import Expr

_CONVENTIONS = Conventions(
    like_escape="\\",
    cast_truncates=True,
    floor_gives_integer=True,
    clamps_positions=True,
    sunday=1,
    dates_differ_by_interval=True,
    isnan_of_null=False,
    array_miss_with_null=None,
)

_MOST_ARGS = {
    name: most
    for most, names in (
        (1, "BOOLEAN TINYINT SMALLINT INT BIGINT FLOAT DOUBLE STRING DATE TIMESTAMP"),
        (1, "TIMESTAMP_NTZ TIMESTAMP_LTZ LOG2 LOG10 DAYOFWEEK DAY_OF_WEEK"),
        (2, "LEFT RIGHT LTRIM RTRIM MOD DIV TO_DATE TO_TIMESTAMP DATE_TRUNC TRUNC DATE_SUB"),
        (3, "LIKE ILIKE SUBSTR SUBSTRING"),
    )
    for name in names.split()
}


def translate_sql(text: str, schema: Schema) -> Expr:
    """Translate one scalar expression. Double quotes hold text, and backticks hold names."""
    return translate_node(parse_expression(text, "spark", _MOST_ARGS), Scope(schema, _CONVENTIONS))
