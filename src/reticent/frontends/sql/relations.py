"""A table as a query sees it: its visible names, and what is publicly known of its columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
_COMPUTED = exp.Window, exp.In, exp.Exists, exp.Subquery, exp.Explode


@dataclass(frozen=True)
class Known:
    """What the declaration or the text of the query says of a value."""

    bounds: Bounds | None = None
    keys: tuple[object, ...] | None = None
    labels: tuple[str, ...] | None = None
    scores: tuple[float | None, ...] | None = None
    is_padded: bool = False
    """Whether its last key is a null that a window added, and that a test may take away."""

    def or_null(self) -> "Known":
        if not self.keys or None in self.keys:
            return self
        scores = self.scores and (*self.scores, None)
        return replace(self, keys=(*self.keys, None), scores=scores, is_padded=True)

    def not_null(self) -> "Known":
        if not (self.is_padded and self.keys):
            return self
        scores = self.scores and self.scores[:-1]
        return replace(self, keys=self.keys[:-1], scores=scores, is_padded=False)

    def either(self, other: "Known") -> "Known":
        """Of a value that is this or the other."""
        if self == other:
            return self
        ends = self.bounds and other.bounds and (*self.bounds, *other.bounds)
        keys = self.keys and other.keys and tuple(dict.fromkeys([*self.keys, *other.keys]))
        is_alike = len({type(key) for key in keys or () if key is not None}) == 1
        return Known(ends and (min(ends), max(ends)), keys if is_alike else None)


@dataclass(frozen=True)
class Relation:
    frame: Frame
    visible: Sequence[tuple[str, str]]
    """The columns of *, each by its name in SQL and its name in the frame."""
    known: Mapping[str, Known]
    """By the name in the frame."""
    tables: Mapping[str, Mapping[str, str]]
    """For each qualifier, the name in the frame of each of its columns."""
    most_rows: int | None = None
    """The declared limit on a person's rows."""
    computed: Mapping[str, Expr] = field(default_factory=dict)
    """By their SQL, the values of windows, subqueries and the like."""
    aliases: Mapping[str, exp.Expression] = field(default_factory=dict)
    """What a name stands for where no column has it."""
    groups: Callable[[exp.Expression], Typed] | None = None
    """After GROUP BY, what translates expressions."""
    public_left: Frame | None = None
    """The public table of a LEFT JOIN, whose rows without a match are not in the frame."""

    @staticmethod
    def of(frame: Frame, known: Mapping[str, Known], most_rows: int | None = None) -> "Relation":
        return Relation(frame, [(name, name) for name in frame.schema], known, {}, most_rows)

    def having(self, node: exp.Expression, value: str | Expr) -> "Relation":
        """With a column, or an expression of columns, that a node stands for."""
        expr = Column(value) if isinstance(value, str) else value
        return replace(self, computed={**self.computed, node.sql(): expr})

    def typed(self, column: str) -> Typed:
        return Typed(Column(column), self.frame.schema[column])

    def called(self, name: str) -> "Relation":
        return replace(self, tables={name: dict(self.visible)})

    def filter(self, condition: exp.Expression) -> "Relation":
        with pointing_at(condition):
            test = self.value(condition).expr
            present = _never_null(test)
            known = {n: each.not_null() if n in present else each for n, each in self.known.items()}
            return replace(self, frame=self.frame.filter(test), known=known)

    def value(self, node: exp.Expression) -> Typed:
        """Translate an expression of one row."""
        return self.groups(node) if self.groups else typed(node, self._scope)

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
        may_be_computed = self.computed and (isinstance(node, _COMPUTED) or aggregate_name(node))
        if may_be_computed and (found := self.computed.get(node.sql())):
            return Typed(*resolve(found, self.frame.schema))
        if function := aggregate_name(node):
            raise InvalidInputError(
                f"{function} is an aggregate, and only a value of one row can go here.\n"
                "Test it in HAVING, or compute it in a subquery that groups by the identifier."
            )
        if not (isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier)):
            return None
        if "table" in parts(node, "this table"):
            return None
        if not self.has(node.name) and (alias := match_name(node.name, self.aliases)):
            others = {name: each for name, each in self.aliases.items() if name != alias}
            return replace(self, aliases=others).value(self.aliases[alias])
        return self.typed(self.column(node.name))


def _never_null(test: Expr) -> set[str]:
    """Some columns that are not null where a test is true."""
    match test:
        case Call("and", tests):
            return {name for each in tests for name in _never_null(each)}
        case Call("not", (Call("is_null", values),)) | Call("eq" | "ne" | "is_in", values):
            return {each.name for each in values if isinstance(each, Column)}
    return set()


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
