"""One small table, the ways to save it, and the exact answers that each must give."""

import datetime as dt
from pathlib import Path
from unittest.mock import patch

import polars as pl
import pytest

import reticent as dp
from reticent_cli.app import main

STAFF = pl.DataFrame(
    {
        "id": [i // 2 for i in range(60)],
        "zip": ["01234", "1234", 'Łódź, "a"', None] * 15,
        "sex": [1, 2, None] * 20,
        "pay": [10.25, None, 0.5, 99.0, 7.125] * 12,
        "hired": [dt.date(2020, 1, 31), dt.date(1959, 12, 1), None, dt.date(2020, 1, 31)] * 15,
    }
)
COLUMNS = """
id = { type = "int" }
zip = { type = "string", keys = ["01234", "1234", 'Łódź, "a"'] }
sex = { type = "int", keys = [1, 2] }
pay = { type = "float", bounds = [0, 128] }
hired = { type = "date" }
"""
SAS_FILE = Path(__file__).parent / "io" / "staff.sas7bdat"
"""STAFF, written by the ReadStat library, as are the labels of sex in the catalogue beside it."""


def declare(folder, source, top="", columns=COLUMNS, unit="contributions = 2"):
    path = folder / "staff.toml"
    path.write_text(
        f'name = "staff"\nsource = "{source}"\nledger = "staff.db"\n{top}\n[unit]\n{unit}\n'
        f"[budget]\nepsilon = 1e18\n[columns]{columns}",
        encoding="utf-8",
    )
    return path


def ask(declaration, sql, epsilon=1e15):
    """At this epsilon, the chance of any noise is far below 1e-9."""
    return dp.Context.from_file(declaration).sql(sql, epsilon=epsilon).release().collect().rows()


def held(source):
    return source.frame({name: name for name in source.schema}).collect()


def command(capsys, *arguments):
    with patch("sys.argv", ["reticent", *map(str, arguments)]), pytest.raises(SystemExit) as ended:
        main()
    return ended.value.code, " ".join("".join(capsys.readouterr()).split())
