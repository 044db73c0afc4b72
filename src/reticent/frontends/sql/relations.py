"""A table as a query sees it: its visible names, and what is publicly known of its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Column, Expr, Literal
from reticent.core.plan.statistics import Bounds
from reticent.core.plan.types import BOOL, Kind
from reticent.core.plan.typing import resolve
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.frame import Frame
from reticent.frontends.sql.parsing import aggregate_name, parts
from reticent.frontends.sql_adapter import Scope, duckdb, translate_node
from reticent.frontends.sql_adapter.site import column_among, match_name, pointing_at

_PLAIN = (Kind.NULL, Kind.INT, Kind.FLOAT, Kind.STRING)


@dataclass(frozen=True)
class Known:
    """What the declaration or the text of the query says of a value."""

    bounds: Bounds | None = None
    keys: tuple[object, ...] | None = None
    labels: tuple[str, ...] | None = None
    scores: tuple[float | None, ...] | None = None


@dataclass(frozen=True)
class Relation:
    frame: Frame
    visible: Sequence[tuple[str, str]]
    """The columns of *, each by its name in SQL and its name in the frame."""
    known: Mapping[str, Known]
    """By the name in the frame."""
    tables: Mapping[str, Mapping[str, str]]
    """For each qualifier, the name in the frame of each of its columns."""

    @staticmethod
    def of(frame: Frame, known: Mapping[str, Known]) -> "Relation":
        return Relation(frame, [(name, name) for name in frame.schema], known, {})

    def called(self, name: str) -> "Relation":
        return replace(self, tables={name: dict(self.visible)})

    def filter(self, condition: exp.Expression) -> "Relation":
        with pointing_at(condition):
            return replace(self, frame=self.frame.filter(self.value(condition).expr))

    def value(self, node: exp.Expression) -> Typed:
        """Translate an expression of one row."""
        return typed(node, self._scope)

    def has(self, name: str) -> bool:
        return match_name(name, self._by_name) is not None

    def column(self, name: str) -> str:
        """The name in the frame of a column that has no qualifier."""
        first, *others = self._by_name[column_among(name, self._by_name)]
        if others:
            raise InvalidInputError(
                f'More than one table has a column "{name}".\n'
                f"Say which, as in {next(iter(self.tables))}.{name}."
            )
        return first

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, column in self.visible:
            found.setdefault(name, []).append(column)
        return found

    @cached_property
    def _scope(self) -> Scope:
        return Scope(self.frame.schema, tables=self.tables, rules=duckdb.RULES, bind=self._bind)

    def _bind(self, node: exp.Expression) -> Typed | None:
        if function := aggregate_name(node):
            raise InvalidInputError(
                f"{function} is an aggregate, and only a value of one row can go here.\n"
                "Test it in HAVING, or compute it in a subquery that groups by the identifier."
            )
        if not (isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier)):
            return None
        if "table" in parts(node, "this table"):
            return None
        name = self.column(node.name)
        return Typed(Column(name), self.frame.schema[name])


def typed(node: exp.Expression, scope: Scope) -> Typed:
    with pointing_at(node):
        return Typed(*resolve(translate_node(node, scope), scope.schema))


def known_of(expr: Expr, columns: Mapping[str, Known]) -> Known:
    if isinstance(expr, Column):
        return columns.get(expr.name, Known())
    if isinstance(expr, Call) and expr.op in ("cast", "within") and _is_flag(expr):
        return Known(bounds=(0.0, 1.0))
    outcomes = _outcomes(expr)
    if not all(isinstance(each, Literal) and each.dtype.kind in _PLAIN for each in outcomes):
        return Known()
    values = tuple(dict.fromkeys(each.value for each in outcomes if isinstance(each, Literal)))
    numbers = [float(value) for value in values if isinstance(value, int | float)]
    if len(numbers) == 1:
        numbers.append(0.0 if numbers[0] else 1.0)
    return Known((min(numbers), max(numbers)) if numbers else None, values)


def _is_flag(call: Call) -> bool:
    """Whether a cast, or its check of the range, is of a Boolean."""
    (inner,) = call.args
    if call.op == "within":
        return isinstance(inner, Call) and inner.op == "cast" and _is_flag(inner)
    return call.options[-2] == BOOL


def _outcomes(expr: Expr) -> list[Expr]:
    """The expressions among which CASE chooses."""
    if not (isinstance(expr, Call) and expr.op == "case"):
        return [expr]
    return [each for branch in (*expr.args[1::2], expr.args[-1]) for each in _outcomes(branch)]
