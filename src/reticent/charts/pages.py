"""Figures as HTML: a fragment for a notebook, and a report that stands alone."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from reticent.charts.figures import Figure, ModelCard
from reticent.charts.layout import layout
from reticent.charts.marks import strips
from reticent.charts.text import visible

_MOST_IN_FRAGMENT = 60
_MOST_IN_REPORT = 300


def fragment(figure: Figure, footer: str) -> str:
    """HTML for a notebook. Every style in it applies only inside its own element."""
    return _render(
        "fragment.html",
        figure=layout(figure, _MOST_IN_FRAGMENT),
        footer=_paragraphs(footer, "\n"),
        style=_render("figure.css"),
    )


def report(
    title: str,
    introduction: str,
    figures: Sequence[Figure],
    guarantee: Sequence[str],
    facts: Sequence[tuple[str, str]],
) -> str:
    """One page that runs no script and fetches nothing. The same input gives the same bytes."""
    style = _render("figure.css") + _render("report.css")
    return _render(
        "report.html",
        title=visible(title),
        introduction=_paragraphs(introduction, "\n\n"),
        figures=[layout(figure, _MOST_IN_REPORT) for figure in figures],
        guarantee=[visible(paragraph) for paragraph in guarantee],
        facts=[(visible(name), visible(value)) for name, value in facts],
        **_styled(style),
    )


def synthetic_page(
    title: str, model: ModelCard, guarantee: Sequence[str], facts: Sequence[tuple[str, str]]
) -> str:
    """What synthetic rows can be trusted for, as a page of the same kind."""
    return _render(
        "synthetic.html",
        title=visible(title),
        model=model,
        guarantee=[visible(paragraph) for paragraph in guarantee],
        facts=[(visible(name), visible(value)) for name, value in facts],
        **_styled(_render("report.css") + _render("synthetic.css")),
    )


def _styled(style: str) -> dict[str, str]:
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return {"style": style, "style_hash": digest}


def _paragraphs(text: str, separator: str) -> list[str]:
    return [visible(part) for part in text.split(separator) if part.strip()]


def _render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("reticent.charts"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["strips"] = strips
    return environment
