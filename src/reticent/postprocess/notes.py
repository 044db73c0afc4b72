"""What shaped a result besides its noise, in words. Only the plan and noisy values are read."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from reticent.core.errors import quoted
from reticent.core.mechanisms.registry import REGISTRY
from reticent.core.meter import Family
from reticent.core.plan import tables
from reticent.core.plan.codec import from_json
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Call, Expr, Literal, columns_of
from reticent.core.plan.statistics import Bounds, Stat, Statistic
from reticent.core.plan.tables import Aggregate, Field, Keep, Table
from reticent.core.plan.types import BOOL
from reticent.postprocess.answers import Answer
from reticent.postprocess.estimates import TotalEstimate
from reticent.postprocess.wording import expression_in_words

_UNCOVERED = "The stated error covers the noise, and not what these limits change."
# The floor is remarked on where it lifts this many counts, and adds this part of their total.
_LEAST_FLOORED, _LEAST_EXCESS = 5, 0.01
_SIGNED: dict[str, str] = {Stat.LEN: "COUNT_SIGNED(*)", Stat.SUM: "the SUM of the weights"}


def limits_of(query: Aggregate, catalog: Catalog, answer: Answer | None = None) -> tuple[str, ...]:
    """A sentence for each limit and clamp. Without an answer, only those known beforehand."""
    units = (each.unit for each in catalog.values())
    return _limits(query, answer, any(u.identifier and u.contributions > 1 for u in units))


def stored_limits(
    plan: str | None, declaration: Mapping[str, Any], answer: Answer, position: int | None = None
) -> tuple[str, ...]:
    """The same from a ledger's text of a plan, or of several with the `position` of one."""
    if plan is None:
        return ()
    text = plan if position is None else json.loads(plan)[position][0]
    units = declaration["units"].values()
    several = any(unit["identifier"] and unit["contributions"] > 1 for unit in units)
    return _limits(from_json(text, outline=True), answer, several)


def floor_notes(answer: Answer, shown: np.ndarray) -> Iterator[str]:
    """Say where the `shown` rows of a count add up to plainly more than all its groups hold.

    The counts before the floor have an unbiased sum, and the excess must be above two of its
    standard deviations. A table with no count near 0 has no excess at all.
    """
    for name, estimate in answer.estimates.items():
        if not isinstance(estimate, TotalEstimate) or estimate.signed:
            continue
        noisy, draw = estimate.total, estimate.draw
        draws = len(noisy.values) * (2 if draw.family is Family.LAPLACE else 1)
        margin = 2 * draw.scale * float(np.linalg.norm(noisy.weights)) * math.sqrt(draws)
        total = max(float(noisy.values.sum()), 0)
        floored = float(estimate.values()[shown].sum(dtype=np.float64))
        plain = floored - total > max(margin, _LEAST_EXCESS * floored)
        if plain and np.count_nonzero(noisy.values < 0) >= _LEAST_FLOORED:
            call = _SIGNED.get(estimate.aggregate, "COUNT_SIGNED")
            yield (
                f'Do not add up "{name}": counts below 0 were raised to 0, so it comes to '
                f"{floored:,.0f} where the total is about {total:,.0f} ± {math.ceil(margin):,}. "
                f"For counts that add up over all groups, ask for {call} in SQL, or signed=True "
                "in Python."
            )


def _limits(query: Aggregate, answer: Answer | None, several: bool) -> tuple[str, ...]:
    """Limits are on an identifier, and a person may have `several`."""
    who = "identifier" if several else "person"
    names: dict[str, list[str]] = {}
    for statistic in query.statistics:
        for words in _clamp(statistic, query, answer), _clip(statistic, query, answer, who):
            if words:
                names.setdefault(words, []).append(statistic.name)
    said = [*_steps(query.table, who, "Each"), *(f"In {quoted(n)}, {w}." for w, n in names.items())]
    return (*dict.fromkeys(said), _UNCOVERED) if said else ()


def _steps(table: Table, who: str, each: str) -> Iterator[str]:
    """A limit before a join holds on its own side alone, which `each` then says."""
    if isinstance(table, tables.Join):
        key = quoted(name for name, _ in table.on)
        for side, rows in ("left", table.left), ("right", table.right):
            yield from _steps(rows, who, f"On the {side} of the join on {key}, each")
    elif isinstance(table, tables.Union):
        for side, rows in ("first", table.left), ("second", table.right):
            yield from _steps(rows, who, f"In the {side} part of a union, each")
    elif inner := getattr(table, "table", None):
        yield from _steps(inner, who, each)
    match table:
        case tables.TruncateRows(_, _, by, limit, keep):
            within = f" in each group of {_names(by)}" * bool(by)
            yield f"{each} {who} counts with at most {_some(limit, 'row')}{within}, {_kept(keep)}."
        case tables.TruncateGroups(_, _, by, limit, keep):
            groups = f"{_some(limit, 'group')} of {_names(by)}"
            yield f"{each} {who} counts in at most {groups}, {_kept(keep)}."
        case tables.Join(caps=caps) if caps:
            left, right = (
                f"keeps at most {_some(cap.rows, 'row')} for each key, {_kept('sample')}"
                if cap.sample
                else "drops every key that has more than one row"
                for cap in caps
            )
            yield f"In the join on {key}, the left table {left}. The right table {right}."
        case tables.Explode(limit=most) if most:
            yield f"Of each list that is made into rows, the first {_some(most, 'item')} can count."
        case tables.Apply(most_rows=most) if most:
            yield f"Of the rows that Python code makes from one row, at most {most:,} can count."


def _clamp(statistic: Statistic, query: Aggregate, answer: Answer | None) -> str:
    weights = ""
    if statistic.kind in (Stat.WEIGHTED_MEAN, Stat.WEIGHTED_QUANTILE):
        weights = f", and no weight counts for more than {_number(statistic.other_bounds[0][1])}"
    if statistic.candidates:
        low, high = map(_number, (statistic.candidates[0], statistic.candidates[-1]))
        return f"the answer is one of the given candidates, from {low} to {high}{weights}"
    bounds = (
        (answer.chosen if answer else {}).get(statistic.name, {}).get("bounds", statistic.bounds)
    )
    if not isinstance(bounds, tuple) or (bounds == (0, 1) and _is_flag(statistic, query)):
        return ""
    if statistic.kind is Stat.MEAN and _is_within(query.inputs[statistic.inputs[0]].expr, bounds):
        return ""
    pairs = [bounds] if weights else [bounds, *statistic.other_bounds]
    what = "weights" if statistic.floored else "values"
    if factors := _factors(statistic, query):
        pairs, what = factors, "the two factors"
    ranges = ", and ".join(f"between {_number(low)} and {_number(high)}" for low, high in pairs)
    chosen = " (bounds chosen privately)" * statistic.auto_bounds
    return f"{what} are clamped to {ranges}{chosen}{weights}"


def _factors(statistic: Statistic, query: Aggregate) -> list[Bounds]:
    """The bounds of a weighted sum's value and weight, which keep their product within its own."""
    match query.inputs[statistic.inputs[0]].expr, statistic.kind, statistic.bounds:
        case Call(
            "multiply",
            (
                Call("clip", (_, Literal(float(a)), Literal(float(b)))),
                Call("clip", (_, Literal(float(c)), Literal(float(d)))),
            ),
        ), Stat.SUM, (low, high) if all(low <= x * y <= high for x in (a, b) for y in (c, d)):
            return [(a, b), (c, d)]
    return []


def _is_within(expr: Expr, bounds: Bounds) -> bool:
    """Whether it is a CASE of constants, none of which the clamp changes."""
    if not isinstance(expr, Call) or expr.op != "case":
        return False
    return all(
        isinstance(x, Literal)
        and (
            x.value is None
            or (isinstance(x.value, int | float) and bounds[0] <= x.value <= bounds[1])
        )
        for x in (*expr.args[1::2], expr.args[-1])
    )


def _is_flag(statistic: Statistic, query: Aggregate) -> bool:
    """Whether its one input is Booleans cast to 0 and 1, which no clamp changes."""
    expr, *others = (query.inputs[i].expr for i in statistic.inputs)
    is_cast = isinstance(expr, Call) and expr.op == "cast" and BOOL in expr.options[1:]
    return is_cast and not others


def _clip(statistic: Statistic, query: Aggregate, answer: Answer | None, who: str) -> str:
    if query.clip is None or answer is None:
        return ""
    name, norms, estimate = statistic.name, query.clip.norms, answer.estimates[statistic.name]
    given = dict(norms).get(name) if isinstance(norms, tuple) else norms
    norm = given or answer.chosen.get(name, {}).get("norm")
    unscaled = isinstance(estimate, TotalEstimate) and not estimate.scaled
    is_clipped = REGISTRY[statistic.kind].clippable or isinstance(estimate, TotalEstimate)
    if not isinstance(norm, int | float) or unscaled or not is_clipped:
        return ""
    norm = norm if given else float(f"{norm:.4g}")
    most = _some(norm, "row")
    if statistic.kind == Stat.SUM:
        most = f"a total of {_number(norm)}"
    if query.by:
        squared = estimate.predict(0.05).distribution.startswith(Family.GAUSSIAN)
        most += ", as the root of the sum of squares over groups" if squared else " over all groups"
    return f"each {who} is scaled down to at most {most}" + " (chosen privately)" * (not given)


def _kept(keep: Keep) -> str:
    if isinstance(keep, tuple):
        return f"taking the first by {_names([order.field for order in keep])}"
    return "chosen at random" if keep == "sample" else f"taking the {keep}"


def _names(fields: Sequence[Field]) -> str:
    return quoted(map(_name, fields))


def _name(field: Field) -> str:
    """A sort's columns are named by position, and an expression in GROUP BY is only "key"."""
    if re.fullmatch(r"key[_\d]*", field.name) and len(read := list(columns_of(field.expr))) == 1:
        return read[0]
    return expression_in_words(field.expr) if field.name.isdecimal() else field.name


def _some(count: float, noun: str) -> str:
    return f"{_number(count)} {noun}{'s' * (count != 1)}"


def _number(value: float) -> str:
    return f"{value:,.12g}"
