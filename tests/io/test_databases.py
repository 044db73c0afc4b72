"""A PostgreSQL table as a source."""

import datetime as dt
import stat
import traceback

import psycopg
import pytest
from io_forms import STAFF, ask, command, declare, held
from postgres_server import PASSWORD

import reticent as dp

pytestmark = pytest.mark.slow

COUNT = "SELECT COUNT(*) FROM staff"
COPIED = 'table = "staff"\ncopy_in = "rows"'


def execute(url, statement):
    with psycopg.connect(url) as connection:
        connection.execute(statement)


def test_a_snapshot_stays_while_the_table_changes(tmp_path, staff_url, capsys):
    declared = declare(tmp_path, staff_url, COPIED)
    assert ask(declared, COUNT) == [(60,)]
    execute(staff_url, "DELETE FROM staff WHERE id < 5")
    assert ask(declared, COUNT, 2e15) == [(60,)]
    code, said = command(capsys, "snapshot", declared)
    assert (code, "Its rows are kept in" in said) == (0, True)
    execute(staff_url, "DROP TABLE staff")
    assert ask(declared, COUNT) == [(50,)]
    declared.write_text('snapshot = "1"\n' + declared.read_text("utf-8"), "utf-8")
    assert ask(declared, COUNT, 3e15) == [(60,)]


def test_the_copy_is_its_owners_and_holds_only_declared_columns(tmp_path, staff_url):
    ask(declare(tmp_path, staff_url, COPIED, '\nsex = { type = "int" }'), COUNT)
    (copy,) = (tmp_path / "rows").iterdir()
    assert [stat.S_IMODE(x.stat().st_mode) for x in (copy.parent, copy)] == [0o700, 0o600]
    assert list(dp.scan(copy).schema) == ["sex"]


def test_a_rehearsal_and_a_refusal_leave_no_copy(tmp_path, staff_url, capsys):
    declared = declare(tmp_path, staff_url, COPIED)
    assert command(capsys, "check", declared)[0] == 0
    assert not any((tmp_path / "rows").iterdir())
    ask(declared, COUNT)
    next((tmp_path / "rows").iterdir()).unlink()
    execute(staff_url, "DELETE FROM staff WHERE id = 0")
    with pytest.raises(dp.LedgerError, match="the rows have changed"):
        ask(declared, COUNT)
    assert not any((tmp_path / "rows").iterdir())


def test_with_no_copy_nothing_is_written(tmp_path, staff_url):
    declared = declare(tmp_path, staff_url, 'table = "staff"')
    context = dp.Context.from_file(declared)
    execute(staff_url, "DELETE FROM staff WHERE id < 5")
    assert context.sql(COUNT, epsilon=1e15).release().collect().item() == 60
    assert {x.stem for x in tmp_path.iterdir()} == {"staff"}
    with pytest.raises(dp.LedgerError, match="the rows have changed"):
        ask(declared, COUNT)


def test_init_declares_a_table(tmp_path, staff_url, capsys):
    out = tmp_path / "staff.toml"
    unit = "--contributions", 2, "--epsilon", 1e18
    code, said = command(capsys, "init", staff_url, "--table", "staff", "--out", out, *unit)
    assert (code, PASSWORD in said, stat.S_IMODE(out.stat().st_mode)) == (0, False, 0o600)
    assert ask(out, COUNT) == [(60,)]
    assert len([*(tmp_path / "staff-rows").iterdir()]) == 1


def test_types_and_odd_values(staff_url):
    execute(
        staff_url,
        """CREATE VIEW "My ""%s View" AS SELECT * FROM (VALUES
        (true, 0.1::real, 12345678901234567890::numeric, 'NaN'::numeric(5, 0), ''::text,
         '2024-01-31 09:30:00.5+01'::timestamptz, 'infinity'::date, ARRAY[1], 'a'::char(3)),
        (NULL, '-inf', 1.5, 7, E'\\\\.\\r\\n"', '0044-03-15 BC', '2024-02-29', NULL, NULL)
        ) AS t(b, r, n, w, "t""%s", at, day, list, padded)""",
    )
    moment = dt.datetime(2024, 1, 31, 8, 30, 0, 500000, dt.UTC)
    view = '"My ""%s View"'
    assert held(dp.scan(staff_url, table=view)).rows() == [
        (True, 0.1, 12345678901234567890.0, None, "", moment, None, "{1}", "a"),
        (None, -float("inf"), 1.5, 7, '\\.\r\n"', None, dt.date(2024, 2, 29), None, None),
    ]
    exact = held(dp.scan(staff_url, table=view, schema={"n": "string"}))
    assert exact["n"].to_list() == ["12345678901234567890", "1.5"]


def test_an_empty_table_and_rows_of_nulls(staff_url):
    execute(staff_url, "CREATE VIEW one AS SELECT sex FROM staff")
    assert held(dp.scan(staff_url, table="one"))["sex"].null_count() == 20
    execute(staff_url, "DELETE FROM staff")
    assert held(dp.scan(staff_url, table="staff")).equals(STAFF.clear())


def test_through_a_pooler(postgres, pgbouncer):
    postgres.execute("CREATE TABLE pooled AS SELECT generate_series(1, 5) AS x")
    assert held(dp.scan(pgbouncer.url(), table="pooled"))["x"].sum() == 15


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("absent", "no such table"),
        ("staff; DROP TABLE staff", "no such table"),
        ("failing", "failed on one of the rows"),
        (None, "needs the name of a table"),
    ],
)
def test_a_failure_quotes_no_row_and_no_password(staff_url, table, words):
    execute(staff_url, "CREATE VIEW failing AS SELECT zip::int FROM staff")
    with pytest.raises(dp.ReticentError, match=words) as caught:
        dp.scan(staff_url, table=table)
    shown = "".join(traceback.format_exception(caught.value))
    assert (PASSWORD in shown, "Łódź" in shown) == (False, False)
    assert len(held(dp.scan(staff_url, table="staff"))) == 60


def test_a_wrong_password(staff_url):
    with pytest.raises(dp.ReticentError, match="refused the user or password"):
        dp.scan(staff_url.replace(PASSWORD, "wrong"), table="staff")


def test_a_label_is_refused(tmp_path, staff_url):
    with pytest.raises(dp.ReticentError, match="at label"):
        ask(declare(tmp_path, staff_url, f'{COPIED}\nlabel = "May"'), COUNT)


def test_equal_numerics_are_one_person(staff_url):
    numbers = "1, 1.0, 1.00, 10, 10.0, 0.50, 0.5, 0.05"
    execute(staff_url, f"CREATE VIEW ids AS SELECT unnest(ARRAY[{numbers}]) AS id")
    found = held(dp.scan(staff_url, table="ids", schema={"id": "string"}))
    assert set(found["id"]) == {"1", "10", "0.5", "0.05"}


def test_another_ledgers_copy_is_not_taken_for_this_ones(tmp_path, staff_url):
    assert ask(declare(tmp_path, staff_url, COPIED), COUNT) == [(60,)]
    execute(staff_url, "DELETE FROM staff WHERE id < 5")
    (tmp_path / "staff.db").unlink()
    declared = declare(tmp_path, staff_url, COPIED)
    assert [ask(declared, COUNT, epsilon) for epsilon in (1e15, 2e15)] == [[(50,)]] * 2
