"""A released answer, as its user sees it."""

import polars as pl

from reticent.accounting.explanation import as_text
from reticent.accounting.loss import PrivacyLoss
from reticent.base.statistics import read_alpha
from reticent.mechanisms.estimates import Column
from reticent.release.answer import Answer, Chosen


class Release:
    """Noisy statistics that have been paid for. Reading them again is free."""

    def __init__(
        self, answer: Answer, cost: PrivacyLoss, protects: str, private: bool, entry: int
    ) -> None:
        self._entry = entry
        self._answer = answer
        self._cost = cost
        self._protects = protects
        self._private = private

    @property
    def cost(self) -> PrivacyLoss:
        """The privacy loss of this release."""
        return self._cost

    @property
    def entry(self) -> int:
        """The number of its charge in the ledger's history. A stored answer keeps its own."""
        return self._entry

    @property
    def is_private(self) -> bool:
        """False under an unlimited budget or seeded noise, which are for tests."""
        return self._private

    @property
    def guarantee(self) -> str:
        """What this release promises, and to whom, in words."""
        if not self._private:
            return "NOT PRIVATE: made with an unlimited budget or seeded noise. Do not publish it."
        return f"Differentially private at {self._cost}. {self._protects}"

    @property
    def chosen(self) -> Chosen:
        """For each statistic, the "bounds" and the "norm" that were chosen privately."""
        return {name: dict(values) for name, values in self._answer.chosen.items()}

    def explain(self, prior: float = 0.5, population: int | None = None) -> str:
        """The guarantee in plain words, for an attacker who starts `prior` sure of something."""
        if not self._private:
            return self.guarantee
        return f"{as_text([self._protects])}\n\n{self._cost.explain(prior, population)}"

    def collect(self) -> pl.DataFrame:
        """The keys and statistics, sorted by key. Every call gives the same values."""
        return self._frame({name: e.values() for name, e in self._answer.estimates.items()})

    def lazy(self) -> pl.LazyFrame:
        """The same values as a lazy frame, for further work in Polars."""
        return self.collect().lazy()

    def intervals(self, alpha: float = 0.05) -> pl.DataFrame:
        """The statistics, each with an interval that misses with chance at most `alpha`.

        Intervals cover the noise alone. Clamping bias and sampling error come on top.
        """
        alpha = read_alpha(alpha)
        answer = self._answer
        taken = {*answer.keys.columns, *answer.estimates}

        def unused(name: str) -> str:
            while name in taken:
                name += "_"
            taken.add(name)
            return name

        columns: dict[str, Column] = {}
        for name, estimate in answer.estimates.items():
            columns[name] = estimate.values()
            for suffix, values in estimate.margins(alpha).items():
                columns[unused(f"{name}_{suffix}")] = values
        if answer.sizes is not None:
            columns[unused("biased_upward")] = answer.sizes.biased_upward(alpha)
        return self._frame(columns)

    def _frame(self, columns: dict[str, Column]) -> pl.DataFrame:
        owned = {name: values.copy() for name, values in columns.items()}
        return pl.DataFrame({**self._answer.keys.to_dict(), **owned})

    def __repr__(self) -> str:
        chosen = f"\nChosen privately: {self.chosen}" if self.chosen else ""
        return f"{self.collect()}{chosen}\n{self.guarantee}"
