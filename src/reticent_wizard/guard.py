"""Who may reach the wizard: whoever has its address, and no other site's page."""

import secrets
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Response


def guarded(app: WSGIApplication, token: str, port: int) -> WSGIApplication:
    """The token leads every path. A cookie would also go to every other port of this machine."""
    hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    def admits(environ: WSGIEnvironment, given: str) -> bool:
        host, origin = environ.get("HTTP_HOST"), environ.get("HTTP_ORIGIN")
        only_reads = environ["REQUEST_METHOD"] in ("GET", "HEAD")
        return (
            host in hosts
            and (origin == f"http://{host}" or (origin is None and only_reads))
            and secrets.compare_digest(given.encode(), token.encode())
        )

    def guard(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        given, _, rest = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        if not admits(environ, given):
            words = "This is not the wizard's address.\nOpen the one that reticent wizard printed."
            return with_headers(Response(words, 403, mimetype="text/plain"))(environ, start)
        return app({**environ, "SCRIPT_NAME": f"/{token}", "PATH_INFO": f"/{rest}"}, start)

    return guard


def with_headers(response: Response) -> Response:
    response.headers.setdefault(
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'",
    )
    # Step 1 shows private cells, and the back button must show what is true now.
    response.headers["Cache-Control"] = "no-store"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response
