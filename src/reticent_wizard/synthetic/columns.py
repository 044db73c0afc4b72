"""The forms that pick the columns of synthetic rows, and say what each can hold."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl

from reticent.frontends.declared import Key
from reticent_wizard.forms import Form, as_typed
from reticent_wizard.settling import Settled
from reticent_wizard.statistics import columns_for, read_bounds, read_group
from reticent_wizard.synthetic.recipe import Column

_WAYS = {
    "range": (
        "A range",
        "For amounts, ages and dates. A value outside it counts as the nearest end",
    ),
    "listed": ("Categories that I list", "Any other value is left blank"),
    "private": ("Categories found privately", "Uses some budget, and rare ones are left blank"),
}
_WAYS_BY_TYPE = {"int": tuple(_WAYS), "string": ("listed", "private"), "bool": ()}


@dataclass(frozen=True)
class Offer:
    """A column that can be picked."""

    name: str
    kind: str

    @property
    def id(self) -> str:
        """It ends the names of its fields, and holds when the file is read another way."""
        return "-" + hashlib.sha256(self.name.encode()).hexdigest()[:10]

    @property
    def ways(self) -> dict[str, tuple[str, str]]:
        return {way: _WAYS[way] for way in _WAYS_BY_TYPE.get(self.kind, ("range", "listed"))}

    def blank(self, suggested: Mapping[str, str]) -> dict[str, str]:
        """Its fields at first. They hold only what was declared, or typed for a statistic."""
        way = "listed" if "keys" in suggested else next(iter(self.ways), "")
        return {name + self.id: text for name, text in {"way": way, **suggested}.items()}


def offers(table: Settled) -> list[Offer]:
    return [Offer(name, kind) for name, kind in columns_for(table).items()]


def picked(ticks: Mapping[str, str], table: Settled) -> list[Offer]:
    return [each for each in offers(table) if f"use{each.id}" in ticks]


def read_column(form: Form, offer: Offer, table: Settled) -> Column:
    name, way = offer.name, form.text(f"way{offer.id}")
    if offer.kind == "bool":
        return Column(name=name, keys=[False, True])
    if way not in offer.ways:
        form.refuse(f"way{offer.id}", "Say what this column can hold.")
    dtype = dict(table.schema)[name]
    if way == "range":
        bounds = read_bounds(form, offer.id, offer.kind)
        return Column(name=name, bounds=[_held(value, dtype) for value in bounds])
    if way == "listed":
        keys = read_group(form, f"keys{offer.id}", name, offer.kind, "List its categories.").keys
        return Column(name=name, keys=[_held(key, dtype) for key in keys or ()])
    return Column(name=name)


def read_max_rows(form: Form, table: Settled) -> int | None:
    if table.declared.unit.identifier is None:
        return None
    return form.count("max_rows", "Give a whole number from 1.")


def note_on(column: Column) -> str:
    if column.bounds:
        ends = (f"{x:,.15g}" if isinstance(x, float) else str(x) for x in column.bounds)
        return "Values are held between {} and {}.".format(*ends)
    if column.keys and isinstance(column.keys[0], bool):
        return "It holds yes or no."
    if column.keys:
        shown: list[Key] = [f"{x:.15g}" if isinstance(x, float) else x for x in column.keys[:12]]
        more = len(column.keys) - len(shown)
        return f"Its categories are {as_typed(shown)}" + f" and {more:,} more" * bool(more) + "."
    return "Its categories are found privately, and rare ones are left blank."


def _held(value: Key, dtype: pl.DataType) -> Key:
    """As the column holds it. A time that names no zone is in the column's."""
    if isinstance(value, datetime) and isinstance(dtype, pl.Datetime) and dtype.time_zone:
        zoned = value if value.tzinfo else value.replace(tzinfo=ZoneInfo(dtype.time_zone))
        return zoned.astimezone(ZoneInfo("UTC"))
    return float(value) if isinstance(value, int) and dtype.is_float() else value
