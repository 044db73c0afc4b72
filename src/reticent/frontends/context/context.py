"""A table, who is protected in it, and a budget."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from reticent.core.accounting.loss import GaussianTotal, PrivacyLoss
from reticent.core.accounting.shares import Share, plain
from reticent.core.curator import Curator
from reticent.core.errors import Explaining, InvalidInputError, quoted
from reticent.core.exact import Number, positive_int
from reticent.core.plan.declaration import Partitions, PrivacyUnit
from reticent.core.plan.periods import name_of, read_period
from reticent.core.stability.periods import periods_of
from reticent.core.views import within
from reticent.engines.opening import Tracking, open_curator, open_values
from reticent.framework.domains import Domain, is_vector
from reticent.framework.jobs import DistanceUnit, to_values
from reticent.frontends.context.batch import Batch, claims_of
from reticent.frontends.context.budgets import Named
from reticent.frontends.context.chains import ChainQuery
from reticent.frontends.context.declarations import (
    Margin,
    allocation_of,
    keys_of,
    require_computable,
    with_margins,
)
from reticent.frontends.context.following import Aggregated
from reticent.frontends.context.query import Query
from reticent.frontends.context.question import was_paid_first
from reticent.frontends.frame import Hints, private_table, public_table
from reticent.frontends.ledger import Ledger
from reticent.io.frames import as_private

_TABLE = "data"


class Context(Explaining):
    """Private data and its total privacy budget. It answers queries until that is spent.

    Make one with `Context.compositor`, `Context.from_file` or `dp.connect`.
    """

    def __init__(self, _curator: Curator, _hints: Hints | None = None) -> None:
        self._hints = _hints or Hints()
        self._curator = _curator

    @staticmethod
    def compositor(
        data: object,
        privacy_unit: PrivacyUnit | DistanceUnit | Mapping[str, PrivacyUnit],
        privacy_loss: PrivacyLoss,
        split_evenly_over: int | None = None,
        split_by_weights: Sequence[Number] | None = None,
        domain: Mapping[str, object] | Domain | None = None,
        margins: Sequence[Margin] | None = None,
        *,
        split_geometrically: Number | None = None,
        ledger: str | os.PathLike[str] | None = None,
        dataset: str | None = None,
        snapshot: str | None = None,
        label: str | None = None,
        partitions: Partitions | None = None,
        user: str | None = None,
        create: bool = True,
        keys: Mapping[str, Sequence[object]] | None = None,
        reuse: bool = False,
    ) -> "Context":
        """Open `data` under a total budget, and return its `Context`.

        `data` is a Polars, pandas, Arrow, DuckDB or Spark frame, a file from `dp.scan`, a dict of
        such tables by name, or a plain list or number. `privacy_unit` comes from `dp.unit_of`, and
        several tables may have a dict of units. `privacy_loss` is the total, from `dp.loss_of`.

        Each query names its own budget, unless the total is split in advance: into
        `split_evenly_over` equal shares, by `split_by_weights`, or so that each share is
        `split_geometrically` times the last.

        `domain` gives the types of the columns, or the domain of plain values. `margins` lists what
        is already public, as `dp.polars.Margin`. `keys` has the public values of columns, for
        queries that group by them. With `reuse`, a query pays only for what earlier ones did not
        measure.

        With a `ledger`, which is a file or a PostgreSQL URL, the budget outlasts the program under
        the name `dataset`. `snapshot` says which version of the data this is, and `label` names
        that version in place of a digest of its rows. `partitions` is a `dp.Partitions`, and `user`
        is the name to record in the history. With `create=False`, a missing dataset is an error and
        does not start a new budget.
        """
        if not isinstance(privacy_loss, PrivacyLoss):
            raise InvalidInputError(
                "privacy_loss must come from dp.loss_of.\nPass, for example, dp.loss_of(epsilon=1)."
            )
        if isinstance(privacy_loss, Share):
            privacy_loss = plain(privacy_loss)
        allocation = allocation_of(split_evenly_over, split_by_weights, split_geometrically)
        tracking = Tracking(ledger, dataset, snapshot, label, partitions, user, create, bool(reuse))
        if (
            isinstance(privacy_unit, DistanceUnit)
            or isinstance(domain, Domain)
            or is_vector(data)
            or _is_text(data)
        ):
            if margins:
                raise InvalidInputError("Margins are for tables.\nGive the domain a size instead.")
            if keys or reuse:
                raise InvalidInputError("keys and reuse are for tables.\nLeave them out.")
            values = to_values(data, privacy_unit, domain)
            return Context(open_values(values, privacy_loss, allocation, tracking))
        if isinstance(data, Mapping) and (domain or margins or set(map(type, data)) != {str}):
            raise InvalidInputError(
                "A dict of tables needs at least one, by name, and takes no domain or margins.\n"
                "Give types to dp.scan(path, schema=...), and keys to .with_keys(...)."
            )
        named = data if isinstance(data, Mapping) else {dataset or _TABLE: data}
        tables = {
            name: (as_private(table, domain), with_margins(_unit(privacy_unit, name), margins))
            for name, table in named.items()
        }
        for table, unit in tables.values():
            require_computable(unit, table.schema)
        listed = keys_of(keys, [table.schema for table, _ in tables.values()])
        hints = Hints(keys=listed, keys_in_python=bool(listed))
        return Context(open_curator(tables, privacy_loss, allocation, tracking), hints)

    @staticmethod
    def from_file(path: str | os.PathLike[str], *, user: str | None = None) -> "Context":
        """Open the dataset that the declaration file at `path` describes, in its ledger.

        SQL queries take their bounds and keys from the declaration. `user` is the name to record in
        the history, by default the login name.
        """
        from reticent.frontends.datasets import Dataset

        dataset = Dataset(path)
        return Context(dataset.open(user), _hints=dataset.hints)

    @property
    def ledger(self) -> Ledger:
        """The `Ledger` of this budget, which has its history and the curator's controls."""
        return Ledger._of(self._curator.account)

    @property
    def periods(self) -> list[date]:
        """The first day of each closed period that can be read. It is empty if there are none."""
        found = periods_of(self._curator.catalog)
        return [date.fromisoformat(name) for name in found.names] if found else []

    def period(self, period: date | str, window: int = 1) -> "Context":
        """A context of the same dataset that has only the rows of some periods.

        `period` is a day in the last of them, and `window` is how many there are. A release is
        charged to each of those periods, and to no other.
        """
        if (found := periods_of(self._curator.catalog)) is None:
            raise InvalidInputError(
                "This dataset has no periods.\nFilter the query, or declare partitions with every=."
            )
        last, first = (read_period(each, found.every) for each in (period, found.names[0]))
        first = min(max(first, last - positive_int(window, "window") + 1), last)
        names = (name_of(each, found.every) for each in range(first, last + 1))
        return Context(within(self._curator, names), self._hints)

    def query(
        self,
        loss: PrivacyLoss | None = None,
        *,
        epsilon: Number | None = None,
        delta: Number | None = None,
        rho: Number | None = None,
        table: str | None = None,
        share: Number | None = None,
        accuracy: Number | None = None,
        column: str | None = None,
        group_size: int | None = None,
    ) -> Query | Any:
        """Start a `Query`. Nothing is charged until it is released.

        Give the budget as `epsilon` or `rho`, with any `delta`, or as one `loss`, or as a `share`
        of the total from 0 to 1. If the total was split in advance, give none. `table` picks one of
        several tables.

        Instead you may give an `accuracy`, the largest error that you accept with 95% confidence.
        The query then takes the least budget that reaches it, in every statistic or in the one
        named `column`. For a mean, also give `group_size`, a guess at the rows in a group.

        On plain values, the query's methods are the constructors of `dp.t` and `dp.m`, without
        their `make_`.
        """
        named = Named(loss, epsilon, delta, rho, share, accuracy, column, group_size)
        budget, aim = named.read(self._curator)
        if self._curator.values is not None:
            if aim is not None:
                raise InvalidInputError("accuracy is for tables.\nGive it a share= or a budget.")
            return ChainQuery(self._curator, budget)
        catalog = self._curator.catalog
        name = next(iter(catalog)) if table is None and len(catalog) == 1 else table
        if not isinstance(name, str) or name not in catalog:
            raise InvalidInputError(
                f"The query needs to name its table.\nPass table=, one of {quoted(catalog)}."
            )
        return Query(
            self._curator, budget, private_table(name, catalog), _hints=self._hints, _aim=aim
        )

    def sql(
        self,
        text: str,
        loss: PrivacyLoss | None = None,
        *,
        epsilon: Number | None = None,
        delta: Number | None = None,
        rho: Number | None = None,
        tables: Mapping[str, object] | None = None,
        share: Number | None = None,
        accuracy: Number | None = None,
        column: str | None = None,
        group_size: int | None = None,
    ) -> Query:
        """The `Query` that the SELECT statement in `text` describes.

        `tables` is a dict of public frames, by name, that it may join. The other arguments give its
        budget or its accuracy, as in `query`.
        """
        from reticent.frontends.sql import compile_sql

        named = Named(loss, epsilon, delta, rho, share, accuracy, column, group_size)
        budget, aim = named.read(self._curator)
        if self._curator.values is not None or not isinstance(tables, Mapping | None):
            raise InvalidInputError("SQL needs a private table, and its public ones as a dict.")
        public = {name: public_table(table) for name, table in (tables or {}).items()}
        hints = replace(self._hints, public={**self._hints.public, **public})
        (first, *others), presentation = compile_sql(text, self._curator.catalog, hints)
        aggregate, wording = first.query, first.wording
        if wording.apart and was_paid_first(self._curator, wording.apart[0], aggregate):
            (aggregate, presentation), wording = wording.apart, replace(wording, apart=None)
        query = Aggregated(
            self._curator,
            budget,
            first.frame,
            aggregate,
            _others=tuple(each.query for each in others),
            _presentation=presentation,
            _hints=hints,
            _wording=wording,
            _aim=aim,
            _is_followed=True,
        )._holding(aim.column if aim else None)
        if wording.sets is not None:
            _ = query._question.joint
        return query

    def batch(
        self,
        queries: Mapping[str, Query],
        loss: PrivacyLoss | None = None,
        *,
        epsilon: Number | None = None,
        delta: Number | None = None,
        rho: Number | None = None,
        share: Number | None = None,
        weights: Mapping[str, Number] | None = None,
        accuracy: Mapping[str, Number] | None = None,
        consistent: bool = True,
        nonnegative: bool = False,
    ) -> Batch:
        """A `Batch` of queries under one budget. Its tables by listed keys agree exactly.

        `queries` is a dict of queries by name, which have no budget of their own. Give the budget
        as `epsilon` or `rho`, with any `delta`, or as one `loss`, or as a `share` of the total.

        `accuracy` gives some queries, by name, an error to reach with 95% confidence. The others
        divide the rest by their `weights`, which are 1 by default. With `consistent=False`, each
        query is measured alone. With `nonnegative`, the tables have no negative count, at the price
        of some bias.
        """
        budget = Named(loss, epsilon, delta, rho, share).read(self._curator)[0]
        claims = claims_of(queries, weights, accuracy)
        if any(claim.query._curator.account is not self._curator.account for claim in claims):
            raise InvalidInputError(
                "A batch's queries must be of its own context.\nBuild them there."
            )
        if budget is None and not (budget := self._curator.account.balance().total).unlimited:
            raise InvalidInputError(
                "A batch needs a budget of its own.\n"
                f"Pass {budget.measure}= or share=, in a context whose budget is not split."
            )
        return Batch(claims, budget, bool(consistent), bool(nonnegative))

    def remaining_privacy_loss(self) -> PrivacyLoss:
        """The budget that is left, as a `PrivacyLoss`."""
        return self.ledger.remaining

    def current_privacy_loss(self) -> PrivacyLoss:
        """The budget that has been spent, as a `PrivacyLoss`."""
        return self.ledger.spent

    def __repr__(self) -> str:
        ledger = self.ledger
        total = "" if isinstance(ledger.total, GaussianTotal) else f" of {ledger.total}"
        return f"Context({ledger.remaining} left{total}. {self._curator.protects})"


def _is_text(data: object) -> bool:
    """Several lines are a text to be split, where one is likely to be a path."""
    return isinstance(data, str) and "\n" in data


def _unit(units: object, table: str) -> PrivacyUnit:
    unit = units.get(table) if isinstance(units, Mapping) else units
    if not isinstance(unit, PrivacyUnit):
        raise InvalidInputError(
            f'The privacy unit of "{table}" must come from dp.unit_of.\n'
            "Where each person has one row, pass dp.unit_of(contributions=1)."
        )
    return unit


def enable_features(*features: str) -> None:
    """Do nothing, since no feature is locked. This lets programs written for OpenDP run."""
