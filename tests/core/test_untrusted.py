"""Plans and jobs that no front end built are refused before the charge, or are sound."""

import dataclasses
import math
import os
import random
import re
from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from support import context, worst_stretch

import reticent as dp
from reticent.core.accounting.gaussian import ExactShare, allowance
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.contingency import Candidate, ContingencyJob
from reticent.core.jobs import PartitionJob, TableJob
from reticent.core.meter import Price, noise_for
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import from_json, to_json
from reticent.core.plan.expressions import Call, Column, Literal
from reticent.core.plan.statistics import Clip, Stat, Statistic
from reticent.core.plan.types import BOOL, DATE, FLOAT, INT, STRING, DataType, Kind
from reticent.core.plan.typing import resolve
from reticent.core.release import Job, Prepared, release
from reticent.postprocess.answers import ESTIMATOR

SEEDS = int(os.environ.get("SEEDS", "600"))
ONE, PLENTY = dp.loss_of(1), dp.loss_of(rho=10**9, delta=0.5)
SCHEMA = {"id": pl.Int64, "g": pl.String, "h": pl.Int64, "x": pl.Float64}
TYPES = {"id": INT, "g": STRING, "h": INT, "x": FLOAT}
ID, G, H, X = (plan.Field(name, Column(name), dtype) for name, dtype in TYPES.items())
LENGTH = Statistic("n", Stat.LEN)
OTHERS = [(0, "a", 0, 1.0), (1, "b", 1, math.nan), (None, "a", 1, 4.0)]
PERSON = [(7, "secret", 2, 1e300), (7, "a", 2, 10.0), (7, "b", 0, 10.0), (7, "a", 2, -0.0)] * 3
BY_ID = dp.unit_of(contributions=1, identifier="id")


def curator_of(rows=OTHERS, unit=None, loss=PLENTY, **options):
    frame = pl.DataFrame(rows, schema=SCHEMA, orient="row")
    return context(frame, unit, loss, **options).query()._curator


def people(curator):
    ((name, declared),) = curator.catalog.items()
    return plan.people_of(name, declared)


def scan(curator):
    return plan.Scan(*curator.catalog)


def public(**columns):
    return plan.Public(
        tuple((name, dtype) for name, (dtype, _) in columns.items()),
        pl.DataFrame({name: values for name, (_, values) in columns.items()}),
    )


def joined(table, other, how="inner"):
    return plan.Join(table, other, (("h", "h"),), how, True)


def count(table, by=(), keys=None):
    return plan.Aggregate(table, by, (), (LENGTH,), keys)


def job(query, budget=ONE, estimator=ESTIMATOR):
    return TableJob(query, budget, "", estimator)


def charges(curator):
    return curator.account.state().entries


def refuses(curator, jobs, cause, together=None):
    before = charges(curator)
    with pytest.raises(dp.ReticentError, match=cause):
        release(curator, jobs, together)
    assert charges(curator) == before


# Corrupted plans, on neighbouring tables.

FAR_DATE = pl.Series([2**31 - 1], dtype=pl.Int32).cast(pl.Date)
LOOKUP = public(h=(INT, [2, 0]), d=(DATE, pl.Series([0, 1], dtype=pl.Int32).cast(pl.Date)))
NOT_SORTED = pl.Series([2, 0] * 4).set_sorted()
LOOKUPS = [
    public(h=(INT, [2]), d=(DATE, FAR_DATE)),
    public(h=(INT, NOT_SORTED), d=(DATE, pl.Series([0] * 8, dtype=pl.Int32).cast(pl.Date))),
    public(h=(INT, [2, 2]), d=(DATE, ["a", "b"])),
]
UNITS = {
    "rows": (dp.unit_of(contributions=2), None, OTHERS + PERSON[:2], OTHERS),
    "identifier": (BY_ID, None, OTHERS + PERSON, OTHERS),
    "lengths": (
        dp.unit_of(changes=1),
        [dp.polars.Margin(invariant="lengths")],
        OTHERS + PERSON[:1],
        OTHERS + OTHERS[:1],
    ),
}
BUDGETS = [ONE, dp.loss_of(1, 1e-9), dp.loss_of(rho=1, delta=1e-9)] * 6 + [
    dp.loss_of(0),
    dp.loss_of(10**40),
    dp.testing.unlimited(),
    PrivacyLoss("epsilon", Fraction(1), Fraction(2)),
    ExactShare("rho", Fraction(1), Fraction(1, 10**9)),
    ExactShare("epsilon", Fraction(1), Fraction(1, 10**9)),
]
STATISTICS = [
    LENGTH,
    Statistic("count", Stat.COUNT, (1,)),
    Statistic("distinct", Stat.N_UNIQUE, (1,)),
    Statistic("sum", Stat.SUM, (0,), (-3.0, 10.0)),
    Statistic("mean", Stat.MEAN, (0,), (0.0, 10.0)),
    Statistic("open", Stat.SUM, (0,), auto_bounds=True),
    Statistic("median", Stat.QUANTILE, (0,), candidates=(0.0, 5.0), rank=Fraction(1, 2)),
]


def computed(name, op, *args, options=(), types=TYPES):
    return plan.Field(name, *resolve(Call(op, args, options), types))


def sound_plan(rng, curator):
    """No step draws a sample, so that the integers of two neighbours can be compared."""
    table, has_people = people(curator), isinstance(people(curator), plan.Filter)
    positive = computed("", "gt", X.expr, Literal(0.0, FLOAT)).expr
    as_text = computed("g", "cast", Column("d"), options=(STRING,), types={"d": DATE})
    total = plan.Summary("x", "sum", X, FLOAT)
    running = plan.Windowed("sum", "sum", X, FLOAT, -1, 0)
    steps = [
        lambda t: plan.Filter(t, positive),
        lambda t: plan.Project(t, (ID, G, computed("h", "abs", H.expr), X)),
        lambda t: plan.Project(
            joined(t, LOOKUP, rng.choice(["inner", "left"])), (ID, as_text, H, X)
        ),
        plan.Pinned,
        lambda t: plan.Repeat(t, "copy", ("a", "b")),
        lambda t: plan.Explode(t, computed("letter", "split", G.expr, options=("e",)), 2),
        lambda t: plan.Union(t, plan.Filter(t, positive)),
    ]
    if has_people:
        steps += [
            lambda t: plan.TruncateGroups(t, "id", (G,), 2, "last"),
            lambda t: plan.PerPerson(t, (ID, G, H), (total,)),
            lambda t: plan.Project(
                plan.Window(t, (ID,), (plan.Order(H),), (running,)),
                (ID, G, H, replace(X, expr=Column("sum"))),
            ),
        ]
    for step in rng.sample(steps, rng.randrange(3)):
        table = step(table)
    clip = Clip((("n", 2.0),)) if has_people and rng.random() < 0.2 else None
    if has_people:
        table = plan.TruncateRows(table, "id", (), 2, tuple(map(plan.Order, (G, H, X))))
    listed = public(g=(STRING, ["a", "b"]))
    by, keys = rng.choice(
        [
            ((), None),
            ((G,), None),
            ((G,), listed),
            ((G,), plan.Unique(plan.Union(listed, listed))),
            ((G, H), plan.Product(listed, public(h=(INT, [0, 2])))),
            ((computed("null", "is_null", ID.expr),), None),
        ]
    )
    statistics = (LENGTH,) if clip else tuple(rng.sample(STATISTICS, 2))
    return plan.Aggregate(table, by, (X, G), statistics, keys, clip)


def places(node, rebuild=lambda x: x):
    """Each part of a tree, with a function that gives the tree with another in its place."""
    yield node, rebuild
    if isinstance(node, tuple):
        for i, item in enumerate(node):
            yield from places(item, lambda x, i=i: rebuild((*node[:i], x, *node[i + 1 :])))
    elif dataclasses.is_dataclass(node):
        for name in (field.name for field in dataclasses.fields(node)):
            yield from places(
                getattr(node, name), lambda x, n=name: rebuild(replace(node, **{n: x}))
            )


def stand_ins(value, curator):
    match value:
        case plan.Public() if value is LOOKUP:
            return [*LOOKUPS, *LOOKUPS, people(curator), plan.Public((), pl.DataFrame())]
        case plan.Public():
            declared = plan.DeclaredKeys(scan(curator).source, (G,))
            return [declared, declared, people(curator), plan.Public((), pl.DataFrame()), LOOKUP]
        case plan.Aggregate():
            return [value.table, replace(value, statistics=()), replace(value, keys=None)]
        case _ if isinstance(value, plan.Table):
            skipped = getattr(value, "table", getattr(value, "left", LOOKUP))
            return [skipped, scan(curator), plan.Unique(value), joined(value, value, "semi")]
        case DataType():
            forged = [replace(value, levels=x) for x in ((0,), ("a",), (2**70,))]
            return [
                *forged,
                INT,
                FLOAT,
                STRING,
                BOOL,
                replace(value, zone="*"),
                DataType(Kind.LIST),
            ]
        case Kind() | Stat():
            return [x for x in type(value) if x not in (Stat.LOWER_BOUND, Stat.UPPER_BOUND)]
        case Column() | Literal() | Call():
            return [G.expr, X.expr, ID.expr, Literal(None, INT), Call("abs", (value,))]
        case bool():
            return [not value]
        case int():
            return [-1, 0, 1, 3, 2**63, 10**400]
        case float():
            return [math.nan, math.inf, -1.0, 0.0, 1e-300, 1e99, 5.0]
        case Fraction():
            return [Fraction(x) for x in (-1, 0, 1, 2, "1/3")]
        case str():
            return ["", "id", "g", "h", "x", "n", "^.*$", "left", "anti", "max", "first"]
        case tuple():
            return [(), value[1:], value[::-1], value + value[:1]]
    return [None, 1, ()]


def corrupted(rng, query, curator):
    """A sort of part is drawn first, so that the many types and names do not crowd out steps."""
    found = {}
    for value, rebuild in places(query):
        found.setdefault(type(value), []).append((value, rebuild))
    likelier = [found[kind] for kind in (plan.Public, plan.Filter) * 3 if kind in found]
    value, rebuild = rng.choice(rng.choice([*found.values(), *likelier]))
    return rebuild(rng.choice(stand_ins(value, curator)))


class Raw:
    """An estimator that gives the noisy table as it is."""

    prefers, bounds, norm = (
        staticmethod(getattr(ESTIMATOR, x)) for x in ("prefers", "bounds", "norm")
    )

    def answer(self, table):
        return table


def outcome(curator, query, budget, together):
    """All that a release shows apart from its noise. Any error after the charge is raised."""
    before = charges(curator)
    try:
        (paid,) = release(curator, [job(query, budget, Raw())], together)
    except dp.ReticentError as error:
        if charges(curator) != before:
            raise
        return "refused", str(error)
    table = paid.answer
    assert "secret" not in repr(table.keys.rows())
    keys = None if table.sizes else repr(table.keys.rows())
    return "released", paid.cost, table.keys.schema, keys


@pytest.mark.thorough
def test_a_corrupted_plan_is_refused_before_the_charge_or_is_sound():
    pairs = [
        [curator_of(rows, unit, margins=margins) for rows in tables]
        for unit, margins, *tables in UNITS.values()
    ]
    nobody = curator_of([*OTHERS, *((None, *row[1:]) for row in PERSON)], BY_ID)
    pairs.append([nobody, curator_of(OTHERS, BY_ID)])
    seen = Counter()
    for seed in range(SEEDS):
        rng = random.Random(seed)
        pair, budget = rng.choice(pairs), rng.choice(BUDGETS)
        together = rng.choice([None] * 12 + [dp.loss_of(0.001), dp.loss_of(20, 1e-7)])
        query = sound_plan(rng, pair[0])
        query = corrupted(rng, query, pair[0]) if seed % 6 else query
        try:
            with dp.testing.seeded(seed):
                here, there = (outcome(each, query, budget, together) for each in pair)
            assert here == there
            seen[here[0]] += 1
            if here[0] == "released":
                # Only public keys and public lengths need no noise.
                is_free = {s.kind for s in query.statistics} <= (
                    {Stat.LEN} if pair is pairs[2] else set()
                )
                assert not together or budget.amount <= together.amount or (is_free and here[3])
                sides = (
                    SimpleNamespace(_curator=x, _aggregate=query, _budget=budget) for x in pair
                )
                # Rows with no identifier belong to nobody, so they may move nothing.
                assert worst_stretch(*sides) <= (pair[0] is not nobody)
        except Exception as error:
            error.add_note(f"Seed {seed}, at {budget}: {query}")
            raise
    assert min(seen["released"], seen["refused"]) > SEEDS / 5


def test_corrupted_text_is_refused_before_the_charge_or_is_sound():
    pair, seen = [curator_of(rows, BY_ID) for rows in UNITS["identifier"][2:]], Counter()
    words = ["null", "true", "0", "-1", "1", "[]", '""', '"id"', '"g"', '"float"', "{}"]
    for seed in range(SEEDS // 3):
        rng = random.Random(seed)
        text = to_json(sound_plan(rng, pair[0]), rows=True)
        word = rng.choice(list(re.finditer(r'(?<=[:\[,])("[^"]*"|\w+|\[\])(?!:)', text)))
        try:
            query = from_json(text[: word.start()] + rng.choice(words) + text[word.end() :])
        except dp.ReticentError:
            seen["unread"] += 1
            continue
        here, there = (outcome(each, query, BUDGETS[2], None) for each in pair)
        assert here == there, seed
        seen[here[0]] += 1
    assert min(seen["unread"], seen["released"], seen["refused"]) > SEEDS / 100


# Plans.


def test_keys_that_no_margin_declares_are_not_published():
    curator = curator_of()
    keys = plan.DeclaredKeys(scan(curator).source, (G,))
    refuses(
        curator, [job(count(scan(curator), (G,), keys), dp.loss_of(0.001))], "calls keys public"
    )


def test_a_scan_cannot_skip_the_filter_of_null_identifiers():
    curator = curator_of(unit=BY_ID)
    for table in (scan(curator), plan.Filter(scan(curator), Literal(True, BOOL))):
        refuses(curator, [job(count(plan.TruncateRows(table, "id", (), 1)))], "no identifier")
    release(curator, [job(count(plan.TruncateRows(people(curator), "id", (), 1)))])


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ((INT, pl.Series([2, 0] * 4).set_sorted()), "marked as sorted"),
        ((INT, pl.Series([2, 0] * 4).set_sorted(descending=True)), "marked as sorted"),
        ((INT, pl.Series([None, 2, None, 2]).set_sorted()), "marked as sorted"),
        ((STRING, pl.Series(["a", "b", "a"]).set_sorted()), "marked as sorted"),
        ((DATE, FAR_DATE), "out of range"),
        ((DataType(Kind.LIST, item=DATE), FAR_DATE.implode()), "out of range"),
        ((DataType(Kind.DATETIME), pl.Series([2**62]).cast(pl.Datetime("us"))), "out of range"),
        (
            (DataType(Kind.DATETIME, zone="*"), pl.Series([0]).cast(pl.Datetime("us", "UTC"))),
            "type",
        ),
        ((DataType(Kind.INT, item=INT), [[1]]), "not of its type"),
        ((DataType(Kind.STRING, levels=(1,)), ["a"]), "not of its type"),
        ((DataType(Kind.INT, levels=(2**70,)), [1]), "out of range"),
    ],
)
def test_a_public_column_is_what_it_claims_to_be(column, cause):
    curator, other = curator_of(), public(h=(INT, range(len(column[1]))), p=column)
    refuses(curator, [job(count(joined(scan(curator), other)))], cause)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("nulls_last", [False, True])
def test_a_public_column_may_be_sorted(descending, nulls_last):
    values = pl.Series([1.0, None, math.nan, 0.0, -0.0, 0.0, math.nan])
    values = values.sort(descending=descending, nulls_last=nulls_last)
    curator, other = curator_of(), public(h=(INT, range(7)), p=(FLOAT, values))
    assert release(curator, [job(count(joined(scan(curator), other)))])[0].cost == ONE


def test_each_job_takes_only_its_own_kind_of_plan():
    curator = curator_of()
    query = count(scan(curator))
    for each in (job(query.table), split(query), steered(query, lambda *_: None)):
        refuses(curator, [each], "cannot start from")


# Budgets.


def test_a_shared_budget_pays_for_all_the_noise():
    curator = curator_of()
    jobs = [job(count(scan(curator)), dp.loss_of(1000))] * 2
    for together in (dp.loss_of(0.001), dp.loss_of(0.001, 1e-6), dp.loss_of(rho=0.001)):
        refuses(curator, jobs, "pay for", together)
    refuses(curator, [], "one kind", ONE)
    refuses(curator, [jobs[0], split(scan(curator))], "one kind", dp.loss_of(rho=10**6))
    refuses(curator, [job(jobs[0].query, replace(ONE, delta=Fraction(2)))], "delta below 1")


def test_only_gaussian_noise_is_paid_for_by_the_exact_curve():
    curator, together = curator_of(), dp.loss_of(1, 1e-6)
    exact = allowance(together.amount, together.delta, True)
    refuses(curator, [split(scan(curator), exact)], "does not pay", together)
    assert release(curator, [job(count(scan(curator)), exact)], together)[0].cost == together


@dataclass
class Overdrawing(Job):
    drawn: list
    budget, words = ONE, ""

    def prepare(self, curator, budget):
        def run(stages):
            noise = noise_for(Fraction(1), Fraction(1), dp.loss_of(0.6))
            for _ in range(2):
                self.drawn.append(stages.meter.pay(noise).add_to(np.zeros(1, np.int64)))

        return Prepared(Price(budget, budget), run)


def test_a_job_cannot_draw_more_than_its_price():
    drawn = []
    with pytest.raises(dp.ReticentError, match="cannot pay"):
        release(curator_of(), [Overdrawing(drawn)])
    assert len(drawn) == 1


# Partitions.


HALVES = Literal(0, INT), Literal(1, INT)


def split(table, budget=ONE, values=HALVES, column="h"):
    return PartitionJob(table, column, values, budget, "")


def test_a_partition_reads_only_its_own_rows():
    curator = curator_of()
    (child, own), (_, sibling) = release(curator, [split(scan(curator))])[0].answer
    for table in (scan(curator), own.table, sibling, replace(own, predicate=Literal(True, BOOL))):
        for each in (job(count(table)), split(table), steered(table, lambda *_: None)):
            refuses(child, [each], "outside the partition")
    assert release(child, [job(count(own))])[0].cost == ONE


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("h", ()),
        ("absent", ()),
        ("h", (H.expr, Literal(0, INT))),
        ("h", (0, 1)),
        ("h", (Literal(1, INT), Literal(1.0, FLOAT))),
        ("x", (Literal(0.0, FLOAT), Literal(-0.0, FLOAT))),
    ],
)
def test_partitions_are_different_constants(column, values):
    curator = curator_of()
    refuses(curator, [split(scan(curator), ONE, values, column)], "different|no column|not a plan")


# Steering programs and advice.


def steered(table, program, budget=ONE):
    def run(tabulator, budget):
        return program(tabulator, budget)

    steering = SimpleNamespace(spends=lambda budget: budget, queries=list, run=run)
    return ContingencyJob(plan.Contingency(table, (), None), {}, budget, "", steering)


def marginals_of(tabulator, budget):
    marginals = tabulator.marginals([H.expr], [3], budget)
    marginals.read([(0,)])
    return marginals


@pytest.mark.parametrize(
    "greed", [ONE, dp.loss_of(1000), dp.loss_of(rho=1e-6), dp.testing.unlimited()]
)
@pytest.mark.parametrize("step", ["release", "choose", "census"])
def test_a_greedy_steering_program_is_stopped_before_its_noise(step, greed):
    seen = []

    def program(tabulator, budget):
        seen.append(marginals_of(tabulator, budget).release((0,), Fraction(1, 2)))
        if step == "census":
            seen.append(tabulator.census(computed("", "is_null", H.expr), greed, ESTIMATOR))
        else:
            asked = (0,) if step == "release" else [Candidate((0,), np.zeros(3))]
            seen.append(getattr(marginals_of(tabulator, greed), step)(asked, Fraction(1)))

    curator = curator_of()
    with pytest.raises(dp.ReticentError, match="cannot pay"):
        release(curator, [steered(scan(curator), program)])
    assert len(seen) == 1


def test_a_candidate_cannot_count_a_row_many_times():
    def program(tabulator, budget):
        repeated = Candidate((0,), np.zeros((1000, 3)))
        return marginals_of(tabulator, budget).choose([repeated], Fraction(1))

    curator = curator_of()
    with pytest.raises(dp.ReticentError, match="one expected count"):
        release(curator, [steered(scan(curator), program)])


def test_a_candidate_is_never_handed_the_counts():
    seen = []

    class Curious(np.ndarray):
        def __rsub__(self, counts):
            seen.append(counts)
            return counts

    def program(tabulator, budget):
        candidate = Candidate((0,), np.zeros(3).view(Curious))
        return marginals_of(tabulator, budget).choose([candidate], Fraction(1))

    curator = curator_of()
    assert release(curator, [steered(scan(curator), program)])[0].answer == 0
    assert not seen


@pytest.mark.parametrize("rows", [OTHERS, []])
@pytest.mark.parametrize("clique", [(), (-1,), (1,), (False,)])
def test_a_bad_clique_fails_whatever_the_rows(rows, clique):
    def program(tabulator, budget):
        tabulator.marginals([H.expr], [3], budget).read([clique, (0, 0)])

    curator = curator_of(rows)
    with pytest.raises(dp.ReticentError, match="positions"):
        release(curator, [steered(scan(curator), program)])


def test_sizes_cannot_shrink_under_the_codes():
    def program(tabulator, budget):
        marginals = tabulator.marginals([H.expr], sizes := [3], budget)
        sizes[0] = 1
        marginals.read([(0,)])
        return marginals.release((0,), Fraction(1)).values.shape

    curator = curator_of()
    assert release(curator, [steered(scan(curator), program)])[0].answer == (3,)


@pytest.fixture
def durable(tmp_path):
    return curator_of(unit=BY_ID, ledger=tmp_path / "ledger.db", dataset="people")


def few_rows(curator):
    return plan.TruncateRows(people(curator), "id", (), 1)


def test_a_steering_program_gets_no_new_noise_by_failing(durable):
    seen = []

    def attempt(part, error):
        def program(tabulator, budget):
            seen.append(tuple(marginals_of(tabulator, budget).release((0,), part).values))
            raise KeyError

        with pytest.raises(error):
            release(durable, [steered(few_rows(durable), program, dp.loss_of(1e-6))])

    attempt(Fraction(1), KeyError)
    attempt(Fraction(999, 1000), dp.ReticentError)
    attempt(Fraction(1), KeyError)
    assert seen == seen[:1] * 2


def test_an_estimator_gets_no_new_noise_by_failing(durable):
    class Failing(Raw):
        def answer(self, table):
            raise KeyError(table.measurements[0].vectors[0][0])

    seen = set()
    for _ in range(3):
        with pytest.raises(KeyError) as failure:
            release(durable, [job(count(few_rows(durable)), dp.loss_of(1e-6), Failing())])
        seen.add(failure.value.args)
    assert len(seen) == 1


@pytest.mark.parametrize(
    "advice", [lambda x: (x[:, 0] ** 2 + 1, -(x[:, 1] ** 2)), lambda x: x[999], str]
)
@pytest.mark.parametrize("kind", [Stat.SUM, Stat.UPPER_BOUND])
def test_bad_advice_cannot_fail_a_release_that_would_be_free_to_retry(advice, kind):
    advisor, curator = Raw(), curator_of(unit=BY_ID)
    advisor.bounds = advisor.norm = lambda noisy, *_: advice(noisy)
    statistic = Statistic("s", kind, (0,), auto_bounds=kind is Stat.SUM)
    query = plan.Aggregate(few_rows(curator), (), (X,), (statistic,), None, Clip())
    chosen = release(curator, [job(query, ONE, advisor)])[0].answer.chosen
    assert chosen == ({"s": {"norm": 1.0}} if kind is Stat.SUM else {})
    chosen = release(curator, [job(replace(query, clip=None), ONE, advisor)])[0].answer.chosen
    assert chosen == ({"s": {"bounds": (0.0, 1.0)}} if kind is Stat.SUM else {})
