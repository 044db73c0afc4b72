"""Trying a proposal on rows that are not private: a public file's, or made-up ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from reticent import Query, facade
from reticent.facade import DataError, Key, Layout, label, read_file
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.groups import Group, first_day
from reticent_wizard.inspection import File, Inspection
from reticent_wizard.proposals import Proposal
from reticent_wizard.sql import to_sql
from reticent_wizard.statistics import Statistic
from reticent_wizard.workspace import Workspace

MOST_ROWS, _MOST_SHOWN = 500_000, 8
_CAUSES = {
    "noise": "the added noise",
    "clamping": "values that are held to the range, or rounded",
    "truncation": "limiting each person's rows",
    "dropped_keys": "small groups that are left out",
}


@dataclass(frozen=True)
class Trial:
    title: str
    rows: list[tuple[str, float | None, float | None]]
    """The first few results, each with its true value and its typical error."""
    more: int
    cause: str | None


def public_rows(
    file: File,
    inspection: Inspection,
    table: DeclaredTable,
    statistics: Mapping[str, Statistic],
    workspace: Workspace,
) -> pl.DataFrame:
    """The columns that the statistics use, read by the private file's types and codes."""
    # A reader's error may quote a cell, so the bytes are checked before they are parsed.
    _refuse_private(file.marks, inspection, workspace)
    layout = Layout(**inspection.read.model_dump()) if inspection.read else Layout()
    try:
        reading = read_file(file.path, sure_of_header=layout.header_row == 0)
    except DataError:
        reading = read_file(file.path, layout)
    _refuse_private(facade.digests_of(reading), inspection, workspace)
    used = {table.declared.unit.identifier}
    for each in statistics.values():
        used |= {*each.columns}
    if reading.layout.header_row == 0:
        # The names find their columns by their order, so none can be left out.
        used |= table.declared.columns.keys()
    columns = {name: c for name, c in table.declared.columns.items() if name and name in used}
    return facade.read_as(file.path, reading.layout, columns)


def _refuse_private(marks: tuple[str, ...], inspection: Inspection, workspace: Workspace) -> None:
    if set(marks) & set(inspection.marks) or workspace.owner(marks):
        raise DataError(
            "These are private rows, and a preview shows exact answers.\n"
            "Choose a file that anyone may see, or use made-up rows."
        )


def preview(
    proposal: Proposal,
    table: DeclaredTable,
    statistics: Mapping[str, Statistic],
    public: pl.DataFrame | None,
) -> list[Trial]:
    trials = []
    for name, asked in statistics.items():
        statistic, query, rows = asked.members[0], proposal.queries[name], public
        if asked.questions:
            statistic = replace(statistic, named=f"{asked.title}: {statistic.column}")
        if rows is None:
            # Made-up rows know nothing of a filter's columns, so only those that pass are made.
            sql = to_sql(replace(statistic, filters=()), table.declared.name)
            query = facade.with_sql(query, sql)
            share = statistic.guesses.passing * statistic.guesses.answered
            people = max(1, round(proposal.spending.people * share))
            rows = _made_up(statistic, table, people, proposal.spending.rows_each)
        trials.append(_trial(statistic, query, rows))
    return trials


def _trial(statistic: Statistic, query: Query, rows: pl.DataFrame) -> Trial:
    found = query.preview(rows)
    width, results = len(statistic.groups) + bool(statistic.cuts), []
    groups, labels = found.by_group().rows(), statistic.bands
    names: list[dict[Key, str]] = [
        dict(zip(g.matched, g.shown, strict=True)) if g.keys else dict(g.names)
        for g in statistic.groups
    ]
    names.append({band: band for band in labels})
    # Keys come sorted, and those that were listed go back to the order of their list.
    lists = [*(g.matched for g in statistic.groups), list[Key](labels)][:width]
    places = [
        {key: n for n, key in enumerate(dict.fromkeys([*listed, *(row[i] for row in groups)]))}
        for i, listed in enumerate(lists)
    ]
    groups.sort(key=lambda row: [place[key] for place, key in zip(places, row, strict=False)])
    for row in groups:
        *keys, column, true, _, error = row[: width + 4]
        words = [label(named.get(key, key)) for key, named in zip(keys, names, strict=False)]
        words += [column] * (len(statistic.percents) > 1)
        results.append((", ".join(words) or "All", true, error))
    parts = {words: found.errors()[part].fill_null(0).sum() for part, words in _CAUSES.items()}
    cause = max(parts, key=parts.__getitem__) if any(parts.values()) else None
    return Trial(statistic.title, results[:_MOST_SHOWN], len(results[_MOST_SHOWN:]), cause)


def _made_up(
    statistic: Statistic, table: DeclaredTable, people: int, rows_each: float
) -> pl.DataFrame:
    """Spread evenly over what the user typed, and over nothing else."""
    rng = np.random.default_rng(0)
    count = min(round(people * rows_each), MOST_ROWS)
    # A plain count reads no column, but its rows need one.
    columns = {"": pl.Series(np.arange(count))}
    if test := statistic.condition:
        others = _some(table.types[test.column], len(test.values) + 1)
        columns[test.column] = _drawn(
            rng, [*test.values, *others][: 2 * len(others) - 2 or 1], count
        )
    elif statistic.kind not in ("count", "people"):
        low, high = statistic.bounds or (0, 100)
        if cuts := statistic.cuts:
            cuts = tuple(np.clip(cuts, -1e100, 1e100))
            step = (cuts[-1] - cuts[0]) / max(len(cuts) - 1, 1) or 1
            low, high = cuts[0] - step, cuts[-1] + step
        values = rng.uniform(low, high, count)
        is_whole = table.types[statistic.column] == "int"
        columns[statistic.column] = pl.Series(values.round() if is_whole else values)
    for group in statistic.groups:
        columns[group.column] = _drawn(rng, _values(group, table), count)
    if weighting := statistic.weighting:
        columns[weighting.column] = pl.Series(np.full(count, weighting.typical))
    if identifier := table.declared.unit.identifier:
        names = pl.Series(_some(table.types[identifier], max(1, round(count / rows_each))))
        columns[identifier] = names.gather(np.arange(count) % len(names))
    types = dict(table.schema)
    return pl.DataFrame(
        {n: s.cast(types.get(n, s.dtype), strict=False) for n, s in columns.items()}
    )


def _drawn(rng: np.random.Generator, values: list[Key], count: int) -> pl.Series:
    return pl.Series(values, strict=False).gather(rng.integers(0, len(values), count))


def _values(group: Group, table: DeclaredTable) -> list[Key]:
    """One for each group."""
    if not group.period:
        return list(group.keys or _some(table.types[group.column], 10))
    return [first_day(str(name)) or date.min for name in group.keys or range(2000, 2010)]


def _some(kind: str, count: int) -> list[Key]:
    if kind in ("date", "datetime"):
        first = date(2000, 1, 1) if kind == "date" else datetime(2000, 1, 1)
        return [first + timedelta(days=n) for n in range(count)]
    if kind == "bool":
        return [False, True]
    return [f"Group {n}" if kind == "string" else n for n in range(1, count + 1)]
