"""The items of a SELECT, the keys that it groups by, and expressions of a group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Column, Expr, Literal
from reticent.core.plan.types import INT, Schema
from reticent.core.plan.typing import resolve
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql.grouping_sets import GROUPING, grouping_sets
from reticent.frontends.sql.parsing import aggregates_in, bare, parts, unused, whole_number
from reticent.frontends.sql.relations import Relation, typed
from reticent.frontends.sql_adapter import Scope, duckdb
from reticent.frontends.sql_adapter.site import column_among, match_name, pointing_at, refusal
from reticent.postprocess.shown import grouping_column

_MOST_ITEMS = 2_000
_MOST_KEYS = 32
_MOST_AGGREGATES = 500


@dataclass(frozen=True)
class Item:
    node: exp.Expression
    alias: str | None = None

    def name(self, otherwise: str) -> str:
        """The name that the query gives it, if any."""
        return self.alias or (self.node.name if isinstance(self.node, exp.Column) else otherwise)


@dataclass(frozen=True)
class Key:
    name: str
    node: exp.Expression
    value: Typed


@dataclass(frozen=True)
class Select:
    """A SELECT whose FROM and WHERE have become `rows`."""

    rows: Relation
    items: Sequence[Item]
    clauses: Mapping[str, Any]

    @property
    def having(self) -> exp.Expression | None:
        return parts(self.clauses["having"], "this")["this"] if "having" in self.clauses else None

    @property
    def order(self) -> list[exp.Expression]:
        if "order" not in self.clauses:
            return []
        return list(parts(self.clauses["order"], "expressions")["expressions"])

    def aggregates(self) -> list[exp.Expression]:
        return _at_most(list(aggregates_in(*self.outermost)), _MOST_AGGREGATES, "aggregates")

    @property
    def outermost(self) -> list[exp.Expression]:
        """The expressions that are computed after any grouping."""
        tests = [x for x in (self.having, self.clauses.get("qualify")) if x is not None]
        named = (x for each in self.clauses.get("windows", ()) for x in each.iter_expressions())
        return [*(item.node for item in self.items), *tests, *self.order, *named]

    @property
    def listed_keys(self) -> exp.Expression | None:
        """What follows USING KEYS."""
        return self.clauses["group"].meta.get("keys") if "group" in self.clauses else None

    def is_grouped(self) -> bool:
        return bool(self.aggregates() or self.clauses.keys() & {"group", "distinct", "having"})

    def at_position(self, node: exp.Expression) -> int | None:
        """The index of the item that a number stands for."""
        position = whole_number(node)
        if position is not None and not 1 <= position <= len(self.items):
            raise refusal(
                node, f"There is no item {position} in SELECT.\nUse 1 to {len(self.items)}."
            )
        return None if position is None else position - 1

    def keys(self) -> list[Key]:
        """The distinct keys, each named as the first item that shows it."""
        grouping = _at_most(self._grouping(), _MOST_KEYS, "grouping columns")
        shown: dict[Typed, str] = {}
        for position, item in enumerate(self.items, 1):
            if self._reads_one_row(item.node):
                shown.setdefault(self.rows.value(item.node), item.name(f"column_{position}"))
        keys: dict[Typed, Key] = {}
        for node in grouping:
            value = self.rows.value(node)
            name = shown.get(value) or Item(node).name("key")
            name = unused(name, [key.name for key in keys.values()])
            keys.setdefault(value, Key(name, node, value))
        return list(keys.values())

    def _reads_one_row(self, node: exp.Expression) -> bool:
        """Whether an item has no aggregate, and no name of another item."""
        columns = node.find_all(exp.Column)
        return not (
            any(aggregates_in(node)) or node.find(*GROUPING, exp.Window, exp.Query)
        ) and all(column.table or self.rows.has(column.name) for column in columns)

    def _grouping(self) -> list[exp.Expression]:
        if "distinct" in self.clauses:
            parts(self.clauses["distinct"], "")
            if not ("group" in self.clauses or self.aggregates()):
                return [item.node for item in self.items]
        group = (
            parts(self.clauses["group"], "expressions all rollup cube grouping_sets")
            if "group" in self.clauses
            else {}
        )
        if group.keys() == {"all"}:
            nodes = (item.node for item in self.items if item.node.find(exp.Column))
            return list(filter(self._reads_one_row, nodes))
        sets = self._sets or [group.get("expressions", ())]
        named = {id(node): node for each in sets for node in each}
        return [self._meant(bare(node)) for node in named.values()]

    @cached_property
    def _sets(self) -> list[list[exp.Expression]] | None:
        return grouping_sets(self.clauses["group"]) if "group" in self.clauses else None

    def sets(self, keys: Sequence[Key]) -> tuple[tuple[int, ...], ...] | None:
        """The positions of the keys in each grouping set, if it has any."""
        if self._sets is None:
            return None
        places = {key.value: place for place, key in enumerate(keys)}
        values = ([self.rows.value(self._meant(bare(x))) for x in each] for each in self._sets)
        return tuple(tuple(sorted({places[value] for value in each})) for each in values)

    def _meant(self, node: exp.Expression) -> exp.Expression:
        """In GROUP BY, a column comes before an alias."""
        if (index := self.at_position(node)) is not None:
            return self.items[index].node
        if isinstance(node, exp.Column) and not node.table and not self.rows.has(node.name):
            aliases = {item.alias: item.node for item in self.items if item.alias}
            if alias := match_name(node.name, aliases):
                return aliases[alias]
        return node


def _at_most(nodes: list[exp.Expression], most: int, what: str) -> list[exp.Expression]:
    if len(nodes) > most:
        raise refusal(nodes[most], f"A SELECT has more than {most} {what}.\nSplit the query.")
    return nodes


def read_select(rows: Relation, clauses: Mapping[str, Any]) -> Select:
    items: list[Item] = []
    for node in clauses.get("expressions", ()):
        with pointing_at(node):
            items += _items(node, rows)
            if len(items) > _MOST_ITEMS:
                raise InvalidInputError(
                    f"A SELECT has more than {_MOST_ITEMS:,} columns.\nName those that you need."
                )
    if not items:
        raise InvalidInputError("This SELECT selects nothing.\nAdd an item, such as COUNT(*).")
    return Select(rows, items, clauses)


def _items(node: exp.Expression, rows: Relation) -> Iterator[Item]:
    if isinstance(node, exp.Alias):
        yield Item(bare(parts(node, "this alias")["this"]), node.alias)
    elif isinstance(node, exp.Star):
        yield from _star(node, rows.visible, rows)
    elif isinstance(node, exp.Column) and isinstance(node.this, exp.Star):
        table = match_name(parts(node, "this table")["table"].name, rows.tables)
        if table is None:
            raise InvalidInputError(f'There is no table "{node.table}".\nName one that is in FROM.')
        yield from _star(node.this, list(rows.tables[table].items()), rows)
    else:
        yield Item(bare(node))


def _star(
    star: exp.Expression, columns: Sequence[tuple[str, str]], rows: Relation
) -> Iterator[Item]:
    names = dict(columns)
    excluded = set()
    for each in parts(star, "except_").get("except_", ()):
        excluded.add(column_among(parts(each, "this")["this"].name, names))
    owners = {column: table for table, own in rows.tables.items() for column in own.values()}
    for name, column in columns:
        if name not in excluded:
            node = exp.Column(this=exp.Identifier(this=name))
            node.set("table", exp.Identifier(this=owners[column]))
            node.meta.update(star.meta)
            yield Item(node)


def output_names(items: Sequence[Item], defaults: Mapping[int, str]) -> list[str]:
    """A name for each item. `defaults` has names for some nodes, by their `id`."""
    aliases: set[str] = set()
    for item in items:
        if item.alias in aliases:
            raise refusal(
                item.node, f'Two columns are named "{item.alias}".\nGive each its own name.'
            )
        if item.alias:
            aliases.add(item.alias)
    names, taken = [], aliases
    for position, item in enumerate(items, 1):
        usual = item.name(defaults.get(id(item.node), f"column_{position}"))
        names.append(item.alias or unused(usual, taken))
        taken.add(names[-1])
    return names


class Groups:
    """`schema` has a column for each key, and `aggregates` names one for each node's `id`."""

    def __init__(
        self, select: Select, keys: Sequence[Key], aggregates: Mapping[int, str], schema: Schema
    ) -> None:
        self._rows = select.rows
        self._keys = {key.value: key.name for key in keys}
        self._key_types = {type(key.node) for key in keys if key.node.find(exp.Column)}
        self._aggregates = aggregates
        self._scope = Scope(schema, rules=duckdb.RULES, bind=self._bind)
        self.outputs: dict[str, Typed] = {}
        for name, item in zip(output_names(select.items, aggregates), select.items, strict=True):
            self.outputs[name] = self.value(item.node)

    def value(self, node: exp.Expression) -> Typed:
        return typed(node, self._scope)

    def output(self, node: exp.Expression) -> Typed | None:
        """The item that a plain name stands for."""
        if not isinstance(node, exp.Column) or node.table:
            return None
        name = match_name(node.name, self.outputs)
        return None if name is None else self.outputs[name]

    def _bind(self, node: exp.Expression) -> Typed | None:
        name = self._aggregates.get(id(node)) or self._key(node)
        if name is not None:
            return Typed(Column(name), self._scope.schema[name])
        if isinstance(node, GROUPING):
            return self._grouping_bits(node)
        if not isinstance(node, exp.Column):
            return None
        if output := self.output(node):
            return output
        self._rows.value(node)
        raise InvalidInputError(
            f'"{node.name}" has a value for each row, not one for each group.\n'
            "Add it to GROUP BY, or put it in an aggregate such as AVG."
        )

    def _grouping_bits(self, node: exp.Expression) -> Typed:
        """A bit for each of some keys, the last one lowest, which is set where it is totalled."""
        bits: list[Expr] = []
        for each in map(bare, parts(node, "expressions").get("expressions", ())):
            value = self.value(each).expr
            flag = grouping_column(value.name) if isinstance(value, Column) else ""
            if flag not in self._scope.schema:
                bits = []
                break
            bits = [
                Call("add", (Call("multiply", (x, Literal(2, INT))), Column(flag))) for x in bits
            ] or [Column(flag)]
        if not bits:
            raise InvalidInputError(
                "GROUPING takes keys of a ROLLUP, a CUBE or GROUPING SETS.\n"
                "Write it like SELECT a, GROUPING(a), COUNT(*) FROM data GROUP BY ROLLUP (a)."
            )
        return Typed(*resolve(bits[0], self._scope.schema))

    def _key(self, node: exp.Expression) -> str | None:
        if type(node) not in self._key_types:
            return None
        try:
            return self._keys.get(self._rows.value(node))
        except InvalidInputError:
            # It holds an aggregate or an alias, or a mistake that its translation will meet.
            return None
