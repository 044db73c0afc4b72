"""What a release wrote opens with today's code, and all that it paid for is free."""

import json
import math

import polars as pl
import pytest
from released import frozen_charges
from released.versions import TODAY

pytestmark = pytest.mark.slow


@pytest.fixture(params=["sqlite", "postgres"])
def ledger(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_location()
    return str(tmp_path / "ledger.db")


def differences(old, new, path=""):
    """Today's results may have more columns. Intervals are worked out anew, in floats."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old:
            yield from differences(old[name], new.get(name, "missing"), f"{path}/{name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for i, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}/{i}")
    elif old != new and not ("/intervals/" in path and are_close(old, new)):
        yield f"{path} was {old}, and is {new}"


def are_close(old, new):
    return type(old) is type(new) is float and math.isclose(old, new, rel_tol=1e-9)


def test_its_ledger_and_bundles_open_and_every_answer_is_free(released, ledger, tmp_path):
    frozen = frozen_charges.known_to(released.tree)
    paid = released.report("program", "pay", ledger, *frozen, cwd=tmp_path)
    assert paid.pop("charges") == frozen

    # The ledger is read after the repeats, so any charge would show in its head and balance.
    repeated = TODAY.report("program", "repeat", ledger, *frozen, cwd=tmp_path)
    found = list(differences(paid, repeated))
    assert not found, "\n".join(found[:50])

    plans = list(tmp_path.glob("plans/*"))
    assert plans
    for folder in plans:
        TODAY.command("verify", "data.toml", "--bundle", "bundle0", cwd=folder)
        old, new = (tables_in(folder / name) for name in ("bundle0", "bundle1"))
        assert old
        assert list(differences(old, new)) == []


def tables_in(bundle):
    tables = {file.name: pl.read_parquet(file) for file in bundle.glob("*.parquet")}
    return {name: {"intervals": table.to_dict(as_series=False)} for name, table in tables.items()}


def test_its_declaration_opens_and_its_query_is_free(released, ledger, tmp_path):
    rows = "".join(f"{'AB'[i % 2]};{i},5;2024-01-{i % 28 + 1:02}\n" for i in range(100))
    (tmp_path / "visits.csv").write_text(f"ward;minutes;day\n{rows}")
    terms = "--contributions", 1, "--epsilon", 1, "--ledger", ledger
    released.command("init", "visits.csv", *terms, "--out", "visits.toml", cwd=tmp_path)
    sql = "SELECT AVG(minutes, 0, 100) AS mean FROM visits WHERE ward = 'A' AND YEAR(day) = 2024"
    # The query takes the whole budget, so a second charge would be refused.
    query = "query", "visits.toml", sql, "--epsilon", 1, "--format", "json"
    old, new = (json.loads(each.command(*query, cwd=tmp_path)) for each in (released, TODAY))
    assert list(differences(old, new, "/intervals")) == []
    TODAY.command("verify", "visits.toml", cwd=tmp_path)
