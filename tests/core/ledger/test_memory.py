import copy
import os
import pickle
import subprocess
import sys

import pytest
from support import context

import reticent as dp


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_a_budget_cannot_be_copied(duplicate):
    opened = context({"x": [1]})
    for holder in (opened, opened.query(epsilon=1).select(dp.len())):
        with pytest.raises(dp.ReticentError, match="cannot be pickled or copied"):
            duplicate(holder)


def test_a_shallow_copy_shares_the_budget():
    opened = context({"x": [1]}, loss=dp.loss_of(epsilon=1))
    copy.copy(opened).query(epsilon=1).select(dp.len()).release()
    assert opened.remaining_privacy_loss().epsilon == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_fork_cannot_spend():
    program = """
import os, polars as pl, reticent as dp
data = pl.DataFrame({"x": [1]})
context = dp.Context.compositor(data, dp.unit_of(contributions=1), dp.loss_of(1))
query = context.query(epsilon=1).select(dp.len())
if os.fork() == 0:
    try:
        query.release()
    except dp.ReticentError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert b"this is a fork" in done.stdout
