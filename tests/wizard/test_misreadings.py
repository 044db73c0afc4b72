"""Near misses in what is typed, each of which would be published as a wrong number."""

import io
import shlex
import sys
from unicodedata import normalize

import polars as pl
import pytest
from wizard.visitor import beside, words

import reticent as dp
from reticent.facade import Budget, Recipe, RecipeColumn
from reticent_wizard.forms import Form, as_typed
from reticent_wizard.sql import to_sql

TOWNS = ["Zürich", normalize("NFD", "Zürich"), " zürich\u00a0", "Genève\t", "Bern"]
CODES = pl.DataFrame({"said": [1, 2, 3, 98, 99]})


def opened(start, table, **answers):
    user, content = start(), io.BytesIO()
    table.write_parquet(content)
    user.upload(content.getvalue(), "staff.parquet")
    user.protect(**answers)
    return user


def exactly(table):
    return dp.Context.compositor(table, dp.unit_of(contributions=1), dp.testing.unlimited())


def where(column, test, value):
    return {"kind": "count", "where0": column, "test0": test, "value0": value, "passing": "50"}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_listed_text_matches_however_its_accents_and_spaces_are_written(start, form):
    table = pl.DataFrame({"town": TOWNS})
    user, first, second = opened(start, table), normalize(form, "ZÜRICH"), normalize(form, "genève")
    user.ask(kind="count", by0="town", keys0=f"{first}, {second}")
    user.ask(**where("town", "ne", first))
    queries = [to_sql(each, "data") for each in user.wizard.draft.statistics.values()]
    found = [exactly(table).sql(sql).release().collect().rows() for sql in queries]
    assert found == [[(first, 3), (second, 1)], [(2,)]]


@pytest.mark.parametrize("more", ["", "áàâäãåçèêëíìîïñóòôöõúùûü"], ids=["few", "many"])
def test_letters_with_several_parts_match(start, more):
    names = ["Việt", "Mẹ", "강원", f"가평{more}"]
    table = pl.DataFrame({"town": [*names, *(normalize("NFD", name) for name in names)]})
    user = opened(start, table)
    user.ask(kind="count", by0="town", keys0=", ".join(names))
    (statistic,) = user.wizard.draft.statistics.values()
    found = exactly(table).sql(to_sql(statistic, "data")).release().collect().rows()
    assert found == [(name, 2) for name in names]


@pytest.mark.slow
def test_synthetic_categories_match_however_their_accents_are_written():
    pytest.importorskip("mbi")
    column = RecipeColumn(name="town", keys=["Zürich", "Bern"], any_case=True)
    recipe = Recipe(algorithm="mst", budget=Budget(epsilon=10.0), columns=[column])
    rows = pl.DataFrame({"town": TOWNS * 200})
    context = dp.Context.compositor(rows, dp.unit_of(contributions=1), dp.loss_of(10))
    drawn = recipe.query(context).release().synthesize(1000)
    assert (drawn["town"] == "Zürich").sum() == pytest.approx(600, abs=50)


def test_semicolons_part_text_as_they_do_numbers():
    assert Form({"x": "refused; don't know"}).items("x") == ["refused", "don't know"]
    assert Form({"x": '"Washington, DC"; Bern'}).items("x") == ["Washington, DC", "Bern"]
    assert Form({"x": as_typed(["a; b", "c, d", "e"])}).items("x") == ["a; b", "c, d", "e"]
    (mixed := Form({"x": "Washington, DC; Bern"})).items("x")
    assert "both commas and semicolons" in mixed.errors["x"]


def test_codes_for_no_answer_that_would_match_no_number_are_refused(start):
    user = opened(start, CODES)
    for text in ("97-99", "98 and 99", "99 = Refused", "–9", "-1 -2", ">96"):
        assert "is not a number. Write codes as" in words(user.protect(missing0=text))
        assert user.wizard.draft.declaration is None
    user.protect(missing0='98 to 99, "<5", refused')
    assert user.wizard.draft.ready.codes_of("said") == (98, 99, "<5", "refused")


def test_a_statistic_that_would_mislead_is_refused(start):
    user, split = opened(start, CODES, missing0="99"), {"kind": "count", "by0": "said"}
    ranks = {"kind": "quantiles", "column": "said", "low": "1", "high": "3"}
    for fields, field, reason in [
        (split | {"keys0": "1 = Low, 2 = Low, 3 = High"}, "keys0", "Two groups are called “Low”"),
        (split | {"keys0": "1 = Low, 1 = High"}, "keys0", "two names"),
        (split | {"keys0": "1 = Yes, 99 = Refused"}, "keys0", "stands for no answer"),
        (where("said", "eq", "99"), "value0", "stands for no answer"),
        (where("said", "ne", "1,2"), "value0", "whole numbers"),
        (ranks | {"percents": "0.25, 0.5, 0.75"}, "percents", "in per cent"),
    ]:
        assert reason in beside(user.ask(**fields), field)
    assert not user.wizard.draft.asked


def test_a_code_for_no_answer_is_no_synthetic_category(start):
    pytest.importorskip("mbi")
    user = opened(start, CODES, missing0="99")
    assert "stands for no answer" in user.pick({"said": {"way": "listed", "keys": "1, 99"}})


def test_the_curator_is_warned_of_a_condition_that_leaves_nothing_out(start):
    user = opened(start, pl.DataFrame({"town": TOWNS}))
    assert "no row where" not in user.ask(**where("town", "ne", "bern"))
    assert "no row where town is Zurich" in user.ask(**where("town", "ne", "Zurich"))


def test_the_review_and_the_report_name_the_zone_of_times(start):
    user = start()
    user.upload(b"at,n\n2024-01-31T23:30:00-05:00,1\n2024-02-01T00:30:00-05:00,2\n")
    user.protect()
    user.ask(kind="count", by0="at", period0="month", from0="2024-01", to0="2024-02")
    assert "Days and times are those of UTC." in words(user.spend())
    user.publish()
    assert "Days and times are those of UTC." in user.report()


def test_a_label_of_no_answer_is_not_offered_as_a_group(start, tmp_path):
    pyreadstat, path = pytest.importorskip("pyreadstat"), tmp_path / "survey.sav"
    labels = {"said": {1: "Yes", 2: "No", 98: "Unsure", 99: "Refused"}}
    pyreadstat.write_sav(
        CODES.cast(pl.Float64), path, variable_value_labels=labels, missing_ranges={"said": [99]}
    )
    user = start()
    user.upload(path.read_bytes(), path.name)
    user.protect(labels="on", missing0="98")
    assert user.wizard.draft.suggested["said"]["keys"] == "1 = Yes, 2 = No"


@pytest.mark.parametrize(
    ("name", "start_of_file", "package"),
    [("a.sav", b"$FL2", "pyreadstat"), ("a.xlsx", b"PK\x03\x04", "fastexcel")],
)
def test_a_missing_reader_is_installed_into_the_wizards_own_python(
    start, monkeypatch, name, start_of_file, package
):
    monkeypatch.setitem(sys.modules, package, None)
    user = start()
    user.wizard.command = "reticent wizard --folder kept"
    advice = beside(user.upload(start_of_file + bytes(200), name), "file")
    command, _, restart = advice.partition("Run: ")[2].partition("Then start it again, with: ")
    parts = shlex.split(command)
    assert (sys.executable in parts, "install" in parts, parts[-1]) == (True, True, package)
    assert restart == user.wizard.command
