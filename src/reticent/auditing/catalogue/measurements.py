"""Cases for the framework. Each tests a measurement's own map, on inputs that nearly reach it."""

from collections.abc import Iterator
from typing import Any

from reticent.auditing.catalogue.cases import Case
from reticent.auditing.subjects import Neighbours
from reticent.core.accounting.loss import loss_of
from reticent.framework import combinators as c
from reticent.framework import measurements as m
from reticent.framework.core import Measurement
from reticent.framework.distances import (
    ABSOLUTE,
    DISCRETE,
    L01INF,
    L02INF,
    L1,
    L2,
    PURE,
    SYMMETRIC,
    ZCDP,
    approximate,
    linf_distance,
)
from reticent.framework.domains import atom_domain, bitvector_domain, map_domain, vector_domain
from reticent.framework.transformations import make_count

_RUNS = 1500
_INT, _FLOAT = atom_domain(T=int), atom_domain(T=float)
_INTS, _FLOATS = vector_domain(_INT), vector_domain(_FLOAT, size=2)


def measurement_cases() -> list[Case]:
    return [*_additive(), *_selections(), *_responses(), *_combinators()]


def _case(name: str, measurement: Measurement, distance: Any, first: Any, second: Any) -> Case:
    loss = measurement.map(distance)
    amount, delta = loss if isinstance(loss, tuple) else (loss, 0)
    in_rho = measurement.output_measure in (ZCDP, approximate(ZCDP))
    claim = loss_of(rho=amount, delta=delta) if in_rho else loss_of(amount, delta)
    pair = Neighbours(first, second, f"{first!r} and {second!r}")
    return Case(name, measurement, [pair], claim, _RUNS, replayable=False)


def _additive() -> Iterator[Case]:
    yield _case("laplace, integer", m.make_laplace(_INT, ABSOLUTE, 1), 1, 0, 1)
    yield _case("laplace, floats", m.make_laplace(_FLOATS, L1, 1), 1, [0.0, 0.3], [0.9, 0.2])
    yield _case("gaussian, float", m.make_gaussian(_FLOAT, ABSOLUTE, 1), 1, 0.0, 1.0)
    yield _case("gaussian, integers", m.make_gaussian(_INTS, L2, 5), 5, [0, 0], [3, 4])
    counts = map_domain(atom_domain(T=str), _INT)
    for name, measurement in (
        ("laplace_threshold", m.make_laplace_threshold(counts, L01INF, 1, 3)),
        ("gaussian_threshold", m.make_gaussian_threshold(counts, L02INF, 1, 2)),
    ):
        yield _case(f"{name}, shared key", measurement, (1, 1, 1), {"a": 3}, {"a": 4})
        yield _case(f"{name}, new key", measurement, (1, 1, 1), {}, {"a": 1})


def _selections() -> Iterator[Case]:
    # The odds of a candidate move furthest when it is unlikely, and all the others move against it.
    free, one_way = linf_distance(), linf_distance(monotonic=True)
    for unit, measure in (("epsilon", PURE), ("rho", ZCDP)):
        best = m.make_noisy_max(_INTS, free, measure, 2)
        yield _case(f"noisy_max, {unit}", best, 1, [1, 1], [0, 2])
        median = m.make_private_quantile(_INTS, SYMMETRIC, measure, range(12), 0.5, 0.5)
        yield _case(f"private_quantile, {unit}", median, 1, [1], [0, 1])
    top = m.make_noisy_top_k(_INTS, one_way, PURE, 2, 1)
    yield _case("noisy_top_k", top, 1, [0, 0, 0, 0], [0, 0, 1, 1])


def _responses() -> Iterator[Case]:
    coin = m.make_randomized_response_bool(0.75)
    yield _case("randomized_response_bool", coin, 1, False, True)
    yield _case(
        "randomized_response", m.make_randomized_response(["a", "b", "c"], 0.6), 1, "a", "b"
    )
    bits = m.make_randomized_response_bitvec(bitvector_domain(max_weight=1), DISCRETE, 0.75)
    yield _case("randomized_response_bitvec", bits, 1, [True, False], [False, True])
    plugin = m.make_user_measurement(coin.input_domain, DISCRETE, PURE, coin, coin.map)
    yield _case("user_measurement", plugin, 1, False, True)


def _combinators() -> Iterator[Case]:
    count = make_count(_INTS, SYMMETRIC) >> m.then_laplace(0.5)
    yield _case("poisson_amplification", c.make_poisson_amplification(count, 0.5), 1, [], [1])
    # A low draw passes on both inputs, but on the second it must also get in before a high one.
    scored = m.make_laplace(_INT, ABSOLUTE, 1) >> (lambda x: (int(not -2 < x < 1), x))
    yield _case(
        "select_private_candidate", c.make_select_private_candidate(scored, 0.05, 1), 1, 0, 1
    )
