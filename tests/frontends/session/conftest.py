import math
import warnings

import pytest

from reticent import PureDPBudget, Session

INFINITE = PureDPBudget(math.inf)


@pytest.fixture
def unlimited():
    """Opens a session on the table "t" whose answers can be exact."""
    return lambda table, change=None: Session.from_dataframe(INFINITE, "t", table, change)


@pytest.fixture
def exact():
    """Evaluates a query without noise."""

    def evaluate(session, query):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "NOT PRIVATE")
            return session.evaluate(query, INFINITE)

    return evaluate
