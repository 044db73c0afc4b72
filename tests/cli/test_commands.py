"""The command, run in this process on files in a scratch folder."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import reticent as dp
from reticent_cli.app import main

EXAMPLES = Path(__file__).parents[2] / "examples"
BY_WARD = "'SELECT ward, COUNT(*) AS n, AVG(minutes) AS wait FROM visits GROUP BY ward'"
DECLARATION = """
name = "visits"
source = "visits.csv"
ledger = "clinic.db"
[unit]
contributions = 2
[budget]
epsilon = 100
delta = 1e-6
[columns]
patient = { type = "int" }
ward = { type = "string", keys = ["=A1", "<i>B\\u001b[2J"] }
minutes = { type = "float", bounds = [0, 240], missing = [999] }
"""
PLAN = """
dataset = "visits.toml"
title = "<script>alert(1)</script>"
[budget]
epsilon = 3
delta = 1e-7
[[query]]
name = "total"
sql = "SELECT COUNT(*) AS n FROM visits"
accuracy = 6
[[query]]
name = "wards"
sql = "SELECT ward, COUNT(*) AS n FROM visits GROUP BY ward"
weight = 3
rate = { of = "n", per = 400 }
[[query]]
name = "minutes"
sql = "SELECT minutes, COUNT(*) AS n FROM visits GROUP BY minutes"
compare = [{ column = "n", first = 10, second = 77 }]
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    wards, minutes = ["=A1", "<i>B\x1b[2J"] * 300, [10.0, 30.0, 999.0] * 200
    pl.DataFrame({"patient": [*range(300)] * 2, "ward": wards, "minutes": minutes}).write_csv(
        "visits.csv"
    )
    Path("visits.toml").write_text(DECLARATION)
    Path("plan.toml").write_text(PLAN)

    def command(line, code=0):
        monkeypatch.setattr(sys, "argv", ["reticent", *shlex.split(line)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return printed

    return command


def edit(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new))


def spent():
    return dp.Ledger("clinic.db", "visits").spent


def test_a_query_is_charged_once_and_its_text_stays_text(run):
    assert "Nothing was charged" in run(f"query visits.toml {BY_WARD} --epsilon 50 --dry-run").err
    assert not Path("clinic.db").exists()
    first = run(f"query visits.toml {BY_WARD} --epsilon 50 --format json")
    rows = json.loads(first.out)
    assert [row["wait"] for row in rows] == pytest.approx([20, 20], abs=1.5)
    assert "Charged as entry 3" in first.err
    table, csv = (
        run(f"query visits.toml {BY_WARD} --epsilon 50 --format {f}") for f in ("table", "csv")
    )
    assert "Already paid for" in csv.err
    assert "\n'=A1," in csv.out
    assert "\x1b" not in first.out + table.out + csv.out
    assert dp.Context.from_file("visits.toml").sql(BY_WARD[1:-1], epsilon=50).release().entry == 3
    assert "only epsilon=50" in run(f"query visits.toml {BY_WARD} --epsilon 51", code=3).err
    assert spent() == dp.loss_of(50)


def test_a_lost_ledger_is_not_a_new_budget(run):
    run(f"query visits.toml {BY_WARD} --epsilon 1")
    Path("clinic.db").unlink()
    for line in (
        f"query visits.toml {BY_WARD} --epsilon 1",
        "budget visits.toml",
        "snapshot visits.toml",
    ):
        assert "does not exist, and it should" in run(line, code=2).err
    assert "does not exist" in run("verify visits.toml", code=1).err


def test_tending_a_ledger(run):
    assert "Tracking is off" in run("verify visits.toml", code=1).err
    query = f"query visits.toml {BY_WARD} --epsilon 1"
    run(query)
    head = run("verify visits.toml").out.strip()
    run("retract visits.toml 3 --reason wrong")
    assert "pass --fresh" in run(query, code=2).err
    run("freeze visits.toml --reason incident")
    assert "frozen: incident" in run(f"{query} --fresh", code=2).err
    run("freeze visits.toml --reason over --lift")

    edit("visits.csv", "299,", "300,")
    assert "run reticent snapshot" in run(query, code=2).err
    run("verify visits.toml", code=1)
    run("snapshot visits.toml --name mended")
    edit("visits.toml", "epsilon = 100", "epsilon = 120")
    assert "--raise-total" in run(query, code=2).err
    run("budget visits.toml --raise-total agreed")
    run(query)
    assert json.loads(run("budget visits.toml --format json").out)[0]["epsilon_left"] == 118
    actions = [row["action"] for row in json.loads(run("history visits.toml --format json").out)]
    assert actions[2:] == [
        "charge",
        "retract",
        "freeze",
        "unfreeze",
        "snapshot",
        "raise total",
        "charge",
    ]
    assert "mended" in run("history visits.toml --format csv").out + run("history visits.toml").out
    run(f"verify visits.toml --since {head}")


def test_init_declares_names_and_types_only(run):
    Path("odd.csv").write_text('Report\n\n"a ""b"".c";n;day\nx;1,5;31/01/2024\ny;2,5;01/02/2024\n')
    Path("sub").mkdir()
    run("init odd.csv --contributions 1 --epsilon 1 --out sub/odd.toml")
    text = "".join(
        x for x in Path("sub/odd.toml").read_text().splitlines() if not x.startswith("#")
    )
    assert "bounds" not in text
    assert "keys" not in text
    checked = json.loads(run("check sub/odd.toml --format json").out)
    assert [(c["column"], c["type"]) for c in checked] == [
        ('a "b".c', "string"),
        ("n", "float"),
        ("day", "date"),
    ]
    assert (
        "already exists"
        in run("init odd.csv --contributions 1 --epsilon 1 --out sub/odd.toml", 2).err
    )
    assert "who is protected" in run("init odd.csv --epsilon 1 --out new.toml", 2).err
    assert "no column" in run("init odd.csv --identifier id --epsilon 1 --out new.toml", 2).err


def test_check_finds_bad_cells_and_heavy_people(run):
    run("check visits.toml --identifier patient")
    with open("visits.csv", "a") as file:
        file.write("0,C,soon\n")
    found = run("check visits.toml --identifier patient --format json", code=1)
    assert "1 people have more than the declared 2 rows" in found.err
    assert "soon" in found.err
    assert [(c["unreadable"], c["outside_bounds_or_keys"]) for c in json.loads(found.out)] == [
        (0, None),
        (0, 1),
        (1, 0),
    ]


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("visits.toml", "bounds", "bonds", "columns.minutes.bonds: is not a known key"),
        ("visits.toml", "[0, 240]", "[240, 0]", "at columns.minutes.bounds"),
        (
            "visits.toml",
            "epsilon = 100",
            'epsilon = "100"',
            "budget.epsilon: should be a valid number",
        ),
        ("visits.toml", "epsilon = 100", "epsilon = -1", "at budget"),
        ("visits.toml", 'name = "visits"', "", "name: is needed"),
        ("visits.toml", "contributions = 2", 'identifier = "id"', "at unit"),
        ("visits.toml", 'keys = ["=A1", "<i>B\\u001b[2J"]', "keys = [1]", "ward"),
        ("visits.toml", 'type = "float", ', "", "at columns.minutes.type"),
        ("visits.toml", "[unit]", '[read]\ndecimal = "!"\n[unit]', "at read: decimal"),
        ("visits.toml", "[unit]", "[unit", "line 5"),
        ("visits.toml", "[unit]", "version = 2\n[unit]", "newer Reticent"),
        ("plan.toml", "weight = 3", "weight = 0", "query[2].weight"),
        ("plan.toml", '"wards"', '"../wards"', "query[2].name"),
        ("plan.toml", '"wards"', '"Total"', 'named "total"'),
        ("plan.toml", "BY minutes", "BY nope", 'at the query "minutes"'),
        ("plan.toml", 'column = "n"', 'column = "m"', 'no column "m"'),
        ("plan.toml", "second = 77", "second = 10", "the same"),
        ("plan.toml", "second = 77", "second = [7, 7]", "does not name one group"),
        ("plan.toml", "per = 400", "per = 0", "above 0"),
        (
            "plan.toml",
            'AS n FROM visits GROUP BY ward"',
            'AS n, 2 AS depth FROM visits GROUP BY ward"\nrollup = true',
            "own column",
        ),
        ("plan.toml", 'of = "n"', 'of = "ward"', "not a count"),
        ("plan.toml", "delta = 1e-7", "", "a delta"),
    ],
)
def test_a_mistake_names_its_key_and_charges_nothing(run, file, old, new, words):
    edit(file, old, new)
    assert words in run("publish plan.toml --out out", code=2).err
    assert not Path("out").exists()
    assert not Path("clinic.db").exists() or spent() == dp.loss_of(0)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_publishing_again_gives_the_same_bundle_for_free(run):
    forecast = json.loads(run("publish plan.toml --dry-run --format json").out)
    assert forecast[0]["accuracy"] == 6
    assert forecast[2]["scale"] == pytest.approx(3 * forecast[1]["scale"])
    for out in ("one", "two", "one"):
        run(f"publish plan.toml --out {out}")
    assert contents("one") == contents("two")
    assert spent() == dp.loss_of(3, 1e-7)
    assert all(not path.stat().st_mode & 0o222 for path in Path("one").iterdir())
    manifest, page = json.loads(contents("one")["manifest.json"]), contents("one")["report.html"]
    assert (manifest["guarantee"]["epsilon"], manifest["plan"]["snapshot"]) == ("3", "1")
    assert b"<script>" not in page
    assert b"cannot be compared" in page
    assert pl.read_parquet("one/wards.parquet")["rate"].to_list() == pytest.approx(
        [0.75] * 2, abs=0.1
    )

    run("verify visits.toml --bundle one")
    for name, change in (("wards.csv", b"0"), ("manifest.json", b"{}"), ("extra.txt", b"")):
        Path("two", name).unlink(missing_ok=True)
        Path("two", name).write_bytes(change)
        run("verify two", code=1)
    assert "never overwritten" in run("publish plan.toml --out two", code=2).err
    run("retract visits.toml 3 --reason wrong")
    assert '"total" was retracted' in run("verify visits.toml --bundle one", code=1).err
    assert "pass --fresh" in run("publish plan.toml --out three", code=2).err
    run("publish plan.toml --out three --fresh")
    assert b"\x1b" not in contents("three")["wards.csv"]
    for line in ("verify three --bundle one", "verify visits.toml --since abc"):
        run(line, code=2)


def test_a_plan_is_charged_whole_or_not_at_all(run):
    run(f"query visits.toml {BY_WARD} --epsilon 98")
    assert (
        "need epsilon=3, delta=1e-07, but only epsilon=2"
        in run("publish plan.toml --out out", 3).err
    )
    assert spent() == dp.loss_of(98)
    edit("plan.toml", "epsilon = 3", "epsilon = 0.1")
    assert 'accuracy of "total"' in run("publish plan.toml --out out", code=3).err
    assert not Path("out").exists()


def test_a_failed_publish_leaves_nothing_and_finishes_for_free(run, monkeypatch):
    def full(self, content):
        raise OSError(28, "No space left on device")

    before = {path.name for path in Path().iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        assert "No space left" in run("publish plan.toml --out out", code=2).err
    assert {path.name for path in Path().iterdir()} == before | {"clinic.db"}
    run("publish plan.toml --out out")
    assert spent() == dp.loss_of(3, 1e-7)


@pytest.mark.parametrize(
    ("file", "rows", "sql", "truth"),
    [
        (
            "lfs_france_50k.csv.gz",
            36,
            "AVG(HWUSUAL, 0, 80) AS x FROM data WHERE HWUSUAL <> 99",
            37.638,
        ),
        ("pums_1000.csv", 1, "COUNT(*) AS x FROM data WHERE income = 100000", 6),
    ],
)
@pytest.mark.slow
def test_the_public_files(run, shared_data, file, rows, sql, truth):
    run(f"init {shared_data / file} --contributions {rows} --epsilon 2000 --out real.toml")
    run("check real.toml")
    answer = json.loads(run(f"query real.toml 'SELECT {sql}' --epsilon 1000 --format json").out)
    assert answer[0]["x"] == pytest.approx(truth, abs=0.01)
    Path("plan.toml").write_text(
        f'dataset = "real.toml"\n[budget]\nepsilon = 1\n[[query]]\nname = "x"\nsql = "SELECT {sql}"'
    )
    run("publish plan.toml --out out")
    run("verify real.toml --bundle out")


def test_the_demo(run, monkeypatch):
    def in_process(command, cwd, check):
        with monkeypatch.context() as patch:
            patch.chdir(cwd)
            run(shlex.join(command[3:]))

    monkeypatch.setattr(subprocess, "run", in_process)
    monkeypatch.setattr(sys, "argv", ["demo.py", "demo"])
    runpy.run_path(str(EXAMPLES / "demo.py"))
    rates = pl.read_parquet("demo/report/response_rate.parquet")
    assert rates.filter(depth=2)["responses"].sum() == rates["responses"][0]
    assert rates["rate"].is_between(0, 1).all()


def test_help_loads_no_data_library():
    program = (
        "import sys, reticent_cli.app; print({'polars', 'numpy', 'reticent'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_no_row_decides_how_a_declared_file_is_read(run):
    Path("visits.csv").write_text('patient,ward,minutes\n1,A,1.250\n2,A,"2,5"\n3,A,"3,5"\n')
    sql = "SELECT COUNT(minutes) AS n FROM data WHERE minutes < 2"
    answer = run(f"query visits.toml '{sql}' --epsilon 99 --format json")
    assert json.loads(answer.out)[0]["n"] == 1


def test_only_the_curators_check_quotes_a_broken_row(run):
    Path("visits.csv").write_text('{"patient": 1, "ward": "A", "minutes": 1}\n{"ward": SECRET\n')
    assert "SECRET" in run("check visits.toml", code=2).err
    for line in (f"query visits.toml {BY_WARD} --epsilon 1", "publish plan.toml --dry-run"):
        refusal = run(line, code=2).err
        assert "reticent check" in refusal
        assert "SECRET" not in refusal


def test_declaring_fewer_columns_gives_no_second_budget(run):
    run("snapshot visits.toml")
    again = DECLARATION.replace('name = "visits"', 'name = "again"')
    Path("again.toml").write_text(again.replace('patient = { type = "int" }', ""))
    assert "already belongs" in run("snapshot again.toml", code=2).err


def test_a_labelled_file_that_is_read_another_way_is_another_snapshot(run):
    edit("visits.toml", "[unit]", 'label = "v1"\n[unit]')
    query = f"query visits.toml {BY_WARD} --epsilon 1"
    run(query)
    edit("visits.toml", "[999]", "[999, 30]")
    assert "run reticent snapshot" in run(query, code=2).err
    run("snapshot visits.toml")
    assert "Charged as" in run(query).err


def test_levels_in_a_file_are_not_public_keys(run):
    pl.DataFrame({"w": ["A", "RARE"]}, {"w": pl.Enum(["A", "RARE"])}).write_parquet("2024.parquet")
    run("init 2024.parquet --contributions 1 --epsilon 1 --out 2024.toml")
    refusal = run("query 2024.toml 'SELECT w, COUNT(*) FROM data_2024 GROUP BY w' --epsilon 1", 2)
    assert "public keys or a delta" in refusal.err


@pytest.mark.parametrize("page", ["README.md", "docs/start/command-line.md"])
def test_the_manuals_commands_and_files(run, page):
    manual = (EXAMPLES.parent / "docs" / "start" / "command-line.md").read_text()
    declaration, plan, *_ = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    pl.DataFrame({"ward": list("ABC") * 99, "minutes": 5.0}).write_csv("visits.csv")
    Path("visits.toml").unlink()
    Path("plan.toml").write_text(plan)
    for line in re.findall(r"^reticent (.*)$", (EXAMPLES.parent / page).read_text(), re.MULTILINE):
        run(line)
        if line.startswith("init"):
            Path("visits.toml").write_text(declaration)
    run("verify visits.toml --bundle report")


def test_a_file_with_no_header(run):
    Path("stays.csv").write_text("Zelda,gout,35\nAnn,flu,41\nBo,flu,28\n")
    init = "init stays.csv --contributions 1 --epsilon 1e9 --out stays.toml"
    refusal = run(init, 2).err
    assert "--header-row 0" in refusal
    assert not re.search("Zelda|gout|35", refusal.replace(str(Path.cwd()), ""))
    assert not Path("stays.toml").exists()
    run(f"{init} --header-row 0")
    edit("stays.toml", "column_3", "age")
    assert "Read 3 rows" in run("check stays.toml").err
    sql = "'SELECT COUNT(*) AS n FROM stays WHERE age > 30'"
    assert json.loads(run(f"query stays.toml {sql} --epsilon 1e6 --format json").out)[0]["n"] == 2


@pytest.mark.parametrize("cells", ["01/02/2025 03/04/2025", "1,234 5,678"])
def test_init_names_a_flag_that_settles_the_layout(run, cells):
    rows = "".join(f"Ann;{cell}\n" for cell in cells.split())
    Path("taps.csv").write_text(f"name;value\n{rows}")
    init = "init taps.csv --contributions 1 --epsilon 1 --out taps.toml"
    [flag] = re.findall(r'Pass (--\S+ "[^"]+")', run(init, 2).err)
    run(f"{init} {flag}")
    assert "Read 2 rows" in run("check taps.toml").err


def test_check_shows_the_unreadable_dates_that_leave_no_period(run):
    Path("visits.csv").write_text("patient,ward,minutes,day\n1,A,5,01/02/2024\n")
    periods = 'day = { type = "date" }\n[partitions]\ncolumn = "day"\nevery = "day"\n'
    Path("visits.toml").write_text(DECLARATION + periods)
    assert re.search(
        'cells of "day" are not .*01/02/2024.*format =', run("check visits.toml", 2).err
    )
    edit("visits.toml", '"date"', '"date", format = "%d/%m/%Y"')
    run("check visits.toml")


def test_a_header_of_years(run):
    Path("years.csv").write_text("2019,2020\n1,2\n3,4\n")
    init = "init years.csv --contributions 1 --epsilon 1 --out years.toml"
    assert "--header-row 1" in run(init, 2).err
    run(f"{init} --header-row 1")
    assert "Read 2 rows" in run("check years.toml").err


def test_a_snapshot_under_a_public_margin_warns(run):
    dp.Context.compositor(
        pl.read_csv("visits.csv").head(9),
        dp.unit_of(contributions=2),
        dp.loss_of(epsilon=1),
        margins=[dp.polars.Margin(by=["ward"], invariant="keys")],
        ledger="clinic.db",
        dataset="visits",
    )
    assert re.match("Warning: .* who joined or left.*\nRegistered", run("snapshot visits.toml").err)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:hunter2@127.0.0.1/db",
        "postgresql://127.0.0.1/db?password=hunter2",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_password_is_not_printed_or_left_for_others_to_read(run, address):
    terms = "--contributions 1 --epsilon 1 --out"
    for line in ("init {} TERMS a.toml", "init visits.csv {} TERMS a.toml", "check {}", "{}"):
        assert "hunter2" not in run(line.replace("TERMS", terms).format(repr(address)), 2).err
    assert "hunter2" not in run(f"init visits.csv --ledger {address!r} {terms} a.toml").err
    assert Path("a.toml").stat().st_mode & 0o077 == 0


def test_exploring_by_accuracy_on_a_report(run):
    edit("visits.toml", "delta = 1e-6", 'delta = 1e-6\ncomposition = "gaussian"')
    edit("visits.toml", "[unit]", "reuse = true\n[unit]")
    edit("plan.toml", "epsilon = 3\ndelta = 1e-7", "share = 0.5")
    total = "query visits.toml 'SELECT COUNT(*) AS people FROM visits'"
    assert "cannot answer" in run(f"{total} --no-spend", 3).err
    assert "costs 50% of epsilon=100" in run("publish plan.toml --dry-run").err
    run("publish plan.toml --out report")
    manifest = json.loads(Path("report/manifest.json").read_text())
    assert manifest["guarantee"]["epsilon"] == "100"
    dry = run(f"{total} --accuracy 10 --dry-run")
    assert "stored residuals, for free" in dry.out
    assert "It costs 0%" in dry.err
    assert "Free, as entry" in run(f"{total} --accuracy 10").err
    run("query visits.toml 'SELECT MEDIAN(minutes) FROM visits' --share 0.5")
    assert "With --no-spend" in run(f"{total} --share 0.9", 3).err
    assert json.loads(run(f"{total} --no-spend --format json").out)[0]["people"] > 590
    assert json.loads(run("budget visits.toml --format json").out)[0]["share_left"] < 1e-6
    assert "rests_on" in run("history visits.toml --format csv").out
    run("publish plan.toml --out report")
    run("verify visits.toml --bundle report")


def test_init_and_explain_say_when_gaussian_composition_is_better(run):
    init = "init visits.csv --contributions 1 --epsilon 1 --delta 1e-6"
    assert "Beyond about 10 separate queries" in run(f"{init} --out basic.toml").err
    explained = " ".join(run("explain --epsilon 1 --delta 1e-6").out.split())
    assert "about 45.8, where adding epsilons gives 141" in explained
    assert "Gaussian composition" not in run("explain --epsilon 1").out
    run(f"{init} --composition gaussian --reuse --out many.toml")
    context = dp.Context.from_file("many.toml")
    assert context.ledger.total == dp.loss_of(1, 1e-6, composition="gaussian")
    assert "path" in context.query(share=0.1).select(dp.len()).summarize().columns
