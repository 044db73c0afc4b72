"""The commands of the query service: `reticent serve` and `reticent analyst`."""

import gc
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option, Typer

from reticent_cli.declaring import Declared
from reticent_cli.terminal import Format, FormatOption, emit, say, show

Name = Annotated[str, Argument(help="As the history will have it.")]
Share = Annotated[float | None, Option(help="Their allowance, as a share of the total.")]
Epsilon = Annotated[float | None, Option(help="Or as an epsilon.")]
Rho = Annotated[float | None, Option(help="Or as a rho.")]
Delta = Annotated[float | None, Option(help="Their part of delta. By default, the same share.")]

analyst = Typer(
    help="Admit analysts to the service, each with an allowance.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def serve(
    declarations: Annotated[
        list[Path] | None, Argument(help="The datasets to serve.", metavar="DATASET.toml...")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="For HTTP. 0 is any free one.")] = 8400,
    sql_port: Annotated[
        int | None, Option(min=0, max=65535, help="Also speak MySQL's protocol there.")
    ] = None,
    host: Annotated[str, Option(help="Any but loopback needs TLS.")] = "127.0.0.1",
    cert: Annotated[Path | None, Option(help="A certificate, for TLS.")] = None,
    key: Annotated[Path | None, Option(help="Its private key.")] = None,
    behind_proxy: Annotated[
        bool, Option("--behind-proxy", help="Your word that a proxy in front provides TLS.")
    ] = False,
    workers: Annotated[
        int, Option(min=1, max=64, help="How many queries read rows at once. Each takes a core.")
    ] = 1,
    demo: Annotated[bool, Option("--demo", help="Serve a made-up survey to two analysts.")] = False,
) -> None:
    """Answer analysts' queries, within their allowances, without giving them the rows."""
    from reticent.facade import InvalidInputError

    if demo == bool(declarations):
        raise InvalidInputError(
            "The service needs datasets.\nName their declarations, or pass --demo."
        )
    if not all(map(find_spec, ("fastapi", "psutil", "uvicorn"))):
        raise InvalidInputError(
            "The service needs packages that are not installed.\n"
            'In a clone of Reticent, run: pip install ".[service]"'
        )
    from reticent_service import running
    from reticent_service.demo import Demo

    gc.set_threshold(10_000)
    at = running.Listening(host, port, sql_port, cert, key, behind_proxy)
    if declarations:
        return running.serve(declarations, at, workers, running.announce)
    with TemporaryDirectory(prefix="reticent-") as folder:
        made = Demo(Path(folder))
        return running.serve([made.path], at, workers, made.announce)


@analyst.command()
def add(
    declaration: Declared,
    name: Name,
    share: Share = None,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    days: Annotated[
        float | None,
        Option(min=0, max=36_500, help="How long the token lasts. By default, for good."),
    ] = None,
    curator: Annotated[
        bool, Option("--curator", help="A token that sees everyone's spending, and asks nothing.")
    ] = False,
) -> None:
    """Admit an analyst, and print their token. It is shown only this once."""
    from reticent import facade

    if curator and (share, epsilon, rho, delta) != (None,) * 4:
        raise facade.InvalidInputError("A curator's token has no allowance.\nLeave that out.")
    if days != days:
        raise facade.InvalidInputError("--days must be a number.\nPass, say, --days 90.")
    roster = facade.Roster(declaration)
    allowance = None if curator else roster.allowance(share, epsilon, rho, delta)
    emit(
        roster.add(name, allowance, None if days is None else datetime.now(UTC) + timedelta(days))
        + "\n"
    )
    left = roster.standing().left_to(name)["words"]
    say(f'Give this token to "{name}" alone.' + f" They may spend {left}." * (not curator))


@analyst.command()
def allow(
    declaration: Declared,
    name: Name,
    share: Share = None,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
) -> None:
    """Set an analyst's allowance anew. It includes what they have spent."""
    from reticent.facade import Roster

    roster = Roster(declaration)
    roster.allow(name, roster.allowance(share, epsilon, rho, delta))
    say(f'"{name}" has {roster.standing().left_to(name)["words"]} left.')


@analyst.command("list")
def list_analysts(
    declaration: Declared,
    name: Annotated[str | None, Argument(help="By default, everyone.")] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show each analyst's standing, allowance and spending."""
    import polars as pl

    from reticent.facade import Roster

    standing = Roster(declaration).standing()
    rows = standing.spending()["analysts"] if name is None else [standing.budget_of(name)]
    losses = "allowance", "spent", "left"
    schema = {
        **dict.fromkeys(("analyst", "status", *losses, "expires"), pl.String),
        "faults": pl.Int64,
    }
    show(pl.DataFrame([x | {n: x[n]["words"] for n in losses} for x in rows], schema), format)


@analyst.command()
def revoke(declaration: Declared, name: Name) -> None:
    """End an analyst's token at once. What they spent stays spent."""
    from reticent.facade import Roster

    Roster(declaration).revoke(name)
    say(f'The token of "{name}" no longer works. To give them another, add them again.')


@analyst.command()
def resume(declaration: Declared, name: Name) -> None:
    """Lift a suspension, and clear the faults that led to it."""
    from reticent.facade import Roster

    roster = Roster(declaration)
    roster.resume(name)
    if (status := roster.standing().budget_of(name)["status"]) in ("revoked", "expired"):
        return say(
            f'The faults of "{name}" are cleared, but their token is {status}. Add them again.'
        )
    return say(f'"{name}" may ask again.')
