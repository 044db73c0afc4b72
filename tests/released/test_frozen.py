"""Today's code asks each question in the words that a release used, so its answer stays free."""

import json
import re

import polars as pl
import pytest
from released import frozen_charges
from released.versions import TODAY
from released.vocabulary import plan_classes, plan_words

FROZEN = frozen_charges.known_to()
PLANS = [charge["plan"] for charges in FROZEN.values() for charge in charges if charge["plan"]]
QUERIES = "".join(plan for plan in PLANS if plan.startswith('{"plan":{"Aggregate"'))

# A plan that holds a Python function has no text. Declared keys are worked out from a plan after
# its text is taken, so the cases on margins hold all that is stored of them.
NEVER_STORED = {"Apply", "DeclaredKeys"}


# One worker runs the program for all these tests.
pytestmark = pytest.mark.xdist_group("frozen")


@pytest.fixture(scope="module")
def paid():
    return frozen_charges.paid_by(TODAY)


def test_every_case_is_frozen(paid):
    assert sorted(paid) == sorted(FROZEN)


@pytest.mark.parametrize("part", ["plan", "key"])
def test_every_charge_is_as_frozen(paid, part):
    was, now = (
        {name: [charge[part] for charge in side[name]] for name in FROZEN}
        for side in (FROZEN, paid)
    )
    changed = [name for name in FROZEN if was[name] != now[name]]
    assert not changed, (
        f"{len(changed)} cases have another {part}, so their answers would be charged again: "
        f"{changed}\nThe first was {was[changed[0]]}\nand is now {now[changed[0]]}"
    )


def test_every_plan_node_is_frozen():
    """A class may be renamed if it keeps its tag, so a tag with no class stands for one class."""
    tags = set(re.findall(r'\{"([A-Z]\w*)":', QUERIES)) | NEVER_STORED
    classes = {kind.__name__ for kind in plan_classes()}
    assert len(classes - tags) <= len(tags - classes), f"no frozen plan has {classes - tags}"


def test_every_statistic_type_and_option_is_frozen():
    methods = {name for name in dir(pl.col.x.dp) if not name.startswith("_")}
    # A median is stored as a quantile, and a truncation leaves out its default, a sample.
    words = (plan_words() | methods) - {"median", "sample"}
    assert {word for word in words if f":{json.dumps(word)}" not in QUERIES} == set()
