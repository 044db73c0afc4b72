"""Questions about parsed nodes, and names for what they compute."""

from collections.abc import Collection, Iterator
from itertools import count
from typing import Any

from sqlglot import exp

from reticent.base.statistics import Stat
from reticent.frontends.sql_adapter.places import refusal

AGGREGATES: dict[str, Stat | None] = {
    **dict.fromkeys(("COUNT", "COUNT_SIGNED"), Stat.COUNT),
    "SUM": Stat.SUM,
    **dict.fromkeys(("AVG", "MEAN"), Stat.MEAN),
    **dict.fromkeys(("VARIANCE", "VAR_SAMP", "VAR_POP"), Stat.VAR),
    **dict.fromkeys(("STDDEV", "STDDEV_SAMP", "STDDEV_POP"), Stat.STD),
    **dict.fromkeys(("MEDIAN", "QUANTILE", "QUANTILE_CONT", "QUANTILE_DISC"), Stat.QUANTILE),
    **dict.fromkeys(("MIN", "MAX")),
}
"""Each aggregate, and the private statistic that it stands for, if any."""

CALL_MARK = "()"
"""Ends the name of an aggregate in a parsed tree."""

_CLAUSES = {
    "order": "ORDER BY",
    "except_": "EXCLUDE",
    "direction": "FETCH",
    "method": "NATURAL or ASOF",
}


def parts(node: exp.Expression, allowed: str) -> dict[str, Any]:
    """The arguments of a node that are set, provided that all of them are allowed."""
    found = {
        name: value
        for name, value in node.args.items()
        if value is not None and value is not False and not (isinstance(value, list) and not value)
    }
    for name, value in found.items():
        if name not in allowed.split():
            first = value[0] if isinstance(value, list) else value
            raise refusal(
                first if isinstance(first, exp.Expression) else node,
                f"{_CLAUSES.get(name, name.strip('_').upper())} is not supported here.\n"
                "Use a form that is listed in docs/sql.md.",
            )
    return found


def bare(node: exp.Expression) -> exp.Expression:
    """A node without the brackets around it."""
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def aggregate_name(node: exp.Expression) -> str | None:
    """The function of an aggregate, with or without its FILTER."""
    call = node.this if isinstance(node, exp.Filter) else node
    name = call.name.removesuffix(CALL_MARK) if isinstance(call, exp.Anonymous) else None
    return name if name in AGGREGATES else None


def aggregates_in(*nodes: exp.Expression) -> Iterator[exp.Expression]:
    """The outermost aggregates, leaving subqueries to be refused where they are translated."""
    pending = list(reversed(nodes))
    while pending:
        node = pending.pop()
        if aggregate_name(node):
            yield node
        elif isinstance(node, exp.AggFunc):
            raise refusal(
                node,
                f"The aggregate {node.sql_name()} is not supported.\n"
                "Use COUNT, SUM, AVG, VARIANCE, STDDEV, MEDIAN or QUANTILE.",
            )
        elif not isinstance(node, exp.Query):
            pending += reversed(list(node.iter_expressions()))


def whole_number(node: exp.Expression) -> int | None:
    """The value of a node that is only digits."""
    is_digits = isinstance(node, exp.Literal) and not node.is_string and node.name.isdecimal()
    return int(node.name) if is_digits and len(node.name) <= 18 else None


def unused(name: str, taken: Collection[str]) -> str:
    """The name, with a number after it if it is taken."""
    if name not in taken:
        return name
    return next(each for n in count(2) if (each := f"{name}_{n}") not in taken)
