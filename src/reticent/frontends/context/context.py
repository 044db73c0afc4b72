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
    """Answers queries about one table until its budget is spent. Make one with `compositor`."""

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
        """Open `data` under a total budget, which may be split over its releases in advance.

        `data` may be a dict of tables, with one unit for all or a dict of units. With a
        `ledger`, the budget lasts, under the name `dataset`. `keys` are the public values of
        columns, and with `reuse` a query pays only for what earlier ones did not measure.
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
        """Open the dataset of a declaration, in its ledger. SQL takes its bounds and keys."""
        from reticent.frontends.datasets import Dataset

        dataset = Dataset(path)
        return Context(dataset.open(user), _hints=dataset.hints)

    @property
    def ledger(self) -> Ledger:
        """The budget's history, and what a curator can do with it."""
        return Ledger._of(self._curator.account)

    @property
    def periods(self) -> list[date]:
        """The first day of each closed period that it can read."""
        found = periods_of(self._curator.catalog)
        return [date.fromisoformat(name) for name in found.names] if found else []

    def period(self, period: date | str, window: int = 1) -> "Context":
        """The same dataset with only the rows of one period, or of the `window` that ends with it.

        A release is charged to each of those periods, and to no other.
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
        """Start a query with its own budget, or with the next share of a split one.

        In place of a budget it may name a `share` of the total, or an `accuracy` to reach with 95%
        confidence, in every statistic or in one `column`. A mean's needs a `group_size`.

        On plain values its methods are the steps of `dp.t` and `dp.m`.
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
        """The query that one SELECT describes. `tables` are public frames that it may join."""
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
        """Many queries under one budget. Those that are tables by listed keys agree exactly.

        By name, a query may have a weight, which is 1 by default, or an `accuracy` to reach with
        95% confidence. With `nonnegative`, the tables have no negative count, at some bias.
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
        """What is left of the budget."""
        return self.ledger.remaining

    def current_privacy_loss(self) -> PrivacyLoss:
        """What has been spent."""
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
    """Does nothing: every feature is on. It lets programs written for OpenDP run."""
