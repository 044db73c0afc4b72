"""Pages and plots: text stays text, bytes stay the same, and everything fits."""

import os
import re
import shutil
from dataclasses import replace
from io import BytesIO

import matplotlib
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from reticent.charts.drawing import plot
from reticent.charts.figures import Battery, Difference, Figure, Measure
from reticent.charts.pages import fragment, report

ODD = "\"'><script>document.title='ran'</script><img src=x.png>$\\x{$\x00\x1b\u202e"


def figure(labels, radius=40.0):
    values = [1e6 + 50 * index for index in range(len(labels))]
    frame = pl.DataFrame({"k": labels, ODD: values}, {"k": pl.String, ODD: pl.Float64})
    frame = frame.with_columns(
        (pl.col(ODD) - radius).alias(f"{ODD}_low"),
        (pl.col(ODD) + radius).alias(f"{ODD}_high"),
        ratio=pl.col(ODD) / 7,
        biased_upward=True,
    )
    measures = (Measure(ODD, "mean"), Measure("ratio", "other"))
    differences = (Difference(ODD, ODD, "b", 1, -1, 3),)
    return Figure(ODD, frame, ("k",), measures, note=ODD, differences=differences)


AWKWARD = figure([ODD, "日本語", "فريق", "W" * 500, "", None])


def batteries():
    """One of means and one of histograms, with odd text wherever a user's can stand."""
    means = replace(AWKWARD, frame=AWKWARD.frame.drop("biased_upward"), remarks=(ODD,))
    answers = pl.DataFrame({"a": [ODD, *"123456789", None], "n": 1e5, "n_low": 9e4, "n_high": 11e4})
    cells = pl.DataFrame({ODD: [ODD, "W" * 500]}).join(answers, how="cross")
    counts = Figure(ODD, cells, (ODD, "a"), (Measure("n", "count"),), agrees=True, missing=ODD)
    words = {"q": [ODD, "W" * 500], "g": [ODD, "b"]}
    return [Battery(lambda _: ODD, words, [each] * 4) for each in (means, counts)]


def page():
    figures = [AWKWARD, figure([]), figure(["exact"], radius=0), *batteries()]
    return report(ODD, ODD, figures, [ODD], [(ODD, "f" * 64)])


def test_text_stays_text():
    for html in (page(), fragment(AWKWARD, ODD)):
        assert not re.search("<script|<img|[\x00\x1b\u202e]", html)
        assert "&lt;script&gt;" in html
        assert "日本語" in html


def test_a_report_does_not_vary_even_with_matplotlib_settings():
    first = page()
    with matplotlib.rc_context(
        {"lines.marker": "o", "savefig.bbox": "tight", "path.sketch": (1, 100, 2)}
    ):
        assert page() == first


def test_a_plot_and_a_page_put_a_bar_in_the_same_place():
    frame = pl.DataFrame({"n": [70], "n_low": [60], "n_high": [80]})
    shown = Figure("", frame, (), (Measure("n", "count"),))
    (plane,) = plot(shown).axes
    assert plane.get_xlim() == (0, 100)
    assert list(plane.lines[1].get_xdata()) == pytest.approx([60, 80])
    assert '<line x1="60.00%" x2="80.00%" y1="50%"' in fragment(shown, "")


def test_a_fragment_styles_only_itself():
    style = re.search("<style>(.*)</style>", fragment(AWKWARD, ""), re.DOTALL)[1]
    rules = [rule for rule in re.findall(r"([^{}]+)\{", style) if "@container" not in rule]
    assert all(part.strip().startswith(".reticent-figure") for part in ",".join(rules).split(","))


@pytest.mark.parametrize(
    ("shown", "panels"), [(AWKWARD, 2), (figure([]), 0), (figure(["exact"], radius=0), 2)]
)
def test_a_plot_draws_without_warnings(shown, panels):
    drawn = plot(shown)
    drawn.savefig(BytesIO(), format="png", dpi=40)
    assert len(drawn.axes) == panels


@pytest.mark.thorough
def test_in_a_browser(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)("Chromium is not on PATH.")
    path = tmp_path / "report.html"
    path.write_text(page(), encoding="utf-8")
    requests, complaints = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        tab = browser.new_page(offline=True)
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(path.as_uri())
        for width in (1200, 390):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            for drawing in ".rt-marks", ".rt-ranges .rt-marks", ".rt-stack":
                assert tab.locator(drawing).first.bounding_box()["width"] > 100
        assert tab.evaluate("document.scripts.length") == 0
        assert "<script>" in tab.title()
        browser.close()
    assert requests == [path.as_uri()]
    assert complaints == []
