"""Each form asks what it says, and its error is predicted and previewed."""

import datetime
import re

import polars as pl
import pytest
from wizard.visitor import BY_REGION, MEAN, beside, words

import reticent as dp
from reticent_wizard.sql import to_sql

TABLE = pl.DataFrame(
    {
        "id": [1, 1, 2, 3, 4, 5],
        "sex": [1, 1, 2, 2, 2, 1],
        "count": ["a, b", "a, b", "c", "c", None, "c"],
        "x": [-5, 9, 10, 100, None, 20],
        "ok": [True, True, False, True, True, False],
        "day": [datetime.date(2024, 1, n) for n in range(1, 7)],
    }
)
X = {"column": "x", "low": "-10", "high": "30"}
WEIGHTED = {"weight": "sex", "weight_most": "2", "weight_typical": "1,5"}


def only(column, test, value=""):
    return {"kind": "count", "where0": column, "test0": test, "value0": value, "passing": "50"}


ASKED = [
    ({"kind": "sum", **X}, [(64,)]),
    ({"kind": "mean", **X, "by0": "sex", "keys0": "1 = Men, 2"}, [("Men", 8), ("2", 20)]),
    ({"kind": "median", **X}, [(10,)]),
    ({"kind": "quantiles", **X, "percents": "50, 30"}, [(9, 10)]),
    (
        {"kind": "histogram", "column": "x", "cuts": "100, 10"},
        [("under 10", 2), ("10 to under 100", 2), ("100 or more", 1)],
    ),
    (
        {"kind": "histogram", "column": "x", "cuts": "0", "by0": "sex", "keys0": "1 = Men"},
        [("Men", "under 0", 1), ("Men", "0 or more", 2)],
    ),
    (
        {"kind": "count", "by0": "count", "keys0": '"a, b", c', "by1": "ok", "keys1": "yes"},
        [("a, b", True, 2), ("c", True, 1)],
    ),
    ({"kind": "count", "by0": "sex", "keys0": "1 to 3"}, [(1, 3), (2, 3), (3, 0)]),
    ({"kind": "count", "by0": "day", "keys0": "2024-01-02"}, [(datetime.date(2024, 1, 2), 1)]),
    (
        {"kind": "count", "by0": "count", "keys0": 'C, "A, B"'},
        [("C", 3), ("A, B", 2)],
    ),
    ({"kind": "count", "by0": "count", "keys0": "c, C"}, [("c", 3), ("C", 0)]),
    ({"kind": "count", "by0": "sex", "keys0": "2 = Women, 1"}, [("Women", 3), ("1", 3)]),
    (only("count", "eq", " C"), [(3,)]),
    ({"kind": "rate", "where-rate": "x", "test-rate": "ge", "value-rate": "10"}, [(60,)]),
    ({"kind": "rate", "where-rate": "x", "test-rate": "missing"}, [(100 / 6,)]),
    ({"kind": "count", **WEIGHTED}, [(9,)]),
    ({"kind": "sum", **X, **WEIGHTED}, [(104,)]),
    ({"kind": "mean", **X, **WEIGHTED}, [(104 / 7,)]),
    ({"kind": "median", **X, **WEIGHTED}, [(10,)]),
    (
        {"kind": "rate", "where-rate": "ok", "test-rate": "eq", "value-rate": "Yes", **WEIGHTED},
        [(100 * 6 / 9,)],
    ),
    (only("day", "ge", "2024-01-05"), [(2,)]),
    (only("x", "lt", "9.5"), [(2,)]),
    (only("x", "in", "-5, 20"), [(2,)]),
    (only("count", "missing"), [(1,)]),
    ({**only("x", "present"), "where1": "ok", "test1": "ne", "value1": "no"}, [(3,)]),
]


@pytest.mark.thorough
def test_each_form_asks_what_it_says(start):
    user = start()
    user.upload(TABLE)
    user.protect()
    exact = dp.Context.compositor(TABLE, dp.unit_of(contributions=1), dp.testing.unlimited())
    for form, expected in ASKED:
        assert "Saved" in user.ask(**form), form
        *_, statistic = user.wizard.draft.statistics.values()
        rows = exact.sql(to_sql(statistic, "data")).release().collect().rows()
        assert len(rows) == len(expected), form
        for row, wanted in zip(rows, expected, strict=True):
            assert row == pytest.approx(wanted, abs=0.5 if statistic.is_rank else 1e-6), form


def test_a_mistake_is_named_beside_its_field_and_the_form_is_kept(start):
    user = start()
    user.upload(TABLE)
    assert "most rows" in beside(user.protect(unit="several", contributions="1.5"), "contributions")
    assert "are not int values" in words(user.protect(type2="int"))
    user.protect(type2="string")
    for field, form in [
        ("kind", {"kind": "people"}),
        ("column", {"kind": "sum", **X, "column": "day"}),
        ("low", {"kind": "sum", **X, "low": "nan"}),
        ("high", {"kind": "sum", **X, "high": "-10"}),
        ("percents", {"kind": "quantiles", **X, "percents": "100"}),
        ("cuts", {"kind": "histogram", **X, "cuts": "1 to 999999999999"}),
        ("keys0", {"kind": "count", "by0": "sex", "keys0": "Men"}),
        ("by1", {"kind": "count", "by0": "sex", "by1": "sex", "groups": "private"}),
        ("value0", only("day", "eq", "Monday")),
    ]:
        page = user.ask(**form, title="Kept")
        assert beside(page, field), form
        assert 'value="Kept"' in page
    assert user.wizard.draft.asked == {}

    user.ask(kind="sum", **X)
    assert beside(user.spend(people="many"), "people")
    assert beside(user.spend(percent="0"), "percent")
    assert beside(user.spend(percent="5", level="other", epsilon="inf"), "epsilon")
    assert "no longer fits" in user.protect(type3="string")
    assert "no longer fits" in user.get("/review/")


def errors(page):
    return [float(found.replace(",", "")) for found in re.findall(r"±([\d,.]+)", page)]


def test_the_error_follows_the_share_the_weights_and_the_guess(start, staff):
    user = start()
    user.prepare(staff)
    user.ask(kind="count")
    user.ask(kind="median", column="tenure", low="0", high="40")
    _, counting, _ = user.wizard.draft.asked
    first, count, *_ = errors(user.spend(percent="50"))
    assert errors(user.spend(people="200"))[0] == pytest.approx(10 * first, rel=0.05)
    assert errors(user.spend(percent="25"))[1] == pytest.approx(2 * count, rel=0.1)
    assert errors(user.spend(percent="50", **{f"weight-{counting}": "4"}))[1] < count
    page = words(user.spend(percent="1"))
    assert "Too noisy to use" in page
    assert "use fewer groups" in page


def test_acceptable_errors_set_the_cost(start, staff):
    user = start()
    user.prepare(staff)
    user.ask(kind="count")
    user.ask(kind="quantiles", column="tenure", low="0", high="40", percents="25, 50, 75")
    targets = zip(user.wizard.draft.asked, ["0.2", "30", "10"], strict=True)
    page = user.spend(way="error", level="3", **{f"error-{name}": x for name, x in targets})
    *usual, worst = errors(page)
    # Tables that are measured together may be more accurate than was asked.
    assert usual[::2] == [0.2, 10]
    assert usual[1] <= 30
    assert worst > 10
    shown = float(re.search(r"spends ([\d.]+)%", words(page))[1])
    user.publish()
    assert user.ledger().spent.epsilon == pytest.approx(3 * shown / 100, rel=0.01)


@pytest.mark.slow
def test_people_with_many_rows_and_private_choices(start):
    user = start()
    user.upload(dp.examples.labour_survey(3000), "labour.csv")
    user.protect(unit="identifier", identifier="PIDENT", missing6="99")
    user.ask(kind="people", by0="SEX", groups="private")
    user.ask(kind="mean", column="HWUSUAL", range="private")
    user.ask(kind="sum", column="HWUSUAL", low="0", high="80")
    assert "give the range" in words(user.spend(way="error"))
    page = user.spend(way="share", level="3", percent="100", people="3000", rows_each="8")
    assert "Not known yet" in page
    assert user.get("/accuracy/preview").count("Made-up rows") == 3
    user.publish()
    kept = user.wizard.draft.published
    people, hours, _ = map(pl.read_parquet, sorted((kept.folder / "report").glob("*.parquet")))
    assert people["people"].sum() == pytest.approx(3000, abs=150)
    assert hours["average"].item() < 55


def test_a_preview_takes_a_public_file_but_never_the_private_one(start, staff):
    user = start()
    user.prepare(staff)
    user.ask(**{**MEAN, "high": "2"}, **BY_REGION)
    public = pl.DataFrame({"region": ["North"] * 2000, "engagement": [4] * 2000})
    page = words(user.upload(public, "public.csv", "/accuracy/preview"))
    assert "public file public.csv" in page
    assert "North4" in page
    assert "held to the range" in page
    for table, message in [(staff.reverse(), "private rows"), (public[:, :1], "engagement")]:
        page = user.upload(table, "public.csv", "/accuracy/preview")
        assert message in beside(page, "file")
        assert "True value" not in page
    assert len(list(user.wizard.scratch.glob("upload-*"))) == 1
    assert not user.wizard.workspace.ledger.exists()


def test_a_median_is_judged_by_its_usual_error(start, staff):
    user = start()
    user.prepare(staff)
    user.ask(kind="median", column="engagement", low="1", high="5")
    # At epsilon 0.25 its scale is 4 ranks, and 4·ln(20) of 2,000 people are 0.6 points.
    _, usual, worst = errors(user.spend(percent="50"))
    assert usual == 0.6 < worst
