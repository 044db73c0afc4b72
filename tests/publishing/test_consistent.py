"""A consistent plan, from its declaration to its bundle."""

import numpy as np
import polars as pl
import pytest

import reticent as dp
from reticent.frontends.datasets import Dataset
from reticent.publishing.diagnostics import diagnose
from reticent.publishing.plans import Plan

DECLARATION = """
name = "staff"
source = "staff.parquet"
ledger = "staff.db"
unit = { contributions = 1 }
budget = { epsilon = 1000, delta = 1e-4 }

[columns]
sex = { keys = [1, 2], labels = ["Men", "Women"], exhaustive = true }
q = { keys = ["No", "Maybe", "Yes", "Pass"], scores = [1, 2, 3, nan] }
wave = { keys = [1, 2, 3] }
"""
BY_SEX = 'name = "sex"\nsql = "SELECT sex, COUNT(*) AS n FROM staff GROUP BY sex"'
BY_BOTH = 'name = "both"\nsql = "SELECT sex, q, COUNT(*) AS n FROM staff GROUP BY ALL"'
PARTITIONS = '[partitions]\ncolumn = "wave"\nvalues = [1, 2, 3]\nmost_per_person = 1\n'


def staff():
    random = np.random.default_rng(0)
    columns = {
        "sex": [1, 1, 2, 2, 9, None],
        "q": ["No", "Yes", "Yes", "Pass", None],
        "wave": [1, 2, 3],
    }
    return pl.DataFrame(
        {n: pl.Series(x).gather(random.integers(len(x), size=3000)) for n, x in columns.items()}
    )


@pytest.fixture
def write(tmp_path):
    staff().write_parquet(tmp_path / "staff.parquet")

    def write(*queries, top="consistent = true", budget="epsilon = 1", declared=DECLARATION):
        (tmp_path / "staff.toml").write_text(declared)
        entries = "".join(f"[[query]]\n{query}\n" for query in queries)
        (tmp_path / "plan.toml").write_text(
            f'dataset = "staff.toml"\n{top}\nbudget = {{ {budget} }}\n{entries}'
        )
        return tmp_path / "plan.toml"

    return write


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_a_row_with_none_of_an_exhaustive_columns_keys_is_in_no_query(write, engine):
    path = write(declared=f'engine = "{engine}"\n{DECLARATION}').with_name("staff.toml")
    kept = staff().filter(pl.col.sex.is_in([1, 2]))
    text = "SELECT COUNT(*), AVG(q) FROM staff"
    count, mean = dp.Context.from_file(path).sql(text, epsilon=900).release().collect().row(0)
    scores = kept["q"].replace_strict({"No": 1, "Yes": 3}, default=None)
    assert (count, mean) == (kept.height, pytest.approx(scores.mean(), abs=1e-3))
    dropped = f"{3000 - kept.height:,}"
    notes = diagnose(Dataset(path), None).notes
    assert any(
        x.startswith(f"{dropped} rows are dropped") and f'{dropped} in "sex"' in x for x in notes
    )


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('["Men", "Women"]', '["Men"]', "columns.sex.labels: There are 1 of these, and 2 keys"),
        ("keys = [1, 2], ", "", "needs the column's keys"),
        ("keys = [1, 2], ", "keys = [1, 1], ", "each once"),
        ("[1, 2, 3, nan]", "[2, 2, 2, 2]", "columns.q.scores.*no room"),
        ("[1, 2, 3, nan]", "[1, 2, 3, inf]", "columns.q.scores.*finite"),
    ],
)
def test_a_mistake_beside_the_keys_is_named(write, old, new, words):
    with pytest.raises(dp.ReticentError, match=words):
        Plan(write(BY_SEX, declared=DECLARATION.replace(old, new)), rehearsal=True)


def test_the_bundle_agrees_has_labels_and_is_free_to_publish_again(write, tmp_path):
    compare = 'compare = [{ column = "n", first = [1, "Yes"], second = 1, query = "sex" }]'
    plan = write(BY_SEX, f"{BY_BOTH}\n{compare}")
    for folder in "first", "second":
        dp.publish(plan, tmp_path / folder)
    sex, both = (pl.read_csv(tmp_path / "first" / f"{name}.csv") for name in ("sex", "both"))
    assert both.group_by("sex").agg(pl.col.n.sum()).sort("sex").equals(sex["sex", "n"])
    page = (tmp_path / "first" / "report.html").read_text()
    assert page == (tmp_path / "second" / "report.html").read_text()
    assert "Men, Yes is lower than Men in “sex”" in page
    assert "Women" in page
    assert "Other or missing" in page
    assert dp.Ledger(tmp_path / "staff.db", "staff").spent.epsilon == 1


def test_the_dry_run_forecasts_the_cells_that_will_be_too_noisy(write):
    mean = 'name = "mean"\nsql = "SELECT sex, AVG(q) FROM staff WHERE wave = 3 GROUP BY sex"'
    guess = "guess = { rows = 3000, shares = { sex = [999, 1], wave = [1, 1, 0.001] } }"
    found = Plan(write(BY_SEX, mean, top=f"consistent = true\n{guess}"), rehearsal=True).forecast()
    assert found["too_noisy"][0] == "1 of 2: Women"
    assert found["too_noisy"][1].startswith("2 of 2: Men, Women (at worst ±")
    with pytest.raises(dp.ReticentError, match='at guess: The shares of "sex"'):
        Plan(write(BY_SEX, top=guess.replace("999, ", "")), rehearsal=True)


@pytest.mark.parametrize("top", ["", "consistent = true"])
@pytest.mark.parametrize("waves", [[1], [1, 2]])
@pytest.mark.thorough
def test_a_plan_that_is_one_charge_is_paid_by_the_partitions_that_it_reads(
    write, tmp_path, top, waves
):
    queries = [
        f'name = "q{i}"\nsql = "SELECT COUNT(*) FROM staff WHERE wave = {wave} AND sex < {i}"'
        for i, wave in enumerate(waves * (30 // len(waves)))
    ]
    path = write(
        *queries, top=top, budget="epsilon = 1, delta = 1e-6", declared=DECLARATION + PARTITIONS
    )
    assert set(Plan(path, rehearsal=True).forecast()["partitions"]) == {", ".join(map(str, waves))}
    assert len({release.entry for release in dp.publish(path).values()}) == 1
    spent = dp.Ledger(tmp_path / "staff.db", "staff").budget()["epsilon_spent"].to_list()
    assert spent == [1, 0, 1, len(waves) - 1, 0]


def test_one_query_of_the_whole_table_has_the_whole_table_pay(write):
    filtered = 'name = "one"\nsql = "SELECT COUNT(*) FROM staff WHERE wave = 1"'
    plan = Plan(write(BY_SEX, filtered, declared=DECLARATION + PARTITIONS), rehearsal=True)
    assert set(plan.forecast()["partitions"]) == {"all"}
