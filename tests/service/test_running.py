"""The commands, and the service as processes that are raced, starved, stopped and killed."""

import json
import random
import signal
import socket
import ssl
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from fractions import Fraction

import psutil
import pytest
from service.serving import admit, declare, serving
from typer.testing import CliRunner

import reticent as dp
from reticent.facade import Roster, hashed
from reticent_cli.app import app

COUNT = "SELECT COUNT(*) AS n FROM staff"


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def listed(path):
    rows = json.loads(command("analyst", "list", path, "--format", "json").stdout)
    return {each.pop("analyst"): each for each in rows}


def test_analysts_are_added_listed_changed_and_revoked(tmp_path):
    path = declare(tmp_path, budget="epsilon = 2.0, delta = 1e-6")
    assert listed(path) == {}
    (token,) = command("analyst", "add", path, "ann", "--share", 0.25).stdout.splitlines()
    command("analyst", "add", path, "bob", "--epsilon", 1, "--delta", 0, "--days", 0)
    command("analyst", "add", path, "cy", "--curator")
    assert Roster(path).standing().holder_of(hashed(token)) == "ann"
    assert [(x["status"], x["allowance"]) for x in listed(path).values()] == [
        ("active", "epsilon=0.5, delta=2.5e-07"),
        ("expired", "epsilon=1"),
        ("curator", "epsilon=0"),
    ]
    for arguments, cause in [
        (("add", "ann", "--share", 0.1), "has a token already"),
        (("add", "di"), "one of a share"),
        (("add", "di", "--share", 1.5), "within the total"),
        (("add", "di", "--share", -1), "above 0"),
        (("add", "di", "--rho", 0.1), "in epsilon"),
        (("add", "d\ni", "--share", 0.1), "one line"),
        (("revoke", "di"), 'no analyst "di"'),
    ]:
        with pytest.raises(dp.ReticentError, match=cause):
            command("analyst", arguments[0], path, *arguments[1:])
    command("analyst", "allow", path, "ann", "--epsilon", 2)
    command("analyst", "revoke", path, "ann")
    assert "revoked" in command("analyst", "resume", path, "ann").stderr
    assert Roster(path).standing().holder_of(hashed(token)) is None
    assert listed(path)["ann"]["left"] == "epsilon=2, delta=1e-06"
    ledger = dp.Ledger(tmp_path / "staff.db", "staff")
    ledger.verify()
    assert hashed(token) not in ledger.history().write_json()


def test_under_a_gaussian_total_an_epsilon_is_read_as_the_total_s_is(tmp_path):
    path = declare(tmp_path, budget='epsilon = 2.0, delta = 1e-6, composition = "gaussian"')
    command("analyst", "add", path, "ann", "--epsilon", 2)
    assert listed(path)["ann"]["allowance"].startswith("100% of epsilon=2")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--host", "0.0.0.0"], "unencrypted"),
        (["--cert", "none.pem"], "--key"),
        (["--cert", "none.pem", "--key", "none.pem"], "cannot be used"),
        (["--demo"], "or pass --demo"),
    ],
)
def test_the_service_does_not_start_unsafely(tmp_path, options, cause):
    with pytest.raises(dp.ReticentError, match=cause):
        command("serve", tmp_path / "staff.toml", *options)


@pytest.mark.slow
def test_the_demo_has_two_analysts(tmp_path):
    with serving(tmp_path, "--demo") as server:
        tokens = dict(server.process.stdout.readline().split() for _ in range(3))
        first, second = (server.connect(tokens[x]) for x in ("analyst_a", "analyst_b"))
        releases = [x.sql(COUNT, share=0.1).release() for x in (first, second)]
        assert releases[0].collect().item() == pytest.approx(5000, abs=100)
        assert releases[0].collect().equals(releases[1].collect())
        assert second.remaining_privacy_loss().share == Fraction(2, 5)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0


@pytest.mark.slow
def test_tls(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    files = "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert
    subprocess.run([*making.split(), *files], check=True, capture_output=True)
    with serving(tmp_path, declare(tmp_path), "--cert", cert, "--key", key) as server:
        trusting = ssl.create_default_context(cafile=cert)
        with urllib.request.urlopen(f"{server.url}/healthz", context=trusting) as response:
            assert (response.url[:6], json.load(response)) == ("https:", {"status": "ok"})
        with pytest.raises(dp.LedgerError, match="certificate"):
            server.connect("token")


def wait_for_a_charge(path):
    while not Roster(path).standing().budget_of("ann")["spent"]["epsilon"]:
        time.sleep(0.01)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_stopping_loses_no_answer(tmp_path, number):
    path = declare(tmp_path, service="most_rows = 2000\npace = 4")
    token = admit(path, "ann")
    with serving(tmp_path, path) as server, ThreadPoolExecutor() as threads:
        workers = psutil.Process(server.process.pid).children()
        asked = threads.submit(server.ask, token, sql=COUNT, epsilon=1)
        wait_for_a_charge(path)
        server.process.send_signal(number)
        deadline = time.monotonic() + 30
        while server.process.poll() is None or any(map(is_running, workers)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert number == signal.SIGKILL or asked.result().status == 200
    assert Roster(path).history("ann", None, 9)[0]["status"] == "answer stored"


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.slow
def test_a_worker_that_is_lost_is_reported_on_time_and_replaced(tmp_path):
    path = declare(tmp_path, service="most_rows = 2000\npace = 4\nmemory_mb = 500")
    token = admit(path, "ann")
    with serving(tmp_path, path) as server, ThreadPoolExecutor() as threads:
        seconds = server.ask(token, sql=COUNT, epsilon=1, dry_run=True).json["seconds"]
        start, asked = time.monotonic(), threads.submit(server.ask, token, sql=COUNT, epsilon=1)
        wait_for_a_charge(path)
        for each in psutil.Process(server.process.pid).children():
            if "spawn_main" in " ".join(each.cmdline()):
                each.kill()
        assert asked.result().status == 424
        assert time.monotonic() - start > seconds
        again = server.ask(token, sql=COUNT, epsilon=1).json
        assert (again["charged"], again["left"]["epsilon"]) == (False, 199)
        assert Roster(path).standing().budget_of("ann")["faults"] == 1

        text = "note"
        for _ in range(9):
            text = f"REPLACE({text}, 'e', '{'e' * 10}')"
        huge = f"SELECT LENGTH({text}) FROM (SELECT 'e' AS note, COUNT(*) FROM staff)"
        start, stopped = time.monotonic(), server.ask(token, sql=huge, epsilon=1)
        assert "too much time or memory" in stopped.json["error"]
        assert (stopped.status, Roster(path).standing().budget_of("ann")["faults"]) == (424, 2)
        assert time.monotonic() - start > 20, "when its memory ran out is not shown"
        assert server.ask(token, sql=huge, epsilon=1).status == 400, "no row is read for it now"
        assert Roster(path).standing().budget_of("ann")["faults"] == 2
        assert server.ask(token, sql=COUNT, epsilon=2).status == 200


@pytest.mark.slow
def test_fifty_clients_on_two_servers_with_kills_overspend_nothing_and_lose_nothing(
    tmp_path, postgres
):
    """Five allowances of 10 are more than the total of 40, and 100 questions are more than both."""
    location = postgres.new_location()
    path = declare(tmp_path, ledger=location, budget="epsilon = 40.0")
    tokens = {f"analyst{i}": admit(path, f"analyst{i}", 0.25) for i in range(5)}
    with ExitStack() as stack, ThreadPoolExecutor(50) as threads:
        with socket.socket() as first, socket.socket() as second:
            for each in first, second:
                each.bind(("127.0.0.1", 0))
            ports = first.getsockname()[1], second.getsockname()[1]
        servers = [stack.enter_context(serving(tmp_path, path, port=port)) for port in ports]

        def ask(token, number, chance):
            while True:
                with suppress(OSError):
                    sql = f"{COUNT} WHERE id > {number}"
                    return chance.choice(servers).ask(token, sql=sql, epsilon=1)
                time.sleep(0.2)

        def client(seed):
            chance, name = random.Random(seed), f"analyst{min(seed // 6, 4)}"
            numbers = [chance.randrange(100) for _ in range(3)]
            return [(number, ask(tokens[name], number, chance)) for number in numbers]

        clients, ledger = threads.map(client, range(50)), dp.Ledger(location, "staff")
        for place, spent in enumerate((5, 18, 30)):
            while ledger.spent.epsilon < spent:
                time.sleep(0.02)
            servers[place % 2].kill()
            servers[place % 2] = stack.enter_context(serving(tmp_path, path, port=ports[place % 2]))
        replies = [each for found in clients for each in found]

    assert {reply.status for _, reply in replies} == {200, 402}
    charges = ledger.history().filter(action="charge")
    assert charges.height == ledger.spent.epsilon == 40 == charges["detail"].n_unique()
    assert charges["user"].value_counts()["count"].max() == 10
    assert set(charges["status"]) == {"answer stored"}
    answered = [reply.json for _, reply in replies if reply.status == 200]
    assert {each["entry"] for each in answered} == set(charges["entry"])
    for each in answered:
        assert ledger.answer(each["entry"]).collect().item() == each["rows"][0]["n"]
    ledger.verify()
