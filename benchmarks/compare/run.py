"""Compare Reticent with its peers, and write docs/comparison.md. Needs Linux and Java.

Usage: make compare [ONLY="PART ..."]
  accuracy    measure every library's error
  reticent    measure one library's error and keep the rest (or opendp, tumult, pipelinedp)
  workloads   measure every library's error on reports of many tables
  batches     the same for Reticent alone, keeping the peers' results
  time        measure time and memory
  page        only write the page, from the saved results
"""

import subprocess
import sys

import datasets
import page
import timing
import workloads
from common import CACHE, HERE
from libraries import PACKAGES, interpreter
from tasks import TASKS, results_file


def is_measured(library):
    return all(results_file(library, task).exists() for task in TASKS)


def measure_accuracy(chosen):
    """A library with no saved results is measured too."""
    datasets.save()
    for library in PACKAGES:
        if {library, "accuracy"} & chosen or not is_measured(library):
            command = [interpreter(library), HERE / "compare" / "tasks.py", library]
            subprocess.run(command, cwd=CACHE, check=True)


def measure_workloads(chosen):
    workloads.save()
    for library in workloads.LIBRARIES:
        saved = library != "reticent" and workloads.results_file(library).exists()
        if "workloads" in chosen or not saved:
            command = [interpreter(library), HERE / "compare" / "workloads.py", library]
            subprocess.run(command, cwd=CACHE, check=True)


if __name__ == "__main__":
    chosen = set(sys.argv[1:]) or {"accuracy", "workloads", "time"}
    reports = {"workloads", "batches"}
    if not chosen <= {"accuracy", "time", "page", *reports, *PACKAGES}:
        sys.exit(__doc__)
    CACHE.mkdir(exist_ok=True)
    if chosen & {"accuracy", *PACKAGES}:
        measure_accuracy(chosen)
    if chosen & reports:
        measure_workloads(chosen)
    if "time" in chosen:
        timing.measure()
    if chosen <= reports:
        page.write_workloads()
    else:
        page.write(all(map(is_measured, PACKAGES)))
