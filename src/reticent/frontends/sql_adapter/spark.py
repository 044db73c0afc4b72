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
    **dict.fromkeys(("BOOLEAN", "INT", "FLOAT", "DOUBLE", "STRING", "DATE", "TIMESTAMP"), 1),
    **dict.fromkeys(("LEFT", "RIGHT", "TO_DATE", "TO_TIMESTAMP"), 2),
}


def translate_sql(text: str, schema: Schema) -> Expr:
    """Translate one scalar expression. Double quotes hold text, and backticks hold names."""
    return translate_node(parse_expression(text, "spark", _MOST_ARGS), Scope(schema, _CONVENTIONS))
