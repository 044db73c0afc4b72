"""SPSS, Stata and SAS files."""

import datetime as dt
import gzip
import tomllib

import polars as pl
import pyreadstat
import pytest
from io_forms import SAS_FILE, STAFF, ask, command, declare, held

import reticent as dp
from reticent.io import codebooks
from reticent.io.reading import ColumnSpec, read_file

pytestmark = pytest.mark.thorough

SURVEY = pl.DataFrame(
    {
        "id": [1.0, 2, 3, 4, 5],
        "sex": [1.0, 2, 9, 97, None],
        "pay": [1.5, -1, 2, 3, 4],
        "town": ["a", "", "??", "b", "a"],
    }
)
CODEBOOK = {
    "variable_value_labels": {"sex": {1: "Men", 2: 'Wo"men\n# x', 9: "Refused"}},
    "missing_ranges": {
        "sex": [9, {"lo": 97, "hi": 99}],
        "pay": [{"lo": -9, "hi": -0.5}],
        "town": ["??"],
    },
}
INIT = "--contributions", 1, "--epsilon", 1e18


@pytest.fixture
def survey(tmp_path):
    pyreadstat.write_sav(SURVEY, str(tmp_path / "s.sav"), **CODEBOOK)
    return tmp_path / "s.sav"


def test_codes_that_the_file_marks_as_missing_are_null(survey):
    assert held(dp.scan(survey)).to_dict(as_series=False) == {
        "id": [1, 2, 3, 4, 5],
        "sex": [1, 2, None, None, None],
        "pay": [1.5, None, 2, 3, 4],
        "town": ["a", None, None, "b", "a"],
    }
    assert [str(t) for t in dp.scan(survey).schema.values()] == ["int", "int", "float", "string"]


def test_a_missing_code_that_is_a_key_is_kept(survey):
    declared = declare(survey.parent, "s.sav", columns='\nSEX = { type = "int", keys = [1, 9] }')
    assert ask(declared, "SELECT SEX, COUNT(*) FROM staff GROUP BY SEX") == [(1, 1), (9, 1)]


def test_a_declaration_infers_no_type_from_the_rows(survey):
    declared = declare(survey.parent, "s.sav", columns="\nid = { bounds = [0, 8] }")
    assert isinstance(ask(declared, "SELECT SUM(id) FROM staff")[0][0], float)


def test_whole_floats_identify_people(survey):
    unit = 'identifier = "id"\nmax_rows = 1'
    declared = declare(survey.parent, "s.sav", columns='\nid = { type = "int" }', unit=unit)
    assert ask(declared, "SELECT COUNT(*) FROM staff") == [(5,)]


def test_a_codebook_is_not_public_until_it_is_confirmed(survey, capsys):
    offered, confirmed = survey.with_name("a.toml"), survey.with_name("b.toml")
    assert "Remove the #" in command(capsys, "init", survey, "--out", offered, *INIT)[1]
    assert tomllib.loads(offered.read_text())["columns"]["sex"] == {"type": "int"}
    assert command(capsys, "init", survey, "--out", confirmed, "--public-codebook", *INIT)[0] == 0
    columns = tomllib.loads(confirmed.read_text())["columns"]
    assert columns["sex"] == {
        "type": "int",
        "keys": [1, 2],
        "labels": ["Men", 'Wo"men\n# x'],
        "missing": [9, 97, 98, 99],
    }
    by_hand = offered.read_text().replace("\n# sex.", "\nsex.").replace("\n# town.", "\ntown.")
    assert tomllib.loads(by_hand)["columns"] == columns
    assert ask(confirmed, "SELECT sex, COUNT(*) FROM b GROUP BY sex") == [(1, 1), (2, 1)]


def test_statas_tagged_missing_values_are_null_and_no_keys(tmp_path, capsys):
    import pandas as pd

    pyreadstat.write_dta(
        pd.DataFrame({"q": pd.Series([1, "a", 2], dtype=object)}),
        str(tmp_path / "s.dta"),
        variable_value_labels={"q": {1: "Yes", "a": "Refused"}},
        missing_user_values={"q": ["a"]},
    )
    assert held(dp.scan(tmp_path / "s.dta"))["q"].to_list() == [1, None, 2]
    out = tmp_path / "s.toml"
    command(capsys, "init", tmp_path / "s.dta", "--out", out, "--public-codebook", *INIT)
    assert tomllib.loads(out.read_text())["columns"]["q"]["keys"] == [1]


@pytest.mark.parametrize("version", [8, 12, 13, 15])
def test_each_version_of_stata(tmp_path, version):
    table = STAFF.drop("zip")
    pyreadstat.write_dta(table, str(tmp_path / "s.dta"), version=version)
    assert held(dp.scan(tmp_path / "s.dta")).equals(table)


def test_the_format_is_told_from_the_content(tmp_path):
    (tmp_path / "export.csv").write_bytes(SAS_FILE.read_bytes())
    assert held(dp.scan(tmp_path / "export.csv")).equals(STAFF)


def test_sas_labels_come_from_the_catalogue_beside_the_file(tmp_path, capsys):
    command(capsys, "init", SAS_FILE, "--out", tmp_path / "s.toml", "--public-codebook", *INIT)
    sex = tomllib.loads((tmp_path / "s.toml").read_text())["columns"]["sex"]
    assert sex == {"type": "int", "keys": [1, 2], "labels": ["Men", "Women"]}


def test_a_file_with_no_rows(tmp_path):
    pyreadstat.write_sav(SURVEY.clear(), str(tmp_path / "s.sav"))
    assert held(dp.scan(tmp_path / "s.sav")).shape == (0, 4)


def test_a_cut_file_is_refused(survey):
    survey.write_bytes(survey.read_bytes()[:-20])
    with pytest.raises(dp.ReticentError, match="whole SPSS file"):
        dp.scan(survey)


@pytest.mark.parametrize("version", [10, 14])
def test_a_stata_file_is_not_told_to_set_an_encoding(tmp_path, version):
    pyreadstat.write_dta(SURVEY, str(tmp_path / "s.dta"), version=version)
    content = (tmp_path / "s.dta").read_bytes()
    for name, changed in ("s.dta.gz", gzip.compress(content)), ("cut.dta", content[:200]):
        (tmp_path / name).write_bytes(changed)
        with pytest.raises(dp.ReticentError, match="Stata file") as refusal:
            dp.scan(tmp_path / name)
        assert "encoding" not in str(refusal.value)


def test_several_files_are_refused(survey):
    survey.with_name("t.sav").write_bytes(survey.read_bytes())
    with pytest.raises(dp.ReticentError, match="Name one file"):
        dp.scan(survey.with_name("*.sav"))


def test_one_odd_identifier_does_not_decide_whether_a_file_opens(tmp_path, capsys):
    pyreadstat.write_sav(pl.DataFrame({"id": [1.0, 2, 1.5, 1e300]}), str(tmp_path / "s.sav"))
    unit = 'identifier = "id"\nmax_rows = 1'
    declared = declare(tmp_path, "s.sav", columns='\nid = { type = "int" }', unit=unit)
    assert ask(declared, "SELECT COUNT(*) FROM staff") == [(2,)]
    assert '"1.5" in row 3' in command(capsys, "check", declared)[1]


def test_a_type_does_not_depend_on_whether_any_row_has_a_value(tmp_path):
    pyreadstat.write_dta(pl.DataFrame(schema={"n": pl.Int32}), str(tmp_path / "s.dta"))
    found = read_file(tmp_path / "s.dta", columns={"n": ColumnSpec()}, only_declared=True)
    assert str(found.source.schema["n"]) == "int"


def test_a_code_that_is_declared_as_text_has_no_decimal_point(survey):
    found = held(dp.scan(survey, schema={"pay": "string"}))
    assert found["pay"].to_list() == ["1.5", None, "2", "3", "4"]


@pytest.mark.parametrize(
    ("kind", "day", "moment"),
    [
        ("sav", ("EDATE10", 86_400 * 137_774.5), ("DATETIME20", 86_400 * 137_775 + 1.25)),
        ("dta", ("%tdDD/NN/CCYY", -0.5), ("%tc", 1250)),
        ("xport", ("YYMMDD10.", -0.5), ("DATETIME20.", 1.25)),
    ],
)
def test_each_date_is_read_alone(tmp_path, kind, day, moment):
    table = pl.DataFrame({"d": [day[1], 1e15, None], "m": [float(moment[1]), -1e19, None]})
    formats = {"d": day[0], "m": moment[0]}
    getattr(pyreadstat, f"write_{kind}")(table, str(tmp_path / "s"), variable_format=formats)
    first = dt.date(1959, 12, 31), dt.datetime(1960, 1, 1, 0, 0, 1, 250_000)
    assert held(dp.scan(tmp_path / "s")).rows() == [first, (None, None), (None, None)]


def test_a_missing_code_among_dates_is_null(tmp_path):
    about = {"variable_format": {"d": "DATE11"}, "missing_ranges": {"d": [99]}}
    pyreadstat.write_sav(pl.DataFrame({"d": [99.0]}), str(tmp_path / "s.sav"), **about)
    assert held(dp.scan(tmp_path / "s.sav")).rows() == [(None,)]


def test_the_identifiers_codebook_is_not_offered(survey, capsys):
    out, unit = survey.with_name("a.toml"), ("--identifier", "sex", "--epsilon", 1)
    command(capsys, "init", survey, "--out", out, "--public-codebook", *unit)
    assert tomllib.loads(out.read_text())["columns"]["sex"] == {"type": "int"}


def test_a_cut_transport_file_is_refused(tmp_path):
    pyreadstat.write_xport(STAFF, str(path := tmp_path / "s.xpt"))
    path.write_bytes(path.read_bytes()[:-333])
    with pytest.raises(dp.ReticentError, match="ends within a record"):
        dp.scan(path)


def test_packed_text_counts_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(codebooks, "most_unpacked", lambda packed: 100 * packed)
    table = pl.DataFrame({"x": ["a" * 250] * 4000})
    pyreadstat.write_sav(table, str(tmp_path / "s.zsav"), compress=True)
    with pytest.raises(dp.ReticentError, match="without compression"):
        dp.scan(tmp_path / "s.zsav")


def test_a_crash_of_the_reader_is_an_error(survey, monkeypatch):
    monkeypatch.setattr(codebooks, "_READER", "import os; os._exit(139)")
    with pytest.raises(dp.ReticentError, match="Its reader crashed"):
        dp.scan(survey)
