"""Publishing a report or synthetic rows. No other module of the wizard writes to a ledger."""

import logging
import shutil
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Thread

import reticent as dp
from reticent import facade
from reticent.facade import Budget, ContingencyQuery, DataError, Dataset, Declaration, Recipe
from reticent.mbi import ContingencyTable
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.inspection import Inspection
from reticent_wizard.proposals import Proposal
from reticent_wizard.rows import PrivateRows
from reticent_wizard.workspace import (
    BUNDLE,
    PAGE,
    PLAN,
    RECIPE,
    ROWS,
    Kept,
    Known,
    Workspace,
    as_dataset,
    as_toml,
    write_release,
)

_UNFORESEEN = "Something went wrong.\nThe terminal in which the wizard runs says what."
_MOST_VALUES = 20_000_000
"""So that a download is a matter of seconds."""


Work = Callable[["Job"], None]


class Job:
    """Work that takes too long for a request, started at once, and how far it has come.

    It touches the ledger and its own folder, and nothing that the pages change. The wizard may
    stop without waiting, since whatever is cut short is finished free.
    """

    def __init__(
        self, kept: Kept, work: Work, table: ContingencyTable | None = None, seal: str | None = None
    ) -> None:
        self.kept, self.failure = kept, ""
        self.table = table
        """It holds the fitted model, which the next job for these rows need not fit again."""
        self.seal = seal
        """What was confirmed, if this job charges."""
        self.stage: tuple[str, float | None] = ("Starting", 0.0)
        """What is being done, and how much of it is, where that is known."""
        self.thread = Thread(target=self._run, args=[work], daemon=True)
        self.thread.start()

    @property
    def is_running(self) -> bool:
        return self.thread.is_alive()

    def _run(self, work: Work) -> None:
        try:
            work(self)
        except dp.ReticentError as error:
            self.failure = str(error)
        except OSError as error:
            self.failure = (
                f"{self.kept.folder} cannot be written: {error.strerror}.\nMend that first."
            )
        except Exception:
            # Its message may rest on a row, so it stays off the page.
            logging.getLogger(__name__).exception("The synthetic rows were not made.")
            self.failure = _UNFORESEEN


@dataclass(frozen=True)
class Publisher:
    """One file, and the budget that it draws on. Only `release` and `begin` lead to a charge."""

    inspection: Inspection
    table: DeclaredTable
    known: Known | None
    workspace: Workspace
    scratch: Path
    rows: PrivateRows

    def price(self, proposal: Proposal) -> dp.PrivacyLoss:
        """Less than its cost, where earlier answers from these very rows serve.

        Whatever is refused here, publishing refuses too, and it then gives the reason.
        """
        if self.known and (snapshot := self.known.snapshot_of(self.table.contents)):
            declared = proposal.declared.replacing(created=True, snapshot=snapshot, population=None)
            with suppress(dp.ReticentError):
                return self.rows.price(declared, proposal.plan, self.scratch)
        return proposal.cost

    def earlier_report(self, proposal: Proposal) -> Kept | None:
        """The release of this very plan on these very rows, given its proposal at today's price.

        A kept plan may never have been charged, as when the wizard is killed in between.
        """
        kept = self._kept_plan(proposal)
        return kept if kept and (kept.is_published or not proposal.cost.amount) else None

    def reports_with(self, proposal: Proposal) -> list[Kept | None]:
        """For each statistic, the first report from these very rows that has it."""
        reports = [k for k in self._on_same_rows() if k.is_published and not k.is_synthetic]
        first = {query: kept for kept in reversed(reports) for query in _queries(kept.plan)}
        return [first.get(query) for query in _queries(proposal.plan)]

    def earlier_rows(self, recipe: Recipe) -> Kept | None:
        """The release of this recipe on these very rows, if it has been paid for."""
        alike = (kept for kept in self._on_same_rows() if kept.is_synthetic)
        return next((kept for kept in alike if kept.recipe.repeats(recipe) and kept.charge), None)

    def release(self, proposal: Proposal) -> Kept:
        """The plan is kept before it is charged, so that an interrupted release can be finished."""
        kept = self._kept_plan(proposal)
        if kept is not None and kept.is_published:
            return kept
        declared = self._registered(proposal)
        ledger = dp.Ledger(declared.ledger, declared.name)
        is_new, before = kept is None, facade.last_entry(ledger)
        kept = kept or self._keep(declared, proposal.plan, PLAN)
        try:
            dp.publish(self._written(declared, proposal), kept.folder / BUNDLE)
        except BaseException:
            # A refused plan has nothing to finish, so it takes up no folder.
            if is_new and facade.last_entry(ledger) == before:
                shutil.rmtree(kept.folder)
            raise
        return kept

    def begin(self, proposal: Proposal, recipe: Recipe) -> tuple[Kept, Work]:
        """Like a plan, the recipe is kept before the work that charges it."""
        facade.require_mbi()
        declared = self._registered(proposal)
        query = _query(recipe, declared, self.scratch)
        if query.cost != proposal.cost:
            raise DataError("The cost is not the one that was shown.\nConfirm step 1 again.")
        recipe = recipe.replacing(question=facade.question_of(query))
        releases = self.workspace.releases(self.table.key)
        kept = next((k for k in releases if k.is_synthetic and k.recipe == recipe), None)
        return kept or self._keep(declared, recipe.text, RECIPE), partial(_release, query)

    def _on_same_rows(self) -> list[Kept]:
        if self.known is None or (snapshot := self.known.snapshot_of(self.table.contents)) is None:
            return []
        ours = snapshot, self.table.declared.unit
        releases = self.workspace.releases(self.known.key)
        return [kept for kept in releases if (kept.declared.snapshot, kept.declared.unit) == ours]

    def _kept_plan(self, proposal: Proposal) -> Kept | None:
        """One whose files were moved or changed is passed over, so that it is written anew."""
        reports = (
            k for k in self._on_same_rows() if not k.is_synthetic and k.plan == proposal.plan
        )
        return next(
            (k for k in reports if not (k.is_published and facade.problems(k.folder / BUNDLE))),
            None,
        )

    def _registered(self, proposal: Proposal) -> Declaration:
        """The declaration, once its dataset and its rows are in the ledger. Nothing is charged."""
        if not self.inspection.file.is_copy:
            self._require_unchanged()
        return proposal.declared.replacing(created=True, snapshot=self._snapshot(proposal))

    def _require_unchanged(self) -> None:
        """The reader's own message may quote a row, so only step 1 shows it."""
        with suppress(dp.ReticentError):
            if as_dataset(self.table.declared, self.scratch).contents == self.table.contents:
                return
        raise DataError("The file has changed since you checked it. Choose it again in step 1.")

    def _snapshot(self, proposal: Proposal) -> str | None:
        """Create the dataset if it is new. A changed file of known people joins their budget."""
        if self.inspection.given:
            return Dataset(self.inspection.file.path).open().snapshot
        dataset = as_dataset(proposal.declared, self.scratch)
        if self.known is None:
            return dataset.open().snapshot
        return self.known.snapshot_of(dataset.contents) or dataset.register_snapshot()

    def _written(self, declared: Declaration, proposal: Proposal) -> Path:
        return write_release(self.scratch, as_toml(declared), proposal.plan)

    def _keep(self, declared: Declaration, text: str, name: str) -> Kept:
        """An upload's copy will be gone, so what is kept names the user's own file, beside it."""
        file = self.inspection.file
        declared = declared.replacing(source=file.path.name) if file.is_copy else declared
        return self.workspace.keep(self.table.key, declared, text, self.inspection.marks, name)


def _queries(plan: str) -> list[str]:
    return [f"{each['sql']} {each.get('for_each')}" for each in tomllib.loads(plan)["query"]]


def most_rows(recipe: Recipe) -> int:
    return _MOST_VALUES // len(recipe.columns)


def resume(kept: Kept, count: int | None, table: DeclaredTable | None, scratch: Path) -> Work:
    """Draw from the stored answer or, if there is none, finish the charge that was made.

    That needs the file again, and `table` is the one that the user has open.
    """
    facade.require_mbi()
    charge = kept.charge
    if charge is None or charge.status == "retracted":
        raise dp.LedgerError("These rows were retracted, or never paid for.\nMake a new table.")
    if charge.status == "answer stored":
        return partial(_draw, kept.ledger.answer(charge.entry), count)
    query = _query(kept.recipe, _with_file(kept, table), scratch)
    if facade.question_of(query) != kept.recipe.question:
        raise dp.LedgerError(
            "Another version of Reticent began these rows, so this one would charge again.\n"
            "Finish them with that version, or make a new table."
        )
    return partial(_release, query)


def relabel(kept: Kept, recipe: Recipe, table: DeclaredTable, scratch: Path) -> Work:
    """Labels and decimal places are no part of what was paid for, so changing them is free."""
    work = resume(kept, None, table, scratch)
    kept.write(RECIPE, kept.recipe.reformatted(recipe).text.encode())
    return work


def _with_file(kept: Kept, table: DeclaredTable | None) -> Declaration:
    declared = kept.declared
    known = Known(kept.address["key"], declared, kept.ledger)
    if table and table.key == known.key and known.snapshot_of(table.contents) == declared.snapshot:
        declared = table.declared.replacing(created=True, snapshot=declared.snapshot)
    elif not Path(declared.source).is_absolute():
        raise DataError(
            f"The uploaded copy of {declared.source} is gone.\nChoose that file again in step 1, "
            "with the same types and codes, and press Continue. You will be led back here."
        )
    return declared


def _query(recipe: Recipe, declared: Declaration, scratch: Path) -> ContingencyQuery:
    """The total may have been raised since the declaration was kept."""
    total = Budget.of(dp.Ledger(declared.ledger, declared.name).total)
    return recipe.query(as_dataset(declared.replacing(budget=total), scratch).context())


def _release(query: ContingencyQuery, job: Job) -> None:
    """Until the answer is stored, the page is told only what the library reports."""

    def report(what: str, done: float) -> None:
        job.stage = what.replace("marginals", "relationships"), done

    _draw(query.release(progress=report), None, job)


def _draw(table: ContingencyTable, count: int | None, job: Job) -> None:
    """The entry is the seed, so that the script gives the very rows that were downloaded."""
    kept, declared = job.kept, job.kept.declared
    job.table = table = job.table or table
    recipe = kept.recipe.replacing(entry=table.entry)
    kept.write(RECIPE, recipe.text.encode())
    job.stage = "Fitting a model to the noisy counts, and drawing rows from it", None
    if count is None:
        count = min(max(facade.estimated_rows(table), 1), most_rows(recipe))
    kept.write(
        ROWS,
        facade.as_file(table.synthesize(count, seed=table.entry, **recipe.formats), ".parquet"),
    )
    if not kept.is_published:
        kept.write(PAGE, facade.page_of(table, declared, recipe.max_rows).encode())
