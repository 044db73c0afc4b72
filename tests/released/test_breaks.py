"""The comparison of two surfaces reports what breaks a caller, and nothing else."""

import pytest
from released import breaks
from released.library_surface import parameters


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (lambda a, b=1, *, c=2: 0, []),
        (lambda a=0, b=1, c=2, d=3, *more, _e, **named: 0, []),
        (lambda a, b=1: 0, ["f(c) is gone"]),
        (lambda a, b=1, **named: 0, ["f(c) is gone"]),
        (lambda a, d=0, b=1, *, c=2: 0, ["f(b) has moved"]),
        (lambda a, b=0, *, c=2: 0, ["f(b): its default was 1, and is 0"]),
        (lambda a, b=1, *, c: 0, ["f(c): its default was 2, and is None"]),
        (lambda a, *, b=1, c=2: 0, ["f(b) was POSITIONAL_OR_KEYWORD, and is KEYWORD_ONLY"]),
        (lambda a, b=1, *, c=2, d: 0, ["f(d) is new and required"]),
    ],
)
def test_parameters(new, expected):
    old = parameters(lambda a, b=1, *, c=2: 0)
    assert breaks.in_parameters("f", old, parameters(new)) == expected


def returning(*members):
    kind = {"members": {name: {"kind": "attribute"} for name in members}, "bases": []}
    return {"names": {"f": {"kind": "function", "classes": [0]}}, "classes": [kind]}


def test_a_returned_class_keeps_its_documented_members():
    old = returning("told", "untold")
    assert breaks.in_library(old, returning("told", "added"), {"told"}) == []
    assert breaks.in_library(old, returning("untold"), {"told"}) == ["f.told is gone"]


def shell(routes=("GET /",), flag="--format", **changes):
    usual = {"required": False, "default": "csv", "repeats": True, "choices": ["csv", "json"]}
    command = {"flags": {flag: usual | changes}, "arguments": []}
    return {"routes": routes, "commands": {"query": command}}


@pytest.mark.parametrize(
    "change",
    [
        {"routes": ["POST /"]},
        {"flag": "--form"},
        {"required": True},
        {"default": "json"},
        {"repeats": False},
        {"choices": ["csv"]},
    ],
    ids=str,
)
def test_a_change_to_a_flag_or_route(change):
    assert len(breaks.in_shells(shell(), shell(**change))) == 1


def test_more_choices_and_routes_break_nothing():
    assert breaks.in_shells(shell(), shell(["GET /", "POST /"], choices=["csv", "json", "x"])) == []
