"""What tells one kept release from another: its date, its file, its cost and its entries."""

from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

from reticent import facade
from reticent_wizard.workspace import BUNDLE, Kept, Workspace


@dataclass(frozen=True)
class Record:
    kept: Kept
    time: datetime
    file: str
    entries: list[int]
    """Those of the ledger that hold its answers."""
    own: list[int]
    """Those of them that no earlier release had paid for."""
    share: Fraction
    """The part of the total that its own entries cost."""
    is_retracted: bool


def records(workspace: Workspace, key: str) -> list[Record]:
    """Oldest first, for each release that is made, or at least paid for."""
    if not (releases := workspace.releases(key)):
        return []
    ledger, found, paid = releases[-1].ledger, [], set[int]()
    history = {row["entry"]: row for row in ledger.history().iter_rows(named=True)}
    for kept in releases:
        entries = [entry for entry in _entries(kept) if entry in history]
        if not (entries or kept.is_published):
            continue
        own = [entry for entry in entries if entry not in paid]
        paid.update(own)
        found.append(
            Record(
                kept,
                history[own[-1]]["time"] if own else _written(kept),
                Path(kept.declared.source).name,
                entries,
                own,
                facade.share_charged(ledger, own),
                any("retracted" in (history[entry]["status"] or "") for entry in entries),
            )
        )
    return found


def record_of(workspace: Workspace, kept: Kept) -> Record | None:
    return next((x for x in records(workspace, kept.address["key"]) if x.kept == kept), None)


def _entries(kept: Kept) -> list[int]:
    if kept.is_synthetic:
        return [charge.entry] if (charge := kept.charge) else []
    queries = facade.read_manifest(kept.folder / BUNDLE).get("queries", [])
    return sorted({int(entry) for query in queries for entry in query.get("answers", ())})


def _written(kept: Kept) -> datetime:
    return datetime.fromtimestamp((kept.folder / BUNDLE).stat().st_mtime, UTC)
