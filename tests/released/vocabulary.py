"""All that today's plans can hold, found from a public query and the annotations of its parts.

Nothing here knows the name or the module of a class.
"""

import dataclasses
import enum
import functools
import typing

import polars as pl

import reticent as dp


@functools.cache
def plan_classes():
    """The dataclasses under the root of a plan, which is the least part of a query to hold both
    its statistics and its steps. A step is known by holding another of its own kind."""
    context = dp.Context.compositor(
        pl.DataFrame({"x": [1]}), dp.unit_of(contributions=1), dp.loss_of(epsilon=1)
    )
    parts = _classes_in(context.query(epsilon=1).filter(pl.col.x > 0).select(dp.len()))
    statistics = parts & _classes_in(dp.len())
    steps = {kind for kind in parts if kind in _below(kind)}
    assert statistics, "a query no longer holds its statistics as dataclasses"
    assert steps, "a query no longer holds its steps as dataclasses"
    trees = [{kind} | _below(kind) for kind in parts]
    return min((tree for tree in trees if tree >= statistics | steps), key=len)


def plan_words():
    """Every choice that a field of a plan has: statistics, column types, kinds of join and more."""
    hints = [hint for kind in plan_classes() for hint in _hints(kind)]
    enums = [hint for hint in hints if isinstance(hint, enum.EnumType)]
    literals = [hint for hint in hints if typing.get_origin(hint) is typing.Literal]
    return {member.value for kind in enums for member in kind} | {
        word for hint in literals for word in typing.get_args(hint)
    }


def _classes_in(value):
    if dataclasses.is_dataclass(value):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return {type(value)} | _classes_in(fields)
    return set().union(*map(_classes_in, value)) if isinstance(value, list | tuple) else set()


def _below(root):
    found, waiting = set(), [root]
    while waiting:
        new = set(filter(dataclasses.is_dataclass, _hints(waiting.pop()))) - found
        found |= new
        waiting += new
    return found


@functools.cache
def _hints(kind):
    """The annotations of a class's fields, and all their parts."""
    try:
        hints = list(typing.get_type_hints(kind).values())
    except NameError:  # It names something that is imported only for type checking.
        hints = [field.type for field in dataclasses.fields(kind)]
    for hint in hints:
        hints += typing.get_args(hint)
    return hints
