"""Rules for joins."""

import math
from dataclasses import replace
from functools import cache

from reticent.analysis.facts import Facts
from reticent.analysis.influence import EVERYTHING, Influence, Limits, scaled
from reticent.analysis.lineage import Lineage, fresh
from reticent.base.errors import InvalidInputError
from reticent.plan.tables import Join, KeyCap, Public


def after_join(join: Join, left: Facts, right: Facts) -> Facts:
    dropped = {name for _, name in join.on}
    added = [] if join.how in ("semi", "anti") else [n for n in right.columns if n not in dropped]
    if right.influence is None:
        return _with_public(join, left, right, added)
    if left.influence is None:
        raise InvalidInputError("A private table must be on the left of a join with a public one.")
    if join.caps is None:
        return _on_identifier(join, left, right, added)
    columns = {**left.columns, **{name: fresh(right.columns[name].dtype) for name in added}}
    return Facts(columns, _by_key(join, join.caps, left.influence, right.influence))


def _with_public(join: Join, left: Facts, right: Facts, added: list[str]) -> Facts:
    """A private row meets at most m public rows, or stays as one row if it meets none.

    No other row's output changes, and the copies stay in the row's groups. Where m is 1,
    the key fixes the public columns, and a left join keeps every row.
    """
    matches = 1
    if left.influence and join.how in ("inner", "left"):
        matches = _most_matches(join)
    key = frozenset(left.columns[name] for name, _ in join.on)
    parents = key if left.influence and matches == 1 else None
    columns = {**left.columns, **{n: fresh(right.columns[n].dtype, parents) for n in added}}
    before = (left if join.how == "left" and matches == 1 else left.filtered()).influence
    after = before and replace(before, rows=scaled(before.rows, matches), ordered=False)
    return Facts(columns, after)


def _most_matches(join: Join) -> int:
    if not isinstance(join.right, Public):
        raise InvalidInputError("A public table must be evaluated before a private one joins it.")
    return max(1, join.right.most_with_one_key(tuple(n for _, n in join.on), join.nulls_equal))


def _on_identifier(join: Join, left: Facts, right: Facts, added: list[str]) -> Facts:
    """Rows meet only inside one identifier's blocks, so the result has blocks too.

    With a rows in a group on the left and b in one on the right, the pair of groups has at
    most a·b. An unmatched row of a left join is alone, and in one more group: that of nulls.
    """
    ours, theirs = left.influence, right.influence
    on_person = any(a in left.identifiers and b in right.identifiers for a, b in join.on)
    if not (ours and theirs and ours.person and theirs.person and on_person):
        raise InvalidInputError(
            "Nothing limits how many rows one person adds to this join of private tables.\n"
            "Join on the identifier of both, or pass truncation=(dp.DropExcess(k), "
            "dp.DropNonUnique()) to limit each side's rows for one key.",
            "Join on the identifier of both, or pass truncation_strategy_left and "
            "truncation_strategy_right, such as TruncationStrategy.DropExcess(k).",
        )
    if (ours.person.space, ours.person.count) != (theirs.person.space, theirs.person.count):
        raise InvalidInputError(
            "The identifiers of these tables do not stand for the same people.\n"
            "If they do, declare both with the same id_space= and contributions."
        )
    if join.how in ("semi", "anti"):
        return Facts(left.columns, replace(ours, ordered=False))

    inner = join.how == "inner"
    same = {right.columns[b]: left.columns[a] for a, b in join.on if inner}
    same[theirs.person.identifier] = ours.person.identifier

    @cache
    def moved(column: Lineage) -> Lineage:
        """In a self-join, a column on the right is not the one on the left."""
        parents = column.parents if inner else None
        return same.get(column) or fresh(column.dtype, parents and frozenset(map(moved, parents)))

    def carried(limits: Limits, extra: int) -> Limits:
        return tuple((frozenset(map(moved, by)), most + extra) for by, most in limits)

    rows = tuple((p | q, a * b) for p, a in ours.rows for q, b in carried(theirs.rows, 0))
    groups = ours.groups + carried(theirs.groups, not inner)
    # A copy of a key on the right is null where nothing matched, so it is not the left's key.
    columns = {
        name: fresh(column.dtype) if column in same and not inner else moved(column)
        for name in added
        for column in [right.columns[name]]
    }
    return Facts(
        {**left.columns, **columns}, replace(ours, rows=rows, groups=groups, ordered=False)
    )


def _by_key(
    join: Join, caps: tuple[KeyCap, KeyCap], left: Influence, right: Influence
) -> Influence:
    """Truncating by key touches other people's rows, so only a count of rows survives.

    One more row changes a sample by at most two rows, one in and one out, and a table of
    unique keys by one. Each of those meets at most the other side's cap. Changing the left
    and then the right gives the two terms; a self-join has both.
    """
    if join.how != "inner":
        raise InvalidInputError('A join that truncates by key must be how="inner".')
    if math.inf in (left.distance(), right.distance()):
        raise InvalidInputError(
            "Nothing limits one person's rows going into this join.\n"
            "Call .truncate_per_group(k) on each side first, or join on the identifier.",
            "Call .enforce(MaxRowsPerID(k)) on each side first, or join on the identifier.",
        )
    rows = sum(
        other.rows * (2 if cap.sample else 1) * int(side.distance())
        for side, cap, other in ((left, caps[0], caps[1]), (right, caps[1], caps[0]))
    )
    return Influence(rows=((EVERYTHING, rows),), ordered=False)
