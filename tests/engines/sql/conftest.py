import pytest
from engine_support import ENGINES, Engine


@pytest.fixture(params=ENGINES)
def engine(request):
    """Each engine under its usual settings, and under ones that would change plain SQL."""
    return Engine(*request.param)


@pytest.fixture(params=ENGINES[::2])
def usual_engine(request):
    return Engine(*request.param)
