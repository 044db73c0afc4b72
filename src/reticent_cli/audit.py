"""`reticent audit`."""

import secrets
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from reticent_cli.terminal import Format, FormatOption, say, show

if TYPE_CHECKING:
    from reticent.facade import Outcome

_FULL_EFFORT = 10
_CHECK_FAILED = 1


def audit(
    quick: Annotated[bool, Option("--quick", help="Take a tenth of the runs.")] = False,
    self_test: Annotated[
        bool, Option("--self-test", help="Check that broken mechanisms are caught.")
    ] = False,
    format: FormatOption = Format.TABLE,
    seed: Annotated[int | None, Option(help="Repeat an earlier audit.")] = None,
) -> None:
    """Test the privacy claim of every built-in mechanism and query shape."""
    import polars as pl
    from rich.console import Console
    from rich.progress import track

    from reticent.facade import EVIDENCE, run_audit

    effort = 1 if quick or self_test else _FULL_EFFORT
    seed = secrets.randbits(32) if seed is None else seed
    tracked = partial(track, description="Auditing", console=Console(stderr=True))
    outcomes = run_audit(self_test, effort, seed, tracked)
    show(pl.DataFrame(map(_row, outcomes), infer_schema_length=None), format)

    wrong = [outcome for outcome in outcomes if not outcome.as_expected]
    for outcome in wrong:
        say("\n".join([f"\n{outcome.case.name}: {outcome.verdict}", *outcome.witnesses]))
    say(f"\n{len(wrong)} of {len(outcomes)} cases failed. To repeat this audit, add --seed {seed}.")
    say('"measured" is a lower bound from sampling, and "replayed" the loss on the worst pair.')
    say(EVIDENCE)
    if wrong:
        raise Exit(_CHECK_FAILED)


def _row(outcome: "Outcome") -> dict[str, object]:
    claim, sampled, replayed = outcome.claim, outcome.sampled, outcome.replayed
    return {
        "case": outcome.case.name,
        "measure": claim.measure,
        "claimed": round(float(claim.amount), 3),
        "delta": round(float(claim.delta), 3),
        "measured": round(getattr(sampled, claim.measure), 3) if sampled else None,
        "replayed": round(replayed.loss, 3) if replayed else None,
        "verdict": outcome.verdict,
    }
