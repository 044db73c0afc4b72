"""Synthetic rows: the forms of their columns, their cost, and the noise in their counts."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

import reticent as dp
from reticent.facade import ALPHA, Budget, Key, Recipe, RecipeColumn, in_digits
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.forms import Form, as_typed
from reticent_wizard.groups import Group, for_column, read_group, refuse_codes
from reticent_wizard.proposals import Proposal, require_delta
from reticent_wizard.spending import Spending, Verdict, grade_of
from reticent_wizard.statistics import columns_for, read_bounds

_WAYS = {
    "range": (
        "A range",
        "For amounts, ages and dates. A value outside it counts as the nearest end",
    ),
    "listed": ("Categories that I list", "Any other value is left blank"),
    "private": ("Categories found privately", "Uses some budget, and rare ones are left blank"),
}
_WAYS_BY_TYPE = {"int": tuple(_WAYS), "string": ("listed", "private"), "bool": ()}
_WHOLE_FROM = 50
"""Between whole bounds this far apart, numbers are written whole unless the user asks otherwise."""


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


def offers(table: DeclaredTable) -> list[Offer]:
    return [Offer(name, kind) for name, kind in columns_for(table).items()]


def picked(ticks: Mapping[str, str], table: DeclaredTable) -> list[Offer]:
    return [each for each in offers(table) if f"use{each.id}" in ticks]


def read_column(form: Form, offer: Offer, table: DeclaredTable) -> RecipeColumn:
    name, way = offer.name, form.text(f"way{offer.id}")
    if offer.kind == "bool":
        return RecipeColumn(name=name, keys=[False, True])
    if way not in offer.ways:
        form.refuse(f"way{offer.id}", "Say what this column can hold.")
    dtype = dict(table.schema)[name]
    if way == "range":
        bounds = read_bounds(form, offer.id, offer.kind)
        decimals = _decimals(form, offer, bounds) if offer.kind == "float" else None
        return RecipeColumn(name=name, bounds=[_held(x, dtype) for x in bounds], decimals=decimals)
    if way == "listed":
        typed = read_group(form, f"keys{offer.id}", name, offer.kind, "List its categories.")
        refuse_codes(form, f"keys{offer.id}", typed.keys or (), name, table)
        group = for_column(typed, table)
        keys, names = list(dict.fromkeys(group.keys or ())), dict(group.names)
        labels = [names.get(key) or _written(key) for key in keys]
        is_whole = offer.kind == "float" and all(map(_is_whole, keys))
        return RecipeColumn(
            name=name,
            keys=[_held(key, dtype) for key in keys],
            any_case=group.ignores_case or None,
            labels=labels if names.keys() & keys else None,
            decimals=0 if is_whole else None,
        )
    return RecipeColumn(name=name)


def _decimals(form: Form, offer: Offer, bounds: tuple[Any, Any]) -> int | None:
    """The rows may not be asked whether they hold whole numbers, so the bounds stand in."""
    field, words = f"decimals{offer.id}", "Give a whole number from 0 to 12, or leave this empty."
    if not form.text(field):
        return 0 if all(map(_is_whole, bounds)) and bounds[1] - bounds[0] >= _WHOLE_FROM else None
    if (places := form.number(field, words, 0, 12)) % 1:
        form.refuse(field, words)
    return int(places)


def _is_whole(value: Key) -> bool:
    return isinstance(value, int | float) and value % 1 == 0


def _written(key: Key) -> str:
    return f"{key:.15g}" if isinstance(key, float) else str(key)


def read_max_rows(form: Form, table: DeclaredTable) -> int | None:
    if table.declared.unit.identifier is None:
        return None
    return form.count("max_rows", "Give a whole number from 1.")


def note_on(column: RecipeColumn) -> str:
    if column.bounds:
        ends = (f"{x:,.15g}" if isinstance(x, float) else str(x) for x in column.bounds)
        places = {None: "", 0: ", as whole numbers", 1: ", to 1 decimal place"}
        written = places.get(column.decimals, f", to {column.decimals} decimal places")
        return "Values are held between {} and {}{}.".format(*ends, written)
    if column.keys and isinstance(column.keys[0], bool):
        return "It holds yes or no."
    if column.keys:
        shown: list[Key] = [f"{x:.15g}" if isinstance(x, float) else x for x in column.keys[:12]]
        if column.labels:
            shown = [f"{key} = {words}" for key, words in zip(shown, column.labels, strict=False)]
        more = len(column.keys) - len(shown)
        return f"Its categories are {as_typed(shown)}" + f" and {more:,} more" * bool(more) + "."
    return "Its categories are found privately, and rare ones are left blank."


def _held(value: Key, dtype: pl.DataType) -> Key:
    """As the column holds it. A time that names no zone is in the column's."""
    if isinstance(value, datetime) and isinstance(dtype, pl.Datetime) and dtype.time_zone:
        zoned = value if value.tzinfo else value.replace(tzinfo=ZoneInfo(dtype.time_zone))
        return zoned.astimezone(ZoneInfo("UTC"))
    return float(value) if isinstance(value, int) and dtype.is_float() else value


# What synthetic rows would cost, and the noise in the counts that they are drawn from.
# It is all worked out on a table with no rows and no ledger, from the user's guess at the size.

ALGORITHMS = {
    "aim": ("Thorough", "As many pairs and threes as the budget can afford (AIM)"),
    "mst": ("Quick", "Just enough pairs to link all the columns (MST)"),
}
_MARGIN_IN_STDS = -math.log(ALPHA) / math.sqrt(2)
"""Of Laplace noise. Gaussian noise has a narrower one."""
_FOUND, _SIDE = 10, 5
_GRADES = ["good", "rough", "useless"]
_LINKS, _FEWER = "links", "pick fewer columns"


@dataclass(frozen=True)
class Part:
    """A line of steps 3 and 4, as a statistic is."""

    title: str
    note: str
    group: Group | None = None
    """Its listed categories, which the curator is warned of if none matches any row."""


def parts_of(columns: Sequence[RecipeColumn]) -> dict[str, Part]:
    parts = {
        f"column{i}": Part(each.name, note_on(each), _group_of(each))
        for i, each in enumerate(columns)
    }
    note = "Which are measured is chosen when you publish. The others cannot be trusted."
    return parts | ({_LINKS: Part("Relationships between columns", note)} if columns[1:] else {})


def _group_of(column: RecipeColumn) -> Group | None:
    keys = tuple(column.keys or ())
    return Group(column.name, keys, ignores_case=bool(column.any_case)) if keys else None


def recipe_of(
    columns: list[RecipeColumn], max_rows: int | None, spending: Spending, form: Form
) -> Recipe:
    return Recipe(
        algorithm="mst" if form.text("algorithm") == "mst" else "aim",
        max_rows=max_rows,
        budget=Budget.of(spending.allowed),
        columns=columns,
    )


def propose(table: DeclaredTable, recipe: Recipe, spending: Spending) -> Proposal:
    context, unit = _rehearsal(table, recipe, spending.total), table.declared.unit
    most = recipe.max_rows or unit.contributions or unit.changes or 1
    rows = spending.people * min(spending.rows_each, most)
    cost, (columns, std) = recipe.query(context).cost, recipe.forecast(context, rows, _FOUND)
    ways, verdicts = [_FEWER] * (len(columns) > 1), {}
    for i, each in enumerate(columns):
        size, threshold = rows / each.categories, each.threshold or 0
        where = "band of its range" if each.is_binned else "category"
        grade = max(each.grade, grade_of(0, size, threshold, size, _FOUND), key=_GRADES.index)
        own = [*ways, "list the categories yourself"] if threshold else ways
        where = "of ten categories" if threshold else where
        verdicts[f"column{i}"] = _verdict(grade, each.std, size, where, own, threshold)
    if std is not None:
        *_, first, second = sorted(min(each.categories, _SIDE) for each in columns)
        size, where = rows / (first * second), f"cell of a table of {first} by {second} categories"
        grade = grade_of(_MARGIN_IN_STDS * std, size, 0, size, _FOUND)
        verdicts[_LINKS] = _verdict(grade, std, size, where, ways)
    elif len(columns) > 1:
        detail = "The rows are too few for this budget, so all of it goes to single columns."
        verdicts[_LINKS] = Verdict("useless", "None measured", detail, _advice(ways))
    return Proposal(spending.declare(table), recipe.text, spending, cost, {}, verdicts)


def try_columns(table: DeclaredTable, columns: list[RecipeColumn], max_rows: int | None) -> None:
    """Raises whatever the library has against these columns, which is best heard on their form."""
    if any(each.chooses_keys for each in columns):
        require_delta(table, "categories")
    budget = Budget(epsilon=1.0, delta=1e-7)
    recipe = Recipe(algorithm="aim", max_rows=max_rows, budget=budget, columns=columns)
    _ = recipe.query(_rehearsal(table, recipe, dp.loss_of(1, 1e-7))).cost


def _rehearsal(table: DeclaredTable, recipe: Recipe, total: dp.PrivacyLoss) -> dp.Context:
    unit = table.declared.unit.model_dump(exclude={"max_rows", "max_groups"})
    used = {unit["identifier"], *(each.name for each in recipe.columns)}
    empty = pl.DataFrame(schema={name: dtype for name, dtype in table.schema if name in used})
    return dp.Context.compositor(empty, dp.unit_of(**unit), total)


def _verdict(
    grade: str, std: float, size: float, where: str, ways: list[str], threshold: int = 0
) -> Verdict:
    detail = f"Judged on about {in_digits(size, 2)} rows in each {where}."
    if threshold:
        detail += f" Those of fewer than about {in_digits(threshold, 2)} rows are left blank."
    error = f"±{in_digits(_MARGIN_IN_STDS * std, 2)} rows"
    return Verdict(grade, error, detail, _advice(ways) * (grade != "good"))


def _advice(ways: list[str]) -> str:
    return f"What would help: {', or '.join(['spend a larger share', *ways])}."
