"""Naming a value, so that rules which mention it twice do not nest into exponential SQL.

A lambda over a list of one item serves as the binding. It is slower than plain SQL, so a
small value is repeated instead.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count

from sqlglot import exp

from reticent.engines.sql.dialects import SPARK, Dialect
from reticent.engines.sql.trees import Sql, column, fn, number, word

_MOST_REPEATED = 600
"""Repeating this many nodes is cheaper than binding them to a name."""

_CONSTANT = 6
"""The size of a constant. Nothing so small is worth a name."""


def let(dialect: Dialect, values: Sequence[Sql], body: Callable[..., Sql]) -> Sql:
    """`body(*values)`, in which the values are evaluated once if that saves much."""
    slots = [_slot(value) for value in values]
    tree, ids = body(*slots), set(map(id, slots))
    mentions = Counter(map(id, tree.dfs(prune=lambda node: id(node) in ids)))
    shared = [slot for slot in slots if mentions[id(slot)] > 1 and _size(slot) > _CONSTANT]
    repeated = sum((mentions[id(slot)] - 1) * _size(slot) for slot in shared)
    return _bound(dialect, shared, tree) if repeated > _MOST_REPEATED else tree


def once(dialect: Dialect, values: Sequence[Sql], body: Callable[..., Sql]) -> Sql:
    """`body(*values)`, for values that are costly however short their SQL is."""
    slots = [_slot(value) for value in values]
    return _bound(dialect, slots, body(*slots))


def _bound(dialect: Dialect, slots: Sequence[Sql], tree: Sql) -> Sql:
    name, item = _unused_name(tree), _record(dialect, [slot.this for slot in slots])
    for index, slot in enumerate(slots):
        slot.set("this", column(f"f{index}", name) if len(slots) > 1 else column(name))
    results = _with_lambda(dialect, "TRANSFORM", array(dialect, [item]), name, tree)
    return item_at(dialect, results, number(0))


def mapped(dialect: Dialect, items: Sql, body: Callable[[Sql], Sql]) -> Sql:
    """The list of `body(item)`."""
    return _over_items(dialect, "TRANSFORM", items, body)


def filtered(dialect: Dialect, items: Sql, test: Callable[[Sql], Sql]) -> Sql:
    """The items for which `test(item)` is true."""
    return _over_items(dialect, "FILTER", items, test)


def array(dialect: Dialect, items: Sequence[Sql]) -> Sql:
    return fn("ARRAY" if dialect is SPARK else "LIST_VALUE", *items)


def item_at(dialect: Dialect, items: Sql, index: Sql) -> Sql:
    """The item at a small index from 0, or null if the index is -1 or past the end."""
    if dialect is SPARK:
        return fn("GET", items, index if index.is_number else fn("INT", index))
    return fn("LIST_EXTRACT", items, exp.Add(this=index, expression=number(1)))


def _over_items(dialect: Dialect, function: str, items: Sql, body: Callable[[Sql], Sql]) -> Sql:
    slot = _slot(exp.Null())
    tree = body(slot)
    name = _unused_name(tree)
    slot.set("this", column(name))
    return _with_lambda(dialect, function, items, name, tree)


def _with_lambda(dialect: Dialect, function: str, items: Sql, name: str, body: Sql) -> Sql:
    step = exp.Lambda(this=body, expressions=[exp.to_identifier(name)], colon=dialect is not SPARK)
    return fn(function if dialect is SPARK else f"LIST_{function}", items, step)


def _record(dialect: Dialect, values: Sequence[Sql]) -> Sql:
    """One value as it is, and several as the fields f0, f1 and so on."""
    if len(values) == 1:
        return values[0]
    fields = [(f"f{index}", value) for index, value in enumerate(values)]
    if dialect is SPARK:
        return fn("NAMED_STRUCT", *(part for name, x in fields for part in (word(name), x)))
    named = [exp.PropertyEQ(this=exp.to_identifier(name), expression=x) for name, x in fields]
    return fn("STRUCT_PACK", *named)


def _slot(value: Sql) -> Sql:
    """A node that prints as its content, which can be swapped for a name in every place at once."""
    return exp.Tag(this=value, prefix="", postfix="")


def _unused_name(body: Sql) -> str:
    """A name that no lambda in the body hides."""
    taken = {step.expressions[0].name for step in body.find_all(exp.Lambda)}
    return next(name for index in count() if (name := f"_v{index}") not in taken)


def _size(tree: Sql) -> int:
    """About how many nodes are printed, counting those that are text already."""
    nodes = (node for node in tree.dfs() if not isinstance(node, exp.Tag))
    return sum(1 + (len(node.name) // 8 if isinstance(node, exp.Var) else 0) for node in nodes)
