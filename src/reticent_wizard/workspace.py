"""The folder where budgets and reports are kept, and finding the budget of a file in it.

ledger.db
DATASET/release-1/dataset.toml, plan.toml and report/
DATASET/release-2/dataset.toml, synthetic.toml and report/
"""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import Field

import reticent as dp
from reticent import Ledger, LedgerError, PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, MissingLedgerError
from reticent.core.ledger.datasets import Contents, check_snapshot
from reticent.core.ledger.locations import open_database
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import Budget, Declaration, Key, Positive, Section, Unit, load
from reticent.frontends.frame import Hints
from reticent.io.passwords import write_private
from reticent.models.releasing import ContingencyQuery
from reticent.publishing.plans import PlanFile
from reticent.publishing.synthetic import declared_query
from reticent_cli.declaring import dataset_name, declaration_text


class RecipeColumn(Section):
    """With neither keys nor bounds, its categories are chosen privately."""

    name: str
    keys: list[Key] | None = None
    bounds: Annotated[list[Key], Field(min_length=2, max_length=2)] | None = None

    @property
    def chooses_keys(self) -> bool:
        return self.keys is None and self.bounds is None


class Recipe(Section):
    version: Positive = 1
    algorithm: Literal["aim", "mst"]
    max_rows: Positive | None = None
    """With an identifier: how many of each person's rows are counted."""
    budget: Budget
    columns: list[RecipeColumn]
    question: str | None = None
    """What the ledger files its charge under. Only the ledger says whether it was paid for."""
    entry: Positive | None = None
    """That charge, once its answer is stored."""

    @property
    def title(self) -> str:
        return f"Synthetic rows of {', '.join(column.name for column in self.columns)}"

    @property
    def text(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_none=True))

    def repeats(self, other: "Recipe") -> bool:
        """The delta is not the user's choice, and shrinks when the last of it is spent."""
        apart: Any = {"question": True, "entry": True, "budget": {"delta"}}
        return self.model_dump(exclude=apart) == other.model_dump(exclude=apart)

    def query(self, curator: Curator) -> ContingencyQuery:
        """Its own keys and bounds stand in for the declaration's. Nothing is charged."""
        bounds: Any = {each.name: each.bounds for each in self.columns if each.bounds}
        keys = {each.name: tuple(each.keys) for each in self.columns if each.keys}
        return declared_query(
            dp.Context(curator, _hints=Hints(bounds, keys, max_rows=self.max_rows)),
            dp.loss_of(**self.budget.model_dump()),
            [each.name for each in self.columns],
            dp.mbi.AIM() if self.algorithm == "aim" else dp.mbi.MST(),
        )


DECLARATION, PLAN, BUNDLE = "dataset.toml", "plan.toml", "report"
RECIPE, ROWS, PAGE = "synthetic.toml", f"{BUNDLE}/rows.parquet", f"{BUNDLE}/report.html"
_MARKS = "file.sha256"


@dataclass(frozen=True)
class Kept:
    """One release. It has its own declaration, since a later one may be of a corrected file."""

    folder: Path

    @property
    def address(self) -> dict[str, Any]:
        return {"key": self.folder.parent.name, "number": self.number}

    @property
    def number(self) -> int:
        return int(self.folder.name.removeprefix("release-"))

    @property
    def title(self) -> str:
        return (self.recipe if self.is_synthetic else load(self.folder / PLAN, PlanFile)).title

    @property
    def is_synthetic(self) -> bool:
        return (self.folder / RECIPE).is_file()

    @property
    def recipe(self) -> Recipe:
        return load(self.folder / RECIPE, Recipe)

    @property
    def marks(self) -> list[str]:
        """What its file is known by. A ledger holds none of this for a dataset with a label."""
        path = self.folder / _MARKS
        return path.read_text().split() if path.is_file() else []

    @property
    def is_published(self) -> bool:
        return (self.folder / PAGE).is_file()

    @property
    def declared(self) -> Declaration:
        """With the ledger's full path, so that it holds wherever it is saved."""
        dataset = Dataset(self.folder / DECLARATION)
        return dataset.declared.model_copy(update={"ledger": ledger_of(dataset)})

    @property
    def ledger(self) -> Ledger:
        declared = self.declared
        return Ledger(declared.ledger, declared.name)

    def write(self, name: str, content: bytes) -> None:
        """A reader, or a kill, finds the old file or the new one, and never a part."""
        path, draft = self.folder / name, self.folder / ".draft"
        path.parent.mkdir(exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


@dataclass(frozen=True)
class Known:
    """A dataset that has a budget."""

    key: str
    """The name of its folder."""
    declared: Declaration
    ledger: Ledger
    marks: frozenset[str] = frozenset()

    def owns(self, marks: Collection[str]) -> bool:
        if self.marks.intersection(marks):
            return True
        with self.ledger._account.book() as book:
            query = "SELECT 1 FROM reticent_digests WHERE digest = ? AND dataset = ?"
            return any(book.execute(query, mark, book.dataset).fetchone() for mark in marks)

    def snapshot_of(self, contents: Contents) -> str | None:
        with self.ledger._account.book() as book:
            for name, _ in book.state.snapshots:
                with suppress(LedgerError):
                    return check_snapshot(book, contents, name)
        return None


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().resolve()
        self.ledger = self.folder / "ledger.db"
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInputError(
                f"The folder {folder} cannot be made: {error.strerror}.\nChoose another --folder."
            ) from None

    def releases(self, key: str) -> list[Kept]:
        """Oldest first."""
        folders = (path.parent for path in self.folder.glob(f"*/release-*/{DECLARATION}"))
        ours = [f for f in folders if f.parent.name == key and re.fullmatch(r"release-\d+", f.name)]
        return sorted(map(Kept, ours), key=lambda kept: kept.number)

    def known(self) -> list[Known]:
        """A ledger that has gone missing is an error, or its files would get new budgets."""
        found = []
        for key in sorted(path.name for path in self.folder.glob("*")):
            if releases := self.releases(key):
                declared = releases[-1].declared
                marks = frozenset(mark for kept in releases for mark in kept.marks)
                found.append(Known(key, declared, _open(declared, self.folder / key), marks))
        listed = {(each.declared.ledger, each.declared.name) for each in found}
        unlisted = [name for name in self._names() if (str(self.ledger), name) not in listed]
        return [*found, *map(self._from_ledger, unlisted)]

    def owner(self, marks: tuple[str, ...]) -> Known | None:
        return next((each for each in self.known() if each.owns(marks)), None)

    def holding(self, declared: Declaration) -> Known | None:
        place = declared.ledger, declared.name
        return next(
            (k for k in self.known() if (k.declared.ledger, k.declared.name) == place), None
        )

    def unused_name(self, stem: str) -> str:
        name = dataset_name(stem[:50])
        taken = {each.casefold() for each in (*self._names(), *os.listdir(self.folder))}
        names = (name if n == 1 else f"{name}_{n}" for n in count(1))
        return next(each for each in names if each.casefold() not in taken)

    def keep(
        self, key: str, declared: Declaration, plan: str, marks: Collection[str], name: str = PLAN
    ) -> Kept:
        """The ledger is named from here, so that the whole folder can be moved."""
        folders = (self.folder / key / f"release-{n}" for n in count(self._last(key) + 1))
        folder = next(each for each in folders if not each.exists())
        if declared.ledger == str(self.ledger):
            declared = declared.model_copy(update={"ledger": f"../../{self.ledger.name}"})
        try:
            folder.mkdir(mode=0o700, parents=True)
            write_release(folder, as_toml(declared), plan, name)
            if declared.label is not None:
                (folder / _MARKS).write_text("\n".join(marks))
        except OSError as error:
            raise InvalidInputError(
                f"{folder} cannot be written: {error.strerror}.\nMend that, and publish again."
            ) from None
        return Kept(folder)

    def _last(self, key: str) -> int:
        return max((kept.number for kept in self.releases(key)), default=0)

    def _names(self) -> list[str]:
        if not self.ledger.exists():
            return []
        with open_database(self.ledger, create=False).transaction(write=False) as execute:
            return [name for (name,) in execute("SELECT name FROM reticent_datasets").fetchall()]

    def _from_ledger(self, name: str) -> Known:
        """Its releases were removed, or made without the wizard. The budget still holds."""
        ledger = Ledger(self.ledger, name)
        units = ledger._account.state().declaration["units"]
        stored: dict[str, Any] = next(iter(units.values()), {})
        size = "changes" if stored.get("replaced") else "contributions"
        unit = Unit(**{size: stored.get("contributions")}, identifier=stored.get("identifier"))
        declared = Declaration.model_construct(
            name=name,
            source="",
            ledger=str(self.ledger),
            unit=unit,
            budget=as_budget(ledger.total),
            columns={},
        )
        return Known(dataset_name(name), declared, ledger)


def write_release(folder: Path, declaration: str, plan: str, name: str = PLAN) -> Path:
    """Write a plan beside its declaration, and give the plan's path."""
    (folder / name).write_text(plan, encoding="utf-8")
    write_private(folder / DECLARATION, declaration)
    return folder / name


def write_declaration(folder: Path, declared: Declaration) -> Path:
    write_private(folder / DECLARATION, as_toml(declared))
    return folder / DECLARATION


def as_toml(declared: Declaration) -> str:
    return declaration_text({"version": 1, **declared.model_dump(exclude_defaults=True)})


def as_budget(loss: PrivacyLoss) -> Budget:
    return Budget(**{loss.measure: float(loss.amount)}, delta=float(loss.delta) or None)


def ledger_of(dataset: Dataset) -> str:
    place = dataset.location
    return str(place.resolve()) if isinstance(place, Path) else place


def _open(declared: Declaration, folder: Path) -> Ledger:
    try:
        return Ledger(declared.ledger, declared.name)
    except MissingLedgerError:
        raise LedgerError(
            f"The ledger that holds the budget of the reports in {folder} is missing.\n"
            "Put it back. If it is lost for good, move that folder away, and publish no more "
            "about those people."
        ) from None
