"""What a lowering rule is given, and how it names a value that it mentions twice.

An engine may evaluate any part of a tree on any row, even a branch that is not taken. So a
rule makes its input safe first, and masks the result after.

Without names, rules would nest into exponential SQL. A lambda over a list of one item serves
as the binding. It is slower than plain SQL, so a small value is repeated instead.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

from sqlglot import exp

from reticent.engines.lowering import CallSite
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.trees import Sql, column, number

_MOST_REPEATED = 600
"""Repeating this many nodes is cheaper than binding them to a name."""

_CONSTANT = 6
"""The size of a constant. Nothing so small is worth a name."""


@dataclass(frozen=True)
class Site(CallSite[Sql]):
    dialect: Dialect

    def let(self, value: Sql, body: Callable[[Sql], Sql]) -> Sql:
        """`body(value)`, for a body that mentions it often. Arguments are bound already."""
        return let(self.dialect, [value], body)


Rule: TypeAlias = Callable[[Site], Sql]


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
    """One value is bound as it is, and several as the fields f0, f1 and so on."""
    name, fields = _unused_name(tree), {f"f{i}": slot.this for i, slot in enumerate(slots)}
    item = dialect.record(fields) if len(slots) > 1 else slots[0].this
    for field, slot in zip(fields, slots, strict=True):
        slot.set("this", column(field, name) if len(slots) > 1 else column(name))
    results = dialect.over_items(dialect.functions.transform, dialect.array([item]), name, tree)
    return dialect.item_at(results, number(0))


def mapped(dialect: Dialect, items: Sql, body: Callable[[Sql], Sql]) -> Sql:
    """The list of `body(item)`."""
    return _over_items(dialect, dialect.functions.transform, items, body)


def filtered(dialect: Dialect, items: Sql, test: Callable[[Sql], Sql]) -> Sql:
    """The items for which `test(item)` is true."""
    return _over_items(dialect, dialect.functions.filter, items, test)


def _over_items(dialect: Dialect, function: str, items: Sql, body: Callable[[Sql], Sql]) -> Sql:
    slot = _slot(exp.Null())
    tree = body(slot)
    name = _unused_name(tree)
    slot.set("this", column(name))
    return dialect.over_items(function, items, name, tree)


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
