"""Expressions of a group: over its keys, its aggregates, and the names of earlier items."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from reticent.analysis.expression_operands import Typed
from reticent.base.errors import InvalidInputError
from reticent.base.types import Schema
from reticent.frontends.sql.relations import typed
from reticent.frontends.sql.selects import Key, Select, output_names
from reticent.frontends.sql_adapter import Scope, duckdb
from reticent.frontends.sql_adapter.scope import match_name
from reticent.plan.expressions import Column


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
        if not isinstance(node, exp.Column):
            return None
        if output := self.output(node):
            return output
        self._rows.value(node)
        raise InvalidInputError(
            f'"{node.name}" has a value for each row, not one for each group.\n'
            "Add it to GROUP BY, or put it in an aggregate such as AVG."
        )

    def _key(self, node: exp.Expression) -> str | None:
        if type(node) not in self._key_types:
            return None
        try:
            return self._keys.get(self._rows.value(node))
        except InvalidInputError:
            # It holds an aggregate or an alias, or a mistake that its translation will meet.
            return None
