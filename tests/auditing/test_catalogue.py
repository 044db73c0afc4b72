import importlib
import inspect
import json
import pkgutil
import re
from dataclasses import replace

import pytest
import typer
from typer.testing import CliRunner

import reticent as dp
from reticent.auditing.catalogue import faults, measurements, models, queries
from reticent.auditing.catalogue.cases import examine
from reticent.auditing.subjects import subject_of
from reticent.core import mechanisms
from reticent.core import meter as additive
from reticent.core.plan.statistics import Stat
from reticent.framework import combinators
from reticent.framework import measurements as constructors
from reticent_cli.audit import audit

pytestmark = pytest.mark.thorough

FAULTS = faults.fault_cases()


def run_once(cases):
    with dp.testing.seeded(0):
        for case in cases:
            subject_of(case.mechanism, case.neighbours[0].second).once()


def draws(function):
    """Whether it, or a function of its module that it names, uses one of the samplers."""
    module = inspect.getmodule(function)
    if module.__name__.startswith("reticent.core.noise"):
        return True
    names = set(re.findall(r"\w+(?=\()", inspect.getsource(function))) - {function.__name__}
    named = (getattr(module, name, None) for name in names)
    homes = "reticent.core.noise", module.__name__
    return any(draws(f) for f in named if inspect.isfunction(f) and f.__module__.startswith(homes))


def test_every_constructor_that_draws_has_a_case(monkeypatch):
    wanted = {name: constructors for name in dp.m.__all__ if name.startswith("make_")}
    wanted |= {name: combinators for name in dp.c.__all__ if draws(getattr(dp.c, name))}
    assert {
        "make_laplace",
        "make_poisson_amplification",
        "make_select_private_candidate",
    } <= wanted.keys()
    ran = set()

    def watched(name, make):
        def note(release):
            ran.add(name)
            return release

        return lambda *arguments: make(*arguments) >> note

    for name, module in wanted.items():
        monkeypatch.setattr(module, name, watched(name, getattr(module, name)))
    run_once(measurements.measurement_cases())
    assert wanted.keys() - ran == set()


def test_every_statistic_measurement_and_choice_has_a_case(monkeypatch):
    found = pkgutil.walk_packages(mechanisms.__path__, "reticent.core.mechanisms.")
    modules = [*(module.name for module in found), "reticent.core.contingency"]
    wanted = {
        (kind, method)
        for module in modules
        for _, kind in inspect.getmembers(importlib.import_module(module), inspect.isclass)
        for method in ("measure", "select", "choose", "release")
        if kind.__module__ == module
        and hasattr(kind, method)
        and not getattr(kind, "_is_protocol", False)
    }
    assert {"Moments", "KeySelection", "NormChoice"} <= {kind.__name__ for kind, _ in wanted}
    ran, answered = set(), set()

    def watched(method, original):
        def call(self, *arguments):
            ran.add((type(self), method))
            answered.update(statistic.kind for statistic in getattr(self, "statistics", ()))
            return original(self, *arguments)

        return call

    cases = [
        *queries.query_cases(),
        *models.contingency_cases(),
        *models.estimator_cases(),
    ]
    for kind, method in wanted:
        monkeypatch.setattr(kind, method, watched(method, getattr(kind, method)))
    run_once(cases)
    assert wanted - ran == set()
    assert set(Stat) - answered == set()
    assert len({case.name for case in cases}) == len(cases)


@pytest.mark.parametrize("case", FAULTS, ids=lambda case: case.name)
def test_a_broken_mechanism_is_caught_and_its_twin_is_not(case):
    if case.replayable:
        # Seed 3 alone makes two counts equal, which hides the shared draw.
        assert examine(replace(case, runs=2), seed=3).replayed.passed != case.broken
    else:
        assert examine(replace(case, runs=min(case.runs, 2000)), seed=0).as_expected


def command(*arguments):
    app = typer.Typer()
    app.command()(audit)
    return CliRunner().invoke(app, [*arguments, "--seed", "0"], catch_exceptions=False)


def test_the_command_fails_with_a_witness_when_the_library_draws_too_little_noise(monkeypatch):
    first = queries.query_cases()[:1]
    monkeypatch.setattr(measurements, "measurement_cases", list)
    monkeypatch.setattr(queries, "quantile_cases", list)
    monkeypatch.setattr(models, "contingency_cases", list)
    monkeypatch.setattr(models, "estimator_cases", list)
    monkeypatch.setattr(queries, "query_cases", lambda: first)
    sound = command("--quick", "--format", "json")
    (row,) = json.loads(sound.stdout)
    assert (sound.exit_code, row["verdict"]) == (0, "no violation found")
    assert 0.8 < row["measured"] < row["replayed"] == row["claimed"] == 1
    assert "evidence, not proof" in sound.stderr

    # The declared scale is still right, so only sampling can see this.
    draw = additive.discrete_laplace
    monkeypatch.setattr(additive, "discrete_laplace", lambda scale, n: draw(scale * 4 / 5, n))
    broken = command("--quick", "--format", "csv")
    assert broken.exit_code == 1
    assert broken.stdout.rstrip().endswith(",violation")
    assert 'the event "len' in broken.stderr


@pytest.mark.parametrize(
    ("marks", "code", "words"),
    [
        ((True, False), 0, "0 of 2 cases failed"),
        ((True, True), 1, "(sound twin): missed"),
        ((False, False), 1, "errors differ"),
    ],
)
def test_the_self_test_needs_every_fault_caught_and_no_twin_flagged(
    monkeypatch, marks, code, words
):
    twins = [case for case in FAULTS if case.name.startswith("an empty input")]
    marked = [replace(case, broken=mark) for case, mark in zip(twins, marks, strict=True)]
    monkeypatch.setattr(faults, "fault_cases", lambda: marked)
    result = command("--self-test")
    assert result.exit_code == code
    assert words in result.stderr
