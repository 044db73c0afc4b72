"""For users' own test suites: assertions, and made-up tables that differ by one awkward person."""

import datetime
import math
import secrets
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from reticent.auditing.replay import replay
from reticent.auditing.sampling import audit
from reticent.auditing.subjects import Neighbours, read_neighbours
from reticent.core.accounting.loss import PrivacyLoss, covers
from reticent.core.errors import BudgetExceededError, InvalidInputError, unknown_column
from reticent.core.noise.entropy import is_seeded, seeded
from reticent.core.plan.declaration import PrivacyUnit
from reticent.core.plan.statistics import read_bounds
from reticent.core.plan.types import DataType, Kind, to_polars
from reticent.frontends.context.context import Context
from reticent.frontends.context.declarations import Margin, with_margins
from reticent.frontends.context.query import Query
from reticent.frontends.session.session import Session
from reticent.io.schema import read_declaration
from reticent.postprocess.result import Release


def assert_private(
    mechanism: object,
    neighbours: object,
    claim: PrivacyLoss | None = None,
    *,
    runs: int = 10_000,
    seed: int | None = 0,
) -> None:
    """Raise an AssertionError if a mechanism is found to break its privacy claim.

    This runs `dp.audit` with the same arguments, and for a table query `dp.replay` too. The chance
    of a false alarm is 1e-9. Passing is evidence, not proof.
    """
    pairs = read_neighbours(neighbours)
    if isinstance(mechanism, Query):
        replayed = replay(mechanism, pairs, claim, seed=seed)
        if not replayed.passed:
            raise AssertionError(replayed)
    result = audit(mechanism, pairs, claim, runs=runs, confidence=1 - 1e-9, seed=seed)
    if not result.passed:
        raise AssertionError(result)


def assert_close(release: Release, expected: pl.DataFrame, alpha: float = 1e-9) -> None:
    """Raise an AssertionError unless each true value lies in the release's interval.

    Args:
        release: The release to check.
        expected: The true values of some of its columns, with the rows in the same order.
            Quantiles are refused, because their error is in ranks.
        alpha: The largest chance that one interval misses.
    """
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
    """Raise an AssertionError unless each call of `publish` is charged, until one is refused.

    Args:
        budget: The context or session that should pay. The check spends its whole budget, so one
            with a durable ledger is refused.
        publish: A function of no arguments that makes a release.
        most: The check fails if this many calls go by with no refusal.
    """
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


_OTHERS = 12
_HEAVY = 500


def neighbours(
    schema: Mapping[str, object],
    unit: PrivacyUnit,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    keys: Mapping[str, list[Any]] | None = None,
    margins: list[Margin] | None = None,
) -> list[Neighbours]:
    """Make up pairs of tables that differ by one awkward person, for `dp.audit` and `dp.replay`.

    The pairs cover values at and past the bounds, missing values, a new key, many keys, a very
    heavy person and an empty table.

    Args:
        schema: The type of each column, as in `dp.scan`.
        unit: What one person is, from `dp.unit_of`.
        bounds: The bounds that the query uses, by column.
        keys: The values that other people's rows take, by column.
        margins: The context's margins, if it has any.

    Returns:
        A list of pairs, each with the tables `first` and `second` and a `name`.
    """
    if not isinstance(unit, PrivacyUnit) or not isinstance(schema, Mapping):
        raise InvalidInputError(
            "neighbours needs a dict of column types, and a table's dp.unit_of."
        )
    unit = with_margins(unit, margins)
    types = read_declaration(schema, list(schema))
    if unknown := {*unit.columns, *(bounds or {}), *(keys or {})} - types.keys():
        raise unknown_column(min(unknown), types)
    limits = {name: read_bounds(pair) for name, pair in (bounds or {}).items()}

    def usual(name: str, i: int) -> Any:
        listed = (keys or {}).get(name)
        if name in limits and not listed:
            low, high = limits[name]
            return _as(types[name], low + (high - low) * (i % 3 + 1) / 4)
        return listed[i % len(listed)] if listed else _nth(types[name], i % 3)

    def extreme(name: str, side: int, beyond: bool) -> Any:
        if name not in limits:
            return usual(name, 0)
        far = (-math.inf, math.inf) if types[name].kind is Kind.FLOAT else (-(2**63), 2**63 - 1)
        return far[side] if beyond else _as(types[name], limits[name][side])

    def key(name: str, i: int) -> Any:
        return extreme(name, 1, False) if name in limits else _nth(types[name], 1000 + i)

    def nan(name: str, i: int) -> Any:
        if name not in limits:
            return usual(name, 0)
        return math.nan if types[name].kind is Kind.FLOAT else None

    people = {
        "a person at the upper bounds": lambda name, i: extreme(name, 1, False),
        "a person at the lower bounds": lambda name, i: extreme(name, 0, False),
        "a person far above the bounds": lambda name, i: extreme(name, 1, True),
        "a person far below the bounds": lambda name, i: extreme(name, 0, True),
        "a person with NaN values": nan,
        "a person with only nulls": lambda name, i: None,
        "a person with a new key": lambda name, i: key(name, 0),
    }
    if not unit.limits:
        people["a person with many new keys"] = key
        people["a person in every group"] = lambda name, i: (
            extreme(name, 1, False) if name in limits else usual(name, i)
        )
    pinned = {name for by in unit.public_keys for name in by}
    count = min([unit.contributions, *(limit.rows for limit in unit.limits if limit.rows)])

    def table(value: Any, rows: int, others: int = _OTHERS) -> pl.DataFrame:
        def column(name: str) -> list[Any]:
            if name == unit.identifier:
                ids = [*range(others), *(_OTHERS + i % count for i in range(rows))]
                return [_nth(types[name], i) for i in ids]
            own = (usual(name, 0) if name in pinned else value(name, i) for i in range(rows))
            return [*(usual(name, i) for i in range(others)), *own]

        return pl.DataFrame({n: pl.Series(column(n), dtype=to_polars(t)) for n, t in types.items()})

    high, low = people["a person at the upper bounds"], people["a person at the lower bounds"]
    rows = count if unit.identifier is None else 10 * count
    pairs = [
        Neighbours(
            table(high if value is low else low, rows * unit.replaced), table(value, rows), name
        )
        for name, value in people.items()
    ]
    if unit.identifier is not None:
        pairs.append(Neighbours(table(high, 0), table(high, _HEAVY * count), "a very heavy person"))
    if not unit.replaced and not pinned:
        pairs.append(Neighbours(table(high, 0, 0), table(high, rows, 0), "an empty table"))
    return pairs


def _as(dtype: DataType, number: float) -> float | int:
    return round(number) if dtype.kind is Kind.INT else number


def _nth(dtype: DataType, i: int) -> Any:
    """Values that differ for each i, where the type has enough."""
    if dtype.levels:
        return dtype.levels[i % len(dtype.levels)]
    values: dict[Kind, object] = {
        Kind.BOOL: i % 2 == 1,
        Kind.INT: i,
        Kind.FLOAT: float(i),
        Kind.STRING: f"key {i}",
        Kind.DATE: datetime.date(2000, 1, 1) + datetime.timedelta(i),
        Kind.DATETIME: datetime.datetime(2000, 1, 1) + datetime.timedelta(i),
        Kind.DURATION: datetime.timedelta(i),
    }
    return values.get(dtype.kind)
