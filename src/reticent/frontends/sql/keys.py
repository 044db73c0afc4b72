"""The public keys of a query: from USING KEYS, the declaration, or a CASE of constants."""

from collections.abc import Sequence
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import polars as pl
from sqlglot import exp

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan.expressions import Column, Literal
from reticent.core.plan.tables import Field
from reticent.core.plan.types import DataType, Kind, to_polars
from reticent.core.stability.periods import dated_fields
from reticent.frontends.frame import Frame, public_table
from reticent.frontends.sql.joining import keys_of_public_left
from reticent.frontends.sql.parsing import bare, parts, whole_number
from reticent.frontends.sql.relations import Relation, known_of, typed
from reticent.frontends.sql.selects import Item, Key
from reticent.frontends.sql.sources import Tables, table_named
from reticent.frontends.sql_adapter import Scope
from reticent.frontends.sql_adapter.site import pointing_at, refusal
from reticent.io.frames import with_times

_PYTHON_TYPES: dict[Kind, tuple[type, ...]] = {
    Kind.BOOL: (bool,),
    Kind.INT: (int,),
    Kind.FLOAT: (int, float),
    Kind.STRING: (str,),
    Kind.ENUM: (str,),
    Kind.DATE: (date,),
    Kind.DATETIME: (datetime,),
    Kind.TIME: (time,),
}

_TIMES = (Kind.DATE, Kind.DATETIME, Kind.TIME)
_MOST_KNOWN = 256
_known: dict[tuple[str, DataType, str], Frame] = {}


def listed_keys(node: exp.Expression, keys: Sequence[Key], tables: Tables) -> Frame:
    with pointing_at(node):
        if isinstance(node, exp.Column):
            return _from_table(table_named(parts(node, "this")["this"].name, tables), keys)
        if not isinstance(node, exp.Array) or not node.expressions:
            raise InvalidInputError(
                "USING KEYS takes a list of keys, or the name of a public table.\n"
                "Write it like USING KEYS ['A', 'B'] or USING KEYS [('A', 1), ('B', 2)]."
            )
        rows = [_row(each, keys) for each in parts(node, "expressions")["expressions"]]
        return _table(keys, rows)


def known_keys(keys: Sequence[Key], rows: Relation) -> list[Frame]:
    """Tables whose product, with the keys that types imply, is every key. Or else none."""
    joined = keys_of_public_left(rows, [(key.name, key.value.expr) for key in keys])
    factors = [joined] if joined else []
    for key in (key for key in keys if not (joined and key.name in joined.schema)):
        values, dtype = known_of(key.value.expr, rows.known).keys, key.value.dtype
        if values is not None:
            with pointing_at(key.node):
                factors.append(_known_table(key, values))
        elif dtype.kind is not Kind.BOOL and dtype.levels is None:
            field = Field(key.name, key.value.expr, dtype)
            if not dated_fields(rows.frame.table, [field], rows.frame.catalog):
                return []
    return factors


def _from_table(table: Relation, keys: Sequence[Key]) -> Frame:
    if table.frame.facts.stability is not None:
        raise InvalidInputError(
            "Keys cannot come from a private table.\n"
            "Name a public one, or leave out USING KEYS and pass --delta or delta= to choose "
            "them privately."
        )
    columns = []
    for key in keys:
        names = [name for name in (key.name, Item(key.node).name(key.name)) if table.has(name)]
        if len(keys) == len(table.visible) == 1:
            names = [table.visible[0][0]]
        if not names:
            raise InvalidInputError(
                f'This table has no column "{key.name}", only {quoted(dict(table.visible))}.\n'
                "Rename the table's column, or give the key that column's name with AS in SELECT."
            )
        columns.append((key.name, Column(table.column(names[0]))))
    return table.frame.select(columns)


def _row(node: exp.Expression, keys: Sequence[Key]) -> list[object]:
    cells = node.expressions if isinstance(node, exp.Tuple) else [node]
    with pointing_at(node):
        if len(cells) != len(keys):
            raise InvalidInputError(
                f"Each key needs one value for each of {quoted(key.name for key in keys)}.\n"
                "Write several like USING KEYS [('A', 1), ('B', 2)]."
            )
        return [_fit(_constant(bare(cell)), key) for cell, key in zip(cells, keys, strict=True)]


def _constant(node: exp.Expression) -> object:
    """A date or a timestamp is left as text."""
    if (whole := whole_number(node)) is not None and node.name.isascii():
        return whole
    if isinstance(node, exp.Cast) and node.to.this in exp.DataType.TEMPORAL_TYPES:
        node = node.this
    value = None if node.find(exp.Column) else typed(node, Scope({})).expr
    if not isinstance(value, Literal) or value.dtype.kind in (Kind.DATETIME, Kind.DURATION):
        raise refusal(node, "A key must be a constant.\nPut text in single quotes, as in 'A'.")
    return value.value


def _fit(value: object, key: Key) -> object:
    dtype = key.value.dtype
    fitted = _moment(value, dtype) if dtype.kind in _TIMES else value
    if value is not None and type(fitted) not in _PYTHON_TYPES.get(dtype.kind, ()):
        raise InvalidInputError(
            f'The key {value!r:.60} does not fit "{key.name}", which is of type {dtype}.\n'
            "Write keys of that type, or CAST the column in GROUP BY."
        )
    return fitted


def _moment(value: object, dtype: DataType) -> date | time | None:
    try:
        if dtype.kind is Kind.DATE:
            return date.fromisoformat(str(value))
        if dtype.kind is Kind.TIME:
            return time.fromisoformat(str(value)).replace(tzinfo=None)
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    if dtype.zone is None:
        return None if moment.tzinfo else moment
    zone = ZoneInfo(dtype.zone)
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def _table(keys: Sequence[Key], rows: Sequence[Sequence[object]]) -> Frame:
    columns = {}
    for index, key in enumerate(keys):
        dtype = pl.String() if key.value.dtype.is_text else to_polars(key.value.dtype)
        columns[key.name] = pl.Series([row[index] for row in rows], dtype=dtype, strict=False)
    table = pl.DataFrame(columns)
    return public_table(with_times(table) if pl.Time in table.dtypes else table)


def _known_table(key: Key, values: tuple[object, ...]) -> Frame:
    """A plan's many queries share one table for each column. Values that print alike are alike."""
    label = key.name, key.value.dtype, repr(values)
    if (table := _known.get(label)) is None:
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        table = _known[label] = _table([key], [[_fit(value, key)] for value in values])
    return table
