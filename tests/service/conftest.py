import itertools

import pytest
from service.serving import admit, declare, serving

_numbers = itertools.count()


@pytest.fixture(scope="session")
def declaration(tmp_path_factory):
    return declare(tmp_path_factory.mktemp("service"))


@pytest.fixture(scope="session")
def server(declaration):
    """Tests share it, and so its stored answers. Each is to ask queries of its own."""
    with serving(declaration.parent, declaration, "--sql-port", "0") as running:
        yield running


@pytest.fixture
def name():
    return f"analyst{next(_numbers)}"


@pytest.fixture
def token(declaration, name):
    """Of a new analyst, who may spend an epsilon of 200."""
    return admit(declaration, name)
