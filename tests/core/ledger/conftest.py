import itertools

import pytest
from core.ledger.workers import started

POSTGRES = pytest.param("postgres", marks=pytest.mark.slow)
PGBOUNCER = pytest.param("pgbouncer", marks=pytest.mark.slow)


def pytest_collection_modifyitems(items):
    """The longest sweep of kills runs on PostgreSQL, and is not repeated through the pooler."""
    longest = "test_killed_at_each_step_of_buying_residuals[pgbouncer]"
    items[:] = [item for item in items if item.name != longest]


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    """A server that a test has stopped is not waited for."""
    monkeypatch.setattr("reticent.core.ledger.database.RECONNECT_SECONDS", 0)


@pytest.fixture(scope="session")
def in_processes():
    """Runs each of a list of jobs in a process of its own. See workers.py."""
    with started() as run:
        yield run


def locator(request, tmp_path):
    if request.param in ("postgres", "pgbouncer"):
        return request.getfixturevalue(request.param).new_location
    numbers = itertools.count()
    return lambda: tmp_path / f"ledger{next(numbers)}.db" if request.param == "sqlite" else None


@pytest.fixture(params=["sqlite", POSTGRES, PGBOUNCER])
def new_location(request, tmp_path):
    """Each call gives another place where a durable ledger can be made."""
    return locator(request, tmp_path)


@pytest.fixture
def durable(new_location):
    """Where a new durable ledger can be made."""
    return new_location()


@pytest.fixture(params=["memory", "sqlite", POSTGRES, PGBOUNCER])
def anywhere(request, tmp_path):
    """The same, or None for a budget in memory."""
    return locator(request, tmp_path)()
