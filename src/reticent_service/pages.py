"""The pages for analysts and curators. They are plain files, which learn all from the API."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response

_OWN, _WIZARD = (files(package) / "static" for package in ("reticent_service", "reticent_wizard"))
_FILES = {
    "service.js": (_OWN, "text/javascript"),
    "views.js": (_OWN, "text/javascript"),
    "service.css": (_OWN, "text/css"),
    "wizard.css": (_WIZARD, "text/css"),
    "icon.svg": (_WIZARD, "image/svg+xml"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}

pages = APIRouter(include_in_schema=False)


@pages.get("/")
@pages.get("/curator")
def show_page() -> Response:
    return Response((_OWN / "index.html").read_bytes(), headers=_HEADERS, media_type="text/html")


@pages.get("/static/{name}")
def show_file(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    folder, kind = _FILES[name]
    return Response((folder / name).read_bytes(), headers=_HEADERS, media_type=kind)
