"""A released answer, as its user sees it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import polars as pl

from reticent.charts.figures import Difference
from reticent.core.accounting.explanation import as_text, caveats
from reticent.core.accounting.loss import PrivacyLoss, add
from reticent.core.accounting.shares import Share, plain
from reticent.core.curator import Curator
from reticent.core.errors import Explaining, InvalidInputError
from reticent.core.exact import listed, positive_int
from reticent.core.jobs import TableJob
from reticent.core.mechanisms.measurement import Chosen
from reticent.core.plan.tables import Aggregate, Table
from reticent.core.plan.types import STRING
from reticent.core.plan.typing.operands import checked_literal
from reticent.core.release import Receipt, release
from reticent.core.stability.queries import analyse
from reticent.postprocess.answers import ESTIMATOR, Answers
from reticent.postprocess.comparisons import Level, difference, differences
from reticent.postprocess.notes import limits_of
from reticent.postprocess.sampling import Origin
from reticent.postprocess.series import one_below_another, with_sums
from reticent.postprocess.shown import Shown
from reticent.postprocess.tails import read_alpha
from reticent.postprocess.wording import in_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def guarantee_of(
    cost: PrivacyLoss, protects: str, private: bool, within: PrivacyLoss | None = None
) -> str:
    """A release that draws on others is covered only by the total that they are all `within`."""
    if not private:
        return "NOT PRIVATE: made with an unlimited budget or seeded noise. Do not publish it."
    if (total := total_for(cost, within)) is None:
        return f"Differentially private at {cost}. {protects}"
    paid = f"{cost.percent} of that budget" if isinstance(cost, Share) else cost
    more = ", and draws on earlier ones" * (within is not None)
    return (
        f"Differentially private at {total}, together with all other releases from this dataset. "
        f"This one paid {paid}{more}. {protects}"
    )


def total_for(cost: PrivacyLoss, within: PrivacyLoss | None) -> PrivacyLoss | None:
    """The dataset's total, where a guarantee speaks of that and not of the cost."""
    total = cost.total if isinstance(cost, Share) else within
    return total and plain(total)


class Release(Explaining):
    """Noisy statistics that have been paid for. Get one from `query.release()`.

    `collect()` gives the values as a Polars frame, `intervals()` adds their error, and `plot()`
    draws them. No method reads a private row or spends any budget. Publish the `guarantee` and
    the `notes` with the values.
    """

    _OTHERWISE = "Call .collect() for a Polars frame, or .intervals() for one with intervals."

    def __init__(
        self,
        _shown: Shown,
        _cost: PrivacyLoss,
        _protects: str,
        _private: bool,
        _entries: tuple[int, ...],
        _within: PrivacyLoss | None = None,
        _origin: Origin | None = None,
    ) -> None:
        self._origin = _origin
        self._within = _within
        self._shown = _shown
        self._cost = _cost
        self._protects = _protects
        self._private = _private
        self._entries = _entries

    @property
    def cost(self) -> PrivacyLoss:
        """The privacy loss that this release paid.

        With reuse, a release may also rest on measurements that others paid for. The dataset's
        total then bounds what it shows, and its own cost does not.
        """
        return self._cost

    @property
    def entry(self) -> int:
        """The number of this release's charge in the ledger's history.

        `Ledger.answer` and `Ledger.retract` take it. A repeat that came from the ledger has the
        number of the charge that first paid for it.
        """
        return self._entries[-1]

    @property
    def is_private(self) -> bool:
        """False under an unlimited budget or seeded noise, which are for tests."""
        return self._private

    @property
    def guarantee(self) -> str:
        """What this release promises, and to whom, in words."""
        return guarantee_of(self._cost, self._protects, self._private, self._within)

    @property
    def chosen(self) -> Chosen:
        """What was chosen privately for each statistic, by the statistic's name.

        Each value is a dict. It has "bounds" if the statistic had `bounds="auto"`, and "norm" if
        `clip_per_person` chose its limit. Both were paid for, so later queries may use them.
        """
        return {name: dict(values) for name, values in self._shown.answer.chosen.items()}

    @property
    def notes(self) -> list[str]:
        """Sentences on what shaped the values besides noise.

        They state the limits on a person's rows and the bounds that values were clamped to, and
        warn if raising counts to 0 has inflated their total. The frames of `collect()` and
        `intervals()` do not carry them.
        """
        return list(self._shown.notes)

    def explain(self, prior: float = 0.5, population: int | None = None) -> str:
        """Say in plain words who is protected, what is promised, and what is not.

        Args:
            prior: How sure an attacker is of something about one person beforehand, from 0 to 1.
            population: A public estimate of the number of people, to warn of a large delta.
        """
        if not self._private:
            return self.guarantee
        loss = total_for(self._cost, self._within) or self._cost
        who = as_text([self._protects, *caveats(self._protects)])
        return f"{who}\n\n{loss.explain(prior, population)}"

    def collect(self) -> pl.DataFrame:
        """The keys and statistics as a Polars frame, sorted by key. Every call gives the same."""
        return self._shown.values()

    def lazy(self) -> pl.LazyFrame:
        """The same values as a lazy frame, for further work in Polars."""
        return self.collect().lazy()

    def intervals(self, alpha: float = 0.05) -> pl.DataFrame:
        """The frame of `collect()`, with the error of each statistic.

        A statistic `x` gains the columns `x_low` and `x_high`. A quantile gains `x_rank_error`
        instead: how many rows may lie between it and the true quantile. With privately chosen
        keys, `biased_upward` marks the groups that are near the threshold. A name that is already
        taken gains a `_`.

        Intervals cover only the noise. Bias from clamping or truncation, and sampling error, come
        on top.

        Args:
            alpha: The largest chance that an interval misses. The default gives 95% intervals.
        """
        return self._shown.with_margins(read_alpha(alpha))

    def rate(self, column: str, denominator: object, *, name: str = "rate") -> "Release":
        """Give a release with one more column: a count divided by a public number.

        The rate and its interval stay within 0 and 1, and a count that is surely above its
        denominator is refused. To divide one private total by another, use `dp.ratio` in the query.

        Args:
            column: The name of the count.
            denominator: A public number, or a public table of the keys and one number, such as
                each team's headcount. A group that the table lacks gets null.
            name: The name of the new column.
        """
        is_named = isinstance(denominator, str) and self._is_column(denominator)
        if is_named or isinstance(denominator, pl.Expr):
            raise InvalidInputError(
                "A rate divides by a public number or a public table, and not by a column.\n"
                "For one private total over another, with its interval, put dp.ratio(numerator, "
                "denominator) in the query, or a quotient such as SUM(x) / COUNT(*) in SQL."
            )
        return self._with(self._shown.with_rate(column, denominator, name))

    def cumulative(self, column: str, *, by: str, name: str = "cumulative") -> "Release":
        """Give a release with one more column: the total of a count or sum so far.

        Args:
            column: The statistic to add up.
            by: The key to add along, such as a date. Each group of the other keys is totalled
                separately.
            name: The name of the new column.
        """
        with np.errstate(all="ignore"):
            return self._with(with_sums(self._shown, column, by, name))

    def rolling(
        self, column: str, window: int, *, by: str, mean: bool = False, name: str = "rolling"
    ) -> "Release":
        """Give a release with one more column: the total of a count or sum over recent periods.

        Args:
            column: The statistic to add up.
            window: The number of periods. The new column is null until there are that many.
            by: The key that names the periods. Each group of the other keys is totalled separately.
            mean: Whether to give the mean over the window instead of the total.
            name: The name of the new column.
        """
        with np.errstate(all="ignore"):
            return self._with(
                with_sums(self._shown, column, by, name, positive_int(window, "window"), mean)
            )

    def compare(
        self,
        column: str,
        first: object,
        second: object,
        alpha: float = 0.05,
        *,
        other: "Release | None" = None,
        sampling: bool = False,
        comparisons: int | Literal["all"] = 1,
    ) -> pl.DataFrame:
        """Subtract one group's statistic from another's, and say whether the two differ.

        Args:
            column: The name of the statistic.
            first: The group to subtract from, as its key, a list of its keys, or a dict of them.
            second: The group to subtract. It is None if `other` has no groups.
            alpha: The largest chance that the interval misses.
            other: The release that `second` belongs to, if it is not this one.
            sampling: Whether the interval also allows for who happened to be in the data.
            comparisons: The interval is widened so that this many comparisons hold together.
                "all" stands for every pair of groups.

        Returns:
            One row, with `difference`, `difference_low`, `difference_high` and `distinguishable`.
        """
        theirs = self if other is None else _as_release(other)
        level = Level(read_alpha(alpha), sampling, comparisons)
        found = difference(self, column, first, theirs, second, level)
        return _compared({"first": [found.first], "second": [found.second]}, [found])

    def compare_to(
        self,
        other: "Release",
        column: str,
        alpha: float = 0.05,
        *,
        sampling: bool = False,
        comparisons: int | Literal["all"] = 1,
    ) -> pl.DataFrame:
        """Subtract another release's statistic from this one's, in each group that both have.

        The result has a row for each such group. Its columns and the options are as in `compare`.
        With `comparisons="all"`, the intervals of all its rows hold together.
        """
        level = Level(read_alpha(alpha), sampling, comparisons)
        return _compared(*differences(self, column, _as_release(other), level))

    def plot(self, alpha: float = 0.05, title: str = "") -> "Figure":
        """Draw each statistic as its interval, and give the Matplotlib figure.

        `alpha` is as in `intervals`. To write a file, call `.savefig(path)` on the figure.
        """
        from reticent.charts.drawing import plot

        marked = title if self._private else f"NOT PRIVATE {title}"
        return plot(self._shown.figure(marked, read_alpha(alpha)))

    def _repr_html_(self) -> str:
        from reticent.charts.pages import fragment

        return fragment(self._shown.figure("", 0.05), self.guarantee)

    def _is_column(self, name: str) -> bool:
        """Whether text is a column's name, here or in the data, rather than a public file's."""
        tables = self._origin.catalog.values() if self._origin else ()
        known = {*self.collect().columns, *(column for each in tables for column in each.schema)}
        return name in known or (name.isidentifier() and not os.path.exists(name))

    def _with(self, shown: Shown, parts: Sequence["Release"] = ()) -> "Release":
        """Another view of this release, or one made from several."""
        parts = parts or [self]
        # Parts that were calibrated together share one charge.
        charges = {part._entries: part._cost for part in parts}
        rehearsed = self._entries == (0,)
        cost = reduce(add, (part._cost for part in parts) if rehearsed else charges.values())
        if isinstance(self._cost, Share):
            cost = replace(self._cost, amount=cost.amount, delta=cost.delta)
        entries = tuple(entry for part in charges for entry in part)
        facts = self._protects, self._private, entries, self._within, self._origin
        return Release(shown, cost, *facts)

    def __getstate__(self) -> dict[str, Any]:
        """What has been worked out for showing it holds functions, which cannot be pickled."""
        return {**vars(self), "_shown": replace(self._shown)}

    def __repr__(self) -> str:
        chosen = f"\nChosen privately: {self.chosen}" if self.chosen else ""
        return "\n".join([f"{self.collect()}{chosen}", *self.notes, self.guarantee])


def concat(releases: Iterable[Release] | Mapping[Any, Release], by: str = "period") -> Release:
    """Stack releases of one query, such as one for each day, into a single release. It is free.

    Args:
        releases: A list or a dict of different releases of one dataset. No two of them may share
            a period's answer.
        by: The name of the column that takes the keys of a dict.
    """
    parts = list(
        map(_as_release, releases.values() if isinstance(releases, Mapping) else listed(releases))
    )
    seen = [(each._protects, each._entries, each.collect().write_json()) for each in parts]
    if not parts or len({*seen}) < len(seen) or len({each._protects for each in parts}) > 1:
        raise InvalidInputError(
            "concat takes different releases of one dataset.\nPass a list or a dict with each once."
        )
    entries = [entry for each in {x._entries for x in parts} for entry in {*each}]
    if len({*entries}) < len(entries):
        raise InvalidInputError(
            "Two of these releases share a period, and so its noise.\n"
            "Ask for all the periods in one query, which is free for those already released."
        )
    key = (str(by), pl.Series(list(releases))) if isinstance(releases, Mapping) else None
    with np.errstate(all="ignore"):
        whole = parts[0]._with(one_below_another([each._shown for each in parts], key), parts)
    whole._private = all(each._private for each in parts)
    whole._within = next((each._within for each in parts if each._within), None)
    return whole


def _as_release(other: object) -> Release:
    if not isinstance(other, Release):
        raise InvalidInputError("A release is compared with another.\nPass what .release() gave.")
    return other


def _compared(groups: Mapping[str, Any], found: Sequence[Difference]) -> pl.DataFrame:
    columns = {
        "difference": pl.Series([each.value for each in found], dtype=pl.Float64),
        "difference_low": pl.Series([each.low for each in found], dtype=pl.Float64),
        "difference_high": pl.Series([each.high for each in found], dtype=pl.Float64),
        "distinguishable": pl.Series([each.is_directed for each in found], dtype=pl.Boolean),
    }
    return pl.DataFrame({name + "_" * (name in columns): x for name, x in groups.items()} | columns)


Queries: TypeAlias = Sequence[tuple[Aggregate, PrivacyLoss | None]]


def jobs_for(queries: Queries) -> list[TableJob]:
    """A name that no frame can hold is refused here, since it would fail once it was paid for."""
    for query, _ in queries:
        for name in [*(field.name for field in query.by), *(s.name for s in query.statistics)]:
            checked_literal(name, STRING)
    return [TableJob(query, budget, in_words(query), ESTIMATOR) for query, budget in queries]


def release_of(curator: Curator, query: Aggregate, paid: Receipt) -> Release:
    """Under reuse, a query's answer may have been stored as a workload's."""
    if isinstance(paid.answer, Answers):
        shown = Shown(paid.answer.answers[0], limits=paid.answer.notes[0])
    else:
        # The analysis adds a limit of its own only to a query of keys alone.
        limited = query if query.statistics else analyse(query, curator.catalog).query
        shown = Shown(paid.answer, limits=limits_of(limited, curator.catalog, paid.answer))
    return released(curator, shown, paid, query)


def released(
    curator: Curator,
    shown: Shown,
    paid: Receipt,
    query: Aggregate | None = None,
    rows: Table | None = None,
) -> Release:
    """In a workload, the query was measured on other `rows` than its own."""
    facts = curator.protects, paid.private, (paid.entry,), paid.within
    origin = None if query is None else Origin(curator.catalog, query, rows)
    return Release(shown, paid.cost, *facts, origin)


def release_tables(
    curator: Curator, queries: Queries, fresh: bool, together: PrivacyLoss | None = None
) -> list[Release]:
    """Have the core release queries under one charge each, or one `together`, all or none."""
    receipts = release(curator, jobs_for(queries), together, fresh)
    return [release_of(curator, q, paid) for (q, _), paid in zip(queries, receipts, strict=True)]
