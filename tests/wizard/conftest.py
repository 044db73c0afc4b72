import pytest
from wizard.visitor import Visitor

import reticent as dp


@pytest.fixture
def start(tmp_path):
    """Start a wizard. Another call is a restart, with the same folder."""
    return lambda: Visitor(tmp_path)


@pytest.fixture(scope="session")
def staff():
    return dp.examples.employee_survey(2000).select("region", "tenure", "responded", "engagement")
