"""Which cells will be too noisy to use, from public guesses at their sizes.

Columns are taken to be independent, and a column's keys to be equally common unless the plan gives
their shares. A filter counts where it tests one column with keys.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import polars as pl

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import Floats
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Column, Expr, columns_of
from reticent.core.plan.tables import Aggregate
from reticent.frontends.frame import constants_of
from reticent.frontends.workloads.categories import Variable
from reticent.frontends.workloads.members import NotATable, peeled
from reticent.postprocess.shown import DEPTH, Shown, grouping_column
from reticent.publishing.plan_files import Guess

_MOST_NAMED = 3


class Sizes:
    def __init__(
        self, guess: Guess, keys: Mapping[str, Sequence[object]], catalog: Catalog
    ) -> None:
        for name, shares in guess.shares.items():
            if len(shares) != len(keys.get(name, ())) or not sum(shares):
                raise InvalidInputError(
                    f'The shares of "{name}" do not fit its keys.\nGive one for each key, in '
                    f"order and not all 0, for any of {quoted(keys)}."
                )
        self._rows, self._catalog, self._keys = guess.rows, catalog, keys
        self._shares = {
            name: np.array(given) / sum(given)
            for name, listed in keys.items()
            for given in [guess.shares.get(name, [1.0] * len(listed))]
        }
        self._passing = cache(self._part_passing)

    def too_noisy(
        self, query: Aggregate, shown: Shown, group_size: int | None, alpha: float
    ) -> dict[str, str]:
        """For each count and mean by listed keys, the groups that a report would not show."""
        if shown.answer.sizes is not None:
            return {}
        whole, found = Shown(shown.answer, rolled=shown.rolled), {}
        sizes = (
            self._sizes(query, whole)
            if group_size is None
            else np.full(len(whole.rows), group_size)
        )
        margins, keys = whole.margins(alpha, clipped=False), whole.answer.keys
        for name, estimate in whole.answer.estimates.items():
            measure = whole.measure(name)
            if measure.kind == "count":
                noisy = (margins[name]["high"] - margins[name]["low"]).to_numpy() > sizes
            elif measure.kind == "mean" and measure.limits and name not in whole.answer.chosen:
                # A guess at the rows says nothing of a total weight or of a denominator.
                if not (predicted := estimate.predict(alpha)).aggregate.endswith("× count"):
                    continue
                reach = 4 * predicted.accuracy
                noisy = reach > sizes * (measure.limits[1] - measure.limits[0])
            else:
                continue
            # Nothing says how many rows have other values.
            rows = np.flatnonzero(noisy & (sizes > 0)).tolist()
            named = [
                "/".join(shown.label(x.name, keys[x.name][row]) or "All" for x in query.by)
                for row in rows[:_MOST_NAMED]
            ]
            listed = f": {', '.join(named)}{', …' * (len(rows) > len(named))}"
            found[name] = f"{len(rows)} of {np.count_nonzero(sizes)}" + listed * bool(
                rows and query.by
            )
            if measure.kind == "mean" and sizes.any():
                found[name] += f" (at worst ±{reach / 4 / sizes[sizes > 0].min():.2g})"
        return found

    def _sizes(self, query: Aggregate, shown: Shown) -> Floats:
        """Each group's share is the product of its keys' shares, among the groups of its level."""
        keys, count = shown.answer.keys, len(shown.rows)
        sizes, levels = np.ones(count), np.zeros(count, np.int64)
        for depth, field in enumerate(query.by):
            values, name = keys[field.name].to_list(), getattr(field.expr, "name", "")
            listed = self._keys.get(name) or [x for x in values if x is not None]
            known = dict(zip(listed, self._shares.get(name, np.ones(len(listed))), strict=True))
            flags = keys.get_column(grouping_column(field.name), default=pl.Series([0]))
            totalled = (keys[DEPTH] <= depth if shown.rolled else flags > 0).to_numpy()
            sizes *= np.where(totalled, 1, [known.get(value, 0) for value in values])
            levels = np.unique(2 * levels + totalled, return_inverse=True)[1]
        sizes *= self._rows / np.maximum(np.bincount(levels, sizes), 1e-300)[levels]
        with suppress(NotATable):
            grouped = {field.expr for field in query.by}
            tests = peeled(query.table, self._catalog)[1]
            return sizes * math.prod(
                self._passing(test)
                for test in tests
                if not grouped & {*map(Column, columns_of(test))}
            )
        return sizes

    def _part_passing(self, test: Expr) -> float:
        name, *others = columns_of(test) or [""]
        if others or name not in self._keys:
            return 1.0
        dtype = next(iter(self._catalog.values())).schema[name]
        listed = constants_of(self._keys[name], dtype)
        variable = Variable(Column(name), dtype, listed)
        if not variable.adopt(test):
            return 1.0
        passes = dict(zip(variable.atoms, variable.results[test], strict=True))
        return float(self._shares[name] @ np.array([passes.get(x) == 1 for x in listed]))
