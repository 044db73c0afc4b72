"""What a dialect supplies: a table of rules, and the spellings and limits that differ.

Values are held in types that no session setting can change the meaning of: dates, datetimes
and durations are the integers of a plan's constants, and an enum is its level's position.
No code outside a dialect's own modules asks which dialect it has.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Value
from reticent.core.plan.types import DataType, Kind
from reticent.engines.sql.trees import (
    FALSE,
    NULL,
    TRUE,
    Sql,
    add,
    case,
    cast,
    column,
    fn,
    gt,
    lt,
    number,
    subtract,
    word,
)

if TYPE_CHECKING:
    from reticent.engines.sql.expressions import Rule
    from reticent.engines.sql.expressions.patterns import Node
    from reticent.engines.sql.expressions.text import Regex


_MOST_REPEATED = 600
"""Repeating this many nodes is cheaper than binding them to a name."""

_CONSTANT = 6
"""The size of a constant. Nothing so small is worth a name."""


class Functions(NamedTuple):
    """The engine's names for the functions that differ in nothing else."""

    array: str
    unnest: str
    transform: str
    filter: str
    list_length: str
    matches: str
    starts_with: str
    ends_with: str


class Dialect(ABC):
    name: ClassVar[str]
    """As sqlglot knows it."""
    title: ClassVar[str]
    text_type: ClassVar[str]
    wide_type: ClassVar[str]
    """Integers of up to 126 bits."""
    rules: ClassVar[Mapping[str, "Rule"]]
    """The rule for each operator. An operator that is not here is refused."""
    functions: ClassVar[Functions]
    colon_lambdas: ClassVar[bool]
    """Whether a lambda is written `LAMBDA x: y` rather than `x -> y`."""
    materializes: ClassVar[bool]
    """Whether it can be told to compute a step once, however often a query reads it."""
    deepest: ClassVar[int]
    """How many brackets the engine can nest, with room left for the query around them."""
    bracket_depths: ClassVar[Mapping[str, int]] = {}
    """The openings of calls that count as more than one bracket."""
    too_deep: ClassVar[tuple[str, ...]]
    """Words by which the engine says that a whole query is nested too deeply."""

    def render(self, tree: Sql) -> str:
        return tree.sql(self.name, copy=False)

    def type_name(self, dtype: DataType) -> str:
        """The type that holds a column."""
        if dtype.item is not None:
            return self.list_type(self.type_name(dtype.item))
        if dtype.kind in (Kind.BOOL, Kind.NULL, Kind.OTHER):
            return "BOOLEAN"
        return {Kind.FLOAT: "DOUBLE", Kind.STRING: self.text_type}.get(dtype.kind, "BIGINT")

    def literal(self, value: Value, dtype: DataType) -> Sql:
        """A constant of exactly the type that holds `dtype`."""
        if value is None:
            return cast(NULL, self.type_name(dtype))
        match dtype.kind:
            case Kind.BOOL:
                return TRUE if value else FALSE
            case Kind.FLOAT:
                return self.real(float(value))
            case Kind.STRING:
                return self.text(str(value))
            case Kind.ENUM:
                return self.integer(list(dtype.levels or ()).index(value))
        return self.integer(int(value))

    def integer(self, value: int) -> Sql:
        return cast(number(value), "BIGINT")

    def real(self, value: float) -> Sql:
        """Through text, since a literal with a point is a decimal."""
        special = {math.inf: "Infinity", -math.inf: "-Infinity"}
        return cast(word("NaN" if value != value else special.get(value, repr(value))), "DOUBLE")

    def refusal(self, what: str, fix: str) -> InvalidInputError:
        """The error for a step whose meaning this engine cannot be held to."""
        return InvalidInputError(f"{what} cannot run on {self.title}.\n{fix}")

    def clipped(self, x: Sql, low: float, high: float) -> Sql:
        """A float that is not NaN, brought within bounds. Null stays null."""
        least, most = self.real(low), self.real(high)
        return case((lt(x, least), least), (gt(x, most), most), otherwise=x)

    def nearest(self, x: Sql) -> Sql:
        """A float below 2^51 in size as the nearest BIGINT, ties to even.

        Adding 1.5·2^52 leaves no bits for a fraction, so the sum does the rounding.
        """
        return subtract(cast(add(x, self.real(1.5 * 2**52)), "BIGINT"), self.integer(3 * 2**51))

    def shielded(self, x: Sql) -> Sql:
        """A stored float, which no filter can be moved into the scan of.

        There it would skip Parquet row groups by statistics that leave NaN out, and so by other
        people's rows.
        """
        return add(x, self.real(0.0))

    def array(self, items: Sequence[Sql]) -> Sql:
        return fn(self.functions.array, *items)

    def unnested(self, items: Sequence[Sql]) -> Sql:
        """A column that makes one row of each item."""
        return fn(self.functions.unnest, self.array(items))

    def opaque(self, x: Sql) -> Sql:
        """The value of a column, whose formula the optimiser can no longer see."""
        return self.unnested([x])

    def over_items(self, function: str, items: Sql, name: str, body: Sql) -> Sql:
        """Call a function of a list and a lambda, whose body knows each item as `name`."""
        item, colon = exp.to_identifier(name), self.colon_lambdas
        return fn(function, items, exp.Lambda(this=body, expressions=[item], colon=colon))

    def let(self, values: Sequence[Sql], body: Callable[..., Sql]) -> Sql:
        """`body(*values)`, in which the values are evaluated once if that saves much.

        Rules that mention a value twice would otherwise nest into exponential SQL. A lambda over
        a list of one item serves as the binding. It is slower than plain SQL, so a small value is
        repeated instead.
        """
        slots = [_slot(value) for value in values]
        tree, ids = body(*slots), set(map(id, slots))
        mentions = Counter(map(id, tree.dfs(prune=lambda node: id(node) in ids)))
        shared = [slot for slot in slots if mentions[id(slot)] > 1 and _size(slot) > _CONSTANT]
        repeated = sum((mentions[id(slot)] - 1) * _size(slot) for slot in shared)
        return self._bound(shared, tree) if repeated > _MOST_REPEATED else tree

    def once(self, values: Sequence[Sql], body: Callable[..., Sql]) -> Sql:
        """`body(*values)`, for values that are costly however short their SQL is."""
        slots = [_slot(value) for value in values]
        return self._bound(slots, body(*slots))

    def mapped(self, items: Sql, body: Callable[[Sql], Sql]) -> Sql:
        """The list of `body(item)`."""
        return self._over_items(self.functions.transform, items, body)

    def filtered(self, items: Sql, test: Callable[[Sql], Sql]) -> Sql:
        """The items for which `test(item)` is true."""
        return self._over_items(self.functions.filter, items, test)

    def _bound(self, slots: Sequence[Sql], tree: Sql) -> Sql:
        """One value is bound as it is, and several as the fields f0, f1 and so on."""
        name, fields = _unused_name(tree), {f"f{i}": slot.this for i, slot in enumerate(slots)}
        item = self.record(fields) if len(slots) > 1 else slots[0].this
        for field, slot in zip(fields, slots, strict=True):
            slot.set("this", column(field, name) if len(slots) > 1 else column(name))
        results = self.over_items(self.functions.transform, self.array([item]), name, tree)
        return self.item_at(results, number(0))

    def _over_items(self, function: str, items: Sql, body: Callable[[Sql], Sql]) -> Sql:
        slot = _slot(exp.Null())
        tree = body(slot)
        name = _unused_name(tree)
        slot.set("this", column(name))
        return self.over_items(function, items, name, tree)

    @abstractmethod
    def position(self, block: Sequence[Sql], order: Sequence[Sql]) -> Sql:
        """A row's place in its block, from 1, as a BIGINT."""

    @abstractmethod
    def clustering(self, name: str) -> exp.Hint | None:
        """A hint that brings equal values of a column together, where rows are on many machines."""

    def sending(self, table: str) -> exp.Hint | None:
        """A hint that sends one side of a join to every machine, where there are many."""
        return None

    @abstractmethod
    def lower_median(self, x: Sql) -> Sql:
        """An aggregate: the middle value, or the lower of two."""

    @abstractmethod
    def item_at(self, items: Sql, index: Sql) -> Sql:
        """The item at a small index from 0, or null if the index is -1 or past the end."""

    @abstractmethod
    def record(self, fields: Mapping[str, Sql]) -> Sql: ...

    @abstractmethod
    def list_type(self, item: str) -> str: ...

    @abstractmethod
    def text(self, value: str) -> Sql:
        """A user's text, in hexadecimal, so that no setting reads an escape or variable in it."""

    @abstractmethod
    def comparable(self, x: Sql, dtype: DataType) -> Sql:
        """A value that compares, groups and sorts by code point, whatever the collation."""

    @abstractmethod
    def whole(self, x: Sql) -> Sql:
        """A float below 2^63 in size, cut towards 0, as a BIGINT."""

    @abstractmethod
    def quotient(self, x: Sql, y: Sql) -> Sql:
        """The quotient of two integers, cut towards 0. It must exist and fit a BIGINT."""

    @abstractmethod
    def shifted(self, x: Sql, bits: int) -> Sql:
        """A BIGINT over 2^bits, rounded down."""

    @abstractmethod
    def hash(self, *values: Sql) -> Sql:
        """A well-mixed BIGINT that is not negative, and is equal for equal values."""

    @abstractmethod
    def checked(self, op: str, x: Sql, y: Sql) -> Sql:
        """Add, subtract or multiply BIGINTs, giving null on overflow."""

    @abstractmethod
    def floor(self, x: Sql) -> Sql:
        """A float rounded down, as a float."""

    @abstractmethod
    def float_text(self, x: Sql) -> Sql:
        """A finite float other than 0, as Polars spells it. No other float makes this fail."""

    @abstractmethod
    def date(self, days: Sql) -> Sql:
        """The engine's own DATE for a count of days from 1970."""

    @abstractmethod
    def days(self, date: Sql) -> Sql:
        """The inverse of `date`, as a BIGINT."""

    @abstractmethod
    def plus_months(self, date: Sql, months: int) -> Sql:
        """The same day of another month, or that month's last."""

    @abstractmethod
    def regex(self, tree: "Node") -> "Regex":
        """A pattern for the engine's regex library."""


def _slot(value: Sql) -> Sql:
    """A node that prints as its content, which can be swapped for a name in every place at once."""
    return exp.Tag(this=value, prefix="", postfix="")


def _unused_name(body: Sql) -> str:
    """A name that no lambda in the body hides."""
    taken = {step.expressions[0].name for step in body.find_all(exp.Lambda)}
    return next(name for index in count() if (name := f"_v{index}") not in taken)


def _size(tree: Sql) -> int:
    """About how many nodes are printed, counting those that are text already."""
    nodes = (node for node in tree.dfs() if not isinstance(node, exp.Tag))
    return sum(1 + (len(node.name) // 8 if isinstance(node, exp.Var) else 0) for node in nodes)
