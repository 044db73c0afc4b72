"""The commands that spend budget: `reticent query`, `publish` and `synthesize`."""

import sys
from collections.abc import Collection
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reticent_cli.declaring import Declared
from reticent_cli.ledger_commands import warn_if_frozen
from reticent_cli.terminal import Format, FormatOption, progress_bar, say, show, working

if TYPE_CHECKING:
    import polars as pl

DryRun = Annotated[
    bool, Option("--dry-run", help="Show the cost and the error, and charge nothing.")
]


def query(
    declaration: Declared,
    sql: Annotated[str, Argument(help="One SELECT that ends in statistics.")],
    epsilon: Annotated[float | None, Option(help="This query's budget.")] = None,
    delta: Annotated[
        float | None, Option(help="Its delta, for private keys or less noise.")
    ] = None,
    rho: Annotated[float | None, Option(help="Its budget as rho, in place of epsilon.")] = None,
    dry_run: DryRun = False,
    fresh: Annotated[bool, Option("--fresh", help="Pay for a new answer to a repeat.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Release one query, with 95% intervals."""
    import reticent as dp
    from reticent.frontends.context.query import advising_on_fresh
    from reticent.frontends.datasets import Dataset

    loss, dataset = dp.loss_of(epsilon, delta, rho), Dataset(declaration)
    with working("Opening the dataset"):
        context = dp.Context(dataset.open(rehearsal=dry_run), _hints=dataset.hints)
    asked = context.sql(sql, loss)
    if dry_run:
        show(asked.summarize(alpha=0.05), format)
        warn_if_frozen(context.ledger)
        say(
            f"Nothing was charged. It costs {asked._rehearse().cost}, and "
            f"{context.remaining_privacy_loss()} is left."
        )
        return
    before = context._curator.account.state().entries
    with advising_on_fresh(context._curator, fresh):
        with working("Releasing"):
            release = asked.release(fresh=fresh)
        _show_paid(release.intervals(alpha=0.05), format, fresh)
    say("\n".join([*release.notes, release.guarantee]))
    if release.chosen:
        say(f"Chosen privately: {release.chosen}")
    paid = "Charged as" if release.entry > before else "Already paid for by"
    say(f"{paid} entry {release.entry}. Left: {context.remaining_privacy_loss()}.")


def _show_paid(answer: "pl.DataFrame", format: Format, fresh: bool) -> None:
    try:
        show(answer, format)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        from reticent.publishing.bundles import unwritten

        # Python would otherwise try the same write again as it exits.
        with suppress(OSError):
            sys.stdout.close()
        raise unwritten("The answer cannot be printed", error, fresh) from None


def publish(
    plan: Annotated[Path, Argument(help="The queries, and their budget.", metavar="PLAN.toml")],
    out: Annotated[Path | None, Option(help="The folder to publish to.")] = None,
    dry_run: DryRun = False,
    fresh: Annotated[bool, Option("--fresh", help="Pay for new answers to all of it.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Release many queries under one budget, as a report and its tables."""
    from reticent.core.errors import InvalidInputError
    from reticent.publishing import bundles
    from reticent.publishing.plans import Plan

    if out is None and not dry_run:
        raise InvalidInputError("A bundle needs a folder.\nPass --out FOLDER, or --dry-run.")
    with working("Checking the plan"):
        checked = Plan(plan, rehearsal=dry_run)
    if out is None or dry_run:
        show(checked.forecast(), format)
        warn_if_frozen(checked.context.ledger)
        say(
            f"Nothing was charged. The plan may spend {checked.budget}, and "
            f"{checked.context.remaining_privacy_loss()} is left."
        )
        return
    with working(f"Releasing {len(checked.queries)} queries"):
        bundles.publish(checked, out, fresh)
    say(f"Published {out / 'report.html'}. Left: {checked.context.remaining_privacy_loss()}.")


if TYPE_CHECKING:
    from reticent.core.plan.types import Schema


class Method(StrEnum):
    AIM = "aim"
    MST = "mst"


def synthesize(
    declaration: Declared,
    columns: Annotated[
        list[str] | None, Option(help="The columns, with commas between. By default, all.")
    ] = None,
    epsilon: Annotated[float | None, Option(help="This table's budget.")] = None,
    delta: Annotated[
        float | None, Option(help="Its delta, for private categories and less noise.")
    ] = None,
    rho: Annotated[float | None, Option(help="Its budget as rho, in place of epsilon.")] = None,
    out: Annotated[
        Path | None, Option(help="A new .csv or .parquet file. A page goes beside it.")
    ] = None,
    rows: Annotated[
        int | None, Option(min=0, help="How many. By default, about as many as there are.")
    ] = None,
    algorithm: Annotated[
        Method, Option(help="aim is the more accurate, and mst the quicker.")
    ] = Method.AIM,
    cuts: Annotated[
        list[str] | None, Option(help="A column's bins, such as age=18,40,65. Repeat for more.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="Draw the same rows again.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check all this and show the cost. Nothing is charged.")
    ] = False,
    fresh: Annotated[bool, Option("--fresh", help="Pay for new counts on a repeat.")] = False,
) -> None:
    """Write made-up rows that are safe to publish, and a page on what they can be trusted for."""
    import reticent as dp
    from reticent.core.errors import InvalidInputError
    from reticent.frontends.context.query import advising_on_fresh
    from reticent.frontends.datasets import Dataset
    from reticent.models.table import require_room
    from reticent.publishing import synthetic

    if not dry_run and (out is None or out.suffix.lower() not in synthetic.SUFFIXES):
        raise InvalidInputError(
            "The rows need a .csv or .parquet file.\nPass --out FILE.csv, or --dry-run."
        )
    loss, dataset = dp.loss_of(epsilon, delta, rho), Dataset(declaration)
    with working("Opening the dataset"):
        context = dp.Context(dataset.open(rehearsal=dry_run), _hints=dataset.hints)
    schema, unit = dataset.source.schema, dataset.declared.unit
    names = _names(columns or [], schema) or [n for n in schema if n != unit.identifier]
    chosen = dp.mbi.AIM() if algorithm is Method.AIM else dp.mbi.MST()
    query = synthetic.declared_query(context, loss, names, chosen, _cuts(cuts or [], schema))
    require_room(rows or 0, len(names))
    if out is None or dry_run:
        cost, left = query.cost, context.remaining_privacy_loss()
        warn_if_frozen(context.ledger)
        say(f"Nothing was charged. It costs {cost}, and {left} is left.")
        return

    before, page = context._curator.account.state().entries, out.with_suffix(".html")
    with (
        advising_on_fresh(context._curator, fresh),
        synthetic.new_files(out, page, fresh=fresh) as drafts,
        progress_bar() as report,
    ):
        table = query.release(fresh=fresh, progress=lambda what, done: report(what, done / 2))
        report("Fitting the model and drawing rows", 0.5)
        made = table.synthesize(rows, seed=seed)
        drafts[0].write_bytes(synthetic.as_file(made, out.suffix))
        text = synthetic.page_of(table, dataset.declared, unit.max_rows)
        drafts[1].write_bytes(text.encode())
    say(f"Wrote {made.height:,} rows to {out}. {page} says what they can be trusted for.")
    notes = synthetic.truncation_of(unit.identifier, unit.max_rows), *table._warnings()
    say("\n".join([*filter(None, notes), table.guarantee]))
    paid = "Charged as" if table.entry > before else "Already paid for by"
    say(f"{paid} entry {table.entry}. Left: {context.remaining_privacy_loss()}.")


def _names(given: list[str], known: Collection[str]) -> list[str]:
    """A name that holds a comma is given in an option of its own."""
    parts = (part for text in given for part in ([text] if text in known else text.split(",")))
    return [part if part in known else part.strip() for part in parts]


def _cuts(given: list[str], schema: "Schema") -> dict[str, list[object]]:
    from datetime import date, datetime

    from reticent.core.errors import InvalidInputError

    def number(text: str) -> float:
        return int(text) if text.removeprefix("-").isdecimal() else float(text)

    readers = {"date": date.fromisoformat, "datetime": datetime.fromisoformat}
    found: dict[str, list[object]] = {}
    for text in given:
        name, _, values = text.rpartition("=")
        read = readers.get(schema[name].kind, number) if name in schema else number
        try:
            if name in found:
                raise ValueError
            found[name] = [read(value.strip()) for value in values.split(",")]
        except ValueError:
            raise InvalidInputError(
                f"--cuts {text} cannot be read, or repeats a column.\n"
                "Write it like --cuts age=18,40,65 or --cuts day=2024-06-30,2024-12-31."
            ) from None
    return found
