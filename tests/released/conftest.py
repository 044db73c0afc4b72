import os

import pytest
from released.commits import RELEASED
from released.versions import export, in_history


@pytest.fixture(scope="session", params=RELEASED)
def released(request, tmp_path_factory):
    """Each released commit's code in turn."""
    if not in_history(request.param):
        why = f"the git history of this copy does not hold {request.param}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
    return export(request.param, tmp_path_factory.mktemp(request.param))
