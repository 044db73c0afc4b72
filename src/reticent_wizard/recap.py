"""Each statistic as it will be computed, for the review."""

from collections.abc import Iterator, Sequence

from reticent.facade import Key
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.forms import written
from reticent_wizard.groups import Group
from reticent_wizard.statistics import Statistic

_MOST_SHOWN = 60


def recap(
    statistic: Statistic, table: DeclaredTable, limits: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Headings with their words. `limits` are the library's own sentences on a person's rows."""
    if statistic.questions:
        yield "Questions", _listed(statistic.questions)
    if statistic.answers:
        yield "Answers", _group(statistic.answers)
    if statistic.condition:
        yield "Rate", statistic.rate_in_words
    elif statistic.bounds:
        low, high = map(written, statistic.bounds)
        yield "Range", f"{low} to {high}. A value outside it counts as the nearest end."
    elif not statistic.is_count:
        yield "Range", "It is chosen privately when you publish."
    if statistic.cuts:
        yield "Bands", _listed(statistic.bands)
    if statistic.percents:
        yield "Percentiles", _listed(list(map(written, statistic.percents)))
    for group in statistic.groups:
        yield f"By {group.title}", _group(group)
    if statistic.filters:
        yield "Rows", f"Only those where {' and '.join(map(str, statistic.filters))}."
    if statistic.zones:
        yield "Time zone", statistic.zones_in_words
    if weighting := statistic.weighting:
        yield "Weights", f"{weighting.column}, held between 0 and {written(weighting.most)}."
    if statistic.columns:
        yield "No answer", _codes(statistic, table)
    if statistic.is_exact and "string" in map(table.types.get, statistic.columns):
        yield "Capitals", "They must match, as in the report that has paid for this."
    yield "Each person", _person(statistic, table, limits)


def _group(group: Group) -> str:
    if group.keys is None:
        return "The groups are found privately, and small ones are left out."
    if group.period:
        span = f"{group.keys[0]} to {group.keys[-1]}"
        return f"{span}, which is {len(group.keys):,} in all. Other dates are left out."
    names = dict(group.names)
    keys = [written(key) + (f" = {names[key]}" if key in names else "") for key in group.keys]
    case = " Capitals do not matter." * (group.ignores_case and not group.twins)
    case += " So long a list is sorted in the report, and capitals must match." * group.is_long
    return f"{_listed(keys)} Rows with any other value are left out.{case}"


def _codes(statistic: Statistic, table: DeclaredTable) -> str:
    by_codes: dict[tuple[Key, ...], list[str]] = {}
    for name in statistic.columns:
        by_codes.setdefault(table.codes_of(name), []).append(name)
    return " ".join(
        f"In {', '.join(names)}: blanks"
        + (f", and {'; '.join(map(written, codes))}." if codes else " only.")
        for codes, names in by_codes.items()
    )


def _person(statistic: Statistic, table: DeclaredTable, limits: Sequence[str]) -> str:
    unit = table.declared.unit
    if unit.identifier is None:
        most = unit.contributions or unit.changes or 1
        return "One row." if most == 1 else f"All their rows, of which there are at most {most:,}."
    if limits or statistic.kind == "people":
        return " ".join(limits) or "Each person counts once in each of their groups."
    return (
        "All their rows. The busiest people are scaled down, to a limit that is chosen privately."
    )


def _listed(items: Sequence[str]) -> str:
    more = len(items) - _MOST_SHOWN
    return "; ".join(items[:_MOST_SHOWN]) + f"; and {more:,} more" * (more > 0) + "."
