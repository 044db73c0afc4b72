"""A query at every level of its keys, such as team, department and company."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.accounting.loss import PrivacyLoss, split
from reticent.core.errors import InvalidInputError
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Column
from reticent.core.plan.statistics import Stat
from reticent.core.plan.tables import Aggregate
from reticent.core.plan.types import to_polars
from reticent.core.stability.queries import analyse
from reticent.engines.polars.public import count_keys, evaluate
from reticent.frontends.frame import Frame, public_table
from reticent.frontends.steps import join
from reticent.postprocess.answers import Answer
from reticent.postprocess.estimates import TotalEstimate
from reticent.postprocess.result import Release
from reticent.postprocess.rollups import RolledEstimate, level_weights, roll_up
from reticent.postprocess.shown import DEPTH, Shown
from reticent.postprocess.tails import read_alpha

_ADDITIVE = (Stat.LEN, Stat.COUNT, Stat.NULL_COUNT, Stat.SUM)


@dataclass(frozen=True, eq=False)
class Rollup:
    levels: list[pl.DataFrame]
    """The keys at each depth, sorted."""
    parents: list[NDArray[np.int64]]
    queries: dict[int, tuple[Aggregate, PrivacyLoss]]
    """By depth, for the levels that are worth measuring."""

    def combine(self, releases: Sequence[Release]) -> Release:
        """One release, with each total just before its parts."""
        answers = {depth: r._shown.answer for depth, r in zip(self.queries, releases, strict=True)}
        paths: list[list[tuple[int, ...]]] = [[(0,)]]
        for parent in self.parents:
            paths.append([(*paths[-1][above], own) for own, above in enumerate(parent.tolist())])
        flat = [path for level in paths for path in level]
        order = np.array(sorted(range(len(flat)), key=flat.__getitem__))
        leaves = self.levels[-1]
        keys = {
            name: pl.concat(
                [
                    level[name]
                    if name in level.columns
                    else pl.repeat(None, len(paths[depth]), dtype=leaves.schema[name], eager=True)
                    for depth, level in enumerate(self.levels)
                ]
            )
            for name in leaves.columns
        }
        frame = pl.DataFrame({**keys, DEPTH: [len(path) - 1 for path in flat]})[order]

        def level(depth: int, name: str) -> TotalEstimate | None:
            estimate = answers[depth].estimates[name] if depth in answers else None
            return estimate if isinstance(estimate, TotalEstimate) else None

        finest = answers[len(self.parents)]
        estimates = {
            name: roll_up(
                [level(depth, name) for depth in range(len(self.levels))], self.parents, order
            )
            for name in finest.estimates
        }
        answer = Answer(frame, estimates, None, finest.chosen)
        shown = Shown(answer, rolled=True, limits=releases[-1]._shown.limits)
        return releases[-1]._with(shown, releases)


def plan_rollup(query: Aggregate, catalog: Catalog, budget: PrivacyLoss) -> Rollup:
    shape, names = analyse(query, catalog), [field.name for field in query.by]
    if shape.keys.table is None or not shape.keys.counted or not count_keys(shape.keys.table):
        raise InvalidInputError(
            "A roll-up needs listed keys.\nGroup from the widest column to the narrowest, and "
            "list the combinations that exist."
        )
    if any(s.kind not in _ADDITIVE or s.auto_bounds for s in query.statistics) or DEPTH in [
        *names,
        *(s.name for s in query.statistics),
    ]:
        raise InvalidInputError(
            "Only counts and sums with given bounds add up, and a roll-up has its own "
            f'column "{DEPTH}".\n'
            "Put other statistics in a query of their own, and rename any column of that name. "
            "For means and ratios at every level, write GROUP BY ROLLUP in SQL."
        )
    listed = evaluate(shape.keys.table)
    leaves = pl.DataFrame(
        {f"k{i}": listed[n].cast(to_polars(shape.keys.schema[n])) for i, n in enumerate(names)}
    )
    levels = [
        leaves[:, :depth].unique().sort(pl.all(), nulls_last=True)
        for depth in range(1, len(names) + 1)
    ]
    parents = [
        level.select(pl.struct(level.columns[:-1]).rle_id()).to_series().to_numpy().astype(np.int64)
        if level.width > 1
        else np.zeros(level.height, np.int64)
        for level in levels
    ]
    levels = [
        pl.DataFrame(),
        *(pl.DataFrame(dict(zip(names, level, strict=False))) for level in levels),
    ]
    # With an identifier each level would limit people differently, so only leaves are read.
    weights = (
        (0,) * len(names) + (1,)
        if budget.unlimited or shape.stability.person
        else level_weights(parents, budget.measure == "rho")
    )
    if sum(map(bool, weights)) > 1:
        # All levels must have one kind of noise, which a delta would let each choose.
        budget = replace(budget, delta=Fraction(0))
    queries = {
        depth: (query if depth == len(names) else _at_depth(query, catalog, levels, depth), share)
        for depth, share in enumerate(split(budget, weights))
        if weights[depth]
    }
    return Rollup(levels, parents, queries)


def summarize_rollup(rehearsal: Release, alpha: float | None) -> pl.DataFrame:
    """The largest error at each depth."""
    answer, level = rehearsal._shown.answer, read_alpha(0.05 if alpha is None else alpha)
    depths = answer.keys[DEPTH].to_numpy()
    rows = [
        (name, f"{p.aggregate} at depth {depth}", str(p.distribution), p.scale, p.accuracy)
        for name, estimate in answer.estimates.items()
        if isinstance(estimate, RolledEstimate)
        for depth in np.unique(depths)
        for p in [replace(estimate, scales=estimate.scales[depths == depth]).predict(level)]
    ]
    summary = pl.DataFrame(
        rows, ["column", "aggregate", "distribution", "scale", "accuracy"], orient="row"
    )
    return summary.drop(["accuracy"] * (alpha is None))


def _at_depth(
    query: Aggregate, catalog: Catalog, levels: list[pl.DataFrame], depth: int
) -> Aggregate:
    """The same statistics of the same rows, those within the leaves' keys, by fewer keys."""
    rows = Frame(query.table, catalog)
    by = [(f"k{i}", field.expr) for i, field in enumerate(query.by)]
    inputs = [(f"v{i}", field.expr) for i, field in enumerate(query.inputs)]
    on = [(name, field.name) for (name, _), field in zip(by, query.by, strict=True)]
    within = join(
        rows.select([*by, *inputs]), public_table(levels[-1]), on, "semi", nulls_equal=True
    )
    return within.aggregate(
        [(name, Column(key)) for key, name in on[:depth]],
        [(s, tuple(Column(f"v{i}") for i in s.inputs)) for s in query.statistics],
        public_table(levels[depth]).table if depth else None,
    )
