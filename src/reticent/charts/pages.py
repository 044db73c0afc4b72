"""Figures as HTML: a fragment for a notebook, and a report that stands alone."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from reticent.charts import svg
from reticent.charts.batteries import BatteryLayout, battery_layout
from reticent.charts.figures import Battery, Figure, ModelCard
from reticent.charts.layout import Layout, layout
from reticent.charts.series import Series, series_layout
from reticent.charts.text import visible
from reticent.charts.verdicts import MOST_IN_REPORT

_MOST_IN_FRAGMENT = 60
_MOST_WITHOUT_CONTENTS = 4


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
    figures: Sequence[Figure | Battery],
    guarantee: Sequence[str],
    facts: Sequence[tuple[str, str]],
) -> str:
    """One page that runs no script and fetches nothing. The same input gives the same bytes."""
    sections = [section for each in figures for section in _sections(each)]
    charts = sum(len(each.charts) if isinstance(each, BatteryLayout) else 1 for each in sections)
    batteries = any(isinstance(each, BatteryLayout) and len(each.charts) > 1 for each in sections)
    members = [
        x for each in figures for x in (each.figures if isinstance(each, Battery) else [each])
    ]
    return _render(
        "report.html",
        introduction=_paragraphs(introduction, "\n\n"),
        sections=sections,
        has_contents=batteries or charts > _MOST_WITHOUT_CONTENTS,
        agrees=any(figure.agrees for figure in members),
        is_sample=any(figure.sample is not None for figure in members),
        **_page(title, guarantee, facts, "figure.css", "battery.css", "report.css"),
    )


def _sections(shown: Figure | Battery) -> list[Layout | BatteryLayout]:
    if isinstance(shown, Figure):
        return [layout(shown, MOST_IN_REPORT)]
    if compact := battery_layout(shown):
        return [compact]
    return [layout(figure, MOST_IN_REPORT) for figure in shown.figures]


def series_report(
    title: str,
    introduction: str,
    charts: Sequence[Series],
    guarantee: Sequence[str],
    facts: Sequence[tuple[str, str]],
    every: str,
    newest: str,
) -> str:
    """The periods of a plan, as a page of the same kind. `newest` is the last one's folder."""
    return _render(
        "series.html",
        introduction=_paragraphs(introduction, "\n\n"),
        sections=list(map(series_layout, charts)),
        every=every,
        newest=newest,
        **_page(title, guarantee, facts, "report.css", "series.css"),
    )


def synthetic_page(
    title: str, model: ModelCard, guarantee: Sequence[str], facts: Sequence[tuple[str, str]]
) -> str:
    """What synthetic rows can be trusted for, as a page of the same kind."""
    page = _page(title, guarantee, facts, "report.css", "synthetic.css")
    return _render("synthetic.html", model=model, **page)


def _page(
    title: str, guarantee: Sequence[str], facts: Sequence[tuple[str, str]], *stylesheets: str
) -> dict[str, object]:
    """The values that the template of every page takes."""
    style = "".join(map(_render, stylesheets))
    return {
        "title": visible(title),
        "guarantee": [visible(paragraph) for paragraph in guarantee],
        "facts": [(visible(name), visible(value)) for name, value in facts],
        "style": style,
        "style_hash": base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    }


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
    environment.globals["svg"] = svg
    return environment
