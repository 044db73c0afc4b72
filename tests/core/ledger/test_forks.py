"""A durable budget in a forked process."""

import os
import subprocess
import sys

import pytest

FORKING = """
import os, signal, sys
import polars as pl, reticent as dp
from reticent.engines.polars import running

running._PATIENCE_SECONDS = 0.5
terms = dp.unit_of(contributions=1), dp.loss_of(epsilon=1)
context = dp.Context.compositor(pl.DataFrame({"x": [1]}), *terms, ledger=sys.argv[1], dataset="d")
if os.fork() == 0:
    signal.alarm(20)
    try:
        context.query(epsilon=0.5).select(dp.len()).release()
    except dp.ReticentError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
print("left:", context.remaining_privacy_loss())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.thorough
def test_a_fork_in_which_polars_would_hang_is_refused_before_the_charge(tmp_path):
    command = [sys.executable, "-c", FORKING, tmp_path / "ledger.db"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "spawn" in printed
    assert "left: epsilon=1\n" in printed
