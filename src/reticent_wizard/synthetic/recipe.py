"""What a synthetic table asks for, as it is kept beside its declaration."""

from typing import Annotated, Any, Literal

import tomli_w
from pydantic import Field

import reticent as dp
from reticent.core.curator import Curator
from reticent.frontends.declared import Budget, Key, Positive, Section
from reticent.frontends.frame import Hints
from reticent.models.releasing import ContingencyQuery
from reticent.publishing.synthetic import declared_query


class Column(Section):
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
    columns: list[Column]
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
