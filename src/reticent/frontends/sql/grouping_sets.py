"""ROLLUP, CUBE and GROUPING SETS, spelled out as the sets that they stand for."""

import math
from collections.abc import Sequence
from itertools import chain, product

from sqlglot import exp

from reticent.frontends.sql.parsing import parts
from reticent.frontends.sql_adapter.site import refusal

GROUPING = exp.Grouping, exp.GroupingId
_KINDS = exp.Rollup, exp.Cube, exp.GroupingSets
_MOST_SETS = 256

Sets = list[list[exp.Expression]]


def grouping_sets(group: exp.Expression) -> Sets | None:
    """Several items of GROUP BY give every combination of their sets. None if all are plain."""
    items = [
        item
        for name in ("expressions", "rollup", "cube", "grouping_sets")
        for given in [group.args.get(name) or []]
        for item in (given if isinstance(given, list) else [given])
    ]
    if not any(isinstance(item, _KINDS) for item in items):
        return None
    return _combined(list(map(_sets, items)), group)


def _sets(node: exp.Expression) -> Sets:
    if not isinstance(node, _KINDS):
        return [_members(node)]
    items = parts(node, "expressions").get("expressions", [])
    if not items:
        raise refusal(node, "This lists no keys.\nWrite it like GROUP BY ROLLUP (a, b).")
    if isinstance(node, exp.GroupingSets):
        return list(chain.from_iterable(map(_sets, items)))
    if isinstance(node, exp.Cube):
        return _combined([[_members(item), []] for item in items], node)
    depths = reversed(range(len(items) + 1))
    return [list(chain.from_iterable(map(_members, items[:depth]))) for depth in depths]


def _members(node: exp.Expression) -> list[exp.Expression]:
    return list(node.expressions) if isinstance(node, exp.Tuple) else [node]


def _combined(choices: Sequence[Sets], node: exp.Expression) -> Sets:
    if (count := math.prod(map(len, choices))) > _MOST_SETS:
        raise refusal(
            node,
            f"This makes {count:,} grouping sets, and the limit is {_MOST_SETS}.\n"
            "List those that you need with GROUPING SETS.",
        )
    return [list(chain.from_iterable(each)) for each in product(*choices)]
