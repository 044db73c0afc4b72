"""Publishing a report or synthetic rows. No other module of the wizard writes to a ledger."""

import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Thread

import reticent as dp
from reticent import Ledger, ReticentError
from reticent.core.errors import DataError, LedgerError
from reticent.core.plan.codec import to_json
from reticent.engines.opening import contents_of
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import Declaration
from reticent.mbi import ContingencyTable
from reticent.models.fitting import require_mbi
from reticent.models.releasing import ContingencyQuery
from reticent.publishing.plans import Plan
from reticent.publishing.synthetic import as_file, page_of
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.inspection import Inspection
from reticent_wizard.proposals import Proposal
from reticent_wizard.workspace import (
    BUNDLE,
    PAGE,
    PLAN,
    RECIPE,
    ROWS,
    Kept,
    Known,
    Recipe,
    Workspace,
    as_budget,
    as_toml,
    write_declaration,
    write_release,
)

_UNFORESEEN = "Something went wrong.\nThe terminal in which the wizard runs says what."


@dataclass
class Job:
    """It touches the ledger and its own folder, and nothing that the pages change."""

    kept: Kept
    table: ContingencyTable | None = None
    """It holds the fitted model, which the next job for these rows need not fit again."""
    seal: str | None = None
    """What was confirmed, if this job charges."""
    stage: tuple[str, float | None] = ("Starting", 0.0)
    """What is being done, and how much of it is, where that is known."""
    failure: str = ""
    thread: Thread | None = field(default=None, repr=False)

    @property
    def is_running(self) -> bool:
        return self.thread is not None and self.thread.is_alive()

    def start(self, work: Callable[["Job"], None]) -> None:
        """The wizard may stop without waiting, since whatever is cut short is finished free."""
        self.thread = Thread(target=self._run, args=[work], daemon=True)
        self.thread.start()

    def _run(self, work: Callable[["Job"], None]) -> None:
        try:
            work(self)
        except ReticentError as error:
            self.failure = str(error)
        except OSError as error:
            self.failure = (
                f"{self.kept.folder} cannot be written: {error.strerror}.\nMend that first."
            )
        except Exception:
            # Its message may rest on a row, so it stays off the page.
            logging.getLogger(__name__).exception("The synthetic rows were not made.")
            self.failure = _UNFORESEEN


# Publishing a proposal. Nothing before this writes to a ledger.


def on_same_rows(table: DeclaredTable, known: Known | None, workspace: Workspace) -> list[Kept]:
    if known is None or (snapshot := known.snapshot_of(table.contents)) is None:
        return []
    ours = snapshot, table.declared.unit
    return [
        k for k in workspace.releases(known.key) if (k.declared.snapshot, k.declared.unit) == ours
    ]


def earlier(
    proposal: Proposal,
    table: DeclaredTable,
    known: Known | None,
    workspace: Workspace,
    scratch: Path,
) -> Kept | None:
    """The release of this very plan on these very rows, which the ledger will not charge again."""
    kept = _kept(proposal, table, known, workspace)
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


def _kept(
    proposal: Proposal, table: DeclaredTable, known: Known | None, workspace: Workspace
) -> Kept | None:
    for kept in (kept for kept in on_same_rows(table, known, workspace) if not kept.is_synthetic):
        if (kept.folder / PLAN).read_text(encoding="utf-8") == proposal.plan:
            return kept
    return None


def release(
    proposal: Proposal,
    inspection: Inspection,
    table: DeclaredTable,
    known: Known | None,
    workspace: Workspace,
    scratch: Path,
) -> Kept:
    """The plan is kept before it is charged, so that an interrupted release can be finished."""
    kept = _kept(proposal, table, known, workspace)
    if kept is not None and kept.is_published:
        return kept
    declared = registered(proposal, inspection, table, known, scratch)
    account = dp.Ledger(declared.ledger, declared.name)._account
    is_new, entries = kept is None, account.state().entries
    if kept is None:
        kept = workspace.keep(
            table.key, as_kept(declared, inspection), proposal.plan, inspection.marks
        )
    try:
        dp.publish(write_release(scratch, as_toml(declared), proposal.plan), kept.folder / BUNDLE)
    except BaseException:
        # A refused plan has nothing to finish, so it takes up no folder.
        if is_new and account.state().entries == entries:
            shutil.rmtree(kept.folder)
        raise
    return kept


def registered(
    proposal: Proposal,
    inspection: Inspection,
    table: DeclaredTable,
    known: Known | None,
    scratch: Path,
) -> Declaration:
    """The declaration, once its dataset and its rows are in the ledger. Nothing is charged."""
    if not inspection.file.is_copy:
        _require_unchanged(table, scratch)
    snapshot = _snapshot(proposal, inspection, known, scratch)
    return proposal.declared.model_copy(update={"created": True, "snapshot": snapshot})


def as_kept(declared: Declaration, inspection: Inspection) -> Declaration:
    """An upload's copy will be gone, so what is kept names the user's own file, beside it."""
    return declared.model_copy(
        update={"source": inspection.file.path.name} if inspection.file.is_copy else {}
    )


def _require_unchanged(table: DeclaredTable, scratch: Path) -> None:
    """The reader's own message may quote a row, so only step 1 shows it."""
    with suppress(dp.ReticentError):
        source = Dataset(write_declaration(scratch, table.declared)).reading.source
        if contents_of({"": source}, table.declared.label) == table.contents:
            return
    raise DataError("The file has changed since you checked it. Choose it again in step 1.")


def _snapshot(
    proposal: Proposal, inspection: Inspection, known: Known | None, scratch: Path
) -> str | None:
    """Create the dataset if it is new. A changed file of known people joins their budget."""
    if inspection.given:
        return Dataset(inspection.file.path).open().snapshot
    dataset = Dataset(write_declaration(scratch, proposal.declared))
    if known is None:
        return dataset.open().snapshot
    source, label = dataset.source, dataset.declared.label
    found = known.snapshot_of(contents_of({"": source}, label))
    return found or known.ledger.register_snapshot(source, label=label)


# Releasing a synthetic table, and drawing its rows. Only what `begin` gives can charge.

Work = Callable[[Job], None]

_MOST_VALUES = 20_000_000
"""So that a download is a matter of seconds."""


@dataclass(frozen=True)
class Charge:
    entry: int
    status: str
    """As the ledger's history words it."""


def charge_of(kept: Kept) -> Charge | None:
    """None if it was kept and then never paid for, as when the wizard is killed in between."""
    recipe, ledger = kept.recipe, kept.ledger
    with ledger._account.book() as book:
        query = "SELECT entry FROM reticent_questions WHERE dataset = ? AND question = ?"
        found = book.execute(query, book.dataset, recipe.question).fetchone()
    entry = recipe.entry or (found and found[0])
    statuses = dict(ledger.history().select("entry", "status").rows())
    return Charge(entry, statuses[entry]) if found and statuses.get(entry) else None


def unfinished(workspace: Workspace, key: str) -> list[Kept]:
    waiting = (
        kept for kept in workspace.releases(key) if kept.is_synthetic and not kept.is_published
    )
    return [kept for kept in waiting if (paid := charge_of(kept)) and paid.status != "retracted"]


def earlier_rows(
    recipe: Recipe, table: DeclaredTable, known: Known | None, workspace: Workspace
) -> Kept | None:
    """The release of this recipe on these very rows, if it has been paid for."""
    alike = (k for k in on_same_rows(table, known, workspace) if k.is_synthetic)
    return next((k for k in alike if k.recipe.repeats(recipe) and charge_of(k)), None)


def most_rows(recipe: Recipe) -> int:
    return _MOST_VALUES // len(recipe.columns)


def begin(
    proposal: Proposal,
    recipe: Recipe,
    inspection: Inspection,
    table: DeclaredTable,
    known: Known | None,
    workspace: Workspace,
    scratch: Path,
) -> tuple[Kept, Work]:
    """The recipe is kept before it is charged, so that an interrupted release can be finished."""
    require_mbi()
    declared = registered(proposal, inspection, table, known, scratch)
    query, question = _opened(recipe, declared, scratch)
    if query.cost != proposal.cost:
        raise DataError("The cost is not the one that was shown.\nConfirm step 1 again.")
    recipe = recipe.model_copy(update={"question": question})
    waiting = (k for k in workspace.releases(table.key) if k.is_synthetic and k.recipe == recipe)
    kept = next(waiting, None) or workspace.keep(
        table.key, as_kept(declared, inspection), recipe.text, inspection.marks, RECIPE
    )
    return kept, partial(_release, query)


def resume(kept: Kept, count: int | None, table: DeclaredTable | None, scratch: Path) -> Work:
    """Draw from the stored answer or, if there is none, finish the charge that was made.

    That needs the file again, and `table` is the one that the user has open.
    """
    require_mbi()
    charge = charge_of(kept)
    if charge is None or charge.status == "retracted":
        raise LedgerError("These rows were retracted, or never paid for.\nMake a new table.")
    if charge.status == "answer stored":
        return partial(_draw, kept.ledger.answer(charge.entry), count)
    query, question = _opened(kept.recipe, _with_file(kept, table), scratch)
    if question != kept.recipe.question:
        raise LedgerError(
            "Another version of Reticent began these rows, so this one would charge again.\n"
            "Finish them with that version, or make a new table."
        )
    return partial(_release, query)


def _with_file(kept: Kept, table: DeclaredTable | None) -> Declaration:
    declared = kept.declared
    known = Known(kept.address["key"], declared, kept.ledger)
    if table and table.key == known.key and known.snapshot_of(table.contents) == declared.snapshot:
        same = {"created": True, "snapshot": declared.snapshot}
        declared = table.declared.model_copy(update=same)
    elif not Path(declared.source).is_absolute():
        raise DataError(
            f"The uploaded copy of {declared.source} is gone.\nChoose that file again in step 1, "
            "with the same types and codes, and press Continue. You will be led back here."
        )
    return declared


def _opened(recipe: Recipe, declared: Declaration, scratch: Path) -> tuple[ContingencyQuery, str]:
    """Also gives what the ledger would file its charge under."""
    curator = Dataset(write_declaration(scratch, _with_total(declared))).open()
    query = recipe.query(curator)
    plan = to_json(query._plan, True)
    assert plan is not None
    return query, curator.question(plan, query.cost)


def _with_total(declared: Declaration) -> Declaration:
    """It may have been raised since the declaration was kept."""
    total = Ledger(declared.ledger, declared.name).total
    return declared.model_copy(update={"budget": as_budget(total)})


def _release(query: ContingencyQuery, job: Job) -> None:
    """Until the answer is stored, the page is told only what the library reports."""

    def report(what: str, done: float) -> None:
        job.stage = what.replace("marginals", "relationships"), done

    _draw(query.release(progress=report), None, job)


def _draw(table: ContingencyTable, count: int | None, job: Job) -> None:
    """The entry is the seed, so that the script gives the very rows that were downloaded."""
    kept, declared = job.kept, job.kept.declared
    job.table = table = job.table or table
    recipe = kept.recipe.model_copy(update={"entry": table.entry})
    kept.write(RECIPE, recipe.text.encode())
    job.stage = "Fitting a model to the noisy counts, and drawing rows from it", None
    if count is None:
        count = min(max(round(table._survey.total), 1), most_rows(recipe))
    kept.write(ROWS, as_file(table.synthesize(count, seed=table.entry), ".parquet"))
    if not kept.is_published:
        kept.write(PAGE, page_of(table, declared, recipe.max_rows).encode())
