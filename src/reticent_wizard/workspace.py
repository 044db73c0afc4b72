"""The folder where budgets and reports are kept, and finding the budget of a file in it.

ledger.db
draft.json
DATASET/release-1/dataset.toml, plan.toml, answers.json and report/
DATASET/release-2/dataset.toml, synthetic.toml, answers.json and report/
"""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

from reticent_cli.declaring import dataset_name, declaration_text

from reticent import Ledger, LedgerError, PrivacyLoss, facade
from reticent.facade import Budget, Contents, Dataset, Declaration, InvalidInputError, Recipe

DECLARATION, PLAN, BUNDLE = "dataset.toml", "plan.toml", "report"
RECIPE, ROWS, PAGE = "synthetic.toml", f"{BUNDLE}/rows.parquet", f"{BUNDLE}/report.html"
ANSWERS = "answers.json"
_MARKS = "file.sha256"


@dataclass(frozen=True)
class Charge:
    entry: int
    status: str
    """As the ledger's history words it."""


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
        return (
            self.recipe if self.is_synthetic else facade.PlanFile.from_file(self.folder / PLAN)
        ).title

    @property
    def plan(self) -> str:
        return (self.folder / PLAN).read_text(encoding="utf-8")

    @property
    def is_synthetic(self) -> bool:
        return (self.folder / RECIPE).is_file()

    @property
    def recipe(self) -> Recipe:
        return Recipe.from_file(self.folder / RECIPE)

    @property
    def marks(self) -> list[str]:
        """What its file is known by. A ledger holds none of this for a dataset with a label."""
        path = self.folder / _MARKS
        return path.read_text().split() if path.is_file() else []

    @property
    def is_published(self) -> bool:
        """It stays so if some of its files are moved away."""
        return any((self.folder / name).is_file() for name in (PAGE, f"{BUNDLE}/manifest.json"))

    @property
    def declared(self) -> Declaration:
        """With the ledger's full path, so that it holds wherever it is saved."""
        dataset = Dataset(self.folder / DECLARATION)
        return dataset.declared.replacing(ledger=dataset.located.ledger)

    @property
    def ledger(self) -> Ledger:
        declared = self.declared
        return Ledger(declared.ledger, declared.name)

    @property
    def charge(self) -> Charge | None:
        """Of synthetic rows. None if the wizard was killed between keeping them and paying."""
        recipe, ledger = self.recipe, self.ledger
        if (found := facade.entry_for(ledger, recipe.question)) is None:
            return None
        entry = recipe.entry or found
        status = dict(ledger.history().select("entry", "status").rows()).get(entry)
        return Charge(entry, status) if status else None

    def write(self, name: str, content: bytes) -> None:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        write_whole(path, content)


@dataclass(frozen=True)
class Known:
    """A dataset that has a budget."""

    key: str
    """The name of its folder."""
    declared: Declaration
    ledger: Ledger
    marks: frozenset[str] = frozenset()

    @property
    def is_used_up(self) -> bool:
        return is_used_up(self.ledger.remaining, self.ledger.total)

    def holds(self, declared: Declaration) -> bool:
        return (self.declared.ledger, self.declared.name) == (declared.ledger, declared.name)

    def owns(self, marks: Collection[str]) -> bool:
        return bool(self.marks.intersection(marks)) or facade.owns_rows(self.ledger, marks)

    def snapshot_of(self, contents: Contents) -> str | None:
        return facade.snapshot_of(self.ledger, contents)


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

    def unfinished(self, key: str) -> list[Kept]:
        """Synthetic rows that are paid for, and yet to be made."""
        waiting = (k for k in self.releases(key) if k.is_synthetic and not k.is_published)
        return [kept for kept in waiting if (paid := kept.charge) and paid.status != "retracted"]

    def known(self) -> list[Known]:
        """A ledger that has gone missing is an error, or its files would get new budgets."""
        found = []
        for key in sorted(path.name for path in self.folder.glob("*")):
            if releases := self.releases(key):
                declared = releases[-1].declared
                marks = frozenset(mark for kept in releases for mark in kept.marks)
                found.append(Known(key, declared, _open(declared, self.folder / key), marks))
        listed = {(each.declared.ledger, each.declared.name) for each in found}
        names = facade.datasets_in(self.ledger)
        unlisted = [name for name in names if (str(self.ledger), name) not in listed]
        return [*found, *map(self._from_ledger, unlisted)]

    def owner(self, marks: tuple[str, ...]) -> Known | None:
        return next((each for each in self.known() if each.owns(marks)), None)

    def holding(self, declared: Declaration) -> Known | None:
        return next((each for each in self.known() if each.holds(declared)), None)

    def unused_name(self, stem: str) -> str:
        name = dataset_name(stem[:50])
        used = *facade.datasets_in(self.ledger), *os.listdir(self.folder)
        taken = {each.casefold() for each in used}
        names = (name if n == 1 else f"{name}_{n}" for n in count(1))
        return next(each for each in names if each.casefold() not in taken)

    def keep(
        self, key: str, declared: Declaration, plan: str, marks: Collection[str], name: str = PLAN
    ) -> Kept:
        """The ledger is named from here, so that the whole folder can be moved."""
        if declared.ledger == str(self.ledger):
            declared = declared.replacing(ledger=f"../../{self.ledger.name}")
        try:
            folder = self._new_release(key)
            try:
                if declared.label is not None:
                    (folder / _MARKS).write_text("\n".join(marks))
                # A folder counts as a release once it has its declaration, so that comes last.
                write_release(folder, as_toml(declared), plan, name)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        except OSError as error:
            raise InvalidInputError(
                f"{self.folder / key} cannot be written: {error.strerror}.\n"
                "Mend that, and publish again."
            ) from None
        return Kept(folder)

    def _new_release(self, key: str) -> Path:
        """Another wizard may take a number at the same moment."""
        (self.folder / key).mkdir(exist_ok=True)
        number = max((kept.number for kept in self.releases(key)), default=0)
        while True:
            number += 1
            folder = self.folder / key / f"release-{number}"
            with suppress(FileExistsError):
                folder.mkdir(mode=0o700)
                return folder

    def _from_ledger(self, name: str) -> Known:
        """Its releases were removed, or made without the wizard. The budget still holds."""
        ledger = Ledger(self.ledger, name)
        declared = Declaration.model_construct(
            name=name,
            source="",
            ledger=str(self.ledger),
            unit=facade.Unit(**facade.declared_unit(ledger)),
            budget=Budget.of(ledger.total),
            columns={},
        )
        return Known(dataset_name(name), declared, ledger)


def share_of(part: PrivacyLoss, total: PrivacyLoss) -> Fraction:
    whole = facade.as_kept(total).amount
    return facade.as_kept(part).amount / whole if whole else Fraction(0)


def is_used_up(left: PrivacyLoss, total: PrivacyLoss) -> bool:
    """What rounding leaves over buys nothing."""
    return share_of(left, total) < Fraction(1, 1000)


def write_whole(path: Path, content: bytes) -> None:
    """A reader, or a kill, finds the old file or the new one, and never a part."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_release(folder: Path, declaration: str, plan: str, name: str = PLAN) -> Path:
    """Write a plan beside its declaration, and give the plan's path."""
    (folder / name).write_text(plan, encoding="utf-8")
    facade.write_private(folder / DECLARATION, declaration)
    return folder / name


def as_dataset(declared: Declaration, scratch: Path) -> Dataset:
    facade.write_private(scratch / DECLARATION, as_toml(declared))
    return Dataset(scratch / DECLARATION)


def as_toml(declared: Declaration) -> str:
    return declaration_text({"version": 1, **declared.model_dump(exclude_defaults=True)})


def _open(declared: Declaration, folder: Path) -> Ledger:
    try:
        return Ledger(declared.ledger, declared.name)
    except facade.MissingLedgerError:
        raise LedgerError(
            f"The ledger that holds the budget of the reports in {folder} is missing.\n"
            "Put it back. If it is lost for good, move that folder away, and publish no more "
            "about those people."
        ) from None
