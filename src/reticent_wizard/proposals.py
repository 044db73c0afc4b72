"""The declaration and plan that the forms add up to, and what they would cost.

The plan is checked by the code that will publish it, but on a table with no rows and with no
ledger. So nothing that is predicted here can rest on a private row, or change a budget.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import polars as pl
import tomli_w

from reticent import PrivacyLoss, Query, facade, loss_of
from reticent.facade import ALPHA, Budget, Declaration, DeclaredColumn, InvalidInputError, Plan
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.forms import Form
from reticent_wizard.spending import (
    Scale,
    Spending,
    Verdict,
    judge,
    rounded,
    scale_of,
    usual_rank_error,
)
from reticent_wizard.statistics import Statistic, to_sql
from reticent_wizard.workspace import DECLARATION, as_toml, write_release

_AMPLE = 10**6


@dataclass(frozen=True)
class Proposal:
    declared: Declaration
    plan: str
    spending: Spending
    cost: PrivacyLoss
    queries: dict[str, Query]
    """On the empty table, each with its share."""
    verdicts: dict[str, Verdict]

    @property
    def is_affordable(self) -> bool:
        return facade.covers(self.spending.left, self.cost)

    @property
    def after(self) -> PrivacyLoss:
        return facade.subtract(self.spending.left, self.cost)

    @property
    def seal(self) -> str:
        """What the user confirms, so that a change in another tab is not published unseen."""
        return hashlib.sha256((as_toml(self.declared) + self.plan).encode()).hexdigest()


def propose(
    table: DeclaredTable,
    statistics: Mapping[str, Statistic],
    spending: Spending,
    form: Form,
    scratch: Path,
) -> Proposal | None:
    """None if the form has a mistake."""
    scales = {n: scale_of(each, table.declared.unit, spending) for n, each in statistics.items()}
    for name in (n for n, scale in scales.items() if spending.targets and scale.unknown):
        form.refuse(f"error-{name}", f"{scales[name].unknown} Or go by how much to spend.")
    if form.errors:
        return None
    entries = [
        {
            "name": _file_name(position, each.title),
            "title": each.title,
            "note": each.note,
            "sql": to_sql(each, table.declared.name),
            **_claim(name, each, scales[name], spending, table, scratch),
        }
        for position, (name, each) in enumerate(statistics.items(), 1)
    ]
    title = " ".join(form.text("title").split())[:200] or "Report"
    allowed = spending.allowed
    if spending.targets:
        ample = replace(allowed, amount=allowed.amount * _AMPLE)
        needed = _cost(_checked(table, spending.total, _plan(title, ample, entries), scratch))
        amount = rounded(needed.amount, 3, up=True)
        allowed = loss_of(**{allowed.measure: amount}, delta=allowed.delta, composition="basic")
    text = "sample = true\n" * (form.text("sample") == "yes") + _plan(title, allowed, entries)
    plan = _checked(table, spending.total, text, scratch)
    queries = dict(zip(statistics, plan.queries, strict=True))
    verdicts = {name: judge(statistics[name], q, scales[name]) for name, q in queries.items()}
    return Proposal(spending.declare(table), text, spending, _cost(plan), queries, verdicts)


def try_out(table: DeclaredTable, statistic: Statistic, scratch: Path) -> Query:
    """Raises whatever the library has against a statistic, which is best heard on its form."""
    if statistic.chooses_keys:
        require_delta(table, "groups")
    budget = loss_of(1, 1e-7 * statistic.chooses_keys)
    entry: dict[str, object] = {"name": "trial", "sql": to_sql(statistic, table.declared.name)}
    return _checked(table, budget, _plan("Trial", budget, [entry]), scratch).queries[0]


def require_delta(table: DeclaredTable, found: str) -> None:
    if table.is_fixed and not table.declared.budget.delta:
        raise InvalidInputError(
            f"This dataset's budget has no delta, which finding {found} privately needs.\n"
            f"List the {found} instead."
        )


def _claim(
    name: str,
    statistic: Statistic,
    scale: Scale,
    spending: Spending,
    table: DeclaredTable,
    scratch: Path,
) -> dict[str, object]:
    if spending.targets is None:
        return {"weight": spending.weights[name]}
    error = spending.targets[name] or scale.sensible
    if statistic.kind == "mean":
        return {"accuracy": float(error), "group_size": scale.size}
    if not statistic.is_rank:
        return {"accuracy": error / scale.factor}
    # The user names the usual error, and a plan's accuracy is the worst case.
    rows = try_out(table, statistic, scratch).summarize(ALPHA).head(len(statistic.percents) or 1)
    worst = rows.sort("accuracy", maintain_order=True).row(-1, named=True)
    caution = worst["accuracy"] / usual_rank_error(rows.to_dicts())
    return {"accuracy": error / scale.factor * caution, "column": worst["column"]}


def _plan(title: str, budget: PrivacyLoss, entries: list[dict[str, object]]) -> str:
    amounts = Budget.of(budget).model_dump(exclude_none=True)
    head = tomli_w.dumps({"version": 1, "dataset": DECLARATION, "title": title, "budget": amounts})
    return head + "".join(f"\n[[query]]\n{tomli_w.dumps(entry)}" for entry in entries)


def _checked(table: DeclaredTable, total: PrivacyLoss, plan: str, scratch: Path) -> Plan:
    columns = {name: table.declared.columns[name] for name in table.types}
    declared = Declaration(
        name=table.declared.name,
        source="empty.parquet",
        ledger="none.db",
        settings={},
        unit=table.declared.unit,
        budget=Budget.of(total),
        columns={name: DeclaredColumn(keys=column.keys) for name, column in columns.items()},
    )
    return _rehearsed(scratch / "trial", table.schema, as_toml(declared), plan)


@lru_cache(maxsize=8)
def _rehearsed(
    folder: Path, schema: tuple[tuple[str, pl.DataType], ...], declaration: str, plan: str
) -> Plan:
    """Steps 3 and 4 ask for the same plan several times over."""
    folder.mkdir(exist_ok=True)
    pl.DataFrame(schema=dict(schema)).write_parquet(folder / "empty.parquet")
    return Plan(write_release(folder, declaration, plan), rehearsal=True)


def _cost(plan: Plan) -> PrivacyLoss:
    return plan.whole or facade.cost_of(*plan.queries)


def _file_name(position: int, title: str) -> str:
    return "-".join([str(position), *re.findall("[a-z0-9]+", title.lower())])[:60]
