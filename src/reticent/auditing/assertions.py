"""Assertions for users' own test suites."""

import secrets
from collections.abc import Callable
from typing import Any

import polars as pl

from reticent.auditing.replay import replay
from reticent.auditing.sampling import audit
from reticent.auditing.subjects import read_neighbours
from reticent.core.accounting.composition import covers
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import BudgetExceededError, InvalidInputError, unknown_column
from reticent.core.noise.entropy import is_seeded, seeded
from reticent.frontends.context.context import Context
from reticent.frontends.context.query import Query
from reticent.frontends.session.session import Session
from reticent.postprocess.result import Release


def assert_private(
    mechanism: object,
    neighbours: object,
    claim: PrivacyLoss | None = None,
    *,
    runs: int = 10_000,
    seed: int | None = 0,
) -> None:
    """Fail if an audit, or a query's replay, breaks the claim. A false alarm has chance 1e-9."""
    pairs = read_neighbours(neighbours)
    if isinstance(mechanism, Query):
        replayed = replay(mechanism, pairs, claim, seed=seed)
        if not replayed.passed:
            raise AssertionError(replayed)
    result = audit(mechanism, pairs, claim, runs=runs, confidence=1 - 1e-9, seed=seed)
    if not result.passed:
        raise AssertionError(result)


def assert_close(release: Release, expected: pl.DataFrame, alpha: float = 1e-9) -> None:
    """Fail unless each of `expected`'s statistics lies in the release's interval, row by row."""
    found = release.intervals(alpha)
    if found.height != expected.height:
        raise AssertionError(f"The release has {found.height} rows, not {expected.height}.")
    for truth in expected:
        name = truth.name
        if name not in found.columns:
            raise unknown_column(name, release.collect().columns)
        if f"{name}_rank_error" in found.columns:
            raise InvalidInputError(
                f'"{name}" is a quantile, whose error is in ranks.\nLeave it out.'
            )
        if f"{name}_low" in found.columns:
            # Snapping moves values by a billionth, which shows where there is no noise.
            slack = truth.abs() * 1e-8
            low, high = found[f"{name}_low"], found[f"{name}_high"]
            fits = (low <= truth + slack) & (truth - slack <= high)
        else:
            fits = found[name].eq_missing(truth)
        if not fits.fill_null(False).all():
            wrong = found.with_columns(expected=truth).filter(~fits.fill_null(False))
            raise AssertionError(f'"{name}" is not what was expected:\n{wrong}')


def assert_budget_enforced(
    budget: Context | Session, publish: Callable[[], Any], most: int = 1000
) -> None:
    """Fail unless each call of `publish` is charged to this test budget, until one is refused."""
    account = budget._curator.account
    if account.database.durable or any(f.database.durable for f in budget._curator.funders):
        raise InvalidInputError(
            "This check spends the whole budget, so it never runs on a durable ledger.\n"
            "Open made-up data with no ledger=. To check a deployment, use Ledger.verify."
        )
    before = account.balance()
    if before.total.unlimited or is_seeded():
        raise AssertionError(
            "The budget is unlimited or the noise is seeded: nothing is protected."
        )
    for call in range(1, most + 1):
        try:
            # Seeded noise keeps `publish` away from any durable ledger.
            with seeded(secrets.randbits(128)):
                publish()
        except BudgetExceededError:
            if call > 1 and account.balance() == before:
                return
            raise AssertionError(f"Call {call} was refused too early, or after a charge.") from None
        after = account.balance()
        if after == before or after.total != before.total or not covers(after.total, after.spent):
            raise AssertionError(f"Call {call} published without a proper charge to this budget.")
        before = after
    raise AssertionError(
        f"{most} calls were never refused. Use a smaller budget, or a larger most=."
    )
