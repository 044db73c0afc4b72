import polars as pl
import pytest

from reticent import examples
from reticent.core.errors import InvalidInputError


@pytest.mark.parametrize("name", [n for n in examples.__all__ if not n.endswith("_path")])
def test_the_arguments_decide_the_table(name):
    make = getattr(examples, name)
    assert make(200, seed=1).equals(make(200, seed=1))
    assert not make(200, seed=1).equals(make(200, seed=2))
    assert all(make(1, seed).schema == make(200).schema for seed in range(12))
    for arguments in ({"people": 0}, {"seed": -1}, {"seed": None}):
        with pytest.raises(InvalidInputError):
            make(**arguments)


def test_labour_survey():
    survey = examples.labour_survey()
    assert survey.columns == ["PIDENT", "YEAR", "QUARTER", "AGE", "SEX", "ILOSTAT", "HWUSUAL"]
    assert 190_000 < len(survey) < 210_000
    assert survey["PIDENT"].unique_counts().max() == 36
    assert survey.n_unique(["PIDENT", "YEAR", "QUARTER"]) == len(survey)
    assert (survey["YEAR"].min(), survey["YEAR"].max()) == (2005, 2013)
    assert survey["HWUSUAL"].eq_missing(99).equals(survey["ILOSTAT"] != 1)
    hours = survey.filter(ILOSTAT=1)["HWUSUAL"]
    assert 0 < hours.null_count() < len(hours) / 50
    assert hours.value_counts(sort=True)["HWUSUAL"][:2].to_list() == [35.0, 39.0]
    assert 36 < hours.mean() < 39


def test_employee_survey():
    survey = examples.employee_survey()
    assert survey.n_unique(["department", "team"]) == survey["team"].n_unique()
    assert survey["team"].unique_counts().min() < 15
    for answer in ("engagement", "manager_support", "work_life_balance"):
        assert set(survey.filter("responded")[answer]) == {1, 2, 3, 4, 5, None}
        assert set(survey.filter(~pl.col.responded)[answer]) == {None}


def test_checkouts_belong_to_members():
    members, checkouts = examples.library_members(3000), examples.library_checkouts(3000)
    loans = dict(checkouts["member_id"].value_counts().rows())
    assert [loans.get(member, 0) for member in members["id"]] == members["books_borrowed"].to_list()
    assert max(loans.values()) > 20 * members["books_borrowed"].median()
    assert members["date_joined"].max() < checkouts["checkout_date"].min()
    favorites = {genre for text in members["favorite_genres"] for genre in text.split(";")}
    assert set(checkouts["genre"]) <= favorites


def test_the_stand_ins_for_opendps_files(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    survey, census = examples.get_france_lfs_path(), examples.get_california_pums_path()
    assert all(x.is_relative_to(tmp_path) and "synthetic" in x.name for x in (survey, census))
    assert caplog.text.count("is synthetic") == 2
    rows = pl.read_csv(survey)
    whole, real = ["PIDENT", "YEAR", "QUARTER", "SEX"], ["AGE", "HWUSUAL", "HWACTUAL"]
    assert rows.columns == [*whole, *real, "ILOSTAT"]
    assert rows.dtypes == [pl.Int64] * 4 + [pl.Float64] * 3 + [pl.Int64]
    assert set(rows["QUARTER"]) == {1, 2, 3, 4}
    assert rows["HWACTUAL"].eq_missing(99).equals(rows["ILOSTAT"] != 1)
    people = pl.read_csv(census, has_header=False)
    assert (people.height, people.dtypes) == (1000, [pl.Int64] * 6)
    assert people.min().row(0) == (18, 0, 1, 1, 0, 0)

    written = census.stat().st_mtime_ns
    assert examples.get_california_pums_path().stat().st_mtime_ns == written
    census.write_text("damaged")
    assert pl.read_csv(examples.get_california_pums_path(), has_header=False).equals(people)
    monkeypatch.setenv("XDG_CACHE_HOME", str(census))  # A file, so no folder can be made in it.
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert examples.get_california_pums_path().read_text() == census.read_text()
