"""Pay for every kind of release on a durable ledger, through the public API alone.

    python -m released.program (pay | repeat) LEDGER [CASE ...]

Released commits run this too. It works in the current folder, and prints what it got as JSON.
`repeat` asks again for the answers that a ledger reuses.
"""

import json
import sys
from pathlib import Path

from released.program import (  # noqa: F401
    budgets,
    chains,
    expressions,
    models,
    periods,
    plans,
    records,
    sessions,
    spellings,
    sql,
    statistics,
    steps,
    weights,
    within,
)
from released.program.cases import CASES, NEVER_REUSED
from released.program.office import Office


def run(office, name):
    try:
        return records.plain(CASES[name](office))
    except Exception as error:
        error.add_note(f'This is the case "{name}".')
        raise


def pay(office, names):
    results, charges, seen = {}, {}, {}
    for name in names:
        result = run(office, name)
        if name not in NEVER_REUSED:
            results[name] = result
        before, seen = seen, records.charges(office.ledger)
        charges[name] = [charge for place, charge in seen.items() if place not in before]
        assert charges[name], f'the case "{name}" paid for nothing'
    return {"results": results, "charges": charges}


def repeat(office, names):
    return {"results": {name: run(office, name) for name in names if name not in NEVER_REUSED}}


if __name__ == "__main__":
    action, ledger, *names = sys.argv[1:]
    found = {"pay": pay, "repeat": repeat}[action](Office(ledger, Path.cwd()), names or CASES)
    json.dump({**found, "datasets": records.datasets(ledger)}, sys.stdout)
