"""The commands that spend budget: `reticent query`, `publish` and `synthesize`."""

from collections.abc import Collection, Mapping
from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reticent_cli import ledger_commands
from reticent_cli.declaring import Declared, Delta
from reticent_cli.ledger_commands import Through, warn_if_frozen
from reticent_cli.terminal import Format, FormatOption, progress_bar, say, show, working

if TYPE_CHECKING:
    import polars as pl

    from reticent import Context

Rho = Annotated[float | None, Option(help="Its budget as rho, in place of epsilon.")]
Share = Annotated[float | None, Option(help="Or a share of the total, such as 0.01.")]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show the cost and the error, and charge nothing.")
]


def query(
    declaration: Declared,
    sql: Annotated[str, Argument(help="One SELECT that ends in statistics.")],
    epsilon: Annotated[float | None, Option(help="This query's budget.")] = None,
    delta: Delta = None,
    rho: Rho = None,
    share: Share = None,
    accuracy: Annotated[float | None, Option(help="Or the largest error, at 95%.")] = None,
    column: Annotated[str | None, Option(help="The one statistic that is to have it.")] = None,
    group_size: Annotated[
        int | None, Option(help="For a mean's accuracy: a guess at the smallest group.")
    ] = None,
    no_spend: Annotated[
        bool, Option("--no-spend", help="Give the best answer from what is stored, or refuse.")
    ] = False,
    dry_run: DryRun = False,
    fresh: Annotated[bool, Option("--fresh", help="Pay for a new answer to a repeat.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Release one query, with 95% intervals."""
    from reticent import facade

    if not no_spend:
        _require_budget(epsilon, delta, rho, share, accuracy)
    dataset = facade.Dataset(declaration)
    with working("Opening the dataset"):
        context = dataset.context(rehearsal=dry_run or no_spend)
    asked = context.sql(
        sql,
        epsilon=epsilon,
        delta=delta,
        rho=rho,
        share=share,
        accuracy=accuracy,
        column=column,
        group_size=group_size,
    )
    if dry_run:
        show(facade.stored_summary(asked) if no_spend else asked.summarize(alpha=0.05), format)
        _say_uncharged(context, "It is free" if no_spend else f"It costs {asked.cost()}")
        return
    before = facade.last_entry(context.ledger)
    with facade.advising(context, fresh):
        with working("Releasing"):
            release = asked.release(fresh=fresh, spend=not no_spend)
        _show_paid(release.intervals(alpha=0.05), format, fresh)
    say("\n".join([*release.notes, release.guarantee]))
    if release.chosen:
        say(f"Chosen privately: {release.chosen}")
    _say_charged(
        context, release.entry, before, is_free=not release.cost.amount and dataset.declared.reuse
    )


def _require_budget(
    epsilon: float | None, delta: float | None, rho: float | None, *others: float | None
) -> None:
    """Checked before the file is read, which may take long."""
    from reticent import facade, loss_of

    if epsilon is not None or rho is not None:
        loss_of(epsilon, delta, rho)
    elif all(each is None for each in others):
        choices = ["--epsilon", "--rho", "--share", "--accuracy"][: 2 + len(others)]
        raise facade.InvalidInputError(
            f"A release needs exactly one of {', '.join(choices)}.\n"
            "Pass, for example, --epsilon 0.1 or --share 0.01."
        )


def _say_uncharged(context: "Context", cost: str) -> None:
    warn_if_frozen(context.ledger)
    say(f"Nothing was charged. {cost}, and {context.remaining_privacy_loss()} is left.")


def _say_charged(context: "Context", entry: int, before: int, is_free: bool = False) -> None:
    paid = "Already paid for by" if entry <= before else "Free, as" if is_free else "Charged as"
    say(f"{paid} entry {entry}. Left: {context.remaining_privacy_loss()}.")


def _show_paid(answer: "pl.DataFrame", format: Format, fresh: bool) -> None:
    try:
        show(answer, format)
    except OSError as error:
        from reticent.facade import unwritten

        raise unwritten("The answer cannot be printed", error, fresh) from None


def publish(
    plan: Annotated[Path, Argument(help="The queries, and their budget.", metavar="PLAN.toml")],
    out: Annotated[Path | None, Option(help="The folder to publish to.")] = None,
    dry_run: DryRun = False,
    fresh: Annotated[bool, Option("--fresh", help="Pay for new answers to all of it.")] = False,
    format: FormatOption = Format.TABLE,
    append: Annotated[bool, Option("--append", help="First append the new periods.")] = False,
    through: Through = None,
) -> None:
    """Release many queries under one budget, as a report and its tables."""
    from reticent import facade

    if out is None and not dry_run:
        raise facade.InvalidInputError("A bundle needs a folder.\nPass --out FOLDER, or --dry-run.")
    if (append and dry_run) or (through and not append):
        raise facade.InvalidInputError(
            "--through goes with --append, and a dry run appends nothing.\nLeave one out."
        )
    if append:
        ledger_commands.append(plan.parent / facade.PlanFile.from_file(plan).dataset, through)
    with working("Checking the plan"):
        checked = facade.Plan(plan, rehearsal=dry_run)
    if out is None or dry_run:
        show(checked.forecast(), format)
        most = facade.in_its_terms(checked.context, checked.budget)
        now = f" and costs {checked.cost()} now" if checked.dataset.declared.reuse else ""
        each = " in each period" * bool(checked.periods)
        _say_uncharged(checked.context, f"The plan may spend {most}{each}{now}")
        return
    if checked.periods:
        with working("Publishing the new periods"):
            done = facade.publish_series(checked, out, fresh)
        for period in done.corrected:
            say(f"{period} was corrected since. To publish it again, remove {out / period}.")
        count = f"{len(done.new):,} of {len(checked.periods):,}"
        say(f"Published {count} periods now. See {out / 'report.html'}.")
        return
    with working(f"Releasing {len(checked.queries)} queries"):
        facade.publish(checked, out, fresh)
    say(f"Published {out / 'report.html'}. Left: {checked.context.remaining_privacy_loss()}.")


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
    rho: Rho = None,
    share: Share = None,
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
    from reticent import facade

    if not dry_run and (out is None or out.suffix.lower() not in (".csv", ".parquet")):
        raise facade.InvalidInputError(
            "The rows need a .csv or .parquet file.\nPass --out FILE.csv, or --dry-run."
        )
    _require_budget(epsilon, delta, rho, share)
    dataset = facade.Dataset(declaration)
    with working("Opening the dataset"):
        context = dataset.context(rehearsal=dry_run)
    loss = facade.budget_of(context, epsilon=epsilon, delta=delta, rho=rho, share=share)
    kinds = {name: dtype.kind.value for name, dtype in dataset.source.schema.items()}
    names = _names(columns or [], kinds) or [n for n in kinds if n != dataset.unit.identifier]
    query = facade.declared_query(context, loss, names, algorithm, _cuts(cuts or [], kinds))
    facade.require_room(rows or 0, len(names))
    if out is None or dry_run:
        _say_uncharged(context, f"It costs {facade.in_its_terms(context, query.cost)}")
        return
    before = facade.last_entry(context.ledger)
    with facade.advising(context, fresh), progress_bar() as report:
        table, notes = facade.write_rows(
            query, dataset.declared, out, rows=rows, seed=seed, fresh=fresh, progress=report
        )
    say("\n".join(notes))
    _say_charged(context, table.entry, before)


def _names(given: list[str], known: Collection[str]) -> list[str]:
    """A name that holds a comma is given in an option of its own."""
    parts = (part for text in given for part in ([text] if text in known else text.split(",")))
    return [part if part in known else part.strip() for part in parts]


def _cuts(given: list[str], kinds: Mapping[str, str]) -> dict[str, list[object]]:
    from reticent.facade import InvalidInputError

    def number(text: str) -> float:
        return int(text) if text.removeprefix("-").isdecimal() else float(text)

    readers = {"date": date.fromisoformat, "datetime": datetime.fromisoformat}
    found: dict[str, list[object]] = {}
    for text in given:
        name, _, values = text.rpartition("=")
        read = readers.get(kinds.get(name, ""), number)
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
