"""Running a plan's expressions on made-up rows, before the charge.

An engine runs an expression only on the rows that reach it. If one always failed, the error would
show whether any row had passed the filters, joins and branches before it. So every call runs by
itself, on made-up columns in place of its arguments, and every expression runs whole as well.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan import tables as plan
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import RANGES, Call, Column, Expr, Literal, Value, columns_of
from reticent.core.plan.types import DataType, Kind, Schema, to_series
from reticent.core.stability.rules import describe
from reticent.engines.polars.public import collect, count_rows
from reticent.engines.polars.running import require_threads

_HEIGHT = 8
_VALUES: dict[Kind, tuple[Value, ...]] = {
    Kind.BOOL: (True, False),
    Kind.FLOAT: (1.5, 0.0, -2.0, float("nan"), float("inf")),
    Kind.STRING: ("a", "1", "", "2024-01-31", "Aé b, 2.5"),
    **{kind: (1, 0, -1, 20_000, *ends) for kind, ends in RANGES.items()},
    Kind.TIME: (1, 20_000, *RANGES[Kind.TIME]),
}
_MOST_REMEMBERED = 10_000


@dataclass(frozen=True)
class _Trial:
    call: Call
    """It reads the columns "0", "1" and so on."""
    types: tuple[DataType, ...]


_passed: set[tuple[str, _Trial]] = set()
"""With the engine's name. A trial holds no user's column, so its outcome never changes."""


class TriedEngine(ABC):
    """What every engine does with public rows alone."""

    name: str

    @abstractmethod
    def failure_of(self, rows: plan.Public, fields: Sequence[plan.Field]) -> str | None:
        """Compute every field on every one of some public rows, and give any error's message."""

    def count_rows(self, public: plan.Table) -> int:
        return count_rows(public)

    def try_out(self, query: plan.Step, catalog: Catalog) -> None:
        """Refuse a plan with a part that fails on made-up rows. This reads no private row."""
        require_threads()
        trials: dict[_Trial, None] = {}
        for step in plan.steps_of(query):
            if isinstance(step, plan.Apply):
                _try_python(step, describe(step.table, catalog).schema)
            calls = [each.expr for each in plan.fields_of(step) if isinstance(each.expr, Call)]
            if calls:
                schema = describe(plan.inputs_of(step)[0], catalog).schema
                trials |= {trial: None for call in calls for trial in _trials_of(call, schema)}
        new = [trial for trial in trials if (self.name, trial) not in _passed]
        if new and self.failure_of(*_table_of(new)):
            raise _refusal(self, new)
        if len(_passed) > _MOST_REMEMBERED:
            _passed.clear()
        _passed.update((self.name, trial) for trial in new)


def _trials_of(whole: Call, schema: Schema) -> Iterator[_Trial]:
    """Inner calls come first. A constant argument stays, since engines treat constants apart."""

    def alone(call: Call) -> Iterator[_Trial]:
        args: list[Expr] = []
        types: list[DataType] = []
        for arg in call.args:
            if isinstance(arg, Call):
                yield from alone(arg)
            if columns_of(arg):
                args.append(Column(str(len(types))))
                types.append(_type_of(arg, schema))
            else:
                args.append(arg)
        yield _Trial(replace(call, args=tuple(args)), tuple(types))

    yield from alone(whole)
    names = sorted(columns_of(whole))
    renamed = _renamed(whole, {name: str(i) for i, name in enumerate(names)})
    yield _Trial(renamed, tuple(schema[name] for name in names))


def _type_of(expr: Expr, schema: Schema) -> DataType:
    if isinstance(expr, Call):
        result = expr.options[-1]
        assert isinstance(result, DataType)
        return result
    return expr.dtype if isinstance(expr, Literal) else schema[expr.name]


def _renamed(call: Call, names: dict[str, str]) -> Call:
    args = [Column(names[arg.name]) if isinstance(arg, Column) else arg for arg in call.args]
    return replace(call, args=tuple(_renamed(x, names) if isinstance(x, Call) else x for x in args))


def _table_of(trials: Sequence[_Trial]) -> tuple[plan.Public, list[plan.Field]]:
    """Made-up rows, and the trials as fields of them."""
    columns: dict[tuple[int, DataType], str] = {}
    fields: list[plan.Field] = []
    for trial in trials:
        names = {
            str(i): columns.setdefault((i, dtype), f"c{len(columns)}")
            for i, dtype in enumerate(trial.types)
        }
        call = _renamed(trial.call, names)
        fields.append(plan.Field(f"t{len(fields)}", call, _type_of(call, {})))
    return _made_up((name, dtype) for (_, dtype), name in columns.items()), fields


def _made_up(columns: Iterable[tuple[str, DataType]]) -> plan.Public:
    listed = tuple(columns) or (("filler", DataType(Kind.BOOL)),)
    rows = {str(i): _column(dtype, i) for i, (_, dtype) in enumerate(listed)}
    return plan.Public(listed, pl.DataFrame(rows))


def _column(dtype: DataType, position: int) -> pl.Series:
    """The first row has no null. Later rows pair each column's values in another way."""
    if dtype.item is not None:
        items = _column(dtype.item, position).implode()
        return pl.concat([items] * (_HEIGHT - 2) + [items.list.head(0), items.clear(1)])
    values = (dtype.levels or _VALUES.get(dtype.kind, ()))[: _HEIGHT - 2]
    if dtype.kind is Kind.DATETIME and dtype.zone:
        values = values[:-2]  # At the ends of the range, its clocks may show the year 0 or 10000.
    rest = islice(cycle([*values, None]), position + 1, position + _HEIGHT)
    return to_series([next(iter(values), None), *rest], dtype)


def _try_python(step: plan.Apply, schema: Schema) -> None:
    """Rows become Python's values before its function sees them, which can fail for a type."""
    try:
        collect(replace(step, table=_made_up(schema.items()), function=lambda rows: []))
    except (Exception, pl.exceptions.PanicException) as error:
        raise InvalidInputError(
            f"This table's rows cannot be handed to a Python function: {_brief(str(error))}\n"
            "Drop the column of that type first. For a time zone, install the tzdata package."
        ) from None


def _refusal(engine: TriedEngine, trials: Sequence[_Trial]) -> InvalidInputError:
    """Find the first trial that fails, by halves."""
    while len(trials) > 1:
        half = len(trials) // 2
        trials = trials[:half] if engine.failure_of(*_table_of(trials[:half])) else trials[half:]
    call = trials[0].call
    cause = engine.failure_of(*_table_of(trials)) or "the expressions are too large together"
    constants = [f"{each!r:.60}" for each in call.options[:-2] if isinstance(each, str)]
    return InvalidInputError(
        f'"{call.op}"{f" with {constants[0]}" if constants else ""} fails on {engine.name}, '
        f"even on made-up rows: {_brief(cause)}\n"
        "Write its pattern, format or other constants more simply. Nothing was charged."
    )


def _brief(message: str) -> str:
    lines = message.strip().splitlines() or [""]
    return next((line for line in lines if line.startswith("error:")), lines[0])[:300]
