"""The examples in the manual run, and its reference names everything public."""

import inspect
import re
import runpy
import subprocess
import sys
import time
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from manual import BLOCK, follow

import reticent as dp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RECIPES = ROOT / "docs" / "recipes"
DAILY = RECIPES / "daily-pipeline.md"
LONG = {"differencing.md", "periods.md", "preview.md", "service.md", "synthetic.md"}
LONG |= {"choosing.md", "staff-survey.md"}


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


EXAMPLES = [
    pytest.param(page, marks=[pytest.mark.slow] * (page.name in LONG))
    for page in PAGES
    if "python" in dict(BLOCK.findall(page.read_text(encoding="utf-8"))) and page != DAILY
]


@pytest.mark.parametrize("page", EXAMPLES, ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = follow(page, shell=page.parent == RECIPES)
    assert "dp" in names or "Session" in names


@pytest.mark.slow
def test_the_daily_pipeline_runs_and_survives_a_kill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arrive = follow(DAILY, shell=True)["arrive"]
    ledger = dp.Ledger("views.db", "views")
    before = ledger.history().filter(action="charge").height
    for day in range(9, 14):
        arrive(date(2024, 3, day))
    job = "import reticent as dp; dp.append('views.toml'); dp.publish('daily.toml', 'site')"
    with subprocess.Popen([sys.executable, "-c", job]) as running:
        while running.poll() is None and not Path("site/2024-03-10").exists():
            time.sleep(0.01)
        running.kill()
    exec(job)
    assert ledger.history().filter(action="charge").height == before + 2 * 5
    assert pl.read_csv("site/views.csv")["period"].n_unique() == 13


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_everything_public():
    words = {word for page in PAGES for word in re.findall(r"\w+", page.read_text())}
    words |= {word.replace("make_", "then_") for word in words}
    public = {*dp.__all__, *dp.polars.__all__, *dp.testing.__all__, *dp.examples.__all__}
    public |= {*dp.mbi.__all__, *(n for n in vars(dp.mbi.ContingencyTable) if n[0] != "_")}
    steps = [*dp.t.__all__, *dp.m.__all__, *dp.c.__all__]
    public |= {name for name in steps if re.sub("^(make|then)_", "", name) not in words}
    classes = [getattr(dp, name) for name in dp.__all__ if inspect.isclass(getattr(dp, name))]
    for kind in (*classes, type(pl.col.x.dp)):
        public |= {name for name in vars(kind) if not name.startswith("_")}
    assert public - words == set()


@pytest.mark.filterwarnings("ignore:.*`cut` is deprecated")
@pytest.mark.parametrize("read", [dp.scan, lambda path: pl.scan_csv(path, ignore_errors=True)])
def test_the_labour_force_example(shared_data, read, capsys):
    example = runpy.run_path(str(ROOT / "examples" / "labour_force.py"))
    data = read(shared_data / "lfs_france_50k.csv.gz")
    example["publish"](data)
    assert "Left: epsilon=0, delta=8e-08" in capsys.readouterr().out

    exact = dp.Context.compositor(data, dp.unit_of(contributions=36), dp.testing.unlimited())
    mean = exact.query().filter(example["WORKING"]).select(example["HOURS"].dp.mean((0, 80)))
    assert mean.release().collect().item() == pytest.approx(37.638, abs=5e-4)
