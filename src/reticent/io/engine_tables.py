"""Private tables that stay where they are, in Spark or DuckDB."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from reticent.core.errors import DataError, InvalidInputError
from reticent.core.plan.types import (
    BOOL,
    DATE,
    DATETIME,
    DURATION,
    FLOAT,
    INT,
    NULL,
    OTHER,
    STRING,
    DataType,
    Kind,
    Schema,
)
from reticent.io.schema import distinct_names, read_declaration
from reticent.io.source import Columns, Source, reading

EngineName: TypeAlias = Literal["spark", "duckdb"]

_CONVERSIONS = {(Kind.INT, Kind.FLOAT), (Kind.STRING, Kind.ENUM)}


@dataclass(frozen=True)
class Stored:
    dtype: DataType
    form: str = ""
    """How it is held, where that changes how it is read."""
    item: "Stored | None" = None


# An instant has no zone of its own, and the session's must not matter.
_INSTANT = Stored(DataType(Kind.DATETIME, zone="UTC"))

_SPARK = {
    **dict.fromkeys(("byte", "short", "integer", "long"), Stored(INT)),
    **dict.fromkeys(("float", "double"), Stored(FLOAT)),
    **dict.fromkeys(("string", "char", "varchar"), Stored(STRING)),
    "boolean": Stored(BOOL),
    "decimal": Stored(FLOAT, "decimal"),
    "date": Stored(DATE),
    "timestamp": _INSTANT,
    "timestamp_ntz": Stored(DATETIME),
    "daytimeinterval": Stored(DURATION),
    "void": Stored(NULL),
}

_DUCKDB = {
    **dict.fromkeys(("tinyint", "smallint", "integer", "bigint"), Stored(INT)),
    **dict.fromkeys(("utinyint", "usmallint", "uinteger"), Stored(INT)),
    **dict.fromkeys(("ubigint", "hugeint", "uhugeint"), Stored(INT, "wide")),
    **dict.fromkeys(("float", "double"), Stored(FLOAT)),
    **dict.fromkeys(("varchar", "enum", "uuid"), Stored(STRING)),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms"), Stored(DATETIME)),
    "boolean": Stored(BOOL),
    "decimal": Stored(FLOAT, "decimal"),
    "date": Stored(DATE),
    "timestamp_ns": Stored(DATETIME, "nanoseconds"),
    "timestamp with time zone": _INSTANT,
    "interval": Stored(DURATION),
    "null": Stored(NULL),
}


@dataclass(frozen=True, eq=False, repr=False)
class Host:
    """Where queries run: a Spark session, or a DuckDB connection or any of its relations."""

    engine: EngineName
    handle: Any


@dataclass(frozen=True, eq=False, repr=False)
class EngineTable:
    """A Spark frame or a DuckDB relation. Only its `schema` is public."""

    host: Host
    native: Any
    """With its columns renamed s0, s1, ..."""
    slots: Mapping[str, str]
    """Which of those each column is."""
    stored: Mapping[str, Stored]
    schema: Schema
    recoded: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    """For some columns, what to read in place of some values. Text is looked up folded."""
    recipe: str | None = None
    marks: tuple[str, ...] = ()
    required: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For some columns, the values without which a row is dropped as it is read."""

    def keeping(self, keys: Mapping[str, Sequence[Any]], recipe: str) -> "EngineTable":
        return replace(self, required=keys, recipe=recipe)

    def narrowed(self, names: Mapping[int, str]) -> "EngineTable":
        """The columns at some positions, under new names."""
        old = {name: list(self.stored)[position] for position, name in sorted(names.items())}
        stored = {name: self.stored[was] for name, was in old.items()}
        slots = {name: self.slots[was] for name, was in old.items()}
        return EngineTable(self.host, self.native, slots, stored, _types(stored))

    def declared(self, schema: object) -> "EngineTable":
        """The same table with some types overridden, where the engine can do that by itself."""
        types = read_declaration(schema, self.schema)
        for name, wanted in types.items():
            found = self.stored[name].dtype
            if wanted != found and (found.kind, wanted.kind) not in _CONVERSIONS:
                raise InvalidInputError(
                    f'The column "{name}" holds {found}, which this engine does not read as '
                    f"{wanted}.\nDeclare it as {found} and cast it in the query, or cast it "
                    "before passing the table."
                )
        return replace(self, schema=Columns({**self.schema, **types}))

    def merges(self, name: str) -> bool:
        """Whether ordinary values that differ may be read as equal."""
        stored, wanted = self.stored[name], self.schema[name]
        if name in self.recoded:
            return True
        if wanted == STRING:
            return False
        return stored.form in ("wide", "decimal", "nanoseconds") or wanted != stored.dtype

    def identified_by(self, name: str) -> "EngineTable":
        """The same table, with wide numbers in a column read as their digits."""
        stored = self.stored[name]
        if stored.form not in ("wide", "decimal") or self.schema[name] != stored.dtype:
            return self
        digits = Stored(STRING, "digits")
        return replace(
            self,
            stored={**self.stored, name: digits},
            schema=Columns({**self.schema, name: STRING}),
        )

    def __repr__(self) -> str:
        return f"EngineTable({self.schema!r})"


Private: TypeAlias = Source | EngineTable


def engine_of(data: object) -> EngineName | None:
    """A library that is not loaded cannot have made `data`, so neither is imported here."""
    spark, duckdb = sys.modules.get("pyspark.sql"), sys.modules.get("duckdb")
    if spark and isinstance(data, spark.DataFrame):
        return "spark"
    return "duckdb" if duckdb and isinstance(data, duckdb.DuckDBPyRelation) else None


def engine_table(data: Any) -> EngineTable:
    """Wrap a Spark frame or a DuckDB relation. No row is read."""
    with reading("The table", "Check that its session or connection is still open."):
        slots = {name: f"s{i}" for i, name in enumerate(distinct_names(data.columns))}
        if not slots:
            raise DataError("The table has no columns.\nPass a table with at least one.")
        if engine_of(data) == "spark":
            if data.isStreaming:
                raise InvalidInputError("A stream is not a table.\nPass a snapshot of it.")
            host, native = Host("spark", data.sparkSession), data.toDF(*slots.values())
            types = [_from_spark(each.dataType) for each in data.schema]
        else:
            renames = (f"#{i} AS {slot}" for i, slot in enumerate(slots.values(), start=1))
            native = data.project(", ".join(renames))
            host, types = Host("duckdb", native), [_from_duckdb(each) for each in data.types]
    stored = dict(zip(slots, types, strict=True))
    return EngineTable(host, native, slots, stored, _types(stored))


def _from_spark(native: Any) -> Stored:
    name = native.typeName()
    if name == "array":
        return _list_of(_from_spark(native.elementType))
    return _SPARK.get(name, Stored(OTHER))


def _from_duckdb(native: Any) -> Stored:
    """An enum is text: its levels may have come from the rows, as from a pandas Categorical."""
    if native.id in ("list", "array"):
        return _list_of(_from_duckdb(dict(native.children)["child"]))
    return _DUCKDB.get(native.id, Stored(OTHER))


def _list_of(item: Stored) -> Stored:
    if not item.dtype.is_scalar:
        return Stored(OTHER)
    return Stored(DataType(Kind.LIST, item=item.dtype), item=item)


def _types(stored: Mapping[str, Stored]) -> Schema:
    return Columns({name: each.dtype for name, each in stored.items()})
