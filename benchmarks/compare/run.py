"""Compare Reticent with its peers, and write docs/comparison.md. Needs Linux and Java.

Usage: make compare [ONLY="PART ..."]
  accuracy    measure every library's error
  reticent    measure one library's error and keep the rest (or opendp, tumult, pipelinedp)
  time        measure time and memory
  page        only write the page, from the saved results
"""

import subprocess
import sys

import datasets
import page
import timing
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


if __name__ == "__main__":
    chosen = set(sys.argv[1:]) or {"accuracy", "time"}
    if not chosen <= {"accuracy", "time", "page", *PACKAGES}:
        sys.exit(__doc__)
    CACHE.mkdir(exist_ok=True)
    if chosen - {"time", "page"}:
        measure_accuracy(chosen)
    if "time" in chosen:
        timing.measure()
    page.write(all(map(is_measured, PACKAGES)))
