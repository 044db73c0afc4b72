"""Time one peer on the workloads, which its module lists in the order of queries.py.

Usage: python stopwatch.py LIBRARY WARM_UP_FOLDER FOLDER LIMIT
A workload that takes more than LIMIT seconds is given as null. A limit of 0 is none.
"""

import json
import signal
import sys
from importlib import import_module

from common import seconds

QUICK = 3
"""A workload that takes fewer seconds gets the best of three runs. The others run once."""


class OutOfTime(BaseException):
    """No library mistakes this for an error of its own."""


def interrupt(*_):
    raise OutOfTime


def timed(module, action, limit):
    signal.alarm(limit)
    try:
        took = seconds(action)
    except OutOfTime:
        # Spark would work on in the background, and slow the next workload.
        getattr(module, "cancel", tuple)()
        return None
    signal.alarm(0)
    return min(took, seconds(action), seconds(action)) if took < QUICK else took


if __name__ == "__main__":
    library, warm_up, folder, limit = sys.argv[1:]
    module = import_module(f"timing_{library}")
    signal.signal(signal.SIGALRM, interrupt)
    module.WORKLOADS[0](warm_up)
    times = [timed(module, lambda run=run: run(folder), int(limit)) for run in module.WORKLOADS]
    print(json.dumps(times))
