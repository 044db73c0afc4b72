"""The bound on a plan's work holds on rows that are made to pass it."""

import random
from functools import reduce

import polars as pl
import pytest

import reticent as dp
from reticent.core import work
from reticent.core.errors import InvalidInputError
from reticent.core.plan import tables as plan
from reticent.core.plan.types import INT, STRING, DataType, Kind
from reticent.engines.polars.public import evaluate
from reticent.frontends.frame import public_table

LONGEST = 12
CELLS = ["a" * LONGEST, "ab" * 6, "ßŉİ" * 4, "", "$1", "ΐ" * LONGEST, " a a ", None]
ROWS = pl.DataFrame({"id": [1, 1, 1, 2, 2, 3, 4, 5], "text": CELLS})
FAN = pl.DataFrame({"id": [1] * 4, "word": ["x" * 30, "y", "y", "z"]})
CEILINGS = work.Ceilings(
    1000,
    {"id": INT, "text": STRING},
    {"text": work.Text(LONGEST, LONGEST)},
    [public_table(FAN).table],
    cells=100,
)


def rows():
    unit = dp.unit_of(contributions=1, identifier="id")
    return dp.Context.compositor(ROWS, unit, dp.loss_of(epsilon=1)).query()


def run(query):
    """The plan's own rows, with the private table as a public one."""

    def opened(step):
        if isinstance(step, plan.Scan):
            return public_table(ROWS).table
        side = "left" if isinstance(step, plan.Join) else "table"
        return type(step)(**{**vars(step), side: opened(getattr(step, side))})

    return evaluate(opened(query._frame.table))


def grown(chance, x):
    old, new = chance.choice(["a", "ab", "ß", "b"]), chance.choice(["", "aaa", "bab", "$0$0"])
    pattern = chance.choice(["", "a?", "(.)", "(.*)", "b*"])
    return chance.choice(
        [
            x.str.replace_all(old, new, literal=True),
            x.str.replace_all(pattern, new),
            x.str.replace(pattern, new),
            x.str.to_uppercase(),
            x.str.to_lowercase(),
            pl.concat_str(x, pl.col.text, pl.lit(new), separator=old, ignore_nulls=True),
            x.str.split(old).list.join(new),
            x.str.slice(chance.randint(-9, 3), chance.choice([None, 2, 30])),
            x.str.head(chance.randint(-3, 20)),
            x.str.len_chars().cast(pl.Float64).truediv(-7e300).cast(pl.String),
            pl.when(pl.col.id > 1).then(x).otherwise(pl.lit("c" * 20)),
            x.replace({"": "d" * 25}),
            x.fill_null("e" * 19),
        ]
    )


def test_no_text_outgrows_its_bound():
    chance, tight = random.Random(0), 0
    for _ in range(250):
        x = pl.col.text
        for _ in range(chance.randint(1, 3)):
            x = grown(chance, x)
        query = rows().select(x=x)
        bound = work._rows(query._frame.table, CEILINGS).texts["x"]
        longest = run(query)["x"].str.len_chars().max() or 0
        assert longest <= min(bound.longest, bound.mean), x
        tight += longest == bound.longest
    assert tight > 20


def test_no_row_is_copied_more_often_than_its_bound():
    query = rows().join(FAN, "id").with_columns(pl.col.text.str.split("a")).explode("text", limit=3)
    found = work._rows(query._frame.table, CEILINGS)
    assert (found.copies, found.texts["word"].longest) == (12, 30)
    assert run(query).filter(id=1).height == 4 * (3 + 3 + 1) <= 3 * found.copies


def seconds(query, ceilings=CEILINGS):
    counted = query.truncate_per_group(1).select(dp.len())._written
    return work.seconds_for(work.Load(counted, [[work.Distinct(0)]]), ceilings)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda q: q.join(q.select("id"), "id"), "joins private rows"),
        (lambda q: q.join(pl.DataFrame({"id": [1] * 5}), "id"), "curator's"),
        (lambda q: q.join(FAN.with_columns(word=pl.lit("mine")), "id"), "curator's"),
        (lambda q: reduce(lambda x, _: x.select("id").join(FAN, "id"), range(4), q), "256 rows"),
        (lambda q: q.filter(pl.col.text.str.contains("(a{30}){30}")), "pattern"),
        (lambda q: q.filter(pl.col.text.str.extract("(a{ 500 })") == ""), "pattern"),
        (lambda q: q.select("id", pl.col.text.str.replace_all("", "b" * 400)), "grow a text"),
    ],
)  # fmt: skip
def test_a_step_with_no_bound_is_refused(build, cause):
    with pytest.raises(InvalidInputError, match=cause):
        seconds(build(rows()))


def test_the_time_follows_the_ceilings_and_the_engine():
    query = rows().filter(pl.col.text.str.contains("a.c"))
    longer = work.Ceilings(**vars(CEILINGS) | {"texts": {"text": work.Text(1000, 1000)}})
    assert seconds(query, longer) > 10 * seconds(query) > 10 * seconds(rows())
    with pytest.raises(InvalidInputError, match="pattern"):
        seconds(query, work.Ceilings(**vars(CEILINGS) | {"backtracks": True}))
    lists = {"schema": {"id": INT, "text": DataType(Kind.LIST, item=STRING)}, "texts": {}}
    with pytest.raises(InvalidInputError, match="lists"):
        seconds(query, work.Ceilings(**vars(CEILINGS) | lists))


def test_a_pattern_is_bounded_even_on_an_empty_text():
    with pytest.raises(InvalidInputError, match="pattern"):
        seconds(rows().filter(pl.col.text.str.head(0).str.contains("(a{30}){30}")))


@pytest.mark.parametrize(
    ("build", "measured"),
    [
        (lambda x: x.str.split("ab" * 20_000).list.len() > 1, 0.13),
        (lambda x: x.str.replace("ab" * 20_000, "", literal=True) == "", 0.13),
        (lambda x: x.str.to_datetime("%Y-%m-%d %H:%M" + " " * 20_000).is_null(), 0.02),
        (lambda x: x.str.head(0).str.contains(r"\w{40}"), 0.05),
        (lambda x: x.str.head(0).str.contains("(?i)" + r"[\s\S]" * 60), 0.45),
    ],
)
def test_the_time_covers_what_is_sought_as_well_as_the_text(build, measured):
    assert seconds(rows().filter(build(pl.col.text))) > 2 * measured


def test_only_a_pattern_that_repeats_can_search_a_whole_text_for_each_match():
    longer = work.Ceilings(**vars(CEILINGS) | {"texts": {"text": work.Text(1000, 1000)}})
    short, long = (
        seconds(rows().filter(pl.col.text.str.replace_all(each, "") == ""), longer)
        for each in ("a.c|.", ".*c|.")
    )
    assert long > 100 * short


@pytest.mark.filterwarnings("ignore:.*`cut` is deprecated")
def test_the_time_follows_the_size_of_the_plan():
    def cut(breaks):
        return rows().filter(pl.col.id.cut(list(range(breaks))).is_not_null())

    assert seconds(cut(5000)) > 10 * seconds(cut(5))
    counted = (cut(x).truncate_per_group(1).select(dp.len())._written for x in (5, 5000))
    few, many = (work.seconds_to_plan(work.Load(x, [[work.Distinct(0)]])) for x in counted)
    assert few < 0.05
    assert many > 3


@pytest.mark.parametrize(
    ("pattern", "is_quick"),
    [
        (r"(?si)\A.*a\.b c.*\z", True),
        ("^own", True),
        (r"(?s)\A.*a.........b.*\z", False),
        (r"(?s)\A.*a\b\w\w\wb.*\z", False),
        ("(?s).*" + "a" * 41, False),
    ],
)
def test_a_search_for_one_phrase_is_given_little_time(pattern, is_quick):
    many = work.Ceilings(**vars(CEILINGS) | {"rows": 10**6, "texts": {"text": work.Text(50, 50)}})
    assert (seconds(rows().filter(pl.col.text.str.contains(pattern)), many) < 5) == is_quick
