"""A preview, as its user sees it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import polars as pl

from reticent.charts.preview_text import as_table
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, unknown_column
from reticent.core.exact import listed, positive_int
from reticent.core.plan.tables import Aggregate
from reticent.core.stability.queries import analyse
from reticent.postprocess.answers import calibrate
from reticent.postprocess.previews.plans import Variant, vary
from reticent.postprocess.previews.rows import stand_ins
from reticent.postprocess.previews.runs import Simulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AROUND = (0.1, 0.2, 0.5, 1, 2, 5, 10)


class Preview:
    """A query's error on public rows, and where it comes from. Make one with `query.preview`.

    Each figure is a root mean square, over groups and simulated releases, in the data's units.
    """

    def __init__(
        self,
        _curator: Curator,
        _query: Aggregate,
        _budget: PrivacyLoss | None,
        _public_data: object,
        _repeats: int | None,
    ) -> None:
        """Only the declarations are kept, so nothing here can reach the rows or the ledger."""
        self._catalog, self._query = _curator.catalog, _query
        self._budget = _curator.budget_for(_budget)[0]
        self._repeats = None if _repeats is None else positive_int(_repeats, "repeats")
        shape = analyse(_query, self._catalog)
        calibrate(shape, self._budget)
        self._tables = stand_ins(_curator, shape.query, _public_data)
        self._keys = [field.name for field in _query.by]
        self._simulation = Simulation(_query, self._catalog, self._tables)
        self._tally = self._simulation.run(self._budget, self._repeats)
        self._swept: dict[object, pl.DataFrame] = {}

    def errors(self) -> pl.DataFrame:
        """One row a statistic: its true size, its error, and each part of that."""
        return self._tally.errors(self._keys)

    def by_group(self) -> pl.DataFrame:
        """The same for each group, beside its true value and the average of its releases."""
        return self._tally.by_group(self._keys)

    def sweep(self, *, column: str | None = None, **setting: Iterable[object]) -> pl.DataFrame:
        """The errors at each of a list of values of one setting, or at budgets around this one.

        The setting is `epsilon`, `rho`, `bounds`, `max_rows`, `max_groups` or `norm`. `column`
        picks one statistic, and says whose bounds or norm to change.
        """
        names = self.errors()["column"].to_list()
        if column is not None and column not in names:
            raise unknown_column(str(column), names)
        name, values = self._read(setting)
        variants = [vary(self._query, self._budget, name, value, column) for value in values]
        frames = []
        for variant in variants:
            errors = self._errors_of(variant, (name, variant.value, column))
            frames.append(pl.DataFrame({name: [variant.value]}).join(errors, how="cross"))
        swept = pl.concat(frames)
        return swept if column is None else swept.filter(pl.col("column") == column)

    def plot(
        self, *, column: str | None = None, title: str = "", **setting: Iterable[object]
    ) -> "Figure":
        """A Matplotlib figure of a `sweep`, with a panel for each statistic."""
        from reticent.charts.previews import plot

        swept = self.sweep(column=column, **setting)
        budget = "" if swept.columns[0] in ("epsilon", "rho") else f", at {self._budget}"
        return plot(swept, title, f"{self._made_from}{budget}.", self._simulation.chooses_keys)

    def __repr__(self) -> str:
        runs = f"{self._tally.runs:,} run{'s' * (self._tally.runs > 1)}"
        groups = int(self._simulation.truth.occupied.sum())
        heading = f"{self._made_from}, at {self._budget}, over {runs}."
        return as_table(heading, self.errors(), groups if self._simulation.chooses_keys else None)

    @property
    def _made_from(self) -> str:
        rows = sum(table.height for table in self._tables.values())
        return f"Preview on {rows:,} public row{'s' * (rows != 1)}"

    def _read(self, setting: dict[str, Iterable[object]]) -> tuple[str, list[object]]:
        if not setting:
            amount = float(self._budget.amount) or 1
            return self._budget.measure, [float(f"{amount * x:.3g}") for x in _AROUND]
        name, given = next(iter(setting.items()))
        known = ("epsilon", "rho", "bounds", "max_rows", "max_groups", "norm")
        if len(setting) > 1 or name not in known:
            raise InvalidInputError(
                f"A sweep changes one setting, and cannot take {' and '.join(setting)}.\n"
                f"Pass one of {', '.join(known)}."
            )
        values = listed(given)
        if not values or (name == "bounds" and not listed(values[0])):
            example = "[(0, 50), (0, 100)]" if name == "bounds" else "[1, 2, 5]"
            raise InvalidInputError(
                f"A sweep needs a list of values to try, not {given!r}.\n"
                f"Write it like {name}={example}."
            )
        return name, values

    def _errors_of(self, variant: Variant, key: object) -> pl.DataFrame:
        """Each is kept, so that a plot shows the numbers of the sweep before it."""
        if key not in self._swept:
            same = variant.query is self._query
            runs = (
                self._simulation if same else Simulation(variant.query, self._catalog, self._tables)
            )
            known = same and variant.budget == self._budget
            tally = self._tally if known else runs.run(variant.budget, self._repeats)
            self._swept[key] = tally.errors(self._keys)
        return self._swept[key]
