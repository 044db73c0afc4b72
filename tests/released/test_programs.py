"""A program that was written for a release works with today's code."""

import re

import pytest
from released import breaks
from released.versions import TODAY

pytestmark = pytest.mark.slow
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def manual(version):
    pages = [version.tree / "README.md", *sorted(version.tree.glob("docs/**/*.md"))]
    return {page.name: page.read_text(encoding="utf-8") for page in pages}


def documented(text):
    """The names that start a span of code, or follow a dot."""
    return set(re.findall(r"(?:[ (]`|\.)([A-Za-z]\w*)", text))


def test_the_library_offers_all_that_it_did(released, tmp_path):
    old, new = (each.report("library_surface", cwd=tmp_path) for each in (released, TODAY))
    found = breaks.in_library(old, new, documented("".join(manual(released).values())))
    assert not found, "\n".join(found)


def test_the_command_and_the_wizard_offer_all_that_they_did(released, tmp_path):
    old, new = (each.report("shell_surface", cwd=tmp_path) for each in (released, TODAY))
    assert "--epsilon" in old["commands"]["reticent query"]["flags"]
    assert "GET /" in old["routes"]
    found = breaks.in_shells(old, new)
    assert not found, "\n".join(found)


def test_the_examples_of_its_manual_run(released, tmp_path):
    pages = {name: EXAMPLE.findall(text) for name, text in manual(released).items()}
    assert pages["README.md"]
    for name, examples in pages.items():
        if examples:
            folder = tmp_path / name
            folder.mkdir()
            (folder / "examples.py").write_text("\n".join(examples), encoding="utf-8")
            TODAY.python(folder / "examples.py", cwd=folder)


def test_its_demo_runs(released, tmp_path):
    TODAY.python(released.tree / "examples" / "demo.py", cwd=tmp_path)
