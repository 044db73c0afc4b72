"""A table that Polars cannot hold is refused before the charge, and sent to DuckDB."""

import duckdb
import polars as pl
import pytest

import reticent as dp
from reticent.engines import memory

PERSON, LOSS = dp.unit_of(contributions=1, identifier="id"), dp.loss_of(epsilon=1)
ROWS = pl.DataFrame({"id": range(100), "g": [0, 1] * 50})
HOLDING = {
    "rows": lambda q: q.truncate_per_group(1).select(dp.len()),
    "computed": lambda q: q.with_columns(h=pl.col.g + 1).truncate_per_group(1).select(dp.len()),
    "groups": lambda q: (
        q.truncate_num_groups(1, by=["g"]).truncate_per_group(1, by=["g"]).select(dp.len())
    ),
    "window": lambda q: (
        q.filter(pl.col.g.sum().over("id") > 0).truncate_per_group(1).select(dp.len())
    ),
    "clipping": lambda q: q.clip_per_person().select(dp.len()),
}
each_holding = pytest.mark.parametrize("build", HOLDING.values(), ids=HOLDING)


@pytest.fixture
def file(tmp_path):
    ROWS.write_parquet(path := tmp_path / "rows.parquet")
    return path


@pytest.fixture
def machine(monkeypatch):
    """Too small by a byte, until it is given another size."""

    def resize(size):
        monkeypatch.setattr(memory, "machine_bytes", lambda: size)

    resize(1599)
    return resize


def opened(data, unit=PERSON, **options):
    return dp.Context.compositor(data, unit, LOSS, **options)


@each_holding
@pytest.mark.parametrize("scan", [dp.scan, pl.scan_parquet])
def test_it_is_refused_for_nothing_and_the_fix_works(file, machine, scan, build):
    context = opened(scan(file))
    with pytest.raises(dp.ReticentError, match=r'engine = "duckdb".*duckdb.read_parquet') as caught:
        build(context.query(LOSS)).release()
    assert not any(map(str.isdigit, str(caught.value)))
    assert context.remaining_privacy_loss() == LOSS
    build(opened(duckdb.read_parquet(str(file))).query(LOSS)).release()


@each_holding
@pytest.mark.parametrize("size", [1600, None])
def test_what_may_fit_runs_and_only_the_opening_decides(file, machine, size, build):
    machine(size)
    context = opened(dp.scan(file))
    machine(1)
    build(context.query(LOSS)).release()


@pytest.mark.usefixtures("machine")
def test_what_need_not_hold_every_row_runs(file):
    def query(data=None):
        return opened(dp.scan(file) if data is None else data).query(LOSS)

    opened(dp.scan(file), dp.unit_of(contributions=1)).query(LOSS).select(dp.len()).release()
    query().clip_per_person().group_by("g").agg(dp.len()).with_keys({"g": [1]}).release()
    for test in (pl.col.g == 1, ~(pl.col.g.is_null() | (pl.col.g == 1))):
        HOLDING["rows"](query().filter(test)).release()
    for data in (ROWS, ROWS.lazy(), dp.scan(file).keeping({"g": [1]}, "some")):
        HOLDING["rows"](query(data)).release()


def test_a_stored_answer_stays_free(file, machine, tmp_path):
    def release(build):
        context = opened(dp.scan(file), ledger=tmp_path / "ledger.db", dataset="people")
        return build(context.query(epsilon=0.5)).release().collect()

    machine(1600)
    first = release(HOLDING["rows"])
    machine(1)
    assert release(HOLDING["rows"]).equals(first)
    with pytest.raises(dp.ReticentError, match="too large"):
        release(HOLDING["clipping"])


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        (None, {}, 8192),
        ("0::/a/b", {"a/b/memory.max": "max"}, 8192),
        ("0::/a/b", {"a/b/memory.max": "5000", "a/memory.max": "3000"}, 3000),
        ("0::/elsewhere", {"memory.max": "4000"}, 4000),
        ("4:memory:/a\n1:cpu:/", {"memory/a/memory.limit_in_bytes": "2000"}, 2000),
    ],
)
def test_memory_is_the_least_limit_and_the_swap(groups, limits, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    assert memory.machine_bytes() is None
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    files |= {"proc/meminfo": "MemTotal: 8 kB\nSwapTotal: 1 kB", "proc/self/cgroup": groups}
    for name, text in files.items():
        if text:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
    assert memory.machine_bytes() == expected + 1024
