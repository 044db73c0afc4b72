"""Synthetic rows of a declared dataset, and the page that goes with them."""

import io
import math
import os
from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
import tomli_w
from pydantic import Field

from reticent.charts.figures import ColumnCard, ModelCard, Relationship
from reticent.charts.text import label
from reticent.core.accounting.explanation import caveats, explain
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.contingency import Clique
from reticent.core.errors import InvalidInputError
from reticent.core.plan import expressions
from reticent.core.plan.expressions import Call, Column, Expr
from reticent.core.plan.types import STRING
from reticent.frontends.context.context import Context
from reticent.frontends.declared import Budget, Declaration, Key, Positive, Section
from reticent.frontends.frame import Hints
from reticent.io.conversion import accent_forms, fold
from reticent.models.choosing import Progress
from reticent.models.design import AIM, MST
from reticent.models.forecast import ColumnForecast, forecast
from reticent.models.network import cells, components
from reticent.models.releasing import ContingencyQuery
from reticent.models.survey import LEFT_OUT
from reticent.models.table import ContingencyTable
from reticent.postprocess.result import total_for
from reticent.publishing.bundles import (
    csv_file,
    draft_for,
    remove_drafts,
    taken_meanwhile,
    try_place,
    unwritten,
)


class RecipeColumn(Section):
    """With neither keys nor bounds, its categories are chosen privately."""

    name: str
    keys: list[Key] | None = None
    bounds: Annotated[list[Key], Field(min_length=2, max_length=2)] | None = None
    any_case: bool | None = None
    """Whether text matches its keys whatever its case, and whatever spaces are around it."""
    labels: list[str] | None = None
    """The words to write in place of each key."""
    decimals: Annotated[int, Field(ge=0)] | None = None
    """How many decimal places its numbers are written with."""

    @property
    def chooses_keys(self) -> bool:
        return self.keys is None and self.bounds is None


class Recipe(Section):
    """What a synthetic table asks for, as it is kept beside its declaration."""

    version: Positive = 1
    algorithm: Literal["aim", "mst"]
    max_rows: Positive | None = None
    """With an identifier: how many of each person's rows are counted."""
    budget: Budget
    columns: list[RecipeColumn]
    question: str | None = None
    """What the ledger files its charge under. Only the ledger says whether it was paid for."""
    entry: Positive | None = None
    """That charge, once its answer is stored."""

    @property
    def title(self) -> str:
        return f"Synthetic rows of {', '.join(column.name for column in self.columns)}"

    @property
    def text(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_none=True))

    @property
    def formats(self) -> dict[str, Any]:
        """The arguments of `synthesize` that say how values are written. They cost nothing."""
        given = {
            "labels": {c.name: c.labels for c in self.columns if c.labels},
            "decimals": {c.name: c.decimals for c in self.columns if c.decimals is not None},
        }
        return {name: by_column for name, by_column in given.items() if by_column}

    def reformatted(self, like: "Recipe") -> "Recipe":
        """With the labels and decimal places of a recipe that repeats it."""
        pairs = zip(self.columns, like.columns, strict=True)
        columns = [own.replacing(labels=new.labels, decimals=new.decimals) for own, new in pairs]
        return self.replacing(columns=columns)

    def repeats(self, other: "Recipe") -> bool:
        """Whether the user asked for the same counts. They choose neither delta nor case."""
        apart: Any = {"question": True, "entry": True, "budget": {"delta"}}
        apart["columns"] = {"__all__": {"any_case", "labels", "decimals"}}
        return self.model_dump(exclude=apart) == other.model_dump(exclude=apart)

    def query(self, context: Context) -> ContingencyQuery:
        """Its own keys and bounds stand in for the declaration's. Nothing is charged."""
        bounds: Any = {each.name: each.bounds for each in self.columns if each.bounds}
        keys = {each.name: tuple(each.keys) for each in self.columns if each.keys}
        own = Context(context._curator, _hints=Hints(bounds, keys, max_rows=self.max_rows))
        names, loose = [c.name for c in self.columns], [c.name for c in self.columns if c.any_case]
        return declared_query(own, self.budget.loss, names, self.algorithm, any_case=loose)

    def forecast(
        self, context: Context, rows: float, chosen: int
    ) -> tuple[list[ColumnForecast], float | None]:
        """The noise in each column and across columns, for a guess at the table's size."""
        query = self.query(context)
        return forecast(query._plan, context._curator.catalog, query._loss, rows, chosen)


def declared_query(
    context: Context,
    loss: PrivacyLoss,
    columns: Sequence[str],
    algorithm: str,
    cuts: Mapping[str, Sequence[object]] | None = None,
    any_case: Container[str] = (),
) -> ContingencyQuery:
    """A column takes its cuts if it has any, else its declared keys, else its declared bounds.

    With an identifier, each person keeps the declaration's `max_rows` rows, or one.
    """
    query, hints, cuts = context.query(loss), context._hints, cuts or {}
    rows = query._rows
    names = rows.existing(columns)
    if rows.identifier in names:
        raise InvalidInputError(
            f'"{rows.identifier}" is the identifier, and synthetic rows belong to nobody.\n'
            "Leave it out."
        )
    if rows.identifier is not None:
        rows = rows.truncate_rows(hints.max_rows or 1, [])
    keys = {name: hints.keys[name] for name in names if name in hints.keys and name not in cuts}
    bounds = {n: hints.bounds[n] for n in names if n in hints.bounds and n not in keys}
    values = (_respelled(n, keys[n]) if n in any_case else Column(n) for n in names)
    chosen = query._on(rows.select(zip(names, values, strict=True)))
    method = AIM() if algorithm == "aim" else MST()
    return chosen.contingency_table(keys=keys, cuts=cuts, bounds=bounds, algorithm=method)


def _respelled(name: str, keys: Sequence[Any]) -> Expr:
    """A column's text as the key that it is exactly, or else the first that it is in any case."""
    folded = {form: key for key in reversed(keys) for form in accent_forms(fold(key))}
    text = Call("lowercase", (Call("strip", (Column(name),), (None, True, True)),))
    mapping = tuple(folded), STRING, tuple(folded.values()), STRING
    loose = Call("lookup", (text, expressions.Literal(None, STRING)), mapping)
    return Call("lookup", (Column(name), loose), (tuple(keys), STRING, tuple(keys), STRING))


def write_rows(
    query: ContingencyQuery,
    declared: Declaration,
    out: Path,
    *,
    rows: int | None,
    seed: int | None,
    fresh: bool,
    progress: Progress,
) -> tuple[ContingencyTable, list[str]]:
    """Release a table, and write rows from it with their page, both or neither.

    Also gives what whoever asked for them should be told.
    """
    page, unit = out.with_suffix(".html"), declared.unit
    try:
        _require_new(out, page)
        table = query.release(fresh=fresh, progress=lambda what, done: progress(what, done / 2))
        progress("Fitting the model and drawing rows", 0.5)
        made = _with_labels(table.synthesize(rows, seed=seed), declared)
        card = page_of(table, declared, unit.max_rows).encode()
        _write_new({out: as_file(made, out.suffix), page: card}, fresh)
    except OSError as error:
        raise unwritten(f"{out} cannot be written", error, fresh) from None
    wrote = f"Wrote {made.height:,} rows to {out}. {page} says what they can be trusted for."
    notes = wrote, truncation_of(unit.identifier, unit.max_rows), *table._warnings()
    return table, [*filter(None, notes), table.guarantee]


def _with_labels(rows: pl.DataFrame, declared: Declaration) -> pl.DataFrame:
    """Labels go beside their codes, so a program for the real rows also runs on these."""
    columns = {}
    for name, values in rows.to_dict().items():
        columns[name], said = values, declared.columns.get(name)
        if said and said.keys and said.labels:
            keys = pl.Series(said.keys, dtype=values.dtype, strict=False)
            title = f"{name}_label"
            while title in rows.columns:
                title += "_"
            columns[title] = values.alias("code").replace_strict(keys, said.labels, default=None)
    return pl.DataFrame(columns)


def estimated_rows(table: ContingencyTable) -> int:
    return round(table._survey.total)


def truncation_of(identifier: str | None, max_rows: int | None) -> str:
    """In words, the rows that `declared_query` leaves out."""
    most = max_rows or 1
    counted = (
        "Only 1 row of each person was" if most == 1 else f"At most {most:,} rows a person were"
    )
    words = f"{counted} counted, chosen at random, so people with many rows weigh less here."
    return "" if identifier is None else words


def page_of(table: ContingencyTable, declared: Declaration, max_rows: int | None) -> str:
    from reticent.charts.pages import synthetic_page

    cost, dataset = total_for(table.cost, None) or table.cost, declared.name
    words = explain(cost.measure, cost.amount, cost.delta, 0.5, declared.population)
    facts = [("Dataset", dataset), ("Privacy loss", str(cost)), ("Ledger entry", str(table.entry))]
    title = f"Synthetic rows of {dataset}"
    card = card_of(table, truncation_of(declared.unit.identifier, max_rows))
    return synthetic_page(title, card, [table.guarantee, *caveats(table.guarantee), *words], facts)


def as_file(rows: pl.DataFrame, suffix: str) -> bytes:
    if suffix.lower() == ".csv":
        return csv_file(pl.DataFrame({name: _in_text(x) for name, x in rows.to_dict().items()}))
    rows.write_parquet(parquet := io.BytesIO())
    return parquet.getvalue()


def _in_text(values: pl.Series) -> pl.Series:
    """A time is written with a fraction of a second only if it has one."""
    if not isinstance(values.dtype, pl.Datetime):
        return values
    zone = "%:z" if values.dtype.time_zone else ""
    return values.alias("times").dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{zone}")


def _require_new(*paths: Path) -> None:
    for path in (path for path in paths if os.path.lexists(path)):
        raise InvalidInputError(
            f"{path} already exists, and is never overwritten.\nChoose another name, or remove it."
        )
    for path in paths:
        try_place(path)


def _write_new(files: Mapping[Path, bytes], fresh: bool) -> None:
    """Write all of these files of one folder, or none.

    A rename would overwrite another run's file, and not every disk has hard links, so each name
    is first claimed by creating it.
    """
    first = next(iter(files))
    with draft_for(first) as draft, ExitStack() as undo:
        try:
            for path, content in files.items():
                (draft / path.name).write_bytes(content)
            for path in files:
                path.touch(exist_ok=False)
                undo.callback(path.unlink)
        except OSError:
            undo.close()
            for path in filter(os.path.lexists, files):
                raise taken_meanwhile(path, fresh) from None
            raise
        for path in files:
            os.replace(draft / path.name, path)
        undo.pop_all()
    remove_drafts(first)


# Which relationships a contingency table measured, and how well. It reads noisy values alone.

_MARGIN_IN_STDS = 2.12
"""It covers 95% of Laplace draws, and more of Gaussian ones."""


def card_of(table: ContingencyTable, truncation: str) -> ModelCard:
    survey, places = table._survey, range(len(table._axes))
    cliques = list(dict.fromkeys(each.columns for each in survey.marginals))
    linked = components(len(places), cliques)

    def kind(first: int, second: int) -> str:
        if first == second:
            return "same"
        if any(first in clique and second in clique for clique in cliques):
            return "measured"
        return "linked" if linked[first] == linked[second] else "apart"

    relationships = [_relationship(table, clique) for clique in cliques]
    return ModelCard(
        estimated_rows(table),
        truncation,
        [_column(table, i, each) for i, each in enumerate(table.quality().iter_rows(named=True))],
        sorted(relationships, key=lambda each: -each.strength),
        [[kind(first, second) for second in places] for first in places],
    )


def _column(table: ContingencyTable, column: int, quality: Mapping[str, Any]) -> ColumnCard:
    axis, survey = table._axes[column], table._survey
    found = survey.is_chosen(column)
    how = "bins" if axis.cuts is not None else "chosen privately" if found else "listed"
    has_nulls = bool(survey.groups[column][-1] != LEFT_OUT)
    return ColumnCard(
        label(axis.name),
        f"{axis.size - 1:,} {how}",
        survey.sizes[column] - has_nulls,
        _MARGIN_IN_STDS * table.std(axis.name),
        quality["grade"],
        quality["reason"],
        quality["blanks"],
    )


def _relationship(table: ContingencyTable, clique: Clique) -> Relationship:
    """Half of an L1 distance is the part of the rows that must move."""
    model, survey = table._model, table._survey
    names = [table._axes[i].name for i in clique]
    size, std = cells(survey.sizes, clique), table.std(names)
    unrelated = reduce(np.multiply.outer, (model.marginal((i,)) for i in clique))
    return Relationship(
        list(map(label, names)),
        size,
        _MARGIN_IN_STDS * std,
        float(np.abs(model.marginal(clique) - unrelated).sum() / 2),
        math.sqrt(2 / math.pi) * std * size / 2 / max(survey.total, 1),
    )
