"""Publish a synthetic employee survey with the `reticent` command.

Usage: python examples/demo.py [FOLDER]
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import reticent as dp

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo")
if not (folder / "plan.toml").exists():
    shutil.copytree(Path(__file__).parent / "survey", folder, dirs_exist_ok=True)
    staff = dp.examples.employee_survey()
    staff.filter(responded=True).write_csv(folder / "responses.csv")
    teams = staff.group_by("department", "team").len("headcount")
    teams.sort("team").write_csv(folder / "teams.csv")

for command in (
    "publish plan.toml --dry-run",
    "publish plan.toml --out report",
    "query survey.toml 'SELECT region, AVG(manager_support) FROM data GROUP BY 1' --epsilon 0.5",
    "budget survey.toml",
    "verify survey.toml --bundle report",
):
    print(f"\n$ reticent {command}", flush=True)
    subprocess.run(
        [sys.executable, "-m", "reticent", *shlex.split(command)], cwd=folder, check=True
    )

print(f"\nOpen {folder / 'report' / 'report.html'} in a browser. Running this again is free.")
