"""The register of cases. A case takes an `Office`, pays for something and gives the result."""

CASES = {}
NEVER_REUSED = set()


def add(name, run, reused=True):
    assert name not in CASES, f"two cases are named {name}"
    CASES[name] = run
    if not reused:
        NEVER_REUSED.add(name)


def add_queries(family, start, queries):
    """Each of `queries` takes what `start` makes of an office, and gives a query to release."""
    for name, build in queries.items():
        add(f"{family}: {name}", lambda office, build=build: build(start(office)).release())
