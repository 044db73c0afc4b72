"""The examples in the manual run, and everything public has a docstring and a reference entry."""

import inspect
import pkgutil
import re
import runpy
import subprocess
import sys
import time
from datetime import date
from functools import cached_property
from pathlib import Path
from types import GenericAlias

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


def public_names(module=dp):
    """Each name in `__all__`, and in that of each module among them, with its full path."""
    for name in module.__all__:
        value = getattr(module, name)
        yield f"{module.__name__}.{name}", value
        if inspect.ismodule(value):
            yield from public_names(value)


def entries():
    """What the API reference renders. An entry for a module or a class includes its members."""
    text = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs/api").glob("*.md"))
    return re.findall(r"^::: (\S+)$", text, re.MULTILINE)


def own_docstring(value):
    """Not one that is inherited, nor the signature that a dataclass is given for want of one."""
    text = vars(value).get("__doc__") if inspect.isclass(value) else value.__doc__
    made_up = inspect.isclass(value) and (text or "").startswith(f"{value.__name__}(")
    return "" if made_up else (text or "").strip()


def undocumented_members(kind):
    """A field or a constant cannot hold a docstring, so its class's docstring must name it."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("reticent")]
    words = set(re.findall(r"\w+", " ".join(map(own_docstring, ours))))
    members = {}
    for base in reversed(ours):
        members |= dict.fromkeys(inspect.get_annotations(base)) | vars(base)
    for name, member in members.items():
        if name.startswith("_") or re.fullmatch(r"set_\w+_request", name):  # scikit-learn's own
            continue
        if inspect.isclass(member):
            yield from (f"{name}.{inner}" for inner in undocumented_members(member))
        if callable(member) or isinstance(member, property | cached_property | classmethod):
            if not own_docstring(member):
                yield name
        elif name not in words:
            yield name


def test_the_api_reference_has_an_entry_for_every_public_name():
    listed = entries()
    assert len(listed) == len(set(listed))
    assert "reticent" not in listed
    missing = [
        path
        for path, value in public_names()
        if not inspect.ismodule(value) and not {path, path.rpartition(".")[0]} & {*listed}
    ]
    assert not missing, " ".join(missing)


def test_every_public_name_and_member_has_a_docstring_of_its_own():
    """The reference also has classes that are returned but not exported."""
    public = dict(public_names()) | {path: pkgutil.resolve_name(path) for path in entries()}
    assert type(pl.col.x.dp) in public.values()
    missing = []
    for path, value in public.items():
        if isinstance(value, GenericAlias):  # An alias of a type can hold no docstring.
            continue
        missing += [path] * (not own_docstring(value))
        if inspect.isclass(value):
            missing += [f"{path}.{name}" for name in undocumented_members(value)]
    assert not missing, " ".join(missing)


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
