"""Choose how to limit each person's rows, where the query itself does not.

This only picks steps. The analysis of the finished plan decides what they guarantee.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.mechanisms.registry import REGISTRY
from reticent.core.plan.expressions import Column, Expr
from reticent.core.plan.statistics import Clip, Statistic
from reticent.core.plan.tables import Aggregate, Product, Table
from reticent.core.stability.queries import Shape, analyse
from reticent.frontends.frame import Frame, Hints, Named, Wanted
from reticent.frontends.sql.joining import join_on_values


@dataclass(frozen=True)
class Request:
    by: Sequence[Named]
    statistics: Sequence[Wanted]
    keys: Sequence[Frame]
    """Public tables, whose product is the listed keys."""

    def on(self, frame: Frame, clip: Clip | None = None) -> Aggregate:
        tables: list[Table] = [each.table for each in self.keys]
        keys = reduce(Product, tables) if tables else None
        return frame.aggregate(self.by, self.statistics, keys, clip)

    def shape(self, frame: Frame) -> Shape:
        return analyse(self.on(frame), frame.catalog)


def limited(frame: Frame, request: Request, hints: Hints) -> tuple[Frame, Aggregate]:
    by = request.by
    if frame.identifier is None or _is_bounded(request.shape(frame)):
        return frame, request.on(frame)
    if by and hints.max_groups:
        frame = _within_keys(frame, request).truncate_groups(hints.max_groups, by)
    if hints.max_rows:
        frame = frame.truncate_rows(hints.max_rows, by)
    shape = request.shape(frame)
    if _is_bounded(shape):
        return frame, request.on(frame)
    unclippable = [each.name for each in shape.query.statistics if not _can_clip(each, shape)]
    if not unclippable:
        return frame, request.on(frame, Clip())

    _refuse_mixture(shape, unclippable)
    if hints.max_rows:
        frame = frame.truncate_groups(1, by)
    elif by and hints.max_groups:
        frame = frame.truncate_rows(1, by)
    else:
        frame = _within_keys(frame, request).truncate_rows(1, [])
    return frame, request.on(frame)


def _can_clip(statistic: Statistic, shape: Shape) -> bool:
    return REGISTRY[statistic.kind].clippable or shape.counts_people(statistic)


def _is_bounded(shape: Shape) -> bool:
    # Whether a bound exists does not depend on how many public keys there are.
    keys = None if shape.by and shape.keys.table is None else 1
    if all(shape.counts_people(each) for each in shape.query.statistics):
        return shape.stability.contribution_of_people(shape.by, keys) is not None
    return shape.stability.contribution(shape.by, keys) is not None


def _refuse_mixture(shape: Shape, unclippable: list[str]) -> None:
    """One row of each person leaves only the count of all people as it was."""
    harmed = [
        each.name
        for each in shape.query.statistics
        if each.name not in unclippable and (shape.by or not shape.counts_people(each))
    ]
    if harmed:
        raise InvalidInputError(
            f"Without declared limits, {quoted(unclippable)} would keep a sample of each "
            f"person's rows, which would distort {quoted(harmed)}.\n"
            "Ask for them in separate queries, set max_rows and max_groups in the declaration, "
            "or first GROUP BY the identifier in a subquery."
        )


def _within_keys(frame: Frame, request: Request) -> Frame:
    """Drop the rows of unlisted keys, so that no person's allowance is spent on them."""
    values = dict(request.by)
    for keys in request.keys:
        pairs: list[tuple[Expr, Expr]] = [(values[name], Column(name)) for name in keys.schema]
        frame = join_on_values(frame, keys, pairs, "semi", nulls_equal=True)
    return frame
