"""Queries in the style of a Polars lazy frame."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, ClassVar, Self

import polars as pl

from reticent.core.accounting.loss import PrivacyLoss, loss_of
from reticent.core.curator import Curator
from reticent.core.errors import Explaining, InvalidInputError
from reticent.core.exact import Number
from reticent.core.plan.statistics import AUTO_SHARE, Clip, read_clip
from reticent.core.plan.tables import Aggregate, Product, Table, is_pooled
from reticent.core.plan.types import Kind, to_polars
from reticent.core.stability.queries import analyse
from reticent.core.views import narrowed
from reticent.framework.core import Measurement
from reticent.frontends.context.arguments import flatten, to_columns
from reticent.frontends.context.question import Question, chooses_keys
from reticent.frontends.context.resolving import resolved
from reticent.frontends.context.rows import RowSteps
from reticent.frontends.context.running import RunningTotal, running_total
from reticent.frontends.frame import Frame, Hints, Named, public_table
from reticent.frontends.reuse.routes import Aim
from reticent.frontends.workloads.members import Asked, Wording
from reticent.io.frames import with_times
from reticent.models.design import AIM, Algorithm, design, not_continued
from reticent.models.releasing import ContingencyQuery
from reticent.postprocess import forecast
from reticent.postprocess.previews.preview import Preview
from reticent.postprocess.result import Release
from reticent.postprocess.results import Results
from reticent.postprocess.shown import DEPTH, Presentation


@dataclass(frozen=True, eq=False, repr=False)
class Query(RowSteps, Explaining):
    """A question about a private table, written like a Polars lazy frame.

    Start one with `context.query(...)` or `context.sql(...)`. Prepare the rows with steps such as
    `filter`, then ask for statistics with `select` or `group_by(...).agg(...)`. Each step returns a
    new query. Only `release` reads the data or spends any budget.
    """

    _curator: Curator
    _budget: PrivacyLoss | None
    _frame: Frame
    _aggregate: Aggregate | None = None
    _clip: Clip | None = None
    _presentation: Presentation | None = None
    _rolled: bool = False
    _paired: bool = False
    """Whether its keys came as a dict, which is easily taken for every combination."""
    _hints: Hints = field(default_factory=Hints)
    _wording: Wording = field(default_factory=Wording)
    _aim: Aim | None = None
    """An accuracy to reach, in place of a budget."""
    _others: tuple[Aggregate, ...] = ()
    _bins: Table | None = None
    """Where it ends in a distribution function, the keys of its last grouping column."""
    _is_followed: bool = False
    """Whether a step comes after its statistics."""
    _asking: "Callable[[Query], Any] | None" = None
    """Where a service holds the rows, what prices and releases a query in place of its question."""
    _has_later_steps: bool = False
    """Whether one of those was added by a method, and not written in SQL."""

    _INSTEAD: ClassVar[Mapping[str, str]] = {
        "collect show fetch to_pandas lazy": "Call .release() first, which pays for the answer.",
        "len count height shape": "Count rows with .select(dp.len()).",
        "sum mean median std var quantile min max describe null_count": (
            "Take a statistic of each column, as in .select(pl.col.age.dp.mean((0, 100)))."
        ),
        "head tail limit slice top_k bottom_k sample reverse pivot": (
            "Which rows it keeps depends on other people's. Put it after the statistics, or limit "
            "each person's rows with .truncate_per_group(k)."
        ),
        "cast fill_null fill_nan": "Use it on a column, in .with_columns(...).",
        "groupby": "Write group_by.",
        "columns schema dtypes": "Call .collect_schema().",
    }

    def clip_per_person(
        self, bound: Number | Mapping[str, Number] | None = None, share: Number = AUTO_SHARE
    ) -> "Query":
        """Limit each person by scaling their totals down, instead of dropping their rows.

        `bound` is the most that a person may add over all groups: in a sum's own units, and in rows
        for any other statistic. It is one number, or a dict by the names of statistics. A bound
        that is not given is chosen privately, with `share` of that statistic's budget. The table
        needs an identifier.
        """
        self._rows.require_identifier("clip_per_person")
        return replace(self, _clip=read_clip(bound, share))

    def with_keys(self, keys: object, on: Sequence[str] | None = None) -> "Query":
        """Publish exactly these groups. The keys must be public, never read off the rows.

        `keys` is a frame, a dict of columns or a `KeySet`, and `on` picks which of its columns are
        the keys. Call this after `group_by(...).agg(...)`.

        A dict is a table, read row by row: `{"a": [1, 2], "b": [1, 2]}` is the two groups (1, 1)
        and (2, 2). For all four combinations, pass it through `dp.KeySet.from_dict`.
        """
        query = self._written
        if len(query.by) <= (self._bins is not None) or query.keys is not None:
            raise InvalidInputError(
                "with_keys goes once, after group_by(...).agg(...).\n"
                "Give it one table with a column for each grouping column."
            )
        lists = keys.values() if isinstance(keys, Mapping) else ()
        if len({len(each) for each in lists if isinstance(each, list | tuple | range)}) > 1:
            raise InvalidInputError(
                "The lists of keys differ in length, and with_keys reads a dict row by row.\n"
                "For every combination of their values, pass dp.KeySet.from_dict({...})."
            )
        held = getattr(keys, "_frame", None)  # A KeySet's rows are still a plan.
        has_times = any(key.dtype.kind is Kind.TIME for key in query.by)
        if isinstance(held, Frame):
            table = held
        else:
            table = public_table(with_times(keys) if has_times else keys)
        if on is not None:
            table = table.select(to_columns(flatten([on], {}), table.schema))
        listed = table.table if self._bins is None else Product(table.table, self._bins)
        keyed = replace(query, keys=listed)
        analyse(keyed, self._curator.catalog)
        return replace(self, _aggregate=keyed, _paired=isinstance(keys, Mapping))

    def rollup(self) -> "Query":
        """Also release the subtotals and the grand total, so that all of them add up exactly.

        A query grouped by region and ward gains a row for each region, and one for the whole table.
        All the levels share the query's budget.
        """
        if self._curator.allocation is not None:
            raise InvalidInputError(
                "A roll-up may be several releases, so it cannot take one share of a split.\n"
                "Open the context without the split, and give this query its own budget."
            )
        self._require_budget("A roll-up has an error at each level")
        self._question.require_one("cannot be rolled up")
        if self._wording.sets is not None:
            raise InvalidInputError("This query has its totals already.\nLeave out the roll-up.")
        if self._bins is not None:
            raise InvalidInputError(
                "A distribution function has no totals to add up.\nLeave out the roll-up."
            )
        if self._has_later_steps:
            raise InvalidInputError(
                "The steps after these statistics would act on the roll-up's totals too.\n"
                f'Call .rollup() before them, and tell the totals apart by "{DEPTH}".'
            )
        rolled = replace(self, _rolled=True)
        # One that is meant for a batch has no budget yet.
        _ = (
            replace(rolled, _budget=self._budget or loss_of(epsilon=1))
            ._question.rehearse()
            .collect()
        )
        return rolled

    def contingency_table(
        self,
        *,
        keys: Mapping[str, object] | None = None,
        cuts: Mapping[str, object] | None = None,
        bounds: Mapping[str, object] | None = None,
        algorithm: Algorithm | None = None,
        table: object = None,
    ) -> ContingencyQuery:
        """End the query in a model of all its columns, whose release gives synthetic rows.

        `keys`, `cuts` and `bounds` are dicts by column. They give a column's public categories, the
        points between its bins, and its lowest and highest value. A column in none of them has its
        categories chosen privately. `algorithm` is one from `dp.mbi`, by default `AIM()`. OpenDP's
        `table`, which adds to an earlier release, is refused.
        """
        if table is not None:
            raise not_continued()
        if self._clip:
            raise InvalidInputError(
                "A contingency table counts whole rows, so it cannot follow clip_per_person.\n"
                "Call .truncate_per_group(k) instead."
            )
        self._require_budget("A contingency table has no one error")
        algorithm = AIM() if algorithm is None else algorithm
        rows, catalog = self._rows.table, self._curator.catalog
        plan = design(rows, catalog, algorithm, keys=keys, cuts=cuts, bounds=bounds)
        return ContingencyQuery(self._curator, self._budget, plan)

    def collect_schema(self) -> pl.Schema:
        """The names and types of the query's columns so far, as a Polars schema. This is free."""
        return pl.Schema({name: to_polars(dtype) for name, dtype in self._rows.schema.items()})

    def summarize(self, alpha: float | None = None) -> pl.DataFrame:
        """A frame that describes the noise in each statistic. This is free.

        Given `alpha`, such as 0.05, it also has the error that is exceeded with only that
        probability. With reuse, a column says which path the query would take now.
        """
        summary = self._answering.summarize(alpha)
        keys = self._statistics.keys
        return forecast.noting_pairs(summary, keys) if self._paired and keys else summary

    def cost(self) -> PrivacyLoss:
        """The `PrivacyLoss` that `release` would charge now. This is free."""
        return self._answering.cost()

    def cost_for(
        self,
        accuracy: Number,
        alpha: float = 0.05,
        column: str | None = None,
        *,
        group_size: int | None = None,
    ) -> PrivacyLoss:
        """The least `PrivacyLoss` that keeps the error within `accuracy`. This is free.

        The error may be larger with probability `alpha`. `column` names the statistic that the
        accuracy is of. For a mean, also give `group_size`, a guess at the rows in a group.
        """
        if self._rolled or self._wording.sets is not None:
            raise InvalidInputError(
                "A roll-up has an error at each level.\nGive it a budget, and see its summary."
            )
        if (query := self._holding(column)) is not self:
            return query.cost_for(accuracy, alpha, column, group_size=group_size)
        self._question.require_one("has no one cost for an accuracy")
        one = self._question.typical
        asking = one.asked.query, one.loss, accuracy, alpha, column, group_size
        return forecast.cost_for(one.curator, *asking)

    def preview(self, public_data: object, *, repeats: int | None = None) -> Preview:
        """Try the query on public or synthetic rows, to see where its error comes from.

        `public_data` is a table with the same columns, or a dict of tables by name. `repeats` is
        how many times to run the query. This is free, reads no private row, and returns a
        `Preview`.
        """
        if self._rolled or self._wording.sets is not None:
            raise InvalidInputError(
                "A roll-up has an error at each level, so it has no preview.\n"
                "Preview the query before .rollup(), or without ROLLUP, and see its summary."
            )
        self._question.require_one("has no preview")
        one = self._question.typical
        return Preview(one.curator, one.asked.query, one.loss, public_data, repeats)

    def running_total(
        self, *, by: str, horizon: int, start: date | int | None = None
    ) -> RunningTotal:
        """The query's counts and sums as totals up to each period, to be released in turn.

        `by` names the column of periods, and `horizon` is the most periods that there will ever be.
        The periods are the dataset's own, or the listed keys of `by`, or else the days or integers
        from `start` on. With rho or a delta, the error is far below that of adding up a release of
        each period.
        """
        self._require_budget("A running total has an error in each period")
        question, (budget, place) = self._question, self._curator.budget_for(self._budget)
        blank = Results.blank(self._written, self._curator.catalog, False)
        is_plain = not (self._rolled or self._others or self._bins or self._wording.sets)
        if is_plain and self._presentation:
            shown = self._presentation.arrange([blank])
            is_plain = shown.rows is blank.rows and all(
                n == x.source for n, x in shown.columns.items()
            )
        if not is_plain or place is not None:
            raise InvalidInputError(
                "A running total takes plain counts and sums, with a budget of their own.\n"
                "Leave out any arithmetic, ordering or roll-up, and apply it to what is released."
            )
        return running_total(question.curator, question.asked.query, budget, by, horizon, start)

    def release(self, *, fresh: bool = False, spend: bool = True) -> Release:
        """Charge the budget, read the data, and return the noisy answer as a `Release`.

        With a durable ledger, a repeat gives the stored answer for free. Pass `fresh=True` to pay
        for new noise instead. With `spend=False`, nothing is charged: the answer is the best that
        stored measurements give, and is refused if there are none.
        """
        return self._answering.release(fresh, spend)

    def resolve(self) -> Measurement:
        """The query as a `Measurement`, whose `map(d_in)` gives the query's budget.

        Calling the measurement on a table with the same columns and types gives a `Release`.
        That charges no budget, so keeping count of such calls is up to you. `d_in` is the number
        of rows, or of identifiers, in the privacy unit.
        """
        self._question.rehearse()
        budget = self._curator.budget_for(self._question.loss)[0]
        # Only the declared table was cut down to the rows that have a listed key.
        alone = replace(self, _budget=budget, _aim=None, _hints=replace(self._hints, exhaustive={}))
        return resolved(self._curator, budget, lambda own: replace(alone, _curator=own).release())

    def __repr__(self) -> str:
        if self._aggregate is None:
            return f"Query(columns={list(self._frame.schema)})"
        by = [each.name for each in self._aggregate.by]
        return f"Query(by={by}, statistics={[s.name for s in self._aggregate.statistics]})"

    @property
    def _rows(self) -> Frame:
        if self._aggregate is not None:
            raise InvalidInputError(
                "This query already ends in statistics.\n"
                "Put the step before them, or apply it to .release().collect(), which is free."
            )
        return self._frame

    @property
    def _written(self) -> Aggregate:
        if self._aggregate is None:
            if is_pooled(self._frame.table):
                raise InvalidInputError(
                    "An ordinary aggregate is an exact statistic of private rows, so it cannot be "
                    "released.\nUse dp.len(), .dp.sum(bounds) or .dp.mean(bounds) in .agg(...), "
                    "or follow it with .select(...) of such statistics."
                )
            raise InvalidInputError(
                "This query ends in rows, and only statistics can be released.\n"
                "End it with .select(dp.len()), or with .group_by(...).agg(...)."
            )
        return self._aggregate

    @cached_property
    def _question(self) -> Question:
        written = Asked("", self._written, self._wording, self._rolled)
        asking = self._presentation, self._budget, self._aim, self._others
        view = narrowed(self._curator, [each.table for each in (self._written, *self._others)])
        question = Question(view, self._hints, written, *asking)
        if self._bins is not None and chooses_keys(self._curator, question.asked.query):
            raise InvalidInputError(
                "A distribution function needs its groups to be listed.\n"
                "Follow agg with .with_keys(...)."
            )
        return question

    @property
    def _answering(self) -> Question:
        return self._asking(self) if self._asking else self._question

    @property
    def _statistics(self) -> Aggregate:
        return self._question.asked.query

    def _holding(self, column: str | None) -> Self:
        """With its quotients taken afterwards, if `column` names one of their totals."""
        apart = self._wording.apart
        if not apart or any(each.name == column for each in self._written.statistics):
            return self
        if not any(each.name == column for each in apart[0].statistics):
            return self
        written = replace(apart[0], keys=self._written.keys)
        wording = replace(self._wording, apart=None)
        return replace(self, _aggregate=written, _presentation=apart[1], _wording=wording)

    def _require_budget(self, reason: str) -> None:
        if self._aim is not None:
            raise InvalidInputError(
                f"{reason}, so it takes no accuracy.\nGive the query a share= or a budget."
            )

    def _on(self, frame: Frame) -> Self:
        return replace(self, _frame=frame)

    def _with_statistics(self, by: list[Named], items: list[Any]) -> Any:
        from reticent.frontends.context.following import aggregated

        return aggregated(self, by, items)
