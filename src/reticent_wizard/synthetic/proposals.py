"""What synthetic rows would cost, and the noise in the counts that they are drawn from.

It is all worked out on a table with no rows and no ledger, from the user's guess at the size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import polars as pl

import reticent as dp
from reticent.core.mechanisms.marginals import noise_level, std_of
from reticent.frontends.declared import Budget
from reticent.models.algorithms import Fixed
from reticent.models.axes import Axis
from reticent.models.budgeting import Stages
from reticent.models.choosing import Chooser
from reticent.models.releasing import ContingencyQuery
from reticent.postprocess.answers import rehearse
from reticent.postprocess.estimates import TotalEstimate
from reticent.publishing.shares import ALPHA
from reticent_wizard.forms import Form
from reticent_wizard.proposals import Proposal, require_delta
from reticent_wizard.settling import Settled
from reticent_wizard.shelf import as_budget
from reticent_wizard.spending import Spending
from reticent_wizard.synthetic.columns import note_on
from reticent_wizard.synthetic.recipe import Column, Recipe
from reticent_wizard.verdicts import Verdict, grade_of
from reticent_wizard.wording import number

ALGORITHMS = {
    "aim": ("Thorough", "As many pairs and threes as the budget can afford (AIM)"),
    "mst": ("Quick", "Just enough pairs to link all the columns (MST)"),
}
_MARGIN_IN_STDS = -math.log(ALPHA) / math.sqrt(2)
"""Of Laplace noise. Gaussian noise has a narrower one."""
_FOUND, _TENTHS, _SIDE = 10, 10, 5
_LINKS, _FEWER = "links", "pick fewer columns"


@dataclass(frozen=True)
class Part:
    """A line of steps 3 and 4, as a statistic is."""

    title: str
    note: str


def parts_of(columns: Sequence[Column]) -> dict[str, Part]:
    parts = {f"column{i}": Part(each.name, note_on(each)) for i, each in enumerate(columns)}
    note = "Which are measured is chosen when you publish. The others cannot be trusted."
    return parts | ({_LINKS: Part("Relationships between columns", note)} if columns[1:] else {})


def recipe_of(
    columns: list[Column], max_rows: int | None, spending: Spending, form: Form
) -> Recipe:
    return Recipe(
        algorithm="mst" if form.text("algorithm") == "mst" else "aim",
        max_rows=max_rows,
        budget=as_budget(spending.allowed),
        columns=columns,
    )


def propose(table: Settled, recipe: Recipe, spending: Spending) -> Proposal:
    query = _rehearsed(table, recipe, spending.total)
    plan, stages = query._plan, query._stages(spending.allowed)
    unit = table.declared.unit
    most = recipe.max_rows or unit.contributions or unit.changes or 1
    rows = spending.people * min(spending.rows_each, most)
    verdicts = {f"column{i}": _alone(i, plan.axes, stages, rows) for i in range(len(plan.axes))}
    if plan.axes[1:]:
        assert not isinstance(plan.algorithm, Fixed)
        std = Chooser(plan, plan.algorithm, stages.contribution, stages.marginals, rows).std
        *_, first, second = sorted(min(_categories(axis), _SIDE) for axis in plan.axes)
        where = f"cell of a table of {first} by {second} categories"
        verdicts[_LINKS] = _verdict(std, rows / (first * second), where, [_FEWER])
    return Proposal(spending.declare(table), recipe.text, spending, stages.cost, {}, verdicts)


def try_out(table: Settled, columns: list[Column], max_rows: int | None) -> None:
    """Raises whatever the library has against these columns, which is best heard on their form."""
    if any(each.chooses_keys for each in columns):
        require_delta(table, "categories")
    budget = Budget(epsilon=1.0, delta=1e-7)
    recipe = Recipe(algorithm="aim", max_rows=max_rows, budget=budget, columns=columns)
    _ = _rehearsed(table, recipe, dp.loss_of(1, 1e-7)).cost


def _rehearsed(table: Settled, recipe: Recipe, total: dp.PrivacyLoss) -> ContingencyQuery:
    unit = table.declared.unit.model_dump(exclude={"max_rows", "max_groups"})
    used = {unit["identifier"], *(each.name for each in recipe.columns)}
    empty = pl.DataFrame(schema={name: dtype for name, dtype in table.schema if name in used})
    return recipe.query(dp.Context.compositor(empty, dp.unit_of(**unit), total)._curator)


def _alone(column: int, axes: Sequence[Axis], stages: Stages, rows: float) -> Verdict:
    axis, categories = axes[column], _categories(axes[column])
    ways = [_FEWER] * (len(axes) > 1)
    if axis.is_open:
        return _found(column, stages, rows / categories, ways)
    weights = stages.single_weights([_categories(each) + 1 for each in axes])
    part = Fraction(weights[column,] / sum(weights.values()))
    share = replace(stages.singles, amount=stages.singles.amount * part)
    std = noise_level(stages.contribution, share)
    if axis.cuts is not None and categories > _TENTHS:
        std *= math.sqrt(categories / _TENTHS)
        return _verdict(std, rows / _TENTHS, "tenth of the range", ways)
    if axis.cuts is not None:
        return _verdict(std, rows / categories, "part of the range", ways)
    return _verdict(std, rows / categories, "category", ways)


def _found(column: int, stages: Stages, size: float, ways: list[str]) -> Verdict:
    answer = rehearse(stages.censuses[column])
    (counts,) = answer.estimates.values()
    assert isinstance(counts, TotalEstimate)
    assert answer.sizes is not None
    ways, threshold = [*ways, "list the categories yourself"], answer.sizes.threshold
    return _verdict(std_of(counts.draw), size, "of ten categories", ways, threshold)


def _verdict(std: float, size: float, where: str, ways: list[str], threshold: int = 0) -> Verdict:
    error = _MARGIN_IN_STDS * std
    grade = grade_of(error, size, threshold, size, _FOUND)
    detail = f"Judged on about {number(size, 2)} rows in each {where}."
    if threshold:
        detail += f" Those of fewer than about {number(threshold, 2)} rows are left blank."
    advice = ", or ".join(["spend a larger share", *ways])
    return Verdict(
        grade,
        f"±{number(error, 2)} rows",
        detail,
        f"What would help: {advice}." * (grade != "good"),
    )


def _categories(axis: Axis) -> int:
    return _FOUND if axis.is_open else axis.size - 1
