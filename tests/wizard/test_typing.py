"""What was typed is read as it was meant, or refused, and the review shows how."""

import datetime
import re

import polars as pl
import pytest
from wizard.visitor import MEAN, beside, words

import reticent as dp
from reticent_wizard.forms import Form, as_typed
from reticent_wizard.sql import to_sql


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[(text, 20_000) for text in ("20,000", "20 000", "20\u202f000", "20'000", "2e4")],
        *[(text, 1234.5) for text in ("1,234.5", "1.234,5", "1 234,50", "1234,5")],
        ("1.000.000", 10**6),
        ("10,00,000", 10**6),
        ("0,125", 0.125),
        ("1.125", 1.125),
        ("−2,5", -2.5),
        *[(text, None) for text in ("20.000", "1,2,3", "1_000", "nan", "1e999", "20k", "1,234,5")],
    ],
)
def test_a_number(text, number):
    form = Form({"x": text})
    found = form.number("x", "No number.")
    assert (None if form.errors else found) == number


@pytest.mark.parametrize(
    ("text", "kind", "numbers"),
    [
        ("20,000, 40,000, 60,000", "int", [20_000, 40_000, 60_000]),
        ("500, 1,500, 20 000", "float", [500, 1500, 20_000]),
        ("20,000", "float", [20_000]),
        ("20,500\n40,500", "int", [20_500, 40_500]),
        ("1,5, 2,5, 3", "float", [1.5, 2.5, 3]),
        ("0,5, 1", "float", [0.5, 1]),
        ("1,5; 20,000;", "float", [1.5, 20_000]),
        ("18,30,50", "float", [18, 30, 50]),
        ("18 30 50", "int", [18, 30, 50]),
        ("1,2", "int", [1, 2]),
        ("-1,-2", "float", [-1, -2]),
        ("3 to 1, 1,000 to 1,001", "int", [3, 2, 1, 1000, 1001]),
        ("1,5", "float", None),
        ("18,30, 50", "float", None),
        ("100,200,300", "int", None),
        ("100,000,200,000", "int", None),
        ("20,000,40,000", "int", None),
        ("20.000, 40.000", "int", None),
    ],
)
def test_a_list_of_numbers(text, kind, numbers):
    form = Form({"x": text})
    found = form.listed("x", kind, "No list.")
    assert (None if form.errors else found) == numbers
    assert numbers or "can be read in" in form.errors["x"]


@pytest.mark.parametrize("items", [["1 = Yes, often", '2 = "No"; never'], ["1 = a; 2 b", "2"]])
def test_named_codes_are_read_back_as_they_were_written(items):
    assert Form({"x": as_typed(items)}).items("x", "int") == items
    assert Form({"x": "1=Q1,2=Q2"}).items("x", "int") == ["1=Q1", "2=Q2"]


def test_the_review_shows_each_statistic_as_it_will_be_computed(start):
    user = start()
    user.upload(pl.DataFrame({"id": [1, 2], "pay": [30_000, 99_999], "area": ["North", "South"]}))
    user.protect(unit="identifier", identifier="id", max_rows="3", missing1="99,999, -1")
    split = {"by0": "area", "keys0": "south, north"}
    user.ask(kind="histogram", column="pay", cuts="20,000, 40,000", **split)
    only = {"where0": "pay", "test0": "gt", "value0": "1.000,5", "passing": "12,5"}
    user.ask(kind="median", column="pay", low="0", high="250 000", **only, **split)
    page = words(user.spend(people="12,000", percent="12,5"))
    for part in [
        "under 20,000; 20,000 to under 40,000; 40,000 or more.",
        "south; north. Rows with any other value are left out.",
        "In pay: blanks, and 99,999; -1.",
        "0 to 250,000.",
        "pay is more than 1000.5",
        'at most 3 rows in each group of "area"',
        "spends 12.5%",
    ]:
        assert part in page


@pytest.mark.thorough
def test_listed_groups_match_whatever_their_case_and_keep_their_order(start, staff):
    user = start()
    user.upload(staff.with_columns(pl.col.responded.replace_strict({True: "yes", False: "no"})))
    user.protect()
    user.ask(kind="count", by0="region", keys0="south, NORTH", by1="responded", keys1="Yes, No")
    user.spend(level="3", percent="100", sample="yes")
    user.publish()
    keys = [(region, said) for region in ("south", "NORTH") for said in ("Yes", "No")]
    true = [len(staff.filter(region=r.title(), responded=said == "Yes")) for r, said in keys]
    (table,) = user.tables()
    assert table.select("region", "responded").rows() == keys
    assert table["count"].to_list() == pytest.approx(true, abs=15)
    report = user.report()
    assert report.index("south") < report.index("NORTH")
    assert "Allowing for sampling" in report


@pytest.mark.thorough
def test_the_curator_is_warned_only_when_no_listed_group_matches(start, staff):
    user = start()
    user.upload(staff)
    user.protect()
    assert "matches any row" not in user.ask(**MEAN, by0="region", keys0="north, Atlantis")
    warning = "None of the groups of region matches any row."
    assert warning in user.ask(**MEAN, by0="region", keys0="N, S")
    user.ask(kind="count", where0="region", test0="eq", value0="Nrth", passing="25")
    page = words(user.spend())
    assert page.count(warning) == 1
    assert "no row where region is Nrth" in page
    assert page.count("Matches nothing") == 2
    user.pick({"region": {"way": "listed", "keys": "N, S"}})
    assert warning in user.spend()


@pytest.mark.thorough
def test_a_long_list_of_groups_is_taken_and_the_review_says_what_it_loses(start, staff):
    user = start()
    user.upload(staff)
    user.protect()
    for count in (200, 1000):
        towns = ", ".join(f"Évry number {n}" for n in range(count))
        assert "Saved" in user.ask(kind="count", by0="region", keys0=towns)
    page = words(user.spend())
    assert (page.count("Capitals do not matter"), page.count("capitals must match")) == (1, 1)


DAYS = pl.date_range(datetime.date(2023, 12, 25), datetime.date(2024, 4, 2), eager=True)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime], ids=str)
def test_dates_are_split_by_period(start, dtype):
    user, late = start(), datetime.timedelta(hours=23 * (dtype == pl.Datetime))
    table = pl.DataFrame({"day": DAYS.cast(dtype) + late})
    user.upload(table)
    user.protect()
    exact = dp.Context.compositor(table, dp.unit_of(contributions=1), dp.testing.unlimited())

    def counts(**form):
        assert "matches any row" not in (page := user.ask(kind="count", **form))
        assert "Saved" in page, words(page)
        *_, statistic = user.wizard.draft.statistics.values()
        return exact.sql(to_sql(statistic, "data")).release().collect().rows()

    for period, first, last, expected in [
        ("month", "2024-01-15", "2024-Q1", [("2024-01", 31), ("2024-02", 29), ("2024-03", 31)]),
        ("quarter", "2023-11", "2024-04", [("2023-Q4", 7), ("2024-Q1", 91), ("2024-Q2", 2)]),
        ("year", "2023", "2025", [("2023", 7), ("2024", 93), ("2025", 0)]),
        ("week", "2024-03-31", "2024-04-01", [("2024-03-25", 7), ("2024-04-01", 2)]),
        ("day", "2024-02-28", "2024-02", [("2024-02-28", 1), ("2024-02-29", 1)]),
    ]:
        assert counts(by0="day", period0=period, from0=first, to0=last) == expected
    assert counts(where0="day", test0="le", value0="2023-12-31", passing="5") == [(7,)]
    user.spend()
    assert re.search(r"2024-Q1</th><td>[67]\d\d<", user.get("/accuracy/preview"))

    page = user.ask(kind="count", by0="day", keys0="2024-01-01 = Jan")
    assert "by month" in beside(page, "keys0") or "by day, week, month" in beside(page, "period0")
    assert beside(user.ask(kind="count", by0="day", period0="day", from0="2024-13"), "from0")
