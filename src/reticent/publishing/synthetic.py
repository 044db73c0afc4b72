"""Synthetic rows of a declared dataset, and the page that goes with them."""

import io
import math
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl

from reticent.charts.figures import ColumnCard, ModelCard, Relationship
from reticent.charts.text import label
from reticent.core.accounting.explanation import explain
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import InvalidInputError
from reticent.core.mechanisms.marginals import Clique
from reticent.core.plan.expressions import Column
from reticent.frontends.context.context import Context
from reticent.frontends.declared import Declaration
from reticent.models.algorithms import Algorithm
from reticent.models.network import cells, components
from reticent.models.releasing import ContingencyQuery
from reticent.models.survey import LEFT_OUT
from reticent.models.table import ContingencyTable
from reticent.publishing.bundles import to_csv, unwritten

SUFFIXES = (".csv", ".parquet")


def declared_query(
    context: Context,
    loss: PrivacyLoss,
    columns: Sequence[str],
    algorithm: Algorithm,
    cuts: Mapping[str, Sequence[object]] | None = None,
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
    chosen = query._on(rows.select((name, Column(name)) for name in names))
    return chosen.contingency_table(keys=keys, cuts=cuts, bounds=bounds, algorithm=algorithm)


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

    cost, dataset = table.cost, declared.name
    words = explain(cost.measure, cost.amount, cost.delta, 0.5, declared.population)
    facts = [("Dataset", dataset), ("Privacy loss", str(cost)), ("Ledger entry", str(table.entry))]
    title = f"Synthetic rows of {dataset}"
    card = card_of(table, truncation_of(declared.unit.identifier, max_rows))
    return synthetic_page(title, card, [table.guarantee, *words], facts)


def as_file(rows: pl.DataFrame, suffix: str) -> bytes:
    if suffix.lower() == ".csv":
        return to_csv(rows).encode()
    rows.write_parquet(parquet := io.BytesIO())
    return parquet.getvalue()


@contextmanager
def new_files(*paths: Path, fresh: bool = False) -> Iterator[list[Path]]:
    """Drafts that take these names if all goes well. A place that is no good is refused first."""
    for path in (path for path in paths if os.path.lexists(path)):
        raise InvalidInputError(
            f"{path} already exists, and is never overwritten.\nChoose another name, or remove it."
        )
    try:
        with ExitStack() as stack:
            drafts = []
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
                folder = tempfile.TemporaryDirectory(dir=path.parent, prefix=".reticent-")
                drafts.append(Path(stack.enter_context(folder)) / path.name)
                drafts[-1].touch()
            yield drafts
            for draft, path in zip(drafts, paths, strict=True):
                os.replace(draft, path)
    except OSError as error:
        raise unwritten(f"{paths[0]} cannot be written", error, fresh) from None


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
        round(survey.total),
        truncation,
        [_column(table, i) for i in places],
        sorted(relationships, key=lambda each: -each.strength),
        [[kind(first, second) for second in places] for first in places],
    )


def _column(table: ContingencyTable, column: int) -> ColumnCard:
    axis, survey = table._axes[column], table._survey
    found = survey.is_chosen(column)
    how = "bins" if axis.cuts is not None else "chosen privately" if found else "listed"
    has_nulls = bool(survey.groups[column][-1] != LEFT_OUT)
    return ColumnCard(
        label(axis.name),
        f"{axis.size - 1:,} {how}",
        survey.sizes[column] - has_nulls,
        _MARGIN_IN_STDS * table.std(axis.name),
        has_nulls,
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
