"""Chaining, searching, plugins, and contexts over plain values."""

import math

import numpy as np
import pytest

import reticent as dp

FLOAT = dp.atom_domain(T=float)
ROWS = dp.vector_domain(FLOAT), dp.symmetric_distance()


def context(data, loss=None, domain=None, **unit):
    return dp.Context.compositor(data, dp.unit_of(**unit), loss or dp.loss_of(1), domain=domain)


def test_parts_compose_before_they_have_a_space():
    total = dp.t.then_clamp((0.0, 10.0)) >> dp.t.then_sum() >> dp.m.then_laplace(0) >> round
    assert (ROWS >> total)([1.0, 20.0, math.nan]) == 11
    assert repr(ROWS >> total) == (
        "Measurement(\n"
        "    input_domain   = vector_domain(atom_domain(T=float, nan=True)),\n"
        "    input_metric   = symmetric_distance(),\n"
        "    output_measure = max_divergence(),\n)"
    )


@pytest.mark.parametrize(
    ("domain", "members", "others"),
    [
        (dp.atom_domain(T=int), [1, np.int8(1)], [1.0, True, "1", None, 2**63]),
        (dp.atom_domain((0.0, 1.0)), [0, 1.0], [math.nan, 1.5, True]),
        (FLOAT, [2**53, np.float32(1)], [2**53 + 1, np.timedelta64(1, "D")]),
        (dp.option_domain(dp.atom_domain(T="String")), ["", None], [1]),
        (
            dp.vector_domain(dp.atom_domain((0.0, 1.0), nan=True), size=2),
            [[0.0, math.nan], np.array([1, 0]), (0, 0.5)],
            [[0.0], np.array([math.nan, 2.0]), [math.nan, -1.0], np.zeros((2, 1)), "ab"],
        ),
        (dp.vector_domain(dp.atom_domain(T=float, nan=False)), [[]], [np.array([0, math.nan])]),
        (dp.map_domain(dp.atom_domain(T=bool), FLOAT), [{True: 1.0}], [{1: 1.0}, [1]]),
        (dp.bitvector_domain(1), [[0, 1], b"\x08"], [[1, 1], [2], b"\x03"]),
    ],
    ids=str,
)
def test_membership(domain, members, others):
    assert [domain.member(x) for x in members + others] == [True] * len(members) + [False] * len(
        others
    )


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: ROWS >> dp.m.then_laplace(1), "laplace needs a number.*given vector_domain"),
        (
            lambda: (
                ROWS >> dp.t.then_count() >> dp.m.make_laplace(FLOAT, dp.absolute_distance(), 1)
            ),
            r"gives atom_domain\(T=int.*takes atom_domain\(T=float",
        ),
        (lambda: ROWS >> dp.t.then_count() >> abs, "only follow a measurement"),
        (lambda: dp.m.make_randomized_response_bool(1) >> dp.t.then_count(), "plain function"),
        (lambda: FLOAT >> dp.t.then_count(), r"\(domain, metric\) pair"),
        (lambda: (ROWS >> dp.t.then_count())(["secret"]), "The value is not in"),
        (lambda: (ROWS >> dp.t.then_count()).map(0.5), "whole number"),
        (lambda: (ROWS >> dp.t.then_count()).map(-1), "negative"),
        (lambda: dp.m.make_laplace(FLOAT, dp.absolute_distance(), -1), "scale must be"),
        (lambda: dp.m.make_randomized_response_bool(0.4), "from 1/2 to 1"),
        (lambda: dp.atom_domain((1, 0)), "in order"),
        (lambda: dp.binary_search(lambda x: True), "No value"),
        (lambda: dp.unit_of(l1=1, contributions=1), "of one kind"),
        (lambda: context([1, "a"], contributions=1), "cannot be told"),
        (lambda: context([1.0], l1=1).query(epsilon=1).laplace(0.5).release(), "above its budget"),
        (
            lambda: context([1.0], l2=1).query(epsilon=1).gaussian().release(),
            "Give the query a delta",
        ),
        (lambda: context([1.0], l2=1).query(epsilon=1).laplace().release(), "laplace needs"),
        (lambda: context([1], contributions=1).query(epsilon=1).count().release(), "adds no noise"),
        (
            lambda: context([1], contributions=1).query(epsilon=1).clamp().sum().laplace(),
            "all but one",
        ),
        (lambda: dp.register(dp.m.make_laplace), "not taken"),
    ],
)
def test_refusals(build, words):
    with pytest.raises(dp.ReticentError, match=words):
        build()


def test_binary_search():
    assert dp.binary_search(lambda x: x >= 5.5) == 5.5
    assert dp.binary_search(lambda x: x <= -3.25, return_sign=True) == (-3.25, -1)
    assert dp.binary_search(lambda x: x * x < 50, bounds=(0, 100)) == 7

    def mean(size):
        steps = dp.t.then_clamp((0.0, 9.5)) >> dp.t.then_resize(size, 0.0) >> dp.t.then_mean()
        return ROWS >> steps >> dp.m.then_laplace(1)

    assert dp.binary_search_param(mean, 1, 0.1) == 96
    assert dp.binary_search_chain(mean, 1, 0.1).check(1, 0.1)


def test_plugins_become_methods():
    sets = dp.user_domain("sets", lambda value: isinstance(value, frozenset))
    changed = dp.user_distance("members")

    def make_as_set(input_domain, input_metric):
        return dp.t.make_user_transformation(
            input_domain, input_metric, sets, changed, frozenset, lambda d: d
        )

    def make_size(input_domain, input_metric, scale):
        noise = dp.m.make_laplace(dp.atom_domain(T=int), dp.absolute_distance(), scale)
        return dp.m.make_user_measurement(
            input_domain, input_metric, dp.max_divergence(), lambda x: noise(len(x)), noise.map
        )

    dp.register(make_as_set)
    dp.register(make_size, "noisy_size")
    opened = context([1, 1, 2], dp.loss_of(2000), contributions=2)
    query = opened.query(epsilon=1000).as_set().noisy_size()
    assert (query.param(), query.release()) == (0.002, 2)
    assert opened.remaining_privacy_loss() == dp.loss_of(1000)


def test_a_plugin_cannot_leave_its_output_domain():
    bounded = dp.vector_domain(dp.atom_domain((0.0, 1.0)))
    unclamped = ROWS >> dp.t.then_user_transformation(bounded, ROWS[1], list, lambda d: d)
    with pytest.raises(dp.ReticentError, match="not in"):
        (unclamped >> dp.t.then_sum())([5.0])


@pytest.mark.parametrize("unit", [{"l1": 1}, {"absolute": 1}])
def test_the_budget_settles_the_scale(unit):
    data = np.array([1.0, 2.0]) if "l1" in unit else 1.0
    opened = context(data, **unit)
    query = opened.query(epsilon=1).laplace()
    assert (query.param(), query.resolve().map(1)) == (1, 1)
    assert type(query.release()) is type(data)
    with pytest.raises(dp.BudgetExceededError):
        query.release()


def test_a_sum_in_fifths_uses_the_whole_budget():
    opened = dp.Context.compositor([1.0, 2.5], dp.unit_of(contributions=3), dp.loss_of(1), 5)
    query = opened.query().clamp((0.0, 7.0)).sum().laplace()
    assert query.param() == pytest.approx(105)
    assert len({query.release() for _ in range(5)}) == 5
    assert opened.remaining_privacy_loss() == dp.loss_of(0)


def test_each_measure_pays_for_each_noise():
    for total in (dp.loss_of(1, 1e-6), dp.loss_of(rho=0.5)):
        opened = context([1, 2], total, l2=1)
        opened.query(total).gaussian().release()
        assert opened.current_privacy_loss() == total
    opened = context([1], dp.loss_of(rho=0.5), l1=1)
    assert opened.query(rho=0.5).laplace().param() == 1
    opened.query(rho=0.5).laplace(2).release()
    assert opened.current_privacy_loss() == dp.loss_of(rho=0.125)


def test_unknown_keys_and_quantiles():
    opened = context(["a"] * 500 + ["rare"], dp.loss_of(1, 1e-6), contributions=1)
    query = opened.query(epsilon=1, delta=1e-6).count_by().laplace_threshold(scale=1)
    with dp.testing.seeded(0):
        assert (query.param(), list(query.release())) == (14, ["a"])
    median = context([5] * 500, contributions=1).query(epsilon=1).private_quantile([0, 5, 9], 0.5)
    assert (median.param(), median.release()) == (1, 5)


def test_local_privacy():
    query = context(True, local=True).query(epsilon=1).randomized_response_bool()
    assert query.param() == 0.7310585786300048
    assert isinstance(query.release(), bool)


def test_plain_values_in_a_durable_ledger(tmp_path):
    def opened(data):
        unit, loss = dp.unit_of(l1=1), dp.loss_of(1)
        return dp.Context.compositor(data, unit, loss, ledger=tmp_path / "l.db", dataset="d")

    first = opened([1.0, 2.0]).query(epsilon=0.5).laplace().release()
    again = opened([1.0, 2.0])
    assert again.query(epsilon=0.5).laplace().release() == first == again.ledger.answer(3)
    assert again.remaining_privacy_loss() == dp.loss_of(0.5)
    with pytest.raises(dp.LedgerError, match="have changed"):
        opened([2.0, 1.0])
    again.ledger.register_snapshot([2.0, 1.0])
    assert opened([2.0, 1.0]).query(epsilon=0.5).laplace().release() != first
    assert len(again.ledger.verify([2.0, 1.0])) == 64


def test_a_public_size_makes_a_person_replaced_rows():
    sized = context(
        np.array([1.0, 2.0], dtype=object), None, dp.vector_domain(FLOAT, 2), contributions=3
    )
    assert sized.query(epsilon=1).clamp((1.0, 5.0)).sum().laplace().param() == pytest.approx(12)
    assert "up to 3 rows, replaced" in repr(sized)


def test_a_plugin_that_works_in_place_cannot_change_the_data():
    def make_grown(input_domain, input_metric):
        space = input_domain, input_metric
        return dp.t.make_user_transformation(
            *space, *space, lambda rows: rows.__iadd__(rows), lambda d: 2 * d
        )

    dp.register(make_grown)
    query = context([1] * 10, dp.loss_of(10**6), contributions=1).query(epsilon=1000).grown()
    assert [query.count().laplace().release() for _ in range(2)] == [20, 20]


def test_a_blanked_last_line_cannot_be_told_by_a_count():
    for text in ("a\nb", "a\n"):
        query = context(text, changes=1).query(epsilon=1).split_lines().count().laplace()
        assert query.param() == 2


@pytest.mark.parametrize("unit", [{"l1": 1}, {"l2": 1}, {"local": True}], ids=str)
def test_a_length_that_is_shown_is_said_to_be_public(unit):
    local = "local" in unit
    domain = dp.bitvector_domain(1) if local else None
    opened = context([0, 1, 0], dp.loss_of(rho=1), domain, **unit)
    query = opened.query(rho=1)
    assert (
        len((query.randomized_response_bitvec(0.9) if local else query.gaussian()).release()) == 3
    )
    assert "length of a vector is treated as public" in repr(opened)


def test_a_ledger_that_words_its_unit_otherwise_still_opens(tmp_path, monkeypatch):
    def opened():
        unit, loss = dp.unit_of(l1=1), dp.loss_of(1)
        return dp.Context.compositor([1.0], unit, loss, ledger=tmp_path / "l.db", dataset="d")

    with monkeypatch.context() as earlier:
        words = "One person moves the value by at most 1 in l1 distance."
        earlier.setattr(type(dp.unit_of(l1=1)), "__str__", lambda _: words)
        first = opened().query(epsilon=1).laplace().release()
        history = opened().ledger.history()
    again = opened()
    assert again.query(epsilon=1).laplace().release() == first
    assert again.ledger.history().equals(history)
    assert "treated as public" in repr(again)
