"""Filling in the wizard's forms through Flask's test client."""

import html
import io
import re
import tempfile
from pathlib import Path

import polars as pl
from jinja2 import MemcachedBytecodeCache

import reticent as dp
from reticent_wizard.app import create_app
from reticent_wizard.state import Wizard
from reticent_wizard.synthetic import Offer
from reticent_wizard.workspace import Workspace

ORIGIN, TOKEN = "http://127.0.0.1:8000", "token"
MEAN = {"kind": "mean", "column": "engagement", "low": "1", "high": "5"}
BY_REGION = {"by0": "region", "keys0": "North, South, East, West"}


class Compiled(dict):
    """Compiling the templates for each new wizard would be much of these tests' time."""

    set = dict.__setitem__


COMPILED = MemcachedBytecodeCache(Compiled())


class Visitor:
    """Each action gives the page that the browser would end on."""

    def __init__(self, place):
        self.wizard = Wizard(Workspace(place / "kept"), Path(tempfile.mkdtemp(dir=place)))
        self.app = create_app(self.wizard, TOKEN, 8000)
        self.app.testing = True
        self.app.jinja_env.bytecode_cache = COMPILED

    def send(self, path, data=None):
        method, client = "GET" if data is None else "POST", self.app.test_client()
        response = client.open(
            f"{ORIGIN}/{TOKEN}{path}", method=method, data=data, headers={"Origin": ORIGIN}
        )
        response.request.input_stream.close()
        if response.location:
            return self.send(response.location.removeprefix(f"/{TOKEN}"))
        self.path = path
        return response

    def get(self, path):
        return self.send(path).text

    def post(self, path, /, **data):
        return self.send(path, data).text

    def upload(self, content, name="staff.csv", path="/file/choose", **options):
        content = content if isinstance(content, bytes) else content.write_csv().encode()
        return self.post(path, file=(io.BytesIO(content), name), **options)

    def protect(self, **answers):
        usual = {**self.wizard.draft.table, "unit": "one", "holds": "on"}
        usual["same"] = usual.get("same", "").strip("?")
        return self.post("/file/check", **{**usual, **answers})

    def ask(self, **fields):
        return self.post(f"/statistics/{self.wizard.draft.next_id}", **fields)

    def clear(self):
        return self.post("/statistics/clear", all="")

    def pick(self, columns, **more):
        """Tick these columns for synthetic rows, and fill in the fields of each."""
        ids = {name: Offer(name, "").id for name in columns}
        self.post("/columns/", **{f"use{each}": "on" for each in ids.values()})
        typed = {field + ids[n]: text for n in columns for field, text in columns[n].items()}
        return self.post("/columns/values", **typed, **more)

    def wait(self):
        """Until the rows are made, or their making has failed."""
        self.wizard.job.thread.join()
        return self.get(self.path)

    def spend(self, **fields):
        return self.post("/accuracy/", **{"people": "2000", **fields})

    def seal(self):
        return re.search('name="seal" value="(\\w+)"', self.get("/review/"))[1]

    def publish(self):
        return self.post("/review/", seal=self.seal(), agreed="on")

    def prepare(self, table, name="staff.csv", **spending):
        self.upload(table, name)
        self.protect()
        self.clear()
        self.ask(**MEAN, **BY_REGION)
        return self.spend(**spending)

    def tables(self):
        """Those of the last report, in its order."""
        paths = (self.wizard.draft.published.folder / "report").glob("*.parquet")
        return [pl.read_parquet(path) for path in sorted(paths)]

    def report(self):
        return words(self.get(f"{self.path}report.html").partition("</style>")[2])

    def ledger(self, name="staff"):
        return dp.Ledger(self.wizard.workspace.ledger, name)


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page)).split())


def beside(page, field):
    """The message next to a field."""
    return words(re.search(f'id="{field}-error"[^>]*>(.*?)</p>', page, re.DOTALL)[1])
