"""Time the workloads of queries.py beside plain Polars and each peer."""

import json
import sys

import queries
from common import CACHE, in_process
from engines import generated
from libraries import interpreter

SIZES = 1_000_000, 10_000_000
WARM_UP_ROWS, LIMIT = 10_000, 60
RESULTS = CACHE / "compare" / "time.json"


def measure(sizes=SIZES):
    def peer(library, rows, limit):
        print(f"Timing {library}", file=sys.stderr)
        folders = generated(WARM_UP_ROWS), generated(rows)
        command, times = (interpreter(library), "compare/stopwatch.py", library, *folders), []
        while len(times) < len(queries.WORKLOADS):
            times += in_process(*command, limit, len(times))
        return dict(zip(queries.WORKLOADS, times, strict=True))

    small, large = sizes
    found = {
        "sizes": sizes,
        "small": {name: figures for name, *figures in queries.run(small)},
        "large": {name: figures for name, *figures in queries.run(large)},
        "opendp": peer("opendp", large, 0),
        "tumult": peer("tumult", small, LIMIT),
        "pipelinedp": peer("pipelinedp", small, LIMIT),
    }
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(found))
