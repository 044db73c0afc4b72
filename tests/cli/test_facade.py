"""The facade gives what it declares, and loads nothing before it is needed."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from reticent import facade

pytestmark = pytest.mark.thorough


def test_each_name_that_type_checkers_see_is_there_at_run_time():
    tree = ast.parse(Path(facade.__file__).read_text(encoding="utf-8"))
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    declared = {alias.name: node.module for node in block.body for alias in node.names}
    assert declared.keys() == set(" ".join(facade._ON_DEMAND.values()).split())
    for name, module in declared.items():
        assert getattr(facade, name) is getattr(import_module(module), name)
    assert not hasattr(facade, "Curator")


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import reticent", {"reticent.facade"}),
        ("import reticent.facade", {"pydantic", "sqlglot", "reticent.auditing.catalogue"}),
        ("from reticent.facade import Dataset", {"sqlglot", "reticent.publishing.plans"}),
    ],
)
def test_nothing_is_loaded_early(statement, unwanted):
    program = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not unwanted.intersection(loaded)
