"""The stability calculus: one rule for each table operation.

A step that draws at random is stable when its draws on two neighbours can be paired so that
the bound holds for every pair. A release is then a mixture of releases on close tables.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from reticent.core.errors import InvalidInputError
from reticent.core.plan import tables
from reticent.core.plan import tables as plan
from reticent.core.plan.declaration import Catalog, Declaration
from reticent.core.plan.expressions import Call, Column, Expr, Literal
from reticent.core.plan.types import Schema
from reticent.core.plan.typing import resolve
from reticent.core.stability.contributions import (
    EVERYTHING,
    Grouping,
    Limits,
    Lineage,
    Person,
    Stability,
    derive,
    fresh,
    scaled,
)


@dataclass(frozen=True)
class Facts:
    columns: Mapping[str, Lineage]
    stability: Stability | None
    """None for a public table, which no person moves."""

    @property
    def schema(self) -> Schema:
        return {name: column.dtype for name, column in self.columns.items()}

    @property
    def public_schema(self) -> Schema:
        if self.stability is not None:
            raise InvalidInputError(
                "A private table cannot be used as keys.\n"
                "List public keys, or choose them privately."
            )
        return self.schema

    @property
    def identifiers(self) -> list[str]:
        """The columns that still hold the identifier, unchanged."""
        person = self.stability and self.stability.person
        return [name for name, c in self.columns.items() if person and c == person.identifier]

    def derive(self, fields: Iterable[tables.Field]) -> dict[str, Lineage]:
        return {field.name: derive(field.expr, field.dtype, self.columns) for field in fields}

    def keys(self, fields: Iterable[tables.Field]) -> dict[str, Lineage]:
        """The lineages of fields that rows are grouped or sorted by."""
        keys = self.derive(fields)
        for name, key in keys.items():
            if not key.dtype.is_scalar:
                raise InvalidInputError(
                    f'Cannot group, sort or join by "{name}", which is of type {key.dtype}.\n'
                    "Use a number, text, boolean, date or time."
                )
        return keys

    def filtered(self) -> "Facts":
        """Rows that both neighbours share get the same verdict, so no more rows differ.

        How many pass is private, even where how many came in was not.
        """
        return replace(
            self, stability=self.stability and replace(self.stability, public_lengths=())
        )

    def by_person(self, action: str, identifier: str | None = None) -> Stability:
        """The stability, for a step that must know whose each row is."""
        if self.stability is None or self.stability.person is None:
            raise InvalidInputError(
                f"{action} needs an identifier, and this table has none.\n"
                "Declare one with dp.unit_of(contributions=1, identifier=...). "
                "A join on other columns ends it.",
                "Protect the table with AddRowsWithID(...). A join on other columns ends it.",
            )
        if not self.identifiers or identifier not in (None, *self.identifiers):
            raise InvalidInputError(
                f"{action} needs the identifier, but that column was dropped or overwritten.\n"
                "Keep it unchanged until after this step."
            )
        return self.stability


def after_filter(predicate: Expr, facts: Facts) -> Facts:
    """Ranks are integers from 1, so those that pass a test of `rank <= k` fall in k groups."""
    after = facts.filtered()
    if after.stability is None:
        return after
    groups = dict.fromkeys([*after.stability.groups, *_ranks_kept(predicate, facts)])
    return replace(after, stability=replace(after.stability, groups=tuple(groups)))


def _ranks_kept(test: Expr, facts: Facts) -> Iterator[tuple[Grouping, int]]:
    match test:
        case Call("and", tests):
            for each in tests:
                yield from _ranks_kept(each, facts)
        case Call("eq" | "le" | "lt" as op, (Column(name), Literal(int(k)))) | Call(
            "eq" | "ge" | "gt" as op, (Literal(int(k)), Column(name))
        ) if facts.columns[name].is_rank:
            most = 1 if op == "eq" else k - (op in ("lt", "gt"))
            yield frozenset([facts.columns[name]]), max(most, 1)


def after_truncation(step: tables.TruncateRows | tables.TruncateGroups, facts: Facts) -> Facts:
    """Each block is cut down by looking at that block alone, so no other changes.

    What is left is a subset, so earlier limits still hold, beside the new one.
    """
    stability = facts.by_person("Truncation", step.identifier)
    limit = (frozenset(facts.keys(step.by).values()), step.limit)
    if isinstance(step, tables.TruncateGroups):
        return replace(facts, stability=replace(stability, groups=(*stability.groups, limit)))
    if isinstance(step.keep, tuple):
        facts.keys(order.field for order in step.keep)
    elif step.keep != "sample":
        _require_order(stability, f'keep="{step.keep}"', 'Use keep="sample" or dp.polars.SortBy.')
    return replace(facts, stability=replace(stability, rows=(*stability.rows, limit)))


def after_per_person(step: tables.PerPerson, facts: Facts) -> Facts:
    """Each group lies in one block, and its summaries are exact, so no other block changes.

    A group's row stands for one of its input rows, so earlier limits still hold.
    """
    stability = facts.by_person("An ordinary aggregate")
    keys = facts.keys(step.by)
    if not Facts(keys, stability).identifiers:
        raise InvalidInputError(
            "An ordinary aggregate would mix the rows of several people.\n"
            f'Add "{facts.identifiers[0]}" to group_by, or use private ones such as dp.len().'
        )
    for summary in step.summaries:
        if summary.function in ("first", "last"):
            _require_order(stability, f".{summary.function}()", "Use .min() or .max().")
    by = frozenset(keys.values())
    summaries = {summary.name: fresh(summary.dtype, by) for summary in step.summaries}
    after = replace(stability, rows=(*stability.rows, (by, 1)), ordered=False)
    return Facts(keys | summaries, after)


def after_pooling(step: tables.PerPerson, facts: Facts) -> Facts:
    """Bound the rows that differ after summarizing groups that hold several people.

    A group's summaries are exact, and depend on its own rows in no order. So only a group that
    holds a differing row can change, and its one row then appears, vanishes or is replaced. That
    is at most two rows for each such group. A replaced input row may leave one group and enter
    another. The two rows of a group share their keys, but nothing is known of their summaries.
    No row is one person's any longer, so the identifier ends here.
    """
    before, keys = facts.stability, facts.keys(step.by)
    if before is None or not keys or any(x.function in ("first", "last") for x in step.summaries):
        raise InvalidInputError(
            "An ordinary aggregate of several people needs groups of private rows, and cannot "
            "depend on their order.\nGroup by a column, and use .min() or .max()."
        )
    by = frozenset(keys.values())
    groups = before.distance() if before.replaced else before.most_groups(by) * before.blocks
    if groups == math.inf:
        raise InvalidInputError(
            "An ordinary aggregate would mix the rows of several people, and nothing limits how "
            "many of its groups one person is in.\nUse private ones such as dp.len() or "
            ".dp.sum(bounds), or group by the identifier or a function of it."
        )
    rows = (EVERYTHING, 2 * int(groups)), (by, 2)
    summaries = {summary.name: fresh(summary.dtype) for summary in step.summaries}
    return Facts(keys | summaries, Stability(rows, ((by, int(groups)),), ordered=False))


def after_window(step: tables.Window, facts: Facts) -> Facts:
    """Each group lies in one block, and its rows alone fix their new values, so no other changes.

    Totals are exact. Rows that still tie after all their values are equal, so it makes no
    difference which comes first. No row is added, dropped or changed, so every limit still holds.
    Nothing is known of a new column, except that a function of a whole group has one value in it,
    and that no two rows of a group have one number.
    """
    stability = facts.by_person("A window")
    keys = facts.keys(step.by)
    facts.keys(order.field for order in step.orders)
    if not Facts(keys, stability).identifiers:
        raise InvalidInputError(
            "This window would mix the rows of several people.\n"
            f'Add the identifier "{facts.identifiers[0]}" to the columns that it is partitioned by.'
        )
    if step.order == "rows":
        _require_order(stability, "This step", "Call .sort(...) just before it.")
    by, rows, made = frozenset(keys.values()), stability.rows, {}
    for each in step.columns:
        kind = "rank" if each.function in tables.RANKS else "fresh"
        made[each.name] = fresh(each.dtype, by if each.is_whole else None, kind)
        if each.function == "row_number":
            rows += ((by | {made[each.name]}, 1),)
    return Facts({**facts.columns, **made}, replace(stability, rows=rows))


def after_repeat(step: tables.Repeat, facts: Facts) -> Facts:
    """Each row becomes k rows in the same groups, whatever the other rows are.

    The rows with any one label are the table as it was, so among them the old limits hold. A
    replaced row's copies pair up with those of its replacement, label by label.
    """
    label, copies = fresh(step.dtype, kind="label"), len(step.labels)
    columns, before = {**facts.columns, step.name: label}, facts.filtered().stability
    if before is None:
        return Facts(columns, None)
    rows = (*scaled(before.rows, copies), *((by | {label}, most) for by, most in before.rows))
    groups = (*before.groups, (frozenset([label]), copies))
    return Facts(columns, replace(before, rows=_fewest(rows), groups=groups, ordered=False))


def _fewest(limits: Limits) -> Limits:
    """Limits would double with each step. Leaving some out only loosens a bound."""
    return limits[:64]


def after_explode(step: tables.Explode, facts: Facts) -> Facts:
    """Each row becomes at most `limit` rows in the same groups, whatever the other rows are.

    A replaced row's copies pair up with those of its replacement by position. With no limit, a
    block is still made of one identifier's rows alone, but nothing bounds its size.
    """
    columns = {**facts.columns, step.items.name: fresh(step.dtype)}
    before = facts.filtered().stability
    if before is None:
        return Facts(columns, None)
    if step.limit is None and before.person is None:
        raise InvalidInputError(
            "Nothing limits how many rows one list becomes.\n"
            "Pass limit=, the most items of a list to keep, as in .explode(..., limit=5)."
        )
    rows = () if step.limit is None else scaled(before.rows, step.limit)
    return Facts(columns, replace(before, rows=rows, ordered=False))


def after_union(left: Facts, right: Facts) -> Facts:
    """The rows that differ are those that differ on either side, so the two bounds add up.

    Where one column holds the same people's identifiers on both sides, an identifier's two blocks
    together are a block.
    """
    ours, theirs = left.stability, right.stability
    if ours is None or theirs is None:
        return _public({**left.public_schema, **right.public_schema})
    columns = {
        name: fresh(dtype if dtype == right.schema[name] else replace(dtype, levels=None))
        for name, dtype in left.schema.items()
    }
    shared = [name for name in left.identifiers if name in right.identifiers]
    a, b = ours.person, theirs.person
    if a and b and shared and (a.space, a.count) == (b.space, b.count):
        person = Person(columns[shared[0]], a.count, a.space)
        columns |= dict.fromkeys(shared, person.identifier)
        sizes = ours.most_rows(), theirs.most_rows()
        rows = () if math.inf in sizes else ((EVERYTHING, int(sum(sizes))),)
        return Facts(columns, Stability(rows=rows, person=person, ordered=False))
    if math.inf in (sizes := (ours.distance(), theirs.distance())):
        raise InvalidInputError(
            "Nothing limits one person's rows going into this union.\n"
            "Select the identifier on both sides, in the same place."
        )
    return Facts(columns, Stability(rows=((EVERYTHING, int(sum(sizes))),), ordered=False))


def after_apply(step: tables.Apply, facts: Facts) -> Facts:
    """Each row becomes at most `most_rows` rows in the same groups, or a block is made anew."""
    made = {name: fresh(dtype) for name, dtype in step.columns}
    columns = {name: facts.columns[name] for name in step.kept} | made
    if step.identifier is not None:
        person = facts.by_person("flat_map_by_id", step.identifier).person
        return Facts(columns, Stability(rows=(), person=person, ordered=False))
    before = facts.filtered().stability
    if before is None:
        return Facts(columns, None)
    if step.most_rows is None and before.person is None:
        raise InvalidInputError(
            "Nothing limits how many rows flat_map makes of one.\nPass max_rows=."
        )
    rows = () if step.most_rows is None else scaled(before.rows, step.most_rows)
    if step.distinct:
        rows += tuple((by.union(made.values()), most) for by, most in before.rows)
    return Facts(columns, replace(before, rows=rows))


def _require_order(stability: Stability, what: str, fix: str) -> None:
    if not stability.ordered:
        raise InvalidInputError(
            f"{what} needs the rows in order, but a join or an aggregate has ended that.\n{fix}"
        )


def after_join(join: tables.Join, left: Facts, right: Facts) -> Facts:
    dropped = {name for _, name in join.on}
    added = [] if join.how in ("semi", "anti") else [n for n in right.columns if n not in dropped]
    if right.stability is None:
        if join.caps:
            raise InvalidInputError("A join with a public table needs no truncation.\nRemove it.")
        return _with_public(join, left, right, added)
    if left.stability is None:
        raise InvalidInputError("A private table must be on the left of a join with a public one.")
    if join.caps is None:
        return _on_identifier(join, left, right, added)
    columns = {**left.columns, **{name: fresh(right.columns[name].dtype) for name in added}}
    return Facts(columns, _by_key(join, join.caps, left.stability, right.stability))


def _with_public(join: tables.Join, left: Facts, right: Facts, added: list[str]) -> Facts:
    """A private row meets at most m public rows, or stays as one row if it meets none.

    No other row's output changes, and the copies stay in the row's groups. Where m is 1,
    the key fixes the public columns, and a left join keeps every row.
    """
    matches = 1
    if left.stability and join.how in ("inner", "left"):
        matches = _most_matches(join)
    key = frozenset(left.columns[name] for name, _ in join.on)
    parents = key if left.stability and matches == 1 else None
    columns = {**left.columns, **{n: fresh(right.columns[n].dtype, parents) for n in added}}
    before = (left if join.how == "left" and matches == 1 else left.filtered()).stability
    after = before and replace(before, rows=scaled(before.rows, matches), ordered=False)
    return Facts(columns, after)


def _most_matches(join: tables.Join) -> int:
    if not isinstance(join.right, tables.Public):
        raise InvalidInputError("A public table must be evaluated before a private one joins it.")
    return max(1, join.right.most_with_one_key(tuple(n for _, n in join.on), join.nulls_equal))


def _on_identifier(join: tables.Join, left: Facts, right: Facts, added: list[str]) -> Facts:
    """Rows meet only inside one identifier's blocks, so the result has blocks too.

    With a rows in a group on the left and b in one on the right, the pair of groups has at
    most a·b. An unmatched row of a left join is alone, and in one more group: that of nulls.
    """
    ours, theirs = left.stability, right.stability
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
    join: tables.Join, caps: tuple[tables.KeyCap, tables.KeyCap], left: Stability, right: Stability
) -> Stability:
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
    return Stability(rows=((EVERYTHING, rows),), ordered=False)


def describe(table: plan.Table, catalog: Catalog) -> Facts:
    """A table's columns, and how far one person can move it."""
    return after(table, [describe(each, catalog) for each in plan.inputs_of(table)], catalog)


def after(step: plan.Table, inputs: Sequence[Facts], catalog: Catalog) -> Facts:
    match step:
        case plan.Scan(source):
            return _at_source(source, catalog)
        case plan.Public(columns):
            return _public(dict(columns))
        case plan.DeclaredKeys(_, fields):
            return _public({field.name: field.dtype for field in fields})
        case plan.Union():
            return after_union(*inputs)
        case plan.Product() | plan.Unique():
            return _public({n: t for each in inputs for n, t in each.public_schema.items()})
        case plan.Pinned():
            return inputs[0]
        case plan.Filter(_, predicate):
            return after_filter(predicate, inputs[0])
        case plan.Project(_, fields):
            # Each row maps to one row, whatever the others hold, so every bound carries over.
            return replace(inputs[0], columns=inputs[0].derive(fields))
        case plan.TruncateRows() | plan.TruncateGroups():
            return after_truncation(step, inputs[0])
        case plan.PerPerson():
            return (after_pooling if step.pooled else after_per_person)(step, inputs[0])
        case plan.Window():
            return after_window(step, inputs[0])
        case plan.Repeat():
            return after_repeat(step, inputs[0])
        case plan.Explode():
            return after_explode(step, inputs[0])
        case plan.Apply():
            return after_apply(step, inputs[0])
        case plan.Join():
            return after_join(step, *inputs)


def source_column(source: str, name: str, catalog: Catalog) -> Lineage:
    return Lineage(("source", source, name), catalog[source].schema[name])


def _shares_rows(table: Declaration) -> bool:
    """Where only a person's rows of one period are protected, neighbours may share their others.

    A step that works on each person may then turn one block into quite another, which is a removal
    and an addition. A table of one period has no others.
    """
    return table.unit.per is not None and (table.periods is None or len(table.periods.names) > 1)


def _at_source(source: str, catalog: Catalog) -> Facts:
    """A declared limit is stated about the lineages of its keys, whether or not they are computed.

    With an identifier, a block is some of one person's rows, so it is in no more groups than they
    are. That fails where only a period of theirs is protected, and the limits are then not used.
    """
    table = catalog[source]
    unit, periods = table.unit, table.periods
    columns = {name: source_column(source, name, catalog) for name in table.schema}

    def grouping(keys: Iterable[Expr]) -> Grouping:
        return frozenset(derive(*resolve(key, table.schema), columns) for key in keys)

    limits = () if unit.identifier is not None and _shares_rows(table) else unit.limits
    rows = tuple((grouping(limit.keys), limit.rows) for limit in limits if limit.rows)
    groups = tuple((grouping(limit.keys), limit.groups) for limit in limits if limit.groups)
    if unit.identifier is not None:
        count = unit.contributions * (1 + _shares_rows(table))
        person = Person(columns[unit.identifier], count, unit.id_space, rows)
        dates = ((frozenset([columns[periods.column]]), periods.most_days),) if periods else ()
        return Facts(columns, Stability(rows=(), groups=groups + dates, person=person))
    stability = Stability(
        rows=((EVERYTHING, unit.contributions), *rows),
        groups=groups,
        replaced=unit.replaced,
        fixed=grouping(map(Column, unit.fixed_columns)),
        public_lengths=tuple(grouping(map(Column, by)) for by in unit.public_lengths),
    )
    return Facts(columns, stability)


def _public(schema: Schema) -> Facts:
    return Facts({name: fresh(dtype) for name, dtype in schema.items()}, None)
