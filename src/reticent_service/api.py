"""The HTTP routes, and their description."""

import json
import time
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reticent import facade
from reticent_service import replies
from reticent_service.pages import pages
from reticent_service.refusals import Refusal, unknown_token
from reticent_service.service import MOST_BYTES, Answer, Caller, Service, log

_ARROW, _CSV = "application/vnd.apache.arrow.stream", "text/csv"
_FILES = {"arrow": _ARROW, "csv": _CSV}
_REFUSALS = {
    400: "The request or its query is refused.",
    401: "The token is missing, wrong, expired, revoked or of another dataset.",
    402: "It would pass the allowance or the total.",
    403: "The token may not do this, or its analyst is suspended.",
    404: "There is no such thing for this token.",
    409: "The dataset is frozen or cannot be used, or the answer was retracted.",
    413: "The request is too large.",
    424: "The query failed after its charge. Asking again finishes it for free.",
    429: "There are too many requests. Retry-After says how long to wait.",
    503: "The ledger cannot be reached.",
}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_LAST_ENTRY = 2**62


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


_Service = Annotated[Service, Depends(_service)]
_Token = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _caller(request: Request, _token: _Token) -> Caller:
    """`_Door` has found them. The token is named here for the description alone."""
    caller: Caller = request.scope["caller"]
    return caller


_Caller = Annotated[Caller, Depends(_caller)]


async def _of_dataset(name: str, caller: _Caller, service: _Service) -> Caller:
    if name == caller.dataset:
        return caller
    if name in service.rosters:
        raise unknown_token()
    raise Refusal(404, f'There is no such dataset.\nThis token is for "{caller.dataset}".')


_Own = Annotated[Caller, Depends(_of_dataset)]
routes = APIRouter(
    prefix="/v1/datasets",
    responses={
        "4XX": {"model": replies.Error},
        **{status: {"model": replies.Error, "description": x} for status, x in _REFUSALS.items()},
    },
)


@routes.get("", response_model=replies.Datasets)
async def list_datasets(caller: _Caller, service: _Service) -> Response:
    """The datasets that this token is for, with their public columns."""
    found = {**await service.describe(caller), "budget": caller.standing.budget_of(caller.name)}
    del found["facts"]
    return _json({"datasets": [found]})


@routes.get("/{name}", response_model=replies.Dataset)
async def describe_dataset(caller: _Own, service: _Service) -> Response:
    """All that is public of one dataset."""
    budget = caller.standing.budget_of(caller.name)
    return _json({**await service.describe(caller), "budget": budget})


@routes.get("/{name}/budget", response_model=replies.Budget)
async def show_budget(caller: _Own) -> Response:
    """Your allowance, and what is left of it."""
    return _json(caller.standing.budget_of(caller.name))


@routes.get("/{name}/history", response_model=replies.History)
async def list_history(
    caller: _Own,
    service: _Service,
    before: Annotated[int | None, Query(gt=0, le=_LAST_ENTRY, description="An entry.")] = None,
    limit: Annotated[int, Query(gt=0, le=200)] = 100,
) -> Response:
    """Your own charges, newest first."""
    found = await service.reading(caller.roster.history, caller.name, before, limit)
    return _json({"entries": _own(found)})


@routes.get("/{name}/history/{entry}", response_model=replies.Charge)
async def show_charge(caller: _Own, service: _Service, entry: int) -> Response:
    """One of your own charges."""
    number = min(max(entry, 0), _LAST_ENTRY)
    return _json(_own(await service.reading(caller.roster.entry, caller.name, number)))


@routes.get("/{name}/analysts", response_model=replies.Spending)
async def show_spending(caller: _Own) -> Response:
    """What each analyst has spent. This needs a curator's token."""
    if not caller.standing.is_curator(caller.name):
        raise Refusal(403, "Only a curator sees what others have spent.\nUse a curator's token.")
    return _json(caller.standing.spending())


@routes.post(
    "/{name}/queries",
    response_model=replies.Result | replies.Forecast,
    responses={200: {"content": {kind: {} for kind in _FILES.values()}}},
)
async def ask_query(
    caller: _Own,
    service: _Service,
    request: facade.QueryRequest,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    """Release one query, or price it. The same request again gives the same answer for free."""
    if "format" not in request.model_fields_set:
        wanted = (
            name for name, kind in _FILES.items() if accept.startswith(kind.removesuffix("stream"))
        )
        request = request.model_copy(update={"format": next(wanted, "json")})
    answer = await service.ask(caller, request)
    reply = answer.reply
    if reply.rows is None or request.format not in _FILES:
        return _answered(answer)
    said = {"Reticent-Entry": reply.fields["entry"], "Reticent-Charged": reply.is_charged}
    headers = {name: json.dumps(value) for name, value in said.items()}
    return Response(reply.rows, headers=headers, media_type=_FILES[request.format])


@routes.post("/{name}/batches", response_model=replies.Results | replies.Forecast)
async def ask_batch(caller: _Own, service: _Service, request: facade.BatchRequest) -> Response:
    """Release many queries under one budget, as tables that agree, or price them."""
    return _answered(await service.ask(caller, request))


def _own(found: Any) -> Any:
    if found is None:
        raise Refusal(404, "You have no such entry.\nFind its number in your history.")
    return found


def _answered(answer: Answer) -> Response:
    """Rows are JSON already, and may be many."""
    reply = answer.reply
    text = json.dumps({**reply.fields, "charged": reply.is_charged, "left": answer.left}).encode()
    rows = b"" if reply.rows is None else b', "rows": ' + reply.rows
    return Response(text[:-1] + rows + b"}", media_type="application/json")


def _json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(value), status, headers, "application/json")


def _refused(refusal: Refusal, scope: Scope) -> Response:
    scope["cause"], headers = refusal.cause, {}
    if refusal.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if wait := refusal.details.get("retry_after"):
        headers["Retry-After"] = str(wait)
    return _json({"error": refusal.words, **refusal.details}, refusal.status, headers)


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        words = f"{error.detail}.\nSee /openapi.json for what the service takes."
        return _json({"error": words}, error.status_code, dict(error.headers or {}))
    if isinstance(error, RequestValidationError):
        mistakes = {
            ".".join(map(str, x["loc"][1:2] or x["loc"])): x["msg"] for x in error.errors()[::-1]
        }
        listed = "; ".join(f"{name:.50}: {said}" for name, said in list(mistakes.items())[:10])
        error = Refusal(
            400, f"The request has a mistake. {listed}.\nSend JSON, as /openapi.json says."
        )
    assert isinstance(error, Refusal)
    return _refused(error, request.scope)


class _Door:
    """Before a route: the token, and then the size of the body. After it: the time, and the log."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.monotonic()

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                await self._service.evenly(start)
                extra = [(name.encode(), value.encode()) for name, value in _HEADERS.items()]
                message["headers"] = [*message["headers"], *extra]
                _log(scope, message["status"])
            await send(message)

        async def receiving() -> Message:
            return body.pop() if body else await receive()

        try:
            if scope["path"].startswith("/v1"):
                scheme, _, token = Request(scope).headers.get("Authorization", "").partition(" ")
                if scheme.lower() != "bearer":
                    raise unknown_token()
                scope["caller"] = await self._service.caller(facade.hashed(token.strip()))
            body = [await _whole_body(receive)]
        except Refusal as refusal:
            await _refused(refusal, scope)(scope, receive, sending)
        else:
            await self._app(scope, receiving, sending)


async def _whole_body(receive: Receive) -> Message:
    """A body that is too large is read a little further, so that its sender can hear why."""
    parts, size = [], 0
    while (message := await receive())["type"] == "http.request":
        parts.append(message.get("body", b"") * (size <= MOST_BYTES))
        size += len(message.get("body", b""))
        if not message.get("more_body") or size > 20 * MOST_BYTES:
            break
    if size > MOST_BYTES:
        raise Refusal(
            413, f"A request may have {MOST_BYTES:,} bytes.\nList fewer keys, or send less."
        )
    return {**message, "body": b"".join(parts), "more_body": False}


def _log(scope: Scope, status: int) -> None:
    """The route stands for the address, in which someone may have put their token."""
    caller, route = scope.get("caller"), getattr(scope.get("route"), "path", "-")
    who = f"{caller.name} on {caller.dataset}" if caller else "-"
    cause = " ".join(scope.get("cause", "").splitlines())
    log.info("%s %s %s %s", status, route, who, cause)


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="Reticent",
        version="1",
        summary="Differentially private statistics, within each analyst's allowance.",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.service = service
    app.include_router(routes)
    app.include_router(pages)

    @app.get("/healthz")
    async def check_health() -> dict[str, str]:
        """Whether the service is up. This needs no token."""
        return {"status": "ok"}

    for kind in (Refusal, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _handle)
    app.add_middleware(_Door, service=service)
    return app
