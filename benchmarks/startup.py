"""How long the command takes to start and to answer, beside a bare `import polars`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import reticent as dp

REPEATS = 9
COMMAND = str(Path(sys.executable).with_name("reticent"))
SQL = "SELECT region, AVG(tenure, 0, 40) FROM data GROUP BY 1 USING KEYS ['North', 'South']"


def run():
    """Rows of (command, its seconds, the import's seconds). Each query is a new, charged one."""
    with tempfile.TemporaryDirectory() as folder:
        # Users' imports come from cached bytecode, which the first round writes.
        cached = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}

        def seconds(*command):
            started = time.perf_counter()
            subprocess.run(command, cwd=folder, env=cached, check=True, capture_output=True)
            return time.perf_counter() - started

        dp.examples.employee_survey(people=1000).write_csv(Path(folder, "staff.csv"))
        seconds(COMMAND, "init", "staff.csv", "--contributions=1", "--epsilon=99", "--out=s.toml")
        commands = {
            "import": (sys.executable, "-c", "import polars"),
            "`reticent --help`": (COMMAND, "--help"),
            "a query on 1,000 rows": (COMMAND, "query", "s.toml", SQL, "--epsilon=1", "--fresh"),
        }
        rounds = [[seconds(*command) for command in commands.values()] for _ in range(REPEATS)]
    best = dict(zip(commands, map(min, zip(*rounds, strict=True)), strict=True))
    bare = best.pop("import")
    return [(name, took, bare) for name, took in best.items()]
