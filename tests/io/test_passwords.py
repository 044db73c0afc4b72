"""No address here is ever connected to: each is refused, or only written down."""

import traceback
from pathlib import Path

import polars as pl
import pytest

import reticent as dp
from reticent.frontends.datasets import Dataset

ADDRESSES = [
    "postgresql://me:hunter2@127.0.0.1/db",
    "postgresql://me:a@b/ hunter2@127.0.0.1/db",
    "postgresql://127.0.0.1/db?user=me&password=hunter2",
    "host=127.0.0.1 password = 'a hunter2' dbname=db",
    "Server=127.0.0.1;Uid=me;Pwd=hunter2",
    "me:hunter2@127.0.0.1/db",
    f"postgresql://me:hunter2{'x' * 300}@127.0.0.1/db",
]
TERMS = dp.unit_of(contributions=1), dp.loss_of(epsilon=1)
DATA = pl.DataFrame({"id": [1, 2]})


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_csv("t.csv")


def declare(source="t.csv", more=""):
    Path("t.toml").write_text(
        f'name = "t"\nsource = "{source}"\nledger = "t.db"\n{more}\n[unit]\ncontributions = 1\n'
        '[budget]\nepsilon = 1\n[columns]\nid = { type = "int" }\n'
    )
    return Path("t.toml")


def refusal(call, *arguments):
    with pytest.raises(dp.ReticentError) as refused:
        call(*arguments)
    return "".join(traceback.format_exception(refused.value))


@pytest.mark.parametrize("address", ADDRESSES, ids=range(len(ADDRESSES)))
@pytest.mark.parametrize(
    "call",
    [
        dp.scan,
        lambda address: dp.scan(Path(address)),
        lambda address: dp.Context.compositor(address, *TERMS),
        lambda address: dp.Context.compositor(DATA, *TERMS, ledger=Path(address), dataset="t"),
        dp.Context.from_file,
        dp.publish,
        lambda address: dp.Context.from_file(declare(address)),
        lambda address: dp.Context.from_file(declare(more=f'public = {{ p = "{address}" }}')),
    ],
)
def test_no_refusal_holds_a_password(call, address):
    assert "hunter2" not in refusal(call, address)


def test_an_engine_does_not_repeat_one(tmp_path):
    source = f"file://{tmp_path}/absent.parquet?password=" + "hunter2"
    assert "hunter2" not in refusal(dp.Context.from_file, declare(source, 'engine = "duckdb"'))
    settings = 'engine = "duckdb"\nsettings = { threads = "password=hunter2" }'
    assert "hunter2" not in refusal(dp.Context.from_file, declare(more=settings))


def test_no_repr_or_history_holds_one():
    assert "hunter2" not in repr(Dataset(declare(ADDRESSES[0])).declared)
    context = dp.Context.compositor(DATA, *TERMS, ledger="t.db", dataset="t", label=ADDRESSES[0])
    assert "hunter2" not in context.ledger.history().write_json()


@pytest.mark.parametrize(("more", "mode"), [("", 0o644), ("password=hunter2", 0o600)])
def test_a_declaration_with_one_is_rewritten_for_its_owner_alone(more, mode):
    path = declare(more=f'engine = "duckdb"\nsettings = {{ custom_user_agent = "a {more}" }}')
    path.chmod(0o644)
    dp.Context.from_file(path)
    assert path.stat().st_mode & 0o777 == mode
