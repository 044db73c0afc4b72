"""Publishing a proposal. Nothing before this writes to a ledger."""

import shutil
from contextlib import suppress
from pathlib import Path

import reticent as dp
from reticent.core.errors import DataError
from reticent.engines.opening import contents_of
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import Declaration
from reticent.publishing.plans import Plan
from reticent_wizard.looking import Look
from reticent_wizard.proposals import Proposal
from reticent_wizard.settling import Settled
from reticent_wizard.shelf import (
    BUNDLE,
    PLAN,
    Kept,
    Known,
    Shelf,
    as_toml,
    write_declaration,
    write_release,
)


def on_same_rows(table: Settled, known: Known | None, shelf: Shelf) -> list[Kept]:
    if known is None or (snapshot := known.snapshot_of(table.contents)) is None:
        return []
    ours = snapshot, table.declared.unit
    return [k for k in shelf.releases(known.key) if (k.declared.snapshot, k.declared.unit) == ours]


def earlier(
    proposal: Proposal, table: Settled, known: Known | None, shelf: Shelf, scratch: Path
) -> Kept | None:
    """The release of this very plan on these very rows, which the ledger will not charge again."""
    kept = _kept(proposal, table, known, shelf)
    return kept if kept and (kept.is_published or _is_paid(proposal, kept, scratch)) else None


def _is_paid(proposal: Proposal, kept: Kept, scratch: Path) -> bool:
    """A kept plan may never have been charged, as when the wizard is killed in between.

    Whatever is refused here, publishing refuses too, and it then gives the reason.
    """
    same = {"created": True, "snapshot": kept.declared.snapshot}
    declaration = as_toml(proposal.declared.model_copy(update=same))
    with suppress(dp.ReticentError):
        return Plan(write_release(scratch, declaration, proposal.plan), rehearsal=True).is_paid()
    return False


def _kept(proposal: Proposal, table: Settled, known: Known | None, shelf: Shelf) -> Kept | None:
    for kept in (kept for kept in on_same_rows(table, known, shelf) if not kept.is_synthetic):
        if (kept.folder / PLAN).read_text(encoding="utf-8") == proposal.plan:
            return kept
    return None


def release(
    proposal: Proposal, look: Look, table: Settled, known: Known | None, shelf: Shelf, scratch: Path
) -> Kept:
    """The plan is kept before it is charged, so that an interrupted release can be finished."""
    kept = _kept(proposal, table, known, shelf)
    if kept is not None and kept.is_published:
        return kept
    declared = registered(proposal, look, table, known, scratch)
    account = dp.Ledger(declared.ledger, declared.name)._account
    is_new, entries = kept is None, account.state().entries
    if kept is None:
        kept = shelf.keep(table.key, as_kept(declared, look), proposal.plan, look.marks)
    try:
        dp.publish(write_release(scratch, as_toml(declared), proposal.plan), kept.folder / BUNDLE)
    except BaseException:
        # A refused plan has nothing to finish, so it takes up no folder.
        if is_new and account.state().entries == entries:
            shutil.rmtree(kept.folder)
        raise
    return kept


def registered(
    proposal: Proposal, look: Look, table: Settled, known: Known | None, scratch: Path
) -> Declaration:
    """The declaration, once its dataset and its rows are in the ledger. Nothing is charged."""
    if not look.file.is_copy:
        _require_unchanged(table, scratch)
    snapshot = _snapshot(proposal, look, known, scratch)
    return proposal.declared.model_copy(update={"created": True, "snapshot": snapshot})


def as_kept(declared: Declaration, look: Look) -> Declaration:
    """An upload's copy will be gone, so what is kept names the user's own file, beside it."""
    return declared.model_copy(update={"source": look.file.path.name} if look.file.is_copy else {})


def _require_unchanged(table: Settled, scratch: Path) -> None:
    """The reader's own message may quote a row, so only step 1 shows it."""
    with suppress(dp.ReticentError):
        source = Dataset(write_declaration(scratch, table.declared)).reading.source
        if contents_of({"": source}, table.declared.label) == table.contents:
            return
    raise DataError("The file has changed since you checked it. Choose it again in step 1.")


def _snapshot(proposal: Proposal, look: Look, known: Known | None, scratch: Path) -> str | None:
    """Create the dataset if it is new. A changed file of known people joins their budget."""
    if look.given:
        return Dataset(look.file.path).open().snapshot
    dataset = Dataset(write_declaration(scratch, proposal.declared))
    if known is None:
        return dataset.open().snapshot
    source, label = dataset.source, dataset.declared.label
    found = known.snapshot_of(contents_of({"": source}, label))
    return found or known.ledger.register_snapshot(source, label=label)
