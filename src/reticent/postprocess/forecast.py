"""Error and cost, predicted from public facts. Nothing is read or charged."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, quoted, unknown_column
from reticent.core.exact import Number, positive_int, rational
from reticent.core.measuring import Calibration
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.tables import Aggregate, Table
from reticent.core.plan.types import to_polars
from reticent.core.stability.queries import analyse
from reticent.engines.polars.engine import PolarsEngine
from reticent.engines.polars.public import evaluate
from reticent.io.source import Source
from reticent.postprocess.answers import Answer, add_noise, calibrate, rehearse
from reticent.postprocess.result import Release
from reticent.postprocess.sampling import Origin
from reticent.postprocess.shown import Shown
from reticent.postprocess.tails import read_alpha

_SIZES = {Stat.RATIO: "its denominator", Stat.WEIGHTED_MEAN: "the total weight of its group"}
_SUMMARY = pl.Schema(
    {
        "column": pl.String(),
        "aggregate": pl.String(),
        "distribution": pl.String(),
        "scale": pl.Float64(),
        "accuracy": pl.Float64(),
        "threshold": pl.Int64(),
    }
)

# A cost is searched among the numbers of six digits from 1e-20 to 1e20, in order.
_PER_DECADE = 900_000
_DECADES = range(-20, 20)


class _Noted(pl.DataFrame):
    """A frame that is printed with a note below it. Its columns and rows are as without one."""

    _note = ""

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self._note}".rstrip()

    def _repr_html_(self, **options: bool) -> str:
        return super()._repr_html_(**options) + f"<p>{self._note}</p>" * bool(self._note)


def summarize(
    curator: Curator, query: Aggregate, budget: PrivacyLoss | None, alpha: float | None
) -> pl.DataFrame:
    calibration = calibrate(analyse(query, curator.catalog), curator.budget_for(budget)[0])
    return summary_at(calibration, rehearse(calibration), alpha)


def summary_at(calibration: Calibration, answer: Answer, alpha: float | None) -> pl.DataFrame:
    level, query = 0.05 if alpha is None else read_alpha(alpha), calibration.shape.query
    estimates = list(answer.estimates.items())
    thresholds: dict[str, int] = {}
    if calibration.selection and answer.sizes:
        sized = [statistic.name for statistic in calibration.selection[0].statistics]
        if not sized:
            sized = [", ".join(field.name for field in query.by)]
            estimates.append((sized[0], answer.sizes.estimate))
        thresholds = dict.fromkeys(sized, min(answer.sizes.threshold, 2**63 - 1))
    rows = [
        (name, aggregate, p.distribution, p.scale, float(p.accuracy), thresholds.get(name))
        for name, estimate in estimates
        for p in [estimate.predict(level)]
        for aggregate in [p.aggregate + _open_units(calibration, name)]
    ]
    return _summary(rows, ["accuracy"] * (alpha is None) + ["threshold"] * (not thresholds))


def summary_of(shown: Shown, alpha: float | None) -> pl.DataFrame:
    """The same, from a rehearsal of a workload. It gives the largest error of any row."""
    level = 0.05 if alpha is None else read_alpha(alpha)
    rows = [
        (name, str(p.aggregate), p.distribution, p.scale, p.accuracy, None)
        for name, estimate in shown.answer.estimates.items()
        for p in [estimate.predict(level)]
    ]
    return _summary(rows, ["threshold", *["accuracy"] * (alpha is None)])


def _summary(rows: Sequence[tuple[object, ...]], unused: Sequence[str]) -> pl.DataFrame:
    columns = ((i, name, dtype) for i, (name, dtype) in enumerate(_SUMMARY.items()))
    return pl.DataFrame(
        [
            pl.Series(name, [row[i] for row in rows], dtype)
            for i, name, dtype in columns
            if name not in unused
        ]
    )


def noting_pairs(summary: pl.DataFrame, keys: Table) -> pl.DataFrame:
    """Say so where the keys of a dict are not every combination of its values."""
    rows = pl.DataFrame({f"k{i}": column for i, column in enumerate(evaluate(keys))})
    listed, possible = rows.unique().height, math.prod(column.n_unique() for column in rows)
    if listed == possible:
        return summary
    noted = _Noted(summary)
    noted._note = (
        f"with_keys reads a dict row by row, so it lists {listed:,} groups. For all {possible:,} "
        "combinations of its values, pass dp.KeySet.from_dict({...})."
    )
    return noted


def mock_release(curator: Curator, query: Aggregate, budget: PrivacyLoss | None) -> Release:
    """A release of an empty table, with the real one's columns, listed keys and cost."""
    shape = analyse(query, curator.catalog)
    calibration = calibrate(shape, curator.budget_for(budget)[0])
    sources = {
        name: Source(pl.LazyFrame(schema={n: to_polars(dtype) for n, dtype in each.schema.items()}))
        for name, each in curator.catalog.items()
    }
    reading = PolarsEngine(sources, np.zeros_like).read(
        shape.query, shape.keys.schema, shape.person
    )
    return Release(
        Shown(add_noise(calibration, reading)),
        calibration.price.cost,
        curator.protects,
        False,
        (0,),
        _origin=Origin(curator.catalog, query),
    )


def cost_for(
    curator: Curator,
    query: Aggregate,
    budget: PrivacyLoss | None,
    accuracy: Number,
    alpha: float,
    column: str | None,
    group_size: int | None,
) -> PrivacyLoss:
    """The least loss, to six digits, at which one column reaches an accuracy."""
    statistic = statistic_named(query, column)
    shape, level = analyse(query, curator.catalog), read_alpha(alpha)
    if budget is None and curator.allocation is None:
        budget = curator.account.balance().remaining
    like = replace(curator.budget_for(budget)[0], unlimited=False)

    def reaches(position: int) -> tuple[bool, PrivacyLoss]:
        decade, digits = divmod(position, _PER_DECADE)
        amount = (1 + Fraction(digits, 10**5)) * Fraction(10) ** _DECADES[decade]
        calibration = calibrate(shape, replace(like, amount=amount))
        if _open_units(calibration, statistic.name):
            raise InvalidInputError(
                f'The error of "{statistic.name}" depends on a bound that is yet to be chosen.\n'
                "Give the bound yourself, or take it from an earlier release's .chosen."
            )
        predicted = rehearse(calibration).estimates[statistic.name].predict(level)
        per_row = " × " in predicted.aggregate
        target = target_of(statistic, per_row, accuracy, group_size)
        return predicted.accuracy <= target, calibration.price.cost

    low, high = -1, _PER_DECADE * len(_DECADES) - 1
    if not reaches(high)[0]:
        raise InvalidInputError(
            f'No budget gives "{statistic.name}" an accuracy of {accuracy}.\nAllow a larger error.'
        )
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if reaches(middle)[0] else (middle, high)
    return reaches(high)[1]


def _open_units(calibration: Calibration, name: str) -> str:
    """What a prediction is still to be multiplied by, once it has been chosen."""
    return "".join(
        f" ÷ chosen {choice.label}"
        for part, _ in calibration.parts
        for statistic in part.mechanism.statistics
        for choice in part.choices
        if statistic.name == name and choice.concerns(statistic)
        if statistic.kind is not Stat.QUANTILE
    )


def statistic_named(query: Aggregate, column: str | None) -> Statistic:
    statistics = {statistic.name: statistic for statistic in query.statistics}
    if column is None and len(statistics) > 1:
        raise InvalidInputError(
            f"The query has several statistics.\nPass column=, one of {quoted(statistics)}."
        )
    if column is not None and column not in statistics:
        raise unknown_column(column, statistics)
    return query.statistics[0] if column is None else statistics[column]


def target_of(
    statistic: Statistic, per_row: bool, accuracy: Number, group_size: int | None
) -> float:
    """Restate a wanted accuracy in the units of its prediction, which may be times a count."""
    target = float(rational(accuracy, "accuracy"))
    if target < 0:
        raise InvalidInputError(f"accuracy cannot be negative.\nPass {-target:g}, not {accuracy}.")
    if not per_row:
        return target
    if group_size is None:
        size = _SIZES.get(statistic.kind, "how many values it has")
        raise InvalidInputError(
            f"The error of a {statistic.kind.replace('_', ' ')} depends on {size}.\n"
            "Pass group_size=, your public guess at the smallest group that matters."
        )
    # Square roots are never further apart than the root of their squares' distance.
    squared = target * target if statistic.kind is Stat.STD else target
    return squared * positive_int(group_size, "group_size")
