"""`reticent synthesize`."""

from collections.abc import Collection
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from reticent_cli.declaring import Declared
from reticent_cli.keeping import warn_if_frozen
from reticent_cli.terminal import progress_bar, say, working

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
