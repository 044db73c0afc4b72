"""Synthetic rows: their forms, one charge whatever happens, and what can be taken away."""

import csv
import io
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from threading import Event

import nbformat
import numpy as np
import polars as pl
import pyreadstat
import pytest
from wizard.visitor import MEAN, Visitor, beside, words

import reticent as dp
from reticent.core.errors import DataError, InvalidInputError
from reticent.core.ledger.account import Account
from reticent.facade import Recipe, in_digits
from reticent.frontends.declared import load
from reticent.models.fitting import sketch
from reticent_wizard.downloads import glance
from reticent_wizard.pages.budget import outlook
from reticent_wizard.synthetic import Offer

ODD = "=<script>x</script>\"'; --{{7*7}}\\"
COLUMNS = {
    "region": {"way": "listed", "keys": "North, South, East, West"},
    "engagement": {"way": "range", "low": "1", "high": "5"},
}
ROWS = "/rows/staff/1/"
DECLARATION = """
name = "firm"
source = "staff.csv"
ledger = "firm.db"
[columns]
region = { type = "string" }
engagement = { type = "int" }
"""
PLAIN = "unit = { contributions = 1 }\nbudget = { epsilon = 4 }"
PARTITIONS = "partitions = { column = 'region', values = ['North', 'South'], most_per_person = 1 }"


def failing(*_arguments, **_options):
    raise DataError("The power went.\nTurn it on.")


@pytest.fixture
def unfitted(monkeypatch):
    """The work stops once the answer is stored, so JAX is never loaded."""
    monkeypatch.setattr(dp.mbi.ContingencyTable, "synthesize", failing)


@pytest.fixture
def sketched(monkeypatch):
    """The model is the quick sketch, so JAX is never loaded."""
    monkeypatch.setattr("reticent.models.table.fit", lambda survey: sketch(survey, 10))


def made(user):
    """The result's words, its rows and the words of the page to share."""
    user.publish()
    result, place = words(user.wait()), user.path
    rows = pl.read_parquet(user.send(f"{place}download/rows.parquet").data)
    shared = words(user.get(f"{place}download/rows.html").replace("><", "> <"))
    user.get(place)
    return result, rows, shared


def opened(user, table, name="staff.csv", **answers):
    user.upload(table, name)
    user.protect(**answers)
    return user


def reviewing(user, table, columns=COLUMNS, **spending):
    opened(user, table).pick(columns)
    user.spend(**spending)
    return user


def charges(user):
    return user.ledger().history().filter(action="charge")["status"].to_list()


def test_a_mistake_is_named_beside_its_field_and_costs_nothing(start, staff):
    user = opened(start(), staff.with_columns(day=date(2024, 5, 1)))
    assert "Tick at least one" in beside(user.post("/columns/"), "columns")
    page = user.pick(
        {
            "region": {"way": "range"},
            "engagement": {"way": "range", "low": "1.2", "high": "1.8"},
            "tenure": {"way": "listed", "keys": "1, many"},
            "day": {"way": "range", "low": "2024-01-01", "high": "May"},
        }
    )
    for column, field, message in [
        ("region", "way", "Say what this column can hold"),
        ("engagement", "way", "two different values"),
        ("tenure", "keys", "“many” is not a"),
        ("day", "high", "is not a date"),
    ]:
        assert message in beside(page, field + Offer(column, "").id)
    assert 'value="May"' in page
    assert "North" not in page
    assert not user.wizard.workspace.ledger.exists()


def test_only_one_confirmed_click_charges(start, staff, unfitted, monkeypatch):
    user, go, store = reviewing(start(), staff, percent="70"), Event(), Account.store
    monkeypatch.setattr(Account, "store", lambda *given: go.wait(60) and store(*given))
    seal = user.seal()
    assert "Tick the box" in beside(user.post("/review/", seal=seal), "agreed")
    assert not user.wizard.workspace.ledger.exists()
    with ThreadPoolExecutor() as pool:
        pages = list(pool.map(lambda _: user.post("/review/", seal=seal, agreed="on"), range(2)))
    assert all("Making your rows" in page for page in pages)
    assert "still being made" in beside(user.upload(staff), "file")
    go.set()
    user.wait()
    assert "costs nothing more" in words(user.post("/review/", seal=seal, agreed="on"))
    assert "needs 31% of the budget, and 30% is left" in words(user.spend(percent="31"))
    assert "more than is left" in beside(user.publish(), "publish")
    assert charges(user) == ["answer stored"]


def test_a_stop_before_or_after_the_charge(start, staff, unfitted, monkeypatch):
    user = reviewing(start(), staff, percent="100")
    with monkeypatch.context() as patch:
        patch.setattr(Account, "charge", failing)
        user.publish()
        assert "nothing was spent" in words(user.wait())
    user.post(ROWS)
    assert charges(user) == []
    with monkeypatch.context() as patch:
        patch.setattr(Account, "store", failing)
        user.publish()
        assert "The power went" in user.wait()
    assert charges(user) == ["no answer stored"]

    user = start()
    assert "Choose that file again" in beside(user.post(ROWS), "finish")
    opened(user, staff).post(ROWS)
    user.wait()
    assert charges(user) == ["answer stored"]


def test_grades_and_blanks_are_shown_and_a_useless_column_is_never_to_be_shared(start, sketched):
    size = 20_000
    table = pl.DataFrame({"site": list("AABZ") * (size // 4), "name": map(str, range(size))})
    site = {"way": "listed", "keys": "A, B"}
    user = reviewing(start(), table, {"site": site, "name": {"way": "private"}}, level="3")
    result, rows, shared = made(user)
    assert rows["site"].null_count() == pytest.approx(size / 4, rel=0.1)
    assert "Share it" not in result
    for page in (result, shared):
        assert "Do not use this column: name." in page
        assert re.search(
            r"site Good 2[3-7]% name Do not use (100% )?Nearly all of it is blank", page
        )
    user.pick({"site": site})
    user.spend()
    result, _, shared = made(user)
    assert "Share it" in result
    assert "Do not use" not in result + shared


def test_listed_text_matches_in_any_case_unless_it_is_listed_exactly(start, sketched):
    table = pl.DataFrame({"site": ["North", "NORTH", "a", "A"] * 1000})
    site = {"way": "listed", "keys": "north, a, A"}
    rows = made(reviewing(start(), table, {"site": site}, level="3"))[1]
    for key, size in (("north", 2000), ("a", 1000), ("A", 1000)):
        assert (rows["site"] == key).sum() == pytest.approx(size, abs=100)


@pytest.mark.slow
def test_labels_whole_numbers_and_minutes_are_kept(start, sketched, tmp_path):
    random, size = np.random.default_rng(0), 4000
    minutes = pl.Series(random.integers(28_402_000, 28_900_000, size) * 60_000_000)
    table = pl.DataFrame({"sex": [1, 2] * (size // 2), "at": minutes.cast(pl.Datetime("us"))})
    floats = {name: random.choice([0.5, 1.0, 2.0], size) for name in ("pay", "score", "code")}
    columns = {
        "sex": {"way": "listed", "keys": "1 = Men, 2"},
        "at": {"way": "range", "low": "2024-01-01", "high": "2024-12-31 23:59"},
        "pay": {"way": "range", "low": "0", "high": "500"},
        "score": {"way": "range", "low": "0", "high": "500", "decimals": "1"},
        "code": {"way": "listed", "keys": "1, 2"},
    }
    user = reviewing(start(), table.with_columns(**floats), columns, level="3", percent="100")
    assert "1 = Men" in words(user.get("/review/"))
    _, rows, _ = made(user)
    place = user.path
    assert set(rows["sex"].drop_nulls()) == {"Men", "2"}
    assert rows.dtypes[2:] == [pl.Int64, pl.Float64, pl.Int64]
    assert 0.5 in rows["score"]
    assert rows["score"].round(1).equals(rows["score"])
    assert re.search(r",2024-\d\d-\d\dT\d\d:\d\d:00,", user.get(f"{place}download/rows.csv"))
    (script := tmp_path / "synthesize.py").write_text(user.get(f"{place}download/synthesize.py"))
    assert runpy.run_path(str(script))["rows"].equals(rows)


def test_declared_labels_are_kept(start, sketched, staff, tmp_path):
    staff.write_csv(tmp_path / "staff.csv")
    said = 'type = "string", keys = ["North", "South"], labels = ["Up", "Down"]'
    (tmp_path / "firm.toml").write_text(PLAIN + DECLARATION.replace('type = "string"', said))
    user = start()
    user.post("/file/choose", path=str(tmp_path / "firm.toml"))
    user.protect()
    user.pick({"region": COLUMNS["region"]})
    user.spend()
    assert set(made(user)[1]["region"].drop_nulls()) == {"Up", "Down", "East", "West"}


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_the_labels_of_spss_and_stata_are_kept(start, sketched, tmp_path, suffix):
    path, table = tmp_path / f"staff.{suffix}", pl.DataFrame({"sex": [1, 2] * 1000})
    write = getattr(pyreadstat, f"write_{suffix}")
    write(table.cast(pl.Float64), str(path), variable_value_labels={"sex": {1: "Men", 2: "Women"}})
    user = opened(start(), path.read_bytes(), path.name, labels="on")
    user.pick({"sex": {}})
    user.spend()
    assert set(made(user)[1]["sex"].drop_nulls()) == {"Men", "Women"}


@pytest.mark.slow
def test_at_the_defaults_pums_keeps_its_median_income_and_its_rare_races(
    tmp_path_factory, shared_data, sketched
):
    """A durable ledger takes no seed. If one run in 100 fails, six of eight do once in 10^10."""
    columns = {name: {"way": "listed", "keys": "0, 1"} for name in ("sex", "married")}
    columns |= {"educ": {"way": "listed", "keys": "1 to 16"}, "race": {"way": "private"}}
    for name, high in (("age", "100"), ("income", "500000")):
        columns[name] = {"way": "range", "low": "0", "high": high}
    faults, pums = 0, (shared_data / "pums_1000.csv").read_bytes()
    for _ in range(8):
        user = Visitor(tmp_path_factory.mktemp("pums"))
        _, rows, _ = made(reviewing(user, pums, columns, people="1000"))
        assert rows["income"].dtype == pl.Int64
        is_near = 0.5 < rows["income"].median() / 19_150 < 2
        faults += not is_near or (rows["race"] == 1).sum() > 0.8 * rows.height
    assert faults < 6


def test_without_its_extra_the_wizard_says_what_to_install(start, staff, monkeypatch):
    monkeypatch.setitem(sys.modules, "mbi", None)
    user = opened(start(), staff)
    assert 'pip install ".[synth]"' in beside(user.post("/output/", output="rows"), "output")
    assert "Add a statistic" in user.post("/output/", output="statistics")


def test_the_first_format_is_read_and_a_later_one_refused(tmp_path):
    path = tmp_path / "synthetic.toml"
    text = """algorithm = "mst"\nmax_rows = 2\nquestion = "ab"\nentry = 3\nbudget = {epsilon = 0.5}
    columns = [{name = "a", keys = ["x"]}, {name = "b", bounds = [2020-01-01, 2021-01-01]}]"""
    path.write_text(f"version = 1\n{text}")
    recipe = load(path, Recipe)
    assert recipe.columns[1].bounds == [date(2020, 1, 1), date(2021, 1, 1)]
    assert recipe.text.startswith("version = 1\n")
    path.write_text(f"version = 2\n{text}")
    with pytest.raises(InvalidInputError, match="newer Reticent"):
        load(path, Recipe)


@pytest.mark.slow
def test_the_steps_do_not_depend_on_the_rows(start, staff):
    def pages(table):
        user = reviewing(start(), table, {**COLUMNS, "region": {"way": "private"}})
        paths = ["/output/", "/columns/", "/columns/values", "/accuracy/", "/review/"]
        seen = "".join(map(user.get, paths)).replace(user.seal(), "")
        return re.sub(r"\b[0-9a-f]{12}\b", "", seen)

    assert pages(staff) == pages(
        pl.DataFrame([("Mars", 900, True, -7)], staff.schema, orient="row")
    )


@pytest.mark.slow
def test_the_predicted_noise_is_the_noise_that_is_added(start, staff, unfitted):
    tenure = {"way": "listed", "keys": "0 to 40"}
    columns = {**COLUMNS, "region": {"way": "private"}, "tenure": tenure}
    # Categories that are yet to be found are taken to be ten.
    table = staff.with_columns(region=pl.Series(list("abcdefghij") * 200))
    user = reviewing(start(), table, columns, algorithm="mst", percent="100", level="3")
    with user.app.test_request_context():
        predicted = [each.error for each in outlook()["proposal"].verdicts.values()]
    user.publish()
    user.wait()
    survey = user.wizard.job.table._survey
    alone = [min(each.std for each in survey.singles if each.columns == (i,)) for i in range(3)]
    added = [*alone, survey.marginals[0].std]
    assert predicted == [f"±{in_digits(2.1183 * std, 2)} rows" for std in added]


@pytest.mark.slow
def test_rows_are_downloaded_drawn_again_and_reopened_for_free(start, staff, tmp_path):
    user = opened(start(), staff)
    user.ask(**MEAN)
    user.spend()
    user.publish()
    user.pick(COLUMNS)
    user.spend(percent="75")
    user.publish()
    assert "Your rows are ready" in user.wait()
    place, history = user.path, user.ledger().history()

    def rows():
        return pl.read_parquet(user.send(f"{place}download/rows.parquet").data)

    assert rows().schema == staff.select(*COLUMNS).schema
    assert rows().height == pytest.approx(2000, abs=200)
    north = [(table["region"] == "North").mean() for table in (rows(), staff)]
    assert north[0] == pytest.approx(north[1], abs=0.1)
    assert pl.read_csv(user.send(f"{place}download/rows.csv").data).equals(rows())
    assert "Relationships that were measured" in user.get(f"{place}download/rows.html")

    user = start()
    assert re.search(
        "2. Synthetic rows of region, engagement .*1. Report", words(user.get("/budgets/"))
    )
    for count in ("0", "1.5", "many", "1e9"):
        assert "from 1 to 10,000,000" in beside(user.post(place, count=count), "count")
    user.post(place, count="77")
    assert "77 made-up rows" in user.wait()
    (script := tmp_path / "synthesize.py").write_text(user.get(f"{place}download/synthesize.py"))
    assert runpy.run_path(str(script))["rows"].equals(rows())
    assert user.ledger().history().equals(history)

    user.ledger().retract(history["entry"][-1], "a mistake")
    assert "Do not share these rows" in user.get(place)
    page = user.post(place, count="5")
    assert "was retracted" in page
    assert "download/" not in page
    assert glance(user.wizard.job.kept)[0] == 77


@pytest.mark.slow
def test_the_notebook_draws_the_same_rows_for_free(start, staff, tmp_path, execute):
    user = reviewing(start(), staff, percent="100")
    user.publish()
    assert "Your rows are ready" in user.wait()
    history = user.ledger().history()
    notebook = nbformat.reads(user.get(f"{ROWS}download/synthesize.ipynb"), as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("rows.write_parquet('again.parquet')"))
    execute(notebook, tmp_path)
    assert "engagement" in notebook.cells[-2].outputs[-1].data["text/html"]
    made = pl.read_parquet(user.send(f"{ROWS}download/rows.parquet").data)
    assert pl.read_parquet(tmp_path / "again.parquet").equals(made)
    assert user.ledger().history().equals(history)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "cost", "person"),
    [
        (
            "unit = { contributions = 1 }\nbudget = { rho = 2 }",
            dp.loss_of(rho=1),
            "added or removed",
        ),
        ("unit = { changes = 1 }\nbudget = { epsilon = 4 }", dp.loss_of(2), "replaced"),
        (f"{PLAIN}\nengine = 'duckdb'", dp.loss_of(2), "added or removed"),
        (f"{PLAIN}\n{PARTITIONS}", dp.loss_of(2), "added or removed"),
    ],
    ids=["rho", "changes", "duckdb", "partitions"],
)
def test_rows_follow_a_declaration(start, staff, tmp_path, lines, cost, person):
    staff.write_csv(tmp_path / "staff.csv")
    (tmp_path / "firm.toml").write_text(f"{lines}\n{DECLARATION}")
    user = start()
    user.post("/file/choose", path=str(tmp_path / "firm.toml"))
    user.protect()
    user.pick(COLUMNS)
    user.spend(percent="50")
    user.publish()
    assert "Your rows are ready" in user.wait()
    rows = pl.read_parquet(user.send(f"{user.path}download/rows.parquet").data)
    assert rows.height == pytest.approx(2000, abs=200)
    assert rows["engagement"].mean() == pytest.approx(staff["engagement"].mean(), abs=0.3)
    ledger = dp.Ledger(tmp_path / "firm.db", "firm")
    assert ledger.spent == cost
    assert person in ledger.answer(ledger.history()["entry"][-1]).guarantee


@pytest.mark.slow
def test_odd_names_times_and_an_identifier_after_a_failed_fit(start, monkeypatch):
    noon = datetime(2024, 5, 1, 12, tzinfo=UTC)
    columns = {ODD: [ODD, "plain"], "^.*$": [True, False], "at": [noon, noon]}
    table = pl.DataFrame({"id": range(2000), **{n: x * 1000 for n, x in columns.items()}})
    table.write_parquet(file := io.BytesIO())
    user = opened(start(), file.getvalue(), "a'''\".parquet", unit="identifier", identifier="id")
    pages = [user.get("/columns/")]
    assert Offer("id", "").id not in pages[0]
    span = {"way": "range", "low": "2024-01-01", "high": "2024-12-31 23:59"}
    listed = {"way": "listed", "keys": f"{ODD}\nplain"}
    pages.append(user.pick({ODD: listed, "^.*$": {}, "at": span}, max_rows="2"))
    pages += [user.get("/columns/values"), user.spend(percent="100", level="3")]
    assert "up to 2 rows are counted" in words(pages[-1])
    with monkeypatch.context() as patch:
        patch.setattr(dp.mbi.ContingencyTable, "synthesize", lambda *_, **__: {}["a secret"])
        user.publish()
        pages.append(user.wait())
    assert "a secret" not in pages[-1]

    place, user = user.path, start()
    pages.append(user.get("/budgets/"))
    assert "Paid for, not finished" in pages[-1]
    user.post(place)
    pages += [user.wait(), user.get(f"{place}download/rows.html")]
    assert not any("<script>" in page for page in pages)
    assert all(ODD in words(page) for page in pages)
    rows = pl.read_parquet(user.send(f"{place}download/rows.parquet").data)
    assert list(rows.schema.items()) == list(table.schema.items())[1:]
    assert set(rows[ODD].drop_nulls()) == {ODD, "plain"}
    cells = csv.DictReader(user.get(f"{place}download/rows.csv").splitlines())
    assert {row[f"'{ODD}"] for row in cells} - {""} == {f"'{ODD}", "plain"}
