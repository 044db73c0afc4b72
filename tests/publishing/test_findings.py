"""Reports on rows that are a sample."""

import re

import numpy as np
import polars as pl
import pytest

import reticent as dp
from reticent.charts.pages import report
from reticent.frontends.datasets import Dataset
from reticent.publishing.batteries import sections
from reticent.publishing.plans import Plan

DECLARATION = """
name = "staff"
source = "staff.parquet"
ledger = "staff.db"
unit = { contributions = 1 }
budget = { epsilon = 1000 }

[columns]
half = { keys = ["A", "B"], exhaustive = true }
team = { keys = [1, 2, 3, 4, 5, 6], exhaustive = true }
q1 = { keys = [0, 1], bounds = [0, 1] }
q2 = { keys = [0, 1], bounds = [0, 1] }
"""
QUERIES = """
[[query]]
name = "halves"
sql = "SELECT half, AVG(q1) AS score, COUNT(*) AS n FROM staff GROUP BY half"
compare = [{ column = "score", first = "A", second = "B" }]
[[query]]
name = "teams"
sql = "SELECT team, AVG(q1) AS score FROM staff GROUP BY team"
[[query]]
name = "{q}_by_half"
sql = "SELECT half, AVG({q}) FROM staff GROUP BY half"
for_each.q = ["q1", "q2"]
[[query]]
name = "answers_{q}"
sql = "SELECT half, {q}, COUNT(*) AS n FROM staff GROUP BY ALL"
for_each.q = ["q1", "q2"]
"""
FINDING = re.compile("(higher|lower) than|pairs of groups|noise alone is unlikely")


def write(folder, top, queries=QUERIES, seed=0, gap=0.0):
    random = np.random.default_rng(seed)
    half, team = random.choice(["A", "B"], 4000), random.integers(1, 7, 4000)
    chance = 0.5 + gap * (half == "A") + gap * (team == 3)
    answers = {name: (random.random(4000) < chance).astype(int) for name in ("q1", "q2")}
    pl.DataFrame({"half": half, "team": team, **answers}).write_parquet(folder / "staff.parquet")
    (folder / "staff.toml").write_text(DECLARATION)
    head = f'dataset = "staff.toml"\n{top}\nbudget = {{ epsilon = 100 }}\n'
    (folder / "plan.toml").write_text(head + queries)
    return folder / "plan.toml"


def published(plan, name="report"):
    dp.publish(plan, plan.parent / name)
    return (plan.parent / name / "report.html").read_text()


@pytest.mark.parametrize("consistent", [pytest.param("false", marks=pytest.mark.slow), "true"])
def test_the_key_changes_only_the_page_and_is_free(tmp_path, consistent):
    top = f"consistent = {consistent}"
    plain = published(write(tmp_path, top, gap=0.2), "plain")
    page = published(write(tmp_path, f"{top}\nsample = true", gap=0.2))
    assert dp.Ledger(tmp_path / "staff.db", "staff").spent.epsilon == 100
    tables = ((tmp_path / name / "teams.csv").read_text() for name in ("plain", "report"))
    assert len(set(tables)) == 1
    assert not re.search("(?i)allowing for sampling", plain)
    assert re.search(r"Score: A is higher than B by [^<]*, allowing for sampling\.", page)
    assert "Allowing for sampling, 3 is higher than 1, 2, 4, 5 and 6." in page
    assert "N: Allowing for sampling, A and B cannot be told apart." in page
    assert "“q2”: Allowing for sampling, A is higher than B." in page
    assert "the added noise and for sampling" in page
    assert "overlap" not in page


def test_a_comparison_with_no_bound_is_refused_before_the_charge(tmp_path):
    query = '[[query]]\nname = "q"\nsql = "SELECT half, STDDEV(q1) AS s FROM staff GROUP BY half"\n'
    compare = 'compare = [{ column = "s", first = "A", second = "B" }]'
    with pytest.raises(dp.ReticentError, match='at the query "q": The sampling error of "s"'):
        Plan(write(tmp_path, "sample = true", query + compare), rehearsal=True)
    assert "sampling error is not known" in published(write(tmp_path, "sample = true", query))
    stored = dp.Ledger(tmp_path / "staff.db", "staff")
    with pytest.raises(dp.ReticentError, match="Release the same query again"):
        stored.answer(stored.history()["entry"][-1]).compare("s", "A", "B", sampling=True)


@pytest.mark.slow
@pytest.mark.parametrize("consistent", ["false", "true"])
def test_random_halves_are_seldom_told_apart(tmp_path, monkeypatch, consistent):
    """A durable ledger refuses seeded noise, so each plan is released on a budget in memory."""

    def in_memory(dataset, rehearsal):
        rows, unit = pl.scan_parquet(tmp_path / "staff.parquet"), dp.unit_of(contributions=1)
        return dp.Context.compositor({"staff": rows}, unit, dp.loss_of(1000))._curator

    def finds(top, seed):
        plan = Plan(write(tmp_path, f"consistent = {consistent}\n{top}", seed=seed), False)
        with dp.testing.seeded(seed):
            page = report("", "", list(sections(plan, plan.release(False))), [], [])
        return bool(FINDING.search(page))

    monkeypatch.setattr(Dataset, "open", in_memory)
    assert np.mean([finds("sample = true", seed) for seed in range(200)]) <= 0.05
    assert all(finds("", seed) for seed in range(5))
