"""With an infinite budget and limits that do not bind, answers are those of plain Polars."""

import math
from datetime import UTC, date, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from reticent import (
    AddRowsWithID,
    ColumnDescriptor,
    ColumnType,
    KeySet,
    MaxGroupsPerID,
    MaxRowsPerGroupPerID,
    MaxRowsPerID,
    PureDPBudget,
    QueryBuilder,
    Session,
    TruncationStrategy,
)

LOANS = pl.DataFrame(
    {
        "id": [1, 1, 1, 2, 2, 3, 4, 4, 5, 6],
        "branch": ["n", "n", "s", "n", "s", "s", "n", None, "n", "s"],
        "days": [3, 3, 70, 10, None, 21, 14, 7, 30, 1],
        "fee": [0.5, 0.5, math.inf, math.nan, None, 2.0, -math.inf, 1.5, 0.0, 4.0],
    }
)
PEOPLE = pl.DataFrame({"id": [1, 2, 3, 4, 7], "days": [9, 8, 7, 6, 5]})
TOWNS = pl.DataFrame({"branch": ["n", "n", None, "w"], "town": ["a", "b", "c", "d"]})
BRANCHES = KeySet.from_dict({"branch": ["n", "s"]})
DAYS, FEE = pl.col.days.clip(0, 60), pl.col.fee


def loans():
    return QueryBuilder("t")


def assert_same(found, expected, by=()):
    expected = expected.sort(by, nulls_last=True) if by else expected
    assert_frame_equal(found, expected, check_dtypes=False, abs_tol=1e-6)


@pytest.fixture
def has_rows(exact):
    """Compares whole tables, by counting each distinct row."""

    def check(session, builder, expected):
        session.create_view(builder, "view", cache=False)
        assert list(session.get_schema("view")) == expected.columns
        found = exact(session, QueryBuilder("view").groupby(expected.columns).count("n"))
        assert_same(found, expected.group_by(pl.all()).len("n"), expected.columns)

    return check


@pytest.mark.parametrize(
    ("method", "arguments", "expected"),
    [
        ("count", (), pl.len().alias("count")),
        ("count", ("n", "LAPLACE"), pl.len().alias("n")),
        ("count_distinct", (), pl.struct("id", "days", "fee").n_unique().alias("count_distinct")),
        ("count_distinct", ("days",), pl.col.days.n_unique().alias("count_distinct(days)")),
        (
            "count_distinct",
            (["id", "fee"],),
            pl.struct("id", "fee").n_unique().alias("count_distinct(id, fee)"),
        ),
        ("sum", ("days", 0, 60), DAYS.sum().alias("days_sum")),
        ("sum", ("fee", -1, 3), FEE.fill_nan(None).clip(-1, 3).sum().alias("fee_sum")),
        ("average", ("days", 0, 60), DAYS.mean().alias("days_average")),
        ("variance", ("days", 0, 100), pl.col.days.var().alias("days_variance")),
        ("stdev", ("days", 0, 100), pl.col.days.std().alias("days_stdev")),
        ("median", ("days", 0, 60), DAYS.median().alias("days_median")),
        ("quantile", ("days", 0.5, 0, 60), DAYS.median().alias("days_quantile(0.5)")),
    ],
)
def test_statistics(unlimited, exact, method, arguments, expected):
    session = unlimited(LOANS)
    assert_same(exact(session, getattr(loans(), method)(*arguments)), LOANS.select(expected))
    grouped = getattr(loans().groupby(BRANCHES), method)(*arguments)
    by_branch = LOANS.drop_nulls("branch").group_by("branch").agg(expected)
    assert_same(exact(session, grouped), by_branch, "branch")


def test_extremes_and_bounds_hold_the_values(unlimited, exact):
    session = unlimited(LOANS)
    assert exact(session, loans().min("days", 0, 100))["days_min"].item() == 1
    assert exact(session, loans().max("days", 0, 100))["days_max"].item() == 70
    bounds = exact(session, loans().groupby(BRANCHES).get_bounds("days", upper_bound_column="top"))
    assert bounds.columns == ["branch", "days_lower_bound", "top"]
    assert all(low <= 1 and 30 <= high <= 128 for _, low, high in bounds.rows())


def test_count_distinct_confuses_no_two_rows(unlimited, exact):
    texts = [None, "", "-", ":", "1:", "1:-", "0:", "--"]
    pairs = pl.DataFrame({"a": texts}).join(pl.DataFrame({"b": texts}), how="cross")
    assert exact(unlimited(pairs), loans().count_distinct()).item() == 64
    # The clocks showed 02:30 twice that night.
    hours = pl.Series([datetime(2024, 10, 27, hour, 30, tzinfo=UTC) for hour in (0, 1)])
    times = pl.DataFrame({"at": hours.dt.convert_time_zone("Europe/Paris")})
    assert exact(unlimited(times), loans().count_distinct()).item() == 2


def test_keys(unlimited, exact):
    session, keys = unlimited(LOANS), KeySet.from_dict({"branch": ["w", None, "n"]})
    counts = loans().groupby(keys).count()
    assert exact(session, counts).rows() == [("n", 5), ("w", 0), (None, 1)]
    assert exact(session, counts.suppress(1)).rows() == [("n", 5), (None, 1)]
    assert exact(session, loans().groupby(KeySet.from_dict({})).count()).rows() == [(10,)]
    assert exact(session, loans().get_groups("branch")).rows() == [("n",), ("s",), (None,)]


@pytest.mark.parametrize(
    ("builder", "expected"),
    [
        (loans().filter("days > 5 AND branch = 'n'"), LOANS.filter(pl.col.days > 5, branch="n")),
        (loans().filter(pl.col.days > 5), LOANS.filter(pl.col.days > 5)),
        (loans().select(["days", "id"]), LOANS.select("days", "id")),
        (loans().rename({"id": "who"}), LOANS.rename({"id": "who"})),
        (loans().drop_null_and_nan(), LOANS.drop_nulls().drop_nans()),
        (loans().drop_null_and_nan("days"), LOANS.drop_nulls("days")),
        (loans().drop_infinity(), LOANS.filter(~FEE.is_infinite().fill_null(False))),
        (loans().replace_null_and_nan(), LOANS.fill_nan(0).fill_null(0).fill_null("")),
        (
            loans().replace_null_and_nan({"fee": 9}),
            LOANS.with_columns(FEE.fill_nan(9).fill_null(9)),
        ),
        (loans().replace_infinity({"fee": (-9, 9)}), LOANS.with_columns(FEE.clip(-9, 9))),
        (loans().replace_infinity(), LOANS.with_columns(FEE.replace([-math.inf, math.inf], 0))),
        (
            loans().map(lambda row: {"twice": 2 * row["id"]}, {"twice": ColumnType.INTEGER}),
            LOANS.select(twice=2 * pl.col.id),
        ),
        (
            loans().map(
                lambda row: {"s": str(row["id"])}, {"s": ColumnDescriptor(ColumnType.VARCHAR)}, True
            ),
            LOANS.with_columns(s=pl.col.id.cast(pl.String)),
        ),
        (
            loans().flat_map(lambda _: [{"k": 0}, {"k": 1}], {"k": "INTEGER"}, True, max_rows=2),
            LOANS.join(pl.DataFrame({"k": [0, 1]}), how="cross"),
        ),
        (loans().join_public(TOWNS), LOANS.join(TOWNS, on="branch", nulls_equal=True)),
        (
            loans().join_public("towns", ["branch"], "left"),
            LOANS.join(TOWNS, on="branch", how="left", nulls_equal=True),
        ),
    ],
)
def test_steps(unlimited, has_rows, builder, expected):
    session = unlimited(LOANS)
    session.add_public_dataframe("towns", TOWNS)
    has_rows(session, builder, expected)


def test_other_types_have_defaults_too(unlimited, exact):
    types = {"d": pl.Date, "t": pl.Datetime("us", "UTC"), "b": pl.Boolean, "e": pl.Enum(["x"])}
    session = unlimited(pl.DataFrame([[None]] * 4, schema=types))
    found = exact(session, loans().replace_null_and_nan().groupby(list(types)).count())
    assert found.rows() == [(date(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC), False, "", 1)]


def two_tables(change):
    builder = Session.Builder().with_privacy_budget(PureDPBudget.inf()).with_id_space("members")
    builder.with_private_dataframe("t", LOANS, change)
    return builder.with_private_dataframe("people", PEOPLE, change).build()


JOINED = LOANS.rename({"days": "days_left"}).join(PEOPLE.rename({"days": "days_right"}), on="id")


def test_a_join_on_the_identifier(has_rows):
    joined = loans().join_private("people", join_columns=["id"]).enforce(MaxRowsPerID(3))
    has_rows(two_tables(AddRowsWithID("id", "members")), joined, JOINED)


def test_a_join_that_truncates(has_rows):
    strategies = TruncationStrategy.DropExcess(3), TruncationStrategy.DropNonUnique()
    has_rows(
        two_tables(None), loans().join_private(QueryBuilder("people"), *strategies, "id"), JOINED
    )


def test_all_the_rows_of_an_identifier(unlimited, has_rows):
    sizes = loans().flat_map_by_id(lambda rows: [{"size": len(rows)}], {"size": "INTEGER"})
    session = unlimited(LOANS, AddRowsWithID("id"))
    has_rows(session, sizes.enforce(MaxRowsPerID(1)), LOANS.group_by("id").len("size"))


def test_constraints(unlimited, exact):
    session = unlimited(LOANS, AddRowsWithID("id"))
    loose = loans().enforce(MaxGroupsPerID("branch", 2)).enforce(MaxRowsPerGroupPerID("branch", 2))
    assert exact(session, loose.groupby(BRANCHES).count()).rows() == [("n", 5), ("s", 4)]
    assert exact(session, loans().enforce(MaxRowsPerID(2)).count()).item() == 9
    one_each = (
        loans().enforce(MaxGroupsPerID("branch", 1)).enforce(MaxRowsPerGroupPerID("branch", 1))
    )
    assert exact(session, one_each.count()).item() == 6


def test_people_are_counted_with_no_limit_on_rows(unlimited, exact):
    session = unlimited(LOANS, AddRowsWithID("id"))
    assert exact(session, loans().count_distinct("id")).item() == 6
    people = loans().enforce(MaxGroupsPerID("branch", 2)).groupby(BRANCHES).count_distinct("id")
    assert exact(session, people).rows() == [("n", 4), ("s", 4)]
    groups = loans().select(["id", "branch"]).enforce(MaxRowsPerID(3)).get_groups()
    assert exact(session, groups).columns == ["branch"]
