"""A preview's parts, on tables small enough to work out by hand."""

import math
from dataclasses import replace
from io import BytesIO

import polars as pl
import pytest
from engine_support import spark_session
from support import context

import reticent as dp
from reticent.core.errors import InvalidInputError

PERSON = dp.unit_of(contributions=1, identifier="id")
ROWS = pl.DataFrame(
    {"id": [1, 1, 1, 1, 2, 3], "g": ["a", "a", "a", "a", "a", "b"], "x": [30, 30, 30, 30, 4, 8]}
)
PRIVATE = pl.DataFrame({"id": [7], "g": ["secret"], "x": [999], "unused": [0.5]})
X, KEYS = pl.col.x, {"g": ["a", "b"]}
PARTS = ["error", "noise", "clamping", "truncation", "dropped_keys"]


@pytest.fixture(autouse=True)
def _repeatable():
    with dp.testing.seeded(1):
        yield


def exact(unit=None, data=PRIVATE):
    return context(data, unit, dp.testing.unlimited())


def parts(query, rows=ROWS, repeats=2):
    """Of the first statistic."""
    return pytest.approx(query.preview(rows, repeats=repeats).errors().select(PARTS).row(0))


def lines(figure):
    return [{line.get_label(): list(line.get_ydata()) for line in a.lines} for a in figure.axes]


@pytest.mark.parametrize(
    ("statistic", "true", "clamped"),
    [
        (X.dp.sum((0, 10)), 132, 52),
        (X.dp.mean((0, 10)), 22, 52 / 6),
        (X.dp.var((0, 10)), 776 / 5, 88 / 15),
        (X.dp.std((0, 10), ddof=0), math.sqrt(776 / 6), math.sqrt(44 / 9)),
        (X.dp.median(bounds=(0, 10)), 30, 10),
        (X.dp.quantile(0.2, [0, 7, 50]), 8, 7),
        (X.dp.quantile(0.1, [6, 50]), 6, 6),
        (X.dp.n_unique(), 3, 3),
        (X.dp.count(), 6, 6),
        (X.dp.null_count(), 2, 2),
        (dp.len(), 8, 8),
    ],
)
def test_clamping(statistic, true, clamped):
    rows = {"x": [*ROWS["x"], None, math.nan]}
    query = exact(data=pl.DataFrame({"x": [0.5]})).query().select(statistic)
    found = query.preview(rows, repeats=1).by_group().select("true", "average", *PARTS).row(0)
    assert found == pytest.approx((true, clamped, true - clamped, 0, true - clamped, 0, 0))


def test_truncation_follows_clamping_and_the_two_add():
    query = exact(PERSON).query().truncate_per_group(1).select(X.dp.sum((0, 10)))
    assert parts(query) == (110, 0, 80, 30, 0)


def test_parts_that_pull_opposite_ways_cancel():
    query = exact(PERSON).query().truncate_per_group(3).select(X.dp.sum((21, 30)))
    assert parts(query) == (0, 0, 30, 30, 0)


def test_groups_combine_as_a_root_mean_square():
    rows = exact(PERSON).query().truncate_per_group(2)
    query = rows.group_by("g").agg(dp.len(), X.dp.mean((0, 30))).with_keys({"g": ["a", "b", "c"]})
    preview = query.preview(ROWS, repeats=2)
    groups = preview.by_group()
    assert groups["g"].to_list() == ["a", "b", "c"] * 2
    assert groups["true"].to_list() == pytest.approx([5, 1, 0, 24.8, 8, None])
    assert groups["truncation"].to_list() == pytest.approx([2, 0, 0, 24.8 - 64 / 3, 0, None])
    expected = [2 / math.sqrt(3), (24.8 - 64 / 3) / math.sqrt(2)]
    assert preview.errors()["error"].to_list() == pytest.approx(expected)
    assert preview.errors()["size"][0] == pytest.approx(math.sqrt(26 / 3))


def test_a_limit_on_groups_is_truncation():
    rows = {"id": [1, 1, 1], "g": ["a", "b", "b"]}
    limited = exact(PERSON).query().truncate_num_groups(1, "g", keep="first").truncate_per_group(9)
    preview = limited.group_by("g").agg(dp.len()).with_keys(KEYS).preview(rows, repeats=1)
    assert preview.by_group()["truncation"].to_list() == [0, 2]
    assert preview.sweep(max_groups=[1, 2])["error"].to_list() == pytest.approx([2**0.5, 0])


def test_clipping_is_truncation():
    query = exact(PERSON).query().clip_per_person(20).select(X.dp.sum())
    assert parts(query) == (100, 0, 0, 100, 0)
    swept = query.preview(ROWS, repeats=1).sweep(norm=[5, 120])
    assert swept["truncation"].to_list() == [118, 0]


@pytest.mark.parametrize(("measure", "kept"), [("epsilon", [15, 20]), ("rho", [21, 28])])
def test_people_are_clipped_in_the_norm_of_the_budget(measure, kept):
    rows = {"id": [1, 1], "g": ["a", "b"], "x": [30, 40]}
    loss = dp.loss_of(**{measure: 10**9})
    query = context(PRIVATE, PERSON, loss).query(loss).clip_per_person(35)
    groups = query.group_by("g").agg(X.dp.sum()).with_keys(KEYS).preview(rows, repeats=1).by_group()
    assert groups["truncation"].to_list() == [30 - kept[0], 40 - kept[1]]
    assert groups["noise"].to_list() == [0, 0]


def test_clipping_follows_the_noise_that_a_delta_chooses():
    """Many sums are cheaper under Gaussian noise, so the norm is then L2."""
    rows = {"id": [1, 1], "g": ["a", "b"], "x": [30, 40]}
    people = context(PRIVATE, PERSON, dp.loss_of(1, 1e-3)).query(epsilon=1, delta=1e-3)
    sums = [X.dp.sum().alias(f"sum {i}") for i in range(12)]
    query = people.clip_per_person(35).group_by("g").agg(sums).with_keys(KEYS)
    assert "gaussian" in query.summarize()["distribution"][0].lower()
    assert query.preview(rows, repeats=1).by_group()["truncation"][:2].to_list() == [9, 12]


def test_the_caps_of_a_join_are_truncation():
    tables = dict.fromkeys(["left", "right", "other"], PRIVATE)
    both = dp.Context.compositor(tables, dp.unit_of(contributions=1), dp.testing.unlimited())
    caps = (dp.DropExcess(2), dp.DropNonUnique())
    joined = both.query(table="left").join(both.query(table="right"), "id", truncation=caps)
    query = joined.select(dp.len())
    assert parts(query, {"left": ROWS, "right": {"id": [1, 2, 2]}}) == (4, 0, 0, 4, 0)
    with pytest.raises(InvalidInputError, match=r'reads "left", "right", but .* are one table'):
        query.preview(ROWS)


def test_a_key_that_only_truncation_makes_has_a_true_count_of_zero():
    people = exact(PERSON).query().truncate_per_group(2).group_by("id").agg(n=pl.len())
    groups = people.group_by("n").agg(dp.len()).preview(ROWS, repeats=1).by_group()
    assert groups.select("n", "true", "truncation", "dropped_keys").rows() == [
        (1, 2, 0, 0),
        (2, 0, 1, 0),
        (4, 1, 0, 1),
    ]


def test_dropped_keys():
    rows = {"g": ["a"] * 50 + [None] * 50 + ["b"], "x": [3] * 101}
    query = context(PRIVATE, None, dp.loss_of(10**4, 1e-6)).query(epsilon=10**4, delta=1e-9)
    preview = (
        query.group_by("g").agg(X.dp.sum((0, 3)), m=X.dp.mean((0, 2))).preview(rows, repeats=3)
    )
    total, mean = preview.errors().select(*PARTS, "share_dropped").rows()
    assert total == pytest.approx((math.sqrt(3), 0, 0, 0, math.sqrt(3), 1 / 3))
    assert mean == pytest.approx((1, 0, 1, 0, None, 1 / 3), abs=1e-3)
    assert preview.by_group().select("g", "share_dropped")[:3].rows() == [
        ("a", 0),
        ("b", 1),
        (None, 0),
    ]
    assert "Keys dropped: 33.3% of 3" in repr(preview)


def test_noise_is_that_of_the_mechanism():
    """Seeded. The estimate has a standard error of 3.5%, so a scale 20% wrong would fail."""
    query = context(PRIVATE).query(epsilon=0.1).group_by("x").agg(dp.len(signed=True))
    preview = query.with_keys({"x": range(100)}).preview(ROWS, repeats=10)
    noise = preview.sweep(epsilon=[0.1, 0.01])["noise"].to_list()
    assert noise == pytest.approx([10 * 2**0.5, 100 * 2**0.5], rel=0.1)
    assert preview.errors().select(PARTS).row(0) == (noise[0], noise[0], 0, 0, 0)


@pytest.mark.parametrize(("unit", "part"), [(None, "clamping"), (PERSON, "truncation")])
def test_what_a_chosen_bound_cuts_off_is_not_noise(unit, part):
    rows = {"id": range(3001), "x": [4] * 3000 + [10**6]}
    query = context(PRIVATE, unit, dp.loss_of(10)).query(epsilon=2)
    query = query.clip_per_person().select(X.dp.sum()) if unit else query.select(X.dp.sum("auto"))
    errors = query.preview(rows, repeats=3).errors()
    assert errors[part][0] == pytest.approx(10**6, rel=1e-3)
    assert 0 < errors["noise"][0] < 100


def test_sql_and_sessions():
    text = "SELECT SUM(x, 0, 10) AS total FROM (SELECT id, MAX(x) AS x FROM data GROUP BY id)"
    assert parts(exact(PERSON).sql(text)) == (20, 0, 20, 0, 0)

    budget = dp.PureDPBudget(10**6)
    session = dp.Session.from_dataframe(budget, "t", PRIVATE, dp.AddRowsWithID("id"))
    rows = dp.QueryBuilder("t").enforce(dp.MaxRowsPerID(1))
    errors = session.preview(rows.sum("x", 0, 10), budget, ROWS, repeats=1).errors()
    assert errors.select(PARTS).row(0) == (110, 0, 80, 30, 0)
    assert session.remaining_privacy_budget == budget
    with pytest.raises(InvalidInputError, match="no true value"):
        session.preview(rows.get_bounds("x"), budget, ROWS)


def test_empty_rows():
    query = exact().query()
    whole = query.select(dp.len(), X.dp.mean((0, 9))).preview(ROWS.clear(), repeats=1)
    assert whole.errors()["error"].to_list() == [0, None]
    grouped = query.group_by("g").agg(dp.len()).preview(ROWS.clear(), repeats=1)
    assert (grouped.errors()["error"][0], grouped.by_group().height) == (None, 0)
    assert "on 0 public rows" in repr(grouped)


class Untouchable:
    """An engine that holds no table, and fails if it is asked to do anything."""

    def __init__(self):
        self._tables = self
        self.sources = {}


def test_no_private_row_is_read_and_nothing_is_charged(tmp_path):
    PRIVATE.write_parquet(file := tmp_path / "private.parquet")
    kept = context(dp.scan(file), ledger=tmp_path / "ledger.db", dataset="people")
    query = kept.query(epsilon=1, delta=1e-6).group_by("g").agg(dp.len())
    before = kept.ledger.history()
    file.unlink()
    for each in query, replace(query, _curator=replace(query._curator, engine=Untouchable())):
        preview = each.preview(ROWS, repeats=2)
        assert preview.by_group().select("g", "true").rows() == [("a", 5), ("b", 1)]
        assert preview.sweep(epsilon=[50]).height == 1
    assert kept.current_privacy_loss().epsilon == 0
    assert kept.ledger.history().equals(before)


def test_a_split_budget_keeps_its_share_and_a_spent_one_still_previews():
    split = context(PRIVATE, None, dp.loss_of(4), split_by_weights=[1, 3])
    query = split.query().select(dp.len())
    for share in (1, 3):
        assert f"at epsilon={share}, over 2 runs" in repr(query.preview(ROWS, repeats=2))
        assert query.release().cost.epsilon == share
    assert split.remaining_privacy_loss().epsilon == 0
    assert query.preview(ROWS, repeats=1).errors()["size"][0] == 6


@pytest.mark.parametrize("engine", ["duckdb", pytest.param("spark", marks=pytest.mark.spark)])
def test_a_private_table_in_an_engine(engine):
    if engine == "spark":
        make = lambda rows: spark_session().createDataFrame(rows.rows(), rows.columns)  # noqa: E731
    else:
        connection = pytest.importorskip("duckdb").connect()
        make = lambda rows: connection.from_arrow(rows.to_arrow())  # noqa: E731
    query = exact(data=(private := make(PRIVATE))).query().select(X.dp.sum((0, 10)))
    assert parts(query) == parts(query, make(ROWS)).expected == (80, 0, 80, 0, 0)
    with pytest.raises(InvalidInputError, match="are the private table"):
        query.preview(private)


def test_the_private_file_is_refused(tmp_path):
    PRIVATE.write_parquet(file := tmp_path / "private.parquet")
    ROWS.write_parquet(other := tmp_path / "public.parquet")
    PRIVATE.write_csv(tmp_path / "private.csv")
    text, opened = dp.scan(tmp_path / "private.csv"), [dp.scan, pl.scan_parquet]
    for private, given in [(text, text), *((a(file), b(file)) for a in opened for b in opened)]:
        query = exact(data=private).query().select(dp.len())
        with pytest.raises(InvalidInputError, match="are the private table"):
            query.preview(given)
        assert query.preview(pl.scan_parquet(other), repeats=1).errors()["size"][0] == 6


def test_types_are_converted_where_nothing_is_lost():
    query = exact().query().select(X.dp.sum((0, 10)))
    assert parts(query, {"x": [11.0, math.nan], "extra": ["?", "!"]}) == (1, 0, 1, 0, 0)
    assert parts(query, {"x": ["12"]}) == (2, 0, 2, 0, 0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"y": [1]}, 'no column "x", which the query reads'),
        ({"x": [1.5]}, "1.5 does not convert"),
        ({"x": [[1]]}, "where the private table has int.\nCast"),
        ({"people": ROWS}, 'reads "data", but the public rows are for "people"'),
        ("rows.csv", "not a path"),
    ],
)
def test_wrong_rows_are_refused(rows, message):
    with pytest.raises(InvalidInputError, match=message):
        exact().query().select(X.dp.sum((0, 10))).preview(rows)


def test_a_roll_up_is_refused():
    with pytest.raises(InvalidInputError, match=r"before \.rollup"):
        exact().query().group_by("g").agg(dp.len()).with_keys(KEYS).rollup().preview(ROWS)


@pytest.fixture
def two_columns():
    rows = exact(PERSON).query().truncate_per_group(4)
    statistics = X.dp.sum((0, 10)), pl.col.id.dp.sum((0, 2)).alias("$^id$")
    return rows.select(*statistics).preview(ROWS, repeats=1)


def test_sweeps(two_columns):
    swept = two_columns.sweep(bounds=[(0, 5), (0, 30)], column="x")
    assert swept.select("bounds", "clamping").rows() == [([0, 5], 103), ([0, 30], 0)]
    swept = two_columns.sweep(max_rows=[1, 3])
    assert swept.select("max_rows", "truncation").rows() == [(1, 30), (1, 3), (3, 10), (3, 1)]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"bounds": [(0, 1)]}, "Pass column="),
        ({"bounds": (0, 1)}, "needs a list"),
        ({"epsilon": 1}, "needs a list"),
        ({"epsilon": [0]}, "No statistic can be released"),
        ({"epsilon": [1], "rho": [1]}, "one setting"),
        ({"delta": [0.1]}, "one setting"),
        ({"max_groups": [1]}, "no limit"),
        ({"max_rows": [0.5]}, "whole number"),
        ({"norm": [1]}, "no norm"),
        ({"column": "y"}, 'no column "y"'),
    ],
)
def test_wrong_sweeps_are_refused(two_columns, setting, message):
    with pytest.raises(InvalidInputError, match=message):
        two_columns.sweep(**setting)


def test_a_plot_draws_the_sweep_and_says_that_its_rows_are_public(two_columns):
    figure = two_columns.plot(max_rows=[3, 1])
    assert lines(figure) == [
        {"total error": [110, 90], "clamping": [80, 80], "truncation": [30, 10]},
        {"total error": [4, 2], "clamping": [1, 1], "truncation": [3, 1]},
    ]
    assert any("Preview on 6 public rows" in text.get_text() for text in figure.texts)
    figure.savefig(BytesIO(), format="png")


def test_the_private_frame_or_text_file_itself_is_refused(tmp_path):
    frame = pl.DataFrame({"x": [1, 2]})
    frame.write_csv(path := tmp_path / "rows.csv")
    for private, again in ((frame, frame), (dp.scan(path), dp.scan(path))):
        opened = dp.Context.compositor(private, dp.unit_of(contributions=1), dp.loss_of(epsilon=1))
        with pytest.raises(dp.ReticentError, match="are the private table"):
            opened.query(epsilon=1).select(dp.len()).preview(again)


def test_a_column_named_like_a_pattern_is_converted():
    name = "^a.*$"
    private = pl.DataFrame({name: [1.0]})
    opened = dp.Context.compositor(private, dp.unit_of(contributions=1), dp.loss_of(epsilon=1))
    query = opened.sql(f'SELECT SUM("{name}", 0, 1) AS s FROM data', epsilon=1)
    assert query.preview(pl.DataFrame({name: [1, 3]})).errors()["clamping"].item() == 2
