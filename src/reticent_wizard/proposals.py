"""The declaration and plan that the forms add up to, and what they would cost.

The plan is checked by the code that will publish it, but on a table with no rows and with no
ledger. So nothing that is predicted here can rest on a private row, or change a budget.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

from reticent import PrivacyLoss, Query, facade, loss_of
from reticent.facade import Budget, Declaration, DeclaredColumn, InvalidInputError, Plan, unused
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.forecast import Scale, judge, scale_of, usual_rank_error
from reticent_wizard.forms import Form
from reticent_wizard.spending import Spending, Verdict, rounded
from reticent_wizard.sql import to_sql
from reticent_wizard.statistics import Statistic
from reticent_wizard.workspace import DECLARATION, as_toml, write_release

_AMPLE = 10**6
_APART = "consistent = false\n"


@dataclass(frozen=True)
class Proposal:
    declared: Declaration
    plan: str
    spending: Spending
    cost: PrivacyLoss
    queries: dict[str, Query]
    """On the empty table, each with the budget at which it is as accurate as in the plan."""
    verdicts: dict[str, Verdict]
    limits: dict[str, list[str]] = field(default_factory=dict)
    """For each statistic, the library's sentences on the rows that it keeps of a person."""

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
        _entry(position, each, table) | _claim(name, each, scales[name], spending, table, scratch)
        for position, (name, each) in enumerate(statistics.items(), 1)
    ]
    title = " ".join(form.text("title").split())[:200] or "Report"
    allowed, unit = spending.allowed, table.declared.unit
    # Tables that agree would take a limit on a person's rows in each group for one on them all.
    is_apart = table.declared.reuse and bool(unit.max_rows) and not unit.max_groups
    if spending.targets:
        ample = replace(allowed, amount=allowed.amount * _AMPLE)
        # A plan must afford its queries apart, even if it then measures them together for less.
        heads = [""] * (not is_apart) + [_APART] * table.declared.reuse
        trials = (head + _plan(title, ample, entries) for head in heads)
        needed = max(_checked(table, spending.total, x, scratch).cost().amount for x in trials)
        amount = rounded(needed, 3, up=True)
        allowed = loss_of(**{allowed.measure: amount}, delta=allowed.delta, composition="basic")
    head = _APART * is_apart + "sample = true\n" * (form.text("sample") == "yes")
    text = head + _plan(title, allowed, entries)
    plan = _checked(table, spending.total, text, scratch)
    summaries, queries, verdicts, limits, first = plan.summaries(), {}, {}, {}, 0
    notes = plan.limits() if unit.identifier else {}
    for name, each in statistics.items():
        # The queries of a battery are alike, so its first speaks for them all.
        entry = plan.entries[first].name
        queries[name] = facade.as_accurate(plan.queries[first], summaries[entry])
        verdicts[name] = judge(each, summaries[entry].to_dicts(), scales[name])
        limits[name] = notes.get(entry, [])
        first += len(each.members)
    cost = facade.as_kept(plan.cost())
    return Proposal(spending.declare(table), text, spending, cost, queries, verdicts, limits)


def try_out(table: DeclaredTable, statistic: Statistic, scratch: Path) -> list[dict[str, Any]]:
    """Raises whatever the library has against a statistic, which is best heard on its form.

    Gives the summary of its first query, at an epsilon of 1.
    """
    if statistic.chooses_keys:
        require_delta(table, "groups")
    budget = loss_of(1, 1e-7 * statistic.chooses_keys)
    plan = _checked(table, budget, _plan("Trial", budget, [_entry(1, statistic, table)]), scratch)
    return next(iter(plan.summaries().values())).to_dicts()


def _entry(position: int, statistic: Statistic, table: DeclaredTable) -> dict[str, object]:
    words = re.findall("[a-z0-9]+", statistic.title.lower())
    name, title, varied = "-".join([str(position), *words])[:60], statistic.title, {}
    if statistic.questions:
        # The user's own text may have braces in it, and must stay as it is.
        typed = to_sql(statistic.members[0], table.declared.name) + title + statistic.note
        word = unused("question", set(re.findall(r"\{(\w+)\}", typed)))
        place, varied = f"{{{word}}}", {"for_each": {word: list(statistic.questions)}}
        name = f"{position}-{place}"
        title = f"{statistic.named}: {place}" if statistic.named else statistic.titled(place)
        statistic = statistic.of(place)
    sql = to_sql(statistic, table.declared.name)
    return {"name": name, "title": title, "note": statistic.note, "sql": sql, **varied}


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
    size = {"group_size": max(1, round(scale.mass))}
    if spending.targets is None:
        # A report holds the error of a quantile against the size of its group.
        return {"weight": spending.weights[name], **(size if statistic.is_rank else {})}
    error = spending.targets[name] or scale.sensible
    if statistic.kind in ("mean", "rate"):
        return {"accuracy": float(error), **size}
    if not statistic.is_rank:
        return {"accuracy": error / scale.factor}
    # The user names the usual error, and a plan's accuracy is the worst case.
    rows = try_out(table, statistic, scratch)[: len(statistic.percents) or 1]
    worst = max(reversed(rows), key=lambda row: row["accuracy"])
    caution = worst["accuracy"] / usual_rank_error(rows)
    return {"accuracy": error / scale.factor * caution, "column": worst["column"], **size}


def _plan(title: str, budget: PrivacyLoss, entries: list[dict[str, object]]) -> str:
    amounts = Budget.of(budget).model_dump(exclude_none=True)
    head = tomli_w.dumps({"version": 1, "dataset": DECLARATION, "title": title, "budget": amounts})
    texts = (tomli_w.dumps(x).replace("\n[for_each]\n", "[query.for_each]\n") for x in entries)
    return head + "".join(f"\n[[query]]\n{text}" for text in texts)


def _checked(table: DeclaredTable, total: PrivacyLoss, plan: str, scratch: Path) -> Plan:
    columns = {name: table.declared.columns[name] for name in table.types}
    declared = Declaration(
        name=table.declared.name,
        source="empty.parquet",
        ledger="none.db",
        settings={},
        reuse=table.declared.reuse,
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
