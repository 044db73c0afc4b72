"""Stock clients on the SQL port. At an epsilon of 40, a count is wrong less than once in 1e17."""

import math
import os
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import date, datetime, timedelta
from pathlib import Path

import pandas as pd
import pymysql
import pytest
import sqlalchemy
from service.serving import admit, declare, serving

from reticent.facade import Roster
from reticent_service import mysql
from reticent_service.service import MOST_BYTES

pytestmark = pytest.mark.thorough

COLUMNS = ["id", "region", "age", "pay", "day", "note"]


def connect(server, name, token, **options):
    options = {"host": "127.0.0.1", "port": server.sql_port, "read_timeout": 120, **options}
    return pymysql.connect(user=name, password=token, **options)


@pytest.fixture
def db(server, name, token):
    with connect(server, name, token) as connection:
        yield connection


def fetch(db, text, *values):
    with db.cursor() as cursor:
        cursor.execute(text, values or None)
        return list(cursor.fetchall())


def heads(db, text):
    with db.cursor() as cursor:
        cursor.execute(text)
        return [each[0] for each in cursor.description]


def left(db):
    return fetch(db, "SELECT @@budget_left")[0][0]


@contextmanager
def refused(code, words):
    with pytest.raises(pymysql.MySQLError) as caught:
        yield
    assert caught.value.args[0] == code
    assert words in caught.value.args[1]


def program(name):
    if (found := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


def output(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def mariadb(server, name, token, text, *options):
    address = "--no-defaults", "--host=127.0.0.1", f"--port={server.sql_port}", "--batch"
    return output(program("mariadb"), *address, f"-u{name}", f"-p{token}", *options, "-e", text)


def test_a_query_is_charged_once_and_explained_in_warnings(db, server, token):
    fetch(db, "SET epsilon = 40")
    text = "SELECT region, COUNT(*) n FROM staff WHERE id < 400 GROUP BY 1 USING KEYS ['south']"
    assert fetch(db, text) == [("south", 100)]
    guarantee, *_, price = (message for _, _, message in db.show_warnings())
    assert "epsilon=40" in guarantee
    assert price.startswith("This cost epsilon=40")
    fetch(db, "SET intervals = 1")
    assert heads(db, text) == ["region", "n", "n_low", "n_high"]
    assert db.show_warnings()[-1][2].startswith("This cost nothing")
    assert [row[:2] for row in fetch(db, "SHOW BUDGET")] == [
        ("allowance", 200),
        ("spent", 40),
        ("left", 160),
    ]
    (entry,) = server.call("/v1/datasets/staff/history", token).json["entries"]
    assert entry["request"]["sql"] == text


def test_each_spend_replaces_the_others(db):
    def price():
        with db.cursor(pymysql.cursors.DictCursor) as cursor:
            cursor.execute("/* a tool */ EXPLAIN SELECT COUNT(*) FROM staff WHERE id < 401")
            return cursor.fetchone()

    assert price()["share"] == pytest.approx(0.01)
    fetch(db, "SET SESSION epsilon = 2, @@delta = 1e-9")
    assert price()["share"] == pytest.approx(0.002)
    fetch(db, "SET share = '0.05'")
    assert price()["share"] == pytest.approx(0.05)
    fetch(db, "SET accuracy = 30")
    assert 28 < price()["accuracy"] <= 30
    assert fetch(db, "SELECT @@epsilon, @@share, @@accuracy, @@delta") == [(None, None, 30, 1e-9)]
    fetch(db, "SET accuracy = DEFAULT")
    assert price()["share"] == pytest.approx(0.01)
    assert left(db) == 200


def test_an_error_says_what_to_set(db):
    fetch(db, "SET epsilon = 1")
    with refused(1064, "SET delta"):
        fetch(db, "SELECT day, COUNT(*) FROM staff GROUP BY day")
    fetch(db, "SET accuracy = 5")
    with refused(1064, "SET group_size"):
        fetch(db, "EXPLAIN SELECT AVG(pay) FROM staff")
    fetch(db, "SET group_size = 500")
    assert fetch(db, "EXPLAIN SELECT AVG(pay) FROM staff")[0][0] == "avg_pay"


def test_bound_values_keep_their_meaning_and_their_types(db):
    fetch(db, "SET epsilon = 40")
    values = "it's \\' OR 1=1 -- \"é\"\n\\", -1.5, True, None
    text = """
        SELECT COUNT(*), %s a, %s b, %s = 1 c, %s d, DATE '2024-02-29' e,
            TIMESTAMP '2024-01-02 03:04:05.5' f, TIME '01:02:03' g, CAST('-inf' AS DOUBLE) h,
            CAST('nan' AS DOUBLE) i
        FROM staff WHERE id < 402 AND "day" = %s AND note <> %s
    """
    ((*row, nan),) = fetch(db, text, *values, date(2024, 1, 1), "x' OR 'a' = 'a")
    moments = date(2024, 2, 29), datetime(2024, 1, 2, 3, 4, 5, 500_000), timedelta(seconds=3723)
    assert row == [134, *values, *moments, -math.inf]
    assert math.isnan(nan)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("SELECT 1, 'a;b' FROM DUAL;", [(1, "a;b")]),
        ("SELECT DATABASE(), VERSION() = @@version, @@session.autocommit", [("staff", 1, 0)]),
        ("SHOW DATABASES", [("staff",), ("information_schema",)]),
        ("SHOW TABLES", [("staff",), ("regions",), ("crowd",)]),
        ("SHOW FULL TABLES FROM `staff` LIKE 're%'", [("regions", "BASE TABLE")]),
        ("SHOW FULL TABLES WHERE Table_type = 'VIEW'", []),
        ("SHOW COLUMNS FROM staff.staff LIKE 'pay'", [("pay", "double", "YES", "", None, "")]),
        ("DESCRIBE crowd", [(name, "bigint", "YES", "", None, "") for name in ("id", "n")]),
        ("SHOW VARIABLES LIKE 'max\\_allowed%'", [("max_allowed_packet", str(MOST_BYTES))]),
        (
            "SELECT c.column_name, UPPER(data_type) FROM information_schema.columns c "
            "JOIN information_schema.tables t USING (table_name) WHERE t.table_schema = DATABASE() "
            "AND table_name = 'staff' AND ordinal_position > 4 ORDER BY ordinal_position DESC",
            [("note", "TEXT"), ("day", "DATE")],
        ),
        ("SELECT IF(LOCATE('b', 'ab'), CONVERT(LEAST('7', '8'), UNSIGNED INTEGER), 0)", [(7,)]),
        ("/*!40101 SET NAMES latin1 */", []),
        ("SET NAMES utf8mb4 COLLATE utf8mb4_bin, sql_mode = CONCAT(@@sql_mode, ',ANSI')", []),
        ("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", []),
        ("START TRANSACTION READ ONLY", []),
    ],
)
def test_what_tools_ask_is_answered_for_free(db, text, rows):
    assert fetch(db, text) == rows
    assert left(db) == 200


def test_the_database_can_be_changed_to_the_schema(db):
    fetch(db, "USE information_schema")
    assert fetch(db, "SELECT COUNT(*) FROM tables") == [(3,)]
    db.select_db("staff")
    assert heads(db, "SELECT @@version, DATABASE(), 2 AS b") == ["@@version", "DATABASE()", "b"]
    assert fetch(db, "SELECT DATABASE()") == [("staff",)]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("SELECT * FROM staff LIMIT 0", COLUMNS),
        ("SELECT s.* FROM `staff`.`staff` AS s WHERE 1=0", COLUMNS),
        ("SELECT TRUE AS `_`, coast FROM regions WHERE 1 <> 1 LIMIT 0", ["_", "coast"]),
        ("SELECT region, AVG(pay) AS p FROM staff GROUP BY region LIMIT 0", ["region", "p"]),
        ("SELECT * FROM (SELECT COUNT(*) AS n FROM staff) AS q WHERE (0 = 1)", ["n"]),
    ],
)
def test_a_probe_gives_columns_and_no_rows_for_free(db, text, names):
    assert heads(db, text) == names
    assert fetch(db, text) == []
    assert left(db) == 200


_MANY = ", ".join(f"information_schema.columns c{n}" for n in range(12))
REFUSALS = {
    "SELECT * FROM staff": (1064, "only statistics can be released"),
    "SELECT COUNT(*) FROM staff; SELECT 1": (1064, "several statements"),
    "DROP TABLE staff": (1064, "Only a SELECT"),
    "LOAD DATA LOCAL INFILE 'absent.csv' INTO TABLE staff": (1064, "Only a SELECT"),
    "KILL 1": (1095, "cannot be stopped"),
    "USE other": (1049, 'Use "staff"'),
    "DESCRIBE other": (1146, '"regions"'),
    "SHOW PROCESSLIST": (1064, "SHOW DATABASES"),
    "SET epsilom = 1": (1193, "epsilon"),
    "SET epsilon = 3, share = 2": (1231, "less than or equal to 1"),
    "SET epsilon = 1 + 1": (1231, "a number"),
    "SET NAMES latin1": (1115, "utf8mb4"),
    "SELECT @@nothing": (1193, "SHOW VARIABLES"),
    "SELECT zeroblob(10)": (1064, "not authorized"),
    "SELECT (SELECT 1)": (1064, "no subquery"),
    f"SELECT COUNT(*) FROM {_MANY} WHERE c11.extra >= c0.extra": (1064, "takes too long"),
    "SELECT " + "1, " * 1500 + "1": (1064, "2,000 words"),
    "SELECT " + "." * 60_000: (1064, "50,000 characters"),
    b"SELECT '\xff'": (1064, "not UTF-8"),
}


@pytest.mark.parametrize("text", REFUSALS, ids=lambda text: str(text)[:40])
def test_a_refusal_is_in_words_and_changes_nothing(db, text):
    with refused(*REFUSALS[text]):
        fetch(db, text)
    assert fetch(db, "SELECT @@budget_left, @@epsilon") == [(200, None)]


def test_an_allowance_holds(db):
    fetch(db, "SET epsilon = 201")
    with refused(1226, "epsilon=200"):
        fetch(db, "SELECT COUNT(*) FROM staff WHERE id < 403")
    assert left(db) == 200


def test_only_an_analysts_own_token_logs_in(server, declaration, name, token):
    others = admit(declaration, f"{name}-other")
    for user, password in [(name, others), (name, ""), ("nobody", token), (token, ""), ("", "")]:
        with refused(1045, "The token is missing, wrong"):
            connect(server, user, password)
    with refused(1049, "no such database"):
        connect(server, name, token, database="other")
    with connect(server, name, token) as db, refused(1064, "marker"):
        fetch(db, "SELECT COUNT(marker) FROM staff")
    logged = server.log.read_text()
    assert f"400 sql {name} on staff" in logged
    assert token not in logged
    assert "marker" not in logged


def test_a_revocation_holds_on_an_open_connection(server, declaration, db, name, token):
    Roster(declaration).revoke(name)
    admit(declaration, name)
    with refused(1045, "revoked"):
        fetch(db, "SHOW TABLES")
    with refused(1045, "revoked"):
        connect(server, name, token)


def test_a_large_packet_is_refused(db):
    with refused(1153, "1,000,000 bytes"):
        fetch(db, "SELECT 1" + " " * MOST_BYTES)


def test_pandas_reads_through_sqlalchemy(server, name, token):
    engine = sqlalchemy.create_engine(
        f"mysql+pymysql://{name}:{token}@127.0.0.1:{server.sql_port}/staff",
        connect_args={"init_command": "SET epsilon = 40"},
        poolclass=sqlalchemy.NullPool,
    )
    (found := sqlalchemy.MetaData()).reflect(engine)
    assert set(found.tables) == {"staff", "regions", "crowd"}
    assert not sqlalchemy.inspect(engine).has_table("other")
    staff = found.tables["staff"]
    types = [str(each.type) for each in staff.c]
    assert types == ["BIGINT", "TEXT", "BIGINT", "DOUBLE", "DATE", "TEXT"]
    query = sqlalchemy.select(staff.c.region, sqlalchemy.func.count().label("n"))
    query = query.where(staff.c.id < 404, staff.c.note.not_in(["\\'"])).group_by(staff.c.region)
    frame = pd.read_sql(query.order_by(staff.c.region), engine)
    assert frame.to_dict("list") == {"region": ["north", "south"], "n": [303, 101]}


def test_the_mariadb_client(server, name, token):
    text = "USE staff; SHOW TABLES; SET epsilon = 40; SELECT COUNT(*) n FROM staff WHERE id < 405"
    lines = mariadb(server, name, token, text, "--show-warnings", "--default-auth=client_ed25519")
    assert lines.startswith("Tables_in_staff\nstaff\nregions\ncrowd\nn\n405\nNote")


@pytest.mark.slow
def test_a_c_program_on_libmariadb(server, declaration, name, token, tmp_path):
    flags = output(program("mariadb_config"), "--cflags", "--libs").split()
    output(program("cc"), Path(__file__).with_name("sql_client.c"), "-o", tmp_path / "c", *flags)
    other = f"{name}-other", admit(declaration, f"{name}-other", 0.1)
    lines = output(tmp_path / "c", server.sql_port, name, token, *other).splitlines()
    rest = "0.5|2024-02-29|2024-01-02 03:00:00.000006|NULL|3|1|"
    assert dict(line.split(": ") for line in lines) == {
        "fields": "2 coast",
        "columns": "2",
        "parameters": "7",
        "after preparing": "200.0",
        "bound": f"302|?|it's \\' OR 1=1 -- ? \\|{rest}",
        "again": f"302|?|in 'parts|{rest}",
        "cursor": "north|225|south|76|",
        "after running": "120.0",
        "too long": "1153",
        "held": f"{mysql.MOST_PREPARED} 1461",
        "after reset": "NULL",
        "changed": f"{name}-other@% 100.0 1",
        "wrong token": "1045",
        "still open": "0",
    }


@pytest.mark.slow
def test_connections_are_limited_and_must_log_in_soon(tmp_path):
    path = declare(tmp_path)
    token, others = admit(path, "ana"), admit(path, "ben")
    with serving(tmp_path, path, "--sql-port", "0") as server, ExitStack() as stack:
        first, *_ = (
            stack.enter_context(connect(server, "ana", token)) for _ in range(mysql.MOST_OF_ONE)
        )
        with refused(1040, "An analyst may have"):
            connect(server, "ana", token)
        silent = [
            stack.enter_context(socket.create_connection(("127.0.0.1", server.sql_port), 30))
            for _ in range(mysql.MOST_CONNECTIONS - mysql.MOST_OF_ONE + 1)
        ]
        with refused(1040, "The service may have"):
            connect(server, "ben", others)
        while silent[0].recv(1000):
            pass
        with connect(server, "ben", others) as db:
            assert left(db) == left(first) == 200


@pytest.mark.slow
def test_tls_is_required_once_it_is_offered(tmp_path):
    path, cert, key = declare(tmp_path), tmp_path / "cert.pem", tmp_path / "key.pem"
    subject = "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"
    files = "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert
    output(program("openssl"), "req", "-x509", *files, *subject)
    token = admit(path, "ana")
    with serving(tmp_path, path, "--sql-port", "0", "--cert", cert, "--key", key) as server:
        with refused(3159, "needs TLS"):
            connect(server, "ana", token, ssl_disabled=True)
        assert mariadb(server, "ana", token, "SELECT 7 a", f"--ssl-ca={cert}") == "a\n7\n"
        checked = {"ssl_ca": str(cert), "ssl_verify_cert": True, "ssl_verify_identity": True}
        with connect(server, "ana", token, **checked) as db:
            keys = ", ".join(map(str, range(3000)))
            text = f"SELECT age, '{'x' * 100}', COUNT(*) FROM staff GROUP BY 1 USING KEYS [{keys}]"
            assert len(fetch(db, text)) == 3000
            server.process.send_signal(signal.SIGTERM)
            assert server.process.wait(30) == 0


@pytest.mark.slow
def test_the_token_picks_the_dataset_and_a_refresh_is_free(tmp_path):
    paths = declare(tmp_path), declare(tmp_path, "guests", ledger="guests.db", reuse=True)
    staff, guests = (admit(path, "ana") for path in paths)
    with serving(tmp_path, *paths, "--sql-port", "0") as server:
        with refused(1049, 'Use "staff"'):
            connect(server, "ana", staff, database="guests")
        tiles = "SELECT region, COUNT(*) FROM guests GROUP BY 1", "SELECT SUM(pay) FROM guests"
        seen = []
        for _ in range(2):
            with connect(server, "ana", guests) as db:
                seen.append(([fetch(db, each) for each in tiles], left(db)))
        assert seen[0] == seen[1]
        assert seen[0][1] < 200


@pytest.mark.slow
def test_stopping_lets_a_query_under_way_send_its_answer(tmp_path):
    path = declare(tmp_path, service="most_rows = 2000\nmost_faults = 1000\npace = 20")
    token = admit(path, "ana")
    with (
        serving(tmp_path, path, "--sql-port", "0") as server,
        connect(server, "ana", token, init_command="SET epsilon = 40") as db,
        connect(server, "ana", token) as idle,
        ThreadPoolExecutor() as threads,
    ):
        answer = threads.submit(fetch, db, "SELECT COUNT(*) FROM staff")
        while left(idle) == 200 and not answer.done():
            time.sleep(0.01)
        server.process.send_signal(signal.SIGTERM)
        assert not answer.done()
        assert answer.result() == [(1000,)]
        assert server.process.wait(30) == 0
