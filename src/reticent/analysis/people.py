"""Rules for the steps that work on one person's rows."""

from dataclasses import replace

from reticent.analysis.facts import Facts
from reticent.analysis.influence import Influence, scaled
from reticent.analysis.lineage import fresh
from reticent.base.errors import InvalidInputError
from reticent.plan.tables import Apply, PerPerson, TruncateGroups, TruncateRows


def after_truncation(step: TruncateRows | TruncateGroups, facts: Facts) -> Facts:
    """Each block is cut down by looking at that block alone, so no other changes.

    What is left is a subset, so earlier limits still hold, beside the new one.
    """
    influence = facts.by_person("Truncation", step.identifier)
    limit = (frozenset(facts.keys(step.by).values()), step.limit)
    if isinstance(step, TruncateGroups):
        return replace(facts, influence=replace(influence, groups=(*influence.groups, limit)))
    if isinstance(step.keep, tuple):
        facts.keys(order.field for order in step.keep)
    elif step.keep != "sample":
        _require_order(influence, f'keep="{step.keep}"', 'Use keep="sample" or dp.polars.SortBy.')
    return replace(facts, influence=replace(influence, rows=(*influence.rows, limit)))


def after_per_person(step: PerPerson, facts: Facts) -> Facts:
    """Each group lies in one block, and its summaries are exact, so no other block changes.

    A group's row stands for one of its input rows, so earlier limits still hold.
    """
    influence = facts.by_person("An ordinary aggregate")
    keys = facts.keys(step.by)
    if not Facts(keys, influence).identifiers:
        raise InvalidInputError(
            "An ordinary aggregate would mix the rows of several people.\n"
            f'Add "{facts.identifiers[0]}" to group_by, or use private ones such as dp.len().'
        )
    for summary in step.summaries:
        if summary.function in ("first", "last"):
            _require_order(influence, f".{summary.function}()", "Use .min() or .max().")
    by = frozenset(keys.values())
    summaries = {summary.name: fresh(summary.dtype, by) for summary in step.summaries}
    after = replace(influence, rows=(*influence.rows, (by, 1)), ordered=False)
    return Facts(keys | summaries, after)


def after_apply(step: Apply, facts: Facts) -> Facts:
    """Each row becomes at most `most_rows` rows in the same groups, or a block is made anew."""
    made = {name: fresh(dtype) for name, dtype in step.columns}
    columns = {name: facts.columns[name] for name in step.kept} | made
    if step.identifier is not None:
        person = facts.by_person("flat_map_by_id", step.identifier).person
        return Facts(columns, Influence(rows=(), person=person, ordered=False))
    before = facts.filtered().influence
    if before is None:
        return Facts(columns, None)
    if step.most_rows is None and before.person is None:
        raise InvalidInputError(
            "Nothing limits how many rows flat_map makes of one.\nPass max_rows=."
        )
    rows = () if step.most_rows is None else scaled(before.rows, step.most_rows)
    if step.distinct:
        rows += tuple((by.union(made.values()), most) for by, most in before.rows)
    return Facts(columns, replace(before, rows=rows))


def _require_order(influence: Influence, what: str, fix: str) -> None:
    if not influence.ordered:
        raise InvalidInputError(
            f"{what} needs the rows in order, but a join or an aggregate has ended that.\n{fix}"
        )
