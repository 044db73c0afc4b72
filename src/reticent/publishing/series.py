"""A plan that is published for each period: a bundle for each, and their series beside them."""

import io
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import polars as pl

from reticent.charts.series import Series
from reticent.core.errors import BudgetExceededError, InvalidInputError
from reticent.core.plan.periods import Every, read_period
from reticent.core.stability.periods import dated_fields, periods_of
from reticent.frontends.sql.parsing import unused
from reticent.postprocess.result import Release
from reticent.publishing import bundles
from reticent.publishing.bundles import MANIFEST, read_manifest
from reticent.publishing.plans import ALPHA, Plan

_WINDOW = "Each value covers the last {} {}s, or as many as the dataset then had."


@dataclass(frozen=True)
class Published:
    new: list[str]
    """The periods whose bundles were written now."""
    corrected: list[str]
    """Those whose rows were corrected after their bundles were written."""
    releases: Mapping[str, Release]
    """Of the newest period."""


def publish_series(plan: Plan, out: Path, fresh: bool) -> Published:
    """Write the bundle of each closed period that has none. A kill loses nothing."""
    if fresh:
        raise InvalidInputError("A published period is not drawn again.\nLeave out fresh=True.")
    identity, manifests = bundles.identity(plan), {x: read_manifest(out / x) for x in plan.periods}
    if any(
        found and (found.get("plan") or {}).get(part) != identity[part]
        for found in (read_manifest(out), *manifests.values())
        for part in ("dataset", "sha256")
    ) or (not any(manifests.values()) and (out / "report.html").exists()):
        raise InvalidInputError(
            f"{out} holds another plan's bundles, and a bundle is never overwritten.\n"
            "Choose another folder. To go on from a later period, give the plan a start."
        )
    new, refused, results = [], None, []
    for period in (name for name, found in manifests.items() if not found):
        try:
            results = bundles.publish(plan.at(period), out / period, False)
        except BudgetExceededError as error:
            # A period that other queries have drained does not hold up the later ones.
            refused = refused or BudgetExceededError(
                f"In {period}: {error}", error.needed, error.remaining
            )
        else:
            manifests[period] = read_manifest(out / period)
            new.append(period)
    manifests = {name: found for name, found in manifests.items() if found}
    corrected = [
        name
        for name, found in manifests.items()
        if found["plan"]["snapshot"] != plan.snapshot_of(name)
    ]
    try:
        if manifests:
            _write_series(plan, out, manifests, corrected)
    except OSError as error:
        raise bundles.unwritten(f"The series cannot be written to {out}", error, False) from None
    if refused:
        raise refused
    if new[-1:] != plan.periods[-1:]:
        results = plan.release(False) if plan.is_paid() else []
    return Published(new, corrected, {each.entry.name: each.release for each in results})


def _write_series(
    plan: Plan, out: Path, manifests: Mapping[str, Mapping[str, Any]], corrected: Sequence[str]
) -> None:
    """It is made from the bundles alone. The last run's tables spare it reading them all."""
    from reticent.charts.pages import series_report

    seals = {name: found.get("checksum") for name, found in manifests.items()}
    last = read_manifest(out)
    is_whole = bool(last) and not bundles.own_problems(out, last)
    if is_whole and (last.get("periods"), last.get("corrected")) == (seals, corrected):
        return
    kept = [
        name
        for name, seal in last.get("periods", {}).items()
        if is_whole and seals.get(name) == seal
    ]
    missing = sorted(seals.keys() - {*kept})
    for problem in (x for name in missing for x in bundles.problems(out / name)):
        raise InvalidInputError(
            f"A bundle in {out} is not whole: {problem}\nRemove its folder, and publish again."
        )
    files: dict[str, bytes] = {}
    charts, curator = [], plan.context._curator
    periods = periods_of(curator.catalog)
    assert periods is not None
    first = read_period(plan._whole_dataset.periods[0], periods.every)
    rehearsals = plan._rated(plan._batch._rehearsals({each.name for each in plan.entries}), "")
    newest = {each["name"]: each["notes"] for each in manifests[max(manifests)]["queries"]}
    for entry, query in zip(plan.entries, plan.queries, strict=True):
        release, stem = rehearsals[entry.name], f"{entry.name}.parquet"
        own, shown = release.intervals().columns, release._shown
        asked, catalog = query._statistics, query._curator.catalog
        dated = {each.name for each in dated_fields(asked.table, asked.by, catalog)}
        keys = [key for key in shown.keys if shown.results.columns[key].source not in dated]
        period = unused("period", own)
        parts = [
            _read(out / name / stem).with_columns(pl.lit(name).str.to_date().alias(period))
            for name in missing
        ]
        if kept:
            earlier = _read(out / stem)
            parts.append(
                earlier.filter(earlier[period].cast(str).is_in(kept)).select(
                    parts[0].columns if parts else [*own, period]
                )
            )
        table = pl.concat(parts, how="vertical_relaxed").sort(period, maintain_order=True)
        table = table.select(period, *own)
        columns = [
            n
            for n, x in shown.values().to_dict().items()
            if n not in shown.keys and x.dtype.is_numeric() and n != "depth" * shown.rolled
        ]
        keys += ["depth"] * shown.rolled
        table = _with_changes(table, period, keys, columns, periods.every, first + entry.window)
        table.write_parquet(parquet := io.BytesIO())
        files |= {stem: parquet.getvalue(), f"{entry.name}.csv": bundles.csv_file(table)}
        window = [_WINDOW.format(entry.window, periods.every)] * (entry.window > 1)
        notes = [
            *filter(None, [entry.note]),
            *window,
            *(x for x in newest[entry.name] if not x.startswith("This covers")),
        ]
        title = (entry.title or entry.name).replace(plan.period or "", "each period")
        for column in columns if table.height else ():
            named = f"{title}: {column}" if len(columns) > 1 else title
            charts.append(Series(named, table, period, keys, column, notes))
    late = f"{', '.join(corrected)} changed after being published, and the first figures are shown."
    guarantee = f"Each {periods.every}'s bundle states its own privacy loss. {curator.protects}"
    scope = f"for each {periods.every}" if plan.dataset.unit.per else "for the dataset's life"
    facts = [
        ("Dataset", plan.dataset.declared.name),
        ("Budget", f"{plan.context.ledger.total} {scope}"),
        ("Periods", f"{len(seals):,}, from {min(seals)} to {max(seals)}"),
    ]
    introduction = "\n\n".join([plan.file.introduction, *[late] * bool(corrected)])
    page = series_report(
        plan.file.title, introduction, charts, [guarantee], facts, periods.every, max(seals)
    )
    files["report.html"] = page.encode()
    manifest = {
        "version": bundles.FORMAT_VERSION,
        "title": plan.file.title,
        "plan": bundles.identity(plan),
        "unit": curator.protects,
        "periods": seals,
        "corrected": corrected,
        "queries": [],
        "files": {name: sha256(content).hexdigest() for name, content in files.items()},
    }
    files[MANIFEST] = (
        f"{json.dumps({**manifest, 'checksum': bundles.seal(manifest)}, indent=1)}\n".encode()
    )
    # Each file is replaced whole. If only some are, the manifest shows it, and all are made again.
    with bundles.draft_for(out / MANIFEST) as draft:
        for name, content in files.items():
            (draft / name).write_bytes(content)
        for name in (MANIFEST, *files.keys() - {MANIFEST}):
            os.replace(draft / name, out / name)
    for name in (MANIFEST, *missing):
        bundles.remove_drafts(out / name)


def _read(path: Path) -> pl.DataFrame:
    return pl.read_parquet(path.read_bytes())


def _with_changes(
    table: pl.DataFrame,
    period: str,
    keys: Sequence[str],
    columns: Sequence[str],
    every: Every,
    since: int,
) -> pl.DataFrame:
    """1 where a value rose from the period before by more than noise explains, and -1 if it fell.

    A period's groups share alpha. A radius grows no faster than the logarithm of 1/alpha.
    Before the period numbered `since`, a value rises merely because its window is filling.
    """
    numbers = {day: read_period(day, every) for day in table[period].unique()}
    rows = {f"key {at}": table[key] for at, key in enumerate(keys)}
    base = pl.DataFrame(
        {**rows, "number": table[period].replace_strict(numbers, return_dtype=pl.Int64)}
    )
    for column in (each for each in columns if f"{each}_low" in table.columns):
        at, low, high = (table[column + end].cast(float) for end in ("", "_low", "_high"))
        found = base.with_columns(
            at=at, radius=pl.max_horizontal(pl.lit(at - low), pl.lit(high - at))
        )
        number, radius = pl.col.number, pl.col.radius
        growth = (pl.len().over("number") / ALPHA).log() / math.log(1 / ALPHA)
        found = found.with_columns(growth=growth, alone=pl.len().over(base.columns) == 1, all=0)
        step, before, is_next = (
            each.over(*rows, "all")
            for each in (pl.col.at.diff(), radius.shift(), number.diff() == 1)
        )
        is_clear = step.abs() > pl.col.growth * (radius**2 + before**2).sqrt()
        change = (
            pl.when(is_next & pl.col.alone & (number >= since))
            .then(step.sign() * is_clear)
            .cast(pl.Int8, strict=False)
        )
        table = table.with_columns(found.select(change).to_series().alias(f"{column}_change"))
    return table
