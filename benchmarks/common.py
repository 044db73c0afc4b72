"""What the benchmarks share: their cache, the peers' environments, and measuring."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE / ".cache"


def table(header, rows):
    print(markdown(header, rows))


def markdown(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def peer(name, *requirements, python=sys.executable):
    """The interpreter of an environment that holds one peer library."""
    inside, ready = CACHE / name / "bin" / "python", CACHE / name / "ready"
    if not ready.exists():
        subprocess.run([python, "-m", "venv", CACHE / name], check=True)
        subprocess.run([inside, "-m", "pip", "install", "-q", *requirements], check=True)
        ready.touch()
    return inside


def tumult():
    """It runs on Spark 4 only under Python 3.12."""
    python = shutil.which("python3.12")
    if python is None and not (CACHE / "tumult" / "ready").exists():
        sys.exit("Tumult Analytics needs python3.12 on the PATH.")
    return peer("tumult", "tmlt.analytics", python=python)


def in_process(python, script, *arguments, timeout=None):
    """What a script, run in a new process, prints as JSON on its last line."""
    command = [python, HERE / script, *map(str, arguments)]
    done = subprocess.run(command, cwd=CACHE, capture_output=True, text=True, timeout=timeout)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return json.loads(done.stdout.splitlines()[-1])


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def peak_megabytes(process="self"):
    """The most memory that a process and those under it have each held, added up."""
    place = Path("/proc") / str(process)
    own = int((place / "status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    children = (pid for task in place.glob("task/*/children") for pid in task.read_text().split())
    return own + sum(map(peak_megabytes, children))


def start_spark(memory="4g"):
    """The same settings for every contender."""
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": memory,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        "spark.sql.shuffle.partitions": "16",
    }
    return SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
