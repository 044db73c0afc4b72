"""Which groups can be told apart where the rows are a sample, in words.

Ranges cover the noise alone, so there the sentences rest on tests of each pair, not on overlap.
"""

from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import combinations

from reticent.charts.cells import Row, cell, rows, shown
from reticent.charts.figures import Figure, Measure
from reticent.charts.text import listed, outward, shortened, written

MOST_IN_REPORT = 300
ADVICE = "Treat two groups as different only where a sentence says so."
UNBOUNDED = "Its sampling error is not known, so this does not show whether groups differ."
_MOST_LISTED = 12


def siblings(figure: Figure, column: str, most_rows: int) -> list[tuple[int, int]]:
    """The pairs of rows that a page compares: those of one family that have a usable range."""
    measure = next(each for each in figure.measures if each.name == column)
    return _siblings(measure, rows(figure, most_rows))


def _siblings(measure: Measure, included: Sequence[Row]) -> list[tuple[int, int]]:
    families: dict[tuple[str, ...], list[int]] = {}
    for index, row in enumerate(included):
        if row.family is not None and cell(measure, row.values).span:
            families.setdefault(row.family, []).append(index)
    return [pair for family in families.values() for pair in combinations(family, 2)]


def verdicts(figure: Figure, measure: Measure, included: Sequence[Row]) -> list[str]:
    """For a table of one measure."""
    pairs = _siblings(measure, included)
    if not pairs or figure.sample is None:
        return []
    if measure.name not in figure.sample:
        return [UNBOUNDED]
    apart, opening = figure.sample[measure.name].apart, "Allowing for sampling,"
    stated = {x.rows for x in figure.differences if x.measure == measure.name and x.rows}
    if all({pair, pair[::-1]} & stated for pair in pairs):
        return []
    among = " under the same heading" * any(row.family for row in included)
    if not apart:
        if len(pairs) == 1:
            names = listed([_name(included[index]) for index in pairs[0]])
            return [f"{opening} {names} cannot be told apart."]
        return [f"{opening} no two groups{among} can be told apart."]
    alike = [pair for pair in pairs if not {pair, pair[::-1]} & apart]
    if len(apart) <= _MOST_LISTED:
        rest = [f"No other two groups{among} can be told apart."] * bool(alike)
        return [f"{opening} {_clauses(apart, included)}.", *rest]
    if not alike:
        return [f"{opening} any two groups{among} that have a range can be told apart."]
    values = [shown(measure, row.values[measure.name] or 0) for row in included]
    gap = outward(Decimal(0), max(abs(values[a] - values[b]) for a, b in alike))[1]
    points = " percentage points" * (measure.kind == "rate")
    return [
        f"{opening} {len(pairs) - len(alike):,} of the {len(pairs):,} pairs of groups{among} can "
        f"be told apart. They include every gap of more than {written(gap)}{points}."
    ]


def findings(figure: Figure, measure: Measure) -> list[str]:
    """For a compact chart, which speaks only where some groups differ and nothing else says so."""
    sampled = (figure.sample or {}).get(measure.name)
    stated = {frozenset(x.rows or ()) for x in figure.differences if x.measure == measure.name}
    if sampled is None or all({*pair} in stated for pair in sampled.apart):
        return []
    return verdicts(figure, measure, rows(figure, MOST_IN_REPORT))[:1]


def _clauses(apart: Collection[tuple[int, int]], included: Sequence[Row]) -> str:
    """Groups that are higher than the same others share a clause."""
    below: dict[int, tuple[int, ...]] = {}
    for higher, lower in sorted(apart):
        below[higher] = *below.get(higher, ()), lower
    above: dict[tuple[int, ...], list[int]] = {}
    for higher, lowers in below.items():
        above.setdefault(lowers, []).append(higher)

    def named(indices: Sequence[int]) -> str:
        return listed([_name(included[index]) for index in indices])

    return "; ".join(
        f"{named(highers)} {'are' if highers[1:] else 'is'} higher than {named(lowers)}"
        for lowers, highers in above.items()
    )


def _name(row: Row) -> str:
    return shortened(" / ".join([*(row.family or ()), row.label]), 60)
