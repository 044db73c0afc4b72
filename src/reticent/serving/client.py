"""A context whose rows and budget are with a service. Its queries are built here, and run there."""

import json
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from http.client import HTTPException
from typing import Any, NoReturn
from urllib.parse import quote, urlsplit

import polars as pl

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import (
    BudgetExceededError,
    InvalidInputError,
    LedgerError,
    ReticentError,
    quoted,
)
from reticent.core.exact import Number, positive_int
from reticent.core.ledger.state import loss_from_json, loss_to_json
from reticent.core.plan.codec import to_json
from reticent.core.plan.declaration import Catalog
from reticent.engines.opening import open_curator
from reticent.engines.polars.public import evaluate
from reticent.frontends.context.batch import Batch, claims_of
from reticent.frontends.context.budgets import Named
from reticent.frontends.context.context import Context
from reticent.frontends.context.query import Query
from reticent.frontends.frame import Hints
from reticent.frontends.reuse.routes import Aim
from reticent.io.source import Source
from reticent.postprocess.result import Release
from reticent.postprocess.tails import read_alpha
from reticent.serving import wire
from reticent.serving.made_up import made_up_rows

_PATIENCE, _TIMEOUT = 30, 900
_ERRORS: dict[int, type[ReticentError]] = {
    400: InvalidInputError,
    404: InvalidInputError,
    413: InvalidInputError,
    409: LedgerError,
}
_MADE_UP = "These rows are made up, and say nothing of the real ones."


def context_at(url: str, token: str, dataset: str | None) -> "RemoteContext":
    if not isinstance(url, str) or urlsplit(url).scheme not in ("http", "https"):
        raise InvalidInputError('connect needs an address.\nPass, say, "http://127.0.0.1:8400".')
    if not isinstance(token, str) or not (token.strip().isascii() and token.strip().isprintable()):
        raise InvalidInputError("connect needs a token.\nPass the one that the curator gave you.")
    service = _Service(f"{url.rstrip('/')}/v1/datasets", token.strip())
    names = [each["name"] for each in service.call("")["datasets"]]
    if (name := names[0] if dataset is None and len(names) == 1 else dataset) not in names:
        raise InvalidInputError(f"This token is for {quoted(names)}.\nPass that as dataset=.")
    return RemoteContext(replace(service, url=f"{service.url}/{quote(str(name), safe='')}"))


@dataclass(frozen=True, repr=False)
class _Service:
    url: str
    token: str

    def call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """A repeat is never charged again, so a busy service or a lost reply is tried again."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"}
        )
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        end, pause = time.monotonic() + _PATIENCE * (body is not None), 0.1
        while True:
            try:
                with urllib.request.urlopen(request, timeout=_TIMEOUT) as response:
                    return json.load(response)
            except urllib.error.HTTPError as error:
                with error:
                    failure, passes = _refusal(error), error.code in (429, 502, 503)
            except (OSError, HTTPException, ValueError) as error:
                cause = getattr(error, "reason", error)
                passes, failure = (
                    True,
                    LedgerError(
                        f"The service did not answer: {cause}.\nCheck its address, and ask again. "
                        "What was paid for is not charged twice."
                    ),
                )
            if not passes or time.monotonic() > end:
                raise failure
            time.sleep(pause := min(2 * pause, 2))


def _refusal(error: urllib.error.HTTPError) -> ReticentError:
    try:
        said = json.load(error)
        words = said["error"]
    except (KeyError, TypeError, ValueError):
        return LedgerError(f"The address answered with status {error.code}.\nCheck it.")
    if error.code == 402:
        losses = (said.get(name) for name in ("needed", "remaining"))
        return BudgetExceededError(words, *(x and loss_from_json(x) for x in losses))
    return _ERRORS.get(error.code, ReticentError)(words)


class _Elsewhere:
    """The warden of a context that has no rows, where any release would be of an empty table."""

    def watching(self) -> NoReturn:
        raise InvalidInputError(
            "The service answers queries and batches alone.\nAsk the curator for this release."
        )


class RemoteContext(Context):
    """A context whose rows and budget are with a service. Get one from `dp.connect`.

    Releases are charged to your allowance. When the service is busy or a reply is lost, a query
    is tried again for 30 seconds, and is never charged twice. `fresh=True`, the ledger, synthetic
    tables and running totals are for the curator alone.
    """

    def __init__(self, _service: _Service) -> None:
        self._service = _service
        catalog, hints, self._total, protects = wire.read_facts(_service.call("")["facts"])
        super().__init__(replace(self._opened(catalog, hints, 0, 0), protects=protects), hints)
        self._curator = replace(self._curator, catalog=catalog, warden=_Elsewhere())  # type: ignore[arg-type]

    def _opened(self, catalog: Catalog, hints: Hints, rows: int, seed: int) -> Curator:
        ((name, table),) = catalog.items()
        source = Source(made_up_rows(table, hints, rows, seed).lazy())
        return open_curator({name: (source, replace(table.unit, per=None))}, self._total)

    def query(self, *args: Any, **named: Any) -> Query:
        """Start a query, as `Context.query` does. The default budget is set by the curator."""
        return replace(super().query(*args, **named), _asking=partial(_Asked, self, None, ()))

    def sql(self, text: str, *args: Any, **named: Any) -> Query:
        """Make a query from SQL, as `Context.sql` does. It may join only `public_tables`."""
        if named.get("tables"):
            raise InvalidInputError(
                "The service joins only the curator's public tables.\nLeave out tables=, and "
                f"name one of those: {quoted(self._hints.public)}."
            )
        query = super().sql(text, *args, **named)
        return replace(query, _asking=partial(_Asked, self, text, (query._written, *query._others)))

    def batch(
        self,
        queries: Mapping[str, Query],
        loss: PrivacyLoss | None = None,
        *,
        weights: Mapping[str, Number] | None = None,
        accuracy: Mapping[str, Number] | None = None,
        consistent: bool = True,
        nonnegative: bool = False,
        **budget: Any,
    ) -> Batch:
        """Put several queries under one budget, as `Context.batch` does."""
        spending = _spending(Named(loss, **budget).read(self._curator)[0], None)
        members = {}
        asked: dict[str, Any] = {}
        for claim in claims_of(queries, weights, accuracy):
            name, aims = claim.asked.name, claim.asked
            if claim.query._curator.account is not self._curator.account:
                raise InvalidInputError(
                    "A batch's queries must be of its own context.\nBuild them there."
                )
            asked[name] = claim.query._answering
            weight = aims.weight and float(aims.weight)
            members[name] = asked[name].written | {"weight": weight, "accuracy": aims.accuracy}
        options = {"consistent": bool(consistent), "nonnegative": bool(nonnegative)}
        return _RemoteBatch(self, {"queries": members, **spending, **options}, asked)

    def remaining_privacy_loss(self) -> PrivacyLoss:
        """What is left of your allowance, or of the dataset's budget if that is less."""
        return self._loss(self._service.call("/budget")["left"])

    def current_privacy_loss(self) -> PrivacyLoss:
        """What you have spent."""
        return self._loss(self._service.call("/budget")["spent"])

    def history(self) -> pl.DataFrame:
        """Your own charges, oldest first."""
        found = self._service.call("/history")["entries"]
        while found and (
            more := self._service.call(f"/history?before={found[-1]['entry']}")["entries"]
        ):
            found += more
        rows = [
            (
                x["entry"],
                datetime.fromisoformat(x["time"]),
                x["query"],
                x["cost"]["words"],
                x["status"],
            )
            for x in reversed(found)
        ]
        schema: dict[str, Any] = {"entry": pl.Int64, "time": pl.Datetime("us", "UTC")}
        texts = dict.fromkeys(("detail", "cost", "status"), pl.String)
        return pl.DataFrame(rows, {**schema, **texts}, orient="row")

    @property
    def public_tables(self) -> dict[str, pl.DataFrame]:
        """The curator's public tables, which are the only ones that a query may join."""
        return {name: evaluate(each.table) for name, each in self._hints.public.items()}

    def made_up_rows(self, rows: int = 1000, seed: int = 0) -> pl.DataFrame:
        """Rows that follow the declaration's types, bounds and keys, and nothing else."""
        (table,) = self._curator.catalog.values()
        return made_up_rows(table, self._hints, positive_int(rows, "rows"), seed)

    def practice(self, rows: int = 1000, seed: int = 0) -> Context:
        """A context on made-up rows, with a budget of its own. The same queries run on it."""
        curator = self._opened(self._curator.catalog, self._hints, positive_int(rows, "rows"), seed)
        return Context(replace(curator, protects=_MADE_UP), self._hints)

    @property
    def ledger(self) -> NoReturn:
        """Refused, because the ledger is the curator's. `history()` has your own charges."""
        raise InvalidInputError("The ledger is the curator's.\nCall .history() for your own part.")

    def period(self, period: date | str, window: int = 1) -> NoReturn:
        """Refused. To read only some periods, filter on the date."""
        raise InvalidInputError(
            "The service finds a query's periods by itself.\nFilter on the column of dates."
        )

    def __repr__(self) -> str:
        return f"Context({self.remaining_privacy_loss()} left to you. {self._curator.protects})"

    def _loss(self, figures: dict[str, Any]) -> PrivacyLoss:
        return wire.loss_of_figures(figures, self._curator.account.balance())


def _spending(budget: PrivacyLoss | None, aim: Aim | None) -> dict[str, Any]:
    if aim is not None:
        return {**vars(aim), "delta": None if aim.delta is None else str(aim.delta)}
    if budget is None:
        return {}
    measure, amount, delta = loss_to_json(budget)
    return {measure: amount, "delta": delta}


class _Remote:
    """The price and the error of a request, as the service gives them."""

    _context: RemoteContext
    _path: str
    _request: dict[str, Any]

    def summarize(self, alpha: float | None = None) -> pl.DataFrame:
        level: dict[str, Any] = {} if alpha is None else {"alpha": read_alpha(alpha)}
        summary = wire.read_frame(self._call(dry_run=True, **level)["summary"])
        return summary if level else summary.drop("accuracy")

    def cost(self) -> PrivacyLoss:
        return self._context._loss(self._call(dry_run=True)["cost"])

    def _call(self, fresh: bool = False, **options: object) -> Any:
        if fresh:
            raise InvalidInputError(
                "An analyst cannot replace an answer that others get.\n"
                "Leave out fresh=True. For less error, ask with a larger budget."
            )
        return self._context._service.call(
            self._path, self._request | options | {"format": "release"}
        )


class _Asked(_Remote):
    _path = "/queries"

    def __init__(
        self, context: RemoteContext, sql: str | None, compiled: tuple[object, ...], query: Query
    ) -> None:
        """It goes as SQL unless a later step has changed what is measured."""
        self._context, self._query, plans = context, query, (query._written, *query._others)
        _ = query._question
        self.written: dict[str, Any] = {"sql": sql, "rollup": query._rolled}
        if list(map(id, plans)) != list(map(id, compiled)):
            if query._wording.sets is not None:
                raise InvalidInputError("The keys of grouping sets go in SQL.\nAdd USING KEYS.")
            first, *others = (to_json(each, rows=True) for each in (query._statistics, *plans[1:]))
            self.written |= {"sql": None, "plan": first, "more_plans": others}
        self._request = self.written | _spending(query._budget, query._aim)

    def release(self, fresh: bool, spend: bool) -> Release:
        return self.read(self._call(fresh, spend=bool(spend)))

    def read(self, fields: dict[str, Any]) -> Release:
        """A quotient that was paid for as two statistics is still given as those."""
        curator, question = self._context._curator, self._query._question
        facts = curator.catalog, curator.account.balance(), curator.protects
        release, apart = wire.read_release(fields["release"], *facts), self._query._wording.apart
        names = release._shown.answer.estimates.keys()
        is_apart = apart and names == {each.name for each in apart[0].statistics}
        presentation = apart[1] if apart and is_apart else question.presentation
        return release._with(replace(release._shown, presentation=presentation))


class _RemoteBatch(_Remote, Batch):
    _path = "/batches"

    def __init__(
        self, context: RemoteContext, request: dict[str, Any], asked: Mapping[str, _Asked]
    ) -> None:
        self._context, self._request, self._asked = context, request, asked

    def release(self, *, fresh: bool = False) -> dict[str, Release]:
        found = self._call(fresh)["releases"]
        return {name: each.read(found[name]) for name, each in self._asked.items()}

    def __repr__(self) -> str:
        return f"Batch({quoted(self._asked)})"
