"""Releasing a synthetic table, and drawing its rows. Only what `begin` gives can charge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from reticent import Ledger
from reticent.core.errors import DataError, LedgerError
from reticent.core.plan.codec import to_json
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import Declaration
from reticent.mbi import ContingencyTable
from reticent.models.fitting import require_mbi
from reticent.models.releasing import ContingencyQuery
from reticent.publishing.synthetic import as_file, page_of
from reticent_wizard.looking import Look
from reticent_wizard.proposals import Proposal
from reticent_wizard.releasing import as_kept, on_same_rows, registered
from reticent_wizard.settling import Settled
from reticent_wizard.shelf import (
    PAGE,
    RECIPE,
    ROWS,
    Kept,
    Known,
    Shelf,
    as_budget,
    write_declaration,
)
from reticent_wizard.synthetic.jobs import Job
from reticent_wizard.synthetic.recipe import Recipe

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


def unfinished(shelf: Shelf, key: str) -> list[Kept]:
    waiting = (kept for kept in shelf.releases(key) if kept.is_synthetic and not kept.is_published)
    return [kept for kept in waiting if (paid := charge_of(kept)) and paid.status != "retracted"]


def earlier(recipe: Recipe, table: Settled, known: Known | None, shelf: Shelf) -> Kept | None:
    """The release of this recipe on these very rows, if it has been paid for."""
    alike = (k for k in on_same_rows(table, known, shelf) if k.is_synthetic)
    return next((k for k in alike if k.recipe.repeats(recipe) and charge_of(k)), None)


def most_rows(recipe: Recipe) -> int:
    return _MOST_VALUES // len(recipe.columns)


def begin(
    proposal: Proposal,
    recipe: Recipe,
    look: Look,
    table: Settled,
    known: Known | None,
    shelf: Shelf,
    scratch: Path,
) -> tuple[Kept, Work]:
    """The recipe is kept before it is charged, so that an interrupted release can be finished."""
    require_mbi()
    declared = registered(proposal, look, table, known, scratch)
    query, question = _opened(recipe, declared, scratch)
    if query.cost != proposal.cost:
        raise DataError("The cost is not the one that was shown.\nConfirm step 1 again.")
    recipe = recipe.model_copy(update={"question": question})
    waiting = (k for k in shelf.releases(table.key) if k.is_synthetic and k.recipe == recipe)
    kept = next(waiting, None) or shelf.keep(
        table.key, as_kept(declared, look), recipe.text, look.marks, RECIPE
    )
    return kept, partial(_release, query)


def resume(kept: Kept, count: int | None, table: Settled | None, scratch: Path) -> Work:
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


def _with_file(kept: Kept, table: Settled | None) -> Declaration:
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
