"""What a subquery computes from each person's own rows, exactly."""

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Expr
from reticent.frontends.sql.calls import AggregateCall
from reticent.frontends.sql_adapter.conversions import constant
from reticent.frontends.steps import AGGREGATE

_ORDINARY = {
    **{name: name.lower() for name in ("COUNT", "SUM", "MEAN", "MIN", "MAX", "MEDIAN")},
    "AVG": "mean",
}


def ordinary(call: AggregateCall) -> Expr:
    """An exact aggregate of one person's rows."""
    if call.function not in _ORDINARY:
        raise InvalidInputError(
            f"{call.function} is not supported in a subquery.\n"
            "Use COUNT, SUM, AVG, MIN, MAX or MEDIAN there."
        )
    if call.settings:
        raise InvalidInputError(
            f"{call.function} of one person's rows is exact, and takes no bounds.\n"
            "Give them to the aggregate of the outermost SELECT."
        )

    def of(function: str) -> Expr:
        return Call(AGGREGATE, call.values, (function,))

    if call.function == "SUM":
        has_values = Call("gt", (of("count"), constant(0).expr))
        return Call("case", (has_values, of("sum"), constant(None).expr))
    return of("n_unique" if call.distinct else _ORDINARY[call.function])
