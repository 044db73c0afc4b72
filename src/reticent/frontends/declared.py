"""A dataset's declaration: a TOML file that says where it is, who is protected and the budget."""

import datetime
import os
import tempfile
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from reticent.core.accounting.loss import GaussianTotal, PrivacyLoss, loss_of
from reticent.core.errors import InvalidInputError
from reticent.io.passwords import has_password, masked

FORMAT_VERSION = 1

Key = str | int | float | bool | datetime.datetime | datetime.date
Positive = Annotated[int, Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        return load(path, cls)

    def replacing(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Unit(Section):
    contributions: Positive | None = None
    changes: Positive | None = None
    identifier: str | None = None
    max_rows: Positive | None = None
    max_groups: Positive | None = None
    per: str | None = None


class Budget(Section):
    epsilon: float | None = None
    delta: float | None = None
    rho: float | None = None
    composition: Literal["gaussian", "basic"] | None = None

    @classmethod
    def of(cls, loss: PrivacyLoss) -> Self:
        parts = {loss.measure: float(loss.amount), "delta": float(loss.delta) or None}
        gaussian = {"composition": "gaussian"} if isinstance(loss, GaussianTotal) else {}
        return cls.model_validate(parts | gaussian)

    @property
    def loss(self) -> PrivacyLoss:
        return loss_of(self.epsilon, self.delta, self.rho, composition=self.composition or "basic")


class DeclaredColumn(Section):
    type: Literal["int", "float", "string", "bool", "date", "datetime"] | None = None
    format: str | None = None
    bounds: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    keys: list[Key] | None = None
    missing: list[Key] = []
    labels: list[str] | None = None
    scores: list[float] | None = None
    exhaustive: bool = False
    longest: Positive | None = None
    """For the service, the most characters in a cell."""


class Read(Section):
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None
    date_format: str | None = None
    footer: str | None = None
    row_names: bool | None = None
    version: int | None = None


class PartitionsSection(Section):
    column: str
    values: list[str | int | datetime.date] | None = None
    most_per_person: Positive | None = None
    every: Literal["day", "week", "month"] | None = None
    start: datetime.date | str | None = None


class Service(Section):
    """The limits under which analysts may ask."""

    most_rows: Positive | None = None
    default_share: Annotated[float, Field(gt=0, le=1)] = 0.01
    least_share: Annotated[float, Field(gt=0, le=1)] | None = None
    most_values: Positive = 100_000
    most_seconds: Annotated[float, Field(gt=0, le=86_400)] = 60
    most_faults: Positive = 5
    queries_per_minute: Positive = 600
    memory_mb: Positive = 4000
    pace: Annotated[float, Field(gt=0, le=1000)] = 1


class Declaration(Section):
    version: Positive = 1
    created: bool = False
    """Whether the dataset is in its ledger, so that a missing one is an error."""
    name: str
    source: str = Field(repr=False)
    table: str | None = None
    copy_in: str | None = None
    """The folder that keeps each snapshot of a database's table."""
    ledger: str = Field(repr=False)
    snapshot: str | None = None
    label: str | None = None
    population: Positive | None = None
    reuse: bool = False
    engine: Literal["polars", "duckdb", "spark"] = "polars"
    settings: dict[str, str | int | bool] = Field({}, repr=False)
    """For DuckDB or Spark, under the engine's own names."""
    unit: Unit
    budget: Budget
    read: Read | None = None
    columns: Annotated[dict[str, DeclaredColumn], Field(min_length=1)]
    partitions: PartitionsSection | None = None
    public: dict[str, str] = Field(default={}, repr=False)
    service: Service | None = None

    @property
    def holds_password(self) -> bool:
        settings = (f"{key}={value}" for key, value in self.settings.items())
        return any(map(has_password, (self.source, self.ledger, *settings)))


_Model = TypeVar("_Model", bound=Section)


def load(path: Path, model: type[_Model]) -> _Model:
    """Read a TOML file. A mistake names its key, but not its value, which may be a password."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInputError(
            f"{masked(str(path))} cannot be read: {error.strerror}.\nCheck the path."
        ) from None
    except (UnicodeError, RecursionError, tomllib.TOMLDecodeError) as error:
        cause = error if isinstance(error, tomllib.TOMLDecodeError) else "it is not UTF-8 text"
        raise InvalidInputError(f"{path} is not valid TOML: {cause}.\nCorrect it there.") from None
    if isinstance(version := document.get("version"), int) and version > FORMAT_VERSION:
        raise InvalidInputError(
            f"{path} is of version {version}, from a newer Reticent.\nUpgrade to read it."
        )
    try:
        return model.model_validate(document)
    except ValidationError as error:
        mistakes = {
            _key(each["loc"], document): each
            for each in reversed(error.errors(include_input=False))
        }
    lines = [f"{key}: {_in_words(each)}" for key, each in reversed(mistakes.items())]
    raise InvalidInputError("\n".join([f"{path} has a mistake. Correct these keys:", *lines[:10]]))


def mark_created(path: Path, is_private: bool) -> None:
    """Record in the file that its ledger exists, leaving the rest as its author wrote it.

    One that `is_private` is left for its owner alone to read.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        tables = next(
            (i for i, line in enumerate(lines) if line.lstrip().startswith("[")), len(lines)
        )
        kept = [x for x in lines[:tables] if x.partition("=")[0].strip() != "created"] + lines[
            tables:
        ]
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".reticent-")
        try:
            with open(handle, "w", encoding="utf-8") as file:
                file.writelines(
                    ["created = true  # the ledger exists: a missing one is an error\n", *kept]
                )
                file.flush()
                os.fsync(handle)
            if not is_private:
                with suppress(PermissionError):  # Some disks have no modes.
                    os.chmod(draft, path.stat().st_mode)
            os.replace(draft, path.resolve())
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInputError(
            f"{path} cannot be written: {error.strerror}.\n"
            "Its ledger now exists. Add the line created = true at its top yourself."
        ) from None


def _key(location: tuple[int | str, ...], document: Any) -> str:
    """The path as far as it is in the file, or to the key that is absent."""
    parts = []
    for part in location:
        if not isinstance(document, dict | list):
            break
        parts.append(f"[{part + 1}]" if isinstance(part, int) else f".{part}")
        try:
            document = document[part]  # type: ignore[index]
        except (KeyError, IndexError, TypeError):
            break
    return "".join(parts).removeprefix(".")


def _in_words(mistake: Any) -> str:
    known = {"missing": "is needed", "extra_forbidden": "is not a known key; check its spelling"}
    return known.get(mistake["type"], str(mistake["msg"]).replace("Input should", "should"))
