"""`reticent query` and `reticent publish`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reticent_cli.declaring import Declared
from reticent_cli.keeping import warn_if_frozen
from reticent_cli.output import Format, FormatOption, show
from reticent_cli.terminal import say, working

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
