"""Answering an analyst's request on one open dataset. The service runs this in its workers."""

import io
import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from reticent.core.accounting.loss import loss_of, nothing
from reticent.core.errors import BudgetExceededError, InvalidInputError
from reticent.core.plan.codec import from_json
from reticent.core.plan.tables import Aggregate
from reticent.core.plan.types import from_polars
from reticent.core.validation import validate
from reticent.core.warden import OvertakenError, ReadsRowsError, Warden, Withholding
from reticent.engines.opening import in_memory
from reticent.frontends.context.batch import Batch, naming_query
from reticent.frontends.context.context import Context
from reticent.frontends.context.declarations import unit_of
from reticent.frontends.context.query import Query
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import Service
from reticent.frontends.reuse import choosing
from reticent.postprocess.result import Release
from reticent.publishing.bundles import to_csv
from reticent.serving import wire
from reticent.serving.ceilings import require_within, rules_of
from reticent.serving.requests import BatchRequest, QueryRequest, Written

_MOST_BYTES = 50_000_000


@dataclass(frozen=True)
class Reply:
    """It is the same for whoever asks, but for `is_charged`."""

    fields: dict[str, Any]
    """JSON, besides the rows."""
    rows: bytes | None = None
    """With intervals, in the format that was asked for."""
    is_charged: bool = False
    is_lasting: bool = False
    """Whether the same request will get it again."""


class Desk:
    """Without `starting`, it reads no row for an analyst, and raises `ReadsRowsError` instead."""

    def __init__(
        self, path: str | os.PathLike[str], starting: Callable[[float], None] | None = None
    ) -> None:
        self._starting, dataset = starting, Dataset(path)
        curator = dataset.open_as_curator()
        snapshots, rules = len(curator.account.state().snapshots), rules_of(dataset, curator)
        if self._starting:
            require_within(dataset, curator, rules.ceilings)
            curator = curator if rules.ceilings.scan else in_memory(curator)
        else:
            curator = replace(curator, stamps=())
        self._dataset, self._curator, self._rules = dataset, curator, rules
        self._service, self._snapshots = dataset.declared.service or Service(), snapshots
        self._accounts: dict[str, Withholding] = {}
        _warm_up()

    def is_stale(self) -> bool:
        """Whether the curator has registered or appended data since it was opened."""
        return len(self._curator.account.state().snapshots) != self._snapshots

    def describe(self) -> dict[str, Any]:
        """The public part of the declaration, which names no file and no server."""
        curator, declared, hints = self._curator, self._dataset.declared, self._dataset.hints
        (table,), balance = curator.catalog.values(), curator.account.balance()
        said = "bounds", "keys", "labels"
        columns = [
            {"name": name, "type": str(dtype)}
            | declared.columns[name].model_dump(mode="json", include={*said}, exclude_none=True)
            for name, dtype in table.schema.items()
        ]
        total = balance.total
        return {
            "name": declared.name,
            "protects": curator.protects,
            "total": {**wire.figures_of(total, balance), "words": str(balance.stated)},
            "reuse": declared.reuse,
            "identifier": table.unit.identifier,
            "periods": table.periods and str(table.periods),
            "columns": columns,
            "public_tables": {
                name: [{"name": n, "type": str(t)} for n, t in frame.schema.items()]
                for name, frame in hints.public.items()
            },
            "default_share": self._service.default_share,
            "least_share": float(self._rules.least / (total.amount or 1)),
            "facts": wire.write_facts(curator.catalog, hints, balance, curator.protects),
        }

    def answer(self, analyst: str, request: QueryRequest | BatchRequest) -> Reply:
        shared = self._curator.account
        if analyst not in self._accounts:
            self._accounts[analyst] = Withholding(shared.database, shared.dataset, analyst)
        account = self._accounts[analyst]
        account.begin(_for_history(request))
        while True:
            warden = Warden(account, self._rules, self._starting, is_dry=request.dry_run)
            context = Context(
                replace(self._curator, account=account, warden=warden), self._dataset.hints
            )
            with suppress(OvertakenError):
                return self._answer(context, warden, request)

    def _answer(
        self, context: Context, warden: Warden, request: QueryRequest | BatchRequest
    ) -> Reply:
        asked: Query | Batch
        amounts = request.amounts()
        aims = ("accuracy", "column", "group_size") * isinstance(request, QueryRequest)
        amounts |= {name: getattr(request, name) for name in aims}
        spends = not isinstance(request, QueryRequest) or request.spend
        if spends and all(amounts.get(x) is None for x in ("epsilon", "rho", "share", "accuracy")):
            amounts["share"] = self._service.default_share
        if isinstance(request, QueryRequest):
            asked = _query(context, request, amounts)
        else:
            asked = _batch(context, request, amounts)
        options = {} if spends else {"spend": False}
        release = partial(asked.release, **options)
        if request.dry_run:
            return self._forecast(context, warden, request, asked, release, spends)
        found = release()
        is_charged = warden.account.has_paid
        if isinstance(found, Release):
            fields, rows = self._shown(found, request)
            return Reply(fields, rows, is_charged, is_lasting=spends)
        shown = {name: self._shown(each, request) for name, each in found.items()}
        tables = {n: x | ({"rows": json.loads(y)} if y else {}) for n, (x, y) in shown.items()}
        return Reply({"releases": tables}, None, is_charged, is_lasting=False)

    def _forecast(
        self,
        context: Context,
        warden: Warden,
        request: QueryRequest | BatchRequest,
        asked: Query | Batch,
        release: Callable[[], object],
        spends: bool,
    ) -> Reply:
        """The release is begun, so that whatever would refuse it is heard of now."""
        refusal, curator = None, context._curator
        try:
            release()
        except ReadsRowsError:
            pass
        except BudgetExceededError as error:
            if not spends:
                raise
            refusal = str(error)
        balance = curator.account.balance()
        if spends or isinstance(asked, Batch):
            cost, summary = asked.cost(), asked.summarize(request.alpha)
        else:
            cost = nothing(balance.total)
            summary = choosing.described(curator, asked._question.free_route(), request.alpha)
        fields = {"cost": wire.figures_of(cost, balance), "seconds": warden.seconds}
        table = {"summary": json.loads(summary.write_json()), "refusal": refusal}
        if request.format == "arrow" and isinstance(asked, Query) and spends:
            rehearsal = asked._question.rehearse()
            table["columns"] = _columns(rehearsal, rehearsal.intervals(request.alpha))
        if request.format == "release":
            table["summary"] = wire.write_frame(summary)
        return Reply(fields | table)

    def _shown(
        self, release: Release, request: QueryRequest | BatchRequest
    ) -> tuple[dict[str, Any], bytes | None]:
        balance = self._curator.account.balance()
        fields: dict[str, Any] = {
            "entry": release.entry,
            "cost": wire.figures_of(release.cost, balance),
            "guarantee": release.guarantee,
        }
        if request.format == "release":
            return fields | {"release": wire.write_release(release)}, None
        try:
            frame = release.intervals(request.alpha)
            fields |= {"notes": release.notes, "chosen": release.chosen}
        except InvalidInputError as error:
            raise InvalidInputError(
                f"{error}\nIts statistics are stored, so they are free."
            ) from None
        if frame.height > self._service.most_values or frame.estimated_size() > _MOST_BYTES:
            raise InvalidInputError(
                f"The result has {frame.height:,} rows, which is too large for the service.\n"
                "It is stored, so the same query with LIMIT and OFFSET gives it in parts for free."
            )
        fields["columns"] = _columns(release, frame)
        if request.format == "chart":
            fields["chart"] = release._repr_html_()
        return fields, _written(frame, request.format)


def _warm_up() -> None:
    """A process's first release loads code, for which no analyst's clock should run."""
    context = Context.compositor(
        pl.DataFrame({"x": [1]}), unit_of(contributions=1), loss_of(1, 1e-6)
    )
    text = "SELECT x + 1 AS y, AVG(x, 0, 1) FROM data GROUP BY y"
    context.sql(text, epsilon=1, delta=1e-6).release().intervals()


def _query(context: Context, written: Written, amounts: dict[str, Any]) -> Query:
    """What SQL says beyond its plan decides what is measured, so a plan cannot say it."""
    if written.sql is not None:
        query = context.sql(written.sql, **amounts)
    else:
        catalog, plans = context._curator.catalog, []
        for each in (written.plan, *written.more_plans):
            plans.append(from_json(each if isinstance(each, str) else json.dumps(each), *catalog))
            validate(plans[-1], catalog, None, Aggregate)
        query = replace(context.query(**amounts), _aggregate=plans[0], _others=tuple(plans[1:]))
    return query.rollup() if written.rollup else query


def _batch(context: Context, request: BatchRequest, amounts: dict[str, Any]) -> Batch:
    queries, members = {}, request.queries.items()
    for name, each in members:
        with naming_query(name):
            queries[name] = _query(context, each, {})
    return context.batch(
        queries,
        weights={name: each.weight for name, each in members if each.weight},
        accuracy={name: each.accuracy for name, each in members if each.accuracy},
        consistent=request.consistent,
        nonnegative=request.nonnegative,
        **amounts,
    )


def _for_history(request: QueryRequest | BatchRequest) -> dict[str, Any] | None:
    """Enough to ask it again, where it is in SQL."""
    if not isinstance(request, QueryRequest) or request.sql is None:
        return None
    return request.model_dump(exclude_defaults=True, exclude={"format", "alpha"})


def _columns(release: Release, with_margins: pl.DataFrame) -> list[dict[str, object]]:
    own = release.collect().columns
    return [
        {"name": name, "type": str(from_polars(dtype)), "is_margin": name not in own}
        for name, dtype in with_margins.schema.items()
    ]


def _written(frame: pl.DataFrame, format: str) -> bytes:
    if format == "arrow":
        frame.write_ipc_stream(stream := io.BytesIO(), compat_level=pl.CompatLevel.oldest())
        return stream.getvalue()
    return (to_csv(frame) if format == "csv" else frame.write_json()).encode()
