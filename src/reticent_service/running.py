"""Listening, and stopping without losing an answer."""

import asyncio
import ipaddress
import logging
import os
import signal
import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from reticent_cli.terminal import emit, say

from reticent.facade import InvalidInputError
from reticent_service.api import create_app
from reticent_service.mysql import Port
from reticent_service.service import Service, log


@dataclass(frozen=True)
class Listening:
    host: str
    port: int
    sql_port: int | None
    cert: Path | None
    key: Path | None
    behind_proxy: bool


def serve(
    paths: Sequence[Path], at: Listening, workers: int, greet: Callable[[str, int | None], None]
) -> None:
    """`greet` is given the address and the SQL port, once both are open."""
    tls = _tls(at)
    # A reading takes one core, as its wait does afterwards.
    for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = "1"
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # What other libraries would log may quote a request, and so a token.
    logging.getLogger().addHandler(logging.NullHandler())
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    with ExitStack() as stack:
        ports = [at.port] if at.sql_port is None else [at.port, at.sql_port]
        http, *sql = (stack.enter_context(_listen(at, port, tls)) for port in ports)
        try:
            service = stack.enter_context(closing(Service(paths, workers)))
            host = f"[{at.host}]" if ":" in at.host else at.host
            address = f"http{'s' * bool(tls)}://{host}:{http.getsockname()[1]}"
            greet(address, sql[0].getsockname()[1] if sql else None)
            asyncio.run(_run(service, http, sql, tls))
        except KeyboardInterrupt:
            pass


def announce(address: str, sql_port: int | None) -> None:
    say("The service is at this address. Press Ctrl-C to stop it.")
    emit(f"{address}\n" + f"SQL port {sql_port}\n" * (sql_port is not None))


async def _run(
    service: Service, http: socket.socket, sql: Sequence[socket.socket], tls: ssl.SSLContext | None
) -> None:
    config = uvicorn.Config(
        create_app(service),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
    )
    config.load()
    config.ssl = tls
    server = uvicorn.Server(config)
    # uvicorn takes the signals while it runs, and raises them again once its requests are done.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), server.handle_exit)
    ports = (Port(service, tls).serve(each, lambda: server.should_exit) for each in sql)
    await asyncio.gather(server.serve([http]), *ports)
    await service.drain()


def _tls(at: Listening) -> ssl.SSLContext | None:
    if (at.cert is None) != (at.key is None):
        raise InvalidInputError("TLS needs a certificate and its key.\nPass --cert and --key.")
    if at.cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(at.cert, at.key, password=lambda: "")
    except OSError as error:
        raise InvalidInputError(
            f"{at.cert} and {at.key} cannot be used: {error.strerror}.\n"
            "Pass a certificate and its key as PEM files, with no passphrase."
        ) from None
    return context


def _listen(at: Listening, port: int, tls: ssl.SSLContext | None) -> socket.socket:
    try:
        is_local = at.host == "localhost" or ipaddress.ip_address(at.host).is_loopback
    except ValueError:
        is_local = False
    if not (is_local or tls or at.behind_proxy):
        raise InvalidInputError(
            f"Tokens would reach {at.host} unencrypted.\n"
            "Pass --cert and --key, or --behind-proxy if a proxy in front of it provides TLS."
        )
    family = socket.AF_INET6 if ":" in at.host else socket.AF_INET
    try:
        listener = socket.create_server((at.host, port), family=family, backlog=1024)
    except OSError as error:
        raise InvalidInputError(
            f"Port {port} of {at.host} cannot be used: {error.strerror}.\nChoose another."
        ) from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
