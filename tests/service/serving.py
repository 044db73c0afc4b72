"""A real `reticent serve` on loopback, with a made-up dataset and its analysts."""

import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

import reticent as dp
from reticent.facade import Roster

RETICENT = [sys.executable, "-m", "reticent"]
ROWS = 1000
DECLARATION = """
name = "{name}"
source = "{name}.csv"
ledger = "{ledger}"
reuse = {reuse}
unit = {{ {unit} }}
budget = {{ {budget} }}
public = {{ regions = "regions.csv", crowd = "crowd.csv" }}

[service]
{service}

[columns]
id = {{ type = "int" }}
region = {{ type = "string", keys = ["north", "south"], labels = ["North", "South"] }}
age = {{ type = "int", bounds = [0, 100] }}
pay = {{ type = "float", bounds = [0, 200] }}
day = {{ type = "date" }}
note = {{ type = "string", longest = 40 }}
"""


def rows(count=ROWS):
    random, ids = np.random.default_rng(0), np.arange(count)
    return pl.DataFrame(
        {
            "id": ids,
            "region": np.where(ids % 4, "north", "south"),
            "age": random.integers(18, 70, count),
            "pay": random.uniform(0, 200, count),
            "day": [date(2024, 1, 1) + timedelta(int(x)) for x in ids % 3],
            "note": [f"secret-{x % 5}" for x in ids],
        }
    )


def declare(
    folder,
    name="staff",
    *,
    ledger="staff.db",
    unit="contributions = 1",
    budget="epsilon = 1000.0, delta = 1e-3",
    reuse=False,
    service="most_rows = 2000\nmost_faults = 1000",
    count=ROWS,
):
    """Faults do not suspend anyone by default, since a busy machine makes queries late."""
    rows(count).write_csv(folder / f"{name}.csv")
    (folder / "regions.csv").write_text("region,coast\nnorth,cold\nsouth,warm\n")
    (folder / "crowd.csv").write_text("id,n\n" + "".join(f"7,{n}\n" for n in range(100)))
    path = folder / f"{name}.toml"
    said = {"unit": unit, "budget": budget, "service": service, "reuse": json.dumps(reuse)}
    path.write_text(DECLARATION.format(name=name, ledger=ledger, **said))
    return path


def admit(path, name, share=0.2):
    """With no share, the token is a curator's."""
    roster = Roster(path)
    return roster.add(name, share and roster.allowance(share, None, None, None), None)


@dataclass
class Response:
    status: int
    body: bytes
    headers: object

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    sql_port: int | None
    log: object

    def call(self, path, token=None, body=None, **headers):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **headers}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        request = urllib.request.Request(self.url + path, data, headers)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request, timeout=120
            )
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Response(response.status, response.read(), response.headers)

    def ask(self, token, dataset="staff", **body):
        return self.call(f"/v1/datasets/{dataset}/queries", token, body)

    def connect(self, token):
        return dp.connect(self.url, token=token)

    def kill(self):
        """With its workers."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def serving(folder, *arguments, port=0):
    """The arguments are those of the command: declarations, and options."""
    log = folder / "service.log"
    command = [*RETICENT, "serve", *map(str, arguments), "--port", str(port)]
    with (
        log.open("a") as stderr,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=stderr, text=True, start_new_session=True
        ) as process,
    ):
        server = Server(process, process.stdout.readline().strip(), None, log)
        try:
            assert server.url, log.read_text()
            if "--sql-port" in arguments:
                server.sql_port = int(process.stdout.readline().split()[-1])
            yield server
        finally:
            server.kill()
