"""Print pip constraints that pin every dependency and extra to its lowest declared version."""

import re
import tomllib
from pathlib import Path

# Only developers install these, so they stay at their newest.
TOOLS = "test", "test-api", "lint", "docs"


def pin(requirement: str) -> str:
    found = re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)(?:,[^;]*)?(;.*)?", requirement)
    if found is None:
        raise SystemExit(f'"{requirement}" has no lowest version.\nWrite it as name>=version.')
    return f"{found[1]}=={found[2]}{found[3] or ''}"


if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = [each for name, each in project["optional-dependencies"].items() if name not in TOOLS]
    for requirements in (project["dependencies"], *extras):
        print(*map(pin, requirements), sep="\n")
