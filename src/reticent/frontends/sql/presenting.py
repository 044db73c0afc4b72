"""What happens to the noisy values: arithmetic, HAVING, ORDER BY, LIMIT and OFFSET."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Column, Expr
from reticent.core.plan.types import DataType, Kind, Schema, to_polars
from reticent.core.plan.typing.operands import Typed
from reticent.engines.polars.public import evaluate
from reticent.frontends.frame import public_table
from reticent.frontends.sql.parsing import bare, parts, unused, whole_number
from reticent.frontends.sql.selects import Groups, Select
from reticent.frontends.sql_adapter.site import pointing_at, refusal
from reticent.postprocess.shown import Presentation


@dataclass(frozen=True)
class _Order:
    value: Expr
    descending: bool
    nulls_last: bool


@dataclass(frozen=True)
class _Arrangement:
    """Every expression is total and was checked against `schema`, so no value can fail it."""

    schema: Schema
    outputs: Mapping[str, Expr]
    having: Expr | None
    order: Sequence[_Order]
    offset: int
    limit: int | None

    def __call__(self, released: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
        computed = {name: e for name, e in self.outputs.items() if not isinstance(e, Column)}
        if not (computed or self.having or self.order or self.offset or self.limit is not None):
            same = {name: released[getattr(e, "name", "")] for name, e in self.outputs.items()}
            return pl.DataFrame(same), pl.Series(np.arange(released.height))
        labels = {name: f"value {index}" for index, name in enumerate(computed)}
        sorting = {f"order {index}": each.value for index, each in enumerate(self.order)}
        rows = self._evaluate(released, {labels[n]: e for n, e in computed.items()} | sorting)
        rows = rows.sort(
            [*sorting, "row"],
            descending=[*(each.descending for each in self.order), False],
            nulls_last=[*(each.nulls_last for each in self.order), False],
        )
        end = None if self.limit is None else self.offset + self.limit
        rows = rows[min(self.offset, rows.height) : end]
        # Polars would read a name such as ^a$ as a pattern.
        shown = {
            name: released[e.name].alias("").gather(rows["row"])
            if isinstance(e, Column)
            else rows[labels[name]]
            for name, e in self.outputs.items()
        }
        return pl.DataFrame(shown), rows["row"]

    def _evaluate(self, released: pl.DataFrame, columns: Mapping[str, Expr]) -> pl.DataFrame:
        """The columns, and the position as "row", of the rows that HAVING keeps."""
        row = unused("row", self.schema)
        inputs = {name: _typed(released[name], dtype) for name, dtype in self.schema.items()}
        inputs[row] = pl.int_range(released.height, eager=True)
        frame = public_table(pl.DataFrame(inputs))
        if self.having is not None:
            frame = frame.filter(self.having)
        return evaluate(frame.select([("row", Column(row)), *columns.items()]).table)


def _typed(values: pl.Series, dtype: DataType) -> pl.Series:
    """In a workload a count is not whole, and an expression of it takes the nearest that is."""
    rounded = values.round() if values.dtype.is_float() and dtype.kind is Kind.INT else values
    return rounded.cast(to_polars(dtype), strict=False)


def presentation(select: Select, groups: Groups, schema: Schema) -> Presentation:
    outputs = {name: value.expr for name, value in groups.outputs.items()}
    arrangement = _Arrangement(
        schema,
        outputs,
        None if select.having is None else _condition(select.having, groups),
        [_order(node, select, groups) for node in select.order],
        _row_count(select.clauses.get("offset")) or 0,
        _row_count(select.clauses.get("limit")),
    )
    sources = {name: e.name for name, e in outputs.items() if isinstance(e, Column)}
    return Presentation(arrangement, sources)


def _condition(node: exp.Expression, groups: Groups) -> Expr:
    value = groups.value(node)
    if value.kind not in (Kind.BOOL, Kind.NULL):
        raise refusal(node, f"HAVING needs a condition, not {value}.\nCompare it with something.")
    return value.expr


def _order(node: exp.Expression, select: Select, groups: Groups) -> _Order:
    with pointing_at(node):
        args = parts(node, "this desc nulls_first")
        value = _sorted_by(bare(args["this"]), select, groups)
        if not value.dtype.is_scalar or value.kind is Kind.NULL:
            raise InvalidInputError(f"Cannot sort by {value}.\nUse a number, text or time.")
    return _Order(value.expr, "desc" in args, "nulls_first" not in args)


def _sorted_by(node: exp.Expression, select: Select, groups: Groups) -> Typed:
    """In ORDER BY, an alias comes before a column."""
    if (index := select.at_position(node)) is not None:
        return list(groups.outputs.values())[index]
    return groups.output(node) or groups.value(node)


def _row_count(clause: exp.Expression | None) -> int | None:
    if clause is None:
        return None
    count = whole_number(parts(clause, "expression").get("expression", clause))
    if count is None:
        raise refusal(clause, "LIMIT and OFFSET take a whole number.\nWrite it like LIMIT 10.")
    return count
