"""The folder that a plan is published as, and checking one."""

import io
import json
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from hashlib import sha256
from pathlib import Path
from typing import Any

import polars as pl

from reticent.core.accounting.explanation import caveats, explain
from reticent.core.accounting.loss import add
from reticent.core.errors import InvalidInputError
from reticent.core.ledger.account import rests_on_of
from reticent.core.ledger.state import loss_from_json
from reticent.frontends.context.question import advising_on_fresh
from reticent.frontends.ledger import RESTS_ON_RETRACTED, Ledger
from reticent.postprocess.result import guarantee_of, total_for
from reticent.publishing.batteries import long_tables, sections
from reticent.publishing.plans import ALPHA, Plan, Result

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_FREE = " Whatever was charged is not charged twice."
_LITTER = re.compile(
    r"\.DS_Store|\.localized|\._.*|Icon\r|__MACOSX|Thumbs\.db|desktop\.ini|\.directory"
    r"|~\$.*|\.~lock\..*#",
    re.IGNORECASE,
)
"""What file managers and spreadsheets leave in a folder that someone has only looked at."""
_IN_A_SERIES = re.compile(r"\d{4}-\d\d-\d\d|\.reticent-[0-9a-f-]+")


def publish(plan: Plan, out: Path, fresh: bool) -> list[Result]:
    """Release a plan and write its bundle, whole or not at all.

    It is built aside and renamed into place. A failure after the charge loses nothing, since
    the same plan then finishes for free, without `fresh`.
    """
    with advising_on_fresh(plan.context._curator, fresh):
        return _publish(plan, Path(os.path.realpath(out)), fresh)


def _publish(plan: Plan, out: Path, fresh: bool) -> list[Result]:
    try:
        if not _is_taken(out):
            _require_replaceable(out)
            try_place(out)
        elif fresh or not _holds(out, plan):
            raise InvalidInputError(
                f"{out} already holds something else, and a bundle is never overwritten.\n"
                "Choose another folder, or remove this one."
            )
        results = plan.release(fresh)
        files = _files(plan, results)
        if not _is_taken(out):
            _write(files, out)
        if not _holds(out, plan):
            raise taken_meanwhile(out, fresh)
        if _entries(json.loads(files[MANIFEST])) != _entries(read_manifest(out)):
            raise InvalidInputError(
                f"{out} holds earlier answers to this plan.\nChoose another folder."
            )
        remove_drafts(out)
        return results
    except OSError as error:
        raise unwritten(f"The bundle cannot be written to {out}", error, fresh) from None


def _is_taken(out: Path) -> bool:
    try:
        return not all(map(_LITTER.fullmatch, os.listdir(out)))
    except FileNotFoundError:
        return False


def _holds(out: Path, plan: Plan) -> bool:
    return not problems(out) and read_manifest(out).get("plan") == identity(plan)


def _require_replaceable(out: Path) -> None:
    if os.path.ismount(out) or (sys.platform == "win32" and out == Path.cwd().resolve()):
        raise InvalidInputError(
            f"A bundle takes the place of its folder, and {out} is a whole disk or is in use.\n"
            f"Choose a new folder inside it, such as {out / 'report'}."
        )


def _write(files: dict[str, bytes], out: Path) -> None:
    """If another publisher fills the folder first, what it wrote is left as it is."""
    try:
        with draft_for(out) as draft:
            for name, content in files.items():
                (draft / name).write_bytes(content)
            # Windows renames onto no folder, not even an empty one.
            with suppress(FileNotFoundError):
                for name in filter(_LITTER.fullmatch, os.listdir(out)):
                    (out / name).unlink()
                out.rmdir()
            os.replace(draft, out)
    except OSError:
        if _is_taken(out):
            return
        raise
    # This comes last, since Windows cannot remove a read-only draft. Some disks keep no modes.
    with suppress(OSError):
        out.chmod(out.stat().st_mode | 0o755)
        for name in files:
            (out / name).chmod(0o444)


@contextmanager
def draft_for(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`, which is removed afterwards unless it was renamed.

    It inherits who may read it. On Windows, what is made in one from `tempfile` stays private.
    """
    draft = path.parent / f"{_draft_prefix(path)}{secrets.token_hex(4)}"
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def try_place(path: Path) -> None:
    """Fail now if nothing of this name can be made here. It keeps nothing for a kill to leave."""
    with draft_for(path) as draft:
        (draft / path.name).touch()


def remove_drafts(path: Path) -> None:
    """Once `path` is written, any draft of it is from a run that was killed or has lost a race."""
    for draft in path.parent.glob(f"{_draft_prefix(path)}*"):
        shutil.rmtree(draft, ignore_errors=True)


def _draft_prefix(path: Path) -> str:
    return f".reticent-{sha256(os.fsencode(path.name)).hexdigest()[:12]}-"


def taken_meanwhile(path: Path, fresh: bool) -> InvalidInputError:
    return InvalidInputError(
        f"Another program wrote to {path} meanwhile, and it is never overwritten.\n"
        f"Choose another name.{_FREE * (not fresh)}"
    )


def unwritten(what: str, error: OSError, fresh: bool) -> InvalidInputError:
    """Only a repeat that is not fresh is free. `advising_on_fresh` speaks for the others."""
    free = _FREE * (not fresh)
    return InvalidInputError(f"{what}: {error.strerror}.\nMend that before you try again.{free}")


def problems(folder: Path, ledger: Ledger | None = None) -> list[str]:
    """How a bundle differs from its manifest and, given one, from its ledger."""
    manifest = read_manifest(folder)
    if not isinstance(manifest.get("files"), dict) or not isinstance(manifest.get("version"), int):
        return [f"{folder} has no readable {MANIFEST}."]
    if manifest["version"] > FORMAT_VERSION:
        raise InvalidInputError(f"{folder} is from a newer Reticent.\nUpgrade to check it.")
    found = own_problems(folder, manifest)
    for period, checksum in manifest.get("periods", {}).items() if not found else ():
        found += (f"In {period}: {each}" for each in problems(folder / period, ledger))
        if read_manifest(folder / period).get("checksum") not in (checksum, None):
            found.append(f"{period} is not the bundle that the series was made from.")
    if ledger is not None and not found and manifest["queries"]:
        status = dict(ledger.history().select("entry", "status").rows())
        with ledger._account.book() as book:
            # Queries that were calibrated together share one answer, which is read once.
            entries = {entry for query in manifest["queries"] for entry in query["answers"]}
            stored = ((entry, book.answer(int(entry))) for entry in entries)
            digests = {entry: sha256(answer).hexdigest() for entry, answer in stored if answer}
            for query in manifest["queries"]:
                for entry, digest in query["answers"].items():
                    if digests.get(entry) != digest:
                        found.append(f'The answer of "{query["name"]}" is not in this ledger.')
                    elif status[int(entry)] == "retracted":
                        found.append(f'The answer of "{query["name"]}" was retracted.')
                    elif status[int(entry)] == RESTS_ON_RETRACTED:
                        found.append(f'The answer of "{query["name"]}" {RESTS_ON_RETRACTED}.')
    return found


def own_problems(folder: Path, manifest: dict[str, Any]) -> list[str]:
    """In a series, the folders of its periods are not looked at."""
    found = [] if manifest.get("checksum") == seal(manifest) else [f"{MANIFEST} was changed."]
    try:
        return [*found, *_differences(folder, manifest.get("files", {}), "periods" in manifest)]
    except OSError as error:
        return [*found, f"{error.filename} cannot be read: {error.strerror}."]


def _differences(folder: Path, digests: dict[str, str], is_series: bool) -> Iterator[str]:
    present = {name for name in os.listdir(folder) if not _LITTER.fullmatch(name)} - {MANIFEST}
    present = {name for name in present if not (is_series and _IN_A_SERIES.fullmatch(name))}
    for name in sorted({*present, *digests}):
        if name not in digests:
            yield f"{name} is not in the manifest."
        elif name not in present or not (folder / name).is_file():
            yield f"{name} is missing."
        elif sha256((folder / name).read_bytes()).hexdigest() != digests[name]:
            yield f"{name} was changed."


def _files(plan: Plan, results: Sequence[Result]) -> dict[str, bytes]:
    from reticent.charts.pages import report

    files, tables = {}, {r.entry.name: r.release.intervals(ALPHA) for r in results}
    for name, table in tables.items():
        table.write_parquet(parquet := io.BytesIO())
        files[f"{name}.csv"] = csv_file(table)
        files[f"{name}.parquet"] = parquet.getvalue()
    for stem, table in long_tables(plan.file.query, tables).items():
        files[f"{stem}.csv"] = csv_file(table)

    curator = plan.context._curator
    with curator.account.book() as book:
        # Each charge counts once, however many queries rest on it.
        entries = sorted({n for result in results for n in result.release._entries})
        charges = [book.event(n) for n in entries]
        cost = reduce(add, (loss_from_json(charge["cost"]) for charge in charges if charge))
        if plan.dataset.has_periods:
            paid_for = ((loss_from_json(x["cost"]), x["partitions"]) for x in charges if x)
            cost = book.state.balance.loss_from(paid_for)
        balance, rests = book.state.balance, any(x and rests_on_of(x) for x in charges)
        digests = {n: sha256(book.answer(n) or b"").hexdigest() for n in entries}
    answers = [{str(n): digests[n] for n in result.release._entries} for result in results]
    # What it paid does not cover what it draws on, so there the promise is the dataset's total.
    paid, within = balance.spoken(cost), balance.stated if rests else None
    cost = total_for(paid, within) or cost
    words = explain(cost.measure, cost.amount, cost.delta, 0.5, plan.dataset.declared.population)
    facts = [
        ("Dataset", plan.dataset.declared.name),
        ("Snapshot", str(curator.snapshot)),
        ("Privacy loss", str(cost)),
    ]
    promise = guarantee_of(paid, curator.protects, True, within)
    guarantee = [f"This report is d{promise.removeprefix('D')}", *caveats(curator.protects), *words]
    title = f"{plan.file.title}: {plan.period}" if plan.period else plan.file.title
    page = report(title, plan.file.introduction, list(sections(plan, results)), guarantee, facts)
    files["report.html"] = page.encode()

    manifest = {
        "version": FORMAT_VERSION,
        "title": plan.file.title,
        "plan": identity(plan),
        "guarantee": {
            cost.measure: str(cost.amount),
            "delta": str(cost.delta),
            "words": guarantee[0],
        },
        "unit": curator.protects,
        "confidence": 1 - ALPHA,
        "queries": [
            {
                "name": result.entry.name,
                "sql": result.entry.sql,
                "cost": str(result.release.cost),
                "mechanisms": result.summary.to_dicts(),
                "chosen": result.release.chosen,
                "notes": result.release.notes,
                "answers": stored,
            }
            for result, stored in zip(results, answers, strict=True)
        ],
        "files": {name: sha256(content).hexdigest() for name, content in files.items()},
    }
    sealed = json.dumps({**manifest, "checksum": seal(manifest)}, indent=1)
    return {**files, MANIFEST: f"{sealed}\n".encode()}


def identity(plan: Plan) -> dict[str, object]:
    text = plan.file.model_dump_json(exclude={"dataset"}, exclude_defaults=True)
    snapshot = plan.context._curator.snapshot
    return {
        "dataset": plan.dataset.declared.name,
        "snapshot": snapshot,
        "sha256": sha256(text.encode()).hexdigest(),
    }


def seal(manifest: dict[str, Any]) -> str:
    body = {key: value for key, value in manifest.items() if key != "checksum"}
    return sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _entries(manifest: dict[str, Any]) -> list[object]:
    return [query["answers"] for query in manifest["queries"]]


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return manifest if isinstance(manifest, dict) else {}


_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
_UNSAFE = re.compile(f"{_FORMULA}|{_CONTROL}")


def csv_file(frame: pl.DataFrame) -> bytes:
    """Excel reads accents as UTF-8 only after a byte order mark. Plain ASCII goes without one."""
    text = to_csv(frame)
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def to_csv(frame: pl.DataFrame) -> str:
    """Text that could start a formula gets a leading apostrophe. Control codes are replaced."""
    columns = {}
    for title, column in frame.to_dict().items():
        column = column.alias("values")  # Polars reads some names as patterns.
        if column.dtype in (pl.List(pl.String), pl.List(pl.Int64)):
            column = column.cast(pl.List(pl.String)).list.join(", ")
        elif column.dtype == pl.Duration:
            column = column.dt.to_string()
        # Most text needs no change, and looking is quicker than having Polars replace nothing.
        is_text = column.dtype in (pl.String, pl.Enum)
        if is_text and any(text and _UNSAFE.search(text) for text in set(column.to_list())):
            column = column.cast(pl.String).str.replace(_FORMULA, "'${1}")
            column = column.str.replace_all(_CONTROL, "\ufffd")
        name = re.sub(_CONTROL, "\ufffd", re.sub(_FORMULA, r"'\1", title))
        columns[name + "'" * (name in columns)] = column
    return pl.DataFrame(columns).write_csv()
