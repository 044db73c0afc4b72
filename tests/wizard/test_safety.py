"""Who can reach the wizard, what stays text, and what a repeated or stale form does."""

import ast
import gzip
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from wizard.visitor import BY_REGION, MEAN, ORIGIN, TOKEN, beside, words

from reticent.core.errors import InvalidInputError
from reticent_cli.app import wizard
from reticent_wizard import inspection
from reticent_wizard.workspace import Workspace

ODD = "<script>x</script>\"'); DROP TABLE t; --{{7*7}}\\"


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", f"/{TOKEN}/file/choose", {}, 200),
        ("GET", f"/{TOKEN}/file/choose", {"Host": "localhost:8000"}, 200),
        ("POST", f"/{TOKEN}/file/choose", {"Origin": ORIGIN}, 303),
        ("GET", "/file/choose", {}, 403),
        ("GET", "/tokén/file/choose", {}, 403),
        ("GET", "/static/wizard.js", {}, 403),
        ("GET", f"/{TOKEN}/file/choose", {"Host": "other.test:8000"}, 403),
        ("GET", f"/{TOKEN}/file/choose", {"Origin": "http://other.test"}, 403),
        ("POST", f"/{TOKEN}/file/choose", {"Origin": "http://127.0.0.1:8001"}, 403),
        ("POST", f"/{TOKEN}/file/choose", {"Origin": "null"}, 403),
        ("POST", f"/{TOKEN}/file/choose", {}, 403),
        ("GET", f"/{TOKEN}/report/../1/download/plan.toml", {}, 404),
    ],
)
def test_the_token_host_and_origin_are_checked(start, method, path, headers, status):
    response = start().app.test_client().open(ORIGIN + path, method=method, headers=headers)
    assert response.status_code == status
    assert status != 403 or TOKEN not in response.text
    policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_names_and_values_stay_text(start):
    user, number = start(), f"n{ODD}"
    table = pl.DataFrame({ODD: [ODD, "plain"] * 500, number: [1, 2] * 500})
    pages = [user.upload(table, "a'''\u2028import os #<script>.csv"), user.protect()]
    group = {"by0": ODD, "keys0": f"{ODD}\nplain", "title": ODD}
    only = {"where0": ODD, "test0": "eq", "value0": ODD, "passing": "50"}
    pages.append(user.ask(kind="histogram", column=number, cuts="2", **group, **only))
    pages += [user.get(f"/statistics/{name}") for name in user.wizard.draft.asked]
    pages += [user.spend(title=ODD, percent="100"), user.get("/accuracy/")]
    pages += [user.get("/accuracy/preview"), *user.send("/accuracy/save", {}).json.values()]
    pages.append(user.publish())
    report = user.path
    pages += [user.get(f"{report}report.html"), user.get("/budgets/")]
    assert not any("<script>" in page for page in pages)
    assert sum(ODD in words(page) for page in pages) >= 7

    kept = user.wizard.draft.published
    found = pl.read_parquet(next((kept.folder / "report").glob("*.parquet")))
    assert found[ODD].to_list() == [ODD, ODD, "plain", "plain"]
    assert found["count"].to_list() == pytest.approx([500, 0, 0, 0], abs=40)
    cells = json.loads(user.get(f"{report}download/publish.ipynb"))["cells"]
    script = user.get(f"{report}download/publish.py")
    for code, modules in ((script, ["sys", "reticent"]), (cells[1]["source"], ["reticent"])):
        imports = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Import)]
        assert [node.names[0].name for node in imports] == modules


def test_later_steps_do_not_depend_on_the_rows(start, staff):
    def pages(table):
        user = start()
        user.prepare(table)
        (name,) = user.wizard.draft.asked
        paths = ["/statistics/", f"/statistics/{name}", "/accuracy/", "/accuracy/preview"]
        seen = "".join(map(user.get, [*paths, "/review/"]))
        # Ids are random, the seal covers the copy's random path, and a preview draws noise.
        seen = seen.replace(user.seal(), "")
        return re.sub(r"\b[0-9a-f]{12}\b|<td>[^<]*</td></tr>", "", seen)

    # Only whether any listed group has a row is told, and not which of them have.
    other = pl.DataFrame(
        [("Mars", 900, True, -7), ("West", 0, True, 9)], staff.schema, orient="row"
    )
    assert pages(staff) == pages(other)


def test_a_form_that_is_sent_twice_counts_once(start, staff):
    user = start()
    user.upload(staff)
    user.protect()
    form = f"/statistics/{user.wizard.draft.next_id}"
    for _ in range(2):
        user.post(form, **MEAN, **BY_REGION)
    assert len(user.wizard.draft.asked) == 1
    user.spend()
    seal = user.seal()
    with ThreadPoolExecutor() as pool:
        pages = pool.map(lambda _: user.post("/review/", seal=seal, agreed="on"), range(3))
    assert all("Your report is ready" in page for page in pages)
    assert "already made" in user.get("/review/")
    assert user.ledger().spent.epsilon == 0.25
    assert len(user.wizard.workspace.releases("staff")) == 1


def test_only_what_was_reviewed_and_agreed_is_published(start, staff):
    user = start()
    user.prepare(staff)
    seal, first = user.seal(), user.wizard.draft.id
    assert "Tick the box" in beside(user.post("/review/", seal=seal), "agreed")
    user.spend(percent="90")
    assert "Something changed" in user.post("/review/", seal=seal, agreed="on")
    user.prepare(staff.head(10))
    assert "another file" in user.post(f"/review/?draft={first}", seal=seal, agreed="on")
    assert [path.name for path in user.wizard.workspace.folder.iterdir()] == ["draft.json"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"%PDF-1.7", "a.csv is a PDF document"),
        ("a.csv", b"", "a.csv"),
        ("a.csv", b"x,y\n", "no rows"),
        ("a.csv", b'x,y\n1,"2\n3,4\n', "quote"),
        ("a.xlsx", b"PK\x03\x04broken", "a.xlsx"),
        ("a.parquet", b"PAR1", "Parquet"),
        ("a.toml", b"version = 1", "cannot be uploaded"),
        ("a.csv", b"x\n" * 5000, "too large"),
        ("a.csv.gz", gzip.compress(b"x\n" * 50_000), "unpacks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_message_beside_the_field(start, monkeypatch, name, content, message):
    monkeypatch.setattr(inspection, "MOST_BYTES", 5000)
    monkeypatch.setattr(inspection, "MOST_UNPACKED", 50_000)
    user = start()
    found = beside(user.upload(content, name), "file")
    assert message in found
    assert "upload-" not in found
    assert user.wizard.draft is None


def test_an_ambiguous_file_is_read_again_without_another_upload(start):
    user = start()
    assert "the date format" in beside(user.upload(b"day\n01/02/2024\n"), "file")
    assert "2024-02-01" in user.post("/file/choose", date_format="%d/%m/%Y")


def test_a_demo_that_keeps_no_ledger_takes_no_real_file(start, staff):
    user = start()
    user.wizard.workspace = Workspace(user.wizard.scratch / "demo")
    assert "This demo keeps nothing" in user.upload(staff)
    assert user.wizard.draft is None


def test_without_its_extra_the_command_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "flask", None)
    with pytest.raises(InvalidInputError, match=r"pip install .*\[wizard\]"):
        wizard()
