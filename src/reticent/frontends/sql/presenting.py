"""What a SELECT does with noisy values: arithmetic, HAVING, windows, ORDER BY and LIMIT.

Every expression is total and is checked against the schema, so no value can fail it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl
from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Column, Expr, columns_of
from reticent.core.plan.types import DataType, Kind, Schema
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql.evaluating import evaluated
from reticent.frontends.sql.parsing import bare, parts, unused, whole_number
from reticent.frontends.sql.ranking import Sorting, Step, Window, ordering_of
from reticent.frontends.sql.selects import Groups, Key, Select
from reticent.frontends.sql_adapter.site import pointing_at, refusal
from reticent.postprocess.results import Ordering, Results

Answers: TypeAlias = dict[object, Results]


@dataclass(frozen=True, eq=False)
class Computed:
    """A table that is computed from the answers to some `parts`, which are private aggregates."""

    schema: Schema
    parts: tuple[object, ...]
    run: Callable[[Answers], Results]

    def then(self, step: Callable[[Results], Results], schema: Schema) -> "Computed":
        return Computed(schema, self.parts, lambda answers: step(self.run(answers)))

    def once(self) -> "Computed":
        """It is kept among the answers, however often it is read."""

        def run(answers: Answers) -> Results:
            return answers.get(self) or answers.setdefault(self, self.run(answers))

        return Computed(self.schema, self.parts, run)


Subqueries: TypeAlias = Callable[[exp.Expression], Computed]


def parts_of(*tables: Computed) -> tuple[object, ...]:
    return tuple(dict.fromkeys(part for table in tables for part in table.parts))


class Presented(Groups):
    """Where `keys` is None, the rows of the `table` are those of FROM, and not groups."""

    def __init__(
        self,
        select: Select,
        table: Computed,
        subqueries: Subqueries,
        keys: Sequence[Key] | None = None,
        aggregates: Mapping[int, str] | None = None,
    ) -> None:
        self._select, self._table, self._subqueries = select, table, subqueries
        self._is_grouped, self._schema = keys is not None, dict(table.schema)
        self._scalars: dict[str, Computed] = {}
        self._windows: dict[str, Step] = {}
        super().__init__(select, keys or (), aggregates or {}, self._schema)

    def where(self, condition: exp.Expression) -> Computed:
        """The table's own columns, in the rows that pass."""
        test, own = self._condition(condition, "WHERE"), self._table.schema

        def kept(rows: Results) -> Results:
            rows = self._filter(rows, test)
            return rows.having({name: rows.columns[name] for name in own})

        return self._with_scalars().then(kept, own)

    def whole(self) -> Computed:
        clauses, having = self._select.clauses, self._select.having
        before = None if having is None else self._condition(having, "HAVING")
        after = (
            self._condition(clauses["qualify"].this, "QUALIFY") if "qualify" in clauses else None
        )
        order = [key for node in self._select.order for key in self._order(node)]
        first, count = (_row_count(clauses.get(name)) for name in ("offset", "limit"))
        outputs = {name: value.expr for name, value in self.outputs.items()}

        def arrange(rows: Results) -> Results:
            rows = self._filter(rows, before)
            for name, step in self._windows.items():
                rows = rows.having({**rows.columns, name: step(rows)})
            rows = self._filter(rows, after)
            if order:
                rows = rows.take(ordering_of(rows, self._schema, [], order).order)
            values = evaluated(list(outputs.values()), rows, self._schema)
            rows = rows.having(dict(zip(outputs, values, strict=True)))
            rows = distinct(rows) if "distinct" in clauses else rows
            is_cut = first or count is not None
            return rows.take(np.arange(rows.height)[first:][:count]) if is_cut else rows

        schema = {name: value.dtype for name, value in self.outputs.items()}
        return self._with_scalars().then(arrange, schema)

    def _bind(self, node: exp.Expression) -> Typed | None:
        if isinstance(node, exp.Window):
            named = self._select.clauses.get("windows", ())
            return Window(node, named, self.value, self._schema, self._add_window).value()
        if isinstance(node, exp.Subquery):
            table = self._subqueries(node)
            if len(table.schema) != 1:
                raise InvalidInputError("This subquery must give one value.\nSelect one column.")
            name = self._declare(*table.schema.values())
            self._scalars[name] = table
            return Typed(Column(name), self._schema[name])
        is_column = isinstance(node, exp.Column) and (node.table or self._rows.has(node.name))
        return self._rows.value(node) if is_column and not self._is_grouped else super()._bind(node)

    def _declare(self, dtype: DataType) -> str:
        name = unused("computed", self._schema)
        self._schema[name] = dtype
        return name

    def _add_window(self, dtype: DataType, step: Step) -> Typed:
        name = self._declare(dtype)
        self._windows[name] = step
        return Typed(Column(name), dtype)

    def _with_scalars(self) -> Computed:
        """A subquery's value is null unless it has exactly one row."""

        def run(answers: Answers) -> Results:
            rows = self._table.run(answers)
            for name, table in self._scalars.items():
                found = table.run(answers).detached()
                (values,) = found.columns.values()
                places = np.full(rows.height, 0 if found.height == 1 else -1)
                rows = rows.having({**rows.columns, name: values.take(places)})
            return rows

        return Computed(self._schema, parts_of(self._table, *self._scalars.values()), run)

    def _filter(self, rows: Results, test: Expr | None) -> Results:
        return rows if test is None else rows.take(np.flatnonzero(passes(rows, self._schema, test)))

    def _condition(self, node: exp.Expression, clause: str) -> Expr:
        value = self.value(node)
        if clause != "QUALIFY" and columns_of(value.expr) & self._windows.keys():
            raise refusal(node, f"{clause} comes before any window.\nTest a window in QUALIFY.")
        return condition_of(node, value, clause)

    def _order(self, node: exp.Expression) -> list[Sorting]:
        """In ORDER BY, an alias comes before a column."""
        with pointing_at(node):
            key, values = bare(node.this), list(self.outputs.values())
            if (index := self._select.at_position(key)) is not None:
                values = [values[index]]
            elif not (isinstance(key, exp.Var) and key.name.upper() == "ALL"):
                values = [self.output(key) or self.value(key)]
            return [Sorting.of(node, each) for each in values]


def condition_of(node: exp.Expression, value: Typed, clause: str) -> Expr:
    if value.kind not in (Kind.BOOL, Kind.NULL):
        raise refusal(node, f"{clause} needs a condition, not {value}.\nCompare it with something.")
    return value.expr


def passes(rows: Results, schema: Schema, test: Expr) -> np.ndarray:
    return evaluated([test], rows, schema)[0].shown.cast(pl.Boolean).fill_null(False).to_numpy()


def distinct(rows: Results) -> Results:
    groups = Ordering(rows.height, rows.frame.get_columns()).groups
    return rows.take(np.sort(groups.order[groups.start]))


def _row_count(clause: exp.Expression | None) -> int | None:
    if clause is None:
        return None
    count = whole_number(parts(clause, "expression").get("expression", clause))
    if count is None:
        raise refusal(clause, "LIMIT and OFFSET take a whole number.\nWrite it like LIMIT 10.")
    return count
