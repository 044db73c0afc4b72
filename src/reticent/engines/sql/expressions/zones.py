"""Time zones as tables of offsets, which are read from Polars and written into the SQL.

An engine's own rules come from another edition of the time zone database, and DuckDB's need
an extension and follow the session's calendar.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache, reduce
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from reticent.core.plan.expressions import DAY
from reticent.engines.sql.expressions.binding import item_at, once
from reticent.engines.sql.expressions.calendars import checked, past_start
from reticent.engines.sql.expressions.site import Site
from reticent.engines.sql.trees import (
    Sql,
    add,
    case,
    cast,
    fn,
    ge,
    multiply,
    number,
    subtract,
    word,
)

_SECOND = 1_000_000
_START, _REPEATS = -62_091 * DAY, 47_482 * DAY
"""No clock changed before 1800. From 2100, any changes follow a yearly rule."""
_CYCLE = 146_097 * DAY
"""After 400 years, dates fall on the same weekdays again."""
_BUCKET = 365 * DAY // _SECOND
_NEVER = 20_000 * 365 * DAY // _SECOND
"""An offset that moves any datetime out of range, and so makes it null."""


class _Steps(NamedTuple):
    """In seconds: `offsets[i]` holds once `i` of the edges have been reached."""

    edges: Sequence[int]
    offsets: Sequence[int]


def to_local(site: Site, zone: str) -> Sql:
    return _moved(site, _changes(zone))


def from_local(site: Site, zone: str) -> Sql:
    """The instant of a clock time. It is null if the clocks skip or repeat that time."""
    instants, offsets = _changes(zone)
    edges, by_clock = [], [-offsets[0]]
    for instant, (before, after) in zip(instants, pairwise(offsets), strict=True):
        edges += sorted([instant + before, instant + after])
        by_clock += [_NEVER, -after]
    return _moved(site, _Steps(edges, by_clock))


def _offsets_at(seconds: pl.Series, zone: str) -> pl.Series:
    instants = (seconds * _SECOND).cast(pl.Datetime("us", "UTC"))
    clocks = instants.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    return clocks.cast(pl.Int64) // _SECOND - seconds


@cache
def _changes(zone: str) -> _Steps:
    """Find the days on which the offset changes, then the second. No day has two changes."""
    day = DAY // _SECOND
    end = (_REPEATS + _CYCLE) // _SECOND + 2 * day
    days = pl.int_range(_START // _SECOND, end, day, eager=True)
    offsets = _offsets_at(days, zone)
    changed = offsets.diff().fill_null(0) != 0
    edges, after = days.filter(changed), offsets.filter(changed)
    for bit in reversed(range(day.bit_length())):
        earlier = edges - 2**bit
        edges = earlier.zip_with(_offsets_at(earlier, zone) == after, edges)
    return _Steps(edges.to_list(), [offsets[0], *after])


def _moved(site: Site, steps: _Steps) -> Sql:
    """The site's argument plus the offset that holds there."""
    dialect, x = site.dialect, site.x
    if not steps.edges:
        return checked(site, add(x, dialect.integer(steps.offsets[0] * _SECOND)))
    repeats = dialect.integer(_REPEATS)
    folded = add(repeats, past_start(site, x, _CYCLE, _REPEATS))
    moment = case((ge(x, repeats), folded), otherwise=x)
    first, last = steps.edges[0] - 1, steps.edges[-1]
    low, high = dialect.integer(first * _SECOND), dialect.integer(last * _SECOND)
    inside = fn("LEAST", fn("GREATEST", moment, low), high)
    seconds = dialect.quotient(subtract(inside, low), dialect.integer(_SECOND))
    edges = [edge - first for edge in steps.edges]
    index = site.let(seconds, lambda it: _edges_reached(site, it, edges))
    moved = add(x, multiply(_item(site, steps.offsets, index), dialect.integer(_SECOND)))
    # The tables are long however few nodes they have, so they are never repeated.
    return once(dialect, [moved], lambda it: checked(site, it))


def _edges_reached(site: Site, seconds: Sql, edges: Sequence[int]) -> Sql:
    """Look up how many edges precede the year, and compare with the few that lie in it."""
    starts = range(0, edges[-1] + _BUCKET + 1, _BUCKET)
    passed = [bisect_right(edges, start - 1) for start in starts]
    bucket = site.dialect.quotient(seconds, number(_BUCKET))
    counts = [_item(site, passed, bucket)]
    for rank in range(max(after - before for before, after in pairwise(passed))):
        ranked = [edges[at + rank] if at + rank < len(edges) else _NEVER for at in passed]
        counts.append(cast(ge(seconds, _item(site, ranked, bucket)), "BIGINT"))
    return reduce(add, counts)


def _item(site: Site, values: Sequence[int], index: Sql) -> Sql:
    """The list is written as one text, which is far quicker to parse than many numbers."""
    texts = fn("SPLIT", word(",".join(map(str, values))), word(","))
    return item_at(site.dialect, cast(texts, site.dialect.list_type("BIGINT")), index)
