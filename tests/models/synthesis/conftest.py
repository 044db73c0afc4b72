import pytest

from reticent.models import table
from reticent.models.fitting import sketch


@pytest.fixture(autouse=True)
def quick_fit(request, monkeypatch):
    """JAX takes seconds to compile a fit, so only the slow tests go on from the sketch to mbi."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(table, "fit", lambda *given: sketch(*given, sweeps=10))
