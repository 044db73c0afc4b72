"""Trying a proposal on rows that are not private: a public file's, or made-up ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from reticent import Query, facade
from reticent.facade import DataError, Key, Layout, label, read_file
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.inspection import File, Inspection
from reticent_wizard.proposals import Proposal
from reticent_wizard.statistics import Statistic, bands, to_sql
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
        used |= {each.column, *(g.column for g in each.groups), *(f.column for f in each.filters)}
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
    for name, statistic in statistics.items():
        query, rows = proposal.queries[name], public
        if rows is None:
            # Made-up rows know nothing of a filter's columns, so only those that pass are made.
            sql = to_sql(replace(statistic, filters=()), table.declared.name)
            query = facade.with_sql(query, sql)
            people = max(1, round(proposal.spending.people * statistic.passing))
            rows = _made_up(statistic, table, people, proposal.spending.rows_each)
        trials.append(_trial(statistic, query, rows))
    return trials


def _trial(statistic: Statistic, query: Query, rows: pl.DataFrame) -> Trial:
    found = query.preview(rows)
    width, results = len(statistic.groups) + bool(statistic.cuts), []
    groups, labels = found.by_group().rows(), bands(statistic)
    if labels:
        # The other keys come sorted, each with all of its bands.
        firsts = {row[: width - 1]: n for n, row in enumerate(groups)}
        groups.sort(
            key=lambda row: (firsts[row[: width - 1]], [*labels, None].index(row[width - 1]))
        )
    names = [dict(group.names) for group in statistic.groups] + [{}]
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
    if statistic.kind not in ("count", "people"):
        low, high = statistic.bounds or (0, 100)
        if cuts := statistic.cuts:
            cuts = tuple(np.clip(cuts, -1e100, 1e100))
            step = (cuts[-1] - cuts[0]) / max(len(cuts) - 1, 1) or 1
            low, high = cuts[0] - step, cuts[-1] + step
        values = rng.uniform(low, high, count)
        is_whole = table.types[statistic.column] == "int"
        columns[statistic.column] = pl.Series(values.round() if is_whole else values)
    for group in statistic.groups:
        keys = pl.Series(group.keys or _some(table.types[group.column], 10), strict=False)
        columns[group.column] = keys.gather(rng.integers(0, len(keys), count))
    if identifier := table.declared.unit.identifier:
        names = pl.Series(_some(table.types[identifier], max(1, round(count / rows_each))))
        columns[identifier] = names.gather(np.arange(count) % len(names))
    types = dict(table.schema)
    return pl.DataFrame(
        {n: s.cast(types.get(n, s.dtype), strict=False) for n, s in columns.items()}
    )


def _some(kind: str, count: int) -> list[Key]:
    if kind in ("date", "datetime"):
        first = date(2000, 1, 1) if kind == "date" else datetime(2000, 1, 1)
        return [first + timedelta(days=n) for n in range(count)]
    if kind == "bool":
        return [False, True]
    return [f"Group {n}" if kind == "string" else n for n in range(1, count + 1)]
