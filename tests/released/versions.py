"""Running Python on today's code, or on a released commit's."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Version:
    tree: Path | None = None
    """An exported commit. Without one, the code is whatever this interpreter imports."""

    def python(self, *arguments, cwd):
        """What the process prints. It must succeed."""
        paths = [self.tree and self.tree / "src", os.environ.get("PYTHONPATH"), ROOT / "tests"]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8", timeout=900
        )
        assert done.returncode == 0, done.stderr or done.stdout
        return done.stdout

    def report(self, module, *arguments, cwd):
        """The JSON that a module of this folder prints."""
        return json.loads(self.python("-m", f"released.{module}", *arguments, cwd=cwd))

    def command(self, *arguments, cwd):
        return self.python("-m", "reticent", *arguments, cwd=cwd)


TODAY = Version()


def in_history(commit):
    try:
        _git("cat-file", "-e", f"{commit}^{{commit}}")
    except (OSError, subprocess.CalledProcessError):
        return False
    return True


def export(commit, folder):
    subprocess.run(["tar", "-x"], input=_git("archive", commit), cwd=folder, check=True)
    version = Version(folder)
    imported = version.python("-c", "import reticent; print(reticent.__file__)", cwd=folder)
    assert Path(imported.strip()).is_relative_to(folder), f"{commit} is hidden by {imported}"
    return version


def _git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, check=True).stdout
