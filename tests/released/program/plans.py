"""Plans that are published from a declaration, each as a bundle."""

import json

from released.program import tables
from released.program.cases import add

import reticent as dp

DECLARATION = """
version = 1
name = "{name}"
source = "{name}.csv"
ledger = {ledger}
population = 150
unit = {unit}
budget = {{ epsilon = 100, delta = 1e-4 }}
read = {{ separator = ";" }}
public = {{ wards = "wards.csv" }}

[columns]
id = {{ type = "int" }}
ward = {{ type = "string", keys = ["A", "B", "C"] }}
wave = {{ type = "int" }}
x = {{ type = "float", bounds = [0, 4], missing = [999] }}
"""
BY_QUERY = """
budget = { epsilon = 4, delta = 1e-6 }

[[query]]
name = "accurate"
sql = "SELECT ward, COUNT(*) AS n FROM data GROUP BY ward"
accuracy = 40
compare = [{ column = "n", first = "A", second = "B" }]

[[query]]
name = "rolled"
sql = "SELECT ward, COUNT(x) AS n FROM data GROUP BY ward USING KEYS wards"
rollup = true
rate = { of = "n", table = "wards", per = "beds" }

[[query]]
name = "waves"
sql = "SELECT wave, AVG(x) AS mean FROM data GROUP BY wave"
weight = 2.5
"""
SUMS = ", ".join(f"SUM(x, 0, {high}) AS to_{high}" for high in range(1, 25))
AS_A_WHOLE = f"""
budget = {{ epsilon = 1, delta = 1e-6 }}

[[query]]
name = "sums"
sql = "SELECT {SUMS} FROM data"
weight = 3

[[query]]
name = "median"
sql = "SELECT MEDIAN(x) AS median FROM data"

[[query]]
name = "wards"
sql = "SELECT ward, COUNT(*) AS n FROM data GROUP BY ward"
weight = 0.25
"""
LIMITED = """
budget = { epsilon = 2 }

[[query]]
name = "limited"
sql = "SELECT ward, COUNT(*) AS n, MEDIAN(x) AS median FROM data GROUP BY ward"
"""
CONSISTENT = """
consistent = true
budget = { epsilon = 4, delta = 1e-6 }

[[query]]
name = "wards_{wave}"
sql = "SELECT ward, COUNT(*) AS n, AVG(x) AS mean FROM data WHERE wave >= {wave} GROUP BY ward"
for_each = { wave = [1, 2] }

[[query]]
name = "totals"
sql = "SELECT ward, x > 2 AS high, SUM(x, -1, 4) FROM data GROUP BY CUBE (ward, high)"
accuracy = 200

[[query]]
name = "median"
sql = "SELECT MEDIAN(x) AS median FROM data"
"""


def add_plan(name, edition, unit, queries):
    def run(office):
        """A later run reads the files that the first left, and writes a bundle of its own."""
        folder = office.folder / "plans" / name
        if not folder.exists():
            folder.mkdir(parents=True)
            tables.visits(edition).write_csv(folder / f"{name}.csv", separator=";")
            tables.WARDS.write_csv(folder / "wards.csv")
            ledger = json.dumps(office.ledger)
            declaration = DECLARATION.format(name=name, ledger=ledger, unit=unit)
            (folder / "data.toml").write_text(declaration)
            (folder / "plan.toml").write_text(f'version = 1\ndataset = "data.toml"\n{queries}')
        earlier = len(list(folder.glob("bundle*")))
        return dp.publish(folder / "plan.toml", folder / f"bundle{earlier}")

    add(f"plans: {name}", run)


add_plan("by_query", 50, "{ contributions = 4 }", BY_QUERY)
add_plan("as_a_whole", 51, "{ contributions = 4 }", AS_A_WHOLE)
add_plan("limited", 52, '{ identifier = "id", max_rows = 2, max_groups = 2 }', LIMITED)


add_plan("consistent", 53, "{ contributions = 4 }", CONSISTENT)
add_plan(
    "agreeing",
    54,
    '{ identifier = "id", max_rows = 2 }',
    CONSISTENT.replace("4, delta = 1e-6", "9"),
)
