import nbformat
import pytest
from nbclient import NotebookClient
from wizard.visitor import Visitor

import reticent as dp


@pytest.fixture
def start(tmp_path):
    """Start a wizard. Another call is a restart, with the same folder."""
    return lambda: Visitor(tmp_path)


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Check a notebook and run it in a folder, with Jupyter's own files kept out of the home."""
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))

    def run(notebook, folder):
        nbformat.validate(notebook)
        NotebookClient(notebook, timeout=120).execute(cwd=folder)

    return run


@pytest.fixture(scope="session")
def staff():
    return dp.examples.employee_survey(2000).select("region", "tenure", "responded", "engagement")
