"""Time one peer on the workloads, which its module lists in the order of queries.py.

Usage: python stopwatch.py LIBRARY WARM_UP_FOLDER FOLDER LIMIT FIRST_WORKLOAD
The list of times ends in null at a workload that takes over LIMIT seconds. A limit of 0 is none.
"""

import json
import os
import signal
import sys
from importlib import import_module

from common import seconds

QUICK = 3
"""A workload that takes fewer seconds gets the best of three runs. The others run once."""


def timed(action, limit):
    signal.alarm(limit)
    took = seconds(action)
    signal.alarm(0)
    return min(took, seconds(action), seconds(action)) if took < QUICK else took


def main(library, warm_up, folder, limit, first):
    workloads, times = import_module(f"timing_{library}").WORKLOADS, []

    def give_up(*_):
        """An interrupted Spark cannot go on, so the rest need a new process."""
        print(json.dumps([*times, None]), flush=True)
        os._exit(0)

    signal.signal(signal.SIGALRM, give_up)
    workloads[0](warm_up)
    for run in workloads[int(first) :]:
        times.append(timed(lambda run=run: run(folder), int(limit)))
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
