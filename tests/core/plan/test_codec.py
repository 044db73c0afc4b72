import dataclasses
import json
import math
import random
import typing
from contextlib import suppress

import polars as pl
import pytest
from core.ledger.specimen import KEYS, SECOND
from core.stability import people_plans, row_plans
from polars.testing import assert_frame_equal
from released import frozen_charges
from support import context, noiseless

import reticent as dp
from reticent.core import stages as stored
from reticent.core.errors import ReticentError
from reticent.core.jobs import TableJob
from reticent.core.ledger.account import MEASUREMENTS
from reticent.core.plan import codec
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import TAGS, from_json, to_json
from reticent.core.plan.expressions import Column, Expr
from reticent.core.plan.types import from_polars
from reticent.core.release import release
from reticent.models import design
from reticent.postprocess import answers

pytestmark = pytest.mark.thorough

FROZEN = [
    charge["plan"]
    for charges in frozen_charges.known_to().values()
    for charge in charges
    if (charge["plan"] or "").startswith('{"plan":{"Aggregate"')
]


def form(limit=1.0, bounds=(0, 10), keys=("a", "b"), signed=False):
    query = noiseless({"g": ["a"], "x": [1.0]}).filter(pl.col.x < limit).group_by("g")
    query = query.agg(dp.len(signed=signed), pl.col.x.dp.sum(bounds)).with_keys({"g": keys})
    return to_json(query._aggregate)


def test_the_same_question_has_the_same_versioned_text():
    assert form() == form(bounds=[0.0, 10.0])
    assert json.loads(form())["version"] == 1


def test_every_difference_shows():
    forms = [form(), form(bounds=(0, 11)), form(keys=["a"]), form(signed=True)]
    forms += [form(limit=limit) for limit in (math.inf, -math.inf, math.nan, 1 + 2**-52)]
    assert len(set(forms)) == len(forms)


def exact_answer(query, aggregate):
    """Seeded, since a truncation draws a sample even where there is no noise."""
    with dp.testing.seeded(0):
        job = TableJob(aggregate, None, "", answers.ESTIMATOR)
        return answers.ESTIMATOR.to_bytes(release(query._curator, [job])[0].answer)


def read_back(node, lone_table=""):
    text = to_json(node, bool(lone_table), rows=True)
    found = from_json(text, lone_table)
    assert to_json(found, bool(lone_table), rows=True) == text
    assert to_json(found) == to_json(node)
    return found


def test_random_plans_over_rows_come_back():
    rng = random.Random(1)
    for _ in range(25):
        data = pl.DataFrame(row_plans.some_rows(rng, 20), schema=row_plans.SCHEMA)
        query = row_plans.random_query(rng)(noiseless(data))
        (name,) = query._curator.catalog
        found = read_back(query._aggregate, name)
        assert exact_answer(query, found) == exact_answer(query, query._aggregate)


@pytest.mark.parametrize(
    "seeds", [range(30), pytest.param(range(30, 300), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_random_plans_over_people_come_back(seeds):
    tables = people_plans.neighbours(random.Random(1), 1)[1]
    unit, tried = dp.unit_of(identifier="id"), 0
    opened = dp.Context.compositor(tables, unit, dp.loss_of(1, 1e-6))
    exact = dp.Context.compositor(tables, unit, dp.testing.unlimited()).query(table="a")
    for seed in seeds:
        try:
            aggregate = people_plans.random_query(opened, "epsilon", seed, slack=1000)._aggregate
        except ReticentError:
            continue
        if to_json(aggregate) is not None:
            assert exact_answer(exact, read_back(aggregate)) == exact_answer(exact, aggregate)
            tried += 1
    assert tried > len(seeds) / 6


COLUMNS = {
    **KEYS,
    "ends": pl.Series([-(2**63), 2**63 - 1]),
    "odd reals": pl.Series([-0.0, -math.inf]),
    "odd text": pl.Series(["", "\0\U0001f600"]),
    "no rows": pl.Series([], dtype=pl.Date),
    "far days": pl.Series([-719_162, 2_932_896]).cast(pl.Date),
}
COLUMNS |= {
    f"list of {name}": pl.concat([values.implode(), values.clear().implode()]).extend_constant(
        None, 1
    )
    for name, values in KEYS.items()
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_public_table_of_any_type_comes_back(name):
    rows = pl.DataFrame({"0": COLUMNS[name]})
    table = plan.Public(((name, from_polars(rows.dtypes[0])),), rows)
    found = read_back(table)
    assert found.columns == table.columns
    assert_frame_equal(found.rows, rows, check_exact=True)


def test_public_keys_of_every_type_give_the_same_answer():
    query = noiseless(SECOND).group_by(*KEYS).agg(dp.len()).with_keys(pl.DataFrame(KEYS))
    assert query.release().collect()["len"].to_list() == [300, 300]
    assert exact_answer(query, read_back(query._aggregate)) == exact_answer(query, query._aggregate)


def test_every_frozen_query_reads_as_an_outline():
    assert len(FROZEN) > 100
    for text in FROZEN:
        found = from_json(text, outline=True)
        assert isinstance(found, plan.Aggregate)
        if '"Public"' not in text:
            assert to_json(found) == to_json(from_json(text)) == text


def test_a_table_pinned_twice_stays_two_samples_and_one_pin_stays_one():
    once, again = plan.Pinned(plan.Scan("a")), plan.Pinned(plan.Scan("a"))
    same, apart = read_back(plan.Union(once, once)), read_back(plan.Union(once, again))
    assert same.left is same.right
    assert apart.left is not apart.right
    nested = read_back(plan.Union(plan.Pinned(once), once))
    assert nested.left.table is nested.right


def document(node):
    return json.dumps({"version": 1, "plan": node})


def nested(depth):
    return (
        '{"version":1,"plan":'
        + '{"Unique":{"table":' * depth
        + json.dumps(SCAN)
        + "}}" * depth
        + "}"
    )


def public(kind, values, **rows):
    """With its own digest, but for what `rows` replaces."""
    columns = [["k", {"DataType": {"kind": kind}}]]
    own = json.loads(to_json(pl.DataFrame({"k": [1]})))["plan"]
    return document({"Public": {"columns": columns, "rows": {**own, "values": [values], **rows}}})


SCAN = {"Scan": {"source": "a"}}
REFUSED = {
    "no JSON": "{",
    "a list": "[]",
    "no plan": '{"version":1}',
    "a constant": document(1),
    "a later version": json.dumps({"version": 2, "plan": SCAN}),
    "a version that is text": json.dumps({"version": "1", "plan": SCAN}),
    "a version that is true": json.dumps({"version": True, "plan": SCAN}),
    "a field beside the plan": json.dumps({"version": 1, "plan": SCAN, "more": 1}),
    "an unknown tag": document({"Read": {"source": "a"}}),
    "an unknown tag inside": document({"Unique": {"table": {"Read": {}}}}),
    "a function": document({"Apply": {"table": SCAN}}),
    "declared keys": document({"DeclaredKeys": {"source": "a", "fields": []}}),
    "two tags": document({**SCAN, "Column": {"name": "x"}}),
    "an unknown field": document({"Scan": {"source": "a", "path": "b"}}),
    "a missing field": document({"Filter": {"table": SCAN}}),
    "a number for text": document({"Scan": {"source": 1}}),
    "a list for text": document({"Scan": {"source": []}}),
    "true for a number": document({"KeyCap": {"rows": True, "sample": True}}),
    "a table for an expression": document({"Filter": {"table": SCAN, "predicate": SCAN}}),
    "an unknown kind": document({"DataType": {"kind": "complex"}}),
    "a fraction over 0": document({"Clip": {"share": {"fraction": "1/0"}}}),
    "a float out of range": document({"Clip": {"norms": {"float": "0x1p9999"}}}),
    "one pin on two tables": document(
        {"Union": {"left": {"Pinned": [0, SCAN]}, "right": {"Pinned": [0, {"Read": {}}]}}}
    ),
    "rows left out": form(),
    "rows of another type": public("int", ["a"]),
    "rows out of range": public("int", [2**64]),
    "rows that are not their digest's": public("int", [2]),
    "an unknown field of rows": public("int", [1], path="b"),
    "too deep": nested(codec.MOST_DEPTH),
    "too deep to parse": nested(100_000),
}


def test_the_refused_texts_are_near_ones_that_are_read():
    assert from_json(document(SCAN)) == plan.Scan("a")
    assert from_json(public("int", [1])).rows.rows() == [(1,)]
    assert isinstance(from_json(nested(codec.MOST_DEPTH - 1)), plan.Unique)


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_a_plan_is_refused(name):
    with pytest.raises(ReticentError, match="too deep" if "deep" in name else "not a plan"):
        from_json(REFUSED[name])


def test_too_large_a_plan_is_refused(monkeypatch):
    with pytest.raises(ReticentError, match="too large"):
        from_json(document(SCAN) + " " * codec.MOST_CHARACTERS)
    monkeypatch.setattr(codec, "MOST_NODES", 10)
    from_json(nested(10))
    with pytest.raises(ReticentError, match="too large"):
        from_json(nested(11))


def test_pins_cannot_make_a_short_text_into_a_huge_plan(monkeypatch):
    monkeypatch.setattr(codec, "MOST_NODES", 1000)
    table = SCAN
    for number in range(60):
        table = {
            "Union": {"left": {"Pinned": [number, table]}, "right": {"Pinned": [number, SCAN]}}
        }
    with pytest.raises(ReticentError):
        from_json(document(table))


ODD = [None, True, -1, 2**70, 0.5, math.nan, "", "\ud800", [], [[]], {}, SCAN, {"float": "nan"}]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutated(text, rng):
    tree = json.loads(text)
    (holder, key), (other, its) = rng.choices(list(places(tree)), k=2)
    match rng.randrange(5):
        case 0:
            del holder[key]
        case 1:
            holder[key] = json.loads(json.dumps(other[its]))
        case 2:
            at = rng.randrange(len(text))
            return text[:at] + rng.choice('{}[]",:0x') + text[at + 1 :]
        case _:
            holder[key] = rng.choice(ODD)
    return json.dumps(tree)


@pytest.mark.parametrize("count", [1000, pytest.param(10_000, marks=pytest.mark.slow)])
def test_a_mutated_text_is_refused_or_is_a_plan_with_a_text(count):
    rng, read = random.Random(count), 0
    tables = [pl.DataFrame({"0": values}) for values in COLUMNS.values()]
    publics = [
        to_json(plan.Public((("k", from_polars(t.dtypes[0])),), t), rows=True) for t in tables
    ]
    for _ in range(count):
        text, found = mutated(rng.choice(rng.choice([FROZEN, publics])), rng), None
        with suppress(ReticentError):
            found = from_json(text)
        if found is not None:
            read_back(found)
            read += 1
    assert 0 < read < count / 4


ALL_TAGS = {"plans": TAGS, "stages": stored.TAGS, "answers": answers.TAGS, "tables": design.TAGS}


@pytest.mark.parametrize("tags", ALL_TAGS.values(), ids=ALL_TAGS)
def test_every_field_has_a_stored_name(tags):
    for kind, words in tags.items():
        names = words.split()[1:]
        fields = [
            x.name for x in dataclasses.fields(kind) if (kind, x.name) != (plan.Public, "origin")
        ]
        assert len(set(names)) == len(names) == len(fields), kind
    assert len({words.split()[0] for words in tags.values()}) == len(tags)


def test_every_node_has_a_tag():
    nodes = {*typing.get_args(plan.Table), *typing.get_args(Expr)}
    assert nodes - TAGS.keys() == {plan.Pinned, plan.Apply, plan.DeclaredKeys}


def renamed(tags):
    """The tags for classes whose names and fields all differ, and a converter to those classes."""
    twins = {
        kind: dataclasses.make_dataclass(
            f"Other{kind.__name__}",
            [
                (f"other_{x.name}", object, dataclasses.field(default=x.default))
                for x in dataclasses.fields(kind)
            ],
        )
        for kind in tags
    }

    def convert(value):
        if type(value) in twins:
            fields = dataclasses.fields(value)
            return twins[type(value)](*(convert(getattr(value, x.name)) for x in fields))
        if isinstance(value, dict):
            return {name: convert(item) for name, item in value.items()}
        return type(value)(map(convert, value)) if type(value) in (list, tuple) else value

    return {twins[kind]: words for kind, words in tags.items()}, convert


def test_renaming_changes_no_plan():
    # The codec names a statistic in its code, to write a lone input without a list.
    tags, convert = renamed({k: words for k, words in TAGS.items() if k is not plan.Statistic})
    assert type(convert(Column("x"))).__name__ == "OtherColumn"
    for text in FROZEN:
        found = from_json(text, outline=True)
        assert to_json(convert(found), tags={**TAGS, **tags}) == to_json(found)


def test_renaming_changes_no_stored_answer(tmp_path):
    people = context(SECOND, loss=dp.loss_of(9, 1e-6), ledger=tmp_path / "ledger.db", dataset="p")
    x = pl.col.x.dp
    wanted = [dp.len(), x.mean((0, 4)), x.var("auto").alias("v"), x.median([0, 1]).alias("m")]
    entry = people.query(epsilon=9, delta=1e-6).group_by("text").agg(wanted).release().entry
    with people._curator.account.book() as book:
        kept = [(book.answer(entry), answers.TAGS), (book.stage(entry, MEASUREMENTS), stored.TAGS)]
    for data, own in kept:
        tags, convert = renamed(own)
        assert stored.pack(convert(stored.unpack(data, own)), tags) == data
        assert stored.pack(stored.unpack(data, tags), tags) == data
