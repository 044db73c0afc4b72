"""A plan with `for_each`, from its file to its bundle."""

import re

import polars as pl

import reticent as dp
from reticent.publishing import bundles
from reticent.publishing.batteries import long_tables
from reticent.publishing.plan_files import Entry

DECLARATION = """
name = "t"
source = "t.csv"
ledger = "t.db"
unit = { contributions = 1 }
budget = { epsilon = 1000 }
[columns]
"job grade" = { type = "int", keys = [1, 2] }
order = { type = "string", keys = ["=first", "O'Neil"] }
q1 = { type = "string", keys = ["Low", "High"] }
q2 = { type = "string", keys = ["Low", "High"] }
"""
PLAN = """
dataset = "t.toml"
budget = { epsilon = 600 }
[[query]]
name = "{q}_by_{g}"
sql = "SELECT {g}, {q}, COUNT(*) AS n FROM t GROUP BY ALL"
for_each = { q = { q1 = "I am <engaged>", q2 = "Pay is fair" }, g = ["job grade", "order"] }
[[query]]
name = "of_{who}"
sql = '''SELECT COUNT(*) AS n FROM t WHERE "order" = '{who}' '''
for_each = { who = ["=first", "O'Neil"] }
"""


def publish(plan, tmp_path):
    rows = {
        "job grade": [1, 1, 1, 2],
        "order": ["=first", "O'Neil", "O'Neil", "O'Neil"],
        "q1": ["Low", "High", "High", "High"],
        "q2": ["Low"] * 4,
    }
    pl.concat([pl.DataFrame(rows)] * 100).write_csv(tmp_path / "t.csv")
    (tmp_path / "t.toml").write_text(DECLARATION)
    (tmp_path / "plan.toml").write_text(plan)
    return dp.publish(tmp_path / "plan.toml", tmp_path / "out")


def test_a_subtotal_is_never_stacked_as_an_answer(tmp_path):
    publish(PLAN.replace("GROUP BY ALL", "GROUP BY CUBE({g}, {q})"), tmp_path)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<h2>q1_by_order</h2>" in page
    assert 'class="rt-stack"' not in page


def test_a_battery_is_published_with_its_charts_and_its_long_table(tmp_path):
    releases, out = publish(PLAN, tmp_path), tmp_path / "out"
    assert releases["of_O_Neil"].collect().item() == 300
    assert bundles.problems(out) == []
    own = {f"{name}.{kind}" for name in releases for kind in ("csv", "parquet")}
    shared = {"q_by_g.all.csv", "of_who.all.csv", "report.html", "manifest.json"}
    assert {path.name for path in out.iterdir()} == own | shared
    lines = (out / "q_by_g.all.csv").read_text().splitlines()
    assert len(lines) == 17
    assert lines[0] == "query,q,q_words,g,g_value,q_value,n,n_low,n_high"
    assert "q1_by_job_grade,q1,I am <engaged>,job grade,1,High,200,200,200" in lines
    assert "q2_by_order,q2,Pay is fair,order,'=first,Low,100,100,100" in lines

    page = (out / "report.html").read_text()
    assert re.findall("<h3.*>(.*)</h3>", page) == [
        "Each question by job grade",
        "Each question by order",
    ]
    assert page.count("I am &lt;engaged&gt;") == 2
    # Low comes first, as it was declared.
    assert re.findall(r'<td class="rt-percent">(\d+)', page)[:4] == ["33", "67", "0", "100"]


def test_long_tables_keep_columns_and_files_apart():
    first, second = (Entry(name="a_{n}", sql="", for_each={"n": each}) for each in ([1, 2], [3]))
    tables = {
        "a_1": pl.DataFrame({"sex": ["F"], "n": [5]}),
        "a_2": pl.DataFrame({"sex": ["M"], "site": ["N"], "n": [0.5]}),
        "a_3": pl.DataFrame({"n": [7]}).clear(),
    }
    found = long_tables([first, second], tables)
    assert list(found) == ["a_n.all", "a_n_.all"]
    assert found["a_n.all"].columns == ["query", "n", "sex", "n_", "site"]
    assert found["a_n.all"].rows() == [("a_1", 1, "F", 5, None), ("a_2", 2, "M", 0.5, "N")]
    assert found["a_n_.all"].shape == (0, 3)
