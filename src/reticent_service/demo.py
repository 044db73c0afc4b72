"""A made-up staff survey with two analysts, for trying the service."""

from pathlib import Path

from reticent_cli.terminal import emit, say

from reticent import facade
from reticent.examples import employee_survey
from reticent_service.running import announce

_DECLARATION = """
name = "staff"
source = "staff.csv"
ledger = "staff.db"
population = 5000
reuse = true
unit = { contributions = 1 }
budget = { epsilon = 2.0, delta = 1e-6, composition = "gaussian" }

[columns]
region = { type = "string", keys = ["North", "South", "East", "West"], longest = 20 }
tenure = { type = "float", bounds = [0, 40] }
engagement = { type = "int", bounds = [1, 5], keys = [1, 2, 3, 4, 5] }
manager_support = { type = "int", bounds = [1, 5], keys = [1, 2, 3, 4, 5] }
work_life_balance = { type = "int", bounds = [1, 5], keys = [1, 2, 3, 4, 5] }

[columns.department]
type = "string"
keys = ["Engineering", "Operations", "Sales", "Support", "Finance", "People"]
longest = 20
"""
_SHARES = {"analyst_a": 0.4, "analyst_b": 0.4, "curator": None}


class Demo:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "staff.toml"
        self.path.write_text(_DECLARATION, encoding="utf-8")
        employee_survey().write_csv(folder / "staff.csv")
        roster = facade.Roster(self.path)
        self._tokens = {
            name: roster.add(
                name, roster.allowance(share, None, None, None) if share else None, None
            )
            for name, share in _SHARES.items()
        }

    def announce(self, address: str, sql_port: int | None) -> None:
        announce(address, sql_port)
        say("This is a demo of a made-up staff survey, and nothing is kept. Its tokens are:")
        emit("".join(f"{name} {token}\n" for name, token in self._tokens.items()))
