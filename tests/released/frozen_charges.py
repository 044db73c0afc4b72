"""The plan text and stored-answer key of each case of the program, one case to a line.

To record new cases, run from tests/: python -m released.frozen_charges
A line never changes once it is written.
"""

import json
import tempfile
from pathlib import Path

from released.versions import ROOT, TODAY

FIRST = Path("tests/released/frozen/first.jsonl")
"""As the first released commit writes them."""
ADDED = Path("tests/released/frozen/added.jsonl")


def known_to(tree=ROOT):
    """The charges, by case, of all the cases that the code in `tree` can run."""
    files = [file for file in (ROOT / FIRST, tree / ADDED) if file.exists()]
    lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return {line["case"]: line["charges"] for line in lines}


def paid_by(version):
    with tempfile.TemporaryDirectory() as folder:
        return version.report("program", "pay", Path(folder, "ledger.db"), cwd=folder)["charges"]


def append(path, cases):
    with open(ROOT / path, "a") as file:
        for name, charges in cases.items():
            print(json.dumps({"case": name, "charges": charges}), file=file)


if __name__ == "__main__":
    known = known_to()
    append(ADDED, {name: paid for name, paid in paid_by(TODAY).items() if name not in known})
