"""The routes, as any HTTP client finds them."""

import io
import json
import subprocess
import time
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from service.serving import RETICENT, ROWS, admit, declare, serving

import reticent as dp
from reticent.facade import Roster

STAFF = "/v1/datasets/staff"
COUNT = "SELECT COUNT(*) AS n FROM staff"


def own(name):
    """A query that no other test asks."""
    return f"SELECT region, COUNT(*) AS {name} FROM staff GROUP BY region"


def spent(server, token):
    return server.call(f"{STAFF}/budget", token).json["spent"]["epsilon"]


def test_a_dataset_lists_its_public_facts_and_no_path(server, token, declaration):
    response = server.call("/v1/datasets", token)
    (dataset,) = response.json["datasets"]
    assert dataset["columns"][2] == {"name": "age", "type": "int", "bounds": [0, 100]}
    assert dataset["columns"][1]["labels"] == ["North", "South"]
    assert [each["name"] for each in dataset["public_tables"]["regions"]] == ["region", "coast"]
    assert (dataset["budget"]["left"]["epsilon"], dataset["budget"]["left"]["delta"]) == (200, 2e-4)
    whole = server.call(STAFF, token).body.decode()
    assert not any(x in whole for x in (str(declaration.parent), "staff.csv", "staff.db", "secret"))
    assert server.call("/healthz").json == {"status": "ok"}


def test_a_query_is_priced_then_paid_once_under_the_name_of_its_analyst(
    server, token, name, declaration
):
    priced = server.ask(token, sql=own(name), epsilon=2, dry_run=True).json
    assert (priced["cost"]["epsilon"], priced["refusal"], priced["charged"]) == (2, None, False)
    assert priced["summary"][0]["accuracy"] == 1
    assert spent(server, token) == 0

    start, first = time.monotonic(), server.ask(token, sql=own(name), epsilon=2).json
    assert time.monotonic() - start >= priced["seconds"] > 0
    assert (first["charged"], first["left"]["epsilon"]) == (True, 198)
    north, south = first["rows"]
    assert north[f"{name}_low"] <= north[name] <= north[f"{name}_high"]
    assert (north[name], south[name]) == pytest.approx((750, 250), abs=15)

    again = server.ask(token, sql=own(name), epsilon=2).json
    assert again == {**first, "charged": False}
    assert server.ask(token, sql=own(name), epsilon=2, dry_run=True).json["cost"]["epsilon"] == 0
    history = dp.Ledger(declaration.with_suffix(".db"), "staff").history()
    assert history.filter(entry=first["entry"])["user"].item() == name

    other = admit(declaration, f"{name} too")
    arrow = server.call(
        f"{STAFF}/queries",
        other,
        {"sql": own(name), "epsilon": 2},
        Accept="application/vnd.apache.arrow.stream",
    )
    assert pl.read_ipc_stream(io.BytesIO(arrow.body)).to_dicts() == first["rows"]
    assert arrow.headers["Reticent-Entry"] == str(first["entry"])
    text = server.ask(other, sql=own(name), epsilon=2, format="csv").body
    assert pl.read_csv(text).to_dicts() == first["rows"]
    assert spent(server, other) == 0


def test_an_analyst_sees_their_own_history_alone(server, token, name, declaration):
    other = admit(declaration, f"{name} too")
    entries = [server.ask(token, sql=own(name), epsilon=x).json["entry"] for x in (1, 2)]
    newest, oldest = server.call(f"{STAFF}/history", token).json["entries"]
    assert [oldest["entry"], newest["entry"]] == entries
    assert newest["request"] == {"sql": own(name), "epsilon": 2}
    assert server.call(f"{STAFF}/history?before={entries[1]}", token).json["entries"] == [oldest]
    assert server.call(f"{STAFF}/history/{entries[0]}", token).json == oldest
    assert server.call(f"{STAFF}/history", other).json == {"entries": []}
    for path in f"/history/{entries[0]}", f"/history?before={entries[1]}", "/history/1":
        assert server.call(STAFF + path, other).status == 404
    assert server.call(f"{STAFF}/analysts", token).status == 403

    curator = admit(declaration, f"{name} curator", share=None)
    everyone = {x["analyst"]: x for x in server.call(f"{STAFF}/analysts", curator).json["analysts"]}
    assert everyone[name]["spent"]["epsilon"] == 3
    assert server.ask(curator, sql=own(name), epsilon=1).status == 403


def test_with_no_budget_a_query_takes_the_default(server, token, name):
    priced = server.ask(token, sql=own(name), dry_run=True).json
    assert priced["cost"]["share"] == 0.01


def test_an_allowance_and_its_delta_are_never_passed(server, declaration, name):
    token = admit(declaration, name, 0.001)
    refused = server.ask(token, sql=own(name), epsilon=1.5)
    assert refused.status == 402
    assert "only epsilon=1, delta=1e-06 of your allowance" in refused.json["error"]
    assert "allowance" in server.ask(token, sql=own(name), epsilon=2, dry_run=True).json["refusal"]
    keys = "SELECT note FROM staff GROUP BY note"
    assert server.ask(token, sql=keys, epsilon=0.1, delta=2e-6).status == 402
    assert spent(server, token) == 0
    assert server.ask(token, sql=own(name), epsilon=1).json["left"]["epsilon"] == 0


GROWN = "CASE WHEN id = 7 THEN REPEAT('a', 2000) ELSE '' END"
REPLACED = "note"
for _ in range(6):
    REPLACED = f"REPLACE({REPLACED}, 'e', 'eeeeeeeeee')"
JOINS = " ".join(f"JOIN crowd c{i} ON c{i}.id = staff.id" for i in range(3))
REFUSED = [
    (f"{COUNT} WHERE REGEXP_MATCHES(note, '(?:a?){{2000}}a{{2000}}[^a]')", "pattern"),
    (f"{COUNT} WHERE REGEXP_MATCHES(note, '(?x)a{{#}}\n2000}}')", "pattern"),
    (f"{COUNT} WHERE REGEXP_MATCHES({GROWN}, '(?:a?){{2000}}a{{2000}}[^a]')", "pattern|REPEAT"),
    (f"{COUNT} {JOINS}", "100 rows of one"),
    (f"{COUNT} WHERE LENGTH({REPLACED}) > 5", "grow a text"),
    (f"{COUNT} JOIN (VALUES (7, 'a'), (7, 'b')) v(id, x) USING (id)", "curator's public"),
    ("SELECT * FROM staff", "rows|statistic"),
    ("SELECT COUNT(*) FROM read_csv('staff.csv')", "function|file"),
    ("SELECT COUNT(*) FROM 'staff.csv'", "table|file"),
    (
        "SELECT k, COUNT(id) FROM GENERATE_SERIES(1, 100001) g(k) LEFT JOIN staff ON id = k "
        "GROUP BY k",
        "100,000",
    ),
]


@pytest.mark.parametrize(("sql", "cause"), REFUSED, ids=range(len(REFUSED)))
def test_a_query_whose_work_has_no_bound_is_refused_for_free(server, token, sql, cause):
    for dry_run in (True, False):
        refused = server.ask(token, sql=sql, epsilon=1, dry_run=dry_run)
        assert refused.status == 400
        assert pl.Series([refused.json["error"]]).str.contains(cause).item(), refused.json
    assert server.call(f"{STAFF}/history", token).json["entries"] == []


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"sql": COUNT, "epsilon": 1e-20}, 400, "at least epsilon=0.001"),
        ({"sql": COUNT, "accuracy": 1e9}, 400, "at least"),
        ({"sql": COUNT, "epsilon": 1, "share": 0.1}, 400, "one budget"),
        ({"sql": COUNT, "epsilon": "1/0"}, 400, "epsilon"),
        ({"sql": COUNT, "rho": 1}, 400, "in epsilon"),
        ({"sql": COUNT, "epsilon": 1, "fresh": True}, 400, "fresh"),
        ({"sql": COUNT, "epsilon": 1, "user": "someone"}, 400, "user"),
        ({"sql": COUNT, "epsilon": 1, "tables": {"t": "staff.csv"}}, 400, "tables"),
        ({"epsilon": 1}, 400, "either sql or plan"),
        ({"plan": 'dataset = "mine.toml"', "epsilon": 1}, 400, "not a plan"),
        ({"plan": {"dataset": "mine.toml", "query": [{"sql": COUNT}]}}, 400, "not a plan"),
        ({"plan": {"version": 1, "plan": {"Scan": {"source": ""}}}}, 400, "refused"),
        ({"sql": f"{COUNT} WHERE id = 5", "spend": False}, 402, "stored"),
        ({"sql": " " * 1_000_001}, 413, "1,000,000 bytes"),
        (b"\xff{", 400, "JSON|body"),
        (b"[" * 100_000, 400, "JSON|body"),
        (b'{"sql": "SELECT \\ud800", "epsilon": NaN}', 400, "epsilon"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_names_its_cause_and_costs_nothing(server, token, body, status, cause):
    refused = server.call(f"{STAFF}/queries", token, body)
    assert refused.status == status
    assert pl.Series([refused.json["error"]]).str.contains(cause).item(), refused.json
    assert spent(server, token) == 0


def test_every_route_refuses_a_token_that_is_missing_wrong_revoked_or_expired(
    server, token, name, declaration
):
    roster = Roster(declaration)
    assert server.call(STAFF, token).status == 200
    roster.revoke(name)
    allowance, past = roster.allowance(0.1, None, None, None), datetime.now(UTC) - timedelta(1)
    expired = roster.add(f"{name} too", allowance, past)
    paths = server.call("/openapi.json").json["paths"]
    assert paths.pop("/healthz")
    assert len(paths) == 8
    for path, methods in paths.items():
        body = {"sql": COUNT} if "post" in methods else None
        for bad in (None, "", "wrong", token, expired, roster.standing().digest_of("nobody")):
            assert server.call(path.format(name="staff", entry=1), bad, body).status == 401


def test_neither_the_log_nor_the_ledger_holds_a_token_or_a_row(server, token, declaration):
    server.call(f"/v1/{token}?token={token}", token)
    server.ask(token, sql=f"SELECT '{token}")
    assert "/v1/datasets/{name}/queries" in server.log.read_text()
    for path in server.log, declaration.with_suffix(".db"):
        assert token.encode() not in path.read_bytes()
    assert "secret" not in server.log.read_text()


def test_an_alpha_too_small_for_an_interval_is_refused_before_the_charge(server, token):
    sql = "SELECT COUNT(*), AVG(pay), MEDIAN(age), VARIANCE(age) FROM staff WHERE id > 123"
    refused = server.ask(token, sql=sql, alpha=5e-324)
    assert (refused.status, spent(server, token)) == (400, 0)
    assert "alpha" in refused.json["error"]
    assert server.ask(token, sql=sql, alpha=1e-30).status == 200


@pytest.mark.slow
def test_a_curator_s_acts_hold_at_once_and_each_token_opens_one_dataset(tmp_path):
    path = declare(tmp_path, service="most_rows = 2000\nmost_faults = 99")
    other = declare(tmp_path, "others", count=900, service="queries_per_minute = 2")
    token, foreign = admit(path, "ann"), admit(other, "ann")
    ledger = dp.Ledger(tmp_path / "staff.db", "staff")
    with serving(tmp_path, path, other) as server:
        assert server.ask(foreign, sql=COUNT).status == 401
        assert server.call("/v1/datasets/none", token).status == 404
        asking = {"sql": "SELECT COUNT(*) FROM others", "dry_run": True}
        replies = [server.ask(foreign, "others", **asking) for _ in range(3)]
        assert [each.status for each in replies] == [200, 200, 429]
        assert int(replies[-1].headers["Retry-After"]) > 0

        first = server.ask(token, sql=COUNT, epsilon=50).json
        assert first["rows"][0]["n"] == ROWS
        ledger.freeze("A mistake")
        assert "A mistake" in server.ask(token, sql=COUNT, epsilon=50).json["error"]
        ledger.unfreeze("Mended")
        assert server.ask(token, sql=COUNT, epsilon=50).json["rows"] == first["rows"]
        ledger.retract(first["entry"], "Wrong file")
        refused = server.ask(token, sql=COUNT, epsilon=50)
        assert (refused.status, "fresh" in refused.json["error"]) == (409, False)

        pl.read_csv(tmp_path / "staff.csv").head(500).write_csv(tmp_path / "staff.csv")
        assert server.ask(token, sql=COUNT, epsilon=49).json["rows"][0]["n"] == ROWS
        subprocess.run([*RETICENT, "snapshot", path], check=True, capture_output=True)
        assert server.ask(token, sql=COUNT, epsilon=49).json["rows"][0]["n"] == 500
        assert spent(server, token) == 148

        (tmp_path / "staff.db").rename(tmp_path / "moved.db")
        refused = server.ask(token, sql=COUNT, epsilon=49)
        assert (refused.status, "staff.db" in refused.json["error"]) == (409, False)
        assert "staff.db" in server.log.read_text()
        (tmp_path / "moved.db").rename(tmp_path / "staff.db")
    ledger.verify()


@pytest.mark.slow
def test_requests_drawn_from_the_description_give_no_500_and_no_charge_when_refused(tmp_path):
    import schemathesis
    from hypothesis import HealthCheck, given, settings
    from hypothesis import strategies as st

    path = declare(
        tmp_path, service="most_rows = 2000\nmost_faults = 999\nqueries_per_minute = 99999"
    )
    token, statuses = admit(path, "ann", 1), set()
    checks = schemathesis.checks
    with serving(tmp_path, path) as server:
        schema = schemathesis.openapi.from_dict(server.call("/openapi.json").json)
        for operation in (each.ok() for each in schema.get_all_operations()):
            modes = (operation.as_strategy(generation_mode=x) for x in schemathesis.GenerationMode)
            examples = 100 if operation.method.upper() == "POST" else 15

            @settings(
                max_examples=examples,
                deadline=None,
                derandomize=True,
                database=None,
                suppress_health_check=list(HealthCheck),
            )
            @given(st.one_of(*modes), st.booleans())
            def attempt(case, is_real):
                if "name" in (case.path_parameters or {}):
                    case.path_parameters["name"] = "staff"
                if is_real and isinstance(case.body, dict):
                    members = case.body.get("queries")
                    for each in members.values() if isinstance(members, dict) else [case.body]:
                        if isinstance(each, dict):
                            each.update(sql=COUNT, plan=None, more_plans=[], rollup=False)
                before = server.call(f"{STAFF}/budget", token).json["spent"]
                response = case.call(server.url, headers={"Authorization": f"Bearer {token}"})
                statuses.add(response.status_code)
                assert response.status_code < 500
                case.validate_response(response, checks=[checks.response_schema_conformance])
                if response.status_code != 200:
                    assert json.loads(response.content)["error"]
                    assert server.call(f"{STAFF}/budget", token).json["spent"] == before

            attempt()
        assert spent(server, token) > 0
    assert {200, 400, 403, 404} <= statuses
