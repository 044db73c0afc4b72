import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from engine_support import require_spark

HERE = Path(__file__).parent


@pytest.mark.spark
def test_connect_with_separate_executors_and_retried_tasks(tmp_path):
    require_spark()
    import pyspark

    environment = os.environ | {
        "PYTHONPATH": str(HERE.parents[1]),
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_HOME": str(Path(pyspark.__file__).parent),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.13",
    }
    command = [sys.executable, HERE / "cluster_program.py", tmp_path / "failed"]
    done = subprocess.run(
        command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "kept": 300 * 3,
        "clipped": 300 * 10,
        "mapped": 6000,
        "frame": "pyspark.sql.connect.dataframe",
        "executors": 2,
        "tables": [],
    }
    assert list(tmp_path.glob("failed.*")), "no task was retried"
