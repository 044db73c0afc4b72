"""The examples in the manual run, and its reference names everything public."""

import inspect
import re
import runpy
from pathlib import Path

import polars as pl
import pytest

import reticent as dp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LONG = dict.fromkeys(
    ("differencing.md", "periods.md", "preview.md", "service.md", "synthetic.md"), pytest.mark.slow
)
EXAMPLES = [
    pytest.param(page, id=page.name, marks=LONG.get(page.name, ()))
    for page in PAGES
    if BLOCK.search(page.read_text())
]


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in BLOCK.findall(page.read_text()):
        exec(compile(block, page.name, "exec"), names)
    assert "dp" in names or "Session" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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
