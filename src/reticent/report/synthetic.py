"""Synthetic rows of a declared dataset, and the page that goes with them."""

import io
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl

from reticent.accounting.explanation import explain
from reticent.accounting.loss import PrivacyLoss
from reticent.base.errors import InvalidInputError
from reticent.frontends.context.context import Context
from reticent.frontends.declared import Declaration
from reticent.plan.expressions import Column
from reticent.report.bundles import unwritten
from reticent.report.cards import card_of
from reticent.report.spreadsheets import to_csv
from reticent.synthesis.algorithms import Algorithm
from reticent.synthesis.releasing import ContingencyQuery
from reticent.synthesis.table import ContingencyTable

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
